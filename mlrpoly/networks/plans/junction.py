"""Junction trees: the order in which a term's variables are eliminated, and what that costs.

Eliminating a variable joins all the tables that hold it into one *clique*, and leaves a message
over the clique's other variables. The work of a pass is the number of cells in all cliques, and
depends greatly on the order. Finding the best order is NP-hard, so several greedy ones are tried.
Nothing here allocates a table.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mlrpoly.base.deadline import NEVER
from mlrpoly.networks.ordering import (
    annealed_orders,
    breadth_first_order,
    greedy_order,
    interaction_graph,
)

_MOST_AXES = 64  # NumPy's own limit
# Skip min-fill if the best tree so far exceeds max_size by more than this factor. Reordering has
# never recovered that much.
_HOPELESS = 2**14
# One more try of min-fill takes about as long as a pass over this many cells for each variable.
# benchmarks/circuits.py shows the sizes that result.
_CELLS_PER_TRY, _MOST_TRIES = 20, 24
# The same for a single pass, which also suits the moves of annealing. Tuned with
# benchmarks/first_answers.py.
_CELLS_PER_ONLY_TRY, _MOST_ONLY_TRIES = 2000, 2
_CELLS_PER_MOVE, _MOST_MOVES, _FEWEST_SWEEPS = 150, 4_000_000, 30


class Clique(NamedTuple):
    """One step: multiply some tables and the children's messages, and sum some axes out."""

    separator: tuple[int, ...]
    """The axes of its message."""
    eliminated: tuple[int, ...]
    tables: tuple[int, ...]
    children: tuple[int, ...]

    @property
    def axes(self) -> tuple[int, ...]:
        return self.separator + self.eliminated


@dataclass(frozen=True)
class JunctionTree:
    order: tuple[int, ...]
    """The axes, in the order in which they are eliminated."""
    cliques: list[Clique]
    """Children first. The last has no axes, and joins the connected parts."""
    size: int
    """The cells of the cliques."""

    @cached_property
    def _eliminators(self) -> dict[int, int]:
        return {axis: n for n, clique in enumerate(self.cliques) for axis in clique.eliminated}

    def home(self, axes: Iterable[int]) -> int:
        """Return the first clique that eliminates one of these axes, or else the root."""
        root = len(self.cliques) - 1
        return min((self._eliminators.get(axis, root) for axis in axes), default=root)

    def widest(self, sizes: Mapping[int, int]) -> tuple[int, ...]:
        """Return the axes of the clique with the most cells."""
        clique = max(self.cliques, key=lambda c: math.prod(sizes[axis] for axis in c.axes))
        return tuple(sorted(clique.axes))

    def tree_order(self) -> Iterator[int]:
        """Yield the tables depth first, so that a chain of gates through them adds little width."""
        stack = [self.cliques[-1]]
        while stack:
            clique = stack.pop()
            yield from clique.tables
            stack += (self.cliques[child] for child in clique.children)


class TooWide(Exception):
    """No order was found within the limit. `size` is a lower bound unless `whole`."""

    def __init__(self, size: int, widest: tuple[int, ...], whole: bool) -> None:
        self.size, self.widest, self.whole = size, widest, whole


def tree_of_order(
    order: Sequence[int],
    scopes: Sequence[tuple[int, ...]],
    sizes: Mapping[int, int],
    *,
    merge: bool = True,
) -> JunctionTree:
    """Return the junction tree of an order that holds every axis of the tables `scopes`.

    A clique that lies within its child is merged with it, so that one step eliminates several axes.
    Without `merge`, each axis has a clique of its own.
    """
    order = tuple(axis for axis in order if axis in sizes)
    rank = {axis: place for place, axis in enumerate(order)}
    tables: dict[int, list[int]] = defaultdict(list)
    waiting: dict[int, list[int]] = defaultdict(list)
    for number, scope in enumerate(scopes):
        tables[min(scope, key=rank.__getitem__)].append(number)
    cliques: dict[int, Clique] = {}  # by the last axis that each eliminates
    roots: list[int] = []
    size = 0
    for axis in order:
        own, children = tables.pop(axis, []), waiting.pop(axis, [])
        held = set().union(*(scopes[n] for n in own), *(cliques[c].separator for c in children))
        eliminated: tuple[int, ...] = (axis,)
        inner = next((c for c in children[::-1] if len(cliques[c].separator) == len(held)), None)
        if inner is None or not merge:
            size += math.prod(sizes[other] for other in held)
            if len(held) > _MOST_AXES:
                raise TooWide(size, tuple(sorted(held)), False)
        else:
            children.remove(inner)
            taken = cliques.pop(inner)
            eliminated = (*taken.eliminated, axis)
            own, children = [*taken.tables, *own], [*taken.children, *children]
        separator = tuple(sorted(held - {axis}))
        cliques[axis] = Clique(separator, eliminated, tuple(own), tuple(children))
        (waiting[min(separator, key=rank.__getitem__)] if separator else roots).append(axis)
    place = {axis: number for number, axis in enumerate(cliques)}
    listed = [*cliques.values(), Clique((), (), (), tuple(roots))]
    numbered = [c._replace(children=tuple(place[child] for child in c.children)) for c in listed]
    return JunctionTree(order, numbered, size)


def checked(plan: JunctionTree, sizes: Mapping[int, int], max_size: int | None) -> JunctionTree:
    if max_size is not None and plan.size > max_size:
        raise TooWide(plan.size, plan.widest(sizes), True)
    return plan


def best_tree(
    scopes: Sequence[tuple[int, ...]],
    sizes: Mapping[int, int],
    max_size: int | None,
    *,
    strict: bool = True,
    once: bool = False,
) -> JunctionTree:
    """Return the tree of the best of several greedy orders, or raise `TooWide`.

    It tries min-degree, breadth first and then randomized min-fill, for as long as another try
    costs less than it might save. A large tree is then annealed, for a time in proportion to its
    size. A tree that is used only `once` saves less, and gets fewer tries. Unless it is `strict`, a
    tree above `max_size` is returned too.
    """
    if len(scopes) < 2:
        return checked(
            tree_of_order(list(sizes), scopes, sizes), sizes, max_size if strict else None
        )
    graph, rng = interaction_graph(scopes), random.Random(0)
    least = sum(math.prod(sizes[axis] for axis in scope) for scope in scopes)
    plans: list[JunctionTree] = []
    faults: list[TooWide] = []

    def attempt(order: list[int]) -> float:
        """Keep this order's tree if it is the smallest, and return the least size so far."""
        try:
            rest = sorted(sizes.keys() - set(order))
            plans.append(tree_of_order([*order, *rest], scopes, sizes))
            plans[:] = [min(plans, key=lambda plan: plan.size)]
        except TooWide as fault:
            faults.append(fault)
        return plans[0].size if plans else math.inf

    size = attempt(greedy_order(graph, sizes, NEVER, _MOST_AXES, by_fill=False).variables)
    cells_per_try = len(sizes) * (_CELLS_PER_ONLY_TRY if once else _CELLS_PER_TRY)
    if size - least > (cells_per_try if once else 0):
        size = attempt(breadth_first_order(graph))  # which suits grids
    tries = 0
    while (
        size - least > cells_per_try * (tries + 1)
        and size <= (max_size or 2**40) * max(1, _HOPELESS >> 2 * tries)
        and tries < (_MOST_ONLY_TRIES if once else _MOST_TRIES)
    ):
        size = attempt(greedy_order(graph, sizes, NEVER, 40, by_fill=True, rng=rng).variables)
        tries += 1
    if not plans:
        raise faults[0]
    moves = min(size - least, max_size or size, _MOST_MOVES * _CELLS_PER_MOVE) // _CELLS_PER_MOVE
    sweeps, has_hope = int(moves) // len(scopes), size <= (max_size or 2**40) * _HOPELESS
    if has_hope and sweeps >= _FEWEST_SWEEPS:
        groups = [(clique.tables, clique.children) for clique in plans[0].cliques]
        for order in annealed_orders(groups, scopes, sizes, sweeps):
            attempt(order)
    return checked(plans[0], sizes, max_size if strict else None)
