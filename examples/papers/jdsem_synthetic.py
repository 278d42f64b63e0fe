"""Figures 2 to 9 of the JDSEM paper: y = (I − A)⁻¹ (B x + e) on random graphs.

Two things differ from the paper, because its graphs cannot be identified: input deviations change per
node and segment, and the sparse graph's weights have deviation 0.25. It gives no noise level or lengths.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import cvxtopo as ct
from examples.papers.jdsem_trials import Case, Trial, random_anchors

GAINS = (2.0, 3.0)
NOISE_DEVIATION = 0.5
OUTLIER_SHARE = 0.05
BASELINES = ("CPSEM as published", "CPSEM whitened")


def graph(family: str, n_nodes: int, rng: np.random.Generator) -> np.ndarray:
    if family == "sparse":
        return ct.simulate.sparse_random_graph(n_nodes, random_state=rng)
    A = ct.simulate.kronecker_graph(round(np.log(n_nodes) / np.log(4)), random_state=rng)
    if family == "Kronecker with a single-edge node":
        node = rng.integers(n_nodes)
        A[rng.permutation(np.flatnonzero(A[:, node]))[1:], node] = 0
    return A


def case(
    seed: int,
    *,
    n_nodes: int,
    length: int = 1000,
    family: str = "Kronecker",
    n_segments: int = 10,
    n_anchors: int = 5,
    outlier_variance: float | None = None,
) -> Case:
    rng = np.random.default_rng(seed)
    A = graph(family, n_nodes, rng)
    data = ct.simulate.sem_data(A, n_segments, length, random_state=rng)
    if outlier_variance is None:
        driven = rng.uniform(*GAINS, n_nodes) * data.inputs + rng.normal(0, NOISE_DEVIATION, data.X.shape)
    else:
        hit = rng.random(data.X.shape) < OUTLIER_SHARE
        driven = data.inputs + hit * rng.normal(0, np.sqrt(outlier_variance), data.X.shape)
    X = driven @ np.linalg.inv(np.eye(n_nodes) - A).T
    told = {"CPSEM": {"input_variances": data.input_variances}, "SEM": {"inputs": data.inputs}}
    return Case(X, length, A, random_anchors(A, n_anchors, seed), told)


def trials(quick: bool) -> Iterator[Trial]:
    for length in (200, 400) if quick else (200, 600, 2000):
        yield from _at_length(length, 16 if quick else 64)
    for n_nodes in (8, 12) if quick else (16, 32, 64):
        made = partial(case, n_nodes=n_nodes, family="sparse", n_anchors=3)
        for method in ("JDSEM", "SparseJDSEM", "RobustJDSEM", *BASELINES):
            title = "run time, with the search for lam"
            yield Trial(9, title, method, n_nodes, method, made, "nodes", "seconds")


def _at_length(length: int, n_nodes: int) -> Iterator[Trial]:
    def point(figure: int, title: str, curve: str, method: str, **settings: object) -> Trial:
        return Trial(
            figure, title, curve, length, method, partial(case, n_nodes=n_nodes, length=length, **settings)
        )

    for count in (5, 10, 15, 20):
        for figure, family in ((2, "Kronecker"), (3, "Kronecker with a single-edge node")):
            title = f"JDSEM, {family}, 5 anchors"
            yield point(figure, title, f"{count} segments", "JDSEM", family=family, n_segments=count)
    for count in (0, 2, 5, 10):
        yield point(
            4, "JDSEM, Kronecker, 5 segments", f"{count} anchors", "JDSEM", n_segments=5, n_anchors=count
        )
    for method in ("JDSEM", *BASELINES, "LikelihoodSEM"):
        yield point(5, "10 anchors against known input variances", method, method, n_anchors=10)
    for method in ("JDSEM", "SparseJDSEM", *BASELINES, "SEM", "LikelihoodSEM"):
        yield point(6, "sparse graph, 3 anchors", method, method, family="sparse", n_anchors=3)
    for figure, variance in ((7, 1), (8, 5)):
        for method in ("JDSEM", "SparseJDSEM", "RobustJDSEM", *BASELINES):
            title = f"outliers of variance {variance}, 10 anchors"
            yield point(figure, title, method, method, n_anchors=10, outlier_variance=variance)
