"""What every estimator does with its data first: name the columns and refuse what cannot be fitted."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from cvxtopo.arrays import Array, real_array
from cvxtopo.errors import DataWarning, InputError
from cvxtopo.names import fold, listed, locate, node_names

# A column counts as a combination of others when they leave less than this share of its variance.
COLLINEAR_VARIANCE_SHARE = 1e-12
# In such a combination, smaller coefficients (relative to the largest) are rounding.
_NEGLIGIBLE_COEFFICIENT = 1e-5
# Squares of larger values, or of smaller spreads, leave the range of floats.
_LARGEST_VALUE = 1e150


def read_samples(estimator: BaseEstimator, X: Any, *, reset: bool = True) -> tuple[Array, tuple[str, ...]]:
    """Finite samples as rows, and the columns' names. The array may share memory with `X`.

    With `reset`, this records `n_features_in_` and `feature_names_in_`; without, it checks them.
    """
    labelled = isinstance(X, pd.DataFrame)
    if labelled:
        node_names(X.columns, X.shape[1])
        _require_numeric(X)
    try:
        samples = validate_data(
            estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=1 + reset
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    names = node_names(X.columns if labelled else getattr(X, "columns", None), samples.shape[1])
    if not max(samples.max(), -samples.min()) < _LARGEST_VALUE:
        row, column = np.argwhere(~(np.abs(samples) < _LARGEST_VALUE))[0]
        value = "NaN" if np.isnan(samples[row, column]) else samples[row, column]
        label = f" (labelled {X.index[row]})" if labelled and str(X.index[row]) != str(row) else ""
        raise InputError(f"the data have {value} in row {row}{label}, column {column} ({names[column]!r})")
    if reset and len(samples) == len(names) and np.allclose(samples, samples.T, rtol=1e-6, atol=0):
        warnings.warn(
            "the samples form a symmetric matrix; for a covariance, use fit_covariance(S, n_samples=...), "
            "or --covariance on the command line",
            DataWarning,
            stacklevel=3,
        )
    return samples, names


def _require_numeric(frame: pd.DataFrame) -> None:
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        try:
            if column.dtype.kind == "M":
                raise TypeError("it holds dates")
            column.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"column {name!r} is not numeric ({error}); drop it or make it the index"
            ) from None


def record_names(estimator: BaseEstimator, names: Iterable[Any] | None, count: int) -> tuple[str, ...]:
    """For `fit_covariance`: the node names, recorded as `read_samples` records them."""
    nodes = node_names(names, count)
    estimator.n_features_in_ = count
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(nodes, dtype=object)
    return nodes


def square_by_name(name: str, matrix: Any, names: Sequence[str] | None = None) -> Array:
    """A square matrix as an array. A labelled frame is put in the order of `names`, or of its own columns."""
    if not isinstance(matrix, pd.DataFrame):
        return real_array(name, matrix)
    values = real_array(name, matrix)
    if len(values) != values.shape[1]:
        raise InputError(f"{name} must be square, not of shape {values.shape}")
    if isinstance(matrix.columns, pd.RangeIndex):
        return values
    own = node_names(matrix.columns, len(values))
    columns = list(range(len(own))) if names is None else locate(names, own, where=name)
    same_labels = sorted(map(fold, matrix.index)) == sorted(map(fold, own))
    rows = locate(own, node_names(matrix.index, len(own)), where=name) if same_labels else range(len(own))
    return values[np.ix_(list(rows), range(len(own)))][np.ix_(columns, columns)]


def read_sample_count(n_samples: Any) -> float:
    """How many samples a covariance came from; infinity means that it is exact."""
    count = real_array("n_samples", n_samples)
    if count.ndim != 0 or not count >= 2:
        raise InputError(
            f"n_samples must be at least 2, or np.inf for an exact covariance, not {n_samples!r}"
        )
    return float(count)


def centered(samples: Array) -> Array:
    """A copy with the column means removed. A constant column becomes exactly zero."""
    shifted = samples - samples[0]
    shifted -= shifted.mean(axis=0)
    return shifted


def require_variation(variances: Array, names: Sequence[str]) -> None:
    """Refuse columns that do not vary."""
    if flat := np.flatnonzero(~(variances > _LARGEST_VALUE**-2)).tolist():
        raise InputError(
            f"constant columns, which have no variance, cannot be nodes: {listed(names[i] for i in flat)}"
        )


def require_full_rank(covariance: Array, names: Sequence[str], n_samples: float = np.inf) -> None:
    """Refuse a singular or indefinite covariance, naming the columns that make it so."""
    require_variation(np.diag(covariance), names)
    deviation = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(deviation, deviation)
    _, pivots, rank, _ = lapack.dpstrf(correlation, tol=COLLINEAR_VARIANCE_SHARE)
    if rank == len(names):
        return
    if n_samples <= len(names):
        raise InputError(f"{len(names)} nodes need more than {len(names)} samples, not {n_samples:g}")
    basis, dependent = pivots[:rank] - 1, pivots[rank] - 1
    coefficients = np.linalg.solve(correlation[np.ix_(basis, basis)], correlation[basis, dependent])
    if correlation[dependent, basis] @ coefficients > 1 + np.sqrt(COLLINEAR_VARIANCE_SHARE):
        raise InputError(
            "the covariance is indefinite (it has a negative eigenvalue), so no data can have it"
        )
    involved = basis[np.abs(coefficients) > _NEGLIGIBLE_COEFFICIENT * np.abs(coefficients).max()]
    raise InputError(
        f"columns {listed(names[i] for i in sorted([*involved, dependent]))} are linearly dependent "
        "(one is a multiple or a combination of the others); drop one of them"
    )
