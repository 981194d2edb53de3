"""The coefficients of many terms, in the fastest array type that changes none of them.

Exact numbers are whole numerators over one denominator. They are int64 while no result can
overflow, and Python's integers after that. Floats are float64. Whatever fits neither, such as
symbols or numbers beyond the range of floats, is an array of objects. Each number comes out with
the value and the type that the functions of `coefficients.py` would give it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise

import numpy as np

from mlrpoly.base.arrays import Array, Integers
from mlrpoly.base.numbers import coefficients, vectors
from mlrpoly.base.numbers.coefficients import EXACT, Coefficient, add_all

_INT64_LIMIT = 2**63
_FLOAT_LIMIT = 2**53  # A float holds every whole number below this.
# Unrelated denominators have a huge common multiple. If it would lengthen a numerator by more bits
# than this, the Fractions stay objects.
_MOST_EXTRA_BITS = 512


class NumberArray:
    """An immutable sequence of coefficients.

    Attributes:
        array: the numerators, the floats or the objects.
        kind: `Fraction` for exact numbers, `float` or `object`.
        denominator: that of the exact numbers, not always the lowest. For other kinds it is 1.
        is_int: which of the numbers are ints, as a mask or as one bool for all. So `1 + 0.5*x` is
            of the kind `float`, and still has the constant 1 and not 1.0.
        bound: at least the magnitude of each numerator, or of each int among floats. It is
            `_INT64_LIMIT` for Python's integers of any size.
    """

    __slots__ = ("array", "bound", "denominator", "is_int", "kind")

    def __init__(
        self,
        array: Array,
        kind: type,
        denominator: int = 1,
        is_int: Array | bool = False,
        bound: int = 0,
    ) -> None:
        self.array, self.kind, self.denominator = array, kind, denominator
        self.is_int, self.bound = is_int, bound

    def __len__(self) -> int:
        return len(self.array)

    # From and to Python's numbers

    @staticmethod
    def of(numbers: Sequence[Coefficient] | Array) -> NumberArray:
        """Pack a list of coefficients, or a vector as `vectors.py` has them."""
        if isinstance(numbers, np.ndarray):
            if numbers.dtype == float and len(numbers):
                return NumberArray(numbers, float)
            numbers = numbers.tolist()
        types = set(map(type, numbers))
        if types <= {int}:
            return _exact(numbers, 1, True)
        is_int = int in types and np.array([type(number) is int for number in numbers])
        if types <= EXACT:
            ratios = [number.as_integer_ratio() for number in numbers]
            if common := _common_multiple({below for _, below in ratios}):
                return _exact(
                    [above * (common // below) for above, below in ratios], common, is_int
                )
        elif types <= {int, float}:
            bound = max(abs(n) for n in numbers if type(n) is int) if int in types else 0
            if bound < _FLOAT_LIMIT:
                return NumberArray(np.array(numbers, float), float, 1, is_int, bound)
        return NumberArray(np.fromiter(numbers, object, len(numbers)), object)

    def tolist(self) -> list[Coefficient]:
        cells: list[Coefficient] = self.array.tolist()
        below = self.denominator
        if isinstance(self.is_int, bool):
            is_plain = self.is_int or self.kind is not Fraction
            return cells if is_plain else [Fraction(above, below) for above in cells]
        pairs = zip(cells, self.is_int.tolist(), strict=True)
        if self.kind is float:
            return [int(cell) if is_int else cell for cell, is_int in pairs]
        return [above // below if is_int else Fraction(above, below) for above, is_int in pairs]

    def vector(self) -> Array:
        """Return the numbers as float64 if all are floats, and otherwise as Python's objects."""
        if self.kind is not Fraction and self.is_int is False:
            return self.array
        return np.fromiter(self.tolist(), object, len(self))

    def integers(self) -> tuple[list[int], int]:
        """Return the numbers exactly, as numerators over their lowest common denominator."""
        exact = self.exact()
        if exact.kind is object:
            return coefficients.common_denominator(exact.tolist())
        lowest = _exact_in_lowest_terms(exact)
        return lowest.array.tolist(), lowest.denominator

    def types(self) -> set[type]:
        if self.kind is object or not len(self.array):
            return set(map(type, self.array.tolist()))
        if isinstance(self.is_int, bool):
            return {int if self.is_int else self.kind}
        return {int if is_int else self.kind for is_int in set(self.is_int.tolist())}

    def is_negative(self) -> Array:
        if self.kind is object:
            return np.fromiter(map(coefficients.is_negative, self.array), bool, len(self))
        return self.array < 0

    def is_nonzero(self) -> Array:
        return self.array.astype(bool)

    # Choosing and joining

    def __getitem__(self, index: Array | slice) -> NumberArray:
        is_int = self.is_int if isinstance(self.is_int, bool) else self.is_int[index]
        return NumberArray(self.array[index], self.kind, self.denominator, is_int, self.bound)

    def only(self, is_kept: Array) -> NumberArray:
        return self._rearranged(lambda cells: cells.compress(is_kept))

    def _rearranged(self, arrange: Callable[[Array], Array]) -> NumberArray:
        is_int = self.is_int if isinstance(self.is_int, bool) else arrange(self.is_int)
        return NumberArray(arrange(self.array), self.kind, self.denominator, is_int, self.bound)

    @staticmethod
    def joined(parts: Sequence[NumberArray]) -> NumberArray:
        """Return the parts one after another. Equal numbers get equal cells in the array."""
        parts = [part for part in parts if len(part.array)]
        if len(parts) < 2:
            return parts[0] if parts else NumberArray.of([])
        arrays, bound = [part.array for part in parts], max([part.bound for part in parts])
        if all(part.is_int is True for part in parts):
            return NumberArray(np.concatenate(arrays), Fraction, 1, True, bound)
        denominators = {part.denominator for part in parts}
        if all(p.kind is Fraction for p in parts) and (common := _common_multiple(denominators)):
            if len(denominators) > 1:
                bound = max(max(1, part.bound) * (common // part.denominator) for part in parts)
                dtype = np.int64 if bound < _INT64_LIMIT else object
                arrays = [p.array.astype(dtype) * (common // p.denominator) for p in parts]
            bound = min(bound, _INT64_LIMIT)
            return NumberArray(np.concatenate(arrays), Fraction, common, _marks(parts), bound)
        if bound < _FLOAT_LIMIT and all(p.kind is float or p.is_int is True for p in parts):
            floats = np.concatenate(arrays).astype(float, copy=False)
            return NumberArray(floats, float, 1, _marks(parts), bound)
        return NumberArray(np.concatenate([part.vector() for part in parts], dtype=object), object)

    def replaced(self, places: Integers, new: NumberArray) -> NumberArray:
        """Return the numbers with new ones at these distinct places."""
        order = np.arange(len(self))
        order[places] = np.arange(len(self), len(self) + len(new))
        return NumberArray.joined([self, new])[order]

    # Arithmetic

    def map(self, function: Callable[[Coefficient], Coefficient]) -> NumberArray:
        return NumberArray.of(list(map(function, self.tolist())))

    def __neg__(self) -> NumberArray:
        return NumberArray(-self.array, self.kind, self.denominator, self.is_int, self.bound)

    def exact(self) -> NumberArray:
        """Return the numbers with each float replaced by the exact number that it stores."""
        if self.kind is Fraction:
            return self
        if self.kind is float and len(self):
            mantissas, exponents = np.frexp(self.array)
            lowest = min(int(exponents.min()), 53)
            if exponents.max() - lowest <= _MOST_EXTRA_BITS:
                whole = (mantissas * 2.0**53).astype(np.int64).astype(object)
                numerators, below = whole << (exponents - lowest), 2 ** (53 - lowest)
                is_int = self.array == np.floor(self.array)
                return _exact_in_lowest_terms(NumberArray(numerators, Fraction, below, is_int))
        return self.map(coefficients.exact)

    def times(self, other: NumberArray) -> NumberArray:
        """Return the products place by place. `other` may also be a single number."""
        left, right = self, other
        if (
            left.is_int is right.is_int is True
            and (bound := left.bound * right.bound) < _INT64_LIMIT
        ):
            return NumberArray(left.array * right.array, Fraction, 1, True, bound)
        is_exact = left.kind is right.kind is Fraction
        if left.bound * right.bound >= (_INT64_LIMIT if is_exact else _FLOAT_LIMIT):
            left, right = left._tightened(), right._tightened()
        bound = min(left.bound * right.bound, _INT64_LIMIT)
        is_int = left.is_int is not False and right.is_int is not False
        marks = is_int and left.is_int & right.is_int
        if not isinstance(marks, bool) and len(marks) != len(left):
            marks = marks.repeat(len(left))
        if is_exact:
            dtype = object if bound == _INT64_LIMIT else None
            product = np.multiply(left.array, right.array, dtype=dtype)
            return NumberArray(
                product, Fraction, left.denominator * right.denominator, marks, bound
            )
        if bound < _FLOAT_LIMIT and left._rounds_with(right) and right._rounds_with(left):
            try:
                with np.errstate(over="raise", under="raise"):
                    return NumberArray(left._floats() * right._floats(), float, 1, marks, bound)
            except (FloatingPointError, OverflowError):
                pass
        return NumberArray.of(vectors.multiplied(left.vector(), right.vector()))

    def pair_products(self, other: NumberArray, is_kept: Array | None = None) -> NumberArray:
        """Return `self[i] * other[j]` for each i and then each j, or for the marked pairs only."""
        if is_kept is not None:
            pairs = is_kept.nonzero()[0]
            rows = pairs // len(other)
            return self[rows].times(other[pairs - rows * len(other)])
        left = self._rearranged(lambda cells: cells.repeat(len(other.array)))
        return left.times(other._rearranged(lambda cells: cells[None].repeat(len(self), 0).ravel()))

    def _rounds_with(self, other: NumberArray) -> bool:
        """Return whether these numbers may become floats for their products with the others."""
        if self.kind is not Fraction or self.is_int is True:
            return self.kind is not object
        # An int among the others would give an exact product.
        return other.is_int is False and max(self.bound, self.denominator) < _FLOAT_LIMIT

    def _floats(self) -> Array:
        floats = self.array.astype(float, copy=False)
        return floats if self.denominator == 1 else floats / self.denominator

    def _tightened(self) -> NumberArray:
        """Return the same numbers with the least bound, which products and sums only ever raise."""
        if self.denominator > 1:
            return _exact_in_lowest_terms(self)
        if self.array.dtype == object:
            return self
        bound = int(np.abs(self.array).max(initial=0, where=self.kind is Fraction or self.is_int))
        return NumberArray(self.array, self.kind, 1, self.is_int, bound)

    def divided(self, divisor: Coefficient) -> NumberArray:
        if self.kind is Fraction and type(divisor) in EXACT:
            return self.times(NumberArray.of([Fraction(1, divisor)]))
        if self.kind is float and type(divisor) is float:
            try:
                with np.errstate(over="raise", under="raise"):
                    return NumberArray(self.array / divisor, float)
            except FloatingPointError:
                pass
        return self.map(lambda value: coefficients.divide(value, divisor))

    def scaled(self, places: Integers, factors: Array) -> NumberArray:
        """Return the numbers with the one at each `places[k]` multiplied by `factors[k]`.

        `factors` is a vector. `places` must not fall, and one that repeats takes all its factors.
        """
        if not len(places):
            return self
        starts = vectors.run_starts(places)
        products = NumberArray.of(vectors.products(factors, starts))
        if len(starts) == len(self):
            return self.times(products)
        places = places[starts]
        return self.replaced(places, self[places].times(products))

    def total(self) -> Coefficient:
        """Return the sum, with a single rounding. A sum of zero is the int 0."""
        if self.kind is not Fraction:
            return add_all(self.tolist()) or 0
        above = sum(self.array.tolist())
        is_int = self.is_int is True or not above or Fraction not in self.types()
        return above // self.denominator if is_int else Fraction(above, self.denominator)

    def totals_by(self, labels: Integers, n_labels: int) -> list[Coefficient]:
        """Return for each label from 0 the `total` of the numbers that have it."""
        in_order = self[labels.argsort(kind="stable")]
        ends = np.bincount(labels, minlength=n_labels).cumsum().tolist()
        return [in_order[low:high].total() for low, high in pairwise([0, *ends])]

    def added(self, repeats: Integers, firsts: Integers, *, round_once: bool) -> NumberArray:
        """Return the numbers with the one at each `repeats[k]` added to that at `firsts[k]`.

        No place is in both lists. With `round_once`, each sum of floats is rounded only at the end.
        """
        growth, limit = len(repeats) + 1, _INT64_LIMIT if self.kind is Fraction else _FLOAT_LIMIT
        if self.bound * growth >= limit:
            growth = int(np.bincount(firsts).max()) + 1
        own = self if self.bound * growth < limit else self._tightened()
        bound, is_int = min(own.bound * growth, _INT64_LIMIT), own.is_int
        is_plain = own.kind is Fraction or (own.kind is float and bound < limit)
        if own.kind is float and round_once:
            is_plain = is_plain and np.bincount(firsts).max() == 1  # Two floats round only once.
        if not isinstance(is_int, bool):
            is_int = is_int.copy()
            is_int[firsts[~is_int[repeats]]] = False
        if is_plain:
            sums = own.array.astype(object if bound == _INT64_LIMIT else own.array.dtype)
            if own.kind is Fraction:
                np.add.at(sums, firsts, sums[repeats])
                return NumberArray(sums, Fraction, own.denominator, is_int, bound)
            with suppress(FloatingPointError), np.errstate(over="raise"):
                np.add.at(sums, firsts, sums[repeats])
                return NumberArray(sums, float, 1, is_int, bound)
        return self._added_by_group(repeats, firsts)

    def _added_by_group(self, repeats: Integers, firsts: Integers) -> NumberArray:
        """Do as `added` for any kind of number, with one call for each group of like terms."""
        places = np.unique(firsts)
        groups = np.concatenate([places, firsts])
        order = groups.argsort(kind="stable")
        members = self[np.concatenate([places, repeats])[order]].vector()
        starts = vectors.run_starts(groups[order])
        return self.replaced(places, NumberArray.of(vectors.each_slice(add_all, members, starts)))


def _exact(numerators: Sequence[int], denominator: int, is_int: Array | bool) -> NumberArray:
    bound = max(map(abs, numerators)) if numerators else 0
    if bound < _INT64_LIMIT:
        return NumberArray(np.array(numerators, np.int64), Fraction, denominator, is_int, bound)
    return NumberArray(np.array(numerators, object), Fraction, denominator, is_int, _INT64_LIMIT)


def _exact_in_lowest_terms(numbers: NumberArray) -> NumberArray:
    numerators = numbers.array.tolist()
    if (common := math.gcd(numbers.denominator, *numerators)) > 1:
        numerators = [above // common for above in numerators]
    return _exact(numerators, numbers.denominator // common, numbers.is_int)


def _common_multiple(denominators: set[int]) -> int | None:
    """Return the least common multiple, or None if it is far larger than the least denominator."""
    common = min(denominators)
    most_bits = common.bit_length() + _MOST_EXTRA_BITS
    for denominator in denominators:
        if (common := math.lcm(common, denominator)).bit_length() > most_bits:
            return None
    return common


def _marks(parts: Sequence[NumberArray]) -> Array | bool:
    """Return the `is_int` of the parts one after another."""
    marks = [part.is_int for part in parts]
    if all(mark is marks[0] for mark in marks) and isinstance(marks[0], bool):
        return marks[0]
    return np.concatenate(
        [np.full(len(p), p.is_int) if isinstance(p.is_int, bool) else p.is_int for p in parts]
    )
