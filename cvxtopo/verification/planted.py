"""Problems built backwards from their answer.

Pick the minimiser and a subgradient there, then solve the optimality conditions for the data.
No solver is involved, so these optima are independent of both paths.
"""

import numpy as np
from numpy.random import Generator

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.precision import LaplacianPrecision, LatentPrecision, SparsePrecision
from cvxtopo.problems.rows import RowLasso, RowLeastSquares, RowRobust

Planted = tuple[Problem, Values]


def row_problem(kind: type[Problem], W: Array, fixed: dict[int, float], lam: float) -> Problem:
    """A row problem of any of the three kinds; least squares has no use for `lam`."""
    if kind is RowLeastSquares:
        return RowLeastSquares(W, fixed)
    return RowLasso(W, fixed, lam) if kind is RowLasso else RowRobust(W, fixed, lam)


def plant_row(
    kind: type[Problem], rng: Generator, *, rows: int, size: int, density: float, slack: float
) -> Planted:
    """A row problem with two fixed entries. At `slack` 0, every zero is about to become non-zero."""
    lam = 0.0 if kind is RowLeastSquares else 0.4 * np.sqrt(rows)
    unit, anchor, *free = (int(j) for j in rng.permutation(size))
    support = free[: max(1, round(density * len(free)))]
    h = np.zeros(size)
    h[unit], h[anchor], h[support] = 1.0, -0.6, _away_from_zero(rng, len(support))
    residual = dual = rng.normal(size=rows)
    if kind is RowRobust:
        # A vertex: as many residuals vanish as there are non-zeros, and their multipliers are interior.
        dual = np.sign(residual)
        residual[: len(support)] = 0
        dual[: len(support)] = rng.uniform(-0.8, 0.8, len(support))
    W = rng.normal(size=(rows, size))
    wanted = -lam * _subgradient(rng, h[free], slack)
    W[:, free] += np.outer(dual, wanted - dual @ W[:, free]) / (dual @ dual)
    W[:, unit] += residual - W @ h
    return row_problem(kind, W, {unit: 1.0, anchor: -0.6}, lam), {"h": h}


def plant_precision(
    kind: type[Problem], rng: Generator, *, size: int, density: float, slack: float, diagonal: bool
) -> Planted:
    """A log-det problem; `diagonal` says whether C's diagonal is penalised."""
    edges = np.triu(rng.random((size, size)) < density, 1) | np.eye(size, k=1, dtype=bool)
    weights = edges * _away_from_zero(rng, (size, size)) / np.sqrt(1 + density * size)
    C = -np.abs(weights + weights.T) if kind is LaplacianPrecision else weights + weights.T
    C += np.diag(rng.uniform(1.0, 1.5, size) - np.linalg.eigvalsh(C)[0])
    signs = np.triu(_subgradient(rng, C, slack))
    signs += np.triu(signs, 1).T
    # Small enough that S = K⁻¹ − U stays positive definite.
    alpha = np.full((size, size), 0.7 / np.linalg.norm(C, 2) / np.linalg.norm(signs, 2))
    if not diagonal:
        np.fill_diagonal(alpha, 0)
    U = alpha * signs
    if kind is LatentPrecision:
        return _plant_latent(C, U, alpha)
    if kind is DiLatStep:
        return _plant_step(rng, C, U, alpha, slack)
    if kind is LaplacianPrecision:
        return LaplacianPrecision(np.linalg.inv(C) - U, alpha), {"C": C}
    return SparsePrecision(np.linalg.inv(C) - U, alpha), {"C": C}


def latent_precision(rng: Generator, size: int) -> Array:
    """A well-conditioned theta2 whose nodes are coupled."""
    links = np.diag(rng.uniform(-0.7, -0.3, size - 1), 1)
    return links + links.T + np.diag(rng.uniform(1.5, 2.5, size))


def _plant_latent(C: Array, U: Array, alpha: Array) -> Planted:
    # U + beta I must be positive semidefinite and annihilate L.
    eigenvalues, vectors = np.linalg.eigh(U)
    L = 0.7 * np.outer(vectors[:, 0], vectors[:, 0])
    return LatentPrecision(np.linalg.inv(C - L) - U, alpha, -eigenvalues[0]), {"C": C, "L": L}


def _plant_step(rng: Generator, C: Array, U: Array, alpha: Array, slack: float) -> Planted:
    hidden, beta = max(2, 2 * len(C) // 3), 0.1
    theta2 = latent_precision(rng, hidden)
    directions = rng.normal(size=(len(C), hidden))
    directions /= np.linalg.norm(directions, axis=0)
    selected = np.arange(hidden) % 2 == 0
    W = directions * selected
    W *= np.sqrt(0.7 / np.linalg.norm(W @ np.linalg.solve(theta2, W.T), 2))
    B = np.linalg.solve(theta2, W.T).T
    V = beta * directions * np.where(selected, 1, 1 - slack)
    covariance = np.linalg.inv(C - B @ W.T)
    S = covariance - U
    # Stationarity in B: S B0 = K⁻¹ B + V/2.
    B0 = np.linalg.solve(S, covariance @ B + V / 2)
    return DiLatStep(S, theta2, alpha, beta, B0), {"C": C, "B": B}


def _away_from_zero(rng: Generator, shape: int | tuple[int, int]) -> Array:
    return rng.uniform(0.3, 1.0, shape) * rng.choice([-1, 1], shape)


def _subgradient(rng: Generator, x: Array, slack: float) -> Array:
    """A subgradient of |x| that is at least `slack` from ±1 where x is zero, and exactly ±1 at slack 0."""
    at_zero = rng.uniform(-1, 1, x.shape)
    return np.where(x != 0, np.sign(x), (1 - slack) * at_zero if slack else np.sign(at_zero))
