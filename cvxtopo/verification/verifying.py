"""`verify`: run a solver over a corpus and check every answer."""

import copy
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cvxtopo import progress
from cvxtopo.arrays import positive
from cvxtopo.errors import InputError
from cvxtopo.problems.base import Problem
from cvxtopo.solving import Solver, solve_quietly
from cvxtopo.verification.case import Case
from cvxtopo.verification.checking import DEFAULT_TOL, TIERS, Check, Status, judge, worst
from cvxtopo.verification.corpora import corpus

Cases = type[Problem] | str | Iterable[Case | Problem]

# A summary diagnoses this many failures, since each diagnosis costs dozens of solves.
MOST_DIAGNOSED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The check of one case, and the seconds that the solver took on it."""

    name: str
    check: Check
    seconds: float

    def __repr__(self) -> str:
        tier = f"{self.check.tier:.0e}" if self.check.tier else "-"
        line = f"{self.name:<28} {self.check.status:<12} {tier:<6} {1000 * self.seconds:9.1f} ms"
        return line if self.check.passed else f"{line}  {self.check.reason}"


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """A solver's outcome on each case. It is true only if every case passed."""

    outcomes: tuple[Outcome, ...]
    tol: float

    @property
    def status(self) -> Status:
        return worst([outcome.check.status for outcome in self.outcomes])

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def failures(self) -> tuple[Outcome, ...]:
        """The outcomes that failed; inconclusive ones are not among them."""
        return tuple(outcome for outcome in self.outcomes if outcome.check.status == "fail")

    @property
    def tiers(self) -> dict[float, int]:
        """How many cases reach each of the accuracies 1e-3, 1e-6 and 1e-9."""
        reached = [outcome.check.tier for outcome in self.outcomes]
        return {tier: sum(best is not None and best <= tier for best in reached) for tier in TIERS}

    @property
    def diagnosis(self) -> str:
        """The usual mistake that explains most of the first failures, as a sentence; empty if none does."""
        return self._typical.diagnosis if self._typical is not None else ""

    @property
    def mistake(self) -> str | None:
        """A short fixed name for the diagnosis."""
        return self._typical.mistake if self._typical is not None else None

    @property
    def factor(self) -> float | None:
        """The solver's penalty over the problem's, where that is the mistake."""
        return self._typical.factor if self._typical is not None else None

    @cached_property
    def _typical(self) -> Check | None:
        checks: list[Check] = []
        for count, outcome in enumerate(self.failures, 1):
            checks += [outcome.check] if outcome.check.mistake else []
            # A case whose answer is all zeros only bounds a factor, so later ones may have to settle it.
            if count >= MOST_DIAGNOSED and (not checks or not _is_vague(_commonest(checks))):
                break
        return _commonest(checks) if checks else None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        passes = sum(outcome.check.passed for outcome in self.outcomes)
        tiers = ", ".join(f"{count} reach {tier:.0e}" for tier, count in self.tiers.items())
        lines = [f"{'case':<28} {'status':<12} {'tier':<6} {'time':>12}", *map(repr, self.outcomes)]
        lines.append(
            f"{self.status}: {passes} of {len(self.outcomes)} cases pass at tol = {self.tol:g}; {tiers}"
        )
        return "\n".join([*lines, f"diagnosis: {self.diagnosis}"] if self.diagnosis else lines)


def _commonest(checks: list[Check]) -> Check:
    mistakes, factors = Counter(c.mistake for c in checks), Counter(c.factor for c in checks)
    return max(checks, key=lambda c: (mistakes[c.mistake], not _is_vague(c), factors[c.factor]))


def _is_vague(check: Check) -> bool:
    return check.mistake == "penalty-factor" and check.factor is None


def verify(solver: Solver, cases: Cases, *, tol: float = DEFAULT_TOL) -> Verification:
    """Check `solver(problem)`, which returns values such as `{"h": h}`, on each case.

    `cases` is a problem class, for its corpus, or any cases or problems. `solver` may also name one
    of cvxtopo's. It gets a copy of each problem, and an exception fails only the case that raised it.
    """
    _require_solver(solver)
    tol, chosen = positive("tol", tol), _read_cases(cases)
    steps = progress.track(chosen, "verifying", len(chosen))
    return Verification(tuple(_run(solver, case, tol) for case in steps), tol)


def pytest_cases(solver: Solver, cases: Cases, *, tol: float = DEFAULT_TOL) -> Any:
    """A test with one parameter a case: write `test_mine = pytest_cases(my_solver, RowLasso)`."""
    import pytest

    _require_solver(solver)
    tol, chosen = positive("tol", tol), _read_cases(cases)

    @pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])
    def test(case: Case) -> None:
        # An exception is left to pytest, which shows where in the solver it arose.
        result = judge(case.reference, _answer(solver, copy.deepcopy(case.problem)), tol)
        if not result.passed:
            pytest.fail(repr(result), pytrace=False)

    return test


def _read_cases(cases: Cases) -> tuple[Case, ...]:
    if isinstance(cases, type | str):
        return corpus(cases)
    given = list(cases) if isinstance(cases, Iterable) else [cases]
    if not given or not all(isinstance(case, Case | Problem) for case in given):
        raise InputError("give a problem class such as RowLasso, or a non-empty list of cases or problems")
    return tuple(
        case if isinstance(case, Case) else Case(f"problem-{k}", case) for k, case in enumerate(given)
    )


def _require_solver(solver: Solver) -> None:
    if isinstance(solver, type) or not (callable(solver) or isinstance(solver, str)):
        raise InputError("the first argument is the solver: a function of the problem, or a solver's name")


def _answer(solver: Solver, problem: Problem) -> Any:
    answer: Any = solver(problem) if callable(solver) else solve_quietly(problem, solver)
    return solve_quietly(answer) if hasattr(answer, "to_cvxpy") else answer


def _run(solver: Solver, case: Case, tol: float) -> Outcome:
    problem, began = copy.deepcopy(case.problem), time.perf_counter()
    try:
        answer = _answer(solver, problem)
    except (Exception, SystemExit) as error:
        failed = Check("fail", f"the solver raised {type(error).__name__}: {error}")
        return Outcome(case.name, failed, time.perf_counter() - began)
    seconds = time.perf_counter() - began
    return Outcome(case.name, judge(case.reference, answer, tol), seconds)
