"""The functions and powers that a coefficient may use in a text or in a saved file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import Coefficient, as_coefficient, bit_size, public
from mlrpoly.errors import ArgumentError, DataError, LimitError, brief

ELEMENTARY = (
    *("exp", "log", "Abs", "sign", "Min", "Max", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
NAMES = (*ELEMENTARY, "sqrt")
"""The functions that a text may call. SymPy prints `sqrt`, but stores it as a power."""


def call(name: str, arguments: Sequence[Coefficient]) -> Coefficient:
    """Apply SymPy's function of this name, which must be one of `NAMES`."""
    import sympy

    operands = [sympy.S(public(argument)) for argument in arguments]
    if name in ("exp", "sinh", "cosh"):
        _check_magnitude(operands[0], limits.COEFFICIENT_BITS // 2)
    try:
        return as_coefficient(getattr(sympy, name)(*operands))
    except (TypeError, ValueError) as error:
        problem = "is not a finite real number" if isinstance(error, ArgumentError) else "is wrong"
        shown = ", ".join(map(brief, arguments))
        raise DataError(f"{name}({shown}) {problem}. Check its arguments.") from error


def power(base: Coefficient, exponent: Coefficient) -> Coefficient:
    """Raise a coefficient to a negative, fractional or symbolic power."""
    import sympy

    raised_to = sympy.S(public(exponent))
    _check_magnitude(
        raised_to, min(limits.SYMBOLIC_DEGREE, limits.COEFFICIENT_BITS // max(1, bit_size(base)))
    )
    value = sympy.S(public(base)) ** raised_to
    if value.is_real is False or value is sympy.nan:
        raise DataError(f"{brief(base)} to the power {brief(exponent)} is no finite real number.")
    return as_coefficient(value)


def _check_magnitude(exponent: Any, most: int) -> None:
    if exponent.is_Number and abs(exponent) > most:
        raise LimitError(f"The text has an exponent of more than {most:,}. Rescale it.")
