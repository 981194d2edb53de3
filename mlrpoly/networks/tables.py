"""Tables: arrays that know the variable of each of their axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    log_abs,
)

Axes: TypeAlias = tuple[int, ...]


class Table(NamedTuple):
    """A number for each case of some variables.

    An axis is a variable's position or, if it is negative, a hidden variable of the term.
    """

    axes: tuple[int, ...]
    values: Array
    """float64 if every nonzero cell is a float, int8 for a mask of 0 and 1, or else objects."""

    def spread(self, axes: Sequence[int]) -> Array:
        """Return the values, laid out to broadcast over these axes, which include its own."""
        places = [axes.index(axis) for axis in self.axes]
        shape = [1] * len(axes)
        for place, size in zip(places, self.values.shape, strict=True):
            shape[place] = size
        order = sorted(range(len(places)), key=places.__getitem__)
        return self.values.transpose(order).reshape(shape)

    @property
    def is_mask(self) -> bool:
        return bool(self.values.dtype == np.int8)

    def sliced(self, codes: Mapping[int, int]) -> Table:
        """Return the table without the axes that `codes` fixes to one state."""
        if codes.keys().isdisjoint(self.axes):
            return self
        index = tuple(codes.get(axis, slice(None)) for axis in self.axes)
        return Table(tuple(a for a in self.axes if a not in codes), self.values[*index, ...])

    def merged(self) -> Table:
        """Return the table with each axis once.

        Of an axis that came twice, the diagonal is left.
        """
        distinct = list(dict.fromkeys(self.axes))
        if len(distinct) == len(self.axes):
            return self
        grids = np.indices([self.values.shape[self.axes.index(a)] for a in distinct], sparse=True)
        return Table(
            tuple(distinct), self.values[tuple(grids[distinct.index(a)] for a in self.axes)]
        )

    def renamed(self, name: Callable[[int], int]) -> Table:
        return Table(tuple(map(name, self.axes)), self.values)

    def cells(self) -> list[Coefficient]:
        found: list[Coefficient] = self.values.ravel().tolist()
        return found

    def types(self) -> set[type]:
        if self.values.dtype == object:
            return set(map(type, self.values.flat))
        return {int if self.is_mask else float}

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Table:
        return table_of(self.axes, self.values.shape, map(function, self.cells()))

    def logs(self) -> Table:
        """Return the logs of the absolute values, as floats."""
        if self.values.dtype != object:
            return Table(self.axes, np.asarray(quiet_log(np.abs(self.values, dtype=float))))
        logs: Floats = np.array(list(map(log_abs, self.cells())))
        return Table(self.axes, logs.reshape(self.values.shape))


def table_of(axes: Iterable[int], shape: Sequence[int], cells: Iterable[Coefficient]) -> Table:
    """Make a table of the tightest type, from cells in which the last axis changes fastest."""
    listed = list(cells)
    types = set(map(type, filter(None, listed)))
    dtype: type = float if types == {float} else object
    dtype = np.int8 if types <= {int} and set(listed) <= {0, 1} else dtype
    listed = listed if dtype is float else [cell or 0 for cell in listed]
    return Table(tuple(axes), np.fromiter(listed, dtype, len(listed)).reshape(shape))


def mask_table(axes: Iterable[int], mask: Array) -> Table:
    """Make the table that is exactly 1 where the mask is true, and 0 elsewhere."""
    return Table(tuple(axes), np.asarray(mask, np.int8))


def sizes_of(tables: Iterable[Table]) -> dict[int, int]:
    """Return the number of states of each axis of these tables."""
    return {a: n for table in tables for a, n in zip(table.axes, table.values.shape, strict=True)}


def cell_places(own: Sequence[int], axes: Sequence[int], sizes: Mapping[int, int]) -> Integers:
    """Return for each cell over `axes` the flat index of the cell over `own` that it lies in."""
    shape = [sizes[axis] for axis in own]
    places = Table(tuple(own), np.arange(math.prod(shape), dtype=np.int32).reshape(shape))
    return np.broadcast_to(places.spread(axes), [sizes[axis] for axis in axes]).ravel()
