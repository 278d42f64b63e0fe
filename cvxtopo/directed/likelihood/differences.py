"""A criterion that is blind to a hidden confounder of constant strength.

Such a confounder adds the same matrix to the inputs' covariance S_m = H R_m Hᵀ in every segment, so
only the differences between segments are diagonal. With c[i, j] the best constant, minimise

    Σ_m share_m ½ Σ_{i<j} (S_m[i, j] − c[i, j])² / (S_m[i, i] S_m[j, j])

With c = 0 this is the Gaussian criterion to second order, so the two are on one scale.
"""

from functools import cached_property

import numpy as np

from cvxtopo.arrays import Array, Indices
from cvxtopo.directed.likelihood.criterion import Point
from cvxtopo.directed.likelihood.gaussian import Covariances


class DifferencesPoint(Point):
    """The criterion at H. `constant` is c, and `residuals[i, m, j]` is S_m[i, j] − c[i, j]."""

    def __init__(self, data: Covariances, H: Array) -> None:
        self.data, self.H = data, H
        self.products = data.products(H)
        inputs = self.products @ H.T
        self.variances = np.einsum("imi->im", inputs).copy()
        self.precisions = data.shares / self.variances
        weights = self.precisions[:, :, None] / self.variances.T
        self.totals = weights.sum(axis=1)
        self.constant = np.einsum("imj,imj->ij", weights, inputs) / self.totals
        self.residuals = inputs - self.constant[:, None]
        np.einsum("imi->im", self.residuals)[:] = 0
        self._weighted = weights * self.residuals
        self._misfits = np.einsum("imj,imj->im", self._weighted, self.residuals)
        self.value = float(self._misfits.sum() / 4)

    @cached_property
    def gradient(self) -> Array:
        size = len(self.H)
        by_segment = self.products.reshape(size, -1, size).transpose(1, 0, 2)
        across = np.sum(self._weighted.transpose(1, 0, 2) @ by_segment, axis=0)
        return across - ((self._misfits / self.variances)[:, None, :] @ self.products)[:, 0]

    @cached_property
    def own(self) -> Array:
        own = self.precisions @ self.variances.T - self.precisions.sum(axis=1)[:, None] ** 2 / self.totals
        np.fill_diagonal(own, 0)
        return np.maximum(own, 0)

    @cached_property
    def coupling(self) -> Array:
        mean_precisions = self.precisions.sum(axis=1)
        return 1 - np.outer(mean_precisions, mean_precisions) / self.totals

    def row_curvature(self, row: int, columns: Indices) -> Array:
        return (self.mixing[columns] * self.own[row]) @ self.mixing.T

    @cached_property
    def entry_curvature(self) -> Array:
        return self.own @ (self.mixing**2).T
