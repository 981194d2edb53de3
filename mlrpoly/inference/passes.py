"""Queries as single passes over the terms, in the coefficients' own arithmetic."""

from __future__ import annotations

from mlrpoly.algebra import arithmetic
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
from mlrpoly.algebra.terms import Absent, AnyTerms
from mlrpoly.inference.evidence import Evidence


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
