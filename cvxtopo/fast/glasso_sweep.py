"""Block coordinate ascent on the dual of the graphical lasso (Banerjee et al. 2008), compiled.

The dual maximises logdet W over lower ≤ W ≤ upper, in units where W has a unit diagonal. The best row j,
given the others, is W b for the solution b of a lasso, and column j of the precision is a multiple of
−b. Each b is kept as a short list, so that the lasso runs on a small gathered matrix and only one
product per row touches all of W.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cvxtopo.arrays import Array
from cvxtopo.compiling import compiled, compiled_as_written

Floats = NDArray[Any]  # of single or double precision

# Columns of W are written this many at a time, since one alone wastes most of each cache line.
BLOCK = 16
MAX_PASSES = 200


class Workspace(NamedTuple):
    """The dual iterate and its limits, and for each row the first `length` entries of `support` and `b`."""

    W: Floats
    lower: Floats
    upper: Floats
    support: NDArray[np.uint32]
    b: Floats
    length: NDArray[np.int64]
    schur: Array
    """1 − bᵀW b for each row: one over the precision's diagonal."""


@compiled
def prepare(work: Workspace, S: Array, alpha: Array, scale: Array, signed: bool) -> None:
    """Fill in the limits, and start W at the point between them that is nearest to the identity."""
    for i in range(len(S)):
        W, lower, upper, s, a, unit = work.W[i], work.lower[i], work.upper[i], S[i], alpha[i], scale[i]
        for k in range(len(S)):
            low = (s[k] - a[k]) * (unit * scale[k])
            high = np.inf if signed else (s[k] + a[k]) * (unit * scale[k])
            lower[k], upper[k], W[k] = low, high, min(max(low, 0.0), high)
        lower[i], upper[i], W[i] = -np.inf, np.inf, 1
        work.length[i] = 0


@compiled
def _lasso(work: Workspace, j: int, scratch: Floats, accuracy: float) -> int:
    """Coordinate descent on row j's list, from which it drops the zeros. Returns the steps made."""
    W, n, index, b = work.W, np.uint64(work.length[j]), work.support[j], work.b[j]
    fitted, lower, upper = scratch[0], scratch[1], scratch[2]
    gram = scratch[3:].reshape(-1)
    for k in range(n):
        fitted[k], lower[k], upper[k] = 0, work.lower[j, index[k]], work.upper[j, index[k]]
    for k in range(n):
        row, at, weight = index[k], k * n, b[k]
        for m in range(n):
            gram[at + m] = W[row, index[m]]
        if weight != 0:
            for m in range(n):
                fitted[m] += weight * gram[at + m]
    passes, steps, largest = 0, work.length[j], np.inf
    while largest > accuracy and passes < MAX_PASSES:
        passes, largest = passes + 1, 0.0
        for k in range(n):
            others = fitted[k] - b[k]
            new = min(max(others, lower[k]), upper[k]) - others
            change, at = new - b[k], k * n
            if change != 0:
                b[k], steps, largest = new, steps + 1, max(largest, abs(change))
                for m in range(n):
                    fitted[m] += change * gram[at + m]
    kept, explained = 0, 0.0
    for k in range(n):
        if b[k] != 0:
            explained += b[k] * (2.0 * (lower[k] if b[k] > 0 else upper[k]) - fitted[k])
            index[kept], b[kept] = index[k], b[k]
            kept += 1
    work.length[j], work.schur[j] = kept, 1 - explained
    return int(steps)


@compiled
def _product(work: Workspace, j: int, w: Floats) -> None:
    """w = W b, four rows at a time, and exactly on its limits where b is not zero."""
    W, n, index, b = work.W, work.length[j], work.support[j], work.b[j]
    for i in range(len(w)):
        w[i] = 0
    for k in range(0, n - 3, 4):
        r0, r1, r2, r3 = index[k], index[k + 1], index[k + 2], index[k + 3]
        b0, b1, b2, b3 = b[k], b[k + 1], b[k + 2], b[k + 3]
        for i in range(len(w)):
            w[i] += b0 * W[r0, i] + b1 * W[r1, i] + b2 * W[r2, i] + b3 * W[r3, i]
    for k in range(n - n % 4, n):
        r0, b0 = index[k], b[k]
        for i in range(len(w)):
            w[i] += b0 * W[r0, i]
    for k in range(n):
        w[index[k]] = work.lower[j, index[k]] if b[k] > 0 else work.upper[j, index[k]]


@compiled
def _admit(work: Workspace, j: int, w: Floats) -> float:
    """Clip w to its limits and list the entries that broke them. Returns the largest breach."""
    lower, upper, n, largest = work.lower[j], work.upper[j], work.length[j], 0.0
    breaches = np.int32(0)
    for i in range(len(w)):
        breaches = np.int32(breaches + np.int32((w[i] < lower[i]) | (w[i] > upper[i])))
    at: Any = np.uint64(0)  # unsigned, so that numba leaves out the test for a negative index
    while breaches:
        if (w[at] < lower[at]) | (w[at] > upper[at]):
            inside = min(max(w[at], lower[at]), upper[at])
            w[at], largest = inside, max(largest, abs(w[at] - inside))
            work.support[j, n], work.b[j, n] = at, 0
            n, breaches = n + 1, breaches - 1
        at += np.uint64(1)
    work.length[j] = n
    return largest


@compiled
def sweep(work: Workspace, scratch: Floats, first: int, last: int, accuracy: float) -> tuple[float, float]:
    """Update rows first to last − 1. Returns their squared change, NaN on a breakdown, and the effort."""
    W, size = work.W, len(work.W)
    w, moved, effort = np.empty(size, W.dtype), 0.0, 0.0
    for begin in range(first, last, BLOCK):
        end = min(begin + BLOCK, last)
        for j in range(begin, end):
            if work.length[j] == 0:
                _product(work, j, w)
                _admit(work, j, w)
            for _ in range(MAX_PASSES):
                n = work.length[j]
                for k in range(n):
                    row = work.support[j, k]
                    for pending in range(np.uint64(begin), np.uint64(j)):
                        W[row, pending] = W[pending, row]
                effort += n * (_lasso(work, j, scratch, accuracy) + size)
                _product(work, j, w)
                if not _admit(work, j, w) > 3 * accuracy:
                    break
            if not work.schur[j] > 0:
                return np.nan, effort
            w[j] = 1
            for pending in range(begin, j):
                W[j, pending], W[pending, j] = W[pending, j], w[pending]
            squares = w[j] - w[j]
            for i in range(size):
                squares += (w[i] - W[j, i]) * (w[i] - W[j, i])
                W[j, i] = w[i]
            moved += squares
        for i in range(size):
            for j in range(np.uint64(begin), np.uint64(end)):
                W[i, j] = W[j, i]
    return moved, effort + (last - first) * size


@compiled_as_written  # so that U is exactly symmetric
def read_answer(
    work: Workspace,
    scratch: Floats,
    S: Array,
    alpha: Array,
    scale: Array,
    accuracy: float,
    C: Array,
    U: Array,
) -> None:
    """Write the primal point into C, which holds zeros, and the dual point into U, in the caller's units."""
    size, deviation = len(S), 1 / scale
    for j in range(size):
        _lasso(work, j, scratch, accuracy)  # early rows were fitted to an older W
        for i in range(size):
            U[j, i] = work.W[j, i] * (deviation[j] * deviation[i]) - S[j, i]
        U[j, j] = alpha[j, j]
    for j in range(size):
        C[j, j] = scale[j] ** 2 / work.schur[j]
        for k in range(work.length[j]):
            i = work.support[j, k]
            C[i, j] = C[j, i] = C[j, i] - work.b[j, k] * scale[i] * scale[j] / (2 * work.schur[j])
            U[i, j] = U[j, i] = alpha[j, i] if work.b[j, k] < 0 else -alpha[j, i]
