"""Directed graphs, where `A[i, j]` is the edge j → i, and data from `y = A y + x`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxtopo.arrays import Array, Indices, Mask, finite_array, whole_number
from cvxtopo.errors import InputError

_KRONECKER_SEED = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 0, 1], [1, 0, 1, 0]])
_WEIGHT_RANGE = (0.2, 0.5)
_INPUT_DEVIATION_RANGE = (0.5, 2.0)


@dataclass(frozen=True, eq=False)
class SEMData:
    """Samples `X` with their segment labels, and what generated them."""

    A: Array
    X: Array
    segments: Indices
    inputs: Array
    input_variances: Array
    """One row per segment, one column per node."""

    @property
    def exact_covariances(self) -> Array:
        """The covariance of each segment in the limit of many samples."""
        mixing = np.linalg.inv(np.eye(len(self.A)) - self.A)
        return (mixing * self.input_variances[:, None, :]) @ mixing.T


def kronecker_graph(power: int = 3, *, random_state: Any = None) -> Array:
    """The JDSEM paper's graph on `4 ** power` nodes, with weights from U(0.2, 0.5)."""
    pattern = reduce(np.kron, [_KRONECKER_SEED] * whole_number("power", power))
    return pattern * np.random.default_rng(random_state).uniform(*_WEIGHT_RANGE, pattern.shape)


def sparse_random_graph(
    n_nodes: int, out_links: int = 6, *, deviation: float = 0.25, random_state: Any = None
) -> Array:
    """Each node feeds `out_links` others with normal weights.

    The paper's deviation of 1 gives unstable loops, which a few anchors do not identify.
    """
    if whole_number("out_links", out_links, 0) >= whole_number("n_nodes", n_nodes):
        raise InputError(f"{n_nodes} nodes cannot have {out_links} out-links each")
    rng = np.random.default_rng(random_state)
    A = np.zeros((n_nodes, n_nodes))
    for source in range(n_nodes):
        targets = rng.choice(np.delete(np.arange(n_nodes), source), out_links, replace=False)
        A[targets, source] = rng.normal(0, deviation, out_links)
    return A


def random_dag(n_nodes: int, mean_in_links: float = 2, *, random_state: Any = None) -> Array:
    """An acyclic graph in a shuffled order, with weights of either sign and size U(0.2, 0.5)."""
    rng = np.random.default_rng(random_state)
    shape = (whole_number("n_nodes", n_nodes, 2), n_nodes)
    pattern = np.tril(rng.random(shape) < 2 * mean_in_links / (n_nodes - 1), -1)
    order = rng.permutation(n_nodes)
    return _signed_weights(pattern[np.ix_(order, order)], rng)


def hub_graph(n_nodes: int, n_hubs: int = 2, *, random_state: Any = None) -> Array:
    """The first `n_hubs` nodes each feed half of all nodes; the others feed one on average."""
    rng = np.random.default_rng(random_state)
    reach = np.where(np.arange(whole_number("n_nodes", n_nodes, 2)) < n_hubs, 0.5, 1 / (n_nodes - 1))
    pattern = rng.random((n_nodes, n_nodes)) < reach
    np.fill_diagonal(pattern, False)
    return _signed_weights(pattern, rng)


def _signed_weights(pattern: Mask, rng: np.random.Generator) -> Array:
    weights = rng.uniform(*_WEIGHT_RANGE, pattern.shape) * rng.choice([-1, 1], pattern.shape)
    return np.where(pattern, weights, 0.0)


def anchor_rows(A: ArrayLike, nodes: Sequence[int]) -> Array:
    """Anchors that reveal all in-links of `nodes`: their rows of `A`, and NaN elsewhere."""
    truth = finite_array("A", A, 2)
    anchors = np.full(truth.shape, np.nan)
    anchors[list(nodes)] = truth[list(nodes)]
    return anchors


def sem_data(
    A: ArrayLike, n_segments: int = 10, length: int | Sequence[int] = 1000, *, random_state: Any = None
) -> SEMData:
    """Gaussian data whose input deviations are drawn from U(0.5, 2) per node and segment.

    The paper draws one deviation per segment, which leaves the graph unidentifiable.
    """
    truth = finite_array("A", A, 2)
    rng = np.random.default_rng(random_state)
    deviations = rng.uniform(*_INPUT_DEVIATION_RANGE, (whole_number("n_segments", n_segments), len(truth)))
    segments = np.repeat(np.arange(n_segments), length)
    inputs = rng.standard_normal((len(segments), len(truth))) * deviations[segments]
    X = inputs @ np.linalg.inv(np.eye(len(truth)) - truth).T
    return SEMData(truth, X, segments, inputs, deviations**2)
