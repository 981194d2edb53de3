"""Names for the array types, and helpers that allocate arrays and cut them into blocks."""

from __future__ import annotations

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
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


def blocks(length: int, width: int = 1, cells: int = 2**16) -> Iterator[slice]:
    """Yield slices that cover `length` rows of `width` cells, about `cells` cells at a time."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def spans(starts: Integers, lengths: Integers) -> Integers:
    """Return the indices of the slices with these starts and lengths, one after another."""
    shifts = (starts - lengths.cumsum() + lengths).repeat(lengths)
    shifts += np.arange(len(shifts))
    return np.asarray(shifts)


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
