"""The analysis of Boolean functions: other bases, the multilinear extension, and importance.

Most of it is computed exactly, and rounded only at the end if a float took part, because the terms
that it adds up have both signs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.bases import Expansion, in_basis
from mlrpoly.algebra.fingerprint import fingerprint
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_form, labelled_tables, simplify
from mlrpoly.algebra.nested.gates.events import is_plain_event
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import code_of, is_boolean
from mlrpoly.algebra.semirings import Contraction
from mlrpoly.base.arrays import bulk_allocation
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    add_all,
    as_coefficient,
    divide,
    exact,
    is_symbolic,
    rounded,
    times,
)
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.errors import LimitError, VariableError, listing
from mlrpoly.networks.gates import is_monotone
from mlrpoly.networks.semiring import Weights

_MOST_SPECTRUM_ENTRIES = 10**7  # literals before merging, which take about 300 MB


def as_answer(value: Coefficient, floats: bool) -> Coefficient:
    """Return a result as users get it: simplified, and rounded if `floats` took part."""
    value = simplified(value)
    if is_symbolic(value):
        return value
    return rounded(value) if floats else int(value) if value == int(value) else value


def canonical(terms: Form, max_terms: int | None) -> Monomials:
    """Return the expanded form that holds no variable's first state.

    A coefficient is a float only where one holds it exactly, so the function stays the same.
    """
    scope, floats = terms.scope, terms.has_floats()

    def image(position: int, weights: Weights) -> Expansion:
        rest = zip(scope.literals(position)[1:], weights[1:], strict=True)
        return {(): weights[0], **{(literal,): w - weights[0] for literal, w in rest}}

    def shown(value: Coefficient) -> Coefficient:
        near = as_answer(value, floats)
        return near if exact(near) == value or is_symbolic(value) else value

    return in_basis(terms.exact(), image, math.inf, max_terms).map(shown)


def boolean_codes(scope: Scope, positions: Iterable[int], operation: str) -> dict[int, int]:
    """Return the code of the state 1 for each position. Refuse a variable that is no Boolean."""
    variables = {position: scope.variables[position] for position in positions}
    if others := [variable.name for variable in variables.values() if not is_boolean(variable)]:
        raise VariableError(
            f"{operation} needs Boolean variables, and {listing(others)} has other states. Fix it "
            "with substitute, or marginalize it."
        )
    return {position: code_of(variable, 1) for position, variable in variables.items()}


def fourier(terms: Form, max_degree: int | None, max_terms: int | None) -> dict[Any, Coefficient]:
    """Return the coefficient of each set of names in the products of 1 - 2x, if it is not 0."""
    scope, floats = terms.scope, terms.has_floats()
    found = _spectrum(terms.exact(), max_degree, max_terms)
    degrees, positions = found.arrays.degrees, found.arrays.positions_in(scope)
    names = np.array([variable.name for variable in scope], object)
    answers = np.fromiter(_answers(found.values, floats), object, len(found))
    result: dict[Any, Coefficient] = {}
    with bulk_allocation():
        for degree in np.unique(degrees).tolist():
            rows = positions[(degrees == degree).repeat(degrees)].reshape(-1, degree or 1)
            order = np.lexsort(rows.T[::-1]) if degree else [0]
            keys = zip(*names[rows[order].T].tolist(), strict=True) if degree else [()]
            pairs = zip(keys, answers[degrees == degree][order].tolist(), strict=True)
            result.update(filter(itemgetter(1), pairs))
    return result


def _answers(values: NumberArray, floats: bool) -> Iterable[Coefficient]:
    """Return `as_answer` of each value. It is worked out once for each distinct one."""
    if values.kind is not Fraction:
        return (as_answer(value, floats) for value in values.tolist())
    answer = cache(lambda above: as_answer(Fraction(above, values.denominator), floats))
    return map(answer, values.array.tolist())


def _spectrum(terms: Form, max_degree: int | None, max_terms: int | None) -> Monomials:
    """Return the Fourier expansion of exact terms. A variable's first literal stands for 1 - 2x."""
    ones, offsets = boolean_codes(terms.scope, terms.used(), "fourier"), terms.scope.offsets

    def image(position: int, weights: Weights) -> Expansion:
        one, zero = weights[ones[position]], weights[1 - ones[position]]
        return {(): divide(zero + one, 2), (offsets[position],): divide(zero - one, 2)}

    degree = math.inf if max_degree is None or max_degree >= len(terms.scope) else max_degree
    return in_basis(terms, image, degree, max_terms)


def extension(terms: Form, weights: Contraction, floats: bool) -> Coefficient:
    """Return the total under weights that sum to 1. It is computed exactly if terms may cancel."""
    floats |= terms.has_floats()
    scale, numbers = 1, (w for row in weights.values() for w in (row or {}).values())
    if not terms.is_symbolic() and terms.has_negative() and not any(map(is_symbolic, numbers)):
        terms, whole = terms.exact(), {}
        for position, row in weights.items():  # whole numbers spare a gcd at each step
            ratios = {code: exact(weight) for code, weight in (row or {}).items()}
            unit = math.lcm(*(ratio.denominator for ratio in ratios.values()))
            whole[position] = {c: r.numerator * (unit // r.denominator) for c, r in ratios.items()}
            scale *= unit
        return as_answer(divide(terms.total(whole), scale), floats)
    value = simplified(terms.total(weights))
    return rounded(value) if floats and not is_symbolic(value) else value


def difference(terms: Form, position: int) -> Form:
    """Return p[x=1] - p[x=0], over the other variables."""
    one = boolean_codes(terms.scope, [position], "diff")[position]
    return terms.contract({position: {one: 1, 1 - one: -1}})


def influences(terms: Form) -> list[Coefficient]:
    """Return for each position the mean of the squared `difference`, under uniform inputs."""
    floats, terms, used = terms.has_floats(), terms.exact(), set(terms.used())
    boolean_codes(terms.scope, used, "influences")
    volume = terms.scope.volume()
    if isinstance(terms, Nested) and is_plain_event(terms) and is_monotone(terms.terms[0][1]):
        # Each difference is 0 or 1, and so its own square; one gradient has all their means.
        return [as_answer(Fraction(2 * (r[-1] - r[0]), volume), floats) for r in terms.marginals()]
    if isinstance(terms, Monomials) and _has_short_spectrum(terms):
        # By Parseval's identity, it is 4 times the squares of the coefficients with the variable.
        spectrum = _spectrum(terms, None, None)
        squares = spectrum.values.times(spectrum.values)[spectrum.arrays.terms()]
        sums = squares.totals_by(spectrum.arrays.positions_in(terms.scope), len(terms.scope))
        return [as_answer(4 * total, floats) for total in sums]
    found = []
    for position in range(len(terms.scope)):
        total = 0
        if position in used:
            change = difference(terms, position)
            total = arithmetic.multiply(change, change).total()
        found.append(as_answer(divide(times(2, total), volume), floats))
    return found


def _has_short_spectrum(terms: Monomials) -> bool:
    """Return whether the Fourier expansion takes fewer steps than squaring each difference."""
    degrees = terms.arrays.degrees.clip(max=64)
    n_entries = (degrees * np.exp2(degrees - 1)).sum()
    counts = np.bincount(terms.arrays.positions_in(terms.scope)).astype(float)
    n_squaring = counts @ counts + np.count_nonzero(counts) * terms.size()
    return not terms.is_symbolic() and bool(n_entries <= min(n_squaring, _MOST_SPECTRUM_ENTRIES))


def shapley(terms: Form) -> list[Coefficient]:
    """Return the Shapley value of each position.

    It is linear, so it is added up term by term. A term gives nothing to a variable that it lacks.
    """
    ones = boolean_codes(terms.scope, terms.used(), "shapley")
    parts: list[list[Coefficient]] = [[] for _ in terms.scope]
    for position, value in _shapley_parts(terms.exact(), ones):
        parts[position].append(value)
    floats = terms.has_floats()
    return [as_answer(add_all(values), floats) for values in parts]


def _shapley_parts(terms: Form, ones: Mapping[int, int]) -> Iterator[tuple[int, Coefficient]]:
    """Yield each term's part for each of its variables. `ones` has the code of each one's 1.

    A monomial with a plain and b negated variables is switched on by a plain one that joins after
    the other plain ones and before the negated ones. That happens in 1 / (a·C(a + b, a)) of all
    orders. A negated one switches it off in 1 / (b·C(a + b, a)) of them.
    """
    if not isinstance(terms, Monomials):
        for term in terms.split():
            if used := term.used():
                own = term.moved(terms.scope.only(used))
                yield from zip(used, _shapley_of_term(own), strict=True)
        return
    for key, value in terms.items():
        is_plain = {p: code == ones[p] for p, code in map(terms.scope.locate, key)}
        n_plain = sum(is_plain.values())
        orders = math.comb(len(key), n_plain)
        for position, plain in is_plain.items():
            yield position, divide(value, orders * (n_plain if plain else n_plain - len(key)))


def _shapley_of_term(term: Form) -> Iterator[Coefficient]:
    """Yield the values of one term, from a single gradient.

    Each variable at 1 gets the weight b. In a total, the coefficient of b^k then comes from the
    coalitions of k members.
    """
    count, ones = len(term.scope), boolean_codes(term.scope, range(len(term.scope)), "shapley")
    base, by_size = _symbol_base(count) if term.is_symbolic() else _integer_base(term)
    weighed = arithmetic.weighed(term, {p: {one: base, 1 - one: 1} for p, one in ones.items()})
    shares = [Fraction(1, count * math.comb(count - 1, size)) for size in range(count)]
    for row, one in zip(weighed.marginals(), ones.values(), strict=True):
        joined, alone = by_size(row[one])[1:], by_size(row[1 - one])
        yield add_all([times(s, a - b) for s, a, b in zip(shares, joined, alone, strict=False)])


_Digits: TypeAlias = Callable[[Coefficient], list[Coefficient]]


def _symbol_base(count: int) -> tuple[Any, _Digits]:
    """Do as `_integer_base` does for symbolic terms, with a new symbol as the base."""
    import sympy

    def coefficients(value: Coefficient) -> list[Coefficient]:
        poly = sympy.Poly(sympy.cancel(value), base)
        return [as_coefficient(poly.nth(power)) for power in range(count + 1)]

    base = sympy.Dummy()
    return base, coefficients


def _integer_base(term: Form) -> tuple[int, _Digits]:
    """Return a base b, and a function that reads the coefficients of its powers off a number.

    The base is a power of 2 so large that each coefficient is one signed digit.
    """
    scale = 1
    if term.number_types() != {int}:
        [(value, tables)] = labelled_tables(term)
        lowest = (math.lcm(*{cell.denominator for cell in cells.flat}) for _, cells in tables)
        scale = value.denominator * math.prod(lowest)
    reach = (term.map_numbers(abs) if term.has_negative() else term).total() * scale
    bits = int(reach).bit_length() + 1

    def digits(value: Coefficient) -> list[Coefficient]:
        rest, found = int(value * scale), []
        for _ in range(len(term.scope) + 1):
            rest, digit = divmod(rest + (1 << bits - 1), 1 << bits)
            found.append(Fraction(digit - (1 << bits - 1), scale))
        return found

    return 1 << bits, digits


def simplest(terms: Form) -> Form:
    """Merge terms and, if the function is constant, return that number in the same form."""
    merged = simplify(terms)
    if not merged.used():
        return merged
    codes = dict.fromkeys(range(len(merged.scope)), 0)
    try:
        value = simplified(merged.exact().value_at(codes))
        if merged.has_floats() and not is_symbolic(value) and exact(rounded(value)) == value:
            value = rounded(value)
        constant = arithmetic.constant(value, merged.scope)
        if fingerprint(constant) != fingerprint(merged):
            return merged
    except LimitError:  # roots that cannot be compared
        return merged
    return as_form(constant, merged.form, None, None)
