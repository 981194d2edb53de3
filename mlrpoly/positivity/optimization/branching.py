"""Branch and bound under the bounds of `relaxation`, depth first on batches of nodes.

Each node rules out the literals whose excess is beyond its slack, offers the assignment that its
bounds suggest, and splits on the literal with the most at stake. Its children start from its
messages, so a few sweeps suffice for them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Floats, blocks
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Goal, Objective
from mlrpoly.positivity.optimization.relaxation import NodeBounds, Relaxation

# Tuned with benchmarks/optima.py.
_SWEEPS, _ROOT_SWEEPS = 3, 16
_BATCH_MESSAGES = 2**16
_FEW_NODES = 32  # A smaller batch costs hardly less, so its nodes are split several times.
_FORCED = 0.25  # of the variables, from which a fresh start without them pays
_MOST_MESSAGES = 2**25  # on the stack


class _Nodes(NamedTuple):
    barred: Floats
    messages: Floats


class Branching:
    """The search of the objective that is left where the states `fixed` are chosen.

    No scaled value is below `floor`, which `at_root` sets.
    """

    def __init__(self, objective: Objective, goal: Goal, fixed: Assignment) -> None:
        self.objective, self._goal, self._fixed = objective, goal, fixed
        self.relaxation = relaxation = Relaxation(objective)
        n_literals, n_entries = len(relaxation.literals), len(relaxation.entries.literals)
        self.root = _Nodes(np.zeros((n_literals, 1)), np.zeros((n_entries, 1)))
        self._stack, self.floor = [self.root], -np.inf
        self._batch = max(2, _BATCH_MESSAGES // n_entries)

    def offer(self, codes: Assignment) -> None:
        self._goal.offer(self._fixed | codes)

    def limit(self) -> float:
        """Return the greatest scaled value that may still be below the cutoff."""
        limit = self.relaxation.scaled(self._goal.cutoff - 1 - self.objective.constant)
        return float(max(-(2**53), min(limit, 2**53)))

    def _codes(self, holds: Array) -> Assignment:
        literals = map(self.relaxation.literals.__getitem__, np.flatnonzero(holds))
        return dict(map(self.objective.scope.locate, literals))

    def _bounded(self, nodes: _Nodes, sweeps: int) -> NodeBounds:
        """Return the nodes' bounds, after offering the best of the assignments they suggest."""
        self.objective.deadline.check()
        bounds = self.relaxation.raised(*nodes, sweeps)
        holds = self.relaxation.cheapest(bounds.excess)
        values = self.relaxation.values(holds)
        if values.min() <= self.limit():
            self.offer(self._codes(holds[:, values.argmin()]))
        return bounds

    def at_root(self) -> Assignment:
        """Raise `floor`, and return states that every value below the cutoff needs.

        The states are given only if they are enough to be worth a fresh start.
        """
        [self.floor], excess, _ = self._bounded(self.root, _ROOT_SWEEPS)
        slack = self.limit() - self.floor
        is_forced = excess[:, 0] < -slack
        has_shrunk = slack >= 0 and is_forced.sum() > _FORCED * len(self.objective.used)
        return self._codes(is_forced) if has_shrunk else {}

    def by_simplex(self) -> Assignment:
        """Do as `at_root`, from the best messages that there are."""
        if (solved := self.relaxation.by_simplex()) is None:
            return {}
        self.root.messages[:], beliefs = solved
        self.offer(self._codes(self.relaxation.cheapest(-beliefs)[:, 0]))
        self._stack = [self.root]
        return self.at_root()

    def parts(self) -> Iterator[Branching]:
        """Split on the variable with the most at stake, and yield the parts that stay open."""
        stakes = self.relaxation.raised(*self.root, 0).stakes
        [position] = self._codes(np.arange(len(stakes)) == stakes.argmax())
        for code in range(self.objective.scope.sizes[position]):
            choice = {position: code}
            rest = self.objective.fixed(choice)
            if rest.size == len(rest.terms):
                self.offer(choice | rest.dominant())
                continue
            part = Branching(rest, self._goal, self._fixed | choice)
            part.at_root()
            if part.floor <= part.limit():
                yield part

    def is_full(self) -> bool:
        """Return whether the search has stopped for lack of memory."""
        return sum(nodes.messages.size for nodes in self._stack) > _MOST_MESSAGES

    def search(self) -> Iterator[None]:
        """Offer the goal every assignment that it needs, and yield after each short step."""
        stack = self._stack
        while stack:
            if not self.is_full():
                taken = [stack.pop()]
                while stack and sum(n.barred.shape[1] for n in (*taken, stack[-1])) <= self._batch:
                    taken.append(stack.pop())
                self._expand(_Nodes(*map(np.hstack, zip(*taken, strict=True))))
            yield

    def _expand(self, nodes: _Nodes) -> None:
        """Bound some nodes, and put the children of those that survive on the stack."""
        relaxation, (floors, excess, stakes) = self.relaxation, self._bounded(nodes, _SWEEPS)
        slack = self.limit() - floors
        parents = floors.argsort()[: np.count_nonzero(slack >= 0)]
        if not len(parents):
            return
        excess, stakes = excess[:, parents], stakes[:, parents]
        barred: Floats = np.where(excess > slack[parents], np.inf, 0)
        decided = relaxation.gaps(barred)
        is_open = (decided == 0) & (stakes > 0)
        scores = np.where(is_open, stakes - 3 * np.abs(excess), -np.inf)
        has_choice = is_open.any(axis=0)
        for leaf in np.flatnonzero(~has_choice):
            self.offer(self._linear_minimum(decided[:, leaf]))
        parents, barred, scores = parents[has_choice], barred[:, has_choice], scores[:, has_choice]
        while len(parents) and (scores.max(axis=0) > -np.inf).all():
            literals = scores.argmax(axis=0)
            of_variable = relaxation.variables[:, None] == relaxation.variables[literals]
            is_literal = np.arange(len(barred))[:, None] == literals
            scores[of_variable] = -np.inf
            parents, barred, scores = parents.repeat(2), barred.repeat(2, 1), scores.repeat(2, 1)
            barred[:, ::2][of_variable & ~is_literal] = barred[:, 1::2][is_literal] = np.inf
            if len(parents) >= min(_FEW_NODES, self._batch):
                break
        for part in reversed(list(blocks(len(parents), 1, self._batch))):
            self._stack.append(_Nodes(barred[:, part], nodes.messages.take(parents[part], axis=1)))

    def _linear_minimum(self, decided: Floats) -> Assignment:
        """Solve a node in which no term has two undecided literals, with the unrounded weights."""
        scope, states = self.objective.scope, zip(self.relaxation.literals, decided, strict=True)
        is_open = {literal: gap == 0 for literal, gap in states if gap < np.inf}
        costs = dict.fromkeys(is_open, 0)
        for key, weight in self.objective.items():
            if all(literal in costs for literal in key):
                costs[max(key, key=is_open.__getitem__)] += weight
        # Each variable keeps the state that comes last, which is its cheapest.
        return dict(map(scope.locate, sorted(costs, key=costs.__getitem__, reverse=True)))
