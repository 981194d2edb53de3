"""Multiplying sums of monomials, by the schoolbook method with like terms merged.

Small or symbolic operands are multiplied pair by pair in Python. For large ones, each monomial
becomes a bit mask with one bit for each literal. A product is then a bitwise or, and like terms are
merged by sorting.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.flat.counting import check_distinct_products
from mlrpoly.algebra.numbers.coefficients import EXACT, Coefficient, common_denominator, plus, times
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, blocks, bulk_allocation

Sum: TypeAlias = dict[tuple[int, ...], Coefficient]

_FEW_PAIRS_FOR_MASKS = 400  # below this, setting up the arrays costs more than it saves
_MOST_WORDS = 16  # beyond this, masks are mostly zeros and tuples are as fast


def multiply_monomials(scope: Scope, left: Sum, right: Sum, max_terms: int | None) -> Sum:
    """The product of two sums on one scope. The limits apply after like terms have merged."""
    pairs = len(left) * len(right)
    if pairs > _FEW_PAIRS_FOR_MASKS:
        left_used, right_used = set().union(*left), set().union(*right)
        owner = scope.owners.__getitem__
        if set(map(owner, left_used)).isdisjoint(map(owner, right_used)):  # nothing can merge
            factors = len(right) * sum(map(len, left)) + len(left) * sum(map(len, right))
            limits.check_product(pairs, factors, max_terms)
        literals = sorted(left_used | right_used)
        arrays = len(literals) <= 64 * _MOST_WORDS and _as_arrays(left.values(), right.values())
        if arrays:
            limits.check_pairs(pairs, limits.PAIRS, max_terms)
            return _by_masks(_Masks(scope, literals), left, right, arrays, max_terms)
    limits.check_pairs(pairs, limits.SLOW_PAIRS, max_terms)
    check_distinct_products(left, right, partial(map, scope.owners.__getitem__), max_terms)
    return _by_pairs(scope, left, right, max_terms)


def _by_pairs(scope: Scope, left: Sum, right: Sum, max_terms: int | None) -> Sum:
    """Return the product by a loop over all pairs of terms. It takes any kind of coefficient."""
    owner = scope.owners.__getitem__
    others = [(key, set(map(owner, key)), value) for key, value in right.items()]
    product: Sum = {}
    factors = 0
    for key, value in left.items():
        literals, positions = set(key), set(map(owner, key))
        for other_key, other_positions, other_value in others:
            union = literals.union(other_key)
            if len(union) != len(positions | other_positions):  # two states of one variable
                continue
            merged, term = tuple(sorted(union)), times(value, other_value)
            if merged in product:
                product[merged] = plus(product[merged], term)
            else:
                product[merged] = term
                factors += len(merged)
        limits.check_product(len(product), factors, max_terms)
    return {key: value for key, value in product.items() if value}


def _as_arrays(
    left: Collection[Coefficient], right: Collection[Coefficient]
) -> tuple[Array, Array, int | None] | None:
    """Return both sides' coefficients as arrays, and the denominator of their products.

    Fractions become integers, and without any the denominator is None. The whole result is None if
    the coefficients are symbolic, or if their products could leave the range of floats.
    """
    left_types, right_types = set(map(type, left)), set(map(type, right))
    types = left_types | right_types
    if types <= EXACT:
        (first, below), (second, other_below) = common_denominator(left), common_denominator(right)
        dtype = np.int64 if sum(map(abs, first)) * sum(map(abs, second)) < 2**63 else object
        denominator = below * other_below if Fraction in types else None
        return np.array(first, dtype), np.array(second, dtype), denominator
    if types <= {*EXACT, float} and all(1e-140 < abs(v) < 1e140 for v in chain(left, right)):
        return np.array(list(left), float), np.array(list(right), float), None
    return None


class _Masks:
    """Monomials as rows of 64-bit words, with one bit for each literal in use."""

    def __init__(self, scope: Scope, literals: list[int]) -> None:
        self.literals = np.array(literals, np.min_scalar_type(max(literals, default=0)))
        self.words = max(1, -(-len(literals) // 64))
        self.bits = {literal: 1 << place for place, literal in enumerate(literals)}
        by_variable = dict.fromkeys(map(scope.owners.__getitem__, literals), 0)
        for literal, bit in self.bits.items():
            by_variable[scope.owners[literal]] |= bit
        # The other states of the same variable: a product with any of them is 0.
        self.rivals = {
            literal: by_variable[scope.owners[literal]] ^ bit for literal, bit in self.bits.items()
        }

    def pack(self, monomials: Sum, bits: dict[int, int]) -> Array:
        masks = (sum(map(bits.__getitem__, key)) for key in monomials)
        raw = b"".join(mask.to_bytes(8 * self.words, "little") for mask in masks)
        return np.frombuffer(raw, "<u8").reshape(-1, self.words)

    def unpack(self, masks: Array, degree: int) -> Iterable[tuple[int, ...]]:
        """Return the monomials of (terms, words) masks that all have `degree` bits set."""
        if not degree:
            return [()] * len(masks)
        if self.words == 1:
            rest, places = masks[:, 0], np.empty((degree, len(masks)), np.uint8)
            for row in places:  # each takes off the lowest bit
                below = rest - np.uint64(1)
                row[:], rest = np.bitwise_count(below & ~rest), rest & below
        else:
            bits = np.unpackbits(masks.view(np.uint8), axis=1, bitorder="little").view(bool)
            places = (np.flatnonzero(bits) % bits.shape[1]).reshape(-1, degree).T
        columns = self.literals.take(places)
        # Making the tuples is most of a product's time, and bytes give integers fastest.
        return zip(*(bytes(c) if c.itemsize == 1 else c.tolist() for c in columns), strict=True)


@bulk_allocation()
def _by_masks(
    layout: _Masks, left: Sum, right: Sum, arrays: tuple[Array, Array, int | None], most: int | None
) -> Sum:
    """Return the product, multiplying blocks of monomials by a bitwise or of their masks.

    `arrays` comes from `_as_arrays`, and `most` is the limit on the number of terms.
    """
    left_values, right_values, denominator = arrays
    left_masks, right_masks = layout.pack(left, layout.bits), layout.pack(right, layout.bits)
    rivals = layout.pack(left, layout.rivals)
    masks, values = left_masks[:0], left_values[:0]  # (terms, words), (terms,)
    for rows in blocks(len(left), len(right) * layout.words, cells=2**21):
        unions = (left_masks[rows, None] | right_masks).reshape(-1, layout.words)
        products = (left_values[rows, None] * right_values).ravel()
        if rivals[rows].any():
            possible = ~(rivals[rows, None] & right_masks).any(axis=2).ravel()
            unions, products = unions[possible], products[possible]
        if len(masks):
            unions, products = np.concatenate([masks, unions]), np.concatenate([values, products])
        masks, values = _merged(unions, products)
        limits.check_product(len(masks), int(np.bitwise_count(masks).sum()), most)

    degrees = np.bitwise_count(masks).sum(axis=1, dtype=np.int16)
    product: Sum = {}
    for degree in np.flatnonzero(np.bincount(degrees)).tolist():
        alike = np.flatnonzero(degrees == degree)
        for part in blocks(len(alike), layout.words, cells=2**14):
            coefficients = values[alike[part]].tolist()
            if denominator:
                coefficients = [Fraction(value, denominator) for value in coefficients]
            keys = layout.unpack(masks[alike[part]], degree)
            product.update(zip(keys, coefficients, strict=True))
    return product


def _merged(masks: Array, values: Array) -> tuple[Array, Array]:
    """With the values of equal masks added up, and zeros dropped."""
    if not len(masks):
        return masks, values
    masks, order = _sorted(masks)
    starts = np.flatnonzero(np.append(True, (masks[1:] != masks[:-1]).any(axis=1)))
    sums = np.add.reduceat(values.take(order), starts)
    nonzero = sums != 0
    return masks.take(starts[nonzero], axis=0), sums[nonzero]


def _sorted(masks: Array) -> tuple[Array, Array]:
    """The masks in order, and where each was. Stable, since float sums depend on their order."""
    shift = len(masks).bit_length()
    if masks.shape[1] > 1 or int(masks.max()).bit_length() + shift > 64:
        order = np.lexsort(masks.T)
        return masks.take(order, axis=0), order
    # With its row number in its spare bits, a mask needs only a plain sort, which is far faster.
    keys = masks[:, 0] << np.uint64(shift)
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    return keys[:, None] >> np.uint64(shift), keys.view(np.int64) & (2**shift - 1)
