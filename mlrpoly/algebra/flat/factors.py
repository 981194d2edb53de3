"""The factors of many factored terms, as a few flat arrays.

The arrays list the factors term by term, and within a term by rising position. So they grow with
the factors that the terms have, and not with the scope. A factor is an indicator, which is only a
code, or a linear form, whose weights lie one after another in a shared vector.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.numbers import vectors
from mlrpoly.algebra.semirings import Factor, one_hot
from mlrpoly.base.arrays import Array, Integers, spans

WEIGHTED = -1
"""The code of a factor that is no indicator."""


class Factors(NamedTuple):
    """All arrays but the last have an entry for each factor."""

    terms: Integers
    """The term that it belongs to."""
    positions: Integers
    codes: Integers
    """The state of an indicator, or `WEIGHTED`."""
    widths: Integers
    """The number of its weights: 0 for an indicator, and else the variable's number of states."""
    weights: Array

    @classmethod
    def joined(cls, parts: Sequence[Factors], n_terms: Sequence[int]) -> Factors:
        """Return the factors of several lists of terms, which have these lengths, as one list."""
        firsts = np.cumsum([0, *n_terms[:-1]]).repeat([len(part.terms) for part in parts])
        *columns, weights = zip(*parts, strict=True)
        terms, positions, codes, widths = map(np.concatenate, columns)
        return cls(terms + firsts, positions, codes, widths, vectors.joined(weights))

    @classmethod
    def of_variable(cls, position: int, cells: Array) -> Factors:
        """Return one factor for each term, from (terms,) codes or from (terms, states) weights."""
        terms = np.arange(len(cells))
        positions, none = np.full_like(terms, position), np.zeros_like(terms)
        if cells.ndim == 1:
            return cls(terms, positions, none + cells, none, np.empty(0))
        return cls(terms, positions, none + WEIGHTED, none + cells.shape[1], cells.ravel())

    def starts(self) -> Integers:
        """Return where the weights of each factor start."""
        return np.asarray(self.widths.cumsum() - self.widths)

    def only(self, is_kept: Array) -> Factors:
        """Return the factors that are marked."""
        if is_kept.all():
            return self
        kept = is_kept.nonzero()[0]
        weights = self.weights[is_kept.repeat(self.widths)]
        terms, positions, codes, widths, _ = self
        return Factors(terms[kept], positions[kept], codes[kept], widths[kept], weights)

    def of_terms(self, is_kept: Array) -> Factors:
        """Return the factors of the terms that are marked, with those terms numbered from 0."""
        kept = self.only(is_kept[self.terms])
        return kept._replace(terms=(is_kept.cumsum() - 1)[kept.terms])

    def taken(self, order: Integers, terms: Integers) -> Factors:
        """Return the factors with these indices, as those of these terms."""
        widths = self.widths[order]
        weights = self.weights[spans(self.starts()[order], widths)]
        return Factors(terms, self.positions[order], self.codes[order], widths, weights)

    def degrees(self, n_terms: int) -> Integers:
        return np.bincount(self.terms, minlength=n_terms)

    def keys(self, n_terms: int, sizes: Sequence[int]) -> Iterator[tuple[Factor, ...]]:
        """Yield the factors of each term as `(position, weights)` pairs of Python numbers."""
        weights = iter(self.weights.tolist())
        factors = (
            (position, tuple(islice(weights, width)) if width else one_hot(sizes[position], code))
            for position, code, width in zip(*(part.tolist() for part in self[1:4]), strict=True)
        )
        return (tuple(islice(factors, degree)) for degree in self.degrees(n_terms).tolist())

    def reduced(self, values: Array) -> tuple[Factors, Array]:
        """Move what can be moved from the factors into the terms' coefficients, and return both.

        That is a factor whose weights are all equal, and the weight of a factor that has only one
        other than 0. So a monomial has one spelling, and like terms have equal factors.
        """
        weights, forms = self.weights, self.widths.nonzero()[0]
        if not len(forms):
            return self, values
        widths, starts = self.widths[forms], self.starts()[forms]
        is_nonzero = weights != 0
        is_constant = np.logical_and.reduceat(weights == weights[starts].repeat(widths), starts)
        is_single = np.add.reduceat(is_nonzero, starts) == 1
        if not (is_moved := is_constant | is_single).any():
            return self, values
        moved, starts = forms[is_moved], starts[is_moved]
        places = starts.copy()
        nonzero = is_nonzero.nonzero()[0]
        places[is_single[is_moved]] = nonzero[nonzero.searchsorted(starts[is_single[is_moved]])]
        values = vectors.scaled(values, self.terms[moved], vectors.vector(weights[places]))
        codes, new_widths = self.codes.copy(), self.widths.copy()
        codes[moved], new_widths[moved] = places - starts, 0
        is_kept = np.ones(len(codes), bool)
        is_kept[forms[is_constant]] = False
        rest = vectors.vector(weights[~is_moved.repeat(widths)])
        return Factors(self.terms, self.positions, codes, new_widths, rest).only(is_kept), values

    def firsts(self, n_terms: int) -> Integers | None:
        """Return for each term the first one that has equal factors, or None if all differ.

        Terms are grouped by a hash, and each is compared with the first of its group. Those that
        differ from it are grouped again among themselves, so a collision only costs time.
        """
        hashes, firsts = self._hashes(n_terms), np.arange(n_terms)
        waiting = np.argsort(hashes, kind="stable")
        while len(starts := vectors.run_starts(hashes[waiting])) < len(waiting):
            leaders = waiting[starts].repeat(np.diff(starts, append=len(waiting)))
            waiting, leaders = waiting[waiting != leaders], leaders[waiting != leaders]
            is_equal = self._are_equal(waiting, leaders, n_terms)
            firsts[waiting[is_equal]] = leaders[is_equal]
            waiting = waiting[~is_equal]
        return firsts if (firsts != np.arange(n_terms)).any() else None

    def _hashes(self, n_terms: int) -> Array:
        """Return a number for each term, which is the same for terms with equal factors."""
        tags = self.positions * 0x9E3779B97F4A7C1 + self.codes
        if len(self.weights):
            if self.weights.dtype == float:
                bits = self.weights.view(np.int64) & (2**63 - 1)  # without the sign, for -0.0
            else:
                bits = np.fromiter(map(hash, self.weights), np.int64, len(self.weights))
            forms = self.widths.nonzero()[0]
            starts = self.starts()[forms]
            tags[forms] += np.add.reduceat(bits, starts) + _mixed(bits[starts])
        running = np.concatenate([[0], _mixed(tags).cumsum()])
        return np.diff(running[self.terms.searchsorted(np.arange(n_terms + 1))])

    def _are_equal(self, left: Integers, right: Integers, n_terms: int) -> Array:
        """Return for each pair of terms whether their factors are equal."""
        is_equal = np.ones(len(left), bool)
        cells = np.bincount(self.terms, self.widths, n_terms).astype(np.intp)
        labels = self.positions * (self.codes.max(initial=0) + 2) + self.codes
        for lengths, entries in ((self.degrees(n_terms), labels), (cells, self.weights)):
            is_equal &= lengths[left] == lengths[right]
            starts, common = lengths.cumsum() - lengths, lengths[left] * is_equal
            places = spans(starts[left], common)
            differs = (
                entries[places] != entries[places + (starts[right] - starts[left]).repeat(common)]
            )
            is_equal[common.cumsum().searchsorted(differs.nonzero()[0], "right")] = False
        return is_equal

    def times(
        self, n_terms: int, other: Factors, n_others: int, values: Array
    ) -> tuple[Factors, Array]:
        """Return the factors of all pairs of terms, and the pairs' coefficients.

        The pair (i, j) is the term `i * n_others + j`, and `values` has the product of its two
        coefficients. The result is not yet reduced.
        """
        both = Factors.joined([self, other], [0, 0])
        mine, its = np.arange(len(self.terms)), np.arange(len(self.terms), len(both.terms))
        pairs = np.append(
            np.add.outer(np.arange(n_others), self.terms * n_others),
            np.add.outer(np.arange(n_terms) * n_others, other.terms),
        )
        sources = np.append(np.tile(mine, n_others), np.tile(its, n_terms))
        # Where both terms have a variable, its factors become neighbours, with an indicator first.
        ranks = 2 * both.positions + (both.codes == WEIGHTED)
        keys = pairs * (2 * (both.positions.max(initial=0) + 1)) + ranks[sources]
        order = np.argsort(keys, kind="stable")
        pairs, sources, leads = pairs[order], sources[order], vectors.run_starts(keys[order] >> 1)
        product = both.taken(sources[leads], pairs[leads])
        shared = np.flatnonzero(np.diff(leads, append=len(sources)) == 2)
        partners, codes = sources[leads[shared] + 1], product.codes[shared]

        is_form, starts = codes == WEIGHTED, both.starts()[partners]
        is_doubled = np.zeros(len(leads), bool)
        is_doubled[shared[is_form]] = True
        cells = is_doubled.repeat(product.widths)
        seconds = both.weights[spans(starts[is_form], both.widths[partners[is_form]])]
        products = vectors.multiplied(product.weights[cells], seconds)
        weights = vectors.replaced(product.weights, cells, products)
        # An indicator picks one weight of a linear form, and rules out any other indicator.
        picks = ~is_form & (both.codes[partners] == WEIGHTED)
        terms = product.terms[shared]
        values = vectors.scaled(values, terms[picks], both.weights[(starts + codes)[picks]]).copy()
        values[terms[~is_form & ~picks & (both.codes[partners] != codes)]] = 0
        return product._replace(weights=weights), values


def _mixed(bits: Array) -> Array:
    """Scramble 64-bit numbers, so that sums of them seldom agree by accident."""
    bits = (bits ^ (bits >> 31)) * 0x3F58476D1CE4E5B9
    return np.asarray((bits ^ (bits >> 29)) * 0x14D049BB133111EB)


NO_FACTORS = Factors.of_variable(0, np.empty(0, np.intp))
