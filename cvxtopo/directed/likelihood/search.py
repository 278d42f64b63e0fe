"""Choose the edges: minimise a criterion plus a price for each edge.

A round takes the doubtful edges and the promising absent ones, finds their best subset in the
criterion's quadratic model, with all other edges free to adjust, and refits. The refit decides
whether the round is kept.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.likelihood.criterion import Criterion, Point
from cvxtopo.directed.likelihood.descent import refit
from cvxtopo.directed.likelihood.information import blocks, row_tests
from cvxtopo.directed.likelihood.stepwise import Subsets
from cvxtopo.directed.likelihood.threshold import learnt_threshold, universal_threshold

MOST_ROUNDS = 60
MOST_FAILURES = 6
REFIT_STEPS = 60
# A refit between rounds may leave this much chi-square ungained.
REFIT_SLACK = 0.05
# In units of the threshold: edges below the first are reconsidered, absent ones above the second tried.
DOUBTFUL, PROMISING = 3.0, 0.6
# A pool this small costs nothing, so it is filled up with the next best entries.
FREE_POOL = 150
CANDIDATES_PER_ROW = 4
LEAST_SEPARATION = 0.02


@dataclass(frozen=True, eq=False)
class Evidence:
    """A criterion with what turns its differences into chi-squares, and the anchors."""

    criterion: Criterion
    n_samples: float
    inflation: Array
    """How many times the variance of each entry exceeds that from independent samples."""
    known: Array

    @cached_property
    def unknown(self) -> Mask:
        return np.isnan(self.known)

    def edges(self, H: Array) -> Mask:
        return (H != 0) & self.unknown

    def cost(self, point: Point, threshold: float) -> float:
        """Twice the negative log-likelihood, plus the price of the edges."""
        return 2 * self.n_samples * point.value + threshold * self.inflation[self.edges(point.H)].sum()

    def refitted(self, H: Array) -> Point:
        """The minimiser on the edges of `H`, as accurate as comparing supports needs."""
        tol = np.sqrt(REFIT_SLACK / self.n_samples)
        return refit(self.criterion, self.criterion(H), self.edges(H), tol=tol, max_iter=REFIT_STEPS).point

    def tests(self, point: Point) -> Array:
        """A quick chi-square for toggling each entry; an edge competes with its reverse for evidence."""
        edges = self.edges(point.H)
        shared = np.where(edges.T, np.maximum(point.separation, LEAST_SEPARATION), 1.0)
        tests = row_tests(point, edges) * (self.n_samples / self.inflation)
        return np.where(edges, tests * shared, tests / shared) * self.unknown


@dataclass(frozen=True, eq=False)
class Selection:
    point: Point
    threshold: float
    """The chi-square that an edge had to reach."""
    settled: bool
    """Whether the search ended because no move was left."""


def search(evidence: Evidence, start: Array, threshold: float | None = None) -> Selection:
    """Improve the edges of `start` until no move pays. Unless given, the threshold is learnt on the way."""
    point = evidence.refitted(start)
    updates = 2 if threshold is None else 0
    threshold = threshold or universal_threshold(int(evidence.unknown.sum()))
    barred, failures, changes = np.zeros_like(evidence.unknown), 0, point.H.size
    tests = evidence.tests(point)
    for _ in progress.track(range(MOST_ROUNDS), "choosing edges"):
        strongest = float(np.max(tests * (point.H == 0)))
        near = strongest < DOUBTFUL * threshold
        # Until the strong edges are in place, their absence shows in the scores of all others.
        if updates and (not changes or (near and changes <= len(tests))):
            lone = evidence.unknown & ~evidence.edges(point.H).T
            threshold, updates, changes = learnt_threshold(tests[lone]), updates - 1, 1
        if not changes:
            return Selection(point, threshold, True)
        changes = 0
        damping = 0.0 if near else min(np.sqrt(strongest / evidence.n_samples), 0.5)
        for attempt in ((damping, None), (0.1 + damping, None), (0.7, 8), (damping, 1)):
            H, toggled = _propose(evidence, point, tests, threshold, barred, *attempt)
            if not toggled.any():
                if attempt[0] == damping:
                    break
                continue
            trial = evidence.refitted(H)
            if DEBUG:
                print(
                    attempt,
                    toggled.sum(),
                    evidence.edges(trial.H).sum(),
                    round(threshold, 1),
                    evidence.cost(trial, threshold) - evidence.cost(point, threshold),
                )
            if evidence.cost(trial, threshold) < evidence.cost(point, threshold):
                point, changes, tests = trial, int(toggled.sum()), evidence.tests(trial)
                break
            if toggled.sum() <= 2:
                barred, failures = barred | toggled, failures + 1
                changes = int(failures < MOST_FAILURES)
                break
    return Selection(point, threshold, False)


DEBUG = False


def _propose(
    evidence: Evidence,
    point: Point,
    tests: Array,
    threshold: float,
    barred: Mask,
    damping: float,
    limit: int | None,
) -> tuple[Array, Mask]:
    """The best H in the quadratic model after at most `limit` moves, and the entries toggled."""
    edges = evidence.edges(point.H)
    doubtful = edges & (tests * np.where(edges.T, 1, point.separation) < DOUBTFUL * threshold)
    absent = evidence.unknown & ~edges
    appeal = np.where(absent & ~barred, tests, 0)
    per_row = CANDIDATES_PER_ROW + FREE_POOL // len(edges) + edges.sum(axis=1) // 2
    row_floor = -np.sort(-appeal, axis=1)[np.arange(len(edges)), np.minimum(per_row, len(edges) - 1)]
    floor = np.partition(appeal.ravel(), -min(FREE_POOL, appeal.size))[-min(FREE_POOL, appeal.size)]
    candidates = (appeal > row_floor[:, None]) & (appeal >= min(PROMISING * threshold, floor))
    candidates |= absent & doubtful.T
    if edges.sum() <= FREE_POOL:
        doubtful = edges
    H = point.H.copy()
    for rows, columns in blocks(edges | candidates):
        # Firm edges first, then the doubtful, then the candidates.
        rank = (doubtful + 2 * candidates)[rows, columns]
        order = np.argsort(rank, kind="stable")
        rows, columns = rows[order], columns[order]
        model = LocalModel(evidence, point, rows, columns, int(np.sum(rank == 0)), threshold, damping)
        for count, _ in enumerate(model.subsets.moves(barred[rows, columns][model.n_firm :]), 1):
            if count == limit:
                break
        H[rows, columns] = model.values()
    return H, evidence.edges(H) != edges


class LocalModel:
    """The criterion's quadratic model in some entries, of which the first `n_firm` always stay in."""

    def __init__(
        self,
        evidence: Evidence,
        point: Point,
        rows: Indices,
        columns: Indices,
        n_firm: int,
        threshold: float,
        damping: float,
    ) -> None:
        self.n_firm, self.start = n_firm, point.H[rows, columns]
        firm, open_ = slice(n_firm), slice(n_firm, None)
        curvature, descent = point.curvature(rows, columns, damping), -point.gradient[rows, columns]
        n_edges = np.count_nonzero(self.start)
        self.factor = _damped_factor(curvature, n_edges)[firm, firm]
        reduced = solve_triangular(
            self.factor, np.c_[curvature[firm, open_], descent[firm]], lower=True, check_finite=False
        )
        self.slopes, self.firm_descent = reduced[:, :-1], reduced[:, -1]
        remaining = curvature[open_, open_] - self.slopes.T @ self.slopes
        target = descent[open_] - self.firm_descent @ self.slopes + remaining @ self.start[open_]
        penalties = threshold * evidence.inflation[rows, columns][open_]
        n = evidence.n_samples
        self.subsets = Subsets(n * remaining, n * target, n_edges - n_firm, penalties)

    def values(self) -> Array:
        """The minimiser on the chosen subset."""
        chosen = self.subsets.values
        descent = self.firm_descent - self.slopes @ (chosen - self.start[self.n_firm :])
        step = solve_triangular(self.factor, descent, lower=True, trans="T", check_finite=False)
        return np.r_[self.start[: self.n_firm] + step, chosen]


def _damped_factor(curvature: Array, size: int) -> Array:
    """The Cholesky factor of the leading block, whose diagonal is raised in place until there is one."""
    places, diagonal = np.diag_indices(size), np.abs(curvature.diagonal()[:size]) + np.finfo(float).tiny
    damping = 1e-10
    while True:
        curvature[places] = diagonal * (1 + damping)
        try:
            return cholesky(curvature[:size, :size].T, lower=True)
        except LinAlgError:
            damping *= 100
