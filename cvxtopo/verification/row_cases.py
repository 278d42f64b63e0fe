"""The corpus of the three row problems."""

from collections.abc import Iterator

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Problem
from cvxtopo.problems.rows import RowLasso, RowLeastSquares, RowRobust
from cvxtopo.verification.case import Case, generator
from cvxtopo.verification.planted import plant_row, row_problem

# Name: rows of W, entries of h, share of non-zeros, slack of the zeros.
_PLANTED = {
    "planted-small": (12, 5, 0.6, 0.2),
    "planted-sparse": (60, 20, 0.2, 0.2),
    "planted-dense": (40, 12, 1.0, 0.2),
    "planted-tall": (200, 10, 0.5, 0.2),
    "planted-wide": (15, 30, 0.15, 0.2),
    "planted-large": (150, 48, 0.25, 0.05),
    "tied-zeros": (40, 12, 0.4, 0.0),
}


def row_cases(kind: type[Problem]) -> Iterator[Case]:
    """Every case for one class of row problem."""
    for name, (rows, size, density, slack) in _PLANTED.items():
        planted = plant_row(kind, generator(name), rows=rows, size=size, density=density, slack=slack)
        yield Case(name, *planted)
    for name, W, fixed in (*_ordinary(), *_badly_scaled(kind), *_degenerate()):
        yield Case(name, row_problem(kind, W, fixed, 0.15 * _silencing_penalty(kind, W, fixed)))
    if kind is not RowLeastSquares:
        W, fixed = _coupled("penalty"), {0: 1.0, 4: 0.5}
        shares = {"penalty-zero": 0, "penalty-tiny": 1e-6, "penalty-heavy": 0.7, "tied-at-threshold": 1}
        for name, share in (shares | {"all-zero-answer": 3}).items():
            yield Case(name, row_problem(kind, W, fixed, share * _silencing_penalty(kind, W, fixed)))


def _ordinary() -> Iterator[tuple[str, Array, dict[int, float]]]:
    yield "ordinary-unit-first", _coupled("first"), {0: 1.0}
    yield "ordinary-unit-last", _coupled("last"), {9: 1.0}
    yield "ordinary-anchors", _coupled("anchors"), {1: -0.8, 3: 1.0, 7: 0.5}
    yield "ordinary-forbidden-edges", _coupled("forbidden"), {0: 0.0, 2: 1.0, 5: 0.0}
    yield "ordinary-large-anchor", _coupled("large"), {2: 1.0, 6: -40.0}
    yield "ordinary-square", _coupled("square", rows=10), {4: 1.0}
    spiked = _coupled("outliers")
    spiked[::9, 0] += 25
    yield "ordinary-outliers", spiked, {0: 1.0}
    yield "ordinary-8-nodes", _from_network(8, 4), {2: 1.0}
    yield "ordinary-32-nodes", _from_network(32, 5), {2: 1.0, 11: -0.3}


def _badly_scaled(kind: type[Problem]) -> Iterator[tuple[str, Array, dict[int, float]]]:
    for digits in (2, 3, 6) if kind is RowLeastSquares else (2, 3):
        left, _, right = np.linalg.svd(_coupled("conditioned"), full_matrices=False)
        yield f"ill-conditioned-1e{digits}", left * np.logspace(1, 1 - digits, 10) @ right, {0: 1.0}
    yield "ill-conditioned-columns", _coupled("columns") * np.logspace(-1.5, 1.5, 10), {5: 1.0}
    yield "ill-conditioned-rows", _coupled("rows") * np.logspace(-1.5, 1.5, 40)[:, None], {5: 1.0}
    if kind is RowRobust:
        # Linear programming codes take entries below 1e-9 for zero, and residuals below 1e-7. So this W
        # has no such entry, and h is large instead.
        yield "rescaled-1e-8", np.round(3 * _coupled("rescaled")) * 1e-8, {0: 1e8, 3: -5e7}
    for exponent in (-4, 4, 8) if kind is RowRobust else (-8, -4, 4, 8):
        yield f"rescaled-1e{exponent}", _coupled("rescaled") * 10.0**exponent, {0: 1.0, 3: -0.5}


def _degenerate() -> Iterator[tuple[str, Array, dict[int, float]]]:
    rng, W = generator("degenerate"), _coupled("degenerate")
    yield "rank-deficient-wide", _coupled("wide", rows=6), {0: 1.0}
    low_rank = W[:, :4] @ rng.normal(size=(4, 9))
    yield "rank-deficient-low-rank", np.c_[W[:, 9], low_rank], {0: 1.0}
    yield "rank-deficient-zero-column", np.c_[W[:, :5], np.zeros(40), W[:, 5:]], {0: 1.0}
    yield "rank-deficient-one-row", W[:1], {0: 1.0}
    yield "rank-deficient-exact-fit", np.c_[W[:, :3] @ [0.5, -1.0, 2.0], W], {0: 1.0}
    yield "tied-twin-columns", np.c_[W, W[:, 1:4]], {0: 1.0}
    yield "tied-opposite-columns", np.c_[W, -W[:, 1:]], {0: 1.0}
    yield "tied-whole-numbers", np.round(W), {0: 1.0}
    yield "all-zero-data", np.zeros((6, 4)), {1: 1.0}
    yield "all-zero-fixed-column", np.c_[np.zeros(40), W], {0: 1.0}
    yield "one-free-entry", W[:, :3], {0: 1.0, 1: 0.25}
    yield "everything-fixed", W[:, :4], {0: 0.5, 1: 1.0, 2: 0.0, 3: -2.0}


def _coupled(name: str, *, rows: int = 40) -> Array:
    """Ten correlated columns, so that the free ones explain much of the fixed ones."""
    rng = generator(name)
    return rng.normal(size=(rows, 10)) @ (np.eye(10) + 0.35 * rng.normal(size=(10, 10)))


def _from_network(nodes: int, segments: int) -> Array:
    """W of equation (17) for row 2, from noisy covariances and an H near the truth."""
    rng = generator(f"network of {nodes}")
    links = rng.normal(0, 0.3, (nodes, nodes)) * (rng.random((nodes, nodes)) < 3 / nodes)
    H = np.eye(nodes) - links * ~np.eye(nodes, dtype=bool)
    inputs = rng.normal(size=(segments, nodes, 300)) * rng.uniform(0.5, 2, (segments, nodes, 1))
    outputs = np.linalg.solve(H, inputs)
    return RowLeastSquares.from_covariances(outputs @ outputs.mT / 300, H, 2).W


def _silencing_penalty(kind: type[Problem], W: Array, fixed: dict[int, float]) -> float:
    """The penalty from which all free entries are zero, or 1 where any would do."""
    offset = W[:, list(fixed)] @ list(fixed.values())
    pull = (offset if kind is RowLasso else np.sign(offset)) @ np.delete(W, list(fixed), axis=1)
    return float(np.abs(pull).max(initial=0)) or 1.0
