"""The graph that an estimator found, with node names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cvxtopo.arrays import Array
from cvxtopo.errors import import_extra
from cvxtopo.export import encoder_for
from cvxtopo.names import counted
from cvxtopo.output import FilePath, whole_file

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

_EDGES_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Named nodes and a table of edges: `source`, `target`, `weight` and what the estimator adds."""

    nodes: tuple[str, ...]
    edges: pd.DataFrame
    directed: bool

    @classmethod
    def from_matrix(
        cls,
        weights: Array,
        nodes: Sequence[str],
        *,
        directed: bool,
        strengths: Array | None = None,
        **columns: NDArray[Any],
    ) -> Self:
        """The non-zeros of `weights[source, target]`, strongest first; `columns` are laid out alike.

        `strengths` orders the edges where the weights have units.
        """
        present = weights != 0
        np.fill_diagonal(present, False)
        source, target = np.nonzero(present if directed else np.triu(present))
        strengths = weights if strengths is None else strengths
        strongest_first = np.argsort(-np.abs(strengths[source, target]), kind="stable")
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

    @property
    def headline(self) -> str:
        """The kind and size of the graph in a few words."""
        kind = "Directed" if self.directed else "Undirected"
        edges = counted(len(self.edges), "edge")
        return f"{kind} graph: {len(self.nodes)} nodes, {edges}"

    def to_networkx(self) -> networkx.Graph:
        """A `DiGraph` or `Graph` with every node, and the edge table's columns as edge attributes."""
        nx = import_extra("networkx", "graph")
        network = nx.DiGraph() if self.directed else nx.Graph()
        network.add_nodes_from(self.nodes)
        records = self.edges.to_dict("records")
        network.add_edges_from((edge.pop("source"), edge.pop("target"), edge) for edge in records)
        return network

    def plot(self, **options: Any) -> Axes:
        """Draw the network; see `cvxtopo.plot.network`."""
        from cvxtopo.plot import network

        return network(self, **options)

    def save(self, path: FilePath) -> None:
        """Write a .csv, .tsv, .json, .graphml or .xlsx file, whole or not at all."""
        content = encoder_for(path)(self)
        with whole_file(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        if self.edges.empty:
            return self.headline
        table = self.edges.head(_EDGES_SHOWN).to_string(index=False, float_format="{:.4g}".format)
        return f"{self.headline}\n{table}\n{self._rest}".rstrip()

    def _repr_html_(self) -> str:
        table = self.edges.head(_EDGES_SHOWN).to_html(index=False, float_format="{:.4g}".format, border=0)
        # The classes keep a notebook from typesetting names that contain $.
        body = "" if self.edges.empty else f"{table}<p>{self._rest}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{self.headline}</b></p>{body}</div>'

    @property
    def _rest(self) -> str:
        hidden = len(self.edges) - _EDGES_SHOWN
        return f"… and {hidden} more in .edges" if hidden > 0 else ""
