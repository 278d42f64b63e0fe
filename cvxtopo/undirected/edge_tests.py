"""Likelihood-ratio tests of single edges in the nodes' regressions. They are many and small, so compiled."""

import numpy as np

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.compiling import compiled
from cvxtopo.samples import COLLINEAR_VARIANCE_SHARE as LEAST_VARIANCE


@compiled
def update_gains(
    gains: Array, R: Array, edges: Mask, nodes: Indices, n_samples: float, most: float, positive: bool
) -> None:
    """For each of `nodes`, twice the log-likelihood ratio of switching each other node in its regression.

    No node may get more than `most` neighbours, nor, if `positive`, a negative coefficient.
    """
    size = len(R)
    neighbours, variance, covariance = np.empty(size, np.intp), np.empty(size), np.empty(size)
    for node in nodes:
        degree = 0
        for other in range(size):
            variance[other], covariance[other] = R[other, other], R[node, other]
            if edges[node, other]:
                neighbours[degree] = other
                degree += 1
        whitened, root = _whitened(R, neighbours, degree)
        for a in range(degree):
            row, own = whitened[a], whitened[a, node]
            for other in range(size):
                variance[other] -= row[other] ** 2
                covariance[other] -= own * row[other]
        residual = max(variance[node], LEAST_VARIANCE)
        freedom = n_samples - degree - 2.5  # Bartlett's correction for small samples
        for other in range(size):
            barred = other == node or degree >= most or (positive and covariance[other] <= 0)
            if barred or variance[other] <= LEAST_VARIANCE:
                gains[node, other] = -np.inf
            else:
                explained = covariance[other] ** 2 / (residual * variance[other])
                gains[node, other] = -freedom * np.log(max(1 - explained, LEAST_VARIANCE))
        for a in range(degree):
            coefficient, precision = 0.0, 0.0
            for b in range(a, degree):
                coefficient += whitened[b, node] * root[b, a]
                precision += root[b, a] ** 2
            lost = 0.0 if positive and coefficient < 0 else coefficient**2
            gains[node, neighbours[a]] = -(freedom + 1) * np.log1p(lost / (residual * precision))


@compiled
def _whitened(R: Array, neighbours: Indices, degree: int) -> tuple[Array, Array]:
    """Gram–Schmidt on the neighbours: the results' covariances with all nodes, and their coefficients."""
    size = len(R)
    whitened, root = np.empty((degree, size)), np.zeros((degree, degree))
    for a in range(degree):
        row, coefficients = whitened[a], root[a]
        for other in range(size):
            row[other] = R[neighbours[a], other]
        coefficients[a] = 1.0
        for b in range(a):
            earlier, overlap = whitened[b], whitened[b, neighbours[a]]
            for other in range(size):
                row[other] -= overlap * earlier[other]
            for c in range(b + 1):
                coefficients[c] -= overlap * root[b, c]
        scale = (max(row[neighbours[a]], 0.0) + LEAST_VARIANCE) ** -0.5
        for other in range(size):
            row[other] *= scale
        for c in range(a + 1):
            coefficients[c] *= scale
    return whitened, root
