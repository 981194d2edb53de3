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
        best: dict[int, int] = defaultdict(int)
        worst: dict[int, int] = defaultdict(int)
        for key, weight in self.items():
            for literal in key:
                if weight < 0 or len(key) == 1:
                    best[literal] += weight
                if weight > 0 or len(key) == 1:
                    worst[literal] += weight
        found = {}
        for position in self.used:
            literals = self.scope.literals(position)
            safest = min(literals, key=lambda k: (worst[k], best[k]))
            if all(worst[safest] <= best[k] for k in literals if k != safest):
                found[position] = safest - literals.start
        return found

    def components(self) -> list[Objective]:
        """Return the parts that share no variable, smallest first, each without a constant."""
        from scipy.cluster.hierarchy import DisjointSet  # small problems never need SciPy

        owners, sets = self.scope.owners, DisjointSet(self.used)
        for key, _ in self.items():
            for literal in key[1:]:
                sets.merge(owners[key[0]], owners[literal])
        groups: dict[int, dict[Monomial, int]] = defaultdict(dict)
        for key, weight in self.items():
            groups[sets[owners[key[0]]]][key] = weight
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
