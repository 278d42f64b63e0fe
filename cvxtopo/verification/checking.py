"""`check`: is this answer a minimiser?

The reference encloses the optimum. An answer passes when it is provably within `tol` of the lower
end, and fails when the feasible point at the upper end beats it by more than `tol`. Anything else
is inconclusive. Entries never decide, because a minimiser need not be unique.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from cvxtopo.arrays import positive
from cvxtopo.errors import InputError
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.solution import Solution
from cvxtopo.verification import geometry
from cvxtopo.verification.diagnosis import diagnose, diagnose_shape
from cvxtopo.verification.evidence import Diagnosis
from cvxtopo.verification.reference import Enclosure, Reference

Status = Literal["pass", "fail", "inconclusive"]

DEFAULT_TOL = 1e-6
TIERS = (1e-3, 1e-6, 1e-9)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A verdict and its evidence. It is true only if it is a pass. What was not measured is None.

    `violation` is the relative distance to the constraints. The objective is above the optimum by at
    least `excess` and at most `gap`, both free of units as `Solution.gap` is. `distance` and
    `support_difference` compare entries with one minimiser, and never decide the verdict.
    """

    status: Status
    reason: str
    feasible: bool = False
    violation: float | None = None
    objective: float | None = None
    excess: float | None = None
    gap: float | None = None
    distance: float | None = None
    support_difference: int | None = None
    _explain: Callable[[], Diagnosis | None] | None = None

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def tier(self) -> float | None:
        """The tightest of the tolerances 1e-3, 1e-6 and 1e-9 that the answer is proved to meet."""
        if self.gap is None or self.violation is None:
            return None
        return min((tier for tier in TIERS if max(abs(self.gap), self.violation) <= tier), default=None)

    @property
    def diagnosis(self) -> str:
        """The usual mistake that explains a failure, as a sentence; empty if there is none."""
        return self._finding.text if self._finding else ""

    @property
    def mistake(self) -> str | None:
        """A short fixed name for the diagnosis, such as "penalty-factor"."""
        return self._finding.mistake if self._finding else None

    @property
    def factor(self) -> float | None:
        """The solver's penalty over the problem's, where that is the mistake."""
        return self._finding.factor if self._finding else None

    @cached_property
    def _finding(self) -> Diagnosis | None:
        # A diagnosis solves many variants of the problem, so it waits until someone asks.
        return self._explain() if self._explain and self.status == "fail" else None

    def to_dict(self) -> dict[str, Any]:
        """The verdict, its evidence and the diagnosis, as plain values."""
        names = "status reason feasible violation objective excess gap distance support_difference tier"
        return {name: getattr(self, name) for name in (*names.split(), "mistake", "factor", "diagnosis")}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{self.status}: {self.reason}"]
        if self.distance is not None:
            lines.append(
                f"  objective {self.objective:.10g}, constraint violation {self.violation:.1e}, "
                f"distance {self.distance:.1e}, support differs in {self.support_difference} entries"
            )
        return "\n".join([*lines, f"  diagnosis: {self.diagnosis}"] if self.diagnosis else lines)


def check(problem: Problem, answer: Values | Solution, *, tol: float = DEFAULT_TOL) -> Check:
    """Judge `answer`, such as `{"h": h}`, from its primal values alone against the certified optimum.

    `tol` limits both the relative violation of the constraints and the unit-free excess objective.
    A malformed answer fails with the reason; it does not raise.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"check takes a problem such as RowLasso(...) first, not a {type(problem).__name__}")
    return judge(Reference(problem), answer, positive("tol", tol))


def judge(reference: Reference, answer: Any, tol: float) -> Check:
    """`check` against a reference that may already be solved."""
    problem = reference.problem
    answer = answer.values if isinstance(answer, Solution) else answer
    try:
        given = problem.read_values(answer)
    except InputError as error:
        return Check("fail", str(error), _explain=partial(diagnose_shape, problem, answer))
    except Exception as error:  # converting a foreign object runs its own code
        return Check("fail", f"the answer cannot be read as arrays: {type(error).__name__}: {error}")
    explain = partial(diagnose, reference, given)
    with np.errstate(all="ignore"):  # a wild answer overflows, and then fails
        values, violation = geometry.nearest_feasible(problem, given)
        objective = problem.objective(values) if np.isfinite(violation) else np.inf
        flaw = None
        if not violation <= tol:
            flaw = problem.infeasibility(given) or f"a constraint is violated by {violation:.1e}"
        if not np.isfinite(objective):
            flaw = flaw or problem.infeasibility(values) or "the objective overflows"
            return Check("fail", flaw, violation=violation, _explain=explain)
    optimum = _enclose(reference, objective, tol)
    excess, gap = _excess_and_gap(problem, objective, optimum)
    status, reason = _verdict(flaw, excess, gap, tol)
    return Check(
        status,
        reason,
        feasible=flaw is None,
        violation=violation,
        objective=objective,
        excess=excess,
        gap=gap,
        distance=geometry.distance(problem, given, optimum.values),
        support_difference=geometry.support_difference(problem, given, optimum.values, tol),
        _explain=explain,
    )


def worst(statuses: list[Status]) -> Status:
    """One failure fails the whole, and otherwise one open verdict leaves it open."""
    return "fail" if "fail" in statuses else "inconclusive" if "inconclusive" in statuses else "pass"


def _enclose(reference: Reference, objective: float, tol: float) -> Enclosure:
    """The first enclosure if it settles the verdict and the tier, else the sharper one."""
    excess, gap = _excess_and_gap(reference.problem, objective, reference.enclosure)
    open_question = any(excess <= level < gap for level in (tol, *TIERS))
    return reference.sharper if open_question else reference.enclosure


def _excess_and_gap(problem: Problem, objective: float, optimum: Enclosure) -> tuple[float, float]:
    excess = problem.gap(objective, optimum.objective) if objective > optimum.objective else 0.0
    if objective < optimum.lower_bound:
        return excess, -problem.gap(optimum.lower_bound, objective)
    return excess, problem.gap(objective, optimum.lower_bound)


def _verdict(flaw: str | None, excess: float, gap: float, tol: float) -> tuple[Status, str]:
    if flaw:
        return "fail", flaw
    if excess > tol:
        return "fail", f"the objective exceeds the optimum by {excess:.1e}, more than tol = {tol:g}"
    if gap < -tol:
        return (
            "inconclusive",
            f"the objective is {-gap:.1e} below the certified bound, so rounding decides it",
        )
    if gap <= tol:
        return "pass", f"the objective is within {abs(gap):.1e} of the optimum (tol = {tol:g})"
    return (
        "inconclusive",
        f"the excess objective lies between {excess:.1e} and {gap:.1e}, around tol = {tol:g}",
    )
