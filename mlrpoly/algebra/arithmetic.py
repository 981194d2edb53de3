"""Arithmetic on polynomials of any scopes and forms.

A `Form` can be combined only with another of the same scope and form. The functions here arrange
that first: the scopes are united, and the result has the latest form, in the order of `FORMS`, that
any operand has.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain

from mlrpoly.algebra.flat.expanded import Monomials, monomial_product
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import Flat, FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import FORMS, as_factored, as_form, common_form, expanded_if_free, raised
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.bins import pooled, summaries
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.algebra.semirings import Factor, Likelihood
from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    bit_size,
    exact,
    is_symbolic,
    public,
    times,
)
from mlrpoly.errors import LimitError, brief
from mlrpoly.networks.semiring import Weights

_NO_VARIABLES = Scope()


def constant(value: Coefficient, scope: Scope = _NO_VARIABLES) -> Form:
    return Monomials.constant(scope, value)


def widened(terms: Form, variables: Iterable[Variable]) -> Form:
    """Return the same function, with these variables in its scope too."""
    scope = terms.scope.union(variables) if terms.scope else _as_scope(variables)
    return terms if scope is terms.scope else terms.with_scope(scope)


def _as_scope(variables: Iterable[Variable]) -> Scope:
    return variables if isinstance(variables, Scope) else Scope(variables)


def aligned(left: Form, right: Form) -> tuple[Form, Form]:
    """Return both operands on one scope and in one form."""
    left = widened(left, right.scope)
    if left.form != right.form:
        form = common_form([left, right])
        left, right = raised(left, form), raised(right, form)
    return left, right.moved(left.scope)


def add(left: Form, right: Form) -> Form:
    if isinstance(left, FlatSum) and isinstance(right, FlatSum) and not _pools_bins(left, right):
        # A flat sum unites the scopes itself, once it is read.
        is_mixed = left.form != right.form
        return Products.of(left).add(Products.of(right)) if is_mixed else left.add(right)
    one, other = aligned(left, right)
    return with_pooled_bins(one.add(other), [left, right])


def _pools_bins(left: Flat, right: Flat) -> bool:
    """Return whether the two sides may have different numbers within the bins of a variable."""
    if not right.scope.has_bins:
        return False
    known = (left.variable(variable.name) or variable for variable in right.scope)
    return any(summaries(own) != summaries(v) for own, v in zip(known, right.scope, strict=True))


def with_pooled_bins(total: Form, parts: Sequence[Form]) -> Form:
    """Give a sum the bins' means and quantiles of all its parts, by their weight in each bin."""
    # Pooling takes two parts, so we skip the first, which in a running sum is the long one.
    if not any(part.scope.has_bins for part in parts[1:]):
        return total
    scope, changed = total.scope, {}
    holders = defaultdict(list)
    for part in parts:
        for variable in part.scope:
            if variable.edges is not None and variable.means:
                holders[variable.name].append((part, variable))
    for name, pairs in holders.items():
        if len({summaries(variable) for _, variable in pairs}) > 1:
            weights = [_bin_weights(part.moved(scope), name) for part, _ in pairs]
            changed[name] = pooled([variable for _, variable in pairs], weights)
    return total.with_scope(Scope(changed.get(v.name, v) for v in scope)) if changed else total


def _bin_weights(terms: Form, name: str) -> list[float]:
    others = (p for other, p in terms.scope.positions.items() if other != name)
    own = terms.contract(dict.fromkeys(others)).linear_form(0)
    return [math.nan if is_symbolic(weight) else float(public(weight)) for weight in own]


def subtract(left: Form, right: Form) -> Form:
    return add(left, right.negate())


def multiply(left: Form, right: Form, max_terms: int | None = limits.TERMS) -> Form:
    if (
        isinstance(left, Monomials)
        and isinstance(right, Monomials)
        and len(right) <= 1
        and left.is_monomial()
    ):
        return left.later(monomial_product, right)
    left, right = aligned(left, right)
    for terms, other in ((left, right), (right, left)):
        if len(other) == 1 and (number := other.as_number()) is not None:
            return terms.scale(number)
    return left.multiply(right, max_terms)


def sum_of(parts: Sequence[Form], scope: Scope = _NO_VARIABLES) -> Form:
    """Add up many polynomials, in time linear in their sizes. The scope starts with `scope`."""
    scope = scope.union(chain.from_iterable(p.scope for p in parts if p.scope is not scope))
    form = common_form(parts)
    return FORMS[form].sum(scope, [raised(part.moved(scope), form) for part in parts])


def power(base: Form, exponent: int) -> Form:
    """Raise to a power by repeated squaring, so that an event takes any exponent at once."""
    result = type(base).constant(base.scope, 1)
    n_factors = base.n_factors() if isinstance(base, Nested) else 0
    most_tables = max(limits.POWER_TABLES, 4 * len(base) * n_factors)
    for digit in f"{exponent:b}":
        if 2 * max(map(bit_size, result.numbers()), default=0) > limits.COEFFICIENT_BITS:
            raise LimitError(
                f"Raised to {brief(exponent)}, a coefficient has more than "
                f"{limits.COEFFICIENT_BITS:,} bits. Use a smaller exponent."
            )
        if isinstance(result, Nested) and len(result) * result.n_factors() > most_tables:
            raise LimitError(
                f"Raised to {brief(exponent)}, the nested terms have more than {most_tables:,} "
                "tables. Use a smaller exponent, or raise p.as_form('expanded') to it."
            )
        square = multiply(result, result)
        if result is not base and square.same_terms(result) and result.same_terms(base):
            return square  # idempotent: every further power is the same
        result = multiply(square, base) if digit == "1" else square
    return result


def factored_product(parts: Sequence[Form], scope: Scope = _NO_VARIABLES) -> Form:
    """Return the product in factored form. Only sums in several variables are multiplied out."""
    scope = scope.union(chain.from_iterable(p.scope for p in parts if p.scope is not scope))
    coefficient: Coefficient = 1
    forms: dict[int, Weights] = {}
    sums: list[Form] = []
    for part in (_flat(part.moved(scope)) for part in parts):
        factors: Iterable[Factor]
        if len(part) == 1:
            [(value, factors)] = part.terms()
            coefficient = times(coefficient, value)
        elif len(used := part.used()) == 1:
            factors = [(used[0], part.linear_form(used[0]))]
        else:
            sums.append(part)
            continue
        for position, form in factors:
            forms[position] = (
                tuple(map(times, forms[position], form)) if position in forms else form
            )
    term: Form = Products.term(scope, forms.items(), coefficient)
    return multiply(term, reduce(multiply, sums)) if sums else term


def nested_product(
    parts: Sequence[Form], scope: Scope = _NO_VARIABLES, *, limited: bool = True
) -> Nested:
    """Return the product in nested form. Nothing is multiplied out, and nothing is planned."""
    scope = scope.union(chain.from_iterable(p.scope for p in parts if p.scope is not scope))
    return Nested.product(scope, [as_nested(part).moved(scope) for part in parts], limited=limited)


def product(parts: Sequence[Form], form: str | None, max_size: int | None) -> Form:
    """Return the product in this form.

    By default it is nested if any part is, and else factored.
    """
    made: Form
    if Nested.form in (form, common_form(parts)):
        made = nested_product(parts, limited=max_size is not None).within(max_size)
    else:
        made = factored_product(parts)
    return made if form is None else as_form(made, form, limits.TERMS, max_size)


def written_product(parts: Sequence[Form], scope: Scope) -> Form:
    """Return the product of a text's factors, in the form in which they are written."""
    if common_form(parts) == Nested.form:
        return nested_product(parts, scope)
    return (
        factored_product(parts, scope)
        if any(map(_is_linear_form, parts))
        else reduce(multiply, parts)
    )


def _is_linear_form(terms: Form) -> bool:
    """Return whether it is a weighted sum of one variable's indicators, which stays one factor."""
    return len(terms) > 1 and len(terms.used()) == 1 and all(t.degree() for t in terms.split())


def _flat(terms: Form) -> Flat:
    return terms if isinstance(terms, FlatSum) else as_factored(terms)


def weighed(terms: Form, weights: Mapping[int, Likelihood]) -> Form:
    """Multiply by a weight for each state of some variables, without adding any term.

    So expanded terms turn factored where they would otherwise multiply.
    """
    if isinstance(terms, Nested):
        return terms.weighed(weights)
    forms = [
        (position, tuple(row.get(code, 0) for code in range(terms.scope.sizes[position])))
        for position, row in weights.items()
    ]
    made = multiply(terms, Products.term(terms.scope, forms), None)
    return expanded_if_free(made, len(terms)) if isinstance(terms, Monomials) else made


def favoured(
    terms: Form, states: Mapping[int, range], share: Coefficient, top: Coefficient
) -> Form:
    """Raise the values near `top` by about `share` of it, for each of these states that holds.

    Monomials get further terms and the other forms get weights, so that each keeps its form.
    """
    scope = terms.scope
    if isinstance(terms, Monomials):
        literals = (scope.literals(p)[code] for p, codes in states.items() for code in codes)
        return add(
            terms, Monomials.of(scope, {(literal,): times(top, share) for literal in literals})
        )
    more, same = 1 + share, type(share)(1)
    weights = {
        position: {code: more if code in codes else same for code in range(scope.sizes[position])}
        for position, codes in states.items()
    }
    return weighed(terms, weights)


def identical(left: Form, right: Form) -> bool:
    """Return whether the variables, the form and the terms are the same, in whatever order."""
    if left.form != right.form or len(left) != len(right) or set(left.scope) != set(right.scope):
        return False
    right = right.moved(left.scope)
    return left.same_terms(right) or left.map_numbers(exact).same_terms(right.map_numbers(exact))


def plainly_equal(left: Form, right: Form) -> bool | None:
    """Return whether both are the same function, if that shows at a glance. Otherwise None.

    The same terms show it without a plan, which a wide network lacks. Two mixtures show that they
    differ by one value, since rounding cannot move a sum of nonnegative terms far.
    """
    if left.form != right.form or set(left.scope) != set(right.scope):
        return None
    if isinstance(left, Nested):
        return identical(left, right) or None
    right = right.moved(left.scope)
    if left.same_terms(right):
        return True
    if isinstance(left, Products) and not any(
        t.is_symbolic() or t.may_cancel() for t in (left, right)
    ):
        low, high = sorted(exact(terms.value_at({})) for terms in (left, right))
        return False if (high - low) * 10**6 > high else None
    return None


def grouped_by_variables(terms: Form) -> list[Form]:
    """Split flat terms into sums whose terms use the same variables. Nested terms stay together."""
    if isinstance(terms, Nested):
        return [terms]
    groups = defaultdict(list)
    for term in terms.split():
        groups[tuple(term.used())].append(term)
    return [sum_of(groups[used], terms.scope) for used in sorted(groups)]
