"""One nested term without its coefficient: tables, and the junction tree that sums them."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.nested.number_kinds import Arithmetic, Careful, computed, in_ring, joined
from mlrpoly.algebra.nested.plans import dense
from mlrpoly.algebra.nested.plans.elimination import eliminate
from mlrpoly.algebra.nested.plans.junction import JunctionTree, best_tree, tree_of_order
from mlrpoly.algebra.nested.tables import Axes, Table, sizes_of
from mlrpoly.algebra.numbers.coefficients import EXACT, NUMERIC, Coefficient, as_coefficient, times
from mlrpoly.algebra.semirings import Semiring, Value


class Network:
    """Σ_hidden Π tables, as `build` leaves them: hidden axes -1, -2, ..., and axes in order."""

    def __init__(self, tables: tuple[Table, ...], plan: JunctionTree) -> None:
        self.tables, self.plan, self.sizes = tables, plan, sizes_of(tables)
        self.visible = sorted(axis for axis in self.sizes if axis >= 0)
        self.n_hidden = len(self.sizes) - len(self.visible)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, ([tuple(table) for table in self.tables], self.plan.order)

    @cached_property
    def key(self) -> frozenset[Any]:
        """Equal for networks with the same tables."""
        return frozenset((t.axes, t.values.shape, _contents(t)) for t in self.tables)

    @cached_property
    def types(self) -> set[type]:
        return set().union(*(table.types() for table in self.tables))

    def shifted(self, offset: int) -> list[Table]:
        """The tables, with their hidden axes numbered after `offset` others."""
        return [table.renamed(lambda axis: axis - offset * (axis < 0)) for table in self.tables]

    def total(self, leaves: Mapping[int, Table]) -> Coefficient:
        """The sum over all its variables, with weights on some.

        `fold` gives the same, but in Python cell by cell, where this takes whole arrays.
        """
        types = self.types.union(*(leaf.types() for leaf in leaves.values()))
        tables = [*self.tables, *leaves.values()]
        if not types <= NUMERIC and (ring := in_ring(tables)):
            return as_coefficient(ring.result(eliminate(self.plan, tables, ring)))
        root, scale = computed(partial(eliminate, self.plan, tables), types)
        return times(root.values.item(), scale)

    def marginals(self) -> dict[int, list[Coefficient]]:
        """For each visible variable, the total with each state."""
        arithmetic = Arithmetic() if self.types <= EXACT else Careful()
        tables = self.beliefs([(axis,) for axis in self.visible], arithmetic)
        return {axes[0]: table.cells() for axes, table in tables.items()}

    def beliefs(self, scopes: Iterable[Axes], arithmetic: Arithmetic) -> dict[Axes, Table]:
        """The total for each cell of these sets of axes, where one lies in a clique. Two passes."""
        return dense.beliefs(self.plan, self.tables, scopes, arithmetic)

    def fold(self, semiring: Semiring[Value]) -> Value:
        return dense.fold(self.plan, self.tables, semiring)


def _contents(table: Table) -> Any:
    """A large table of floats goes by a digest, since its cells as objects take far more room."""
    if table.values.dtype == float and table.values.size > 64:
        return hashlib.sha256(np.ascontiguousarray(table.values + 0.0).data).digest()
    return tuple(table.cells())


Term: TypeAlias = tuple[Coefficient, Network]


def _unpickled(tables: list[Any], order: Sequence[int]) -> Network:
    return build(1, [Table(*table) for table in tables], order=order)[1]


def build(
    coefficient: Coefficient,
    tables: Iterable[Table],
    *,
    order: Sequence[int] | None = None,
    max_size: int | None = None,
) -> Term:
    """A term from any tables, planned afresh unless an order of all their axes is given.

    Tables on the same axes are multiplied, and constant ones go into the coefficient.
    """
    groups: dict[tuple[int, ...], list[Table]] = defaultdict(list)
    for table in map(_in_order, tables):
        groups[table.axes].append(table)
    kept = []
    for axes, group in groups.items():
        table, scale = joined(group, axes) if len(group) > 1 else (group[0], 1)
        first = table.values.item(0)
        if (min(axes, default=0) >= 0 or not first) and (table.values == first).all():
            scale = times(scale, first)
        else:
            kept.append(table)
        coefficient = (
            coefficient if type(scale) is int and scale == 1 else times(coefficient, scale)
        )
    if not coefficient:
        kept = []
    hidden = sorted({axis for table in kept for axis in table.axes if axis < 0}, reverse=True)
    names = {axis: ~number for number, axis in enumerate(hidden)}
    if hidden and hidden[-1] != -len(hidden):
        kept = [table.renamed(lambda axis: names.get(axis, axis)) for table in kept]
    scopes, sizes = [table.axes for table in kept], sizes_of(kept)
    if order is None:
        plan = best_tree(scopes, sizes, max_size)
    else:
        plan = tree_of_order(
            [names.get(a, a) for a in order if a >= 0 or a in names], scopes, sizes
        )
    return coefficient, Network(tuple(kept), plan)


def _in_order(table: Table) -> Table:
    """With its axes in rising order, and without those of one state."""
    if 1 in table.values.shape:
        wide = (axis for axis, size in zip(table.axes, table.values.shape, strict=True) if size > 1)
        table = Table(tuple(wide), table.values.squeeze())
    axes = tuple(sorted(table.axes))
    return table if axes == table.axes else Table(axes, table.spread(axes))
