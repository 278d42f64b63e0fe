"""What edges are like, learned along with the graph: how many, how strong, of which sign, and where.

Sizes are on the scale of partial correlations. Observed pairs and links to hidden nodes share one
law, and theta2's own edges count as a sample from it, as far as the data agree.
"""

import numpy as np
from scipy.special import logsumexp, ndtr

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.undirected.automatic.sweep import HIDDEN, ZERO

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
_FILL_IN_GAIN, _FILL_IN_CAP, _FILL_IN_BLUR, _FILL_IN_SHARE = 1.5, 0.35, 0.35, 0.1
# The most that this share may grow to, at any one size.
_MOST_FILL_IN = 0.3
# Log-odds of a link across the cut, over an observed pair's, and their prior. They are 0 if the hidden
# nodes are scattered, and lower if the observed ones hang together.
_CROSSINGS = np.linspace(-1.8, 0, 10)
_CROSSING_PRIOR = -(((_CROSSINGS + 0.7) / 0.4) ** 2) / 2
# In that case a node with few observed neighbours lies near the cut, and more often has hidden ones:
# the fall in log-odds with its degree over the mean degree.
_SLOPES, _SLOPE_PRIOR = np.array([0, 1.5, 3, 4.5]), np.log([0.2, 0.2, 0.4, 0.2])
# Log-odds of closing a triangle, which lattices and trees never do. With only the two ends to choose
# from, a chain would keep the one it began with.
_CLOSURES, _CLOSURE_PRIOR = np.arange(-4.0, 1), np.log([0.15, 0.05, 0.05, 0.15, 0.6])
# A common factor has Gaussian links to all observed nodes, of one of several spreads, and
# of either sign or nearly all of one.
_NARROWEST_FACTOR_Z, _FACTOR_STEP, _FACTOR_SIGNS = 0.55, 1.25, (0.01, 0.5, 0.99)
# An edge takes this many samples, times the log of the number of nodes, to find.
_SAMPLES_PER_EDGE = 3.0


def hidden_edges(T: Array) -> Mask:
    """The edges of a theta2 with a unit diagonal, which may be noisy."""
    size = np.abs(T - np.eye(len(T)))
    return np.asarray(size > max(_WEAKEST_HIDDEN_EDGE, _NOISE_MULTIPLE * float(np.median(size))))


class Prior:
    """The sweep's `mean`, `variance`, `odds`, `kind`, `fill_in` and `offset`, and their Gibbs updates."""

    def __init__(
        self, n: int, T: Array, factors: Indices, n_samples: float, rng: np.random.Generator
    ) -> None:
        self._n, self._factors, self._rng = n, n + factors, rng
        span = np.log(_LARGEST * np.sqrt(n_samples) / _SMALLEST_Z) / np.log(_STEP)
        sizes = _LARGEST / _STEP ** np.arange(max(int(span) + 1, _FEWEST_SIZES))
        self.mean = np.concatenate([-sizes, sizes])
        self.variance = (self.mean * np.log(_STEP) / 2) ** 2
        self._resolution = np.sqrt(2 * np.pi * np.e / n_samples) / (np.abs(self.mean) * np.log(_STEP))
        self._laws, self._fill_in_laws = _size_laws(np.log(sizes))

        self._factor_odds = _factor_odds(sizes)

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
        self.kind[self._factors] += 1
        self.offset = np.zeros((n, size))
        # The samples cannot tell apart graphs with more neighbours a node than this.
        self._densest = min(1, n_samples / (_SAMPLES_PER_EDGE * np.log(size) * size))
        self._density, self._crossing, self._closure = min(0.3, 3 / size, self._densest), -0.7, 0.0
        self._set_odds(np.tile(self._laws.mean(axis=0), 2) / 2)
        self.fill_in = np.zeros(len(self.mean))

    def learn(self, component: Indices, graph: Array) -> None:
        """Draw the prior's parameters anew, given the present graph."""
        n, rng = self._n, self._rng
        self.draw_spreads(component)
        local = self.kind <= HIDDEN
        drawn = self._upper[:n] & (component != ZERO) & local
        is_edge = graph[:n][drawn] > 0
        edges, fill_in = (
            np.bincount(component[drawn][which], minlength=len(self.mean)).reshape(2, -1)
            for which in (is_edge, ~is_edge)
        )
        self._draw_frequencies(graph * np.outer(local, local), local, fill_in.sum())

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
        amount = self._density * min(rng.gamma(1 + fill_in.sum()) / exposure[law], _MOST_FILL_IN)
        self.fill_in = amount * np.outer(signs, self._fill_in_laws[law]).ravel()
        self._set_odds(np.outer(signs, self._laws[law]).ravel())

        degree = graph[:n, :n].sum(axis=1)
        offsets = -_SLOPES[:, None] * degree / max(degree.mean(), 1)
        offsets -= np.log(np.exp(offsets).mean(axis=1, keepdims=True))
        slope = _draw(_SLOPE_PRIOR + offsets @ (graph[:n, n:] @ local[n:]), rng)
        self.offset[:, n:] = np.outer(offsets[slope], local[n:])

    def _set_odds(self, slab: Array) -> None:
        odds = self._density * np.exp(np.add.outer([0, self._crossing], [0, self._closure]))
        self.odds = np.concatenate([odds[:, :, None] * slab, np.stack([self._factor_odds] * 2, axis=1)])

    def draw_spreads(self, component: Indices) -> None:
        """The spread of each factor's links, which sets its kind."""
        log_odds, log_total = np.log(self._factor_odds), np.log1p(self._factor_odds.sum(axis=1))
        for factor in self._factors:
            links = component[:, factor]
            fit = log_odds[:, links[links != ZERO]].sum(axis=1) - self._n * log_total
            self.kind[factor] = HIDDEN + 1 + _draw(fit, self._rng)

    def cost(self, component: Indices) -> float:
        """Minus the log-probability of the entries of X, each known to within a standard error."""
        odds = self.odds[:, 0].copy()
        odds[0] += self.fill_in
        total, upper = odds.sum(axis=1), self._upper[: self._n]
        rows, columns = np.nonzero(upper & (component != ZERO))
        kind, drawn = self.kind[columns], component[rows, columns]
        resolved = np.minimum(odds[kind, drawn] * self._resolution[drawn], total[kind])
        return float(upper.sum(axis=0) @ np.log1p(total)[self.kind] - np.log(resolved).sum())

    def nearest_component(self, values: Array) -> Indices:
        """The component that each value is closest to, zero included."""
        return np.asarray(np.abs(values[..., None] - np.append(0, self.mean)).argmin(axis=-1) - 1)

    def _draw_frequencies(self, graph: Array, local: Mask, n_fill_in: int) -> None:
        """The odds of an edge: overall, across the cut, and where it closes a triangle."""
        rng = self._rng
        cell = 2 * self._block + (graph @ graph > 0)[self._upper]
        pairs = np.bincount(cell, np.outer(local, local)[self._upper], 6).reshape(3, 2)
        edges = np.bincount(cell, graph[self._upper], 6).reshape(3, 2)

        # Given each block's number of edges: how well each closure explains those in triangles.
        room = (pairs[:, :1] + pairs[:, 1:] * np.exp(_CLOSURES) + 1e-9) / (pairs.sum(axis=1)[:, None] + 1e-9)
        fit = edges[:, 1:] * _CLOSURES - edges.sum(axis=1)[:, None] * np.log(room)
        fit[:2] /= 3  # each triangle was counted from all its sides
        fit[2] = np.logaddexp(fit[2] - fit[2].max(), np.log(_UNLIKE))
        self._closure = _CLOSURES[_draw(_CLOSURE_PRIOR + fit.sum(axis=0), rng)]

        (inside, across), vacant = edges[:2].sum(axis=1), (pairs - edges)[:2] @ np.exp([0, self._closure])
        exposure = 1 + vacant[0] + vacant[1] * np.exp(_CROSSINGS)
        # Fill-in is a share of the edges, so it too speaks of their density. Otherwise all edges
        # could turn into fill-in as the density sank.
        exposure += pairs[0].sum() * self.fill_in.sum() / self._density
        total = 0.5 + inside + across + n_fill_in
        choice = _draw(_CROSSING_PRIOR + across * _CROSSINGS - total * np.log(exposure), rng)
        self._crossing = _CROSSINGS[choice]
        self._density = float(np.clip(rng.gamma(total) / exposure[choice], 1e-9, self._densest))


def _size_laws(log_sizes: Array) -> tuple[Array, Array]:
    """A row for each law of the edges' sizes, and for the fill-in that goes with it."""
    modes = np.arange(0, log_sizes[-1], -_MODE_STEP)
    mode, below, above = (axis.reshape(-1, 1) for axis in np.meshgrid(modes, _SPREADS_BELOW, _SPREADS_ABOVE))
    distance = log_sizes - mode
    laws = np.exp(-((distance / np.where(distance < 0, below, above)) ** 2) / 2)
    laws = laws / laws.sum(axis=1, keepdims=True) + np.where(distance < 0, _STRAY_BELOW, _STRAY_ABOVE)
    reach = mode + np.minimum(mode + np.log(_FILL_IN_GAIN), np.log(_FILL_IN_CAP))
    return laws, ndtr((reach - log_sizes) / _FILL_IN_BLUR) + 1e-9


def _factor_odds(sizes: Array) -> Array:
    """A row for each spread of a factor's links: a centred Gaussian's mass at each size over that at 0."""
    bounds = np.concatenate([[np.inf], sizes[:-1] / np.sqrt(_STEP), [sizes[-1] * 0.7]])
    narrowest = sizes[-1] * _NARROWEST_FACTOR_Z / _SMALLEST_Z
    spreads = np.exp(np.arange(np.log(narrowest), 0, np.log(_FACTOR_STEP)))[:, None]
    tails = ndtr(-bounds / spreads)
    odds = (np.diff(tails) + 1e-9) / (1 - 2 * tails[:, -1:])
    return np.vstack([np.hstack([2 * share * odds, 2 * (1 - share) * odds]) for share in _FACTOR_SIGNS])


def _draw(log_weights: Array, rng: np.random.Generator) -> int:
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
