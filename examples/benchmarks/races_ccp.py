"""The undirected estimators: beside plain CCP, beside peers that choose penalties, and at large sizes."""

import contextlib
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.covariance import GraphicalLassoCV

import cvxtopo as ct
from examples.benchmarks.race import Contest, Race

ALPHA, BETA = 0.05, 0.1
# Just above the largest chance correlations of the largest case.
GIVEN_ALPHA = 0.15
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


def random_graph_data(n_nodes: int, n_samples: int, n_factors: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Standardised samples of a graph of mean degree 4, plus dense hidden factors; and its edges."""
    rng = np.random.default_rng(0)
    precision = ct.simulate.laplacian_precision(
        ct.simulate.erdos_renyi(n_nodes, 4 / n_nodes, random_state=rng)
    )
    X = ct.simulate.observe(precision, np.arange(n_nodes), n_samples, random_state=rng).X
    X += rng.normal(size=(n_samples, n_factors)) @ rng.normal(size=(n_factors, n_nodes))
    X /= X.std(axis=0)
    return X, precision != 0


def graph_contest(
    estimator: Any,
    peer: Callable[[np.ndarray], np.ndarray] | None,
    n_nodes: int,
    n_samples: int,
    n_factors: int = 0,
) -> Contest:
    X, truth = random_graph_data(n_nodes, n_samples, n_factors)
    return Contest(
        lambda: estimator.fit(X).sparse_precision_ != 0,
        peer and partial(peer, X),
        lambda found: ct.metrics.jaccard_error(found, truth),
    )


def scikit_learn_selection(X: np.ndarray) -> np.ndarray:
    return GraphicalLassoCV().fit(X).precision_ != 0


def gglasso_selection(X: np.ndarray, *, latent: bool = False) -> np.ndarray:
    from gglasso.problem import glasso_problem

    with contextlib.redirect_stdout(io.StringIO()):
        problem = glasso_problem(np.corrcoef(X.T), len(X), latent=latent)
        problem.model_selection()
    return problem.solution.precision_ != 0


# The estimator, its peer, and the nodes, samples and hidden factors of the data.
SELECTIONS = [
    *(
        (ct.GLasso(), peer, name, size, 500, 0)
        for peer, name in [(scikit_learn_selection, "GraphicalLassoCV"), (gglasso_selection, "gglasso, eBIC")]
        for size in (20, 100)
    ),
    *(
        (estimator, partial(gglasso_selection, latent=True), "gglasso, latent, eBIC", size, 1000, 2)
        for estimator, size in [(ct.LVGGM(), 20), (ct.EMGLasso(), 20), (ct.LVGGM(), 50)]
    ),
]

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
            f"{type(estimator).__name__} with default settings",
            f"{n_samples} × {n_nodes}, {n_factors} hidden factors",
            partial(graph_contest, estimator, peer, n_nodes, n_samples, n_factors),
            peer=name,
            target=2,
            measure="Jaccard error",
        )
        for estimator, peer, name, n_nodes, n_samples, n_factors in SELECTIONS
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
            partial(graph_contest, ct.GLasso(), None, n_nodes, n_samples),
            measure="Jaccard error",
            warm_up=n_nodes <= 1250,
        )
        for n_nodes, n_samples in [(1250, 1000), (2500, 1000), (5000, 1000), (50, 250_000), (50, 1_000_000)]
    ),
    Race(
        f"GLasso with alpha = {GIVEN_ALPHA}, size",
        "1000 × 5000",
        partial(graph_contest, ct.GLasso(GIVEN_ALPHA), None, 5000, 1000),
        measure="Jaccard error",
        warm_up=False,
    ),
]
