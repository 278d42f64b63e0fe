"""Step S4 of the paper: which entries of a dense estimate count as edges."""

import numpy as np

from cvxtopo.arrays import Array, non_negative
from cvxtopo.directed.segments import Segments

# Not knowing the directions costs accuracy: errors are this many times those of a plain regression.
_ERROR_INFLATION = 1.5


def keep_edges(H: Array, segments: Segments, threshold: float | None, noise: Array | None = None) -> Array:
    """A = I − H without the entries whose magnitude is at most `threshold`.

    None gives each entry a threshold of its own: √log(samples) standard errors, the price that BIC puts
    on an edge. It is free of units and falls with more data, to about 1e-5 for exact covariances.
    `noise` is the unexplained variance of each node, if less than that of its whole input.
    """
    A = np.eye(len(H)) - H
    if threshold is not None:
        return np.where(np.abs(A) > non_negative("threshold", threshold), A, 0.0)
    total, pooled = segments.counts.sum(), segments.pooled
    noise = np.einsum("ij,ij->i", H @ pooled, H) if noise is None else noise
    errors = _ERROR_INFLATION * np.sqrt(np.abs(np.outer(noise, np.diag(np.linalg.inv(pooled)))) / total)
    return np.where(np.abs(A) > np.sqrt(np.log(total)) * errors, A, 0.0)


def describe_threshold(threshold: float | None) -> str:
    """A line for `summary()`."""
    if threshold is None:
        return "Edges: weights that stand out from sampling noise (threshold=0 keeps all)."
    return f"Edges: weights above {threshold:g} in magnitude."
