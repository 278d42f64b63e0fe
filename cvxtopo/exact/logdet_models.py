"""The log-det problems in CVXPY. `log_det` keeps its argument positive definite."""

import cvxpy as cp
import numpy as np

from cvxtopo.errors import InputError
from cvxtopo.exact.model import Model
from cvxtopo.problems.definite import logdet
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.precision import LaplacianPrecision, LatentPrecision, SparsePrecision


def sparse_precision(problem: SparsePrecision) -> Model:
    """GLasso: minimise −logdet C + tr(S C) + <alpha, |C|>."""
    C = cp.Variable(problem.S.shape, symmetric=True, name="C")
    objective = -cp.log_det(C) + inner(problem.S, C) + inner(problem.alpha, cp.abs(C))
    return Model(objective, [], {"C": C})


def laplacian_precision(problem: LaplacianPrecision) -> Model:
    """GenLap: the same, with no positive entry off the diagonal."""
    C = cp.Variable(problem.S.shape, symmetric=True, name="C")
    objective = -cp.log_det(C) + inner(problem.S, C) + inner(problem.alpha, cp.abs(C))
    return Model(objective, [cp.upper_tri(C) <= 0] if problem.size > 1 else [], {"C": C})


def latent_precision(problem: LatentPrecision) -> Model:
    """LV-GGM: minimise −logdet(C − L) + tr(S (C − L)) + <alpha, |C|> + beta tr L over L ⪰ 0."""
    C = cp.Variable(problem.S.shape, symmetric=True, name="C")
    L = cp.Variable(problem.S.shape, symmetric=True, name="L")
    likelihood = -cp.log_det(C - L) + inner(problem.S, C - L)
    penalties = inner(problem.alpha, cp.abs(C)) + inner(problem.beta * np.eye(problem.size), L)
    return Model(likelihood + penalties, [L >> 0], {"C": C, "L": L})


def dilat_step(problem: DiLatStep, *, form: str = "W") -> Model:
    """One CCP step of DiLat-GGM, in the variable W = B T or, with form="block", as on the slides.

    Both forms write logdet(C − B T Bᵀ) as that of a block matrix, by the Schur complement.
    """
    S, T, B0 = problem.S, problem.theta2, problem.B0
    n1, n2 = B0.shape
    if form == "W":
        C: cp.Expression = cp.Variable((n1, n1), symmetric=True, name="C")
        W: cp.Expression = cp.Variable((n1, n2), name="W")
        B = W @ problem.theta2_inverse
        log_det_K = cp.log_det(cp.bmat([[C, W], [W.T, T]])) - logdet(T)
        constraints = []
    elif form == "block":
        R = cp.Variable((n1 + n2, n1 + n2), symmetric=True, name="R")
        C, B = R[:n1, :n1], R[:n1, n1:]
        W = B @ T
        log_det_K = cp.log_det(R) + logdet(T)
        constraints = [R[n1:, n1:] == problem.theta2_inverse]
    else:
        raise InputError(f'form must be "W" or "block", not {form!r}')
    tangent = 2 * inner(S @ B0, W) - np.trace(S @ B0 @ T @ B0.T)  # of tr(S B T Bᵀ) at B0
    objective = -log_det_K + inner(S, C) - tangent + inner(problem.alpha, cp.abs(C))
    objective += cp.sum(cp.norm(cp.multiply(problem.beta, W), 2, axis=0))
    if np.any(problem.trace_weight):
        objective += cp.sum_squares(cp.multiply(np.sqrt(problem.trace_weight), B @ problem.theta2_root))
    return Model(objective, constraints, {"C": C, "B": B, "W": W})


def inner(weights: np.ndarray, X: cp.Expression) -> cp.Expression:
    """<weights, X>, which is tr(weightsᵀ X)."""
    return cp.sum(cp.multiply(weights, X))
