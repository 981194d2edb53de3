"""Spreading tasks over threads. The kernels release the GIL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_new_thread(task: Callable[[], Result], cancel: Callable[[], None] = lambda: None) -> Result:
    """Run a solver's call on a thread of its own, and wait. After Ctrl-C, call `cancel`.

    On the main thread, PySAT takes over the signal of Ctrl-C and never gives it back. HiGHS keeps
    a pool of workers for each calling thread, and a forked child would wait for them for ever.
    """
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(task).result()
        except BaseException:
            cancel()
            raise


def map_threads(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Run the task on every item, on up to `threads` threads, and return the results in order.

    After an error or Ctrl-C no further task starts, and `cancel` is called to stop the running
    ones.
    """
    if threads == 1 or len(items) < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(task, items))
        except BaseException:
            cancel()
            pool.shutdown(cancel_futures=True)
            raise
