"""The convex baselines of the DiLat slides: GLasso, LV-GGM and GenLap.

`alpha` is a matrix of weights, used as given, or a number, which spares the diagonal.
`penalize_diagonal=True` extends a number to the diagonal; `False` also clears a matrix's diagonal.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxtopo.arrays import Array, non_negative
from cvxtopo.problems import boundedness
from cvxtopo.problems.base import Values
from cvxtopo.problems.definite import cholesky, logdet, range_basis
from cvxtopo.problems.logdet import FEASIBILITY_TOLERANCE, LogDetProblem, Weight, relative_to_diagonal

# Conjugate gradients stop when the squared residual has fallen this far, or after so many steps.
COMPLEMENTARY_GOAL, COMPLEMENTARY_STEPS = 1e-8, 10
# Below this order, or above this share of non-zeros, dense factorisations grade C more quickly.
SMALLEST_SPARSE_ORDER, LARGEST_DENSITY = 150, 0.05


@dataclass(frozen=True, eq=False)
class _DirectPrecision(LogDetProblem):
    """A problem in which C is itself the precision."""

    S: Array
    alpha: Any
    _: KW_ONLY
    penalize_diagonal: bool | None = None

    def __post_init__(self) -> None:
        self._read_data(diagonal_by_default=False)

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        return {"C": self.S.shape}

    def precision(self, values: Values) -> Array:
        return values["C"]

    def bracket(self, values: Values, dual: Values | None = None) -> tuple[float, float]:
        """For a large sparse C, the same two numbers without a dense factorisation."""
        if self.size < SMALLEST_SPARSE_ORDER or dual is None or not self._fits(dual):
            return super().bracket(values, dual)
        from cvxtopo.problems.sparse_logdet import SparseMatrix  # loads numba, which small problems spare

        if len(flat := np.flatnonzero(values["C"] != 0)) > LARGEST_DENSITY * self.size**2:
            return super().bracket(values, dual)
        C = SparseMatrix(values["C"], flat)
        penalty = np.where(C.entries > 0, self._upper_limit.take(flat), -self.alpha.take(flat)) @ C.entries
        if not np.isfinite(penalty) or (values["C"][C.columns, C.rows] != C.entries).any():
            return super().bracket(values, dual)  # which knows how much rounding to forgive
        logdet_C = C.logdet()
        if logdet_C == -np.inf:
            return np.inf, -np.inf
        U = np.ascontiguousarray(dual["U"], dtype=float)
        logdet_W = C.logdet_near_inverse(self.S, U, self.alpha, self._upper_limit, logdet_C)
        bound = self.lower_bound(values, dual) if logdet_W is None else self.size + logdet_W
        return float(self.S.take(flat) @ C.entries + penalty) - logdet_C, bound


@dataclass(frozen=True, eq=False)
class SparsePrecision(_DirectPrecision):
    """The graphical lasso: minimise −logdet C + tr(S C) + <alpha, |C|>."""

    @classmethod
    def unchecked(cls, S: Array, alpha: Array) -> Self:
        """For a solver's inner problems: no copies, no validation, and `alpha` already a matrix."""
        problem = object.__new__(cls)
        problem.__dict__.update(S=S, alpha=alpha, penalize_diagonal=None)
        return problem


@dataclass(frozen=True, eq=False)
class LaplacianPrecision(_DirectPrecision):
    """The graphical lasso over generalised Laplacians: no entry of C off the diagonal is positive."""

    @cached_property
    def _upper_limit(self) -> Array:
        return np.where(np.eye(self.size, dtype=bool), self.alpha, np.inf)

    def _broken_constraint(self, values: Values) -> str | None:
        if reason := super()._broken_constraint(values):
            return reason
        C = values["C"]
        if np.count_nonzero(C > 0) > self.size:
            edges = relative_to_diagonal(C, C) - np.eye(self.size)
            if edges.max() > FEASIBILITY_TOLERANCE:
                i, j = np.unravel_index(edges.argmax(), edges.shape)
                return f"C[{i}, {j}] is {C[i, j]:.3g}, but no entry off the diagonal may be positive"
        return None

    def _feasible_unit_dual(self) -> Array:
        return boundedness.constant_completion(self.S, self.alpha)


@dataclass(frozen=True, eq=False)
class LatentPrecision(LogDetProblem):
    """Minimise −logdet(C − L) + tr(S (C − L)) + <alpha, |C|> + beta tr L over C and L ⪰ 0."""

    S: Array
    alpha: Any
    beta: Weight
    _: KW_ONLY
    penalize_diagonal: bool | None = None

    _precision_formula = "C − L"

    def __post_init__(self) -> None:
        self._read_data(diagonal_by_default=False)
        self.__dict__["beta"] = non_negative("beta", self.beta)

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        return {"C": self.S.shape, "L": self.S.shape}

    def precision(self, values: Values) -> Array:
        return values["C"] - values["L"]

    def penalty(self, values: Values) -> float:
        return super().penalty(values) + float((self.beta * values["L"].diagonal()).sum())

    def _broken_constraint(self, values: Values) -> str | None:
        if reason := super()._broken_constraint(values):
            return reason
        L = relative_to_diagonal(values["L"], values["C"])
        if cholesky(L + FEASIBILITY_TOLERANCE * np.eye(self.size)) is None:
            return "L is not positive semidefinite"
        return None

    def _dual_objective(self, values: Values, dual: Values) -> float:
        U = self._boxed(dual["U"])
        if not np.isfinite(U).all():
            return -np.inf
        U = boundedness.into_cone(self._complementary(U, values), self.alpha, self.beta)
        return self.size + logdet(self.S + U, overwrite=True)

    def _complementary(self, U: Array, values: Values) -> Array:
        """Move the entries of U that are inside the box so that U + beta I vanishes on the range of L.

        There an error in U would break the cone, and cost the bound in first order. Conjugate
        gradients find the shortest such move; if they find none, U stays.
        """
        deviation = np.sqrt(np.abs(values["C"].diagonal()))
        if not deviation.all():
            return U
        basis = range_basis(relative_to_diagonal(values["L"], values["C"]), FEASIBILITY_TOLERANCE)
        if not basis.size:
            return U
        basis *= deviation[:, None]
        free = (np.abs(U) < (1 - FEASIBILITY_TOLERANCE) * self.alpha) / np.outer(deviation, deviation) ** 2
        residual = search = -basis.T @ (U + self.beta * np.eye(self.size)) @ basis
        moved, first = U, float(np.vdot(residual, residual))
        left = first
        for _ in range(COMPLEMENTARY_STEPS):
            move = free * (basis @ search @ basis.T)
            image = basis.T @ move @ basis
            if (
                not (curvature := np.vdot(search, image)) > COMPLEMENTARY_GOAL * left
                or left < COMPLEMENTARY_GOAL * first
            ):
                break
            moved, residual = moved + left / curvature * move, residual - left / curvature * image
            left, before = float(np.vdot(residual, residual)), left
            search = residual + left / before * search
        return self._boxed(moved) if left < first / 100 else U

    def _feasible_unit_dual(self) -> Array:
        return boundedness.definite_completion(self.S, self.alpha, self.beta)

    def _scaled_fields(self, scale: Array) -> tuple[dict[str, Any], dict[str, Array]]:
        fields, factors = super()._scaled_fields(scale)
        return fields | {"beta": self.beta * scale**2}, factors | {"L": factors["C"]}
