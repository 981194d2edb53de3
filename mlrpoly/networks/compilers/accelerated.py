"""The compilers' inner loops, compiled by Numba from the same source that plain Python runs."""

from __future__ import annotations

from collections.abc import Callable
from inspect import isfunction
from typing import Any

from numba.extending import register_jitable

from mlrpoly.base.jit import kernel
from mlrpoly.networks.compilers import diagram_steps, search_steps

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
