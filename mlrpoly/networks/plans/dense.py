"""Plans that run along a junction tree, on dense arrays.

They suit narrow networks and full tables.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.networks.number_kinds import Arithmetic
from mlrpoly.networks.plans import dense_bounds
from mlrpoly.networks.plans.elimination import ArraySemiring, eliminate, elimination_steps
from mlrpoly.networks.plans.junction import Clique, JunctionTree
from mlrpoly.networks.plans.plan import Bound, Plan
from mlrpoly.networks.semiring import Semiring, Value
from mlrpoly.networks.tables import Axes, Factor, Gate, Table, cell_places, sizes_of


class DensePlan(Plan):
    def __init__(self, tree: JunctionTree, factors: Sequence[Factor]) -> None:
        self.tree, self._factors, self.size = tree, factors, tree.size

    @cached_property
    def tables(self) -> list[Table]:
        """All the factors, with each gate written out as a table of 0 and 1."""
        return [f.as_table() if isinstance(f, Gate) else f for f in self._factors]

    def total(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> Table:
        return eliminate(self.tree, [*self.tables, *weights.values()], arithmetic)

    def gradient(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> list[Table]:
        scopes = [((axis,), weights.get(axis)) for axis in self.tree.order if axis >= 0]
        return beliefs(self.tree, [*self.tables, *weights.values()], scopes, arithmetic)

    def fold(self, semiring: Semiring[Value]) -> Value:
        root = eliminate(self.tree, self.tables, _CellByCell(semiring, sizes_of(self.tables)))
        value: Value = root.values[0]
        return value

    def exact_bound(self, scale: Coefficient, summed: set[int], deadline: Deadline) -> Bound:
        return dense_bounds.exact_bound(self.tree, self._factors, scale, summed, deadline)

    def log_bound(self, scale: Coefficient, summed: set[int], deadline: Deadline) -> Bound:
        return dense_bounds.log_bound(self.tree, self.tables, scale, summed, deadline)


def beliefs(
    tree: JunctionTree,
    tables: Sequence[Table],
    scopes: Iterable[tuple[Axes, Table | None]],
    arithmetic: Arithmetic,
) -> list[Table]:
    """Return in turn the total for each cell of each of `scopes` that lies within a clique.

    This is the algorithm of Shenoy and Shafer: one pass up the tree and one down, with no division.
    A scope may come with one of the tables on its axes. That is then left out, so that the result
    is the derivative by it.
    """
    steps, found = list(elimination_steps(tree, tables, arithmetic)), {}
    wanted = defaultdict(list)
    for place, (axes, left_out) in enumerate(scopes):
        wanted[tree.home(axes)].append((place, axes, left_out))
    from_parent: dict[int, list[Table]] = {len(steps) - 1: []}

    def onto(operands: list[Table], axes: Iterable[int] | None = None) -> Table:
        held = sizes_of(operands)
        kept = list(held) if axes is None else [axis for axis in axes if axis in held]
        return arithmetic.join(operands, kept, [axis for axis in held if axis not in kept])

    def hand_down(context: list[Table], children: tuple[int, ...]) -> None:
        """Give each child the product of the others' messages. Halving shares most of the work."""
        if len(children) == 1:
            from_parent[children[0]] = [onto(context, steps[children[0]].clique.separator)]
        elif children:
            halves = children[: len(children) // 2], children[len(children) // 2 :]
            for own, other in (halves, halves[::-1]):
                hand_down([*context, onto([steps[child].message for child in other])], own)

    for number, (clique, operands, _) in reversed(list(enumerate(steps))):
        above = from_parent.pop(number)
        hand_down([*above, *operands[: len(operands) - len(clique.children)]], clique.children)
        for place, axes, left_out in wanted[number]:
            if set(axes) <= set(clique.axes):
                rest = [*above, *(table for table in operands if table is not left_out)]
                if left_out is not None:  # ones in its place, so that the result has all its axes
                    rest.append(Table(axes, np.ones(left_out.values.shape, np.int8)))
                found[place] = onto(rest, axes)
    return [found[place] for place in sorted(found)]


class _Values(NamedTuple):
    axes: Axes
    values: list[Any]
    """A value of the semiring for each cell, with the last axis changing fastest."""


class _CellByCell(ArraySemiring[Any]):
    """Calls a semiring of single values for each cell of a clique at which no table is 0.

    A visible variable's indicators join the clique that eliminates it.
    """

    def __init__(self, semiring: Semiring[Any], sizes: Mapping[int, int]) -> None:
        self._semiring, self._sizes = semiring, sizes

    def message(self, clique: Clique, operands: list[Table | _Values]) -> _Values:
        """Return the semiring's sum for each cell of the separator."""
        semiring, sizes, axes = self._semiring, self._sizes, clique.axes
        alive, factors = np.ones([sizes[axis] for axis in axes], bool), []
        for operand in operands:
            if isinstance(operand, _Values):
                factors.append(operand)
                continue
            alive &= operand.spread(axes) != 0
            if not operand.is_mask:
                factors.append(_Values(operand.axes, list(map(semiring.number, operand.cells()))))
        for axis in (axis for axis in clique.eliminated if axis >= 0):
            indicators = [semiring.indicator(axis, code) for code in range(sizes[axis])]
            factors.append(_Values((axis,), indicators))
        cells = np.flatnonzero(alive)
        columns = [
            map(values.__getitem__, cell_places(own, axes, sizes)[cells].tolist())
            for own, values in factors
        ]
        products = map(semiring.product, zip(*columns, strict=True) if columns else repeat(()))
        width = math.prod(sizes[axis] for axis in clique.eliminated)
        counts = alive.reshape(-1, width).sum(axis=1).tolist()
        sums = [semiring.sum([next(products) for _ in range(count)]) for count in counts]
        return _Values(clique.separator, sums)
