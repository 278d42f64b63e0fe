"""Heavy tails. A few large values then decide Pearson's correlation, and tests on it find false edges.

Normal scores, the Gaussian quantiles of each column's ranks, undo skew and outliers. Where columns
are large in the same rows, even their correlations vary more than Gaussian ones, as if from fewer samples.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from cvxtopo.arrays import Array
from cvxtopo.errors import InputError
from cvxtopo.samples import centered
from cvxtopo.undirected.covariance import Observations, covariance_of

# A smaller mean excess kurtosis does no harm, and one within so many standard errors may be chance.
_HARMLESS_EXCESS, _STANDARD_ERRORS = 0.5, 5
# One column alone must exceed this excess, plus that of a single value as far out as chance can put it.
_LONE_EXCESS, _FARTHEST_GAUSSIAN_VALUE = 3, 6


def with_light_tails(data: Observations) -> Observations:
    """Standardised `data` as they are, or with normal scores for values if their tails are heavy."""
    if data.samples is None or data.scale is None or not _has_heavy_tails(data.samples, data.S):
        return data
    from scipy.stats import rankdata

    scores = np.empty_like(data.samples)
    for column, values in enumerate(data.samples.T):
        scores[:, column] = ndtri(rankdata(values) / (len(values) + 1))
    scores /= scores.std(axis=0)
    R = covariance_of(scores)
    count = len(scores) / _variance_inflation(scores, R)
    scores *= data.scale
    scored = replace(data, S=R, samples=scores, n_samples=max(count, 3), scored=True)
    try:
        scored.require_distinct_columns()
    except InputError:  # columns with the same order have the same scores
        return data
    return scored


def _standardized_squares(samples: Array) -> Array:
    squares = centered(samples)
    squares *= squares
    squares /= squares.mean(axis=0)
    return squares


def _has_heavy_tails(samples: Array, R: Array) -> bool:
    squares, n_rows = _standardized_squares(samples), len(samples)
    excess = np.einsum("ij,ij->j", squares, squares) / n_rows - 3
    standard_error = np.sqrt(24 * np.einsum("ij,ij,ij,ij->", R, R, R, R) / (R.size * n_rows))
    return bool(
        excess.mean() > max(_HARMLESS_EXCESS, _STANDARD_ERRORS * standard_error)
        or excess.max() > _LONE_EXCESS + _FARTHEST_GAUSSIAN_VALUE**4 / n_rows
    )


def _variance_inflation(samples: Array, R: Array) -> float:
    """The mean of `x² y²` over pairs of columns, relative to the Gaussian `1 + 2 r²`; at least 1."""
    squares, size = _standardized_squares(samples), len(R)
    products = (np.sum(squares.sum(axis=1) ** 2) - np.vdot(squares, squares)) / len(samples)
    gaussian = size * (size - 1) + 2 * (np.vdot(R, R) - size)
    return max(float(products / gaussian), 1.0) if size > 1 else 1.0
