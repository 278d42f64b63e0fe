"""The exact path of the log-det problems: normalise, solve the CVXPY model, make the zeros exact."""

import numpy as np

from cvxtopo.exact import conic as conic_solvers
from cvxtopo.exact import logdet_models
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.definite import eigh, from_spectrum, inverse
from cvxtopo.problems.dilat import DiLatStep, column_norms
from cvxtopo.problems.logdet import LogDetProblem, rescaled

MODELS = {
    "SparsePrecision": logdet_models.sparse_precision,
    "LaplacianPrecision": logdet_models.laplacian_precision,
    "LatentPrecision": logdet_models.latent_precision,
    "DiLatStep": logdet_models.dilat_step,
}


def solve(
    problem: LogDetProblem, *, tol: float, start: Candidate | None, max_iter: int | None, conic: str | None
) -> Candidate:
    """Solve by SCS unless `conic` names Clarabel."""
    problem.require_bounded()
    unit, factors = problem.normalised
    model = MODELS[type(problem).__name__](unit)
    run = conic_solvers.run(model, conic or "scs", accuracy=1e-10, max_iter=max_iter)
    values = {name: np.array(variable.value) for name, variable in model.variables.items()}
    guess = unit.dual_guess(values, inverse(unit.precision(values)))
    values["C"][(guess["U"] > unit.dual_box[0]) & (guess["U"] < unit.dual_box[1])] = 0
    if "L" in values:
        values["L"] = from_spectrum(*eigh(values["L"]))
    if isinstance(unit, DiLatStep) and np.any(unit.beta):
        values["W"][:, column_norms(guess["V"] / unit.beta) < 1] = 0
        values["B"] = unit.B_of(values["W"])
    return Candidate(rescaled(values, factors), n_iter=run.solver_stats.num_iters)
