"""Run a model on a conic solver, with every setting stated."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp

from cvxtopo.exact.model import Model


def settings(conic: str, accuracy: float, max_iter: int | None) -> dict[str, Any]:
    """CVXPY's `solve` arguments for "scs" or "clarabel"."""
    if conic == "scs":
        return {"solver": cp.SCS, "eps_abs": accuracy, "eps_rel": accuracy, "max_iters": max_iter or 100_000}
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy)
    return {"solver": cp.CLARABEL, "max_iter": max_iter or 200, **tolerances}


@contextmanager
def quiet_about_accuracy() -> Iterator[None]:
    """Drop CVXPY's warning about a solver's status, which is not evidence of accuracy either way."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*[Ss]olution may be inaccurate.*")
        yield


def run(
    model: Model, conic: str, *, accuracy: float, max_iter: int | None = None, **options: Any
) -> cp.Problem:
    """Solve `model` in place. If the solver gives up, the variables have no value."""
    problem = model.to_cvxpy()
    with quiet_about_accuracy():
        try:
            problem.solve(**settings(conic, accuracy, max_iter) | options)
        except cp.SolverError:
            for variable in problem.variables():
                variable.value = None
    return problem
