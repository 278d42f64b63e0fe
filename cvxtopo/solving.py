"""`solve` and `model`: the one table from a problem and a solver's name to code."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from cvxtopo.arrays import positive, whole_number
from cvxtopo.errors import ConvergenceWarning, InputError
from cvxtopo.problems.base import Candidate, Problem
from cvxtopo.problems.solution import Solution, certify

if TYPE_CHECKING:
    from cvxtopo.exact.model import Model

Solver = str | Callable[[Any], Any]

EXACT_SOLVERS = ("exact", "scs", "clarabel")
EXACT_GAP = 1e-9
HAND_CODED_GAP = 1e-8
# A caller's solver gives no dual point, and a bound built from primal values alone is looser.
CALLABLE_GAP = 1e-6

# Entries are "module:function" under cvxtopo, so that each path is imported only when used.
_ROWS = {"exact": "exact.rows:solve", "admm": "fast.row_admm:solve"}
_LOGDET = {"exact": "exact.logdet:solve", "admm": "fast.logdet_admm:solve"}
_TABLE: dict[str, dict[str, str]] = {
    "RowLeastSquares": {
        **_ROWS,
        "model": "exact.row_models:row_least_squares",
        "fast": "fast.row_closed_form:solve",
        "closed-form": "fast.row_closed_form:solve",
    },
    "RowLasso": {
        **_ROWS,
        "model": "exact.row_models:row_lasso",
        "fast": "fast.row_lasso:solve",
        "proximal-gradient": "fast.row_proximal_gradient:solve",
    },
    "RowRobust": {**_ROWS, "model": "exact.row_models:row_robust", "fast": "fast.row_robust:solve"},
    "SparsePrecision": {
        **_LOGDET,
        "model": "exact.logdet_models:sparse_precision",
        "fast": "fast.glasso:solve",
    },
    "LaplacianPrecision": {
        **_LOGDET,
        "model": "exact.logdet_models:laplacian_precision",
        "fast": "fast.glasso:solve",
    },
    "LatentPrecision": {
        **_LOGDET,
        "model": "exact.logdet_models:latent_precision",
        "fast": "fast.logdet_latent:solve",
    },
    "DiLatStep": {**_LOGDET, "model": "exact.logdet_models:dilat_step", "fast": "fast.logdet_admm:solve"},
}


def model(problem: Problem, **options: Any) -> Model:
    """The CVXPY model of `problem` in the caller's units, to read, change and pass to `solve`."""
    built = _load(_entries(problem)["model"])(problem, **options)
    built.magnitudes = _load("exact.rescaling:magnitudes")(problem)
    return built


def solve(
    problem: Problem | Model,
    solver: Solver = "exact",
    *,
    tol: float | None = None,
    start: Solution | Mapping[str, Any] | None = None,
    max_iter: int | None = None,
) -> Solution:
    """Solve a problem and certify the answer, or solve a model without a certificate.

    `solver` is "exact" (CVXPY with the best conic solver for the problem), "scs", "clarabel",
    "admm", "fast", a method's name, or a callable that maps the problem to values, a `Solution`
    or a `Model`. `tol` is the certified gap to reach. `start` warms the hand-coded solvers.
    """
    solution = solve_quietly(problem, solver, tol=tol, start=start, max_iter=max_iter)
    if not solution.converged:
        reason = (
            solution.note or f"its certified gap is {solution.gap:.1e} after {solution.n_iter} iterations"
        )
        warnings.warn(f"{solution.solver} did not converge: {reason}", ConvergenceWarning, stacklevel=2)
    return solution


def solve_quietly(
    problem: Problem | Model,
    solver: Solver = "exact",
    *,
    tol: float | None = None,
    start: Solution | Mapping[str, Any] | None = None,
    max_iter: int | None = None,
) -> Solution:
    """`solve` without the warning, for outer loops, which judge convergence themselves."""
    tol = None if tol is None else positive("tol", tol)
    max_iter = None if max_iter is None else whole_number("max_iter", max_iter)
    if not isinstance(problem, Problem):
        return _load("exact.changed:solve")(problem, solver, tol=tol, max_iter=max_iter)
    if callable(solver):
        return _solve_by_callable(problem, solver, tol or CALLABLE_GAP)
    method = _method(problem, solver)
    tol = tol or (EXACT_GAP if solver in EXACT_SOLVERS else HAND_CODED_GAP)
    candidate = method(problem, tol=tol, start=_read_start(problem, start), max_iter=max_iter)
    return certify(problem, candidate, solver=solver, tol=tol)


def solver_names(problem_class: type[Problem]) -> tuple[str, ...]:
    """The names that `solve` accepts for this class of problem."""
    named = [name for name in _TABLE[problem_class.__name__] if name not in ("model", "exact")]
    return (*EXACT_SOLVERS, *named)


def _entries(problem: Problem) -> dict[str, str]:
    if type(problem).__name__ not in _TABLE:
        raise InputError(f"expected one of the problems {', '.join(_TABLE)}, not a {type(problem).__name__}")
    return _TABLE[type(problem).__name__]


def _method(problem: Problem, solver: str) -> Callable[..., Candidate]:
    entries, names = _entries(problem), solver_names(type(problem))
    if solver not in names:
        raise InputError(f"{type(problem).__name__} has no solver {solver!r}; choose from {', '.join(names)}")
    if solver in EXACT_SOLVERS:
        return partial(_load(entries["exact"]), conic=None if solver == "exact" else solver)
    return _load(entries[solver])


@cache
def _load(entry: str) -> Any:
    return resolve_name(f"cvxtopo.{entry}")


def _read_start(problem: Problem, start: Solution | Mapping[str, Any] | None) -> Candidate | None:
    if start is None:
        return None
    try:
        if isinstance(start, Solution):
            return Candidate(problem.read_values(start.values), start.dual, state=start.state)
        return Candidate(problem.read_values(start))
    except InputError as error:
        raise InputError(f"start does not fit the problem: {error}") from None


def _solve_by_callable(problem: Problem, solver: Callable[[Any], Any], tol: float) -> Solution:
    answer = solver(problem)
    if hasattr(answer, "to_cvxpy"):
        answer = solve_quietly(answer)
    name = getattr(solver, "__name__", "the caller's solver")
    if not isinstance(answer, Solution):
        return certify(problem, Candidate(problem.read_values(answer)), solver=name, tol=tol)
    values = problem.read_values(answer.values)
    if answer.lower_bound is None:
        return answer  # a changed model never inherits the stock certificate
    return certify(problem, Candidate(values, answer.dual, answer.n_iter), solver=name, tol=tol)
