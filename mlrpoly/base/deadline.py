"""Time limits that long computations check as they go."""

from __future__ import annotations

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from mlrpoly.base.checks import check_amount

Item = TypeVar("Item")

# Seconds past a deadline at which `enforce` interrupts, so that the task's own checks come first.
_GRACE = 0.25


class OutOfTime(Exception):
    """Unwinds a search. Whoever set the deadline catches it."""


class Deadline:
    """A moment after which `check` raises `OutOfTime`. With None for seconds, it never comes."""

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

    def enforce(self, task: Callable[[], Item]) -> Item:
        """Run a task that cannot check the deadline itself, such as a call of SymPy.

        Once the time is up, a second thread raises `OutOfTime` inside the task, just as Ctrl-C
        raises `KeyboardInterrupt`. It does so again and again, in case the task catches it.
        """
        if self.remaining() > threading.TIMEOUT_MAX / 2:
            return task()
        raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
        caller = ctypes.c_ulong(threading.get_ident())
        running = [True]
        lock = threading.Lock()
        finished = threading.Event()

        def interrupt() -> None:
            while not finished.wait(self.remaining() + _GRACE):
                with lock:
                    if running[0]:
                        raise_in(caller, ctypes.py_object(OutOfTime))

        threading.Thread(target=interrupt, daemon=True).start()
        try:
            return task()
        finally:
            running[0] = False
            with lock:
                raise_in(caller, None)  # withdraws an exception that has not arrived yet
            finished.set()

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items, and check the deadline once for every thousand."""
        iterator = iter(items)
        yield from islice(iterator, 1000)
        while batch := list(islice(iterator, 1000)):
            self.check()
            yield from batch


NEVER = Deadline(None)
