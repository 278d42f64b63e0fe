"""What the JDSEM paper's figures share: the methods, and one measurement of one of them."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import cvxtopo as ct

METHODS: dict[str, Callable[..., Any]] = {
    "JDSEM": ct.JDSEM,
    "SparseJDSEM": ct.SparseJDSEM,
    # The last digits of the l1 fit take most of its time, and no plot shows them.
    "RobustJDSEM": partial(ct.RobustJDSEM, tol=1e-3),
    "CPSEM as published": partial(ct.CPSEM, standardize=False, init="random", max_iter=1000),
    "CPSEM whitened": ct.CPSEM,
    "SEM": ct.SEM,
    "LikelihoodSEM": ct.LikelihoodSEM,
}


@dataclass(frozen=True)
class Case:
    """Data, and what each method is told besides: the baselines get inputs where the others get anchors."""

    X: Any
    window: int
    truth: np.ndarray
    anchors: np.ndarray
    told: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One point of one curve. `case(seed)` makes its data."""

    figure: int
    title: str
    curve: str
    x: int
    method: str
    case: Callable[[int], Case]
    axis: str = "window length"
    measure: str = "NMSE"


def random_anchors(A: np.ndarray, count: int, seed: int) -> np.ndarray:
    """All in-links of `count` nodes. A larger count keeps the nodes of a smaller one."""
    return ct.simulate.anchor_rows(A, np.random.default_rng([seed, 1]).permutation(len(A))[:count])


def run(task: tuple[Trial, int]) -> dict[str, Any]:
    trial, seed = task
    case = trial.case(seed)
    estimator = METHODS[trial.method](window=case.window)
    told = case.told.get(type(estimator).__name__)
    estimator.set_params(anchors=case.anchors if told is None else None)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ct.DataWarning)
        warnings.simplefilter("ignore", ct.ConvergenceWarning)  # recorded below
        for _ in range(2 if trial.measure == "seconds" else 1):  # the first run pays for imports
            began = time.process_time()
            estimator.fit(case.X, **(told or {}))
            seconds = time.process_time() - began
    return {
        "figure": trial.figure,
        "curve": trial.curve,
        "x": trial.x,
        "seed": seed,
        "NMSE": ct.metrics.nmse(estimator.A_, case.truth),
        "seconds": seconds,
        "converged": estimator.converged_,
    }
