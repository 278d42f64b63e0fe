"""A criterion that is blind to a hidden confounder of constant strength.

Such a confounder adds one matrix c to the inputs' covariance S_m = H R_m Hᵀ in every segment, so only
the differences between segments are diagonal. For each pair of inputs, regress S_m[i, j] on a
constant and on the two variances, with weights share_m / (S_m[i, i] S_m[j, j]). The slopes say how
much of each input has leaked into the other, and the dense fit makes them zero.

Minimising the residuals instead would fail: rows that all follow the confounder leave none. So the
sparse fit minimises its distance from the dense one, measured by the regressions' information.
"""

from functools import cached_property

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices
from cvxtopo.directed.likelihood.criterion import Point
from cvxtopo.directed.likelihood.descent import solve_pairs
from cvxtopo.directed.likelihood.gaussian import Covariances

_MOST_STEPS = 300
# In the spectral norm, between inputs of unit variance. Below 1 the rows stay independent.
_LONGEST_STEP = 0.5


class Regressions:
    """The regression of each pair at rows G. `own` and `coupling` are its information for the slopes."""

    def __init__(self, data: Covariances, G: Array) -> None:
        self.G = G
        inputs = data.products(G) @ G.T
        self.variances = np.einsum("imi->im", inputs)
        precisions = data.shares / self.variances
        totals, mean_precisions = precisions @ (1 / self.variances.T), precisions.sum(axis=1)
        self.constant = np.einsum("im,jm,imj->ij", precisions, 1 / self.variances, inputs) / totals
        self.scores = (precisions[:, None] @ inputs)[:, 0] - mean_precisions[:, None] * self.constant
        self.totals = totals
        self.own = np.maximum(precisions @ self.variances.T - mean_precisions[:, None] ** 2 / totals, 0)
        self.coupling = 1 - np.outer(mean_precisions, mean_precisions) / totals
        for matrix in (self.scores, self.own, self.coupling):
            np.fill_diagonal(matrix, 0)

    @cached_property
    def mixing(self) -> Array:
        return np.asarray(np.linalg.inv(self.G), dtype=float)


def confounding_tests(data: Covariances, G: Array) -> Array:
    """Per sample and pair, the chi-square that a constant would gain over the Gaussian fit G."""
    pairs = Regressions(data, G)
    slopes = solve_pairs(pairs.own, pairs.coupling, pairs.scores) * pairs.scores
    return (pairs.totals * pairs.constant**2 + slopes + slopes.T)[np.triu_indices(len(G), 1)]


class UnweightedRegressions(Regressions):
    """Each segment weighs by its length alone, so the largest changes decide, as in backShift.

    That is less precise if the model holds, and leans less on the quiet segments if it does not.
    """

    def __init__(self, data: Covariances, G: Array) -> None:
        self.G = G
        inputs = data.products(G) @ G.T
        self.variances = variances = np.einsum("imi->im", inputs)
        changes = variances - (variances @ data.shares)[:, None]
        self.constant = data.shares @ inputs
        moments = np.einsum("jm,imj->ij", changes * data.shares, inputs)
        cross = (changes * data.shares) @ changes.T
        design = _blocks(np.broadcast_to(cross.diagonal(), cross.shape), cross)
        noise = _blocks(
            (variances * data.shares) @ (variances * changes**2).T,
            (variances * changes * data.shares) @ (variances * changes).T,
        )
        # The sandwich formula, turned over to give information.
        gain = design @ np.linalg.pinv(noise, hermitian=True) * (1 - np.eye(len(G)))[:, :, None, None]
        self.own, self.coupling = np.moveaxis((gain @ design)[:, :, 0], 2, 0)
        self.scores = gain[:, :, 0, 0] * moments + gain[:, :, 0, 1] * moments.T


def _blocks(own: Array, coupling: Array) -> Array:
    return np.moveaxis(np.array([[own, coupling], [coupling, own.T]]), (0, 1), (2, 3))


def diagonalize_differences(regressions: type[Regressions], data: Covariances, G: Array, tol: float) -> Array:
    """Take the leaks out of the rows of G until a step, measured by the information, is below `tol`."""
    rate, last = 1.0, np.zeros_like(G)
    for _ in progress.track(range(_MOST_STEPS), "diagonalising differences"):
        pairs = regressions(data, G)
        deviations = np.sqrt(pairs.variances @ data.shares)[:, None]
        step = -solve_pairs(pairs.own, pairs.coupling, pairs.scores)
        if abs(np.vdot(step, pairs.scores)) <= tol**2:
            break
        step *= deviations.T / deviations
        # A step that undoes the last one shows that they overshoot.
        rate, last = rate / 2 if np.vdot(step, last) < 0 else min(1.2 * rate, 1.0), step
        G = G / deviations
        G = G + min(rate, _LONGEST_STEP / float(np.linalg.norm(step, 2))) * step @ G
    return G


class DistancePoint(Point):
    """Half the squared distance of H from the dense fit, whose rows must be in the same order."""

    def __init__(self, dense: Regressions, H: Array) -> None:
        self.H, self._dense = H, dense
        relative = H @ dense.mixing
        self._scales = relative.diagonal()[:, None]
        self._leaks = relative / self._scales - np.eye(len(H))
        self._slopes = dense.own * self._leaks + dense.coupling * self._leaks.T
        self.value = float(np.vdot(self._slopes, self._leaks)) / 2

    @cached_property
    def gradient(self) -> Array:
        slopes = self._slopes - np.diag(np.sum(self._slopes * self._leaks, axis=1))
        return slopes / self._scales @ self._dense.mixing.T

    @cached_property
    def mixing(self) -> Array:
        return self._dense.mixing / self._scales.T

    @cached_property
    def own(self) -> Array:
        return self._dense.own * (self._scales.T / self._scales) ** 2

    @property
    def coupling(self) -> Array:
        return self._dense.coupling

    def row_curvature(self, row: int, columns: Indices) -> Array:
        return (self.mixing[columns] * self.own[row]) @ self.mixing.T

    @cached_property
    def entry_curvature(self) -> Array:
        return self.own @ (self.mixing**2).T
