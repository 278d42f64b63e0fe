"""The quickest method for SparsePrecision and LaplacianPrecision: sweeps over the rows of the dual.

A few sweeps solve a well-conditioned problem. On an ill-conditioned one they crawl, so ADMM takes over
once they have spent about what it needs. An unbounded problem ends there too, with its error.
"""

from dataclasses import replace

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.fast import logdet_admm
from cvxtopo.fast.glasso_sweep import Floats, Workspace, prepare, read_answer, sweep
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.definite import inverse
from cvxtopo.problems.logdet import LogDetProblem
from cvxtopo.problems.precision import LaplacianPrecision
from cvxtopo.threads import blas_threads_for

# Single precision reaches this gap with room to spare, and pays from this order on.
SINGLE_PRECISION_GAP, SINGLE_PRECISION_ORDER = 1e-8, 100
# Each lasso is solved to a share of the last sweep's change. Correlated nodes leave a lasso far less
# accurate than its steps suggest, so the share falls to the second figure while the sweeps are slow.
INNER_SHARE, SMALLEST_INNER_SHARE = 0.02, 1e-3
SLOW_RATE, STALLED_RATE = 0.15, 0.7
FIRST_ACCURACY = {"cold": 1e-2, "warm": 1e-4}
# Compiled code cannot be interrupted, so it returns after this many rows.
ROWS_PER_CALL = 256


class Sweeps:
    """The state of block coordinate ascent on one problem, in units where W has a unit diagonal."""

    def __init__(self, problem: LogDetProblem, dtype: type) -> None:
        self.problem, self.n_sweeps, self.inner_share = problem, 0, INNER_SHARE
        # Multiplications that take about as long as ADMM does on a hard problem.
        self.effort_left = 40.0 * problem.size**3 + 3e3 * problem.size**2 + 2e6
        # One block, with room for either precision: fresh pages cost as much as a sweep, untouched
        # ones nothing, and allocators keep a large block for the next solve.
        self._memory = np.empty((6 * problem.size + 3) * problem.size)
        self._lay_out(dtype)

    def _lay_out(self, dtype: type) -> None:
        problem, size = self.problem, self.problem.size
        memory: Floats = self._memory.view(dtype)[: (6 * size + 3) * size].reshape(-1, size)
        (W, lower, upper, b), self.scratch = memory[: 4 * size].reshape(4, size, size), memory[5 * size :]
        support = memory[4 * size : 5 * size].ravel().view(np.uint32)[: size**2].reshape(size, size)
        length = np.empty(size, np.int64)
        self.work = Workspace(W, lower, upper, support, b, length, np.empty(size))
        self.dtype, self.rounding = dtype, 4 * float(np.finfo(dtype).eps)
        self.accuracy, self.last_moved, self.stalled = FIRST_ACCURACY["cold"], np.inf, False
        prepare(
            self.work, problem.S, problem.alpha, problem.node_scale, isinstance(problem, LaplacianPrecision)
        )

    def continue_in_double_precision(self) -> None:
        """Carry on from the present point."""
        (C, U), accuracy = self.read(), self.accuracy
        self._lay_out(np.float64)
        self.start_at(C, self.problem.S + U)
        self.accuracy = accuracy

    def start_cautiously(self) -> None:
        """Start W at S, which is slower, but never indefinite unless S is."""
        self._start_dual(self.problem.S)
        self.accuracy = FIRST_ACCURACY["warm"]

    def start_at(self, C: Array, covariance: Array) -> None:
        """Take the lassos' starts from C, and W from `covariance`."""
        scale, work = self.problem.node_scale, self.work
        self._start_dual(covariance)
        present = C != 0
        np.fill_diagonal(present, False)
        rows, columns = np.divmod(np.flatnonzero(present), len(C))
        work.length[:] = np.bincount(rows, minlength=len(C))
        places = np.arange(len(rows)) - (work.length.cumsum() - work.length)[rows]
        work.support[rows, places] = columns
        work.b[rows, places] = -C[rows, columns] * (scale / C.diagonal())[rows] / scale[columns]
        self.accuracy = FIRST_ACCURACY["warm"]

    def _start_dual(self, covariance: Array) -> None:
        scale, (W, lower, upper) = self.problem.node_scale, self.work[:3]
        np.multiply(covariance, np.outer(scale, scale), out=W)
        np.minimum(np.maximum(W, lower, out=W), upper, out=W)
        np.fill_diagonal(W, 1)

    def sweep(self) -> float:
        """Update every row. Returns a row's mean squared change; NaN if W broke down or effort ran out."""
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
        if moved > SLOW_RATE * self.last_moved:
            self.inner_share = max(self.inner_share / 3, SMALLEST_INNER_SHARE)
        self.stalled = moved == 0 or (
            self.accuracy == self.rounding and moved > STALLED_RATE * self.last_moved
        )
        self.last_moved = moved
        self.accuracy = max(min(self.inner_share * moved**0.5, self.accuracy), self.rounding)
        return moved

    def read(self) -> tuple[Array, Array]:
        """The present C and U."""
        problem = self.problem
        C, U = np.zeros(problem.S.shape), np.empty(problem.S.shape)
        read_answer(
            self.work, self.scratch, problem.S, problem.alpha, problem.node_scale, self.accuracy, C, U
        )
        return C, U


def working_precision(problem: LogDetProblem, tol: float) -> type:
    """The floating-point type to iterate in. Answers are always graded in double precision."""
    return (
        np.float32 if tol >= SINGLE_PRECISION_GAP and problem.size >= SINGLE_PRECISION_ORDER else np.float64
    )


class Forecast:
    """Guesses from the shrinking steps when an answer is worth grading, which costs more than a step."""

    def __init__(self, tol: float, dtype: type) -> None:
        # Single precision is for when the gap is all that is asked for.
        self._goal = tol if dtype is np.float32 else min(tol, logdet_admm.residual_goal(tol) ** 2)
        self._tol, self._moved, self._squared_error = tol, 0.0, np.inf
        self._misses, self._until_retry = 0, np.inf

    def near(self, moved: float) -> bool:
        """Whether the steps still to come, as a geometric series, are small. `moved` is a squared step."""
        rate = min(moved / self._moved, 0.9) if self._moved else 0.25
        self._moved, self._squared_error = moved, moved * rate / (1 - rate**0.5) ** 2
        self._until_retry -= 1
        return self._squared_error <= self._goal or self._until_retry <= 0

    def missed(self, gap: float) -> None:
        """Learn that the last guess was early."""
        self._goal = self._squared_error * max(self._tol / gap, 1e-4) / 2
        self._misses += 1
        self._until_retry = 2**self._misses  # rounding may keep the steps above the new goal


def solve(problem: LogDetProblem, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Sweep until the certified gap is at most `tol`. `max_iter` limits sweeps plus ADMM iterations."""
    if start is not None and start.state is not None:
        return logdet_admm.solve(problem, tol=tol, start=start, max_iter=max_iter)  # it took over before
    limit, used = max_iter or logdet_admm.MAX_ITER, 0
    for cautious in (False, True):
        sweeps = Sweeps(problem, np.float64 if cautious else working_precision(problem, tol))
        if cautious:
            sweeps.start_cautiously()
        elif start is not None and (covariance := _covariance_at(problem, start)) is not None:
            sweeps.start_at(start.values["C"], covariance)
        answer = _converge(sweeps, tol, limit - used)
        used += sweeps.n_sweeps
        if answer is not None:
            return replace(answer, n_iter=used)
        if sweeps.effort_left < 0 or used == limit:
            break
    del sweeps
    answer = logdet_admm.solve(problem, tol=tol, start=start, max_iter=max(limit - used, 1))
    return replace(answer, n_iter=min(used + answer.n_iter, limit))


def _covariance_at(problem: LogDetProblem, start: Candidate) -> Array | None:
    C = start.values["C"]
    if start.dual is not None and np.shape(start.dual.get("U", ())) == C.shape and C.diagonal().min() > 0:
        # Along a path of falling penalties, shrinking U keeps S + U definite where clipping it would not.
        U, limit = start.dual["U"], problem.alpha.max()
        return problem.S + U * (limit / -U.min() if limit < -U.min() else 1)
    return inverse(C)


def _converge(sweeps: Sweeps, tol: float, limit: int) -> Candidate | None:
    """A certified answer, or a feasible one at the limit; None if the sweeps fail."""
    problem, forecast = sweeps.problem, Forecast(tol, sweeps.dtype)
    while np.isfinite(moved := sweeps.sweep()):
        if forecast.near(moved) or sweeps.stalled or sweeps.n_sweeps == limit:
            C, U = sweeps.read()
            with blas_threads_for(problem.size):
                answer = logdet_admm.graded(problem, {"C": C}, {"U": U}, sweeps.n_sweeps)
            gap = logdet_admm.gap_of(problem, answer)
            if gap <= tol or (np.isfinite(gap) and sweeps.n_sweeps == limit):
                return answer
            if sweeps.n_sweeps == limit or (sweeps.stalled and sweeps.dtype is np.float64):
                break
            if sweeps.stalled:
                sweeps.continue_in_double_precision()
            forecast.missed(gap)
    return None
