"""Edges too weak to prove one by one still show together, as scores of absent pairs that are too large.

BIC would drop nearly all of them, so edges are then made cheaper until the scores look like chance.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.special import chdtri

from cvxtopo.arrays import Array
from cvxtopo.problems.logdet import relative_to_diagonal

Point = TypeVar("Point")

# The scores' mean must exceed 1 by more than chance allows at this level, and by at least this much.
_FALSE_ALARM_RATE, _TOLERATED_MISFIT = 1e-3, 0.15
# Among more nodes, the few edges of a sparse graph cannot move the mean that far; only a wrong model can.
_MOST_NODES = 200
# Edges are then tested as if there were this many times the samples.
_LENIENCIES = 1.15 ** np.arange(1, 7)


def with_weak_edges(
    point: Point,
    n_samples: float,
    parts: Callable[[Point], tuple[Array, Array]],
    retested: Callable[[Point, float], Point],
) -> Point:
    """`point`, or a fit with more edges.

    `parts` gives a fit's C and the covariance that C should explain. `retested(point, count)` tests and
    refits its edges as if from `count` samples.
    """
    C, R = parts(point)
    if len(C) > _MOST_NODES or not (scores := _absent_scores(C, R, n_samples)).size:
        return point
    if scores.sum() <= max((1 + _TOLERATED_MISFIT) * scores.size, chdtri(scores.size, _FALSE_ALARM_RATE)):
        return point
    for leniency in _LENIENCIES:
        point = retested(point, leniency * n_samples)
        if np.sum(_absent_scores(*parts(point), n_samples) - 1) <= 0:
            break
    return point


def _absent_scores(C: Array, R: Array, n_samples: float) -> Array:
    """The squared z of each pair without an edge. Removing the means cost one sample."""
    return np.asarray((n_samples - 1) * relative_to_diagonal(C @ R @ C, C)[np.triu(C == 0)] ** 2)
