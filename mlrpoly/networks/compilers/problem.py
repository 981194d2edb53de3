"""What a compiler is given, and the contract that lets several compilers race."""

from __future__ import annotations

import array
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Integers
from mlrpoly.base.backends import KernelUnavailable, numba_repays
from mlrpoly.base.deadline import Deadline
from mlrpoly.circuits.circuit import Circuit

# Steps between two looks at the clock, in plain Python and in Numba: some tens of milliseconds.
_PYTHON_STEPS, _NUMBA_STEPS = 2**14, 2**19


class Problem(NamedTuple):
    """A product of factors over the variables 0, 1, 2, ..., to be summed over all their states.

    The circuit is to have `n_leaves` leaves. So the node `n_leaves` is the constant 1, and the next
    is 0. The variables that gates determine come last, each after those that its gate reads.
    """

    n_leaves: int
    sizes: list[int]
    first_leaves: list[int]
    """For each variable, the leaf of its first state, or -1 if it is hidden and so has none."""
    tables: list[tuple[tuple[int, ...], Integers]]
    """The variables of each table, and for each of its cells a leaf or a constant."""
    gates: list[tuple[tuple[int, ...], Integers]]
    """The inputs of each gate, and for each of their cases the code of its output."""

    @property
    def n_inputs(self) -> int:
        """The number of variables that no gate determines."""
        return len(self.sizes) - len(self.gates)


class OutOfRoom(Exception):
    """A compiler's circuit or its working memory has outgrown the limit of size."""


class Compiler(ABC):
    """An algorithm that works in turns. Its inner loop runs in plain Python, or in Numba."""

    kernel: ClassVar[str]
    """The module and name of that loop."""

    def __init__(self, max_size: int | None, deadline: Deadline, tick: Callable[[], None]) -> None:
        """`tick` is called many times a second, for the progress bar."""
        # Nodes are numbered in 32 bits, so even a lifted limit has an end.
        self.max_size = min(max_size or 2**29, 2**29)
        self._deadline, self._tick = deadline, tick
        self._seconds_in_python, self._uses_numba = 0.0, numba_repays(self.kernel, 0)

    @abstractmethod
    def take_turn(self, effort: int) -> bool:
        """Work for about `effort` steps of the search, or as long, and return whether it is done.

        It may raise `OutOfRoom` or `OutOfTime`, after which the compiler is of no further use.
        """

    @abstractmethod
    def circuit(self) -> Circuit:
        """Return the finished circuit. It has the three invariants, one output, and no weights."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function of an inner loop: compiled by Numba once that pays, or else as it is."""
        self._deadline.check()
        self._tick()
        if self._uses_numba:
            from mlrpoly.networks.compilers.accelerated import COMPILED

            try:
                return COMPILED[function](*arguments)
            except KernelUnavailable:
                self._uses_numba = False
        start = time.process_time()
        result = function(*arguments)
        seconds = time.process_time() - start
        # A search that has used a good part of its time would take for ever in plain Python.
        is_late = 4 * self._seconds_in_python > self._deadline.remaining()
        before = math.inf if is_late else self._seconds_in_python
        self._uses_numba = numba_repays(self.kernel, seconds, before)
        self._seconds_in_python += seconds
        return result

    def steps_per_call(self) -> int:
        return _NUMBA_STEPS if self._uses_numba else _PYTHON_STEPS


def integers(values: Iterable[int]) -> array.array[int]:
    """Return an array of 32-bit integers that is quick to index both for Python and for Numba."""
    return array.array("i", values)


def zeros(length: int) -> array.array[int]:
    return integers([0]) * length


def lengthen(numbers: array.array[int], length: int) -> None:
    """Add zeros in place until the array has this length."""
    numbers.frombytes(bytes(numbers.itemsize * max(0, length - len(numbers))))


def view(numbers: array.array[int]) -> Integers:
    """Return the same memory as a NumPy array. The array cannot grow while that is alive."""
    return np.frombuffer(numbers, np.int32)
