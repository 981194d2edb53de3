"""The circuit class: a graph of sums and products, stored and built a layer at a time.

Nodes are numbered. The leaves come first, then the constants 1 and 0, and then the nodes of each
layer. A leaf is usually the indicator of one state of a variable, and a node's *variables* are
those of the leaves below it. A circuit that stands for a polynomial has these invariants, which
`Circuit.check` verifies:

1. **Ordered.** A layer reads only the leaves, the constants and earlier layers. So a pass can
   compute a whole layer with a few operations on arrays.
2. **Decomposable.** The two sides of a product have no variable in common. So setting all the
   leaves of a variable to 1 sums that variable out, and the derivative by a leaf is a marginal.
3. **Smooth.** All the edges of a sum have the same variables. So a walk from the output that
   takes one edge of each sum, and both sides of each product, meets each variable exactly once.

A circuit that serves as a *plan*, which is the way to sum one nested term, has no weights: all
their logs are 0, and the numbers of its term are further leaves. So `passes.py` can evaluate it in
any kind of number. The compiled evaluator's circuit has floats for weights, and `program.py` and
`kernels.py` run it on many rows at once.

The last four kinds of layer occur only in the compiled evaluator. A circuit that is only evaluated,
such as those that `gradient.py` and `lookups.py` make, need only be ordered.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers

PRODUCTS, SUMS, SUMS_OF_PRODUCTS, MATRIX, BLOCKS, RESCALE, LEAVES, LOOKUP = range(8)

NARROWEST = 1e-40
"""A RESCALE layer flags a row in which a value lies between 0 and this share of the largest."""

RESCALE_BELOW, LEAST_SAFE_LOG = -190, -600
"""Nodes are rescaled once the log of their least value may be below the first number.

Two such arrays and a weight should then stay above the second, which leaves room for the backward
pass to start from `NARROWEST`.
"""


class PatternTable(NamedTuple):
    """Some variables, and the values of some nodes for each pattern of evidence on them.

    A row's pattern is Σ strides·(code + 1), so that a missing cell is the digit 0.
    """

    positions: tuple[int, ...]
    strides: tuple[int, ...] = (1,)
    values: Floats = np.empty((0, 0))
    """(nodes, patterns). A LEAVES layer has none."""


class Layer(NamedTuple):
    """Nodes of one kind, which are computed together. A term of a sum is called an edge.

    `left` and `right` hold the numbers of nodes, and the weights are stored as their logs.

    | Kind | Node o is |
    |---|---|
    | PRODUCTS | left[o]·right[o] |
    | SUMS | Σ weights[c]·left[c], for c from ends[o] to ends[o + 1] |
    | SUMS_OF_PRODUCTS | the same, times right[c] |
    | MATRIX | Σ weights[o, c]·left[c] |
    | BLOCKS | Σ weights[g, k, c]·left[g, c], times any right[g, c], where o counts through g, k |
    | RESCALE | left[o] over the largest of `left`. Two nodes follow: that scale, and a flag. |
    | LEAVES | 1 if the row has state o or a missing cell in the variable of `patterns`, else 0 |
    | LOOKUP | patterns.values[o, the row's pattern] |

    The flag warns of underflow. It is above 0 if some value is above 0 and below `NARROWEST`.
    A layer with a `shape` is never pruned in part, so NumPy can read its inputs as an array of that
    shape, without a copy.
    """

    kind: int
    size: int
    left: Integers
    right: Integers = np.empty(0, np.int32)
    log_weights: Floats = np.empty(0)
    ends: Integers = np.empty(0, np.int32)
    shape: tuple[int, ...] = ()
    patterns: PatternTable | None = None

    def work(self) -> int:
        """Return about how many multiplications the layer takes for one row."""
        return max(self.size, self.log_weights.size + len(self.right))

    def as_sums(self) -> Layer:
        """Return a BLOCKS layer as SUMS, and any other layer as it is."""
        if self.kind != BLOCKS:
            return self
        shape = self.log_weights.shape
        left, right = (
            np.broadcast_to(side.reshape(shape[0], 1, -1), shape).ravel() if len(side) else side
            for side in (self.left, self.right)
        )
        ends = np.arange(self.size + 1, dtype=np.int32) * shape[2]
        kind = SUMS_OF_PRODUCTS if len(right) else SUMS
        return Layer(kind, self.size, left, right, self.log_weights.ravel(), ends)

    def renumbered(self, numbers: Integers) -> Layer:
        return self._replace(left=numbers[self.left], right=numbers[self.right])

    def first_edges(self) -> Integers:
        """Return for each node the place of its first edge in `left` and `right`."""
        if self.kind == MATRIX:
            return np.zeros(self.size, np.intp)
        if (
            self.kind == RESCALE
        ):  # No walk reaches its last two nodes, so any edge will do for them.
            return np.arange(self.size).clip(max=self.size - 3)
        return np.arange(self.size) if self.kind == PRODUCTS else self.ends[:-1]

    def only(self, kept: Array) -> Layer:
        """Return the layer with only the nodes that a Boolean array marks."""
        if (size := int(np.count_nonzero(kept))) == self.size:
            return self
        if self.kind == PRODUCTS:
            return Layer(PRODUCTS, size, self.left[kept], self.right[kept])
        if self.kind == MATRIX:
            return self._replace(size=size, log_weights=self.log_weights[kept])
        counts = np.diff(self.ends)
        cells = kept.repeat(counts)
        right = self.right[cells] if len(self.right) else self.right
        weights = self.log_weights[cells]
        return Layer(self.kind, size, self.left[cells], right, weights, _ends(counts[kept]))


def _ends(counts: Integers) -> Integers:
    return np.concatenate([[0], counts.cumsum()]).astype(np.int32)


class Circuit:
    """A circuit, which grows as `products`, `sums` and `matrix` add layers to it.

    Those methods take and return arrays of the numbers of nodes. They add no node where an existing
    one will do, as for a product with 1. `pruned` ends the building, and sets the outputs.
    """

    def __init__(self, n_leaves: int) -> None:
        self.one, self.zero = n_leaves, n_leaves + 1
        self.layers: list[Layer] = []
        self.starts = [n_leaves + 2]
        """The first node of each layer, and then the count of nodes."""
        self.outputs: Integers = np.empty(0, np.int32)

    def copy(self) -> Circuit:
        made = Circuit(self.one)
        made.layers, made.starts, made.outputs = self.layers[:], self.starts[:], self.outputs
        return made

    def spans(self) -> Iterator[tuple[slice, Layer]]:
        """Yield each layer, after the slice of the numbers of its nodes."""
        return zip(map(slice, self.starts, self.starts[1:]), self.layers, strict=True)

    def add(self, layer: Layer) -> Integers:
        """Append a layer as it is, and return its nodes."""
        self.layers.append(layer)
        self.starts.append(self.starts[-1] + layer.size)
        return np.arange(*self.starts[-2:], dtype=np.int32)

    def pair_keys(self, left: Integers, right: Integers) -> Integers:
        """Return a number for each pair of nodes, which is the same in either order."""
        return np.asarray(np.maximum(left, right).astype(np.int64) << 32 | np.minimum(left, right))

    def products(self, left: Integers, right: Integers) -> Integers:
        """Return the products of two arrays of nodes that broadcast. Equal pairs share a node."""
        nodes = np.where(left == self.one, right, left)
        nodes[(left == self.zero) | (right == self.zero)] = self.zero
        if (needed := (left != self.one) & (right != self.one) & (nodes != self.zero)).any():
            keys, places = np.unique(self.pair_keys(left, right)[needed], return_inverse=True)
            sides = (keys >> 32).astype(np.int32), (keys & 2**32 - 1).astype(np.int32)
            nodes[needed] = self.add(Layer(PRODUCTS, len(keys), *sides))[places]
        return nodes

    def matrix(self, log_weights: Floats, inputs: Integers) -> Integers:
        """Return a weighted sum of the same inputs for each row of (sums, inputs) log weights."""
        return self.add(Layer(MATRIX, len(log_weights), inputs, log_weights=log_weights))

    def blocks(self, log_weights: Floats, *sides: Integers) -> Integers:
        """Return the (groups, sums) nodes for (groups, sums, inputs) weights.

        The inputs are one array of nodes, or the products of two that broadcast. Their first axes
        count the groups.
        """
        left, *right = np.broadcast_arrays(*map(np.atleast_1d, sides))
        size = log_weights.shape[0] * log_weights.shape[1]
        layer = Layer(BLOCKS, size, left.ravel(), log_weights=log_weights, shape=left.shape)
        layer = layer._replace(right=right[0].ravel()) if right else layer
        return self.add(layer).reshape(log_weights.shape[:2])

    def all_products(self, left: Integers, right: Integers) -> Integers:
        """Do as `products` does, but with a new node for every pair, in the order of the array."""
        left, right = np.broadcast_arrays(left, right)
        layer = Layer(PRODUCTS, left.size, left.ravel(), right.ravel(), shape=left.shape or (1,))
        return self.add(layer).reshape(left.shape)

    def rescaled(self, nodes: Integers) -> Integers:
        """Return these nodes, each divided in every row by the largest of them."""
        layer = Layer(RESCALE, nodes.size + 2, nodes.ravel(), shape=(nodes.size,))
        return self.add(layer)[:-2].reshape(nodes.shape)

    def scales_and_flags(self) -> tuple[Integers, Integers]:
        """Return the two last nodes of each RESCALE layer."""
        stops = np.array([s.stop for s, layer in self.spans() if layer.kind == RESCALE], np.int32)
        return stops - 2, stops - 1

    def sums(
        self, counts: Integers, log_weights: Floats, left: Integers, right: Integers
    ) -> Integers:
        """Return a node for each count, which adds up that many of the edges, in their order.

        Edge e is exp(log_weights[e])·left[e]·right[e]. A sum of no edges is the constant 0.
        """
        nodes, ends = np.full(len(counts), self.zero, np.int32), _ends(counts)
        lone = np.flatnonzero(counts == 1)
        if len(lone := lone[log_weights[ends[lone]] == 0]):
            nodes[lone] = self.products(left[ends[lone]], right[ends[lone]])
        needed = counts > 0
        needed[lone] = False
        if needed.any():
            layer = Layer(SUMS_OF_PRODUCTS, len(counts), left, right, log_weights, ends)
            layer = layer.only(needed)
            if (layer.right == self.one).all():
                layer = layer._replace(kind=SUMS, right=layer.right[:0].copy())
            nodes[needed] = self.add(layer)
        return nodes

    def include(self, other: Circuit, leaves: Integers, logs: Floats | None = None) -> Integers:
        """Copy in a circuit without weights, with these nodes as leaves, and return its outputs.

        Given the `logs` of the values of all its nodes, the sums get weights that make each copy
        equal to its original divided by that value. The leaves must be scaled so too.
        """
        made = np.empty(other.starts[-1], np.int32)
        made[: other.starts[0]] = *leaves, self.one, self.zero
        for span, layer in other.spans():
            right = layer.right if len(layer.right) else np.full_like(layer.left, other.one)
            sides = made[layer.left], made[right]
            if layer.kind == PRODUCTS:
                made[span] = self.products(*sides)
                continue
            weights = np.zeros(len(right))
            if logs is not None:
                weights = logs[layer.left] + logs[right] - logs[span].repeat(np.diff(layer.ends))
            kept = (sides[0] != self.zero) & (sides[1] != self.zero)
            counts = np.add.reduceat(kept, layer.ends[:-1], dtype=np.intp)
            made[span] = self.sums(counts, weights[kept], sides[0][kept], sides[1][kept])
        return made[other.outputs]

    def check(self, owners: Integers) -> None:
        """Raise an AssertionError that names the first invariant that is broken.

        `owners` gives the variable of each of the first leaves. Any further leaves have none.
        """
        variables = np.zeros(self.starts[-1], object)  # for each node, a bit for each variable
        variables[: len(owners)] = [1 << owner for owner in owners.tolist()]
        for span, layer in self.spans():
            if max(layer.left.max(), layer.right.max(initial=0)) >= span.start:
                raise AssertionError("The circuit is not ordered.")
            edges = variables[layer.left]
            if len(layer.right):
                if (edges & variables[layer.right]).any():
                    raise AssertionError("The circuit is not decomposable.")
                edges = edges | variables[layer.right]
            variables[span] = edges[layer.first_edges()]
            expected = variables[span][:1] if layer.kind == MATRIX else variables[span]
            if (
                edges != (expected.repeat(np.diff(layer.ends)) if len(layer.ends) else expected)
            ).any():
                raise AssertionError("The circuit is not smooth.")

    def log_least(self) -> float:
        """Return a bound below the log of every value but 0, when each leaf is 0 or 1."""
        least = np.zeros(self.starts[-1])
        for span, given in self.spans():
            layer = given.as_sums()
            cells = least[layer.left] + (least[layer.right] if len(layer.right) else 0)
            if layer.kind == PRODUCTS:
                least[span] = cells
                continue
            cells = np.where(layer.log_weights > -np.inf, cells + layer.log_weights, 0)
            is_matrix = layer.kind == MATRIX
            least[span] = (
                cells.min(axis=1) if is_matrix else np.minimum.reduceat(cells, layer.ends[:-1])
            )
        return float(least.min())

    def tempered(self, power: float) -> Circuit:
        """Return the same circuit with each weight raised to a power."""
        made = self.copy()
        made.layers = [la._replace(log_weights=la.log_weights * power) for la in self.layers]
        return made

    def pruned(self, outputs: Integers) -> Circuit:
        """Return a new circuit with these outputs, and with only the nodes that they need."""
        used = np.zeros(self.starts[-1], bool)
        used[: self.starts[0]] = used[outputs] = True
        kept = []
        for span, layer in reversed(list(self.spans())):
            if used[span].any():
                used[span] |= bool(layer.shape)
                kept.append(layer := layer.only(used[span]))
                used[layer.left] = used[layer.right] = True
        made, numbers = Circuit(self.one), (used.cumsum() - 1).astype(np.int32)
        nothing_moved = numbers[-1] == len(used) - 1
        while kept:
            layer = kept.pop()
            made.add(layer if nothing_moved else layer.renumbered(numbers))
        made.outputs = numbers[outputs]
        return made

    def slots(self, *, reuse: bool) -> tuple[Integers, int]:
        """Return the slot in which a pass keeps each node's value, and the number of slots.

        With `reuse`, a layer takes the slots of one that is no longer read, so that the values stay
        in the processor's cache. Blocks of slots are handed out in sizes that are powers of 2.
        """
        slots = np.arange(self.starts[-1], dtype=np.int32)
        if not reuse or not self.layers:
            return slots, len(slots)
        last = np.zeros(len(slots), np.int32)
        for number, layer in enumerate(self.layers):
            last[layer.left] = last[layer.right] = number
        last[self.outputs] = len(self.layers)
        last_reads = np.maximum.reduceat(last, self.starts[:-1]).tolist()
        free: dict[int, list[int]] = defaultdict(list)
        ending: dict[int, list[tuple[int, int]]] = defaultdict(list)
        count = self.starts[0]
        for number, (span, layer) in enumerate(self.spans()):
            # The kernel of a lookup writes four nodes at a time.
            room = max(1 << (layer.size - 1).bit_length(), 4 if layer.kind == LOOKUP else 1)
            start = free[room].pop() if free[room] else count
            count = max(count, start + room)
            slots[span] += start - span.start
            ending[last_reads[number]].append((room, start))
            for room, start in ending.pop(number, ()):
                free[room].append(start)
        return slots, count
