"""DiLatGGM with nothing to tune: beside the cost of a small search by CVXPY, and at its largest size."""

from functools import partial

import numpy as np

import cvxtopo as ct
from examples.benchmarks.race import Contest, Race

ALPHA, BETA, EXACT_STEPS = 0.05, 0.1, 50


def problem(n_observed: int, n_hidden: int, n_samples: int) -> ct.simulate.SubgraphData:
    size = n_observed + n_hidden
    graph = ct.simulate.erdos_renyi(size, 4 / size, random_state=0)
    return ct.simulate.subgraph_data(graph, n_observed, n_samples=n_samples, random_state=0)


def default_fit(*sizes: int, beside_exact_steps: bool = False) -> Contest:
    data = problem(*sizes)
    step = ct.DiLatStep(
        data.X.T @ data.X / len(data.X), data.theta2, ALPHA, BETA, np.linalg.solve(data.theta2, data.W.T).T
    )

    def exact_steps() -> None:
        for _ in range(EXACT_STEPS):
            ct.solve(step, "exact")

    return Contest(
        lambda: ct.DiLatGGM(data.theta2).fit(data.X).sparse_precision_,
        exact_steps if beside_exact_steps else None,
        lambda C: ct.metrics.jaccard_error(C, data.C),
        # One step at arbitrary penalties is a unit of cost, not an estimate.
        lambda _: np.nan,
    )


RACES = [
    Race(
        "DiLatGGM with default settings",
        "(50, 32)",
        partial(default_fit, 50, 32, 400, beside_exact_steps=True),
        peer=f"{EXACT_STEPS} exact solves of one step",
        target=1,
        measure="Jaccard error",
    ),
    *(
        Race(
            "DiLatGGM with default settings, size",
            f"({n}, {2 * n // 5})",
            partial(default_fit, n, 2 * n // 5, 2000),
            measure="Jaccard error",
            warm_up=n < 250,
        )
        for n in (125, 250, 500)
    ),
]
