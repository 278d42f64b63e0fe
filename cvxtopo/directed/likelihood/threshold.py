"""How significant an edge must be, learnt from the z-scores of all pairs (empirical Bayes).

A fixed level is wrong at both ends: among a million pairs it admits thousands of false edges, and
among twenty it loses weak true ones. The mix of true effects is estimated by maximum likelihood,
and an edge is kept when its expected true effect is at least half of the observed one, which is
when keeping it lowers the expected squared error.
"""

import numpy as np

from cvxtopo.arrays import Array

# True effects, in standard errors. One below 2 cannot be told from none.
_EFFECTS = np.array([0.0, *range(2, 11)])
_SCORES = np.arange(0.025, 10.05, 0.05)
# Imagined edges of each size, so that a gap in a small sample is not taken for certain.
_PRIOR_EDGES = np.where(_EFFECTS > 0, 0.2, 1.0)
_EM_STEPS = 100
# However dense the graph, an edge must pass the 0.5% level: a few pairs say little about the mix.
_LEAST_CHI_SQUARE = 7.88


def universal_threshold(n_pairs: int) -> float:
    """A chi-square that about none of `n_pairs` absent edges reaches."""
    return max(2 * float(np.log(n_pairs + 1)), _LEAST_CHI_SQUARE)


def learnt_threshold(chi_squares: Array) -> float:
    """The least chi-square worth keeping, given those of all present and absent edges."""
    bins = np.searchsorted((_SCORES[1:] + _SCORES[:-1]) / 2, np.sqrt(chi_squares))
    counts = np.bincount(bins, minlength=len(_SCORES))
    same_sign, other_sign = (np.exp(-((_SCORES[:, None] + side * _EFFECTS) ** 2) / 2) for side in (-1, 1))
    density = same_sign + other_sign
    mix = np.where(_EFFECTS > 0, 1e-3, 1.0)
    for _ in range(_EM_STEPS):
        mix = mix * ((counts / (density @ mix)) @ density) + _PRIOR_EDGES
    expected = (same_sign - other_sign) @ (mix * _EFFECTS) / (density @ mix)
    return max(float(_SCORES[expected < _SCORES / 2].max(initial=0)) ** 2, _LEAST_CHI_SQUARE)
