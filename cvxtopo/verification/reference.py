"""The optimum of a problem, enclosed between a feasible point and a dual bound."""

from dataclasses import dataclass
from functools import cached_property

from cvxtopo.errors import SizeLimitError
from cvxtopo.problems.base import Problem, Values
from cvxtopo.solving import solve_quietly

# About as small a gap as double precision can certify.
SHARPEST_GAP = 1e-12


@dataclass(frozen=True, eq=False)
class Enclosure:
    """`lower_bound` ≤ the optimum ≤ `objective`, which the feasible `values` attain."""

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
        assert solution.lower_bound is not None
        return Enclosure(solution.values, solution.objective, solution.lower_bound)

    @cached_property
    def sharper(self) -> Enclosure:
        """A second attempt, for verdicts that the first leaves open."""
        first, second = self.enclosure, solve_quietly(self.problem, "fast", tol=SHARPEST_GAP)
        assert second.lower_bound is not None
        best = first if first.objective <= second.objective else second
        return Enclosure(best.values, best.objective, max(first.lower_bound, second.lower_bound))
