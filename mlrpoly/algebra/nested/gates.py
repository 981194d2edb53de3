"""Gates: hidden variables that the visible ones determine, such as truth bits and counters.

A gate's table is 1 at exactly one state of its variable for each case of its other axes, so
multiplying a term by it changes no value.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.nested.network import Network
from mlrpoly.algebra.nested.plans.junction import TooWide, tree_of_order
from mlrpoly.algebra.nested.tables import Table, mask_table, sizes_of
from mlrpoly.base.arrays import Array, Integers

_SMALL = 4  # cells, up to which two tables are joined with no gate


class Parts(NamedTuple):
    """A network's tables, in the order of its tree: their product is that of the network's."""

    gates: dict[int, Table]
    """By hidden axis, each after those that it reads."""
    rest: list[Table]
    free: set[int]
    """The hidden axes that no gate determines."""


def separate(network: Network) -> Parts:
    tables = {number: network.tables[number] for number in network.plan.tree_order()}
    holding = defaultdict(list)
    for number, table in tables.items():
        for axis in table.axes:
            holding[axis].append(number)
    gates: dict[int, Table] = {}
    # True gates first. Then any table that allows at most one state is a gate times a table.
    for strict in (True, False):
        queue = list(tables)
        for number in queue:
            if number not in tables:
                continue
            axes, values = table = tables[number]
            open_axes = [axis for axis in axes if axis < 0 and axis not in gates]
            if len(open_axes) != 1:
                continue
            place, nonzero = axes.index(axis := open_axes[0]), values != 0
            counts = nonzero.sum(axis=place)
            is_gate = len(axes) > 1 and (counts == 1).all() and (values[nonzero] == 1).all()
            if counts.max() > 1 or (strict and not is_gate):
                continue
            chosen = nonzero.argmax(axis=place, keepdims=True)
            gates[axis] = mask_table(axes, chosen == np.indices(values.shape, sparse=True)[place])
            if is_gate:
                del tables[number]
            else:
                kept = np.take_along_axis(values, chosen, place).squeeze(place)
                tables[number] = Table(tuple(a for a in table.axes if a != axis), kept)
            queue += holding[axis]
    free = {axis for axis in network.sizes if axis < 0 and axis not in gates}
    return Parts(gates, list(tables.values()), free)


def inputs_first(network: Network) -> Network:
    """Under a plan that works through the gates from their inputs, unless that is much larger."""
    parts = separate(network)
    if parts.free or not parts.gates:
        return network
    # A variable goes after the last gate that reads it; one that only other tables read, last.
    reads = [
        *(gate.axes for gate in parts.gates.values()),
        *(t.axes for t in parts.rest if len(t.axes) > 1),
    ]
    last = {axis: place for place, axes in enumerate(reads) for axis in axes}
    order = sorted(network.plan.order, key=lambda axis: (last.get(axis, -1), axis < 0, -axis))
    with suppress(TooWide):
        plan = tree_of_order(order, [table.axes for table in network.tables], network.sizes)
        if plan.size <= 4 * network.plan.size:
            return Network(network.tables, plan)
    return network


def is_monotone(network: Network) -> bool:
    """Whether its gates and tables show that no later state of a variable lowers the value."""
    parts = separate(network)
    outputs = [gate.values.argmax(gate.axes.index(axis)) for axis, gate in parts.gates.items()]
    rising = [*outputs, *(table.values for table in parts.rest)]
    return (
        not parts.free
        and all((table.values >= 0).all() for table in parts.rest)
        and all((np.diff(v, axis=axis) >= 0).all() for v in rising for axis in range(v.ndim))
    )


class TooManyValues(Exception):
    pass


class GateBuilder:
    """Gates under construction, and tables that read them."""

    def __init__(self, n_hidden: int = 0, most_cells: float = math.inf) -> None:
        self.gates: list[Table] = []
        self._known: dict[object, int] = {}
        self._n_hidden, self._room = n_hidden, most_cells

    def gate(self, axes: Sequence[int], codes: Integers, size: int) -> int:
        """The hidden axis that takes these codes, an array over `axes`. Equal gates are shared."""
        inputs = tuple(sorted(axes))
        codes = Table(tuple(axes), codes.astype(np.int32)).spread(inputs)
        if (key := (inputs, size, codes.tobytes())) not in self._known:
            self._room -= codes.size * size
            if self._room < 0:
                raise TooManyValues
            self._known[key], self._n_hidden = ~self._n_hidden, self._n_hidden + 1
            mask = codes[..., None] == np.arange(size, dtype=np.int32)
            self.gates.append(mask_table((*inputs, self._known[key]), mask))
        return self._known[key]

    def include(self, network: Network) -> list[Table] | None:
        """Take in a network's gates. Its other tables come back; None if any variable is free."""
        parts = separate(network)
        if parts.free:
            return None
        names: dict[int, int] = {}
        for axis, (axes, values) in parts.gates.items():
            codes = Table(
                tuple(a for a in axes if a != axis), np.asarray(values.argmax(axes.index(axis)))
            )
            names[axis] = self.gate(*_renamed(codes, names), network.sizes[axis])
        return [_renamed(table, names) for table in parts.rest]

    def named(self, table: Table) -> Table:
        """The same values from one variable, with a state for each distinct one, in order."""
        values = sorted(set(cells := table.cells()))
        if len(table.axes) < 2 and len(values) == len(cells):
            return table
        codes = {value: code for code, value in enumerate(values)}
        places = np.array([codes[cell] for cell in cells]).reshape(table.values.shape)
        return Table((self.gate(table.axes, places, len(values)),), np.array(values, object))

    def combine(self, operation: Callable[[Array, Array], Any], tables: Iterable[Table]) -> Table:
        """One small table for an operation on many tables of exact numbers; 1 for none."""
        iterator = iter(tables)
        result = next(iterator, Table((), np.ones((), object)))
        for table in iterator:
            if math.prod(sizes_of([result, table]).values()) > _SMALL:
                result, table = self.named(result), self.named(table)
            axes = tuple(sizes_of([result, table]))
            left, right = (side.spread(axes).astype(object) for side in (result, table))
            values = np.asarray(operation(left, right), object)
            result = Table(axes, values)
        return result


def _renamed(table: Table, names: dict[int, int]) -> Table:
    """Where two axes have become one shared gate, only the diagonal is left."""
    axes = [names.get(axis, axis) for axis in table.axes]
    distinct = list(dict.fromkeys(axes))
    if len(distinct) == len(axes):
        return Table(tuple(axes), table.values)
    grids = np.indices([table.values.shape[axes.index(axis)] for axis in distinct], sparse=True)
    return Table(tuple(distinct), table.values[tuple(grids[distinct.index(a)] for a in axes)])
