"""Rewriting a polynomial in another basis, such as Fourier's.

Each linear form is replaced by its image, and the terms are multiplied out. Nested terms are folded
over sums of monomials for that.

The exact coefficients of a model can be very long, so a result with too many terms would use up the
memory long before it reached its limit. Where that could happen, the fold is first rehearsed on
arrays, with hashes for the monomials and with numbers modulo a prime.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.flat.multiplying_out import NO_LITERAL, Choices, multiplied_out
from mlrpoly.algebra.flat.term_arrays import accumulated
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.semirings import one_hot
from mlrpoly.base.arrays import Array, starts_of
from mlrpoly.base.numbers.coefficients import Coefficient, add_all, times
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.errors import LimitError
from mlrpoly.networks.semiring import Semiring, Value, Weights

Expansion: TypeAlias = dict[Monomial, Coefficient]
"""A coefficient for each monomial in the new unknowns."""

Image: TypeAlias = Callable[[int, Weights], Expansion]
"""Gives the expansion of a linear form in the variable at a position."""

_PRIME = 2**31 - 1


def in_basis(terms: Form, image: Image, max_degree: float, max_terms: int | None) -> Monomials:
    """Return the expansion of exact terms, without the monomials above `max_degree`.

    The new unknowns are named by literals of the scope, each by one of its own variable.
    """
    settings = terms.scope.sizes, image, max_degree, max_terms
    if max_terms is not None and not isinstance(terms, Monomials) and not terms.is_symbolic():
        with suppress(ZeroDivisionError):  # the prime divides a denominator
            if terms.fold(_UpperBound(*settings)) > max_terms:
                terms.fold(_Rehearsal(*settings))
    if not isinstance(terms, FlatSum):
        return Monomials.of(terms.scope, terms.fold(_Expansions(*settings)))

    factors, indices = terms.factor_table()
    images = [[part for part in image(*factor).items() if part[1]] for factor in factors]
    counts = np.array(list(map(len, images)), np.intp)
    parts = list(chain.from_iterable(images))
    choices = Choices(
        starts_of(counts)[indices],
        counts[indices],
        np.array([key[0] if key else NO_LITERAL for key, _ in parts], np.intp),
        NumberArray.of([value for _, value in parts]),
    )
    check = partial(_check, max_terms)
    monomials = multiplied_out(terms.values, terms.arrays.degrees, choices, check, max_degree)
    found = accumulated(terms.scope, monomials, max_terms, lambda count, *_: check(count))
    return Monomials(terms.scope, *found)


def _check(max_terms: int | None, count: int) -> None:
    if max_terms is not None and count > max_terms:
        raise LimitError(
            f"The result has more than {max_terms:,} terms. Raise max_terms, or for fourier give "
            "a max_degree."
        )


class _Basis(Semiring[Value]):
    """What the three folds share.

    In a product no two factors share a variable, so nothing merges.
    """

    def __init__(
        self, sizes: list[int], image: Image, max_degree: float, max_terms: int | None
    ) -> None:
        self._sizes, self._image = sizes, image
        self._max_degree, self._max_terms = max_degree, max_terms
        self._check = partial(_check, max_terms)

    def indicator(self, position: int, code: int) -> Value:
        return self.factor(position, one_hot(self._sizes[position], code))

    def _nonzero_image(self, position: int, weights: Weights) -> Expansion:
        return {key: value for key, value in self._image(position, weights).items() if value}


class _UpperBound(_Basis[int]):
    """Counts the monomials as if none merged."""

    def number(self, value: Coefficient) -> int:
        return 1

    def factor(self, position: int, weights: Weights) -> int:
        return len(self._nonzero_image(position, weights))

    def product(self, values: Iterable[int]) -> int:
        return math.prod(values)

    def sum(self, values: Iterable[int]) -> int:
        return sum(values)


class _Rehearsal(_Basis[Array]):
    """Raises where the exact fold would. A sum is (3, monomials): hashes, degrees and residues.

    A monomial's hash is the sum of those of its unknowns. Two monomials with one hash, or a
    coefficient that the prime divides, only lower the count, so nothing is refused wrongly.
    """

    def _row(self, key: Monomial, value: Coefficient) -> tuple[int, int, int]:
        if value.denominator % _PRIME == 0:
            raise ZeroDivisionError
        hashed = sum(random.Random(unknown).getrandbits(62) for unknown in key)
        return hashed, len(key), value.numerator * pow(value.denominator, -1, _PRIME) % _PRIME

    def number(self, value: Coefficient) -> Array:
        return np.array([self._row((), value)], np.int64).T

    def factor(self, position: int, weights: Weights) -> Array:
        rows = [self._row(*item) for item in self._nonzero_image(position, weights).items()]
        return np.array(rows, np.int64).reshape(-1, 3).T

    def product(self, values: Iterable[Array]) -> Array:
        """Return the (3, monomials) product, without the monomials above the largest degree."""
        product = self.number(1)
        for value in values:
            parts = []
            for degree in np.unique(value[1]).tolist():
                left = product[:, product[1] + degree <= self._max_degree, None]
                right = value[:, None, value[1] == degree]
                self._check(left[0].size * right[0].size)
                joined = left + right
                joined[2] = left[2] * right[2] % _PRIME
                parts.append(joined.reshape(3, -1))
            product = np.concatenate([value[:, :0], *parts], axis=1)
            self._check(product.shape[1])
        return product

    def sum(self, values: Iterable[Array]) -> Array:
        waiting, count = [np.empty((3, 0), np.int64)], 0
        for value in values:
            waiting.append(value)
            count += value.shape[1]
            if count > (self._max_terms or 0):
                waiting, count = [self._merged(waiting)], 0
        total = self._merged(waiting)
        return total[:, total[2] != 0]

    def _merged(self, parts: list[Array]) -> Array:
        joined = np.concatenate(parts, axis=1)
        _, firsts, groups = np.unique(joined[0], return_index=True, return_inverse=True)
        self._check(len(firsts))
        merged: Array = joined[:, firsts]
        merged[2] = 0
        np.add.at(merged[2], groups, joined[2])
        merged[2] %= _PRIME
        return merged


class _Expansions(_Basis[Expansion]):
    """The exact fold. Monomials above the degree are dropped as they arise."""

    def number(self, value: Coefficient) -> Expansion:
        return {(): value}

    def factor(self, position: int, weights: Weights) -> Expansion:
        return self._nonzero_image(position, weights)

    def product(self, values: Iterable[Expansion]) -> Expansion:
        product: Expansion = {(): 1}
        for value in values:
            if self._max_degree == math.inf:
                self._check(len(product) * len(value))
            pairs = ((a, b) for a in product for b in value if len(a) + len(b) <= self._max_degree)
            product = {tuple(sorted(a + b)): times(product[a], value[b]) for a, b in pairs}
            self._check(len(product))
        return product

    def sum(self, values: Iterable[Expansion]) -> Expansion:
        groups = defaultdict(list)
        for value in values:
            for key, number in value.items():
                groups[key].append(number)
            self._check(len(groups))
        return {key: total for key, group in groups.items() if (total := add_all(group))}
