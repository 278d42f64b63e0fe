"""Array types, and the checks that turn a caller's numbers into safe arrays."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvxtopo.errors import InputError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

EPS = float(np.finfo(np.float64).eps)
# Forgives a matrix that was inverted numerically or saved with six or seven digits.
SYMMETRY_TOLERANCE = 1e-6


def real_array(name: str, value: ArrayLike, *, copy: bool = True) -> Array:
    """`value` as floats in C order; with `copy`, in memory of its own. NaN and infinity pass."""
    try:
        given = np.asarray(value)
        if given.dtype.kind == "c":
            raise TypeError("it is complex")
        return np.array(given, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None


def finite_array(name: str, value: ArrayLike, ndim: int) -> Array:
    """A read-only copy of `value`, which must be finite, non-empty and have `ndim` axes."""
    array = real_array(name, value)
    _require_finite(name, array, ndim)
    return read_only(array)


def _require_finite(name: str, array: Array, ndim: int) -> None:
    if array.ndim != ndim or array.size == 0:
        raise InputError(f"{name} must be a non-empty array with {ndim} axes, not of shape {array.shape}")
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0])
        where = f"row {index[0]}, column {index[1]}" if ndim == 2 else f"index {', '.join(map(str, index))}"
        raise InputError(f"{name} has {array[index]} at {where}")


def symmetric_array(name: str, value: ArrayLike) -> Array:
    """A read-only, exactly symmetric copy of a finite matrix that is symmetric up to rounding."""
    matrix = real_array(name, value, copy=False)
    _require_finite(name, matrix, 2)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be square, not of shape {matrix.shape}")
    # np.corrcoef is uneven by rounding, so that case too is settled with one new array, and no more.
    mean = np.subtract(matrix.T, matrix, order="C")
    largest = mean.max()
    if largest == 0:
        mean[...] = matrix
    else:
        np.add(matrix, matrix.T, out=mean)
        mean *= 0.5
    if largest <= SYMMETRY_TOLERANCE * np.abs(matrix.diagonal()).min():
        return read_only(mean)
    deviation = np.sqrt(np.abs(np.diag(matrix)))
    scale = np.maximum(np.outer(deviation, deviation), np.abs(matrix))
    uneven = np.abs(matrix - matrix.T) > SYMMETRY_TOLERANCE * scale
    if uneven.any():
        i, j = np.argwhere(uneven)[0]
        raise InputError(
            f"{name} must be symmetric, but [{i}, {j}] is {matrix[i, j]:.8g} "
            f"and [{j}, {i}] is {matrix[j, i]:.8g}"
        )
    return read_only(mean)


def non_negative(name: str, value: Any) -> float:
    """`value` as a float, which must be finite and at least zero."""
    number = real_array(name, value)
    if number.ndim != 0 or not 0 <= number < np.inf:
        raise InputError(f"{name} must be a finite number that is at least 0, not {value!r}")
    return float(number)


def positive(name: str, value: Any) -> float:
    """`value` as a float, which must be finite and above zero."""
    number = real_array(name, value)
    if number.ndim != 0 or not 0 < number < np.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")
    return float(number)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, which must be at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number that is at least {least}, not {value!r}")
    return int(value)


def read_only(array: Array) -> Array:
    """Lock `array` against writes and return it."""
    array.flags.writeable = False
    return array


def soft_threshold(x: Array, threshold: Array | float) -> Array:
    """The proximal operator of the l1 norm, equation (25)."""
    return x - np.clip(x, -threshold, threshold)
