"""One nested term without its coefficient: tables, and the junction tree that sums them."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.nested.plans.junction import Plan, best_plan, plan_with
from mlrpoly.algebra.nested.tables import (
    Arithmetic,
    Careful,
    Table,
    cell_places,
    computed,
    in_ring,
    joined,
    sizes_of,
)
from mlrpoly.algebra.numbers.coefficients import EXACT, NUMERIC, Coefficient, as_coefficient, times
from mlrpoly.algebra.semirings import Semiring, Value

Axes: TypeAlias = tuple[int, ...]


class Network:
    """Σ_hidden Π tables, as `build` leaves them: hidden axes -1, -2, ..., and axes in order."""

    def __init__(self, tables: tuple[Table, ...], plan: Plan) -> None:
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

    def _messages(self, arithmetic: Arithmetic, leaves: Mapping[int, Table]) -> list[Table]:
        messages: list[Table] = []
        for clique in self.plan.cliques:
            operands = [self.tables[number] for number in clique.tables]
            operands += (messages[child] for child in clique.children)
            operands += (leaves[axis] for axis in clique.eliminated if axis in leaves)
            messages.append(arithmetic.join(operands, clique.separator, clique.eliminated))
        return messages

    def total(self, leaves: Mapping[int, Table]) -> Coefficient:
        """The sum over all its variables, with weights on some.

        `fold` gives the same, but in Python cell by cell, where this takes whole arrays.
        """
        types = self.types.union(*(leaf.types() for leaf in leaves.values()))
        if not types <= NUMERIC and (ring := in_ring([*self.tables, *leaves.values()])):
            return as_coefficient(ring.result(self._messages(ring, leaves)[-1]))
        root, scale = computed(lambda arithmetic: self._messages(arithmetic, leaves)[-1], types)
        return times(root.values.item(), scale)

    def marginals(self) -> dict[int, list[Coefficient]]:
        """For each visible variable, the total with each state."""
        arithmetic = Arithmetic() if self.types <= EXACT else Careful()
        tables = self.beliefs([(axis,) for axis in self.visible], arithmetic)
        return {axes[0]: table.cells() for axes, table in tables.items()}

    def beliefs(self, scopes: Iterable[Axes], arithmetic: Arithmetic) -> dict[Axes, Table]:
        """The total for each cell of these sets of axes, where one lies in a clique. Two passes."""
        cliques, up, found = self.plan.cliques, self._messages(arithmetic, {}), {}
        rank = {axis: number for number, clique in enumerate(cliques) for axis in clique.eliminated}
        wanted = defaultdict(list)
        for axes in scopes:
            wanted[min(rank.get(axis, len(cliques)) for axis in axes)].append(axes)
        down: dict[int, list[Table]] = {len(cliques) - 1: []}

        def onto(tables: list[Table], axes: Iterable[int] | None = None) -> Table:
            held = sizes_of(tables)
            kept = list(held) if axes is None else [axis for axis in axes if axis in held]
            return arithmetic.join(tables, kept, [axis for axis in held if axis not in kept])

        def hand_down(context: list[Table], children: tuple[int, ...]) -> None:
            """Each child gets the product of the others by halves, so nothing is divided."""
            if len(children) == 1:
                down[children[0]] = [onto(context, cliques[children[0]].separator)]
            elif children:
                halves = children[: len(children) // 2], children[len(children) // 2 :]
                for own, other in (halves, halves[::-1]):
                    hand_down([*context, onto([up[child] for child in other])], own)

        for number, clique in reversed(list(enumerate(cliques))):
            context = [*down.pop(number), *(self.tables[n] for n in clique.tables)]
            hand_down(context, clique.children)
            for axes in wanted[number]:
                if set(axes) <= set(clique.axes):
                    found[axes] = onto([*context, *(up[c] for c in clique.children)], axes)
        return found

    def fold(self, semiring: Semiring[Value]) -> Value:
        """Each variable's indicators join the clique that eliminates it. Zeros are skipped."""
        messages: dict[int, list[Value]] = {}
        for number, clique in enumerate(self.plan.cliques):
            axes = clique.axes
            alive = np.ones([self.sizes[axis] for axis in axes], bool)
            operands: list[tuple[Sequence[int], list[Value]]] = []
            for table in (self.tables[n] for n in clique.tables):
                alive &= table.spread(axes) != 0
                if not table.is_mask:
                    operands.append((table.axes, list(map(semiring.number, table.cells()))))
            operands += ((self.plan.cliques[c].separator, messages.pop(c)) for c in clique.children)
            for axis in (axis for axis in clique.eliminated if axis >= 0):
                codes = range(self.sizes[axis])
                operands.append(((axis,), [semiring.indicator(axis, code) for code in codes]))
            cells = np.flatnonzero(alive)
            columns = [
                map(values.__getitem__, cell_places(own, axes, self.sizes)[cells].tolist())
                for own, values in operands
            ]
            products = map(semiring.product, zip(*columns, strict=True) if columns else repeat(()))
            width = math.prod(self.sizes[axis] for axis in clique.eliminated)
            counts = alive.reshape(-1, width).sum(axis=1).tolist()
            messages[number] = [semiring.sum([next(products) for _ in range(n)]) for n in counts]
        return messages.popitem()[1][0]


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
        plan = best_plan(scopes, sizes, max_size)
    else:
        plan = plan_with([names.get(a, a) for a in order if a >= 0 or a in names], scopes, sizes)
    return coefficient, Network(tuple(kept), plan)


def _in_order(table: Table) -> Table:
    """With its axes in rising order, and without those of one state."""
    if 1 in table.values.shape:
        wide = (axis for axis, size in zip(table.axes, table.values.shape, strict=True) if size > 1)
        table = Table(tuple(wide), table.values.squeeze())
    axes = tuple(sorted(table.axes))
    return table if axes == table.axes else Table(axes, table.spread(axes))
