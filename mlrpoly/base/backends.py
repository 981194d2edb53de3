"""Decides whether Numba can be used, and whether it is worth starting.

Starting Numba takes about half a second, so NumPy answers until it has spent that long itself. This
is the break-even rule of the ski rental problem. If Numba is installed but broken, NumPy answers
for good, after one warning.
"""

from __future__ import annotations

import sys
from functools import cache
from importlib.util import find_spec

from mlrpoly.errors import missing_extra, warn

_START_MICROS = 500_000.0  # to import Numba, and to load a kernel from its cache

_faults: list[str] = []  # why Numba was given up; empty while it works
_spent = [0.0]  # the estimated microseconds that NumPy has worked in this process


@cache
def _import_fault() -> str | None:
    try:
        import numba
    except Exception as error:  # a mismatch with NumPy or LLVM shows as errors of many kinds
        return f"it cannot be imported: {error}"
    return "NUMBA_DISABLE_JIT switches it off" if vars(numba.config)["DISABLE_JIT"] else None


def _give_up(fault: str) -> None:
    _faults.append(fault)
    if _faults[0] is fault:  # of threads that fail together, only the first warns
        warn(f"NumPy answers in Numba's place, which is slower, because {fault}.")


def numba_works() -> bool:
    """Whether Numba is installed, and has not failed so far."""
    if _faults or not (sys.modules.get("numba") or find_spec("numba")):
        return False
    if fault := _import_fault():
        _give_up(fault)
    return not _faults


def require_numba() -> None:
    if find_spec("numba") is None:
        raise missing_extra("The Numba back end", "numba", "fast")
    if fault := _import_fault():
        raise ImportError(f'Numba is of no use, because {fault}. Mend that, or compile("numpy").')


def numba_has_failed() -> bool:
    return bool(_faults)


def note_failure(error: Exception) -> None:
    """Give up on Numba after a kernel has raised an error. A MemoryError is raised again.

    A kernel loads or compiles on its first call, where a damaged cache can raise anything.
    """
    if isinstance(error, MemoryError):
        raise error
    _give_up(
        f"a kernel failed to load or compile ({error!r:.200}). If Numba's cache is damaged or its "
        "disk is full, set NUMBA_CACHE_DIR to a new folder"
    )


def numba_threads() -> int:
    """Return the number of threads that `NUMBA_NUM_THREADS` asks for, or else of cores."""
    import numba

    # Not get_num_threads, which would start Numba's own pool of threads.
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])


def numba_repays(micros: float) -> bool:
    """Count `micros` of NumPy's work, and return whether Numba should do it instead.

    Numba starts once NumPy has spent as long as the start takes, so at most twice the best time is
    spent. The whole process shares one count, so that equal models give equal answers at any one
    time.
    """
    _spent[0] += micros
    return _spent[0] >= _START_MICROS and numba_works()


def note_start() -> None:
    """Record that Numba is loaded, so that its start no longer has to be repaid."""
    _spent[0] = _START_MICROS
