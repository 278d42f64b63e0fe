"""The best change of edges according to a criterion's quadratic model.

The model covers all present edges and the promising absent ones. Firm edges stay in but adjust
their weights, so a doubtful edge is judged with everything that could stand in for it.
"""

from itertools import islice

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from cvxtopo.arrays import EPS, Array, Indices, Mask
from cvxtopo.directed.likelihood.criterion import Point
from cvxtopo.directed.likelihood.evidence import Evidence
from cvxtopo.directed.likelihood.information import blocks
from cvxtopo.directed.likelihood.stepwise import Subsets

# In units of the threshold: edges below the first are reconsidered, absent ones above the second tried.
DOUBTFUL, PROMISING = 2.0, 0.7
# A pool this small costs nothing, so it is filled up with the next best entries.
_FREE_POOL = 150
_CANDIDATES_PER_ROW = 4
_TURNING = 8.0
_LEAST_RIDGE = 1e-12


def propose(
    evidence: Evidence,
    point: Point,
    tests: Array,
    threshold: float,
    *,
    barred: Mask,
    damping: float,
    most_moves: int | None,
) -> Array:
    """H after the moves that the model favours. `tests` are those of `evidence.tests(point)`."""
    doubtful, candidates = _pool(evidence, point, np.where(barred, 0, tests), threshold)
    H = point.H.copy()
    for rows, columns in blocks(evidence.edges(H) | candidates):
        rank = (doubtful + 2 * candidates)[rows, columns]  # firm edges first, candidates last
        order, n_firm = np.argsort(rank, kind="stable"), int(np.sum(rank == 0))
        rows, columns = rows[order], columns[order]
        model = _QuadraticModel(point, rows, columns, n_firm, damping)
        open_entries = rows[n_firm:], columns[n_firm:]
        subsets = Subsets(
            evidence.n_samples * model.curvature,
            evidence.n_samples * model.target,
            int(np.sum(rank == 1)),
            threshold * evidence.inflation[open_entries],
        )
        for _ in islice(subsets.moves(barred[open_entries]), most_moves):
            pass
        H[rows, columns] = model.completed(subsets.values)
    return H


def _pool(evidence: Evidence, point: Point, tests: Array, threshold: float) -> tuple[Mask, Mask]:
    """The edges that might go or turn round, and the absent entries that might come in."""
    edges = evidence.edges(point.H)
    size, absent = len(edges), evidence.unknown & ~edges
    appeal = np.where(absent, tests, 0)
    per_row = np.minimum(_CANDIDATES_PER_ROW + _FREE_POOL // size + edges.sum(axis=1) // 2, size - 1)
    ranked = -np.sort(-appeal, axis=1)[:, : per_row.max() + 1]
    floor = min(PROMISING * threshold, np.sort(ranked, axis=None)[-_FREE_POOL:][0])
    candidates = (appeal > ranked[np.arange(size), per_row, None]) & (appeal >= floor)
    # Turning an edge round pays only if the reverse scores at least half of its own separating z.
    candidates |= absent & edges.T & (_TURNING * appeal > (tests * point.separation).T)
    doubtful = (tests < DOUBTFUL * threshold) | candidates.T | (edges.sum() <= _FREE_POOL)
    return edges & doubtful, candidates


class _QuadraticModel:
    """xᵀ `curvature` x − 2 `target`ᵀx in the entries after the first `n_firm`, which are minimised out."""

    def __init__(self, point: Point, rows: Indices, columns: Indices, n_firm: int, damping: float) -> None:
        firm, rest = slice(n_firm), slice(n_firm, None)
        start, descent = point.H[rows, columns], -point.gradient[rows, columns]
        full = point.curvature(rows, columns, damping)
        self._factor = _ridged_factor(full[firm, firm])
        self._slopes = self._solve(full[rest, firm].T)
        self._firm_start, self._firm_descent = (
            start[firm],
            self._solve(descent[firm]) + self._slopes @ start[rest],
        )
        self.curvature = full[rest, rest] - self._slopes.T @ self._slopes
        self.target = descent[rest] + full[rest, rest] @ start[rest] - self._firm_descent @ self._slopes
        # The subset search starts from the present edges, so it needs a minimum there.
        present = slice(np.count_nonzero(start[rest]))
        factor = _ridged_factor(self.curvature[present, present])
        ridge = np.sum(factor**2, axis=1) - self.curvature.diagonal()[present]
        self.curvature[present, present] += np.diag(ridge)
        self.target[present] += ridge * start[rest][present]

    def completed(self, rest: Array) -> Array:
        """All entries, given those after the firm ones."""
        return np.r_[self._firm_start + self._solve(self._firm_descent - self._slopes @ rest, "T"), rest]

    def _solve(self, right: Array, trans: str = "N") -> Array:
        return solve_triangular(self._factor, right, lower=True, trans=trans, check_finite=False)


def _ridged_factor(curvature: Array) -> Array:
    """The Cholesky factor, after raising the diagonal as little as it takes to have one."""
    diagonal, ridge = np.abs(curvature.diagonal()), _LEAST_RIDGE
    while True:
        raised = curvature.copy()
        np.fill_diagonal(raised, diagonal + ridge * (diagonal + EPS))
        try:
            return cholesky(raised.T, lower=True, overwrite_a=True)
        except LinAlgError:
            ridge *= 30
