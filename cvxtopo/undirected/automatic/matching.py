"""Which observed nodes belong to which hidden ones: a search over W alone.

With many samples the row-wise sweep sticks, because giving a clique of links to another hidden node
changes many entries of C at once. Here K's entries are taken as measured with independent noise, so
that C can be summed out entry by entry, and Metropolis moves can exchange whole columns of W.
"""

import math

import numpy as np

from cvxtopo.arrays import Array, Indices
from cvxtopo.compiling import compiled

# Costs are tabulated on [−_RANGE, _RANGE], which holds every partial correlation and plausible link.
_RANGE, _CELLS = 2.0, 4096
_VALUES = (np.arange(_CELLS) + 0.5) * 2 * _RANGE / _CELLS - _RANGE
# The density left to a value that the prior does not foresee.
_SURPRISE = 1e-7
# The noise starts this large, which blurs the costs, and falls to its true size in stages.
_BLUR, _STAGES = 0.06, 8
_MOVES_PER_PAIR, _MOST_MOVES = 60, 500_000


def rematch(
    K: Array,
    W: Array,
    T_inverse: Array,
    free: Indices,
    noise: float,
    mixture: tuple[Array, Array],
    odds: tuple[Array, Array],
    rng: np.random.Generator,
) -> Array:
    """A new W that explains K's off-diagonal entries, changed only in its `free` columns.

    `mixture` holds the components' means and variances, and `odds` their odds in C and in W.
    """
    (mean, variance), (entry_odds, link_odds), W = mixture, odds, W.copy()
    link_density = _normal(mean, variance) @ link_odds + _SURPRISE
    cumulative = np.cumsum(link_density)
    births = _VALUES[np.searchsorted(cumulative, (np.arange(_CELLS) + 0.5) / _CELLS * cumulative[-1])]
    Bt = T_inverse @ W.T
    C = K + W @ Bt
    moves = min(_MOVES_PER_PAIR * len(W) * len(free), _MOST_MOVES)
    for blur in np.geomspace(max(_BLUR, noise), noise, _STAGES):
        entry_density = _normal(np.append(0, mean), np.append(0, variance) + blur**2) @ np.append(
            1, entry_odds
        )
        costs = -np.log(entry_density + _SURPRISE), -np.log(link_density)
        _anneal(C, W, Bt, T_inverse, free, *costs, births, math.log(link_odds.sum()), blur, moves, rng)
    return W


def _normal(mean: Array, variance: Array) -> Array:
    return np.asarray(
        np.exp(-((_VALUES[:, None] - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    )


@compiled
def _anneal(
    C: Array,
    W: Array,
    Bt: Array,
    T_inverse: Array,
    free: Indices,
    entry_cost: Array,
    link_cost: Array,
    births: Array,
    log_odds: float,
    step: float,
    moves: int,
    rng: np.random.Generator,
) -> None:
    """Metropolis moves on W, in place, with C = K + W T⁻¹ Wᵀ and Bᵀ kept up to date."""
    n = len(W)
    rows, columns, values = np.empty(2 * n, np.intp), np.empty(2 * n, np.intp), np.empty(2 * n)
    for _ in range(moves):
        i, a = int(rng.random() * n), free[int(rng.random() * len(free))]
        b, choice = free[int(rng.random() * len(free))], rng.random()
        rows[0], columns[0], count, cost = i, a, 1, 0.0
        if choice < 0.15:  # a link is born or dies
            values[0] = 0.0 if W[i, a] else births[int(rng.random() * _CELLS)]
            cost = log_odds if W[i, a] else -log_odds
        elif not W[i, a]:
            continue
        else:
            resize = math.sqrt(T_inverse[a, a] / T_inverse[b, b]) * (1.0 if rng.random() < 0.6 else -1.0)
            if choice < 0.45:  # a link changes its size
                values[0] = W[i, a] + 2 * step * rng.standard_normal()
            elif choice < 0.7:  # a link passes to another hidden node
                if W[i, b]:
                    continue
                values[0], rows[1], columns[1], values[1], count = 0.0, i, b, W[i, a] * resize, 2
            else:  # two hidden nodes trade their links, or one link grows at the cost of its fellows
                trade, factor, count = choice > 0.8, math.exp(0.2 * rng.standard_normal()), 0
                for j in range(n):
                    if W[j, a] or (trade and W[j, b]):
                        rows[count], columns[count] = j, a
                        values[count] = (
                            W[j, b] / resize if trade else W[j, a] * (factor if j == i else 1 / factor)
                        )
                        count += 1
                        if trade and a != b:
                            rows[count], columns[count], values[count] = j, b, W[j, a] * resize
                            count += 1
            for k in range(count):
                old = W[rows[k], columns[k]]
                cost += (link_cost[_cell(values[k])] if values[k] else 0.0) - (
                    link_cost[_cell(old)] if old else 0.0
                )

        for k in range(count - 1):
            cost += _change_of_cost(C, W, Bt, entry_cost, rows[k], columns[k], values[k])
            values[k] = _set_link(C, W, Bt, T_inverse, rows[k], columns[k], values[k])
        k = count - 1
        cost += _change_of_cost(C, W, Bt, entry_cost, rows[k], columns[k], values[k])
        if cost < -math.log(rng.random()):
            _set_link(C, W, Bt, T_inverse, rows[k], columns[k], values[k])
        else:
            for k in range(count - 1):
                _set_link(C, W, Bt, T_inverse, rows[k], columns[k], values[k])


@compiled
def _cell(value: float) -> int:
    return min(max(int((value + _RANGE) * (_CELLS / (2 * _RANGE))), 0), _CELLS - 1)


@compiled
def _change_of_cost(C: Array, W: Array, Bt: Array, entry_cost: Array, i: int, a: int, value: float) -> float:
    change, total = value - W[i, a], 0.0
    for j in range(len(C)):
        if j != i:
            total += entry_cost[_cell(C[i, j] + change * Bt[a, j])] - entry_cost[_cell(C[i, j])]
    return total


@compiled
def _set_link(C: Array, W: Array, Bt: Array, T_inverse: Array, i: int, a: int, value: float) -> float:
    """Returns the link's old value. C's diagonal is not kept."""
    old = float(W[i, a])
    for j in range(len(C)):
        C[i, j] = C[j, i] = C[i, j] + (value - old) * Bt[a, j]
    for b in range(len(Bt)):
        Bt[b, i] += (value - old) * T_inverse[a, b]
    W[i, a] = value
    return old
