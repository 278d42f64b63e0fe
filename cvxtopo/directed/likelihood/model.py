"""One model of the inputs, with its dense fit: Gaussian, with fitted shapes, or confounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import linear_sum_assignment

from cvxtopo.arrays import EPS, Array, Indices, Mask
from cvxtopo.directed.diagonalization import Diagonalizer
from cvxtopo.directed.likelihood.criterion import Point
from cvxtopo.directed.likelihood.descent import unmix
from cvxtopo.directed.likelihood.diagnostics import overdispersion, pair_tests
from cvxtopo.directed.likelihood.differences import DistancePoint, Regressions, diagonalize_differences
from cvxtopo.directed.likelihood.evidence import Evidence
from cvxtopo.directed.likelihood.gaussian import Covariances, GaussianPoint
from cvxtopo.directed.likelihood.shaped import ShapedPoint, Shapes
from cvxtopo.directed.segments import Segments
from cvxtopo.samples import COLLINEAR_VARIANCE_SHARE

# A short segment borrows this many samples' worth of the pooled covariance. The true H diagonalises
# that too, so it brings no bias, and it keeps an input's variance from being fitted to zero.
BORROWED_SAMPLES = 4.0
_DENSE_STEPS = 100
# A dense fit is only a start; it may leave this much chi-square a node ungained.
_DENSE_SLACK = 0.02


@dataclass(frozen=True, eq=False)
class Model:
    """A criterion on `segments`, whose lengths count independent samples, and rows `G` that minimise it.

    `shapes` and `serial` follow the rows of G, which are in no particular order.
    """

    segments: Segments
    data: Covariances
    G: Array
    serial: Array
    """For each pair of inputs, its serial inflation over the mean one, which the lengths allow for."""
    shapes: Shapes | None = None
    differences: type[Regressions] | None = None
    """How differences of covariances are weighted, if the model has a confounder."""
    fixed_dispersion: float | None = None
    """For copies and resamples, which keep that of the original data."""

    @classmethod
    def gaussian(cls, segments: Segments) -> "Model":
        if segments.proportional:  # every whitener fits equally well
            eigenvalues, vectors = np.linalg.eigh(segments.pooled)
            G = vectors / np.sqrt(np.maximum(eigenvalues, EPS)) @ vectors.T
        else:
            G = segments.diagonalizer.G
        return cls(segments, usable_covariances(segments), G, np.ones_like(G))

    @property
    def confounded(self) -> bool:
        return self.differences is not None

    @property
    def pair_serial(self) -> Array:
        """`serial` in the order of `tests`."""
        return self.serial[np.triu_indices_from(self.serial, 1)]

    def criterion(self, H: Array) -> Point:
        if self.confounded:
            return DistancePoint(self._regressions, H)
        if self.shapes is not None and self.segments.samples is not None:
            return ShapedPoint(self.data, self.segments.samples, self.shapes, H)
        return GaussianPoint(self.data, H)

    def unmixed(self) -> "Model":
        """The model with G moved to a minimum of its criterion."""
        tol = np.sqrt(_DENSE_SLACK * len(self.G) / self.segments.counts.sum())
        if self.differences is not None:
            return replace(self, G=diagonalize_differences(self.differences, self.data, self.G, tol))
        return replace(self, G=unmix(self.criterion, self.dense, tol=tol, max_iter=_DENSE_STEPS).point.H)

    @cached_property
    def _regressions(self) -> Regressions:
        return (self.differences or Regressions)(self.data, self.G)

    @cached_property
    def dense(self) -> Point:
        return self.criterion(self.G)

    def residual_tests(self, segments: Segments, H: Array) -> Array:
        """Per segment and pair, a chi-square for what the model leaves of the inputs' covariance.

        The rows of H must be in the order of those of G.
        """
        constant = Regressions(self.data, H).constant if self.confounded else None
        return pair_tests(segments, H, constant) / self.pair_serial

    @cached_property
    def tests(self) -> Array:
        return self.residual_tests(self.segments, self.G)

    @cached_property
    def dispersion(self) -> float:
        """How much more the segments scatter around the dense fit than their lengths explain."""
        if self.fixed_dispersion is not None:
            return self.fixed_dispersion
        fitted_per_pair = 3 if self.confounded else 2 if self.shapes is None else 1
        # A fit that leans on borrowed samples does not use up its degrees of freedom.
        own_share = self.segments.weights @ ~short_segments(self.segments)
        return overdispersion(self.tests, fitted_per_pair * self.tests.shape[1] * own_share)

    @cached_property
    def n_samples(self) -> float:
        """The number of independent samples from a correct model that would be as informative."""
        return float(np.sum(self.segments.counts - 1)) / self.dispersion

    @cached_property
    def inflation(self) -> Array:
        if self.shapes is None:
            return self.serial
        return self.serial * np.maximum(self.shapes.inflation / self.dispersion, 1)[:, None]

    @cached_property
    def diagonalizer(self) -> Diagonalizer:
        """The dense fit with its uncertainty, which orders the rows and judges the anchors."""
        own, coupling = self.dense.own, self.dense.coupling
        mixing = own.T * self.inflation / (self.n_samples * np.maximum(own * own.T - coupling**2, EPS))
        np.fill_diagonal(mixing, 0.0)
        return Diagonalizer(self.G, mixing, np.empty((0, *own.shape)), 1.0)

    def pivot_tests(self, H: Array) -> Array:
        """Roughly, the chi-square for each node's presence in its own row of H."""
        pooled = self.segments.pooled
        return self.n_samples / (np.linalg.inv(pooled).diagonal() * np.vecdot(H @ pooled, H))

    def rows_of(self, H: Array) -> Indices:
        """For each row of H, the row of G that recovers the same input."""
        deviations = np.sqrt(np.sum(self.G @ self.segments.pooled * self.G, axis=1))
        shares = (H @ self.dense.mixing * deviations) ** 2
        return linear_sum_assignment(shares / shares.sum(axis=1, keepdims=True), maximize=True)[1]

    def aligned_with(self, H: Array) -> "Model":
        """The same model with the rows of G in the order of those of H, and with their signs."""
        order = self.rows_of(H)
        signs = np.where(np.vecdot(H, self.dense.mixing.T[order]) < 0, -1.0, 1.0)
        shapes = None if self.shapes is None else self.shapes.reordered(order, signs)
        serial = self.serial[np.ix_(order, order)]
        G = self.G[order] * signs[:, None]
        return replace(self, G=G, serial=serial, shapes=shapes, fixed_dispersion=self.dispersion)

    def evidence(self, known: Array) -> Evidence:
        return Evidence(self.criterion, self.n_samples, self.inflation, known)


def short_segments(segments: Segments) -> Mask:
    """The segments with so few samples that a dense row of H could make an input nearly vanish there."""
    return segments.counts < 2 * len(segments.names) + 10


def usable_covariances(segments: Segments) -> Covariances:
    """The covariances, of which the short and the singular have borrowed from the others."""
    R, counts = segments.covariances, segments.counts
    short = short_segments(segments) | [_is_singular(block) for block in R]
    if short.any():
        levels = np.maximum(np.einsum("mnn->m", R), EPS)
        typical = np.tensordot(segments.weights / levels, R, 1)
        share = np.where(short, BORROWED_SAMPLES / (counts + BORROWED_SAMPLES), 0)[:, None, None]
        R = (1 - share) * R + share * levels[:, None, None] * typical
    return Covariances(R, counts - 1)


def _is_singular(covariance: Array) -> bool:
    factor, failed = lapack.dpotrf(covariance.T, lower=True)
    return bool(failed or np.any(factor.diagonal() ** 2 < COLLINEAR_VARIANCE_SHARE * covariance.diagonal()))


def with_samples(segments: Segments, samples: Sequence[Array]) -> Segments:
    """`segments` with other centred samples and their covariances; the lengths stay."""
    if all(new is old for new, old in zip(samples, segments.samples or (), strict=True)):
        return segments
    covariances = np.stack([block.T @ block / len(block) for block in samples])
    return replace(segments, covariances=covariances, samples=tuple(samples))
