"""Making networks from factors. Nothing here plans, so all of it takes linear time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from mlrpoly.algebra.nested.factors import (
    Conditional,
    Factor,
    Gate,
    child_of,
    factor_sizes,
    with_child,
)
from mlrpoly.algebra.nested.network import Network, Term
from mlrpoly.algebra.nested.number_kinds import joined
from mlrpoly.algebra.nested.tables import Axes, Table
from mlrpoly.algebra.numbers.coefficients import Coefficient, times


def build(
    coefficient: Coefficient,
    factors: Iterable[Factor],
    *,
    order: Sequence[int] | None = None,
    fixed: Mapping[int, int] | None = None,
) -> Term:
    """Return the term of any factors, in which each gate comes after the gates that it reads.

    The axes of `fixed` are set to those states, and so is the output of any gate that has become
    constant. Plain tables on the same axes are multiplied, constant ones go into the coefficient,
    and gates that nothing reads are dropped. `order` is passed on to the `Network`.
    """
    factors = list(factors)
    sizes = factor_sizes(factors)
    codes = {axis: 0 for axis, size in sizes.items() if size == 1} | dict(fixed or {})
    gates = _varying_gates([factor for factor in factors if isinstance(factor, Gate)], codes)
    outputs = {gate.output for gate in gates}
    sliced = (factor.sliced(codes) for factor in factors if isinstance(factor, Table))
    coefficient, tables = _merged(coefficient, sliced, outputs)
    if not coefficient:
        return coefficient, Network((), (), ())

    read = {axis for table in tables for axis in table.axes}
    for gate in reversed(gates):
        if gate.output in read:
            read.update(gate.inputs)
    gates = [gate for gate in gates if gate.output in read]
    # A free variable that only dropped gates read still counts its states.
    if lost := [axis for axis in sizes.keys() - read - outputs - codes.keys() if axis < 0]:
        coefficient = times(coefficient, math.prod(sizes[axis] for axis in lost))

    hidden = sorted((axis for axis in read if axis < 0), reverse=True)
    names = {axis: ~number for number, axis in enumerate(hidden)}
    if hidden and hidden[-1] != -len(hidden):
        tables = [table.renamed(lambda axis: names.get(axis, axis)) for table in tables]
        gates = [gate.renamed(lambda axis: names.get(axis, axis)) for gate in gates]
    if order is not None:
        order = [names.get(axis, axis) for axis in order if axis in read]
    return coefficient, Network(tuple(tables), tuple(gates), order)


def _varying_gates(gates: list[Gate], codes: dict[int, int]) -> list[Gate]:
    """Slice the gates.

    One that has become constant is left out, and its output added to `codes`.
    """
    kept = []
    for whole in gates:
        gate = whole.sliced(codes)
        if gate.output in codes:
            continue
        if (gate is not whole or not gate.inputs) and gate.codes.min() == gate.codes.max():
            codes[gate.output] = int(gate.codes.min())
        else:
            kept.append(gate)
    return kept


def _merged(
    coefficient: Coefficient, tables: Iterable[Table], outputs: set[int]
) -> tuple[Coefficient, list[Table]]:
    """Multiply the plain tables that have the same axes, and move constants to the coefficient.

    A conditional stays apart, to keep its kind. So does a constant table on a free variable.
    """
    groups: dict[Axes | int, list[Table]] = defaultdict(list)
    for number, table in enumerate(map(_in_order, tables)):
        groups[number if isinstance(table, Conditional) else table.axes].append(table)
    kept = []
    for first, *others in groups.values():
        table, scale = joined([first, *others], first.axes) if others else (first, 1)
        cell = table.values.item(0)
        may_go = not isinstance(table, Conditional) and all(
            a >= 0 or a in outputs for a in table.axes
        )
        if (may_go or not cell) and (table.values == cell).all():
            scale = times(scale, cell)
        else:
            kept.append(table)
        if type(scale) is not int or scale != 1:
            coefficient = times(coefficient, scale)
    return coefficient, kept


def _in_order(table: Table) -> Table:
    axes = tuple(sorted(table.axes))
    if axes == table.axes:
        return table
    return with_child(Table(axes, table.spread(axes)), child_of(table))
