"""Whether Numba can be used. Where it is installed but broken, NumPy answers, with one warning."""

from __future__ import annotations

import sys
from functools import cache
from importlib.util import find_spec

from mlrpoly.errors import missing_extra, warn

_START_MICROS = 500_000.0  # to import Numba, and to load a kernel from its cache

_faults: list[str] = []
_spent = [0.0]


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
    """A kernel loads or compiles on its first call, where a bad cache can raise anything."""
    if isinstance(error, MemoryError):
        raise error
    _give_up(
        f"a kernel failed to load or compile ({error!r:.200}). If Numba's cache is damaged or its "
        "disk is full, set NUMBA_CACHE_DIR to a new folder"
    )


def numba_threads() -> int:
    """What `NUMBA_NUM_THREADS` asks for; by default, every core."""
    import numba

    # Not get_num_threads, which would start Numba's own pool of threads.
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])


def numba_repays(micros: float) -> bool:
    """Whether to use Numba for work that would take NumPy this long, given all such work so far.

    It starts once NumPy has spent as long as that takes, so at most twice the best time is spent.
    The count is the process's, so that equal models give equal answers at any one time.
    """
    _spent[0] += micros
    return _spent[0] >= _START_MICROS and numba_works()


def note_start() -> None:
    """Numba is loaded, so there is nothing left to repay."""
    _spent[0] = _START_MICROS
