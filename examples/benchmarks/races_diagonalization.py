"""The dense likelihood diagonaliser beside qndiag, which minimises the same criterion."""

from functools import partial

import numpy as np

from cvxtopo import simulate
from cvxtopo.directed.diagonalization import diagonalize
from examples.benchmarks.race import Contest, Race

GRAPHS = {
    "6 out-links": simulate.sparse_random_graph,
    "acyclic": simulate.random_dag,
}
# Both sides get the loosest of these tolerances at which their criterion is this close to the best.
TOLERANCES = [10 ** (-power / 2) for power in range(4, 17)]
CRITERION_ERROR = 1e-6


def criterion(G, covariances):
    variances = np.einsum("mij,ij->mi", G @ covariances, G)
    return np.log(variances).sum(axis=1).mean() / 2 - np.linalg.slogdet(G)[1]


def prepare(graph, n_nodes):
    from qndiag import qndiag

    data = simulate.sem_data(GRAPHS[graph](n_nodes, random_state=0), 10, 8 * n_nodes, random_state=1)
    covariances = np.stack([np.cov(data.X[data.segments == m].T) for m in range(10)])

    def ours(tol):
        return diagonalize(covariances, np.full(10, 0.1), tol=tol).G

    def theirs(tol):
        return qndiag(covariances, tol=tol)[0]

    best = criterion(ours(TOLERANCES[-1]), covariances)

    def error(G):
        return criterion(G, covariances) - best

    def loosest(method):
        return partial(method, next(tol for tol in TOLERANCES if error(method(tol)) <= CRITERION_ERROR))

    return Contest(loosest(ours), loosest(theirs), error)


RACES = [
    Race(
        "Dense diagonalisation",
        f"{graph}, N = {n_nodes}",
        partial(prepare, graph, n_nodes),
        peer="qndiag",
        target=2,
        measure="excess criterion",
    )
    for graph, n_nodes in [("6 out-links", 256), ("acyclic", 256), ("6 out-links", 512)]
]
