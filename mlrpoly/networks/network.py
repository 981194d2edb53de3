"""A network: a product of factors, summed over its hidden variables, and how to build one.

Building never plans, and so takes linear time.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from mlrpoly.base import budget
from mlrpoly.base.numbers.coefficients import Coefficient, times
from mlrpoly.errors import LimitError, listing, rough
from mlrpoly.networks.number_kinds import joined
from mlrpoly.networks.plans.dense import DensePlan
from mlrpoly.networks.plans.junction import JunctionTree, TooWide, best_tree, tree_of_order
from mlrpoly.networks.plans.plan import Plan
from mlrpoly.networks.plans.planning import best_plan
from mlrpoly.networks.tables import (
    Axes,
    Conditional,
    Factor,
    Gate,
    Table,
    child_of,
    factor_sizes,
    with_child,
)


class HasVariables(Protocol):
    """Gives the variable of each visible axis, so that a message can name it."""

    @property
    def variables(self) -> Sequence[Any]: ...


class Network:
    """The factors of a term, in the shape that `building.build` gives them. It is never changed.

    The hidden axes are -1, -2, and so on, with no gap, and every axis has at least two states. A
    table's axes are in rising order. Each gate is read by some factor, and comes after the gates
    that it reads. A hidden axis that no gate determines is called *free*.
    """

    def __init__(
        self, tables: tuple[Table, ...], gates: tuple[Gate, ...], order: Sequence[int] | None
    ) -> None:
        """`order`, if given, is an order of elimination that is known to give a good dense plan."""
        self.tables, self.gates, self._order = tables, gates, order
        self.factors: tuple[Factor, ...] = tables + gates
        self.sizes = factor_sizes(self.factors)
        self.visible = sorted(axis for axis in self.sizes if axis >= 0)
        self.n_hidden = len(self.sizes) - len(self.visible)
        self.known_plan: Plan | None = None
        """The plan, once some pass has needed it."""
        self.allowance = 0
        """A size that its plan may have whatever the budget, since its parts were allowed as much.
        """

    @cached_property
    def free(self) -> set[int]:
        return set(range(-self.n_hidden, 0)).difference(gate.output for gate in self.gates)

    @cached_property
    def undetermined(self) -> set[int]:
        """The free axes, and the outputs of the gates that depend on one."""
        found = set(self.free)
        for gate in self.gates:
            if not found.isdisjoint(gate.inputs):
                found.add(gate.output)
        return found

    @cached_property
    def key(self) -> frozenset[Any]:
        """A value that is equal for networks with the same factors."""
        tables = Counter(map(table_key, self.tables))
        gates = ((gate.axes, gate.size, gate.codes.tobytes()) for gate in self.gates)
        return frozenset([*tables.items(), *gates])

    @cached_property
    def types(self) -> set[type]:
        return set().union(*(table.types() for table in self.tables))

    @property
    def order(self) -> Sequence[int] | None:
        """The order of its dense plan, if that is known. Slices of it can use the same order."""
        plan = self.known_plan
        return plan.tree.order if isinstance(plan, DensePlan) else self._order

    def plan(self, scope: HasVariables) -> Plan:
        """Return the plan, which is made within the current budget if there is none yet.

        The scope serves only to name the variables in a `LimitError`.
        """
        if self.known_plan is None and self._order is not None:
            self.known_plan = DensePlan(self.tree_of(self._order), self.factors)
        if self.known_plan is None:
            max_size = budget.current().max_size
            max_size = max_size and max(max_size, self.allowance)
            try:
                self.known_plan = best_plan(self.factors, self.sizes, max_size)
            except TooWide as fault:
                raise too_wide(fault, scope, max_size) from None
        return self.known_plan

    def tree_of(self, order: Sequence[int]) -> JunctionTree:
        return tree_of_order(order, [factor.axes for factor in self.factors], self.sizes)

    def tables_in_chain_order(self) -> list[Table]:
        """Return the tables so that a chain of gates through them adds little width.

        That is depth first along the junction tree if one is known, and else by their variables.
        """
        if self.order is None:
            return sorted(self.tables, key=lambda table: table.axes[::-1])
        numbers = self.tree_of(self.order).tree_order()
        return [self.tables[number] for number in numbers if number < len(self.tables)]


Term: TypeAlias = tuple[Coefficient, Network]


def table_key(table: Table) -> tuple[Axes, tuple[int, ...], Any]:
    """Return a hashable value that is equal for equal tables. Many floats go by their digest."""
    if table.values.dtype == float and table.values.size > 64:
        cells = np.ascontiguousarray(table.values + 0.0)
        return table.axes, table.values.shape, hashlib.sha256(cells.data).digest()
    return table.axes, table.values.shape, tuple(table.cells())


def tree_within_budget(
    scopes: Sequence[Axes],
    sizes: Mapping[int, int],
    scope: HasVariables,
    *,
    once: bool = False,
    order: Sequence[int] | None = None,
) -> JunctionTree:
    """Return the best junction tree of tables with these axes, or raise the error of `too_wide`.

    A given `order` is kept to, as in `Network.plan`.
    """
    if order:
        return tree_of_order(order, scopes, sizes)
    max_size = budget.current().max_size
    try:
        return best_tree(scopes, sizes, max_size, once=once)
    except TooWide as fault:
        raise too_wide(fault, scope, max_size) from None


def too_wide(fault: TooWide, scope: HasVariables, max_size: int | None) -> LimitError:
    """Return the error for a junction tree that is too large, which names its widest clique."""
    names = [scope.variables[axis].name for axis in fault.widest if axis >= 0]
    among = f", among them {listing(names)}" if names else ", all of them summed out"
    limit = f", and max_size is {max_size:,}" if max_size else ""
    return LimitError(
        f"The nested form would have a size of {'' if fault.whole else 'at least '}"
        f"{rough(fault.size)} cells{limit}. Its widest clique has {len(fault.widest)} "
        f"variables{among}. Fix or drop some variables first, or {budget.ADVICE}."
    )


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

    gates = gates_read_by(tables, gates)
    read = set().union(*(table.axes for table in tables), *(gate.inputs for gate in gates))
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


def gates_read_by(tables: Sequence[Table], gates: Sequence[Gate]) -> list[Gate]:
    """Return, in their order, the gates that the tables read, directly or through other gates."""
    read = {axis for table in tables for axis in table.axes}
    for gate in reversed(gates):
        if gate.output in read:
            read.update(gate.inputs)
    return [gate for gate in gates if gate.output in read]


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
