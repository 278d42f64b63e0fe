"""Whether the rows of a time series run forwards, judged by its column of dates."""

import warnings
from collections.abc import Iterable, Iterator

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from cvxtopo.errors import InputError
from cvxtopo.names import fold
from cvxtopo.tables.cells import text_of
from cvxtopo.tables.nodes import TIME_NAMES
from cvxtopo.tables.table import Table

# pandas guesses no format that has a year of two digits.
_SHORT_YEARS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y", "%d %b %y", "%b-%y")


def is_newest_first(table: Table, nodes: Iterable[int], segments: pd.Series | None, *, strict: bool) -> bool:
    """Whether the first column of dates that runs one way within every segment runs backwards.

    With `strict`, dates that run neither way are an error.
    """
    groups = pd.Series(0, table.cells.index) if segments is None else segments
    out_of_turn = None
    for column in sorted(set(range(table.width)).difference(nodes)):
        readings = [times.dropna().groupby(groups).diff().dropna() for times in _times(table, column)]
        readings = [steps for steps in readings if steps.any()]
        if any((steps >= 0).all() for steps in readings):
            return False
        if any((steps <= 0).all() for steps in readings):
            return True
        if readings and table.holds_text(column) and out_of_turn is None:
            turns = (steps < 0 if (steps > 0).sum() > (steps < 0).sum() else steps > 0 for steps in readings)
            row = table.cells.index.get_loc(min(turns, key=pd.Series.sum).idxmax())
            out_of_turn = f"{table.where(row, column)} has {text_of(table.cells.iloc[row, column])!r}"
    if strict and out_of_turn:
        raise InputError(
            f"--log-returns needs rows in order of time, but {out_of_turn} out of turn; sort the rows"
        )
    return False


def _times(table: Table, column: int) -> Iterator[pd.Series]:
    """The column as numbers, for each way to read all of it; 01/02/2024 has two."""
    if not table.holds_text(column):
        if TIME_NAMES.fullmatch(fold(table.name(column))):
            yield pd.Series(table.numbers(column), table.cells.index)
        return
    texts = pd.Series(table.labels(column), table.cells.index)
    filled = texts[texts != ""]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the other order of day and month
        guesses = [guess_datetime_format(filled.iloc[0], dayfirst=first) for first in (False, True)]
    for form in dict.fromkeys(filter(None, ("ISO8601", *guesses, *_SHORT_YEARS))):
        try:
            times = pd.to_datetime(filled, format=form, utc=True)
        except ValueError:
            continue
        yield (times - times.iloc[0]).dt.total_seconds().reindex(texts.index)
