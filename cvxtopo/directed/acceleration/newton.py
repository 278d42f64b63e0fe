"""Damped Newton steps on all free entries of H at once, for small graphs.

Real data can make the criteria so ill-conditioned that sweeps crawl, and sweeps of the l1 fit jam
where rows could only improve together. Absolute values are smoothed to √(x² + ε²) for falling ε.
Their signs are carried as dual variables (Chan, Golub and Mulet, 1999), which keeps the steps long.
"""

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import EPS, Array
from cvxtopo.problems.criteria import Criterion, RobustCriterion

_SMOOTHINGS = tuple(10.0**-power for power in range(2, 11))
_MOST_STEPS = 200
_SUFFICIENT_DECREASE = 1e-4
_SHORTEST_STEP = 1e-6
_DAMPING_GROWTH = 4.0
_LEAST_DAMPING = 1e-13
_MOST_DAMPING = 1e8
# A step that promises less than this share of the objective is lost in rounding.
_ROUNDING = 16 * EPS


class _SmoothAbs:
    """Σ √(x² + ε²), with a running estimate of each term's slope."""

    def __init__(self, unit: Array) -> None:
        self.unit, self.smoothing, self.dual = unit, 1.0, np.zeros_like(unit)

    def value(self, x: Array) -> float:
        return float(self._rounded(x).sum())

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        rounded = self._rounded(x)
        return x / rounded, np.maximum(1 - self.dual * x / rounded, EPS) / rounded

    def follow(self, x: Array, change: Array) -> None:
        slope, curvature = self.derivatives(x)
        self.dual = np.clip(slope + curvature * change, -1, 1)

    def _rounded(self, x: Array) -> Array:
        return np.sqrt(x**2 + (self.smoothing * self.unit) ** 2)


class _Smoothed:
    """Half the criterion (a quarter of (15)), so that each pair of rows counts once."""

    def __init__(self, criterion: Criterion, H: Array) -> None:
        self.criterion, self.damping = criterion, 0.0
        nodes = np.sqrt(np.einsum("mii->i", criterion.R))
        inputs = np.sqrt(np.abs(np.einsum("mij,ij->i", H @ criterion.R, H)) / len(criterion.R))
        self.entries = _SmoothAbs(nodes[:, None] / nodes)
        self.l1_fit = isinstance(criterion, RobustCriterion)
        self.residuals = _SmoothAbs(np.broadcast_to(np.outer(inputs, inputs), criterion.R.shape))

    def value(self, H: Array) -> float:
        E = self.criterion.residuals(H)
        misfit = self.residuals.value(E) / 2 if self.l1_fit else float(np.vdot(E, E)) / 4
        return misfit + self.criterion.lam / 2 * self.entries.value(H)

    def step(self, H: Array) -> tuple[Array, float] | None:
        """A descent direction and the decrease that its slope promises; None if there is none."""
        R, free, n = self.criterion.R, self.criterion.free, len(H)
        mixed, E = H @ R, self.criterion.residuals(H)
        slope, weight = self.residuals.derivatives(E) if self.l1_fit else (E, np.ones_like(E))
        entry_slope, entry_weight = self.entries.derivatives(H)
        gradient = (slope @ mixed).sum(axis=0) + self.criterion.lam / 2 * entry_slope

        by_row = mixed.transpose(1, 0, 2)  # [j, m, a] is (R_m h_j)[a]
        weighted = (weight * (1 - np.eye(n))).transpose(1, 2, 0)[..., None] * by_row  # [i, j, m, a]
        own = weighted.reshape(n, -1, n).transpose(0, 2, 1) @ by_row.reshape(-1, n)
        np.einsum("iaa->ia", own)[...] += self.criterion.lam / 2 * entry_weight
        coupling = weighted.transpose(0, 1, 3, 2) @ by_row[:, None]  # [i, j, a, b]
        coupling += np.tensordot(self.residuals.dual if self.l1_fit else E, R, (0, 0))

        while self.damping < _MOST_DAMPING:
            coupling[np.diag_indices(n)] = own * (1 + self.damping + self.damping * EPS**0.5 * np.eye(n))
            hessian = coupling.transpose(0, 2, 1, 3)[free][:, free]
            _, solution, failed = lapack.dposv(hessian, -gradient[free])
            if not failed:
                direction = np.zeros_like(H)
                direction[free] = solution
                change = mixed @ direction.T
                self.residuals.follow(E, (change + change.transpose(0, 2, 1)) * (1 - np.eye(n)))
                self.entries.follow(H, direction)
                return direction, -float(np.vdot(gradient, direction))
            self.damping = max(self.damping * _DAMPING_GROWTH, _LEAST_DAMPING)
        return None

    def minimize(self, H: Array, accuracy: float) -> Array:
        """Take steps until one promises less than the share `accuracy` of the objective."""
        value = self.value(H)
        for _ in range(_MOST_STEPS):
            if (found := self.step(H)) is None:
                break
            direction, promised = found
            if promised <= _ROUNDING * value:
                return H + direction
            length = 1.0
            while (reached := self.value(H + length * direction)) > (
                value - _SUFFICIENT_DECREASE * length * promised
            ):
                length /= 2
                if length < _SHORTEST_STEP:
                    return H
            H, value = H + length * direction, reached
            self.damping /= _DAMPING_GROWTH**2 if length == 1 else 1
            if promised <= accuracy * value:
                break
        return H


def newton(criterion: Criterion, H: Array) -> Array:
    """A feasible point near a local minimum. Entries that should be zero are only tiny."""
    smoothed = _Smoothed(criterion, H)
    if not smoothed.l1_fit and criterion.lam == 0:
        return smoothed.minimize(H, 0.0)
    for smoothing in _SMOOTHINGS:
        smoothed.entries.smoothing = smoothed.residuals.smoothing = smoothing
        H = smoothed.minimize(H, smoothing / 100)
    return H
