"""The limits of size and time within which a plan is made."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from mlrpoly.base import limits
from mlrpoly.base.checks import check_amount, check_count

ADVICE = "raise the limits, as in `with mp.budget(max_size=2**28, timeout=600):`"
"""The way out that every message about the budget names."""


class Budget(NamedTuple):
    max_size: int | None
    timeout: float | None


_DEFAULT = Budget(limits.SIZE, 60)
_current: ContextVar[Budget] = ContextVar("budget", default=_DEFAULT)


def current() -> Budget:
    return _current.get()


def size_allowed(max_size: int | None) -> int | None:
    """Return the limit for a function's argument `max_size`. Its default stands for the budget."""
    return current().max_size if max_size is limits.SIZE else max_size


def budget(max_size: Any = ..., timeout: Any = ...) -> AbstractContextManager[None]:
    """Set the limits for every plan that is made inside a `with` block, in this thread.

    A nested polynomial is planned when a question first needs it, and then keeps its plan. Outside
    any block, the limits are 2^25 numbers and 60 seconds. A limit that is left out stays as it is.

    Args:
        max_size: the most numbers that one pass may read, which also bounds the memory of the
            search. None lifts the limit.
        timeout: the seconds that the search for one plan may take. None lifts the limit.

    Returns:
        A context manager.

    Raises:
        ArgumentError: `max_size` is not a count, or `timeout` is not a number from 0.

    Cost: constant.

    >>> with mp.budget(max_size=2**28, timeout=600):
    ...     mp.at_least(2, mp.booleans("x y z")).total()
    4
    """
    changes = {}
    if max_size is not ...:
        check_count("max_size", max_size)
        changes["max_size"] = max_size and int(max_size)
    if timeout is not ...:
        changes["timeout"] = None if timeout == math.inf else timeout
        check_amount("timeout", changes["timeout"], optional=True)
    return _changed(changes)


@contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    token = _current.set(current()._replace(**changes))
    try:
        yield
    finally:
        _current.reset(token)
