"""Rewrites a nonnegative polynomial so that it has few terms and no negative coefficient.

It works on integer monomials, and tries three moves, beginning with the most local:

- A negative term inside a positive one is absorbed: `q - q·a·b` is `q·~a + q·a·~b`.
- Where variables can be eliminated in small tables, each table less its minimum is nonnegative,
  and the tables add up to the polynomial. So the result is linear in the length of a chain.
- A decision diagram gives terms that depend on the function alone, and not on its spelling.

Whichever gives the fewest terms wins.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.flat.merging import merge_terms
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.subcubes import nonnegative_monomials
from mlrpoly.base import budget, limits
from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import Deadline
from mlrpoly.errors import LimitError
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization import elimination
from mlrpoly.positivity.optimization.objective import Goal, Objective
from mlrpoly.positivity.optimization.search import Search
from mlrpoly.positivity.terms.steps import integer_objective

Sum: TypeAlias = dict[Monomial, int]

_DIAGRAM_STEPS = 100_000  # for a first try, before anything is multiplied out


class TooLarge(Exception):
    """The rewrite has outgrown its limit."""


class NegativeAt(Exception):
    """The polynomial is negative at the assignment `codes`, so no rewrite exists."""

    def __init__(self, codes: Assignment) -> None:
        self.codes = codes


def rewrite(terms: Form, max_terms: int | None, deadline: Deadline) -> Monomials:
    """Return the same function as nonnegative monomials, or raise `TooLarge` or `NegativeAt`."""
    found = []
    with suppress(LimitError), budget.budget(timeout=min(deadline.remaining() / 4, 1)):
        found.append(_by_diagram(terms, _DIAGRAM_STEPS, deadline))
    if found and found[0].has_negative():  # The moves below then find the witness.
        found.clear()
    most = len(found[0]) if found else max_terms
    with suppress(TooLarge, LimitError):
        monomials = as_expanded(
            terms.exact(), 16 * most if found and most else limits.PROOF_TERMS, deadline
        )
        objective, denominator = integer_objective(monomials, deadline)
        found.insert(0, _Rewriter(objective, most).whole().divide(denominator))
    best = min(found, key=len, default=None)
    if best is None or (max_terms is not None and len(best) > max_terms):
        raise TooLarge
    return best


def _by_diagram(terms: Form, steps: float, deadline: Deadline) -> Monomials:
    return merge_terms(nonnegative_monomials(terms, steps, deadline), deadline)


class _Rewriter:
    """Rewrites one objective within a budget.

    No sum on the way may have more than `most` terms, and `work` counts down the terms that may
    still be visited. Passing either limit raises `TooLarge`.
    """

    def __init__(self, objective: Objective, max_terms: int | None) -> None:
        self.objective, self.scope, self.deadline = objective, objective.scope, objective.deadline
        # Terms merge in the end, so the work on the way may be some times the size of the result.
        self.most = math.inf if max_terms is None else 4 * (max_terms + len(objective.terms)) + 2000
        self.work = 5 * self.most

    def _spend(self, terms: int) -> None:
        self.deadline.check()
        self.work -= terms
        if self.work < 0 or terms > self.most:
            raise TooLarge

    def _monomials(self, terms: Sum) -> Monomials:
        return Monomials.of(self.scope, {key: weight for key, weight in terms.items() if weight})

    def _merged(self, terms: Sum) -> Monomials:
        return merge_terms(self._monomials(terms), self.deadline)

    def whole(self) -> Monomials:
        """Return the rewritten objective. If absorbing fails, each component is rewritten apart."""
        objective = self.objective
        merged = self._merged({(): objective.constant, **objective.terms})
        if not merged.has_negative():
            return merged
        absorbed = self._absorb({(): objective.constant, **objective.terms})
        if min(absorbed.values(), default=0) >= 0:
            return self._merged(absorbed)
        # Independent parts compete for the constant, so each is given just what it needs.
        goals = [Goal(part) for part in objective.components()]
        for goal in goals:
            Search(goal).run()
        total: Sum = defaultdict(int, {(): objective.constant + sum(goal.cutoff for goal in goals)})
        if total[()] < 0:
            raise NegativeAt({p: code for goal in goals for p, code in goal.completed().items()})
        for goal in goals:
            for key, weight in self._part(goal.objective, -goal.cutoff).items():
                total[key] += weight
        return self._merged(total)

    def _part(self, part: Objective, constant: int) -> Monomials:
        """Rewrite a connected part plus a constant that brings its minimum to exactly 0.

        It tries both elimination and a diagram, and returns the result with fewer terms.
        """
        found = []
        if (order := elimination.find_order(part, int(min(self.work, 2**24)))) is not None:
            total: Sum = defaultdict(int)
            for positions, table in elimination.buckets(part, order):
                for key, weight in self._cover(positions, table - table.min(axis=0)).items():
                    total[key] += weight
                self._spend(0 if len(total) <= self.most else len(total))
            found.append(self._merged(total))
        # A diagram often gives fewer terms, but may take exponentially long.
        steps = 20 * (len(found[0]) + len(part.terms)) if found else self.most
        with suppress(LimitError):
            whole = self._monomials({(): constant, **part.terms})
            found.append(_by_diagram(whole, steps, self.deadline))
        if not found:
            raise TooLarge
        return min(found, key=len)

    def _cover(self, positions: list[int], table: Array) -> Sum:
        """Return nonnegative monomials that add up to a nonnegative table over `positions`.

        What all states of the first axis share is covered once, and then the rest for each state.
        """
        if not positions or not table.any():
            return {(): int(table.item())} if not positions and table.item() else {}
        self._spend(1)
        shared = np.asarray(table.min(axis=0))
        terms = self._cover(positions[1:], shared)
        for literal, rest in zip(self.scope.literals(positions[0]), table - shared, strict=True):
            inner = self._cover(positions[1:], np.asarray(rest))
            terms |= {_with(key, literal): weight for key, weight in inner.items()}
        return terms

    def _absorb(self, terms: Sum) -> Sum:
        """Return the same function with negative terms absorbed as far as that is possible.

        A positive term can absorb a negative one if its literals are a subset of the negative
        one's.
        """
        terms = defaultdict(int, terms)
        # The positive terms by their first literal. One inside a term starts with one of its own.
        starting: dict[int, dict[Monomial, None]] = defaultdict(dict)
        for key, weight in terms.items():
            if key and weight > 0:
                starting[key[0]][key] = None
        for key in sorted((key for key, weight in terms.items() if weight < 0), key=len):
            self._spend(0 if len(terms) <= self.most else len(terms))
            holds = set(key).issuperset
            hosts = [host for literal in key for host in starting[literal] if holds(host)]
            for host in [*sorted(hosts, key=len, reverse=True), ()]:
                if (amount := min(-terms[key], terms[host])) > 0:
                    terms[key] += amount
                    terms[host] -= amount
                    for piece in _outside(self.scope, host, key):
                        terms[piece] += amount
                        starting[piece[0]][piece] = None
        return {key: weight for key, weight in terms.items() if weight}


def _with(key: Monomial, literal: int) -> Monomial:
    return tuple(sorted((*key, literal)))


def _outside(scope: Scope, host: Monomial, inner: Monomial) -> Iterator[Monomial]:
    """Yield disjoint monomials that together hold where `host` does and `inner` does not."""
    for literal in sorted(set(inner) - set(host)):
        yield from (_with(host, k) for k in scope.literals(scope.owners[literal]) if k != literal)
        host = _with(host, literal)
