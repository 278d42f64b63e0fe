"""The quickest solver of the lasso row."""

import numpy as np

from cvxtopo.arrays import Array, Indices
from cvxtopo.fast.row_active_set import finish
from cvxtopo.fast.row_gram_lasso import ROUNDS, lasso_row
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.row_reduced import ReducedRow
from cvxtopo.problems.rows import RowLasso

# The Gram matrix is trusted where the optimality conditions on W itself hold to this share of each weight.
TRUSTED = 1e-10
# The first Gram matrix has about this many columns, so a sparse answer never pays for all of them.
FIRST_COLUMNS = 100


def solve(problem: RowLasso, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Solve to rounding: on Gram matrices, and then on W itself if they lost digits."""
    row, x = problem.reduced, problem.reduced_start(start)
    if not row.weights.any():
        return problem.candidate(*finish(row, x), n_iter=1)
    limit, rounds, working = max_iter or ROUNDS, 0, x != 0
    errors = _errors(row, x)
    while rounds < limit and (rounds == 0 or (errors[~working] > 0).any()):
        worst = np.argsort(np.where(working, np.inf, -errors * row.weights))
        working[worst[: max(FIRST_COLUMNS, np.count_nonzero(x))]] = True
        rounds += _solve_on(row, np.flatnonzero(working), x, limit - rounds)
        errors = _errors(row, x)
    if errors.max() > min(tol, TRUSTED) and rounds != max_iter:
        return problem.candidate(*finish(row, x), n_iter=rounds)
    return problem.candidate(x, n_iter=rounds)


def _errors(row: ReducedRow, x: Array) -> Array:
    """How far each entry is from its optimality condition, beside its weight."""
    slopes = (row.A @ x + row.e) @ row.A / row.weights
    return np.where(x == 0, np.abs(slopes) - 1, np.abs(slopes + np.sign(x)))


def _solve_on(row: ReducedRow, working: Indices, x: Array, max_rounds: int) -> int:
    """Minimise over the `working` entries in place, on columns scaled to share one penalty."""
    lam = row.weights[working].min()
    scales = lam / row.weights[working]
    columns = row.A if len(working) == row.size else row.A.take(working, axis=1)
    gram = np.ones((len(working) + 1,) * 2)  # e is the last column, and has unit length
    gram[:-1, :-1] = columns.T @ columns * np.outer(scales, scales)
    gram[-1, :-1] = gram[:-1, -1] = row.e @ columns * scales
    h = np.append(x[working] / scales, 1.0)
    rounds = lasso_row(gram, np.arange(len(h)) < len(working), lam, h, max_rounds)
    x[working] = h[:-1] * scales
    return rounds
