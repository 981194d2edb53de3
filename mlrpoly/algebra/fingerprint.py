"""Deciding whether two polynomials are the same function, without enumerating or expanding.

Two multilinear polynomials are the same function exactly when they agree at every point whose
coordinates sum to 1 per variable. The fingerprint is the value at one such point, modulo a prime.
Both are drawn afresh in each process, so no input is bad for them. A nonzero difference of degree d
with coefficients of b bits goes unseen with probability under (d + b)·2^-150.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mlrpoly import limits
from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.coefficients import as_coefficient, is_symbolic
from mlrpoly.algebra.expanded import Monomials, one_hot
from mlrpoly.algebra.labels import Label
from mlrpoly.algebra.residues import Residue, draw, inverse, prime, residue
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.algebra.variables import Variable
from mlrpoly.arrays import Array, blocks
from mlrpoly.deadline import NEVER, Deadline

_FEW_PAIRS = 100


def fingerprint(terms: AnyTerms) -> Residue:
    """A number that depends on the function alone, not on its terms, form or scope."""
    variables = terms.scope.variables
    return _value(terms, {position: _point(variables[position]) for position in terms.used()})


def function_hash(terms: AnyTerms, mark: Residue) -> int:
    """A hash for terms with the fingerprint `mark`. A constant hashes as its number does."""
    # A constant has the same value at the random point as at the first state of each variable.
    corner = {position: one_hot(terms.scope.sizes[position], 0) for position in terms.used()}
    if _value(terms, corner) == mark:
        value = terms.exact().value_at({})
        value = as_coefficient(value.simplify()) if is_symbolic(value) else value
        if not is_symbolic(value):
            return hash(value)
    return hash(mark)


def _value(terms: AnyTerms, point: Mapping[int, Sequence[int]]) -> Residue:
    modulus, total = prime(), 0
    for key, coefficient in terms.coefficients.items():
        value = residue(coefficient)
        if isinstance(terms, Monomials):
            for position, code in map(terms.scope.locate, key):
                value = value * point[position][code] % modulus
        else:
            for position, weights in key:
                pairs = zip(weights, point[position], strict=True)
                value = value * sum(residue(w) * x for w, x in pairs if w and x) % modulus
        total += value
    return total % modulus


def _point(variable: Variable) -> list[int]:
    """Random coordinates that sum to 1. They follow the labels, whatever their order."""
    draws = [draw(f"{variable.name!a}={_spelling(state)}") for state in variable.states]
    share = (1 - sum(draws)) * inverse(len(draws))
    return [(draw + share) % prime() for draw in draws]


def _spelling(label: Label) -> str:
    """The same text for equal labels, such as 1, 1.0 and True."""
    if isinstance(label, str) or (isinstance(label, float) and not label.is_integer()):
        return ascii(label)
    return hex(int(label))


def product_fingerprint(left: AnyTerms, right: AnyTerms, deadline: Deadline = NEVER) -> Residue:
    """That of left·right. Factored terms are paired as arrays, and their product is never built."""
    left, right = arithmetic.aligned(left, right)
    if isinstance(left, Monomials) or len(left) * len(right) < _FEW_PAIRS:
        return fingerprint(arithmetic.multiply(left.exact(), right.exact()))
    limits.check_pairs(len(left) * len(right), limits.SLOW_PAIRS, limits.TERMS)
    used = sorted({*left.used(), *right.used()})
    (values, tables), (other_values, other_tables) = (_tables(t, used) for t in (left, right))
    points = [np.array(_point(left.scope.variables[position]), object) for position in used]
    total = 0
    for rows in blocks(len(left), len(right)):
        pairs = np.outer(values[rows], other_values)
        for point, mine, its in zip(points, tables, other_tables, strict=True):
            deadline.check()
            pairs = pairs * ((mine[rows] * point % prime()) @ its.T) % prime()
        total += pairs.sum()
    return total % prime()


def _tables(terms: AnyTerms, positions: list[int]) -> tuple[Array, list[Array]]:
    """As residues: the coefficients, and the (terms, states) weights of each variable."""
    tables = {p: np.ones((len(terms), terms.scope.sizes[p]), object) for p in positions}
    for row, key in enumerate(terms.coefficients):
        for position, weights in terms.factors(key):
            tables[position][row] = [residue(weight) % prime() for weight in weights]
    values = [residue(value) % prime() for value in terms.coefficients.values()]
    return np.array(values, object), list(tables.values())
