"""`save` and `load`: problems and solutions as files that any language can read and write.

A file holds plain arrays under the names of the formulas, with a mask in place of indices, so that no
index base is involved. Reading forgives what other languages do to shapes, and nothing ambiguous.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, real_array
from cvxtopo.errors import InputError, naming
from cvxtopo.output import FilePath
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.rows import RowProblem
from cvxtopo.problems.solution import Solution
from cvxtopo.verification.corpora import find_class
from cvxtopo.verification.records import read_record, write_record

VERSION = 1

# The fields of each kind of problem, beside the three that all files start with.
_ROW = ("W", "fixed_mask", "fixed_values")
_FIELDS = {
    "RowLeastSquares": _ROW,
    "RowLasso": (*_ROW, "lam"),
    "RowRobust": (*_ROW, "lam"),
    "SparsePrecision": ("S", "alpha"),
    "LaplacianPrecision": ("S", "alpha"),
    "LatentPrecision": ("S", "alpha", "beta"),
    "DiLatStep": ("S", "theta2", "alpha", "beta", "B0", "trace_weight"),
}
_NUMBERS = ("lam", "beta", "trace_weight")
_HEADER = ("format", "version", "kind")
_CLAIMS = ("objective", "lower_bound", "gap", "converged", "solver", "n_iter", "note")
_DUAL = "dual_"
_MATRICES = ("C", "L", "B", "W", "U", "V")


def save(item: Problem | Solution | Values, path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Write a problem, a solution or values such as `{"h": h}` to a .json or .mat file, without loss.

    The file is written whole or not at all, and never over one of `inputs`.
    """
    if isinstance(item, Problem):
        kind, fields = find_class(type(item)).__name__, _problem_fields(item)
    elif isinstance(item, Solution):
        claims = {name: getattr(item, name) for name in _CLAIMS if getattr(item, name) is not None}
        dual = {_DUAL + name: value for name, value in (item.dual or {}).items()}
        kind, fields = "Solution", claims | _value_fields(item.values) | dual
    elif isinstance(item, Mapping):
        kind, fields = "Values", _value_fields(item)
    else:
        raise InputError(
            f"save takes a problem, a solution or named arrays first, not a {type(item).__name__}"
        )
    write_record({"format": "cvxtopo", "version": VERSION, "kind": kind, **fields}, path, inputs=inputs)


def load(path: FilePath) -> Any:
    """The problem or solution in a file, or the values of a file that holds only an answer's variables.

    A solution's objective and bound come back as they were stored. `check` trusts neither.
    """
    with naming(path):
        record = _read(path)
        kind = _text(record, "kind") if "kind" in record else None
        if kind == "Solution":
            return _solution(record)
        if kind == "Values":
            return _values(record, [name for name in record if name not in _HEADER])
        if kind is None and ("h" in record or "C" in record):
            return _values(record, ("h", "C", "L", "B"))
        return _problem(record)


def load_problem(path: FilePath) -> Problem:
    """The problem in a file that must hold one."""
    with naming(path):
        return _problem(_read(path))


def load_answer(path: FilePath, problem: Problem) -> Values:
    """Those variables of `problem` that a file holds. Whatever else it holds or claims is ignored."""
    with naming(path):
        return _values(_read(path), problem.shapes)


def holds_problem(path: FilePath) -> bool:
    """Whether a file says that it holds a problem."""
    try:
        return _text(read_record(path), "kind") in _FIELDS
    except InputError:
        return False


def _problem_fields(problem: Problem) -> dict[str, Any]:
    fixed = {}
    if isinstance(problem, RowProblem):
        fixed = {"fixed_mask": ~problem.free, "fixed_values": problem.known}
    names = _FIELDS[type(problem).__name__]
    return {name: fixed[name] if name in fixed else getattr(problem, name) for name in names}


def _value_fields(values: Mapping[str, Any]) -> dict[str, Array]:
    for name in values:
        usable = isinstance(name, str) and name.isascii() and name.isidentifier() and name[0] != "_"
        if not usable or name in (*_HEADER, *_CLAIMS) or name.startswith(_DUAL):
            raise InputError(f"a file cannot hold a variable named {name!r}; give it another name")
    return {name: real_array(name, value) for name, value in values.items()}


def _read(path: FilePath) -> dict[str, Any]:
    record = read_record(path)
    if "version" in record and (version := _number(record, "version")) != VERSION:
        raise InputError(f"it has format version {version:g}, but this release reads only version {VERSION}")
    return record


def _problem(record: dict[str, Any]) -> Problem:
    name = _text(record, "kind")
    if name in ("Solution", "Values"):
        raise InputError("it holds a solution, not a problem")
    kind: Any = find_class(name)
    _require(record, ("version", *_FIELDS[kind.__name__]))
    numbers = {name: _number(record, name) for name in _FIELDS[kind.__name__] if name in _NUMBERS}
    if issubclass(kind, RowProblem):
        mask, values = _vector(record, "fixed_mask"), _vector(record, "fixed_values")
        W = _matrix(record, "W", columns=mask.size)
        if not mask.shape == values.shape == W.shape[1:]:
            raise InputError(
                f"fixed_mask and fixed_values need one entry for each column of W, "
                f"but their shapes are {mask.shape}, {values.shape} and {W.shape}"
            )
        if not np.isin(mask, (0, 1)).all():
            raise InputError(
                "fixed_mask must hold only 0 and 1, or false and true; it is not a list of indices"
            )
        return kind(W, {int(j): values[j] for j in np.flatnonzero(mask)}, **numbers)
    S, alpha = _matrix(record, "S"), _matrix(record, "alpha")
    if alpha.shape != S.shape:
        raise InputError(f"alpha must be the whole matrix of weights, of shape {S.shape}, not {alpha.shape}")
    if "theta2" not in _FIELDS[kind.__name__]:
        return kind(S, alpha, **numbers)
    theta2 = _matrix(record, "theta2")
    return kind(S, theta2, alpha, B0=_matrix(record, "B0", columns=len(theta2)), **numbers)


def _solution(record: dict[str, Any]) -> Solution:
    _require(record, ("objective", "converged", "solver"))
    dual = {name.removeprefix(_DUAL): value for name, value in record.items() if name.startswith(_DUAL)}
    variables = [name for name in record if name not in (*_HEADER, *_CLAIMS) and not name.startswith(_DUAL)]
    n_iter = _number(record, "n_iter") if "n_iter" in record else 0
    if not 0 <= n_iter < np.inf:
        raise InputError(f"n_iter must be a count, not {n_iter}")
    return Solution(
        values=_values(record, variables),
        objective=_number(record, "objective"),
        lower_bound=_number(record, "lower_bound") if "lower_bound" in record else None,
        gap=_number(record, "gap") if "gap" in record else None,
        converged=_number(record, "converged") == 1,
        solver=_text(record, "solver"),
        n_iter=int(n_iter),
        note=_text(record, "note") if "note" in record else "",
        dual=_values(dual, dual) or None,
    )


def _values(record: dict[str, Any], names: Iterable[str]) -> dict[str, Array]:
    """The variables among `names` that the record holds, with the axes that other languages drop or add."""
    held = [name for name in names if name in record]
    square = next((name for name in ("C", "U") if name in held), None)
    rows = len(_matrix(record, square)) if square else None
    return {
        name: _matrix(record, name, rows=rows) if name in _MATRICES else _vector(record, name)
        for name in held
    }


def _require(record: dict[str, Any], names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in record]:
        raise InputError(
            f"it has no field {' or '.join(missing)}; its fields are: {', '.join(record) or 'none'}"
        )


def _array(record: dict[str, Any], name: str) -> Array:
    try:
        return real_array(name, _without_na(record[name]))
    except (OverflowError, RecursionError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None


def _without_na(value: Any) -> Any:
    """R writes a missing number as "NA"."""
    if isinstance(value, list):
        return [_without_na(item) for item in value]
    return None if isinstance(value, str) and value == "NA" else value


def _number(record: dict[str, Any], name: str) -> float:
    array = _array(record, name)
    if array.size != 1:
        raise InputError(f"{name} must be one number, not an array of shape {array.shape}")
    return array.item()


def _vector(record: dict[str, Any], name: str) -> Array:
    return np.atleast_1d(_array(record, name).squeeze())


def _matrix(
    record: dict[str, Any], name: str, *, rows: int | None = None, columns: int | None = None
) -> Array:
    """A matrix. MATLAB's JSON flattens a single row or column; a known side says which it was."""
    array = _array(record, name)
    if array.ndim >= 2:
        return array
    if columns == 1 or array.size == rows:
        return array.reshape(-1, 1)
    return array.reshape(1, -1) if rows == 1 or array.size in (1, columns) else array


def _text(record: dict[str, Any], name: str) -> str:
    _require(record, [name])
    value = record[name]
    parts = value.ravel().tolist() if isinstance(value, np.ndarray) else value
    parts = parts if isinstance(parts, list) else [parts]
    if len(parts) > 1 or not all(isinstance(part, str) for part in parts):
        raise InputError(f"{name} must be one piece of text (in MATLAB, in single quotes)")
    return "".join(parts)
