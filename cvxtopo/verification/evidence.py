"""When a mistake counts as the explanation of a wrong answer.

A mistake is a changed problem or a changed answer. It explains a failure when, with the change, the
answer is a minimiser: nearly all of its excess objective disappears.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from cvxtopo.errors import InputError
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import solve_quietly
from cvxtopo.verification.geometry import nearest_feasible
from cvxtopo.verification.reference import Reference

# The share of the excess objective that an explanation may leave, for a solver that is also a little loose.
UNEXPLAINED_SHARE = 1e-3
# The gap that it may leave; a small share of an enormous excess is still no explanation.
UNEXPLAINED_GAP = 1e-4
# Variants are solved well below the gaps that they are compared with.
VARIANT_GAP = 1e-10


@dataclass(frozen=True)
class Diagnosis:
    """A fixed name for a mistake, a sentence about it, and the penalty's factor where that is the mistake."""

    mistake: str
    text: str
    factor: float | None = None


@dataclass(frozen=True, eq=False)
class Failure:
    """A well-formed answer that is not a minimiser of the reference's problem."""

    reference: Reference
    given: Values

    @property
    def problem(self) -> Problem:
        return self.reference.problem

    @cached_property
    def values(self) -> Values:
        """The answer, without any violation of the constraints that is only a solver's tolerance."""
        return self._tidied(self.given)

    @cached_property
    def excess(self) -> float:
        """The objective above the optimum, in the problem's units; infinite if the answer is infeasible."""
        return self.problem.objective(self.values) - self.reference.enclosure.objective

    def explained(self, objective: float, optimum: float, problem: Problem) -> bool:
        """Whether `objective` is as good as the `optimum` of `problem`, next to the failure's excess."""
        small = np.isfinite(objective) and problem.gap(objective, optimum) <= UNEXPLAINED_GAP
        return bool(small and objective - optimum <= UNEXPLAINED_SHARE * self.excess)

    def mended_by(self, **changes: Any) -> bool:
        """Whether the answer is a minimiser once these variables are replaced."""
        objective = self.problem.objective(self._tidied({**self.given, **changes}))
        return self.explained(objective, self.reference.enclosure.lower_bound, self.problem)

    def solves(self, variant: tuple[Problem, Solution] | None, values: Values | None = None) -> bool:
        """Whether the answer, or else `values`, is a minimiser of a solved variant."""
        if variant is None:
            return False
        problem, solution = variant
        assert solution.lower_bound is not None
        return self.explained(problem.objective(values or self.values), solution.lower_bound, problem)

    def variant(self, kind: type[Problem] | None = None, **changes: Any) -> tuple[Problem, Solution] | None:
        """The problem with these fields replaced, or as another `kind`, and its solution, if any."""
        given: Any = self.problem
        try:
            problem = (kind or type(given))(
                **{field.name: getattr(given, field.name) for field in fields(given) if field.init} | changes
            )
            return problem, solve_quietly(problem, "fast", tol=VARIANT_GAP)
        except (InputError, np.linalg.LinAlgError):
            return None

    def _tidied(self, values: Values) -> Values:
        moved, violation = nearest_feasible(self.problem, values)
        return moved if violation <= UNEXPLAINED_GAP else values
