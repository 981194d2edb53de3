"""The arithmetic of `coefficients.py` on whole arrays.

A *vector* is a float64 array if all its numbers are floats, and otherwise an array of objects. So
each number keeps its type. Floats are computed by NumPy. Where that would overflow or underflow,
the same operation is done again on objects, which gives `Wide` numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.base.numbers.coefficients import (
    EXACT,
    Coefficient,
    add_all,
    log_abs,
    multiply_all,
    times,
)

_TIMES = np.frompyfunc(times, 2, 1)


def vector(numbers: Sequence[Coefficient] | Array) -> Array:
    """Return the numbers as a vector. An array of floats is returned as it is."""
    if isinstance(numbers, np.ndarray):
        numbers = numbers if numbers.dtype in (float, object) else numbers.tolist()
    if isinstance(numbers, np.ndarray) and numbers.dtype == float:
        return numbers
    return np.fromiter(numbers, float if types_of(numbers) <= {float} else object, len(numbers))


def mapped(function: Callable[[Coefficient], Coefficient], values: Array) -> Array:
    return vector(list(map(function, values.tolist())))


def types_of(numbers: Sequence[Coefficient] | Array) -> set[type]:
    if isinstance(numbers, np.ndarray) and numbers.dtype == float:
        return {float} if len(numbers) else set()
    return set(map(type, numbers.tolist() if isinstance(numbers, np.ndarray) else numbers))


def joined(parts: Sequence[Array]) -> Array:
    """Return vectors one after another. Floats among objects become Python's floats."""
    filled = [part for part in parts if len(part)] or [np.empty(0)]
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def run_starts(labels: Integers) -> Integers:
    """Return where each run of equal labels starts."""
    is_first = np.empty(len(labels), bool)
    is_first[:1] = True
    np.not_equal(labels[1:], labels[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


def multiplied(left: Array, right: Array) -> Array:
    """Return the products place by place. Either side may also be a single number."""
    if left.dtype == right.dtype == float:
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            product = left * right
            product += 0.0  # which turns -0.0 into 0.0
            return np.asarray(product)
    multiply = np.multiply if types_of(left) | types_of(right) <= EXACT else _TIMES
    with np.errstate(all="ignore"):  # `times` tries floats first, which sets NumPy's flags
        return vector(multiply(left.astype(object), right.astype(object)))


def replaced(values: Array, places: Array, new: Array) -> Array:
    """Return the values with new ones at some places, which are rising indices or a mask."""
    if len(new) == len(values):
        return new
    result = values.astype(np.result_type(values, new) if len(new) else values.dtype)
    result[places] = new
    return vector(result)


def each_slice(
    function: Callable[[list[Coefficient]], Coefficient], values: Array, starts: Integers
) -> Array:
    """Return the function of each slice of the values, from one start to the next.

    No slice may be empty. One that has a single value gives that value.
    """
    cells, ends = values.tolist(), [*starts.tolist(), len(values)]
    parts = map(cells.__getitem__, map(slice, ends, ends[1:]))
    return vector([part[0] if len(part) == 1 else function(part) for part in parts])


def products(values: Array, starts: Integers) -> Array:
    """Return the product of each slice of the values."""
    if len(starts) == len(values):
        return values
    if values.dtype == float:
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            return np.multiply.reduceat(values, starts)
    elif types_of(values) <= EXACT:
        return np.multiply.reduceat(values, starts)
    return each_slice(multiply_all, values, starts)


def sums(values: Array, starts: Integers) -> Array:
    """Return the sum of each slice of the values.

    Floats that may cancel are added with a single rounding, and others in extended precision.
    """
    if len(starts) == len(values):
        return values
    if values.dtype == float and values.min() >= 0:
        with suppress(FloatingPointError), np.errstate(over="raise"):
            return np.add.reduceat(values, starts, dtype=np.longdouble).astype(float)
    return each_slice(add_all, values, starts)


def logs_of(values: Array) -> Floats:
    """Return log |value| for numbers of any size."""
    if values.dtype == float:
        return quiet_log(np.abs(values))
    return np.fromiter(map(log_abs, values), float, len(values))
