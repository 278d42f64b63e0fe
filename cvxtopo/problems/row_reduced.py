"""A row problem with its known entries eliminated, as in (18), and its units removed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cvxtopo.arrays import EPS, Array, Indices, Mask
from cvxtopo.errors import SizeLimitError

# A singular value of unit columns below this counts as zero: forming W = H R leaves noise this large.
RANK_TOLERANCE = 1e-12
# The l1 fit feels such a direction at first order, so its solvers may still go this far along one.
FAINT_STEP = 30.0
# An entry whose effect on the residual is this small, beside the other entries', is rounding noise.
ZERO_TOLERANCE = 1e-14
# Up to this size it may be noise that the condition number enlarged; a refit without it decides.
DOUBTFUL = 1e-11
# A residual shorter than this has lost too many digits to cancellation to serve as the dual point.
FAINT_RESIDUAL = 1e-6
# A positive weight is at least this, which no objective can feel, so that its ratios stay in range.
LEAST_WEIGHT = 1e-60
# The l1 solvers hold about four matrices of this many cells, 3 GB in all.
MOST_TERM_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class ReducedRow:
    """Minimise ½‖Ax + e‖² (degree 2) or ‖Ax + e‖₁ (degree 1), plus Σ weights |x|.

    The columns of A and the vector e have unit length, so rescaled data give the same numbers.
    Free entries that no data could pay the penalty for are zero, and have no column here.
    """

    A: Array
    e: Array
    weights: Array
    degree: int
    columns: Indices
    """The entries of h that x stands for."""
    entry_units: Array
    residual_unit: float
    known: Array
    """h with its free entries zero."""

    @classmethod
    def of(cls, W: Array, free: Mask, h: Array, lam: float, degree: int) -> Self:
        """Reduce the problem whose known entries are those of `h` outside `free`."""
        known = np.where(free, 0.0, h)
        e = W @ known
        unit = float(np.linalg.norm(e))
        lengths = np.sqrt(np.einsum("ij,ij->j", W, W))
        # No dual point has a larger inner product with the column than this.
        reach = lengths * unit if degree == 2 else np.abs(W).sum(axis=0)
        columns = np.flatnonzero(free & (reach > lam) & (lengths > 0) & (unit > 0))
        unit, lengths = unit or 1.0, lengths[columns]
        weights = np.maximum(lam / lengths / unit ** (degree - 1), LEAST_WEIGHT if lam else 0.0)
        A = W.take(columns, axis=1)
        A /= lengths
        return cls(A, e / unit, weights, degree, columns, unit / lengths, unit, known)

    @property
    def size(self) -> int:
        return len(self.columns)

    def objective(self, x: Array) -> float:
        residual = self.A @ x + self.e
        fit = residual @ residual / 2 if self.degree == 2 else np.abs(residual).sum()
        return float(fit + self.weights @ np.abs(x))

    def to_x(self, h: Array) -> Array:
        return h[self.columns] / self.entry_units

    def to_h(self, x: Array) -> Array:
        """The whole row in the caller's units, with rounding noise set to exact zeros."""
        h = self.known.copy()
        x = self._without_doubtful(np.where(np.abs(x) > ZERO_TOLERANCE, x, 0.0))
        h[self.columns] = x * self.entry_units
        return h

    def _without_doubtful(self, x: Array) -> Array:
        """Where an exact fit, not the penalty, makes entries vanish, they come out as rounding."""
        kept = np.abs(x) > DOUBTFUL
        if not x[~kept].any() or (self.degree == 2 and self.weights.any()):
            return x
        tidy = np.where(kept, x, 0.0)
        residual = self.A @ tidy + self.e
        fitted = (np.abs(residual) < DOUBTFUL) | (self.degree == 2)
        tidy[kept] -= np.linalg.lstsq(self.A[fitted][:, kept], residual[fitted], rcond=RANK_TOLERANCE)[0]
        before = self.objective(x)
        rounding = ZERO_TOLERANCE**2 if self.degree == 2 else EPS * np.abs(self.e).sum()
        return tidy if self.objective(tidy) <= before * (1 + ZERO_TOLERANCE) + rounding else x

    @property
    def dual_unit(self) -> float:
        """What a dual point of this problem is multiplied by to suit the caller's."""
        return self.residual_unit ** (self.degree - 1)

    @cached_property
    def compressed(self) -> tuple[Array, Array]:
        """A triangular (A, e) with the same ‖Ax + e‖₂ for every x. It does not keep the l1 norm."""
        triangle = np.asarray(np.linalg.qr(np.column_stack([self.A, self.e]), mode="r"))
        return triangle[:, :-1], triangle[:, -1]

    def expanded(self, y: Array) -> Array | None:
        """The dual point behind one of the compressed problem; None where the residual will do as well."""
        if np.linalg.norm(y) > FAINT_RESIDUAL:
            return None
        return np.linalg.qr(np.column_stack([self.A, self.e]))[0] @ y

    def stacked(self) -> tuple[Array, Array, Array]:
        """The l1 problem as Σ costs |terms x + offsets|: the rows of A, then one term for each entry."""
        m, n = self.A.shape
        if (m + n) * n > MOST_TERM_CELLS:
            raise SizeLimitError(
                f"an l1 fit with {m} rows and {n} free entries is too large: "
                f"(rows + entries) × entries must be at most {MOST_TERM_CELLS:,}"
            )
        return (
            np.vstack([self.A, np.eye(n)]),
            np.append(self.e, np.zeros(n)),
            np.append(np.ones(m), self.weights),
        )


def truncated_svd(A: Array) -> tuple[Array, Array, Array]:
    """U, s, Vᵀ of a matrix of unit columns, at its numerical rank."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    rank = np.count_nonzero(s > RANK_TOLERANCE)
    return U[:, :rank], s[:rank], Vt[:rank]
