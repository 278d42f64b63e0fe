"""The simulated problems: the rows of the slides' table, and families of other kinds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import networkx as nx
import numpy as np

from cvxtopo import simulate
from cvxtopo.simulate import SubgraphData

EPS_VALUES = (0.1, 0.001)
PUBLISHED_METHODS = ("GLasso", "EM-GLasso", "GenLap", "LV-GGM", "DiLat-GGM")
# The graph, the number of observed nodes, and the slides' Jaccard errors in per cent.
TABLE = {
    "tree, height 3": (simulate.binary_tree(3), 10, (55.7, 65.2, 12.8, 36.4, 18.8)),
    "tree, height 4": (simulate.binary_tree(4), 17, (11.3, 32.1, 22.4, 3.5, 2.2)),
    "tree, height 5": (simulate.binary_tree(5), 36, (15.0, 26.6, 50.9, 3.3, 2.5)),
    "grid 5×5": (simulate.grid(5, 5), 15, (39.3, 40.7, 5.7, 23.3, 12.8)),
    "grid 7×7": (simulate.grid(7, 7), 30, (10.4, 18.0, 20.8, 7.7, 4.6)),
    "grid 9×9": (simulate.grid(9, 9), 49, (10.3, 25.1, 32.7, 7.8, 5.4)),
    "ER(15, 0.05)": (partial(simulate.erdos_renyi, 15, 0.05), 10, (19.6, 25.4, 7.9, 15.0, 13.9)),
    "ER(30, 0.05)": (partial(simulate.erdos_renyi, 30, 0.05), 20, (9.6, 22.3, 23.0, 6.2, 4.5)),
    "ER(60, 0.05)": (partial(simulate.erdos_renyi, 60, 0.05), 40, (10.8, 32.5, 61.1, 8.1, 6.5)),
    "ER(60, 0.1)": (partial(simulate.erdos_renyi, 60, 0.1), 40, (39.3, 43.5, 63.4, 34.1, 27.2)),
    "ER(60, 0.15)": (partial(simulate.erdos_renyi, 60, 0.15), 40, (54.9, 56.2, 62.1, 52.2, 50.2)),
}


def _usual_graphs(seed: int, rng: np.random.Generator) -> list[np.ndarray]:
    hubs = nx.to_numpy_array(nx.barabasi_albert_graph(45, 2, seed=seed))
    return [
        simulate.grid(6, 8),
        simulate.erdos_renyi(50, 0.07, random_state=rng),
        simulate.binary_tree(4),
        hubs,
    ]


def _other_graphs(seed: int, rng: np.random.Generator) -> list[np.ndarray]:
    graphs = (
        nx.watts_strogatz_graph(44, 4, 0.2, seed=seed),
        nx.random_geometric_graph(44, 0.18, seed=seed),
        nx.planted_partition_graph(4, 11, 0.3, 0.02, seed=seed),
        nx.random_regular_graph(3, 44, seed=seed),
    )
    return [nx.to_numpy_array(graph) for graph in graphs]


def _held_out_graphs(seed: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Not to be used while changing the default fit."""
    graphs = (
        nx.powerlaw_cluster_graph(40, 2, 0.5, seed=seed),
        nx.hexagonal_lattice_graph(3, 4),
        nx.circular_ladder_graph(20),
        nx.gnm_random_graph(40, 55, seed=seed),
    )
    return [nx.to_numpy_array(graph) for graph in graphs]


@dataclass(frozen=True)
class Family:
    """How a family departs from the table's protocol."""

    mixed_signs: bool = False
    unequal_weights: bool = False
    scattered: bool = False
    laplacian: bool = True
    graphs: Callable[[int, np.random.Generator], list[np.ndarray]] = _usual_graphs
    n_factors: int = 0
    """If not 0, the hidden nodes are this many, with Gaussian links to every observed node."""


FAMILIES = {
    "mixed signs": Family(mixed_signs=True),
    "unequal weights": Family(unequal_weights=True),
    "scattered hidden nodes": Family(scattered=True),
    "all three, no Laplacian": Family(True, True, True, laplacian=False),
    "all three, other graphs": Family(True, True, True, graphs=_other_graphs),
    "all three, held-out graphs": Family(True, True, True, graphs=_held_out_graphs),
    "three dense factors": Family(True, True, n_factors=3),
}
SAMPLE_SIZES = (200, 1000, 5000)
OBSERVED_SHARE = 0.7
# The share of the variance that dense factors explain, in the direction where it is largest.
FACTOR_STRENGTH = 0.9


def table_case(row: str, eps: float, seed: int) -> SubgraphData:
    graph, n_observed, _ = TABLE[row]
    entropy = [list(TABLE).index(row), EPS_VALUES.index(eps), seed]
    return simulate.subgraph_data(graph, n_observed, eps=eps, random_state=entropy)


def family_case(name: str, n_samples: int, seed: int) -> SubgraphData:
    """Successive seeds take turns among four graphs, and then between the two values of eps."""
    family, rng = FAMILIES[name], np.random.default_rng([list(FAMILIES).index(name), n_samples, seed])
    graph = family.graphs(seed, rng)[seed % 4]
    links, size = np.triu(graph), len(graph)
    if family.mixed_signs:
        links *= rng.choice([-1, 1], links.shape)
    if family.unequal_weights:
        links *= rng.uniform(0.3, 1, links.shape)
    links += links.T
    count, eps = round(OBSERVED_SHARE * size), EPS_VALUES[seed // 4 % 2]
    if family.scattered:
        observed = rng.permutation(size)[:count]
    else:
        observed = simulate.breadth_first_nodes(graph, count, random_state=rng)
    if family.laplacian:
        precision = simulate.laplacian_precision(links, eps)
    else:
        precision = (1 + eps) * np.eye(size) - links / np.linalg.eigvalsh(links)[-1]
    if family.n_factors:
        precision = _with_factors(precision[np.ix_(observed, observed)], family.n_factors, rng)
        observed = np.arange(count)
    return simulate.observe(precision, observed, n_samples, random_state=rng)


def _with_factors(C: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    W = rng.standard_normal((len(C), count))
    W *= np.sqrt(FACTOR_STRENGTH / np.linalg.eigvalsh(W.T @ np.linalg.solve(C, W))[-1])
    return np.block([[C, W], [W.T, np.eye(count)]])


def sensitivity_case(seed: int, *, correlated: bool = True, noise: float = 0.0) -> SubgraphData:
    """The slides' ER(30, 0.16), with σ² H Hᵀ / n2 added to theta2 for a `noise` of σ².

    For independent hidden nodes, the edges among them are left out of the graph.
    """
    rng = np.random.default_rng(seed)
    graph = simulate.erdos_renyi(30, 0.16, random_state=rng)
    observed = simulate.breadth_first_nodes(graph, 20, random_state=rng)
    if not correlated:
        hidden = np.setdiff1d(np.arange(len(graph)), observed)
        graph[np.ix_(hidden, hidden)] = 0
    case = simulate.observe(simulate.laplacian_precision(graph), observed, random_state=rng)
    H = rng.standard_normal(case.theta2.shape)
    return replace(case, theta2=case.theta2 + noise * H @ H.T / len(H))
