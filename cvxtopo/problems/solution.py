"""An answer together with its certificate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxtopo.problems.base import Candidate, Problem, Values


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The values of the variables, and how far from optimal they can be.

    `converged` means that `gap`, recomputed outside the solver, met the tolerance. A model that
    the caller could change has no bound and no gap; `note` then says what was verified instead.
    """

    values: Values
    objective: float
    lower_bound: float | None
    gap: float | None
    converged: bool
    solver: str
    n_iter: int = 0
    note: str = ""
    dual: Values | None = None
    state: Any = None

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "NOT converged"
        bound = "no certificate" if self.gap is None else f"certified gap {self.gap:.1e}"
        lines = [f"Solution by {self.solver}: {verdict}, objective {self.objective:.10g}, {bound}"]
        lines += [
            f"  {name}: shape {np.shape(value)}, {np.count_nonzero(value)} non-zero"
            for name, value in self.values.items()
        ]
        return "\n".join([*lines, f"  {self.note}"] if self.note else lines)


def certify(problem: Problem, candidate: Candidate, *, solver: str, tol: float) -> Solution:
    """Grade `candidate` on the caller's own data."""
    objective, lower_bound = candidate.bracket or problem.bracket(candidate.values, candidate.dual)
    if np.isfinite(objective):
        gap, note = problem.gap(objective, lower_bound), ""
    else:
        gap = np.inf
        note = problem.infeasibility(candidate.values) or "the objective is not finite"
    return Solution(
        values=problem.with_derived(candidate.values),
        objective=objective,
        lower_bound=lower_bound,
        gap=gap,
        converged=bool(gap <= tol),
        solver=solver,
        n_iter=candidate.n_iter,
        note=note,
        dual=candidate.dual,
        state=candidate.state,
    )
