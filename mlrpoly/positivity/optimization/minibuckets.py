"""Branch and bound under mini-bucket bounds (Dechter and Rish), on many nodes at once.

A bucket that is too wide to eliminate is cut into parts, each of which is minimised apart. That
gives a lower bound, and leaves the objective as that bound plus tables that are never negative.
The search sets the variables in reverse, and adds each table once its variables are all set.
All numbers are integers. On dense problems this bound is far tighter than the relaxation's.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np

from mlrpoly.base.arrays import Array
from mlrpoly.networks.ordering import greedy_order
from mlrpoly.networks.tables import Table
from mlrpoly.positivity.optimization.branching import Branching
from mlrpoly.positivity.optimization.objective import Objective

# Tuned with benchmarks/optima.py.
_MOST_BRANCHED_VARIABLES = 200
_CELLS = 2**16  # in one table
_NODES_PER_BATCH, _NODES_PER_TRY = 2048, 500_000

_Table = tuple[tuple[int, ...], Array]
"""Its axes, as rising places in the order of elimination, and its values."""


def applies(objective: Objective) -> bool:
    """Return whether the objective and each of its terms are small enough."""
    owners, volume = objective.scope.owners, objective.scope.volume
    volumes = (volume(map(owners.__getitem__, key)) for key in objective.terms)
    return len(objective.used) <= _MOST_BRANCHED_VARIABLES and max(volumes) <= 2**10


class MiniBuckets:
    """The scaled objective, written as `floor` plus the nonnegative tables in `rests`."""

    def __init__(self, start: Branching, cells: int = _CELLS) -> None:
        """Run mini-bucket elimination, joining tables only up to `cells` cells."""
        self._start, objective, scope = start, start.objective, start.objective.scope
        graph = objective.graph
        self.order = greedy_order(
            graph, scope.sizes, objective.deadline, len(graph) + 1, by_fill=True
        ).variables
        self.sizes = [scope.sizes[position] for position in self.order]
        self.floor = 0
        self.rests: list[list[_Table]] = []
        """For each variable, the nonnegative tables in which it comes first."""
        waiting = self._terms()
        for place in objective.deadline.watch(range(len(self.order))):
            parts = _matched(self._partition(waiting.pop(place, []), cells))
            self.rests.append([])
            for axes, values in parts:
                least = values.min(axis=0)
                self.rests[-1].append((axes, values - least))
                if len(axes) > 1:
                    waiting[axes[1]].append((axes[1:], least))
                else:
                    self.floor += int(least)

    def _terms(self) -> dict[int, list[_Table]]:
        """Return the relaxation's parts as tables, grouped by their first axis.

        Starting from these makes the bound at least as good as the relaxation's floor.
        """
        scope, waiting = self._start.objective.scope, defaultdict(list)
        rank = {position: place for place, position in enumerate(self.order)}
        for key, weight, costs in self._start.relaxation.parts(self._start.root.messages):
            located = zip(map(scope.locate, key), costs, strict=True)
            parts = sorted((rank[position], code, cost) for (position, code), cost in located)
            axes, codes, _ = zip(*parts, strict=True)
            values = np.zeros([self.sizes[axis] for axis in axes], np.int64)
            values[codes] = weight
            for number, (_, code, cost) in enumerate(parts):
                values.swapaxes(0, number)[code] += cost
            waiting[axes[0]].append((axes, values))
        return waiting

    def _partition(self, tables: list[_Table], cells: int) -> list[_Table]:
        """Add the tables up in groups of at most `cells` cells, and return the groups' sums.

        The largest tables go first, and each joins the group to which it adds the fewest axes.
        """
        groups: list[tuple[set[int], list[_Table]]] = []

        def volume(axes: set[int]) -> int:
            return math.prod(self.sizes[axis] for axis in axes)

        for table in sorted(tables, key=lambda table: -table[1].size):
            own = set(table[0])
            fitting = [group for group in groups if volume(group[0] | own) <= cells]
            if not fitting:
                groups.append((own, [table]))
                continue
            axes, members = min(fitting, key=lambda group: len(own - group[0]))
            axes |= own
            members.append(table)
        return [_sum(tuple(sorted(axes)), members[::-1]) for axes, members in groups]

    def search(self) -> Iterator[None]:
        """Do as `Branching.search`. If one try fails, split on a variable, and make new tables."""
        if self._finishes(_NODES_PER_TRY):
            return
        yield
        for part in self._start.parts():
            yield from MiniBuckets(part).search()

    def _finishes(self, nodes: int) -> bool:
        """Offer ever better assignments, and return whether the search ended within `nodes`.

        The search is depth first on batches of nodes. A batch holds the place of its next variable,
        the (nodes, variables) codes so far, and each node's excess over the floor. The codes are
        floats, so that one BLAS product with the strides finds the cells of all tables.
        """
        count = len(self.order)
        strides = [np.zeros((count, len(rests)), np.float32) for rests in self.rests]
        for steps, rests in zip(strides, self.rests, strict=True):
            for column, (axes, values) in enumerate(rests):
                steps[list(axes[1:]), column] = [
                    math.prod(values.shape[n + 1 :]) for n in range(1, len(axes))
                ]
        stack = [(count - 1, np.zeros((1, count), np.float32), np.zeros(1, np.int64))]
        while stack and nodes > 0:
            self._start.objective.deadline.check()
            place, codes, excess = stack.pop()
            nodes -= len(excess) + _NODES_PER_BATCH // 8
            cells = (codes @ strides[place]).T.astype(np.intp)
            children = np.repeat(excess[None], self.sizes[place], axis=0)
            for (_, values), where in zip(self.rests[place], cells, strict=True):
                children += values.reshape(len(values), -1).take(where, axis=1)
            states, parents = np.nonzero(children <= self._slack())
            excess = children[states, parents]
            ranked = np.argsort(excess, kind="stable")
            for start in reversed(range(0, len(ranked), _NODES_PER_BATCH)):
                chosen = ranked[start : start + _NODES_PER_BATCH]
                rows = codes[parents[chosen]]
                rows[:, place] = states[chosen]
                if place:
                    stack.append((place - 1, rows, excess[chosen]))
                    continue
                for row, own in zip(rows, excess[chosen], strict=True):
                    if own <= self._slack():
                        self._start.offer(dict(zip(self.order, map(int, row), strict=True)))
        return not stack

    def _slack(self) -> int:
        return int(self._start.limit()) - self.floor


def _sum(axes: tuple[int, ...], tables: list[_Table]) -> _Table:
    return axes, reduce(np.add, (Table(*table).spread(axes) for table in tables))


def _matched(parts: list[_Table]) -> list[_Table]:
    """Return tables with the same sum, whose minima agree on the axes that they all share.

    This is moment matching, which tightens the bound.
    """
    if len(parts) < 2:
        return parts
    shared = tuple(sorted(set.intersection(*(set(axes) for axes, _ in parts))))
    minima = [
        values.min(axis=tuple(n for n, axis in enumerate(axes) if axis not in shared))
        for axes, values in parts
    ]
    total = reduce(np.add, minima)
    return [
        (axes, values + Table(shared, (total + number) // len(parts) - own).spread(axes))
        for number, ((axes, values), own) in enumerate(zip(parts, minima, strict=True))
    ]
