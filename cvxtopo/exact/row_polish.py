"""Turn a conic solver's approximate answer into the minimiser itself, with exact zeros.

The answer shows which entries and residuals vanish, and on that active set the optimality
conditions are linear equations. Where it misjudged the set, the set is mended one member at a time.
"""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from cvxtopo.arrays import EPS, Array
from cvxtopo.problems.row_reduced import FAINT_STEP, RANK_TOLERANCE, ReducedRow, truncated_svd

# A dual constraint broken by less than this, relative to its terms, is broken by rounding.
SLACK = 1e-14
# What a conic solver leaves of a zero, beside the largest entry. A wrong guess only costs a step.
CONIC_ZERO = 1e-7
# Entries of a computed null vector below this may be rounding.
NULL_VECTOR_NOISE = 1e-9
# Far below rounding: only breaks ties among residuals that are exactly zero.
NUDGE = 1e-20
# A bound on the changes of the active set, for each unknown; a few in all is usual.
CHANGES = 50


def polish_squared_fit(row: ReducedRow, x: Array) -> tuple[Array, Array | None]:
    """The minimiser of (18) or (23) and its dual point, from a point near it."""
    (A, e), weights = row.compressed, row.weights
    if not weights.any():
        U, s, Vt = truncated_svd(A)
        return -Vt.T @ (U.T @ e / s), None
    x = np.where(np.abs(x - A.T @ (A @ x + e)) > weights, x, 0.0)
    signs, tried = np.sign(x), set()
    for _ in range(CHANGES * row.size):
        support = np.flatnonzero(signs)
        step, longest, y = _step_on_support(A[:, support], A @ x + e, (weights * signs)[support])
        shrinking = np.flatnonzero(step * signs[support] < 0)
        room = -x[support[shrinking]] / step[shrinking]
        x[support] += min(longest, room.min(initial=np.inf)) * step
        if (room <= longest).any():
            leaving = support[shrinking[room.argmin()]]
            x[leaving] = signs[leaving] = 0.0
            continue
        slopes = A.T @ y
        excess = np.where(signs == 0, np.abs(slopes) - weights, 0.0)
        if excess.max() <= SLACK * np.linalg.norm(y) or signs.tobytes() in tried:
            break
        tried.add(signs.tobytes())
        signs[excess.argmax()] = -np.sign(slopes[excess.argmax()])
    return x, row.expanded(y)


def _step_on_support(A: Array, residual: Array, pull: Array) -> tuple[Array, float, Array]:
    """A step that lowers ½‖Ad + residual‖² + pull·d, its best length, and the residual after it."""
    U, s, Vt = np.linalg.svd(A, full_matrices=A.shape[0] < A.shape[1])
    if np.count_nonzero(s > RANK_TOLERANCE) < len(pull):
        # Only the penalty changes along dependent columns: go downhill until an entry is zero.
        unseen = -Vt[-1] if Vt[-1] @ pull > 0 else Vt[-1]
        blocked = (unseen * np.sign(pull) < -NULL_VECTOR_NOISE).any()
        return unseen if blocked else -unseen, np.inf, residual
    inside = Vt @ pull / s
    change = U.T @ residual + inside
    after = residual - U @ change
    return -Vt.T @ (change / s), 1.0, after - U @ (U.T @ after + inside)


def polish_l1_fit(row: ReducedRow, x: Array) -> tuple[Array, Array]:
    """A minimiser of (28) and its dual point, by a crossover from a point near it.

    The objective is Σ costs |terms x + offsets|, and at a vertex n of these terms vanish: the basis.
    It starts with the zeros of x; each other place holds one coordinate still, at no cost.
    """
    m, n = row.A.shape
    terms, offsets, costs = row.stacked()
    x = _without_null_part(row, x)
    held = np.abs(x) > CONIC_ZERO * np.abs(x).max()
    x, basis, barred = x * held, m + np.arange(n), np.zeros(n, dtype=bool)
    values = terms @ x + offsets
    random = np.random.default_rng(0)
    for _ in range(CHANGES * n + m):
        ties = values == 0
        values[ties] = NUDGE * random.uniform(1, 2, ties.sum())
        values[basis[~held]] = 0.0
        y = costs * np.sign(values)
        factors = lu_factor(terms[basis])
        edges = lu_solve(factors, np.eye(n))
        moves = terms @ edges
        seen, lengths = np.linalg.norm(moves[:m], axis=0), np.linalg.norm(edges, axis=0)
        slopes, unseen = y @ moves, seen < SLACK * lengths
        noise = (
            np.linalg.norm(y[:m]) * np.where(unseen, 1, SLACK) * seen
            + SLACK * np.linalg.norm(y[m:]) * lengths
        )
        gains = np.where(barred, 0.0, np.abs(slopes) - np.where(held, 0.0, costs[basis]) - noise)
        if gains.max() <= 0:
            break
        place = int(np.argmax(gains / (seen + EPS * lengths)))
        move = -np.sign(slopes[place]) * moves[:, place]
        # Along the edge the slope rises each time that a term changes sign; stop where it turns.
        ahead = np.flatnonzero(values * move * costs < 0)
        ahead = ahead[np.argsort(-values[ahead] / move[ahead])]
        turn = np.searchsorted(np.cumsum(2 * costs[ahead] * np.abs(move[ahead])), gains[place])
        length = -values[ahead[turn]] / move[ahead[turn]] if turn < len(ahead) else np.inf
        longest = 0.0 if unseen[place] else FAINT_STEP / lengths[place]
        faint = seen[place] < RANK_TOLERANCE * lengths[place]
        if length == np.inf or (faint and ahead[turn] < m and length > longest):
            barred[place] = True  # beyond the numerical rank: the step would fit e with rounding noise
            continue
        values += length * move
        basis[place], held[place], barred[:] = ahead[turn], False, False
    factors = lu_factor(terms[basis])
    goal = np.where(held, x, -offsets[basis])
    x = lu_solve(factors, goal)
    x += lu_solve(factors, goal - terms[basis] @ x)
    x[basis[~held & (basis >= m)] - m] = 0.0
    for _ in range(2):  # the second pass removes the rounding error of the first
        y[basis] -= lu_solve(factors, y @ terms, trans=1)
    return x, y[:m]


def _without_null_part(row: ReducedRow, x: Array) -> Array:
    """With no penalty a conic solver may drift far along dependent columns, which costs digits."""
    if row.weights.any():
        return x
    Vt = truncated_svd(row.compressed[0])[2]
    return Vt.T @ (Vt @ x)
