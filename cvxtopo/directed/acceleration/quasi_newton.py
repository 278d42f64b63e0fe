"""L-BFGS on all free entries of H at once, for the least-squares criterion (15) at any size.

Sweeps crawl because rows i and j pull on the same residual. In relative steps H ← (I + E) H, the
Hessian nearly falls into 2×2 blocks that couple E[i, j] with E[j, i], and these precondition it.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import EPS, Array, Mask
from cvxtopo.problems.criteria import Criterion, Fit

_MEMORY = 10
_MOST_STEPS = 150
# The preconditioner costs about one step. H moves most at first.
_FIRST_REFRESH = 2
_REFRESH_PERIOD = 12
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 20
# Keeps a block invertible when two inputs have proportional variances.
_COUPLING = 0.9999
# The preconditioner keeps N numbers for each known entry of a partly known row.
_MOST_KNOWN_PER_ROW = 16


def quasi_newton(criterion: Criterion, fit: Fit, tol: float) -> Fit:
    """Descend from `fit` until its stationarity is below `tol`, or for a fixed number of steps."""
    free = criterion.free
    memory: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    gained = 0.0
    for count in progress.track(range(_MOST_STEPS), "joint steps"):
        # A step gains about the square of stationarity, so after a large gain the test is not worth its cost.
        if gained <= tol**1.5 * np.vdot(fit.variances, fit.variances) and fit.stationarity(free, 0.0) <= tol:
            break
        if count == _FIRST_REFRESH or count % _REFRESH_PERIOD == 0:
            precondition = _Preconditioner(fit, free)
        gradient = fit.slope * free
        step, shares = -gradient, []
        for moved, change, curvature in reversed(memory):
            shares.append(float(np.vdot(moved, step)) / curvature)
            step -= shares[-1] * change
        step = precondition(step)
        for (moved, change, curvature), share in zip(memory, reversed(shares), strict=True):
            step += (share - float(np.vdot(change, step)) / curvature) * moved
        for _ in range(_MOST_HALVINGS):
            trial = Fit(criterion.R, fit.H + step)
            if trial.squares <= fit.squares + 4 * _SUFFICIENT_DECREASE * np.vdot(gradient, step):
                break
            step /= 2
        else:
            break
        fit, change, gained = trial, trial.slope * free - gradient, fit.squares - trial.squares
        if (curvature := float(np.vdot(step, change))) > 0:
            memory.append((step, change, curvature))
    return fit


def suits(criterion: Criterion) -> bool:
    """Whether the known entries of partly known rows are few enough to handle one by one."""
    return bool(_scattered(criterion.free).sum() <= _MOST_KNOWN_PER_ROW * criterion.size)


def _scattered(free: Mask) -> Mask:
    return ~free & free.any(axis=1, keepdims=True) & ~np.eye(len(free), dtype=bool)


class _Preconditioner:
    """The inverse blocks, between a projection onto the constraints and its adjoint."""

    def __init__(self, fit: Fit, free: Mask) -> None:
        self._H, self._free = fit.H, free
        # Large residuals make the rows of H a skewed basis for steps; this straightens it.
        columns = (fit.residuals + fit.variances[:, :, None] * np.eye(len(free))).reshape(-1, len(free))
        gram = columns.T @ columns
        lengths = np.sqrt(np.diag(gram))
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        root = vectors / np.sqrt(np.maximum(values, EPS)) @ vectors.T
        self._basis = root @ (fit.H / lengths[:, None])
        profiles = fit.variances / lengths * free.any(axis=1)
        cosines = _COUPLING * profiles.T @ profiles
        self._own = 1 / (1 - cosines**2)
        np.fill_diagonal(self._own, 0)
        self._coupled = self._own * cosines
        self._known = np.nonzero(_scattered(free))
        self._repairs = np.concatenate([np.empty((0, len(free))), *self._least_repairs()])

    def _least_repairs(self) -> Iterator[Array]:
        """For each known entry, the cheapest change of its row that moves it by 1 and no other."""
        rows, columns = self._known
        for row in np.unique(rows):
            moves = np.delete(self._basis - np.outer(self._basis[:, row], self._H[row]), row, axis=0)
            yield np.linalg.pinv(moves[:, columns[rows == row]]) @ moves

    def __call__(self, gradient: Array) -> Array:
        H, rows = self._H, self._known[0]
        gradient = gradient.copy()
        gradient[self._known] -= np.einsum("kj,kj->k", self._repairs, gradient[rows])
        gradient -= np.diag(np.einsum("ij,ij->i", gradient, H))
        relative = gradient @ self._basis.T
        step = (self._own * relative - self._coupled * relative.T) @ self._basis
        step -= np.diag(step)[:, None] * H  # rescales each row to a unit diagonal
        np.subtract.at(step, rows, step[self._known][:, None] * self._repairs)
        return step * self._free
