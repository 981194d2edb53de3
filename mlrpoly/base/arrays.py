"""Names for the array types, and helpers that allocate arrays and cut them into blocks."""

from __future__ import annotations

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]

Codes: TypeAlias = Integers
"""A table of shape (rows, variables). A cell holds the index of its state, or `MISSING`."""

MISSING = -1

FLOAT32_WIDTH = 16
"""The learners' kernels take this many float32 at a time, which is one cache line."""

_CACHE_LINE_BYTES = 64
_FEW_SLICES = 2**11  # For fewer, the further calls of NumPy cost more than they save.

# The C library of Linux gives freed memory back to the system, and must fault it in again for the
# next array, until it has once seen a large block freed (see "M_MMAP_THRESHOLD" in mallopt(3)).
# That costs a third of the time of large algebra. This block is never touched, and so takes none.
np.empty(30 * 2**20, np.uint8)


def blocks(length: int, width: int = 1, cells: int = 2**16) -> Iterator[slice]:
    """Yield slices that cover `length` rows of `width` cells, about `cells` cells at a time."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def spans(starts: Integers, lengths: Integers) -> Integers:
    """Return the indices of the slices with these starts and lengths, one after another."""
    if len(starts) < _FEW_SLICES:
        shifts: Integers = (starts - starts_of(lengths)).repeat(lengths)
        shifts += np.arange(len(shifts))
        return shifts
    # Each index is one more than the last, but for a jump where a slice starts.
    ends, jumps = np.add.accumulate(lengths), starts - 1
    jumps[1:] -= jumps[:-1] + lengths[:-1]
    steps = np.ones(ends[-1] + 1, np.intp)
    np.add.at(steps, ends - lengths, jumps)
    return np.add.accumulate(steps, out=steps)[:-1]


def starts_of(lengths: Integers) -> Integers:
    """Return where slices of these lengths start, if they lie one after another."""
    return np.add.accumulate(lengths) - lengths


def slice_sums(values: Array, lengths: Integers) -> Array:
    """Return the sums, modulo 2^64, of whole numbers in successive slices, which may be empty."""
    running = np.zeros(len(values) + 1, np.int64)
    np.add.accumulate(values, out=running[1:])
    ends = np.add.accumulate(lengths)
    return running.take(ends) - running.take(ends - lengths)


def pair_sums(left: Array, right: Array) -> Array:
    """Return `left[i] + right[j]` for each i and then each j."""
    return (left[:, None] + right).ravel()


def all_but(places: Integers, length: int) -> Array:
    """Return a mask that is False only at these places."""
    mask = np.empty(length, bool)
    mask.fill(True)
    mask[places] = False
    return mask


def spread(marks: Array, lengths: Integers) -> Array:
    """Return `marks.repeat(lengths)`. Where few marks are False, only those take a step each."""
    if len(marks) < _FEW_SLICES or 4 * np.count_nonzero(marks) < 3 * len(marks):
        return marks.repeat(lengths)
    ends, unmarked = np.add.accumulate(lengths), (~marks).nonzero()[0]
    own = lengths.take(unmarked)
    return all_but(spans(ends.take(unmarked) - own, own), ends[-1])


def tuples(values: list[Any], lengths: list[int]) -> Iterator[tuple[Any, ...]]:
    """Yield the successive slices of a list that have these lengths."""
    return map(tuple, map(islice, repeat(iter(values)), lengths))


def distinct(values: Integers, bound: int) -> list[int]:
    """Return the distinct values, all from 0 to below `bound`, in rising order."""
    if len(values) < 4 * bound:  # so that the time does not grow with the bound
        return sorted(set(values.tolist()))
    return list(np.bincount(values).nonzero()[0].tolist())


def code_type(most_states: int) -> np.dtype[Any]:
    """Return the smallest signed type that holds the codes of this many states."""
    return np.min_scalar_type(-most_states - 1)


@contextmanager
def bulk_allocation() -> Iterator[None]:
    """Pause the cycle collector, which would scan a growing heap of objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def aligned_empty(*shape: int, dtype: type = np.float64) -> Array:
    """Return an empty array that starts on a cache line, so that no vector load straddles two."""
    size, item_bytes = math.prod(shape), np.dtype(dtype).itemsize
    raw: Array = np.empty(size + _CACHE_LINE_BYTES // item_bytes, dtype)
    bytes_to_next_line = -raw.__array_interface__["data"][0] % _CACHE_LINE_BYTES
    start = bytes_to_next_line // item_bytes
    return raw[start : start + size].reshape(shape)


def padded_float32(shape: tuple[int, ...], fill: float = 0.0) -> Array:
    """Return a filled, aligned array whose last axis is lengthened to whole cache lines."""
    width = math.ceil(shape[-1] / FLOAT32_WIDTH) * FLOAT32_WIDTH
    array = aligned_empty(*shape[:-1], width, dtype=np.float32)
    array.fill(fill)
    return array
