"""The factored form, in which each term is a coefficient times one-variable linear forms.

This is a canonical polyadic (CP) decomposition. With nonnegative numbers, it is a mixture of
product distributions. Terms pass through `reduced`, so that like terms have equal keys.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product, starmap
from typing import Any, TypeAlias

from mlrpoly.algebra.flat.counting import check_distinct_products
from mlrpoly.algebra.flat.expanded import Monomial, Monomials
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.numbers.coefficients import Coefficient, multiply_all, plus, times
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import (
    Absent,
    Contraction,
    Factor,
    Semiring,
    Value,
    one_hot,
    weighted_sum,
)
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.errors import LimitError, rough

Product: TypeAlias = tuple[Factor, ...]
"""Factors in rising order of position, as `reduced` leaves them."""


def reduced(factors: Iterable[Factor], coefficient: Coefficient) -> tuple[Product, Coefficient]:
    """Move what can be moved from a term's factors into its coefficient.

    That is a factor whose weights are all equal, and the weight of a factor that has only one other
    than 0. So a monomial has one spelling, and like terms merge as they do in the expanded form.
    """
    kept = []
    for position, weights in factors:
        if weights.count(weights[0]) == len(weights):
            coefficient = times(coefficient, weights[0])
        elif weights.count(0) == len(weights) - 1:
            code = next(code for code, weight in enumerate(weights) if weight)
            coefficient = times(coefficient, weights[code])
            kept.append((position, one_hot(len(weights), code)))
        else:
            kept.append((position, weights))
    return tuple(kept), coefficient


class Products(FlatSum[Product]):
    """A polynomial in factored form."""

    __slots__ = ()
    form = "factored"

    @classmethod
    def of(cls, terms: FlatSum[Any]) -> Products:
        """Flat terms in factored form, one for one."""
        if isinstance(terms, Products):
            return terms
        pairs = terms.coefficients.items()
        return cls.collect(terms.scope, (reduced(terms.factors(key), c) for key, c in pairs))

    @classmethod
    def term(cls, scope: Scope, factors: Iterable[Factor], value: Coefficient = 1) -> Products:
        """One term, from factors in distinct variables."""
        return cls.collect(scope, [reduced(sorted(factors), value)])

    def factors(self, key: Product) -> Iterable[Factor]:
        return key

    def positions(self, key: Product) -> Iterable[int]:
        return (position for position, _ in key)

    def _entries(self, entry: Factor) -> Iterable[tuple[int, Coefficient]]:
        return enumerate(entry[1])

    def _has_negative_weight(self, key: Product) -> bool:
        return any(min(weights) < 0 for _, weights in key)

    def fold(self, semiring: Semiring[Value]) -> Value:
        return semiring.sum(
            semiring.term(
                chain((semiring.number(value),), starmap(semiring.factor, key)), self.positions(key)
            )
            for key, value in self.coefficients.items()
        )

    def cells(self) -> int:
        return len(self) + sum(len(weights) for key in self.coefficients for _, weights in key)

    def numbers(self) -> Iterator[Coefficient]:
        forms = (weights for key in self.coefficients for _, weights in key)
        return chain(self.coefficients.values(), chain.from_iterable(forms))

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        terms = (
            reduced(((place, tuple(map(function, form))) for place, form in key), function(value))
            for key, value in self.coefficients.items()
        )
        return Products.collect(self.scope, terms)

    def derivative(self, function: Callable[[Coefficient], Coefficient]) -> Products:
        """Apply the product rule. `function` differentiates one coefficient or weight."""
        terms = [(key, function(value)) for key, value in self.coefficients.items()]
        for key, value in self.coefficients.items():
            for place, (position, weights) in enumerate(key):
                if any(changed := tuple(map(function, weights))):
                    terms.append(
                        reduced([*key[:place], (position, changed), *key[place + 1 :]], value)
                    )
        return Products.collect(self.scope, terms)

    def moved(self, scope: Scope) -> Products:
        if scope is self.scope:
            return self
        if (relocation := self.scope.relocation(self.used(), scope)) is None:
            return self.with_scope(scope)
        places, orders = relocation

        def move(factor: Factor) -> Factor:
            position, weights = factor
            if position in orders:
                weights = tuple(weights[code] for code in orders[position])
            return places[position], weights

        return Products(
            scope, {tuple(sorted(map(move, key))): c for key, c in self.coefficients.items()}
        )

    def contract(self, weights: Contraction) -> Products:
        """Return the terms with each summed variable's factor replaced by its weighted sum."""
        rest = self.scope.without(weights)
        places = {self.scope.positions[name]: place for name, place in rest.positions.items()}
        absent = Absent(self.scope, weights)

        def contracted(key: Product, value: Coefficient) -> tuple[Product, Coefficient]:
            kept, summed = [], []
            for position, form in key:
                if position in places:
                    kept.append((places[position], form))
                    continue
                summed.append(position)
                value = times(value, weighted_sum(form, weights[position]))
            return tuple(kept), times(value, absent.factor(summed))

        return Products.collect(rest, (contracted(*term) for term in self.coefficients.items()))

    def multiply(self, other: Products, max_terms: int | None) -> Products:
        """Return the product, pair by pair. Factors in one variable multiply state by state."""
        limits.check_pairs(len(self) * len(other), limits.SLOW_PAIRS, max_terms)
        check_distinct_products(self.coefficients, other.coefficients, self.positions, max_terms)
        sizes = self.scope.sizes
        result: dict[Product, Coefficient] = {}
        n_weights = 0
        for key, value in self.coefficients.items():
            mine = dict(key)
            for other_key, other_value in other.coefficients.items():
                forms, shared = mine.copy(), []
                for position, form in other_key:
                    if position in forms:
                        shared.append((position, tuple(map(times, forms.pop(position), form))))
                    else:
                        forms[position] = form
                joined, term = reduced(shared, times(value, other_value))
                if not term:
                    continue
                merged = tuple(sorted(chain(forms.items(), joined)))
                if merged in result:
                    result[merged] = plus(result[merged], term)
                else:
                    result[merged] = term
                    n_weights += sum(sizes[position] for position, _ in merged)
            limits.check_product(len(result), n_weights, max_terms)
        return Products(self.scope, {key: value for key, value in result.items() if value})

    def expansion_size(self) -> int:
        """The number of monomials that the terms stand for, before like ones merge."""
        return sum(map(_monomial_count, self.coefficients))

    def expand(self, max_terms: int | None, deadline: Deadline = NEVER) -> Monomials:
        """The expanded form. One that may pass `max_terms` is refused before any is built."""
        if max_terms is not None:
            self._check_expansion(max_terms)
        offsets = self.scope.offsets
        result: dict[Monomial, Coefficient] = {}
        for key, value in self.coefficients.items():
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
        for key in self.coefficients:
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
