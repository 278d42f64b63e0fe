"""Stretches of data within which the input variances are constant, and their covariances (8)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, Indices, real_array, symmetric_array, whole_number
from cvxtopo.directed.diagonalization import EXACT_SAMPLES, Diagonalizer, fit_diagonalizer
from cvxtopo.directed.separation import are_proportional
from cvxtopo.errors import InputError
from cvxtopo.samples import centered, read_sample_count

# Eigenvalues of a correlation matrix down to minus this come from saving it with few digits.
_INDEFINITE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Segments:
    """Covariances (M×N×N) with their lengths; if the data were samples, also those, centred per segment."""

    covariances: Array
    lengths: Array
    """Infinite for exact covariances."""
    labels: tuple[Any, ...]
    names: tuple[str, ...]
    samples: tuple[Array, ...] | None = None
    rows: tuple[Indices, ...] | None = None
    """Where each segment's samples stood in the caller's table."""
    note: str = ""

    @property
    def exact(self) -> bool:
        return bool(np.isinf(self.lengths).all())

    @property
    def counts(self) -> Array:
        """The lengths, kept finite for use in standard errors and tests."""
        return np.minimum(self.lengths, EXACT_SAMPLES)

    @property
    def weights(self) -> Array:
        """Each segment's share of the samples."""
        return self.counts / self.counts.sum()

    @cached_property
    def pooled(self) -> Array:
        return np.tensordot(self.weights, self.covariances, 1)

    @cached_property
    def proportional(self) -> bool:
        """Whether the covariances differ by no more than a factor and sampling noise."""
        return are_proportional(self.covariances, self.counts)

    @cached_property
    def diagonalizer(self) -> Diagonalizer:
        """The dense likelihood fit, shared by starting points and the identifiability report."""
        return fit_diagonalizer(self.covariances, self.counts)

    def divided_by(self, scale: Array) -> Self:
        """The same data with each column divided by its entry of `scale`."""
        samples = None if self.samples is None else tuple(block / scale for block in self.samples)
        return replace(self, covariances=self.covariances / np.outer(scale, scale), samples=samples)

    @classmethod
    def from_samples(
        cls, X: Array, names: Sequence[str], *, labels: Any = None, window: int | None = None
    ) -> Self:
        """Split rows by label or into windows; with neither, all rows form one segment."""
        if labels is not None and window is not None:
            raise InputError("give segment labels or a window length, not both")
        note = ""
        if labels is None:
            rows, note = _windows(len(X), len(X) if window is None else window, len(names))
            titles: Sequence[Any] = [f"rows {block[0] + 1}-{block[-1] + 1}" for block in rows]
        else:
            rows, titles = _groups(labels, len(X))
        samples = tuple(centered(X[block]) for block in rows)
        covariances = np.stack([block.T @ block / len(block) for block in samples])
        lengths = np.array([len(block) for block in rows], dtype=float)
        return cls(covariances, lengths, tuple(titles), tuple(names), samples, tuple(rows), note)

    @classmethod
    def from_covariances(cls, S: Array, n_samples: Any, names: Sequence[str]) -> Self:
        """`n_samples` is each segment's length: one number for all, or one for each."""
        given = real_array("n_samples", n_samples)
        if given.shape not in ((), (len(S),)):
            raise InputError(f"n_samples must be one number or {len(S)}, one per segment, not {given.size}")
        lengths = np.array([read_sample_count(count) for count in np.broadcast_to(given, len(S)).tolist()])
        if np.isinf(lengths).any() and not np.isinf(lengths).all():
            raise InputError("n_samples must be infinite for all segments or for none")
        covariances = np.stack([_covariance(f"the covariance of segment {m}", R) for m, R in enumerate(S)])
        return cls(covariances, lengths, tuple(range(len(S))), tuple(names))


def _covariance(name: str, matrix: Array) -> Array:
    R = symmetric_array(name, matrix)
    slack = _INDEFINITE_TOLERANCE * np.abs(np.diag(R)) + np.finfo(float).tiny
    try:
        np.linalg.cholesky(R + np.diag(slack))
    except np.linalg.LinAlgError:
        raise InputError(f"{name} is indefinite (it has a negative eigenvalue)") from None
    return R


def _windows(n_rows: int, window: int, n_nodes: int) -> tuple[list[Indices], str]:
    if whole_number("window", window, 2) > n_rows:
        raise InputError(f"the window of {window} rows is longer than the data, which have {n_rows}")
    cuts, left_over = list(range(window, n_rows, window)), n_rows % window
    note = ""
    if 2 * left_over >= window and left_over > n_nodes:
        note = f"The last {left_over} rows form a shorter window of their own."
    elif left_over:
        cuts.pop()
        note = f"The last {left_over} rows were joined to the window before them."
    return np.split(np.arange(n_rows), cuts), note


def _groups(labels: Any, n_rows: int) -> tuple[list[Indices], list[Any]]:
    if np.ndim(labels) != 1 or len(labels) != n_rows:
        raise InputError(
            f"segments must give one label for each of the {n_rows} rows, not {np.shape(labels)}"
        )
    codes, titles = pd.factorize(pd.Series(labels))
    if (codes < 0).any():
        raise InputError(f"row {np.argmax(codes < 0)} has no segment label")
    sizes = np.bincount(codes)
    if sizes.min() < 2:
        raise InputError(f"segment {str(titles[sizes.argmin()])!r} has 1 row, and a segment needs at least 2")
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1]), titles.tolist()
