"""Whether the inputs get fitted densities, and whether those should decide directions by themselves.

Weights or sensor gains that drift between segments also change the apparent input variances a little,
and point to arbitrary directions. So where the variances change only slightly and the inputs are not
Gaussian, the segments are merged. Their changes then still count, but only as somewhat heavier tails.
"""

from dataclasses import replace

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.directed.likelihood.gaussian import GaussianPoint
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.likelihood.separation import changes_are_slight
from cvxtopo.directed.likelihood.shaped import Shapes, fit_shapes, parted
from cvxtopo.directed.segments import Segments

_MOST_PASSES = 5
# Densities are refitted while unmixing makes the inputs this much sharper.
_SHARPENING = 1.1


def with_densities(model: Model, serial: float, *, insist: bool) -> Model:
    """The Gaussian `model` itself, unless the inputs are clearly not Gaussian or `insist` waives that."""
    shapes = _shapes(model, model.G, serial, insist)
    if len(model.segments.lengths) > 1 and changes_are_slight(model):
        merged = replace(Model.gaussian(_merged(model.segments)), fixed_dispersion=model.dispersion)
        # Slight changes leave the Gaussian rows mixed, and mixtures look Gaussian; so look twice.
        if shapes.theta.any() or _shapes(model, merged.G, serial, insist).theta.any():
            model, shapes = merged, _shapes(merged, merged.G, serial, True)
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
