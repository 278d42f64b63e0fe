"""The acceleration of CCP: a guess at where its steps will end, from which to take the next one.

The guess comes from ADMM on F itself, split as `K = C − L`, with W kept at its best rotation (see
`rotation`). F is not convex, so this has no guarantee of its own: the loop takes a certified step
from the guess, and keeps the result only if F did not rise.
"""

from dataclasses import dataclass, replace

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices
from cvxtopo.fast.anderson import Anderson
from cvxtopo.problems.definite import eigh, from_spectrum, inverse
from cvxtopo.problems.dilat import column_norms
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.undirected.ccp import Iterate
from cvxtopo.undirected.rotation import cheapest_factor, frame, principal_axes

# ADMM's penalty where K has a unit diagonal. Smaller is quicker, until the iteration turns unstable.
_FIRST_RHO = 0.3
_RHO_GROWTH = 1.5
_ROUND = 25
_MOST_ROUNDS = 60
# Anderson mixing is drawn to saddle points too, so it waits until steps are this short, or this many rounds.
_MIXING_RESIDUAL = 3e-4
_MOST_PLAIN_ROUNDS = 12
_LONGEST_MIXED_MOVE = 0.3
# Where K has a unit diagonal, a factor of L this short is on its way to zero.
_DEAD_NORM = 1e-6
# A smaller saving in the group norm is not worth disturbing the iteration.
_WORTHWHILE_SAVING = 1e-3
# The guess aims below the tolerance, which leaves room for the error of the step taken from it.
_MARGIN = 0.2
_ROUNDING_RESIDUAL = 1e-14


@dataclass(frozen=True, eq=False)
class _State:
    """ADMM's variables in the caller's units. U is the multiplier of `K = C − L`."""

    C: Array
    W: Array
    U: Array
    rows: Array
    """A column that gives K a unit diagonal."""
    residual: float = np.inf


class Leap:
    """Maps an iterate to the guess."""

    def __init__(self, objective: DiLatObjective, tol: float) -> None:
        self._objective, self._goal = objective, _MARGIN * tol
        self._theta2_inverse = np.linalg.inv(objective.theta2)
        self._rho = _FIRST_RHO

    def __call__(self, point: Iterate) -> Iterate:
        objective, K = self._objective, point.C - point.W @ point.B.T
        covariance = inverse(K)
        assert covariance is not None
        U = np.clip(covariance - objective.S, -objective.alpha, objective.alpha)
        state = _State(point.C, point.W, U, K.diagonal()[:, None] ** -0.5)
        best, least, last, goal, rose = point, np.inf, np.inf, self._goal, False
        for count in progress.track(range(_MOST_ROUNDS), "leaping"):
            mixing = not rose and (state.residual < _MIXING_RESIDUAL or count >= _MOST_PLAIN_ROUNDS)
            before, state = state, self._round(self._reselected(state), mixing, goal)
            W = self._without_dead_columns(state)
            guess = Iterate(state.C, W @ self._theta2_inverse, W)
            value = objective.value(guess.C, guess.B, W)
            if value < least:
                best, least = guess, value
            if state.residual <= goal:
                stationarity = objective.stationarity(guess.C, guess.B, W)
                if stationarity <= self._goal or goal <= _ROUNDING_RESIDUAL:
                    return guess
                goal = max(state.residual * max(self._goal / stationarity, 1e-3) / 2, _ROUNDING_RESIDUAL)
            rose = value >= last and state.residual > max(before.residual / 2, _MIXING_RESIDUAL)
            if rose and not mixing:
                self._rho *= _RHO_GROWTH
            last = value
        if least >= objective.value(point.C, point.B, point.W):
            self._rho *= _RHO_GROWTH
        return best

    def _without_dead_columns(self, state: _State) -> Array:
        lengths = column_norms(state.W * state.rows) * np.sqrt(self._theta2_inverse.diagonal())
        return np.where(lengths < _DEAD_NORM, 0, state.W)

    def _block(self, W: Array) -> tuple[Indices, Array]:
        nodes = np.flatnonzero(W.any(axis=0))
        return nodes, self._theta2_inverse[np.ix_(nodes, nodes)]

    def _reselected(self, state: _State) -> _State:
        """The same L without its dead parts, through other latent nodes if they are clearly cheaper."""
        W = self._without_dead_columns(state)
        if W.any() and self._objective.beta:
            norms, (nodes, block) = column_norms(W), self._block(W)
            Z = W[:, nodes] @ frame(norms[nodes], block)[1]
            Z = Z @ principal_axes(Z)[1]
            Z = Z[:, column_norms(Z * state.rows) >= _DEAD_NORM / 2]
            other = cheapest_factor(Z, self._theta2_inverse, norms) if Z.size else 0 * W
            saving = 1 - column_norms(other).sum() / norms.sum()
            if saving > _WORTHWHILE_SAVING or not np.array_equal(other.any(axis=0), norms > 0):
                W = other
        return replace(state, W=W)

    def _round(self, state: _State, mixing: bool, goal: float) -> _State:
        """Iterate in fixed units on one array, `[C + U/rho, the active columns of W]`."""
        size, rho, rows = len(state.C), self._rho, state.rows
        pairs, (nodes, block) = rows * rows.T, self._block(state.W)
        S, limit = self._objective.S / pairs, self._objective.alpha / (rho * pairs)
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
        C = (image[:, :size] - multiplier) / pairs
        return _State(
            (C + C.T) / 2, full, rho * multiplier * pairs, rows / np.sqrt(K.diagonal())[:, None], residual
        )

    def _latent_update(self, W: Array, target: Array, block: Array, rows: Array) -> tuple[Array, Array]:
        """L and W after the best rotation and a Gauss–Newton step on `rho/2 ‖L − target‖²` plus W's penalties."""
        norms = column_norms(W / rows)
        if not norms.any():
            return np.zeros_like(target), W
        beta, row_weights = self._objective.beta, rows**-2.0
        spread, to_z, to_w = frame(norms + _ROUNDING_RESIDUAL * norms.max() if beta else 1 + 0 * norms, block)
        Z = W @ to_z
        if beta:
            Z = Z @ principal_axes(Z / rows)[1]
        # The penalties are now rho Σ_i weights[i] ‖Z[:, i] / rows‖², plus a constant.
        weights = (beta / (2 * spread) + self._objective.trace_weight) / self._rho
        misfit = Z @ Z.T - target
        gradient = misfit @ Z + row_weights * Z * weights
        gram = Z.T @ Z
        # Stands in for the misfit's own curvature, which Gauss–Newton leaves out.
        gram.flat[:: len(gram) + 1] += 2 * np.sqrt(np.vdot(misfit, misfit) / len(Z)) + _DEAD_NORM
        # Within the span of Z a move changes both factors of L, so half of it is enough.
        gradient -= Z @ np.linalg.solve(gram, Z.T @ gradient) / 2
        # Solve `move gram + row_weights move weights = gradient` in a basis that makes both diagonal.
        root = np.sqrt(weights + _DEAD_NORM / row_weights.max())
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
