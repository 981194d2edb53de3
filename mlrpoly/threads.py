"""Spreading tasks over threads. The kernels release the GIL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def has_numba() -> bool:
    return find_spec("numba") is not None


def numba_threads() -> int:
    """What `NUMBA_NUM_THREADS` asks for; by default, every core."""
    import numba

    # Not get_num_threads, which would start Numba's own pool of threads.
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])


def map_threads(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """The results in order. After an error or Ctrl-C no task starts, and `cancel` is called."""
    if threads == 1 or len(items) < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(task, items))
        except BaseException:
            cancel()
            pool.shutdown(cancel_futures=True)
            raise
