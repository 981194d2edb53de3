"""A progress bar for work that lasts."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

import numpy as np

from mlrpoly.errors import ArgumentError, brief


def _is_watched() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError, OSError):  # None, a logger's stand-in, or a closed stream
        return False


class Progress:
    """By default it shows only on a terminal or in a notebook, and only after a second."""

    def __init__(self, show: bool | None) -> None:
        if not isinstance(show, bool | np.bool_ | None):
            raise ArgumentError(f"progress must be True, False or None, not {brief(show)}.")
        self._bar: Any = None
        self._cancelled = False
        if _is_watched() if show is None else show and sys.stderr is not None:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}]"
            self._bar = tqdm(
                desc="learning", total=1, leave=False, delay=0 if show else 1, bar_format=layout
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.close()

    def stage(self, name: str, steps: int) -> None:
        """Begin a stage of at most this many steps."""
        if self._bar is not None:
            self._bar.desc, self._bar.total = name, max(1, steps)
            self._bar.update(-self._bar.n)
            self._bar.last_print_n, self._bar.miniters = 0, 0

    def clock(self, name: str, seconds: float) -> Callable[[], None]:
        """Begin a stage that may last this long, and return a function that moves the bar on."""
        start = time.monotonic()
        self.stage(name, round(seconds) if seconds < math.inf else 0)
        if self._bar is not None and seconds == math.inf:
            self._bar.bar_format = "{desc}: [{elapsed}]"

        def move() -> None:
            self.tick()
            if self._bar is not None:
                self.step(int(time.monotonic() - start) - self._bar.n)

        return move

    def step(self, count: int = 1) -> None:
        if self._bar is not None:
            self._bar.update(min(count, self._bar.total - self._bar.n))

    def tick(self) -> None:
        """Keep the clock running. Worker threads, which get no Ctrl-C, stop here after `cancel`."""
        if self._cancelled:
            raise KeyboardInterrupt
        self.step(0)

    def cancel(self) -> None:
        self._cancelled = True
