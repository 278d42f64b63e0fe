"""LikelihoodSEM beside qndiag, whose dense answer is far less accurate, and by itself at large sizes."""

from functools import partial

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.metrics import nmse
from examples.benchmarks import directed_peers as peers
from examples.benchmarks.race import Contest, Race

GRAPHS = {"6 out-links": simulate.sparse_random_graph, "acyclic": simulate.random_dag}
N_SEGMENTS = 10


def from_covariances(graph, n_nodes, with_peer):
    length = 4 * n_nodes
    data = simulate.sem_data(GRAPHS[graph](n_nodes, random_state=0), N_SEGMENTS, length, random_state=1)
    covariances = peers.segment_covariances(data.X, data.segments)
    return Contest(
        lambda: ct.LikelihoodSEM().fit_covariance(covariances, n_samples=length).A_,
        partial(peers.qndiag, covariances) if with_peer else None,
        partial(nmse, truth=data.A),
    )


def from_table(n_rows):
    truth = simulate.sparse_random_graph(50, random_state=0)
    length = n_rows // N_SEGMENTS
    X = simulate.sem_data(truth, N_SEGMENTS, length, random_state=1).X
    return Contest(lambda: ct.LikelihoodSEM(window=length).fit(X).A_, None, partial(nmse, truth=truth))


RACES = [
    *(
        Race(
            "LikelihoodSEM from covariances",
            f"{graph}, N = {n_nodes}",
            partial(from_covariances, graph, n_nodes, True),
            peer="qndiag",
            target=1 / 3,
            measure="NMSE",
            warm_up=n_nodes < 500,
        )
        for graph, n_nodes in [("6 out-links", 256), ("acyclic", 256), ("6 out-links", 512)]
    ),
    Race(
        "Size: LikelihoodSEM from covariances",
        "6 out-links, N = 1000",
        partial(from_covariances, "6 out-links", 1000, False),
        measure="NMSE",
        warm_up=False,
    ),
    *(
        Race(
            "Size: LikelihoodSEM from samples",
            f"{n_rows:,} rows, 50 columns",
            partial(from_table, n_rows),
            measure="NMSE",
            warm_up=n_rows < 10**6,
        )
        for n_rows in (10**5, 10**6)
    ),
]
