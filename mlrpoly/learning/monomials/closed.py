"""Mining closed patterns, by the prefix-preserving extension of LCM (Uno and others, 2004).

A pattern is closed when no further item holds in all of its rows. Each closed pattern is reached
exactly once: from a parent, by adding an item past the parent's own last addition and taking the
closure, provided that the closure adds no earlier item. A child has less support than its parent,
so expanding the best-supported candidates first finds the best patterns without visiting the rest.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomial
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Floats, Integers, blocks
from mlrpoly.errors import LimitError
from mlrpoly.learning.monomials.bitsets import RowSets
from mlrpoly.learning.sample import Sample

_SLACK = 1 - 1e-12  # sums of weights round, and 0.07 * 100 is above 7
_BATCH = 2048  # candidates expanded together; tuned with benchmarks/algebra.py


class Patterns(NamedTuple):
    """Monomials in falling order of support, the constant first."""

    monomials: list[Monomial]
    supports: Floats
    truncated: bool

    def first(self, count: int) -> Patterns:
        return Patterns(self.monomials[:count], self.supports[:count], False)

    def supported(self, min_support: float) -> Patterns:
        count = max(1, int(np.count_nonzero(self.supports >= min_support * _SLACK)))
        return self if count == len(self.monomials) else self.first(count)


def closed_patterns(sample: Sample, min_support: float, max_terms: int | None) -> Patterns:
    """The constant, and the best-supported closed patterns that reach `min_support`."""
    floor = max(min_support * _SLACK, sample.weights.min() * _SLACK)
    literals = np.flatnonzero(sample.counts >= floor)
    # Rare items first: their sets are small, so few extensions of them stay frequent.
    literals = literals[np.argsort(sample.counts[literals], kind="stable")]
    miner = _Miner(RowSets(sample, literals), floor, sample.total)
    most = max_terms or limits.TERMS
    miner.run(most + 1)  # one more, to tell whether any were left out

    closures, supports = miner.found()
    if not closures[0].any():  # the first closure is the constant itself
        closures, supports = closures[1:], supports[1:]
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
    order, monomials = np.argsort(literals), []
    for rows in blocks(len(closures), len(literals), cells=2**22):
        held = np.unpackbits(closures[rows], axis=1, count=len(literals)).view(bool)[:, order]
        flat = literals[order][np.nonzero(held)[1]].tolist()
        ends = held.sum(axis=1).cumsum().tolist()
        monomials += [tuple(flat[start:end]) for start, end in pairwise([0, *ends])]
    return monomials


class _Miner:
    def __init__(self, sets: RowSets, floor: float, total: float) -> None:
        self.sets, self.floor = sets, floor
        self.n_items = n_items = len(sets.bits) - 1
        # One row for each accepted pattern. Row 0 is a stand-in parent for the first closure.
        self.count = 1
        self.parent = np.zeros(1, np.intp)
        self.item = np.full(1, -1)  # the item that was added; the last row set stands for none
        self.support = np.zeros(1)
        self.closure = np.packbits(np.zeros((1, n_items), bool), axis=1)
        self.frequent = np.packbits(np.ones((1, n_items), bool), axis=1)  # its possible extensions
        # Candidates, as (parent, item, support).
        self.frontier: list[Array] = [np.zeros(1, np.intp), np.full(1, -1), np.full(1, total)]

    def found(self) -> tuple[Array, Floats]:
        return self.closure[1 : self.count], self.support[1 : self.count]

    def run(self, most: int) -> None:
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
            if self.count > most:  # from here on, only a better pattern can displace one
                self.floor = max(self.floor, np.partition(self.found()[1], -most)[-most] / _SLACK)
                alive = self.frontier[2] >= self.floor
                self.frontier = [column[alive] for column in self.frontier]

    def _rows(self, parents: Integers, items: Integers) -> Array:
        """The row set of each candidate. Storing these would take patterns times rows."""
        rows: Array = self.sets.bits[items]
        while parents.max() > 1:
            rows &= self.sets.bits[self.item[parents]]
            parents = self.parent[parents]
        return rows

    def _expand(self, parents: Integers, items: Integers, supports: Floats) -> list[Array]:
        """Accept the candidates that preserve their prefix, and return their own candidates."""
        rows = self._rows(parents, items)
        possible = np.unpackbits(self.frequent[parents], axis=1, count=self.n_items).view(bool)
        owners, others = np.nonzero(possible)
        weights = np.empty(len(owners))
        for part in blocks(len(owners), rows.shape[1], cells=2**15):
            both = rows.take(owners[part], axis=0)
            both &= self.sets.bits.take(others[part], axis=0)
            weights[part] = self.sets.weigh(both)

        implied, earlier = weights >= supports[owners] * _SLACK, others < items[owners]
        accepted = np.ones(len(items), bool)
        accepted[owners[implied & earlier]] = False
        extends = ~implied & (weights >= self.floor)
        added, frequent = np.zeros_like(possible), np.zeros_like(possible)
        added[possible], frequent[possible] = implied, extends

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
    """The store with rows written after its first `used`, doubled in size if they do not fit."""
    if used + len(rows) > len(store):
        store = np.resize(store, (2 * (used + len(rows)), *store.shape[1:]))
    store[used : used + len(rows)] = rows
    return store
