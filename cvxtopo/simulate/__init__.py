"""The papers' random graphs and data. Every `random_state` takes a seed or a NumPy generator."""

from cvxtopo.simulate.directed import (
    SEMData,
    anchor_rows,
    hub_graph,
    kronecker_graph,
    random_dag,
    sem_data,
    sparse_random_graph,
)
from cvxtopo.simulate.undirected import (
    SubgraphData,
    binary_tree,
    breadth_first_nodes,
    erdos_renyi,
    grid,
    laplacian_precision,
    observe,
    subgraph_data,
)

__all__ = [
    "SEMData",
    "SubgraphData",
    "anchor_rows",
    "binary_tree",
    "breadth_first_nodes",
    "erdos_renyi",
    "grid",
    "hub_graph",
    "kronecker_graph",
    "laplacian_precision",
    "observe",
    "random_dag",
    "sem_data",
    "sparse_random_graph",
    "subgraph_data",
]
