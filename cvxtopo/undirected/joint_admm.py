"""ADMM on DiLat-GGM's objective itself, split as `K = C − L`, with W kept at its best rotation.

The objective is not convex, so nothing here is certified. It serves `leap`.
"""

from dataclasses import dataclass

import numpy as np

from cvxtopo.arrays import Array, Indices
from cvxtopo.fast.anderson import Anderson
from cvxtopo.problems.definite import eigh, from_spectrum
from cvxtopo.problems.dilat import column_norms
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.logdet import symmetric_part
from cvxtopo.undirected.fit import deviance
from cvxtopo.undirected.rotation import frame, principal_axes

# Iterations between changes of units, of the selected latent nodes and of rho.
_ROUND = 25
_LONGEST_MIXED_MOVE = 0.3
# Keep a vanishing column of W, and a vanishing curvature, from being divided by.
_LEAST_NORM_SHARE = 1e-14
_LEAST_CURVATURE = 1e-6


@dataclass(frozen=True, eq=False)
class State:
    """ADMM's variables in the caller's units. U is the multiplier of `K = C − L`."""

    C: Array
    W: Array
    U: Array
    rows: Array
    """The units to work in: a column whose outer product gives K a unit diagonal."""
    residual: float = np.inf
    value: float = np.inf
    """The Lagrangian. It estimates F even while `C − L` is not yet positive definite."""


@dataclass(eq=False)
class JointADMM:
    objective: DiLatObjective
    theta2_inverse: Array
    rho: float

    def active_block(self, W: Array) -> tuple[Indices, Array]:
        """The latent nodes that W selects, and their block of theta2's inverse."""
        nodes = np.flatnonzero(W.any(axis=0))
        return nodes, self.theta2_inverse[np.ix_(nodes, nodes)]

    def round(self, state: State, goal: float, *, mixing: bool) -> State:
        """Iterate in fixed units on one array, `[C + U/rho, the active columns of W]`."""
        size, rho, rows = len(state.C), self.rho, state.rows
        pairs, (nodes, block) = rows * rows.T, self.active_block(state.W)
        S, limit = self.objective.S / pairs, self.objective.alpha / (rho * pairs)
        columns = np.sqrt(block.diagonal())
        point = np.hstack([state.C * pairs + state.U / (rho * pairs), state.W[:, nodes] * rows * columns])
        anderson = Anderson()
        for _ in range(_ROUND):
            W = point[:, size:] / columns
            multiplier = np.minimum(np.maximum(point[:, :size], -limit), limit)
            target = point[:, :size] - 2 * multiplier
            values, vectors = eigh(rho * (target - W @ block @ W.T) - S)
            spread = np.abs(values) + np.sqrt(values**2 + 4 * rho)
            K = from_spectrum(np.where(values > 0, spread / (2 * rho), 2 / spread), vectors)
            L, W = self._latent_update(W, target - K, block, rows)
            image = np.hstack([K + L + multiplier, W * columns])
            step = image - point
            if (residual := float(np.abs(step).max())) <= goal:
                break
            point = point + _mixed_move(anderson, point, step) if mixing else image
        multiplier = np.clip(image[:, :size], -limit, limit)
        full = np.zeros_like(state.W)
        full[:, nodes] = W / rows
        C, U = symmetric_part(image[:, :size] - multiplier) / pairs, rho * multiplier * pairs
        value = self._lagrangian(K / pairs, C, L / pairs, full, U)
        return State(C, full, U, rows / np.sqrt(K.diagonal())[:, None], residual, value)

    def _lagrangian(self, K: Array, C: Array, L: Array, W: Array, U: Array) -> float:
        objective = self.objective
        penalty = np.vdot(objective.alpha, np.abs(C)) + objective.beta * column_norms(W).sum()
        rest = objective.trace_weight * L.trace() + np.vdot(U, K - C + L)
        return deviance(objective.S, K) + float(penalty + rest)

    def _latent_update(self, W: Array, target: Array, block: Array, rows: Array) -> tuple[Array, Array]:
        """L and W after the best rotation and a Gauss–Newton step on `rho/2 ‖L − target‖²` plus W's penalties."""
        norms = column_norms(W / rows)
        if not norms.any():
            return np.zeros_like(target), W
        beta, row_weights = self.objective.beta, rows**-2.0
        spread, to_z, to_w = frame(norms + _LEAST_NORM_SHARE * norms.max() if beta else 1 + 0 * norms, block)
        Z = W @ to_z
        if beta:
            Z = Z @ principal_axes(Z / rows)[1]
        # The penalties are now rho Σ_i weights[i] ‖Z[:, i] / rows‖², plus a constant.
        weights = (beta / (2 * spread) + self.objective.trace_weight) / self.rho
        misfit = Z @ Z.T - target
        gradient = misfit @ Z + row_weights * Z * weights
        gram = Z.T @ Z
        # Stands in for the misfit's own curvature, which Gauss–Newton leaves out.
        gram.flat[:: len(gram) + 1] += 2 * np.sqrt(np.vdot(misfit, misfit) / len(Z)) + _LEAST_CURVATURE
        # Within the span of Z a move changes both factors of L, so half of it is enough.
        gradient -= Z @ np.linalg.solve(gram, Z.T @ gradient) / 2
        # Solve `move gram + row_weights move weights = gradient` in a basis that makes both diagonal.
        root = np.sqrt(weights + _LEAST_CURVATURE / row_weights.max())
        values, vectors = eigh(gram / root / root[:, None])
        vectors = vectors / root[:, None]
        Z = Z - (gradient @ vectors / (np.maximum(values, 0) + row_weights)) @ vectors.T
        return Z @ Z.T, Z @ to_w


def _mixed_move(anderson: Anderson, point: Array, step: Array) -> Array:
    """Anderson's move, limited in length, and reversed where it would take W uphill toward a saddle."""
    move, size = anderson.advance(point, step) - point, len(point)
    if np.vdot(move[:, size:], step[:, size:]) < 0:
        move = step - move
    longest = max(_LONGEST_MIXED_MOVE, float(np.linalg.norm(step)))
    return move * (longest / max(float(np.linalg.norm(move)), longest))
