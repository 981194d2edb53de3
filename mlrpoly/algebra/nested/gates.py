"""Gates: hidden variables that the visible ones determine, such as truth bits and counters.

A gate's table is 1 at exactly one state of its variable for each case of its other axes, so
multiplying a term by it changes no value.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.nested.network import Network
from mlrpoly.algebra.nested.tables import Table, mask_table, sizes_of, table_of
from mlrpoly.arrays import Array

_SMALL = 16  # cells, up to which two tables are joined with no gate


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


class TooManyValues(Exception):
    pass


class Circuit:
    """Gates under construction, and tables that read them."""

    def __init__(self, n_hidden: int = 0, most_cells: float = math.inf) -> None:
        self.gates: list[Table] = []
        self._n_hidden, self._room = n_hidden, most_cells

    def include(self, network: Network) -> list[Table] | None:
        """Take in a network's gates. Its other tables come back; None if any variable is free."""
        parts, offset = separate(network), self._n_hidden
        if parts.free:
            return None
        self._n_hidden += network.n_hidden
        tables = [*parts.gates.values(), *parts.rest]
        moved = [table.renamed(lambda axis: axis - offset * (axis < 0)) for table in tables]
        self.gates += moved[: len(parts.gates)]
        return moved[len(parts.gates) :]

    def _named(self, table: Table) -> Table:
        """The same values from one new hidden variable, with a state for each distinct value."""
        codes: dict[Any, int] = {}
        places = np.array([codes.setdefault(cell, len(codes)) for cell in table.cells()])
        if len(table.axes) < 2 and len(codes) == len(places):
            return table
        self._room -= len(places) * len(codes)
        if self._room < 0:
            raise TooManyValues
        axis, self._n_hidden = ~self._n_hidden, self._n_hidden + 1
        mask = places.reshape(*table.values.shape, 1) == np.arange(len(codes))
        self.gates.append(mask_table((*table.axes, axis), mask))
        return table_of([axis], [len(codes)], codes)

    def combine(self, operation: Callable[[Array, Array], Any], tables: Iterable[Table]) -> Table:
        """One small table for an operation on many tables of exact numbers; 1 for none."""
        iterator = iter(tables)
        result = next(iterator, Table((), np.ones((), object)))
        for table in iterator:
            if math.prod(sizes_of([result, table]).values()) > _SMALL:
                result, table = self._named(result), self._named(table)
            axes = tuple(sizes_of([result, table]))
            values = np.asarray(operation(result.spread(axes), table.spread(axes)), object)
            result = Table(axes, values)
        return result

    def truth(self, network: Network) -> Table | None:
        """A table that is 1 where the network is not 0; None if any hidden variable is free."""
        if (rest := self.include(network)) is None:
            return None
        return self.combine(np.multiply, (mask_table(t.axes, t.values != 0) for t in rest))
