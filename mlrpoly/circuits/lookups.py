"""Replacing the parts of a circuit that see few variables by tables of their values.

A row shows each variable as one of its states or as missing. So a layer above a few variables has
only a few patterns of evidence, and its values for all of them can be computed once. One lookup
then replaces the layer and everything below it. The leaves that remain are set just before their
first use, so a long chain needs no more memory than a short one.

A *unit* here is what is replaced whole: the leaves of one variable, the constants, or one layer.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.circuits.circuit import LEAVES, LOOKUP, RESCALE, Circuit, Layer, PatternTable
from mlrpoly.circuits.program import Binder, leaf_table, run

# Computing one layer for all its patterns may take this many multiplications.
_MOST_WORK = 2**25


class LookupCosts(NamedTuple):
    """What a back end spends on one row, in units of one multiplication in a layer."""

    node: float
    variable: float
    layer: float
    most_cells: int
    """In one table. A larger one would miss the processor's cache too often."""


def with_lookups(circuit: Circuit, offsets: Integers, costs: LookupCosts, total: int) -> Circuit:
    """Return a circuit with the same outputs, which has no leaves and reads the rows' codes itself.

    `offsets` gives the first leaf of each variable. The tables have at most `total` cells in all.
    """
    units = _Units(circuit, offsets)
    chosen: set[int] = set()
    for most in (costs.most_cells >> shift for shift in range(0, 14, 2) if total):
        wanted = units.worth_tabulating(costs, most)
        if sum(units.cells(unit) for unit in units.needed(wanted) & wanted) <= total:
            chosen = wanted
            break
    return units.rebuilt(chosen)


class _Units:
    """The graph of a circuit's units. The variables come first, then the constants, then layers."""

    def __init__(self, circuit: Circuit, offsets: Integers) -> None:
        self._circuit = circuit
        self._constants = len(offsets) - 1
        self._starts: list[int] = [*offsets.tolist(), *circuit.starts]
        self._sizes: list[int] = np.diff(self._starts).tolist()
        self._unit_of = np.arange(len(self._sizes), dtype=np.int32).repeat(self._sizes)
        self._layers = dict(enumerate(circuit.layers, self._constants + 1))
        self._sources = {
            unit: np.unique(self._unit_of[np.concatenate([layer.left, layer.right])]).tolist()
            for unit, layer in self._layers.items()
        }
        # The variables of each unit, unless they have too many patterns.
        self._variables: dict[int, tuple[int, ...]] = {v: (v,) for v in range(self._constants)}
        self._variables[self._constants] = ()
        for unit, layer in self._layers.items():
            sources = self._sources[unit]
            if layer.kind != RESCALE and all(source in self._variables for source in sources):
                below = tuple(sorted({v for source in sources for v in self._variables[source]}))
                work = layer.work() + sum(self._sizes[source] for source in sources)
                if math.prod(self._digits(below)) * work <= _MOST_WORK:
                    self._variables[unit] = below

    def _digits(self, variables: tuple[int, ...]) -> list[int]:
        return [self._sizes[variable] + 1 for variable in variables]

    def cells(self, unit: int) -> int:
        return self._sizes[unit] * math.prod(self._digits(self._variables[unit]))

    def worth_tabulating(self, costs: LookupCosts, most: int) -> set[int]:
        """Return the layers of at most `most` cells that are cheaper to look up than to compute."""
        least = [costs.node * size / 2 + costs.variable + costs.layer for size in self._sizes]
        least[self._constants] = 0
        chosen = set()
        for unit, layer in self._layers.items():
            if not (variables := self._variables.get(unit)):
                continue
            least[unit] = layer.work() + costs.layer + sum(least[s] for s in self._sources[unit])
            lookup = costs.node * layer.size + costs.variable * len(variables) + costs.layer
            # A table on one variable is hardly larger than the weights that it replaces.
            if lookup < least[unit] and self.cells(unit) <= max(most, 2 * layer.work()):
                least[unit] = lookup
                chosen.add(unit)
        return chosen

    def needed(self, chosen: set[int]) -> set[int]:
        """Return the units that the outputs need, if the chosen ones are looked up."""
        found = set(self._unit_of[self._circuit.outputs].tolist())
        for unit in reversed(self._layers):
            if unit in found and unit not in chosen:
                found.update(self._sources[unit])
        return found

    def rebuilt(self, chosen: set[int]) -> Circuit:
        """Return the circuit in which each lookup, and each variable, is read when first needed."""
        made = Circuit(0)
        numbers = np.zeros(self._starts[-1], np.int32)
        numbers[self._circuit.zero] = made.zero
        placed = {self._constants}

        def place(unit: int, layer: Layer) -> None:
            numbers[self._starts[unit] : self._starts[unit + 1]] = made.add(layer)
            placed.add(unit)

        def read(units: list[int]) -> None:
            for unit in units:
                if unit not in placed:
                    place(unit, self._reader(unit))

        for unit in sorted(self.needed(chosen) - chosen):
            if unit in self._layers:
                read(self._sources[unit])
                place(unit, self._layers[unit].renumbered(numbers))
        read(self._unit_of[self._circuit.outputs].tolist())
        made.outputs = numbers[self._circuit.outputs]
        return made

    def _reader(self, unit: int) -> Layer:
        """Return the layer that gives a unit's nodes straight from the codes."""
        nothing = np.empty(0, np.int32)
        variables = self._variables[unit]
        if unit < self._constants:
            return Layer(LEAVES, self._sizes[unit], nothing, patterns=PatternTable(variables))
        digits = self._digits(variables)
        strides = tuple(math.prod(digits[place + 1 :]) for place in range(len(digits)))
        patterns = PatternTable(variables, strides, self._table(unit))
        return Layer(LOOKUP, self._sizes[unit], nothing, patterns=patterns)

    def _table(self, top: int) -> Floats:
        """Return a unit's (nodes, patterns) values, after computing those of the units below it."""
        below, waiting = set(), [top]
        while waiting:
            if (unit := waiting.pop()) not in below and unit != self._constants:
                below.add(unit)
                waiting += self._sources.get(unit, ())
        tables = {self._constants: np.array([[1.0], [0.0]])}
        for unit in sorted(below):
            is_leaf = unit < self._constants
            tables[unit] = (
                leaf_table(self._sizes[unit]) if is_leaf else self._computed(unit, tables)
            )
        return tables[top]

    def _computed(self, unit: int, tables: dict[int, Floats]) -> Floats:
        """Run one layer on all its patterns, given the tables of its sources."""
        layer, variables, sources = self._layers[unit], self._variables[unit], self._sources[unit]
        firsts = np.cumsum([0, *(self._sizes[source] for source in sources)])
        slots = np.empty((firsts[-1], *self._digits(variables)))
        for source, first, stop in zip(sources, firsts, firsts[1:], strict=False):
            own = self._variables[source]
            shape = [self._sizes[v] + 1 if v in own else 1 for v in variables]
            slots[first:stop] = tables[source].reshape(-1, *shape)
        shifts = firsts[:-1] - [self._starts[source] for source in sources]
        left, right = (
            side + shifts[np.searchsorted(sources, self._unit_of[side])]
            for side in (layer.left, layer.right)
        )
        binder = Binder(slots.reshape(len(slots), -1))
        table = np.empty((layer.size, binder.slots.shape[1]))
        binder.add(layer._replace(left=left, right=right), np.exp(layer.log_weights), table)
        run(binder.steps)
        return table
