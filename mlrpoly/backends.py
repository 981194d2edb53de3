"""Whether Numba can be used. Where it is installed but broken, NumPy answers, with one warning."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec

from mlrpoly.errors import missing_extra, warn

_faults: list[str] = []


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
    if _faults or find_spec("numba") is None:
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
