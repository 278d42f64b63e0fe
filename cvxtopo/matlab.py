"""The variables in a .mat file of version 7 or older."""

import io
import struct
import zlib
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from cvxtopo.errors import InputError

# Numbers from MathWorks' description of the format: types of element, and classes of array.
_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_INT32_TYPES = {5, 6}
_OBJECT, _SPARSE, _UINT64 = 3, 5, 15
_COMPLEX_FLAG = 0x800


def read_variables(content: bytes) -> dict[str, Any]:
    """Each variable as a dense array, and a single struct as a dict of its fields."""
    try:
        if scipy.io.matlab.matfile_version(io.BytesIO(content))[0] == 1:
            _require_sound(content)
        loaded = scipy.io.loadmat(io.BytesIO(content))
        return {name: _plain(value) for name, value in loaded.items() if not name.startswith("__")}
    except Exception:  # SciPy has no one error for a damaged or foreign file
        raise InputError(
            "this is not a .mat file of version 7 or older, or it is damaged. "
            "Write it with save('-v7', ...): Octave's default is text, and MATLAB's -v7.3 is HDF5"
        ) from None


def _plain(value: Any) -> Any:
    if scipy.sparse.issparse(value):
        value = value.tocsc()
        value.check_format()  # `toarray` trusts the indices
        return value.toarray()
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        return {name: _plain(value[name].item()) for name in value.dtype.names}
    return value


def _require_sound(content: bytes) -> None:
    """SciPy trusts an array's types and column starts, and wrong ones crash the interpreter."""
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    rest = memoryview(content)[_HEADER_BYTES:]
    while rest:
        kind, size = struct.unpack_from(order + "II", rest)
        variable = (
            memoryview(zlib.decompress(rest[8 : 8 + size])) if kind == _COMPRESSED else rest[: 8 + size]
        )
        elements = list(_elements(variable, order))
        for position, (kind, data) in enumerate(elements):
            if kind == _MATRIX and data and not _is_array(elements, position + 1, order):
                raise ValueError("an array's parts do not match its class")
        rest = rest[8 + size :]


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Types and contents in the order in which SciPy meets them: a matrix, and then its parts."""
    while len(data) >= 8:
        kind, size = struct.unpack_from(order + "II", data)
        if kind >> 16:  # a small element holds its size and data in the tag
            yield kind & 0xFFFF, data[4 : 4 + (kind >> 16)]
        else:
            yield kind, data[8 : 8 + size]
        data = data[8 if kind >> 16 or kind == _MATRIX else 8 + size + -size % 8 :]


def _is_array(elements: list[tuple[int, memoryview]], first: int, order: str) -> bool:
    """Whether flags, shape and name, from `first` on, are followed by the data that the flags promise."""
    flags, _ = struct.unpack(order + "II", elements[first][1])
    group = flags & 0xFF
    if group > _UINT64:  # function handles and objects hold only further matrices
        return True
    shape = np.frombuffer(elements[first + 1][1], order + "u4").tolist()
    if group <= _OBJECT:  # a wild shape for cells would fill the memory before it is found out
        return prod(shape) <= len(elements)
    if group == _SPARSE:
        kind, data = elements[first + 4]
        column_starts = np.frombuffer(data, order + "i4").tolist()
        if kind not in _INT32_TYPES or column_starts != sorted(column_starts):
            return False
    count = (3 if group == _SPARSE else 1) + bool(flags & _COMPLEX_FLAG)
    return bool(shape) and all(elements[first + 3 + k][0] in _PLAIN_TYPES for k in range(count))
