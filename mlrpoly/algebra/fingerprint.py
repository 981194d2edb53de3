"""Deciding whether two polynomials are the same function, without enumerating or expanding.

Two multilinear polynomials are the same function exactly when they agree at every point whose
coordinates sum to 1 per variable. The fingerprint is the value at one such point, modulo a prime:
a Schwartz-Zippel test. Both are drawn afresh in each process, so no input is bad for them. A
nonzero difference of degree d with coefficients of b bits goes unseen with probability under
(d + b)·2^-150.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.algebra.semirings import one_hot
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, blocks, starts_of
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.coefficients import as_coefficient, is_symbolic
from mlrpoly.base.numbers.residues import Residue, draw, inverse, prime, residue
from mlrpoly.networks.semiring import Semiring, Weights

_SHORT_PRODUCT = 16  # Up to this many coordinates are multiplied before the prime is taken out.
_FEWEST_PAIRS_FOR_TABLES = 100  # with fewer pairs of terms than this, the product is simply built


def fingerprint(terms: Form) -> Residue:
    """A number that depends on the function alone, not on its terms, form or scope."""
    variables = terms.scope.variables
    return _value(terms, {position: _point(variables[position]) for position in terms.used()})


def _value(terms: Form, point: Mapping[int, Sequence[int]]) -> Residue:
    """Return the value modulo the prime, with these coordinates for the variables in use."""
    if not isinstance(terms, Monomials) or terms.is_symbolic() or terms.degree() > _SHORT_PRODUCT:
        return terms.fold(_AtPoint(point))
    coordinates = np.empty(len(terms.scope.owners), object)
    for position, own in point.items():
        coordinates[terms.scope.offsets[position] : terms.scope.offsets[position + 1]] = own
    total = 0
    for part in terms.slices(blocks(len(terms), _SHORT_PRODUCT)):
        values, degrees = part.values.exact(), part.arrays.degrees
        products = np.ones(len(part), object)
        factors = coordinates.take(part.arrays.literals)
        products[degrees > 0] = np.multiply.reduceat(factors, starts_of(degrees)[degrees > 0])
        numbers = values.array.tolist()
        numbers = list(map(residue, numbers)) if values.kind is object else numbers
        total += sum(map(operator.mul, numbers, products.tolist())) * inverse(values.denominator)
    return total % prime()


def function_hash(terms: Form, mark: Residue) -> int:
    """A hash for terms with the fingerprint `mark`. A constant hashes as its number does."""
    # A constant has the same value at the random point as at the first state of each variable.
    corner = {position: one_hot(terms.scope.sizes[position], 0) for position in terms.used()}
    if _value(terms, corner) == mark:
        value = terms.exact().value_at({})
        value = as_coefficient(value.simplify()) if is_symbolic(value) else value
        if not is_symbolic(value):
            return hash(value)
    return hash(mark)


class _AtPoint(Semiring[Residue]):
    """The value modulo the prime, at a point whose coordinates sum to 1 for each variable."""

    def __init__(self, point: Mapping[int, Sequence[int]]) -> None:
        self._point, self._prime = point, prime()

    number = staticmethod(residue)

    def indicator(self, position: int, code: int) -> Residue:
        return self._point[position][code]

    def factor(self, position: int, weights: Weights) -> Residue:
        return sum(
            residue(w) * x for w, x in zip(weights, self._point[position], strict=True) if w and x
        )

    def product(self, values: Iterable[Residue]) -> Residue:
        product = 1
        for value in values:
            product = product * value % self._prime
        return product

    def sum(self, values: Iterable[Residue]) -> Residue:
        return sum(values) % self._prime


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


def product_fingerprint(left: Form, right: Form, deadline: Deadline = NEVER) -> Residue:
    """Return the fingerprint of left·right.

    Many factored terms are paired as arrays, so that their product is never built.
    """
    left, right = arithmetic.aligned(left, right)
    both = isinstance(left, Products) and isinstance(right, Products)
    if not both or len(left) * len(right) < _FEWEST_PAIRS_FOR_TABLES:
        return fingerprint(arithmetic.multiply(left.exact(), right.exact()))
    limits.check_pairs(len(left) * len(right), limits.SLOW_PAIRS, limits.TERMS)
    used = sorted({*left.used(), *right.used()})
    (values, tables), (other_values, other_tables) = (
        _tables(as_factored(t), used) for t in (left, right)
    )
    points = [np.array(_point(left.scope.variables[position]), object) for position in used]
    total = 0
    for rows in blocks(len(left), len(right)):
        pairs = np.outer(values[rows], other_values)
        for point, mine, its in zip(points, tables, other_tables, strict=True):
            deadline.check()
            pairs = pairs * ((mine[rows] * point % prime()) @ its.T) % prime()
        total += pairs.sum()
    return total % prime()


def _tables(terms: Products, positions: list[int]) -> tuple[Array, list[Array]]:
    """Return residues: the (terms,) coefficients, and (terms, states) weights per variable."""
    tables = {p: np.ones((len(terms), terms.scope.sizes[p]), object) for p in positions}
    for row, (_, factors) in enumerate(terms.terms()):
        for position, weights in factors:
            tables[position][row] = [residue(weight) % prime() for weight in weights]
    values = [residue(value) % prime() for value, _ in terms.terms()]
    return np.array(values, object), list(tables.values())
