"""Improving an order of elimination, by simulated annealing on a contraction tree (Kalachev).

A contraction tree multiplies the tables two at a time, and sums an axis out as soon as all its
tables are in. A *rotation* turns a·(b·c) into b·(a·c), and changes the cost of just two products.
So a move takes a few operations on bit masks, where a greedy order must be found all over again.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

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
