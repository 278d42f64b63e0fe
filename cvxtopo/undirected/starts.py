"""Where CCP and EM begin. B = 0 is a fixed point of both, so the start decides the result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, finite_array, symmetric_array
from cvxtopo.errors import InputError
from cvxtopo.problems.definite import eigh
from cvxtopo.problems.dilat import DiLatStep, column_norms
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.precision import LatentPrecision
from cvxtopo.solving import solve_quietly
from cvxtopo.undirected.acceleration.rotation import cheapest_factor
from cvxtopo.undirected.ccp import Iterate
from cvxtopo.undirected.penalty_selection import typical_variance

# LV-GGM only has to say where the latent part lies.
_ROUGH_GAP = 1e-4
_MOST_ROUGH_ITERATIONS = 200
# The least trace penalty, in units of a variance, that keeps LV-GGM from explaining every edge away.
_LEAST_TRACE_PENALTY = 0.01
# In the nodes' natural units, a shorter factor of L is not worth starting from.
_SHORTEST_FACTOR = 0.01


def from_lvggm(objective: DiLatObjective, *, least_rank: int = 1) -> Iterate:
    """LV-GGM's leading factors, filled up to `least_rank` with principal components.

    LV-GGM is solved roughly, and by the same method on every path, so that all paths start alike.
    """
    theta2_inverse = objective.theta2_inverse
    rows = objective.deviations[:, None]
    variance = typical_variance(np.diag(objective.deviations**2))
    # Half the slope of the group penalty in an eigenvalue of L of typical size.
    slope = objective.beta * np.sqrt(variance / theta2_inverse.diagonal().max()) / 4
    beta = max(slope + objective.trace_weight, _LEAST_TRACE_PENALTY * variance)
    problem = LatentPrecision(objective.S, objective.alpha, beta)
    rough = solve_quietly(problem, "fast", tol=_ROUGH_GAP, max_iter=_MOST_ROUGH_ITERATIONS).values
    C, Z = rough["C"], _leading_factors(rough["L"], len(theta2_inverse))
    Z = Z[:, column_norms(Z * rows) >= _SHORTEST_FACTOR]
    if (missing := least_rank - Z.shape[1]) > 0:
        extra = eigh(objective.S / (rows * rows.T))[1][:, -least_rank:][:, :missing] / rows / 2
        C, Z = C + extra @ extra.T, _leading_factors(Z @ Z.T + extra @ extra.T, least_rank)
    W = cheapest_factor(Z, theta2_inverse)
    return Iterate(C, W @ theta2_inverse, W)


def _leading_factors(L: Array, most: int) -> Array:
    values, vectors = eigh(L)
    return vectors[:, -most:] * np.sqrt(np.maximum(values[-most:], 0))


def from_init(init: Any, problem: DiLatStep, objective: DiLatObjective) -> Iterate:
    """The caller's start: B, a pair (C, B), a mapping or `Solution` with them, or a fitted estimator."""
    if hasattr(init, "B_"):
        init = {"C": init.sparse_precision_, "B": init.B_}
    elif isinstance(getattr(init, "values", None), Mapping):
        init = init.values
    elif isinstance(init, tuple) and len(init) == 2 and np.ndim(init[0]) == 2:
        init = dict(zip("CB", init, strict=True))
    given = init if isinstance(init, Mapping) else {"B": init}
    if given.get("B") is None:
        raise InputError("init must give B")
    B = finite_array("init's B", given["B"], 2)
    if B.shape != problem.B0.shape:
        raise InputError(f"init's B must have shape {problem.B0.shape}, not {B.shape}")
    W = problem.W_of(B)
    if given.get("C") is None:
        root = B @ problem.theta2_root
        return Iterate(np.diag(objective.deviations**-2.0) + root @ root.T, B, W)
    C = symmetric_array("init's C", given["C"])
    if C.shape != objective.S.shape:
        raise InputError(f"init's C must have shape {objective.S.shape}, not {C.shape}")
    if np.isinf(objective.value(C, B, W)):
        raise InputError("init is outside the domain: C − B theta2 Bᵀ is not positive definite")
    return Iterate(C, B, W)
