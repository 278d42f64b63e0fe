"""The method of the convex estimators: state the problem, and solve it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import Solver, solve_quietly
from cvxtopo.undirected.fit import Fit


@dataclass(frozen=True)
class ConvexMethod:
    problem_class: Any
    solver: Solver
    penalize_diagonal: bool | None = None
    tol: float | None = None
    max_iter: int | None = None

    def __call__(self, S: Array, alpha: Any, latent: Any, start: Any) -> Fit:
        penalties = (alpha,) if latent is None else (alpha, latent)
        problem = self.problem_class(S, *penalties, penalize_diagonal=self.penalize_diagonal)
        solution = solve_quietly(
            problem, self.solver, tol=self.tol, start=_read_start(start), max_iter=self.max_iter
        )
        return Fit.of_solution(solution)


def _read_start(start: Any) -> Solution | Mapping[str, Any] | None:
    if start is None or isinstance(start, Solution | Mapping):
        return start
    C = getattr(start, "sparse_precision_", start)
    return {"C": C, "L": getattr(start, "low_rank_", np.zeros(np.shape(C)))}
