"""The convex–concave procedure: minimise a convex majoriser of F, move there, and repeat.

EM is the same loop with another majoriser, so the step is an argument.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import EPS, Array
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import EXACT_SOLVERS, HAND_CODED_GAP, Solver, solve_quietly
from cvxtopo.undirected.fit import Fit

# What rounding can add to F, relative to its size plus the number of nodes, if K is well-conditioned.
_ROUNDING = 1e-13
# A step's gap is of second order in the error of its entries, which set the stationarity residual.
_GAP_PER_STATIONARITY = 1e-5
_LEAST_GAP = 1e-15
# A leap is as accurate as the end result has to be, and the step from it must not spoil that.
_GAP_AFTER_LEAP = 100
_PATIENCE = 6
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


# Solves the majoriser at an iterate; a hand-coded solver works to the given gap.
Step = Callable[[Iterate, float], Iterate]


def solve_step(problem: Any, solver: Solver, gap: float, start: Any) -> Solution:
    """Solve one majoriser. The exact path and a caller's solver have one accuracy, and no use for a start."""
    if callable(solver) or solver in EXACT_SOLVERS:
        return solve_quietly(problem, solver)
    return solve_quietly(problem, solver, tol=gap, start=start, max_iter=_MOST_STEP_ITERATIONS)


def gap_for(tol: float) -> float:
    """The gap of a step that usually lets the loop reach a stationarity of `tol`."""
    return min(max(_GAP_PER_STATIONARITY * tol, _LEAST_GAP), HAND_CODED_GAP)


def convex_step(problem: DiLatStep, solver: Solver) -> Step:
    """The slides' step: `problem`, with its concave term linearised at the iterate."""

    def step(point: Iterate, gap: float) -> Iterate:
        solution = solve_step(
            problem.at(point.B), solver, gap, point.solution or {"C": point.C, "B": point.B}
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
    leap: Callable[[Iterate], Iterate] | None = None,
) -> Fit:
    """Take steps until F is stationary to `tol`, never accepting one that raises it.

    `leap` proposes a better point to take the next step from. It never supplies an iterate itself.
    """
    history, gap = [_record(objective, point)], gap_for(tol)
    for _ in progress.track(range(max_iter), "convex steps"):
        before = history[-1]
        cancellation = EPS * float(np.vdot(np.abs(objective.S), np.abs(point.C)))
        ceiling = before["objective"] + _ROUNDING * (abs(before["objective"]) + len(point.C)) + cancellation
        # A majoriser's minimum cannot raise F, so a step that does was not solved accurately enough.
        attempts = [(point, gap), (point, _LEAST_GAP)]
        if leap is not None and before["stationarity"] > tol:
            attempts.insert(0, (leap(point), gap / _GAP_AFTER_LEAP))
        for origin, attempted_gap in attempts:
            candidate = step(origin, max(attempted_gap, _LEAST_GAP))
            if (record := _record(objective, candidate))["objective"] <= ceiling:
                break
        else:
            break
        point = candidate
        history.append(record)
        stalled = before["objective"] - record["objective"] <= ceiling - before["objective"]
        if record["stationarity"] <= tol or (stalled and _no_recent_gain(history)):
            break
        if stalled:
            gap /= 10
    return Fit.of_factors(point.C, point.B, point.W, history, history[-1]["stationarity"] <= tol)


def _no_recent_gain(history: list[dict[str, float]]) -> bool:
    """Whether the residual, too, has stopped falling: then only rounding is left."""
    recent = [record["stationarity"] for record in history[-_PATIENCE:]]
    return len(recent) == _PATIENCE and min(recent[1:]) >= recent[0]


def follow(objective: DiLatObjective, step: Step, point: Iterate, *, tol: float, max_iter: int) -> Fit:
    """Accept every step until the iterates stop moving: a caller's solver may solve a changed problem."""
    history, converged = [_record(objective, point)], False
    rows = objective.deviations[:, None]
    for _ in progress.track(range(max_iter), "convex steps"):
        before, point = point, step(point, gap_for(tol))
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
