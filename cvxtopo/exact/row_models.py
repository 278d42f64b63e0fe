"""The row problems of JDSEM in CVXPY, to read beside the paper."""

import cvxpy as cp

from cvxtopo.exact.model import Model
from cvxtopo.problems.row_reduced import ReducedRow
from cvxtopo.problems.rows import RowLasso, RowLeastSquares, RowRobust


def row_least_squares(problem: RowLeastSquares) -> Model:
    """Equation (16): minimise ‖Wh‖² with the known entries of h fixed."""
    h = cp.Variable(problem.size, name="h")
    objective = cp.sum_squares(problem.W @ h)
    return Model(objective, [h[j] == value for j, value in problem.fixed.items()], {"h": h})


def row_lasso(problem: RowLasso) -> Model:
    """Equation (22): minimise ½‖Wh‖² + λ‖h‖₁ with the known entries of h fixed."""
    h = cp.Variable(problem.size, name="h")
    objective = cp.sum_squares(problem.W @ h) / 2 + problem.lam * cp.norm1(h)
    return Model(objective, [h[j] == value for j, value in problem.fixed.items()], {"h": h})


def row_robust(problem: RowRobust) -> Model:
    """Equation (28): minimise ‖Wh‖₁ + λ‖h‖₁ with the known entries of h fixed."""
    h = cp.Variable(problem.size, name="h")
    objective = cp.norm1(problem.W @ h) + problem.lam * cp.norm1(h)
    return Model(objective, [h[j] == value for j, value in problem.fixed.items()], {"h": h})


def reduced_row(row: ReducedRow) -> Model:
    """Equations (18) and (23), and their l1 twin: the free entries alone, without units or constant terms."""
    x = cp.Variable(row.size, name="x")
    penalty = row.weights @ cp.abs(x) if row.weights.any() else 0.0
    if row.degree == 1:
        return Model(cp.norm1(row.A @ x + row.e) + penalty, [], {"x": x})
    A, e = row.compressed
    if not row.weights.any():  # SCS refuses a bare quadratic form
        return Model(cp.sum_squares(A @ x + e), [], {"x": x})
    return Model(cp.quad_form(x, A.T @ A / 2, assume_PSD=True) + (e @ A) @ x + penalty, [], {"x": x})
