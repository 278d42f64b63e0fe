"""The covariance that an undirected estimator fits: Pearson's, or one estimated from ranks."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices
from cvxtopo.errors import InputError
from cvxtopo.problems.definite import cholesky, eigh, from_spectrum, unit_diagonal
from cvxtopo.samples import centered, require_full_rank

RANK_CORRELATIONS = ("spearman", "kendall")
CORRELATIONS = ("auto", "pearson", *RANK_CORRELATIONS)
# Up to this many rows, multiplying the signs of all differences beats sorting each pair of columns.
_MOST_ROWS_FOR_SIGN_PRODUCTS = 2000
# A singular correlation has eigenvalues this far below zero from rounding alone.
_ROUNDED_EIGENVALUE = 1e-9


@dataclass(frozen=True, eq=False)
class Observations:
    """A covariance with its origin. `samples` is None when the caller gave only the covariance."""

    S: Array
    n_samples: float
    names: tuple[str, ...]
    samples: Array | None = None
    correlation: str = "pearson"
    scale: Array | None = None
    """What the columns were divided by; None while they are in the caller's units."""
    scored: bool = False
    """Whether normal scores stand in for the values. `n_samples` is then what the rows are worth."""

    def standardized(self) -> Self:
        """The same data with unit variances."""
        scale = np.sqrt(np.diag(self.S))
        return replace(self, S=self.S / np.outer(scale, scale), scale=scale)

    @property
    def description(self) -> str:
        if np.isinf(self.n_samples):
            return "Fitted to an exact covariance."
        fitted = f"Fitted to {self.n_samples if self.samples is None else len(self.samples):.0f} samples"
        if self.scored:
            return f"{fitted}. Their tails are heavy, so the correlations are those of their normal scores."
        if self.correlation in RANK_CORRELATIONS:
            return f"{fitted}, through {self.correlation.title()}'s rank correlation."
        return f"{fitted}."

    def require_distinct_columns(self) -> None:
        """Refuse columns whose dependence makes an unpenalised edge infinitely strong."""
        if self.n_samples > len(self.S):
            require_full_rank(self.S, self.names)
        else:
            self.require_no_copies()

    def require_no_copies(self) -> None:
        """Refuse a column that is a multiple of another."""
        if self.n_samples <= 2:
            raise InputError(
                "with two samples every pair of columns is perfectly correlated; give at least 3"
            )
        overlap = np.abs(np.triu(unit_diagonal(self.S), 1))
        pair = np.unique(np.unravel_index(overlap.argmax(), overlap.shape))
        require_full_rank(self.S[np.ix_(pair, pair)], [self.names[i] for i in pair])

    def covariance_of_rows(self, rows: Indices) -> Array:
        """`S` as it would be from these rows alone, in the same units."""
        assert self.samples is not None
        S = covariance_of(self.samples[rows], self.correlation)
        # A rare value can be missing from the rows, and a variance of zero has no precision.
        flat = np.flatnonzero(np.diag(S) == 0)
        if self.scale is not None:
            S /= np.outer(self.scale, self.scale)
        S[flat, flat] = self.S[flat, flat]
        return S


def covariance_of(samples: Array, correlation: str = "pearson") -> Array:
    """The sample covariance, or the correlation of the Gaussian variables that ranks point to.

    A constant column gets a row and a column of zeros.
    """
    if correlation not in CORRELATIONS:
        raise InputError(f"correlation must be one of {', '.join(CORRELATIONS)}, not {correlation!r}")
    if correlation not in RANK_CORRELATIONS:
        return _scatter(samples)
    varies = np.ptp(samples, axis=0) > 0
    R = np.zeros((len(varies), len(varies)))
    if varies.any():
        estimate = _from_spearman if correlation == "spearman" else _from_kendall
        R[np.ix_(varies, varies)] = repaired(estimate(samples[:, varies]))
    return R


def repaired(R: Array) -> Array:
    """The correlation `R` itself, unless it is indefinite, as one from ranks or from pairs of rows can be.

    Its most negative eigenvalue then shows the size of its errors, and none is left below that size.
    """
    if cholesky(R + _ROUNDED_EIGENVALUE * np.eye(len(R))) is not None:
        return R
    eigenvalues, vectors = eigh(R)
    return unit_diagonal(from_spectrum(np.maximum(eigenvalues, -eigenvalues[0]), vectors))


def _scatter(samples: Array) -> Array:
    deviations = centered(samples)
    return deviations.T @ deviations / len(samples)


def _from_spearman(samples: Array) -> Array:
    from scipy.stats import rankdata

    ranks = np.column_stack([rankdata(column) for column in samples.T])
    return 2 * np.sin(np.pi / 6 * unit_diagonal(_scatter(ranks)))


def _from_kendall(samples: Array) -> Array:
    from scipy.stats import kendalltau

    n_rows, n_columns = samples.shape
    tau = np.zeros((n_columns, n_columns))
    if n_rows <= _MOST_ROWS_FOR_SIGN_PRODUCTS:
        for row in progress.track(range(1, n_rows), "Kendall's tau", n_rows - 1):
            signs = np.sign(samples[:row] - samples[row])
            tau += signs.T @ signs
    else:
        pairs = combinations(range(n_columns), 2)
        for i, j in progress.track(pairs, "Kendall's tau", n_columns * (n_columns - 1) // 2):
            tau[i, j] = tau[j, i] = kendalltau(samples[:, i], samples[:, j]).statistic
        np.fill_diagonal(tau, 1)
    return np.sin(np.pi / 2 * unit_diagonal(tau))
