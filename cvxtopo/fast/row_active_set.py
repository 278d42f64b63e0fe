"""The finish of the squared-fit solvers: an active-set method on QR factors.

It never squares the condition number, so it ends at rounding where first-order methods and the
Gram matrix stall. From a good start it takes one or two steps.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from cvxtopo.arrays import Array
from cvxtopo.fast.row_closed_form import least_squares
from cvxtopo.problems.row_reduced import RANK_TOLERANCE, ReducedRow

# A slope this far past its weight, beside the residual's length, is past it by rounding only.
SLOPE_NOISE = 1e-13


def finish(row: ReducedRow, x: Array) -> tuple[Array, Array | None]:
    """The minimiser of the reduced row, reached from `x`, and its dual point."""
    if not row.weights.any():
        return least_squares(row), None
    A, e = row.compressed
    x, signs, visited = x.copy(), np.sign(x), set()
    while True:
        slopes = A.T @ (residual := _settle(A, e, row.weights, x, signs))
        excess = np.abs(slopes) - row.weights - SLOPE_NOISE * np.linalg.norm(residual)
        excess[signs != 0] = 0.0
        # The objective falls from one sign pattern to the next, so only rounding can bring one back.
        if excess.max() <= 0 or signs.tobytes() in visited:
            return x, row.expanded(residual)
        visited.add(signs.tobytes())
        entering = excess.argmax()
        signs[entering] = -np.sign(slopes[entering])


def _settle(A: Array, e: Array, weights: Array, x: Array, signs: Array) -> Array:
    """Minimise in place under `signs`, dropping entries that reach zero. Returns the residual."""
    while signs.any():
        support = np.flatnonzero(signs)
        Q, R, order = qr(A[:, support], mode="economic", pivoting=True)
        support = support[order]
        pull = (weights * signs)[support]
        rank = int(np.count_nonzero(np.abs(np.diag(R)) > RANK_TOLERANCE))
        if rank < len(support):
            step, length = _null_step(R, rank, pull), np.inf
        else:
            goal = -solve_triangular(R, pull, trans="T")
            residual = A @ x + e
            change = goal - Q.T @ residual
            step, length = solve_triangular(R, change), 1.0
        toward_zero = step * signs[support] < 0
        room = np.divide(-x[support], step, out=np.full(len(step), np.inf), where=toward_zero)
        x[support] += min(length, room.min()) * step
        if room.min() > length:
            residual += Q @ change
            return residual + Q @ (goal - Q.T @ residual)
        blocked = support[room.argmin()]
        x[blocked] = signs[blocked] = 0.0
    return e


def _null_step(R: Array, rank: int, pull: Array) -> Array:
    """Trade the first dependent column against the others, the way that does not raise the penalty."""
    step = np.zeros(len(pull))
    step[:rank], step[rank] = -solve_triangular(R[:rank, :rank], R[:rank, rank]), 1.0
    step *= -np.sign(pull[rank])
    noise = RANK_TOLERANCE * np.abs(step).max() * np.abs(pull).max()
    return -step if pull @ step > noise else step
