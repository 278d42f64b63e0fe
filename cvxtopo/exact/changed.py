"""Solve a model that the caller may have changed, and verify what can be verified without a certificate.

The stock dual bounds say nothing about a changed problem. What remains is to recompute, outside
the solver, the caller's constraints and the optimality conditions of the conic form.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.errors import InputError, SizeLimitError, UnboundedError
from cvxtopo.exact.conic import quiet_about_accuracy, run, settings
from cvxtopo.exact.model import Model
from cvxtopo.exact.rescaling import Rescaling, log_dets
from cvxtopo.exact.sizes import value_of
from cvxtopo.problems.solution import Solution

DEFAULT_RESIDUAL = 1e-7
# The solver is asked for this share of the tolerance, since its measure is not quite ours.
_SOLVER_MARGIN = 1e-3
# Entries this small, against their variable's magnitude, are a conic solver's way to write zero.
_NEGLIGIBLE = 1e-8
# One at the stock sizes, one at those of a feasible point, and one at those of a rough solution.
_MOST_ATTEMPTS = 3
_INFEASIBLE = (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
# Orders of a log-det's matrix. Clarabel factors a dense system in all of the matrix's entries.
_LARGEST_ORDER = {"scs": 200, "clarabel": 60}


def solve(model: Any, solver: Any, *, tol: float | None, max_iter: int | None) -> Solution:
    """The values that a conic solver finds, with no lower bound. The model's variables keep them too."""
    if not isinstance(model, Model):
        raise InputError(
            f"expected a problem, or a model from ct.model(problem), not a {type(model).__name__}"
        )
    if solver not in ("exact", "scs", "clarabel"):
        raise InputError(
            f'a model is solved by "exact", "scs" or "clarabel"; {solver!r} needs a stock problem'
        )
    original, tol = _solvable(model), tol or DEFAULT_RESIDUAL
    conic = _choose_solver(original, solver)
    rescaling, unit_free, residual = _solve_at_unit_size(original, model.magnitudes, conic, tol, max_iter)
    _require_answer(unit_free, conic)
    rescaling.copy_back()
    unrounded = _value(original)
    for negligible in (_NEGLIGIBLE, 0.0):
        rescaling.copy_back(negligible)
        objective = _value(original)
        violation = max(map(rescaling.relative_violation, original.constraints), default=0.0)
        if violation <= tol and objective <= unrounded + tol * abs(unrounded):
            break
    return Solution(
        values={
            name: np.array(expression.value, dtype=float) for name, expression in model.variables.items()
        },
        objective=objective,
        lower_bound=None,
        gap=None,
        converged=bool(np.isfinite(objective) and violation <= tol and residual <= tol),
        solver=conic,
        n_iter=int(unit_free.solver_stats.num_iters or 0),
        note=f"A model has no stock certificate. Recomputed outside the solver: its constraints hold to "
        f"{violation:.0e} and the optimality conditions of its conic form to {residual:.0e}.",
    )


def _solvable(model: Model) -> cp.Problem:
    problem = model.to_cvxpy()
    if not problem.is_dcp():
        raise InputError("the model is not convex by CVXPY's rules (DCP); check the terms that were changed")
    if problem.is_mixed_integer():
        raise InputError("the model has integer variables; give model.to_cvxpy() to a solver that takes them")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
        raise InputError(f"the model's parameter {unset[0]} has no value")
    used = {variable.id for variable in problem.variables()}
    for name, expression in model.variables.items():
        if any(variable.id not in used for variable in expression.variables()):
            raise InputError(f"{name} appears in neither the objective nor the constraints")
    return problem


def _value(problem: cp.Problem) -> float:
    return value_of(problem.objective.expr).item()


def _choose_solver(problem: cp.Problem, solver: str) -> str:
    parts = (problem.objective, *problem.constraints)
    order = max((atom.args[0].shape[0] for part in parts for atom in log_dets(part)), default=0)
    conic = solver if solver != "exact" else "scs" if order else "clarabel"
    if order > _LARGEST_ORDER[conic]:
        raise SizeLimitError(
            f"{conic} takes log-det models up to order {_LARGEST_ORDER[conic]}, not {order}; "
            'a stock problem of this size runs with solver="fast"'
        )
    return conic


def _solve_at_unit_size(
    original: cp.Problem, magnitudes: dict[str, Array], conic: str, tol: float, max_iter: int | None
) -> tuple[Rescaling, cp.Problem, float]:
    """The solved, rescaled problem and its residual. A change may move the solution past the stock sizes."""
    for _ in range(_MOST_ATTEMPTS):
        rescaling = Rescaling(original, magnitudes)
        unit_free = rescaling.model.to_cvxpy()
        residual = _solve_and_recheck(unit_free, settings(conic, tol * _SOLVER_MARGIN, max_iter))
        if residual <= tol:
            break
        if (
            unit_free.status in _INFEASIBLE
        ):  # a distant solution looks like none; the constraints alone find it
            run(Model(cp.Constant(0), rescaling.model.constraints, {}), conic, accuracy=tol)
        if not (grown := rescaling.outgrown()):
            break
        magnitudes = magnitudes | grown
    return rescaling, unit_free, residual


def _solve_and_recheck(problem: cp.Problem, options: dict[str, Any]) -> float:
    """The largest relative residual in Ax + s = b, Px + Aᵀy + c = 0 and the duality gap.

    The conic objective must also be the model's: the solver may have bent the cones that stand for its atoms.
    """
    data, chain, inverse = problem.get_problem_data(options.pop("solver"), solver_opts=options)
    answer = chain.solve_via_data(problem, data, solver_opts=options)
    with quiet_about_accuracy():
        try:
            problem.unpack_results(answer, chain, inverse)
        except cp.SolverError:
            return np.inf
    found = (
        (answer["x"], answer["y"], answer["s"])
        if isinstance(answer, dict)
        else (answer.x, answer.z, answer.s)
    )
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        return np.inf
    x, y, s = map(np.asarray, found)
    A, b, c = data["A"], data["b"], data["c"]
    Px = data["P"] @ x if "P" in data else np.zeros_like(x)
    conditions = (
        (A @ x, s, -b),
        (Px, A.T @ y, c),
        (x @ Px, c @ x, b @ y),
        (_value(problem), -problem.solution.opt_val),
    )
    return float(np.max([_imbalance(*terms) for terms in conditions]))


def _imbalance(*terms: Any) -> float:
    """How far terms that should cancel fail to, against the largest of them or 1."""
    return float(np.max(np.abs(sum(terms)), initial=0) / np.max(np.abs(terms), initial=1))


def _require_answer(problem: cp.Problem, conic: str) -> None:
    if problem.status in _INFEASIBLE:
        raise InputError(f"the model is infeasible: {conic} finds that its constraints contradict each other")
    if problem.status == cp.UNBOUNDED:
        raise UnboundedError(f"the model is unbounded: {conic} finds a direction in which it falls for ever")
    if any(variable.value is None for variable in problem.variables()):
        raise InputError(
            f"{conic} could not solve the model ({problem.status}); try the other of 'scs' and 'clarabel'"
        )
