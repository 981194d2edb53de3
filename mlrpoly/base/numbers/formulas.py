"""Keeping symbolic coefficients short, and recognizing formulas that are constant.

SymPy's `cancel` and `factor` can take exponential time, so they run only on formulas that have few
symbols or few monomials. Larger ones are tested for being constant by their residues.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Set
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    as_coefficient,
    exact,
    has_floats,
    is_symbolic,
)
from mlrpoly.base.numbers.residues import prime, residue
from mlrpoly.errors import ArgumentError

_FEW_SYMBOLS = 2  # in which even a long formula multiplies out to a short one
_SHORT, _FACTORABLE = 64, 600  # monomials


@lru_cache(maxsize=4096)
def _monomial_count(value: Any) -> int:
    """At most how many monomials multiplying out gives, above and below the line."""
    if value.is_Add or value.is_Mul:
        counts = map(_monomial_count, value.args)
        return min(sum(counts) if value.is_Add else math.prod(counts), 10**9)
    if value.is_Pow and value.exp.is_Integer:
        return int(_monomial_count(value.base) ** min(abs(int(value.exp)), 30))
    return 1


def _length(value: Any) -> int:
    return 1 + sum(map(_length, value.args))


def compact(value: Coefficient) -> Coefficient:
    """Multiply out a polynomial formula in few symbols, and return any other value unchanged.

    A long pass calls this between steps, since a nested formula could double in size at each.
    """
    if (
        is_symbolic(value)
        and _monomial_count(value) > 1
        and len(value.free_symbols) <= _FEW_SYMBOLS
    ):
        return as_coefficient(value.expand() if value.is_polynomial() else value)
    return value


class Ring:
    """SymPy's sparse polynomials in a few generators, which multiply far faster than expressions.

    A generator is a symbol, or a part such as exp(K) that is no polynomial in the symbols.
    """

    def __init__(self, formulas: list[Any]) -> None:
        self._ring, elements = sys.modules["sympy"].sring(formulas, field=True)
        self._elements = dict(zip(formulas, elements, strict=True))

    @staticmethod
    def of(values: Set[Coefficient]) -> Ring | None:
        """Return the ring that holds all these, or None if it would need many generators."""
        sympy, formulas = sys.modules["sympy"], sorted(filter(is_symbolic, values), key=str)
        symbols = set().union(*(value.free_symbols for value in formulas))
        if not 0 < len(symbols) <= _FEW_SYMBOLS or any(map(has_floats, values)):
            return None
        made = Ring(formulas)
        generators = made._ring.symbols
        has_quotients = any(part.is_Pow and not part.base.is_Atom for part in generators)
        is_plain = made._ring.domain == sympy.QQ and 0 < len(generators) <= 2 * _FEW_SYMBOLS
        return made if is_plain and not has_quotients else None

    def element(self, value: Any) -> Any:
        """Return a coefficient as an element. A whole number serves as it is."""
        if type(value) is int or getattr(value, "ring", None) is self._ring:
            return value
        return self._elements[value] if is_symbolic(value) else self._ring(value)

    def coefficient(self, element: Any) -> Coefficient:
        """Return an element as a coefficient.

        Beyond plain symbols, repeated factors are drawn out, so a chain gives (exp(K) + 1)**49.
        """
        element = self._ring(element)
        value = element.as_expr()
        if len(element) > 4 and not all(part.is_Symbol for part in self._ring.symbols):
            scale, factors = element.sqf_list()
            powers = (factor.as_expr() ** power for factor, power in factors)
            product = sys.modules["sympy"].Mul(self._ring.domain.to_sympy(scale), *powers)
            value = min(value, product, key=_length)
        return as_coefficient(value)


def simplified(value: Coefficient) -> Coefficient:
    """Return the value with common factors cancelled, unless another shape is far shorter.

    A formula that is constant always comes back as its number.
    """
    if not is_symbolic(value):
        return value
    count = _monomial_count(value)
    if count <= _SHORT or len(value.free_symbols) <= _FEW_SYMBOLS:
        best = value.cancel().factor()
    elif (number := _hidden_number(value)) is not None:
        return number
    elif count <= min(_FACTORABLE, 4 * len(value.args)):  # it is multiplied out already
        best = value
    else:
        return value
    if _length(best) > 24 and not best.has(sys.modules["sympy"].Float):
        other = min(value, 1 - _upright((1 - best).factor()), key=_length)
        best = other if 3 * _length(other) < 2 * _length(best) else best
    return as_coefficient(best)


def _upright(product: Any) -> Any:
    """Return the same product, with each factor such as p·q - 1 written as 1 - p·q."""
    sympy = sys.modules["sympy"]
    sign, factors = 1, []
    for base, power in (factor.as_base_exp() for factor in sympy.Mul.make_args(product)):
        if base.is_Add and power.is_Integer and base.as_coeff_Add()[0] < 0:
            base, sign = -base, sign * (-1) ** power
        factors.append(base**power)
    return sympy.Mul(sign, *factors)


def _hidden_number(value: Any) -> Coefficient | None:
    """The number that a formula always equals, if there is one."""
    sympy = sys.modules["sympy"]
    symbols = sorted(value.free_symbols, key=str)
    point = {symbol: sympy.Rational(1, 3 + number % 5) for number, symbol in enumerate(symbols)}
    with suppress(ArgumentError):  # that point may be a pole
        number = as_coefficient(sympy.S(exact(value)).xreplace(point))
        if not is_symbolic(number) and residue(number) % prime() == residue(value):
            return number
    return None
