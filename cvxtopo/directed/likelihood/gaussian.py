"""The Gaussian likelihood with the input variances profiled out.

Σ_m share_m ½ Σ_n log(h_nᵀ R_m h_n) − log|det H|
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from cvxtopo.arrays import Array, Indices
from cvxtopo.directed.likelihood.criterion import Point

# A sparse product beats BLAS only on large matrices with few non-zeros.
SPARSE_ORDER = 100
SPARSE_DENSITY = 0.05


class Covariances:
    """The segments' covariances, laid out for products with rows of H, and each one's share of the data."""

    def __init__(self, covariances: Array, weights: Array) -> None:
        self.by_node = np.ascontiguousarray(covariances.transpose(1, 0, 2))
        self.diagonals = np.einsum("mnn->mn", covariances)
        self.shares = weights / weights.sum()

    def products(self, H: Array) -> Array:
        """R_m h_n, indexed [n, m, :]."""
        size = len(H)
        few = size >= SPARSE_ORDER and np.count_nonzero(H) < SPARSE_DENSITY * H.size
        left = sparse.csr_array(H) if few else H
        return (left @ self.by_node.reshape(size, -1)).reshape(size, -1, size)


class GaussianPoint(Point):
    """The Gaussian criterion at H. `variances[n, m]` is that of input n in segment m."""

    def __init__(self, data: Covariances, H: Array) -> None:
        self.data, self.H = data, H
        self.products = data.products(H)
        self.variances = (self.products @ H[:, :, None])[:, :, 0]
        self.precisions = data.shares / self.variances
        self.value = float(np.sum(np.log(self.variances) @ data.shares) / 2 - np.linalg.slogdet(H)[1])

    def weighted_products(self, weights: Array) -> Array:
        """Σ_m weights[n, m] R_m h_n for each row n."""
        return (weights[:, None, :] @ self.products)[:, 0]

    @cached_property
    def pull(self) -> Array:
        """The gradient of the variance terms."""
        return self.weighted_products(self.precisions)

    @cached_property
    def sharpness(self) -> Array:
        """Each input's Fisher information for location at unit variance: 1 if Gaussian, else more."""
        return np.ones(len(self.H))

    @cached_property
    def gradient(self) -> Array:
        return self.pull - self.mixing.T

    @cached_property
    def own(self) -> Array:
        return self.sharpness[:, None] * (self.precisions @ self.variances.T)

    def row_curvature(self, row: int, columns: Indices) -> Array:
        # The rank-one term takes out the direction that only rescales the row.
        pull = self.pull[row]
        weighted = self.precisions[row] @ self.data.by_node[columns]
        return self.sharpness[row] * (weighted - pull[columns, None] * pull)

    @cached_property
    def entry_curvature(self) -> Array:
        return self.sharpness[:, None] * (self.precisions @ self.data.diagonals - self.pull**2)
