"""Find the segments that a foreign signal has polluted, and fit the others.

A strong signal bends a fit until no segment stands out. So each guess at the culprits is tried by
fitting without them, and then judging all segments by that fit.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import chdtrc

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.likelihood.diagnostics import FALSE_ALARM_RATE
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.segments import Segments

Fit = Callable[[Segments], Model]

# Two covariances can always be diagonalised, so a third can disagree, and a fourth says which is wrong.
LEAST_SEGMENTS_TO_OUTVOTE = 4
# A segment is polluted if it fits this many times worse than the median one.
_POLLUTION_RATIO = 3.0
_PASSES = 3
# Among so few segments a culprit need not look unusual, so each is left out in turn.
_FEW_SEGMENTS = 6


def without_polluted(fit: Fit, segments: Segments, eligible: Mask, robust: bool) -> tuple[Model, Mask]:
    """The fit to those `eligible` segments that agree, and which they are."""
    whole = fit(_subset(segments, eligible))
    if not robust or eligible.sum() < LEAST_SEGMENTS_TO_OUTVOTE:
        return whole, eligible
    best, best_used = whole, eligible
    for culprits in _guesses(whole):
        model, used, clean = whole, eligible, eligible.copy()
        clean[eligible] = ~culprits
        for _ in range(_PASSES):
            if (clean == used).all() or clean.sum() < LEAST_SEGMENTS_TO_OUTVOTE - 1:
                break
            used, model = clean, whole if (clean == eligible).all() else fit(_subset(segments, clean))
            clean = eligible & ~_polluted(model.residual_tests(segments, model.G))
        # Unless the misfit is at least halved, it is everywhere.
        if model is not whole and model.dispersion - 1 <= (best.dispersion - 1) / 2:
            best, best_used = model, used
        if best.dispersion == 1:
            break
    return _readmitted(fit, segments, eligible, best, best_used)


def _guesses(whole: Model) -> Iterator[Mask]:
    """Sets of the segments of `whole` that may be the polluted ones, the likeliest first."""
    if whole.dispersion == 1:
        yield _polluted(whole.tests)
        return
    n_segments, ranks = len(whole.tests), _ranks_by_stretch(whole.data.by_node.transpose(1, 0, 2))
    yield _polluted(whole.tests) | (2 * ranks < n_segments - 2)
    if n_segments <= _FEW_SEGMENTS:
        yield from (ranks == rank for rank in range(n_segments))


def _readmitted(fit: Fit, segments: Segments, eligible: Mask, model: Model, used: Mask) -> tuple[Model, Mask]:
    """A sound segment can look polluted only because it had no say in the fit."""
    aside = np.flatnonzero(eligible & ~used)
    if len(aside) < 2:
        return model, used
    misfits = model.residual_tests(segments, model.G).mean(axis=1)
    for segment in aside[np.argsort(misfits[aside])][:-1]:
        more = used | (np.arange(len(used)) == segment)
        trial = fit(_subset(segments, more))
        if trial.dispersion > model.dispersion or _polluted(trial.tests).any():
            break
        used, model = more, trial
    return model, used


def _polluted(tests: Array) -> Mask:
    """The segments whose inputs are far more correlated than those of the others."""
    n_segments, n_pairs = tests.shape
    # Squaring again notices a few large correlations among many; a chi-square's mean square is 3.
    misfits = np.sqrt(np.mean(tests**2, axis=1) / 3)
    relative = tests / max(float(np.median(tests.mean(axis=1))), 1.0)
    chance = np.minimum(chdtrc(n_pairs, relative.sum(axis=1)), n_pairs * chdtrc(1, relative.max(axis=1)))
    return (misfits > _POLLUTION_RATIO * max(np.median(misfits), 1)) & (
        chance < FALSE_ALARM_RATE / n_segments
    )


def _ranks_by_stretch(covariances: Array) -> Indices:
    """0 for the segment that is most stretched in some direction, as a common signal makes it.

    The yardstick is the harmonic mean of the covariances, which an added signal can hardly move.
    """
    levelled = covariances / np.einsum("mnn->m", covariances)[:, None, None]
    relative = np.linalg.inv(levelled).mean(axis=0) @ levelled
    stretch = np.einsum("mij,mji->m", relative, relative) / np.einsum("mnn->m", relative) ** 2
    return np.argsort(np.argsort(-stretch))


def _subset(segments: Segments, kept: Mask) -> Segments:
    if kept.all():
        return segments
    places = np.flatnonzero(kept)
    samples = None if segments.samples is None else tuple(segments.samples[m] for m in places)
    labels = tuple(segments.labels[m] for m in places)
    return Segments(segments.covariances[kept], segments.lengths[kept], labels, segments.names, samples)
