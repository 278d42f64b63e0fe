"""Whole sweeps over the rows of H for the squared criteria, without ever forming W_n.

Row n's Gram matrix is G − UᵀU, where G = Σ_m R_m HᵀH R_m is common to all rows and the M rows of U
are R_m h_n. Replacing h_n therefore changes G by rank 2M.
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import blas, lapack

from cvxtopo.arrays import Array, Mask

# A Gram matrix squares the condition of W. Past this, fewer than eight digits of a row would be right.
LARGEST_CONDITION = 1e8


def least_squares_sweep(R: Array, H: Array, free: Mask, rows: Iterable[int]) -> Array | None:
    """Solve (16) for each of `rows` in turn, in O(MN²) a row; None if G is too ill-conditioned.

    With E the unit vectors of the fixed entries, the minimiser is h = G⁻¹(Uᵀa + Eμ) with a = Uh, which
    is a small system in a and μ. The inverse of G follows the changes by the Woodbury identity.
    """
    mixed = H @ R
    gram = _gram(mixed)
    if (factor := _factor(gram)) is None:
        return None
    H, n_segments, stacked = H.copy(), len(R), R.reshape(-1, len(H))
    upper = np.triu(lapack.dpotri(factor)[0])
    inverse = np.ascontiguousarray(upper + np.triu(upper, 1).T)
    identity, zeros = np.eye(n_segments), np.zeros(n_segments)
    signs = np.diag(np.repeat([-1.0, 1.0], n_segments))
    for row in rows:
        old, (fixed,) = mixed[:, row], (~free[row]).nonzero()
        solved = np.concatenate([old @ inverse, inverse[fixed]])
        system = np.concatenate([solved @ old.T, solved[:, fixed]], axis=1)
        system[:n_segments, :n_segments] -= identity
        *_, weights, singular = lapack.dgesv(system, np.concatenate([zeros, H[row, fixed]]))
        np.copyto(H[row], weights @ solved, where=free[row])
        new = (stacked @ H[row]).reshape(n_segments, -1)
        both = np.concatenate([solved[:n_segments], new @ inverse])
        pivoted, pivots, lost = lapack.dgetrf(signs + np.concatenate([old, new]) @ both.T)
        if singular or lost:
            return None
        _add_product(inverse, -1.0, both, lapack.dgetri(pivoted, pivots)[0] @ both)
        mixed[:, row] = new
    return None if _factor(_gram(mixed)) is None else H


def lasso_sweep(R: Array, H: Array, free: Mask, rows: Iterable[int], lam: float) -> Array | None:
    """Solve (22) for each of `rows` in turn, warm-started; None if G is too ill-conditioned."""
    from cvxtopo.fast.row_gram_lasso import lasso_row

    mixed = H @ R
    gram = _gram(mixed)
    if _factor(gram) is None:
        return None
    H, stacked = H.copy(), R.reshape(-1, len(H))
    for row in rows:
        _add_product(gram, -1.0, mixed[:, row], mixed[:, row])
        lasso_row(gram, free[row], lam, H[row])
        new = (stacked @ H[row]).reshape(len(R), -1)
        _add_product(gram, 1.0, new, new)
    return H


def _gram(mixed: Array) -> Array:
    stacked = mixed.reshape(-1, mixed.shape[2])
    return stacked.T @ stacked


def _add_product(matrix: Array, sign: float, left: Array, right: Array) -> None:
    """`matrix += sign * left.T @ right` in place, for a matrix in C order."""
    blas.dgemm(sign, right.T, left.T, 1.0, matrix.T, trans_b=True, overwrite_c=True)


def _factor(gram: Array) -> Array | None:
    """The upper Cholesky factor, if the matrix is well-conditioned once its diagonal is scaled to 1."""
    scale = np.sqrt(np.diag(gram))
    if not (np.isfinite(scale).all() and scale.all()):
        return None
    scaled = gram / np.outer(scale, scale)
    factor, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(factor, np.linalg.norm(scaled, 1))[0] * LARGEST_CONDITION < 1:
        return None
    return factor * scale
