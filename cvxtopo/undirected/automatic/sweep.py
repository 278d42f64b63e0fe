"""One Gibbs sweep over the rows of X = [C, W], compiled.

The data enter through the score-matching loss ½ tr(K S K) − tr K of K = C − W T⁻¹ Wᵀ, minimised
over K's diagonal. Unlike the likelihood it is quadratic in K, so given the other rows, row i of X
is a linear regression on the atoms [I, −B], with B = W T⁻¹. Each coefficient is zero or comes from
one of several Gaussian components. The components are drawn with the row's values integrated out,
which lets one link to a hidden node replace a whole clique of edges; then the values are drawn.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cvxtopo.arrays import Array, Indices
from cvxtopo.compiling import compiled

ZERO = -1
"""The component of an entry that is zero."""
HIDDEN = 1
"""The kind of an ordinary hidden node. Observed nodes are of kind 0, and factors of higher kinds."""
# A component this far below the best, in log-weight, is never drawn, and its exponential is saved.
_NEGLIGIBLE = 25.0
# The curvature of an atom that is zero, or that the row's other atoms span.
_FLAT = 1e-12


@compiled
def sweep(
    S: Array,
    T_inverse: Array,
    weight: float,
    X: Array,
    component: Indices,
    graph: Array,
    K: Array,
    Bt: Array,
    BtS: Array,
    mean: Array,
    variance: Array,
    odds: Array,
    kind: NDArray[np.intp],
    fill_in: Array,
    offset: Array,
    rng: np.random.Generator,
) -> None:
    """Redraw every row in place: X, its `component`s, the joint 0/1 `graph`, K, Bᵀ and BᵀS.

    Against zero, entry (i, j) has the prior odds `exp(offset[i, j]) * odds[kind[j], t, c]` of being
    an edge from component c, where t says whether i and j have a common neighbour. An entry of C
    has also the odds `exp(offset[i, j]) * fill_in[c]` of being non-zero and yet no edge. Links to
    factors stay out of `graph`, or every pair would have a common neighbour.
    """
    n, size = X.shape
    gram, covariance = np.empty((size, size)), np.empty((size, size))
    pull, curvature, centre, overlap = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    shift, common, cumulative = np.empty(size), np.empty(size), np.empty(len(mean))
    HB, slots = np.empty(Bt.shape), np.empty(size, np.intp)
    log_total = np.empty(odds.shape[:2])
    for a in range(len(odds)):
        for t in range(2):
            log_total[a, t] = math.log(odds[a, t].sum() + fill_in.sum())

    for i in range(n):
        _open_row(i, S, weight, K, Bt, BtS, HB, pull, curvature)
        for j in range(size):
            common[j] = 0.0
        for j in range(size):
            if graph[i, j]:
                _add(common, 1.0, graph[j])

        # `centre` and `covariance` are the posterior of the `count` non-zero entries, listed in
        # `slots`. The first pass enters the present ones; the second redraws every entry.
        count = 0
        for step in range(2 * size):
            j, redraw = step % size, step >= size
            c = component[i, j]
            if j == i or (c == ZERO and not redraw):
                continue
            if redraw and c != ZERO:
                place = 0
                while slots[place] != j:
                    place += 1
                count = _condition(covariance, centre, slots, count, place, 0.0)
                _add(common, -graph[i, j], graph[j])
                graph[i, j] = graph[j, i] = 0.0

            s, q = curvature[j], pull[j]
            for a in range(count):
                overlap[a] = gram[slots[a], j]
            for a in range(count):
                total = 0.0
                for b in range(count):
                    total += covariance[a, b] * overlap[b]
                shift[a] = total
                s -= total * overlap[a]
                q -= overlap[a] * centre[a]
            s = max(s, _FLAT)

            if redraw:
                t, share, u = int(common[j] > 0), 1.0 if j < n else 0.0, rng.random()
                needed = math.log((1 - u) / u) - offset[i, j]
                c = ZERO
                # No Bayes factor exceeds exp(q² / 2s), which settles most entries at once.
                if q * q / (2 * s) + log_total[kind[j], t] > needed:
                    edge = odds[kind[j], t]
                    if _log_odds(s, q, mean, variance, edge, share, fill_in, cumulative) > needed:
                        u, c = rng.random() * cumulative[-1], 0
                        while cumulative[c] < u:
                            c += 1
                        if kind[j] <= HIDDEN and rng.random() * (edge[c] + share * fill_in[c]) <= edge[c]:
                            graph[i, j] = graph[j, i] = 1.0
                            _add(common, 1.0, graph[j])
            if c != ZERO:
                if not redraw or component[i, j] == ZERO:
                    _gram_row(i, j, S, weight, Bt, HB, gram[j])
                v = 1 / (s + 1 / variance[c])
                x = v * (q + mean[c] / variance[c])
                for a in range(count):
                    for b in range(count):
                        covariance[a, b] += v * shift[a] * shift[b]
                    covariance[a, count] = covariance[count, a] = -v * shift[a]
                    centre[a] -= x * shift[a]
                covariance[count, count], centre[count], slots[count] = v, x, j
                count += 1
            component[i, j] = c

        for j in range(size):
            X[i, j] = 0.0
        while count:
            last = count - 1
            x = centre[last] + math.sqrt(max(covariance[last, last], 0.0)) * rng.standard_normal()
            X[i, slots[last]] = x
            count = _condition(covariance, centre, slots, count, last, x)
        for j in range(n):
            X[j, i], component[j, i] = X[i, j], component[i, j]
        _close_row(i, S, T_inverse, X, K, Bt, BtS)


@compiled
def _add(target: Array, factor: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@compiled
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@compiled
def _open_row(
    i: int, S: Array, weight: float, K: Array, Bt: Array, BtS: Array, HB: Array, pull: Array, curvature: Array
) -> None:
    """Take row i out of B. Give each atom's downhill slope at zero and its curvature.

    In the off-diagonal entries of K's row i, the loss has the Hessian
    H = S − s sᵀ / S[i, i] + diag(D), where s = S[i] and D[j] = S[i, i] − s[j]² / S[j, j].
    """
    n, s = len(S), S[i]
    D = np.empty(n)
    for j in range(n):
        D[j] = s[i] - s[j] * s[j] / S[j, j]
        pull[j] = weight * (D[j] * K[i, j] - _dot(K[j], s) - s[j] / s[i])
        curvature[j] = weight * (S[j, j] - s[j] * s[j] / s[i] + D[j])
    pull[i] = 0.0
    for a in range(len(Bt)):
        _add(BtS[a], -Bt[a, i], s)
        Bt[a, i] = 0.0
        along = BtS[a, i] / s[i]
        for j in range(n):
            HB[a, j] = weight * (BtS[a, j] - along * s[j] + D[j] * Bt[a, j])
        pull[n + a], curvature[n + a] = -_dot(Bt[a], pull), _dot(Bt[a], HB[a])


@compiled
def _gram_row(i: int, j: int, S: Array, weight: float, Bt: Array, HB: Array, out: Array) -> None:
    """The Hessian between atom j and the other atoms of row i."""
    n = len(S)
    for k in range(n):
        out[k] = weight * (S[j, k] - S[i, j] * S[i, k] / S[i, i]) if j < n else -HB[j - n, k]
    for a in range(len(Bt)):
        out[n + a] = -HB[a, j] if j < n else _dot(HB[j - n], Bt[a])


@compiled
def _close_row(i: int, S: Array, T_inverse: Array, X: Array, K: Array, Bt: Array, BtS: Array) -> None:
    """Bring K, Bᵀ and BᵀS up to date with the new row i of X."""
    n, s = len(S), S[i]
    row, b = X[i, :n].copy(), np.zeros(len(Bt))
    for a in range(len(Bt)):
        if X[i, n + a]:
            _add(row, -X[i, n + a], Bt[a])
            _add(b, X[i, n + a], T_inverse[a])
    for j in range(n):
        K[j, j] -= s[j] * (row[j] - K[i, j]) / S[j, j]
        K[i, j] = K[j, i] = row[j]
    K[i, i] = (1 - _dot(row, s)) / s[i]
    for a in range(len(Bt)):
        Bt[a, i] = b[a]
        _add(BtS[a], b[a], s)


@compiled
def _condition(covariance: Array, centre: Array, slots: Indices, count: int, place: int, value: float) -> int:
    """Fix one entry of the Gaussian posterior at `value`, move the last into its place, and count anew."""
    last, precision = count - 1, 1 / covariance[place, place]
    for a in range(count):
        if a != place:
            slope = covariance[a, place] * precision
            centre[a] += slope * (value - centre[place])
            for b in range(count):
                covariance[a, b] -= slope * covariance[place, b]
    for a in range(count):
        covariance[place, a] = covariance[last, a]
    for a in range(count):
        covariance[a, place] = covariance[a, last]
    centre[place], slots[place] = centre[last], slots[last]
    return last


@compiled
def _log_odds(
    s: float, q: float, mean: Array, variance: Array, edge: Array, share: float, fill_in: Array, out: Array
) -> float:
    """The log-odds against zero of an entry with log-likelihood q x − s x² / 2.

    `out` receives the components' cumulative weights.
    """
    best = -np.inf
    for c in range(len(mean)):
        out[c] = (q * q * variance[c] + 2 * q * mean[c] - s * mean[c] ** 2) / (2 * (1 + s * variance[c]))
        best = max(best, out[c])
    total = 0.0
    for c in range(len(mean)):
        if out[c] > best - _NEGLIGIBLE:
            total += (edge[c] + share * fill_in[c]) * math.exp(out[c] - best) / math.sqrt(1 + s * variance[c])
        out[c] = total
    return best + math.log(total)
