"""Compiles kernels with Numba, and falls back on NumPy when one fails.

Importing this module imports Numba, which is slow. Ask `backends` first whether that pays.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np

from mlrpoly.base.arrays import Codes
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


def inlined(function: Function) -> Function:
    """Mark a kernel's helper, whose code is to stand in its caller, so that no call is paid."""
    return cast(Function, numba.njit(function, forceinline=True, _nrt=False, error_model="numpy"))


def or_numpy(method: Function) -> Function:
    """Make a method that calls kernels fall back on the NumPy method that it overrides.

    After the first failure, every such method in the process uses NumPy. The method must take only
    positional arguments, and its class must not be subclassed further.
    """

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
    """Return the codes as writable, C-ordered int32, for which the kernels are compiled."""
    return np.array(codes, np.int32, order="C", copy=None if codes.flags.writeable else True)
