"""The options that DiLatGGM and EMGLasso share, and the loop that they select."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cvxtopo.arrays import positive, whole_number
from cvxtopo.errors import InputError
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.precision import SparsePrecision
from cvxtopo.solving import EXACT_SOLVERS, Solver, solve_quietly, solver_names
from cvxtopo.undirected.acceleration.leap import Leap
from cvxtopo.undirected.ccp import Iterate, Step, descend, follow
from cvxtopo.undirected.fit import Fit

# Plain steps crawl, so they get many; after as many leaps as this allows, more would not help.
_MOST_PLAIN_STEPS = 10_000
_MOST_ACCELERATED_STEPS = 20
_MOST_CALLABLE_STEPS = 1000
# Enough to score a point of a grid.
_ROUGH_STATIONARITY = 0.01


@dataclass(frozen=True)
class OuterLoop:
    solver: Solver
    tol: float
    max_iter: int
    accelerate: bool

    @classmethod
    def checked(cls, solver: Solver, tol: Any, max_iter: Any, *, accelerate: bool) -> Self:
        """A loop with the caller's options, and the default limit for its kind of step."""
        most = _MOST_ACCELERATED_STEPS if accelerate else _MOST_PLAIN_STEPS
        if callable(solver):
            most = _MOST_CALLABLE_STEPS
        if max_iter is not None:
            most = whole_number("max_iter", max_iter)
        return cls(solver, positive("tol", tol), most, bool(accelerate))

    @classmethod
    def of(cls, estimator: Any, *, rough: bool = False) -> Self:
        """The loop of an estimator. One leap is enough for a `rough` fit."""
        loop = cls.checked(
            estimator.solver, estimator.tol, estimator.max_iter, accelerate=estimator.accelerate
        )
        if rough and loop.accelerate and not callable(loop.solver):
            return replace(loop, max_iter=1, tol=max(loop.tol, _ROUGH_STATIONARITY))
        return loop

    def run(self, objective: DiLatObjective, step: Step, start: Iterate) -> Fit:
        if callable(self.solver):
            return follow(objective, step, start, tol=self.tol, max_iter=self.max_iter)
        leap = Leap(objective, self.tol) if self.accelerate else None
        return descend(objective, step, start, tol=self.tol, max_iter=self.max_iter, leap=leap)


def require_usable(solver: Solver, n_nodes: int) -> None:
    """Refuse an unknown solver, or a size past its limit, before any work goes into a start."""
    if callable(solver):
        return
    if solver not in (names := solver_names(DiLatStep)):
        raise InputError(
            f"there is no solver {solver!r} for the convex steps; choose from {', '.join(names)}"
        )
    if solver in EXACT_SOLVERS:
        from cvxtopo.exact.logdet import LARGEST_ORDER

        if n_nodes > min(LARGEST_ORDER.values()):
            solve_quietly(SparsePrecision(np.eye(n_nodes), 1), solver)


def callable_notes(solver: Solver) -> tuple[str, ...]:
    """The summary's warning that a caller's solver has no stock stopping test."""
    if not callable(solver):
        return ()
    return ("The caller's solver ran until the iterates stopped moving; stock stationarity is not claimed.",)
