"""Compiles kernels with Numba, and falls back on NumPy when one cannot be loaded.

Importing this module imports Numba, which is slow. Ask `backends` first whether that pays.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial, wraps
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np

from mlrpoly.base import backends
from mlrpoly.base.arrays import Codes
from mlrpoly.base.backends import KernelUnavailable, numba_has_failed
from mlrpoly.base.deadline import clock_stopped

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILING_THREAD = "mlrpoly compiler"


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and release the GIL.

    The call raises `KernelUnavailable` if that fails. Threads come from Python and not from Numba's
    own pool, which aborts the process when two threads enter it at once, or after a fork.
    """
    # Numba names its files after the function, so a copy with the digest in its name renews them.
    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    copy.__qualname__ = f"{function.__name__}_{backends.source_digest(function.__module__)}"
    options = {"nogil": True, "error_model": "numpy"}
    made: Any
    try:
        made = numba.njit(copy, cache=True, **options)
    except RuntimeError:  # no writable folder for the cache
        made = numba.njit(copy, **options)
    # Numba calls this method when it meets new types of arguments.
    made.compile = partial(_compiled, f"{function.__module__}.{function.__name__}", made.compile)
    return cast(Function, made)


def _compiled(name: str, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Load or compile a kernel on a thread of its own, while no timeout runs.

    Ctrl-C then reaches only the waiting caller. Inside Numba it would be lost, or pass for a fault.
    """
    if threading.current_thread().name == _COMPILING_THREAD:  # One kernel calls another.
        return compile_for(signature)
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(compile_for(signature))
        except BaseException as error:  # A damaged cache can raise anything.
            outcome.set_exception(error)

    with clock_stopped():
        threading.Thread(target=work, name=_COMPILING_THREAD, daemon=True).start()
        error = outcome.exception()
    if error is None or isinstance(error, MemoryError):
        result = outcome.result()
        backends.running.add(name)
        return result
    backends.give_up(
        f"a kernel failed to load or compile ({error!r:.200}). If Numba's cache is damaged or its "
        "disk is full, set NUMBA_CACHE_DIR to a new folder"
    )
    raise KernelUnavailable from error


def inlined(function: Function) -> Function:
    """Mark a kernel's helper, whose code is to stand in its caller, so that no call is paid."""
    return cast(Function, numba.njit(function, forceinline=True, _nrt=False, error_model="numpy"))


def or_numpy(method: Function) -> Function:
    """Make a method that calls kernels fall back on the NumPy method that it overrides.

    Once a kernel has failed to load, every such method in the process uses NumPy. The method must
    take only positional arguments, and its class must not be subclassed further.
    """

    @wraps(method)
    def guarded(self: Any, *arguments: Any) -> Any:
        if not numba_has_failed():
            try:
                return method(self, *arguments)
            except KernelUnavailable:
                pass
        return getattr(super(type(self), self), method.__name__)(*arguments)

    return cast(Function, guarded)


def plain_codes(codes: Codes) -> Codes:
    """Return the codes as writable, C-ordered int32, for which the kernels are compiled."""
    return np.array(codes, np.int32, order="C", copy=None if codes.flags.writeable else True)
