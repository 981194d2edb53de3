"""The walks down a circuit, from the most valuable on, by Lawler's method.

A walk takes one edge of each sum and both sides of each product, and its value is the product of
its leaves. One pass with maxima gives the best walk below every node. Any other walk follows an
earlier one up to some sum, takes another edge there, and is best from then on. So each walk that is
yielded offers its deviations to a heap, and the best of those is the next walk.
"""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array
from mlrpoly.circuits import passes
from mlrpoly.circuits.circuit import Circuit

_Linked: TypeAlias = "tuple[int, _Linked] | None"
"""A list of nodes as nested pairs, so that walks share what they have in common."""


def best_walks(
    circuit: Circuit, leaves: Array, multiply: Any, divide: Callable[[Any, Any], Any]
) -> Iterator[tuple[Any, list[int]]]:
    """Yield the value and the leaves of each walk whose value is not 0, best first.

    `leaves` are nonnegative numbers or their logs, as `passes.evaluate` takes them. `multiply` is
    the ufunc that suits them, and `divide` its inverse.
    """
    best = passes.evaluate(circuit, leaves, passes.Operations(multiply, np.maximum))
    zero, root = best[circuit.zero], int(circuit.outputs[0])

    @cache
    def choices(node: int) -> list[tuple[Any, int, int]]:
        """Return the value and the two sides of each edge of a node, best first."""
        number = bisect_right(circuit.starts, node) - 1
        edges = passes.edges_of(circuit.layers[number], node - circuit.starts[number], circuit.one)
        left, right = np.array(edges).T
        found = zip(multiply(best[left], best[right]), left.tolist(), right.tolist(), strict=True)
        return sorted((edge for edge in found if edge[0] != zero), key=lambda edge: -edge[0])

    # An entry is a walk that has begun: its value at best, the nodes still to visit, and its
    # leaves.
    ages = count()
    heap: list[tuple[Any, int, _Linked, _Linked]] = [(-best[root], next(ages), (root, None), None)]
    while heap and best[root] != zero:
        negated, _, waiting, reached = heapq.heappop(heap)
        while waiting:
            node, waiting = waiting
            if node < circuit.one:
                reached = node, reached
            elif node > circuit.zero:
                (top, left, right), *others = choices(node)
                for value, *sides in others:
                    worth = multiply.reduce(np.array([-negated, divide(value, top)], best.dtype))
                    rest = sides[0], (sides[1], waiting)
                    heapq.heappush(heap, (-worth, next(ages), rest, reached))
                waiting = left, (right, waiting)
        yield -negated, list(_items(reached))


def _items(linked: _Linked) -> Iterator[int]:
    while linked:
        node, linked = linked
        yield node
