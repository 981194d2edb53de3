"""The compilers' inner loops, compiled by Numba from the same source that plain Python runs."""

from __future__ import annotations

from collections.abc import Callable
from inspect import isfunction
from pathlib import Path
from typing import Any

from numba.extending import register_jitable

from mlrpoly.base.jit import kernel
from mlrpoly.circuits.compilers import diagram_steps, search_steps

COMPILED: dict[Callable[..., Any], Callable[..., Any]] = {}
"""For each function that Python calls, its compiled twin."""

for module in (search_steps, diagram_steps):
    for name, function in vars(module).items():
        if not isfunction(function) or function.__module__ != module.__name__:
            continue
        if name in ("advance", "rehash"):
            COMPILED[function] = kernel(function)
        else:
            # The helpers allocate nothing, so they need not count references to their many arrays.
            register_jitable(_nrt=False, forceinline=True)(function)


def _is_in_cache(loop: Any) -> bool:
    """Return whether Numba's cache has an index for a kernel that is newer than its source."""
    source, folder = Path(loop.py_func.__code__.co_filename), loop.stats.cache_path
    indexes = Path(folder).glob(f"{source.stem}.{loop.__name__}-*.nbi") if folder else ()
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in indexes)


_LOOPS: list[Any] = [COMPILED[module.advance] for module in (search_steps, diagram_steps)]
_IN_CACHE = [_is_in_cache(loop) for loop in _LOOPS]


def is_compiled() -> bool:
    """Return whether the inner loops are loaded or in Numba's cache, and so quick to start."""
    return all(loop.signatures or known for loop, known in zip(_LOOPS, _IN_CACHE, strict=True))
