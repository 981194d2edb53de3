"""Lower bounds by message passing on the dual of the linear relaxation, for many nodes at once.

An *entry* is one literal of a term that has several. Its *message* is a cost that the term takes
over from the literal. That leaves the objective as it was, so for any messages, the minima of the
terms and of the variables add up to a lower bound. Block coordinate ascent raises it: each variable
collects its terms' min-marginals, and shares them out again. Variables of one colour have no term
in common, and so move together. That is quick but may stall, where the simplex method does not.

The weights are scaled and rounded down to whole numbers, and the messages are rounded before a
bound is taken. Floats add those exactly. The last axis of each array counts the nodes of a search.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.threads import in_new_thread
from mlrpoly.positivity.optimization.objective import Objective

_WEIGHT_BITS = 48  # for all the entries' weights together, so that no sum passes 2^53
_MOST_LP_SECONDS = 2.0  # the solver does not see Ctrl-C
_DENSE_CELLS = 2**13  # up to which a dense product is quicker than SciPy's call


class _Entries(NamedTuple):
    """Some entries, with those of the longest terms first."""

    weights: Floats
    others: list[Integers]
    """For each k, the k-th other entry of each one's term, as long as it has so many."""
    literals: Integers
    by_literal: Any
    """The matrix that adds up the entries of each literal."""

    def min_marginals(self, messages: Floats) -> Floats:
        """Return how much more each entry's term costs at least, if the entry's literal holds."""
        greatest = messages.take(self.others[0], axis=0)
        if_all_hold = np.maximum(greatest, 0)
        if_all_hold += self.weights
        for places in self.others[1:]:
            more, part = messages.take(places, axis=0), slice(len(places))
            np.maximum(greatest[part], more, out=greatest[part])
            if_all_hold[part] += np.maximum(more, 0, out=more)
        if_one_fails = np.maximum(np.negative(greatest, out=greatest), 0, out=greatest)
        return np.minimum(if_all_hold, if_one_fails, out=if_all_hold)


class NodeBounds(NamedTuple):
    floors: Floats
    """(nodes,): no scaled value in a node is below its floor."""
    excess: Floats
    """(literals, nodes): if above 0, how much higher the floor is where the literal holds."""
    stakes: Floats
    """(literals, nodes): the weight of the literal's terms that have several undecided ones."""


class Relaxation:
    """An objective in arrays. Its literals are numbered anew, by size of variable and by colour.

    A node is given by `barred`, which is infinite for the literals that it rules out, and else 0.
    """

    def __init__(self, objective: Objective) -> None:
        """The objective must have a term of several literals, and no variable of one state."""
        scope, colours = objective.scope, _colours(objective)
        self._deadline = objective.deadline
        order = sorted(objective.used, key=lambda p: (scope.sizes[p], colours[p]))
        self.literals = [literal for position in order for literal in scope.literals(position)]
        places = {literal: place for place, literal in enumerate(self.literals)}
        reach = sum(abs(weight) * len(key) for key, weight in objective.items())
        self._shift = _WEIGHT_BITS - reach.bit_length()
        keys = sorted((key for key in objective.terms if len(key) > 1), key=len, reverse=True)
        self._linear = self._column([objective.terms.get((k,), 0) for k in self.literals])
        self._weights = self._column([objective.terms[key] for key in keys])
        self._degrees = np.array(list(map(len, keys)))
        literals = np.array([places[k] for key in objective.deadline.watch(keys) for k in key])
        ends = np.cumsum([0, *self._degrees])
        shape = len(keys), len(places)
        self._incidence = sparse.csr_array((np.ones(len(literals)), literals, ends), shape)
        self._terms = np.arange(len(keys)).repeat(self._degrees)

        kinds = [(scope.sizes[p], colours[p]) for p in order for _ in scope.literals(p)]
        self._by_size = _runs([size for size, _ in kinds])
        self._by_colour = _runs(kinds)
        self.variables = np.arange(len(order)).repeat([scope.sizes[p] for p in order])
        """The variable of each literal, counted in the new order."""
        self._lay_out(literals, ends)

    def _lay_out(self, literals: Integers, ends: Integers) -> None:
        """Make the `_Entries` of all the literals, and those of each colour."""

        def entries(chosen: Integers, span: slice) -> _Entries:
            terms, own = self._terms[chosen], literals[chosen] - span.start
            starts, degrees = ends[terms], self._degrees[terms]
            others = [
                (starts + (chosen - starts + k) % degrees)[degrees > k]
                for k in range(1, degrees[0])
            ]
            cells = np.ones(len(own)), own, np.arange(len(own) + 1)
            matrix = sparse.csc_array(cells, (span.stop - span.start, len(own)))
            is_small = matrix.shape[0] * len(own) <= _DENSE_CELLS
            adder = matrix.toarray() if is_small else matrix
            return _Entries(self._weights[terms], others, own, adder)

        self.entries = entries(np.arange(len(literals)), slice(0, len(self.literals)))
        self._firsts, self._steps = ends[:-1], []
        for (size, _), span in self._by_colour:
            if len(chosen := np.flatnonzero((literals >= span.start) & (literals < span.stop))):
                self._steps.append((size, span, chosen, entries(chosen, span)))

    def scaled(self, value: int) -> int:
        """Return a value in the units of the floors, rounded down."""
        return value << self._shift if self._shift >= 0 else value >> -self._shift

    def unscaled(self, floor: int) -> int:
        """Return the least whole value that a floor allows."""
        return -(-floor >> self._shift) if self._shift >= 0 else floor << -self._shift

    def _column(self, weights: list[int]) -> Floats:
        return np.array(list(map(self.scaled, weights)), float)[:, None]

    def _by_variable(self, costs: Floats) -> list[Floats]:
        """Return (variables, states, nodes) views, one for each number of states."""
        return [costs[span].reshape(-1, size, costs.shape[1]) for size, span in self._by_size]

    def gaps(self, costs: Floats) -> Floats:
        """Return each literal's cost, less the least cost among its variable's other states."""
        return np.vstack([_gaps(costs[span], size) for size, span in self._by_size])

    def cheapest(self, costs: Floats) -> Array:
        """Mark the first state of least cost in each variable."""
        marks = (
            own.argmin(axis=1, keepdims=True) == np.arange(own.shape[1])[:, None]
            for own in self._by_variable(costs)
        )
        return np.vstack([own.reshape(-1, costs.shape[1]) for own in marks])

    def values(self, holds: Array) -> Floats:
        """Return the scaled values of the assignments in which these literals hold."""
        terms = self._incidence @ holds.astype(float) == self._degrees[:, None]
        return np.asarray(self._linear[:, 0] @ holds + self._weights[:, 0] @ terms)

    def raised(self, barred: Floats, messages: Floats, sweeps: int) -> NodeBounds:
        """Improve the (entries, nodes) messages in place, and return the bounds that they give.

        The message of a literal that is ruled out is infinite, and that of one that must hold is
        minus infinity. With those, each term behaves as what the node leaves of it.
        """
        entries, decided = self.entries, self.gaps(barred)
        n_open = self._incidence @ np.where(decided == 0, 1, np.maximum(decided, 0))
        stakes = (((n_open > 1) & (n_open < np.inf)) * (np.abs(self._weights) + 1))[self._terms]
        at_stake = entries.by_literal @ stakes
        totals = [
            own.sum(axis=1).repeat(own.shape[1], axis=0) for own in self._by_variable(at_stake)
        ]
        # No share is 0, since it may multiply an infinite gap.
        shares = stakes / np.maximum(np.vstack(totals), 1)[entries.literals] + 1e-100
        costs, limits = self._linear + barred, decided[entries.literals]
        np.copyto(messages, limits, where=limits != 0)
        steps = [(*step, shares[step[2]]) for step in self._steps]
        for _ in range(sweeps):
            self._deadline.check()
            for size, span, chosen, own, own_shares in steps:
                marginals = own.min_marginals(messages)
                new = _gaps(own.by_literal @ marginals + costs[span], size).take(own.literals, 0)
                new *= own_shares
                messages[chosen] = np.subtract(new, marginals, out=new)

        np.rint(messages, out=messages)
        marginals, finite = entries.min_marginals(messages), np.where(limits == 0, messages, 0)
        variables = self._by_variable(costs - entries.by_literal @ finite)
        floors = sum(own.min(axis=1).sum(axis=0) for own in variables)
        # A term's minimum is the sum of its negative messages, and then what its weight adds.
        first = messages[self._firsts]
        added = np.minimum(marginals[self._firsts] + np.maximum(first, 0), np.maximum(-first, 0))
        floors += np.minimum(finite, 0).sum(axis=0) + added.sum(axis=0)
        excess = self.gaps(entries.by_literal @ marginals + costs)
        return NodeBounds(np.asarray(floors), excess, at_stake * (decided == 0))

    def by_simplex(self) -> tuple[Floats, Floats] | None:
        """Return the best messages and each literal's value, from HiGHS, or None if it gives up.

        A term of negative weight is at most each of its literals. Any other is at least their sum,
        less all but one. The duals of those constraints are the messages.
        """
        is_negative, (n_terms, n_literals) = self._weights[:, 0] < 0, self._incidence.shape
        capped, terms = is_negative[self._terms], sparse.eye_array(n_terms, format="csr")
        literals = sparse.eye_array(n_literals, format="csr")[self.entries.literals[capped]]
        rows = [
            [-literals, terms[self._terms[capped]]],
            [self._incidence[~is_negative], -terms[~is_negative]],
        ]
        weights = np.vstack([self._linear, self._weights])[:, 0]
        unit, n_variables = np.abs(weights).max(), self.variables[-1] + 1
        states = np.ones(n_literals), (self.variables, np.arange(n_literals))
        solve = partial(
            optimize.linprog,
            weights / unit,
            A_ub=sparse.block_array(rows),
            b_ub=np.append(np.zeros(capped.sum()), self._degrees[~is_negative] - 1),
            A_eq=sparse.coo_array(states, (n_variables, len(weights))),
            b_eq=np.ones(n_variables),
            method="highs-ds",
            options={"time_limit": min(_MOST_LP_SECONDS, self._deadline.remaining())},
        )
        if not (solution := in_new_thread(solve)).success:
            return None
        of_entries, of_terms = np.split(unit * solution.ineqlin.marginals, [capped.sum()])
        messages = np.empty(len(capped))
        messages[capped], messages[~capped] = (
            -of_entries,
            of_terms.repeat(self._degrees[~is_negative]),
        )
        return messages[:, None], solution.x[:n_literals, None]

    def parts(self, messages: Floats) -> Iterator[tuple[list[int], int, list[int]]]:
        """Yield the parts of the scaled objective: literals, their weight, and each one's cost."""
        costs = self._linear - self.entries.by_literal @ messages
        for literal, cost in zip(self.literals, costs[:, 0].astype(int).tolist(), strict=True):
            yield [literal], cost, [0]
        literals = np.split(np.array(self.literals)[self.entries.literals], self._firsts[1:])
        own = np.split(messages[:, 0].astype(int), self._firsts[1:])
        for key, weight, costs in zip(literals, self._weights[:, 0], own, strict=True):
            yield key.tolist(), int(weight), costs.tolist()


def _gaps(costs: Floats, size: int) -> Floats:
    """Do as `Relaxation.gaps`, where all the variables have `size` states."""
    own = costs.reshape(-1, size, costs.shape[1])
    if size == 2:
        return np.asarray(own - own[:, ::-1]).reshape(costs.shape)
    least = own.min(axis=1, keepdims=True)
    is_least = own == least
    second = np.where(is_least, np.inf, own).min(axis=1, keepdims=True)
    is_alone = is_least & (is_least.sum(axis=1, keepdims=True) == 1)
    return np.asarray(own - np.where(is_alone, second, least)).reshape(costs.shape)


def _runs(keys: list[Any]) -> list[tuple[Any, slice]]:
    found, start = [], 0
    for key, run in groupby(keys):
        found.append((key, slice(start, start := start + len(list(run)))))
    return found


def _colours(objective: Objective) -> dict[int, int]:
    """Colour the variables greedily, so that no two of one term have the same colour."""
    graph, colours = objective.graph, dict[int, int]()
    for position in objective.deadline.watch(sorted(graph, key=lambda p: -len(graph[p]))):
        taken = set(map(colours.get, graph[position]))
        colours[position] = next(colour for colour in count() if colour not in taken)
    return colours
