"""Find sensor spikes, and replace each by what the other columns predict.

A spike moves one cell of a sample. A large *input* moves the sample along a column of H⁻¹: it obeys
the model and is worth keeping. A greedy pursuit over both kinds of direction tells them apart. Cells
are mended, not rows dropped, because with hundreds of columns most rows hold a spike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.likelihood.diagnostics import outlying_rows
from cvxtopo.directed.segments import Segments

# The chance that clean Gaussian data lose any cell.
FALSE_SPIKE_RATE = 1e-3
# Where spikes abound, the small ones are caught too, at the price of this share of false alarms.
_FALSE_SHARE = 0.02
_SPIKES_PER_LARGE_INPUT = 4
# Each pass finds spikes that inflated the covariance of the pass before.
_MOST_PASSES = 8
# A row that a quarter of the directions, within these bounds, cannot explain is wild throughout.
_FEWEST_DIRECTIONS, _MOST_DIRECTIONS = 2, 40
# The upper quartile of |z| stands up to many spikes, and, unlike the median, to half the cells being tied.
_QUANTILE, _NORMAL_QUANTILE, _QUANTILE_EFFICIENCY = 0.75, 1.1503, 0.6
_MOST_ROWS_FOR_A_SCALE = 2000
# The pursuit holds about ten arrays of its rows' scores.
_ROWS_AT_ONCE = 2000
# One direction is clearly the better explanation if it leaves this much less chi-square.
_DECISIVE = 10.0
# Keeps the pursuit solvable when a node has no out-links, so that its two directions coincide.
_RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Mended:
    samples: Sequence[Array]
    """Centred again; a segment that needed no mending is the same object as before."""
    spikes: Indices
    """Per segment, the cells that were replaced, plus the rows that were dropped."""
    large_inputs: int = 0


def mend_spikes(
    samples: Sequence[Array], cleanest: Segments, serial_inflation: float, mixing: Array | None = None
) -> Mended:
    """`cleanest` is the best version of the samples so far, which says what is usual.

    Without `mixing`, the inverse of H, every outlier counts as a spike.
    """
    pooled, usual = cleanest.pooled, cleanest.samples or samples
    size, n_rows = len(pooled), sum(map(len, samples))
    directions = np.eye(size) if mixing is None else np.c_[np.eye(size), mixing]
    mended = Mended(samples, np.zeros(len(samples), dtype=np.intp))
    for _ in range(_MOST_PASSES):
        found = mended.spikes.sum()
        # Under heavy tails small outliers are ordinary inputs, so the limit stays high.
        abundant = 0 if mixing is None else max(found - _SPIKES_PER_LARGE_INPUT * mended.large_inputs, 0)
        rate = (FALSE_SPIKE_RATE + _FALSE_SHARE * abundant) / (size * n_rows)
        mended = _mend_once(samples, usual, pooled, directions, rate, serial_inflation)
        if abs(mended.spikes.sum() - found) <= found // 20:
            break
        usual = mended.samples
        pooled = sum(block.T @ block for block in usual) / n_rows + _RIDGE * pooled
    return mended


def _mend_once(
    samples: Sequence[Array],
    usual: Sequence[Array],
    pooled: Array,
    directions: Array,
    rate: float,
    serial: float,
) -> Mended:
    size = len(pooled)
    probes = np.linalg.solve(pooled, directions)
    lengths = np.sqrt(np.sum(probes * directions, axis=0))
    probes = probes / lengths
    rows, scores, scales, cuts = zip(
        *(_outlying(*blocks, probes, rate, serial) for blocks in zip(samples, usual, strict=True)),
        strict=True,
    )
    counts = [len(inside) for inside in rows]
    overlap = (directions / lengths).T @ probes
    segment = np.repeat(np.arange(len(counts)), counts)
    amounts, wild, large_inputs = _explain(
        np.concatenate(scores), segment, np.array(scales), np.array(cuts), overlap, size
    )
    surprises = probes[:, :size] / lengths[:size]
    ends = np.cumsum(counts)[:-1]
    parts = list(zip(np.split(amounts / lengths[:size], ends), np.split(wild, ends), strict=True))
    return Mended(
        [
            _without(block, inside, *part, surprises)
            for block, inside, part in zip(samples, rows, parts, strict=True)
        ],
        np.array([np.count_nonzero(spikes) + dropped.sum() for spikes, dropped in parts]),
        large_inputs,
    )


def _outlying(
    block: Array, usual: Array, probes: Array, rate: float, serial: float
) -> tuple[Indices, Array, Array, float]:
    """The rows with an outlying score, their scores, the scores' deviations, and the cut in deviations.

    A score draws on many cells, so where spikes are frequent its deviation must come from mended rows.
    """
    # Spikes have shifted the mean, by more than the deviation if they are large enough.
    centre, scale = _centre_and_scale(block, probes)
    if usual is not block:
        scale = _centre_and_scale(usual, probes)[1]
    count = min(len(block), _MOST_ROWS_FOR_A_SCALE)
    cut = -stdtrit(max(_QUANTILE_EFFICIENCY * count / serial, 1), rate / 2)
    rows = outlying_rows(block, probes / (cut * scale), centre / (cut * scale))
    return rows, block[rows] @ probes - centre, scale, cut


def _centre_and_scale(block: Array, probes: Array) -> tuple[Array, Array]:
    scores = probes.T @ block[:: -(-len(block) // _MOST_ROWS_FOR_A_SCALE)].T
    scores.sort(axis=1)
    count = scores.shape[1]
    centre = (scores[:, count // 2] + scores[:, (count - 1) // 2]) / 2
    scale = np.sort(np.abs(scores - centre[:, None]), axis=1)[:, int(_QUANTILE * count)] / _NORMAL_QUANTILE
    return centre, np.where(scale == 0, np.inf, scale)


def _explain(
    scores: Array, segment: Indices, scales: Array, cuts: Array, overlap: Array, size: int
) -> tuple[Array, Mask, int]:
    """Each row's spikes, the rows that no few directions explain, and the number of large inputs."""
    handicap = np.zeros(len(overlap))
    if len(overlap) > size:  # doubtful cases go to the kind that wins the clear ones
        lead = np.max(scores[:, :size] ** 2, axis=1) - np.max(scores[:, size:] ** 2, axis=1)
        handicap[:size] = 2 * np.log((np.sum(lead < -_DECISIVE) + 1) / (np.sum(lead > _DECISIVE) + 1))
    spikes, wild, large_inputs = np.empty((len(scores), size)), np.empty(len(scores), dtype=bool), 0
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        where = segment[some]
        amounts, wild[some] = _pursue(scores[some], scales[where], cuts[where], overlap, handicap, size)
        spikes[some], large_inputs = (
            amounts[:, :size],
            large_inputs + int(np.count_nonzero(amounts[:, size:])),
        )
    return spikes, wild, large_inputs


def _pursue(
    scores: Array, scales: Array, cuts: Array, overlap: Array, handicap: Array, size: int
) -> tuple[Array, Mask]:
    """How much of each direction, the `size` cells first, explains each row; and the rows that none do."""
    limits = scales * cuts[:, None]
    amounts, remaining = np.zeros_like(scores), scores.copy()
    active, chosen = np.arange(len(scores)), np.zeros((len(scores), 0), dtype=np.intp)
    for _ in range(np.clip(size // 4, _FEWEST_DIRECTIONS, _MOST_DIRECTIONS)):
        left = remaining[active]
        outlying = np.abs(left) > limits[active]
        merit = np.where(outlying, left**2 - handicap, -np.inf)
        # An input within its own limit may still be the better explanation of an outlying cell.
        merit[:, size:] = np.where(amounts[active, size:] == 0, left[:, size:] ** 2, -np.inf)
        chosen = np.c_[chosen, np.argmax(merit, axis=1)]
        gram = overlap[chosen[:, :, None], chosen[:, None, :]] + _RIDGE * np.eye(chosen.shape[1])
        amounts[active[:, None], chosen] = np.linalg.solve(gram, scores[active[:, None], chosen, None])[
            :, :, 0
        ]
        remaining[active] = scores[active] - amounts[active] @ overlap
        going = (np.abs(remaining[active]) > limits[active]).any(axis=1)
        active, chosen = active[going], chosen[going]
    # In a moment when everything is large, a large cell is no spike.
    spread = np.sum((remaining / scales)[:, :size] ** 2, axis=1) / np.maximum(
        size - np.sum(amounts != 0, axis=1), 1
    )
    amounts[np.abs(amounts) <= limits * np.sqrt(np.maximum(spread - 3 * np.sqrt(2 / size), 0))[:, None]] = 0
    amounts[active] = 0
    return amounts, np.isin(np.arange(len(scores)), active)


def _without(block: Array, rows: Indices, spikes: Array, wild: Mask, surprises: Array) -> Array:
    """A sample times `surprises` is, for each cell, what the other cells do not predict."""
    if not spikes.any() and not wild.any():
        return block
    kept = np.delete(np.arange(len(block)), rows[wild] if 2 * wild.sum() < len(block) else [])
    mended = block.copy()
    mended[rows] -= spikes
    mended -= (mended.sum(axis=0) - mended[rows[wild]].sum(axis=0)) / (len(block) - wild.sum() or 1)
    # A cell exactly as predicted would count as evidence, so it borrows a distant row's surprise.
    donors = kept[(rows + len(block) // 2) % len(kept)]
    mended[rows] += (spikes != 0) * (mended[donors] @ surprises)
    mended = mended[kept]
    return mended - mended.mean(axis=0)
