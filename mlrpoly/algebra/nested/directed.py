"""The terms of a Bayesian network: one nested term with a conditional for each variable."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.numbers.coefficients import add_all, divide
from mlrpoly.errors import ArgumentError
from mlrpoly.networks.factors import child_of, conditional_if_sound, with_child
from mlrpoly.networks.network import build
from mlrpoly.networks.tables import Table, table_of

Parents: TypeAlias = Sequence[Sequence[int]]
"""For each position, the positions of its parents."""


class Directed(Nested):
    """Nested terms that know their graph. Every operation on them gives plain `Nested` terms."""

    __slots__ = ("families",)

    def __init__(self, scope: Scope, families: Sequence[Table]) -> None:
        """`families` has a table for each position, whose axes are its parents and then itself.

        Rows of floats that sum to 1 only roughly are divided by their sums.
        """
        self.families = list(map(_normalized, families))
        parents_first(scope, self.parents)
        varying = (table for table in self.families if table.values.shape[-1] > 1)
        super().__init__(scope, [build(1, (with_child(t, t.axes[-1]) for t in varying))])

    @classmethod
    def of(cls, terms: Nested, parents: Parents) -> Directed | None:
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
        return None if left else cls(scope, families)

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
