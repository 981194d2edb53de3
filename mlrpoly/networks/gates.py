"""Building gates: hidden variables that others determine, such as truth bits and counters.

Multiplying a term by a gate, and summing its output out, changes no value. So any function of many
variables can be computed a step at a time, with a small gate for each step. A value that is being
computed is a `Signal`, which is a function of just one variable, visible or hidden.

Format version 2 and the pickles of its time hold every factor as a table, so their gates and
conditionals must be recognised. That is the only place that tells a factor's kind from its numbers.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Integers
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.networks.network import Network
from mlrpoly.networks.tables import (
    Axes,
    Conditional,
    Factor,
    Gate,
    Table,
    conditional_if_sound,
    mask_table,
)

_FEW_STATES = 8
_SMALL_MASK = 16  # cells, up to which a mask reads a gate's inputs in place of its output
_OBJECT_COST = 16  # a cell of Python numbers counts as this many against the limit


class Signal(NamedTuple):
    """An exact number for each state of one axis. A constant has no axis, and one value."""

    axis: int | None
    values: Array
    """In int64, which suits truth values and counts, or else as Python numbers."""


def constant(value: Any) -> Signal:
    return Signal(None, np.array([value], np.int64 if value in (0, 1) else object))


class TooManyValues(Exception):
    """The gates would have more cells than the builder allows."""


class GateBuilder:
    """The gates of one new term. Equal gates are built once, so shared parts stay shared."""

    def __init__(self, most_cells: float = math.inf) -> None:
        self.gates: dict[int, Gate] = {}
        """By output, each after those that it reads."""
        self._outputs: dict[object, int] = {}
        self._results: dict[object, tuple[Integers, Array]] = {}
        self._n_hidden, self._room = 0, most_cells

    def _new_axis(self) -> int:
        self._n_hidden += 1
        return -self._n_hidden

    def __copy__(self) -> GateBuilder:
        """Return a builder with the same gates, which can grow apart from this one."""
        made = GateBuilder(self._room)
        made.gates, made._outputs = self.gates.copy(), self._outputs.copy()
        made._n_hidden = self._n_hidden
        return made

    def spend(self, cells: int, *, on_objects: bool = False) -> None:
        """Count cells against the limit, before they are made."""
        self._room -= cells * _OBJECT_COST if on_objects else cells
        if self._room < 0:
            raise TooManyValues

    def gate(self, inputs: Axes, codes: Integers, size: int) -> int:
        """Return the hidden axis that takes these int32 codes, which are an array over `inputs`."""
        key = inputs, size, codes.tobytes()
        if key not in self._outputs:
            output = self._outputs[key] = self._new_axis()
            self.gates[output] = Gate(inputs, codes, output, size)
        return self._outputs[key]

    def include(self, network: Network, known: dict[int, int] | None = None) -> list[Table]:
        """Take in a network's gates, and return its tables with their axes renamed to match.

        Its free variables become new ones. `known` gives axes to put in the place of visible ones.
        """
        names = {axis: self._new_axis() for axis in sorted(network.free, reverse=True)}
        names |= known or {}
        if not names and not network.gates:
            return list(network.tables)
        for inputs, codes, output, size in network.gates:
            shared = Table(tuple(names.get(axis, axis) for axis in inputs), codes).merged()
            names[output] = self.gate(*shared, size)
        return [
            table.renamed(lambda axis: names.get(axis, axis)).merged() for table in network.tables
        ]

    def signal(self, table: Table) -> Signal:
        """Return an exact table as a signal, through a gate if it has several axes."""
        values = table.values.astype(np.int64 if table.is_mask else object)
        if len(table.axes) < 2:
            return Signal(table.axes[0], values) if table.axes else constant(values.item())
        return self.through_gate(table.axes, *_coded(values))

    def through_gate(self, inputs: Axes, codes: Integers, values: Array) -> Signal:
        """Return the signal that is `values[codes]`, where `codes` is an array over `inputs`."""
        if len(values) == 1:
            return Signal(None, values)
        return Signal(self.gate(inputs, codes, len(values)), values)

    def _narrowed(self, signal: Signal) -> Signal:
        """Give a signal a variable of its own if its many states have few distinct values."""
        if signal.axis is None or len(signal.values) <= _FEW_STATES:
            return signal
        codes, values = _coded(signal.values)
        if 2 * len(values) > len(codes):
            return signal
        return self.through_gate((signal.axis,), codes, values)

    def combine(
        self, operation: Callable[[Array, Array], Any], left: Signal, right: Signal
    ) -> Signal:
        """Return the signal of an operation that takes two arrays, and broadcasts them."""
        if left.axis != right.axis and None not in (left.axis, right.axis):
            left, right = self._narrowed(left), self._narrowed(right)
        if left.axis is None or right.axis is None or left.axis == right.axis:
            values = operation(left.values, right.values)
            return Signal(right.axis if left.axis is None else left.axis, values)

        # The connectives meet the same few pairs of truth values over and over.
        cells, key = len(left.values) * len(right.values), None
        has_objects = left.values.dtype == object or right.values.dtype == object
        self.spend(cells, on_objects=has_objects)
        if cells <= _FEW_STATES and not has_objects:
            key = operation, left.values.tobytes(), right.values.tobytes()
        if key is None or key not in self._results:
            self._results[key] = _coded(operation(left.values[:, None], right.values))
        return self.through_gate((left.axis, right.axis), *self._results[key])

    def fold(self, operation: Callable[[Array, Array], Any], signals: Iterable[Signal]) -> Signal:
        """Combine signals from left to right. With none, the result is 1."""
        iterator = iter(signals)
        result = next(iterator, None) or constant(1)
        for signal in iterator:
            result = self.combine(operation, result, signal)
        return result

    def masks(self, truth: Signal) -> list[Table]:
        """Return tables of 0 and 1 whose product is a signal of truth values.

        Where a gate is an AND of conditions on its inputs, each condition gets a mask of its own.
        So a list of constraints stays a product of small tables, which suits every plan best.
        """
        if truth.axis is None:
            return [mask_table((), truth.values[0] != 0)]
        found, waiting, seen = [], [(truth.axis, truth.values != 0)], set()
        while waiting:
            axis, allowed = waiting.pop()
            if (key := (axis, allowed.tobytes())) in seen:
                continue
            seen.add(key)
            if axis not in self.gates:
                found.append(mask_table((axis,), allowed))
                continue
            inputs, cases = self.gates[axis].inputs, allowed[self.gates[axis].codes]
            others = (
                tuple(n for n in range(len(inputs)) if n != place) for place in range(len(inputs))
            )
            sides = [cases.any(axis=rest) for rest in others]
            if math.prod(map(np.count_nonzero, sides)) == np.count_nonzero(cases):
                waiting += reversed(list(zip(inputs, sides, strict=True)))
            else:
                mask = mask_table(inputs, cases)
                direct = self._inlined(mask)  # a short clause needs no gate at all
                found.append(direct if self.gates.keys().isdisjoint(direct.axes) else mask)
        return found

    def _inlined(self, mask: Table) -> Table:
        """Let a mask read the inputs of gates in place of their outputs, while it stays small."""
        for axis in mask.axes:
            if (gate := self.gates.get(axis)) is None:
                continue
            rest = [other for other in mask.axes if other != axis]
            if mask.values.size // gate.size * gate.codes.size <= _SMALL_MASK:
                wider = Table((*rest, *gate.inputs), mask.spread([*rest, axis])[..., gate.codes])
                return self._inlined(wider.merged())
        return mask


def numbered(results: Iterable[Hashable]) -> tuple[Integers, Array]:
    """Return a code for each result, and the distinct results in the order of first mention."""
    places: dict[Hashable, int] = {}
    codes = []
    for result in results:
        try:
            codes.append(places.setdefault(result, len(places)))
        except TypeError:
            raise ArgumentError(
                f"The function returned {brief(result)}, which is not hashable. Return a number, "
                "or for a state also a text, a tuple or a frozenset."
            ) from None
    return np.array(codes, np.int32), np.fromiter(places, object)


def _coded(values: Array) -> tuple[Integers, Array]:
    """Return the place of each value among the distinct ones, and those in rising order."""
    if values.dtype == np.int64 and values.size > 256:
        low = values.min()
        if (span := int(values.max()) - int(low)) < values.size:  # counting is faster than sorting
            occurs = np.zeros(span + 1, bool)
            occurs[values - low] = True
            return (occurs.cumsum(dtype=np.int32) - 1)[values - low], np.flatnonzero(occurs) + low
    distinct, codes = np.unique(values, return_inverse=True)
    return codes.astype(np.int32).reshape(values.shape), distinct


def is_monotone(network: Network) -> bool:
    """Return whether its factors show that no later state of a variable lowers the value."""
    rising = [*(gate.codes for gate in network.gates), *(table.values for table in network.tables)]
    return (
        not network.free
        and all((table.values >= 0).all() for table in network.tables)
        and all((np.diff(v, axis=axis) >= 0).all() for v in rising for axis in range(v.ndim))
    )


def recognized(tables: Sequence[Table]) -> list[Factor]:
    """Return the same factors with their kinds, and each gate after those that it reads."""
    left, holding = dict(enumerate(tables)), defaultdict(list)
    for number, table in left.items():
        for axis in table.axes:
            holding[axis].append(number)
    gates: dict[int, Gate] = {}
    queue = [number for number, table in left.items() if table.is_mask and len(table.axes) > 1]
    for number in queue:
        if number not in left or not left[number].is_mask or len(left[number].axes) < 2:
            continue
        axes, values = left[number]
        undetermined = [axis for axis in axes if axis < 0 and axis not in gates]
        if len(undetermined) != 1:
            continue
        [output] = undetermined
        place = axes.index(output)
        if (values.sum(axis=place) == 1).all():
            inputs, codes = axes[:place] + axes[place + 1 :], values.argmax(axis=place)
            gates[output] = Gate(inputs, codes.astype(np.int32), output, values.shape[place])
            del left[number]
            queue += holding[output]
    return [*map(_with_kind, left.values()), *gates.values()]


def _with_kind(table: Table) -> Table:
    """Mark a table of numbers that sums to 1 over some axis. A mask is left as the event it is."""
    marked = () if table.is_mask else (conditional_if_sound(table, axis) for axis in table.axes)
    return next((found for found in marked if isinstance(found, Conditional)), table)
