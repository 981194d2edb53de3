"""The semirings of totals and of bounds, for `Form.fold`.

`Total` sums a polynomial over all assignments, and `Bounds` encloses its values by interval
arithmetic. The semirings of fingerprints, dense tables and SymPy expressions are defined where they
are used.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from typing import TypeAlias

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers import coefficients as numbers
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.networks.semiring import Semiring, Weights

Factor: TypeAlias = tuple[int, Weights]
"""A variable's position, and a linear form in it."""

Likelihood: TypeAlias = Mapping[int, Coefficient]
"""Nonzero weights for some codes of one variable. The other states have weight 0."""

Contraction: TypeAlias = Mapping[int, Likelihood | None]
"""By position, the weights with which to sum variables out. None weighs every state 1."""


@lru_cache(maxsize=1024)
def one_hot(size: int, code: int) -> Weights:
    """An indicator as a linear form."""
    return (0,) * code + (1,) + (0,) * (size - code - 1)


class Total(Semiring[Coefficient]):
    """The sum over all assignments, with weights on the states of every variable."""

    def __init__(self, scope: Scope, weights: Contraction) -> None:
        self._weights, self._absent = weights, Absent(scope, weights)

    def number(self, value: Coefficient) -> Coefficient:
        return value

    def indicator(self, position: int, code: int) -> Coefficient:
        row = self._weights[position]
        return 1 if row is None else row.get(code, 0)

    def factor(self, position: int, weights: Weights) -> Coefficient:
        return weighted_sum(weights, self._weights[position])

    def product(self, values: Iterable[Coefficient]) -> Coefficient:
        iterator = iter(values)
        product = next(iterator, 1)
        for value in iterator:
            if not value:
                return 0
            if type(value) is not int or value != 1:
                product = numbers.times(product, value)
        return product

    def sum(self, values: Iterable[Coefficient]) -> Coefficient:
        return numbers.add_all(list(filter(None, values))) or 0

    def term(self, values: Iterable[Coefficient], positions: Iterable[int]) -> Coefficient:
        product = self.product(values)
        return product and numbers.times(product, self._absent.factor(list(positions)))


def weighted_sum(form: Weights, likelihood: Likelihood | None) -> Coefficient:
    """Return Σ_code form[code]·likelihood[code]. With None, every state has weight 1."""
    if likelihood is None:
        return numbers.add_all(form)
    parts = [numbers.times(form[code], weight) for code, weight in likelihood.items()]
    return parts[0] if len(parts) == 1 else numbers.add_all(parts)


class Absent:
    """What a contraction multiplies a term by for the variables that the term lacks.

    That is the product of those variables' total weights. It is found by dividing the product over
    all variables, so that a term costs its own length and not the scope's.
    """

    def __init__(self, scope: Scope, weights: Contraction) -> None:
        totals = {
            position: scope.sizes[position] if row is None else numbers.add_all(list(row.values()))
            for position, row in weights.items()
        }
        self._zeros = {position for position, total in totals.items() if not total}
        self._totals = {
            position: total
            for position, total in totals.items()
            if total and (type(total) is not int or total != 1)
        }
        self._product = numbers.multiply_all(self._totals.values())
        self._whole = all(type(total) is int for total in self._totals.values())

    def by_total(self) -> list[list[int]]:
        """Return the summed variables in groups of one total weight, less those that give 1."""
        groups: dict[tuple[type, Coefficient], list[int]] = {}
        for position, total in self._totals.items():
            groups.setdefault((type(total), total), []).append(position)
        return [*groups.values(), *([list(self._zeros)] if self._zeros else [])]

    def factor(self, present: Collection[int]) -> Coefficient:
        """Return the product of the total weights of the summed variables not in `present`."""
        if self._zeros and not self._zeros.issubset(present):
            return 0
        if self._whole:
            return self._product // math.prod(map(self._totals.get, present, repeat(1)))
        held = [self._totals[position] for position in present if position in self._totals]
        if len(held) == len(self._totals):
            return 1
        if not held:
            return self._product
        return numbers.divide(self._product, numbers.multiply_all(held))


Interval: TypeAlias = tuple[Coefficient, Coefficient]


class Bounds(Semiring[Interval]):
    """Exact limits below and above every value of numeric terms, by interval arithmetic."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline

    def number(self, value: Coefficient) -> Interval:
        return (numbers.exact(value),) * 2

    def indicator(self, position: int, code: int) -> Interval:
        return 0, 1

    def factor(self, position: int, weights: Weights) -> Interval:
        values = list(map(numbers.exact, weights))
        return min(values), max(values)

    def product(self, values: Iterable[Interval]) -> Interval:
        self._deadline.check()
        low = high = 1
        for ends in values:
            corners = [mine * its for mine in {low, high} for its in set(ends)]
            low, high = min(corners), max(corners)
        return low, high

    def sum(self, values: Iterable[Interval]) -> Interval:
        lows, highs = zip((0, 0), *values, strict=True)
        return sum(lows), sum(highs)
