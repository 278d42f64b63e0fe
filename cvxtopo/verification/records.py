"""A record is a flat set of named arrays and texts. This module stores one as JSON or as a .mat file."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from cvxtopo.errors import InputError
from cvxtopo.matlab import read_variables
from cvxtopo.output import FilePath, whole_file

SUFFIXES = (".json", ".mat")


def write_record(record: Mapping[str, Any], path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Write `record` in the format that the name of `path` asks for."""
    if suffix_of(path) == ".json":
        lines = (f"  {json.dumps(name)}: {to_json(value)}" for name, value in record.items())
        content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    else:
        # MATLAB's integer types are contagious, so counts are stored as doubles.
        fields = {name: float(value) if type(value) is int else value for name, value in record.items()}
        # Compression brings a checksum, so that a damaged file is refused instead of misread.
        scipy.io.savemat(buffer := io.BytesIO(), fields, oned_as="column", do_compression=True)
        content = buffer.getvalue()
    with whole_file(path, inputs=inputs) as file:
        file.write(content)


def read_record(path: FilePath) -> dict[str, Any]:
    """The named values in a file, as nested lists or arrays. Nothing in a file is ever run."""
    parse = _parse_json if suffix_of(path) == ".json" else read_variables
    try:
        record = parse(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    # MATLAB's save(file, "answer") and R's list(answer = ...) wrap the fields once more.
    inner = next(iter(record.values())) if len(record) == 1 else None
    return inner if isinstance(inner, dict) else record


def suffix_of(path: FilePath) -> str:
    """The format of an exchange file: ".json" or ".mat"."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(
            f"the name of an exchange file must end in .json or .mat, unlike {Path(path).name!r}"
        )
    return suffix


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON. Floats keep every bit; those that JSON lacks become "Inf", "-Inf" and "NaN", as in R."""
    return json.dumps(_plain(value), allow_nan=False, indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return value


def _parse_json(content: bytes) -> dict[str, Any]:
    try:
        record = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if not isinstance(record, dict):
        raise InputError('it must hold one JSON object with named fields, such as {"h": [1, 0.5]}')
    return record


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in pairs:
        if name in record:
            raise ValueError(f"the field {name!r} appears twice")
        record[name] = value
    return record
