"""Queries as single passes over the terms, in the coefficients' own arithmetic."""

from __future__ import annotations

import math

from mlrpoly import limits
from mlrpoly.algebra import arithmetic, merging
from mlrpoly.algebra.coefficients import (
    ROUNDED,
    Coefficient,
    add_all,
    divide,
    exact,
    is_symbolic,
    multiply_all,
    plus,
    rounded,
    times,
)
from mlrpoly.algebra.factored import Products
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.terms import Absent, AnyTerms
from mlrpoly.deadline import NEVER, Deadline
from mlrpoly.inference.evidence import Evidence

_BOXED_WEIGHTS = 2**21


def restricted(terms: AnyTerms, evidence: Evidence) -> AnyTerms:
    """The terms times the evidence, over the variables that it does not fix. Never more terms."""
    if evidence.weighted:
        forms = [
            (position, tuple(row.get(code, 0) for code in range(terms.scope.sizes[position])))
            for position, row in evidence.weighted.items()
        ]
        weighed = arithmetic.multiply(terms, Products.term(terms.scope, forms), None)
        was_expanded = terms.form == "expanded"
        terms = arithmetic.expanded_if_free(weighed, len(terms)) if was_expanded else weighed
    return terms.contract({position: {code: 1} for position, code in evidence.fixed.items()})


def all_marginals(terms: AnyTerms) -> list[list[Coefficient]]:
    """By position and code, the total over the assignments with that state.

    This is the derivative of the total in each indicator: a term contributes its own total with the
    one factor left out, and the terms that lack a variable are shared evenly among its states.
    """
    scope = terms.scope
    absent = Absent(scope, dict.fromkeys(range(len(scope))))
    parts: list[list[list[Coefficient]]] = [[[] for _ in range(size)] for size in scope.sizes]
    holders: list[list[Coefficient]] = [[] for _ in scope]
    masses = []
    for key, value in terms.coefficients.items():
        factors = list(terms.factors(key))
        sums = [add_all(weights) for _, weights in factors]
        mass = multiply_all([value, absent.factor([p for p, _ in factors]), *filter(None, sums)])
        zeros = sums.count(0)  # only where weights of both signs cancel
        masses.append(0 if zeros else mass)
        for (position, weights), own in zip(factors, sums, strict=True):
            holders[position].append(masses[-1])
            if zeros == (not own):
                others = mass if own == 1 or not own else divide(mass, own)
                for code, weight in enumerate(weights):
                    if weight:
                        parts[position][code].append(times(others, weight))
    # In exact numbers, since a small remainder would drown in the rounding of this difference.
    total = add_all(list(map(exact, masses)))
    rounds = bool(terms.number_types() & ROUNDED)
    result = []
    for states, held in zip(parts, holders, strict=True):
        share = divide(plus(total, -add_all(list(map(exact, held)))), len(states))
        share = rounded(share) if rounds and not is_symbolic(share) else share
        result.append([add_all([share, *pieces]) for pieces in states])
    return result


def as_sets(event: AnyTerms) -> Evidence | None:
    """An event as a set of states for each variable, if it is one such box."""
    used = event.used()
    own = event.moved(Scope(event.scope.variables[position] for position in used))
    if own.is_symbolic() or not used:
        return None
    sets = [[code for code, count in enumerate(row) if count] for row in all_marginals(own)]
    if own.total() != math.prod(map(len, sets)):
        return None
    return Evidence({}, {p: dict.fromkeys(codes, 1) for p, codes in zip(used, sets, strict=True)})


def times_event(terms: AnyTerms, event: AnyTerms, deadline: Deadline = NEVER) -> AnyTerms:
    """The product, exact where terms may cancel. An event multiplies factored terms as boxes."""
    terms = terms.exact() if event.may_cancel() else terms
    if (
        terms.form == "factored"
        and len(event) * max(event.scope.sizes, default=1) <= _BOXED_WEIGHTS
    ):
        event = merging.simplify(Products.of(event), deadline)
    if deadline is NEVER:
        return arithmetic.multiply(terms, event)
    limits.check_pairs(len(terms) * len(event), limits.SLOW_PAIRS, limits.TERMS)
    parts = []
    for key in event.coefficients:
        deadline.check()
        parts.append(arithmetic.multiply(terms, event.only(key)))
    return arithmetic.sum_of(parts, terms.scope)
