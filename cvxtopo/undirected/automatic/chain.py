"""A Markov chain over the graphs of C and W."""

import numpy as np

from cvxtopo.arrays import Array, Mask
from cvxtopo.undirected.automatic.prior import Prior, hidden_edges
from cvxtopo.undirected.automatic.sweep import ZERO, sweep

SWEEPS_PER_ROUND = 3
# The loss counts each pair from both ends. Halved, it has the likelihood's curvature at K = S = I.
_LOSS_WEIGHT = 0.5
# Rounds before the prior starts to learn: an empty graph would teach it that edges are rare.
_OPENING_ROUNDS = 3
# The share of the way to a unit diagonal of K that one round's change of scale goes.
_RESCALING = 0.3
# Log-odds that no data outweigh.
_CERTAIN = 1e30


class Chain:
    """The state: X = [C, W] without C's diagonal, in units where K's diagonal is about 1."""

    def __init__(self, R: Array, T: Array, n_samples: float, rng: np.random.Generator) -> None:
        n, size = len(R), len(R) + len(T)
        self._R, self._T_inverse, self._n_samples, self._rng = R, np.linalg.inv(T), n_samples, rng
        self._prior, self._rounds = Prior(n, T, n_samples, rng), 0
        ridge = 1e-3 * (n / n_samples) ** 2 if n_samples > 2 * n else 0.1
        self.scale = np.sqrt(np.linalg.inv(R + ridge * np.eye(n)).diagonal()).clip(1)
        self.X = np.zeros((n, size))
        self._component = np.full((n, size), ZERO)
        self._graph = np.zeros((size, size))
        self._graph[n:, n:] = hidden_edges(T)

    @property
    def S(self) -> Array:
        """The covariance in the chain's units."""
        return self._R * np.outer(self.scale, self.scale)

    @property
    def edges(self) -> Array:
        """The present graph of the observed nodes."""
        return self._graph[: len(self._R), : len(self._R)]

    def advance(self, *, settling: bool) -> None:
        """One round of sweeps and an update of the prior. While `settling`, the units adapt too."""
        K = self._sweep(self._prior.fill_in, self._prior.offset)
        if settling:
            factor = K.diagonal().clip(0.5, 2) ** _RESCALING
            self.scale = self.scale * factor
            self.X /= factor[:, None]
            self.X[:, : len(factor)] /= factor
        self._rounds += 1
        if self._rounds >= _OPENING_ROUNDS:
            self._prior.learn(self._component, self._graph)

    def advance_within(self, edges: Mask) -> None:
        """One round of sweeps with exactly these `edges` in C, so that W must explain the rest."""
        offset = self._prior.offset.copy()
        offset[:, : len(edges)] = np.where(edges, _CERTAIN, -_CERTAIN)
        self._sweep(np.zeros_like(self._prior.fill_in), offset)

    def _sweep(self, fill_in: Array, offset: Array) -> Array:
        S, prior = self.S, self._prior
        C, W = np.hsplit(self.X, [len(S)])
        Bt = self._T_inverse @ W.T
        K, BtS = C - W @ Bt, Bt @ S
        np.fill_diagonal(K, 0)
        np.fill_diagonal(K, (1 - (K * S).sum(axis=1)) / S.diagonal())
        data = S, self._T_inverse, _LOSS_WEIGHT * self._n_samples
        state = self.X, self._component, self._graph, K, Bt, BtS
        beliefs = prior.mean, prior.variance, prior.odds, prior.kind, fill_in, offset
        for _ in range(SWEEPS_PER_ROUND):
            sweep(*data, *state, *beliefs, self._rng)
        return K
