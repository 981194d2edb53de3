"""How kernels are compiled, and the arrays that they like."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np

from mlrpoly.base.arrays import Codes, Floats
from mlrpoly.base.backends import note_failure, note_start, numba_has_failed

Function = TypeVar("Function", bound=Callable[..., Any])

note_start()


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and release the GIL.

    Threads come from Python and not from Numba's own pool, which aborts the process when two
    threads enter it at once, or after a fork.
    """
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # no writable folder for the cache
        return cast(Function, numba.njit(function, **options))


def aligned_empty(*shape: int) -> Floats:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + 8)
    start = -raw.__array_interface__["data"][0] // 8 % 8
    return raw[start : start + size].reshape(shape)


def or_numpy(method: Function) -> Function:
    """For a method that calls kernels: where Numba fails, the NumPy method that it overrides."""

    @wraps(method)
    def guarded(self: Any, *arguments: Any) -> Any:
        if not numba_has_failed():
            try:
                return method(self, *arguments)
            except Exception as error:
                note_failure(error)
        return getattr(super(type(self), self), method.__name__)(*arguments)

    return cast(Function, guarded)


def plain_codes(codes: Codes) -> Codes:
    """Codes in the one type and layout for which the kernels are compiled."""
    return np.array(codes, np.int32, order="C", copy=None if codes.flags.writeable else True)
