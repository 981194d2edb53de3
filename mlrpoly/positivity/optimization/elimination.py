"""Exact minimisation by eliminating one variable at a time, where the tables stay small."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, code_type
from mlrpoly.base.ordering import greedy_order, interaction_graph
from mlrpoly.positivity.optimization.objective import Assignment, Objective

_MOST_AXES = 30
_TABLE_CELLS = 2**23  # in one table, which keeps each step under about a second
_OBJECT_COST = 30  # how many times slower a table of Python integers is


class Bucket(NamedTuple):
    """A variable, and the sum of everything that still holds it when its turn comes."""

    positions: list[int]
    """The axes: first the variable, then its neighbours in the order of elimination."""
    table: Array


def find_order(objective: Objective, budget: int) -> list[int] | None:
    """An order of elimination that fills at most about `budget` cells, if a greedy one does."""
    if max(map(len, objective.terms), default=0) > _MOST_AXES:
        return None
    owners, sizes, deadline = objective.scope.owners, objective.scope.sizes, objective.deadline
    graph = interaction_graph([owners[literal] for literal in key] for key, _ in objective.items())
    unit = (
        1
        if objective.number_type is np.int64
        else _OBJECT_COST + max(weight.bit_length() for weight in objective.terms.values()) // 64
    )
    # Least degree is quick, and shows whether the slower least fill has a chance.
    order, cells, largest = greedy_order(graph, sizes, deadline, _MOST_AXES, by_fill=False)
    if max(2**16, budget // 8) < cells * unit < 32 * budget:
        by_fill = greedy_order(graph, sizes, deadline, _MOST_AXES, by_fill=True)
        order, cells, largest = min((order, cells, largest), by_fill, key=lambda found: found[1])
    return order if cells * unit <= budget and largest * unit <= _TABLE_CELLS else None


def buckets(objective: Objective, order: list[int]) -> Iterator[Bucket]:
    """The objective is a constant plus, for each bucket, its table less its minimum on axis 0."""
    scope, rank = objective.scope, {position: place for place, position in enumerate(order)}
    terms: dict[int, list[tuple[dict[int, int], int]]] = defaultdict(list)
    messages: dict[int, list[Bucket]] = defaultdict(list)
    for key, weight in objective.items():
        codes = dict(map(scope.locate, key))
        terms[min(codes, key=rank.__getitem__)].append((codes, weight))
    for position in order:
        own, received = terms.pop(position, []), messages.pop(position, [])
        held = {position}.union(*(codes for codes, _ in own), *(m.positions for m in received))
        axes = sorted(held, key=rank.__getitem__)
        table: Array = np.zeros([scope.sizes[axis] for axis in axes], objective.number_type)
        for codes, weight in own:
            objective.deadline.check()
            index: tuple[Any, ...] = tuple(codes.get(axis, slice(None)) for axis in axes)
            table[index] += weight
        for message in received:
            objective.deadline.check()
            table += message.table[
                tuple(slice(None) if a in message.positions else None for a in axes)
            ]
        yield Bucket(axes, table)
        if len(axes) > 1:
            messages[axes[1]].append(Bucket(axes[1:], table.min(axis=0)))


def eliminate(objective: Objective, order: list[int]) -> Assignment:
    """An assignment of least cost."""
    choices = [(axes, _best_codes(table)) for axes, table in buckets(objective, order)]
    codes: Assignment = {}
    for (position, *neighbours), best in reversed(choices):
        codes[position] = int(best[tuple(codes[neighbour] for neighbour in neighbours)])
    return codes


def _best_codes(table: Array) -> Array:
    if len(table) == 2:  # many times faster than argmin along the first axis
        return np.asarray(table[1] < table[0])
    return np.asarray(table.argmin(axis=0), code_type(len(table)))
