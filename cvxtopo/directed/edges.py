"""Step S4 of the paper: which entries of a dense estimate count as edges."""

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.directed.segments import Segments

# Not knowing the directions costs accuracy: errors are this many times those of a plain regression.
_ERROR_INFLATION = 1.5


def keep_edges(H: Array, segments: Segments, threshold: float | None) -> Array:
    """A = I − H without the entries whose magnitude is at most `threshold`.

    None gives each entry a threshold of its own: √log(samples) standard errors, the price that BIC puts
    on an edge. It is free of units and falls with more data, to about 1e-5 for exact covariances.
    """
    A = np.eye(len(H)) - H
    if threshold is not None:
        return np.where(np.abs(A) > threshold, A, 0.0)
    total, pooled = segments.counts.sum(), segments.pooled
    input_variances = np.einsum("ij,ij->i", H @ pooled, H)
    regression_variances = np.outer(input_variances, np.diag(np.linalg.inv(pooled))) / total
    return np.where(A**2 > np.log(total) * _ERROR_INFLATION**2 * regression_variances, A, 0.0)


def describe_threshold(threshold: float | None) -> str:
    """A line for `summary()`."""
    if threshold is None:
        return "Edges: weights that stand out from sampling noise (threshold=0 keeps all)."
    return f"Edges: weights above {threshold:g} in magnitude."
