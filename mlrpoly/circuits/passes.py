"""Passes over a circuit without weights, in any semiring.

A semiring is given as two NumPy ufuncs, so the same code serves floats, logs, maxima, and arrays of
Python objects such as big integers and formulas. The leaves' values come with those of the
constants 1 and 0 after them.

The walks down a circuit are listed from the most valuable on, by Lawler's method. A walk takes one
edge of each sum and both sides of each product, and its value is the product of its leaves. One
pass with maxima gives the best walk below every node. Any other walk follows an earlier one up to
some sum, takes another edge there, and is best from then on. So each walk that is yielded offers
its deviations to a heap, and the best of those is the next walk.
"""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from mlrpoly.base.arrays import Array, Integers
from mlrpoly.circuits.circuit import PRODUCTS, Circuit, Layer

Goal = TypeVar("Goal")


class Operations(NamedTuple):
    multiply: Any
    add: Any


def _times(
    circuit: Circuit, values: Array, factors: Array, nodes: Integers, multiply: Any
) -> Array:
    """Multiply `factors` in place by the values of these nodes, if there are any."""
    if values.dtype != object:
        return multiply(factors, values[nodes], out=factors) if len(nodes) else factors
    needed = np.flatnonzero(nodes != circuit.one)  # a product of objects is worth avoiding
    factors[needed] = multiply(factors[needed], values[nodes[needed]])
    return factors


def evaluate(circuit: Circuit, leaves: Array, operations: Operations) -> Array:
    """Return the value of every node."""
    values = np.empty(circuit.starts[-1], leaves.dtype)
    values[: len(leaves)] = leaves
    for span, layer in circuit.spans():
        edges = _times(circuit, values, values[layer.left], layer.right, operations.multiply)
        is_sum = layer.kind != PRODUCTS
        values[span] = operations.add.reduceat(edges, layer.ends[:-1]) if is_sum else edges
    return values


def derivatives(circuit: Circuit, values: Array, operations: Operations) -> Array:
    """Return the derivative of the output by each leaf, given the value of every node."""
    found = values[[circuit.zero]].repeat(len(values))
    found[circuit.outputs[0]] = values[circuit.one]
    for span, layer in reversed(list(circuit.spans())):
        above = found[span] if layer.kind == PRODUCTS else found[span].repeat(np.diff(layer.ends))
        for own, other in ((layer.left, layer.right), (layer.right, layer.left)):
            if len(own):
                parts = _times(circuit, values, above.copy(), other, operations.multiply)
                operations.add.at(found, own, parts)
    return found[: circuit.one]


def edges_of(layer: Layer, node: int, one: int) -> list[tuple[int, int]]:
    """Return the two sides of each edge of a node, which counts from the layer's first."""
    span = slice(node, node + 1) if layer.kind == PRODUCTS else slice(*layer.ends[node : node + 2])
    left = layer.left[span].tolist()
    return list(zip(left, layer.right[span].tolist() or [one] * len(left), strict=True))


def walk_down(
    circuit: Circuit,
    goal: Goal,
    choose: Callable[[int, list[tuple[int, int]], Goal], Iterable[tuple[int, Goal]]],
) -> list[int]:
    """Return the leaves of one walk from the output, such as the one that reaches an optimum.

    `choose` is given a node, its edges and its goal. It returns both sides of one edge, each with
    a goal of its own.
    """
    leaves, stack = [], [(int(circuit.outputs[0]), goal)]
    while stack:
        node, goal = stack.pop()
        if node < circuit.one:
            leaves.append(node)
        elif node > circuit.zero:
            number = bisect_right(circuit.starts, node) - 1
            edges = edges_of(circuit.layers[number], node - circuit.starts[number], circuit.one)
            stack += choose(node, edges, goal)
    return leaves


_Edge: TypeAlias = tuple[int, int, int]
"""A node, and the two sides of one of its edges."""

_Linked: TypeAlias = "tuple[int, _Linked] | None"
"""A list of nodes as nested pairs, so that walks share what they have in common."""


def best_walks(
    circuit: Circuit, leaves: Array, multiply: Any, divide: Callable[[Any, Any], Any]
) -> Iterator[tuple[Any, list[int]]]:
    """Yield the value and the leaves of each walk whose value is not 0, best first.

    `leaves` are nonnegative numbers or their logs, as `evaluate` takes them. `multiply` is
    the ufunc that suits them, and `divide` its inverse.
    """
    best = evaluate(circuit, leaves, Operations(multiply, np.maximum))
    zero, root = best[circuit.zero], int(circuit.outputs[0])

    @cache
    def choices(node: int) -> list[tuple[Any, int, int]]:
        """Return the value and the two sides of each edge of a node, best first."""
        left, right = np.array(_edges(circuit, node)).T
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


def first_best_walk(
    circuit: Circuit, leaves: Array, multiply: Any, variables: Iterable[range], slack: float = 0
) -> list[int]:
    """Return a leaf for each variable: those of the best walk that comes first in their order.

    `variables` holds the leaves of each variable's states. The other arguments are as for
    `best_walks`, and an edge within `slack` of the best one ties with it.

    Only the edges that lie on some best walk are kept. Each variable in turn takes its first leaf
    that such an edge reads, and the edges that need its other leaves are removed. An edge is
    removed only once, so this takes linear time.
    """
    best = evaluate(circuit, leaves, Operations(multiply, np.maximum))
    root = int(circuit.outputs[0])
    below: dict[int, set[_Edge]] = defaultdict(set)
    above: dict[int, set[_Edge]] = defaultdict(set)
    waiting = [root]
    while waiting:
        if (node := waiting.pop()) <= circuit.zero or below[node]:
            continue
        for left, right in _edges(circuit, node):
            if multiply.reduce(best[[left, right]]) >= best[node] - slack:
                for edges in (below[node], above[left], above[right]):
                    edges.add((node, left, right))
                waiting += left, right

    def remove(doomed: list[_Edge]) -> None:
        """Remove edges, and then those of each node that has none left below it or above it."""
        while doomed:
            node, left, right = edge = doomed.pop()
            if edge not in below[node]:
                continue
            for edges in (below[node], above[left], above[right]):
                edges.discard(edge)
            doomed += () if below[node] else above[node]
            for side in (left, right):
                doomed += () if above[side] else below[side]

    chosen = []
    for states in variables:
        chosen.append(next(leaf for leaf in states if above[leaf] or leaf == root))
        remove([edge for leaf in states if leaf != chosen[-1] for edge in above[leaf]])
    return chosen


def _edges(circuit: Circuit, node: int) -> list[tuple[int, int]]:
    number = bisect_right(circuit.starts, node) - 1
    return edges_of(circuit.layers[number], node - circuit.starts[number], circuit.one)
