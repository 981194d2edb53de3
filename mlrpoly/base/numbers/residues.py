"""Coefficients modulo a random prime, by a map that respects sums and products.

A symbol becomes a random residue. Rational powers of symbols, of whole numbers and of exponentials
become true roots modulo the prime, so that sqrt(2)·sqrt(3) is sqrt(6) there too. Other roots are
adjoined formally. Sines and their relatives are written as exponentials. Any other function is a
random residue that depends on those of its arguments.
Only valid identities are used, so equal residues mean equal coefficients, but for chance.
"""

from __future__ import annotations

import hashlib
import math
import random
import secrets
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache, reduce
from typing import Any, TypeAlias

from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import Coefficient, as_coefficient, is_symbolic
from mlrpoly.base.numbers.wide import Wide
from mlrpoly.errors import LimitError

_SEED = secrets.token_bytes(32)
_ODD_PRIMES = math.prod(n for n in range(3, 100, 2) if all(n % d for d in range(3, n, 2)))
_BY_EXPONENTIALS = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

Residue: TypeAlias = Any
"""An int, or a `Surd`. Both take +, * and % by the prime."""

_Roots: TypeAlias = frozenset[tuple[Residue, Fraction]]
"""A product of formal roots: distinct bases, each with an exponent between 0 and 1."""


@cache
def prime() -> int:
    """A random prime of 160 bits. It follows from the seed, so racing threads find the same one.

    Its squares form a group of odd order with no factor below 100, in which roots are unique.
    SymPy takes longer to import than most programs spend on `==`, so this runs Miller-Rabin's test
    itself; a composite passes each of the 80 rounds with probability at most 1/4.
    """
    generator = random.Random(_SEED)
    while True:
        # A candidate is 3 modulo 4, for which a round of Miller and Rabin is a single power.
        candidate = generator.getrandbits(160) | 1 << 159 | 3
        bases = (generator.randrange(2, candidate - 1) for _ in range(80))
        if math.gcd(candidate * (candidate - 1), _ODD_PRIMES) == 1 and all(
            pow(base, candidate // 2, candidate) in (1, candidate - 1) for base in bases
        ):
            return candidate


def draw(text: str) -> int:
    """A random residue, the same for the same text within a process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), key=_SEED).digest()) % prime()


@lru_cache(maxsize=4096)
def inverse(value: Residue) -> Residue:
    return value.inverse() if isinstance(value, Surd) else pow(value, -1, prime())


def residue(value: Coefficient) -> Residue:
    """A coefficient's image, not always reduced."""
    if type(value) is int:
        return value
    if type(value) is Wide:
        return residue(value.mantissa) * pow(2, value.exponent, prime())
    if is_symbolic(value):
        return _of_expression(value)
    numerator, denominator = value.as_integer_ratio()
    return numerator * inverse(denominator)


@dataclass(frozen=True)
class Surd:
    """A sum of residues times products of formal roots. One without roots is a plain int."""

    parts: frozenset[tuple[_Roots, int]]

    def __repr__(self) -> str:
        """The same text for equal values."""
        return repr(sorted((sorted(map(repr, roots)), value) for roots, value in self.parts))

    def __add__(self, other: Residue) -> Residue:
        return _sum([*self.parts, *_parts(other)])

    def __mul__(self, other: Residue) -> Residue:
        if len(self.parts) * len(_parts(other)) > limits.ROOT_PRODUCTS:
            raise LimitError(
                "The coefficients hold too many roots of different sums to be compared. Give their "
                "symbols values with substitute, or replace each root with map_coefficients."
            )
        products = (
            _monomial([*mine, *its], value * other_value)
            for mine, value in self.parts
            for its, other_value in _parts(other)
        )
        return _sum(part for product in products for part in _parts(product))

    def __mod__(self, _: int) -> Surd:
        return self

    __radd__, __rmul__ = __add__, __mul__

    def inverse(self) -> Residue:
        """Return 1/self.

        That is q(self) for a polynomial q with self·q(self) = 1, which Gaussian elimination on the
        powers of self finds.
        """
        basis: list[tuple[_Roots, Residue, Residue]] = []  # a pivot, self·factor, and the factor

        def remainder(value: Residue, factor: Residue) -> tuple[Residue, Residue]:
            for pivot, row, row_factor in basis:
                amount = -dict(_parts(value)).get(pivot, 0)
                value, factor = (value + amount * row) % prime(), factor + amount * row_factor
            return value, factor % prime()

        power: Residue = 1
        while (found := remainder(1, 0))[0] != 0:
            row, factor = remainder(power * self, power)
            if row == 0:
                raise ZeroDivisionError("A coefficient has a denominator that may be 0.")
            pivot, lead = next(iter(_parts(row)))
            basis.append((pivot, row * inverse(lead), factor * inverse(lead)))
            power = power * self
        return -1 * found[1]


def _parts(value: Residue) -> Any:
    return value.parts if isinstance(value, Surd) else [(frozenset(), value)]


def _sum(parts: Iterable[tuple[_Roots, int]]) -> Residue:
    sums: dict[_Roots, int] = {}
    for roots, value in parts:
        sums[roots] = (sums.get(roots, 0) + value) % prime()
    kept = frozenset(part for part in sums.items() if part[1])
    return Surd(kept) if any(roots for roots, _ in kept) else sums.get(frozenset(), 0)


def _monomial(powers: Iterable[tuple[Residue, Fraction]], scale: int = 1) -> Residue:
    """scale·Π base^exponent, with the whole part of each exponent multiplied out."""
    exponents: dict[Residue, Fraction] = {}
    for base, exponent in powers:
        exponents[base] = exponents.get(base, 0) + exponent
    roots = _sum([(frozenset((b, e % 1) for b, e in exponents.items() if e % 1), scale)])
    wholes = [_power(base, e // 1) for base, e in exponents.items() if e // 1]
    return _product([roots, *wholes]) if wholes else roots


def _product(values: Iterable[Residue]) -> Residue:
    return reduce(lambda left, right: left * right % prime(), values, 1)


def _power(base: Residue, exponent: int) -> Residue:
    if not isinstance(base, Surd):
        return pow(base, exponent, prime())
    if exponent < 0:
        base = inverse(base)
    result = 1
    for digit in f"{abs(exponent):b}":
        result = _product([result, result, base if digit == "1" else 1])
    return result


def _root(base: int, exponent: Fraction) -> Residue:
    """base^exponent, where no relation ties the base to others: a symbol's image, or a prime."""
    order = prime() // 2
    if math.gcd(exponent.denominator, order) > 1:
        return _monomial([(base, exponent)])
    # Either base or -base is a square, so one formal root of -1 serves all bases.
    is_square = pow(base, order, prime()) == 1
    power = exponent.numerator * pow(exponent.denominator, -1, order)
    root = pow(base if is_square else -base, power, prime())
    return root if is_square else _monomial([(prime() - 1, exponent)], root)


def _free(text: str) -> int:
    """The image of an indeterminate. It is a square, so its roots are plain residues."""
    return pow(draw(text), 2, prime())


@lru_cache(maxsize=4096)
def _of_expression(expression: Any) -> Residue:
    """Return the residue of a SymPy expression, by recursion over its tree."""
    sympy = sys.modules["sympy"]
    if expression.is_Number:
        return residue(as_coefficient(expression)) % prime()
    if expression.is_Add:
        return sum(map(_of_expression, expression.args)) % prime()
    if expression.is_Mul:
        return _product(map(_of_expression, expression.args))
    if expression.is_Pow:
        return _of_power(*expression.args)
    if isinstance(expression, sympy.exp) or expression is sympy.E:
        return _of_power(sympy.E, *expression.args or [sympy.S.One])
    if expression is sympy.I:
        return _monomial([(prime() - 1, Fraction(1, 2))])
    if type(expression).__name__ in _BY_EXPONENTIALS and expression.is_Function:
        rewritten = expression.rewrite(sympy.exp, deep=False)
        if rewritten.func != expression.func:
            return _of_expression(rewritten)
    if expression.is_Symbol:  # not by srepr, which differs between equal symbols
        facts = sorted(expression.assumptions0.items())
        marks = [getattr(expression, mark, None) for mark in ("dummy_index", "low", "high")]
        return _free(ascii((expression.name, facts, marks)))
    if expression.is_Function and all(isinstance(a, sympy.Expr) for a in expression.args):
        return _free(ascii((str(expression.func), [_of_expression(a) for a in expression.args])))
    return _free(ascii(sympy.srepr(expression)))


def _of_power(base: Any, exponent: Any) -> Residue:
    """Return the residue of base^exponent.

    The exponent is expanded into terms q·m with rational q, and the result is Π (base^m)^q. A
    positive rational base is first split into its prime factors.
    """
    sympy = sys.modules["sympy"]
    if exponent.is_Integer and base is not sympy.E:
        return _power(_of_expression(base), int(exponent))
    if base.is_Number and base > 0:
        factors = sympy.factorrat(sympy.Rational(base), limit=2**16)
    else:
        factors = {base: 1}
    images = []
    for factor, count in factors.items():
        factor = sympy.S(factor)
        # For e, the image only serves in the name of a new indeterminate below.
        image: Residue = "e" if factor is sympy.E else _of_expression(factor)
        for part in sympy.Add.make_args(sympy.expand(exponent)):
            number, rest = part.as_coeff_Mul()
            ratio = int(count) * Fraction(as_coefficient(sympy.Rational(number)))
            if rest != 1 or factor is sympy.E:
                images.append(_root(_free(ascii((image, "^", _of_expression(rest)))), ratio))
            elif factor.is_Atom and not factor.is_negative:
                images.append(_root(image, ratio))
            else:
                images.append(_monomial([(image, ratio)]))
    return _product(images)
