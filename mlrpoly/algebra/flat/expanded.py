"""The expanded form, in which each term is a coefficient times a product of indicators.

A term's key is its tuple of literals, as `Scope` numbers them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Self, TypeAlias

from mlrpoly.algebra.flat.monomial_products import multiply_monomials
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.numbers.coefficients import Coefficient, add_all, plus, times
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import is_boolean
from mlrpoly.algebra.semirings import Absent, Contraction, Factor, Semiring, Value, one_hot

Monomial: TypeAlias = tuple[int, ...]
"""Literals in rising order, at most one per variable. Its size does not grow with the scope."""


class Monomials(FlatSum[Monomial]):
    """A polynomial in expanded form, as a dict from each monomial to its coefficient.

    The constructor neither checks nor copies the dict.
    """

    __slots__ = ("coefficients",)
    form = "expanded"

    def __init__(self, scope: Scope, coefficients: dict[Monomial, Coefficient]) -> None:
        self.scope = scope
        self.coefficients = coefficients

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's protocols 0 and 1 cannot save a class with slots on their own.
        return type(self), (self.scope, self.coefficients)

    def __len__(self) -> int:
        return len(self.coefficients)

    @classmethod
    def collect(cls, scope: Scope, terms: Iterable[tuple[Monomial, Coefficient]]) -> Self:
        """The sum of these terms, with like ones merged and zeros dropped."""
        groups: dict[Monomial, list[Coefficient]] = {}
        for key, coefficient in terms:
            groups.setdefault(key, []).append(coefficient)
        sums = (
            (key, group[0] if len(group) == 1 else add_all(group)) for key, group in groups.items()
        )
        return cls(scope, {key: value for key, value in sums if value})

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Self:
        return cls(scope, {(): value} if value else {})

    @classmethod
    def sum(cls, scope: Scope, parts: Sequence[Self]) -> Self:
        return cls.collect(scope, chain.from_iterable(part.coefficients.items() for part in parts))

    def size(self) -> int:
        return len(self) + sum(map(len, self.coefficients))

    def degree(self) -> int:
        return max(map(len, self.coefficients), default=0)

    def used(self) -> list[int]:
        return sorted({position for key in self.coefficients for position in self.positions(key)})

    def numbers(self) -> Iterator[Coefficient]:
        return iter(self.coefficients.values())

    def split(self) -> list[Self]:
        return [type(self)(self.scope, {key: value}) for key, value in self.coefficients.items()]

    def split_signs(self) -> tuple[Self, Self, Self]:
        positive = {key: value for key, value in self.items() if value > 0}
        negative = {key: -value for key, value in self.items() if value < 0}
        make, scope = type(self), self.scope
        return make(scope, positive), make(scope, negative), make(scope, {})

    def as_number(self) -> Coefficient | None:
        has_variables = any(key for key in self.coefficients)
        return None if has_variables else next(self.numbers(), 0)

    def same_terms(self, other: Self) -> bool:
        return self.coefficients == other.coefficients

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        images = ((key, function(value)) for key, value in self.coefficients.items())
        return type(self)(self.scope, {key: value for key, value in images if value})

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        return self.map(function)

    def add(self, other: Self) -> Self:
        merged = self.coefficients.copy()
        for key, value in other.coefficients.items():
            total = plus(merged[key], value) if key in merged else value
            if total:
                merged[key] = total
            else:
                del merged[key]
        return type(self)(self.scope, merged)

    def with_scope(self, scope: Scope) -> Self:
        return type(self)(scope, self.coefficients)

    def items(self) -> Iterable[tuple[Monomial, Coefficient]]:
        return self.coefficients.items()

    def factors(self, key: Monomial) -> Iterable[Factor]:
        sizes = self.scope.sizes
        return ((place, one_hot(sizes[place], code)) for place, code in map(self.scope.locate, key))

    def positions(self, key: Monomial) -> Iterable[int]:
        return map(self.scope.owners.__getitem__, key)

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

    def monomials(self) -> dict[Monomial, Coefficient]:
        """A copy of the terms, for the solvers and learners that work on literals."""
        return self.coefficients.copy()

    def fold(self, semiring: Semiring[Value]) -> Value:
        literals = set().union(*self.coefficients)
        leaf = {k: semiring.indicator(*self.scope.locate(k)) for k in literals}.__getitem__
        owner = self.scope.owners.__getitem__
        return semiring.sum(
            semiring.term(chain((semiring.number(value),), map(leaf, key)), map(owner, key))
            for key, value in self.coefficients.items()
        )

    def total(self, weights: Contraction | None = None) -> Coefficient:
        if weights:
            return super().total(weights)
        # This gives the same result as `fold` in a third of the time. `normalize` starts with it.
        volume, size = self.scope.volume(), [self.scope.sizes[p] for p in self.scope.owners]
        terms = self.coefficients.items()
        parts = [times(c, volume // math.prod(map(size.__getitem__, key))) for key, c in terms]
        return add_all(parts) or 0

    def moved(self, scope: Scope) -> Monomials:
        """Return the same function, with its literals renumbered for `scope`."""
        if scope is self.scope:
            return self
        images = {}
        for literal in set().union(*self.coefficients):
            position, code = self.scope.locate(literal)
            variable = self.scope.variables[position]
            images[literal] = scope.literal(scope.positions[variable.name], variable.states[code])
        if all(literal == image for literal, image in images.items()):
            return Monomials(scope, self.coefficients)
        image = images.__getitem__
        return Monomials(
            scope,
            {tuple(sorted(map(image, key))): value for key, value in self.coefficients.items()},
        )

    def contract(self, weights: Contraction) -> Monomials:
        """Return the terms with each summed literal replaced by its weight."""
        scope, rest = self.scope, self.scope.without(weights)
        owners, offsets = scope.owners, scope.offsets
        shifts = {
            position: offsets[position] - rest.offsets[rest.positions[variable.name]]
            for position, variable in enumerate(scope)
            if position not in weights
        }
        absent = Absent(scope, weights)

        def contracted() -> Iterator[tuple[Monomial, Coefficient]]:
            for key, value in self.coefficients.items():
                kept, summed = [], []
                for literal in key:
                    position = owners[literal]
                    if position in shifts:
                        kept.append(literal - shifts[position])
                        continue
                    summed.append(position)
                    if (likelihood := weights[position]) is not None:
                        if not (weight := likelihood.get(literal - offsets[position])):
                            break
                        value = times(value, weight)
                else:
                    # The summed variables that the term lacks each give their total weight.
                    yield tuple(kept), times(value, absent.factor(summed))

        return Monomials.collect(rest, contracted())

    def multiply(self, other: Monomials, max_terms: int | None) -> Monomials:
        product = multiply_monomials(self.scope, self.coefficients, other.coefficients, max_terms)
        return Monomials(self.scope, product)
