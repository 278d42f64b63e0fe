"""The acceleration of CCP: a guess at where its steps will end, from which to take the next one.

The guess has no guarantee of its own. The loop takes a certified step from it, and keeps the result
only if F did not rise.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from cvxtopo import progress
from cvxtopo.arrays import Array
from cvxtopo.problems.definite import eigh, inverse
from cvxtopo.problems.dilat import column_norms
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.undirected.acceleration.joint_admm import JointADMM, State
from cvxtopo.undirected.acceleration.newton import LARGEST_ORDER, newton_guess
from cvxtopo.undirected.acceleration.rotation import cheapest_factor, frame, principal_axes
from cvxtopo.undirected.ccp import Iterate

# ADMM's penalty. Smaller is quicker, but overshoots, which can lose a factor of L for good.
_FIRST_RHO = 1.0
_RHO_GROWTH = 1.5
_MOST_ROUNDS = 30
# At this residual the local minimum is settled, and F is good enough to compare it with another.
_ROUGH_RESIDUAL = 3e-4
# The Lagrangian is then off from F by about this much for each node.
_VALUE_ERROR = _ROUGH_RESIDUAL**2
_ROUNDING_RESIDUAL = 1e-14
_MOST_SWAPS = 3
# Anderson mixing is drawn to saddle points too, so it waits for a rough residual, or this many rounds.
_MOST_PLAIN_ROUNDS = 12
# Where K has a unit diagonal, a factor of L this short is on its way to zero.
_DEAD_NORM = 1e-6
# A smaller share of the group norm is not worth disturbing the iteration for.
_WORTHWHILE_SAVING = 1e-3
# The guess aims below the tolerance, which leaves room for the error of the step taken from it.
_MARGIN = 0.2


class Leap:
    """Maps an iterate to the guess."""

    def __init__(self, objective: DiLatObjective, tol: float) -> None:
        self._objective, self._goal = objective, _MARGIN * tol
        self._theta2_inverse = objective.theta2_inverse
        self._admm = JointADMM(objective, _FIRST_RHO)

    def __call__(self, point: Iterate) -> Iterate:
        objective, K = self._objective, point.C - point.W @ point.B.T
        covariance = inverse(K)
        assert covariance is not None
        U = np.clip(covariance - objective.S, -objective.alpha, objective.alpha)
        state = self._settled(State(point.C, point.W, U, K.diagonal()[:, None] ** -0.5), _ROUGH_RESIDUAL)
        if objective.beta:
            state = self._with_best_factors(state)
        state = self._polished(state)
        if state.value > objective.value(point.C, point.B, point.W) + _VALUE_ERROR * len(K):
            self._admm.rho *= _RHO_GROWTH
        guess = self._iterate(state)
        if len(K) > LARGEST_ORDER or not guess.W.any() or not objective.alpha.any():
            return guess
        return newton_guess(objective, guess, state.U, self._goal)

    def _settled(self, state: State, goal: float) -> State:
        """The first state with a residual of `goal`; failing that, the one with the least F."""
        best, rose = None, False
        for count in progress.track(range(_MOST_ROUNDS), "leaping"):
            mixing = not rose and (state.residual <= _ROUGH_RESIDUAL or count >= _MOST_PLAIN_ROUNDS)
            before, state = state, self._admm.round(self._reselected(state), goal, mixing=mixing)
            if state.residual <= goal and (mixing or goal == _ROUGH_RESIDUAL):
                return state
            if best is None or state.value < best.value:
                best = state
            rose = state.value >= before.value and state.residual > max(before.residual / 2, _ROUGH_RESIDUAL)
            if rose and not mixing:
                self._admm.rho *= _RHO_GROWTH
        return best or state

    def _with_best_factors(self, state: State) -> State:
        """Swap L's weakest factor for the direction that most wants to enter, while that lowers F."""
        state = self._with_best_rank(state)
        for _ in range(_MOST_SWAPS):
            Z = self._factors(state)
            if not 0 < Z.shape[1] < len(Z):
                break
            # U is the gradient of F in L.
            others = null_space(Z.T, rcond=0)
            entrant = others @ eigh(others.T @ state.U @ others)[1][:, :1] * np.linalg.norm(Z[:, 0])
            trial = self._restarted(state, np.hstack([entrant, Z[:, 1:]]))
            if not (trial.W.any() and trial.value < state.value - _VALUE_ERROR * len(Z)):
                break
            state = self._with_best_rank(trial)
        return state

    def _restarted(self, state: State, Z: Array) -> State:
        """The local minimum that ADMM reaches from `L = Z Zᵀ`."""
        W = cheapest_factor(Z, self._theta2_inverse)
        return self._settled(replace(state, W=W, residual=np.inf), _ROUGH_RESIDUAL)

    def _with_best_rank(self, state: State) -> State:
        """F has local minima of many ranks, so drop L's weakest factors for as long as that pays.

        The last one stays: B = 0 is a local minimum that no latent node could leave again.
        """
        count = 1
        while (Z := self._factors(state)).shape[1] > 1:
            trial = self._restarted(state, Z[:, min(count, Z.shape[1] - 1) :])
            if trial.value < state.value:
                state, count = trial, 2 * count
            elif count > 1:
                count = 1
            else:
                break
        return state

    def _polished(self, state: State) -> State:
        """Tighten ADMM's residual until F's own is small, which takes more where K is ill-conditioned."""
        goal = self._goal
        while True:
            state = self._settled(state, goal)
            guess = self._iterate(state)
            stationarity = self._objective.stationarity(guess.C, guess.B, guess.W)
            if stationarity <= self._goal or not _ROUNDING_RESIDUAL < state.residual <= goal:
                return state
            goal = state.residual * max(self._goal / stationarity, 1e-3) / 2

    def _iterate(self, state: State) -> Iterate:
        lengths = column_norms(state.W * state.rows) * np.sqrt(self._theta2_inverse.diagonal())
        W = np.where(lengths < _DEAD_NORM, 0, state.W)
        return Iterate(state.C, W @ self._theta2_inverse, W)

    def _factors(self, state: State) -> Array:
        """The orthogonal, growing columns Z of `L = Z Zᵀ`, without the dead ones."""
        W = self._iterate(state).W
        nodes, block = self._admm.active_block(W)
        if not nodes.size:
            return W[:, nodes]
        Z = W[:, nodes] @ frame(column_norms(W)[nodes], block)[1]
        Z = Z @ principal_axes(Z)
        return Z[:, column_norms(Z * state.rows) >= _DEAD_NORM]

    def _reselected(self, state: State) -> State:
        """The same L without its dead parts, through other latent nodes if they are cheaper."""
        W = self._iterate(state).W
        if self._objective.beta and W.any():
            norms, Z = column_norms(W), self._factors(state)
            other = cheapest_factor(Z, self._theta2_inverse, norms) if Z.size else np.zeros_like(W)
            saving = 1 - column_norms(other).sum() / norms.sum()
            if saving > _WORTHWHILE_SAVING or not np.array_equal(other.any(axis=0), norms > 0):
                W = other
        return replace(state, W=W)
