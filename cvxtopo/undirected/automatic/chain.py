"""A Markov chain over the graphs of C and W."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.undirected.automatic.matching import rematch
from cvxtopo.undirected.automatic.prior import Prior, hidden_edges
from cvxtopo.undirected.automatic.sweep import HIDDEN, ZERO, sweep

SWEEPS_PER_ROUND = 3
# The loss counts each pair from both ends. Halved, it has the likelihood's curvature at K = S = I.
_LOSS_WEIGHT = 0.5
# Rounds before the prior starts to learn: an empty graph would teach it that edges are rare.
_OPENING_ROUNDS = 2
# The share of the way to a unit diagonal of K that one round's change of scale goes.
_RESCALING = 0.3
# Log-odds that no data outweigh.
_CERTAIN = 1e30
# Settling starts as if from this many samples, when links still move freely between hidden nodes.
_FLUID_SAMPLES = 200
# After a jump, C starts from the entries above this many standard errors.
_CLEAR_Z, _RECOVERY_ROUNDS = 2.5, 6


@dataclass(frozen=True, eq=False)
class Draws:
    """Each edge's share of the draws, and a mean-field estimate of the model's log-evidence."""

    probability: Array
    evidence: float


class Chain:
    """The state: X = [C, W] without C's diagonal, in units where K's diagonal is about 1."""

    def __init__(
        self, R: Array, T: Array, n_samples: float, n_factors: int, rng: np.random.Generator
    ) -> None:
        n, size = len(R), len(R) + len(T)
        self._R, self._T_inverse, self._rng = R, np.asarray(np.linalg.inv(T)), rng
        self._weight = _LOSS_WEIGHT * n_samples
        factors = rng.permutation(len(T))[:n_factors]
        self._prior = Prior(n, T, factors, n_samples, rng)
        self.scale = np.sqrt(_precision_diagonal(R, n_samples))
        self.X = np.zeros((n, size))
        self._component = np.full((n, size), ZERO)
        self._graph = np.zeros((size, size))
        self._graph[n:, n:] = hidden_edges(T)
        self._start_factors(factors)

    @property
    def S(self) -> Array:
        """The covariance in the chain's units."""
        return self._R * np.outer(self.scale, self.scale)

    def settle(self, rounds: int) -> None:
        """Leave the start behind, and adapt the units."""
        weights = np.geomspace(min(self._weight, _LOSS_WEIGHT * _FLUID_SAMPLES), self._weight, rounds)
        for done in progress.track(range(rounds), "Settling", rounds):
            self._weight = weights[done]
            factor = (1 / self._residual_variance(self._sweep())).clip(0.5, 2) ** _RESCALING
            self.scale = self.scale * factor
            self.X /= factor[:, None]
            self.X[:, : len(factor)] /= factor
            if done >= _OPENING_ROUNDS:
                self._prior.learn(self._component, self._graph)

    def rematch(self) -> None:
        """Search W afresh, for the K that the chain has reached, and let the chain take it up."""
        S, prior, n = self.S, self._prior, len(self._R)
        free = np.flatnonzero(prior.kind[n:] == HIDDEN)
        if not len(free):
            return
        # One Newton step in each entry on its own undoes the prior's pull towards zero.
        K = self._sweep()
        slope, curvature = S @ K, S.diagonal() - S**2 / S.diagonal()[:, None] + np.eye(n)
        K -= (slope + slope.T) / (curvature + curvature.T)
        noise = np.sqrt(_LOSS_WEIGHT / self._weight)
        odds = prior.odds[0, 0] + prior.fill_in, prior.odds[HIDDEN, 0]
        W = rematch(
            K, self.X[:, n:], self._T_inverse, free, noise, (prior.mean, prior.variance), odds, self._rng
        )
        C = K + W @ self._T_inverse @ W.T
        C = np.triu(C * (np.abs(C) > _CLEAR_Z * noise), 1)
        self._adopt(np.hstack([C + C.T, W]))
        for _ in range(_RECOVERY_ROUNDS):
            self._sweep()
            prior.learn(self._component, self._graph)

    def sample(self, rounds: int) -> Draws:
        """Average over this many rounds."""
        n = len(self._R)
        edges, non_zero, energy = np.zeros((n, n)), np.zeros(self.X.shape), 0.0
        for _ in progress.track(range(rounds), "Sampling graphs", rounds):
            variance = self._residual_variance(self._sweep()) / self.scale**2
            self._prior.learn(self._component, self._graph)
            edges += self._graph[:n, :n]
            non_zero += self._component != ZERO
            energy += self._weight * np.log(variance).sum() / 2 + self._prior.cost(self._component)
        share = np.triu(non_zero, 1) / rounds
        return Draws(edges / rounds, float((entr(share) + entr(1 - share)).sum() - energy / rounds))

    def confine(self, edges: Mask, rounds: int) -> None:
        """Sweep with exactly these `edges` in C and no fill-in, so that W must explain the rest."""
        self._prior.offset[:, : len(edges)] = np.where(edges, _CERTAIN, -_CERTAIN)
        self._prior.fill_in[:] = 0
        for _ in range(rounds):
            self._sweep()

    def _residual_variance(self, K: Array) -> Array:
        """Of each node, given the others. One over K's diagonal would flatter a fit to few samples."""
        return np.asarray(((K @ self.S) * K).sum(axis=1) / K.diagonal() ** 2)

    def _start_factors(self, chosen: Indices) -> None:
        """Let the factors explain the leading eigenvectors."""
        n = len(self._R)
        values, vectors = np.linalg.eigh(self.S)
        first = n - len(chosen)
        loadings = vectors[:, first:] * np.sqrt(1 - 1 / values[first:].clip(1))
        # LAPACK's choice of sign is no property of the data.
        loadings *= np.where(loadings.sum(axis=0) > 0, -1, 1)
        links = loadings @ np.linalg.inv(np.linalg.cholesky(self._T_inverse[np.ix_(chosen, chosen)]))
        X = np.zeros(self.X.shape)
        X[:, n + chosen] = links
        self._adopt(X)
        self._prior.draw_spreads(self._component)

    def _adopt(self, X: Array) -> None:
        """Jump to X, with every non-zero an edge."""
        self._component[:] = ZERO
        self._component[X != 0] = self._prior.nearest_component(X[X != 0])
        self.X = np.where(self._component == ZERO, 0, X)
        edges = (self.X != 0) & (self._prior.kind <= HIDDEN)
        self._graph[: len(X)], self._graph[:, : len(X)] = edges, edges.T

    def _sweep(self) -> Array:
        """One round of sweeps. Returns K."""
        S, prior = self.S, self._prior
        C, W = np.hsplit(self.X, [len(S)])
        Bt = self._T_inverse @ W.T
        K, BtS = C - W @ Bt, Bt @ S
        np.fill_diagonal(K, 0)
        np.fill_diagonal(K, (1 - (K * S).sum(axis=1)) / S.diagonal())
        state = self.X, self._component, self._graph, K, Bt, BtS
        beliefs = prior.mean, prior.variance, prior.odds, prior.kind, prior.fill_in, prior.offset
        for _ in range(SWEEPS_PER_ROUND):
            sweep(S, self._T_inverse, self._weight, *state, *beliefs, self._rng)
        return K


def _precision_diagonal(R: Array, n_samples: float) -> Array:
    """A cautious first guess: from all other nodes if the samples allow it, else 1."""
    n = len(R)
    if n_samples < 1.5 * n + 5:
        return np.ones(n)
    return np.asarray((np.linalg.inv(R + 1e-8 * np.eye(n)).diagonal() * (1 - n / n_samples)).clip(1))
