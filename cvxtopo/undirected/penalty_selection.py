"""The textbook ways to choose penalties: extended BIC, cross-validation and stability (StARS).

Each scans a grid and returns the penalised fit at one of its points.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, Indices
from cvxtopo.errors import InputError, UnboundedError
from cvxtopo.selection import generators, run_many
from cvxtopo.undirected.covariance import Observations
from cvxtopo.undirected.fit import Fit, Method, deviance, edges_of, latent_parameter_count

EBIC_GAMMA = 0.5
FOLDS = 5
SUBSAMPLES = 20
MOST_INSTABILITY = 0.05
# An exact covariance counts as this many samples: what is finer is lost in the solvers' tolerance.
EXACT_SAMPLE_COUNT = 1e7
_LEAST_NOISE = 0.005
_GRID_POINTS = 12
_GRID_RANGE = 100
# The eBIC scan leaves a path after this many points without a better score; denser fits cost most.
_PATIENCE = 3


@dataclass(frozen=True, eq=False)
class Scan:
    """What to scan. `alphas` and `latents` both run from the simplest model to the richest."""

    method: Method
    """May stop short of its tolerance, where the last digits cost most of the time."""
    final_method: Method
    data: Observations
    alphas: Sequence[Any]
    latents: Sequence[Any]
    n_jobs: int | None = None
    random_state: Any = 0


@dataclass(frozen=True)
class PathPoint:
    alpha: Any
    latent: Any
    n_edges: int
    score: float
    """Smaller is better."""


@dataclass(frozen=True, eq=False)
class Choice:
    """A fit, and how its penalties came about."""

    fit: Fit
    alpha: Any
    latent: Any
    notes: tuple[str, ...] = ()
    path: Sequence[PathPoint] = ()
    chosen: PathPoint | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    """Further unit-free columns of the edge table, laid out like C."""

    @classmethod
    def at(
        cls, point: PathPoint, fit: Fit, path: Sequence[PathPoint], note: str, **columns: Array
    ) -> "Choice":
        return cls(fit, point.alpha, point.latent, (note,), path, point, columns)

    def path_table(self, latent_name: str | None) -> pd.DataFrame:
        """One row per point. A matrix of weights shows as NaN."""
        table = {"alpha": [np.nan if np.ndim(point.alpha) else point.alpha for point in self.path]}
        if latent_name is not None:
            table[latent_name] = [point.latent for point in self.path]
        table["n_edges"] = [point.n_edges for point in self.path]
        table["score"] = [point.score for point in self.path]
        return pd.DataFrame(table | {"chosen": [point is self.chosen for point in self.path]})


def usable_count(n_samples: float) -> float:
    """The sample count for tests and scores, which is finite even for an exact covariance."""
    return min(n_samples, EXACT_SAMPLE_COUNT)


def noise_level(n_samples: float) -> float:
    """The standard deviation of a chance correlation, kept from vanishing for exact covariances."""
    return float(max(n_samples**-0.5, _LEAST_NOISE))


def typical_variance(S: Array) -> float:
    """The geometric mean of the variances, which one column in other units barely moves."""
    variances = np.diag(S)[np.diag(S) > 0]
    return float(np.exp(np.log(variances).mean())) if variances.size else 1.0


def plain_alpha(S: Array, n_samples: float) -> float:
    """A penalty of the size of chance covariances, for when none is chosen by a search."""
    return typical_variance(S) * noise_level(n_samples) * float(np.sqrt(np.log(max(len(S), 3))))


def alpha_grid(S: Array) -> list[float]:
    """Geometric steps down from the smallest penalty that leaves no edge."""
    largest = np.abs(np.triu(S, 1)).max() or np.diag(S).mean()
    return np.geomspace(largest, largest / _GRID_RANGE, _GRID_POINTS).tolist()


def along_path(method: Method, S: Array, alphas: Sequence[Any], latent: Any) -> Iterator[Fit]:
    """Warm-started fits at falling penalties, for as long as an indefinite `S` leaves them bounded."""
    start = None
    for position, alpha in enumerate(alphas):
        try:
            fit = method(S, alpha, latent, start)
        except UnboundedError:
            if position == 0:
                raise
            return
        start = fit.warm
        yield fit


def by_ebic(scan: Scan) -> Choice:
    """The least extended BIC (Foygel and Drton 2010) of the penalised fits."""
    paths = run_many(partial(_ebic_path, scan), scan.latents, n_jobs=scan.n_jobs, label="penalty paths")
    path = [point for points in paths for point in points]
    best = min(path, key=lambda point: point.score)
    return Choice.at(best, _fit_at(scan, best), path, "Penalties chosen by extended BIC.")


def _ebic_path(scan: Scan, latent: Any) -> list[PathPoint]:
    S, n = scan.data.S, usable_count(scan.data.n_samples)
    points: list[PathPoint] = []
    for alpha, fit in zip(scan.alphas, along_path(scan.method, S, scan.alphas, latent), strict=False):
        price = (fit.n_edges + latent_parameter_count(len(S), fit.rank)) * np.log(n)
        price += 4 * EBIC_GAMMA * fit.n_edges * np.log(len(S))
        points.append(PathPoint(alpha, latent, fit.n_edges, n * deviance(S, fit.K) + price))
        scores = [point.score for point in points]
        if len(points) - np.argmin(scores) > _PATIENCE and scores[-1] > scores[-2]:
            break
    return points


def by_cross_validation(scan: Scan) -> Choice:
    """The least deviance on held-out rows."""
    n_rows = _count_rows(scan, "cv", least=2 * FOLDS)
    folds = np.array_split(generators(scan.random_state, 1)[0].permutation(n_rows), FOLDS)
    losses = run_many(partial(_held_out_deviances, scan), folds, n_jobs=scan.n_jobs, label="folds")
    path = [
        point
        for latent, scores in zip(scan.latents, np.mean(losses, axis=0), strict=True)
        for point in _scored_path(scan, latent, scores)
    ]
    best = min(path, key=lambda point: point.score)
    return Choice.at(best, _fit_at(scan, best), path, f"Penalties chosen by {FOLDS}-fold cross-validation.")


def _held_out_deviances(scan: Scan, held_out: Indices) -> Array:
    assert scan.data.samples is not None
    kept = np.setdiff1d(np.arange(len(scan.data.samples)), held_out)
    train, test = scan.data.covariance_of_rows(kept), scan.data.covariance_of_rows(held_out)
    return np.array(
        [
            [deviance(test, fit.K) for fit in along_path(scan.method, train, scan.alphas, latent)]
            for latent in scan.latents
        ]
    )


def by_stability(scan: Scan) -> Choice:
    """The smallest alpha whose edges vary little between subsamples (Liu, Roeder and Wasserman 2010).

    Stability says nothing about the latent part, so its parameter is the middle one of `scan.latents`.
    """
    n_rows, order = _count_rows(scan, "stability", least=5), len(scan.data.S)
    size = int(min(10 * np.sqrt(n_rows), 0.8 * n_rows))
    latent = scan.latents[len(scan.latents) // 2]
    subsamples = [rng.permutation(n_rows)[:size] for rng in generators(scan.random_state, SUBSAMPLES)]
    found = run_many(
        partial(_edges_on_path, scan, latent), subsamples, n_jobs=scan.n_jobs, label="subsamples"
    )

    def frequency(position: int) -> Array:
        entries = np.concatenate([edges[position] for edges in found])
        return np.bincount(entries, minlength=order**2).reshape(order, order) / SUBSAMPLES

    shares = map(frequency, range(len(scan.alphas)))
    instability = [2 * np.sum(share * (1 - share)) / max(order * (order - 1), 1) for share in shares]
    path = _scored_path(scan, latent, np.array(instability))
    # Instability has a hump wherever many edges enter together, so every sparse graph is a candidate.
    # The empty graph is stable for lack of edges, and a dense one by filling up.
    counts, pairs = np.array([point.n_edges for point in path]), order * (order - 1) / 2
    candidates = np.flatnonzero((counts > 0) & (counts <= pairs / 2)).tolist() or [int(np.argmax(counts > 0))]
    stable = [position for position in candidates if instability[position] <= MOST_INSTABILITY]
    position = stable[-1] if stable else min(candidates, key=instability.__getitem__)
    note = f"Penalties chosen by the stability of the edges in {SUBSAMPLES} subsamples."
    return Choice.at(path[position], _fit_at(scan, path[position]), path, note, frequency=frequency(position))


def _edges_on_path(scan: Scan, latent: Any, rows: Indices) -> list[Indices]:
    S = scan.data.covariance_of_rows(rows)
    return [np.flatnonzero(edges_of(fit.C)) for fit in along_path(scan.method, S, scan.alphas, latent)]


def _scored_path(scan: Scan, latent: Any, scores: Array) -> list[PathPoint]:
    fits = along_path(scan.method, scan.data.S, scan.alphas, latent)
    return [
        PathPoint(alpha, latent, fit.n_edges, float(score))
        for alpha, fit, score in zip(scan.alphas, fits, scores, strict=True)
    ]


def _fit_at(scan: Scan, point: PathPoint) -> Fit:
    """Walks the path again, which spares memory and leads a non-convex method to the same fit."""
    fits = along_path(scan.method, scan.data.S, scan.alphas, point.latent)
    fit = next(fit for alpha, fit in zip(scan.alphas, fits, strict=False) if np.all(alpha == point.alpha))
    if scan.final_method == scan.method:
        return fit
    return scan.final_method(scan.data.S, point.alpha, point.latent, fit.warm)


def _count_rows(scan: Scan, rule: str, *, least: int) -> int:
    if scan.data.samples is None:
        raise InputError(f"selection={rule!r} resamples rows, so it needs fit(X), not fit_covariance")
    if len(scan.data.samples) < least:
        raise InputError(f"selection={rule!r} needs at least {least} samples, not {len(scan.data.samples)}")
    return len(scan.data.samples)
