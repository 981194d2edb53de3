"""Arithmetic on coefficients: exact in gives exact out, and floats never overflow or underflow.

Python's own operators fail both ways on wide scopes: `0.5 * 2**2000` raises, and
`0.5 * Fraction(1, 2**2000)` is silently 0. All term code goes through these functions instead.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational, Real
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.wide import Wide
from mlrpoly.errors import ArgumentError, brief

Coefficient: TypeAlias = Any
"""An int, Fraction, float, `Wide` or SymPy expression."""

EXACT = frozenset({int, Fraction})
ROUNDED = frozenset({float, Wide})
NUMERIC = EXACT | ROUNDED

_PLAIN = EXACT | {float}
_SMALLEST, _LARGEST = sys.float_info.min, sys.float_info.max


def is_coefficient(value: object) -> bool:
    """Whether `as_coefficient` knows the type of a value."""
    if type(value) in _PLAIN or isinstance(value, Real | Decimal | np.bool_):
        return True
    # A SymPy expression can exist only if SymPy is loaded, so there is no need to import it.
    sympy = sys.modules.get("sympy")
    return sympy is not None and isinstance(value, sympy.Expr) and not value.is_Matrix


def as_coefficient(value: Any, *, exact: bool = False) -> Coefficient:
    """A user's number as a Python number. With `exact`, a float is read as its shortest decimal."""
    if type(value) in EXACT or (type(value) is float and not exact and math.isfinite(value)):
        return value
    if not is_coefficient(value):
        raise ArgumentError(
            "A coefficient must be an int, a Fraction, a float or a SymPy expression, "
            f"not {brief(value)}."
        )
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if hasattr(value, "free_symbols"):
        sympy = sys.modules["sympy"]
        if value.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo, sympy.I):
            raise ArgumentError(f"A coefficient must be finite and real, not {brief(value)}.")
        return _settled(value)
    if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
        raise ArgumentError(f"A coefficient must be finite, not {value}.")
    return Fraction(str(value)) if exact or isinstance(value, Decimal) else float(value)


def _settled(expression: Any) -> Coefficient:
    """A SymPy result, as a Python number if it is a plain one."""
    if expression.is_Integer:
        return int(expression)
    if expression.is_Rational:
        return Fraction(int(expression.p), int(expression.q))
    if expression.is_Float:
        ratio = sys.modules["sympy"].Rational(expression)
        return rounded(Fraction(int(ratio.p), int(ratio.q)))
    return expression


def is_symbolic(value: Coefficient) -> bool:
    return type(value) not in NUMERIC


def exact(value: Coefficient) -> Coefficient:
    """With each float as the exact number that it stores, also within a sum or a product."""
    if type(value) in EXACT:
        return value
    if is_symbolic(value):
        return _settled(_exact_expression(value)) if has_floats(value) else value
    numerator, denominator = value.as_integer_ratio()
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def has_floats(value: Coefficient) -> bool:
    if is_symbolic(value):
        return bool(value.has(sys.modules["sympy"].Float))
    return type(value) in ROUNDED


def _exact_expression(value: Any) -> Any:
    # A float stays in an exponent or an argument: SymPy would take exp(t/10) with the exact 0.1
    # for a polynomial of degree 10^15 in exp(t/2^55).
    if value.is_Float:
        return sys.modules["sympy"].Rational(value)
    if value.is_Pow and value.exp.is_Integer:
        return _exact_expression(value.base) ** value.exp
    return (
        value.func(*map(_exact_expression, value.args)) if value.is_Add or value.is_Mul else value
    )


def rounded(value: Coefficient) -> float | Wide:
    """A number rounded to 53 bits."""
    return wide.join(*wide.split(value))


def float_if_equal(value: Coefficient) -> Coefficient:
    """Return a Fraction as a float if that changes nothing, and any other value as it is."""
    if type(value) is not Fraction or value.numerator.bit_length() > 53:
        return value
    is_power_of_2 = value.denominator.bit_count() == 1 and value.denominator.bit_length() < 1000
    return float(value) if is_power_of_2 else value


def public(value: Coefficient) -> Coefficient:
    """A coefficient as users get it: beyond the range of a float, it is an exact number."""
    return exact(value) if type(value) is Wide else value


def is_negative(value: Coefficient) -> bool:
    """Whether a number is below 0. A symbolic coefficient counts only if SymPy can tell."""
    if is_symbolic(value):
        return bool(value.is_negative)
    return bool((value.mantissa if type(value) is Wide else value) < 0)


def is_nonnegative(value: Coefficient) -> bool:
    """Whether a coefficient is known to be at least 0."""
    return bool(value.is_nonnegative) if is_symbolic(value) else not is_negative(value)


def log_abs(value: Coefficient) -> float:
    """log |value| for a number of any size; -inf for 0."""
    if not value:
        return -math.inf
    mantissa, exponent = wide.split(value)
    if abs(exponent) < 1000:
        return math.log(abs(math.ldexp(mantissa, exponent)))
    return math.log(abs(mantissa)) + exponent * math.log(2)


def bit_size(value: Coefficient) -> int:
    """About how many bits it takes to write a number exactly; 0 for a symbolic one."""
    if type(value) in EXACT:
        return int(max(value.numerator.bit_length(), value.denominator.bit_length()))
    return abs(wide.split(value)[1]) if type(value) in ROUNDED else 0


def times(left: Coefficient, right: Coefficient) -> Coefficient:
    """Return the product. It is exact for exact numbers, and a `Wide` where no float holds it."""
    left_type, right_type = type(left), type(right)
    if left_type in EXACT and right_type in EXACT:
        return left * right
    if left_type is float is right_type and _SMALLEST <= abs(product := left * right) <= _LARGEST:
        return product
    if left_type is float and right_type is int and right == 1 and abs(left) >= _SMALLEST:
        return left
    if left_type in NUMERIC and right_type in NUMERIC:
        (first, high), (second, low) = wide.split(left), wide.split(right)
        return wide.join(first * second, high + low)
    return _settled(public(left) * public(right))


def divide(left: Coefficient, right: Coefficient) -> Coefficient:
    if type(left) in EXACT and type(right) in EXACT:
        return Fraction(left, right)
    if type(left) in NUMERIC and type(right) in NUMERIC:
        (first, high), (second, low) = wide.split(left), wide.split(right)
        return wide.join(first / second, high - low)
    return _settled(public(left) / public(right))


def plus(left: Coefficient, right: Coefficient) -> Coefficient:
    left_type, right_type = type(left), type(right)
    if left_type in EXACT and right_type in EXACT:
        return left + right
    if left_type is float is right_type and abs(total := left + right) <= _LARGEST:
        return total
    return add_all((left, right))


def add_all(values: Collection[Coefficient]) -> Coefficient:
    """The sum, with a single rounding if any value is a float."""
    types = set(map(type, values))
    if types <= EXACT:
        return sum(values)
    if types == {float}:
        try:
            return math.fsum(values)
        except OverflowError:
            pass
    if types <= NUMERIC:
        parts = [wide.split(value) for value in values if value]
        top = max((exponent for _, exponent in parts), default=0)
        if all(top - exponent < 900 for _, exponent in parts):
            return wide.join(math.fsum(math.ldexp(part, power - top) for part, power in parts), top)
        # The large values may cancel, and leave the small ones as the whole answer.
        return rounded(sum(map(exact, values)))
    return _settled(sys.modules["sympy"].Add(*map(public, values)))


def multiply_all(values: Iterable[Coefficient]) -> Coefficient:
    iterator = iter(values)
    product = next(iterator, 1)
    for value in iterator:
        product = times(product, value)
    return product


def common_denominator(values: Collection[Coefficient]) -> tuple[list[int], int]:
    """Numbers as integers over one denominator, exactly."""
    ratios = [value.as_integer_ratio() for value in values]
    denominator = math.lcm(*{below for _, below in ratios})
    return [above * (denominator // below) for above, below in ratios], denominator


def nearest_float(value: Any) -> Any:
    """Return an exact number as the float that it rounds to, and anything else as it is."""
    return public(rounded(value)) if type(value) in EXACT else value
