"""Which columns of a data file are nodes, and which of its last rows are not samples."""

import math
import re
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from cvxtopo.errors import DataWarning, InputError
from cvxtopo.names import fold, listed, locate
from cvxtopo.tables.cells import number_in, text_of
from cvxtopo.tables.table import Table, row_list

# These names mark whole numbers as labels.
_KEYS = re.compile(
    r"date|index|row\.?names?|no\.|nr\.?|#|subject|participant|patient|condition|segment|session|run|group|batch"
)
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z](ID|Id)")
# These can also be measurements, such as a reaction time, so they are left out only if they run one way.
_TIMES, _UNIT = "t|time|date|datetime|timestamp|year|elapsed|secs?|seconds|zeit|datum", r"([_(\[].*)?"
TIME_NAMES = re.compile(f"({_TIMES}){_UNIT}")
_CLOCKS = re.compile(f"({_TIMES}|day|week|month|id|index|row|step|frame|trial){_UNIT}")
_ONE_WAY_SHARE = 0.9
# Fewer rows could rise, or add up, by chance.
_FEWEST_ROWS_FOR_A_PATTERN = 8
# A clock jitters, or was rounded. The steps of measurements, even sorted ones, differ far more.
_EVEN_STEP_TOLERANCE = 0.25
# Most columns show within this many rows that they are no counter.
_ROWS_GLANCED_AT = 100
_SUMMARY_LABEL = re.compile(r"(grand)?totals?:?|sum:?|mean:?|average:?|median:?|std|stdev|sd|min|max|count")
# Totals are often rounded more than the values above them.
_TOTAL_TOLERANCE = 1e-3
_MEASURE = re.compile(r"[<>~≈]\s*[-+]?[\d.,]+|[-+]?\d+([.,]\d+\s*|\s+)[^\W\d]{1,3}(/\w+)?")


def column_names(table: Table) -> list[str]:
    """The names by which options refer to columns: x0, x1, … without a header."""
    return list(table.names or (f"x{column}" for column in range(table.width)))


def find_columns(table: Table, wanted: Sequence[str], option: str) -> list[int]:
    """The positions of the columns that an option names."""
    names = column_names(table)
    hint = "" if table.names else " (no row of names was found; see --header-row)"
    found = locate(map(text_of, wanted), names, where=option + hint)
    if repeated := [names[column] for column in found if names.count(names[column]) > 1]:
        raise InputError(f"{option}: more than one column is called {listed(repeated[:1])}")
    return found


def choose_nodes(table: Table, taken: Sequence[int]) -> tuple[list[int], list[str]]:
    """The columns of measurements outside `taken`, and a phrase for each other column."""
    nodes, left_out = [], []
    for column in range(table.width):
        if column in taken:
            continue
        if reason := _reason_to_leave_out(table, column):
            name = table.title(column) if table.name(column) else f"column {column + 1}"
            left_out.append(f"{name} ({reason})")
        else:
            nodes.append(column)
    if len(nodes) > 2 and nodes[0] == 0 and _is_serial(table, 0) and not _is_serial(table, nodes[1]):
        name = repr(column_names(table)[nodes.pop(0)])
        left_out.insert(0, f"{name} (whole numbers that run one way, like serial dates)")
    return nodes, left_out


def _reason_to_leave_out(table: Table, column: int) -> str | None:
    name = fold(table.name(column))
    if column < table.row_names or (table.names and not name and not any(table.names[:column])):
        return "row names"
    if table.holds_text(column):
        first = table.column(column).dropna().iloc[0]
        if _MEASURE.fullmatch(text_of(first)):
            raise InputError(
                f"column {table.title(column)} has values such as {first!r}; "
                "make them plain numbers, or leave the column out with --columns"
            )
        return "not numbers"
    is_key = _KEYS.fullmatch(name) or _IDENTIFIER.fullmatch(table.name(column))
    if name and not is_key and not _CLOCKS.fullmatch(name) and _goes_up_and_down(table, column):
        return None
    values = table.numbers(column)
    present = values[~np.isnan(values)]
    if not present.size:
        warnings.warn(f"column {table.title(column)} has no values and is not a node", DataWarning, 5)
        return "no values"
    if is_key and (present == np.round(present)).all():
        return "labels"
    steps = np.diff(present)
    if len(steps) + 1 >= _FEWEST_ROWS_FOR_A_PATTERN:
        if steps.mean() and np.allclose(steps, steps.mean(), rtol=_EVEN_STEP_TOLERANCE, atol=0):
            return "counts the rows"
        if _CLOCKS.fullmatch(name) and max((steps >= 0).mean(), (steps <= 0).mean()) >= _ONE_WAY_SHARE:
            return "runs like a clock"
    if table.names and not name:
        raise InputError(f"column {column + 1} has numbers but no name; name it, or choose with --columns")
    return None


def _goes_up_and_down(table: Table, column: int) -> bool:
    top = table.column(column).to_numpy()[:_ROWS_GLANCED_AT]
    return top.dtype.kind == "f" and bool((np.diff(top) > 0).any() and (np.diff(top) < 0).any())


def _is_serial(table: Table, column: int) -> bool:
    values = table.numbers(column)
    steps = np.diff(values)
    one_way = ((steps > 0).all() or (steps < 0).all()) and (values == np.round(values)).all()
    return bool(one_way) and len(values) >= 2 * _FEWEST_ROWS_FOR_A_PATTERN


def without_footer(table: Table, *, totals: bool = True) -> Table:
    """Drop remarks and totals from the end of a table."""
    end = len(table.cells)
    while end > 1 and (_is_remark(table, end - 1) or (totals and _is_total(table, end - 1))):
        end -= 1
    if end == len(table.cells):
        return table
    return table.rows(slice(end)).noting(
        f"Skipped as remarks or totals: {row_list(table.cells.index[end:])}."
    )


def _is_remark(table: Table, row: int) -> bool:
    """Words in the first cell and nothing else. A date or a column's name there labels a row of gaps."""
    first, *rest = map(text_of, table.cells.iloc[row])
    is_label = first[:1].isdigit() or first in (table.names or ())[1:]
    return number_in(first, table.decimal) is None and not is_label and not any(rest)


def _is_total(table: Table, row: int) -> bool:
    above, label = (fold(text_of(cell)) for cell in table.cells.iloc[row - 1 : row + 1, 0])
    if _SUMMARY_LABEL.fullmatch(label) and label != above:
        return True
    totals = np.array([number_in(cell, table.decimal) for cell in table.cells.iloc[row]], dtype=float)
    columns = np.flatnonzero(np.nan_to_num(totals)).tolist()
    if row < _FEWEST_ROWS_FOR_A_PATTERN or len(columns) < 2:
        return False
    sums = (np.nansum(table.rows(slice(row)).numbers(column)) for column in columns)
    try:
        return all(map(partial(math.isclose, rel_tol=_TOTAL_TOLERANCE), sums, totals[columns]))
    except InputError:  # a bad cell is reported later, if its column is used
        return False
