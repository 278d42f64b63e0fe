"""Which pairs of inputs the data tell apart, and so which edges have a settled direction."""

import numpy as np
from scipy.special import chdtri

from cvxtopo.arrays import Array, Mask
from cvxtopo.directed.likelihood.criterion import Point
from cvxtopo.directed.likelihood.model import Model

_FALSE_SEPARATION_RATE = 1e-3
# A direction is settled if the reverse is at least 20 times less likely.
_SETTLED_CHI_SQUARE = 2 * np.log(20)


def separated_pairs(model: Model, point: Point) -> Mask:
    """The pairs whose variances or densities differ by more than sampling noise."""
    statistic, freedom = _separation_test(model, point)
    separated = statistic > chdtri(2 * freedom, _FALSE_SEPARATION_RATE)
    np.fill_diagonal(separated, False)
    return separated


def otherwise_separated(model: Model) -> Mask | None:
    """The inputs that the model tells from all others, if it has other means than the Gaussian fit."""
    if model.confounded:
        return np.asarray(separated_pairs(model, model.dense).sum(axis=1) == len(model.G) - 1)
    return None if model.shapes is None else model.shapes.separated


def changes_are_slight(model: Model) -> bool:
    """Whether, for a typical pair of inputs, a ratio of variances per segment is not worth BIC's price."""
    statistic, freedom = _separation_test(model, model.dense)
    return bool(np.median(statistic[np.triu_indices_from(statistic, 1)]) < freedom * np.log(model.n_samples))


def settled_directions(
    model: Model, point: Point, known: Array, z_squared: Array, reverse_tests: Array
) -> Mask:
    """For each edge, whether turning it round would fit clearly worse, by the evidence of its own pair.

    Of an edge's squared z-score, the share that tells the directions apart is the pair's separation.
    `reverse_tests[j, i]` is the chi-square for adding the reverse of edge [i, j].
    """
    statistic, freedom = _separation_test(model, point)
    beyond_noise = 1 - (freedom + 2 * np.sqrt(2 * freedom)) / np.maximum(statistic, 1e-100)
    own = np.sqrt(z_squared * point.separation * np.maximum(beyond_noise, 0))
    reverse = np.sqrt(reverse_tests.T)
    lead = np.maximum(own - reverse, 0) ** 2 - reverse**2
    both_ways = (point.H.T != 0) & (beyond_noise > 0) & (own**2 > _SETTLED_CHI_SQUARE)
    return (lead > _SETTLED_CHI_SQUARE) | both_ways | ~np.isnan(known.T)


def _separation_test(model: Model, point: Point) -> tuple[Array, int]:
    """A statistic that is chi-square for two inputs that look alike, and its degrees of freedom."""
    excess = np.sqrt(point.own * point.own.T) - np.abs(point.coupling)
    inflation = np.maximum(model.inflation, model.inflation.T)
    return model.n_samples * excess / (2 * inflation), max(len(model.segments.lengths) - 1, 1)
