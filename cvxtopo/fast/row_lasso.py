"""The quickest solver of the lasso row."""

import numpy as np

from cvxtopo.fast.row_active_set import finish
from cvxtopo.fast.row_gram_lasso import ROUNDS, lasso_row
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.rows import RowLasso

# The Gram matrix is trusted where the optimality conditions on W itself hold to this share of each weight.
TRUSTED = 1e-11


def solve(problem: RowLasso, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Solve to rounding: on the Gram matrix, and then on W itself if the Gram matrix lost digits."""
    row = problem.reduced
    x = problem.reduced_start(start)
    if not row.weights.any():
        return problem.candidate(finish(row, x), n_iter=1)
    # On these columns every entry has the same penalty, the smallest weight.
    lam = row.weights.min()
    columns = np.column_stack([row.A * (lam / row.weights), row.e])
    h = np.append(x * row.weights / lam, 1.0)
    rounds = lasso_row(columns.T @ columns, np.arange(len(h)) < row.size, lam, h, max_iter or ROUNDS)
    x = h[:-1] * lam / row.weights
    slopes = row.A.T @ (row.A @ x + row.e) / row.weights
    error = np.where(x == 0, np.abs(slopes) - 1, np.abs(slopes + np.sign(x))).max()
    if error > min(tol, TRUSTED) and rounds != max_iter:
        x = finish(row, x)
    return problem.candidate(x, n_iter=rounds)
