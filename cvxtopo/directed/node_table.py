"""Side information with one column per node: observed inputs, or their variances."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cvxtopo.arrays import Array, finite_array
from cvxtopo.errors import InputError
from cvxtopo.names import fold, locate


def node_table(name: str, table: Any, names: Sequence[str], n_rows: int, row_noun: str) -> Array:
    """`table` as a finite array. Columns named after nodes are matched by name, and others by position."""
    values = finite_array(name, table, 2)
    if values.shape != (n_rows, len(names)):
        raise InputError(
            f"{name} must have a row for each {row_noun} and a column for each node, so shape "
            f"{(n_rows, len(names))}, not {values.shape}"
        )
    if not isinstance(table, pd.DataFrame) or set(map(fold, table.columns)).isdisjoint(map(fold, names)):
        return values
    nodes = pd.Index(locate(table.columns, names, where=name))
    if nodes.has_duplicates:
        raise InputError(f"{name}: a node labels more than one column")
    return values[:, nodes.argsort()]
