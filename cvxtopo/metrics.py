"""How far an estimated graph is from the truth. Diagonals never count as edges."""

import numpy as np
from numpy.typing import ArrayLike

from cvxtopo.arrays import Array, Mask, finite_array
from cvxtopo.errors import InputError


def nmse(estimate: ArrayLike, truth: ArrayLike) -> float:
    """‖estimate − truth‖² / ‖truth‖², in the Frobenius norm."""
    found, true = _pair(estimate, truth)
    if not true.any():
        raise InputError("NMSE is undefined when the true matrix is zero")
    return float(np.sum((found - true) ** 2) / np.sum(true**2))


def jaccard_error(estimate: ArrayLike, truth: ArrayLike) -> float:
    """One minus the share of all edges, found or true, that are both. Zero for two empty graphs."""
    found, true = _edge_sets(estimate, truth)
    return int(np.sum(found ^ true)) / max(int(np.sum(found | true)), 1)


def edge_f1(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The harmonic mean of the edges' precision and recall. A reversed edge is wrong."""
    found, true = _edge_sets(estimate, truth)
    return float(1 - np.sum(found ^ true) / max(found.sum() + true.sum(), 1))


def average_precision(scores: ArrayLike, truth: ArrayLike) -> float:
    """The area under the precision-recall steps when ordered pairs are ranked by `|scores|`."""
    from sklearn.metrics import average_precision_score

    found, true = _pair(scores, truth)
    pairs = ~np.eye(len(true), dtype=bool)
    return float(average_precision_score(true[pairs] != 0, np.abs(found[pairs])))


def _pair(estimate: ArrayLike, truth: ArrayLike) -> tuple[Array, Array]:
    found, true = finite_array("estimate", estimate, 2), finite_array("truth", truth, 2)
    if found.shape != true.shape or len(true) != true.shape[1]:
        raise InputError(f"estimate and truth must be square and alike, not {found.shape} and {true.shape}")
    return found, true


def _edge_sets(estimate: ArrayLike, truth: ArrayLike) -> tuple[Mask, Mask]:
    found, true = _pair(estimate, truth)
    pairs = ~np.eye(len(true), dtype=bool)
    return found[pairs] != 0, true[pairs] != 0
