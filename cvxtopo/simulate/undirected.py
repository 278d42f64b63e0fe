"""Undirected graphs as 0/1 adjacency matrices, and Gaussian data seen on a part of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.csgraph import breadth_first_order

from cvxtopo.arrays import Array, Indices, positive, symmetric_array, whole_number
from cvxtopo.errors import InputError

_MOST_REDRAWS = 1000


@dataclass(frozen=True, eq=False)
class SubgraphData:
    """Samples `X` of the observed nodes, and the joint precision `[[C, W], [Wᵀ, theta2]]`."""

    X: Array
    C: Array
    W: Array
    theta2: Array
    observed: Indices
    """Where the columns of `X` stand in the whole graph."""


def binary_tree(height: int) -> Array:
    """The complete binary tree with `height` levels below its root."""
    n_nodes = 2 ** (whole_number("height", height) + 1) - 1
    children = np.arange(1, n_nodes)
    links = np.zeros((n_nodes, n_nodes))
    links[children, (children - 1) // 2] = 1
    return links + links.T


def grid(width: int, height: int) -> Array:
    """The rectangular lattice, numbered row by row."""
    across = np.kron(np.eye(whole_number("height", height)), np.eye(whole_number("width", width), k=1))
    links = across + np.eye(width * height, k=width)
    return links + links.T


def erdos_renyi(n_nodes: int, probability: float, *, random_state: Any = None) -> Array:
    """Each pair of nodes is linked with the same probability."""
    shape = (whole_number("n_nodes", n_nodes), n_nodes)
    links = np.triu(np.random.default_rng(random_state).random(shape) < probability, 1)
    return (links | links.T).astype(float)


def laplacian_precision(adjacency: ArrayLike, eps: float = 0.1) -> Array:
    """The normalised Laplacian plus `eps` I. Links may have weights and signs."""
    links = symmetric_array("adjacency", adjacency)
    degree = np.abs(links).sum(axis=1)
    root = np.sqrt(np.where(degree > 0, degree, 1))
    return (1 + positive("eps", eps)) * np.eye(len(links)) - links / np.outer(root, root)


def breadth_first_nodes(adjacency: ArrayLike, count: int, *, random_state: Any = None) -> Indices:
    """The first `count` nodes of a breadth-first search from a random node, then any it cannot reach."""
    links = symmetric_array("adjacency", adjacency)
    if whole_number("the number of observed nodes", count) > len(links):
        raise InputError(f"cannot observe {count} nodes of a graph that has {len(links)}")
    root = np.random.default_rng(random_state).integers(len(links))
    reached = breadth_first_order(links != 0, root, directed=False, return_predecessors=False)
    return np.concatenate([reached, np.setdiff1d(np.arange(len(links)), reached)])[:count]


def observe(
    precision: ArrayLike, observed: ArrayLike, n_samples: int = 400, *, random_state: Any = None
) -> SubgraphData:
    """Draw from the Gaussian with this joint precision and keep the `observed` columns."""
    joint, seen = symmetric_array("precision", precision), np.asarray(observed, dtype=np.intp)
    hidden = np.setdiff1d(np.arange(len(joint)), seen)
    shape = (len(joint), whole_number("n_samples", n_samples))
    samples = solve_triangular(cholesky(joint), np.random.default_rng(random_state).standard_normal(shape))
    blocks = (joint[np.ix_(*pair)] for pair in ((seen, seen), (seen, hidden), (hidden, hidden)))
    C, W, theta2 = blocks
    return SubgraphData(np.ascontiguousarray(samples[seen].T), C, W, theta2, seen)


def subgraph_data(
    graph: ArrayLike | Callable[..., Array],
    n_observed: int,
    *,
    eps: float = 0.1,
    n_samples: int = 400,
    random_state: Any = None,
) -> SubgraphData:
    """The protocol of the DiLat experiments: a Laplacian precision, seen on a breadth-first subgraph.

    `graph` is an adjacency matrix, or a function of `random_state=` that draws one. A draw with
    no edge among the observed nodes is repeated.
    """
    rng = np.random.default_rng(random_state)
    for _ in range(_MOST_REDRAWS):
        adjacency = np.asarray(graph(random_state=rng) if callable(graph) else graph)
        observed = breadth_first_nodes(adjacency, n_observed, random_state=rng)
        if adjacency[np.ix_(observed, observed)].any():
            return observe(laplacian_precision(adjacency, eps), observed, n_samples, random_state=rng)
    raise InputError(f"no edge among the observed nodes in {_MOST_REDRAWS} draws")
