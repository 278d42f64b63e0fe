"""The convex–concave procedure: minimise a convex majoriser of F, move there, and repeat.

EM is the same loop with another majoriser, so the step is an argument.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import EXACT_SOLVERS, Solver, solve_quietly
from cvxtopo.undirected.fit import Fit

# What rounding can add to F, relative to its size plus the number of nodes.
_ROUNDING = 1e-13
# A step's gap is of second order in the error of its entries, which set the stationarity residual.
_GAP_PER_STATIONARITY = 1e-5
_LEAST_GAP = 1e-13
# A hand-coded step that has not met its gap by then is at the limit of rounding; the next resumes it.
_MOST_STEP_ITERATIONS = 2000


@dataclass(frozen=True, eq=False)
class Iterate:
    """A point of F's domain. `W` is `B theta2`, with exact zeros."""

    C: Array
    B: Array
    W: Array
    solution: Solution | None = None
    """The answer to the convex problem that gave this point."""


Step = Callable[[Iterate], Iterate]


def solve_step(problem: Any, solver: Solver, tol: float, start: Any) -> Solution:
    """Solve one majoriser accurately enough for the loop to reach a stationarity of `tol`."""
    if callable(solver) or solver in EXACT_SOLVERS:
        return solve_quietly(problem, solver)
    gap = min(max(_GAP_PER_STATIONARITY * tol, _LEAST_GAP), 1e-8)
    return solve_quietly(problem, solver, tol=gap, start=start, max_iter=_MOST_STEP_ITERATIONS)


def convex_step(problem: DiLatStep, solver: Solver, tol: float) -> Step:
    """The slides' step: `problem`, with its concave term linearised at the iterate."""

    def step(point: Iterate) -> Iterate:
        solution = solve_step(
            problem.at(point.B), solver, tol, point.solution or {"C": point.C, "B": point.B}
        )
        values = problem.with_derived(solution.values)
        return Iterate(values["C"], values["B"], values["W"], solution)

    return step


def descend(
    objective: DiLatObjective,
    step: Step,
    point: Iterate,
    *,
    tol: float,
    max_iter: int,
    leap: Step | None = None,
) -> Fit:
    """Take steps until F is stationary to `tol`, never accepting one that raises it.

    `leap` proposes a better point to take the next step from. It never supplies an iterate itself.
    """
    history = [_record(objective, point)]
    next_leap, pause = 0, 1
    for count in progress.track(range(max_iter), "convex steps"):
        origins = [point]
        if leap is not None and count >= next_leap and history[-1]["stationarity"] > tol:
            origins.insert(0, leap(point))
            next_leap, pause = count + pause, pause + pause // 2 + 1
        ceiling = history[-1]["objective"] + _ROUNDING * (abs(history[-1]["objective"]) + len(point.C))
        for candidate in map(step, origins):
            if (record := _record(objective, candidate))["objective"] <= ceiling:
                break
        else:
            break
        point = candidate
        history.append(record)
        if record["stationarity"] <= tol:
            break
    return Fit.of_factors(point.C, point.B, point.W, history, history[-1]["stationarity"] <= tol)


def follow(objective: DiLatObjective, step: Step, point: Iterate, *, tol: float, max_iter: int) -> Fit:
    """Accept every step until the iterates stop moving: a caller's solver may solve a changed problem."""
    history, converged = [_record(objective, point)], False
    rows = objective.deviations[:, None]
    for _ in progress.track(range(max_iter), "convex steps"):
        before, point = point, step(point)
        history.append(_record(objective, point))
        move_of_c = (point.C - before.C) * rows * rows.T
        move_of_b = (point.B - before.B) * rows * np.sqrt(objective.theta2.diagonal())
        if converged := bool(max(np.abs(move_of_c).max(), np.abs(move_of_b).max()) <= tol):
            break
    return Fit.of_factors(point.C, point.B, point.W, history, converged)


def _record(objective: DiLatObjective, point: Iterate) -> dict[str, float]:
    gap = None if point.solution is None else point.solution.gap
    return {
        "objective": objective.value(point.C, point.B, point.W),
        "stationarity": objective.stationarity(point.C, point.B, point.W),
        "gap": np.nan if gap is None else gap,
    }
