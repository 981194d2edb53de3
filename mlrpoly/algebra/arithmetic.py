"""Arithmetic across scopes and forms: scopes unite, and a factored operand sets the form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain

from mlrpoly import limits
from mlrpoly.algebra.coefficients import Coefficient, add_all, bit_size, exact, times
from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.factored import Products
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.terms import AnyTerms, Factor, Weights
from mlrpoly.algebra.variables import Variable
from mlrpoly.errors import LimitError, brief

_NO_VARIABLES = Scope()


def constant(value: Coefficient, scope: Scope = _NO_VARIABLES) -> AnyTerms:
    return Monomials.constant(scope, value)


def widened(terms: AnyTerms, variables: Iterable[Variable]) -> AnyTerms:
    """The same function, with these variables in its scope too."""
    scope = terms.scope.union(variables) if terms.scope else _as_scope(variables)
    return terms if scope is terms.scope else type(terms)(scope, terms.coefficients)


def _as_scope(variables: Iterable[Variable]) -> Scope:
    return variables if isinstance(variables, Scope) else Scope(variables)


def aligned(left: AnyTerms, right: AnyTerms) -> tuple[AnyTerms, AnyTerms]:
    """Both operands on one scope and in one form."""
    left = widened(left, right.scope)
    right = right.moved(left.scope)
    if left.form == right.form:
        return left, right
    return Products.of(left), Products.of(right)


def add(left: AnyTerms, right: AnyTerms) -> AnyTerms:
    left, right = aligned(left, right)
    return left.add(right)


def subtract(left: AnyTerms, right: AnyTerms) -> AnyTerms:
    return add(left, right.negate())


def multiply(left: AnyTerms, right: AnyTerms, max_terms: int | None = limits.TERMS) -> AnyTerms:
    left, right = aligned(left, right)
    for terms, other in ((left, right), (right, left)):
        if len(other) == 1 and () in other.coefficients:
            return terms.scale(other.coefficients[()])
    return left.multiply(right, max_terms)


def sum_of(parts: Sequence[AnyTerms], scope: Scope = _NO_VARIABLES) -> AnyTerms:
    """The sum of many, in time linear in their sizes."""
    scope = scope.union(chain.from_iterable(p.scope for p in parts if p.scope is not scope))
    form: type[AnyTerms] = Monomials
    moved = [part.moved(scope) for part in parts]
    if any(isinstance(part, Products) for part in parts):
        form, moved = Products, [Products.of(part) for part in moved]
    return form.collect(scope, chain.from_iterable(part.coefficients.items() for part in moved))


def power(base: AnyTerms, exponent: int) -> AnyTerms:
    """By repeated squaring, so an event takes any exponent."""
    result = type(base).constant(base.scope, 1)
    for digit in f"{exponent:b}":
        if 2 * max(map(bit_size, result.numbers()), default=0) > limits.COEFFICIENT_BITS:
            raise LimitError(
                f"Raised to {brief(exponent)}, a coefficient has more than "
                f"{limits.COEFFICIENT_BITS:,} bits. Use a smaller exponent."
            )
        square = multiply(result, result)
        if result is not base and square.coefficients == result.coefficients == base.coefficients:
            return square  # idempotent: every further power is the same
        result = multiply(square, base) if digit == "1" else square
    return result


def linear_form(terms: AnyTerms, position: int) -> Weights:
    """The value at each state, for terms in no variable but this one."""
    columns: list[list[Coefficient]] = [[] for _ in range(terms.scope.sizes[position])]
    for key, value in terms.coefficients.items():
        if key and isinstance(terms, Monomials):
            columns[terms.scope.locate(key[0])[1]].append(value)
            continue
        for code, column in enumerate(columns):
            column.append(times(value, key[0][1][code]) if key else value)
    return tuple(map(add_all, columns))


def factored_product(parts: Sequence[AnyTerms], scope: Scope = _NO_VARIABLES) -> AnyTerms:
    """The product in factored form. Only parts in several variables multiply out."""
    scope = scope.union(chain.from_iterable(p.scope for p in parts if p.scope is not scope))
    coefficient: Coefficient = 1
    forms: dict[int, Weights] = {}
    sums = []
    for part in (part.moved(scope) for part in parts):
        factors: Iterable[Factor]
        if len(part) == 1:
            [(key, value)] = part.coefficients.items()
            coefficient, factors = times(coefficient, value), part.factors(key)
        elif len(used := part.used()) == 1:
            factors = [(used[0], linear_form(part, used[0]))]
        else:
            sums.append(part)
            continue
        for position, form in factors:
            forms[position] = (
                tuple(map(times, forms[position], form)) if position in forms else form
            )
    term: AnyTerms = Products.term(scope, forms.items(), coefficient)
    return multiply(term, reduce(multiply, sums)) if sums else term


def expanded_if_free(terms: AnyTerms, most: int) -> AnyTerms:
    """The expanded form if it has at most `most` terms, and otherwise the terms as they are."""
    if isinstance(terms, Products) and terms.expansion_size() <= most:
        return terms.expand(None)
    return terms


def identical(left: AnyTerms, right: AnyTerms) -> bool:
    """Whether variables, form and terms are the same, in whatever order."""
    if left.form != right.form or len(left) != len(right) or set(left.scope) != set(right.scope):
        return False
    right = right.moved(left.scope)
    return left.coefficients == right.coefficients or (
        left.map_numbers(exact).coefficients == right.map_numbers(exact).coefficients
    )
