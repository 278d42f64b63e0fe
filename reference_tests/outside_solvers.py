"""Solvers as an outsider would write them. They read a problem's data and use none of cvxtopo's code."""

import warnings

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import Lasso


def over_free_entries(minimise):
    """Turn `minimise(Wf, e, lam)`, in the form of equation (23), into a solver of row problems."""

    def solver(problem):
        h = np.zeros(problem.W.shape[1])
        h[list(problem.fixed)] = list(problem.fixed.values())
        free = [j for j in range(len(h)) if j not in problem.fixed]
        if free:
            h[free] = minimise(problem.W[:, free], problem.W @ h, problem.lam)
        return {"h": h}

    return solver


def soft(x, threshold):
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0)


def by_lstsq(Wf, e, lam):
    return np.linalg.lstsq(Wf, -e)[0]


def by_scikit_learn(Wf, e, lam):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it advises against a zero penalty
        return Lasso(lam / len(e), fit_intercept=False, tol=1e-12, max_iter=100_000).fit(Wf, -e).coef_


def by_highs(Wf, e, lam):
    rows, size = Wf.shape
    cost = np.r_[np.full(2 * size, lam), np.ones(2 * rows)]
    x = linprog(cost, A_eq=np.c_[Wf, -Wf, -np.eye(rows), np.eye(rows)], b_eq=-e, method="highs").x
    return x[:size] - x[size : 2 * size]


def by_proximal_gradient(Wf, e, lam, *, steps=2000, eigenvalue=-1):
    """Equation (24), with the step set by one eigenvalue of WfᵀWf: -1 is the largest, 0 the smallest."""
    gram, x = Wf.T @ Wf, np.zeros(Wf.shape[1])
    constant = np.linalg.eigvalsh(gram)[eigenvalue]
    with np.errstate(all="ignore"):
        for _ in range(steps):
            x = soft(x - (gram @ x + Wf.T @ e) / constant, lam / constant)
    return x


def by_algorithm_2(Wf, e, lam, *, form, steps=2000, rho=1.0):
    """The paper's ADMM for (28), with h updated as in "algorithm 2", as in "(40)", or as "derived" from (38).

    Algorithm 2 also adds h to a vector of another length in its update of d, which cannot be run;
    that line is taken from (45).
    """
    c, u, d, v = np.zeros(Wf.shape[1]), np.zeros(Wf.shape[1]), np.zeros(len(e)), np.zeros(len(e))
    inverse = np.linalg.inv(Wf.T @ Wf + (1 if form == "derived" else rho) * np.eye(len(c)))
    for _ in range(steps):
        if form == "derived":
            x = inverse @ (c - u / rho + Wf.T @ (d - e - v / rho))
        else:
            x = inverse @ (rho * c - u + Wf.T @ (d - e if form == "(40)" else -e))
        c, d = soft(x + u / rho, lam / rho), soft(Wf @ x + e + v / rho, 1 / rho)
        u, v = u + rho * (x - c), v + rho * (Wf @ x + e - d)
    return c


lstsq = over_free_entries(by_lstsq)
lasso = over_free_entries(by_scikit_learn)
highs = over_free_entries(by_highs)


def glasso(problem):
    """scikit-learn's, which takes one weight and spares the diagonal."""
    return {"C": graphical_lasso(np.array(problem.S), problem.alpha.max(), tol=1e-10, enet_tol=1e-12)[1]}


def typed_into_cvxpy(problem, *, groups=lambda B, T: cp.norm(B @ T, axis=0)):
    """A log-det problem straight from its formula, on SCS: inexact zeros, constraints met to a tolerance."""
    S, kind = problem.S, type(problem).__name__
    variables = {"C": (C := cp.Variable(S.shape, symmetric=True))}
    cost, inside = cp.trace(S @ C) + cp.sum(cp.multiply(problem.alpha, cp.abs(C))), C
    if kind == "LatentPrecision":
        variables["L"] = L = cp.Variable(S.shape, PSD=True)
        cost, inside = cost - cp.trace(S @ L) + problem.beta * cp.trace(L), C - L
    if kind == "DiLatStep":
        variables["B"] = B = cp.Variable(problem.B0.shape)
        T = problem.theta2
        cost += problem.beta * cp.sum(groups(B, T)) - 2 * cp.trace(S @ problem.B0 @ T @ B.T)
        cost += problem.trace_weight * cp.sum_squares(B @ np.linalg.cholesky(T))
        inside = cp.bmat([[C, B], [B.T, np.linalg.inv(T)]])
    signs = [cp.upper_tri(C) <= 0] if kind == "LaplacianPrecision" else []
    cp.Problem(cp.Minimize(cost - cp.log_det(inside)), signs).solve(solver=cp.SCS, eps=1e-8)
    return {name: variable.value for name, variable in variables.items()}
