"""Whether changing variances tell the inputs apart.

Inputs whose variances rise and fall together can be rotated into each other without changing any
covariance. The test is the same for all nodes or for a group: are their covariances proportional?
"""

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.special import chdtri

from cvxtopo.arrays import EPS, Array, Indices
from cvxtopo.directed.diagonalization import Diagonalizer

# The chance of taking proportional covariances for different ones, which would give a wrong graph.
FALSE_SEPARATION_RATE = 1e-4
_FACTOR_ITERATIONS = 5


def are_proportional(covariances: Array, counts: Array, dispersion: float = 1.0) -> bool:
    """A score test, which unlike the likelihood ratio also holds for segments shorter than N."""
    n_segments, n_nodes, _ = covariances.shape
    if n_segments == 1:
        return True
    freedom = counts - 1
    factors = np.ones(n_segments)
    for _ in range(_FACTOR_ITERATIONS):
        common = np.tensordot(freedom / factors, covariances, 1) / freedom.sum()
        inverse = np.linalg.inv(common)
        factors = np.maximum(np.tensordot(covariances, inverse, 2) / n_nodes, EPS)
    limit = dispersion * chdtri((n_segments - 1) * (n_nodes * (n_nodes + 1) / 2 - 1), FALSE_SEPARATION_RATE)
    statistic = 0.0
    for R, factor, count in zip(covariances, factors, freedom, strict=True):
        excess = inverse @ R / factor - np.eye(n_nodes)
        # Fitting the factor shrinks the excess, which the second term makes up for exactly.
        statistic += (count / 2 + 1 / n_nodes) * np.vdot(excess, excess.T)
        if statistic > limit:
            return False
    return True


def unseparated_groups(dense: Diagonalizer, counts: Array) -> list[Indices]:
    """The largest groups of rows of the dense fit whose variances do not differ significantly."""
    weights = counts / counts.sum()
    profiles = np.log(np.maximum(np.einsum("mii->im", dense.sources), EPS))
    profiles = (profiles - (profiles @ weights)[:, None]) * np.sqrt(weights)
    groups, pending = [], [to_tree(linkage(profiles, "ward"))]
    while pending:
        cluster = pending.pop()
        if cluster.is_leaf():
            continue
        rows = np.sort(cluster.pre_order())
        if _profiles_agree(profiles[rows], counts, dense.dispersion) and are_proportional(
            dense.sources[:, rows[:, None], rows], counts, dense.dispersion
        ):
            groups.append(rows)
        else:
            pending += [cluster.left, cluster.right]
    return groups


def _profiles_agree(profiles: Array, counts: Array, dispersion: float) -> bool:
    """A cheap screen: the diagonal's share of the statistic must not be far past the limit by itself."""
    size, n_segments = profiles.shape
    spread = counts.sum() / 2 * np.sum(np.minimum((profiles - profiles.mean(axis=0)) ** 2, 1 / n_segments))
    freedom = max(n_segments - 1, 1) * size * (size + 1) / 2
    return bool(spread <= 4 * dispersion * chdtri(freedom, FALSE_SEPARATION_RATE))
