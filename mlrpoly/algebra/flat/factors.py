"""The factors of many factored terms, as a few flat arrays.

A factor is an indicator, which is only a code, or a linear form, whose weights lie one after
another in a shared vector.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.flat.term_arrays import TermArrays, equal_slices, first_equal, literal_tags
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Factor, one_hot
from mlrpoly.base.arrays import (
    Array,
    Integers,
    pair_sums,
    slice_sums,
    spans,
    spread,
    starts_of,
    tuples,
)
from mlrpoly.base.numbers import vectors
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.base.numbers.number_array import NumberArray

NO_WEIGHTS = np.empty(0)

Scaling: TypeAlias = Callable[[NumberArray, Integers, Array], NumberArray]
"""How weights move into coefficients, with the arguments of `NumberArray.scaled`."""


class Factors(TermArrays):
    """Term i has the next `degrees[i]` factors.

    Attributes:
        positions: the variable of each factor.
        states: for an indicator, the code of its state. For a linear form, minus the number of its
            weights, which is the variable's number of states.
        weights: a vector with the weights of all the linear forms.
    """

    __slots__ = ("positions", "states", "weights")

    def __init__(self, degrees: Integers, positions: Integers, states: Integers, weights: Array):
        self.degrees, self.positions, self.states, self.weights = (
            degrees,
            positions,
            states,
            weights,
        )

    @classmethod
    def none(cls, n_terms: int) -> Factors:
        """Return the factors of constant terms."""
        empty = np.empty(0, np.intp)
        return cls(np.zeros(n_terms, np.intp), empty, empty, NO_WEIGHTS)

    @classmethod
    def of_variable(cls, position: int, cells: Array) -> Factors:
        """Return one factor for each term, from (terms,) codes or from (terms, states) weights."""
        ones = np.ones(len(cells), np.intp)
        if cells.ndim == 1:
            return cls(ones, ones * position, cells.astype(np.intp), NO_WEIGHTS)
        return cls(ones, ones * position, ones * -cells.shape[1], cells.ravel())

    def widths(self) -> Integers:
        """Return the number of weights of each factor, which is 0 for an indicator."""
        return np.maximum(-self.states, 0)

    def columns(self) -> tuple[Array, ...]:
        return self.degrees, self.positions, self.states, self.weights

    def n_entries(self) -> int:
        return len(self.positions)

    def cells(self, scope: Scope) -> int:
        """Return the number of weights, with an indicator counted as a whole linear form."""
        return len(self.weights) + int(
            scope.numbering.sizes[self.positions[self.states >= 0]].sum()
        )

    def positions_in(self, scope: Scope) -> Integers:
        return self.positions

    def keys(self, sizes: Sequence[int]) -> Iterator[tuple[Factor, ...]]:
        """Yield the factors of each term as `(position, weights)` pairs of Python numbers."""
        weights = iter(self.weights.tolist())
        factors = (
            (place, tuple(islice(weights, -state)) if state < 0 else one_hot(sizes[place], state))
            for place, state in zip(self.positions.tolist(), self.states.tolist(), strict=True)
        )
        return (tuple(islice(factors, degree)) for degree in self.degrees.tolist())

    # Choosing and joining

    @classmethod
    def joined(cls, parts: Sequence[Factors]) -> Factors:
        return cls(
            np.concatenate([part.degrees for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.states for part in parts]),
            vectors.joined([part.weights for part in parts]),
        )

    def _kept(self, is_kept: Array, degrees: Integers) -> Factors:
        weights = vectors.vector(self.weights[spread(is_kept, self.widths())])
        return Factors(degrees, self.positions[is_kept], self.states[is_kept], weights)

    def of_terms(self, is_kept: Array) -> Factors:
        return self._kept(spread(is_kept, self.degrees), self.degrees[is_kept])

    def of_entries(self, is_kept: Array) -> Factors:
        if np.count_nonzero(is_kept) == len(is_kept):
            return self
        return self._kept(is_kept, self.counts(is_kept))

    def rearranged(self, order: Integers, degrees: Integers) -> Factors:
        """Return the factors with these indices, as those of terms with these degrees."""
        widths = self.widths()
        weights = self.weights[spans(starts_of(widths)[order], widths[order])]
        return Factors(degrees, self.positions[order], self.states[order], weights)

    def with_weights(self, weights: Array) -> Factors:
        return Factors(self.degrees, self.positions, self.states, weights)

    def taken(self, order: Integers) -> Factors:
        degrees = self.degrees[order]
        return self.rearranged(spans(starts_of(self.degrees)[order], degrees), degrees)

    def slices(self, slices: Iterable[slice]) -> Iterator[Factors]:
        ends = np.concatenate([[0], np.add.accumulate(self.degrees)])
        weight_ends = np.concatenate([[0], np.add.accumulate(self.widths())])[ends]
        for rows in slices:
            own = slice(ends[rows.start], ends[rows.stop])
            weights = vectors.vector(self.weights[weight_ends[rows.start] : weight_ends[rows.stop]])
            yield Factors(self.degrees[rows], self.positions[own], self.states[own], weights)

    # Finding like terms

    def reduced(
        self, values: NumberArray, scaled: Scaling = NumberArray.scaled
    ) -> tuple[NumberArray, Factors]:
        """Move what can be moved from the factors into the terms' coefficients, and return both.

        That is a factor whose weights are all equal, and the weight of a factor that has only one
        other than 0. So a monomial has one spelling, and like terms have equal factors.
        """
        weights, forms = self.weights, (self.states < 0).nonzero()[0]
        if not len(forms):
            return values, self
        widths = -self.states[forms]
        starts = starts_of(widths)
        is_nonzero, firsts = weights.astype(bool), weights[starts]
        is_constant = firsts == weights[starts + widths - 1]
        if not np.count_nonzero(is_constant) and np.count_nonzero(is_nonzero) == len(weights):
            return values, self
        is_constant = np.logical_and.reduceat(weights == firsts.repeat(widths), starts)
        is_single = np.add.reduceat(is_nonzero, starts) == 1
        if not np.count_nonzero(is_moved := is_constant | is_single):
            return values, self
        moved, starts = forms[is_moved], starts[is_moved]
        nonzero = np.append(is_nonzero, True).nonzero()[0]
        places = np.where(is_single[is_moved], nonzero[nonzero.searchsorted(starts)], starts)
        values = scaled(values, self.terms()[moved], vectors.vector(weights[places]))
        states, is_kept = self.states.copy(), np.ones(len(self.states), bool)
        states[moved], is_kept[forms[is_constant]] = places - starts, False
        rest = vectors.vector(weights[~is_moved.repeat(widths)])
        return values, Factors(self.degrees, self.positions, states, rest).of_entries(is_kept)

    def hashable(self) -> Iterable[Hashable]:
        states = self.states.tolist()
        forms = tuples(self.weights.tolist(), [-state if state < 0 else 0 for state in states])
        factors = zip(self.positions.tolist(), states, forms, strict=True)
        return tuples(list(factors), self.degrees.tolist())

    def tags(self, scope: Scope) -> Integers:
        table, firsts = literal_tags(scope), scope.numbering.offsets[self.positions]
        # A linear form has a negative state, and so gets the tag of some other literal.
        tags: Integers = table[firsts + self.states]
        if len(self.weights):
            widths = self.widths()
            tags += slice_sums(_bits(self.weights) * table[spans(firsts, widths)], widths)
        return tags

    def _hashed_repeats(self, scope: Scope) -> tuple[Integers, Integers] | None:
        """Hash all the weights only of those terms whose linear forms start alike."""
        is_form = self.states < 0
        firsts = scope.numbering.offsets[self.positions]
        tags = literal_tags(scope)[firsts + self.states]
        tags[is_form] *= _bits(self.weights[starts_of(-self.states[is_form])]) | 1
        leaders = first_equal(slice_sums(tags, self.degrees))
        is_tied = np.bincount(leaders)[leaders] > 1
        if not len(tied := is_tied.nonzero()[0]):
            return None
        found = TermArrays._hashed_repeats(self.of_terms(is_tied), scope)
        return found and (tied[found[0]], tied[found[1]])

    def are_equal(self, left: Integers, right: Integers) -> Array:
        labels = (self.positions << 32) + self.states
        is_equal = equal_slices(labels, self.degrees, left, right)
        if len(self.weights):
            is_equal &= equal_slices(
                self.weights, slice_sums(self.widths(), self.degrees), left, right
            )
        return is_equal

    # Multiplying

    def times(
        self, other: Factors, values: NumberArray, scaled: Scaling
    ) -> tuple[NumberArray, Factors]:
        """Return the coefficients and the factors of all pairs of terms.

        The pair (i, j) is the term `i * len(other) + j`, and `values` has the product of its two
        coefficients. The result is not yet reduced, and some of its coefficients may be 0.
        """
        both = Factors.joined([self, other])
        n_mine, count = self.n_entries(), both.n_entries()
        # A key has the pair in its high bits, and the rank of a factor in its low ones. Where both
        # terms have a variable, its factors so become neighbours, with an indicator first.
        by_rank = (2 * both.positions + (both.states < 0)).argsort(kind="stable")
        ranks, shift = np.empty(count, np.intp), count.bit_length()
        ranks[by_rank] = np.arange(count)
        rows, columns = np.arange(len(self)) * len(other) << shift, np.arange(len(other)) << shift
        from_mine = columns[:, None] + (rows.repeat(self.degrees) + ranks[:n_mine])
        from_its = rows[:, None] + (columns.repeat(other.degrees) + ranks[n_mine:])
        keys = np.concatenate([from_mine, from_its], axis=None)
        keys = keys.astype(np.int32) if len(values) << shift < 2**31 else keys  # to sort faster
        keys.sort()
        pairs, sources = keys >> shift, by_rank.take(keys & ((1 << shift) - 1))
        positions = both.positions[sources]
        is_second = np.zeros(len(keys) + 1, bool)
        is_second[1:-1] = (positions[1:] == positions[:-1]) & (pairs[1:] == pairs[:-1])
        is_shared, is_lead = is_second[1:], ~is_second[:-1]
        degrees = pair_sums(self.degrees, other.degrees)
        terms = pairs[is_shared]
        product = both.rearranged(
            sources[is_lead], degrees - np.bincount(terms, minlength=len(degrees))
        )
        if not len(terms):
            return values, product

        seconds = sources[is_second[:-1]]
        states, second_states = both.states[sources[is_shared]], both.states[seconds]
        starts, is_form = starts_of(both.widths())[seconds], states < 0
        if n_forms := np.count_nonzero(is_form):
            cells = is_shared[is_lead].repeat(product.widths())
            second_weights = both.weights[spans(starts[is_form], -states[is_form])]
            products = vectors.multiplied(product.weights[cells], second_weights)
            product.weights = vectors.replaced(product.weights, cells, products)
        if n_forms < len(terms):
            # An indicator picks one weight of a linear form, and rules out any other indicator.
            picks = ~is_form & (second_states < 0)
            values = scaled(values, terms[picks], both.weights[(starts + states)[picks]])
            clashing = terms[(second_states >= 0) & (second_states != states)]
            values = scaled(values, clashing, np.zeros(len(clashing), object))
        return values, product


def _bits(weights: Array) -> Integers:
    """Return an int64 for each weight, which is the same for equal ones."""
    if weights.dtype == float:
        bits: Integers = (weights + 0.0).view(np.int64)  # which turns -0.0 into 0.0
    else:
        bits = np.fromiter(map(_hash, weights.tolist()), np.int64, len(weights))
    bits ^= bits >> 32  # A product keeps no trace of the high bits, where short floats differ.
    return bits


def _hash(weight: Coefficient) -> int:
    own = hash(weight)
    return -1 if own == -2 and weight == -1 else own  # Python gives -1 the hash of -2.
