"""One pass of a solver over the rows of H."""

from collections.abc import Iterable

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import EPS, Array, Indices
from cvxtopo.fast.sweeps import lasso_sweep, least_squares_sweep
from cvxtopo.problems.base import Problem
from cvxtopo.problems.criteria import Criterion, LeastSquaresCriterion, SparseCriterion
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import Solver, solve_quietly

# An objective is a long sum, so a better point can still raise it by this share.
ROUNDING = 1e3 * EPS


class Sweeper:
    """Solves the row problems of `criterion` in the order of `rows`, each warmed by its last solution."""

    def __init__(self, criterion: Criterion, solver: Solver, rows: Indices) -> None:
        self._criterion, self._solver, self._rows = criterion, solver, rows
        self._last: dict[int, Solution] = {}

    def sweep(self, H: Array) -> tuple[Array, float]:
        """The next H, and the largest gap that a row had when its turn came (NaN if not measured)."""
        criterion = self._criterion
        if self._solver == "fast" and (swept := self._sweep_by_gram(H)) is not None:
            return swept, np.nan
        H, largest = H.copy(), 0.0
        for row in self._tracked_rows():
            problem = criterion.row_problem(H, row)
            solution = self._solve(problem, row, H)
            largest = max(largest, _gain(problem, H[row], solution))
            no_worse = solution.objective <= problem.objective({"h": H[row]}) * (1 + ROUNDING)
            if no_worse or callable(self._solver):
                H[row] = np.where(criterion.free[row], solution.values["h"], H[row])
        return H, largest

    def row_gain(self, H: Array) -> float:
        """The largest certified gap of a row of `H`: the most that changing one row could gain."""
        largest = 0.0
        for row in self._tracked_rows():
            problem = self._criterion.row_problem(H, row)
            largest = max(largest, _gain(problem, H[row], self._solve(problem, row, H)))
        return largest

    def _sweep_by_gram(self, H: Array) -> Array | None:
        criterion = self._criterion
        if isinstance(criterion, LeastSquaresCriterion):
            return least_squares_sweep(criterion.R, H, criterion.free, self._tracked_rows())
        if isinstance(criterion, SparseCriterion):
            return lasso_sweep(criterion.R, H, criterion.free, self._tracked_rows(), criterion.lam / 2)
        return None

    def _solve(self, problem: Problem, row: int, H: Array) -> Solution:
        start = self._last.get(row, {"h": H[row]})
        self._last[row] = solve_quietly(problem, self._solver, start=start)
        return self._last[row]

    def _tracked_rows(self) -> Iterable[int]:
        return progress.track(self._rows.tolist(), "rows", len(self._rows))


def _gain(problem: Problem, h: Array, solution: Solution) -> float:
    """The gap of `h`, by the bound that came with `solution`."""
    if solution.lower_bound is None:
        return np.inf
    return max(problem.gap(problem.objective({"h": h}), solution.lower_bound), 0.0)
