"""Orders for variable elimination: greedy ones, and better ones by simulated annealing.

The annealing works on a contraction tree (Kalachev). Such a tree multiplies the tables two at a
time, and sums an axis out as soon as all its tables are in. A *rotation* turns a·(b·c) into
b·(a·c), and changes the cost of just two products. So a move takes a few operations on bit masks,
where a greedy order must be found all over again.
"""

from __future__ import annotations

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from mlrpoly.base.deadline import Deadline

Graph: TypeAlias = dict[int, set[int]]
"""For each variable, the others with which it shares a table."""


class Order(NamedTuple):
    variables: list[int]
    cells: float
    """Of all the cliques; infinite if the search gave up, and then the order stops at the fault."""
    largest: int


def interaction_graph(groups: Iterable[Collection[int]]) -> Graph:
    graph: Graph = defaultdict(set)
    for group in groups:
        for variable in group:
            graph[variable].update(group)
    return {variable: around - {variable} for variable, around in graph.items()}


def greedy_order(
    original: Graph,
    sizes: Sequence[int] | Mapping[int, int],
    deadline: Deadline,
    most_axes: int,
    *,
    by_fill: bool,
    rng: random.Random | None = None,
) -> Order:
    """Min-degree, or min-fill. It gives up at a clique of more than `most_axes` variables.

    With `rng`, each fill-in edge is weighted by the states of its ends, and ties go at random.
    """
    graph = {variable: around.copy() for variable, around in original.items()}

    def score(variable: int) -> tuple[float, float, int]:
        around = graph[variable]
        if len(around) >= most_axes:
            return math.inf, len(around), variable
        if not by_fill:
            return 0, len(around), variable
        if rng is None:
            edges = sum(map(len, map(around.intersection, map(graph.__getitem__, around))))
            return len(around) * (len(around) - 1) - edges, len(around), variable
        fill = sum(sizes[n] * sizes[m] for n in around for m in around - graph[n] if m < n)
        return fill * (1 + rng.random() / 2), rng.random(), variable

    scores = {variable: score(variable) for variable in deadline.watch(graph)}
    heap = sorted(scores.values())
    order, cells, largest = [], 0, 0
    while heap:
        entry = heapq.heappop(heap)
        if scores.get(variable := entry[2]) != entry:
            continue
        deadline.check()
        del scores[variable]
        around = graph.pop(variable)
        order.append(variable)
        table = sizes[variable] * math.prod(map(sizes.__getitem__, around))
        if len(around) >= most_axes:
            return Order(order, math.inf, table)
        cells, largest = cells + table, max(largest, table)
        for neighbour in around:
            joined = graph[neighbour]
            joined |= around
            joined.difference_update((neighbour, variable))
        for neighbour in around:
            scores[neighbour] = score(neighbour)
            heapq.heappush(heap, scores[neighbour])
    return Order(order, cells, largest)


def breadth_first_order(graph: Graph) -> list[int]:
    """Outwards from a variable of least degree, in each connected part."""
    found: dict[int, None] = {}
    for start in sorted(graph, key=lambda variable: len(graph[variable])):
        queue = [start] * (start not in found)
        found[start] = None
        for variable in queue:
            fresh = sorted(other for other in graph[variable] if other not in found)
            found |= dict.fromkeys(fresh)
            queue += fresh
    return list(found)


# An axis has this many bits in a mask for each doubling of its states. So the count of a mask's
# bits is the logarithm of its table's cells.
_BITS_PER_DOUBLING = 4
_WARMEST, _COLDEST = 2.0, 20.0  # the inverse temperatures at the start and at the end
_ORDERS = 4  # that are offered in the course of one run


def annealed_orders(
    groups: Iterable[tuple[Sequence[int], Sequence[int]]],
    scopes: Sequence[tuple[int, ...]],
    sizes: Mapping[int, int],
    sweeps: int,
) -> Iterator[list[int]]:
    """Yield the orders of a few trees from the second half of one run. A sweep tries each node.

    `groups` is the junction tree to start from, children first: for each clique, the numbers of its
    tables in `scopes`, and those of its children.
    """
    tree, rng = _ContractionTree(groups, scopes, sizes), random.Random(0)
    for sweep in range(sweeps):
        tree.sweep(_WARMEST * (_COLDEST / _WARMEST) ** (sweep / sweeps), rng)
        left = sweeps - 1 - sweep
        if 2 * left < sweeps and left % max(1, sweeps // (2 * _ORDERS)) == 0:
            yield tree.order()


class _ContractionTree:
    """The first nodes are the tables, and each later one is the product of two others."""

    def __init__(
        self,
        groups: Iterable[tuple[Sequence[int], Sequence[int]]],
        scopes: Sequence[tuple[int, ...]],
        sizes: Mapping[int, int],
    ) -> None:
        self._owners: list[int] = []  # the axis of each bit
        self._masks = {}
        for axis, size in sizes.items():
            count = max(1, round(_BITS_PER_DOUBLING * math.log2(size)))
            self._masks[axis] = (2**count - 1) << len(self._owners)
            self._owners += [axis] * count
        self._n_tables = len(scopes)
        self._own = [sum(self._masks[axis] for axis in scope) for scope in scopes]
        self._children = [(0, 0)] * len(scopes)
        inside = self._own[:]  # for each node, the axes of all the tables below it
        tops: list[int] = []  # the node of each clique
        for tables, children in groups:
            top, *others = [tops[child] for child in children] + list(tables)
            for other in others:
                self._children.append((top, other))
                inside.append(inside[top] | inside[other])
                top = len(inside) - 1
            tops.append(top)
        # The axes of each node's table are those that it shares with the rest of the tree.
        self._axes = [0] * len(inside)
        for node in reversed(range(len(scopes), len(inside))):
            for own, other in (self._children[node], self._children[node][::-1]):
                self._axes[own] = inside[own] & (inside[other] | self._axes[node])

    def sweep(self, coldness: float, rng: random.Random) -> None:
        """Offer one rotation at each product, and accept it by the rule of Metropolis."""
        children, axes, first, draw = self._children, self._axes, self._n_tables, rng.random
        base = 2 ** (1 / _BITS_PER_DOUBLING)
        for node in range(first, len(axes)):
            choice = draw()
            outer, inner = children[node]
            if inner < first or (outer >= first and choice < 0.5):
                outer, inner = inner, outer
            if inner < first:
                continue
            moved, stays = children[inner] if choice % 0.5 < 0.25 else children[inner][::-1]
            joined = axes[outer] | axes[stays]
            kept = joined & (axes[moved] | axes[node])
            before = base ** (axes[moved] | axes[stays]).bit_count()
            before += base ** (axes[outer] | axes[inner]).bit_count()
            after = base ** joined.bit_count() + base ** (axes[moved] | kept).bit_count()
            if after <= before or draw() < (before / after) ** coldness:
                children[node], children[inner], axes[inner] = (moved, inner), (outer, stays), kept

    def order(self) -> list[int]:
        """Return the axes in the order in which the tree sums them out."""
        found, waiting = [], [len(self._axes) - 1]
        for node in waiting:
            if node < self._n_tables:
                held = self._own[node]
            else:
                waiting += self._children[node]
                held = self._axes[self._children[node][0]] | self._axes[self._children[node][1]]
            gone = held & ~self._axes[node]
            while gone:
                found.append(axis := self._owners[gone.bit_length() - 1])
                gone &= ~self._masks[axis]
        return found[::-1]
