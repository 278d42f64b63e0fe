"""The problems that one row h of H = I − A solves while the other rows are held."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxtopo.arrays import (
    Array,
    Indices,
    Mask,
    finite_array,
    non_negative,
    read_only,
    real_array,
    whole_number,
)
from cvxtopo.errors import InputError
from cvxtopo.problems import row_bounds
from cvxtopo.problems.base import Candidate, Problem, Values
from cvxtopo.problems.row_reduced import ReducedRow

# How far a known entry may be off, beside the largest: what a conic solver leaves of an equality.
FIXED_TOLERANCE = 1e-8
# Squares of numbers between the reciprocal of this and this neither overflow nor vanish.
LARGEST_MAGNITUDE = 1e140


def row_matrix(R: Array, H: Array, row: int) -> Array:
    """W of equation (17): the other rows of H times each segment's covariance, stacked."""
    return (np.delete(H, row, axis=0) @ R).reshape(-1, len(H))


@dataclass(frozen=True, eq=False, repr=False)
class RowProblem(Problem):
    """Minimise a fit of Wh plus lam ‖h‖₁, with h[j] = v for each j: v in `fixed`."""

    W: Array
    fixed: Mapping[int, float]

    degree: ClassVar[int]
    """The fit is `factor` ‖Wh‖ᵈ / d, in the d-norm."""
    factor: ClassVar[float] = 1.0
    gap_floor: ClassVar[float] = 1e-5
    """Below this share of the objective at zero free entries, gaps are no longer relative.

    At an exact fit with a tiny lam, rounding hides 5e-15 of that objective, which must pass a gap of 1e-9.
    """

    if TYPE_CHECKING:

        @property
        def lam(self) -> float: ...

    def __post_init__(self) -> None:
        object.__setattr__(self, "W", finite_array("W", self.W, 2))
        object.__setattr__(self, "fixed", MappingProxyType(_read_fixed(self.fixed, self.size)))
        object.__setattr__(self, "lam", non_negative("lam", self.lam))
        largest = np.abs(self.W).max(axis=0)
        with np.errstate(over="ignore"):
            known = np.max(largest[self.fixed_index] * np.abs(self.fixed_values), initial=0.0)
        sizes = np.append(largest, known)
        if ((sizes > LARGEST_MAGNITUDE) | ((sizes > 0) & (sizes < 1 / LARGEST_MAGNITUDE))).any():
            raise InputError(
                f"the columns of W, and their products with the fixed values, must be zero or of a size "
                f"between {1 / LARGEST_MAGNITUDE:.0e} and {LARGEST_MAGNITUDE:.0e}; rescale them"
            )

    @classmethod
    def from_covariances(
        cls,
        R: ArrayLike,
        H: ArrayLike,
        row: int,
        fixed: Mapping[int, float] | None = None,
        lam: float | None = None,
    ) -> Self:
        """The problem of row `row` of H, for covariances R of shape M×N×N, by (17).

        `fixed` holds known entries of h, which are those of A negated; h[row] = 1 is always added.
        RowLasso and RowRobust also need `lam`.
        """
        R, H = finite_array("R", R, 3), finite_array("H", H, 2)
        size = R.shape[1]
        if size < 2 or R.shape[2] != size or H.shape != (size, size):
            raise InputError(f"R must be M×N×N and H N×N with N at least 2, not {R.shape} and {H.shape}")
        if whole_number("row", row, least=0) >= size:
            raise InputError(f"row must be below {size}, the number of nodes, not {row}")
        known = _read_fixed({} if fixed is None else fixed, size)
        if known.setdefault(row, 1.0) != 1:
            raise InputError(f"fixed sets the diagonal entry h[{row}] to {known[row]}, but it is always 1")
        penalised = "lam" in [field.name for field in fields(cls)]
        if penalised == (lam is None):
            raise InputError(f"{cls.__name__} {'needs' if penalised else 'has no'} lam")
        return cls(row_matrix(R, H, row), known, *([lam] if penalised else []))

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that a copy is read-only too.
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self), tuple((given | {"fixed": dict(self.fixed)}).values())

    def __repr__(self) -> str:
        penalty = f", lam={self.lam:g}" if self.lam else ""
        return f"{type(self).__name__}(W: {len(self.W)}×{self.size}, {len(self.fixed)} fixed{penalty})"

    @property
    def size(self) -> int:
        return self.W.shape[1]

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        return {"h": (self.size,)}

    @property
    def fixed_index(self) -> Indices:
        return np.array(list(self.fixed), dtype=np.intp)

    @property
    def fixed_values(self) -> Array:
        return np.array(list(self.fixed.values()), dtype=np.float64)

    @property
    def free(self) -> Mask:
        """Which entries of h are unknown."""
        free = np.ones(self.size, dtype=bool)
        free[self.fixed_index] = False
        return free

    @cached_property
    def known(self) -> Array:
        """h with its free entries zero."""
        known = np.zeros(self.size)
        known[self.fixed_index] = self.fixed_values
        return read_only(known)

    @cached_property
    def reduced(self) -> ReducedRow:
        """The same problem over its free entries, without units."""
        return ReducedRow.of(self.W, self.free, self.known, self.lam, self.degree)

    def candidate(self, x: Array, y: Array | None = None, *, n_iter: int = 0, state: Any = None) -> Candidate:
        """A primal and a dual point of the reduced problem, in the caller's units."""
        dual = None if y is None else {"y": y * self.reduced.dual_unit}
        return Candidate({"h": self.reduced.to_h(x)}, dual, n_iter, state)

    def reduced_start(self, start: Candidate | None) -> Array:
        """A start in the reduced problem's units; zero if there is none, or if zero is better."""
        row = self.reduced
        zero = np.zeros(row.size)
        if start is None:
            return zero
        with np.errstate(over="ignore", invalid="ignore"):
            x = row.to_x(start.values["h"])
            return x if row.objective(x) <= row.objective(zero) else zero

    def reduced_dual(self, dual: Values | None) -> Array | None:
        """A dual point in the reduced problem's units; None if it is missing or of no use."""
        y = None if dual is None else dual.get("y")
        if y is None or np.shape(y) != (len(self.W),) or not np.isfinite(y).all():
            return None
        return np.asarray(y) / self.reduced.dual_unit

    def infeasibility(self, values: Values) -> str | None:
        h, index = values["h"], self.fixed_index
        allowed = FIXED_TOLERANCE * (np.abs(self.known).max() or 1.0)
        for j in index[np.abs(h[index] - self.known[index]) > allowed]:
            return f"h[{j}] is fixed at {self.known[j]:.10g}, but the answer has {h[j]:.10g}"
        return None

    def objective(self, values: Values) -> float:
        if self.infeasibility(values):
            return np.inf
        unknown = np.where(self.free, values["h"], 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            objective = self._value(self.W @ unknown + self.W @ self.known, unknown + self.known)
        return objective if np.isfinite(objective) else np.inf

    def lower_bound(self, values: Values, dual: Values | None = None) -> float:
        row, objective = self.reduced, self.objective(values)
        unit = self.factor * row.residual_unit**self.degree
        x = row.to_x(values["h"]) if np.isfinite(objective) else np.zeros(row.size)
        scale = max(row.objective(x), self._floor / unit)
        bound = unit * row_bounds.lower_bound(row, x, self.reduced_dual(dual), scale)
        return min(bound + self.lam * float(np.abs(self.known).sum()), objective)

    def gap(self, objective: float, lower_bound: float) -> float:
        if not np.isfinite(objective):
            return np.inf
        return (objective - lower_bound) / (max(objective, self._floor) or 1.0)

    @cached_property
    def _floor(self) -> float:
        """`gap_floor` times the objective at zero free entries, had the known columns not cancelled."""
        index = self.fixed_index
        at_zero = self._value(np.abs(self.W[:, index]) @ np.abs(self.known[index]), self.known)
        # Where that is zero, so is the optimum; an entry of size 1 then sets the scale.
        return self.gap_floor * (at_zero or self._value(np.abs(self.W).max(axis=1), np.ones(1)))

    def _value(self, residual: Array, h: Array) -> float:
        fit = residual @ residual / 2 if self.degree == 2 else np.abs(residual).sum()
        return float(self.factor * fit + self.lam * np.abs(h).sum())


@dataclass(frozen=True, eq=False, repr=False)
class RowLeastSquares(RowProblem):
    """Equation (16): minimise ‖Wh‖², with h[j] = v for each j: v in `fixed`."""

    degree = 2
    factor = 2.0
    lam = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class RowLasso(RowProblem):
    """Equation (22): minimise ½‖Wh‖² + lam ‖h‖₁, with h[j] = v for each j: v in `fixed`."""

    lam: float

    degree = 2


@dataclass(frozen=True, eq=False, repr=False)
class RowRobust(RowProblem):
    """Equation (28): minimise ‖Wh‖₁ + lam ‖h‖₁, with h[j] = v for each j: v in `fixed`."""

    lam: float

    degree = 1
    # Rounding enters an l1 fit at first order, so it hides up to a hundred times as much.
    gap_floor = 1e-3


def _read_fixed(fixed: Any, size: int) -> dict[int, float]:
    """The known entries as plain numbers, by rising index."""
    if not hasattr(fixed, "items"):
        raise InputError(f"fixed must map indices of h to values, as in {{0: 1.0}}, not be {fixed!r}")
    known = {}
    for index, value in fixed.items():
        if whole_number("an index in fixed", index, least=0) >= size:
            raise InputError(f"fixed has the index {index}, but h has only the entries 0 to {size - 1}")
        number = real_array(f"fixed[{index}]", value)
        if number.ndim != 0 or not np.isfinite(number):
            raise InputError(f"fixed[{index}] must be a finite number, not {value!r}")
        known[int(index)] = float(number)
    return dict(sorted(known.items()))
