"""Spreadsheets, Parquet, and NumPy's and MATLAB's arrays. Nothing is unpickled."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cvxtopo.errors import InputError, import_extra
from cvxtopo.names import fold, listed
from cvxtopo.names import locate as locate_names
from cvxtopo.tables.cells import decimal_mark, text_of
from cvxtopo.tables.layout import head_of, locate
from cvxtopo.tables.table import Table


def read_spreadsheet(
    path: Path,
    part: str | None,
    role: str,
    *,
    header_row: int | None,
    decimal: str | None,
    text_columns: Collection[str],
) -> Table:
    """The sheet `part`, or else the only one with numbers, or else the one named `role`."""
    import_extra("python_calamine", "excel")
    with _unreadable("a spreadsheet"), pd.ExcelFile(path, engine="calamine") as book:
        titles = book.sheet_names if part is None else [_named(part, book.sheet_names, "sheet")]
        sheets = pd.read_excel(book, titles, header=None, dtype=object, keep_default_na=False, na_values=[""])
    filled = {title: sheet for title, sheet in sheets.items() if sheet.size}
    numeric = {title: sheet for title, sheet in filled.items() if _has_numbers(head_of(sheet.to_numpy()))}
    sheet = _the_one(numeric or filled, role, "sheet", path)
    head = head_of(sheet.to_numpy())
    layout = locate(head, header_row, text_columns)
    body = sheet.iloc[layout.start :].infer_objects()
    mark = decimal or decimal_mark(layout.numbers(head), semicolons=False)
    return Table.from_sheet(head, layout, body, decimal=mark, decimal_is_certain=decimal is not None)


def read_parquet(path: Path) -> Table:
    """A stored pandas index becomes the first columns."""
    import_extra("pyarrow", "parquet")
    with _unreadable("a Parquet file"):
        frame = pd.read_parquet(path)
    names = [_name_of(column) for column in frame.columns]
    if frame.index.name is None and isinstance(frame.index, pd.RangeIndex):
        return _table(frame, names)
    labels = frame.index.to_frame(index=False).astype(object).map(text_of)
    cells = pd.concat([labels, frame.reset_index(drop=True)], axis=1)
    return _table(cells, [*map(text_of, frame.index.names), *names], row_names=labels.shape[1])


def read_array(path: Path, part: str | None, role: str) -> tuple[np.ndarray, list[str] | None]:
    """The variable `part`, or the only matrix, or the one named `role`; and any names stored with it."""
    variables = _matlab_variables(path) if path.suffix.lower() == ".mat" else _numpy_variables(path)
    if part is not None:
        array = variables[_named(part, list(variables), "variable")]
    else:
        numeric = {name: value for name, value in variables.items() if value.dtype.kind in "iufbc"}
        matrices = {name: value for name, value in numeric.items() if sum(n > 1 for n in value.shape) > 1}
        array = _the_one(matrices or numeric or variables, role, "variable", path)
    if array.dtype.names is None and array.dtype.kind not in "iufb":
        raise InputError(f"expected real numbers, but the array holds {array.dtype.name}")
    sizes = array.shape[1:2]
    lists = [names for value in variables.values() if (names := _names_in(value)) and (len(names),) == sizes]
    return array, lists[0] if len(lists) == 1 else None


def table_from_array(array: np.ndarray, names: list[str] | None) -> Table:
    if array.dtype.names is not None and array.ndim == 1:
        return _table(pd.DataFrame(array), list(array.dtype.names))
    if array.dtype.names is not None:
        raise InputError(
            "expected a matrix, not an array of structs; save the matrix as a variable of its own"
        )
    if array.ndim > 2 or array.size == 0:
        raise InputError(f"expected a matrix, not an array of shape {array.shape}")
    return _table(pd.DataFrame(np.atleast_1d(array).astype(float, copy=False), copy=False), names)


def _name_of(column: Any) -> str:
    """pandas names a column under several header rows by a tuple."""
    return " ".join(map(text_of, column)).strip() if isinstance(column, tuple) else text_of(column)


def _table(cells: pd.DataFrame, names: list[str] | None, row_names: int = 0) -> Table:
    numbered = cells.set_axis(range(1, len(cells) + 1))
    return Table(numbered, None if names is None else tuple(names), row_names=row_names)


def _numpy_variables(path: Path) -> dict[str, np.ndarray]:
    expected = "a NumPy file of plain numbers (pickled objects are never loaded)"
    with _unreadable(expected, quote=False), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def _matlab_variables(path: Path) -> dict[str, np.ndarray]:
    from cvxtopo.matlab import read_variables  # SciPy is slow to import

    return dict(_flattened(read_variables(path.read_bytes())))


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """A struct's fields count as variables, under names such as `study.X`."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, np.asarray(value)


def _names_in(value: np.ndarray) -> list[str] | None:
    """The strings in a NumPy array or in MATLAB's cell array of char."""
    if value.dtype.kind not in "UO":
        return None
    entries = [np.asarray(entry) for entry in value.ravel()]
    if all(entry.dtype.kind == "U" and entry.size == 1 for entry in entries):
        return [text_of(entry.item()) for entry in entries]
    return None


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(type(cell) in (int, float) and not np.isnan(cell) for row in rows for cell in row)


def _named(part: str, titles: list[str], kind: str) -> str:
    return titles[locate_names([part], titles, where=f"the {kind}")[0]]


def _the_one(parts: Mapping[str, Any], role: str, kind: str, path: Path) -> Any:
    titles = (
        list(parts)
        if len(parts) < 2
        else [title for title in parts if fold(title).rpartition(".")[2] == role]
    )
    if len(titles) == 1:
        return parts[titles[0]]
    if not parts:
        raise InputError("the file is empty")
    raise InputError(
        f"the {role} could be in any of the {kind}s {listed(parts)}; "
        f"choose one, as in {path.name}:{next(iter(parts))}"
    )


@contextmanager
def _unreadable(expected: str, *, quote: bool = True) -> Iterator[None]:
    """On a damaged file these readers raise errors of every type."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"this is not {expected}" + (f" ({error})" if quote else "")) from None
