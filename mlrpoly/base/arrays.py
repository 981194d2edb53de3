"""Names for the array types, and the tools that keep large allocations cheap."""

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
"""(rows, variables): the position of each cell's state, or `MISSING`."""

MISSING = -1

FLOAT32_WIDTH = 16
"""The kernels of the learners take so many float32 at a time: one cache line."""


def blocks(length: int, width: int = 1, cells: int = 2**16) -> Iterator[slice]:
    """Slices that cover `length` rows of `width` cells, with about `cells` cells in each."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def code_type(most_states: int) -> np.dtype[Any]:
    """The smallest type that holds the codes of a variable with this many states."""
    return np.min_scalar_type(-most_states - 1)


@contextmanager
def bulk_allocation() -> Iterator[None]:
    """Pause the cycle collector, which would scan a growing heap of terms again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def padded_float32(shape: tuple[int, ...], fill: float = 0.0) -> Array:
    """A filled array whose last axis is lengthened to whole cache lines, and starts on one."""
    shape = (*shape[:-1], -(-shape[-1] // FLOAT32_WIDTH) * FLOAT32_WIDTH)
    raw = np.full(math.prod(shape) + FLOAT32_WIDTH, fill, np.float32)
    start = -raw.ctypes.data // 4 % FLOAT32_WIDTH
    return raw[start : start - FLOAT32_WIDTH].reshape(shape)
