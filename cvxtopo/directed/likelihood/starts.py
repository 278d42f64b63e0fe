"""Sparse starting points for the edge search, from a dense fit."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from cvxtopo.arrays import Array, Mask
from cvxtopo.directed.likelihood.criterion import DensePoint, by_row, inverse_of
from cvxtopo.directed.likelihood.descent import unmix
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.ordering import row_order

# The search drops edges more reliably than it adds them, so a start admits this many false ones a node.
_FALSE_EDGES_PER_NODE = 1
# For the same reason no two inputs count as mixed by more than this variance, times the samples.
_LARGEST_MIXING = 30.0
# The standard error of the angle by which two inputs are mixed.
_LARGEST_TRUSTED_ANGLE = 0.1
_SPARSE_CHI_SQUARE = 3.0
_SPARSENING_STEPS = 200
# The chi-square that the penalised fit may leave ungained.
_SPARSENING_SLACK = 0.1


def significant_start(model: Model, known: Array, threshold: float | None) -> Array:
    """The entries of the dense fit that may well be edges."""
    dense, level = model.diagonalizer, chdtri(1, min(_FALSE_EDGES_PER_NODE / len(known), 0.05))
    variances = np.minimum(dense.mixing, _LARGEST_MIXING / model.n_samples) @ dense.G**2
    kept = variances * (level if threshold is None else min(level, threshold)) < dense.G**2
    return _ordered(model, dense.G, kept, known)


def is_vague(model: Model) -> bool:
    """Whether the dense fit may have mixed some inputs so much that only sparsity can part them."""
    mixing = model.diagonalizer.mixing
    return bool(np.max(mixing * mixing.T) > _LARGEST_TRUSTED_ANGLE**4)


def sparsened_start(model: Model, known: Array) -> Array:
    """The large entries of a dense fit with a light l1 penalty."""
    pooled, n = model.segments.pooled, model.n_samples
    noise = np.diag(np.linalg.inv(pooled)) / n

    def criterion(H: Array) -> _WithL1:
        return _WithL1(model.criterion(H), pooled, noise, n)

    sparse = unmix(
        criterion, criterion(model.G), tol=np.sqrt(_SPARSENING_SLACK / n), max_iter=_SPARSENING_STEPS
    ).point
    return _ordered(model, sparse.H, sparse.squares > _SPARSE_CHI_SQUARE, known)


def _ordered(model: Model, G: Array, kept: Mask, known: Array) -> Array:
    """For each node, the row on its `kept` entries and anchors that comes closest to recovering its input.

    Merely overwriting entries would upset rows in which large weights cancel.
    """
    order = row_order(replace(model.diagonalizer, G=G), known)
    pooled, H = model.segments.pooled, np.eye(len(G)) - np.nan_to_num(known)
    loadings = G[order] @ pooled
    loadings /= np.sqrt(np.vecdot(loadings, G[order]))[:, None]
    rows, columns = np.nonzero(kept[order] & np.isnan(known))
    for row, places in by_row(rows):
        inside = columns[places]
        without_input = pooled[inside] - loadings[row, inside, None] * loadings[row]
        H[row, inside] = -inverse_of(without_input[:, inside]) @ (without_input @ H[row])
    return H


class _WithL1(DensePoint):
    """A criterion plus Σ √(1 + z²) / n, where z is an entry of H over its standard error.

    The penalty is too weak to matter where the criterion is curved, and decides where it is flat.
    """

    def __init__(self, base: DensePoint, pooled: Array, noise: Array, n_samples: float) -> None:
        self.base, self.H = base, base.H
        spread = self.H @ pooled
        variances = np.sum(spread * self.H, axis=1, keepdims=True)
        self.squares = self.H**2 / (variances * noise)
        sizes = np.sqrt(1 + self.squares)
        self.value = base.value + sizes.sum() / n_samples
        self._weights = 1 / (n_samples * variances * noise * sizes)
        self._rescaling = spread / variances

    @cached_property
    def gradient(self) -> Array:
        pull = self._weights * self.H
        return self.base.gradient + pull - np.sum(pull * self.H, axis=1, keepdims=True) * self._rescaling

    @cached_property
    def own(self) -> Array:
        return self.base.own + self._weights @ (self.H**2).T

    @property
    def coupling(self) -> Array:
        return self.base.coupling
