"""The l1 fit by descent along edges: the simplex method of Barrodale and Roberts.

Stack the data and the penalty into terms: the objective is Σ costs |terms x + offsets|. At a vertex
n terms vanish, the basis. Releasing one of them opens an edge; a pivot follows the steepest edge
across every sign change that still pays, and the term where it stops joins the basis. A place in
the basis may also hold a coordinate still at no cost, which lets the descent start anywhere.
"""

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.linalg.lapack import dgetrf

from cvxtopo.arrays import Array, Indices
from cvxtopo.compiling import compiled
from cvxtopo.problems.row_reduced import FAINT_STEP, RANK_TOLERANCE, ReducedRow

HELD = -1
# A slope below this, relative to its terms, is rounding.
SLOPE_NOISE = 1e-14
# Far below rounding: it only orders terms that are exactly zero, so that pivots cannot cycle.
NUDGE = 1e-20
# After this many pivots for each unknown the tableau is formed anew, which also lets Ctrl-C through.
PIVOTS_PER_TABLEAU = 3
# It is also formed anew once updates have shrunk an edge to this share, and so cost it digits.
CANCELLATION = 1e-2
# Under ten pivots for each unknown is usual.
MOST_PIVOTS = 100
# An old basis whose LU pivots fall below this is taken for singular under the new data.
SINGULAR = 1e-9


def descend(
    row: ReducedRow, x: Array, basis: Indices | None = None, max_pivots: int | None = None
) -> tuple[Array, Array, Indices, int]:
    """A minimiser, its dual point, its basis, and the number of pivots taken."""
    m, n = row.A.shape
    if n == 0:
        return x, np.sign(row.e), np.zeros(0, np.intp), 0
    terms, offsets, costs = row.stacked()

    def rows_of(basis: Indices) -> Indices:
        return np.where(basis == HELD, m + np.arange(n), basis)

    def vertex(basis: Indices, factors: tuple[Array, Indices]) -> Array:
        goal = np.where(basis == HELD, x, -offsets[basis])
        point = lu_solve(factors, goal, check_finite=False)
        point += lu_solve(factors, goal - terms[rows_of(basis)] @ point, check_finite=False)
        point[basis[basis >= m] - m] = 0.0
        return point

    fits = isinstance(basis, np.ndarray) and basis.shape == (n,) and basis.max() < m + n
    if basis is None or not fits or np.abs(np.diag(dgetrf(terms[rows_of(basis)])[0])).min() < SINGULAR:
        basis = np.where(x == 0, m + np.arange(n), HELD)
    basis = basis.copy()
    factors = lu_factor(terms[rows_of(basis)], check_finite=False)
    # The values are only ever updated: their rounding then acts as one fixed, tiny change of e.
    values = terms @ vertex(basis, factors) + offsets
    values[basis[basis != HELD]] = 0.0
    y, pivots, limit = np.empty(m + n), 0, max_pivots or MOST_PIVOTS * n + m
    while True:
        tableau = lu_solve(factors, np.eye(n), check_finite=False).T @ terms.T
        allowed = min(PIVOTS_PER_TABLEAU * n, limit - pivots)
        taken = _pivot(tableau, costs, values, basis, y, allowed, pivots)
        if taken == 0:
            break
        pivots += taken
        factors = lu_factor(terms[rows_of(basis)], check_finite=False)
    for _ in range(2):  # the second pass removes the rounding error of the first
        y[rows_of(basis)] -= lu_solve(factors, y @ terms, trans=1, check_finite=False)
    return vertex(basis, factors), y[:m], basis, pivots


@compiled
def _pivot(
    tableau: Array, costs: Array, values: Array, basis: Indices, y: Array, allowed: int, seed: int
) -> int:
    """Pivot in place until no edge descends. Row k of `tableau` is how the terms move along edge k."""
    n, total = tableau.shape
    m = total - n
    gains, slopes, steepness, longest = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    times, jumps, peaks = np.empty(total), np.empty(total), np.zeros(n)
    place, entering, time = 0, -1, 0.0
    for taken in range(allowed + 1):
        data_length, penalty_length = _mark_signs(costs, values, basis, y, m, seed + taken)
        for k in range(n):
            share = tableau[k, entering] if taken > 0 and k != place else 0.0
            slopes[k], seen, length = _update(tableau[k], tableau[place], share, y, m)
            peaks[k] = length if k == place else max(peaks[k], length)
            if length < CANCELLATION * peaks[k]:
                return taken
            noise = SLOPE_NOISE * (data_length * seen + penalty_length * length)
            # Beyond the numerical rank, a long step would fit e with rounding noise.
            longest[k] = FAINT_STEP / length if seen < RANK_TOLERANCE * length else np.inf
            if seen < SLOPE_NOISE * length:
                noise, longest[k] = noise + data_length * seen, 0.0
            gains[k] = abs(slopes[k]) - (0.0 if basis[k] == HELD else costs[basis[k]]) - noise
            steepness[k] = gains[k] / (seen + RANK_TOLERANCE * length)
        entering = -1
        while entering < 0 or (entering < m and abs(time) > longest[place]):
            place = int(steepness.argmax())
            if not steepness[place] > 0 or taken == allowed:
                return taken
            steepness[place] = 0.0
            way = -np.sign(slopes[place])
            time, entering = _follow(tableau[place], way, gains[place], costs, values, y, times, jumps)
        edge = tableau[place]
        basis[place], scale = entering, 1 / edge[entering]
        for i in range(total):
            values[i] += time * edge[i]
            edge[i] *= scale
    return allowed


@compiled
def _follow(
    edge: Array, way: float, gain: float, costs: Array, values: Array, y: Array, times: Array, jumps: Array
) -> tuple[float, int]:
    """The best multiple of `edge`, on the side `way`, and the term that vanishes there; -1 if none does."""
    count = int(np.intp(0))  # a literal 0 would compile the next function twice
    for i in range(len(edge)):
        times[count], jumps[count] = abs(values[i] / edge[i]), 2 * costs[i] * abs(edge[i])
        count += way * edge[i] * y[i] < 0
    time, entering, largest = _turning_time(times, jumps, count, gain), -1, 0.0
    for i in range(len(edge)):
        if abs(values[i] / edge[i]) == time and way * edge[i] * y[i] < 0 and abs(edge[i]) > largest:
            entering, largest = i, abs(edge[i])
    return way * time, entering


@compiled
def _mark_signs(
    costs: Array, values: Array, basis: Indices, y: Array, m: int, seed: int
) -> tuple[float, float]:
    """Set y to each term's slope, zero in the basis. Returns the lengths of its two parts."""
    for i in range(len(y)):
        if values[i] == 0:
            values[i] = NUDGE * (1 + np.sin(1.0 + i + seed) ** 2)
        y[i] = costs[i] if values[i] > 0 else -costs[i]
    for i in basis:
        if i != HELD:
            values[i] = y[i] = 0.0
    data, penalty = 0.0, 0.0
    for i in range(m):
        data += y[i] * y[i]
    for i in range(m, len(y)):
        penalty += y[i] * y[i]
    return np.sqrt(data), np.sqrt(penalty)


@compiled
def _update(edge: Array, other: Array, share: float, y: Array, m: int) -> tuple[float, float, float]:
    """Take `share` of `other` off `edge`. Returns its slope, and its lengths in the data and in x."""
    if share != 0:
        for i in range(len(edge)):
            edge[i] -= share * other[i]
    slope, seen, length = 0.0, 0.0, 0.0
    for i in range(m):
        slope += edge[i] * y[i]
        seen += edge[i] * edge[i]
    moves, pulls = edge[m:], y[m:]
    for i in range(len(moves)):
        slope += moves[i] * pulls[i]
        length += moves[i] * moves[i]
    return slope, np.sqrt(seen), np.sqrt(length)


@compiled
def _turning_time(times: Array, jumps: Array, count: int, needed: float) -> float:
    """The first time by which the jumps sum to `needed`: a weighted median, by quickselect."""
    time = np.nan
    while count > 0:
        time, earlier, at = times[count // 2], 0.0, 0.0
        for i in range(count):
            earlier += jumps[i] if times[i] < time else 0.0
            at += jumps[i] if times[i] == time else 0.0
        if earlier < needed <= earlier + at:
            break
        go_earlier, kept = needed <= earlier, 0
        if not go_earlier:
            needed -= earlier + at
        for i in range(count):
            times[kept], jumps[kept] = times[i], jumps[i]
            kept += times[i] < time if go_earlier else times[i] > time
        count = kept
    return time
