"""Hill climbing over directed graphs, by adding, removing or reversing one arc at a time.

The score is that of the families, less a penalty for each arc. To leave a local optimum, the search
removes or reverses the arcs at one variable, climbs again, and keeps the result if it is better
(iterated local search). No move is made that would take the junction tree past its bound.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import NEVER
from mlrpoly.learning.graphs.scores import FamilyScores
from mlrpoly.learning.graphs.triangulation import Triangulation
from mlrpoly.networks.ordering import greedy_order, interaction_graph

# One move may take only a share of the room that the bound leaves, or else a few cells. Otherwise
# the first wide arcs would take it all. A kick may take more, since it is undone unless it gains.
_SHARE_OF_ROOM, _SHARE_IN_KICKS, _FEW_CELLS = 1 / 16, 1 / 2, 1024
# After so many parents were refused for lack of room, a child tries only those in its cliques.
_MOST_REFUSED = 8

Arc: TypeAlias = tuple[int, int]
"""A child and its parent."""


class Rules(NamedTuple):
    """What every graph must obey."""

    required: list[frozenset[int]]
    """For each variable, the parents that it must have."""
    is_fixed: Array
    """(children, parents): the arcs that may be neither added nor removed."""
    max_size: int
    max_parents: int
    first_tree: Triangulation
    """That of the required arcs."""


class State(NamedTuple):
    parents: Sequence[frozenset[int]]
    tree: Triangulation


class GraphSearch:
    """One graph, with the gain of every move from it. Call `restart` before any other method."""

    def __init__(self, rules: Rules, tick: Callable[[], None]) -> None:
        count = len(rules.required)
        self._rules, self._tick, self._n_changes = rules, tick, 0
        self._parents, self._tree = [frozenset[int]()] * count, rules.first_tree
        self._children: list[set[int]] = [set() for _ in range(count)]
        # (children, parents): the gain of adding or removing an arc, and that of the whole move,
        # which also removes any opposite arc. A move that was found to be barred has -inf.
        self._gains, self._moves = np.zeros((2, count, count))
        self._own_scores, self._best_moves, self._n_refused = np.zeros((3, count))

    @property
    def state(self) -> State:
        return State(self._parents.copy(), self._tree)

    @property
    def families(self) -> list[tuple[int, ...]]:
        """Each variable after its parents, of which the weakest come first."""
        return [
            (*sorted(own, key=lambda parent: (-gains[parent], parent)), child)
            for child, (own, gains) in enumerate(zip(self._parents, self._gains, strict=True))
        ]

    def restart(self, state: State, scores: FamilyScores, penalty: float) -> None:
        self._scores, self._penalty, self._tree = scores, penalty, state.tree
        self._change(dict(enumerate(state.parents)))

    def _change(self, changed: dict[int, frozenset[int]]) -> None:
        """Give some variables other parents, and bring the gains up to date."""
        touched = set(changed).union(*changed.values(), *(self._parents[c] for c in changed))
        for child, parents in changed.items():
            self._tick()
            for parent in parents ^ self._parents[child]:
                self._children[parent] ^= {child}
            self._parents[child], self._n_refused[child], own = parents, 0, list(parents)
            scores, gains = self._scores.of(child, parents), self._gains[child]
            self._own_scores[child] = scores[child] - self._penalty * len(own)
            is_full = len(own) >= self._rules.max_parents
            gains[:] = -np.inf if is_full else scores - (scores[child] + self._penalty)
            gains[own] = scores[own] - (scores[child] - self._penalty)
            gains[self._rules.is_fixed[child]] = -np.inf
        self._reopen(touched)

    def _reopen(self, children: Iterable[int]) -> None:
        for child in children:
            moves, below = self._moves[child], list(self._children[child])
            moves[:] = self._gains[child]
            moves[below] += self._gains[below, child]
            self._best_moves[child] = moves.max()

    def _far_below(self, variable: int) -> set[int]:
        """Return the ends of the paths of two arcs or more. As parents, they would make a cycle."""
        found, last = set[int](), self._children[variable]
        while last := set().union(*map(self._children.__getitem__, last)) - found:
            found |= last
        return found

    def replan(self) -> None:
        """Take a new order of elimination if that is better, and forget the arcs that have gone."""
        families = [(child, *own) for child, own in enumerate(self._parents)]
        sizes, orders = self._tree.sizes, [list(self._tree.ranks)]
        fresh = greedy_order(interaction_graph(families), sizes, NEVER, 40, by_fill=True)
        orders += [fresh.variables] * (len(fresh.variables) == len(sizes))
        trees = (Triangulation.of(families, sizes, order) for order in orders)
        self._tree, self._n_changes = min(trees, key=lambda tree: tree.size), 0
        self._reopen(range(len(sizes)))

    def _takes_room(self, family: set[int], share: float) -> bool:
        """Make room for a family in the junction tree, if it needs only this share of the rest."""
        room = self._rules.max_size - self._tree.size
        if tree := self._tree.joined(family, min(room, max(share * room, _FEW_CELLS))):
            self._tree = tree
        elif 4 * self._n_changes > sum(map(len, self._parents)):  # The order has grown stale.
            self.replan()
            return self._takes_room(family, share)
        return tree is not None

    def _move(self, child: int, parent: int, share: float) -> bool:
        """Remove an arc, or else add it in place of any opposite one. Tell if that was allowed."""
        changed = {child: self._parents[child] ^ {parent}}
        if parent not in self._parents[child]:
            if parent in (far_below := self._far_below(child)):
                self._moves[child, list(far_below)] = -np.inf
                return False
            if not self._takes_room({child, *changed[child]}, share):
                self._n_refused[child] += 1
                if self._n_refused[child] > _MOST_REFUSED:
                    is_far = np.ones(len(self._parents), bool)
                    is_far[self._tree.neighbours(child)] = False
                    self._moves[child, is_far] = -np.inf
                return False
            if child in self._parents[parent]:
                changed[parent] = self._parents[parent] - {child}
        self._n_changes += 1
        self._change(changed)
        return True

    def _climb(self, share: float, barred: Collection[Arc] = ()) -> None:
        """Make the best allowed move, until none gains."""
        while self._best_moves[child := int(self._best_moves.argmax())] > self._scores.rounding:
            parent = int(self._moves[child].argmax())
            if (child, parent) in barred or not self._move(child, parent, share):
                self._moves[child, parent] = -np.inf
                self._best_moves[child] = self._moves[child].max()

    def is_bare(self) -> bool:
        return self._parents == self._rules.required

    def grow_tree(self) -> None:
        """Add the arcs of a maximum spanning forest (Chow and Liu), by Prim's algorithm.

        They all lead away from a root. A climb would direct them at random, and then need further
        arcs wherever two meet head to head.
        """
        gains = self._gains.copy()
        best, sources = np.zeros(len(gains)), np.full(len(gains), -1)
        centrality = np.maximum(gains, 0).sum(axis=0)
        for _ in range(len(gains)):
            child = int(
                best.argmax() if best.max() > 0 else np.where(best < 0, -1, centrality).argmax()
            )
            if (
                best[child] > 0
                and not self._parents[child]
                and self._moves[child, sources[child]] > 0
            ):
                self._move(child, int(sources[child]), _SHARE_OF_ROOM)
            best[child] = -1
            is_better = (gains[:, child] > best) & (best >= 0)
            best[is_better], sources[is_better] = gains[is_better, child], child

    def settle(self, share: float = _SHARE_OF_ROOM) -> None:
        """Climb, and try the barred moves again, until that gains less than one nat."""
        score = -np.inf
        while self._own_scores.sum() > score + 1 + self._scores.rounding:
            score = self._own_scores.sum()
            self._reopen(range(len(self._parents)))
            self._climb(share)

    def kick(self, variable: int) -> None:
        """Disturb the graph at a variable in several ways, and keep each one that ends better."""
        for child in sorted(self._children[variable]):
            self._attempt(self._reverse_covered, variable, child)
        self._attempt(self._remove, [(variable, parent) for parent in self._parents[variable]])
        self._attempt(self._remove, [(child, variable) for child in self._children[variable]])

    def _attempt(self, disturb: Callable[..., list[Arc]], *arguments: Any) -> None:
        """Climb without the arcs that a disturbance takes away, and then freely, or undo it all."""
        before, score = self.state, self._own_scores.sum()
        if not (gone := disturb(*arguments)):
            return
        self._climb(_SHARE_IN_KICKS, gone)
        self._reopen(child for child, _ in gone)
        self._climb(_SHARE_IN_KICKS)
        if self._own_scores.sum() < score + self._scores.rounding:
            self._tree, olds = before.tree, enumerate(before.parents)
            self._change({child: old for child, old in olds if old != self._parents[child]})

    def _remove(self, arcs: list[Arc]) -> list[Arc]:
        return [
            arc for arc in sorted(arcs) if not self._rules.is_fixed[arc] and self._move(*arc, 0)
        ]

    def _reverse_covered(self, variable: int, first: int) -> list[Arc]:
        """Turn children into parents, from `first` on, while the graph says just the same.

        That holds for a *covered* arc, whose ends have the same other parents. Such moves gain
        nothing themselves, but may show that an arc between the new parents is needless.
        """
        gone, is_fixed = [], self._rules.is_fixed
        for child in (
            first,
            *sorted(self._children[variable] - {first}, key=lambda c: (len(self._parents[c]), c)),
        ):
            is_covered = self._parents[child] == self._parents[variable] | {variable}
            is_free = not (is_fixed[child, variable] or is_fixed[variable, child])
            if is_covered and is_free and self._move(variable, child, 0):
                gone.append((child, variable))
            elif not gone:
                break
        return gone
