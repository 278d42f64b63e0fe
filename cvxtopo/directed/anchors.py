"""Known entries of A, from whichever form the caller has them in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, Indices, real_array
from cvxtopo.errors import InputError
from cvxtopo.names import fold, locate


def known_entries(anchors: Any, names: Sequence[str], complete: Any = None) -> Array:
    """An N×N array like A, `[target, source]`, with NaN where unknown and a zero diagonal.

    `anchors` is such an array, a frame labelled `[target, source]`, or a table with the columns
    source, target and weight. The other in-links of the nodes in `complete` are zero.
    """
    known = np.full((len(names), len(names)), np.nan)
    if isinstance(anchors, pd.DataFrame) and {"source", "target"} <= set(map(fold, anchors.columns)):
        _fill_from_table(known, anchors.rename(columns=fold), names)
    elif isinstance(anchors, pd.DataFrame):
        _fill_from_frame(known, anchors, names)
    elif anchors is not None:
        known = real_array("anchors", anchors)
        if known.shape != (len(names), len(names)):
            raise InputError(
                f"anchors must be {len(names)}×{len(names)} with NaN where unknown, or a table with "
                f"the columns source, target and weight; got shape {known.shape}"
            )
    if np.isinf(known).any():
        target, source = np.argwhere(np.isinf(known))[0]
        raise InputError(f"the anchor {names[source]} → {names[target]} is infinite")
    if (looped := np.flatnonzero(np.nan_to_num(np.diag(known)))).size:
        raise InputError(f"anchors give {names[looped[0]]!r} an edge to itself; the diagonal of A is zero")
    np.fill_diagonal(known, 0.0)
    if complete is not None:
        rows = locate([complete] if np.isscalar(complete) else complete, names, where="complete")
        known[rows] = np.nan_to_num(known[rows])
    return known


def anchored_rows(known: Array) -> Indices:
    """The nodes with at least one known in-link or known absence of one."""
    return np.flatnonzero((~np.isnan(known)).sum(axis=1) > 1)


def _fill_from_table(known: Array, table: pd.DataFrame, names: Sequence[str]) -> None:
    if "weight" not in table:
        raise InputError("a table of anchors needs the column 'weight'; a weight of 0 forbids an edge")
    sources, targets = (locate(table[end], names, where=f"anchors, {end}") for end in ("source", "target"))
    for source, target, weight in zip(sources, targets, real_array("weight", table["weight"]), strict=True):
        edge = f"{names[source]} → {names[target]}"
        if np.isnan(weight):
            raise InputError(f"the anchor {edge} has no weight")
        if not np.isnan(known[target, source]) and known[target, source] != weight:
            raise InputError(f"the anchor {edge} has two weights, {known[target, source]:g} and {weight:g}")
        known[target, source] = weight


def _fill_from_frame(known: Array, frame: pd.DataFrame, names: Sequence[str]) -> None:
    if fold(frame.index.name) == "source":  # laid out like Graph.adjacency
        frame = frame.T
    if isinstance(frame.index, pd.RangeIndex) and not isinstance(frame.columns, pd.RangeIndex):
        if len(frame) != frame.shape[1]:
            raise InputError("anchors: label the rows with their target nodes, or give a square matrix")
        frame = frame.set_axis(frame.columns)
    targets, sources = (locate(axis, names, where="anchors") for axis in frame.axes)
    if len(set(targets)) < len(targets) or len(set(sources)) < len(sources):
        raise InputError("anchors: a node labels more than one row or column")
    known[np.ix_(targets, sources)] = real_array("anchors", frame)
