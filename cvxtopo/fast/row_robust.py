"""The quickest solver of the l1 row."""

from cvxtopo.fast.row_simplex import descend
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.rows import RowRobust
from cvxtopo.threads import blas_threads_for


def solve(problem: RowRobust, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Solve to rounding by the simplex method. An iteration is a pivot, and the basis warms the next run."""
    basis = None if start is None else start.state
    with blas_threads_for(problem.size):
        x, y, basis, pivots = descend(problem.reduced, problem.reduced_start(start), basis, max_iter)
    return problem.candidate(x, y, n_iter=pivots, state=basis)
