"""The optimum of a problem, enclosed between a feasible point and a dual bound."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxtopo.arrays import EPS
from cvxtopo.errors import SizeLimitError
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import solve_quietly

# About as small a gap as double precision can certify.
SHARPEST_GAP = 1e-12
# Rounding is sampled at a few points only, so this many times the largest sample is allowed for.
ROUNDING_MARGIN = 4.0


@dataclass(frozen=True, eq=False)
class Enclosure:
    """`lower_bound` ≤ optimum ≤ `objective`, which the feasible `values` attain, with room for rounding."""

    values: Values
    objective: float
    lower_bound: float


@dataclass(frozen=True, eq=False)
class Reference:
    """Solves a problem when first asked. Only certificates are trusted, so either path may contribute."""

    problem: Problem
    solver: str = "exact"

    @cached_property
    def enclosure(self) -> Enclosure:
        """From `solver`, or from the fast path past the exact path's size limit."""
        try:
            solution = solve_quietly(self.problem, self.solver)
        except SizeLimitError:
            solution = solve_quietly(self.problem, "fast")
        return _enclosure(self.problem, solution)

    @cached_property
    def sharper(self) -> Enclosure:
        """A second attempt, for verdicts that the first leaves open."""
        first = self.enclosure
        second = _enclosure(self.problem, solve_quietly(self.problem, "fast", tol=SHARPEST_GAP))
        best = first if first.objective <= second.objective else second
        return Enclosure(best.values, best.objective, max(first.lower_bound, second.lower_bound))


def _enclosure(problem: Problem, solution: Solution) -> Enclosure:
    """Widen the certificate by what moving the minimiser in its last digits does to the objective."""
    assert solution.lower_bound is not None
    if not np.isfinite(solution.objective):
        return Enclosure(solution.values, np.inf, -np.inf)
    nudged = (
        problem.objective({name: value * (1 + steps * EPS) for name, value in solution.values.items()})
        for steps in (-2, 1, 3)
    )
    noise = max(EPS * abs(solution.objective), *(abs(value - solution.objective) for value in nudged))
    margin = ROUNDING_MARGIN * noise
    return Enclosure(solution.values, solution.objective + margin, solution.lower_bound - margin)
