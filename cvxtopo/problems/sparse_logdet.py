"""Log-determinants for a large sparse C, where dense factorisations would cost more than the solve."""

import numpy as np

from cvxtopo.arrays import Array, Indices
from cvxtopo.compiling import compiled, compiled_as_written
from cvxtopo.problems.definite import logdet

# A node with more than this share of the others as neighbours is cheaper to leave to the dense rest.
LARGEST_PIVOT_DEGREE = 0.1
# Up to this ‖C W − I‖, the series below loses at most a tenth of the gap.
LARGEST_DEVIATION = 0.09
# C W is formed in squares of this order, which stay in the cache.
TILE = 128

_Rows = tuple[Indices, Indices, Array]  # where each row starts, and the non-zeros' columns and values


class SparseMatrix:
    """A square matrix C with the list of its non-zeros, given as ascending flat indices."""

    def __init__(self, C: Array, flat: Indices) -> None:
        self._C = C
        self.rows, self.columns = np.divmod(flat, len(C))
        self.entries = C.take(flat)
        self._starts = np.searchsorted(self.rows, np.arange(len(C) + 1))
        self._work = np.empty(C.shape)  # used twice: fresh pages cost as much as the arithmetic

    def logdet(self) -> float:
        """For a symmetric C: eliminate the nodes of low degree, and factorise the dense rest."""
        np.copyto(self._work, self._C)
        total, rest = _eliminate(self._work, np.diff(self._starts) - 1)
        return total + logdet(rest, overwrite=True)

    def logdet_near_inverse(self, S: Array, U: Array, alpha: Array, upper: Array, own: float) -> float | None:
        """A lower bound on logdet W, for W = S + U with U clipped to [−alpha, upper] and `own` = logdet C.

        None unless W is symmetric and near the inverse of C ≻ 0. Then E = C W − I has real eigenvalues e
        whose squares sum to tr E², and log(1 + e) ≥ e − e² / (2 (1 − |e|)).
        """
        _add_clipped(S, U, alpha, upper, self._work)
        trace, squares = _traces((self._starts, self.columns, self.entries), self._work)
        if not abs(squares) < LARGEST_DEVIATION**2:
            return None
        return trace - abs(squares) / (2 * (1 - abs(squares) ** 0.5)) - own


@compiled
def _eliminate(C: Array, degree: Indices) -> tuple[float, Array]:
    """The logarithms of the pivots, summed, and the Schur complement. Overwrites both arguments."""
    size = len(C)
    left, near, total, limit = size, np.empty(size, np.uint64), 0.0, 1
    while limit < LARGEST_PIVOT_DEGREE * left:
        for node in range(size):
            if not 0 <= degree[node] <= limit or left == 1:
                continue
            row, count = C[node], 0
            if not row[node] > 0:
                return -np.inf, np.ones((1, 1))
            total, left, degree[node] = total + np.log(row[node]), left - 1, -1
            for other in range(size):
                if row[other] != 0 and degree[other] >= 0:
                    near[count], count = other, count + 1
            for i in near[:count]:
                factor, gained = row[i] / row[node], 0
                for j in near[:count]:
                    gained += C[i, j] == 0
                    C[i, j] -= factor * row[j]
                degree[i] = max(degree[i] + gained - 1, 0)
        limit += 1 + limit // 3
    kept, rest = np.flatnonzero(degree >= 0), np.empty((left, left))
    for i in range(left):
        for j in range(left):
            rest[i, j] = C[kept[i], kept[j]]
    return total, rest


@compiled_as_written
def _add_clipped(S: Array, U: Array, alpha: Array, upper: Array, W: Array) -> None:
    for i in range(len(S)):
        for j in range(len(S)):
            W[i, j] = S[i, j] + min(max(U[i, j], -alpha[i, j]), upper[i, j])


@compiled
def _traces(C: _Rows, W: Array) -> tuple[float, float]:
    """tr E and tr E² for E = C W − I; NaN if W is not symmetric."""
    size, trace, squares, uneven = len(W), 0.0, 0.0, False
    below, above = np.empty((TILE, TILE + 8)), np.empty((TILE, TILE + 8))  # padded against cache conflicts
    for top in range(0, size, TILE):
        for left in range(0, top + 1, TILE):
            height, width = _tile(C, W, top, left, below)
            if left == top:
                trace += np.trace(below[:height, :height])
            else:
                _tile(C, W, left, top, above)
            mirror, total = below if left == top else above, 0.0
            for i in range(height):
                row, column = W[top + i, left:], W[left:, top + i]
                for j in range(width):
                    total += below[i, j] * mirror[j, i]
                    uneven |= row[j] != column[j]
            squares += total if left == top else 2 * total
    return trace, np.nan if uneven else squares


@compiled
def _tile(C: _Rows, W: Array, top: int, left: int, tile: Array) -> tuple[int, int]:
    """Fill `tile` with the square of C W − I that has this corner. Returns its height and width."""
    starts, columns, entries = C
    height, width, first = min(TILE, len(W) - top), min(TILE, len(W) - left), np.uint64(left)
    for i in range(height):
        for j in range(width):
            tile[i, j] = 0
        for k in range(starts[top + i], starts[top + i + 1]):
            entry, source = entries[k], columns[k]
            for at in range(np.uint64(width)):
                tile[i, at] += entry * W[source, first + at]
        if top == left:
            tile[i, i] -= 1
    return height, width
