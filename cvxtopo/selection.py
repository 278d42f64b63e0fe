"""Many fits: resampling and grids, on joblib, with the same result for any number of workers."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from cvxtopo import progress
from cvxtopo.arrays import Indices
from cvxtopo.threads import one_blas_thread

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_many(
    function: Callable[[Task], Result], tasks: Iterable[Task], *, n_jobs: int | None, label: str
) -> list[Result]:
    """`[function(task) for task in tasks]` on the active joblib backend, a Dask cluster included."""
    calls = [delayed(_on_one_thread)(function, task) for task in tasks]
    return list(Parallel(n_jobs=n_jobs)(progress.track(calls, label, len(calls))))


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with one_blas_thread():
        return function(task)


def generators(random_state: Any, count: int) -> list[np.random.Generator]:
    """Independent random streams, drawn before the work is shared out."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state).spawn(count)


def bootstrap_rows(n_rows: int, rng: np.random.Generator, block: int = 1) -> Indices:
    """Rows of one bootstrap sample, in circular blocks of `block` consecutive rows."""
    starts = rng.integers(n_rows, size=-(-n_rows // block))
    return (starts[:, None] + np.arange(block)).ravel()[:n_rows] % n_rows
