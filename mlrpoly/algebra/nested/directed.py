"""A Bayesian network as one nested term, and the sensitivity of its probabilities to its tables.

A probability is a ratio of two totals, and each total is linear in every entry. So one pass up
and down a junction tree gives all its partial derivatives (Darwiche). An entry cannot change alone,
since its row sums to 1. The others of its row are scaled in proportion, as Chan and Darwiche do.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import Coefficient, add_all, divide, plus, times
from mlrpoly.errors import ArgumentError
from mlrpoly.networks.network import build, tree_within_budget
from mlrpoly.networks.number_kinds import Arithmetic, computed
from mlrpoly.networks.plans.dense import beliefs
from mlrpoly.networks.plans.propagation import Propagation
from mlrpoly.networks.tables import (
    Table,
    child_of,
    conditional_if_sound,
    factor_sizes,
    table_of,
    with_child,
)

Parents: TypeAlias = Sequence[Sequence[int]]
"""For each position, the positions of its parents."""


class Directed(Nested):
    """Nested terms that know their graph. Every operation on them gives plain `Nested` terms."""

    __slots__ = ("families", "order")

    def __init__(
        self, scope: Scope, families: Sequence[Table], order: Sequence[int] | None = None
    ) -> None:
        """`families` has a table for each position, whose axes are its parents and then itself.

        Rows of floats that sum to 1 only roughly are divided by their sums. An `order` of
        elimination is kept to, so that the network has the size that its learner promised.
        """
        self.families = list(map(_normalized, families))
        self.order = order
        parents_first(scope, self.parents)
        varying = (table for table in self.families if table.values.shape[-1] > 1)
        super().__init__(
            scope, [build(1, (with_child(t, t.axes[-1]) for t in varying), order=order)]
        )

    @classmethod
    def of(
        cls, terms: Nested, parents: Parents, order: Sequence[int] | None = None
    ) -> Directed | None:
        """Return terms as a network, or None if they are not just its conditionals."""
        scope = terms.scope
        if len(terms) != 1 or terms.terms[0][0] != 1 or len(parents) != len(scope):
            return None
        left = {child_of(factor): factor for factor in terms.terms[0][1].factors}
        if len(left) < len(terms.terms[0][1].factors):
            return None
        families = []
        for position, own in enumerate(parents):
            axes = (*own, position)
            shape = [scope.sizes[axis] for axis in axes]
            if shape[-1] == 1:
                families.append(Table(axes, np.broadcast_to(np.int8(1), shape)))
                continue
            table = left.pop(position, None)
            varying = sorted(axis for axis in axes if scope.sizes[axis] > 1)
            if not isinstance(table, Table) or list(table.axes) != varying:
                return None
            families.append(Table(axes, table.spread(axes)))
        if order:  # The terms' own order lacks the variables of one state.
            order = list(dict.fromkeys([*order, *range(len(scope))]))
        return None if left else cls(scope, families, order)

    @property
    def parents(self) -> list[tuple[int, ...]]:
        return [table.axes[:-1] for table in self.families]

    def ancestors(self, positions: Iterable[int]) -> set[int]:
        """Return these positions and all that lie above them in the graph."""
        found, waiting = set(), list(positions)
        while waiting:
            if (position := waiting.pop()) not in found:
                found.add(position)
                waiting += self.families[position].axes[:-1]
        return found


def parents_first(scope: Scope, parents: Parents) -> list[int]:
    """Return the positions with each after its parents, or refuse a graph with a cycle."""
    try:
        return list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        path = " -> ".join(repr(scope.variables[position].name) for position in error.args[1])
        raise ArgumentError(f"The graph has the cycle {path}. Remove one of its arrows.") from None


def arc_gains(network: Directed) -> dict[tuple[int, int], float]:
    """Return for each (parent, child) the nats per row that the network would lose without it.

    That is their mutual information, given the child's other parents.
    """
    scope, scopes = network.scope, [table.axes for table in network.families]
    sizes = dict(enumerate(scope.sizes))
    tree = tree_within_budget(scopes, sizes, scope, once=True, order=network.order)
    tables = [Table(axes, values.astype(float)) for axes, values in network.families]
    gains = {}
    for (*parents, child), joint in zip(
        scopes, Propagation(tree, tables).marginals(scopes), strict=True
    ):
        whole = _conditional_entropy(joint[..., 0])
        for axis, parent in enumerate(parents):
            gains[parent, child] = max(0.0, _conditional_entropy(joint[..., 0].sum(axis)) - whole)
    return gains


def _conditional_entropy(joint: Array) -> float:
    """Return the entropy of the last axis, given the others."""
    shares = joint / np.maximum(joint.sum(axis=-1, keepdims=True), 1e-300)
    return -float((joint * np.log(np.maximum(shares, 1e-300))).sum())


def _normalized(table: Table) -> Table:
    plain = Table(*table)
    if table.values.shape[-1] == 1:
        return Table(table.axes, np.broadcast_to(np.int8(1), table.values.shape))
    if child_of(conditional_if_sound(plain, table.axes[-1])) is not None:
        return plain
    if table.values.dtype == float:
        return Table(table.axes, table.values / table.values.sum(axis=-1, keepdims=True))
    rows = table.values.reshape(-1, table.values.shape[-1]).tolist()
    cells = (divide(cell, add_all(row)) for row in rows for cell in row)
    return table_of(table.axes, table.values.shape, cells)


_times, _plus = np.frompyfunc(times, 2, 1), np.frompyfunc(plus, 2, 1)


def sensitivities(network: Directed, above: Form, below: Form) -> tuple[Coefficient, list[Array]]:
    """Return the mean of `below`, and the derivatives of the mean of `above` divided by it.

    There is an array for each variable, in the shape of its table. If the mean is 0, there are
    none.
    """
    # The tables of the other variables sum to 1 whatever their entries are.
    relevant = sorted(network.ancestors([*above.used(), *below.used()]))
    families = [network.families[position] for position in relevant]
    (top, by_top), (bottom, by_bottom) = (_gradient(network, families, f) for f in (above, below))
    if not bottom:
        return bottom, []
    found = [np.zeros(table.values.shape, object) for table in network.families]
    ratio, inverse = divide(top, bottom), divide(1, bottom)
    for table, first, second in zip(families, by_top, by_bottom, strict=True):
        partial = _times(_plus(first, _times(second, _cell(-ratio))), _cell(inverse))
        size = table.values.shape[-1]
        rows = map(_covaried, table.values.reshape(-1, size).tolist(), partial.reshape(-1, size))
        found[table.axes[-1]] = np.array(list(rows), object).reshape(table.values.shape)
    return bottom, found


def _cell(value: Coefficient) -> Array:
    return np.fromiter([value], object)


def _covaried(entries: list[Coefficient], partials: Any) -> list[Coefficient]:
    """Return the derivative by each entry of a row, when the others give way in proportion.

    If the others are all 0, they give way equally.
    """
    if len(entries) == 1:
        return [0]
    shares, weighed = _others(entries), _others(list(map(times, entries, partials)))
    plain = _others(list(partials))
    means = (
        divide(total, share) if share else divide(equal_total, len(entries) - 1)
        for share, total, equal_total in zip(shares, weighed, plain, strict=True)
    )
    return [plus(own, -mean) for own, mean in zip(partials, means, strict=True)]


def _others(values: list[Coefficient]) -> list[Coefficient]:
    """Return for each value the sum of the others. To subtract it from the total could cancel."""
    before = accumulate(values[:-1], plus, initial=0)
    after = list(accumulate(values[:0:-1], plus, initial=0))
    return list(map(plus, before, reversed(after)))


def _gradient(
    network: Directed, families: Sequence[Table], function: Form
) -> tuple[Coefficient, list[Array]]:
    """Return the mean of a function, and its partial derivative by each cell of these tables."""
    total: Coefficient = 0
    found = [np.zeros(table.values.shape, object) for table in families]
    for value, own in as_nested(function).terms:
        tables = [*families, *own.tables, *(gate.as_table() for gate in own.gates)]
        *parts, whole = _derivatives(network, tables, families)
        total = plus(total, times(value, whole.values.item()))
        for place, (table, part) in enumerate(zip(families, parts, strict=True)):
            cells = part.spread(table.axes).astype(object)
            found[place] = _plus(found[place], _times(cells, _cell(value)))
    return total, found


def _derivatives(network: Directed, tables: list[Table], wanted: Sequence[Table]) -> list[Table]:
    """Return the derivative of the tables' total by each wanted one, and then that total."""
    axes = [table.axes for table in tables]
    tree = tree_within_budget(axes, factor_sizes(tables), network.scope, once=True)
    scopes = [*((table.axes, table) for table in wanted), ((), None)]

    def task(arithmetic: Arithmetic) -> list[Table]:
        return beliefs(tree, tables, scopes, arithmetic)

    return computed(task, tables)[0]
