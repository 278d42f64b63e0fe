"""Tests and standard errors of single edges, from the curvature of a criterion."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.likelihood.criterion import Point, by_row, inverse_of

# The curvature among this many entries takes 128 MB. Larger sets are split by rows, and the parts
# treated as independent, which only overlooks that an edge and its reverse compete.
LARGEST_BLOCK = 4000
# An absent entry of which the row's edges explain all but this share is a copy of them.
_LEAST_NEW_CURVATURE = 1e-9


def row_tests(point: Point, free: Mask) -> Array:
    """Per sample, the chi-square for dropping each `free` entry or adding any other, other rows held."""
    remaining, scores = point.entry_curvature.copy(), point.gradient.copy()
    rows, columns = np.nonzero(free)
    variances = np.empty(len(rows))
    for row, places in by_row(rows):
        inside = columns[places]
        curvature = point.row_curvature(row, inside)
        covariance = inverse_of(curvature[:, inside])
        slopes = covariance @ curvature
        remaining[row] -= np.einsum("kn,kn->n", slopes, curvature)
        scores[row] -= scores[row, inside] @ slopes
        variances[places] = covariance.diagonal()
    possible = remaining > _LEAST_NEW_CURVATURE * np.abs(point.entry_curvature)
    tests = scores**2 / np.where(possible, remaining, np.inf)
    tests[rows, columns] = point.H[rows, columns] ** 2 / np.maximum(variances, np.finfo(float).tiny ** 0.5)
    return tests


def blocks(entries: Mask) -> Iterator[tuple[Indices, Indices]]:
    """The rows and columns of `entries`, in as few even runs of whole rows as `LARGEST_BLOCK` allows."""
    rows, columns = np.nonzero(entries)
    n_blocks = -(-len(rows) // LARGEST_BLOCK)
    block_of_row = (np.cumsum(entries.sum(axis=1)) - 1) * n_blocks // max(len(rows), 1)
    for block in np.unique(block_of_row[rows]):
        inside = block_of_row[rows] == block
        yield rows[inside], columns[inside]


def edge_variances(point: Point, free: Mask) -> Array:
    """The variance of each `free` entry times the number of samples; infinite if it is not determined."""
    variances = np.zeros(free.shape)
    for rows, columns in blocks(free):
        curvature = point.curvature(rows, columns)
        factor, failed = lapack.dpotrf(curvature.T, lower=True)
        if failed:
            eigenvalues, vectors = np.linalg.eigh(curvature)
            variances[rows, columns] = vectors**2 @ (1 / np.maximum(np.abs(eigenvalues), 1e-12))
        else:
            inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            variances[rows, columns] = np.einsum("ij,ij->j", inverse, inverse)
    return variances
