"""Whether the inputs get fitted densities, and whether those should decide directions by themselves.

Weights or sensor gains that drift between segments also change the apparent input variances a little,
and point to arbitrary directions. So where the variances change only slightly and the inputs are not
Gaussian, the segments are merged. Their changes then still count, but only as somewhat heavier tails.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cvxtopo.arrays import Array
from cvxtopo.directed.likelihood.gaussian import GaussianPoint
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.likelihood.pollution import LEAST_SEGMENTS_TO_OUTVOTE
from cvxtopo.directed.likelihood.separation import changes_are_slight
from cvxtopo.directed.likelihood.shaped import Shapes, fit_shapes, parted, thinned
from cvxtopo.directed.segments import Segments

_MOST_PASSES = 5
_ICA_STEPS = 30
# Densities are given up if they leave the inputs this many times more correlated than the Gaussian fit.
_WORSE_FIT = 2.0
# Densities are refitted while unmixing makes the inputs this much sharper.
_SHARPENING = 1.1


def with_densities(model: Model, serial: float, *, insist: bool) -> Model:
    """The Gaussian `model` itself, unless the inputs are clearly not Gaussian or `insist` waives that."""
    shapes = _shapes(model, model.G, serial, insist)
    if len(model.segments.lengths) > 1 and changes_are_slight(model):
        merged = replace(Model.gaussian(_merged(model.segments)), fixed_dispersion=model.dispersion)
        # Slight changes leave the Gaussian rows mixed, and mixtures look Gaussian; so look twice.
        if shapes.theta.any() or _shapes(model, merged.G, serial, insist).theta.any():
            merged_shapes = _shapes(merged, merged.G, serial, True)
            if merged_shapes.theta.any():
                model, shapes = merged, merged_shapes
    best = _unmixed(model, shapes, serial)
    if model.segments.proportional and _n_separated(best) < len(model.G):
        # Strong edges leave the whitened columns so mixed that no density shows the way.
        samples = model.segments.samples or ()
        if _n_separated(best) or _holds_up(model, samples, serial):
            start = replace(model, G=_independent_components(samples, model.G))
            other = _unmixed(start, _shapes(start, start.G, serial, True), serial)
            best = max(best, other, key=_n_separated)
    # Ties, as at a detection limit, make the raw columns look like very sharp inputs, though correlated.
    can_judge = len(model.segments.lengths) >= LEAST_SEGMENTS_TO_OUTVOTE and not model.segments.proportional
    return model if can_judge and not insist and best.dispersion > _WORSE_FIT * model.dispersion else best


def _n_separated(model: Model) -> int:
    return 0 if model.shapes is None else int(model.shapes.separated.sum())


def _holds_up(model: Model, samples: Sequence[Array], serial: float) -> bool:
    """Whether rows that unmix half of the samples work on the rest: a search finds shapes even in noise."""
    first, second = zip(*(np.array_split(block, 2) for block in samples), strict=True)
    if sum(map(len, first)) <= len(model.G):
        return False
    point = GaussianPoint(model.data, _independent_components(first, model.G))
    return bool(fit_shapes(point, second, serial, insist=False).theta.any())


def _independent_components(samples: Sequence[Array], whitener: Array) -> Array:
    """FastICA from the whitened columns. It needs no density, and is only a start."""
    from sklearn.decomposition import fastica

    white = np.concatenate(thinned(samples)) @ whitener.T
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        rotation = fastica(white, whiten=False, w_init=np.eye(len(whitener)), max_iter=_ICA_STEPS)[1]
    return np.asarray(rotation @ whitener, dtype=float)


def _unmixed(model: Model, shapes: Shapes, serial: float) -> Model:
    """Alternate between the rows that unmix the inputs and their densities."""
    if not shapes.theta.any():
        return model
    for _ in range(_MOST_PASSES):
        model, before = replace(model, shapes=shapes).unmixed(), np.sum(shapes.sharpness - 1)
        turned = parted(GaussianPoint(model.data, model.G), model.segments.samples or (), serial)
        stuck, model = turned is not model.G, replace(model, G=turned)
        shapes = _shapes(model, model.G, serial, True)
        if not stuck and np.sum(shapes.sharpness - 1) <= _SHARPENING * before:
            break
    return replace(model, shapes=shapes)


def _shapes(model: Model, G: Array, serial: float, insist: bool) -> Shapes:
    return fit_shapes(GaussianPoint(model.data, G), model.segments.samples or (), serial, insist=insist)


def _merged(segments: Segments) -> Segments:
    """One segment of all samples, without the factor that a segment's inputs have in common."""
    levels = np.tensordot(segments.covariances, np.linalg.inv(segments.pooled), 2) / len(segments.names)
    blocks = zip(segments.samples or (), np.sqrt(np.maximum(levels, np.finfo(float).tiny)), strict=True)
    samples = np.concatenate([block / level for block, level in blocks])
    covariance = samples.T @ samples / len(samples)
    return Segments(
        covariance[None], segments.lengths.sum(keepdims=True), ("all",), segments.names, (samples,)
    )
