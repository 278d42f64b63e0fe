"""DiLatGGM without penalties: `automatic` chooses the links, and the caller's solver path weighs them."""

from typing import Any

import numpy as np

from cvxtopo.arrays import Array, positive, whole_number
from cvxtopo.problems.definite import inverse
from cvxtopo.undirected.ccp import Iterate, gap_for
from cvxtopo.undirected.covariance import Observations
from cvxtopo.undirected.em import joint_covariance, maximised
from cvxtopo.undirected.fit import Fit
from cvxtopo.undirected.penalty_selection import Choice
from cvxtopo.undirected.refit_selection import FORBIDDING_WEIGHT


def default_fit(data: Observations, theta2: Array, estimator: Any) -> Choice:
    """Fit standardised `data`, with the estimator's `solver`, `tol`, `max_iter` and `random_state`."""
    from cvxtopo.undirected.automatic import fit_automatically

    solver, tol = estimator.solver, positive("tol", estimator.tol)
    max_iter = None if estimator.max_iter is None else whole_number("max_iter", estimator.max_iter)
    found = fit_automatically(
        data.S, theta2, data.n_samples, tol=tol, max_iter=max_iter, random_state=estimator.random_state
    )
    point, history = Iterate(found.C, found.B, found.W), found.history.to_dict("records")
    converged, notes = found.converged, found.notes
    if solver != "fast":
        point = _recomputed(data.S, theta2, point, found.l1_weights, solver, tol)
        assert point.solution is not None
        history[-1]["gap"], converged = point.solution.gap, converged and point.solution.converged
        notes += (f"The weights are a certified EM step on these links, by the solver {solver!r}.",)
    fit = Fit.of_factors(point.C, point.B, point.W, history, converged)
    return Choice(fit, None, None, notes, columns={"frequency": found.edge_probability})


def _recomputed(
    R: Array, theta2: Array, point: Iterate, l1_weights: Array, solver: str, tol: float
) -> Iterate:
    """The M-step on the chosen links: a convex problem whose minimiser is `point` if that is stationary."""
    size = len(R)
    joint, model = joint_covariance(R, theta2, point.B), inverse(point.C - point.W @ point.B.T)
    assert model is not None
    # With the model's own covariance in the latent block, the M-step leaves theta2 as it is.
    joint[size:, size:] = joint_covariance(model, theta2, point.B)[size:, size:]
    weights = np.zeros_like(joint)
    weights[:size] = np.where(np.hstack([point.C, point.W]) != 0, l1_weights, np.nan)
    weights[size:, :size] = weights[:size, size:].T
    deviations = np.sqrt(joint.diagonal())
    weights = np.where(np.isnan(weights), FORBIDDING_WEIGHT * np.outer(deviations, deviations), weights)
    solution = maximised(joint, weights, theta2, point, solver, gap_for(tol))
    C, W = np.hsplit(solution.values["C"][:size], [size])
    return Iterate(C, W @ np.linalg.inv(theta2), W, solution)
