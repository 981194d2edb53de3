"""The factored form, in which each term is a coefficient times one-variable linear forms.

This is a canonical polyadic (CP) decomposition. With nonnegative numbers, it is a mixture of
product distributions. `factors.py` holds the factors.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, starmap, tee
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.flat.factors import NO_WEIGHTS, Factors
from mlrpoly.algebra.flat.literals import Literals
from mlrpoly.algebra.flat.summation import Summation
from mlrpoly.algebra.flat.term_arrays import accumulated
from mlrpoly.algebra.flat.terms import Flat, FlatSum
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Absent, Factor
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers, blocks, distinct, slice_sums, starts_of, tuples
from mlrpoly.base.numbers import coefficients as numbers
from mlrpoly.base.numbers import vectors
from mlrpoly.base.numbers.coefficients import Coefficient, is_negative
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.base.numbers.vectors import run_starts
from mlrpoly.networks.semiring import Semiring, Value, Weights

Product: TypeAlias = tuple[Factor, ...]
"""The key of a term: its factors, in rising order of position."""

# A product is made in blocks of about this many factors and weights, which stay in the cache.
_BLOCK_CELLS = 2**18


class Products(FlatSum[Product, Factors]):
    """A polynomial in factored form.

    `of_arrays` and `collect` reduce the factors, merge like terms and drop zeros.
    """

    __slots__ = ()
    form = "factored"

    # Making terms

    @classmethod
    def of_arrays(
        cls, scope: Scope, values: Array, degrees: Integers, positions: Integers, weights: Array
    ) -> Products:
        """Return the sum of terms, of which term i has the next `degrees[i]` of the positions.

        `weights` has a number for each state of each of those variables.
        """
        factors = Factors(degrees, positions, -scope.numbering.sizes[positions], weights)
        return Products(scope, *factors.reduced(NumberArray.of(values))).without_zeros().merged()

    @classmethod
    def of_table(cls, scope: Scope, values: Array, table: Array) -> Products:
        """Return terms that hold every variable, from their (literals, terms) weights."""
        positions = np.tile(np.arange(len(scope)), len(values))
        return cls.of_arrays(
            scope, values, np.full(len(values), len(scope)), positions, table.T.ravel()
        )

    @classmethod
    def collect(cls, scope: Scope, terms: Iterable[tuple[Product, Coefficient]]) -> Products:
        keys, values = tuple(zip(*terms, strict=True)) or ((), ())
        positions, forms = tuple(zip(*chain.from_iterable(keys), strict=True)) or ((), ())
        states = list(map(_state, forms))
        weights = [w for form, state in zip(forms, states, strict=True) if state < 0 for w in form]
        degrees, places = np.array(list(map(len, keys)), np.intp), np.array(positions, np.intp)
        factors = Factors(degrees, places, np.array(states, np.intp), vectors.vector(weights))
        return Products(scope, *factors.reduced(NumberArray.of(values))).without_zeros().merged()

    @classmethod
    def of(cls, terms: Flat) -> Products:
        """Return flat terms in factored form, one for one."""
        if isinstance(terms, Products):
            return terms
        assert isinstance(terms.arrays, Literals)
        scope, positions = terms.scope, terms.arrays.positions_in(terms.scope)
        codes = terms.arrays.literals - scope.numbering.offsets[positions]
        factors = Factors(terms.arrays.degrees, positions, codes, NO_WEIGHTS)
        if 1 not in scope.sizes:
            return Products(scope, terms.values, factors)
        # The indicator of a variable's only state is the constant 1.
        factors = factors.of_entries(scope.numbering.sizes[positions] > 1)
        return Products(scope, terms.values, factors).merged()

    @classmethod
    def term(cls, scope: Scope, factors: Iterable[Factor], value: Coefficient = 1) -> Products:
        """Return one term, from factors in distinct variables."""
        return cls.collect(scope, [(tuple(sorted(factors)), value)])

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Products:
        values = NumberArray.of([value] if value else [])
        return Products(scope, values, Factors.none(len(values)))

    # What it is made of

    def items(self) -> Iterator[tuple[Product, Coefficient]]:
        return zip(self.arrays.keys(self.scope.sizes), self.values.tolist(), strict=True)

    def factors(self, key: Product) -> Iterable[Factor]:
        return key

    def positions(self, key: Product) -> Iterable[int]:
        return (position for position, _ in key)

    def factor_table(self) -> tuple[list[Factor], Integers]:
        factors = list(chain.from_iterable(self.arrays.keys(self.scope.sizes)))
        return factors, np.arange(len(factors))

    def _entries(self, entry: Factor) -> Iterable[tuple[int, Coefficient]]:
        return enumerate(entry[1])

    def cells(self) -> int:
        return len(self) + self.arrays.cells(self.scope)

    def used(self) -> list[int]:
        return distinct(self.arrays.positions, len(self.scope))

    def split_signs(self) -> tuple[Products, Products, Products]:
        n_weights = slice_sums(self.arrays.widths(), self.arrays.degrees)
        is_mixed = slice_sums(self.arrays.weights < 0, n_weights) > 0
        positive, negative, _ = FlatSum.split_signs(self.only(~is_mixed))
        return positive, negative, self.only(is_mixed)

    def fold(self, semiring: Semiring[Value]) -> Value:
        return semiring.sum(
            semiring.term(
                chain((semiring.number(value),), starmap(semiring.factor, key)), self.positions(key)
            )
            for key, value in self.items()
        )

    # Numbers

    def _has_indicators(self) -> bool:
        return bool(np.count_nonzero(self.arrays.states >= 0))

    def numbers(self) -> Iterator[Coefficient]:
        listed: list[Coefficient] = self.number_vector().tolist()
        return iter(listed)

    def number_vector(self) -> Array:
        factors, weights = self.arrays, self.arrays.weights
        if self._has_indicators():  # Each is written out as a linear form of 0 and 1.
            sizes, is_form = self.scope.numbering.sizes[factors.positions], factors.states < 0
            weights = np.zeros(sizes.sum(), object)
            weights[is_form.repeat(sizes)] = factors.weights
            weights[(starts_of(sizes) + factors.states)[~is_form]] = 1
        return vectors.joined([self.values.vector(), weights])

    def number_types(self) -> set[type]:
        of_indicators = {int} if self._has_indicators() else set()
        return self.values.types() | vectors.types_of(self.arrays.weights) | of_indicators

    def has_negative(self) -> bool:
        weights = self.arrays.weights
        return bool(np.count_nonzero(self.values.is_negative())) or (
            bool((weights < 0).any()) if weights.dtype == float else any(map(is_negative, weights))
        )

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        old = self.arrays
        weights = vectors.vector(list(map(function, old.weights.tolist())))
        factors = Factors(old.degrees, old.positions, old.states, weights)
        reduced = Products(self.scope, *factors.reduced(self.values.map(function)))
        return reduced.without_zeros().merged()

    def exact_value(self, codes: Mapping[int, int]) -> Coefficient:
        """Pick each factor's weight first, and multiply those as whole numbers."""
        if self.is_symbolic():
            return super().exact_value(codes)
        states = np.array([codes.get(position, 0) for position in range(len(self.scope))], np.intp)
        own = self.arrays.states
        terms = self.only(
            self.arrays.counts((own >= 0) & (own != states[self.arrays.positions])) == 0
        )
        factors = terms.arrays.of_entries(terms.arrays.states < 0)
        picked = factors.weights[starts_of(factors.widths()) + states[factors.positions]]
        rows = tuples(
            [numbers.public(w).as_integer_ratio() for w in picked.tolist()],
            factors.degrees.tolist(),
        )
        return numbers.add_all(
            [
                numbers.divide(
                    numbers.exact(value) * math.prod(n for n, _ in row),
                    math.prod(d for _, d in row),
                )
                for value, row in zip(terms.values.tolist(), rows, strict=True)
            ]
        )

    def derivative(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        """Apply the product rule. `function` differentiates one coefficient or weight."""
        terms = [(key, function(value)) for key, value in self.items()]
        for key, value in self.items():
            for place, (position, weights) in enumerate(key):
                if any(changed := tuple(map(function, weights))):
                    terms.append(((*key[:place], (position, changed), *key[place + 1 :]), value))
        return Products.collect(self.scope, terms)

    # Variables

    def moved(self, scope: Scope) -> Products:
        """Return the same function, with its positions and states renumbered for `scope`."""
        if scope is self.scope:
            return self
        if (relocation := self.scope.relocation(self.used(), scope)) is None:
            return self.with_scope(scope)
        places, orders = relocation
        old = self.arrays
        states, weights = old.states.copy(), old.weights.copy() if orders else old.weights
        for position, order in orders.items():
            is_own, is_form = old.positions == position, old.states < 0
            states[is_own & ~is_form] = np.argsort(order)[states[is_own & ~is_form]]
            starts = starts_of(old.widths())[is_own & is_form, None]
            weights[starts + np.arange(len(order))] = weights[starts + order]
        table, images = np.empty(len(self.scope), np.intp), list(places.values())
        table[list(places)] = images
        new = Factors(old.degrees, table[old.positions], states, weights)
        if images != sorted(images):
            new = new.rearranged(np.lexsort((new.positions, new.terms())), new.degrees)
        return Products(scope, self.values, new)

    def _possible(self, is_ruled_out: Array) -> Array:
        factors = self.arrays
        literals = self.scope.numbering.offsets[factors.positions] + factors.states
        return np.logical_not(factors.counts(is_ruled_out[literals] & (factors.states >= 0)))

    def _summed(self, summation: Summation) -> NumberArray:
        factors, values = self.arrays, self.values
        firsts = self.scope.numbering.offsets[factors.positions]
        terms, is_summed, is_form = factors.terms(), summation.is_summed[firsts], factors.states < 0
        if len(forms := (is_summed & is_form).nonzero()[0]):
            cells = factors.weights[is_summed.repeat(factors.widths())]
            values = summation.with_forms(values, terms[forms], factors.positions[forms], cells)
        if summation.weights is not None:
            is_own = is_summed & ~is_form
            literals = (firsts + factors.states)[is_own]
            values = summation.with_indicators(values, terms[is_own], literals)
        return summation.with_absent(values, terms[is_summed], factors.positions[is_summed])

    def _rest(self, summation: Summation) -> Factors:
        is_summed = summation.is_summed[self.scope.numbering.offsets[:-1]]
        kept = self.arrays.of_entries(~is_summed[self.arrays.positions])
        positions = kept.positions - np.add.accumulate(is_summed, dtype=np.intp)[kept.positions]
        return Factors(kept.degrees, positions, kept.states, kept.weights)

    def marginals(self) -> list[list[Coefficient]]:
        """Return totals such that `result[position][code]` sums the assignments with that state."""
        # A term contributes its own total with the one factor left out, and the terms that lack a
        # variable are shared evenly among its states.
        scope = self.scope
        absent = Absent(scope, dict.fromkeys(range(len(scope))))
        parts: list[list[list[Coefficient]]] = [[[] for _ in range(size)] for size in scope.sizes]
        # For each variable, the totals of the terms that hold it.
        holders: list[list[Coefficient]] = [[] for _ in scope]
        masses = []
        for factors, value in self.items():
            sums = [numbers.add_all(weights) for _, weights in factors]
            mass = numbers.multiply_all(
                [value, absent.factor([p for p, _ in factors]), *filter(None, sums)]
            )
            zeros = sums.count(0)  # only where weights of both signs cancel
            masses.append(0 if zeros else mass)
            for (position, weights), own in zip(factors, sums, strict=True):
                holders[position].append(masses[-1])
                other_zeros = zeros if own else zeros - 1
                if not other_zeros:
                    others = mass if own == 1 or not own else numbers.divide(mass, own)
                    for code, weight in enumerate(weights):
                        if weight:
                            plain = type(weight) is int and weight == 1
                            part = others if plain else numbers.times(others, weight)
                            parts[position][code].append(part)
        # The terms that lack a variable are found by subtraction. It is done exactly, since
        # rounding would drown a small remainder.
        total = numbers.add_all(list(map(numbers.exact, masses)))
        rounds = bool(self.number_types() & numbers.ROUNDED)
        result = []
        for states, held in zip(parts, holders, strict=True):
            share = numbers.divide(
                numbers.plus(total, -numbers.add_all(list(map(numbers.exact, held)))), len(states)
            )
            share = numbers.rounded(share) if rounds and not numbers.is_symbolic(share) else share
            result.append([numbers.add_all([share, *pieces]) for pieces in states])
        return result

    # Products

    def multiply(self, other: Products, max_terms: int | None) -> Products:
        """Return the product, pair by pair. Factors in one variable multiply state by state."""
        n_pairs = len(self) * len(other)
        if not n_pairs:
            return self.constant(self.scope, 0)
        limits.check_pairs(n_pairs, limits.SLOW_PAIRS, max_terms)
        if max_terms is not None:
            _check_distinct_products(self, other, max_terms)
        parts = ((part.values, part.arrays) for part in self._blocks_of_pairs(other))
        return Products(self.scope, *accumulated(self.scope, parts, max_terms))

    def times_exactly(self, other: Products) -> Products:
        """Return the product with exact terms, with nothing rounded and floats wherever equal.

        A weight stays a float unless it moves into a coefficient, or meets one that is not 0 or 1.
        """
        its = other.arrays
        is_scaling = (its.weights != 0) & (its.weights != 1)
        scaled = its.positions.repeat(its.widths())[is_scaling]
        if not len(scaled):
            other = other._made(other.values, its.with_weights(its.weights.astype(float)))
        cells = np.isin(self.arrays.positions, scaled).repeat(self.arrays.widths())
        weights = vectors.replaced(
            self.arrays.weights, cells, vectors.mapped(numbers.exact, self.arrays.weights[cells])
        )
        terms = self._made(self.values.exact(), self.arrays.with_weights(weights))
        limits.check_pairs(len(self) * len(other), limits.SLOW_PAIRS, limits.TERMS)
        rows = blocks(len(self), self._stored_in_pairs(other), _BLOCK_CELLS)
        parts = (block._pairs(other, exactly=True) for block in terms.slices(rows))
        values, factors = accumulated(
            self.scope, ((part.values, part.arrays) for part in parts), limits.TERMS
        )
        if factors.weights.dtype == object:
            factors = factors.with_weights(vectors.mapped(numbers.float_if_equal, factors.weights))
        return Products(self.scope, values.map(numbers.float_if_equal), factors)

    def _blocks_of_pairs(self, other: Products) -> Iterator[Products]:
        """Yield the products of blocks of these terms with the others."""
        per_term = self._stored_in_pairs(other)
        if len(self) * per_term <= _BLOCK_CELLS:
            yield self._pairs(other)
            return
        rows, for_blocks = tee(blocks(len(self), per_term, _BLOCK_CELLS))
        if other.arrays is not self.arrays or other.values is not self.values:
            yield from (block._pairs(other) for block in self.slices(rows))
            return
        # In a square, the pairs (i, j) and (j, i) are alike, so we form only one of them.
        later = self.scale(2).slices(slice(own.stop, len(self)) for own in rows)
        for block, doubled in zip(self.slices(for_blocks), later, strict=True):
            yield block._pairs(block)
            yield block._pairs(doubled)

    def _stored(self) -> int:
        return self.size() + len(self.arrays.weights)

    def _stored_in_pairs(self, other: Products) -> int:
        """Return about how many numbers the products of one of these terms with the others hold."""
        return len(other) * self._stored() // len(self) + other._stored()

    def _pairs(self, other: Products, *, exactly: bool = False) -> Products:
        """Return the nonzero products of all pairs of terms, with like ones not yet merged.

        With `exactly`, a float that moves into a coefficient counts as the number that it stores.
        """
        scaled = _scaled_exactly if exactly else NumberArray.scaled
        values = self.values.pair_products(other.values)
        values, factors = self.arrays.times(other.arrays, values, scaled)
        return Products(self.scope, *factors.reduced(values, scaled)).without_zeros()


def _scaled_exactly(values: NumberArray, places: Integers, factors: Array) -> NumberArray:
    return values.scaled(places, vectors.mapped(numbers.exact, factors))


_BLOCK_PAIRS = 2**20


def _state(form: Weights) -> int:
    """Return the entry of `Factors.states` for a linear form, which may be a plain indicator."""
    is_indicator = form.count(0) == len(form) - 1 > 0 and 1 in form
    return form.index(1) if is_indicator and type(form[form.index(1)]) is int else -len(form)


def _check_distinct_products(left: Products, right: Products, max_terms: int) -> None:
    """Raise a `LimitError` if too many distinct products, or weights in them, are sure to arise.

    Some pairs of terms get a number that is cheap to find, and that is the same for like products.
    The distinct numbers are then a lower bound on the terms of the product.
    """
    n_pairs, sides = len(left) * len(right), (left.arrays, right.arrays)
    if n_pairs <= max_terms and n_pairs * len(left.scope.owners) <= limits.FACTORS:
        return
    # A product has a factor in each variable of either term.
    least_weights = max(int(_n_weights(side).min()) for side in sides)
    if n_pairs <= max_terms and n_pairs * least_weights <= limits.most_factors(max_terms):
        return
    are_mixtures = _is_mixture(sides[0]) and _is_mixture(sides[1])
    are_mixtures = are_mixtures and sides[0].positions[0] == sides[1].positions[0]
    found = np.empty(0, np.int64)
    for marks in (_first_weights if are_mixtures else _hashes_of_disjoint_pairs)(left, right):
        found = np.sort(np.append(found, marks))
        found = found[run_starts(found)]
        limits.check_product(len(found), len(found) * least_weights, max_terms)


def _n_weights(factors: Factors) -> Integers:
    return slice_sums(factors.widths(), factors.degrees)


def _hashes_of_disjoint_pairs(left: Products, right: Products) -> Iterator[Integers]:
    """Yield the hashes of the pairs that share no variable, for which hashes add up."""
    masks, other_masks = _variable_masks(left.arrays), _variable_masks(right.arrays)
    both = Factors.joined([left.arrays, right.arrays])
    hashes, other_hashes = np.split(both.hashes(left.scope), [len(left)])
    for rows in blocks(len(left), len(right), 4 * _BLOCK_PAIRS):
        yield (hashes[rows, None] + other_hashes)[(masks[rows, None] & other_masks) == 0]


def _variable_masks(factors: Factors) -> Array:
    """Return the variables of each term, folded into 64 bits."""
    masks = np.zeros(len(factors), np.int64)
    np.bitwise_or.at(masks, factors.terms(), 1 << factors.positions % 64)
    return masks


def _is_mixture(factors: Factors) -> bool:
    """Return whether all terms start in one variable, and all their weights are positive floats.

    No product of two such terms is 0.
    """
    if factors.weights.dtype != float or not factors.degrees.all() or (factors.states >= 0).any():
        return False
    firsts = factors.positions[starts_of(factors.degrees)]
    return bool(factors.weights.min() > 0 and (firsts == firsts[0]).all())


def _first_weights(left: Products, right: Products) -> Iterator[Integers]:
    """Yield the bits of each product's first weight, unless its first factor may be constant."""
    mine, its = (
        side.weights[starts_of(_n_weights(side)) + np.array([[0], [1]])]
        for side in (left.arrays, right.arrays)
    )
    for rows in blocks(len(left), len(right), _BLOCK_PAIRS):
        with np.errstate(all="ignore"):
            first, second = mine[:, rows, None] * its[:, None]
        yield first[(first != second) & (first > sys.float_info.min)].view(np.int64)
