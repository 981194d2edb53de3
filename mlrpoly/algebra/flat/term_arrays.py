"""What the arrays of both flat forms have in common, and how like terms are found in them.

A term has an *entry* for each of its variables. The entries of all terms lie one after another, so
the arrays grow with the degrees of the terms, and not with the scope.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Self, TypeVar

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers, all_but, slice_sums, spans
from mlrpoly.base.numbers.coefficients import plus
from mlrpoly.base.numbers.number_array import NumberArray

# Up to this many terms and entries, Python finds like terms before NumPy has set up its arrays.
_FEW_ENTRIES = 500
REHASH = np.int64(0x2545F4914F6CDD1D)  # any odd number with well mixed bits


class Keys(ABC):
    """The parts of some terms other than their coefficients, in a shape in which they can merge."""

    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of terms."""

    @abstractmethod
    def cells(self, scope: Scope) -> int:
        """Return the number of indicators or weights, which the limits on a result count."""

    @classmethod
    @abstractmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the terms of one or more parts, one after another."""

    @abstractmethod
    def of_terms(self, is_kept: Array) -> Self:
        """Return the terms that are marked."""

    @abstractmethod
    def hashes(self, scope: Scope) -> Integers:
        """Return an int64 for each term, which is the same for equal terms."""

    @abstractmethod
    def are_equal(self, left: Integers, right: Integers) -> Array:
        """Return for each k whether the terms `left[k]` and `right[k]` are equal."""

    def repeats(self, scope: Scope) -> tuple[Integers, Integers] | None:
        """Return the terms that equal an earlier one, and the first that each equals; or None.

        The repeats of one term come in rising order.
        """
        return self._hashed_repeats(scope)

    def _hashed_repeats(self, scope: Scope) -> tuple[Integers, Integers] | None:
        """Return the `repeats`, with the help of the hashes.

        Each term is compared with the first that has its hash. Those that differ from it are paired
        again among themselves, so a collision only costs time.
        """
        hashes = self.hashes(scope)
        repeats, firsts = _equal_numbers(hashes)
        settled = 0
        while settled < len(repeats):
            is_equal = self.are_equal(repeats[settled:], firsts[settled:])
            if is_equal.all():
                break
            rest = repeats[settled:][~is_equal]
            is_kept = np.append(np.ones(settled, bool), is_equal)
            settled += len(is_equal) - len(rest)
            later, earlier = _equal_numbers(hashes[rest])
            repeats = np.append(repeats[is_kept], rest[later])
            firsts = np.append(firsts[is_kept], rest[earlier])
        return (repeats, firsts) if len(repeats) else None


def _equal_numbers(hashes: Integers) -> tuple[Integers, Integers]:
    """Return the places of the numbers that equal an earlier one, and that of the first for each.

    The earliest number in each slot of a hash table takes those that equal it. The others try again
    in a smaller table.
    """
    count = len(hashes)
    bits = (3 * count).bit_length()
    slots = (hashes.view(np.uint64) >> (64 - bits)).view(np.int64)
    table, countdown = np.zeros(1 << bits, np.int32), np.arange(count, 0, -1, dtype=np.int32)
    np.maximum.at(table, slots, countdown)
    leaders = table.take(slots)
    later = (leaders != countdown).nonzero()[0]
    earlier, own = np.subtract(count, leaders.take(later), dtype=np.intp), hashes.take(later)
    is_equal = own == hashes.take(earlier)
    if len(rest := (~is_equal).nonzero()[0]) > 1:
        more, their_firsts = _equal_numbers(own.take(rest) * REHASH)
        earlier[rest[more]], is_equal[rest[more]] = later[rest[their_firsts]], True
    return later.compress(is_equal), earlier.compress(is_equal)


def first_equal(hashes: Integers) -> Integers:
    """Return for each number the place of the first that equals it."""
    firsts, (later, earlier) = np.arange(len(hashes)), _equal_numbers(hashes)
    firsts[later] = earlier
    return firsts


class TermArrays(Keys):
    """The entries of the terms of a flat polynomial. Those of one term have rising positions."""

    __slots__ = ("degrees",)
    degrees: Integers
    """The number of entries of each term."""

    def __len__(self) -> int:
        return len(self.degrees)

    def terms(self) -> Integers:
        """Return the term of each entry."""
        return np.arange(len(self.degrees)).repeat(self.degrees)

    def counts(self, is_marked: Array) -> Integers:
        """Return the number of marked entries in each term."""
        if len(is_marked) > _FEW_ENTRIES:
            return slice_sums(is_marked, self.degrees)
        return np.bincount(self.terms()[is_marked], minlength=len(self.degrees))

    @abstractmethod
    def columns(self) -> tuple[Array, ...]:
        """Return all the arrays."""

    @abstractmethod
    def n_entries(self) -> int: ...

    @abstractmethod
    def positions_in(self, scope: Scope) -> Integers:
        """Return the position of the variable of each entry."""

    @abstractmethod
    def tags(self, scope: Scope) -> Integers:
        """Return a hash of each entry. That of a term is the sum of these (Zobrist hashing)."""

    def hashes(self, scope: Scope) -> Integers:
        return slice_sums(self.tags(scope), self.degrees)

    @abstractmethod
    def hashable(self) -> Iterable[Hashable]:
        """Yield an object for each term, such that equal terms give equal objects."""

    def repeats(self, scope: Scope) -> tuple[Integers, Integers] | None:
        if len(self) + self.n_entries() > _FEW_ENTRIES:
            return self._hashed_repeats(scope)
        seen: dict[Hashable, int] = {}
        firsts = list(map(seen.setdefault, self.hashable(), range(len(self))))
        if len(seen) == len(firsts):
            return None
        repeats = [term for term, first in enumerate(firsts) if term != first]
        return np.array(repeats), np.array([firsts[term] for term in repeats])

    @abstractmethod
    def of_entries(self, is_kept: Array) -> Self:
        """Return all the terms, with only the entries that are marked."""

    @abstractmethod
    def taken(self, order: Integers) -> Self:
        """Return the terms with these indices, in this order."""

    @abstractmethod
    def slices(self, slices: Iterable[slice]) -> Iterator[Self]:
        """Yield the terms of each slice."""


def literal_tags(scope: Scope) -> Integers:
    """Return a fixed random number for each literal of the scope, and a few more."""
    return _random_numbers(len(scope.owners).bit_length())


@lru_cache(maxsize=16)
def _random_numbers(bits: int) -> Integers:
    return np.random.PCG64(0).random_raw(1 << bits).view(np.int64)


def equal_slices(entries: Array, lengths: Integers, left: Integers, right: Integers) -> Array:
    """Return for each k whether the slices `left[k]` and `right[k]` of the entries are equal."""
    ends, own_lengths = np.add.accumulate(lengths), lengths.take(left)
    is_equal: Array = own_lengths == lengths.take(right)
    own_lengths *= is_equal
    mine = entries.take(spans(ends.take(left) - own_lengths, own_lengths))
    its = entries.take(spans(ends.take(right) - own_lengths, own_lengths))
    if np.count_nonzero(differs := mine != its):
        is_equal[np.arange(len(left)).repeat(own_lengths)[differs]] = False
    return is_equal


AnyKeys = TypeVar("AnyKeys", bound=Keys)


def merged(
    scope: Scope, parts: Sequence[tuple[NumberArray, AnyKeys]], *, round_once: bool
) -> tuple[NumberArray, AnyKeys]:
    """Join one or more lists of terms, and add each term to the first that is like it.

    Terms that cancel are dropped. `round_once` is as for `NumberArray.added`.
    """
    values, keys = _joined(parts)
    if (found := keys.repeats(scope)) is None:
        return values, keys
    repeats, firsts = found
    values = values.added(repeats, firsts, round_once=round_once)
    is_kept = all_but(repeats, len(keys))
    is_kept[firsts] = values.array[firsts]  # False for 0
    return values.only(is_kept), keys.of_terms(is_kept)


def merged_in_turn(
    scope: Scope, parts: Sequence[tuple[NumberArray, AnyKeys]]
) -> tuple[NumberArray, AnyKeys]:
    """Return exactly what merging one part after another would, but in linear time.

    So each addition rounds, and a term that cancels and comes again has a new place and type.
    """
    if len(parts) <= 2:
        return merged(scope, parts, round_once=False)
    values, keys = _joined(parts)
    if (found := keys.repeats(scope)) is None:
        return values, keys
    repeats, firsts = found
    starts = zip(firsts.tolist(), values[firsts].tolist(), strict=True)
    sums = {first: (first, value) for first, value in starts}
    for place, first, value in zip(
        repeats.tolist(), firsts.tolist(), values[repeats].tolist(), strict=True
    ):
        own_place, total = sums[first]
        sums[first] = (own_place, plus(total, value)) if total else (place, value)
    places, totals = np.array([place for place, _ in sums.values()]), [t for _, t in sums.values()]
    is_kept = all_but(np.concatenate(found), len(keys))
    is_kept[places] = list(map(bool, totals))
    return values.replaced(places, NumberArray.of(totals)).only(is_kept), keys.of_terms(is_kept)


def _joined(parts: Sequence[tuple[NumberArray, AnyKeys]]) -> tuple[NumberArray, AnyKeys]:
    if len(parts) == 1:
        return parts[0]
    values, keys = zip(*parts, strict=True)
    return NumberArray.joined(values), keys[0].joined(keys)


def accumulated(
    scope: Scope,
    blocks: Iterable[tuple[NumberArray, AnyKeys]],
    max_terms: int | None,
    check: Callable[[int, int, int | None], None] = limits.check_product,
) -> tuple[NumberArray, AnyKeys]:
    """Return the sum of one or more blocks of a product, within the limits on its size.

    While merging halves the terms, we merge whenever they have doubled. Otherwise it saves too
    little, and we merge only to judge the limits, which apply to the merged terms. `check` gets
    the numbers of those terms and of their cells, and `max_terms`.
    """
    parts: list[tuple[NumberArray, AnyKeys]] = []
    held = next_merge = 0.0  # as shares of the limits
    for block in blocks:
        if parts and (held := held + _share(scope, parts[-1][1], max_terms)) > next_merge:
            parts = [merged(scope, parts, round_once=False)]
            check(len(parts[0][1]), parts[0][1].cells(scope), max_terms)
            before, held = held, _share(scope, parts[0][1], max_terms)
            next_merge = 2 * held if 2 * held <= before else max(1.1, 1.5 * held)
        parts.append(block)
    values, keys = merged(scope, parts, round_once=False)
    check(len(keys), keys.cells(scope), max_terms)
    return values, keys


def _share(scope: Scope, keys: Keys, max_terms: int | None) -> float:
    """Return the size of some terms as a share of the default limits, or of lower ones."""
    most_terms = min(max_terms or limits.TERMS, limits.TERMS)
    return max(len(keys) / most_terms, keys.cells(scope) / limits.most_factors(most_terms))
