"""Tables over a few variables, and their arithmetic in each kind of number."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mlrpoly.algebra import wide
from mlrpoly.algebra.coefficients import EXACT, Coefficient, add_all, log_abs, times
from mlrpoly.arrays import Array, Floats, Integers
from mlrpoly.logs import quiet_log

Result = TypeVar("Result")


class Table(NamedTuple):
    """An axis is a variable's position or, if it is negative, a hidden variable of the term."""

    axes: tuple[int, ...]
    values: Array
    """float64 if every nonzero cell is a float, and otherwise coefficients as objects."""

    def spread(self, axes: Sequence[int]) -> Array:
        """The values, laid out to broadcast over these axes, which include its own."""
        places = [axes.index(axis) for axis in self.axes]
        shape = [1] * len(axes)
        for place, size in zip(places, self.values.shape, strict=True):
            shape[place] = size
        order = sorted(range(len(places)), key=places.__getitem__)
        return self.values.transpose(order).reshape(shape)

    def renamed(self, name: Callable[[int], int]) -> Table:
        return Table(tuple(map(name, self.axes)), self.values)

    def cells(self) -> list[Coefficient]:
        found: list[Coefficient] = self.values.ravel().tolist()
        return found

    def types(self) -> set[type]:
        return set(map(type, self.values.flat)) if self.values.dtype == object else {float}

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Table:
        return table_of(self.axes, self.values.shape, map(function, self.cells()))

    def logs(self) -> Table:
        """The logs of the absolute values."""
        if self.values.dtype != object:
            return Table(self.axes, np.asarray(quiet_log(np.abs(self.values))))
        logs: Floats = np.array(list(map(log_abs, self.cells())))
        return Table(self.axes, logs.reshape(self.values.shape))


def table_of(axes: Iterable[int], shape: Sequence[int], cells: Iterable[Coefficient]) -> Table:
    """From cells in which the last axis changes fastest."""
    listed = list(cells)
    types = set(map(type, filter(None, listed)))
    dtype = float if types == {float} else object
    listed = listed if dtype is float else [cell or 0 for cell in listed]
    return Table(tuple(axes), np.fromiter(listed, dtype, len(listed)).reshape(shape))


def mask_table(axes: Iterable[int], mask: Array) -> Table:
    """Exactly 1 where the mask is true, and 0 elsewhere."""
    return Table(tuple(axes), np.asarray(mask, np.int8).astype(object))


def sizes_of(tables: Iterable[Table]) -> dict[int, int]:
    return {a: n for table in tables for a, n in zip(table.axes, table.values.shape, strict=True)}


def cell_places(own: Sequence[int], axes: Sequence[int], sizes: Mapping[int, int]) -> Integers:
    """For each cell over `axes`, the flat index of the cell over `own` that agrees with it."""
    shape = [sizes[axis] for axis in own]
    places = Table(tuple(own), np.arange(math.prod(shape), dtype=np.int32).reshape(shape))
    return np.broadcast_to(places.spread(axes), [sizes[axis] for axis in axes]).ravel()


class Arithmetic:
    """On arrays of exact numbers. Its subclasses are for the other kinds."""

    scale: Coefficient = 1
    """What has been divided out of the products so far."""

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(left * right, object)

    def sum(self, values: Array, count: int) -> Array:
        """Over the last `count` axes."""
        return np.asarray(values.sum(axis=tuple(range(-count, 0))), values.dtype)

    def cast(self, values: Array) -> Array:
        return values.astype(object, copy=False)

    def join(self, tables: Iterable[Table], kept: Sequence[int], summed: Sequence[int]) -> Table:
        """The product of tables, with some axes summed out. Each axis must be in some table."""
        axes = (*kept, *summed)
        arrays = [self.cast(table.spread(axes)) for table in sorted(tables, key=_cell_count)]
        product = arrays[0] if arrays else self.cast(np.ones((), object))
        for array in arrays[1:]:
            product = self.multiply(product, array)
        return Table(tuple(kept), self.sum(product, len(summed)) if summed else product)


def _cell_count(table: Table) -> int:
    return table.values.size


class _Floats(Arithmetic):
    """Products are rescaled by powers of 2, so only a vast range within one table underflows."""

    def multiply(self, left: Array, right: Array) -> Array:
        product = np.asarray(left * right)
        exponent = math.frexp(np.abs(product).max())[1]
        if abs(exponent) < 200:
            return product
        self.scale = times(self.scale, wide.join(1.0, exponent))
        return np.asarray(np.ldexp(product, -exponent))

    def cast(self, values: Array) -> Array:
        floats = values.astype(float, copy=False)
        if floats is not values and np.count_nonzero(np.abs(floats) > 1e-300) < np.count_nonzero(
            values
        ):
            raise FloatingPointError  # a Fraction below the range of floats
        return floats


class Careful(Arithmetic):
    """Cell by cell, for symbols and for floats beyond their range."""

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(np.frompyfunc(times, 2, 1)(left, right), object)

    def sum(self, values: Array, count: int) -> Array:
        shape = values.shape[: values.ndim - count]
        rows = values.reshape(math.prod(shape), -1).tolist()
        return np.fromiter(map(add_all, rows), object, len(rows)).reshape(shape)


def computed(task: Callable[[Arithmetic], Result], types: set[type]) -> tuple[Result, Coefficient]:
    """A task's result in the fastest arithmetic that suits these types, and the factor it lacks."""
    if types <= EXACT:
        return task(Arithmetic()), 1
    if types <= {*EXACT, float}:
        try:
            with np.errstate(over="raise", under="raise"):
                return task(floats := _Floats()), floats.scale
        except (FloatingPointError, OverflowError):
            pass
    return task(Careful()), 1


def joined(
    tables: Sequence[Table], kept: Sequence[int], summed: Sequence[int] = ()
) -> tuple[Table, Coefficient]:
    """`Arithmetic.join` for any numbers: a table, and a factor for the term's coefficient."""
    types = set().union(*(table.types() for table in tables))
    table, scale = computed(lambda arithmetic: arithmetic.join(tables, kept, summed), types)
    if table.values.dtype == object and not types <= EXACT:
        table = table.map(lambda cell: cell)  # all may be floats again
    return table, scale
