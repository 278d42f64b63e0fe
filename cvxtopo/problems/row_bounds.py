"""Lower bounds for the reduced row problems.

Every y with |Aᵀy| ≤ weights gives one: y·e − ½‖y‖² for the squared fit, and y·e for the l1 fit,
where also |y| ≤ 1. A guess at y is first made feasible, so a bad guess only loosens the bound.
"""

from collections.abc import Iterator

import numpy as np

from cvxtopo.arrays import EPS, Array, Mask
from cvxtopo.problems.row_reduced import ReducedRow, truncated_svd

# A bound this close to the objective is at the level of rounding; further guesses cannot help.
TIGHT = 2e-13
# Relative sizes below which a residual of the l1 fit is taken for zero, from a vertex to a rough answer.
ZERO_RESIDUALS = (1e-13, 1e-10, 1e-8, 1e-6, 1e-4)
# How far a projection may miss a constraint on a unit column, beside the length of y.
PROJECTION_ROUNDING = 16 * EPS
# Solvers cannot tell weights apart that are this small beside the length of y.
NEGLIGIBLE_WEIGHT = 1e-11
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
    if row.degree == 1 and guess is None:
        guesses = subgradients(row, x)
    else:
        guesses = iter([row.A @ x + row.e if guess is None else guess])
    for y in guesses:
        yield _dual_value(row, y, np.zeros(row.size), np.abs(x))
        yield _projected_value(row, x, y, row.weights)
        # Lower weights only lower the bound, and zero ones cannot conflict on dependent columns.
        for negligible in (NEGLIGIBLE_WEIGHT * np.linalg.norm(y), np.inf):
            if row.weights[row.weights < negligible].any():
                yield _projected_value(row, x, y, np.where(row.weights < negligible, 0.0, row.weights))


def _projected_value(row: ReducedRow, x: Array, y: Array, weights: Array) -> float:
    """Move y onto the constraints that x marks as active. Scaling alone fails as lam → 0."""
    slopes = row.A.T @ y
    noise = PROJECTION_ROUNDING * (1 + np.abs(x).sum())
    pull = x * (np.abs(slopes) + noise >= weights / 2) - slopes
    active = (weights == 0) | ((x != 0) & (np.abs(pull) >= weights))
    target = -weights * np.sign(pull)
    best, forgiven, sizes = 0.0, np.zeros(row.size), np.abs(x)
    for _ in range(PROJECTIONS):
        y, forgiven[active], fitting = _project(row, active, y, target[active])
        sizes[active] = np.maximum(np.abs(x[active]), np.abs(fitting))
        best = max(best, _dual_value(row, y, forgiven, sizes))
        slopes = row.A.T @ y
        broken = ~active & (np.abs(slopes) + EPS * np.linalg.norm(y) > weights)
        if not broken.any():
            break
        target[broken] = np.clip(slopes, -weights, weights)[broken]
        active = active | broken
    return best


def _project(row: ReducedRow, active: Mask, y: Array, target: Array) -> tuple[Array, Array, Array]:
    """The nearest point to y with Aᵀy = target on the `active` columns, at their numerical rank.

    Also returns by how much each equation may miss, and the entries that fit e on those columns.
    """
    A = row.A[:, active]
    U, s, Vt = truncated_svd(A)
    inside = Vt @ target / s
    for _ in range(2):  # the second pass removes the rounding error of the first
        y = y + U @ (inside - U.T @ y)
    truncation = np.linalg.norm(A - U * s @ Vt, axis=0) if len(s) < min(A.shape) else np.zeros(len(target))
    fitting = ((y - row.e if row.degree == 2 else -row.e) @ U / s) @ Vt
    return y, (truncation + PROJECTION_ROUNDING) * np.linalg.norm(y), fitting


def _dual_value(row: ReducedRow, y: Array, forgiven: Array, sizes: Array) -> float:
    """The dual objective at the best feasible multiple of y.

    Constraints hold strictly, but for what is `forgiven` those that y was projected on. That can add
    to the bound in proportion to the minimiser's entries, so it is taken off at their likely `sizes`.
    """
    length = float(np.linalg.norm(y))
    slopes = np.abs(row.A.T @ y) + EPS * length
    broken = slopes > row.weights + forgiven
    largest = float(np.min(row.weights[broken] / slopes[broken], initial=1.0))
    if length == 0 or largest == 0:
        return 0.0
    linear = float(y @ row.e - np.maximum(slopes - row.weights / largest, 0) @ sizes)
    if row.degree == 1:
        return linear * min(largest, 1 / float(np.abs(y).max()))
    multiple = min(largest, max(linear, 0.0) / length / length)
    return multiple * linear - (multiple * length) ** 2 / 2


def subgradients(row: ReducedRow, x: Array) -> Iterator[Array]:
    """Guesses at y for the l1 fit: the residuals' signs, and on zero residuals what balances them."""
    from scipy.optimize import lsq_linear  # slow to import, and solvers bring their own dual point

    terms, offsets, costs = row.stacked()
    values = terms @ x + offsets
    sizes = np.linalg.norm(terms, axis=1) * max(1.0, np.abs(x).max())
    counts = set()
    for threshold in ZERO_RESIDUALS:
        zero = (np.abs(values) <= threshold * sizes) & (costs > 0)
        if zero.sum() in counts:
            continue
        counts.add(zero.sum())
        y = np.where(zero, 0.0, costs * np.sign(values))
        if zero.any():
            box = (-costs[zero], costs[zero])
            y[zero] = lsq_linear(terms[zero].T, -terms.T @ y, box, method="bvls", tol=EPS).x
        yield y[: len(row.e)]
