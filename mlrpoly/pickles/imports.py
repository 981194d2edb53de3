"""An import hook that adjusts a module of this package as soon as it is loaded.

`pickle.loads` finds a name by importing its module. So a hook is the only way to answer for a
module that no longer exists, or to adjust one that is too heavy to import beforehand.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_ACTIONS: dict[str, list[Callable[[ModuleType], None]]] = {}


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Call `action` on a module now if it is loaded, and otherwise when it is.

    If the package has no such module, importing it gives an empty one. So do its parents.
    """
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _ACTIONS.setdefault(name, []).append(action)
    parent = name.rpartition(".")[0]
    while "." in parent:
        _ACTIONS.setdefault(parent, [])
        parent = parent.rpartition(".")[0]
    if name in sys.modules:
        action(sys.modules[name])


class _Finder:
    """Finds the modules that were given to `when_imported`, and leaves all others alone."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ACTIONS:
            return None
        spec: Any = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)
        return spec  # type: ignore[no-any-return]


class _Loader:
    """Runs a module with its real loader, if it has one, and then the actions that wait for it."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for an ordinary module."""

    def exec_module(self, module: Any) -> None:
        if self._real is not None:
            module.__loader__ = module.__spec__.loader = self._real
            self._real.exec_module(module)
        for action in _ACTIONS[module.__name__]:
            action(module)
