"""The three kinds of factor in a nested term: tables, conditionals and gates.

A conditional or a gate sums to 1 over one of its axes. So it can be dropped once that axis is
summed out and nothing else reads it. A factor keeps its kind for as long as that stays true, and
anything else that is made of it is a plain `Table`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Integers
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    add_all,
    has_floats,
    is_symbolic,
    rounded,
)
from mlrpoly.base.numbers.residues import prime, residue
from mlrpoly.networks.tables import Axes, Table, mask_table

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
