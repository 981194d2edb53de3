"""The literals of many monomials, as two flat arrays. These are the arrays of a saved file too."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.flat.term_arrays import TermArrays, equal_slices, literal_tags
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import (
    Array,
    Integers,
    distinct,
    spans,
    spread,
    starts_of,
    tuples,
)

Monomial: TypeAlias = tuple[int, ...]
"""Literals in rising order, at most one per variable. Its size does not grow with the scope."""

LITERAL = np.int32


class Literals(TermArrays):
    """Term i has the next `degrees[i]` of the `literals`. Its hash is kept once it is known."""

    __slots__ = ("_hashes", "literals")

    def __init__(self, degrees: Integers, literals: Integers, hashes: Integers | None = None):
        self.degrees, self.literals, self._hashes = degrees, literals, hashes

    @classmethod
    def of(cls, monomials: Collection[Monomial]) -> Literals:
        degrees = np.fromiter(map(len, monomials), np.intp, len(monomials))
        return cls(degrees, np.fromiter(chain.from_iterable(monomials), LITERAL))

    def monomials(self) -> Iterator[Monomial]:
        return tuples(self.literals.tolist(), self.degrees.tolist())

    hashable = monomials

    def columns(self) -> tuple[Array, ...]:
        return self.degrees, self.literals

    def n_entries(self) -> int:
        return len(self.literals)

    def cells(self, scope: Scope) -> int:
        return len(self.literals)

    def positions_in(self, scope: Scope) -> Integers:
        return scope.numbering.owners.take(self.literals)

    def used(self, scope: Scope) -> list[int]:
        """Return the distinct literals, in rising order."""
        return distinct(self.literals, len(scope.owners))

    def in_order(self) -> Literals:
        """Return the terms with the literals of each one sorted."""
        keys = (self.terms() << 32) + self.literals
        keys.sort()
        return Literals(self.degrees, keys.astype(LITERAL))  # which keeps the low 32 bits

    # Choosing and joining

    @classmethod
    def joined(cls, parts: Sequence[Literals]) -> Literals:
        hashes = [part._hashes for part in parts if part._hashes is not None]
        return cls(
            np.concatenate([part.degrees for part in parts]),
            np.concatenate([part.literals for part in parts]),
            np.concatenate(hashes) if len(hashes) == len(parts) else None,
        )

    def of_terms(self, is_kept: Array) -> Literals:
        kept = is_kept.nonzero()[0]  # Indices are several times faster than a ragged mask.
        hashes = None if self._hashes is None else self._hashes.take(kept)
        return Literals(
            self.degrees.take(kept), self.literals[spread(is_kept, self.degrees)], hashes
        )

    def of_entries(self, is_kept: Array) -> Literals:
        degrees = self.counts(is_kept)
        return Literals(degrees, self.literals[is_kept])

    def taken(self, order: Integers) -> Literals:
        degrees = self.degrees[order]
        return Literals(degrees, self.literals[spans(starts_of(self.degrees)[order], degrees)])

    def slices(self, slices: Iterable[slice]) -> Iterator[Literals]:
        ends = np.concatenate([[0], np.add.accumulate(self.degrees)])
        for rows in slices:
            literals = self.literals[ends[rows.start] : ends[rows.stop]]
            hashes = None if self._hashes is None else self._hashes[rows]
            yield Literals(self.degrees[rows], literals, hashes)

    # Finding like terms

    def tags(self, scope: Scope) -> Integers:
        return literal_tags(scope).take(self.literals)

    def hashes(self, scope: Scope) -> Integers:
        if self._hashes is None:
            self._hashes = super().hashes(scope)
        return self._hashes

    def are_equal(self, left: Integers, right: Integers) -> Array:
        return equal_slices(self.literals, self.degrees, left, right)
