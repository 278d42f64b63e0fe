"""Symmetric matrices through LAPACK directly: on small ones the usual wrappers cost more than the work.

LAPACK reads columns, so it is handed transposes, which need no reordering.
"""

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import Array


def cholesky(matrix: Array) -> Array | None:
    """The lower Cholesky factor, or None if `matrix` is not positive definite."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    return None if failed or not np.isfinite(factor[-1, -1]) else factor


def logdet(matrix: Array, *, overwrite: bool = False) -> float:
    """The log-determinant, or −inf if `matrix` is not positive definite."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=overwrite)
    return (
        -np.inf if failed or not np.isfinite(factor[-1, -1]) else 2 * float(np.log(factor.diagonal()).sum())
    )


def inverse(matrix: Array) -> Array | None:
    """The exactly symmetric inverse, or None if `matrix` is not positive definite."""
    factor = cholesky(matrix)
    if factor is None:
        return None
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and eigenvectors as columns."""
    values, vectors, failed = lapack.dsyevd(matrix.T, lower=True)
    if failed:  # divide and conquer can fail on clustered eigenvalues, where the slower QR method does not
        values, vectors, failed = lapack.dsyev(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values, vectors


def smallest_eigenvalue(matrix: Array) -> float:
    """The smallest eigenvalue of a symmetric matrix."""
    return float(lapack.dsyevd(matrix.T, compute_v=False, lower=True)[0][0])


def from_spectrum(values: Array, vectors: Array) -> Array:
    """The exactly symmetric matrix with these eigenvectors and the positive part of these eigenvalues."""
    kept = values > 0
    root = vectors[:, kept] * np.sqrt(values[kept])
    return root @ root.T


def range_basis(matrix: Array, negligible: float) -> Array:
    """Orthonormal columns that span a positive semidefinite matrix, up to `negligible` pivots."""
    if not matrix.diagonal().max() > negligible:
        return np.empty((len(matrix), 0))
    factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=negligible, lower=True)
    return np.linalg.qr(np.tril(factor[:, :rank])[np.argsort(order)])[0]


def unit_diagonal(matrix: Array) -> Array:
    """`matrix` with rows and columns scaled to a diagonal of ±1. Zeros on the diagonal stay."""
    deviation = np.sqrt(np.abs(matrix.diagonal()))
    deviation[deviation == 0] = 1
    return matrix / np.outer(deviation, deviation)
