"""The exact path of the log-det problems: normalise, solve the CVXPY model, polish."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.errors import SizeLimitError
from cvxtopo.exact import logdet_models, logdet_polish
from cvxtopo.exact.conic import run
from cvxtopo.exact.model import Model
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.definite import inverse
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.logdet import LogDetProblem, rescaled
from cvxtopo.problems.precision import LaplacianPrecision, LatentPrecision, SparsePrecision
from cvxtopo.threads import blas_threads_for

MODELS: dict[type, Callable[[Any], Model]] = {
    SparsePrecision: logdet_models.sparse_precision,
    LaplacianPrecision: logdet_models.laplacian_precision,
    LatentPrecision: logdet_models.latent_precision,
    DiLatStep: logdet_models.dilat_step,
}
# Observed plus latent nodes. Newton steps, Clarabel's and the polish's, take memory of the fourth
# power of this and time of the sixth.
LARGEST_ORDER = {"scs": 128, "clarabel": 64}
# The polish gains digits far more cheaply than SCS, once the support is nearly found.
ACCURACY = {"scs": 1e-3, "clarabel": 1e-9}
# In normalised units SCS needs no tuning of its scale, and its own tuning starts ten times too low.
OPTIONS: dict[str, dict[str, Any]] = {"scs": {"scale": 1.0, "adaptive_scale": False}, "clarabel": {}}
# Where SCS has not converged by then, it needs tens of thousands more, and Newton steps are quicker.
ITERATIONS = {"scs": 500, "clarabel": 100}
# A cone constraint rules out the cheap polish, so SCS goes all the way itself.
FULL_ACCURACY = 1e-9


def solve(
    problem: LogDetProblem, *, tol: float, start: Candidate | None, max_iter: int | None, conic: str | None
) -> Candidate:
    """Solve by SCS unless `conic` names Clarabel. An answer cut short by `max_iter` is not polished."""
    conic = conic or "scs"
    _require_small(problem, conic)
    with blas_threads_for(problem.size):
        unit, factors = problem.in_units(_expected_deviations(problem))
        model = MODELS[type(problem)](unit)
        accuracy = FULL_ACCURACY if isinstance(problem, LatentPrecision) else ACCURACY[conic]
        limit = min(max_iter or ITERATIONS[conic], ITERATIONS[conic])
        outcome = run(model, conic, accuracy=accuracy, max_iter=limit, **OPTIONS[conic])
        n_iter = (outcome.solver_stats and outcome.solver_stats.num_iters) or 0
        answer = _read_answer(unit, model)
        # Clarabel's entries can be off by 1e-4 at a tiny gap, so only SCS's answer is ever final.
        final = conic == "scs" and accuracy == FULL_ACCURACY and outcome.status == cp.OPTIMAL
        if n_iter != max_iter and not (final and _gap(unit, answer) <= tol / 2):
            answer = _polished(unit, answer, tol)
    if answer is None:
        empty = {name: np.zeros(shape) for name, shape in unit.shapes.items()}
        answer = Candidate(empty | {"C": np.eye(unit.size)})
    return Candidate(rescaled(answer.values, factors), rescaled(answer.dual or {}, factors) or None, n_iter)


def _require_small(problem: LogDetProblem, conic: str) -> None:
    order = problem.size + (len(problem.theta2) if isinstance(problem, DiLatStep) else 0)
    if order > LARGEST_ORDER[conic]:
        raise SizeLimitError(
            f"this {type(problem).__name__} has {order} nodes, but the exact path takes at most "
            f"{LARGEST_ORDER['scs']} with SCS and {LARGEST_ORDER['clarabel']} with Clarabel. "
            'Use solver="fast", whose answers are certified too'
        )


def _expected_deviations(problem: LogDetProblem) -> Array:
    """A guess at the root of C's diagonal, from a feasible dual point. Refuses an unbounded problem."""
    return np.sqrt(np.linalg.inv(problem.S + problem.feasible_dual()).diagonal())


def _read_answer(problem: LogDetProblem, model: Model) -> Candidate | None:
    """The solver's values with exact zeros, or None if it left the domain or gave up."""
    if any(variable.value is None for variable in model.variables.values()):
        return None
    values = {name: np.asarray(variable.value) for name, variable in model.variables.items()}
    covariance = inverse(problem.precision(values))
    if covariance is None or values["C"].diagonal().min() <= 0:
        return None
    return logdet_polish.snap(problem, values, problem.dual_guess(values, covariance))


def _gap(problem: LogDetProblem, answer: Candidate | None) -> float:
    if answer is None:
        return np.inf
    return problem.gap(*problem.bracket(answer.values, answer.dual))


def _polished(problem: LogDetProblem, answer: Candidate | None, tol: float) -> Candidate | None:
    """The last answer that is certified, or else the best."""
    if isinstance(problem, LatentPrecision) and not (problem.alpha.diagonal() + problem.beta).all():
        return logdet_polish.without_trace_cost(problem) or answer
    settled = None if answer is None else logdet_polish.settle(problem, answer)
    if _gap(problem, settled) <= tol / 2:
        return settled
    best = _gap(problem, answer)
    for refined, final in logdet_polish.refine(problem, answer, best):
        if (gap := _gap(problem, refined)) <= max(best, tol / 2):
            answer, best = refined, gap
        if best <= tol / 2 and final:
            break
    return answer
