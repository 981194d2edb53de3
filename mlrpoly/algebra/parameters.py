"""Symbols with bounds, and the signs of formulas within those bounds.

The bounds of a formula's parameters make a box. `holds_on_box` proves a formula nonnegative there,
by root isolation in one parameter and by Bernstein coefficients in several. `trial_points` proposes
points at which it may be negative. The other functions substitute values for symbols, or
differentiate by them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from typing import Any

import sympy

from mlrpoly.algebra.form import Form
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    as_coefficient,
    exact,
    has_floats,
    is_symbolic,
    rounded,
)
from mlrpoly.errors import ArgumentError, VariableError, brief

MOST_CORNERS = 10
"""The parameters of one formula whose corners are enumerated."""


class Parameter(sympy.Symbol):
    """A real symbol between `low` and `high`. The bounds are part of its identity."""

    __slots__ = ("high", "low")
    low: Any
    high: Any

    def __new__(cls, name: str, low: Any, high: Any) -> Any:
        low, high = sympy.Rational(low), sympy.Rational(high)
        signs = {"positive": low > 0, "nonnegative": low >= 0, "nonpositive": high <= 0}
        known = {fact: True for fact, holds in signs.items() if holds}
        made = sympy.Symbol.__xnew__(cls, name, real=True, **known)
        made.low, made.high = low, high
        return made

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name, self.low, self.high), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*super()._hashable_content(), self.low, self.high)


def parameter(name: str, low: Any, high: Any) -> Parameter:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"A parameter's name must be non-empty text, not {brief(name)}.")
    ends = [exact(as_coefficient(end)) for end in (low, high)]
    if any(map(is_symbolic, ends)) or not ends[0] < ends[1]:
        raise ArgumentError(
            f"The bounds of {name!r} must be numbers with low below high, not {brief(low)} and "
            f"{brief(high)}. For a symbol without an upper bound, use sympy.Symbol(positive=True)."
        )
    made: Parameter = Parameter(name, *ends)
    return made


def symbols_of(terms: Form) -> set[Any]:
    numbers = set(filter(is_symbolic, terms.numbers())) if terms.is_symbolic() else ()
    return set().union(*(number.free_symbols for number in numbers))


def parameters_in(symbols: Any) -> list[Any]:
    return sorted((symbol for symbol in symbols if isinstance(symbol, Parameter)), key=str)


def check_known(terms: Form, *symbols: Any) -> None:
    """Refuse a symbol that only shares its name with a variable or another symbol of the terms.

    A symbol that is simply absent is allowed, since it may have cancelled.
    """
    known = symbols_of(terms)
    names = {*terms.scope.positions, *map(str, known)}
    for symbol in symbols:
        if symbol not in known and symbol.name in names:
            raise VariableError(
                f"The polynomial's {symbol.name} is a variable, or a symbol with other assumptions "
                "or bounds. Give the variable's name, or the very symbol that it was built with."
            )


def has_symbolic_weights(terms: Form) -> bool:
    return terms.map(lambda _: 1).is_symbolic()


def with_exact_values(terms: Form, values: Mapping[Any, Any]) -> Form:
    """Return the terms with values for symbols. Each formula becomes an exact number."""
    point = {symbol: sympy.S(exact(as_coefficient(value))) for symbol, value in values.items()}

    def valued(number: Coefficient) -> Coefficient:
        if not is_symbolic(number):
            return number
        return as_coefficient(sympy.S(exact(number)).xreplace(point))

    return terms.map_numbers(valued) if has_symbolic_weights(terms) else terms.map(valued)


def with_values(terms: Form, values: Mapping[Any, Any], *, keep_signs: bool = False) -> Form:
    """Return the terms with values for symbols, computed exactly and rounded if a float took part.

    With `keep_signs`, terms that may cancel are not rounded, since that could undo a proof.
    """
    floats = any(has_floats(as_coefficient(v)) for v in values.values()) or terms.has_floats()
    made = with_exact_values(terms, values)
    if keep_signs and made.may_cancel():
        return made.exact()
    return made.map_numbers(lambda n: n if is_symbolic(n) else rounded(n)) if floats else made


def substituted(terms: Form, values: Mapping[Any, Any], *, keep_signs: bool = False) -> Form:
    """`with_values`, for values that a user gave."""
    check_known(terms, *values)
    return with_values(terms, values, keep_signs=keep_signs)


def differentiated(terms: Form, symbol: Any) -> Form:
    return terms.derivative(lambda n: as_coefficient(n.diff(symbol)) if is_symbolic(n) else 0)


def is_allowed(symbol: Any, value: Any) -> bool:
    """Whether a value surely meets the symbol's bounds and assumptions."""
    value = sympy.S(exact(as_coefficient(value)))
    if isinstance(symbol, Parameter):
        return holds_on_box(value - symbol.low) and holds_on_box(symbol.high - value)
    return all(getattr(value, f"is_{fact}") is truth for fact, truth in symbol.assumptions0.items())


def holds_on_box(value: Any) -> bool:
    """Return whether a formula is proved nonnegative for all values of its parameters.

    If the whole formula cannot be proved so, the signs of its factors are tried. The answer is
    exact for a polynomial in one parameter and for a multilinear one. Otherwise False proves
    nothing.
    """
    if value.is_nonnegative or not parameters_in(value.free_symbols):
        return bool(value.is_nonnegative)
    if _has_sign(value, 1):
        return True
    sign = 1
    for base, power in (
        factor.as_base_exp() for factor in sympy.Mul.make_args(sympy.factor(value))
    ):
        if not (power.is_even and base.is_real):
            if not power.is_Integer:
                base = base**power
            own = next((own for own in (1, -1) if _has_sign(base, own)), None)
            if own is None:
                return False
            sign *= own
    return sign > 0


def _has_sign(value: Any, sign: int) -> bool:
    """Return whether sign·value is proved nonnegative on the box of its parameters.

    In several parameters this checks the Bernstein coefficients, which for a multilinear formula
    are its values at the corners.
    """
    value, held = sign * value, parameters_in(value.free_symbols)
    if value.is_nonnegative or not held or len(held) > MOST_CORNERS:
        return bool(value.is_nonnegative)
    if not value.is_polynomial(*held):
        return False
    if len(value.free_symbols) == 1 and sympy.Poly(value, *held).domain in (sympy.ZZ, sympy.QQ):
        return all(value.xreplace(point) >= 0 for point in trial_points(value))
    # With t = (low + high·u) / (1 + u), the box is u >= 0.
    coefficients = [value]
    for t in held:
        line, weight = sympy.Poly(t.low + t.high * t, t), sympy.Poly(1 + t, t)
        polys = (sympy.Poly(c, t).transform(line, weight) for c in coefficients)
        coefficients = list({c for moved in polys for c in moved.coeffs()})
    return all(c.is_nonnegative for c in coefficients)


def trial_points(value: Any) -> Iterator[dict[Any, Any]]:
    """Yield the box's corners, its centre and, in one parameter, a point between any two roots."""
    held = parameters_in(value.free_symbols)
    if len(held) <= MOST_CORNERS:
        corners = product(*((t.low, t.high) for t in held))
        yield from (dict(zip(held, corner, strict=True)) for corner in corners)
    yield {t: (t.low + t.high) / 2 for t in held}
    if len(held) == 1 == len(value.free_symbols) and value.is_rational_function(t := held[0]):
        poly = sympy.Poly(sympy.Mul(*sympy.fraction(sympy.together(value))), t)
        if poly.domain in (sympy.ZZ, sympy.QQ):
            roots = [root for root in poly.sqf_part().real_roots() if t.low < root < t.high]
            for low, high in pairwise([t.low, *roots, t.high]):
                yield {t: _between(low, high)}


def _between(low: Any, high: Any) -> Any:
    """A rational strictly between two real algebraic numbers."""
    digits = 3
    while not low < (middle := sympy.Rational(((low + high) / 2).evalf(digits))) < high:
        digits *= 2
    return middle
