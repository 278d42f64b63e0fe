"""Lower bounds for the reduced row problems.

Every y with |Aᵀy| ≤ weights gives one: y·e − ½‖y‖² for the squared fit, and y·e for the l1 fit,
where also |y| ≤ 1. A guess at y is first made feasible, so a bad guess only loosens the bound.
"""

from collections.abc import Iterator

import numpy as np

from cvxtopo.arrays import EPS, Array, Mask
from cvxtopo.problems.row_reduced import RANK_TOLERANCE, ReducedRow, truncated_svd

# A bound this close to the objective is at the level of rounding; further guesses cannot help.
TIGHT = 2e-13
# Relative sizes below which a residual of the l1 fit is taken for zero, from a vertex to a rough answer.
ZERO_RESIDUALS = (1e-13, 1e-10, 1e-8, 1e-6, 1e-4)
# Each projection can break other constraints; from a good guess the second already breaks none.
PROJECTIONS = 4


def lower_bound(row: ReducedRow, x: Array, guess: Array | None, scale: float) -> float:
    """The best bound found from the dual `guess` and from `x`. Gaps are judged against `scale`."""
    if row.size == 0:
        return row.objective(x)
    enough = row.objective(x) - TIGHT * scale
    best = 0.0
    for bound in _bounds(row, x, guess):
        best = max(best, bound)
        if best >= enough:
            break
    return best


def _bounds(row: ReducedRow, x: Array, guess: Array | None) -> Iterator[float]:
    """Valid bounds, the cheapest first."""
    yield 0.0
    nothing = np.zeros(row.size, dtype=bool)
    residual = row.A @ x + row.e
    if row.degree == 1 and guess is None:
        guesses = _subgradients(row, x, residual)
    else:
        guesses = iter([residual if guess is None else guess])
    for y in guesses:
        yield _dual_value(row, x, y, nothing)
        yield _projected_value(row, x, y)
        if row.weights.any():  # the bound for lam = 0, which is the better one for a tiny lam
            yield _dual_value(row, x, _project(row.A, y, np.zeros(row.size)), ~nothing)


def _projected_value(row: ReducedRow, x: Array, y: Array) -> float:
    """Move y onto the constraints that x marks as active. Scaling alone fails as lam → 0."""
    slopes = row.A.T @ y
    pull = x * (np.abs(slopes) >= row.weights / 2) - slopes
    active = np.abs(pull) >= row.weights
    target = -row.weights * np.sign(pull)
    best = 0.0
    for _ in range(PROJECTIONS):
        y = _project(row.A[:, active], y, target[active])
        best = max(best, _dual_value(row, x, y, active))
        slopes = row.A.T @ y
        broken = ~active & (np.abs(slopes) + EPS * np.linalg.norm(y) > row.weights)
        if not broken.any():
            break
        target[broken] = np.clip(slopes, -row.weights, row.weights)[broken]
        active = active | broken
    return best


def _project(A: Array, y: Array, target: Array) -> Array:
    """The nearest point to y with Aᵀy = target, at A's numerical rank."""
    U, s, Vt = truncated_svd(A)
    inside = Vt @ target / s
    for _ in range(2):  # the second pass removes the rounding error of the first
        y = y + U @ (inside - U.T @ y)
    return y


def _dual_value(row: ReducedRow, x: Array, y: Array, projected: Mask) -> float:
    """The dual objective at the best feasible multiple of y.

    Constraints that y was `projected` on hold at A's numerical rank; the others hold strictly.
    What rounding may add to the bound is estimated at x and taken off.
    """
    length = float(np.linalg.norm(y))
    slopes = np.abs(row.A.T @ y) + EPS * length
    broken = slopes > row.weights + projected * (RANK_TOLERANCE * length)
    largest = float(np.min(row.weights[broken] / slopes[broken], initial=1.0))
    if length == 0 or largest == 0:
        return 0.0
    linear = float(y @ row.e - np.maximum(slopes - row.weights / largest, 0) @ np.abs(x))
    if row.degree == 1:
        return linear * min(largest, 1 / float(np.abs(y).max()))
    multiple = min(largest, max(linear, 0.0) / length / length)
    return multiple * linear - (multiple * length) ** 2 / 2


def _subgradients(row: ReducedRow, x: Array, residual: Array) -> Iterator[Array]:
    """Guesses at y for the l1 fit: the residuals' signs, and on zero residuals what balances them."""
    from scipy.optimize import lsq_linear  # slow to import, and solvers bring their own dual point

    terms = np.vstack([row.A, np.eye(row.size)])
    values = np.concatenate([residual, x])
    caps = np.concatenate([np.ones(len(residual)), row.weights])
    sizes = np.linalg.norm(terms, axis=1) * max(1.0, np.abs(x).max())
    counts = set()
    for threshold in ZERO_RESIDUALS:
        zero = (np.abs(values) <= threshold * sizes) & (caps > 0)
        if zero.sum() in counts:
            continue
        counts.add(zero.sum())
        y = np.where(zero, 0.0, caps * np.sign(values))
        if zero.any():
            box = (-caps[zero], caps[zero])
            y[zero] = lsq_linear(terms[zero].T, -terms.T @ y, box, method="bvls", tol=EPS).x
        yield y[: len(residual)]
