"""Time limits that long computations check as they go."""

from __future__ import annotations

import ctypes
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from mlrpoly.base.checks import check_amount

Item = TypeVar("Item")

# Seconds past a deadline at which `enforce` interrupts, so that the task's own checks come first.
_GRACE = 0.25


class OutOfTime(Exception):
    """Unwinds a search. Whoever set the deadline catches it."""


_pauses: list[float] = []  # when each pause of the clock began, for those that still last
_paused = [0.0]  # the seconds of the pauses that are over
_pause_lock = threading.Lock()


def _now() -> float:
    """Return the seconds on the clock of all deadlines."""
    return min(_pauses, default=time.monotonic()) - _paused[0]


@contextmanager
def clock_stopped() -> Iterator[None]:
    """Let no deadline come nearer inside the block, as while Numba compiles."""
    with _pause_lock:
        _pauses.append(_pauses[0] if _pauses else time.monotonic())
    try:
        yield
    finally:
        with _pause_lock:
            if len(_pauses) == 1:
                _paused[0] += time.monotonic() - _pauses[0]
            _pauses.pop()


class Deadline:
    """A moment after which `check` raises `OutOfTime`. With None for seconds, it never comes."""

    def __init__(self, seconds: float | None) -> None:
        if seconds != math.inf:
            check_amount("timeout", seconds, optional=True)
        self._end = math.inf if seconds is None else _now() + seconds

    def remaining(self) -> float:
        return max(0.0, self._end - _now())

    def expire(self) -> None:
        self._end = -math.inf

    def check(self) -> None:
        if _now() >= self._end:
            raise OutOfTime

    def enforce(self, task: Callable[[], Item]) -> Item:
        """Run a task that cannot check the deadline itself, such as a call of SymPy.

        Once the time is up, a second thread raises `OutOfTime` inside the task, just as Ctrl-C
        raises `KeyboardInterrupt`. It does so again and again, in case the task catches it. It
        waits for any import within the task, which would otherwise be left half done.
        """
        if self.remaining() > threading.TIMEOUT_MAX / 2:
            return task()
        raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
        caller = ctypes.c_ulong(threading.get_ident())
        running, imports = [True], _open_imports(caller.value)
        lock = threading.Lock()
        finished = threading.Event()

        def interrupt() -> None:
            while running[0] and not finished.wait(self.remaining() + _GRACE):
                with lock:
                    is_due = running[0] and not self.remaining()
                    if is_due and _open_imports(caller.value) <= imports:
                        raise_in(caller, ctypes.py_object(OutOfTime))

        threading.Thread(target=interrupt, daemon=True).start()
        try:
            return task()
        finally:
            running[0] = False
            # An exception that is on its way arrives within this call. We do not withdraw it, since
            # that makes Python 3.11 hang under a profiler or a debugger.
            with lock:
                finished.set()

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items, and check the deadline once for every thousand."""
        iterator = iter(items)
        yield from islice(iterator, 1000)
        while batch := list(islice(iterator, 1000)):
            self.check()
            yield from batch


def _open_imports(thread: int) -> int:
    """Return how many imports a thread is within."""
    frames = traceback.walk_stack(sys._current_frames()[thread])
    return sum(frame.f_code.co_name == "_find_and_load" for frame, _ in frames)


NEVER = Deadline(None)
