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
    gram = _gram(R, H)
    if (factor := _factor(gram)) is None:
        return None
    H, n_segments, stacked = H.copy(), len(R), R.reshape(-1, len(H))
    upper = np.triu(lapack.dpotri(factor)[0])
    inverse = np.asfortranarray(upper + np.triu(upper, 1).T)
    mixed = (H @ R).transpose(1, 0, 2)
    identity = np.eye(n_segments)
    signs = np.diag(np.repeat([-1.0, 1.0], n_segments))
    for row in rows:
        old, fixed = mixed[row], np.flatnonzero(~free[row])
        solved = np.hstack([inverse @ old.T, inverse[:, fixed]])
        system = np.vstack([old @ solved, solved[fixed]])
        system[:n_segments, :n_segments] -= identity
        *_, weights, singular = lapack.dgesv(system, np.append(np.zeros(n_segments), H[row, fixed]))
        if singular:
            return None
        H[row] = np.where(free[row], solved @ weights, H[row])
        new = (stacked @ H[row]).reshape(n_segments, -1)
        both = np.hstack([solved[:, :n_segments], inverse @ new.T])
        *_, update, singular = lapack.dgesv(signs + np.vstack([old, new]) @ both, both.T)
        if singular:
            return None
        inverse = blas.dgemm(-1.0, both, update, 1.0, inverse, overwrite_c=True)
    return H if _factor(_gram(R, H)) is not None else None


def lasso_sweep(R: Array, H: Array, free: Mask, rows: Iterable[int], lam: float) -> Array | None:
    """Solve (22) for each of `rows` in turn, warm-started; None if G is too ill-conditioned."""
    from cvxtopo.fast.row_gram_lasso import lasso_row

    gram = _gram(R, H)
    if _factor(gram) is None:
        return None
    H, stacked = H.copy(), R.reshape(-1, len(H))
    mixed = (H @ R).transpose(1, 0, 2)
    for row in rows:
        _add_outer(gram, -1.0, mixed[row])
        lasso_row(gram, free[row], lam, H[row])
        _add_outer(gram, 1.0, (stacked @ H[row]).reshape(len(R), -1))
    return H


def _gram(R: Array, H: Array) -> Array:
    stacked = (H @ R).reshape(-1, len(H))
    return stacked.T @ stacked


def _add_outer(gram: Array, sign: float, rows: Array) -> None:
    blas.dgemm(sign, rows, rows, 1.0, gram.T, trans_a=True, overwrite_c=True)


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
