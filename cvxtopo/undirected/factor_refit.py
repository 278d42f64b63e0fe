"""The maximum likelihood of `K = C − L` when C has given edges and L a given rank.

For a fixed C the best L is known: take the largest eigenpairs (λ, y) of `R C`, scaled to `yᵀ C y = 1`,
and `L = Σ (1 − 1/λ) (C y)(C y)ᵀ`. What remains is a smooth function of C, which Fisher scoring minimises,
as Jöreskog (1967) did for factor analysis. EM reaches the same point in far more steps.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from cvxtopo.arrays import Array, Mask
from cvxtopo.problems.definite import cholesky, eigh

_MOST_STEPS = 50
_MOST_HALVINGS = 10
# A scoring step is itself an approximation, so it is solved for only roughly.
_STEP_ACCURACY, _MOST_STEP_ITERATIONS = 0.05, 25
# Keeps some curvature along moves of C that L can make up for entirely.
_DAMPING = 1e-3


@dataclass(frozen=True, eq=False)
class Factored:
    """A sparse part C, with the best latent part for it."""

    C: Array
    covariance: Array
    """The inverse of C: the covariance of the observed nodes, given the hidden ones."""
    strengths: Array
    directions: Array
    """λ, and y as columns."""
    deviance: float

    @classmethod
    def at(cls, R: Array, C: Array, rank: int) -> Self | None:
        """None if C is not positive definite."""
        if (root := cholesky(C)) is None:
            return None
        values, vectors = eigh(root.T @ R @ root)
        inverse_root = lapack.dtrtri(root, lower=True)[0]
        rest = len(C) - rank
        strengths = np.maximum(values[rest:], 1)
        deviance = values[:rest].sum() + np.minimum(values[rest:], 1).sum() + np.log(strengths).sum()
        deviance -= 2 * np.log(root.diagonal()).sum()
        covariance = inverse_root.T @ inverse_root
        return cls(C, covariance, strengths, inverse_root.T @ vectors[:, rest:], float(deviance))

    @property
    def rank(self) -> int:
        return len(self.strengths)

    @property
    def B(self) -> Array:
        """A root of L."""
        return self.C @ self.directions * np.sqrt(1 - 1 / self.strengths)

    def unexplained(self, R: Array) -> Array:
        """R less the hidden nodes' part of it."""
        root = self.directions * np.sqrt(self.strengths - 1)
        return R - root @ root.T


def refitted(R: Array, edges: Mask, rank: int, start: Array, least_gain: float) -> Factored:
    """Descend from the entries of `start` on `edges` until a step lowers the deviance by `least_gain`."""
    free = edges | np.eye(len(R), dtype=bool)
    C = start * free
    while (point := Factored.at(R, C, rank)) is None:
        C = (C + np.diag(C.diagonal())) / 2
    for _ in range(_MOST_STEPS):
        move = _scoring_step(R, point, free)
        for _ in range(_MOST_HALVINGS):
            trial = Factored.at(R, point.C + move, rank)
            if trial is not None and trial.deviance < point.deviance:
                break
            move /= 2
        else:
            break
        before, point = point, trial
        if before.deviance - point.deviance <= least_gain:
            break
    return point


def _scoring_step(R: Array, point: Factored, free: Mask) -> Array:
    """Solve `A D A = −gradient` on the free entries, where A is C⁻¹ without the hidden nodes' directions."""
    entries = np.flatnonzero(free)
    move = np.zeros(R.shape)

    def sandwich(outer: Array) -> LinearOperator:
        def product(values: Array) -> Array:
            move.put(entries, values)
            return (outer @ move @ outer).take(entries)

        return LinearOperator((len(entries),) * 2, product, dtype=float)

    information = sandwich(point.covariance - (1 - _DAMPING) * point.directions @ point.directions.T)
    descent = (point.covariance - point.unexplained(R)).take(entries)
    values, _ = cg(
        information, descent, rtol=_STEP_ACCURACY, maxiter=_MOST_STEP_ITERATIONS, M=sandwich(point.C)
    )
    move.put(entries, values)
    return (move + move.T) / 2
