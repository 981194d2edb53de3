"""Greedy orders for variable elimination."""

from __future__ import annotations

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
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
