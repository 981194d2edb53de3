"""Deciding whether two polynomials are the same function, without enumerating or expanding.

Two multilinear polynomials are the same function exactly when they agree at every point whose
coordinates sum to 1 per variable. The fingerprint is the value at one such point, modulo a prime.
Both are drawn afresh in each process, so no input is bad for them. A nonzero difference of degree d
with coefficients of b bits goes unseen with probability under (d + b)·2^-150.
"""

from __future__ import annotations

import hashlib
import math
import random
import secrets
import sys
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from mlrpoly.algebra.coefficients import Coefficient, as_coefficient, is_symbolic, simplified
from mlrpoly.algebra.expanded import Monomials, one_hot
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.algebra.variables import Label, Variable
from mlrpoly.algebra.wide import Wide

_SEED = secrets.token_bytes(32)


def fingerprint(terms: AnyTerms) -> int:
    """A number that depends on the function alone, not on its terms, form or scope."""
    variables = terms.scope.variables
    return _value(terms, {position: _point(variables[position]) for position in terms.used()})


def function_hash(terms: AnyTerms, mark: int) -> int:
    """A hash for terms with the fingerprint `mark`. A constant hashes as its number does."""
    # A constant has the same value at the random point as at the first state of each variable.
    corner = {position: one_hot(terms.scope.sizes[position], 0) for position in terms.used()}
    if _value(terms, corner) == mark:
        value = simplified(terms.exact().value_at({}))
        if not is_symbolic(value):
            return hash(value)
    return hash(mark)


def _value(terms: AnyTerms, point: Mapping[int, Sequence[int]]) -> int:
    prime, total = _prime(), 0
    for key, coefficient in terms.coefficients.items():
        value = _residue(coefficient)
        if isinstance(terms, Monomials):
            for position, code in map(terms.scope.locate, key):
                value = value * point[position][code] % prime
        else:
            for position, weights in key:
                pairs = zip(weights, point[position], strict=True)
                value = value * sum(_residue(w) * x for w, x in pairs if w and x) % prime
        total += value
    return total % prime


def _point(variable: Variable) -> list[int]:
    """Random coordinates that sum to 1. They follow the labels, whatever their order."""
    draws = [_draw(f"{variable.name!a}={_spelling(state)}") for state in variable.states]
    share = (1 - sum(draws)) * _inverse(len(draws))
    return [(draw + share) % _prime() for draw in draws]


def _spelling(label: Label) -> str:
    """The same text for equal labels, such as 1, 1.0 and True."""
    if isinstance(label, str) or (isinstance(label, float) and not label.is_integer()):
        return ascii(label)
    return hex(int(label))


def _draw(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), key=_SEED).digest()) % _prime()


def _residue(value: Coefficient) -> int:
    if type(value) is Wide:
        return _residue(value.mantissa) * pow(2, value.exponent, _prime())
    if is_symbolic(value):
        # Radicals obey relations that free symbols do not, and expanding applies them.
        powers = value.atoms(sys.modules["sympy"].Pow)
        return _symbolic_residue(value if all(p.exp.is_Integer for p in powers) else value.expand())
    numerator, denominator = value.as_integer_ratio()
    return int(numerator * _inverse(denominator))


def _symbolic_residue(expression: Any) -> int:
    """The value of a rational function, with a random residue for each symbol or other part."""
    prime = _prime()
    if expression.is_Number:
        return _residue(as_coefficient(expression))
    if expression.is_Add:
        return sum(map(_symbolic_residue, expression.args)) % prime
    if expression.is_Mul:
        return math.prod(map(_symbolic_residue, expression.args)) % prime
    if expression.is_Pow and expression.exp.is_Integer:
        return pow(_symbolic_residue(expression.base), int(expression.exp), prime)
    return _draw(ascii(sys.modules["sympy"].srepr(expression)))


@lru_cache(maxsize=4096)
def _inverse(value: int) -> int:
    return pow(value, -1, _prime())


@cache
def _prime() -> int:
    """A random prime of 160 bits. It follows from the seed, so racing threads find the same one.

    SymPy could supply it, but takes longer to import than most programs spend on `==`. A composite
    passes each of the 80 Miller-Rabin rounds with probability at most 1/4.
    """
    generator = random.Random(_SEED)
    while True:
        candidate = generator.getrandbits(160) | 1 << 159 | 3  # so (candidate - 1) / 2 is odd
        bases = (generator.randrange(2, candidate - 1) for _ in range(80))
        if all(pow(base, candidate // 2, candidate) in (1, candidate - 1) for base in bases):
            return candidate
