"""Passes over a circuit without weights, in any semiring.

A semiring is given as two NumPy ufuncs, so the same code serves floats, logs, maxima, and arrays of
Python objects such as big integers and formulas. The leaves' values come with those of the
constants 1 and 0 after them.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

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
