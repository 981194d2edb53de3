"""The factored form, in which each term is a coefficient times one-variable linear forms.

This is a canonical polyadic (CP) decomposition. With nonnegative numbers, it is a mixture of
product distributions. The coefficients are a vector, and `factors.py` holds the factors.
Terms keep the order in which they first came, since the classes of a model go by it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, product, starmap
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.counting import check_distinct_products
from mlrpoly.algebra.flat.expanded import Monomial, Monomials
from mlrpoly.algebra.flat.factors import NO_FACTORS, WEIGHTED, Factors
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.numbers import vectors
from mlrpoly.algebra.numbers.coefficients import (
    Coefficient,
    add_all,
    is_negative,
    multiply_all,
    plus,
)
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import (
    Absent,
    Contraction,
    Factor,
    Semiring,
    Value,
)
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers, blocks, spans
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.errors import LimitError, rough

Product: TypeAlias = tuple[Factor, ...]
"""The key of a term: its factors, in rising order of position."""

# A product is made in blocks of about this many factors and weights, which stay in the cache.
_BLOCK_CELLS = 2**17


class Products(FlatSum[Product]):
    """A polynomial in factored form.

    The constructor neither checks nor copies its arrays. `of_arrays` and `collect` reduce the
    factors, merge like terms and drop zeros.
    """

    __slots__ = ("arrays", "values")
    form = "factored"

    def __init__(self, scope: Scope, values: Array, arrays: Factors) -> None:
        self.scope, self.values, self.arrays = scope, values, arrays

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's protocols 0 and 1 cannot save a class with slots on their own.
        return type(self), (self.scope, self.values, self.arrays)

    def __len__(self) -> int:
        return len(self.values)

    # Making terms

    @classmethod
    def of_arrays(
        cls, scope: Scope, values: Array, degrees: Integers, positions: Integers, weights: Array
    ) -> Products:
        """Return the sum of terms, of which term i has the next `degrees[i]` of the positions.

        `weights` has a number for each state of each of those variables.
        """
        terms, widths = np.arange(len(values)).repeat(degrees), _sizes(scope, positions)
        factors, values = Factors(
            terms, positions, np.full_like(terms, WEIGHTED), widths, weights
        ).reduced(values)
        return cls(scope, values, factors)._merged()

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
        return cls.of_arrays(
            scope,
            vectors.vector(values),
            np.array(list(map(len, keys)), np.intp),
            np.array(positions, np.intp),
            vectors.vector(list(chain.from_iterable(forms))),
        )

    @classmethod
    def of(cls, terms: FlatSum[Any]) -> Products:
        """Return flat terms in factored form, one for one."""
        if isinstance(terms, Products):
            return terms
        return cls.collect(terms.scope, ((factors, value) for value, factors in terms.terms()))

    @classmethod
    def term(cls, scope: Scope, factors: Iterable[Factor], value: Coefficient = 1) -> Products:
        """Return one term, from factors in distinct variables."""
        return cls.collect(scope, [(tuple(sorted(factors)), value)])

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Products:
        return cls(scope, vectors.vector([value] if value else []), NO_FACTORS)

    @classmethod
    def sum(cls, scope: Scope, parts: Sequence[Products]) -> Products:
        if not parts:
            return cls.constant(scope, 0)
        factors = Factors.joined([part.arrays for part in parts], list(map(len, parts)))
        return cls(scope, vectors.joined([part.values for part in parts]), factors)._merged()

    def _only(self, is_kept: Array) -> Products:
        if is_kept.all():
            return self
        factors = self.arrays.of_terms(is_kept)
        factors = factors._replace(weights=vectors.vector(factors.weights))
        return Products(self.scope, vectors.vector(self.values[is_kept]), factors)

    def _with_values(self, values: Array) -> Products:
        return Products(self.scope, values, self.arrays)._only(values != 0)

    def _merged(self) -> Products:
        """Add each term to the first that has the same factors, and drop zeros."""
        terms = self._only(self.values != 0)
        if len(terms) < 2 or (firsts := terms.arrays.firsts(len(terms))) is None:
            return terms
        order = np.argsort(firsts, kind="stable")
        starts = vectors.run_starts(firsts[order])
        sums = vectors.sums(terms.values[order], starts)
        values = np.zeros(len(terms), sums.dtype)
        values[order[starts]] = sums
        return terms._with_values(values)

    # What it is made of

    def items(self) -> Iterator[tuple[Product, Coefficient]]:
        return zip(self.arrays.keys(len(self), self.scope.sizes), self.values.tolist(), strict=True)

    def factors(self, key: Product) -> Iterable[Factor]:
        return key

    def positions(self, key: Product) -> Iterable[int]:
        return (position for position, _ in key)

    def _entries(self, entry: Factor) -> Iterable[tuple[int, Coefficient]]:
        return enumerate(entry[1])

    def size(self) -> int:
        return len(self) + len(self.arrays.terms)

    def cells(self) -> int:
        return len(self) + self._n_weights()

    def _n_weights(self) -> int:
        """Return the number of weights, with an indicator counted as a whole linear form."""
        return int(_sizes(self.scope, self.arrays.positions).sum())

    def degree(self) -> int:
        return int(self.arrays.degrees(1).max())

    def used(self) -> list[int]:
        return sorted(set(self.arrays.positions.tolist()))

    def numbers(self) -> Iterator[Coefficient]:
        if self.arrays.widths.all():
            return chain(self.values.tolist(), self.arrays.weights.tolist())
        forms = (weights for key, _ in self.items() for _, weights in key)
        return chain(self.values.tolist(), chain.from_iterable(forms))

    def number_types(self) -> set[type]:
        of_indicators = set() if self.arrays.widths.all() else {int}
        return vectors.types_of(self.values) | vectors.types_of(self.arrays.weights) | of_indicators

    def has_negative(self) -> bool:
        return any(
            bool((part < 0).any()) if part.dtype == float else any(map(is_negative, part))
            for part in (self.values, self.arrays.weights)
        )

    def as_number(self) -> Coefficient | None:
        return None if len(self.arrays.terms) else next(iter(self.values.tolist()), 0)

    def same_terms(self, other: Products) -> bool:
        count = len(self)
        if count != len(other) or self.size() != other.size():
            return False
        mine, its = (self.values, *self.arrays), (other.values, *other.arrays)
        if all(map(np.array_equal, mine, its)):
            return True
        firsts = Factors.joined([self.arrays, other.arrays], [count, count]).firsts(2 * count)
        if firsts is None or (firsts[count:] >= count).any():
            return False
        return bool((self.values[firsts[count:]] == other.values).all())

    def split(self) -> list[Products]:
        return list(self._slices(blocks(len(self), cells=1)))

    def _slices(self, slices: Iterable[slice]) -> Iterator[Products]:
        terms, positions, codes, widths, weights = self.arrays
        ends = terms.searchsorted(np.arange(len(self) + 1))
        weight_ends = np.append(0, widths.cumsum())[ends]
        for rows in slices:
            own = slice(ends[rows.start], ends[rows.stop])
            cells = vectors.vector(weights[weight_ends[rows.start] : weight_ends[rows.stop]])
            factors = Factors(
                terms[own] - rows.start, positions[own], codes[own], widths[own], cells
            )
            yield Products(self.scope, vectors.vector(self.values[rows]), factors)

    def split_signs(self) -> tuple[Products, Products, Products]:
        is_mixed = np.zeros(len(self), bool)
        is_mixed[self.arrays.terms.repeat(self.arrays.widths)[self.arrays.weights < 0]] = True
        positive, negative = ~is_mixed & (self.values > 0), ~is_mixed & (self.values < 0)
        return self._only(positive), self._only(negative).negate(), self._only(is_mixed)

    def fold(self, semiring: Semiring[Value]) -> Value:
        return semiring.sum(
            semiring.term(
                chain((semiring.number(value),), starmap(semiring.factor, key)), self.positions(key)
            )
            for key, value in self.items()
        )

    # Numbers

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        return self._with_values(vectors.vector(list(map(function, self.values.tolist()))))

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        values, weights = (
            vectors.vector(list(map(function, part.tolist())))
            for part in (self.values, self.arrays.weights)
        )
        factors, values = self.arrays._replace(weights=weights).reduced(values)
        return Products(self.scope, values, factors)._merged()

    def derivative(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        """Apply the product rule. `function` differentiates one coefficient or weight."""
        terms = [(key, function(value)) for key, value in self.items()]
        for key, value in self.items():
            for place, (position, weights) in enumerate(key):
                if any(changed := tuple(map(function, weights))):
                    terms.append(((*key[:place], (position, changed), *key[place + 1 :]), value))
        return Products.collect(self.scope, terms)

    # Variables

    def with_scope(self, scope: Scope) -> Products:
        return Products(scope, self.values, self.arrays)

    def moved(self, scope: Scope) -> Products:
        if scope is self.scope:
            return self
        if (relocation := self.scope.relocation(self.used(), scope)) is None:
            return self.with_scope(scope)
        places, orders = relocation
        factors = self.arrays
        codes, weights, starts = factors.codes.copy(), factors.weights.copy(), factors.starts()
        for position, order in orders.items():
            is_own, is_form = factors.positions == position, factors.codes == WEIGHTED
            codes[is_own & ~is_form] = np.argsort(order)[codes[is_own & ~is_form]]
            own = starts[is_own & is_form, None]
            weights[own + np.arange(len(order))] = weights[own + order]
        positions = np.array(list(places.values()))[
            np.searchsorted(list(places), factors.positions)
        ]
        by_term = np.lexsort((positions, factors.terms))
        factors = Factors(factors.terms, positions, codes, factors.widths, weights)
        return Products(scope, self.values, factors.taken(by_term, factors.terms))

    def contract(self, weights: Contraction) -> Products:
        """Return the terms with each summed variable's factor replaced by its weighted sum."""
        is_summed = np.zeros(len(self.scope), bool)
        is_summed[list(weights)] = True
        kept = self.arrays.only(~is_summed[self.arrays.positions])
        kept = kept._replace(positions=(np.cumsum(~is_summed) - 1)[kept.positions])
        values = self._contracted(self.arrays.only(is_summed[self.arrays.positions]), weights)
        return Products(self.scope.without(weights), values, kept)._merged()

    def total(self, weights: Contraction | None = None) -> Coefficient:
        every = dict.fromkeys(range(len(self.scope))) | dict(weights or {})
        values = self._contracted(self.arrays, every)
        return add_all(values[values != 0].tolist()) or 0

    def _contracted(self, summed: Factors, weights: Contraction) -> Array:
        """Return the coefficients times the weighted sums of the factors in summed variables."""
        values, is_plain = self.values, np.ones(len(self.scope), bool)
        is_plain[[position for position, row in weights.items() if row is not None]] = False
        forms = summed.only(is_plain[summed.positions] & (summed.codes == WEIGHTED))
        values = vectors.scaled(values, forms.terms, vectors.sums(forms.weights, forms.starts()))
        if not is_plain.all():
            weighed = summed.only(~is_plain[summed.positions])
            values = _times_likelihoods(values, weighed, weights, len(self.scope))
        # The summed variables that a term lacks each give their total weight.
        degrees, absent = summed.degrees(len(self)), Absent(self.scope, weights)
        if len(lacking := np.flatnonzero((degrees < len(weights)) & (values != 0))):
            positions, ends = summed.positions.tolist(), [0, *degrees.cumsum().tolist()]
            factors = [absent.factor(positions[ends[t] : ends[t + 1]]) for t in lacking.tolist()]
            values = vectors.scaled(values, lacking, vectors.vector(factors))
        return values

    def multiply(self, other: Products, max_terms: int | None) -> Products:
        """Return the product, pair by pair. Factors in one variable multiply state by state."""
        limits.check_pairs(len(self) * len(other), limits.SLOW_PAIRS, max_terms)
        if max_terms is not None and len(self) * len(other) > max_terms:
            mine, its = ([key for key, _ in terms.items()] for terms in (self, other))
            check_distinct_products(mine, its, self.positions, max_terms)
        per_term = len(other) * self.cells() // max(1, len(self)) + other.cells()
        parts: list[Products] = []
        n_terms = n_cells = 0
        for block in self._slices(blocks(len(self), per_term, _BLOCK_CELLS)):
            parts.append(block._pairs(other))
            n_terms += len(parts[-1])
            n_cells += parts[-1]._n_weights()
            if max_terms is not None and (n_terms > max_terms or n_cells > limits.FACTORS):
                parts = [Products.sum(self.scope, parts)]  # The limits apply after merging.
                limits.check_product(len(parts[0]), parts[0]._n_weights(), max_terms)
                # Counting only half of those keeps the next merge from coming at once.
                n_terms, n_cells = len(parts[0]) // 2, parts[0].cells() // 2
        product = Products.sum(self.scope, parts)
        limits.check_product(len(product), product._n_weights(), max_terms)
        return product

    def _pairs(self, other: Products) -> Products:
        """Return the nonzero products of all pairs of terms, with like ones not yet merged."""
        values = vectors.multiplied(
            self.values.repeat(len(other)), np.tile(other.values, len(self))
        )
        factors, values = self.arrays.times(len(self), other.arrays, len(other), values)
        factors, values = factors.reduced(values)
        return Products(self.scope, values, factors)._only(values != 0)

    # Expanding

    def expansion_size(self) -> int:
        """The number of monomials that the terms stand for, before like ones merge."""
        return sum(_monomial_count(key) for key, _ in self.items())

    def expand(self, max_terms: int | None, deadline: Deadline = NEVER) -> Monomials:
        """The expanded form. One that may pass `max_terms` is refused before any is built."""
        if max_terms is not None:
            self._check_expansion(max_terms)
        offsets = self.scope.offsets
        result: dict[Monomial, Coefficient] = {}
        for key, value in self.items():
            choices = [
                [(offsets[position] + code, weight) for code, weight in enumerate(form) if weight]
                for position, form in key
            ]
            for choice in product(*choices):
                deadline.check()
                monomial = tuple(literal for literal, _ in choice)
                term = multiply_all([value, *(weight for _, weight in choice)])
                result[monomial] = plus(result[monomial], term) if monomial in result else term
        return Monomials(self.scope, {key: value for key, value in result.items() if value})

    def _check_expansion(self, max_terms: int) -> None:
        """Raise a `LimitError` if expanding could take too many terms, indicators or steps."""
        # Terms over the same variables share their monomials, so each such group is bounded by
        # its number of assignments. A small marginal of a large model therefore expands.
        counts: dict[tuple[int, ...], int] = {}
        for key, _ in self.items():
            group = tuple(self.positions(key))
            counts[group] = counts.get(group, 0) + _monomial_count(key)
        bounds = {group: min(count, self.scope.volume(group)) for group, count in counts.items()}
        terms = sum(bounds.values())
        factors = sum(len(group) * bound for group, bound in bounds.items())
        room = max(1, max_terms // limits.TERMS)
        if terms > max_terms:
            problem = f"have up to {rough(terms)} terms, and max_terms is {max_terms:,}"
        elif factors > limits.FACTORS * room:
            problem = f"hold {rough(factors)} indicators"
        elif (work := sum(counts.values())) > limits.SLOW_PAIRS * room:
            problem = f"add up {rough(work)} monomials"
        else:
            return
        raise LimitError(
            f"The expansion would {problem}. Marginalize some variables first, or lift the limit "
            "by calling expand(max_terms=None)."
        )


def _monomial_count(key: Product) -> int:
    return math.prod(len(weights) - weights.count(0) for _, weights in key)


def _sizes(scope: Scope, positions: Integers) -> Integers:
    """Return the number of states at each position, in time that does not grow with the scope."""
    if len(positions) < len(scope):
        return np.array([scope.sizes[position] for position in positions.tolist()], np.intp)
    return np.array(scope.sizes, np.intp)[positions]


def _times_likelihoods(
    values: Array, factors: Factors, weights: Contraction, n_variables: int
) -> Array:
    """Multiply the coefficients by Σ_state factor(state)·likelihood(state), for each factor."""
    rows = [weights.get(position) or {} for position in range(n_variables)]
    counts = np.array(list(map(len, rows)))
    codes = np.array([code for row in rows for code in row], np.intp)
    likelihoods = vectors.vector([weight for row in rows for weight in row.values()])
    # Each factor meets each state of its variable that has a likelihood.
    lengths = counts[factors.positions]
    states = spans((counts.cumsum() - counts)[factors.positions], lengths)
    owners = np.arange(len(lengths)).repeat(lengths)
    meets = (factors.codes[owners] == WEIGHTED) | (factors.codes[owners] == codes[states])
    states, owners = states[meets], owners[meets]
    forms = np.flatnonzero(factors.codes[owners] == WEIGHTED)
    cells = factors.weights[factors.starts()[owners[forms]] + codes[states[forms]]]
    starts = vectors.run_starts(owners[forms])
    cells = vectors.multiplied(cells, likelihoods[states[forms]])
    values = vectors.scaled(
        values, factors.terms[owners[forms[starts]]], vectors.sums(cells, starts)
    )
    indicators = np.flatnonzero(factors.codes[owners] != WEIGHTED)
    values = vectors.scaled(
        values, factors.terms[owners[indicators]], likelihoods[states[indicators]]
    ).copy()
    values[np.delete(factors.terms, owners)] = 0  # These factors meet no state.
    return values
