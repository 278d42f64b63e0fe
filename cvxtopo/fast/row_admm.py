"""ADMM for the row problems.

It runs until its primal and dual residuals are small, and an active-set step then makes the answer
exact: ADMM soon finds which entries and residuals vanish, but gains the last digits very slowly,
above all on the l1 fit, which is a linear program.
"""

from abc import ABC, abstractmethod

import numpy as np

from cvxtopo.arrays import EPS, Array, soft_threshold
from cvxtopo.fast.row_active_set import finish
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.row_bounds import subgradients
from cvxtopo.problems.row_reduced import ReducedRow, truncated_svd
from cvxtopo.problems.rows import RowProblem
from cvxtopo.threads import blas_threads_for

# Relative residuals at which the active set is as good as known, by the degree of the fit.
SETTLED = {2: 1e-6, 1: 1e-3}
# Iterations after which the finish is the quicker way even from a rough answer.
PATIENCE = 1000
# The penalty changes this often, when one relative residual is this many times the other.
ADAPT_EVERY = 10
IMBALANCE = 5.0
# The penalty changes by at most this factor at a time, and stays within these limits.
LARGEST_CHANGE = 10.0
PENALTY_LIMITS = (1e-12, 1e12)


def _length(x: Array) -> float:
    return float(x @ x) ** 0.5


class Splitting(ABC):
    """Minimise f(x) + g(z) subject to z = Kx + c, in scaled form: rho u is the multiplier."""

    z: Array
    u: Array
    rho: float

    @abstractmethod
    def image(self, aim: Array) -> Array:
        """Kx + c, for the x that minimises f(x) + rho/2 ‖Kx + c − aim‖²."""

    @abstractmethod
    def shrink(self, point: Array) -> Array:
        """The proximal operator of g / rho."""

    def iterate(self, settled: float, limit: int) -> tuple[int, bool]:
        """Returns the iterations taken, and whether both residuals fell below `settled`."""
        for iteration in range(1, limit + 1):
            image, previous = self.image(self.z - self.u), self.z
            self.z = self.shrink(image + self.u)
            self.u = self.u + image - self.z
            primal = _length(image - self.z) / max(_length(image), _length(self.z), settled)
            dual = _length(self.z - previous) / max(_length(self.u), settled * _length(self.z), EPS)
            if max(primal, dual) <= settled:
                return iteration, True
            if iteration % ADAPT_EVERY == 0 and max(primal, dual) > IMBALANCE * min(primal, dual):
                change = np.clip(np.sqrt(primal / max(dual, EPS)), 1 / LARGEST_CHANGE, LARGEST_CHANGE)
                rho = float(np.clip(self.rho * change, *PENALTY_LIMITS))
                self.u, self.rho = self.u * self.rho / rho, rho
        return limit, False


class SquaredFit(Splitting):
    """f(x) = ½‖Ax + e‖² and g(z) = Σ weights |z|, with z = x. One SVD serves every rho."""

    def __init__(self, row: ReducedRow, x: Array, rho: float | None) -> None:
        A, e = row.compressed
        U, self.s, self.Vt = truncated_svd(A)
        self.e, self.weights = U.T @ e, row.weights
        self.rho = rho or float(self.s[0] * self.s[-1])
        self.z, self.u = x, np.clip(-A.T @ (A @ x + e), -row.weights, row.weights) / self.rho

    def image(self, aim: Array) -> Array:
        residual = self.s * (self.Vt @ aim) + self.e
        return aim - (self.s * residual / (self.s**2 + self.rho)) @ self.Vt

    def shrink(self, point: Array) -> Array:
        return soft_threshold(point, self.weights / self.rho)


class L1Fit(Splitting):
    """f = 0 and g(d, c) = ‖d‖₁ + Σ weights |c|, with d = Ax + e and c = x: equation (38).

    The x step solves (AᵀA + I) x = (c − u) + Aᵀ(d − e − v), whose matrix does not depend on rho.
    """

    def __init__(self, row: ReducedRow, x: Array, y: Array | None, rho: float | None) -> None:
        terms, self.offsets, self.costs = row.stacked()
        self.Q = np.linalg.qr(terms)[0]
        self.rho = rho or float(np.sqrt(len(row.e)))  # so that the first threshold is a typical |e|
        self.z = terms @ x + self.offsets
        if y is None:
            y = next(subgradients(row, x)) if x.any() else np.zeros(len(row.e))
        multiplier = np.append(y, -row.A.T @ y)
        self.u = np.clip(multiplier, -self.costs, self.costs) / self.rho

    def image(self, aim: Array) -> Array:
        return self.Q @ ((aim - self.offsets) @ self.Q) + self.offsets

    def shrink(self, point: Array) -> Array:
        return soft_threshold(point, self.costs / self.rho)


def solve(problem: RowProblem, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Solve to rounding, unless `max_iter` stops ADMM before its residuals have settled."""
    row, x = problem.reduced, problem.reduced_start(start)
    if row.size == 0:
        return problem.candidate(x)
    rho = start.state if start is not None and isinstance(start.state, float) else None
    y = problem.reduced_dual(None if start is None else start.dual)
    admm = SquaredFit(row, x, rho) if row.degree == 2 else L1Fit(row, x, y, rho)
    limit = min(max_iter or PATIENCE, PATIENCE)
    n_iter, settled = admm.iterate(max(tol, SETTLED[row.degree]), limit)
    x, y = admm.z[-row.size :], None if row.degree == 2 else admm.rho * admm.u[: -row.size]
    if settled or limit == PATIENCE:
        with blas_threads_for(row.size):
            x, y = finish(row, x) if row.degree == 2 else _finish_at_vertex(row, x)
    return problem.candidate(x, y, n_iter=n_iter, state=admm.rho)


def _finish_at_vertex(row: ReducedRow, x: Array) -> tuple[Array, Array]:
    from cvxtopo.fast.row_simplex import descend  # only the l1 fit pays for importing numba

    return descend(row, x)[:2]
