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
# Text with more than this share of zero bytes is binary, or UTF-16 without its mark.
_STRAY_NULS = 0.1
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
            # pandas is faster given the file's name, but then loses rows that end in a bare carriage return.
            source = path.resolve() if path.is_file() and text.newlines in ("\n", "\r\n") else text
            text.seek(0)
            body = _body(source, text.encoding, head, layout, delimiter, mark, text_columns)
    except UnicodeDecodeError as error:
        raise InputError(f"the text is not all {error.encoding}; save the file as UTF-8") from None
    except (csv.Error, pd.errors.ParserError) as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"the rows do not form a table: {reason}") from None
    table = Table.from_sheet(head, layout, body, decimal=mark, decimal_is_certain=decimal is not None)
    if text.encoding == "cp1252" and not "".join(table.names or ()).isascii():
        return table.noting("The text was read as Windows-1252. If the names look wrong, save it as UTF-8.")
    return table


def _open_text(path: Path) -> TextIO:
    # A pipe can be read only once.
    file = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
    sample = file.read(BYTES_FOR_ENCODING)
    if len(sample) == BYTES_FOR_ENCODING:
        sample = sample.rpartition(b"\n")[0]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=float("inf"))
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding != "utf_16" and sample.count(0) > _STRAY_NULS * len(sample)):
        file.close()
        raise InputError(
            "this is not text in UTF-8, UTF-16 with a byte-order mark or Windows-1252; "
            "Excel, Parquet, .npy and .mat files need their usual extension"
        )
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
    source: Path | TextIO,
    encoding: str,
    head: list[list[str]],
    layout: Layout,
    delimiter: str,
    decimal: str,
    as_text: Collection[str],
) -> pd.DataFrame:
    header = [] if layout.header is None else head[layout.header]
    named = {column for column, name in enumerate(header) if fold(text_of(name)) in {"", *as_text}}
    as_objects = layout.text_columns | named
    expected = len(header) or max(map(len, head[layout.start :]))
    # One more column catches overlong rows, which pandas may otherwise cut short without a word.
    width = max(expected, *map(len, head[layout.start :])) + 1
    # The first column keeps its "NaN" as text, which tells a row of missing values from an empty row.
    missing = {column: [""] if column in as_objects or not column else _MISSING for column in range(width)}
    with warnings.catch_warnings():
        # Words among numbers, and overlong rows, get messages of our own.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("ignore", pd.errors.ParserWarning)
        body = pd.read_csv(
            source,
            encoding=encoding,
            compression=None,
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            names=range(width),
            index_col=False,
            skiprows=layout.start,
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal=decimal,
            dtype=dict.fromkeys(as_objects, object) or None,
            keep_default_na=False,
            na_values=missing | {column: [""] for column in range(expected, width)},
        )
    if len(overlong := body.iloc[:, expected:].dropna(how="all")):
        raise InputError(
            f"row {layout.start + 1 + overlong.index[0]} has more than the expected {expected} fields; "
            "look for a stray separator or a decimal comma"
        )
    return body.iloc[:, :expected]
