"""Each log-det problem as f(X) + g(Z) with X = Z, where f and g both have a cheap proximal map.

f holds the log-det, whose proximal map acts on eigenvalues; g holds the l1 penalty. A splitting works
in units of its own, in which node i is multiplied by `scale[i]`; `pack` and `unpack` convert.
"""

from abc import ABC, abstractmethod

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Values
from cvxtopo.problems.definite import eigh, from_spectrum
from cvxtopo.problems.dilat import DiLatStep, column_norms
from cvxtopo.problems.logdet import LogDetProblem
from cvxtopo.problems.precision import LatentPrecision

Variables = dict[str, Array]

# Newton's method doubles the digits, so an error this small before the last step leaves none after it.
GROUP_ROOT_TOLERANCE = 1e-8


def prox_logdet(target: Array, rho: float) -> Array:
    """Minimise −logdet X + rho/2 ‖X − target‖²."""
    values, vectors = eigh(target)
    larger = (np.abs(values) + np.sqrt(values**2 + 4 / rho)) / 2  # the roots' product is −1/rho
    root = vectors * np.sqrt(np.where(values > 0, larger, 1 / (rho * larger)))
    return root @ root.T


def prox_groups(target: Array, weights: Array) -> Array:
    """Minimise Σ_j ‖column j of weights ∘ W‖ + ½‖W − target‖², for weights all positive or all zero."""
    if not weights.any():
        return target
    # Column j is target · t / (t + weights²), where t makes ‖weights ∘ target / (t + weights²)‖ = 1.
    # One over that norm is concave in t, so Newton's method rises to the root from any lower bound.
    squares, pull = weights**2, weights * target
    t = np.maximum(column_norms(pull) - squares.max(axis=0), 0)
    excess = np.inf
    while excess > GROUP_ROOT_TOLERANCE:
        shifted = t + squares
        terms = (pull / shifted) ** 2
        total = np.maximum(terms.sum(axis=0), 1)
        norms = np.sqrt(total)
        t += (norms - 1) * total / np.maximum((terms / shifted).sum(axis=0), np.finfo(float).tiny)
        excess = norms.max() - 1
    return target * (t / (t + squares))


class Splitting(ABC):
    """The two proximal maps, and the way between their array and the problem's variables."""

    def __init__(self, problem: LogDetProblem, scale: Array) -> None:
        self.scale, self.pairs = scale, np.outer(scale, scale)
        self.S = problem.S * self.pairs
        self.lower, self.upper = (limit * self.pairs for limit in problem.dual_box)

    def prox_l1(self, target: Array, rho: float) -> Array:
        """Soft thresholding, as what is left after projecting on the dual box."""
        return target - np.minimum(np.maximum(target, self.lower / rho), self.upper / rho)

    def growth(self, nodes: Array) -> Array:
        """The factor by which each entry of Z shrinks when `scale` is multiplied by `nodes`."""
        return np.outer(nodes, nodes)

    @abstractmethod
    def prox_f(self, target: Array, rho: float) -> Array:
        """The proximal map of f."""

    @abstractmethod
    def prox_g(self, target: Array, rho: float) -> Array:
        """The proximal map of g."""

    @abstractmethod
    def diagonal(self, X: Array) -> Array:
        """The diagonal of C according to X, which is positive."""

    @abstractmethod
    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        """Z, and the multiplier that goes with it if `values` are optimal. `covariance` is K⁻¹."""

    @abstractmethod
    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[Variables, Variables]:
        """The primal variables, each from the side that gives it exact zeros, and the dual ones."""


class Direct(Splitting):
    """SparsePrecision and LaplacianPrecision: X and Z are both C."""

    def prox_f(self, target: Array, rho: float) -> Array:
        return prox_logdet(target - self.S / rho, rho)

    def prox_g(self, target: Array, rho: float) -> Array:
        return self.prox_l1(target, rho)

    def diagonal(self, X: Array) -> Array:
        return X.diagonal()

    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        return values["C"] / self.pairs, covariance * self.pairs - self.S

    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[Variables, Variables]:
        return {"C": Z * self.pairs}, {"U": multiplier / self.pairs}


class Latent(Splitting):
    """LatentPrecision: X and Z stack K and L. f treats them apart, and g penalises their sum C."""

    def __init__(self, problem: LatentPrecision, scale: Array) -> None:
        super().__init__(problem, scale)
        self.trace_cost = np.diag(problem.beta * scale**2)

    def prox_f(self, target: Array, rho: float) -> Array:
        K = prox_logdet(target[0] - self.S / rho, rho)
        return np.array([K, from_spectrum(*eigh(target[1] - self.trace_cost / rho))])

    def prox_g(self, target: Array, rho: float) -> Array:
        C = self.prox_l1(target[0] + target[1], rho / 2)
        K = (C + target[0] - target[1]) / 2
        return np.array([K, C - K])

    def diagonal(self, X: Array) -> Array:
        return X[0].diagonal() + X[1].diagonal()

    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        U = covariance * self.pairs - self.S
        return np.array([values["C"] - values["L"], values["L"]]) / self.pairs, np.array([U, U])

    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[Variables, Variables]:
        return {"C": (Z[0] + Z[1]) * self.pairs, "L": X[1] * self.pairs}, {"U": multiplier[0] / self.pairs}


class DiLat(Splitting):
    """DiLatStep, with the latent nodes whitened so that an ill-conditioned T does not slow it.

    X and Z hold the block matrix [[C, H], [Hᵀ, c² I]] and a copy of W, where W = H G and c² GᵀG = T.
    f takes the log-det of the block and the group norm of the copy. g takes the l1 norm and the trace
    weight, holds the last block, and ties the copy to H, which is a diagonal solve because GGᵀ is.
    """

    # c and the copy's weight: any positive values converge; these took the fewest iterations.
    LATENT_UNIT = 1.5
    COPY_WEIGHT = 1.25

    def __init__(self, problem: DiLatStep, scale: Array) -> None:
        super().__init__(problem, scale)
        self.problem = problem
        self.n1, n2 = problem.B0.shape
        self.order = self.n1 + n2
        spectrum, basis = problem.theta2_spectrum
        deviation = np.sqrt(problem.theta2.diagonal())
        self.G = (basis * np.sqrt(spectrum)).T * deviation / self.LATENT_UNIT
        self.to_copy = self.G * (self.COPY_WEIGHT / deviation)
        self.from_copy = np.outer(scale, deviation / self.COPY_WEIGHT)
        self.stiffness = 2 + spectrum * (self.COPY_WEIGHT / self.LATENT_UNIT) ** 2
        self.trace_cost = 2 * problem.trace_weight * (scale[:, None] / self.LATENT_UNIT) ** 2
        self.group_weights = problem.beta * self.from_copy
        self.last = self.LATENT_UNIT**2 * np.eye(n2)
        pull = scale[:, None] * (problem.S @ problem.B0 @ self.G.T)
        self.linear = self._joined(self.S, -pull, 0, 0)

    def prox_f(self, target: Array, rho: float) -> Array:
        result = target - self.linear / rho
        block, copy = self._parts(result)
        block[:], copy[:] = prox_logdet(block, rho), prox_groups(copy, self.group_weights / rho)
        return result

    def prox_g(self, target: Array, rho: float) -> Array:
        (block, copy), n1 = self._parts(target), self.n1
        H = (2 * block[:n1, n1:] + copy @ self.to_copy.T) / (self.stiffness + self.trace_cost / rho)
        return self._joined(self.prox_l1(block[:n1, :n1], rho), H, self.last, H @ self.to_copy)

    def growth(self, nodes: Array) -> Array:
        return self._joined(np.outer(nodes, nodes), nodes[:, None], 1, nodes[:, None])

    def diagonal(self, X: Array) -> Array:
        return self._parts(X)[0].diagonal()[: self.n1]

    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        problem, B, c2 = self.problem, values["B"], self.LATENT_UNIT**2
        H, scaled = c2 * B @ self.G.T / self.scale[:, None], covariance * self.pairs
        cross = scaled @ H / c2
        V = 2 * (problem.S @ problem.B0 - covariance @ B - problem.trace_weight * B)
        last = (self.last / c2 + H.T @ cross) / c2
        Z = self._joined(values["C"] / self.pairs, H, self.last, H @ self.to_copy)
        return Z, self._joined(scaled, -cross, (last + last.T) / 2, -V * self.from_copy) - self.linear

    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[Variables, Variables]:
        n1, (block_dual, copy_dual) = self.n1, self._parts(multiplier)
        W = self._parts(X)[1] * self.from_copy
        values = {"C": self._parts(Z)[0][:n1, :n1] * self.pairs, "B": self.problem.B_of(W), "W": W}
        return values, {"U": block_dual[:n1, :n1] / self.pairs, "V": -copy_dual / self.from_copy}

    def _parts(self, flat: Array) -> tuple[Array, Array]:
        return flat[: self.order**2].reshape(self.order, -1), flat[self.order**2 :].reshape(self.n1, -1)

    def _joined(self, C: Array, H: Array, last: Array | float, copy: Array | float) -> Array:
        flat = np.empty(self.order**2 + self.problem.B0.size)
        (block, rest), n1 = self._parts(flat), self.n1
        block[:n1, :n1], block[:n1, n1:], block[n1:, :n1], block[n1:, n1:], rest[:] = C, H, H.T, last, copy
        return flat


def splitting_of(problem: LogDetProblem, scale: Array) -> Splitting:
    """The splitting for this class of problem."""
    if isinstance(problem, DiLatStep):
        return DiLat(problem, scale)
    return Latent(problem, scale) if isinstance(problem, LatentPrecision) else Direct(problem, scale)
