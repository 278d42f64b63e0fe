"""Where the names and the numbers are, in a sheet that may have titles, units or no header."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxtopo.errors import InputError
from cvxtopo.names import fold
from cvxtopo.tables.cells import either_number_in, text_of

# The layout is judged from the top of the file: this many rows, or fewer if they are very wide.
HEAD_ROWS = 300
HEAD_CELLS = 10_000
FEWEST_HEAD_ROWS = 20
# A row of distinct whole numbers is taken for names if this share of the cells below have fractions.
MOSTLY = 0.9
# One row of measurements in 20,000 has this many in order.
FEWEST_IN_A_SCALE = 8


@dataclass(frozen=True)
class Layout:
    """Positions in a sheet, counted from 0."""

    header: int | None
    start: int
    text_columns: frozenset[int]
    skipped: tuple[int, ...]

    def numbers(self, head: list[list[Any]]) -> Iterator[tuple[str, int]]:
        """The cells stored as text where numbers are expected, each with its row in the file."""
        for number, row in enumerate(head[self.start :], self.start + 1):
            for column, cell in enumerate(row):
                if isinstance(cell, str) and column not in self.text_columns:
                    yield cell, number


def head_of(rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
    """The rows from which the layout is judged."""
    head: list[list[Any]] = []
    for row in rows:
        head.append(list(row))
        if len(head) >= max(FEWEST_HEAD_ROWS, min(HEAD_ROWS, HEAD_CELLS // max(len(row), 1))):
            break
    return head


def locate(head: list[list[Any]], header_row: int | None, expected: Collection[str]) -> Layout:
    """Find the header and the first row of data. `header_row` counts from 1, and 0 means none.

    `expected` holds folded names that the header may contain.
    """
    sheet = _Sheet(head, expected)
    if header_row is None:
        header = sheet.find_header()
    elif header_row == 0:
        header = None
    elif header_row - 1 in sheet.used_rows:
        header = header_row - 1
    else:
        raise InputError(f"--header-row is {header_row}, but that row is empty or not near the top")
    start = sheet.first_data_row(header)
    wordy = sheet.is_text[start:].any(axis=0) & ~sheet.numeric
    skipped = tuple(int(row) for row in sheet.used_rows if row < start and row != header)
    return Layout(header, start, frozenset(np.flatnonzero(wordy).tolist()), skipped)


class _Sheet:
    """The top rows, with each cell classed as a number, text or neither."""

    def __init__(self, head: list[list[Any]], expected: Collection[str]) -> None:
        self.expected = expected
        width = max(map(len, head), default=0)
        padded = [[*row, *[""] * (width - len(row))] for row in head]
        self.texts = np.array([[text_of(cell) for cell in row] for row in padded], dtype=object)
        self.filled = self.texts != ""
        if not self.filled.any():
            raise InputError("the file is empty")
        numbers = np.array([[either_number_in(cell) for cell in row] for row in padded], dtype=object)
        self.is_text = np.array([[number is None for number in row] for row in numbers])
        self.values = np.where(self.is_text, np.nan, numbers).astype(float)
        self.is_number = ~np.isnan(self.values)
        self.has_fraction = self.is_number & (self.values != np.round(self.values))
        self.used_rows = np.flatnonzero(self.filled.any(axis=1))
        # The lower half is clear of titles, so it shows which columns hold numbers.
        with_numbers = np.flatnonzero(self.is_number.any(axis=1))
        lower = with_numbers[len(with_numbers) // 2 :]
        self.numeric = self.is_number[lower].sum(axis=0) > self.is_text[lower].sum(axis=0)
        self.first_column = int(self.filled[lower if lower.size else self.used_rows].any(axis=0).argmax())
        self.numbers_in_row = self.is_number[:, self.numeric].sum(axis=1)
        self.words_in_row = self.is_text[:, self.numeric].sum(axis=1)

    def find_header(self) -> int | None:
        if not self.numeric.any():
            return int(self.filled.sum(axis=1).argmax())
        half = self.numeric.sum() / 2
        open_corner = self.numeric[self.first_column] & ~self.filled[:, self.first_column]
        full = (self.numbers_in_row > 0) & (self.numbers_in_row + open_corner > half)
        first = int((full if full.any() else self.numbers_in_row > 0).argmax())
        spans = self.filled[:, self.numeric].sum(axis=1) > half
        wordy = [row for row in range(first) if spans[row] and self.words_in_row[row]]
        named = [row for row in range(first + 1) if spans[row] and self._expected_columns(row)]
        if named or wordy:
            return self._best_of(named or wordy, first)
        return first if self._has_numbers_for_names(first) else None

    def first_data_row(self, header: int | None) -> int:
        for row in self.used_rows.tolist():
            numbers, words = self.numbers_in_row[row], self.words_in_row[row]
            if header is None:
                is_data = numbers > words or (not words and self.filled[row, self.numeric].any())
            else:
                is_data = row > header and (numbers > 0 or not self._holds_units(row, header))
            if is_data:
                return row
        raise InputError("there are no rows of data below the column names")

    def _holds_units(self, row: int, header: int) -> bool:
        # Under a header of several rows, pandas gives the index's name a row of its own.
        if self.filled[row].sum() == 1 and self._titles_the_labels(row):
            return True
        # A row that has its labels is a record with bad values.
        if set(self.texts[row, self._expected_columns(header)]) - {"", "-"}:
            return False
        return bool(self.words_in_row[row]) or set(self.texts[row, self.numeric]) == {"-"}

    def _best_of(self, rows: list[int], first_data: int) -> int:
        """Tell the names from a title, group names or units: they are complete, distinct and near."""
        counts = self.filled[:, self.first_column + 1 :].sum(axis=1)
        preferences = (
            lambda row: counts[row] == counts[rows].max(),
            self._is_distinct,
            lambda row: not all(text.startswith(("(", "[")) for text in self.texts[row, self.numeric]),
            lambda row: self.filled[row:first_data].any(axis=1).all(),
        )
        for prefers in preferences:
            rows = [row for row in rows if prefers(row)] or rows
        if len(rows) > 1:
            raise InputError(
                f"rows {rows[0] + 1} and {rows[1] + 1} could each hold the column names; "
                "choose one with --header-row"
            )
        return rows[0]

    def _titles_the_labels(self, row: int) -> bool:
        """Whether the row starts with a word such as "Date", above labels that all have digits."""
        corner, *labels = self.texts[self.used_rows[self.used_rows >= row], self.first_column]
        numbered = bool(labels) and all(any(map(str.isdigit, label)) for label in labels)
        return corner.isalpha() and numbered and not self.numeric[self.first_column]

    def _expected_columns(self, row: int) -> list[int]:
        return [column for column, text in enumerate(self.texts[row]) if fold(text) in self.expected]

    def _is_distinct(self, row: int) -> bool:
        names = self.texts[row, self.numeric & self.filled[row]]
        return len(set(names)) == len(names)

    def _is_a_scale(self, row: int) -> bool:
        """Whether the row's numbers run one way, as wavelengths or frequencies do."""
        steps = np.diff(self.values[row, self.numeric])
        return len(steps) + 1 >= FEWEST_IN_A_SCALE and bool((steps > 0).all() or (steps < 0).all())

    def _has_numbers_for_names(self, row: int) -> bool:
        """Whether the first row of numbers names the columns, as with sensor numbers or years."""
        below = self.used_rows[self.used_rows > row]
        if not below.size or not self._is_distinct(row):
            return False
        corner, labels = self.texts[row, self.first_column], self.texts[below, self.first_column]
        has_row_names = all(labels) and not self.has_fraction[below, self.first_column].any()
        if (has_row_names and not corner and len(set(labels)) > 1) or self._titles_the_labels(row):
            return True
        if self._is_a_scale(row) and not any(map(self._is_a_scale, below)):
            return True
        if self.has_fraction[row].any():
            return False
        if self.words_in_row[row]:
            return True
        names = self.values[row, self.numeric]
        counts_up = names[0] in (0, 1) and bool((np.diff(names) == 1).all())
        unlike_the_rest = self.has_fraction[np.ix_(below, self.numeric)].mean() >= MOSTLY
        # Short rows such as 1, 2 are too likely to be data to pass on one sign alone.
        return (counts_up or len(names) >= 3) if unlike_the_rest else (counts_up and len(names) >= 4)
