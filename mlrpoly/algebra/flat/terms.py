"""The base class of the expanded and the factored form, which are sums of products.

`FlatSum` implements the operations that do not depend on how a term is written.
"""

from __future__ import annotations

import heapq
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeAlias, TypeVar

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers import coefficients as numbers
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Absent, Factor, Weights

Key = TypeVar("Key", bound=tuple[Any, ...])

Term: TypeAlias = tuple[Coefficient, tuple[Factor, ...]]
"""A flat term as the other packages see it: a coefficient, and linear forms in rising position."""


class FlatSum(Form, Generic[Key]):
    """A sum of terms, each of which is a nonzero number times factors in single variables.

    For code that reads one term at a time, `items` gives each term's *key*. That is a tuple with
    one hashable entry for each variable in the term, in the order of the scope. So its length is
    the term's degree, and the constant term has the key `()`. A subclass explains its keys through
    `factors`, `positions` and `_entries`.
    """

    __slots__ = ()

    @classmethod
    @abstractmethod
    def collect(cls, scope: Scope, terms: Iterable[tuple[Key, Coefficient]]) -> Self:
        """Return the sum of these terms, with like ones merged and zeros dropped."""

    @abstractmethod
    def items(self) -> Iterable[tuple[Key, Coefficient]]:
        """Return the key and the coefficient of each term."""

    @abstractmethod
    def factors(self, key: Key) -> Iterable[Factor]:
        """Return a `(position, weights)` linear form for each entry of the key, in its order."""

    @abstractmethod
    def positions(self, key: Key) -> Iterable[int]:
        """Return the position of the variable of each entry of the key, in its order."""

    def terms(self) -> Iterator[Term]:
        return ((value, tuple(self.factors(key))) for key, value in self.items())

    def _print_order(self) -> Callable[[Key], Any]:
        return lambda key: (len(key), list(self.positions(key)))

    def ordered_items(self, most: int | None = None) -> list[tuple[Key, Coefficient]]:
        """The first terms in print order: by degree, then by variable, with `x` before `~x`."""
        order = self._print_order()
        count = len(self) if most is None else most
        return heapq.nsmallest(count, self.items(), key=lambda item: order(item[0]))

    def ordered_terms(self, most: int | None = None) -> list[Term]:
        return [(value, tuple(self.factors(key))) for key, value in self.ordered_items(most)]

    def linear_form(self, position: int) -> Weights:
        """Return the value in each state of a variable, which must be the only one in the terms."""
        columns: list[list[Coefficient]] = [[] for _ in range(self.scope.sizes[position])]
        for key, value in self.items():
            for code, weight in self._entries(key[0]) if key else enumerate([1] * len(columns)):
                columns[code].append(numbers.times(value, weight))
        return tuple(map(numbers.add_all, columns))

    @abstractmethod
    def _entries(self, entry: Any) -> Iterable[tuple[int, Coefficient]]:
        """Return the `(code, weight)` pairs of one entry of a key. Zeros may be left out."""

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
        for key, value in self.items():
            factors = list(self.factors(key))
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
