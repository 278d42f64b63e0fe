"""How far the inputs are from what the model assumes: uncorrelated across nodes, and over time."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from cvxtopo.arrays import Array, Indices
from cvxtopo.directed.segments import Segments

# The chance of a false alarm in each test of this module.
FALSE_ALARM_RATE = 1e-4
# Pieces of this many cells stay in the processor's cache.
PIECE_CELLS, LEAST_PIECE_ROWS = 2**14, 256
# In deviations; Gaussian inputs hardly ever get there.
_CLIP = 4.0
# Over thousands of pairs, the small errors of the chi-square approximation would be significant too.
_SLIGHT_DISPERSION = 1.1
_MOST_LAGS = 200
_MOST_CELLS = 1_000_000


def serial_inflation(samples: Sequence[Array], H: Array) -> Array:
    """Bartlett's factor 1 + 2 Σ_k ρ_i(k) ρ_j(k) on the variance of the correlation of inputs i and j."""
    size = len(H)
    lengths = np.array([len(block) for block in samples])
    needed = max(_MOST_CELLS // size, 10 * _MOST_LAGS)
    n_blocks = int(np.searchsorted(np.cumsum(lengths), needed)) + 1
    blocks = [block[:needed] @ H.T for block in samples[:n_blocks]]
    lengths = np.array([len(block) for block in blocks])
    n_lags = min(_MOST_LAGS, lengths.max() // 2)
    # Zeros between the segments keep their samples from being paired.
    gap, tiny = np.zeros((n_lags, size)), np.finfo(float).tiny
    series = np.concatenate([part for u in blocks for part in (u / (u.std(axis=0) + tiny), gap)])
    inflation, quiet, count = np.ones((size, size)), 0, lengths.sum()
    for lag in range(1, n_lags + 1):
        correlations = np.einsum("tn,tn->n", series[lag:], series[:-lag]) / count
        from_centring = np.sum(np.maximum(lengths - lag, 0) / (lengths - 1)) / count
        if count * np.sum((correlations + from_centring) ** 2) > chdtri(size, FALSE_ALARM_RATE):
            inflation, quiet = inflation + 2 * np.outer(correlations, correlations), 0
        elif (quiet := quiet + 1) == 3:
            break
    return np.maximum(inflation, 1)


def pair_tests(segments: Segments, H: Array, constant: Array | None) -> Array:
    """Per segment and pair of inputs, a chi-square for their covariance being `constant`, or zero."""
    first, second = np.triu_indices(len(H), 1)
    tests = np.empty((len(segments.lengths), len(first)))
    for m, (R, count) in enumerate(zip(segments.covariances, segments.counts, strict=True)):
        covariance = H @ R @ H.T
        deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-100))
        correlations = covariance / np.outer(deviations, deviations)
        if segments.samples is not None:
            correlations = _clipped(correlations, segments.samples[m], H.T / deviations)
        if constant is None:
            tests[m] = (count - 1) * correlations[first, second] ** 2
        else:
            expected = constant[first, second] / (deviations[first] * deviations[second])
            tests[m] = (count - 1) * (correlations[first, second] - expected) ** 2 / (1 + expected**2)
    return tests


def outlying_rows(samples: Array, probes: Array, centre: Array | float = 0.0) -> Indices:
    """The rows of `samples @ probes − centre` with an entry beyond ±1, found without holding them all."""
    length = max(PIECE_CELLS // probes.shape[1], LEAST_PIECE_ROWS)
    found = []
    for start in range(0, len(samples), length):
        scores = samples[start : start + length] @ probes
        scores -= centre
        found.append(start + np.flatnonzero(np.abs(scores, out=scores) > 1) // probes.shape[1])
    return np.unique(np.concatenate(found))


def _clipped(correlations: Array, samples: Array, standardise: Array) -> Array:
    """The correlations once inputs are clipped: two rare large ones that meet by chance are no misfit."""
    inputs = samples[outlying_rows(samples, standardise / _CLIP)] @ standardise
    clipped = np.clip(inputs, -_CLIP, _CLIP)
    moments = correlations + (clipped.T @ clipped - inputs.T @ inputs) / len(samples)
    deviations = np.sqrt(np.maximum(moments.diagonal(), 1e-100))
    return moments / np.outer(deviations, deviations)


def overdispersion(tests: Array, n_fitted: float) -> float:
    """How many times the chi-squares exceed their degrees of freedom; 1 unless that is significant."""
    freedom = tests.size - n_fitted
    if freedom < 1 or tests.sum() <= max(chdtri(freedom, FALSE_ALARM_RATE), _SLIGHT_DISPERSION * freedom):
        return 1.0
    return float(tests.sum() / freedom)
