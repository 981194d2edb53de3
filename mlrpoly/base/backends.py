"""The one policy for Numba: whether it can be used, and whether a call should wait for it.

A kernel is running already, or in Numba's cache, or must still be compiled. A call waits for it
only where NumPy would take longer than that wait. `compile()` and the learners do not ask, since
their back end must not depend on the state of a cache. If Numba cannot be imported or cannot load a
kernel, NumPy answers for good, after one warning.
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from mlrpoly.errors import missing_extra, warn

# The seconds to import Numba and load a kernel from its cache, to load a further one, and to
# compile one. The first and the last were measured with benchmarks/first_answers.py.
_START_SECONDS, _LOAD_SECONDS, _COMPILE_SECONDS = 0.5, 0.01, 5.0
_PACKAGE = Path(__file__).parents[1]

running: set[str] = set()
"""The kernels that this process has loaded or compiled, each by its module and name."""

_faults: list[str] = []  # why Numba was given up; empty while it works
_spent = [0.0]  # the seconds that NumPy has worked in this process, where a cached kernel could


class KernelUnavailable(Exception):
    """A kernel could not be loaded or compiled. The caller is to use NumPy in its place."""


def numba_repays(kernel: str, seconds: float, seconds_before: float = 0) -> bool:
    """Return whether work that takes NumPy so many seconds should go to this kernel.

    A kernel is loaded from the cache once NumPy has spent as long as that takes, which is the
    break-even rule of the ski rental problem. Compiling takes far longer, and so must be repaid by
    one call alone, which has already worked for `seconds_before`.
    """
    if kernel in running:
        return not _faults
    if not _is_cached(kernel):
        return seconds + seconds_before >= _COMPILE_SECONDS and numba_works()
    _spent[0] += seconds
    return _spent[0] >= (_LOAD_SECONDS if running else _START_SECONDS) and numba_works()


@cache
def source_digest(module: str) -> str:
    """Return a digest of a module's source, and of all that it imports from this package.

    Numba itself notices a change only in the file of the kernel.
    """
    sources, waiting = {}, [module]
    while waiting:
        path = _PACKAGE.parent.joinpath(*waiting.pop().split(".")).with_suffix(".py")
        if path not in sources and path.is_file():
            sources[path] = text = path.read_bytes()
            for parent, names in re.findall(r"(?m)^from (mlrpoly\S*) import (.*)", text.decode()):
                waiting += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]


@cache
def _is_cached(kernel: str) -> bool:
    """Return whether Numba's cache has a current index for a kernel. This does not import Numba."""
    module, _, name = kernel.rpartition(".")
    source = _PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    if (spec := find_spec("numba")) is None or not spec.origin or not source.is_file():
        return False
    version = "".join(map(str, sys.version_info[:2]))
    pattern = f"{source.stem}.{name}_{source_digest(module)}-*.py{version}*.nbi"
    if folder := os.environ.get("NUMBA_CACHE_DIR"):
        indexes = list(Path(folder).glob(f"*/{pattern}"))
    else:
        # Numba uses the second folder where it may not write to the first.
        users = Path(os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")), "numba")
        indexes = [*(source.parent / "__pycache__").glob(pattern), *users.glob(f"*/{pattern}")]
    changed = max(source.stat().st_mtime, Path(spec.origin).stat().st_mtime)
    return any(index.stat().st_mtime >= changed for index in indexes)


@cache
def _import_fault() -> str | None:
    try:
        import numba
    except Exception as error:  # a mismatch with NumPy or LLVM shows as errors of many kinds
        return f"it cannot be imported: {error}"
    return "NUMBA_DISABLE_JIT switches it off" if vars(numba.config)["DISABLE_JIT"] else None


def give_up(fault: str) -> None:
    _faults.append(fault)
    if _faults[0] is fault:  # of threads that fail together, only the first warns
        warn(f"NumPy answers in Numba's place, which is slower, because {fault}.")


def numba_works() -> bool:
    """Whether Numba is installed, and has not failed so far."""
    if _faults or not (sys.modules.get("numba") or find_spec("numba")):
        return False
    if fault := _import_fault():
        give_up(fault)
    return not _faults


def require_numba() -> None:
    if find_spec("numba") is None:
        raise missing_extra("The Numba back end", "numba", "fast")
    if fault := _import_fault():
        raise ImportError(f'Numba is of no use, because {fault}. Mend that, or compile("numpy").')


def numba_has_failed() -> bool:
    return bool(_faults)


def numba_threads() -> int:
    """Return the number of threads that `NUMBA_NUM_THREADS` asks for, or else of cores."""
    import numba

    # Not get_num_threads, which would start Numba's own pool of threads.
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])
