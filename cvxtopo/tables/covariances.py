"""Covariances in place of samples: read from a file, or computed from samples with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array
from cvxtopo.errors import InputError, naming
from cvxtopo.names import counted, listed, locate, node_names
from cvxtopo.output import FilePath
from cvxtopo.tables.binary import read_array
from cvxtopo.tables.data import Data, segment_labels, split_names
from cvxtopo.tables.files import ARRAYS, existing_file, read_table
from cvxtopo.tables.matrices import split_row_names, square
from cvxtopo.tables.nodes import find_columns, without_footer
from cvxtopo.tables.table import Table

# Two points always correlate perfectly.
FEWEST_SHARED_ROWS = 3


@dataclass(frozen=True, eq=False)
class Covariances:
    """`S` is M×N×N, with one covariance per segment."""

    S: Array
    names: tuple[str, ...]
    notes: tuple[str, ...]
    n_samples: Sequence[float] | None = None
    """The samples behind each covariance, where that is known."""


def read_covariances(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    segment_column: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
) -> Covariances:
    """One square matrix, or several: stacked in a table, or in an M×N×N or N×N×M array."""
    with naming(path):
        file, part = existing_file(path)
        array, given = read_array(file, part, "data") if file.suffix.lower() in ARRAYS else (None, None)
        if array is not None and array.ndim == 3:
            if segment_column is not None or header_row is not None:
                raise InputError(
                    "--segment-column and --header-row apply to tables, not to a stack of arrays"
                )
            S = _segments_first(array.astype(float))
            names = node_names(given, S.shape[1])
        else:
            labels = [] if segment_column is None else [segment_column]
            table = read_table(path, "data", header_row=header_row, decimal=decimal, text_columns=labels)
            blocks = [square(block) for block in _blocks(without_footer(table, totals=False), segment_column)]
            S, labelled = np.stack(blocks), not isinstance(blocks[0].columns, pd.RangeIndex)
            names = node_names(blocks[0].columns if labelled else None, S.shape[1])
        if columns is not None:
            kept = locate(split_names(columns, names), names, where="--columns")
            S, names = S[:, kept][:, :, kept], node_names([names[node] for node in kept], len(kept))
    count = counted(len(S), "covariance")
    return Covariances(S, names, (f"{count} of {len(names)} nodes: {listed(names)}.",))


def pairwise_covariances(data: Data, *, window: int | None = None) -> Covariances:
    """Each segment's covariance, with each correlation from the rows that have both of its columns.

    The results may be indefinite. A segment counts as many samples as its rarest pair has.
    """
    from cvxtopo.directed.segments import Segments

    split = Segments.from_samples(data.X.to_numpy(), data.names, labels=data.segments, window=window)
    rows, titles, note = split.rows or (), split.labels, split.note
    estimates = [
        _pairwise(data.X.iloc[block], f" of segment {title!r}" if len(rows) > 1 else "")
        for block, title in zip(rows, titles, strict=True)
    ]
    counts = [count for _, count in estimates]
    used = f"Covariances use the pairs that are present; the rarest pair has {min(counts):.0f} rows. {note}"
    return Covariances(np.stack([S for S, _ in estimates]), data.names, (used.strip(),), counts)


def _pairwise(X: pd.DataFrame, where: str) -> tuple[Array, float]:
    present = X.notna().to_numpy(dtype=float)
    shared = present.T @ present
    if shared.min() < FEWEST_SHARED_ROWS:
        pair = X.columns[list(np.unravel_index(shared.argmin(), shared.shape))].unique()
        raise InputError(f"only {shared.min():.0f} rows{where} have values for {listed(pair)}: too few")
    values = (X - X.mean()).fillna(0.0).to_numpy()
    # Entry [i, j] describes column i over the rows that it shares with column j.
    means = values.T @ present / shared
    deviations = np.sqrt(np.maximum((values**2).T @ present / shared - means**2, 0))
    covariances, spread = values.T @ values / shared - means * means.T, deviations * deviations.T
    correlation = np.divide(covariances, spread, out=np.zeros_like(spread), where=spread > 0)
    return correlation * np.outer(np.diag(deviations), np.diag(deviations)), float(shared.min())


def _blocks(table: Table, segment_column: str | None) -> list[Table]:
    """Covariances that stand one above the other."""
    if segment_column is not None:
        codes, titles = pd.factorize(segment_labels(table, segment_column))
        labelling = find_columns(table, [segment_column], "--segment-column")
        table = table.columns([column for column in range(table.width) if column not in labelling])
        return [table.rows(codes == code) for code in range(len(titles))]
    order = split_row_names(table)[1].width
    if order == 0 or len(table.cells) % order:
        return [table]
    return [table.rows(slice(start, start + order)) for start in range(0, len(table.cells), order)]


def _segments_first(array: Array) -> Array:
    """NumPy users stack along the first axis and MATLAB users along the last; symmetry tells which."""
    stacks = [S for S in (array, np.moveaxis(array, 2, 0)) if S.shape[1] == S.shape[2]]
    if not stacks:
        raise InputError(f"expected an M×N×N or N×N×M array, not one of shape {array.shape}")
    return min(stacks, key=lambda S: np.abs(S - S.swapaxes(1, 2)).sum())
