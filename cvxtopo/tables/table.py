"""A file's rows and columns, whatever its format, with the row numbers that its owner sees."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, Mask
from cvxtopo.errors import InputError
from cvxtopo.tables.cells import ambiguous, marks_fitting, number_in, other_mark, text_of
from cvxtopo.tables.layout import Layout

# Whether a column holds numbers is judged from this many of its cells.
CELLS_JUDGED = 1000
_MOST_ROWS_LISTED = 5
_PANDAS_PLACEHOLDER = re.compile(r"^Unnamed: \d+(\.\d+)?$")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as stored, indexed by their row in the file. `names` is None without a header."""

    cells: pd.DataFrame
    names: tuple[str, ...] | None
    decimal: str = "."
    decimal_is_certain: bool = False
    notes: tuple[str, ...] = ()
    row_names: int = 0
    """How many leading columns the file itself marks as labels."""
    _columns: dict[int, pd.Series] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_sheet(cls, head: list[list[Any]], layout: Layout, body: pd.DataFrame, **decimal: Any) -> Self:
        """The part of a sheet that `layout` located, without its empty rows and margins."""
        names = None
        if layout.header is not None:
            given = [*map(text_of, head[layout.header]), *[""] * body.shape[1]]
            names = tuple(_PANDAS_PLACEHOLDER.sub("", name) for name in given[: body.shape[1]])
        table = cls(body.set_axis(range(layout.start + 1, layout.start + 1 + len(body))), names, **decimal)
        used_rows, used_columns = np.zeros(len(body), dtype=bool), []
        for column in range(table.width):
            if table.name(column) and used_rows.all():
                used_columns.append(column)
                continue
            filled = table.is_filled(column)
            used_rows |= filled
            marked = any(text_of(cell) for row in head[layout.start :] for cell in row[column : column + 1])
            if filled.any() or marked or table.name(column):
                used_columns.append(column)
        if names is None and used_columns:  # only its position identifies such a column
            used_columns = list(range(used_columns[0], used_columns[-1] + 1))
        table = table.columns(used_columns).rows(slice(None) if used_rows.all() else used_rows)
        if layout.skipped:
            header = "" if layout.header is None else f"; the names are in row {layout.header + 1}"
            rows = row_list([row + 1 for row in layout.skipped])
            return table.noting(f"Skipped as titles or units: {rows}{header}.")
        return table

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def column(self, column: int) -> pd.Series:
        """The column's cells. Each is looked at several times, and pandas is slow to hand it out."""
        if column not in self._columns:
            self._columns[column] = self.cells.iloc[:, column]
        return self._columns[column]

    def name(self, column: int) -> str:
        """The column's name, or "" if it has none."""
        return self.names[column] if self.names else ""

    def title(self, column: int) -> str:
        """The column as a message names it."""
        return repr(self.name(column)) if self.name(column) else str(column + 1)

    def where(self, row: int, column: int) -> str:
        """A cell as a message names it; `row` is a position in the table."""
        return f"row {self.cells.index[row]}, column {self.title(column)}"

    def rows(self, kept: Mask | slice) -> Self:
        return replace(self, cells=self.cells.iloc[kept])

    def columns(self, kept: Sequence[int]) -> Self:
        names = self.names and tuple(self.names[column] for column in kept)
        row_names = sum(column < self.row_names for column in kept)
        return replace(self, cells=self.cells.iloc[:, list(kept)], names=names, row_names=row_names)

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def labels(self, column: int) -> list[str]:
        """The column as text, with "" for an empty cell."""
        codes, distinct = pd.factorize(self.column(column))
        return np.array([*map(text_of, distinct), ""], dtype=object)[codes].tolist()

    def is_filled(self, column: int) -> Mask:
        """Which cells hold anything at all."""
        cells = self.column(column)
        if self._is_stored_as_numbers(column):
            return ~pd.isna(cells.array)
        blank = [isinstance(cell, str) and not cell.strip() for cell in cells.tolist()]
        return cells.notna().to_numpy() & ~np.array(blank, dtype=bool)

    def holds_text(self, column: int) -> bool:
        """Whether the column holds words or dates, as opposed to numbers with a stray word among them."""
        if self._is_stored_as_numbers(column):
            return False
        cells = self.column(column).dropna().iloc[:CELLS_JUDGED]
        parsed = [number_in(cell, self.decimal) for cell in cells]
        numbers = [number for number in parsed if number is not None and not np.isnan(number)]
        return parsed.count(None) > len(numbers) and all(number.is_integer() for number in numbers)

    def numbers(self, column: int) -> Array:
        """The column as floats, with NaN for missing values. Text or infinity is an error."""
        cells = self.column(column)
        if self._is_stored_as_numbers(column):
            numbers = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            numbers = self._parse(cells, column)
        if np.isinf(numbers).any():
            raise InputError(f"{self.where(int(np.isinf(numbers).argmax()), column)} is infinite")
        return numbers

    def series(self, column: int) -> pd.Series:
        """`numbers` by row in the file. A column of floats is shared, since a copy may fill the memory."""
        numbers, cells = self.numbers(column), self.column(column)
        return cells if cells.dtype == np.float64 else pd.Series(numbers, cells.index, copy=True)

    def _is_stored_as_numbers(self, column: int) -> bool:
        return self.column(column).dtype.kind in "iuf"

    def _parse(self, cells: pd.Series, column: int) -> Array:
        """pandas converts the plain cells quickly; each other spelling is read once."""
        texts = cells.astype(str).to_numpy(dtype=object)
        numbers = np.full(len(cells), np.nan)
        if self.decimal == ".":
            numbers[:] = pd.to_numeric(texts, errors="coerce")
        rest = np.flatnonzero(np.isnan(numbers))
        codes, distinct = pd.factorize(cells.iloc[rest])
        parsed = [number_in(cell, self.decimal) for cell in distinct]
        if None in parsed:
            row = rest[np.argmax(codes == parsed.index(None))]
            raise InputError(f"{self.where(row, column)} has {text_of(cells.iloc[row])!r}, not a number")
        self._refuse_unclear_thousands(cells, column)
        numbers[rest] = np.array([*parsed, np.nan])[codes]
        return numbers

    def _refuse_unclear_thousands(self, cells: pd.Series, column: int) -> None:
        """A lone 1.234 among decimal commas may be a slip; beside 1.234,5 it is a thousand."""
        if self.decimal_is_certain:
            return
        mark = other_mark(self.decimal)
        grouped = {
            row: cell for row, cell in enumerate(cells.tolist()) if isinstance(cell, str) and mark in cell
        }
        if grouped and all(marks_fitting(cell) == ".," for cell in grouped.values()):
            row, cell = next(iter(grouped.items()))
            raise InputError(ambiguous(f"{cell!r} in {self.where(row, column)}"))


def row_list(rows: Sequence[int]) -> str:
    """Row numbers for a note."""
    if len(rows) > _MOST_ROWS_LISTED:
        return f"{len(rows)} rows from {rows[0]} to {rows[-1]}"
    return ("row " if len(rows) == 1 else "rows ") + ", ".join(map(str, rows))
