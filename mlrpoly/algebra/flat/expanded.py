"""The expanded form, in which each term is a coefficient times a product of indicators.

A term's key is its tuple of literals, as `Scope` numbers them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from mlrpoly.algebra.flat.literals import LITERAL, Literals, Monomial
from mlrpoly.algebra.flat.monomial_products import multiply_monomials
from mlrpoly.algebra.flat.summation import Summation
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import is_boolean
from mlrpoly.algebra.semirings import Factor, one_hot
from mlrpoly.base.arrays import Array, Integers
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    add_all,
    divide,
    multiply_all,
    plus,
    rounded,
)
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.networks.semiring import Semiring, Value

_NO_TERMS, _CONSTANT = Literals.of([]), Literals.of([()])


class Monomials(FlatSum[Monomial, Literals]):
    """A polynomial in expanded form."""

    __slots__ = ()
    form = "expanded"

    # Making terms

    @classmethod
    def of(cls, scope: Scope, terms: Mapping[Monomial, Coefficient]) -> Self:
        """Return the sum of these monomials. No coefficient may be 0."""
        return cls(scope, NumberArray.of(list(terms.values())), Literals.of(terms))

    @classmethod
    def collect(cls, scope: Scope, terms: Iterable[tuple[Monomial, Coefficient]]) -> Self:
        keys, values = tuple(zip(*terms, strict=True)) or ((), ())
        return cls(scope, NumberArray.of(values), Literals.of(keys)).merged()

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Self:
        return cls(
            scope, NumberArray.of([value] if value else []), _CONSTANT if value else _NO_TERMS
        )

    # What it is made of

    def items(self) -> Iterable[tuple[Monomial, Coefficient]]:
        return zip(self.arrays.monomials(), self.values.tolist(), strict=True)

    def factors(self, key: Monomial) -> Iterable[Factor]:
        sizes = self.scope.sizes
        return ((place, one_hot(sizes[place], code)) for place, code in map(self.scope.locate, key))

    def positions(self, key: Monomial) -> Iterable[int]:
        return map(self.scope.owners.__getitem__, key)

    def factor_table(self) -> tuple[list[Factor], Integers]:
        used = self.arrays.used(self.scope)
        return list(self.factors(tuple(used))), np.searchsorted(used, self.arrays.literals)

    def _entries(self, entry: int) -> Iterable[tuple[int, Coefficient]]:
        return [(self.scope.locate(entry)[1], 1)]

    def _print_order(self) -> Callable[[Monomial], Any]:
        # These Booleans have their states the other way round, so that x prints before ~x.
        flipped = {p for p, v in enumerate(self.scope) if is_boolean(v) and v.states[0] == 0}

        def order(key: Monomial) -> tuple[Any, ...]:
            positions = list(self.positions(key))
            signed = (-k if p in flipped else k for k, p in zip(key, positions, strict=True))
            return len(key), positions, list(signed)

        return order

    def used(self) -> list[int]:
        return list(dict.fromkeys(map(self.scope.owners.__getitem__, self.arrays.used(self.scope))))

    def fold(self, semiring: Semiring[Value]) -> Value:
        literals = self.arrays.used(self.scope)
        leaf = {k: semiring.indicator(*self.scope.locate(k)) for k in literals}.__getitem__
        owner = self.scope.owners.__getitem__
        return semiring.sum(
            semiring.term(chain((semiring.number(value),), map(leaf, key)), map(owner, key))
            for key, value in self.items()
        )

    # Numbers

    def numbers(self) -> Iterator[Coefficient]:
        return iter(self.values.tolist())

    def number_vector(self) -> Array:
        return self.values.vector()

    def number_types(self) -> set[type]:
        return self.values.types()

    def has_negative(self) -> bool:
        return bool(np.count_nonzero(self.values.is_negative()))

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        return self.map(function)

    def exact(self) -> Self:
        return self.exact_coefficients() if self.has_floats() else self

    # Variables

    def moved(self, scope: Scope) -> Monomials:
        """Return the same function, with its literals renumbered for `scope`."""
        if scope is self.scope:
            return self
        if len(self.scope) <= self.size() and scope.starts_with(self.scope):
            return Monomials(scope, self.values, self.arrays)
        used = self.arrays.used(self.scope)
        images = [self.scope.literal_in(scope, literal) for literal in used]
        if images == used:
            return Monomials(scope, self.values, self.arrays)
        table = np.empty(len(self.scope.owners), LITERAL)
        table[used] = images
        arrays = Literals(self.arrays.degrees, table.take(self.arrays.literals))
        return Monomials(
            scope, self.values, arrays if images == sorted(images) else arrays.in_order()
        )

    def value_at(self, codes: Mapping[int, int]) -> Coefficient:
        offsets = self.scope.offsets
        is_false = bytearray(b"\1") * offsets[-1]
        for position in range(len(self.scope)):
            is_false[offsets[position] + codes.get(position, 0)] = False
        return self.values[self._possible(np.frombuffer(is_false, bool))].total()

    def _possible(self, is_ruled_out: Array) -> Array:
        return np.logical_not(self.arrays.counts(is_ruled_out.take(self.arrays.literals)))

    def _summed(self, summation: Summation) -> NumberArray:
        if summation.weights is None and not summation.groups:
            return self.values
        places = summation.is_summed.take(self.arrays.literals).nonzero()[0]
        terms, literals = self.arrays.terms()[places], self.arrays.literals[places]
        values = summation.with_indicators(self.values, terms, literals)
        return summation.with_absent(values, terms, self.scope.numbering.owners.take(literals))

    def _rest(self, summation: Summation) -> Literals:
        is_kept = ~summation.is_summed
        kept = self.arrays.of_entries(is_kept.take(self.arrays.literals))
        renumbered = np.empty(len(is_kept), LITERAL)
        renumbered[is_kept] = np.arange(np.count_nonzero(is_kept))
        return Literals(kept.degrees, renumbered.take(kept.literals))

    def marginals(self) -> list[list[Coefficient]]:
        """Return totals such that `result[position][code]` sums the assignments with that state."""
        scope, floats = self.scope, self.has_floats() and not self.is_symbolic()
        # The terms that lack a variable are found by subtraction, and shared evenly among its
        # states. That is done exactly, since rounding would drown a small remainder.
        masses = self.exact()._summed(Summation(scope, dict.fromkeys(range(len(scope)))))
        by_literal = masses[self.arrays.terms()].totals_by(self.arrays.literals, len(scope.owners))
        total, result = masses.total(), []
        for low, high in pairwise(scope.offsets):
            share = divide(plus(total, -add_all(by_literal[low:high])), high - low)
            result.append([plus(share, own) for own in by_literal[low:high]])
        return [list(map(rounded, row)) for row in result] if floats else result

    # Products

    def multiply(self, other: Monomials, max_terms: int | None) -> Monomials:
        return Monomials(self.scope, *multiply_monomials(self, other, max_terms))

    def scale(self, factor: Coefficient) -> Monomials:
        if self.waiting is not None and self.is_monomial():  # so that a loop of `*` stays linear
            return self.later(monomial_product, self.constant(Scope(), factor))
        return super().scale(factor)

    def is_monomial(self) -> bool:
        """Return whether it has at most one term. A waiting product is not worked out for this."""
        waiting = self.waiting
        return (waiting is not None and waiting.combine is monomial_product) or len(self) <= 1


def monomial_product(scope: Scope, parts: Sequence[Monomials]) -> Monomials:
    """Return the product of polynomials of at most one term, which may be on their own scopes."""
    values = [value for part in parts for value in part.values.tolist()]
    literals: set[int] = set()
    for part in parts:
        own = part.arrays.literals.tolist()
        literals.update(
            own if part.scope is scope else map(partial(part.scope.literal_in, scope), own)
        )
    if len(values) < len(parts) or len({scope.owners[k] for k in literals}) < len(literals):
        return Monomials.constant(scope, 0)
    return Monomials.of(scope, {tuple(sorted(literals)): multiply_all(values)})
