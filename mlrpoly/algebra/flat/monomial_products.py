"""Multiplying sums of monomials, by the schoolbook method with like terms merged.

The pairs of terms are formed in blocks. In general, one sort brings the literals of each pair
together. Where few literals are in use, most pairs merge or vanish. Each monomial is then a bit
mask, a product is a bitwise or, and only the terms that are left are written out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.flat.term_arrays import Keys, accumulated, literal_tags
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers, all_but, blocks, pair_sums, slice_sums, starts_of
from mlrpoly.base.numbers.coefficients import Coefficient, is_negative
from mlrpoly.base.numbers.number_array import NumberArray

Sum: TypeAlias = FlatSum[Any, Literals]

# These were tuned with benchmarks/algebra.py.
_BLOCK_CELLS = 2**16  # literals, or words of masks, that stay in the cache
_FEWEST_TERMS_FOR_MASKS = 20  # With fewer on either side, too few pairs merge to repay the masks.
_MOST_WORDS = 16


def multiply_monomials(
    left: Sum, right: Sum, max_terms: int | None
) -> tuple[NumberArray, Literals]:
    """Return the product of two sums on one scope. The limits apply after like terms merge."""
    scope, n_pairs = left.scope, len(left) * len(right)
    if not n_pairs:
        return NumberArray.of([]), Literals.of([])
    if n_pairs > limits.SLOW_PAIRS and (left.is_symbolic() or right.is_symbolic()):
        limits.check_pairs(n_pairs, limits.SLOW_PAIRS, max_terms)
    has_objects = object in (left.values.array.dtype, right.values.array.dtype)
    if has_objects and max_terms is not None and n_pairs > max_terms:
        # Such numbers are slow to multiply, so we first learn whether the result is too large.
        multiply_monomials(left.map(_stand_in), right.map(_stand_in), max_terms)
    if min(len(left), len(right)) >= _FEWEST_TERMS_FOR_MASKS:
        used = sorted({*left.arrays.used(scope), *right.arrays.used(scope)})
        # A product of more pairs than the limit on terms can only succeed if most of them go.
        if len(used) <= 64 * (_MOST_WORDS if n_pairs > limits.TERMS else 1):
            limits.check_pairs(n_pairs, limits.PAIRS, max_terms)
            values, masks = accumulated(scope, _by_masks(left, right, used), max_terms)
            return values, masks.unpacked(used)
    if max_terms is not None and n_pairs > max_terms and not set(left.used()) & set(right.used()):
        limits.check_product(n_pairs, 0, max_terms)  # No pair can merge or vanish.
    limits.check_pairs(n_pairs, limits.SLOW_PAIRS, max_terms)
    return accumulated(scope, _by_sorting(left, right), max_terms)


def _stand_in(value: Coefficient) -> int:
    """Return a small number of the same sign, so that terms of opposite signs may still cancel."""
    return -1 if is_negative(value) else 1


def _by_sorting(left: Sum, right: Sum) -> Iterator[tuple[NumberArray, Literals]]:
    """Yield the products of blocks of the left terms with blocks of the right ones."""
    if len(left) * right.size() + len(right) * left.size() <= _BLOCK_CELLS:
        products, is_possible = _unions(left.scope, left.arrays, right.arrays, with_hashes=False)
        yield left.values.pair_products(right.values, is_possible), products
        return
    short, long = sorted([left, right], key=len)  # NumPy's inner loops should be the long ones.
    per_pair = left.size() // len(left) + right.size() // len(right)
    columns = list(long.slices(blocks(len(long), per_pair, _BLOCK_CELLS)))
    for rows in short.slices(blocks(len(short), per_pair * len(long), _BLOCK_CELLS)):
        for part in columns:
            products, is_possible = _unions(left.scope, rows.arrays, part.arrays, with_hashes=True)
            yield rows.values.pair_products(part.values, is_possible), products


def _unions(
    scope: Scope, left: Literals, right: Literals, *, with_hashes: bool
) -> tuple[Literals, Array | None]:
    """Return the products of the pairs that are not 0, and a mask of those pairs, or None for all.

    The pair (i, j) has the number `i * len(right) + j`. We sort its literals by keys that have that
    number in their high bits.
    """
    if len(left) == 1 and not left.n_entries():
        return right, None
    most_states = max(scope.sizes, default=0)
    n_pairs, shift = len(left) * len(right), (len(scope.owners) + most_states).bit_length()
    # Short keys sort twice as fast.
    dtype: type = np.int32 if n_pairs << shift < 2**31 else np.int64
    rows: Array = np.arange(0, n_pairs << shift, len(right) << shift, dtype=dtype)
    columns: Array = np.arange(0, len(right) << shift, 1 << shift, dtype=dtype)
    from_left = columns[:, None] + (rows.repeat(left.degrees) + left.literals)
    from_right = rows[:, None] + (columns.repeat(right.degrees) + right.literals)
    keys = np.concatenate([from_left, from_right], axis=None)
    keys.sort()
    literals = (keys & ((1 << shift) - 1)).astype(LITERAL, copy=False)
    degrees = pair_sums(left.degrees, right.degrees)
    hashes = pair_sums(left.hashes(scope), right.hashes(scope)) if with_hashes else None

    # Where both terms have a variable, its two literals are neighbours, with keys that are close.
    close, owners = (keys[1:] - keys[:-1] < most_states).nonzero()[0], scope.numbering.owners
    if not len(close):
        return Literals(degrees, literals, hashes), None
    shared = close[owners.take(literals[close]) == owners.take(literals[1:][close])]
    pairs, doubled = keys[shared] >> shift, literals[shared]
    degrees -= np.bincount(pairs, minlength=n_pairs)
    if hashes is not None:
        np.subtract.at(hashes, pairs, literal_tags(scope).take(doubled))
    products = Literals(degrees, literals[all_but(shared, len(keys))], hashes)
    if not len(clashing := pairs[doubled != literals[1:][shared]]):
        return products, None
    is_possible = all_but(clashing, n_pairs)
    return products.of_terms(is_possible), is_possible


def _by_masks(left: Sum, right: Sum, used: list[int]) -> Iterator[tuple[NumberArray, _Masks]]:
    """Do as `_by_sorting`, with bit k of a mask for the literal `used[k]`."""
    scope, places = left.scope, np.arange(len(used))
    bits = np.zeros((-(-len(used) // 64) or 1, len(scope.owners)), np.int64)  # (words, literals)
    bits[places // 64, used] = 1 << places % 64
    # The rivals of a literal are the other states of its variable.
    _, offsets, owners = scope.numbering
    rival_bits = np.add.reduceat(bits, offsets[:-1], axis=1)[:, owners] - bits

    def packed(table: Array, terms: Literals) -> Array:
        return np.array([slice_sums(word.take(terms.literals), terms.degrees) for word in table])

    mine, rivals = packed(bits, left.arrays), packed(rival_bits, left.arrays)
    its = packed(bits, right.arrays)[:, None]
    for rows in blocks(len(left), its.size, _BLOCK_CELLS):
        unions, is_possible = (mine[:, rows, None] | its).reshape(len(bits), -1), None
        if rivals[:, rows].any():
            is_possible = ~(rivals[:, rows, None] & its).any(axis=0).ravel()
            unions = unions.compress(is_possible, axis=1)
        yield left.values[rows].pair_products(right.values, is_possible), _Masks(unions)


class _Masks(Keys):
    """Monomials as a (words, terms) array of 64-bit words."""

    __slots__ = ("words",)

    def __init__(self, words: Array) -> None:
        self.words = words

    def __len__(self) -> int:
        return int(self.words.shape[1])

    def cells(self, scope: Scope) -> int:
        return int(np.bitwise_count(self.words.view(np.uint64)).sum())

    @classmethod
    def joined(cls, parts: Sequence[_Masks]) -> _Masks:
        return cls(np.concatenate([part.words for part in parts], axis=1))

    def of_terms(self, is_kept: Array) -> _Masks:
        return _Masks(self.words.compress(is_kept, axis=1))

    def hashes(self, scope: Scope) -> Integers:
        hashes = np.zeros(len(self), np.int64)
        for word, tag in zip(self.words, literal_tags(scope), strict=False):
            hashes += word ^ (word >> 32)
            hashes *= tag | 1
        return hashes

    def are_equal(self, left: Integers, right: Integers) -> Array:
        return np.asarray((self.words.take(left, 1) == self.words.take(right, 1)).all(axis=0))

    def unpacked(self, used: list[int]) -> Literals:
        """Return the monomials. Each step takes the lowest bit off the words that have one left."""
        table, parts = np.array(used, LITERAL), [np.empty(0, LITERAL)]
        counts = np.bitwise_count(self.words.view(np.uint64))
        for rows in blocks(len(self), len(self.words), _BLOCK_CELLS):
            own = counts[:, rows].T.ravel().astype(np.intp)
            live = own.nonzero()[0]
            words = self.words[:, rows].T.ravel().view(np.uint64)[live]
            places, bits = starts_of(own)[live], np.empty(own.sum(), np.uint8)
            while len(words):
                below = words - np.uint64(1)
                bits[places] = np.bitwise_count(below & ~words)
                words &= below
                live = (words != 0).nonzero()[0]
                words, places = words[live], places[live] + 1
            if len(self.words) > 1:
                firsts = np.tile(64 * np.arange(len(self.words)), rows.stop - rows.start)
                bits = bits + firsts.repeat(own)
            parts.append(table.take(bits))
        return Literals(counts.sum(axis=0, dtype=np.intp), np.concatenate(parts))
