"""From a file's name to its reader."""

import os
from collections.abc import Collection
from pathlib import Path

from cvxtopo.errors import InputError
from cvxtopo.names import fold
from cvxtopo.output import FilePath
from cvxtopo.tables.binary import read_array, read_parquet, read_spreadsheet, table_from_array
from cvxtopo.tables.cells import text_of
from cvxtopo.tables.delimited import read_delimited
from cvxtopo.tables.table import Table

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAYS = (".npy", ".npz", ".mat")
PARQUET = (".parquet", ".pq")
_UNREAD = {
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zip", ".zst"), "unpack it first"),
    **dict.fromkeys(
        (".json", ".pkl", ".pickle", ".rds", ".rdata", ".h5", ".feather", ".numbers", ".pdf"),
        "save it as CSV, TSV, Excel, Parquet, .npy or .mat",
    ),
}


def file_and_part(given: FilePath) -> tuple[Path, str | None]:
    """Split `book.xlsx:Sheet2` or `study.mat:X` into the file and the sheet or variable."""
    file, _, part = os.fspath(given).rpartition(":")
    if Path(file).suffix.lower() in (*SPREADSHEETS, *ARRAYS) and not os.path.exists(given):
        return Path(file), part
    return Path(given), None


def existing_file(given: FilePath) -> tuple[Path, str | None]:
    """`file_and_part`, for a file that must be there."""
    path, part = file_and_part(given)
    if path.is_dir():
        raise InputError("this is a folder, not a file")
    if not path.exists():
        raise InputError("there is no such file")
    return path, part


def read_table(
    given: FilePath,
    role: str,
    *,
    header_row: int | None = None,
    decimal: str | None = None,
    text_columns: Collection[str] = (),
) -> Table:
    """Any supported file as a table. Columns named in `text_columns` keep labels such as 007."""
    path, part = existing_file(given)
    suffix = path.suffix.lower()
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    if suffix in _UNREAD:
        raise InputError(f"{suffix} files are not read; {_UNREAD[suffix]}")
    if suffix in (*ARRAYS, *PARQUET) and header_row is not None:
        raise InputError("--header-row applies only to text files and spreadsheets")
    if suffix in ARRAYS:
        return table_from_array(*read_array(path, part, role))
    if suffix in PARQUET:
        return read_parquet(path)
    folded = {fold(text_of(name)) for name in text_columns}
    if suffix in SPREADSHEETS:
        return read_spreadsheet(path, part, role, header_row=header_row, decimal=decimal, text_columns=folded)
    return read_delimited(path, header_row=header_row, decimal=decimal, text_columns=folded)
