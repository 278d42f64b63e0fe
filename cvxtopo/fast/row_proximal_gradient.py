"""Equation (24): proximal gradient for the lasso row, with Nesterov's momentum."""

import numpy as np

from cvxtopo.arrays import soft_threshold
from cvxtopo.fast.row_active_set import finish
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.rows import RowLasso

# Iterations after which the finish is the quicker way: the rate suffers from cond(W).
PATIENCE = 5000


def solve(problem: RowLasso, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Iterate until a step is below `tol` beside x, then make the answer exact on its support."""
    row, x = problem.reduced, problem.reduced_start(start)
    if row.size == 0:
        return problem.candidate(x)
    A, e = row.compressed
    lipschitz = np.linalg.norm(A, 2) ** 2  # the largest eigenvalue of AᵀA; the paper prints the smallest
    ahead, momentum, n_iter, settled = x, 0, 0, False
    limit = min(max_iter or PATIENCE, PATIENCE)
    while n_iter < limit and not settled:
        gradient = (A @ ahead + e) @ A
        x, previous = soft_threshold(ahead - gradient / lipschitz, row.weights / lipschitz), x
        step = x - ahead
        settled = bool(step @ step <= tol**2 * (x @ x))
        momentum = momentum + 1 if step @ (x - previous) > 0 else 0  # restart when it points uphill
        ahead = x + momentum / (momentum + 3) * (x - previous)
        n_iter += 1
    x, y = finish(row, x) if settled or limit == PATIENCE else (x, None)
    return problem.candidate(x, y, n_iter=n_iter)
