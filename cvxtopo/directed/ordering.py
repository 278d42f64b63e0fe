"""Which row of a diagonaliser belongs to which node.

Any order and scale of the rows diagonalises equally well. An assignment on −log|G| picks the one
order in which every loop has a weight product below 1 in magnitude; anchors overrule it.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtri

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.anchors import anchored_rows
from cvxtopo.directed.diagonalization import EXACT_SAMPLES, Diagonalizer
from cvxtopo.directed.segments import Segments

# Anchors may move a row only to a node where its entry is this many standard errors from zero.
_LEAST_PIVOT_Z = 4.0
# A row disagrees with a node's anchors if chance explains the difference less often than this.
_MISMATCH_RATE = 1e-3
# Any clear disagreement with an anchor outweighs the stability of loops.
_MISMATCH_WEIGHT = 10.0
_TINY = np.finfo(float).tiny


def starting_point(segments: Segments, known: Array) -> Array:
    """A good H = I − A with the known entries in place: the dense likelihood fit, its rows in order."""
    identity = np.eye(len(known))
    if segments.proportional:  # the dense fit is then an arbitrary rotation
        return identity - np.nan_to_num(known)
    dense = segments.diagonalizer
    H = unit_diagonal(dense.G[row_order(dense, known)])
    return np.where(np.isnan(known), H, identity - known)


def unit_diagonal(G: Array) -> Array:
    """Rescale each row so that the diagonal is 1."""
    return G / np.diag(G)[:, None]


def stable_order(G: Array) -> Indices:
    """`order[i]` is the row of G for node i, such that the loops are as weak as can be."""
    return linear_sum_assignment(_instability(G).T)[1]


def possible_moves(H: Array, known: Array) -> Mask:
    """`[k, i]`: row k of a sparse H, rescaled, could stand as node i's row without breaking an anchor."""
    support = H != 0
    forbidden = (known == 0) & ~np.eye(len(H), dtype=bool)
    moves = support.copy()
    if (anchored := np.flatnonzero(forbidden.any(axis=1))).size:
        moves[:, anchored] &= support.astype(float) @ forbidden[anchored].T == 0
    moves[:, np.nan_to_num(known).any(axis=1)] = False  # another row matches a known weight only by chance
    np.fill_diagonal(moves, False)
    return moves


def stable_twin(H: Array, known: Array, unwanted: Mask | None = None) -> Array:
    """A sparse H with its rows in the most stable order that the anchors allow; H itself if they are.

    The `unwanted` rows leave their own node if they can, and lose their entry for it.
    """
    unwanted = np.zeros(len(H), dtype=bool) if unwanted is None else unwanted
    cost = np.where(possible_moves(H, known), _instability(H), np.inf)
    np.fill_diagonal(cost, _instability(np.where(unwanted, 0.0, 1.0)))
    nodes, order = linear_sum_assignment(cost.T)
    if cost[order, nodes].sum() >= cost.diagonal().sum():
        return H
    return unit_diagonal((H - np.diag(unwanted & (order != nodes)))[order])


def row_order(dense: Diagonalizer, known: Array) -> Indices:
    """The most stable order among those that agree best with the known entries."""
    stable, anchored = stable_order(dense.G), anchored_rows(known)
    if not anchored.size:
        return stable
    allowed = _LEAST_PIVOT_Z**2 * (dense.mixing @ dense.G**2) < dense.G**2
    allowed[stable, np.arange(len(stable))] = True
    cost = np.where(allowed, _instability(dense.G), np.inf)
    for node in anchored:
        rows = np.flatnonzero(allowed[:, node])
        z = anchor_z_scores(dense, known, node, rows)
        excess = np.sum(z**2, axis=1) - chdtri(np.sum(~np.isnan(known[node])) - 1, _MISMATCH_RATE)
        cost[rows, node] += _MISMATCH_WEIGHT * np.log1p(np.maximum(excess, 0))
    return linear_sum_assignment(cost.T)[1]


def anchor_z_scores(dense: Diagonalizer, known: Array, node: int, rows: Indices) -> Array:
    """By how many standard errors each of `rows`, taken as `node`'s, misses that node's known entries."""
    sources = np.flatnonzero(~np.isnan(known[node]) & (np.arange(len(known)) != node))
    misses = dense.G[:, sources] + dense.G[:, [node]] * known[node, sources]
    z = np.zeros((len(rows), len(known)))
    rounding = np.sum(dense.G[rows] ** 2, axis=1, keepdims=True) / EXACT_SAMPLES
    z[:, sources] = misses[rows] / np.sqrt(dense.mixing[rows] @ misses**2 + rounding)
    return z


def _instability(G: Array) -> Array:
    return -np.log(np.abs(G) + _TINY)
