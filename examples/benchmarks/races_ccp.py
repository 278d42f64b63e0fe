"""DiLatGGM beside plain CCP, and the undirected estimators at their largest sizes."""

import warnings
from functools import partial

import numpy as np

import cvxtopo as ct
from examples.benchmarks.race import Contest, Race

ALPHA, BETA = 0.05, 0.1
GRAPHS = {
    "tree (10, 5)": (ct.simulate.binary_tree(3), 10),
    "grid (15, 10)": (ct.simulate.grid(5, 5), 15),
    "Erdős–Rényi (20, 10)": (partial(ct.simulate.erdos_renyi, 30, 0.1), 20),
    "grid (30, 19)": (ct.simulate.grid(7, 7), 30),
}
# Where plain CCP has not reached stationarity by then, the ratio understates its cost.
PLAIN_STEPS = 4000


def dilat(data: ct.simulate.SubgraphData, **options: object) -> ct.DiLatGGM:
    with warnings.catch_warnings(action="ignore", category=ct.ConvergenceWarning):
        return ct.DiLatGGM(data.theta2, **options).fit(data.X)


def against_plain_ccp(family: str) -> Contest:
    data = ct.simulate.subgraph_data(*GRAPHS[family], random_state=0)
    fit = partial(dilat, data, alpha=ALPHA, beta=BETA, solver="admm")
    reference = fit()
    assert reference.converged_

    def excess(estimator: ct.DiLatGGM) -> float:
        return float(estimator.history_["objective"].iloc[-1] - reference.history_["objective"].iloc[-1])

    # The first call only warms up, so two steps are enough for it.
    limits = [2]
    return Contest(
        fit, lambda: fit(accelerate=False, max_iter=limits.pop() if limits else PLAIN_STEPS), excess
    )


def large_dilat(n_observed: int) -> Contest:
    graph = ct.simulate.erdos_renyi(n_observed * 7 // 5, 4 / n_observed, random_state=0)
    data = ct.simulate.subgraph_data(graph, n_observed, n_samples=2000, random_state=0)
    fit = partial(dilat, data, alpha=ALPHA, beta=2 * BETA)
    return Contest(fit, None, lambda estimator: float(estimator.history_["stationarity"].iloc[-1]))


def default_glasso(n_nodes: int, n_samples: int) -> Contest:
    precision = ct.simulate.laplacian_precision(ct.simulate.erdos_renyi(n_nodes, 4 / n_nodes, random_state=0))
    X, truth = ct.simulate.observe(precision, np.arange(n_nodes), n_samples, random_state=0).X, precision != 0
    return Contest(
        lambda: ct.GLasso().fit(X).sparse_precision_ != 0,
        None,
        lambda found: ct.metrics.jaccard_error(found, truth),
    )


RACES = [
    *(
        Race(
            "DiLatGGM to stationarity 1e-6",
            family,
            partial(against_plain_ccp, family),
            peer=f"plain CCP, warm ADMM, at most {PLAIN_STEPS} steps",
            target=50,
            measure="objective above ours",
        )
        for family in GRAPHS
    ),
    *(
        Race(
            "DiLatGGM with penalties, size",
            f"({n}, {2 * n // 5})",
            partial(large_dilat, n),
            measure="stationarity",
            warm_up=n < 250,
        )
        for n in (125, 250, 500)
    ),
    *(
        Race(
            "GLasso with default settings, size",
            f"{n_samples} × {n_nodes}",
            partial(default_glasso, n_nodes, n_samples),
            measure="Jaccard error",
            warm_up=n_nodes <= 1250,
        )
        for n_nodes, n_samples in [(1250, 1000), (2500, 1000), (5000, 1000), (50, 250_000), (50, 1_000_000)]
    ),
]
