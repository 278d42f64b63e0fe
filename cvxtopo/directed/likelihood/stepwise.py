"""Best-subset search in a quadratic model, by the sweep operator."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from cvxtopo.arrays import Array, Mask

# An entry is not added once the others explain all but this share of its curvature.
LEAST_PIVOT = 1e-6
# A move must gain this much, in units of chi-square, so that ties do not cycle.
LEAST_GAIN = 1e-2
# Two entries less correlated than this gain no more together than apart.
LEAST_CORRELATION = 0.1


class Subsets:
    """Minimise xᵀFx − 2 rᵀx + the penalties of the non-zero entries of x, one or two entries at a time.

    The table is F swept on the chosen entries. Its diagonal holds minus the variance of a chosen entry
    and the remaining curvature of any other; `side` holds the value of the one, the score of the other.
    """

    def __init__(self, curvature: Array, target: Array, n_chosen: int, penalties: Array) -> None:
        """The first `n_chosen` entries start as chosen."""
        inside, outside = slice(n_chosen), slice(n_chosen, None)
        covariance = np.linalg.inv(curvature[inside, inside])
        slopes = covariance @ curvature[inside, outside]
        remaining = curvature[outside, outside] - curvature[outside, inside] @ slopes
        self.table = np.asfortranarray(np.block([[-covariance, slopes], [slopes.T, remaining]]))
        self.side = np.r_[covariance @ target[inside], target[outside] - target[inside] @ slopes]
        self.chosen: Mask = np.arange(len(target)) < n_chosen
        self.penalties = penalties
        self.least_pivots = LEAST_PIVOT * np.abs(np.diag(curvature))

    @property
    def values(self) -> Array:
        """The minimiser on the chosen entries."""
        return np.where(self.chosen, self.side, 0.0)

    def moves(self, barred: Mask) -> Iterator[list[int]]:
        """Make improving moves while there are any, and yield the entries that each one toggled."""
        if not len(self.side):
            return
        while True:
            gains = np.where(barred, -np.inf, self._single_gains())
            best = int(np.argmax(gains))
            if gains[best] > LEAST_GAIN:
                self._toggle(best)
                yield [best]
                continue
            first, second = self._correlated_pairs(barred)
            gains = self.pair_gains(first, second)
            improving = [k for k in np.argsort(-gains)[: np.sum(gains > LEAST_GAIN)]]
            if not improving:
                return
            for k in improving:
                if self.pair_gains(first[[k]], second[[k]])[0] > LEAST_GAIN:
                    pair = sorted([int(first[k]), int(second[k])], key=lambda entry: not self.chosen[entry])
                    for entry in pair:
                        self._toggle(entry)
                    yield pair

    def pair_gains(self, first: np.ndarray, second: np.ndarray) -> Array:
        """What toggling each `first` entry together with its `second` would gain."""
        # Drops go first: an edge's reverse often has no curvature left until the edge is gone.
        first, second = np.where(self.chosen[first], [first, second], [second, first])
        pivot, cross = self.table[first, first], self.table[first, second]
        with np.errstate(all="ignore"):
            next_pivot = self.table[second, second] - cross**2 / pivot
            next_side = self.side[second] - cross * self.side[first] / pivot
        return self._gains(first, self.side[first], pivot) + self._gains(second, next_side, next_pivot)

    def _single_gains(self) -> Array:
        return self._gains(slice(None), self.side, np.diagonal(self.table))

    def _gains(self, entries: np.ndarray | slice, side: Array, pivot: Array) -> Array:
        chosen, penalties = self.chosen[entries], self.penalties[entries]
        possible = np.where(chosen, pivot < 0, pivot > self.least_pivots[entries])
        gains = side**2 / np.where(possible, pivot, 1.0) + np.where(chosen, penalties, -penalties)
        return np.where(possible, gains, -np.inf)

    def _correlated_pairs(self, barred: Mask) -> tuple[np.ndarray, np.ndarray]:
        spread = np.where(
            barred, np.inf, np.sqrt(LEAST_CORRELATION * np.abs(np.diagonal(self.table))) + 1e-150
        )
        first, second = np.nonzero(np.abs(self.table.T) > np.outer(spread, spread))
        return first[first < second], second[first < second]

    def _toggle(self, entry: int) -> None:
        column, side = self.table[:, entry].copy(), self.side[entry]
        pivot, sign = column[entry], -1.0 if self.chosen[entry] else 1.0
        self.table = blas.dger(-1 / pivot, column, column, a=self.table, overwrite_a=True)
        self.side -= column * (side / pivot)
        self.table[:, entry] = self.table[entry] = sign * column / pivot
        self.table[entry, entry] = -1 / pivot
        self.side[entry] = sign * side / pivot
        self.chosen[entry] = not self.chosen[entry]
