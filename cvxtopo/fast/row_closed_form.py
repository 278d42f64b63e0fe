"""Equation (20): the least-squares row by a pseudo-inverse."""

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.row_reduced import ReducedRow, truncated_svd
from cvxtopo.problems.rows import RowLeastSquares


def solve(
    problem: RowLeastSquares, *, tol: float, start: Candidate | None, max_iter: int | None
) -> Candidate:
    """Solve to rounding in one step."""
    return problem.candidate(least_squares(problem.reduced), n_iter=1)


def least_squares(row: ReducedRow) -> Array:
    """x = −A†e. Among several minimisers it is the shortest on unit columns, so units do not matter."""
    if row.size == 0:
        return np.zeros(0)
    A, e = row.compressed
    U, s, Vt = truncated_svd(A)
    return -Vt.T @ (U.T @ e / s)
