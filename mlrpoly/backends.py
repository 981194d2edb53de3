"""Whether Numba can be used. Where it is installed but broken, NumPy answers, with one warning."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

from mlrpoly.errors import missing_extra, warn

Result = TypeVar("Result")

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


def numba_or_numpy(by_numba: Callable[[], Result], by_numpy: Callable[[], Result]) -> Result:
    """A kernel's result. It is loaded or compiled on its first call, and that can fail."""
    if not _faults:
        try:
            return by_numba()
        except MemoryError:
            raise
        except Exception as error:  # a damaged cache raises whatever unpickling it does
            _give_up(
                f"a kernel failed to load or compile ({error!r:.200}). If Numba's cache is "
                "damaged or its disk is full, set NUMBA_CACHE_DIR to a new folder"
            )
    return by_numpy()


def numba_threads() -> int:
    """What `NUMBA_NUM_THREADS` asks for; by default, every core."""
    import numba

    # Not get_num_threads, which would start Numba's own pool of threads.
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])
