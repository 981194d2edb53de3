"""Exact minimization of an objective by bucket elimination, where the tables stay small.

This is variable elimination in the semiring of sums and minima, on integers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, code_type
from mlrpoly.networks.ordering import greedy_order
from mlrpoly.networks.plans.elimination import (
    TraceableSemiring,
    eliminate_and_trace,
    elimination_steps,
)
from mlrpoly.networks.plans.junction import Clique, tree_of_order
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective

_MOST_BUCKET_AXES = 30
_MOST_BUCKET_CELLS = 2**23  # in one table, which keeps each step under about a second
_OBJECT_COST = 30  # how many times slower a table of Python integers is


class Bucket(NamedTuple):
    """A variable, and the sum of everything that still holds it when its turn comes."""

    positions: list[int]
    """The axes: first the variable, then its neighbours in the order of elimination."""
    table: Array


def find_order(objective: Objective, budget: int) -> list[int] | None:
    """Return a greedy elimination order that fills at most about `budget` cells, or None.

    Cells count for more if the weights need Python's integers, which are slower.
    """
    if max(map(len, objective.terms), default=0) > _MOST_BUCKET_AXES:
        return None
    graph, sizes, deadline = objective.graph, objective.scope.sizes, objective.deadline
    unit = 1  # the cost of one cell
    if objective.number_type is not np.int64:
        most_bits = max(weight.bit_length() for weight in objective.terms.values())
        unit = _OBJECT_COST + most_bits // 64
    axes = min(_MOST_BUCKET_AXES, budget.bit_length() + 1)
    # Least degree is quick, and shows whether the slower least fill has a chance.
    order, cells, largest = greedy_order(graph, sizes, deadline, axes, by_fill=False)
    if max(2**23, budget // 8) < cells * unit < 32 * budget:
        by_fill = greedy_order(graph, sizes, deadline, axes, by_fill=True)
        order, cells, largest = min((order, cells, largest), by_fill, key=lambda found: found[1])
    return order if cells * unit <= budget and largest * unit <= _MOST_BUCKET_CELLS else None


class _Weight(NamedTuple):
    """A monomial of the objective: a weight in the cells where these axes have these codes."""

    axes: tuple[int, ...]
    codes: Assignment
    weight: int


class _Message(NamedTuple):
    axes: tuple[int, ...]
    least: Array
    bucket: Bucket


class _MinSum(TraceableSemiring[Any]):
    """Adds monomials and messages into one table, and minimizes over the clique's one variable."""

    def __init__(self, objective: Objective, order: list[int]) -> None:
        self._objective, scope = objective, objective.scope
        self._rank = {position: place for place, position in enumerate(order)}
        self.weights = []
        for key, weight in objective.items():
            codes = dict(map(scope.locate, key))
            self.weights.append(_Weight(tuple(codes), codes, weight))
        sizes = {position: scope.sizes[position] for position in order}
        self.tree = tree_of_order(order, [w.axes for w in self.weights], sizes, merge=False)

    def message(self, clique: Clique, operands: list[_Weight | _Message]) -> _Message:
        """Return the minimum over the first axis of the clique's bucket, and the bucket."""
        objective, axes = self._objective, sorted(clique.axes, key=self._rank.__getitem__)
        table: Array = np.zeros([objective.scope.sizes[a] for a in axes], objective.number_type)
        for operand in operands if axes else ():
            objective.deadline.check()
            if isinstance(operand, _Weight):
                index: tuple[Any, ...] = tuple(operand.codes.get(a, slice(None)) for a in axes)
                table[index] += operand.weight
            else:
                table += operand.least[
                    tuple(slice(None) if a in operand.axes else None for a in axes)
                ]
        return _Message(tuple(axes[1:]), table.min(axis=0) if axes else table, Bucket(axes, table))

    def record(self, operands: list[Any], message: _Message) -> Bucket | None:
        """Keep the variable's best state for each assignment of its neighbours."""
        axes, table = message.bucket
        return Bucket(axes, _best_codes(table)) if axes else None

    def choose(
        self, clique: Clique, record: Bucket | None, codes: Assignment, goal: None
    ) -> list[None]:
        if record is not None:
            position, *neighbours = record.positions
            codes[position] = int(record.table[tuple(codes[other] for other in neighbours)])
        return []


def buckets(objective: Objective, order: list[int]) -> Iterator[Bucket]:
    """Yield the buckets. The objective is a constant plus each table less its minimum on axis 0."""
    semiring = _MinSum(objective, order)
    steps = elimination_steps(semiring.tree, semiring.weights, semiring)
    return (step.message.bucket for step in steps if step.clique.axes)


def eliminate(objective: Objective, order: list[int]) -> Assignment:
    """Return an assignment of least cost."""
    semiring = _MinSum(objective, order)
    return eliminate_and_trace(semiring.tree, semiring.weights, semiring, {})[1]


def _best_codes(table: Array) -> Array:
    if len(table) == 2:  # many times faster than argmin along the first axis
        return np.asarray(table[1] < table[0])
    return np.asarray(table.argmin(axis=0), code_type(len(table)))
