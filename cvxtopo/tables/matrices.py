"""Files that hold matrices or edges: theta2, anchors and true graphs."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array
from cvxtopo.errors import DataWarning, InputError, naming
from cvxtopo.graph import Graph
from cvxtopo.names import fold, listed, locate, node_names
from cvxtopo.output import FilePath, unescaped
from cvxtopo.tables.cells import number_in, text_of
from cvxtopo.tables.files import read_table
from cvxtopo.tables.nodes import without_footer
from cvxtopo.tables.table import Table

_EDGE_COLUMNS = {"source": ("source", "from"), "target": ("target", "to"), "weight": ("weight",)}
_ENDS = (*_EDGE_COLUMNS["source"], *_EDGE_COLUMNS["target"])


def read_theta2(path: FilePath, *, decimal: str | None = None) -> pd.DataFrame:
    """A square matrix, with or without names for its columns and rows."""
    with naming(path):
        return square(_read(path, "theta2", decimal))


def read_anchors(path: FilePath, nodes: Sequence[str], *, decimal: str | None = None) -> pd.DataFrame | Array:
    """Anchors for a graph on `nodes`: a table `source,target,weight`, or a matrix `[target, source]`."""
    with naming(path):
        table = _read(path, "anchors", decimal)
        if (edges := _edge_table(table, nodes)) is not None:
            if "weight" not in edges:
                raise InputError(
                    "a table of anchors needs the column 'weight'; a weight of 0 forbids an edge"
                )
            return edges
        if "weight" in {*map(fold, table.names or ())} - {*map(fold, nodes)}:
            raise InputError(
                f"expected the columns source, target and weight, not {listed(table.names or ())}"
            )
        labels, table = split_row_names(table)
        values = _numbers(table)
        if table.names is None or _are_positions(table.names, nodes):
            if values.shape != (len(nodes), len(nodes)):
                raise InputError(
                    f"expected the columns source, target and weight, or a {len(nodes)}×{len(nodes)} matrix "
                    f"with NaN where unknown; found {len(values)} rows of {table.width} numbers"
                )
            return values
        if labels is not None and _are_positions(labels, nodes):
            labels = None
        locate(table.names, nodes, where="expected the columns source, target and weight, or node names")
        return pd.DataFrame(values, labels, table.names)


def read_graph(path: FilePath, nodes: Sequence[str], *, directed: bool) -> Graph:
    """A graph on `nodes` from an edge table. Without the column `weight`, every weight is 1."""
    with naming(path):
        edges = _edge_table(_read(path, "edges", None), nodes)
        if edges is None:
            raise InputError("expected the columns source and target")
    edges = edges if "weight" in edges else edges.assign(weight=1.0)
    return Graph(tuple(nodes), edges[edges["weight"] != 0], directed)


def _read(path: FilePath, role: str, decimal: str | None) -> Table:
    table = without_footer(read_table(path, role, decimal=decimal, text_columns=_ENDS), totals=False)
    # Here a skipped row may be a lost anchor, and the results have no place for notes.
    for note in table.notes:
        warnings.warn(f"{path}: {note}", DataWarning, stacklevel=3)
    return table


def _edge_table(table: Table, nodes: Sequence[str]) -> pd.DataFrame | None:
    """The table's edges, or None if it is not a list of edges."""
    folded = [fold(name) for name in table.names or ()]
    found = {
        role: folded.index(name) for role, names in _EDGE_COLUMNS.items() for name in names if name in folded
    }
    if table.names is None and table.width == 3 and table.holds_text(0) and table.holds_text(1):
        found = {"source": 0, "target": 1, "weight": 2}
    if not {"source", "target"} <= set(found):
        return None
    edges: dict[str, object] = {}
    for end in ("source", "target"):
        edges[end] = [
            nodes[locate([unescaped(label)], nodes, where=table.where(row, found[end]))[0]]
            for row, label in enumerate(table.labels(found[end]))
        ]
    if "weight" in found:
        edges["weight"] = _complete(table.columns([found["weight"]]))[:, 0]
    return pd.DataFrame(edges)


def square(table: Table) -> pd.DataFrame:
    """The table as a frame with its rows in the order of its columns."""
    labels, table = split_row_names(table)
    if len(table.cells) != table.width:
        raise InputError(
            f"expected a square matrix, but found {len(table.cells)} rows of {table.width} numbers"
        )
    values = _complete(table)
    if table.names is None and labels is None:
        return pd.DataFrame(values)
    names = node_names(table.names or labels, table.width)
    if labels is not None and not _are_positions(labels, names) and not _are_positions(names, labels):
        # R's data.frame turns the column name "a b" into "a.b" but leaves the row name alone.
        as_in_r = [_as_in_r(name) for name in labels] == [_as_in_r(name) for name in names]
        if not as_in_r:
            values = values[
                locate(names, list(labels), where="the names of the rows differ from the columns'")
            ]
    return pd.DataFrame(values, names, names)


def _as_in_r(name: str) -> str:
    return "".join(filter(str.isalnum, name))


def split_row_names(table: Table) -> tuple[pd.Index | None, Table]:
    """The row names, if the table has them, and its columns of numbers."""
    # A column with gaps is part of the matrix, however its cells are spelled.
    wordy = [
        column for column in range(table.width) if table.holds_text(column) and table.is_filled(column).all()
    ]
    if table.row_names or (table.names and (not table.name(0) or _first_column_repeats_header(table))):
        wordy = [0, *wordy]
    numbers = table.columns([column for column in range(table.width) if column not in wordy])
    for column in wordy:
        labels = pd.Index(table.labels(column), name=table.name(column) or None)
        if len(labels) == 1 or labels.nunique() > 1:  # a constant column is a remark or a segment's name
            return labels, numbers
    return None, numbers


def _first_column_repeats_header(table: Table) -> bool:
    labels, names = set(table.labels(0)), set(map(table.name, range(1, table.width)))
    return labels == names or (labels <= names and not all(label.isdigit() for label in labels))


def _are_positions(labels: Sequence[str], nodes: Sequence[str]) -> bool:
    """Whether these are the labels that pandas (0, 1, …) or R (1, 2, … or V1, V2, …) makes up."""
    numbers = [number_in(text_of(label).removeprefix("V"), ".") for label in labels]
    made_up = numbers in (list(range(len(labels))), list(range(1, len(labels) + 1)))
    return made_up and not set(labels) <= set(nodes)


def _numbers(table: Table) -> Array:
    if table.width == 0:
        raise InputError("there is no column of numbers")
    return np.column_stack([table.numbers(column) for column in range(table.width)])


def _complete(table: Table) -> Array:
    values = _numbers(table)
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise InputError(f"{table.where(row, column)} has a missing value")
    return values
