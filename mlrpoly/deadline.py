"""Time limits that long computations check as they go."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from mlrpoly.checks import check_amount

Item = TypeVar("Item")


class OutOfTime(Exception):
    """Unwinds a search. Whoever set the deadline catches it."""


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        if seconds != math.inf:
            check_amount("timeout", seconds, optional=True)
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def expire(self) -> None:
        self._end = -math.inf

    def check(self) -> None:
        if time.monotonic() >= self._end:
            raise OutOfTime

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, with a check after every thousand."""
        iterator = iter(items)
        yield from islice(iterator, 1000)
        while batch := list(islice(iterator, 1000)):
            self.check()
            yield from batch


NEVER = Deadline(None)
