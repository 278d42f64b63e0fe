"""Joint diagonalisation by Gaussian likelihood, with the input variances profiled out.

    minimise  Σ_m w_m ½ Σ_n log(g_nᵀ R_m g_n) − log|det G|

A step is relative, G ← (I + E) G. Near a solution the Hessian in E falls into 2×2 blocks that
couple E[k, l] with E[l, k]; they precondition L-BFGS here and give standard errors elsewhere.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import EPS, Array
from cvxtopo.threads import blas_threads_for

# Exact covariances count as this many samples in tests of significance: errors of 1e-6 are rounding.
EXACT_SAMPLES = 1e12
_MEMORY = 7
_MOST_HALVINGS = 12
# Single precision is twice as fast, and good for gradients down to about this size.
_SINGLE_PRECISION_GRADIENT = 2e-4
_SMALLEST_SINGLE_PRECISION_ORDER = 48
# A start needs no more accuracy than this share of a standard error.
_STANDARD_ERROR_SHARE = 0.02
_EXACT_GRADIENT = 1e-11
# Every segment borrows at least this much of the pooled covariance, which keeps the criterion bounded.
_LEAST_SHRINKAGE = 1e-6


@dataclass(frozen=True, eq=False)
class Diagonalization:
    """Rows that diagonalise the covariances, in no particular order or scale."""

    G: Array
    n_iter: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Diagonalizer:
    """A dense fit with its uncertainty: row k is off by Σ_l E[k, l] G[l], with E of variance `mixing`."""

    G: Array
    mixing: Array
    sources: Array
    """G R_m Gᵀ for each segment."""
    dispersion: float
    """How many times larger the off-diagonal residuals are than independent samples explain; at least 1."""


def fit_diagonalizer(covariances: Array, counts: Array) -> Diagonalizer:
    """The dense fit and its standard errors, also from segments too short to have full rank."""
    n_segments, n_nodes, _ = covariances.shape
    weights, total = counts / counts.sum(), counts.sum()
    tol = _EXACT_GRADIENT if total >= EXACT_SAMPLES else _STANDARD_ERROR_SHARE / np.sqrt(total)
    shrinkage = np.maximum(0.5 - counts / (4 * n_nodes), _LEAST_SHRINKAGE)
    G = diagonalize(covariances, weights, shrinkage=shrinkage, tol=tol).G
    sources = G @ covariances @ G.T
    variances = np.einsum("mii->mi", sources)
    variances = variances + _LEAST_SHRINKAGE * variances.mean(axis=1, keepdims=True) + np.finfo(float).tiny
    ratios = variance_ratios(variances, weights)
    mixing = ratios.T / (total * np.maximum(ratios * ratios.T - 1, EPS))
    np.fill_diagonal(mixing, 0.0)
    dispersion = 1.0
    if n_segments > 2:  # two matrices can always be diagonalised exactly
        misfit = sum(
            (count - 1) * np.sum(np.triu(block, 1) ** 2 / np.outer(d, d))
            for count, block, d in zip(counts, sources, variances, strict=True)
        )
        dispersion = max(1.0, misfit / ((n_segments - 2) * n_nodes * (n_nodes - 1) / 2))
    return Diagonalizer(G, mixing, sources, float(dispersion))


def variance_ratios(variances: Array, weights: Array) -> Array:
    """Γ[k, l] = Σ_m w_m d_ml / d_mk. The Hessian block of a pair is [[Γ[k, l], 1], [1, Γ[l, k]]]."""
    return (weights[:, None] / variances).T @ variances


def diagonalize(
    covariances: Array,
    weights: Array,
    *,
    shrinkage: Array | None = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
) -> Diagonalization:
    """Minimise the criterion until no entry of the relative gradient exceeds `tol`.

    `shrinkage` blends each covariance with the pooled one, which the true G diagonalises too.
    """
    n_nodes = covariances.shape[1]
    with blas_threads_for(n_nodes):
        whitener = _symmetric_whitener(np.tensordot(weights, covariances, 1))
        white = whitener @ covariances @ whitener.T
        diagonals = np.einsum("mii->mi", white)
        white /= np.maximum(diagonals.mean(axis=1), EPS)[:, None, None]
        if shrinkage is not None:
            diagonals += (shrinkage / (1 - shrinkage))[:, None]
        G, n_iter = np.eye(n_nodes), 0
        if n_nodes >= _SMALLEST_SINGLE_PRECISION_ORDER:
            coarse, rough_tol = white.astype(np.float32), max(tol, _SINGLE_PRECISION_GRADIENT)
            rough = _descend(coarse, weights, G.astype(np.float32), rough_tol, max_iter)
            G, n_iter = rough.G, rough.n_iter
        fine = _descend(white, weights, G.astype(np.float64), tol, max_iter - n_iter)
        return Diagonalization(fine.G @ whitener, n_iter + fine.n_iter, fine.converged)


def _symmetric_whitener(pooled: Array) -> Array:
    """Of all whiteners the one that keeps each row closest to its own node, as the rows of I − A are.

    That makes it a good start, and one that is blind to the order and units of the nodes.
    """
    deviation = np.sqrt(np.diag(pooled))
    eigenvalues, vectors = np.linalg.eigh(pooled / np.outer(deviation, deviation))
    return (vectors / np.sqrt(np.maximum(eigenvalues, EPS))) @ vectors.T / deviation


class _Point:
    """The criterion's ingredients at G: one product with each covariance."""

    def __init__(self, covariances: Array, G: Array) -> None:
        self.G, self.products = G, G @ covariances
        self.variances = np.einsum("mij,ij->mi", self.products, G).astype(np.float64)

    def gradient(self, weights: Array) -> Array:
        scaled = (weights[:, None] / self.variances).astype(self.G.dtype)
        gradient = np.einsum("mi,mij->ij", scaled, self.products) @ self.G.T
        np.fill_diagonal(gradient, 0.0)
        return gradient


def _descend(
    covariances: np.ndarray, weights: Array, G: np.ndarray, tol: float, max_iter: int
) -> Diagonalization:
    identity = np.eye(len(G), dtype=G.dtype)
    rounding = 4 * np.finfo(G.dtype).eps * np.sqrt(len(G))
    point = _Point(covariances, G)
    gradient = point.gradient(weights)
    memory: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for n_iter in progress.track(range(max_iter), "diagonalising"):
        size = float(np.abs(gradient).max())
        if size <= tol:
            return Diagonalization(point.G, n_iter, True)
        ratios = variance_ratios(point.variances, weights).astype(G.dtype)
        step = _direction(gradient, ratios, memory, size)
        for _ in range(_MOST_HALVINGS):
            trial = _Point(covariances, point.G + step @ point.G)
            if (trial.variances > 0).all():
                growth = weights @ np.log(trial.variances / point.variances).sum(axis=1) / 2
                if growth - np.linalg.slogdet(identity + step)[1] < rounding:
                    break
            step /= 2
        else:
            if not memory:
                return Diagonalization(point.G, n_iter, False)
            memory.clear()
            continue
        previous, point, gradient = gradient, trial, trial.gradient(weights)
        change = gradient - previous
        if (curvature := float(np.vdot(step, change))) > 0:
            memory.append((step, change, curvature))
    return Diagonalization(point.G, max_iter, bool(np.abs(gradient).max() <= tol))


def _direction(
    gradient: Array, ratios: Array, memory: deque[tuple[Array, Array, float]], damping: float
) -> Array:
    """The two-loop recursion of L-BFGS around the inverse of the 2×2 blocks."""
    direction, shares = -gradient, []
    for step, change, curvature in reversed(memory):
        shares.append(float(np.vdot(step, direction)) / curvature)
        direction -= shares[-1] * change
    # Damping in proportion to the gradient tames pairs with like variances, and vanishes at the end.
    damped = ratios * (1 + min(damping, 0.05) + 8 * float(np.finfo(ratios.dtype).eps))
    direction = (damped.T * direction - direction.T) / (damped * damped.T - 1)
    for (step, change, curvature), share in zip(memory, reversed(shares), strict=True):
        direction += (share - float(np.vdot(change, direction)) / curvature) * step
    return direction
