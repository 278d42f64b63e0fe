"""The acceleration of CCP: a guess at where its steps will end, from which to take the next one.

The guess comes from ADMM on F itself, split as `K = C − L`, with W kept at its best rotation (see
`rotation`) and Anderson mixing on top. F is not convex, so this has no guarantee of its own: the loop
takes a certified step from the guess, and keeps the result only if F fell.
"""

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array, soft_threshold
from cvxtopo.fast.anderson import Anderson
from cvxtopo.problems.definite import eigh, from_spectrum, inverse
from cvxtopo.problems.dilat import column_norms
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.undirected.ccp import Iterate
from cvxtopo.undirected.rotation import cheapest_factor, frame, principal_axes

RHO = 0.5
GROWTH = 2.0
MEM = 10
RELAX = 1.0
_ROUND = 25
_MOST_ROUNDS = 40
# In the nodes' natural units, a column of W or Z this short is on its way to zero.
_DEAD_NORM = 1e-6
COUNT = [0]
LOG = False


class Leap:
    """Maps an iterate to a guess. It works in the nodes' natural units."""

    def __init__(self, objective: DiLatObjective, tol: float) -> None:
        self._objective, self._tol = objective, tol
        self._rows = objective.deviations[:, None]
        self._pairs = self._rows * self._rows.T
        self._S, self._alpha = objective.S / self._pairs, objective.alpha / self._pairs
        self._row_weights = self._rows**-2.0
        self._theta2_inverse = np.linalg.inv(objective.theta2)
        self._rho = RHO

    def __call__(self, point: Iterate) -> Iterate:
        covariance = inverse((point.C - point.W @ point.B.T) * self._pairs)
        assert covariance is not None
        C, W = point.C * self._pairs, point.W * self._rows
        U = np.clip(covariance - self._S, -self._alpha, self._alpha)
        anderson, nodes = Anderson(MEM, tolerated_growth=GROWTH), None
        for _ in progress.track(range(_MOST_ROUNDS), "leaping"):
            W = self._reselected(W)
            nodes = np.flatnonzero(W.any(axis=0))
            anderson.reset()
            C, U, W[:, nodes], residual = self._round(C, U, W[:, nodes], nodes, anderson)
            if LOG:
                raw = W / self._rows
                print(
                    len(nodes),
                    self._rho,
                    residual,
                    self._objective.value(C / self._pairs, raw @ self._theta2_inverse, raw),
                )
            if residual <= self._tol / 10:
                break
        W[:, column_norms(W) * np.sqrt(self._theta2_inverse.diagonal()) < _DEAD_NORM] = 0
        W /= self._rows
        return Iterate(C / self._pairs, W @ self._theta2_inverse, W)

    def _reselected(self, W: Array) -> Array:
        """W without its dead parts, or a clearly cheaper factor of the same L."""
        W = W * (column_norms(W) * np.sqrt(self._theta2_inverse.diagonal()) >= _DEAD_NORM)
        nodes = np.flatnonzero(W.any(axis=0))
        if not nodes.size:
            return W
        norms = column_norms(W / self._rows)
        Z = W[:, nodes] @ frame(norms[nodes], self._theta2_inverse[np.ix_(nodes, nodes)])[1]
        Z = Z @ principal_axes(Z / self._rows)[1]
        Z = Z[:, column_norms(Z) >= _DEAD_NORM]
        if not Z.size:
            return 0 * W
        other = cheapest_factor(Z / self._rows, self._theta2_inverse, norms)
        if np.array_equal(other.any(axis=0), norms > 0) and column_norms(other).sum() > 0.999 * norms.sum():
            return W
        return other * self._rows

    def _round(
        self, C: Array, U: Array, W: Array, nodes: Array, anderson: Anderson
    ) -> tuple[Array, Array, Array, float]:
        size, rho = len(C), self._rho
        block = self._theta2_inverse[np.ix_(nodes, nodes)]
        unit = np.sqrt(block.diagonal())
        threshold = self._alpha / rho
        state = np.hstack([C + U / rho, W * unit])
        for _ in range(_ROUND):
            COUNT[0] += 1
            mixed, W = state[:, :size], state[:, size:] / unit
            scaled_dual = np.minimum(np.maximum(mixed, -threshold), threshold)
            target = mixed - 2 * scaled_dual
            values, vectors = eigh(rho * (target - W @ block @ W.T) - self._S)
            K = from_spectrum((values + np.sqrt(values**2 + 4 * rho)) / (2 * rho), vectors)
            L, W = self._latent_update(W, target - K, block)
            image = np.hstack([K + L + scaled_dual, W * unit])
            step = image - state
            residual = float(np.abs(step).max())
            if residual <= self._tol / 10:
                break
            state = anderson.advance(state, RELAX * step)
        C = soft_threshold(image[:, :size], threshold)
        return C, rho * (image[:, :size] - C), W, residual

    def _latent_update(self, W: Array, target: Array, block: Array) -> tuple[Array, Array]:
        """Rotate, then take one Gauss–Newton step on `rho/2 ‖Z Zᵀ − target‖²` plus Z's penalties."""
        if not W.size:
            return 0 * target, W
        rho = self._rho
        norms = column_norms(W / self._rows)
        spread, to_z, to_w = frame(norms + 1e-14 * norms.max(), block)
        Z = W @ to_z
        Z = Z @ principal_axes(Z / self._rows)[1]
        weights = (self._objective.beta / (2 * spread) + self._objective.trace_weight) / rho
        misfit = Z @ Z.T - target
        gradient = misfit @ Z + self._row_weights * Z * weights
        gram = Z.T @ Z
        damping = 2 * np.sqrt(np.vdot(misfit, misfit) / len(Z)) + 1e-9
        gram.flat[:: len(gram) + 1] += damping
        gradient -= Z @ np.linalg.solve(gram, Z.T @ gradient) / 2
        root = np.sqrt(weights + 1e-6 / self._row_weights.max())
        values, vectors = eigh(gram / root / root[:, None])
        vectors = vectors / root[:, None]
        Z = Z - (gradient @ vectors / (np.maximum(values, 0) + self._row_weights)) @ vectors.T
        return Z @ Z.T, Z @ to_w
