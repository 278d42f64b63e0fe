"""The corpus of the four log-det problems."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Problem
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.precision import LaplacianPrecision, LatentPrecision, SparsePrecision
from cvxtopo.verification.case import Case, generator
from cvxtopo.verification.planted import latent_precision, plant_precision

# Name: order of C, share of further edges beside a chain, slack of the zeros, diagonal penalised.
_PLANTED = {
    "planted-small": (4, 0.0, 0.2, False),
    "planted-chain": (10, 0.0, 0.2, False),
    "planted-dense": (7, 0.9, 0.2, False),
    "planted-penalised-diagonal": (8, 0.3, 0.2, True),
    "planted-large": (20, 0.1, 0.05, False),
    "tied-zeros": (8, 0.2, 0.0, False),
}


def logdet_cases(kind: type[Problem]) -> Iterator[Case]:
    """Every case for one class of log-det problem."""
    for name, (size, density, slack, diagonal) in _PLANTED.items():
        rng = generator(name)
        yield Case(
            name, *plant_precision(kind, rng, size=size, density=density, slack=slack, diagonal=diagonal)
        )
    for name, S, alpha in (*_ordinary(), *_badly_scaled(), *_degenerate()):
        yield Case(name, _problem(kind, name, S, alpha))
    if kind is LatentPrecision:
        S = _correlation("latent")
        for name, beta in (("latent-cheap", 0.02), ("all-zero-latent", 5.0)):
            yield Case(name, LatentPrecision(S, 0.1, beta))
    if kind is DiLatStep:
        yield from _steps()


def _ordinary() -> Iterator[tuple[str, Array, Array]]:
    S = _correlation("ordinary")
    yield "ordinary", S, _weights(8, 0.1)
    yield "ordinary-penalised-diagonal", S, _weights(8, 0.1, diagonal=True)
    yield "ordinary-16-nodes", _correlation("sixteen", size=16), _weights(16, 0.08)
    signs = (-1.0) ** (np.arange(8) // 2)
    yield "ordinary-mixed-signs", S * np.outer(signs, signs), _weights(8, 0.1)
    uneven = generator("weights").uniform(0.01, 0.1, (8, 8))
    yield "ordinary-weight-matrix", S, uneven + uneven.T
    yield "ordinary-unpenalised-edges", S, _weights(8, 0.15) * (np.eye(8, k=1) + np.eye(8, k=-1) == 0)
    yield "penalty-zero", S, _weights(8, 0.0)
    yield "penalty-tiny", S, _weights(8, 1e-4)
    yield "penalty-heavy", S, _weights(8, 0.4)


def _badly_scaled() -> Iterator[tuple[str, Array, Array]]:
    lags = np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    yield "ill-conditioned-chain", 0.98**lags, _weights(8, 0.02)
    rng = generator("factors")
    factors = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 10)) + 0.1 * rng.normal(size=(200, 10))
    yield "ill-conditioned-factors", np.asarray(np.corrcoef(factors.T)), _weights(10, 0.02)
    S, deviations = _correlation("scales"), np.logspace(-1, 1, 8)
    yield "ill-conditioned-columns", S * np.outer(deviations, deviations), _weights(8, 0.1)
    for exponent in (-8, -4, 4, 8):
        yield f"rescaled-1e{exponent}", S * 10.0**exponent, _weights(8, 0.1 * 10.0**exponent)


def _degenerate() -> Iterator[tuple[str, Array, Array]]:
    S = _correlation("degenerate", size=6)
    yield "rank-deficient-few-samples", _correlation("few", size=10, samples=5), _weights(10, 0.1)
    yield "rank-deficient-rank-one", np.ones((5, 5)), _weights(5, 0.2, diagonal=True)
    twins = [0, 1, 2, 3, 4, 5, 0]
    yield "rank-deficient-twin-nodes", S[np.ix_(twins, twins)], _weights(7, 0.1)
    yield "tied-equal-correlations", 0.5 + 0.5 * np.eye(6), _weights(6, 0.1)
    yield "tied-at-threshold", S, _weights(6, np.abs(S - np.eye(6)).max())
    yield "tied-twin-blocks", block_diag(S[:4, :4], S[:4, :4]), _weights(8, 0.1)
    yield "all-zero-answer", S, _weights(6, 2.0)
    yield "all-zero-correlations", np.diag([0.5, 1.0, 2.0, 4.0]), _weights(4, 0.1)
    yield "all-zero-data", np.zeros((4, 4)), _weights(4, 0.5, diagonal=True)
    yield "one-node", np.array([[2.0]]), _weights(1, 0.5, diagonal=True)
    yield "two-nodes", np.array([[1.0, 0.6], [0.6, 2.0]]), _weights(2, 0.1)


def _steps() -> Iterator[Case]:
    """What only the DiLat step has: the latent side's size, conditioning and penalties."""
    S, rng = _correlation("steps"), generator("steps")
    for name, hidden in (("latent-one-node", 1), ("latent-as-many", 8), ("latent-more", 12)):
        yield Case(name, DiLatStep(S, latent_precision(rng, hidden), 0.1, 0.1, _start(rng, 8, hidden)))
    theta2, B0 = latent_precision(rng, 5), _start(rng, 8, 5)
    yield Case("latent-independent", DiLatStep(S, np.eye(5), 0.1, 0.1, B0))
    yield Case("latent-unpenalised", DiLatStep(S, theta2, 0.1, 0.0, B0))
    yield Case("latent-trace-weight", DiLatStep(S, theta2, _weights(8, 0.1), 0.1, B0, trace_weight=0.3))
    nearly_singular = theta2 - 0.99 * np.linalg.eigvalsh(theta2)[0] * np.eye(5)
    yield Case("ill-conditioned-theta2", DiLatStep(S, nearly_singular, 0.1, 0.1, B0))
    yield Case("all-zero-latent", DiLatStep(S, theta2, 0.1, 20.0, B0))
    yield Case("all-zero-start", DiLatStep(S, theta2, 0.1, 0.1, np.zeros((8, 5))))


def _problem(kind: type[Problem], name: str, S: Array, alpha: Array) -> Problem:
    """The problem of this kind on S and alpha, with a latent side in the units of S."""
    unit = float(np.median(np.diag(S))) or 1.0
    if kind is LatentPrecision:
        return LatentPrecision(S, alpha, 0.2 * unit)
    if kind is DiLatStep:
        rng, hidden = generator(name), len(S) // 2 + 1
        return DiLatStep(
            S, latent_precision(rng, hidden) / unit, alpha, 0.2 * unit, _start(rng, len(S), hidden)
        )
    return SparsePrecision(S, alpha) if kind is SparsePrecision else LaplacianPrecision(S, alpha)


def _start(rng: np.random.Generator, observed: int, hidden: int) -> Array:
    """A B0 with strong and weak columns, so that some latent nodes are kept and some dropped."""
    return rng.normal(0, 0.3, (observed, hidden)) * np.where(np.arange(hidden) % 2, 0.05, 1)


def _correlation(name: str, *, size: int = 8, samples: int = 100) -> Array:
    """Sample correlations of a chain of nodes that all follow one hidden signal."""
    rng = generator(name)
    noise = rng.normal(size=(samples, size + 1))
    data = noise[:, 1:] + 0.6 * noise[:, :-1] + rng.normal(size=(samples, 1)) * rng.uniform(0.4, 1, size)
    return np.asarray(np.corrcoef(data.T))


def _weights(size: int, alpha: float, *, diagonal: bool = False) -> Array:
    return alpha * (np.ones((size, size)) if diagonal else 1 - np.eye(size))
