"""Samples from a data file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cvxtopo.errors import DataWarning, InputError, naming
from cvxtopo.names import listed, node_names
from cvxtopo.output import FilePath
from cvxtopo.tables.chronology import is_newest_first
from cvxtopo.tables.files import read_table
from cvxtopo.tables.nodes import choose_nodes, column_names, find_columns, without_footer
from cvxtopo.tables.table import Table

MISSING_CHOICES = ("error", "drop", "pairwise")
# The variance of steps over that of values is 2 for independent rows, and near 0 for a random walk.
_STEP_SHARE_OF_A_WALK = 0.05
_ROWS_FOR_DRIFT = 2000


@dataclass(frozen=True, eq=False)
class Data:
    """Samples, indexed by their row in the file, and `notes` on how the file was understood."""

    X: pd.DataFrame
    segments: pd.Series | None
    notes: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.X.columns)


def read_data(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    index_column: str | None = None,
    segment_column: str | None = None,
    log_returns: bool = False,
    time_series: bool = False,
    missing: str = "error",
    header_row: int | None = None,
    decimal: str | None = None,
) -> Data:
    """Read samples (rows) of nodes (columns). The options are those of the commands.

    `missing="drop"` drops incomplete rows; "pairwise" keeps them as NaN, for `pairwise_covariances`.
    With `time_series` or `log_returns`, rows whose dates run backwards are reversed.
    """
    if missing not in MISSING_CHOICES:
        raise InputError(f"missing must be one of {listed(MISSING_CHOICES)}, not {missing!r}")
    with naming(path):
        labels = [name for name in (segment_column, index_column) if name is not None]
        table = read_table(path, "data", header_row=header_row, decimal=decimal, text_columns=labels)
        table = without_footer(table)
        nodes, names, left_out = _select_nodes(table, columns, index_column, segment_column)
        segments = None if segment_column is None else segment_labels(table, segment_column, missing)
        X = pd.DataFrame(dict(zip(names, map(table.series, nodes), strict=True)), copy=False)
        notes = [*table.notes]
        if missing == "error":
            _refuse_missing(table, nodes, X)
        if log_returns:
            _refuse_non_positive(table, nodes, X)
        if (log_returns or time_series) and is_newest_first(table, nodes, segments, strict=log_returns):
            X, segments = X.iloc[::-1], None if segments is None else segments.iloc[::-1]
            notes.append("The dates run backwards, so the rows were reversed.")
        if log_returns:
            X, segments = _log_returns(X, segments)
        if missing != "error":
            X, segments = _handle_missing(X, segments, missing, notes)
        if len(X) < 2:
            raise InputError(f"at least 2 rows of data are needed, but {len(X)} can be used")
    kind = "log returns" if log_returns else "rows"
    notes.insert(0, f"{len(X)} {kind} of {len(names)} nodes: {listed(names)}.")
    if left_out:
        notes.insert(1, f"Not nodes: {', '.join(left_out)}.")
    if table.names is None:
        notes.append("The file has no column names, so its columns are called x0, x1, …")
    if len(names) > len(X):
        notes.append("There are more nodes than rows. If each row is a node, transpose the file.")
    elif _wander_like_prices(X):
        notes.append("The columns drift like prices, so rows are far from independent; see --log-returns.")
    return Data(X, segments, tuple(notes))


def _select_nodes(
    table: Table, columns: Sequence[str] | None, index_column: str | None, segment_column: str | None
) -> tuple[list[int], tuple[str, ...], list[str]]:
    """The nodes' positions and names, and a phrase for each column that was left out unasked."""
    roles = {"--index-column": index_column, "--segment-column": segment_column}
    taken = [find_columns(table, [name], option)[0] for option, name in roles.items() if name is not None]
    names = column_names(table)
    if columns is None:
        nodes, left_out = choose_nodes(table, taken)
    else:
        nodes, left_out = find_columns(table, split_names(columns, names), "--columns"), []
        if both := [names[column] for column in nodes if column in taken]:
            raise InputError(f"{listed(both)} cannot be a node and also label the rows")
    if len(nodes) < 2:
        others = f"; not nodes: {', '.join(left_out)}" if left_out else ""
        raise InputError(f"a graph needs at least 2 columns of numbers, but there are {len(nodes)}{others}")
    return nodes, node_names([names[column] for column in nodes], len(nodes)), left_out


def split_names(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Split each entry at commas, unless a column has that very name."""
    entries = [columns] if isinstance(columns, str) else columns
    parts = (part for entry in entries for part in ([entry] if entry in names else str(entry).split(",")))
    return [part for part in parts if part.strip()]


def segment_labels(table: Table, name: str, missing: str = "error") -> pd.Series:
    """The column's labels as text, with NaN for a row that has none."""
    column = find_columns(table, [name], "--segment-column")[0]
    labels = pd.Series(table.labels(column), table.cells.index, dtype=object, name=name)
    blank = (labels == "").to_numpy()
    if blank.any() and missing == "error":
        raise InputError(
            f"{table.where(int(blank.argmax()), column)} has no segment label; "
            "fill it in, or drop such rows with --missing drop"
        )
    if unsure := sorted({"NA", "NaN", "nan"}.intersection(labels)):
        warnings.warn(f"{unsure[0]!r} in column {name!r} is taken as the name of a segment", DataWarning, 3)
    return labels.mask(blank)


def _refuse_missing(table: Table, nodes: list[int], X: pd.DataFrame) -> None:
    absent = X.isna().to_numpy()
    if absent.any():
        incomplete = absent.any(axis=1)
        row = int(incomplete.argmax())
        raise InputError(
            f"{table.where(row, nodes[absent[row].argmax()])} has a missing value "
            f"(incomplete rows: {incomplete.sum()} of {len(X)}); drop such rows with --missing drop, "
            "or use the pairs that are present with --missing pairwise"
        )


def _refuse_non_positive(table: Table, nodes: list[int], X: pd.DataFrame) -> None:
    values = X.to_numpy()
    if (values <= 0).any():
        row, position = np.argwhere(values <= 0)[0]
        raise InputError(
            f"--log-returns needs prices above 0, but {table.where(row, nodes[position])} "
            f"is {values[row, position]:g}"
        )


def _wander_like_prices(X: pd.DataFrame) -> bool:
    top = X.iloc[:_ROWS_FOR_DRIFT]
    return bool((top.min() > 0).all() and (top.diff().var() < _STEP_SHARE_OF_A_WALK * top.var()).all())


def _log_returns(prices: pd.DataFrame, segments: pd.Series | None) -> tuple[pd.DataFrame, pd.Series | None]:
    """Each row's change from the one before it in its segment. A gap in prices leaves a gap in returns."""
    logs = np.log(prices)
    if segments is None:
        return logs.diff().iloc[1:], None
    has_predecessor = segments.duplicated()
    return logs.groupby(segments).diff()[has_predecessor], segments[has_predecessor]


def _handle_missing(
    X: pd.DataFrame, segments: pd.Series | None, missing: str, notes: list[str]
) -> tuple[pd.DataFrame, pd.Series | None]:
    present = X.notna().to_numpy()
    kept = present.any(axis=1) if missing == "pairwise" else present.all(axis=1)
    if segments is not None:
        kept &= segments.notna().to_numpy()
    if kept.all():
        return X, segments
    notes.append(
        f"Dropped for missing values: {(~kept).sum()} of {len(X)} rows, first row {X.index[~kept][0]}."
    )
    return X[kept], None if segments is None else segments[kept]
