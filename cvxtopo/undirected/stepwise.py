"""Improve a set of edges by adding and dropping one edge at a time.

In a Gaussian graphical model, each node's regression on the others involves just its neighbours. So
an edge is tested twice, once in the regression of each end, and the two likelihood ratios are averaged.
An edge stays if that average exceeds its price.
"""

import numpy as np
from scipy.special import gammaln

from cvxtopo import progress
from cvxtopo.arrays import Array, Mask

# The prior mean square of an edge's partial correlation. BIC takes 1, and so misses weak edges.
EDGE_VARIANCE = 0.3
# Smaller gains are rounding; ignoring them ends the search.
_LEAST_GAIN = 1e-6
# Rows taken at a time, so that temporaries stay in the cache.
_BLOCK = 32


def price_of_edges(n_edges: int, n_nodes: int, n_samples: float) -> float:
    """What extended BIC (Chen and Chen 2008) charges, on the scale of twice the log-likelihood.

    It counts the graphs of this size, so a further edge is cheaper where there are many already.
    """
    pairs = n_nodes * (n_nodes - 1) // 2
    chosen = min(n_edges, pairs / 2)
    log_count = gammaln(pairs + 1) - gammaln(chosen + 1) - gammaln(pairs - chosen + 1)
    return float(n_edges * np.log1p(EDGE_VARIANCE * n_samples) + 2 * log_count)


def improved(edges: Mask, R: Array, n_samples: float, *, positive: bool = False) -> Mask:
    """Edges near `edges` that no single change improves. `positive` allows only such partial correlations."""
    from cvxtopo.undirected.edge_tests import update_gains  # fits with given penalties need not load numba

    edges, size, R = edges.copy(), len(R), np.require(R, requirements=("C", "W"))
    # gains[i, j]: how much better node i's regression is after edge (i, j) is switched.
    gains = np.empty((size, size))
    stale, sizes_priced = np.arange(size), set()
    n_edges = int(np.count_nonzero(edges)) // 2
    while n_edges not in sizes_priced:
        sizes_priced.add(n_edges)
        price = price_of_edges(n_edges + 1, size, n_samples) - price_of_edges(n_edges, size, n_samples)
        best = np.zeros(size, dtype=np.intp)
        profit, unsure = np.zeros(size), np.arange(size)
        for _ in progress.track(range(size * size), "testing edges"):
            update_gains(gains, R, edges, stale, float(n_samples), most_neighbours(n_samples), positive)
            for first in range(0, len(unsure), _BLOCK):
                rows = unsure[first : first + _BLOCK]
                profits = (gains[rows] + gains.take(rows, axis=1).T) / 2 - price
                profits[edges[rows]] += 2 * price
                best[rows], profit[rows] = profits.argmax(axis=1), profits.max(axis=1)
            # Changes that both ends like best share no node, so their gains add up.
            eager = profit > _LEAST_GAIN
            stale = np.flatnonzero(eager & eager[best] & (best[best] == np.arange(size)))
            if stale.size:
                edges[stale, best[stale]] ^= True
                unsure = np.flatnonzero(eager)
            elif len(unsure) < size:
                unsure = np.arange(size)
            else:
                break
        n_edges = int(np.count_nonzero(edges)) // 2
    return edges


def most_neighbours(n_samples: float) -> float:
    """Past this many, a regression chosen from the data can fit noise exactly."""
    return n_samples / 3
