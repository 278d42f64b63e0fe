"""The outer objectives of JDSEM, (15), (21) and (27), as functions of H = I − A.

Each measures how far the matrices H R_m Hᵀ are from diagonal. None is convex, so nothing here
bounds a global optimum: a criterion says only whether H is feasible and whether it is stationary.
With the other rows held, each is a convex row problem. A residual lies in two rows, once on either
side of the diagonal, so the rows of (21) and (27) receive half of the criterion's `lam`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxtopo.arrays import (
    Array,
    Indices,
    Mask,
    finite_array,
    non_negative,
    read_only,
    real_array,
    soft_threshold,
    symmetric_array,
)
from cvxtopo.errors import InputError
from cvxtopo.problems.base import Problem
from cvxtopo.problems.rows import RowLasso, RowLeastSquares, RowRobust

# Forgives known entries that went through a change of units or a text file.
KNOWN_ENTRY_TOLERANCE = 1e-9
# A perfect fit has no residual to compare a move with; this share of the diagonal stands in for it.
RESIDUAL_FLOOR = 1e-2


class Fit:
    """The matrices H R_m Hᵀ, split into the input `variances` and the off-diagonal `residuals`."""

    def __init__(self, R: Array, H: Array) -> None:
        self.H, self.mixed = H, H @ R
        self.residuals = (self.mixed.reshape(-1, len(H)) @ H.T).reshape(R.shape)
        diagonals = np.einsum("mii->mi", self.residuals)
        self.variances = diagonals.copy()
        diagonals[...] = 0

    @cached_property
    def row_squares(self) -> Array:
        """‖W_n h_n‖² for each row n."""
        return np.einsum("mij,mij->i", self.residuals, self.residuals)

    @property
    def squares(self) -> float:
        return float(self.row_squares.sum())

    @cached_property
    def slope(self) -> Array:
        """W_nᵀ W_n h_n for each row n: a quarter of the gradient of `squares`."""
        return self.residuals.reshape(-1, len(self.H)).T @ self.mixed.reshape(-1, len(self.H))

    def stationarity(self, free: Mask, row_lam: float) -> float:
        """See `QuadraticCriterion.stationarity`."""
        H = self.H
        curvature = (1 - np.eye(len(H), dtype=H.dtype)) @ np.einsum("mij,mij->ij", self.mixed, self.mixed)
        flat = curvature == 0
        curvature[flat] = 1
        best = soft_threshold(H - self.slope / curvature, row_lam / curvature)
        move = np.abs(H - best) * np.sqrt(curvature)
        move[flat] = np.where(row_lam * H[flat] == 0, 0, np.inf)
        size = np.maximum(np.sqrt(self.row_squares), RESIDUAL_FLOOR * np.linalg.norm(self.variances, axis=0))
        size[size == 0] = 1  # the slope of such a row is zero too
        return float(np.max(move / size[:, None], where=free, initial=0.0))


@dataclass(frozen=True, eq=False)
class Criterion(ABC):
    """Covariances `R` (M×N×N), and `known` entries of A (N×N, NaN where unknown; None for none)."""

    R: Array
    known: Array | None = None
    lam: float = 0.0

    def __post_init__(self) -> None:
        slices = enumerate(finite_array("R", self.R, 3))
        R = np.array([symmetric_array(f"covariance {m}", matrix) for m, matrix in slices])
        known = np.full(R.shape[1:], np.nan) if self.known is None else real_array("known", self.known)
        if known.shape != R.shape[1:] or np.isinf(known).any():
            raise InputError(f"known entries must have shape {R.shape[1:]} and be finite or NaN")
        if np.nan_to_num(np.diag(known)).any():
            raise InputError("known entries on the diagonal must be 0 or NaN: a node has no edge to itself")
        np.fill_diagonal(known, 0)
        object.__setattr__(self, "R", read_only(R))
        object.__setattr__(self, "known", read_only(known))
        object.__setattr__(self, "lam", non_negative("lam", self.lam))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self.R.shape[1]

    @cached_property
    def fixed_values(self) -> Array:
        """H where it is constrained, NaN where it is free."""
        return read_only(np.eye(self.size) - np.asarray(self.known))

    @cached_property
    def free(self) -> Mask:
        """Which entries of H may move."""
        return np.isnan(self.fixed_values)

    @cached_property
    def free_rows(self) -> Indices:
        """The rows with an entry that may move, in the order of a sweep."""
        return np.flatnonzero(self.free.any(axis=1))

    def constrained(self, H: Array) -> Array:
        """A copy of `H` with the unit diagonal and the known entries put in."""
        return np.where(self.free, H, self.fixed_values)

    def infeasibility(self, H: Array) -> str | None:
        """Which constraint a finite N×N matrix `H` breaks most; None if it breaks none."""
        wanted = self.constrained(H)
        deviation = np.sqrt(np.abs(np.einsum("mii->i", self.R)))
        deviation[deviation == 0] = 1
        unit = np.maximum(np.abs(wanted), deviation[:, None] / deviation)
        excess = np.abs(H - wanted) / unit
        i, j = np.unravel_index(np.argmax(excess), excess.shape)
        if excess[i, j] <= KNOWN_ENTRY_TOLERANCE:
            return None
        return f"H[{i}, {j}] is {H[i, j]:.10g}, but is fixed at {wanted[i, j]:.10g}"

    def residuals(self, H: Array) -> Array:
        """The matrices H R_m Hᵀ without their diagonals."""
        return Fit(self.R, H).residuals

    def objective(self, H: Array) -> float:
        """The criterion at `H`, whether or not `H` is feasible."""
        return self.value(Fit(self.R, H))

    def value(self, fit: Fit) -> float:
        """The criterion at `fit.H`."""
        return self.misfit(fit) + self.lam * float(np.abs(fit.H).sum())

    @abstractmethod
    def misfit(self, fit: Fit) -> float:
        """The criterion without its penalty."""

    @abstractmethod
    def row_problem(self, H: Array, row: int) -> Problem:
        """The convex problem in one row of `H`, the others held."""

    def _fixed(self, row: int) -> dict[int, float]:
        return {int(j): float(self.fixed_values[row, j]) for j in np.flatnonzero(~self.free[row])}


class QuadraticCriterion(Criterion):
    """A criterion whose misfit is a sum of squares, so that stationarity has a closed form."""

    def stationarity(self, H: Array) -> float:
        """How far the best change of one free entry would move its row's residuals, relative to their size.

        Zero exactly at stationary points, and the same in any common unit of the data. Without a
        penalty it is the largest cosine between a row's residuals W_n h_n and a free column of W_n.
        """
        return Fit(self.R, H).stationarity(self.free, self.lam / 2)


class LeastSquaresCriterion(QuadraticCriterion):
    """Equation (15): Σ_m ‖off(H R_m Hᵀ)‖²."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam != 0:
            raise InputError("criterion (15) has no penalty; SparseCriterion takes lam")

    def misfit(self, fit: Fit) -> float:
        return fit.squares

    def row_problem(self, H: Array, row: int) -> RowLeastSquares:
        return RowLeastSquares.from_covariances(self.R, H, row, fixed=self._fixed(row))


class SparseCriterion(QuadraticCriterion):
    """Equation (21): ½ Σ_m ‖off(H R_m Hᵀ)‖² + λ‖H‖₁."""

    def misfit(self, fit: Fit) -> float:
        return fit.squares / 2

    def row_problem(self, H: Array, row: int) -> RowLasso:
        return RowLasso.from_covariances(self.R, H, row, fixed=self._fixed(row), lam=self.lam / 2)


class RobustCriterion(Criterion):
    """Equation (27): Σ_m ‖off(H R_m Hᵀ)‖₁ + λ‖H‖₁. It is judged by the gaps of its rows."""

    def misfit(self, fit: Fit) -> float:
        return float(np.abs(fit.residuals).sum())

    def row_problem(self, H: Array, row: int) -> RowRobust:
        return RowRobust.from_covariances(self.R, H, row, fixed=self._fixed(row), lam=self.lam / 2)
