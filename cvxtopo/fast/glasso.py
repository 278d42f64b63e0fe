"""The quickest method for SparsePrecision and LaplacianPrecision: sweeps over the rows of the dual.

A few sweeps solve a well-conditioned problem. On an ill-conditioned one they crawl, so ADMM takes over
once they have spent about what it needs. An unbounded problem ends there too, with its error.
"""

from dataclasses import replace

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.fast import logdet_admm
from cvxtopo.fast.glasso_sweep import Workspace, prepare, read_answer, sweep
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.definite import inverse
from cvxtopo.problems.logdet import LogDetProblem, symmetric_part
from cvxtopo.problems.precision import LaplacianPrecision
from cvxtopo.threads import blas_threads_for

# Single precision reaches this gap with room to spare, and pays from this order on.
SINGLE_PRECISION_GAP, SINGLE_PRECISION_ORDER = 1e-8, 100
# Each lasso is solved to this share of the last sweep's change.
INNER_SHARE = 0.02
FIRST_ACCURACY = {"cold": 1e-2, "warm": 1e-4}
# Compiled code cannot be interrupted, so it returns after this many rows.
ROWS_PER_CALL = 256


class Sweeps:
    """The state of block coordinate ascent on one problem, in units where W has a unit diagonal."""

    def __init__(self, problem: LogDetProblem, dtype: type) -> None:
        size = problem.size
        W, lower, upper, b = (np.empty((size, size), dtype) for _ in range(4))
        index, count = np.empty((size, size), np.uint32), np.empty(size, np.int64)
        self.problem, self.work = problem, Workspace(W, lower, upper, index, b, count, np.empty(size))
        self.scratch = np.empty((size + 3, size), dtype)
        self.rounding = 4 * float(np.finfo(dtype).eps)
        self.accuracy, self.n_sweeps = FIRST_ACCURACY["cold"], 0
        # Multiplications that take about as long as ADMM does on a hard problem.
        self.effort_left = 40.0 * size**3 + 3e3 * size**2 + 2e6
        prepare(
            self.work, problem.S, problem.alpha, problem.node_scale, isinstance(problem, LaplacianPrecision)
        )

    def start_at_dual(self, covariance: Array) -> None:
        """Start W at `covariance`, moved into its limits."""
        scale, (W, lower, upper) = self.problem.node_scale, self.work[:3]
        np.minimum(np.maximum(covariance * np.outer(scale, scale), lower), upper, out=W)
        np.fill_diagonal(W, 1)

    def start_at(self, start: Candidate) -> None:
        """Take the lassos' starts from C, and W from the dual point or else from the inverse of C."""
        C, scale, work = start.values["C"], self.problem.node_scale, self.work
        if start.dual is not None and np.shape(start.dual.get("U", ())) == C.shape:
            covariance = self.problem.S + symmetric_part(start.dual["U"])
        else:
            covariance = inverse(C)
        if covariance is None or C.diagonal().min() <= 0:
            return
        self.start_at_dual(covariance)
        present = C != 0
        np.fill_diagonal(present, False)
        rows, columns = np.divmod(np.flatnonzero(present), len(C))
        work.count[:] = np.bincount(rows, minlength=len(C))
        places = np.arange(len(rows)) - (work.count.cumsum() - work.count)[rows]
        work.index[rows, places] = columns
        work.b[rows, places] = -C[rows, columns] * (scale / C.diagonal())[rows] / scale[columns]
        self.accuracy = FIRST_ACCURACY["warm"]

    def sweep(self) -> float:
        """Update every row. Returns the mean squared change of a row; NaN if W broke down or effort ran out."""
        size, moved = self.problem.size, 0.0
        self.n_sweeps += 1
        for first in range(0, size, ROWS_PER_CALL):
            change, effort = sweep(
                self.work, self.scratch, first, min(first + ROWS_PER_CALL, size), self.accuracy
            )
            moved, self.effort_left = moved + change / size, self.effort_left - effort
            if self.effort_left < 0 or not np.isfinite(moved):
                return np.nan
        self.effort_left -= 1e4  # the call itself
        self.accuracy = max(min(INNER_SHARE * moved**0.5, self.accuracy), self.rounding)
        return moved

    def answer(self) -> Candidate:
        """The present primal and dual points, graded by the problem."""
        problem = self.problem
        C, U = np.zeros(problem.S.shape), np.empty(problem.S.shape)
        read_answer(
            self.work, self.scratch, problem.S, problem.alpha, problem.node_scale, self.accuracy, C, U
        )
        with blas_threads_for(problem.size):
            return logdet_admm.graded(problem, {"C": C}, {"U": U}, self.n_sweeps)


def solve(problem: LogDetProblem, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Sweep until the certified gap is at most `tol`. `max_iter` limits sweeps plus ADMM iterations."""
    if start is not None and isinstance(start.state, logdet_admm.State):
        return logdet_admm.solve(problem, tol=tol, start=start, max_iter=max_iter)  # it took over before
    limit, used = max_iter or logdet_admm.MAX_ITER, 0
    single = tol >= SINGLE_PRECISION_GAP and problem.size >= SINGLE_PRECISION_ORDER
    for cautious in (False, True):
        sweeps = Sweeps(problem, np.float32 if single and not cautious else np.float64)
        if cautious:
            sweeps.start_at_dual(problem.S)  # slower, but never indefinite unless S is
        elif start is not None:
            sweeps.start_at(start)
        answer = _converge(sweeps, tol, limit - used)
        used += sweeps.n_sweeps
        if answer is not None:
            return replace(answer, n_iter=used)
        if sweeps.effort_left < 0 or used == limit:
            break
    del sweeps
    answer = logdet_admm.solve(problem, tol=tol, start=start, max_iter=max(limit - used, 1))
    return replace(answer, n_iter=min(used + answer.n_iter, limit))


def _converge(sweeps: Sweeps, tol: float, limit: int) -> Candidate | None:
    """A certified answer, or a feasible one at the limit; None if the sweeps fail."""
    problem, previous = sweeps.problem, 0.0
    goal = min(tol, (logdet_admm.RESIDUAL_PER_GAP * tol) ** 2)
    while np.isfinite(moved := sweeps.sweep()):
        rate = min(moved / previous, 0.9) if previous else 0.25
        squared_error, previous = moved * rate / (1 - rate**0.5) ** 2, moved  # the rest of a geometric series
        stalled = moved <= problem.size * sweeps.rounding**2
        if squared_error <= goal or stalled or sweeps.n_sweeps == limit:
            answer = sweeps.answer()
            assert answer.bracket is not None
            gap = problem.gap(*answer.bracket)
            if gap <= tol:
                return answer
            if sweeps.n_sweeps == limit:
                problem.require_bounded()
                return answer if np.isfinite(answer.bracket[0]) else None
            if stalled:
                break
            goal = squared_error * max(tol / gap, 1e-4) / 2
    return None
