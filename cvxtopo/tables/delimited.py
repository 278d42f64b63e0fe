"""CSV, TSV and space-aligned text."""

import csv
import io
import warnings
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import clevercsv
import pandas as pd

from cvxtopo.errors import InputError
from cvxtopo.names import fold
from cvxtopo.tables.cells import MISSING, decimal_mark, text_of
from cvxtopo.tables.layout import Layout, head_of, locate
from cvxtopo.tables.table import Table

# In order of preference. With more candidates, short Western names are taken for other scripts.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BYTES_FOR_ENCODING = 1 << 22
DELIMITERS = ",;\t| "
# clevercsv is slow on long samples.
CHARACTERS_FOR_DELIMITER = 10_000
LINES_FOR_DELIMITER = 8
_MISSING = [*MISSING, *map(str.upper, MISSING), "NaN"]


def read_delimited(
    path: Path, *, header_row: int | None, decimal: str | None, text_columns: Collection[str]
) -> Table:
    """Judge the layout from the top of the file, then let pandas parse the rest at full speed."""
    try:
        with _open_text(path) as text:
            delimiter = _delimiter(text)
            text.seek(0)
            lines = (line.strip() for line in text) if delimiter == " " else text
            head = head_of(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            head = [_without_comment_mark(row, delimiter) for row in head]
            layout = locate(head, header_row, text_columns)
            _make_room_for_row_names(head, layout)
            mark = decimal or decimal_mark(layout.numbers(head), semicolons=delimiter == ";")
            text.seek(0)
            body = _body(text, head, layout, delimiter, mark, text_columns)
    except UnicodeDecodeError as error:
        raise InputError(f"the text is not all {error.encoding}; save the file as UTF-8") from None
    except (csv.Error, pd.errors.ParserError) as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"the rows do not form a table: {reason}") from None
    if layout.header is not None:
        _refuse_long_rows(body, len(head[layout.header]), layout.start)
    return Table.from_sheet(head, layout, body, decimal=mark, decimal_is_certain=decimal is not None)


def _open_text(path: Path) -> TextIO:
    # A pipe can be read only once.
    file = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
    sample = file.read(BYTES_FOR_ENCODING)
    if len(sample) == BYTES_FOR_ENCODING:
        sample = sample.rpartition(b"\n")[0]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=float("inf"))
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None:
        file.close()
        raise InputError("this is not text; the readable formats are CSV, TSV, Excel, Parquet, .npy and .mat")
    file.seek(0)
    return io.TextIOWrapper(file, "utf-8-sig" if match.encoding == "utf_8" else match.encoding)


def _delimiter(text: TextIO) -> str:
    lines = [*islice(text, LINES_FOR_DELIMITER), *text.readlines(CHARACTERS_FOR_DELIMITER)]
    sample = "".join(line for line in lines if line.strip()).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS) if sample else None
    return (dialect and dialect.delimiter) or ","


def _without_comment_mark(row: list[str], delimiter: str) -> list[str]:
    """NumPy's savetxt puts "# " before the names."""
    if delimiter == " " and row[:1] == ["#"]:
        return row[1:]
    return [cell.removeprefix("# ") for cell in row[:1]] + row[1:]


def _make_room_for_row_names(head: list[list[str]], layout: Layout) -> None:
    """R's write.table gives the column of row names no field in the header."""
    if layout.header is None:
        return
    header, rows = head[layout.header], [row for row in head[layout.start :] if any(row)]
    labelled = 0 in layout.text_columns or all(row[0].isdigit() for row in rows)
    if labelled and all(len(row) == len(header) + 1 and row[-1].strip() for row in rows):
        header.insert(0, "")


def _body(
    text: TextIO,
    head: list[list[str]],
    layout: Layout,
    delimiter: str,
    decimal: str,
    as_text: Collection[str],
) -> pd.DataFrame:
    header = [] if layout.header is None else head[layout.header]
    named = {column for column, name in enumerate(header) if fold(text_of(name)) in {"", *as_text}}
    as_objects = layout.text_columns | named
    width = max(map(len, [header, *head[layout.start :]]))
    # The first column keeps its "NaN" as text, which tells a row of missing values from an empty row.
    missing = {column: [""] if column in as_objects or not column else _MISSING for column in range(width)}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            text,
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            names=range(width),
            index_col=False,
            skiprows=layout.start,
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal=decimal,
            dtype=dict.fromkeys(as_objects, object),
            keep_default_na=False,
            na_values=missing,
        )


def _refuse_long_rows(body: pd.DataFrame, width: int, start: int) -> None:
    """A stray separator shifts the rest of its row into the wrong columns."""
    extra = body.iloc[:, width:].dropna(how="all")
    if len(extra):
        raise InputError(
            f"row {start + 1 + extra.index[0]} has more fields than the {width} column names; "
            "look for a stray separator or a decimal comma"
        )
