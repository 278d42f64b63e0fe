"""An interior-point method on DiLat-GGM's objective, for data so ill-conditioned that ADMM crawls.

With the l1 term written as the largest `<U, C>` over the box `|U| ≤ alpha`, F is, but for a constant,

    max over U of  logdet(S + U) + <U, L>,  plus the penalties on W,

and `C = (S + U)⁻¹ + L`. Newton steps move U, W and the box's multipliers together, which are the positive
and negative parts of C. The selected latent nodes stay as they are.
"""

import numpy as np
from scipy.linalg import block_diag, cho_solve

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices
from cvxtopo.problems.definite import cholesky, eigh, inverse, unit_diagonal
from cvxtopo.problems.dilat import column_norms
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.logdet import symmetric_part
from cvxtopo.undirected.ccp import Iterate

# A step takes memory of the fourth power of this, and time of the sixth.
LARGEST_ORDER = 64
_MOST_STEPS = 100
# The start is pulled inside the box by this share, and a step uses this share of the room left.
_FIRST_SLACK, _REACH = 0.01, 0.99
# What is left of the barrier after a full step.
_FASTEST_FALL = 0.05
# Below this mean of slack × multiplier, further steps only stir the rounding.
_LEAST_BARRIER = 1e-20
# The share of the largest curvature that a flat direction, such as a free rotation of W, is given.
_LEAST_CURVATURE = 1e-14
# As a share of W: the model of a step holds only nearby.
_LONGEST_MOVE = 0.3
# The upper and the lower limit of each entry.
_SIDES = np.array([[1.0], [-1.0]])


def newton_guess(objective: DiLatObjective, start: Iterate, U: Array, goal: float) -> Iterate:
    """The most nearly stationary point on the way from `start` and its multiplier `U`, up to `goal`."""
    S, alpha, W, U = objective.S, objective.alpha, start.W, (1 - _FIRST_SLACK) * U
    i, j = np.nonzero(np.triu(alpha))
    best, least = start, objective.stationarity(start.C, start.B, W)
    slacks = alpha[i, j] - _SIDES * U[i, j]
    parts = np.maximum(_SIDES * start.C[i, j], 0)
    parts += np.mean(parts * slacks) / slacks
    length = 0.0
    for _ in progress.track(range(_MOST_STEPS), "Newton steps"):
        barrier = np.mean(parts * slacks) * max((1 - length) ** 2, _FASTEST_FALL)
        if least <= goal or not barrier > _LEAST_BARRIER or (K := inverse(S + U)) is None:
            break
        B = W @ objective.theta2_inverse
        C = K + symmetric_part(W @ B.T)
        # The diagonal moves by twice its unknown, since it is its own mirror image.
        count = 1 + (i == j)
        curvature = K[i][:, i] * K[j][:, j] + K[i][:, j] * K[j][:, i]
        curvature[np.diag_indices(len(i))] += (parts / slacks).sum(axis=0) * count
        if (factor := cholesky(curvature)) is None:
            break
        excess = C[i, j] - barrier * (_SIDES / slacks).sum(axis=0)
        entries, dW = _directions(objective, W, U, C, (i, j), factor, excess)
        dU = np.zeros_like(U)
        dU[i, j] = dU[j, i] = entries * count
        d_slacks = -_SIDES * dU[i, j]
        d_parts = (barrier - parts * d_slacks) / slacks - parts
        length = _REACH / max(_REACH, (-d_slacks / slacks).max(), (-d_parts / parts).max())
        length /= max(length * float(np.linalg.norm(dW) / np.linalg.norm(W)) / _LONGEST_MOVE, 1)
        while cholesky(S + U + 2 * length * dU) is None:
            length /= 2
        # To first order, so that the step cancels the rounding that it saw in the zeros of C.
        C = symmetric_part(C + length * (2 * dW @ B.T - K @ dU @ K))
        U, W = U + length * dU, W + length * dW
        slacks, parts = slacks + length * d_slacks, parts + length * d_parts
        zero = np.abs(unit_diagonal(C)[i, j]) < slacks.min(axis=0) / alpha[i, j]
        C[i[zero], j[zero]] = C[j[zero], i[zero]] = 0
        point = Iterate(C, W @ objective.theta2_inverse, W)
        if (stationarity := objective.stationarity(C, point.B, W)) < least:
            best, least = point, stationarity
    return best


def _directions(
    objective: DiLatObjective,
    W: Array,
    U: Array,
    C: Array,
    entries: tuple[Indices, Indices],
    factor: Array,
    excess: Array,
) -> tuple[Array, Array]:
    """Newton's step in these entries of U, whose curvature has the Cholesky `factor`, and in W."""
    (i, j), nodes, identity = entries, np.flatnonzero(W.any(axis=0)), np.eye(len(W))
    links, B = W[:, nodes], W @ objective.theta2_inverse[:, nodes]
    pull, norms = U + objective.trace_weight * identity, column_norms(links)
    # How the entries of L change with W.
    change = (B[j, :, None] * identity[i, None] + B[i, :, None] * identity[j, None]).reshape(len(i), -1)
    response, alone = cho_solve((factor, True), change), cho_solve((factor, True), excess)
    gradient = (2 * pull @ B + objective.beta * links / norms).T.ravel() + 2 * change.T @ alone
    bends = [(identity - np.outer(w, w) / norm**2) / norm for w, norm in zip(links.T, norms, strict=True)]
    hessian = 2 * np.kron(objective.theta2_inverse[np.ix_(nodes, nodes)], pull)
    hessian += 2 * change.T @ response + objective.beta * block_diag(*bends)
    unit = np.outer(np.sqrt(objective.theta2.diagonal()[nodes]), np.sqrt(C.diagonal())).ravel()
    values, vectors = eigh(hessian * unit * unit[:, None])
    # F is not convex. Taking negative curvature as positive keeps the step from seeking a saddle.
    values = np.maximum(np.abs(values), _LEAST_CURVATURE * np.abs(values).max())
    step = -unit * (vectors @ (vectors.T @ (gradient * unit) / values))
    move = np.zeros_like(W)
    move[:, nodes] = step.reshape(links.T.shape).T
    return alone + response @ step, move
