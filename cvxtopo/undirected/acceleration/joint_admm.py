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
from cvxtopo.undirected.acceleration.rotation import frame, principal_axes
from cvxtopo.undirected.fit import deviance

# Iterations between changes of units, of the selected latent nodes and of rho.
_ROUND = 25
_LONGEST_MIXED_MOVE = 0.3
# A mixed move that lengthens the next step by more than this is taken back.
_TOLERATED_GROWTH = 3.0
# Keeps a vanishing curvature from being divided by.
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
    rho: float

    def active_block(self, W: Array) -> tuple[Indices, Array]:
        """The latent nodes that W selects, and their block of theta2's inverse."""
        nodes = np.flatnonzero(W.any(axis=0))
        return nodes, self.objective.theta2_inverse[np.ix_(nodes, nodes)]

    def round(self, state: State, goal: float, *, mixing: bool) -> State:
        """Iterate in fixed units on `C + U/rho`, on Z with `L = Z Zᵀ`, and on the norms of W's columns.

        W itself is left out, because it turns sharply where two eigenvalues of L meet.
        """
        size, rho, rows = len(state.C), self.rho, state.rows
        pairs, (nodes, block) = rows * rows.T, self.active_block(state.W)
        S, limit = self.objective.S / pairs, self.objective.alpha / (rho * pairs)
        W, root = state.W[:, nodes], np.linalg.cholesky(block)
        norm_units = column_norms(W * rows) * np.sqrt(block.diagonal()) / column_norms(W)
        shifted = state.C * pairs + state.U / (rho * pairs)
        point = np.concatenate([shifted.ravel(), (W * rows @ root).ravel(), column_norms(W) * norm_units])
        first, second, mixer = size**2, size**2 + W.size, _Mixer(size**2)
        for _ in range(_ROUND):
            shifted, Z = point[:first].reshape(size, size), point[first:second].reshape(W.shape)
            multiplier = np.minimum(np.maximum(shifted, -limit), limit)
            target = shifted - 2 * multiplier
            K = _likelihood_prox(target - Z @ Z.T, S, rho)
            Z, norms = self._latent_update(Z, np.abs(point[second:]) / norm_units, target - K, block, rows)
            L = Z @ Z.T
            shifted = K + L + multiplier
            image = np.concatenate([shifted.ravel(), Z.ravel(), norms * norm_units])
            step = image - point
            if (residual := float(np.abs(step if mixing else step[:first]).max())) <= goal:
                break
            point = mixer.advance(point, step) if mixing else image
        multiplier = np.clip(shifted, -limit, limit)
        full = np.zeros_like(state.W)
        if nodes.size:
            turned = self.objective.beta and norms.any()
            full[:, nodes] = (
                _links(Z / rows, norms, block, W) if turned else np.linalg.solve(root.T, Z.T).T / rows
            )
        C, U = symmetric_part(shifted - multiplier) / pairs, rho * multiplier * pairs
        value = self._lagrangian(K / pairs, C, L / pairs, full, U)
        return State(C, full, U, rows / np.sqrt(K.diagonal())[:, None], residual, value)

    def _lagrangian(self, K: Array, C: Array, L: Array, W: Array, U: Array) -> float:
        objective = self.objective
        penalty = np.vdot(objective.alpha, np.abs(C)) + objective.beta * column_norms(W).sum()
        rest = objective.trace_weight * L.trace() + np.vdot(U, K - C + L)
        return deviance(objective.S, K) + float(penalty + rest)

    def _latent_update(
        self, Z: Array, norms: Array, target: Array, block: Array, rows: Array
    ) -> tuple[Array, Array]:
        """A Gauss–Newton step on `rho/2 ‖Z Zᵀ − target‖²` plus the penalties, then W's new column norms."""
        if not norms.any():
            return np.zeros_like(Z), norms
        beta, trace_weight = self.objective.beta / self.rho, self.objective.trace_weight / self.rho
        if not beta:
            return _gauss_newton(Z, target, rows**-2.0, np.full(len(norms), trace_weight)), norms
        spread, _, to_w = frame(norms, block)
        axes = principal_axes(Z / rows)
        Z = _gauss_newton(Z @ axes, target, rows**-2.0, beta / (2 * spread) + trace_weight)
        return Z @ axes.T, np.sqrt(column_norms(Z / rows) ** 2 @ to_w**2)


def _likelihood_prox(target: Array, S: Array, rho: float) -> Array:
    """The K that minimises `−logdet K + tr(S K) + rho/2 ‖K − target‖²`."""
    values, vectors = eigh(rho * target - S)
    larger = np.abs(values) + np.sqrt(values**2 + 4 * rho)
    return from_spectrum(np.where(values > 0, larger / (2 * rho), 2 / larger), vectors)


def _gauss_newton(Z: Array, target: Array, row_weights: Array, weights: Array) -> Array:
    """One step on `½ ‖Z Zᵀ − target‖² + Σ row_weights[i] weights[j] Z[i, j]²`."""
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
    return Z - (gradient @ vectors / (np.maximum(values, 0) + row_weights)) @ vectors.T


def _links(Z: Array, norms: Array, block: Array, near: Array) -> Array:
    """The best W for this L and these column norms, with each factor's sign as it is in `near`."""
    _, to_z, to_w = frame(norms, block)
    Z = Z @ principal_axes(Z)
    return Z * np.where(np.einsum("ij,ij->j", Z, near @ to_z) < 0, -1, 1) @ to_w


class _Mixer:
    """Anderson's moves, limited in length, and reversed where they would take L uphill toward a saddle."""

    def __init__(self, latent_from: int) -> None:
        self._latent = slice(latent_from, None)
        self._anderson = Anderson(tolerated_growth=np.inf)
        self._retreat: Array | None = None
        self._last_length = np.inf

    def advance(self, point: Array, step: Array) -> Array:
        length = float(np.linalg.norm(step))
        if self._retreat is not None and length > _TOLERATED_GROWTH * self._last_length:
            self._anderson.reset()
            point, self._retreat = self._retreat, None
            return point
        self._retreat, self._last_length = point + step, length
        move = self._anderson.advance(point, step) - point
        if move[self._latent] @ step[self._latent] < 0:
            move = step - move
        longest = max(_LONGEST_MIXED_MOVE, length)
        return point + move * (longest / max(float(np.linalg.norm(move)), longest))
