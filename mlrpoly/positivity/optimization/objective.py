"""A pseudo-Boolean objective with integer coefficients, and the goal of a search on it.

Every solver in this folder reads an `Objective` and reports assignments to a `Goal`. A *literal* is
the number of one state of one variable, and a monomial is a sorted tuple of literals.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.networks.ordering import Graph, breadth_first_order, interaction_graph
from mlrpoly.networks.plans.plan import Assignment


@dataclass(frozen=True)
class Objective:
    """`constant + Σ weight·monomial`. Fixing variables keeps the scope, and so the numbering."""

    scope: Scope
    constant: int
    terms: dict[Monomial, int]
    deadline: Deadline = NEVER

    def items(self) -> Iterator[tuple[Monomial, int]]:
        """Iterate over the monomials and their weights, checking the deadline on the way."""
        return self.deadline.watch(self.terms.items())

    @cached_property
    def used(self) -> list[int]:
        """The positions of the variables that occur in some term, in rising order."""
        return sorted(set(map(self.scope.owners.__getitem__, set().union(*self.terms))))

    @cached_property
    def literals(self) -> list[int]:
        """All the literals of those variables."""
        offsets = self.scope.offsets
        return [k for p in self.used for k in range(offsets[p], offsets[p + 1])]

    @cached_property
    def graph(self) -> Graph:
        """For each of those variables, the others with which it shares a term."""
        owners = self.scope.owners
        return interaction_graph([owners[k] for k in key] for key, _ in self.items())

    @cached_property
    def size(self) -> int:
        """The number of literals in all terms together."""
        return sum(map(len, self.terms))

    @cached_property
    def lower_bound(self) -> int:
        return self.constant + sum(weight for weight in self.terms.values() if weight < 0)

    @cached_property
    def number_type(self) -> type:
        """An array type in which no sum of these weights overflows."""
        return np.int64 if sum(map(abs, self.terms.values())) < 2**63 else object

    def value(self, codes: Mapping[int, int]) -> int:
        offsets = self.scope.offsets
        holds = {offsets[position] + codes.get(position, 0) for position in self.used}.issuperset
        return self.constant + sum(weight for key, weight in self.terms.items() if holds(key))

    def fixed(self, codes: Mapping[int, int]) -> Objective:
        """Return the objective that is left when these variables take these states."""
        true = {self.scope.offsets[position] + code for position, code in codes.items()}
        false = {k for position in codes for k in self.scope.literals(position)} - true
        sums: dict[Monomial, int] = defaultdict(int)
        for key, weight in self.items():
            if false.isdisjoint(key):
                rest = key if true.isdisjoint(key) else tuple(k for k in key if k not in true)
                sums[rest] += weight
        constant = self.constant + sums.pop((), 0)
        return Objective(self.scope, constant, {k: w for k, w in sums.items() if w}, self.deadline)

    def dominant(self) -> Assignment:
        """Return states that can be fixed without losing the minimum.

        A state qualifies if the most that it can cost is no more than the least that any other
        state of its variable can cost, whatever the other variables are.
        """
        best, worst = dict.fromkeys(self.literals, 0), dict.fromkeys(self.literals, 0)
        for key, weight in self.items():
            if len(key) == 1:
                (worst if weight < 0 else best)[key[0]] += weight
            sums = best if weight < 0 else worst
            for literal in key:
                sums[literal] += weight
        found, offsets = {}, self.scope.offsets
        for position in self.used:
            literals = range(offsets[position], offsets[position + 1])
            most, _, safest = min([(worst[k], best[k], k) for k in literals])
            if all(most <= best[k] for k in literals if k != safest):
                found[position] = safest - literals.start
        return found

    def components(self) -> list[Objective]:
        """Return the parts that share no variable, smallest first, each without a constant."""
        owners, leaders = self.scope.owners, dict[int, int]()
        for position in breadth_first_order(self.graph):
            known = next(filter(leaders.__contains__, self.graph[position]), None)
            leaders[position] = position if known is None else leaders[known]
        groups: dict[int, dict[Monomial, int]] = defaultdict(dict)
        for key, weight in self.items():
            groups[leaders[owners[key[0]]]][key] = weight
        return [
            Objective(self.scope, 0, part, self.deadline)
            for part in sorted(groups.values(), key=len)
        ]


class Found(Exception):
    """Unwinds a search that only had to reach its goal once."""


class Goal:
    """Holds the best assignment so far. A search looks only for values below `cutoff`."""

    def __init__(self, objective: Objective, below: int | None = None) -> None:
        """Aim at any one value under `below`, or at the minimum if `below` is None."""
        self.objective, self.first_only = objective, below is not None
        self.best: Assignment | None = None if self.first_only else {}
        self.cutoff = objective.value({}) if below is None else below
        self.floor = objective.lower_bound
        """No value is below this."""

    def offer(self, codes: Assignment) -> None:
        """Keep an assignment if it beats the cutoff, and raise `Found` if that ends the search."""
        if (value := self.objective.value(codes)) < self.cutoff:
            self.best, self.cutoff = codes, value
            if self.first_only:
                raise Found

    def completed(self) -> Assignment:
        """Return the best assignment, with every variable of the objective in it."""
        return dict.fromkeys(self.objective.used, 0) | (self.best or {})
