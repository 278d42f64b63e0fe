"""How often each edge comes back when the samples of each segment are drawn again."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, Mask
from cvxtopo.directed.likelihood.fitting import choose_edges
from cvxtopo.directed.likelihood.model import Model, usable_covariances, with_samples
from cvxtopo.directed.likelihood.search import Selection
from cvxtopo.selection import bootstrap_rows, generators, run_many


def default_block_length(serial_inflation: float, shortest: int) -> int:
    """Single rows for independent samples; else blocks several times as long as the series' memory."""
    return 1 if serial_inflation == 1 else max(min(int(np.ceil(5 * serial_inflation)), shortest // 2), 1)


def edge_frequencies(
    fit: Selection, known: Array, *, count: int, block: int, random_state: Any, n_jobs: int | None
) -> Array:
    """The share of `count` resamples whose graph has each edge. The model and the threshold are kept."""
    draw = partial(_edges_of_resample, replace(fit.model), known, fit.threshold, block)
    return np.mean(run_many(draw, generators(random_state, count), n_jobs=n_jobs, label="bootstrap"), axis=0)


def _edges_of_resample(
    model: Model, known: Array, threshold: float, block: int, rng: np.random.Generator
) -> Mask:
    drawn = [rows[bootstrap_rows(len(rows), rng, block)] for rows in model.segments.samples or ()]
    segments = with_samples(model.segments, [rows - rows.mean(axis=0) for rows in drawn])
    resampled = replace(
        model, segments=segments, data=usable_covariances(segments), fixed_dispersion=model.dispersion
    )
    return choose_edges(resampled.unmixed(), known, threshold=threshold).point.H != 0
