"""Find sensor spikes, and replace each by what the other columns predict.

A spike moves one cell of a sample. A large *input* moves the sample along a column of H⁻¹: it obeys
the model and is worth keeping. A greedy pursuit over both kinds of direction tells them apart. Cells
are mended, not rows dropped, because with hundreds of columns most rows hold a spike.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from cvxtopo.arrays import Array, Indices

# The chance that clean Gaussian data lose any cell.
FALSE_SPIKE_RATE = 1e-3
# Each pass finds spikes that inflated the covariance of the pass before.
_MOST_PASSES = 8
# Where spikes abound, the small ones are caught too, at the price of this share of false alarms.
_FALSE_SHARE = 0.02
_MOST_SPIKES_IN_A_ROW = 30
# The upper quartile of |z| stands up to many spikes, and, unlike the median, to half the cells being tied.
_QUANTILE, _NORMAL_QUANTILE, _QUANTILE_EFFICIENCY = 0.75, 1.1503, 0.6
_MOST_ROWS_FOR_A_SCALE = 2000
# One direction is clearly the better explanation if it leaves this much less chi-square.
_DECISIVE = 10.0


def mend_spikes(
    samples: Sequence[Array],
    pooled: Array,
    serial_inflation: float = 1.0,
    mixing: Array | None = None,
    expected: int = 0,
) -> tuple[list[Array], Indices]:
    """The samples, mended and centred again, and the number of cells mended in each segment.

    Without `mixing`, every outlier counts as a spike; with it, `pooled` must already be free of them.
    """
    size = len(pooled)
    directions = np.eye(size) if mixing is None else np.c_[np.eye(size), mixing]
    n_cells = size * sum(map(len, samples))
    mended, counts = list(samples), np.zeros(len(samples), dtype=np.intp)
    for _ in range(_MOST_PASSES if mixing is None else 1):
        probes = np.linalg.solve(pooled, directions)
        lengths = np.sqrt(np.sum(probes * directions, axis=0))
        probes, steps = probes / lengths, (directions / lengths).T
        rate = (FALSE_SPIKE_RATE + _FALSE_SHARE * max(counts.sum(), expected)) / n_cells
        found = [_outlying(block, probes, rate, serial_inflation) for block in samples]
        rows, scores, limits = zip(*found, strict=True)
        sizes = _pursue(np.concatenate(scores), np.concatenate(limits), steps @ probes, size)
        pieces = np.split(sizes / lengths[:size], np.cumsum([len(inside) for inside in rows])[:-1])
        before, counts = counts.sum(), np.array([np.count_nonzero(piece) for piece in pieces])
        mended = [_without(*parts) for parts in zip(samples, rows, pieces, strict=True)]
        if abs(counts.sum() - before) <= before // 20:
            break
        pooled = sum(block.T @ block for block in mended) / (n_cells / size)
    return mended, counts


def _outlying(
    block: Array, probes: Array, rate: float, serial_inflation: float
) -> tuple[Indices, Array, Array]:
    """The rows with a score past its limit, their scores, and the limits."""
    scores = block @ probes
    some = scores[:: -(-len(block) // _MOST_ROWS_FOR_A_SCALE)].T.copy()
    # Spikes have shifted the mean, by more than the deviation if they are large enough.
    some.sort(axis=1)
    centre = (some[:, some.shape[1] // 2] + some[:, (some.shape[1] - 1) // 2]) / 2
    scores -= centre
    distances = np.sort(np.abs(some - centre[:, None]), axis=1)
    scale = distances[:, int(_QUANTILE * some.shape[1])] / _NORMAL_QUANTILE
    freedom = max(_QUANTILE_EFFICIENCY * some.shape[1] / serial_inflation, 1)
    limits = np.where(scale > 0, scale, np.inf) * -stdtrit(freedom, rate / 2)
    rows = np.flatnonzero((np.abs(scores) > limits).any(axis=1))
    return rows, scores[rows], np.broadcast_to(limits, (len(rows), len(limits)))


def _pursue(scores: Array, limits: Array, overlap: Array, size: int) -> Array:
    """Explain each row of scores by a few directions, and return the sizes of the first `size`, the cells."""
    handicap = np.zeros(len(overlap))
    if len(overlap) > size:  # doubtful cases go to the kind that wins the clear ones
        lead = np.max(scores[:, :size] ** 2, axis=1) - np.max(scores[:, size:] ** 2, axis=1)
        handicap[:size] = 2 * np.log((np.sum(lead < -_DECISIVE) + 1) / (np.sum(lead > _DECISIVE) + 1))
    sizes = np.zeros((len(scores), size))
    active, chosen, remaining = np.arange(len(scores)), np.zeros((len(scores), 0), dtype=np.intp), scores
    for _ in range(min(_MOST_SPIKES_IN_A_ROW, size)):
        outlying = np.abs(remaining) > limits[active]
        going = outlying.any(axis=1)
        if not going.any():
            break
        best = np.argmax(np.where(outlying, remaining**2 - handicap, -np.inf), axis=1)
        active, chosen = active[going], np.c_[chosen, best][going]
        gram = overlap[chosen[:, :, None], chosen[:, None, :]] + 1e-10 * np.eye(chosen.shape[1])
        amounts = np.linalg.solve(gram, scores[active[:, None], chosen, None])[:, :, 0]
        explained = np.zeros((len(active), len(overlap)))
        np.put_along_axis(explained, chosen, amounts, axis=1)
        sizes[active], remaining = explained[:, :size], scores[active] - explained @ overlap
    return sizes


def _without(block: Array, rows: Indices, spikes: Array) -> Array:
    if not spikes.any():
        return block
    mended = block.copy()
    mended[rows] -= spikes
    return mended - mended.mean(axis=0)
