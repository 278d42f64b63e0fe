"""The graph that an estimator found, with node names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cvxtopo.arrays import Array


@dataclass(frozen=True, eq=False)
class Graph:
    """Named nodes and a table of edges: `source`, `target`, `weight` and what the estimator adds."""

    nodes: tuple[str, ...]
    edges: pd.DataFrame
    directed: bool

    @classmethod
    def from_matrix(
        cls, weights: Array, nodes: Sequence[str], *, directed: bool, **columns: NDArray[Any]
    ) -> Self:
        """The non-zeros of `weights[source, target]`, strongest first; `columns` are laid out alike."""
        present = weights != 0
        np.fill_diagonal(present, False)
        source, target = np.nonzero(present if directed else np.triu(present))
        strongest_first = np.argsort(-np.abs(weights[source, target]), kind="stable")
        source, target = source[strongest_first], target[strongest_first]
        names = np.array(nodes, dtype=object)
        table = {"source": names[source], "target": names[target]}
        table |= {name: matrix[source, target] for name, matrix in {"weight": weights, **columns}.items()}
        return cls(tuple(nodes), pd.DataFrame(table), directed)

    @property
    def adjacency(self) -> pd.DataFrame:
        """Weights as a frame indexed `[source, target]`, as networkx reads it."""
        nodes = pd.Index(self.nodes)
        source, target = nodes.get_indexer(self.edges["source"]), nodes.get_indexer(self.edges["target"])
        weights = np.zeros((len(nodes), len(nodes)))
        weights[source, target] = self.edges["weight"]
        if not self.directed:
            weights[target, source] = self.edges["weight"]
        return pd.DataFrame(weights, index=nodes.rename("source"), columns=nodes.rename("target"))
