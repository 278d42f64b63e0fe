"""Each log-det problem as f(X) + g(Z) with X = Z, where f and g both have a cheap proximal map.

f holds the log-det, whose proximal map acts on eigenvalues. g holds the penalties, so Z has exact
zeros. Problems arrive normalised.
"""

from abc import ABC, abstractmethod

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Values
from cvxtopo.problems.definite import eigh, from_spectrum
from cvxtopo.problems.dilat import DiLatStep, column_norms
from cvxtopo.problems.logdet import LogDetProblem
from cvxtopo.problems.precision import LatentPrecision


def prox_logdet(target: Array, rho: float) -> Array:
    """Minimise −logdet X + rho/2 ‖X − target‖²."""
    values, vectors = eigh(target)
    larger = (np.abs(values) + np.sqrt(values**2 + 4 / rho)) / 2  # the roots' product is −1/rho
    root = vectors * np.sqrt(np.where(values > 0, larger, 1 / (rho * larger)))
    return root @ root.T


def prox_l1(target: Array, box: tuple[Array, Array], rho: float) -> Array:
    """Soft thresholding, as what is left after projecting on the dual box."""
    return target - np.minimum(np.maximum(target, box[0] / rho), box[1] / rho)


def prox_groups(target: Array, weights: Array) -> Array:
    """Minimise Σ_j ‖column j of weights ∘ W‖ + ½‖W − target‖²."""
    if not weights.any():
        return target
    # Column j is target · t / (t + weights²), where t makes ‖weights ∘ target / (t + weights²)‖ = 1.
    # One over that norm is concave in t, so Newton's method rises to the root from any lower bound.
    squares, pull = weights**2, weights * target
    t = np.maximum(column_norms(pull) - squares.max(axis=0), 0)
    for _ in range(50):
        shifted = t + squares
        terms = (pull / shifted) ** 2
        total = np.maximum(terms.sum(axis=0), 1)
        excess = np.sqrt(total) - 1
        t += excess * total / np.maximum((terms / shifted).sum(axis=0), 1e-300)
        if excess.max() < 1e-8:
            break
    return target * (t / (t + squares))


class Splitting(ABC):
    """The two proximal maps, and the way between their array and the problem's variables."""

    @abstractmethod
    def prox_smooth(self, target: Array, rho: float) -> Array:
        """The proximal map of f."""

    @abstractmethod
    def prox_penalty(self, target: Array, rho: float) -> Array:
        """The proximal map of g."""

    @abstractmethod
    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        """Z, and the multiplier that makes it a fixed point of f's map. `covariance` is K⁻¹."""

    @abstractmethod
    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """The primal and dual variables."""


class Direct(Splitting):
    """SparsePrecision and LaplacianPrecision: X and Z are both C."""

    def __init__(self, problem: LogDetProblem) -> None:
        self.problem = problem

    def prox_smooth(self, target: Array, rho: float) -> Array:
        return prox_logdet(target - self.problem.S / rho, rho)

    def prox_penalty(self, target: Array, rho: float) -> Array:
        return prox_l1(target, self.problem.dual_box, rho)

    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        return values["C"], covariance - self.problem.S

    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        return {"C": Z}, {"U": multiplier}


class Latent(Splitting):
    """LatentPrecision: X and Z stack K and L. f treats them apart, and g penalises their sum C."""

    def __init__(self, problem: LatentPrecision) -> None:
        self.problem = problem

    def prox_smooth(self, target: Array, rho: float) -> Array:
        K = prox_logdet(target[0] - self.problem.S / rho, rho)
        return np.stack([K, from_spectrum(*eigh(target[1] - np.diag(self.problem.beta / rho)))])

    def prox_penalty(self, target: Array, rho: float) -> Array:
        C = prox_l1(target[0] + target[1], self.problem.dual_box, rho / 2)
        K = (C + target[0] - target[1]) / 2
        return np.stack([K, C - K])

    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        U = covariance - self.problem.S
        return np.stack([values["C"] - values["L"], values["L"]]), np.stack([U, U])

    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        return {"C": Z[0] + Z[1], "L": X[1]}, {"U": multiplier[0]}


class DiLat(Splitting):
    """DiLatStep: X and Z are [[C, W], [Wᵀ, T]], and g holds the last block at T.

    A trace weight adds one more copy of W, as extra columns, on which f takes that term.
    """

    def __init__(self, problem: DiLatStep) -> None:
        self.problem = problem
        self.n1, n2 = problem.B0.shape
        self.order = self.n1 + n2
        self.copied = bool(problem.trace_weight.any())
        pull = problem.S @ problem.B0
        self.linear = np.zeros((self.order, self.order))
        self.linear[: self.n1, : self.n1] = problem.S
        self.linear[: self.n1, self.n1 :], self.linear[self.n1 :, : self.n1] = -pull, -pull.T
        if self.copied:
            spectrum, self.basis = eigh(problem.theta2)
            self.curvature = 2 * problem.trace_weight / spectrum

    def _parts(self, flat: Array) -> tuple[Array, Array]:
        return flat[: self.order**2].reshape(self.order, -1), flat[self.order**2 :].reshape(self.n1, -1)

    def _joined(self, C: Array, W: Array, last: Array, copy: Array) -> Array:
        flat = np.empty(self.order**2 + self.copied * W.size)
        (block, rest), n1 = self._parts(flat), self.n1
        block[:n1, :n1], block[:n1, n1:], block[n1:, :n1], block[n1:, n1:] = C, W, W.T, last
        if self.copied:
            rest[:] = copy
        return flat

    def prox_smooth(self, target: Array, rho: float) -> Array:
        block, copy = self._parts(target)
        if self.copied:
            copy = (copy @ self.basis / (1 + self.curvature / rho)) @ self.basis.T
        return np.concatenate([prox_logdet(block - self.linear / rho, rho).ravel(), copy.ravel()])

    def prox_penalty(self, target: Array, rho: float) -> Array:
        (block, copy), n1, count = self._parts(target), self.n1, 2 + self.copied
        mean = (2 * block[:n1, n1:] + copy) / 3 if self.copied else block[:n1, n1:]
        W = prox_groups(mean, self.problem.beta / (count * rho))
        return self._joined(prox_l1(block[:n1, :n1], self.problem.dual_box, rho), W, self.problem.theta2, W)

    def pack(self, values: Values, covariance: Array) -> tuple[Array, Array]:
        problem, B = self.problem, values["B"]
        W, cross = B @ problem.theta2, covariance @ B
        multiplier = self._joined(
            covariance - problem.S,
            problem.S @ problem.B0 - cross,
            problem.theta2_inverse + B.T @ cross,
            -2 * problem.trace_weight * B,
        )
        return self._joined(values["C"], W, problem.theta2, W), multiplier

    def unpack(self, X: Array, Z: Array, multiplier: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        block, (dual, copy), n1 = self._parts(Z)[0], self._parts(multiplier), self.n1
        W, V = block[:n1, n1:], 2 * dual[:n1, n1:] + (copy if self.copied else 0)
        return {"C": block[:n1, :n1], "B": self.problem.B_of(W), "W": W}, {"U": dual[:n1, :n1], "V": V}


def splitting_of(problem: LogDetProblem) -> Splitting:
    """The splitting for this class of problem."""
    if isinstance(problem, DiLatStep):
        return DiLat(problem)
    return Latent(problem) if isinstance(problem, LatentPrecision) else Direct(problem)
