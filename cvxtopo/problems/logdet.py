"""What the four log-det problems share.

Each minimises −logdet K + tr(S K) + <alpha, |C|> + more, where the precision K of the observed nodes
is C less a low-rank part. The l1 term is the largest <U, C> over a box of matrices U. Fixing any U
in the box and minimising over K gives the lower bound n + logdet(S + U).
"""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from cvxtopo.arrays import Array, non_negative, read_only, real_array, symmetric_array
from cvxtopo.errors import InputError
from cvxtopo.problems import boundedness
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.definite import cholesky, inverse, logdet

# A float. In a copy made by `in_units`, where each node has a unit of its own, an array that broadcasts.
Weight: TypeAlias = Any

# How far, relative to the diagonal of C, an answer may break symmetry, a sign or a cone: the
# rounding of a solver that works to about nine digits.
FEASIBILITY_TOLERANCE = 1e-8


def weight_matrix(alpha: Any, size: int, penalize_diagonal: bool | None, *, by_default: bool) -> Array:
    """Expand `alpha` to a read-only matrix. `by_default`: whether a scalar reaches the diagonal."""
    if penalize_diagonal not in (None, True, False):
        raise InputError(f"penalize_diagonal must be True, False or None, not {penalize_diagonal!r}")
    if real_array("alpha", alpha, copy=False).ndim == 0:
        weights = np.full((size, size), non_negative("alpha", alpha))
        penalize_diagonal = by_default if penalize_diagonal is None else penalize_diagonal
    else:
        weights = symmetric_array("alpha", alpha).copy()
        if weights.shape != (size, size):
            raise InputError(f"alpha must be a number or of shape {(size, size)}, not {weights.shape}")
        if weights.min() < 0:
            i, j = np.argwhere(weights < 0)[0]
            raise InputError(f"alpha must be at least 0, but [{i}, {j}] is {weights[i, j]:.8g}")
    if penalize_diagonal is not None and not penalize_diagonal:
        np.fill_diagonal(weights, 0)
    return read_only(weights)


def relative_to_diagonal(matrix: Array, C: Array) -> Array:
    """`matrix` in the units in which C, whose diagonal is positive, has a unit diagonal."""
    deviation = np.sqrt(C.diagonal())
    return matrix / np.outer(deviation, deviation)


class LogDetProblem(Problem):
    """A penalised Gaussian likelihood. Its dual variable is named "U"."""

    S: Array
    alpha: Array
    penalize_diagonal: bool | None

    @property
    def size(self) -> int:
        """The order of C."""
        return len(self.S)

    @abstractmethod
    def precision(self, values: Values) -> Array:
        """K, the precision of the observed nodes."""

    def penalty(self, values: Values) -> float:
        """Every term of the objective but the likelihood and a majoriser's excess."""
        return float(np.vdot(self.alpha, np.abs(values["C"])))

    @cached_property
    def dual_box(self) -> tuple[Array, Array]:
        """The entrywise limits of U."""
        return -self.alpha, self._upper_limit

    def infeasibility(self, values: Values) -> str | None:
        reason = self._broken_constraint(values)
        if reason is None and cholesky(self.precision(values)) is None:
            return f"{self._precision_formula} is not positive definite"
        return reason

    def objective(self, values: Values) -> float:
        if self._broken_constraint(values):
            return np.inf
        K = self.precision(values)
        return -logdet(K) + float(np.vdot(self.S, K)) + self.penalty(values)

    def lower_bound(self, values: Values, dual: Values | None = None) -> float:
        bound = self._dual_objective(values, dual) if self._fits(dual) and dual is not None else -np.inf
        if not bound > -np.inf and (covariance := inverse(self.precision(values))) is not None:
            bound = self._dual_objective(values, self.dual_guess(values, covariance))
        return bound if bound > -np.inf else -np.inf

    def gap(self, objective: float, lower_bound: float) -> float:
        return max(objective - lower_bound, 0.0) / self.size

    def dual_guess(self, values: Values, covariance: Array) -> dict[str, Array]:
        """The dual point that `values` imply, before repair; `covariance` is the inverse of K.

        At the optimum U = K⁻¹ − S. Adding C times the curvature pushes U past the face of the box
        wherever C is clearly not zero, so the clipped U leaves a gap of second order in the error.
        """
        variance = covariance.diagonal()
        return {"U": covariance - self.S + values["C"] * np.outer(variance, variance)}

    def require_bounded(self) -> None:
        """Raise `UnboundedError`, naming the columns at fault, if there is no minimiser."""
        if "_bounded" not in self.__dict__:
            self.feasible_dual()
            self.__dict__["_bounded"] = True

    def feasible_dual(self) -> Array:
        """A U that meets the dual constraints and makes S + U positive definite, or `UnboundedError`."""
        unit, factors = self.in_units(self.node_scale)
        return unit._feasible_unit_dual() * factors["U"]

    @cached_property
    def node_scale(self) -> Array:
        """The factor for each node that gives S + alpha a unit diagonal."""
        return 1 / np.sqrt(self.S.diagonal() + self.alpha.diagonal())

    def in_units(self, scale: Array) -> tuple[Self, Mapping[str, Array]]:
        """The same problem with node i multiplied by `scale[i]`, and the way back.

        A primal or dual variable of the copy, times the factor of its name, is in the caller's units.
        Gaps are the same in both.
        """
        fields, factors = self._scaled_fields(scale)
        return self._unchecked(fields), factors

    # What subclasses extend.

    _precision_formula = "C"

    @cached_property
    def _upper_limit(self) -> Array:
        return self.alpha

    def _read_data(self, *, diagonal_by_default: bool) -> None:
        S = symmetric_array("S", self.S)
        alpha = weight_matrix(self.alpha, len(S), self.penalize_diagonal, by_default=diagonal_by_default)
        boundedness.require_variances(S, alpha)
        self.__dict__.update(S=S, alpha=alpha)

    def _broken_constraint(self, values: Values) -> str | None:
        C = values["C"]
        if not C.diagonal().min() > 0:
            return (
                f"C is not positive definite: entry {C.diagonal().argmin()} of its diagonal is not positive"
            )
        for name in ("C", "L"):
            if name in self.shapes and not (values[name] == values[name].T).all():
                skew = relative_to_diagonal(values[name] - values[name].T, C)
                if not skew.max() <= FEASIBILITY_TOLERANCE:
                    i, j = np.unravel_index(skew.argmax(), skew.shape)
                    return f"{name} is not symmetric: [{i}, {j}] and [{j}, {i}] differ"
        return None

    def _fits(self, dual: Values | None) -> bool:
        return dual is not None and np.shape(dual.get("U", ())) == self.S.shape

    def _boxed(self, U: Array) -> Array:
        """The nearest symmetric matrix in the box, as a new array."""
        boxed = np.negative(self.alpha)
        np.maximum(U if (U == U.T).all() else symmetric_part(U), boxed, out=boxed)
        return np.minimum(boxed, self._upper_limit, out=boxed)

    def _dual_objective(self, values: Values, dual: Values) -> float:
        """The dual objective at a feasible point near `dual`."""
        covariance = self._boxed(dual["U"])
        covariance += self.S
        return self.size + logdet(covariance, overwrite=True)

    def _feasible_unit_dual(self) -> Array:
        return boundedness.definite_completion(self.S, self.alpha)

    def _scaled_fields(self, scale: Array) -> tuple[dict[str, Any], dict[str, Array]]:
        """The fields after multiplying node i by `scale[i]`, and the factors that undo it."""
        pairs = np.outer(scale, scale)
        return {"S": self.S * pairs, "alpha": self.alpha * pairs}, {"C": pairs, "U": 1 / pairs}

    def _unchecked(self, attributes: Mapping[str, Any]) -> Self:
        problem = object.__new__(type(self))
        problem.__dict__.update(attributes, penalize_diagonal=self.penalize_diagonal)
        return problem

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}  # type: ignore[attr-defined]

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        for name, value in state.items():
            self.__dict__[name] = read_only(value) if isinstance(value, np.ndarray) else value


def symmetric_part(matrix: Array) -> Array:
    """The nearest symmetric matrix."""
    return (matrix + matrix.T) / 2


def rescaled(values: Values, factors: Mapping[str, Array]) -> dict[str, Array]:
    """The variables of a copy made by `in_units`, back in the caller's units."""
    return {name: value * factors[name] for name, value in values.items()}
