"""The lasso row from its Gram matrix: an active-set method on an updated Cholesky factor.

Each round lets every entry in that would lower the objective, then takes Newton steps on the
support, dropping entries that reach zero. A round ends at the exact minimiser on its support, so
the method is finite. Its accuracy is that of the Gram matrix: rounding times cond(W)².
"""

import numpy as np

from cvxtopo.arrays import EPS, Array, Indices, Mask
from cvxtopo.compiling import compiled

# A Cholesky pivot below this share of its diagonal entry is the Gram matrix's own rounding.
PIVOT_NOISE = 1e-13
# Rounds in one call; under ten is usual.
ROUNDS = 1000


@compiled
def lasso_row(gram: Array, free: Mask, lam: float, h: Array, max_rounds: int = ROUNDS) -> int:
    """Minimise ½ hᵀ gram h + lam ‖h‖₁ over the `free` entries of h, in place. Returns the rounds."""
    n = len(h)
    factor, support, factored = np.empty((n, n)), np.empty(n, np.intp), np.zeros(n, np.bool_)
    gradient, step, before = np.empty(n), np.empty(n), np.empty(n)
    size, rounds = int(np.intp(0)), 0  # a literal 0 would compile each helper twice
    _refresh(gram, h, gradient)
    while rounds < max_rounds:
        for j in range(n):
            before[j] = h[j]
        if not _enter(gram, free, lam, h, gradient) and rounds > 0:
            break
        rounds += 1
        size = _drop_zeros(factor, support, factored, size, h)
        for j in range(n):
            while free[j] and h[j] != 0 and not factored[j]:
                if _append(gram, factor, support, size, j):
                    factored[j] = True
                    size += 1
                else:
                    _trade(gram, factor, support, size, lam, h, gradient, step)
                    size = _drop_zeros(factor, support, factored, size, h)
        while _newton(gram, factor, support, size, lam, h, gradient, step):
            size = _drop_zeros(factor, support, factored, size, h)
        _refresh(gram, h, gradient)
        for j in range(n):
            before[j] -= h[j]
        _refresh(gram, before, step)
        gain = 0.0  # computed from the change itself, so it does not drown in the objective's rounding
        for j in range(n):
            gain += before[j] * (gradient[j] + step[j] / 2) + lam * (abs(h[j] + before[j]) - abs(h[j]))
        if gain <= 0 and rounds > 1:
            break
    return rounds


@compiled
def _move(gram: Array, j: int, change: float, gradient: Array) -> None:
    for i in range(len(gradient)):
        gradient[i] += change * gram[j, i]


@compiled
def _refresh(gram: Array, h: Array, gradient: Array) -> None:
    for j in range(len(h)):
        gradient[j] = 0.0
    for j in range(len(h)):
        if h[j] != 0:
            _move(gram, j, h[j], gradient)


@compiled
def _enter(gram: Array, free: Mask, lam: float, h: Array, gradient: Array) -> bool:
    """One sweep of coordinate descent. Returns whether a zero entry became non-zero."""
    noise, entered = 0.0, False
    for j in range(len(h)):
        noise += 4 * EPS * abs(h[j]) * np.sqrt(abs(gram[j, j]))
    for j in range(len(h)):
        if not free[j]:
            continue
        if gram[j, j] <= 0:
            h[j] = 0.0
            continue
        pull = gram[j, j] * h[j] - gradient[j]
        excess = abs(pull) - lam
        new = np.sign(pull) * excess / gram[j, j] if excess > noise * np.sqrt(gram[j, j]) else 0.0
        if new != h[j]:
            entered |= h[j] == 0
            _move(gram, j, new - h[j], gradient)
            h[j] = new
    return entered


@compiled
def _forward(factor: Array, size: int, x: Array) -> None:
    for a in range(size):
        total = 0.0
        for b in range(a):
            total += factor[a, b] * x[b]
        x[a] = (x[a] - total) / factor[a, a]


@compiled
def _backward(factor: Array, size: int, x: Array) -> None:
    for a in range(size - 1, -1, -1):
        x[a] = value = x[a] / factor[a, a]
        for b in range(a):
            x[b] -= value * factor[a, b]


@compiled
def _append(gram: Array, factor: Array, support: Indices, size: int, j: int) -> bool:
    """Give column j the factor's next row. Returns False if it depends on the support."""
    support[size] = j
    last = factor[size]
    for a in range(size):
        last[a] = gram[j, support[a]]
    _forward(factor, size, last)
    pivot = gram[j, j]
    for a in range(size):
        pivot -= last[a] * last[a]
    last[size] = np.sqrt(abs(pivot))
    return pivot > PIVOT_NOISE * gram[j, j]


@compiled
def _room(support: Indices, size: int, h: Array, step: Array, way: float) -> tuple[float, int]:
    """How far h can go along `way` × step before an entry reaches zero, and which entry."""
    room, blocked = np.inf, -1
    for a in range(size):
        if way * step[a] * h[support[a]] < 0 and abs(h[support[a]] / step[a]) < room:
            room, blocked = abs(h[support[a]] / step[a]), support[a]
    return room, blocked


@compiled
def _advance(
    gram: Array, support: Indices, size: int, h: Array, gradient: Array, step: Array, length: float
) -> None:
    for a in range(size):
        h[support[a]] += length * step[a]
        _move(gram, support[a], length * step[a], gradient)


@compiled
def _trade(
    gram: Array,
    factor: Array,
    support: Indices,
    size: int,
    lam: float,
    h: Array,
    gradient: Array,
    step: Array,
) -> None:
    """Trade the column that `_append` refused against the support, until an entry is zero."""
    for a in range(size):
        step[a] = -factor[size, a]
    _backward(factor, size, step)
    step[size], slope = 1.0, 0.0
    for a in range(size + 1):
        slope += step[a] * (gradient[support[a]] + lam * np.sign(h[support[a]]))
    curvature = PIVOT_NOISE * gram[support[size], support[size]]  # the most that it can be
    length, blocked, lowest = 0.0, support[size], np.inf
    for way in (-1.0, 1.0):
        room, entry = _room(support, size + 1, h, step, way)
        change = room * (way * slope + curvature * room / 2)
        if change < lowest:
            length, blocked, lowest = way * room, entry, change
    _advance(gram, support, size + 1, h, gradient, step, length)
    h[blocked] = 0.0


@compiled
def _newton(
    gram: Array,
    factor: Array,
    support: Indices,
    size: int,
    lam: float,
    h: Array,
    gradient: Array,
    step: Array,
) -> bool:
    """Step toward the minimiser under the present signs. Returns whether a zero blocked the way."""
    for a in range(size):
        step[a] = -gradient[support[a]] - lam * np.sign(h[support[a]])
    _forward(factor, size, step)
    _backward(factor, size, step)
    room, blocked = _room(support, size, h, step, 1.0)
    stopped = lam > 0 and room < 1
    _advance(gram, support, size, h, gradient, step, room if stopped else 1.0)
    if stopped:
        h[blocked] = 0.0
    return stopped


@compiled
def _drop_zeros(factor: Array, support: Indices, factored: Mask, size: int, h: Array) -> int:
    """Take zero entries out of the support, and make the factor triangular again by rotations."""
    for gone in range(size - 1, -1, -1):
        if h[support[gone]] != 0:
            continue
        factored[support[gone]] = False
        size -= 1
        for a in range(gone, size):
            support[a] = support[a + 1]
            for b in range(a + 2):
                factor[a, b] = factor[a + 1, b]
        for b in range(gone, size):
            radius = np.sqrt(factor[b, b] ** 2 + factor[b, b + 1] ** 2)
            cosine, sine = factor[b, b] / radius, factor[b, b + 1] / radius
            for a in range(b, size):
                left, right = factor[a, b], factor[a, b + 1]
                factor[a, b], factor[a, b + 1] = cosine * left + sine * right, cosine * right - sine * left
    return size
