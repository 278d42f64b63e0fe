"""Improve a set of edges by adding and dropping one edge at a time.

In a Gaussian graphical model, each node's regression on the others involves just its neighbours. So
an edge is tested twice, once in the regression of each end, and the two likelihood ratios are averaged.
An edge stays if that average exceeds its price.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.samples import COLLINEAR_VARIANCE_SHARE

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
    edges, size = edges.copy(), len(R)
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
            for node in stale.tolist():
                gains[node] = _gains(R, node, np.flatnonzero(edges[node]), n_samples, positive)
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


def _gains(R: Array, node: int, neighbours: Indices, n_samples: float, positive: bool) -> Array:
    """Twice the log-likelihood ratio of switching each other node in this node's regression."""
    variance, covariance = R.diagonal(), R[node]
    freedom = n_samples - len(neighbours) - 2.5  # Bartlett's correction for small samples
    if neighbours.size:
        rows = R[neighbours]
        block = rows[:, neighbours] + COLLINEAR_VARIANCE_SHARE * np.eye(len(neighbours))
        root = lapack.dtrtri(lapack.dpotrf(block, lower=True)[0], lower=True)[0]
        whitened = root @ rows
        variance = variance - np.einsum("ij,ij->j", whitened, whitened)
        covariance = covariance - whitened[:, node] @ whitened
    residual = max(variance[node], COLLINEAR_VARIANCE_SHARE)
    explained = covariance**2 / (residual * np.maximum(variance, COLLINEAR_VARIANCE_SHARE))
    gains = -freedom * np.log(np.maximum(1 - explained, COLLINEAR_VARIANCE_SHARE))
    barred = (variance <= COLLINEAR_VARIANCE_SHARE) | (len(neighbours) >= most_neighbours(n_samples))
    gains[barred | (covariance <= 0) if positive else barred] = -np.inf
    gains[node] = -np.inf
    if neighbours.size:
        coefficients = whitened[:, node] @ root
        lost = np.maximum(coefficients, 0) ** 2 if positive else coefficients**2
        gains[neighbours] = -(freedom + 1) * np.log1p(lost / (residual * np.einsum("ij,ij->j", root, root)))
    return gains


def most_neighbours(n_samples: float) -> float:
    """Past this many, a regression chosen from the data can fit noise exactly."""
    return n_samples / 3
