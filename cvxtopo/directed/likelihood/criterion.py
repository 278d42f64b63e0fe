"""What the optimiser and the edge search need to know about a criterion."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import Array, Indices


class DensePoint(ABC):
    """A criterion at one H, on the scale of a negative log-likelihood per sample.

    No criterion changes with the scale of a row. For a relative change H → (I + E) H, its curvature
    falls into 2×2 blocks: `own[i, j]` for E[i, j], and `coupling[i, j]` between E[i, j] and E[j, i].
    Times the number of samples, the curvature is the Fisher information.
    """

    H: Array
    value: float

    @property
    @abstractmethod
    def gradient(self) -> Array:
        """With respect to the entries of H."""

    @property
    @abstractmethod
    def own(self) -> Array:
        """The curvature in E[i, j]."""

    @property
    def coupling(self) -> Array:
        """The curvature between E[i, j] and E[j, i]; in a likelihood, log|det H| makes it 1."""
        return np.broadcast_to(1.0, self.H.shape)


class Point(DensePoint):
    """A criterion that also knows its curvature in the entries of H, as a sparse fit needs."""

    @abstractmethod
    def row_curvature(self, row: int, columns: Indices) -> Array:
        """The curvature between H[row, columns] and all of H[row]."""

    @property
    @abstractmethod
    def entry_curvature(self) -> Array:
        """The curvature in each single entry of H."""

    @cached_property
    def mixing(self) -> Array:
        """The inverse of H: column j is how input j shows in the nodes."""
        return np.asarray(np.linalg.inv(self.H), dtype=float)

    @cached_property
    def separation(self) -> Array:
        """For each pair of inputs, the share of the curvature that tells i → j from j → i."""
        product = np.maximum(self.own * self.own.T, np.finfo(float).tiny)
        return np.clip(1 - self.coupling**2 / product, 0, 1)

    def curvature(self, rows: Indices, columns: Indices, damping: float = 0.0) -> Array:
        """The curvature among the entries H[rows, columns]; `damping` weakens that between rows."""
        matrix = (self.mixing * (1 - damping))[columns].take(rows, axis=1)
        matrix *= np.ascontiguousarray(self.mixing.T)[rows].take(columns, axis=1)
        if not np.all(self.coupling == 1):
            matrix *= self.coupling[rows].take(rows, axis=1)
        for row, places in by_row(rows):
            inside = columns[places]
            matrix[places[:, None], places] = self.row_curvature(row, inside)[:, inside]
        return matrix


Criterion = Callable[[Array], Point]


def by_row(rows: Indices) -> Iterator[tuple[int, Indices]]:
    """Each row that occurs in `rows`, with the places where it does."""
    order = np.argsort(rows, kind="stable")
    present, starts = np.unique(rows[order], return_index=True)
    stops = [*starts[1:], len(rows)]
    return ((int(row), order[start:stop]) for row, start, stop in zip(present, starts, stops, strict=False))


def inverse_of(curvature: Array) -> Array:
    """The inverse of a small curvature matrix, or its pseudo-inverse if it is singular."""
    _, inverse, failed = lapack.dposv(curvature, np.eye(len(curvature)))
    return np.asarray(np.linalg.pinv(curvature, hermitian=True) if failed else inverse, dtype=float)
