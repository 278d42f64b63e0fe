"""What edges are like, learned along with the graph: how many, how strong, of which sign, and where.

Sizes are on the scale of partial correlations. Observed pairs and links to hidden nodes share one
law, and theta2's own edges count as a sample from it, as far as the data agree.
"""

import numpy as np
from scipy.special import logsumexp, ndtr

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.undirected.automatic.sweep import ZERO

# Sizes are mixtures of Gaussians on a geometric grid, each half a step wide. The grid ends where
# an entry, in standard errors, can no longer be told from zero.
_LARGEST, _STEP, _SMALLEST_Z, _FEWEST_SIZES = 1.3, 1.3, 1.3, 5
# The laws to choose from: log-normal with a spread of its own on either side of the mode.
_MODE_STEP, _SPREADS_BELOW, _SPREADS_ABOVE = 0.12, (0.1, 0.2, 0.35, 0.6), (0.15, 0.3, 0.6)
_STRAY_BELOW, _STRAY_ABOVE = 1e-5, 1e-3
# theta2's edges stand out from its median entry, which measures its noise. They count as at most
# this many draws, and the hidden part has this chance of being nothing like the observed one.
_NOISE_MULTIPLE, _WEAKEST_HIDDEN_EDGE, _HIDDEN_DRAWS, _UNLIKE = 6.0, 0.02, 20.0, 0.01
# Fill-in that W has not caught: up to about the product of two links, and a share of the edges.
_FILL_IN_GAIN, _FILL_IN_CAP, _FILL_IN_BLUR, _FILL_IN_SHARE = 1.5, 0.6, 0.35, 0.05
# A pair across the cut is less often linked than an observed pair: mean and spread of the log-ratio.
_CROSSING, _CROSSING_SPREAD = -0.7, 0.2
# A node with few neighbours on its own side is more likely to have some across the cut.
_BOUNDARY_SLOPE = 2.0
_HIDDEN_SLOPE = 0.0
# Log-odds for closing a triangle, and their prior: lattices and trees never do, clusters often.
_CLOSURES, _CLOSURE_PRIOR = np.array([-4.0, -2, 0, 1, 2]), np.log([0.15, 0.05, 0.7, 0.05, 0.05])
# A hidden node may instead be a common factor, with links of any size to most observed nodes.
_FACTOR_CHANCE, _FACTOR_ODDS = 0.02, 2.0

OBSERVED, HIDDEN, FACTOR = range(3)
"""The kinds of node."""


def hidden_edges(T: Array) -> Mask:
    """The edges of a theta2 with a unit diagonal, which may be noisy."""
    size = np.abs(T - np.eye(len(T)))
    return np.asarray(size > max(_WEAKEST_HIDDEN_EDGE, _NOISE_MULTIPLE * float(np.median(size))))


class Prior:
    """The sweep's `mean`, `variance`, `odds`, `kind`, `fill_in` and `offset`, and their Gibbs updates."""

    def __init__(self, n: int, T: Array, n_samples: float, rng: np.random.Generator) -> None:
        self._n, self._rng = n, rng
        span = np.log(_LARGEST * np.sqrt(n_samples) / _SMALLEST_Z) / np.log(_STEP)
        sizes = _LARGEST / _STEP ** np.arange(max(int(span) + 1, _FEWEST_SIZES))
        self.mean = np.concatenate([-sizes, sizes])
        self.variance = (self.mean * np.log(_STEP) / 2) ** 2
        self._laws, self._fill_in_laws = _size_laws(np.log(sizes))

        known = T[np.triu(hidden_edges(T))]
        counts = np.bincount(np.abs(known[:, None] - self.mean).argmin(axis=1), minlength=len(self.mean))
        self._known = counts.reshape(2, -1) * min(1, _HIDDEN_DRAWS / max(len(known), 1))
        fit = np.log(self._laws) @ self._known.sum(axis=0)
        self._law_prior = np.logaddexp(fit - logsumexp(fit), np.log(_UNLIKE / len(fit)))

        size = n + len(T)
        self._upper = np.triu(np.ones((size, size), dtype=bool), 1)
        hidden = (np.arange(size) >= n).astype(np.intp)
        self._block = (hidden[:, None] + hidden)[self._upper]
        self.kind = hidden
        self.offset = np.zeros((n, size))
        self._density, self._crossing, self._closure = min(0.3, 3 / size), _CROSSING, 0.0
        self._set_odds(np.tile(self._laws.mean(axis=0), 2) / 2)
        self.fill_in = np.zeros(len(self.mean))

    def learn(self, component: Indices, graph: Array) -> None:
        """Draw the prior's parameters anew, given the present graph."""
        n, rng = self._n, self._rng
        self._draw_kinds(component[:, n:])
        local = self.kind != FACTOR
        drawn = self._upper[:n] & (component != ZERO) & local
        is_edge = graph[:n][drawn] > 0
        edges, fill_in = (
            np.bincount(component[drawn][which], minlength=len(self.mean)).reshape(2, -1)
            for which in (is_edge, ~is_edge)
        )
        self._draw_frequencies(graph * np.outer(local, local), local)

        # The amount of fill-in has an exponential prior, integrated out for the choice of the law.
        exposure = 1 / _FILL_IN_SHARE + self._density * n * (n - 1) / 2 * self._fill_in_laws.sum(axis=1)
        law = _draw(
            self._law_prior
            + np.log(self._laws) @ edges.sum(axis=0)
            + np.log(self._fill_in_laws) @ fill_in.sum(axis=0)
            - (1 + fill_in.sum()) * np.log(exposure),
            rng,
        )
        signs = rng.dirichlet(0.5 + (edges + self._known).sum(axis=1)).clip(1e-4)
        amount = self._density * rng.gamma(1 + fill_in.sum()) / exposure[law]
        self.fill_in = amount * np.outer(signs, self._fill_in_laws[law]).ravel()
        self._set_odds(np.outer(signs, self._laws[law]).ravel())
        self.offset[:, n:] = local[n:] * (
            _boundary_offset(graph[:n, :n], _BOUNDARY_SLOPE)[:, None]
            + _boundary_offset(graph[n:, n:], _HIDDEN_SLOPE)
        )

    def _set_odds(self, slab: Array) -> None:
        odds = self._density * np.exp(np.add.outer([0, self._crossing], [0, self._closure]))
        factor = np.full((1, 2, len(slab)), _FACTOR_ODDS / len(slab))
        self.odds = np.concatenate([odds[:, :, None] * slab, factor])

    def _draw_kinds(self, links: Indices) -> None:
        """Which hidden nodes are common factors."""
        local, factor = self.odds[HIDDEN, 0], self.odds[FACTOR, 0]
        gain = np.where(links == ZERO, 0, np.log(factor / local)[links]).sum(axis=0)
        gain += self._n * (np.log1p(local.sum()) - np.log1p(factor.sum())) + np.log(_FACTOR_CHANCE)
        self.kind[self._n :] = np.where(gain > self._rng.logistic(size=len(gain)), FACTOR, HIDDEN)

    def _draw_frequencies(self, graph: Array, local: Mask) -> None:
        """The odds of an edge: overall, across the cut, and where it closes a triangle."""
        rng = self._rng
        cell = 2 * self._block + (graph @ graph > 0)[self._upper]
        pairs = np.bincount(cell, np.outer(local, local)[self._upper], 6).reshape(3, 2)
        edges = np.bincount(cell, graph[self._upper], 6).reshape(3, 2)

        # Given each block's number of edges: how well each closure explains those in triangles.
        room = (pairs[:, :1] + pairs[:, 1:] * np.exp(_CLOSURES) + 1e-9) / (pairs.sum(axis=1)[:, None] + 1e-9)
        fit = edges[:, 1:] * _CLOSURES - edges.sum(axis=1)[:, None] * np.log(room)
        fit[2] = np.logaddexp(fit[2] - fit[2].max(), np.log(_UNLIKE))
        self._closure = _CLOSURES[_draw(_CLOSURE_PRIOR + fit.sum(axis=0), rng)]

        (inside, across), vacant = edges[:2].sum(axis=1), (pairs - edges)[:2] @ np.exp([0, self._closure])
        scores = np.linspace(-3, 3, 13)
        crossings = _CROSSING + _CROSSING_SPREAD * scores
        exposure = 1 + vacant[0] + vacant[1] * np.exp(crossings)
        total = 0.5 + inside + across
        choice = _draw(across * crossings - total * np.log(exposure) - scores**2 / 2, rng)
        self._crossing = crossings[choice]
        self._density = float(np.clip(rng.gamma(total) / exposure[choice], 1e-9, 1))


def _size_laws(log_sizes: Array) -> tuple[Array, Array]:
    """A row for each law of the edges' sizes, and for the fill-in that goes with it."""
    modes = np.arange(0, log_sizes[-1], -_MODE_STEP)
    mode, below, above = (axis.reshape(-1, 1) for axis in np.meshgrid(modes, _SPREADS_BELOW, _SPREADS_ABOVE))
    distance = log_sizes - mode
    laws = np.exp(-((distance / np.where(distance < 0, below, above)) ** 2) / 2)
    laws = laws / laws.sum(axis=1, keepdims=True) + np.where(distance < 0, _STRAY_BELOW, _STRAY_ABOVE)
    reach = mode + np.minimum(mode + np.log(_FILL_IN_GAIN), np.log(_FILL_IN_CAP))
    return laws, ndtr((reach - log_sizes) / _FILL_IN_BLUR) + 1e-9


def _boundary_offset(graph: Array, slope: float) -> Array:
    """Each node's log-odds of a link across the cut, relative to the average node's."""
    degree = graph.sum(axis=1)
    offset = -slope * degree / max(degree.mean(), 1)
    return np.asarray(offset - np.log(np.exp(offset).mean()))


def _draw(log_weights: Array, rng: np.random.Generator) -> int:
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
