"""Let the data choose the model: spikes, serial correlation, polluted segments, tails, a confounder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import chdtri

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.likelihood.diagnostics import FALSE_ALARM_RATE, polluted, serial_inflation, suspects
from cvxtopo.directed.likelihood.differences import Regressions, UnweightedRegressions
from cvxtopo.directed.likelihood.gaussian import GaussianPoint
from cvxtopo.directed.likelihood.model import Model, with_samples
from cvxtopo.directed.likelihood.separation import separated_pairs
from cvxtopo.directed.likelihood.shaped import fit_shapes
from cvxtopo.directed.likelihood.spikes import mend_spikes
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import InputError, NotIdentifiableError

# Two covariances can always be diagonalised, so a third can disagree, and a fourth says which is wrong.
_LEAST_SEGMENTS_TO_OUTVOTE = 4
_LEAST_SEGMENTS_FOR_DIFFERENCES = 3
# The share by which a second look must change the count of spikes.
_WORTH_A_NEW_FIT = 0.05
_SECOND_LOOKS = 2
_POLLUTION_PASSES = 3
_SHAPE_PASSES = 5
# Densities are refitted while unmixing makes the inputs this much sharper.
_SHARPENING = 1.1
# Serial correlation never makes a segment count for fewer samples than this.
_LEAST_LENGTH = 2.0
# A confounder is accepted if it leaves at most this share of the excess misfit.
_UNEXPLAINED_SHARE = 1 / 3
# A column with less than this share of its pooled variance in a segment stands still there.
_CONSTANT_VARIANCE = 1e-20


Confounder = bool | Literal["unweighted"] | None


@dataclass(frozen=True, eq=False)
class Choice:
    """The chosen model, and what was done to the data on the way."""

    model: Model
    segments: Segments
    """All segments, with spikes mended, and lengths that count independent samples."""
    used: Mask
    spikes: Indices
    serial_inflation: float


def choose_model(
    given: Segments, *, robust: bool, heavy_tails: bool | None, confounder: Confounder
) -> Choice:
    """An option that is None is decided by the data."""
    eligible = _varying(given, robust)
    choose = partial(
        _choose, eligible=eligible, robust=robust, heavy_tails=heavy_tails, confounder=confounder
    )
    if not robust or given.samples is None:
        return choose(given, np.zeros(len(eligible), dtype=np.intp))
    mended = mend_spikes(given.samples, given.pooled, _mean_serial_inflation(given))
    choice = choose(with_samples(given, mended.samples), mended.spikes)
    for _ in range(_SECOND_LOOKS if mended.spikes.any() else 0):
        # Now that there is a model, large inputs can be told from spikes.
        mixing = choice.model.dense.mixing
        mended = mend_spikes(given.samples, choice.segments.pooled, choice.serial_inflation, mixing)
        if np.abs(mended.spikes - choice.spikes).sum() <= _WORTH_A_NEW_FIT * choice.spikes.sum():
            break
        choice = choose(with_samples(given, mended.samples), mended.spikes)
        if mended.large_inputs > mended.spikes.sum():
            break
    return choice


def _choose(
    segments: Segments,
    spikes: Indices,
    *,
    eligible: Mask,
    robust: bool,
    heavy_tails: bool | None,
    confounder: Confounder,
) -> Choice:
    serial = _mean_serial_inflation(segments)
    if serial > 1:
        segments = replace(segments, lengths=np.maximum(segments.lengths / serial, _LEAST_LENGTH))
    model, used = _without_polluted(Model.gaussian, segments, eligible, robust)
    if confounder or (
        confounder is None and model.dispersion > 1 and used.sum() >= _LEAST_SEGMENTS_TO_OUTVOTE
    ):
        rival, rival_used = _without_polluted(
            lambda kept: _confounded(kept, model, confounder), segments, eligible, robust
        )
        if confounder or _explains_misfit(rival, model):
            model, used = rival, rival_used
            _require_changing_variances(model)
    if (samples := model.segments.samples) is not None:
        if heavy_tails is not False and not model.confounded:
            model = _shaped(model, samples, serial, insist=bool(heavy_tails))
        if serial > 1:
            by_pair = serial_inflation(samples, model.G)
            model = replace(model, serial=by_pair / serial)
    return Choice(model, segments, used, spikes, serial)


def _without_polluted(
    fit: Callable[[Segments], Model], segments: Segments, eligible: Mask, robust: bool
) -> tuple[Model, Mask]:
    whole = fit(_subset(segments, eligible))
    if not robust or eligible.sum() < _LEAST_SEGMENTS_TO_OUTVOTE:
        return whole, eligible
    doubtful = polluted(whole.tests)
    if whole.dispersion > 1:  # a strong signal bends the fit until no segment stands out
        doubtful |= suspects(whole.data.by_node.transpose(1, 0, 2))
    used, model, clean = eligible, whole, eligible.copy()
    clean[eligible] = ~doubtful
    for _ in range(_POLLUTION_PASSES):
        if (clean == used).all() or clean.sum() < _LEAST_SEGMENTS_FOR_DIFFERENCES:
            break
        used, model = clean, whole if (clean == eligible).all() else fit(_subset(segments, clean))
        clean = eligible & ~polluted(model.residual_tests(segments, model.G))
    if model is whole or model.dispersion - 1 > (whole.dispersion - 1) / 2:  # misfit, if any, is everywhere
        return whole, eligible
    # A sound segment can look polluted only because it had no say in the fit.
    misfits = np.where(eligible & ~used, model.residual_tests(segments, model.G).mean(axis=1), np.inf)
    for segment in np.argsort(misfits)[: max(np.sum(eligible & ~used) - 1, 0)]:
        more = used | (np.arange(len(used)) == segment)
        trial = fit(_subset(segments, more))
        if trial.dispersion > model.dispersion or polluted(trial.tests).any():
            break
        used, model = more, trial
    return model, used


def _shaped(model: Model, samples: Sequence[Array], serial: float, *, insist: bool) -> Model:
    """Alternate between the inputs' densities and the rows that unmix them."""
    shapes = fit_shapes(GaussianPoint(model.data, model.G), samples, serial, insist=insist)
    if not shapes.theta.any():
        return model
    for _ in range(_SHAPE_PASSES):
        model, before = replace(model, shapes=shapes).unmixed(), np.sum(shapes.sharpness - 1)
        shapes = fit_shapes(GaussianPoint(model.data, model.G), samples, serial, insist=True)
        if np.sum(shapes.sharpness - 1) <= _SHARPENING * before:
            break
    return replace(model, shapes=shapes)


def _confounded(segments: Segments, unconfounded: Model, confounder: Confounder) -> Model:
    if len(segments.lengths) < _LEAST_SEGMENTS_FOR_DIFFERENCES:
        raise NotIdentifiableError(
            f"directions cannot be identified under a hidden confounder from {len(segments.lengths)} "
            f"segment(s): differences of covariances need at least {_LEAST_SEGMENTS_FOR_DIFFERENCES}"
        )
    start = unconfounded if segments is unconfounded.segments else Model.gaussian(segments)
    differences = UnweightedRegressions if confounder == "unweighted" else Regressions
    return replace(start, differences=differences).unmixed()


def _explains_misfit(confounded: Model, plain: Model) -> bool:
    """Whether a confounder explains most of the misfit, and the differences alone still tell inputs apart."""
    n_pairs = plain.tests.shape[1]
    gain = (plain.tests.mean() - confounded.tests.mean()) * plain.tests.size / confounded.dispersion
    return bool(
        confounded.dispersion - 1 <= _UNEXPLAINED_SHARE * (plain.dispersion - 1)
        and gain > chdtri(n_pairs, FALSE_ALARM_RATE)
        and separated_pairs(confounded, confounded.dense).sum() > n_pairs
    )


def _require_changing_variances(confounded: Model) -> None:
    if not separated_pairs(confounded, confounded.dense).any():
        raise NotIdentifiableError(
            "directions cannot be identified under a hidden confounder: the differences between the "
            "segments' covariances are too small, or too much alike"
        )


def _varying(segments: Segments, robust: bool) -> Mask:
    """The segments in which no column stands still; in a very short one that may be chance."""
    still = np.einsum("mnn->mn", segments.covariances) < _CONSTANT_VARIANCE
    still &= segments.lengths[:, None] > 10
    varying = ~still.any(axis=1)
    if not varying.all() and (not robust or 2 * varying.sum() <= len(varying)):
        segment, column = np.argwhere(still)[0]
        raise InputError(
            f"column {segments.names[column]!r} is constant in segment {str(segments.labels[segment])!r}; "
            "every node must vary in every segment, so drop that column or that segment"
        )
    return varying


def _mean_serial_inflation(segments: Segments) -> float:
    if segments.samples is None:
        return 1.0
    # Columns that share a strong slow input all look slow; what the others cannot predict of one does not.
    precision = np.asarray(np.linalg.inv(segments.pooled), dtype=float)
    return float(serial_inflation(segments.samples, precision).mean())


def _subset(segments: Segments, kept: Mask) -> Segments:
    if kept.all():
        return segments
    places = np.flatnonzero(kept)
    samples = None if segments.samples is None else tuple(segments.samples[m] for m in places)
    labels = tuple(segments.labels[m] for m in places)
    return Segments(segments.covariances[kept], segments.lengths[kept], labels, segments.names, samples)
