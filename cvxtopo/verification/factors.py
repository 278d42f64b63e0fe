"""By what factor is a solver's penalty off?

With the penalty multiplied by t, the answer's excess objective is convex in t, and its slope is the
answer's penalty less the minimiser's. So Newton's method from t = 1 walks to the nearest factor at
which the excess vanishes, and passes the lowest point within a few steps if there is none.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxtopo.problems.base import Values
from cvxtopo.problems.rows import RowLasso
from cvxtopo.verification.evidence import VARIANT_GAP, Diagnosis, Failure

Scaling = Callable[[float], dict[str, Any]]

# Factors are reported to three digits.
FACTOR_RESOLUTION = 1e-4
# Each step at least about halves the distance to the factor.
MAX_STEPS = 40
# A factor this much further on gives another answer, unless the answer holds over a range of factors.
NEXT_FACTOR = 1.002
# A range of factors that is wider than this is reported as open.
WIDEST_RANGE = 64.0


def penalty_factor(failure: Failure) -> Diagnosis | None:
    """The first penalty whose rescaling makes a feasible answer a minimiser."""
    for name, scaling in _penalties(failure.problem):
        path = _Path(failure, scaling)
        near = path.nearest_factor(1.0)
        if near is not None:
            return _describe(name, path, near)
    return None


def _penalties(problem: Any) -> Iterator[tuple[str, Scaling]]:
    used = [name for name in ("lam", "alpha", "beta", "trace_weight") if np.any(getattr(problem, name, 0))]
    for names in [[name] for name in used] + ([used] if len(used) > 1 else []):
        yield " and ".join(names), _together(problem, names)
    if "alpha" in used and np.diag(problem.alpha).any():
        diagonal = np.diag(np.diag(problem.alpha))
        yield "alpha off the diagonal", lambda t: {"alpha": diagonal + t * (problem.alpha - diagonal)}


def _together(problem: Any, names: list[str]) -> Scaling:
    return lambda t: {name: t * getattr(problem, name) for name in names}


@dataclass(frozen=True, eq=False)
class _Path:
    """The failed answer's excess objective as a function of the factor on one penalty."""

    failure: Failure
    scaling: Scaling

    def nearest_factor(self, factor: float) -> float | None:
        """The explaining factor nearest to `factor`, if there is one."""
        found, lowest, direction = None, np.inf, 0.0
        for _ in range(MAX_STEPS):
            variant = self.failure.variant(**self.scaling(factor))
            if variant is None or not np.isfinite(variant[1].objective):
                break
            problem, solution = variant
            excess = problem.objective(self.failure.values) - solution.objective
            if excess < lowest and self.failure.solves(variant):
                found, lowest = factor, excess
            slope = self._penalty(self.failure.values) - self._penalty(solution.values)
            negligible = problem.gap(solution.objective + excess, solution.objective) <= VARIANT_GAP / 100
            if negligible or slope == 0 or slope * direction > 0:
                break
            step = max(-excess / slope, -factor)
            if abs(step) <= FACTOR_RESOLUTION * factor:
                break
            factor, direction = factor + step, step
        return None if found == 1 else found

    def holds_at(self, factor: float) -> bool:
        """Whether the answer is a minimiser at `factor` to the accuracy of a converged solver."""
        variant = self.failure.variant(**self.scaling(factor))
        if variant is None or not self.failure.solves(variant):
            return False
        problem, solution = variant
        return problem.gap(problem.objective(self.failure.values), solution.objective) <= 10 * VARIANT_GAP

    def _penalty(self, values: Values) -> float:
        doubled = replace(self.failure.problem, **self.scaling(2.0))  # type: ignore[type-var]
        return doubled.objective(values) - self.failure.problem.objective(values)


def _describe(name: str, path: _Path, near: float) -> Diagnosis:
    if near < 1 and (near == 0 or path.holds_at(0.0)):
        return Diagnosis("penalty-factor", f"the penalty {name} is left out: it is off by a factor of 0", 0.0)
    outwards = 1 if near > 1 else -1
    factor, spread = float(f"{near:.3g}"), ""
    # The l1 fit, and an answer that is all zeros, stay the same over a range of penalties.
    if path.holds_at(near * NEXT_FACTOR**outwards):
        beyond = near * WIDEST_RANGE**outwards
        if path.holds_at(beyond):
            limit = "at least" if near > 1 else "at most"
            return Diagnosis("penalty-factor", f"the penalty {name} is off by a factor of {limit} {factor:g}")
        low, high = sorted((near, path.nearest_factor(beyond) or near))
        factor = _simplest(low, high)
        spread = f" (or any from {low:.3g} to {high:.3g})" if f"{low:.3g}" != f"{high:.3g}" else ""
    text = f"the penalty {name} is off by a factor of {factor:g}{spread}"
    return Diagnosis("penalty-factor", text + _usual_cause(path.failure.problem, name, factor), factor)


def _simplest(low: float, high: float) -> float:
    """A whole number or the inverse of one in the range, or else its middle."""
    middle = float(np.sqrt(low * high))
    if high < 1:
        return float(f"{1 / _simplest(1 / high, 1 / low):.3g}")
    for digits in (0, 1):
        if low <= round(middle, digits) <= high:
            return round(middle, digits)
    return float(f"{middle:.3g}")


def _usual_cause(problem: Any, name: str, factor: float) -> str:
    if isinstance(problem, RowLasso) and factor == len(problem.W):
        return "; that is the number of rows, as when the fit is a mean instead of a sum"
    if isinstance(problem, RowLasso) and factor == 0.5:
        return ", as when the ½ before ‖Wh‖² is dropped"
    if name.startswith("alpha") and "beta" not in name and factor == 0.5:
        return ", as when each pair of nodes is counted once"
    if name == "beta" and factor == 2 and hasattr(problem, "theta2"):
        return ", as when ADMM shrinks W by beta/rho instead of beta/(2 rho)"
    return ""
