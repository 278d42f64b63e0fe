"""One convex step of DiLat-GGM.

With T = theta2 and K = C − B T Bᵀ, DiLat-GGM minimises

    F(C, B) = −logdet K + tr(S K) + <alpha, |C|> + beta Σ_j ‖column j of B T‖ + trace_weight tr(B T Bᵀ)

Only −tr(S B T Bᵀ) is concave. Adding tr(S (B − B0) T (B − B0)ᵀ) replaces it by its tangent at B0.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from cvxtopo.arrays import EPS, Array, finite_array, non_negative, symmetric_array
from cvxtopo.errors import InputError
from cvxtopo.problems.base import Values
from cvxtopo.problems.boundedness import SINGULAR
from cvxtopo.problems.definite import cholesky, eigh, inverse, logdet, smallest_eigenvalue, unit_diagonal
from cvxtopo.problems.logdet import LogDetProblem, Weight

# Forgives the negative eigenvalues of a singular correlation matrix saved with seven digits.
SEMIDEFINITE_TOLERANCE = 1e-6


def read_theta2(theta2: ArrayLike) -> Array:
    """A read-only copy of `theta2`, which must be symmetric and positive definite."""
    matrix = symmetric_array("theta2", theta2)
    if smallest_eigenvalue(unit_diagonal(matrix)) <= SINGULAR:
        raise InputError(
            "theta2 must be positive definite, as the latent block of a precision matrix is, "
            f"but its smallest eigenvalue is {smallest_eigenvalue(matrix):.3g}"
        )
    return matrix


def require_semidefinite(S: Array) -> None:
    """Refuse an indefinite S, for which the step is no majoriser."""
    if cholesky(unit_diagonal(S) + SEMIDEFINITE_TOLERANCE * np.eye(len(S))) is None:
        raise InputError(
            f"S is indefinite (its smallest eigenvalue is {smallest_eigenvalue(S):.3g}), but DiLat-GGM "
            "needs a positive semidefinite covariance: otherwise its steps do not descend"
        )


@dataclass(frozen=True, eq=False)
class DiLatStep(LogDetProblem):
    """Minimise F(C, B) + tr(S (B − B0) T (B − B0)ᵀ). Results also show W = B T, with exact zeros.

    A number `alpha` penalises the diagonal too, as the slides do, unless `penalize_diagonal=False`.
    The dual variables are "U" and "V", whose columns have norms of at most beta.
    """

    S: Array
    theta2: Array
    alpha: Any
    beta: Weight
    B0: Array
    _: KW_ONLY
    trace_weight: Weight = 0.0
    penalize_diagonal: bool | None = None

    _precision_formula = "C − B theta2 Bᵀ"

    def __post_init__(self) -> None:
        self._read_data(diagonal_by_default=True)
        require_semidefinite(self.S)
        self.__dict__.update(
            theta2=read_theta2(self.theta2),
            beta=non_negative("beta", self.beta),
            trace_weight=non_negative("trace_weight", self.trace_weight),
        )
        self.__dict__["B0"] = self._read_centre(self.B0)

    def at(self, B0: ArrayLike) -> Self:
        """The step at another B0. It keeps this one's checks and factorisations."""
        self.require_bounded()
        shared = ("theta2_root", "theta2_inverse", "theta2_spectrum", "dual_box")
        kept = {name: getattr(self, name) for name in shared}
        return self._unchecked(self.__dict__ | kept | {"B0": self._read_centre(B0)})

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        return {"C": self.S.shape, "B": self.B0.shape}

    @cached_property
    def theta2_root(self) -> Array:
        """The lower Cholesky factor of theta2."""
        return np.asarray(np.linalg.cholesky(self.theta2), float)

    @cached_property
    def theta2_inverse(self) -> Array:
        """The inverse of theta2."""
        matrix = inverse(self.theta2)
        assert matrix is not None
        return matrix

    @cached_property
    def theta2_spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues and eigenvectors of theta2 scaled to a unit diagonal."""
        return eigh(unit_diagonal(self.theta2))

    def B_of(self, W: Array) -> Array:
        """Solve B theta2 = W."""
        return np.ascontiguousarray(lapack.dpotrs(self.theta2_root, W.T, lower=True)[0].T)

    def W_of(self, B: Array) -> Array:
        """B theta2, with the columns that are zero up to the rounding of this product set to zero."""
        W = B @ self.theta2
        rounding = 4 * len(self.theta2) * EPS * (np.abs(B) @ np.abs(self.theta2))
        W[:, (np.abs(W) <= rounding).all(axis=0)] = 0
        return W

    def with_derived(self, values: Values) -> Values:
        return values if "W" in values else {**values, "W": self.W_of(values["B"])}

    def precision(self, values: Values) -> Array:
        root = values["B"] @ self.theta2_root
        return values["C"] - root @ root.T

    def penalty(self, values: Values) -> float:
        B = values["B"]
        W = B @ self.theta2
        groups = column_norms(self.beta * W).sum()
        return super().penalty(values) + float(groups + np.vdot(self.trace_weight * B, W))

    def objective(self, values: Values) -> float:
        move = (values["B"] - self.B0) @ self.theta2_root
        return super().objective(values) + float(np.vdot(self.S @ move, move))

    def dual_guess(self, values: Values, covariance: Array) -> dict[str, Array]:
        B = values["B"]
        V = 2 * (self.S @ self.B0 - covariance @ B - self.trace_weight * B)
        # As for U: lengthen V where the column of W is clearly not zero, so that it ends on the sphere.
        curvature = 2 * np.outer(covariance.diagonal(), self.theta2_inverse.diagonal())
        push = np.einsum("ij,ij->j", V, curvature * (B @ self.theta2))
        growth = np.divide(push, column_norms(V) ** 2, out=np.zeros_like(push), where=push > 0)
        return super().dual_guess(values, covariance) | {"V": V * (1 + growth)}

    def _fits(self, dual: Values | None) -> bool:
        return dual is not None and super()._fits(dual) and np.shape(dual.get("V", ())) == self.B0.shape

    def _dual_objective(self, values: Values, dual: Values) -> float:
        covariance = self.S + self._boxed(dual["U"])
        factor = cholesky(covariance + self.trace_weight * np.eye(self.size))
        if factor is None:
            return -np.inf
        V = np.zeros_like(self.B0)
        if np.any(self.beta):
            V = dual["V"] / np.maximum(column_norms(dual["V"] / self.beta), 1)
        centre = self.B0 @ self.theta2_root
        pull = self.S @ centre
        Y = V @ self.theta2_root / 2 - pull  # times the root of T, so that the trace is a sum of squares
        whitened, _ = lapack.dtrtrs(factor, Y, lower=True)
        return self.size + logdet(covariance) + float(np.vdot(pull, centre) - np.square(whitened).sum())

    def _scaled_fields(self, scale: Array) -> tuple[dict[str, Any], dict[str, Array]]:
        fields, factors = super()._scaled_fields(scale)
        latent_scale = 1 / np.sqrt(self.theta2.diagonal())
        for_B, for_W = np.outer(scale, latent_scale), np.outer(scale, 1 / latent_scale)
        fields |= {
            "theta2": self.theta2 * np.outer(latent_scale, latent_scale),
            "beta": self.beta * for_W,
            "B0": self.B0 / for_B,
            "trace_weight": self.trace_weight * scale[:, None] ** 2,
        }
        return fields, factors | {"B": for_B, "W": for_W, "V": 1 / for_W}

    def _read_centre(self, B0: ArrayLike) -> Array:
        centre, shape = finite_array("B0", B0, 2), (self.size, len(self.theta2))
        if centre.shape != shape:
            raise InputError(f"B0 must have shape {shape}, from S and theta2, not {centre.shape}")
        return centre


def column_norms(matrix: Array) -> Array:
    """The Euclidean norm of each column."""
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
