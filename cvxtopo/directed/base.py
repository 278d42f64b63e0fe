"""What all directed estimators share: reading data and anchors, units, the report and the graph."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cvxtopo.arrays import Array, Mask, finite_array
from cvxtopo.directed.anchors import known_entries
from cvxtopo.directed.diagonalization import Diagonalizer
from cvxtopo.directed.identifiability import assess, require_identifiable
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import ConvergenceWarning, DataWarning, InputError
from cvxtopo.estimator import GraphEstimator
from cvxtopo.graph import Graph
from cvxtopo.names import counted
from cvxtopo.samples import read_samples, record_names, require_full_rank, square_by_name
from cvxtopo.threads import blas_threads_for


@dataclass(frozen=True, eq=False)
class Estimate:
    """What `_estimate` found, in the units it was given. Matrices are laid out like A."""

    A: Array
    """Its non-zeros are the edges."""
    history: pd.DataFrame
    n_iter: int
    converged: bool
    standard_error: Array | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further unit-free columns of the edge table."""
    notes: tuple[str, ...] = ()
    segments: Segments | None = None
    """The covariances to assess identifiability on, if the fit used others than those given."""
    separated: Mask | None = None
    ordered: bool = False
    dense: Diagonalizer | None = None
    """The last three are passed to `identifiability.assess`."""


class DirectedEstimator(GraphEstimator, ABC):
    """Fits `y = A y + x`, where `A_[i, j]` is the edge j → i and the inputs x are uncorrelated.

    Subclasses take `anchors`, `complete` and `window`, and implement `_estimate`.
    """

    anchors: Any
    complete: Any
    window: int | None
    # False where something besides changing variances can identify directions.
    _needs_changing_variances = True

    @abstractmethod
    def _estimate(self, segments: Segments, known: Array) -> Estimate:
        """Fit columns already divided by `self.scale_`; `known` is like A, with NaN where unknown."""

    def fit(self, X: Any, y: None = None, *, segments: Any = None) -> Self:
        """Fit samples (rows), split by the labels in `segments` or by `window`, and centred per segment."""
        return self._fit(self._read_samples(X, segments))

    def fit_covariance(self, S: Any, *, n_samples: Any, names: Iterable[Any] | None = None) -> Self:
        """Fit M×N×N covariances. `n_samples` is each segment's length; `np.inf` means exact."""
        return self._fit(self._read_covariances(S, n_samples, names))

    def score(self, X: Any, y: None = None, *, segments: Any = None) -> float:
        """The mean Gaussian log-likelihood per sample, with each segment's input variances fitted to `X`."""
        check_is_fitted(self)
        data = self._read_samples(X, segments, reset=False)
        H = np.eye(len(self.A_)) - self.A_
        variances = np.einsum("mij,ij->mi", H @ data.covariances, H)
        entropy = data.weights @ np.log(2 * np.pi * np.e * variances).sum(axis=1) / 2
        return float(np.linalg.slogdet(H)[1] - entropy)

    def _read_samples(self, X: Any, labels: Any, *, reset: bool = True) -> Segments:
        if isinstance(labels, str):
            if labels not in getattr(X, "columns", ()):
                raise InputError(f"segments names the column {labels!r}, which the data do not have")
            X, labels = X.drop(columns=labels), X[labels]
        samples, names = read_samples(self, X, reset=reset)
        window = self.window if reset or self.window is None else min(self.window, len(samples))
        return Segments.from_samples(samples, names, labels=labels, window=window)

    def _read_covariances(self, S: Any, n_samples: Any, names: Iterable[Any] | None) -> Segments:
        if isinstance(S, pd.DataFrame) or (isinstance(S, np.ndarray) and S.ndim == 2):
            S = [S]
        if isinstance(S, list | tuple) and S and isinstance(S[0], pd.DataFrame):
            names = [str(name) for name in (S[0].columns if names is None else names)]
            S = [square_by_name("S", R, names) for R in S]
        stack = finite_array("S", S, 3)
        if stack.shape[1] != stack.shape[2]:
            raise InputError(f"S must be M×N×N, one covariance per segment, not of shape {stack.shape}")
        return Segments.from_covariances(stack, n_samples, record_names(self, names, stack.shape[1]))

    def _fit(self, segments: Segments, **extras: Any) -> Self:
        """Run `_estimate(segments, known, **extras)` in working units; record the result in the caller's."""
        names = segments.names
        if len(names) < 2:
            raise InputError("a directed graph needs at least 2 nodes, but the data have 1 feature(s)")
        given = known_entries(self.anchors, names, self.complete)
        with blas_threads_for(len(names)):
            require_full_rank(segments.pooled, names, segments.lengths.sum() - len(segments.lengths) + 1)
            self.scale_, deviations = np.ones(len(names)), np.sqrt(np.diag(segments.pooled))
            if getattr(self, "standardize", True):
                self.scale_ = deviations
                segments = segments.divided_by(self.scale_)
            units = self.scale_[:, None] / self.scale_
            known = given / units
            if self._needs_changing_variances:
                require_identifiable(segments, known)
            estimate = self._estimate(segments, known, **extras)
            self.identifiability_ = assess(
                estimate.segments or segments,
                known,
                np.where(np.isnan(known), estimate.A, known),
                self.scale_,
                separated=estimate.separated,
                ordered=estimate.ordered,
                dense=estimate.dense,
            )
        self.A_ = np.where(np.isnan(given), estimate.A * units, given) + 0.0  # no negative zeros
        self.segment_labels_ = segments.labels
        self.history_, self.n_iter_, self.converged_ = estimate.history, estimate.n_iter, estimate.converged
        self.graph_ = self._graph(estimate, names, ~np.isnan(given), units, deviations)
        self._notes = (_describe(segments), *estimate.notes, str(self.identifiability_))
        for doubt in self.identifiability_.doubts:
            warnings.warn(doubt, DataWarning, stacklevel=3)
        if not self.converged_:
            message = f"{type(self).__name__} did not converge in {self.n_iter_} iterations; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _graph(
        self, estimate: Estimate, names: tuple[str, ...], anchored: Mask, units: Array, deviations: Array
    ) -> Graph:
        columns: dict[str, np.ndarray] = {}
        if estimate.standard_error is not None:
            errors = columns["standard_error"] = estimate.standard_error * units
            columns["z"] = np.abs(self.A_) / np.where(errors > 0, errors, np.nan)
        columns |= estimate.columns
        doubtful = np.isin(names, self.identifiability_.doubtful_nodes)
        settled = columns.get("direction_settled", np.ones_like(anchored)) & ~doubtful[:, None]
        columns |= {"direction_settled": settled | anchored, "anchor": anchored}
        by_source = {name: matrix.T for name, matrix in columns.items()}
        strengths = self.A_ * deviations / deviations[:, None]
        return Graph.from_matrix(self.A_.T, names, directed=True, strengths=strengths.T, **by_source)


def _describe(segments: Segments) -> str:
    if segments.exact:
        return f"Data: {len(segments.lengths)} exact covariances."
    shortest, longest = segments.lengths.min(), segments.lengths.max()
    lengths = f"{shortest:.0f}" if shortest == longest else f"{shortest:.0f} to {longest:.0f}"
    count = counted(len(segments.lengths), "segment")
    return f"Data: {count} of {lengths} samples. {segments.note}".strip()
