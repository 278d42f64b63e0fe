"""Log-determinants for a large sparse C, where dense factorisations would cost more than the solve."""

import numpy as np
from scipy import sparse

from cvxtopo.arrays import Array
from cvxtopo.problems.definite import logdet

# Below this order, or above this share of non-zeros, a dense Cholesky factorisation is quicker.
SMALLEST_ORDER = 600
LARGEST_DENSITY = 0.02
# A round of elimination with a smaller share of pivots saves less than it costs.
FEWEST_PIVOTS = 0.03
# Up to this ‖C W − I‖, the series below loses at most a tenth of the gap.
LARGEST_DEVIATION = 0.09


def as_sparse(C: Array) -> sparse.csr_array | None:
    """C in sparse form, or None if that would not pay."""
    size = len(C)
    if size < SMALLEST_ORDER or np.count_nonzero(present := C != 0) > LARGEST_DENSITY * C.size:
        return None
    flat = np.flatnonzero(present)
    starts = np.searchsorted(flat, size * np.arange(size + 1))
    return sparse.csr_array((C.take(flat), flat % size, starts), shape=C.shape)


def logdet_by_elimination(C: sparse.csr_array) -> float:
    """Eliminate nodes of low degree, many unconnected ones at a time, and factorise the dense rest."""
    total = 0.0
    while (size := C.shape[0]) > SMALLEST_ORDER and C.nnz < 2 * LARGEST_DENSITY * size**2:
        diagonal = C.diagonal()
        if not diagonal.min() > 0:
            return -np.inf
        # Irrational steps break ties without the long runs that a chain's own order would give.
        rank = np.diff(C.indptr) + np.arange(size) * 2**0.5 % 1
        pivots = rank == np.minimum.reduceat(rank[C.indices], C.indptr[:-1])
        if pivots.mean() < FEWEST_PIVOTS:
            break
        total += float(np.log(diagonal[pivots]).sum())
        rest = C[~pivots]
        links = rest[:, pivots]
        links.data /= np.sqrt(diagonal[pivots])[links.indices]
        C = rest[:, ~pivots] - links @ links.T
    return total + (logdet(C.toarray(), overwrite=True) if size else 0)


def logdet_near_inverse(W: Array, C: sparse.csr_array, logdet_C: float) -> float | None:
    """A lower bound on logdet W for a symmetric W near the inverse of C ≻ 0; None if it is not near.

    E = C W − I has real eigenvalues e whose squares sum to tr E², and log(1 + e) ≥ e − e² / (2 (1 − |e|)).
    """
    E = C @ W
    E.flat[:: len(E) + 1] -= 1
    squares = abs(float(np.einsum("ij,ji->", E, E)))
    if not squares < LARGEST_DEVIATION**2:
        return None
    return float(np.trace(E)) - squares / (2 * (1 - squares**0.5)) - logdet_C
