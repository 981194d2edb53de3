"""Summing hidden variables out at once, wherever that leaves a term no larger."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from mlrpoly.algebra.nested.network import Term, build
from mlrpoly.algebra.nested.number_kinds import joined
from mlrpoly.algebra.nested.plans.junction import TooWide, tree_of_order
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.numbers.coefficients import times
from mlrpoly.base import limits

_SMALL_TABLE = 2**16
_PASSES = 64  # the work, in passes, that a small marginal as one table is worth


def settled(term: Term) -> Term:
    network = term[1]
    if not network.n_hidden:
        return term
    sizes, size = network.sizes, network.plan.size
    volume = math.prod(sizes[axis] for axis in network.visible)
    budget = min(_PASSES * size, max(size, limits.SIZE))
    if volume <= min(size, _SMALL_TABLE) and (whole := without_hidden(term, budget)):
        return whole if whole[1].plan.size <= size else term
    rank = {axis: place for place, axis in enumerate(network.plan.order)}

    def is_leaf(axis: int, others: set[int], tables: Sequence[Table]) -> bool:
        return len(tables) == 1 or all(rank[other] > rank[axis] for other in others)

    def is_link(axis: int, others: set[int], tables: Sequence[Table]) -> bool:
        cells = math.prod(sizes[other] for other in others)
        small = (
            cells <= sum(table.values.size for table in tables) and cells * sizes[axis] <= budget
        )
        return is_leaf(axis, others, tables) or (len(others) <= 2 and small)

    found = _summed(term, is_link)
    return found if found[1].plan.size <= size else _summed(term, is_leaf)


def without_hidden(term: Term, budget: int) -> Term | None:
    """With every hidden variable summed out, unless that takes more than `budget` cells."""
    network = term[1]
    order = sorted(network.plan.order, key=lambda axis: axis >= 0)
    with suppress(TooWide):
        if tree_of_order(order, [t.axes for t in network.tables], network.sizes).size <= budget:
            return _summed(term, lambda *_: True)
    return None


def _summed(term: Term, wanted: Callable[[int, set[int], Sequence[Table]], bool]) -> Term:
    coefficient, network = term
    tables = dict(enumerate(network.tables))
    holding: dict[int, set[int]] = defaultdict(set)
    for number, table in tables.items():
        for axis in table.axes:
            holding[axis].add(number)
    left = {axis: None for axis in network.plan.order if axis < 0}
    queue = list(left)
    for axis in queue:
        if axis not in left:
            continue
        own = [tables[number] for number in sorted(holding[axis])]
        others = {other for table in own for other in table.axes} - {axis}
        if own and not wanted(axis, others, own):
            continue
        del left[axis]
        if not own:  # the tables that held it were flat along it
            coefficient = times(coefficient, network.sizes[axis])
            continue
        table, scale = joined(own, sorted(others), [axis])
        coefficient, numbers = times(coefficient, scale), holding.pop(axis)
        for number in numbers:
            del tables[number]
        tables[number := min(numbers)] = table = _trimmed(table)
        for other in others:
            holding[other] -= numbers
            holding[other].update([number] * (other in table.axes))
            queue += [other] * (len(holding[other]) < 2)
    return build(coefficient, tables.values(), order=network.plan.order)


def _trimmed(table: Table) -> Table:
    """Without the axes along which it is constant, as a conditional table is once it is summed."""
    axes, values = list(table.axes), table.values
    for place in reversed(range(len(axes))):
        first = values.take([0], place)
        slack = None if values.dtype == object else 2.0**-50 * np.abs(first)  # the sum's rounding
        if (values == first if slack is None else np.abs(values - first) <= slack).all():
            values = first.squeeze(place)
            del axes[place]
    return Table(tuple(axes), values)
