"""The cheapest way to write a given L as `W T⁻¹ Wᵀ`.

Every term of F but the group penalty sees W only through L, so W can rotate almost freely, and plain
CCP spends most of its steps turning it. The best rotation can be had directly. Write each column's
norm as `‖w‖ = min over η of (‖w‖²/η + η)/2`. With `H = diag(η)`, and ν and P the eigenvalues and
eigenvectors of `√H T⁻¹ √H`, the matrix `Z = W H^(−1/2) P √ν` has `L = Z Zᵀ`, and

    Σ_j ‖W[:, j]‖ = min over η of ( Σ_i ‖Z[:, i]‖² / ν_i + Σ_j η_j ) / 2.

The best Z has orthogonal columns, with L's largest eigenvalue beside the largest ν. What is left is
a small problem in η, whose non-zeros are the selected latent nodes.
"""

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import EPS, Array, Indices
from cvxtopo.problems.definite import eigh
from cvxtopo.problems.dilat import column_norms

_MOST_REWEIGHTINGS = 200
# Reweighting stops when no norm changes by more than this share of the largest.
_SETTLED = 1e-4
_DEAD_SHARE = 1e-9


def frame(norms: Array, theta2_inverse: Array) -> tuple[Array, Array, Array]:
    """For these η: ν in ascending order, and the matrices that take W to Z and back."""
    root = np.sqrt(np.maximum(norms, EPS * norms.max()))
    values, vectors = eigh(theta2_inverse * root * root[:, None])
    values = np.maximum(values, EPS * values[-1])
    spread = np.sqrt(values)
    return values, vectors * spread / root[:, None], (vectors / spread).T * root


def principal_axes(Z: Array) -> Array:
    """The rotation that makes the columns of Z orthogonal and growing."""
    return eigh(Z.T @ Z)[1]


def cheapest_factor(Z: Array, theta2_inverse: Array, norms: Array | None = None) -> Array:
    """A W with `W T⁻¹ Wᵀ = Z Zᵀ` and a small group norm. Z has orthogonal, non-zero columns, growing.

    The search starts from the given column norms, if any, and from a greedy choice of nodes.
    """
    spectrum = column_norms(Z) ** 2
    starts = [_greedy_norms(spectrum, theta2_inverse)]
    if norms is not None:
        starts.insert(0, norms)
    norms = min((_reweighted(start, spectrum, theta2_inverse) for start in starts), key=np.sum)
    nodes = np.flatnonzero(norms)
    W = np.zeros((len(Z), len(norms)))
    to_w = frame(norms[nodes], theta2_inverse[np.ix_(nodes, nodes)])[2][-len(spectrum) :]
    # Each factor's sign is free. This choice favours positive partial correlations, in any order of nodes.
    signs = np.where((Z**3).sum(axis=0) * (to_w**3).sum(axis=1) > 0, -1, 1)
    W[:, nodes] = Z * signs @ to_w
    return W


def _greedy_norms(spectrum: Array, theta2_inverse: Array) -> Array:
    """Each eigenvalue of L, largest first, takes the node of most variance given the earlier ones."""
    factor, pivots, _, _ = lapack.dpstrf(theta2_inverse, tol=0)
    count = len(spectrum)
    norms = np.zeros(len(theta2_inverse))
    norms[pivots[:count] - 1] = np.sqrt(spectrum[::-1]) / factor.diagonal()[:count]
    return norms


def _reweighted(norms: Array, spectrum: Array, theta2_inverse: Array) -> Array:
    """Alternate the best rotation for η with the best η for the rotation, which is the column norms."""
    nodes: Indices = np.flatnonzero(norms)
    current, block = norms[nodes], theta2_inverse[np.ix_(nodes, nodes)]
    for _ in range(_MOST_REWEIGHTINGS):
        before, current = current, np.sqrt(spectrum @ frame(current, block)[2][-len(spectrum) :] ** 2)
        if np.abs(current - before).max() <= _SETTLED * current.max():
            break
        alive = current > _DEAD_SHARE * current.max()
        if len(spectrum) <= alive.sum() < len(nodes):
            nodes, current, block = nodes[alive], current[alive], block[np.ix_(alive, alive)]
    result = np.zeros(len(norms))
    result[nodes] = current
    return result
