"""Mining closed patterns, by the prefix-preserving extension of LCM (Uno and others, 2004).

A pattern is closed when no further item holds in all of its rows. Each closed pattern is reached
exactly once: from a parent, by adding an item past the parent's own last addition and taking the
closure, provided that the closure adds no earlier item. A child has less support than its parent,
so expanding the best-supported candidates first finds the best patterns without visiting the rest.

Sets of rows are bitsets, so that they are quick to intersect and to weigh.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Floats, Integers, blocks
from mlrpoly.errors import LimitError
from mlrpoly.learning.shared.sample import Sample


class RowSets:
    """For each of some literals, the set of rows that show it, with 64 rows in a word.

    The rows are arranged so that all those in a word have the same weight. The weight of a set is
    then a weighted sum of population counts. If the weights are too varied for that, each byte is
    looked up in a table of its 256 possible sums.
    """

    def __init__(self, sample: Sample, literals: Integers) -> None:
        """Choose how sets will be weighed, give each row a bit, and pack a set for each literal."""
        levels, level_of, counts = np.unique(
            sample.weights, return_inverse=True, return_counts=True
        )
        words = -(-counts // 64)
        self._by_word = words.sum() <= 8 * (len(sample) // 64 + 1)
        places = np.arange(len(sample))
        n_words = -(-len(sample) // 64)
        if self._by_word:
            gaps = 64 * words - counts
            order = np.argsort(level_of, kind="stable")
            places[order] = places + (gaps.cumsum() - gaps)[level_of[order]]
            n_words = int(words.sum())
            self._weights = np.repeat(levels, words)
        else:
            padded = np.append(sample.weights, np.zeros(-len(sample) % 64)).reshape(-1, 8)
            self._weights = (padded @ (np.arange(256) >> np.arange(8)[:, None] & 1)).ravel()

        def pack(rows: Array) -> Array:
            bits = np.zeros(64 * n_words, bool)
            bits[places] = rows
            return np.packbits(bits, bitorder="little").view(np.uint64)

        columns = np.ascontiguousarray(sample.codes.T)
        shown = (columns[p] == code for p, code in map(sample.scope.locate, literals.tolist()))
        self.bits = np.stack([*map(pack, shown), pack(np.ones(len(sample), bool))])
        """(literals + 1, words). The last set holds every row."""

    def weigh(self, sets: Array) -> Floats:
        """Return the total weight of the rows in each set, given a (sets, words) array."""
        if self._by_word:
            return cast(Floats, np.bitwise_count(sets).astype(float) @ self._weights)
        cells = sets.view(np.uint8)
        return cast(Floats, self._weights.take(cells + 256 * np.arange(cells.shape[1])).sum(axis=1))


# Supports are compared with this factor, because sums round: 0.07 * 100 is above 7.
_ROUNDING = 1 - 1e-12
# At most this many candidates are expanded together. It was tuned with benchmarks/algebra.py.
_BATCH = 2048


class Patterns(NamedTuple):
    """Monomials in falling order of support, with the constant first.

    `truncated` says that more monomials qualified than the limit allowed.
    """

    monomials: list[Monomial]
    supports: Floats
    truncated: bool

    def first(self, count: int) -> Patterns:
        return Patterns(self.monomials[:count], self.supports[:count], False)

    def supported(self, min_support: float) -> Patterns:
        count = max(1, int(np.count_nonzero(self.supports >= min_support * _ROUNDING)))
        return self if count == len(self.monomials) else self.first(count)


def closed_patterns(sample: Sample, min_support: float, max_terms: int | None) -> Patterns:
    """Return the constant and the best-supported closed patterns that reach `min_support`.

    There are at most `max_terms` in all. If that is None and the library's own limit is passed,
    this raises LimitError.
    """
    floor = max(min_support * _ROUNDING, sample.weights.min() * _ROUNDING)
    literals = np.flatnonzero(sample.counts >= floor)
    # Rare items first: their sets are small, so few extensions of them stay frequent.
    literals = literals[np.argsort(sample.counts[literals], kind="stable")]
    miner = _Miner(RowSets(sample, literals), floor, sample.total)
    most = max_terms or limits.TERMS
    miner.run(most + 1)  # One more pattern shows whether any were left out.

    closures, supports = miner.found()
    if not closures[0].any():  # The first closure is the constant itself.
        closures = closures[1:]
        supports = supports[1:]
    truncated = len(supports) >= most
    if truncated and max_terms is None:
        raise LimitError(
            f"More than {most:,} closed patterns have a support of {min_support:g}. Raise "
            "min_support, or set max_terms to keep the best-supported ones."
        )
    best = np.argsort(-supports, kind="stable")[: most - 1]
    monomials = _monomials(closures[best], literals)
    return Patterns([(), *monomials], np.append(sample.total, supports[best]), truncated)


def _monomials(closures: Array, literals: Integers) -> list[Monomial]:
    """Turn packed sets of items into monomials. Item i stands for `literals[i]`."""
    order = np.argsort(literals)
    monomials = []
    for rows in blocks(len(closures), len(literals), cells=2**22):
        held = np.unpackbits(closures[rows], axis=1, count=len(literals)).view(bool)[:, order]
        flat = literals[order][np.nonzero(held)[1]].tolist()
        ends = held.sum(axis=1).cumsum().tolist()
        monomials += [tuple(flat[start:end]) for start, end in pairwise([0, *ends])]
    return monomials


class _Miner:
    """A best-first search for closed patterns, which expands a batch of candidates at a time.

    An item is the index of a literal in `sets`. A candidate is an accepted pattern with one more
    item, and `frontier` holds those still to be tried. `floor` is the least support of interest,
    and rises once enough patterns have been found.
    """

    def __init__(self, sets: RowSets, floor: float, total: float) -> None:
        self.sets = sets
        self.floor = floor
        self.n_items = n_items = len(sets.bits) - 1
        # One row for each accepted pattern. Row 0 is a stand-in parent for the first closure.
        self.count = 1
        self.parent = np.zeros(1, np.intp)
        self.item = np.full(1, -1)  # This is the item that was added, or -1 for none.
        self.support = np.zeros(1)
        self.closure = np.packbits(np.zeros((1, n_items), bool), axis=1)
        # These are the items by which the pattern may still be extended.
        self.frequent = np.packbits(np.ones((1, n_items), bool), axis=1)
        # The candidates are three arrays: their parents, items and supports.
        self.frontier: list[Array] = [np.zeros(1, np.intp), np.full(1, -1), np.full(1, total)]

    def found(self) -> tuple[Array, Floats]:
        """Return the accepted patterns, as packed sets of items, and their supports."""
        return self.closure[1 : self.count], self.support[1 : self.count]

    def run(self, most: int) -> None:
        """Search until the `most` best-supported patterns have been found, or none is left."""
        batch = max(1, min(_BATCH, 2**22 // max(self.n_items + 1, self.sets.bits.shape[1])))
        while len(supports := self.frontier[2]):
            # Until the floor has risen, a wide batch would reach far below the final support.
            size = min(batch, max(32, self.count // 2))
            chosen = np.ones(len(supports), bool)
            if len(supports) > size:
                chosen = supports >= np.partition(supports, -size)[-size]
                chosen[np.flatnonzero(chosen & (supports == supports[chosen].min()))[size:]] = False
            children = self._expand(*(column[chosen] for column in self.frontier))
            self.frontier = [
                np.concatenate([column[~chosen], new])
                for column, new in zip(self.frontier, children, strict=True)
            ]
            if self.count > most:  # From here on, only a better pattern can displace one.
                self.floor = max(
                    self.floor, np.partition(self.found()[1], -most)[-most] / _ROUNDING
                )
                alive = self.frontier[2] >= self.floor
                self.frontier = [column[alive] for column in self.frontier]

    def _rows(self, parents: Integers, items: Integers) -> Array:
        """Return the set of rows of each candidate, by intersecting the items of its ancestors.

        Storing these sets would take memory in proportion to patterns times rows.
        """
        rows: Array = self.sets.bits[items]
        while parents.max() > 1:
            rows &= self.sets.bits[self.item[parents]]
            parents = self.parent[parents]
        return rows

    def _expand(self, parents: Integers, items: Integers, supports: Floats) -> list[Array]:
        """Accept each candidate whose closure adds no earlier item, and return the new candidates.

        The result has the form of the arguments: arrays of parents, items and supports.
        """
        rows = self._rows(parents, items)
        possible = np.unpackbits(self.frequent[parents], axis=1, count=self.n_items).view(bool)
        owners, others = np.nonzero(possible)
        weights = np.empty(len(owners))
        for part in blocks(len(owners), rows.shape[1], cells=2**15):
            both = rows.take(owners[part], axis=0)
            both &= self.sets.bits.take(others[part], axis=0)
            weights[part] = self.sets.weigh(both)

        implied = weights >= supports[owners] * _ROUNDING
        earlier = others < items[owners]
        accepted = np.ones(len(items), bool)
        accepted[owners[implied & earlier]] = False
        extends = ~implied & (weights >= self.floor)
        added = np.zeros_like(possible)
        frequent = np.zeros_like(possible)
        added[possible] = implied
        frequent[possible] = extends

        numbers = self.count + accepted.cumsum() - 1
        new = {
            "parent": parents,
            "item": items,
            "support": supports,
            "closure": self.closure[parents] | np.packbits(added, axis=1),
            "frequent": np.packbits(frequent, axis=1),
        }
        for name, values in new.items():
            setattr(self, name, _appended(getattr(self, name), self.count, values[accepted]))
        self.count += int(accepted.sum())
        children = extends & ~earlier & accepted[owners]
        return [numbers[owners[children]], others[children], weights[children]]


def _appended(store: Array, used: int, rows: Array) -> Array:
    """Write rows after the first `used` of the store, and return it, enlarged if need be."""
    if used + len(rows) > len(store):
        store = np.resize(store, (2 * (used + len(rows)), *store.shape[1:]))
    store[used : used + len(rows)] = rows
    return store
