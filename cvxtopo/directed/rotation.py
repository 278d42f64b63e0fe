"""Whether anchors stop a group of inputs from rotating into each other.

With the rows of H scaled to unit input variance, a small rotation adds Σ_l K[i, l] h_l to row i,
for a skew-symmetric K. Each known entry of row i is one linear condition on row i of K.
"""

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import Array, Indices

# Conditions weaker than this, on rows of unit length, are rounding.
_RANK_TOLERANCE = 1e-6
# The joint test has one unknown per pair of nodes. Larger groups count as free, which errs safely.
_LARGEST_JOINT_TEST = 100


def free_to_rotate(group: Indices, H: Array, known: Array, pooled: Array) -> Indices:
    """The nodes of `group` whose rows the known entries do not hold in place."""
    rows = H[group] / np.sqrt(np.sum(H[group] @ pooled * H[group], axis=1))[:, None]
    rows /= np.abs(rows).max()
    conditions = []
    for node in group:
        sources = np.flatnonzero(~np.isnan(known[node]) & (np.arange(len(H)) != node))
        conditions.append(rows[:, sources] + rows[:, [node]] * known[node, sources])
    # A row held by its own anchors drops out, which in turn holds the rows with fewer anchors.
    free = list(range(len(group)))
    for member in sorted(free, key=lambda member: -conditions[member].shape[1]):
        others = [other for other in free if other != member]
        own = conditions[member][others]
        if not others or (own.shape[1] >= len(others) == np.linalg.matrix_rank(own, tol=_RANK_TOLERANCE)):
            free = others
    return group[:0] if _held_jointly([conditions[member][free] for member in free]) else group[free]


def _held_jointly(conditions: list[Array]) -> bool:
    size = len(conditions)
    n_pairs = size * (size - 1) // 2
    if n_pairs == 0:
        return True
    if size > _LARGEST_JOINT_TEST or sum(own.shape[1] for own in conditions) < n_pairs:
        return False
    pair = np.zeros((size, size), dtype=np.intp)
    pair[np.triu_indices(size, 1)] = np.arange(n_pairs)
    pair += pair.T
    gram = np.zeros((n_pairs, n_pairs))
    for member, own in enumerate(conditions):
        others = np.delete(np.arange(size), member)
        signed = own[others] * np.sign(others - member)[:, None]
        gram[np.ix_(pair[member, others], pair[member, others])] += signed @ signed.T
    return bool(lapack.dpstrf(gram, tol=_RANK_TOLERANCE**2)[2] == n_pairs)
