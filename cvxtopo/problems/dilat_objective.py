"""DiLat-GGM's outer objective, and how far a point is from being stationary for it.

With `T = theta2`, `W = B T` and `K = C − B T Bᵀ`,

    F(C, B) = −logdet K + tr(S K) + <alpha, |C|> + beta Σ_j ‖W[:, j]‖ + trace_weight tr(B T Bᵀ)

F is not convex, so there is no lower bound here, only a first-order test.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import Array, soft_threshold


@dataclass(frozen=True, eq=False)
class DiLatObjective:
    """F on checked data; `alpha` is the expanded matrix of weights.

    The methods take `W` where the caller has it, because `B @ theta2` loses its exact zeros.
    """

    S: Array
    theta2: Array
    alpha: Array
    beta: float
    trace_weight: float = 0.0

    @property
    def deviations(self) -> Array:
        """The model's standard deviations at a stationary point: the natural units of the nodes."""
        return np.sqrt(np.diag(self.S) + np.diag(self.alpha))

    @cached_property
    def theta2_inverse(self) -> Array:
        """The covariance of the latent nodes, given the observed ones."""
        return np.asarray(np.linalg.inv(self.theta2), float)

    def value(self, C: Array, B: Array, W: Array | None = None) -> float:
        """F(C, B); infinite where K is not positive definite."""
        W = B @ self.theta2 if W is None else W
        K = C - W @ B.T
        factor, failed = lapack.dpotrf(K, lower=True)
        if failed:
            return np.inf
        likelihood = np.vdot(self.S, K) - 2 * np.log(np.diag(factor)).sum()
        penalty = np.vdot(self.alpha, np.abs(C)) + self.beta * np.linalg.norm(W, axis=0).sum()
        return float(likelihood + penalty + self.trace_weight * np.vdot(W, B))

    def stationarity(self, C: Array, B: Array, W: Array | None = None) -> float:
        """The largest violation of the first-order conditions, with every node in its natural unit.

        It is zero exactly at stationary points, and infinite outside the domain. An entry of C or a
        column of W that is nearly zero may count as zero, at the price of its own size.
        """
        W = B @ self.theta2 if W is None else W
        factor, failed = lapack.dpotrf(C - W @ B.T, lower=True)
        if failed:
            return np.inf
        lower = lapack.dpotri(factor, lower=True)[0]
        gradient = self.S - lower - np.tril(lower, -1).T
        gradient_in_w = 2 * (self.trace_weight * B - gradient @ B)
        return max(self._residual_in_c(C, gradient), self._residual_in_w(W, gradient_in_w))

    def _residual_in_c(self, C: Array, gradient: Array) -> float:
        unit = np.outer(self.deviations, self.deviations)
        scaled = C * unit
        return float(np.abs(scaled - soft_threshold(scaled - gradient / unit, self.alpha / unit)).max())

    def _residual_in_w(self, W: Array, gradient: Array) -> float:
        unit = np.outer(1 / self.deviations, np.sqrt(np.diag(self.theta2)))
        tiny = np.finfo(float).tiny
        direction = W / np.maximum(np.linalg.norm(W, axis=0), tiny)
        as_active = np.abs((gradient + self.beta * direction) * unit)
        pull = np.linalg.norm(gradient, axis=0)
        excess = gradient * (np.maximum(pull - self.beta, 0) / np.maximum(pull, tiny))
        as_zero = np.maximum(np.abs(excess * unit), np.abs(W / unit))
        return float(np.minimum(as_active.max(axis=0), as_zero.max(axis=0)).max())
