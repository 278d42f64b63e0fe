"""Let the data choose the model: spikes, serial correlation, polluted segments, tails, a confounder."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import chdtri

from cvxtopo.arrays import Indices, Mask
from cvxtopo.directed.likelihood.diagnostics import FALSE_ALARM_RATE, overdispersion, serial_inflation
from cvxtopo.directed.likelihood.differences import Regressions, UnweightedRegressions, confounding_tests
from cvxtopo.directed.likelihood.model import Model, with_samples
from cvxtopo.directed.likelihood.pollution import LEAST_SEGMENTS_TO_OUTVOTE, without_polluted
from cvxtopo.directed.likelihood.separation import changes_are_slight, separated_pairs
from cvxtopo.directed.likelihood.spikes import mend_spikes
from cvxtopo.directed.likelihood.tails import with_densities
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import InputError, NotIdentifiableError

_LEAST_SEGMENTS_FOR_DIFFERENCES = 3
# The share by which a second look must change the count of spikes.
_WORTH_A_NEW_FIT = 0.05
_SECOND_LOOKS = 2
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
    kept: Segments
    """Those that are `used`. They are the model's, unless it has merged them."""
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
    mended = mend_spikes(given.samples, given, _mean_serial_inflation(given))
    choice = choose(with_samples(given, mended.samples), mended.spikes)
    for _ in range(_SECOND_LOOKS if mended.spikes.any() else 0):
        # Now that there is a model, large inputs can be told from spikes.
        mixing = choice.model.dense.mixing
        mended = mend_spikes(given.samples, choice.segments, choice.serial_inflation, mixing)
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
    gaussian = partial(_gaussian, serial=serial)
    model, used = without_polluted(gaussian, segments, eligible, robust)
    if confounder or (confounder is None and _may_be_confounded(model, int(eligible.sum()))):
        rival, rival_used = without_polluted(
            lambda kept: _confounded(model if kept is model.segments else gaussian(kept), confounder),
            segments,
            eligible,
            robust,
        )
        if confounder or _explains_misfit(rival, model):
            model, used = rival, rival_used
            _require_changing_variances(model)
    kept = model.segments
    if kept.samples is not None and heavy_tails is not False and not model.confounded:
        model = with_densities(model, serial, insist=bool(heavy_tails))
    if model.shapes is not None or model.confounded:  # the rows have moved
        model = _with_memory(model, serial)
    return Choice(model, segments, kept, used, spikes, serial)


def _gaussian(segments: Segments, serial: float) -> Model:
    return _with_memory(Model.gaussian(segments), serial)


def _with_memory(model: Model, serial: float) -> Model:
    """The lengths allow for the mean serial inflation; each pair of inputs has its own."""
    if serial == 1:
        return model
    return replace(model, serial=serial_inflation(model.segments.samples or (), model.G) / serial)


def _confounded(start: Model, confounder: Confounder) -> Model:
    if (n_segments := len(start.segments.lengths)) < _LEAST_SEGMENTS_FOR_DIFFERENCES:
        raise NotIdentifiableError(
            f"directions cannot be identified under a hidden confounder from {n_segments} "
            f"segment(s): differences of covariances need at least {_LEAST_SEGMENTS_FOR_DIFFERENCES}"
        )
    differences = UnweightedRegressions if confounder == "unweighted" else Regressions
    return replace(start, differences=differences).unmixed()


def _may_be_confounded(plain: Model, n_segments: int) -> bool:
    """A weak confounder, or sensor noise, bends the fit long before the segments stop fitting."""
    if n_segments < LEAST_SEGMENTS_TO_OUTVOTE:
        return False
    if plain.dispersion > 1 or len(plain.tests) < n_segments:
        return True
    return overdispersion(plain.n_samples * confounding_tests(plain.data, plain.G) / plain.pair_serial, 0) > 1


def _explains_misfit(confounded: Model, plain: Model) -> bool:
    """Whether a confounder explains most of the misfit, and the differences alone still tell inputs apart.

    It has one parameter for each pair of inputs, and so has each segment that is set aside.
    """
    gain = (plain.tests.sum() - confounded.tests.sum()) / confounded.dispersion
    extra_sets = 1 + len(plain.tests) - len(confounded.tests)
    return bool(
        confounded.dispersion - 1 <= _UNEXPLAINED_SHARE * (plain.dispersion - 1)
        and gain > extra_sets * chdtri(plain.tests.shape[1], FALSE_ALARM_RATE)
        and not changes_are_slight(confounded)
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
