"""The three kinds of factor in a network: tables, conditionals and gates.

A table is an array that knows the variable of each of its axes. A conditional or a gate sums to 1
over one of its axes. So it can be dropped once that axis is summed out and nothing else reads it. A
factor keeps its kind for as long as that stays true, and anything else that is made of it is a
plain `Table`.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    add_all,
    has_floats,
    is_nonnegative,
    is_symbolic,
    log_abs,
    rounded,
)
from mlrpoly.base.numbers.residues import prime, residue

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

    def may_be_negative(self) -> bool:
        """Return whether some cell is below 0, or is a formula of unknown sign."""
        if self.values.dtype == object:
            return not all(map(is_nonnegative, self.values.flat))
        return bool(self.values.min() < 0)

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


_ROUNDING = 2.0**-50  # by which each cell may put the sum of a row of floats off 1


class Conditional(Table):
    """A table that sums to 1 over the axis `child`, in each case of its other axes."""

    child: int

    def sliced(self, codes: Mapping[int, int]) -> Table:
        table = super().sliced(codes)
        return table if self.child in codes else with_child(table, self.child)

    def renamed(self, name: Callable[[int], int]) -> Table:
        return with_child(super().renamed(name), name(self.child))

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Table:
        return conditional_if_sound(super().map(function), self.child)


def with_child(table: Table, child: int | None) -> Table:
    """Mark a table that is known to sum to 1 over this axis. With None, it stays as it is."""
    if child is None:
        return table
    made = Conditional(*table)
    made.child = child
    return made


def child_of(factor: Factor) -> int | None:
    """Return the axis over which a conditional or a gate sums to 1, and None for a plain table."""
    return factor.output if isinstance(factor, Gate) else getattr(factor, "child", None)


def conditional_if_sound(table: Table, child: int) -> Table:
    """Mark a table as a conditional if its rows do sum to 1: exactly, or for floats to rounding."""
    rows = np.moveaxis(table.values, table.axes.index(child), -1)
    slack = _ROUNDING * rows.shape[-1]

    def is_one(total: Coefficient) -> bool:
        if is_symbolic(total):
            return bool(residue(total) % prime() == 1)
        return bool(abs(total - 1) <= slack if type(total) is float else total == 1)

    if rows.dtype == object:
        sound = all(map(is_one, map(add_all, rows.reshape(-1, rows.shape[-1]).tolist())))
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            sound = bool((np.abs(rows.sum(axis=-1) - 1) <= slack).all())
    return with_child(table, child if sound else None)


class Gate(NamedTuple):
    """A hidden variable that is a function of others, such as a truth bit or a counter."""

    inputs: Axes
    codes: Integers
    """For each case of the inputs, the state of the output."""
    output: int
    size: int
    """The output's number of states."""

    @property
    def axes(self) -> Axes:
        return (*self.inputs, self.output)

    def as_table(self) -> Table:
        """Return the table that is 1 where the output has its right state, and 0 elsewhere."""
        return mask_table(self.axes, self.codes[..., None] == np.arange(self.size, dtype=np.int32))

    def sliced(self, codes: Mapping[int, int]) -> Gate:
        """Return the gate without the inputs that `codes` fixes to one state."""
        if codes.keys().isdisjoint(self.inputs):
            return self
        return Gate(*Table(self.inputs, self.codes).sliced(codes), self.output, self.size)

    def renamed(self, name: Callable[[int], int]) -> Gate:
        return Gate(tuple(map(name, self.inputs)), self.codes, name(self.output), self.size)


Factor: TypeAlias = Table | Gate


def factor_sizes(factors: Iterable[Factor]) -> dict[int, int]:
    """Return the number of states of each axis of these factors."""
    sizes: dict[int, int] = {}
    for factor in factors:
        shape = (
            (*factor.codes.shape, factor.size) if isinstance(factor, Gate) else factor.values.shape
        )
        sizes.update(zip(factor.axes, shape, strict=True))
    return sizes


def gates_are_in_order(factors: Iterable[Factor]) -> bool:
    """Return whether each gate has its own hidden output, and follows the gates that it reads."""
    gates = [factor for factor in factors if isinstance(factor, Gate)]
    places = {gate.output: place for place, gate in enumerate(gates)}
    return len(places) == len(gates) and all(
        gate.output < 0 and all(places.get(axis, -1) < place for axis in gate.inputs)
        for place, gate in enumerate(gates)
    )


def without_barren(factors: Sequence[Factor]) -> tuple[Coefficient, list[Factor]]:
    """Drop the conditionals and gates whose child is hidden and read by nothing else, in turn.

    It returns the factors that are left, after the number by which they must be multiplied. That
    counts the states of the hidden variables that only dropped factors held. It is a float if a
    conditional of floats was dropped, since such a sum is 1 only to rounding.
    """
    holders = Counter(axis for factor in factors for axis in factor.axes)
    by_child = defaultdict(list)
    for number, factor in enumerate(factors):
        if (child := child_of(factor)) is not None and child < 0:
            by_child[child].append(number)
    queue = [child for child in by_child if holders[child] == 1]
    dropped: dict[int, Factor] = {}
    for child in queue:
        left = [number for number in by_child[child] if number not in dropped]
        if not left:
            continue
        [number] = left
        dropped[number] = factors[number]
        for axis in factors[number].axes:
            holders[axis] -= 1
            if holders[axis] == 1 and axis in by_child:
                queue.append(axis)
    children, scale = set(map(child_of, dropped.values())), 1
    for axis, size in factor_sizes(dropped.values()).items():
        if axis < 0 and not holders[axis] and axis not in children:
            scale *= size
    tables = (factor for factor in dropped.values() if isinstance(factor, Table))
    rounds = any(t.values.dtype == float or any(map(has_floats, t.cells())) for t in tables)
    kept = [factor for number, factor in enumerate(factors) if number not in dropped]
    return rounded(scale) if rounds else scale, kept
