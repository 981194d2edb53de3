"""Coefficients other than floats as JSON values.

A SymPy expression is written as a tree of lists, `[operation, *operands]`. It is never text, so
reading one evaluates no code.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from mlrpoly.base import limits
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import Coefficient, as_coefficient
from mlrpoly.errors import ArgumentError, LimitError, brief, listing
from mlrpoly.formats.functions import ELEMENTARY

_CONSTANTS = ("pi", "E", "EulerGamma", "GoldenRatio")
_OPERATIONS = ("Add", "Mul", "Pow", *ELEMENTARY)


def require(condition: bool, fault: str) -> None:
    """Raise a ValueError, which `saved.read` reports as damage, unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def encode_number(value: Coefficient) -> Any:
    """Return a coefficient that is no float as JSON."""
    # In hexadecimal, which Python converts in linear time at any length.
    if type(value) is int:
        return value if abs(value) < 2**53 else ["int", f"{value:x}"]
    if type(value) is Fraction:
        return ["fraction", f"{value.numerator:x}", f"{value.denominator:x}"]
    if type(value) is wide.Wide:
        return ["wide", value.mantissa, value.exponent]
    tree = _tree(value)
    _check_size(tree)  # so that nothing is saved that would not load
    return ["sympy", tree]


def decode_number(entry: Any, n_variables: int | None) -> Coefficient:
    """Undo `encode_number`.

    The range of a wide float is limited by the number of variables. None lifts that limit.
    """
    if type(entry) is int:
        return entry
    match entry:
        case ["int", str(digits)]:
            return int(digits, 16)
        case ["fraction", str(above), str(below)]:
            return Fraction(int(above, 16), int(below, 16))
        case ["wide", float(mantissa), int(exponent)] if math.isfinite(mantissa):
            if n_variables is not None:
                # Each variable may bring a float's whole range, which is under 1,100 bits.
                _check_exponent(exponent, limits.COEFFICIENT_BITS + 1100 * n_variables)
            return wide.join(mantissa, exponent)
        case ["sympy", tree]:
            _check_size(tree)
            return as_coefficient(_expression(tree))
    raise ValueError(f"{brief(entry)} is not a number")


def _check_exponent(exponent: int, most: int) -> None:
    if abs(exponent) > most:
        raise LimitError(
            f"A coefficient has the exponent {brief(exponent)}, and the limit for a file is "
            f"{most:,}. Rescale the polynomial before saving it."
        )


def _check_size(tree: Any, depth: int = 0, degree: int = 1) -> None:
    """Refuse a tree that is nested too deeply, or whose powers multiply to too high a degree."""
    if depth > limits.NESTING:
        raise LimitError(f"A coefficient is nested over {limits.NESTING} deep. Expand it first.")
    if tree[0] == "Pow":
        degree *= max(1, _magnitude(tree[2]))
        _check_exponent(degree, limits.SYMBOLIC_DEGREE)
    if tree[0] in (*_OPERATIONS, "Function"):
        branches = tree[2:] if tree[0] == "Function" else tree[1:]  # A function's name comes first.
        for branch in branches:
            _check_size(branch, depth + 1, degree)


def _magnitude(tree: Any) -> int:
    """Return the largest integer that an exponent could be, with its symbols taken as 1."""
    if tree[0] == "Rational":
        return abs(int(tree[1], 16)) // int(tree[2], 16)
    sizes = [max(1, _magnitude(branch)) for branch in tree[1:]] if tree[0] in _OPERATIONS else [1]
    if tree[0] == "Pow":
        return int(min(sizes[0], 2**32) ** min(sizes[1], 64))
    return math.prod(sizes) if tree[0] == "Mul" else sum(sizes)


def _tree(expression: Any) -> list[Any]:
    """Return the tree of a SymPy expression. A function that a file cannot hold is refused."""
    import sympy

    from mlrpoly.algebra.parameters import Parameter

    name = type(expression).__name__
    if expression.is_Rational:
        return ["Rational", f"{expression.p:x}", f"{expression.q:x}"]
    if expression.is_Float:
        sign, mantissa, exponent, _ = expression._mpf_
        return ["Float", f"{int(mantissa) * (-1) ** sign:x}", exponent, expression._prec]
    if type(expression) is sympy.Symbol:
        return ["Symbol", expression.name, dict(sorted(expression.assumptions0.items()))]
    if type(expression) is Parameter:
        return ["Parameter", expression.name, _tree(expression.low), _tree(expression.high)]
    for constant in _CONSTANTS:
        if expression is getattr(sympy, constant):
            return [constant]
    if name in _OPERATIONS and type(expression) is getattr(sympy, name):
        return [name, *map(_tree, expression.args)]
    if isinstance(expression, sympy.Function) and expression.func == sympy.Function(name):
        return ["Function", name, *map(_tree, expression.args)]
    raise ArgumentError(
        f"The coefficient {brief(expression)} cannot be saved: a file holds symbols, numbers and "
        f"{listing(_OPERATIONS, 20)}. Replace it with map_coefficients."
    )


def _expression(tree: Any) -> Any:
    """Undo `_tree`. Only the known operations and constants are looked up in SymPy."""
    import sympy

    from mlrpoly.algebra.parameters import parameter

    match tree:
        case ["Rational", str(above), str(below)] if int(below, 16):
            return sympy.Rational(int(above, 16), int(below, 16))
        case ["Float", str(mantissa), int(exponent), int(precision)] if precision > 0:
            _check_exponent(abs(exponent) + precision, limits.COEFFICIENT_BITS)
            exact = sympy.Integer(int(mantissa, 16)) * sympy.Integer(2) ** exponent
            return sympy.Float(exact, precision=precision)
        case ["Symbol", str(name), dict(facts)] if all(type(v) is bool for v in facts.values()):
            return sympy.Symbol(name, **facts)
        case ["Parameter", str(name), ["Rational", *_] as low, ["Rational", *_] as high]:
            return parameter(name, _expression(low), _expression(high))
        case [str(name)] if name in _CONSTANTS:
            return getattr(sympy, name)
        case ["Function", str(name), *branches]:
            return sympy.Function(name)(*map(_expression, branches))
        case [str(name), _, *_] if name in _OPERATIONS:
            # As it was saved, and with nothing computed on the file's say.
            return getattr(sympy, name)(*map(_expression, tree[1:]), evaluate=False)
    raise ValueError(f"{brief(tree)} is not an expression")
