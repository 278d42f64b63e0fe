"""Best-subset search in a quadratic model, by the sweep operator."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from cvxtopo.arrays import Array, Indices, Mask

# An entry is not added once the others explain all but this share of its curvature.
_LEAST_PIVOT = 1e-6
# A move must gain this much, in units of chi-square, so that ties do not cycle.
_LEAST_GAIN = 1e-2
# Two entries less correlated than this gain no more together than apart.
_LEAST_CORRELATION = 0.1
# In a nearly singular model rounding can make moves go round in circles.
_MOST_MOVES_PER_ENTRY = 3
_MOST_PAIR_SCANS = 8
# Updates of the table are collected, so that one matrix product applies this many.
_BATCH = 64


class Subsets:
    """Minimise xᵀFx − 2 rᵀx + the penalties of the non-zero entries of x, one or two entries at a time.

    The table is F swept on the chosen entries. Its diagonal, `_pivots`, holds minus the variance of a
    chosen entry and the remaining curvature of any other; `_side` holds the value or the score.
    """

    def __init__(self, curvature: Array, target: Array, n_chosen: int, penalties: Array) -> None:
        """The first `n_chosen` entries start as chosen."""
        self._scales = np.sqrt(np.abs(curvature.diagonal())) + 1e-100
        table, target = curvature / self._scales, target / self._scales
        table /= self._scales[:, None]
        inside, outside = slice(n_chosen), slice(n_chosen, None)
        covariance = np.linalg.inv(table[inside, inside])
        slopes = covariance @ table[inside, outside]
        table[outside, outside] -= table[outside, inside] @ slopes
        table[inside, inside], table[inside, outside], table[outside, inside] = -covariance, slopes, slopes.T
        self._table, self._pivots = table, table.diagonal().copy()
        self._side = np.r_[covariance @ target[inside], target[outside] - target[inside] @ slopes]
        self._chosen: Mask = np.arange(len(target)) < n_chosen
        self._penalties = penalties
        self._updates, self._weights, self._n_updates = np.empty((_BATCH, len(target))), np.empty(_BATCH), 0

    @property
    def values(self) -> Array:
        """The minimiser on the chosen entries."""
        return np.where(self._chosen, self._side / self._scales, 0.0)

    def moves(self, barred: Mask) -> Iterator[None]:
        """Make improving moves while there are any, pausing after each. `barred` entries stay as they are."""
        scans = 0
        for _ in range(_MOST_MOVES_PER_ENTRY * len(barred)):
            gains = np.where(barred, -np.inf, self._gains(slice(None), self._side, self._pivots))
            best = int(np.argmax(gains))
            if gains[best] > _LEAST_GAIN:
                self._toggle(best)
                yield
                continue
            pairs = self._correlated_pairs(barred)
            gains = self._pair_gains(pairs, self._table[pairs[0], pairs[1]])
            if not (gains > _LEAST_GAIN).any() or (scans := scans + 1) > _MOST_PAIR_SCANS:
                return
            for pair in pairs.T[np.argsort(-gains)[: np.sum(gains > _LEAST_GAIN)]]:
                if self._pair_gains(pair[:, None], self._row(pair[0])[pair[1:]])[0] > _LEAST_GAIN:
                    for entry in self._drops_first(pair):
                        self._toggle(entry)
                    yield

    def _drops_first(self, pairs: Indices) -> Indices:
        """An edge's reverse often has no curvature left until the edge is gone."""
        return np.where(self._chosen[pairs[0]], pairs, pairs[::-1])

    def _pair_gains(self, pairs: Indices, cross: Array) -> Array:
        first, second = self._drops_first(pairs)
        with np.errstate(all="ignore"):
            slope = cross / self._pivots[first]
            side, pivot = self._side[second] - slope * self._side[first], self._pivots[second] - slope * cross
            return self._gains(first, self._side[first], self._pivots[first]) + self._gains(
                second, side, pivot
            )

    def _gains(self, entries: Indices | slice, side: Array, pivot: Array) -> Array:
        chosen, penalties = self._chosen[entries], self._penalties[entries]
        possible = np.where(chosen, pivot < 0, pivot > _LEAST_PIVOT)
        gains = side**2 / np.where(possible, pivot, 1.0) + np.where(chosen, penalties, -penalties)
        return np.where(possible, gains, -np.inf)

    def _correlated_pairs(self, barred: Mask) -> Indices:
        self._apply_updates()
        spread = np.sqrt(_LEAST_CORRELATION * np.abs(self._pivots)) + 1e-100
        spread[barred] = np.inf
        pairs = np.array(
            np.divmod(np.flatnonzero(np.abs(self._table) / spread > spread[:, None]), len(spread))
        )
        return pairs[:, pairs[0] < pairs[1]]

    def _row(self, entry: int) -> Array:
        updates = self._updates[: self._n_updates]
        return self._table[entry] - (self._weights[: self._n_updates] * updates[:, entry]) @ updates

    def _toggle(self, entry: int) -> None:
        """A sweep is a rank-one update, but for one diagonal entry, which only `_pivots` keeps right."""
        update, pivot = self._row(entry), self._pivots[entry]
        update[entry] = pivot + (1 if self._chosen[entry] else -1)
        self._side -= update * (self._side[entry] / pivot)
        self._pivots -= update**2 / pivot
        self._pivots[entry] = -1 / pivot
        self._chosen[entry] = not self._chosen[entry]
        self._updates[self._n_updates], self._weights[self._n_updates] = update, 1 / pivot
        self._n_updates += 1
        if self._n_updates == _BATCH:
            self._apply_updates()

    def _apply_updates(self) -> None:
        if count := self._n_updates:
            updates = self._updates[:count].T
            weighted = updates * self._weights[:count]
            self._table = blas.dgemm(
                -1.0, weighted, updates, 1.0, self._table.T, trans_b=True, overwrite_c=True
            ).T
            self._n_updates = 0
