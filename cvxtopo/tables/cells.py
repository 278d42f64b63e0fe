"""What one cell holds: a number as people write it, a missing value, or text."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from cvxtopo.errors import InputError

# As pandas, R, MATLAB, Stata, SQL and spreadsheets write a missing value, in lower case.
MISSING = frozenset({"", "na", "n/a", "nan", "-nan", "<na>", "null", "none", "#n/a", ".", "-", "–", "—", "?"})
_FRACTIONS, _NUMBERS = float | np.floating, float | int | np.number
_TO_ASCII = str.maketrans("−－．，", "--.,")
_ACCOUNTING_MINUS = re.compile(r"^\((.*[.,].*)\)$|^(.*[.,].*)-$")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥]\s*|\s*[$€£¥]$")
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’\u00a0\u202f]\d{{3}})+)(?:[{decimal}]\d*)?"
        rf"|[{decimal}]\d+)(?:[ed][+-]?\d+)?|[+-]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for decimal, thousands in (".,", ",.")
}
_PLAIN = re.compile(r"-?\d+(\.\d*)?([eE][+-]?\d+)?")
_NOT_A_DIGIT_GROUP = re.compile(r"[\s'’]")


def text_of(cell: Any) -> str:
    """A cell as trimmed text; spreadsheets store the label 7 as 7.0."""
    if isinstance(cell, _FRACTIONS):
        return "" if np.isnan(cell) else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip()


def number_in(cell: Any, decimal: str) -> float | None:
    """The cell's number, NaN if it is missing, or None if it holds text."""
    if isinstance(cell, _NUMBERS) and not isinstance(cell, bool):
        return float(cell)
    if decimal == "." and isinstance(cell, str) and _PLAIN.fullmatch(cell):
        return float(cell)
    text = text_of(cell)
    if text.lower() in MISSING:
        return np.nan
    text = _CURRENCY.sub(r"\1", _ACCOUNTING_MINUS.sub(r"-\1\2", text.translate(_TO_ASCII)))
    digits = text.removesuffix("%").rstrip()
    if not _NUMBER[decimal].fullmatch(digits):
        return None
    plain = _NOT_A_DIGIT_GROUP.sub("", digits).replace(other_mark(decimal), "").replace(decimal, ".")
    plain = plain.lower().replace("d", "e")  # Fortran's exponent
    return float(plain) if digits == text else float(plain) / 100


def either_number_in(cell: Any) -> float | None:
    """`number_in` before the decimal mark is known."""
    number = number_in(cell, ".")
    return number_in(cell, ",") if number is None else number


def other_mark(decimal: str) -> str:
    """The mark that groups thousands where `decimal` is the decimal mark."""
    return "," if decimal == "." else "."


def marks_fitting(cell: Any) -> str:
    """The decimal marks under which a cell with a point or a comma is a number: ".,", ".", "," or ""."""
    if not isinstance(cell, str) or not ("." in cell or "," in cell):
        return ""
    return "".join(mark for mark in ".," if number_in(cell, mark) is not None)


def decimal_mark(cells: Iterable[tuple[str, int]], *, semicolons: bool) -> str:
    """The decimal mark of a table, from its cells paired with their row numbers."""
    examples: dict[str, str] = {}
    for cell, row in cells:
        if "." in examples and "," not in cell:
            continue
        marks = marks_fitting(cell)
        # Where commas separate fields, 1.234 is a plain decimal unless something says otherwise.
        if marks != ".," or semicolons or "," in cell:
            examples.setdefault(marks, f"{cell!r} in row {row}")
    if "." in examples and "," in examples:
        raise InputError(
            f"{examples['.']} has a decimal point, but {examples[',']} has a decimal comma; "
            "write all numbers one way"
        )
    if ".," in examples and "." not in examples and "," not in examples:
        raise InputError(ambiguous(examples[".,"]))
    return "," if "," in examples else "."


def ambiguous(where: str) -> str:
    """The message for a number such as 1,234."""
    return (
        f"{where} could have a decimal mark or a thousands separator; "
        "name the file's decimal mark with --decimal . or --decimal ,"
    )
