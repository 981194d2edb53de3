"""The base class of the expanded and the factored form: a sparse sum, stored as a dict.

`FlatSum` implements the operations that do not depend on how a term is written.
"""

from __future__ import annotations

import heapq
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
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
    """A polynomial stored in `coefficients`, a dict from each term's key to a nonzero number.

    A key is a tuple with one hashable entry for each variable in the term, in the order of the
    scope. So its length is the term's degree, and the constant term has the key `()`. The
    constructor neither checks nor copies the dict; `collect` merges like terms and drops zeros.

    A subclass explains its keys through `factors`, `positions` and `_entries`, and implements
    `multiply`, `moved`, `contract` and `fold`. If its keys hold weights, it also overrides `cells`,
    `numbers`, `map_numbers`, `derivative` and `_has_negative_weight`.
    """

    __slots__ = ("coefficients",)

    def __init__(self, scope: Scope, coefficients: dict[Key, Coefficient]) -> None:
        self.scope = scope
        self.coefficients = coefficients

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's protocols 0 and 1 cannot save a class with slots on their own.
        return type(self), (self.scope, self.coefficients)

    def __len__(self) -> int:
        return len(self.coefficients)

    @classmethod
    def collect(cls, scope: Scope, terms: Iterable[tuple[Key, Coefficient]]) -> Self:
        """The sum of these terms, with like ones merged and zeros dropped."""
        groups: dict[Key, list[Coefficient]] = {}
        for key, coefficient in terms:
            groups.setdefault(key, []).append(coefficient)
        sums = (
            (key, group[0] if len(group) == 1 else numbers.add_all(group))
            for key, group in groups.items()
        )
        return cls(scope, {key: value for key, value in sums if value})

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Self:
        empty: Any = ()
        return cls(scope, {empty: value} if value else {})

    @classmethod
    def sum(cls, scope: Scope, parts: Sequence[Self]) -> Self:
        return cls.collect(scope, chain.from_iterable(part.coefficients.items() for part in parts))

    @abstractmethod
    def factors(self, key: Key) -> Iterable[Factor]:
        """Return a `(position, weights)` linear form for each entry of the key, in its order."""

    @abstractmethod
    def positions(self, key: Key) -> Iterable[int]:
        """Return the position of the variable of each entry of the key, in its order."""

    def terms(self) -> Iterator[Term]:
        return ((value, tuple(self.factors(key))) for key, value in self.coefficients.items())

    def _print_order(self) -> Callable[[Key], Any]:
        return lambda key: (len(key), list(self.positions(key)))

    def ordered_keys(self, most: int | None = None) -> list[Key]:
        """The first terms in print order: by degree, then by variable, with `x` before `~x`."""
        count = len(self) if most is None else most
        return heapq.nsmallest(count, self.coefficients, key=self._print_order())

    def ordered_terms(self, most: int | None = None) -> list[Term]:
        return [(self.coefficients[k], tuple(self.factors(k))) for k in self.ordered_keys(most)]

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

    def _has_negative_weight(self, key: Key) -> bool:
        return False

    def split_signs(self) -> tuple[Self, Self, Self]:
        positive, negative, mixed = {}, {}, {}
        for key, value in self.coefficients.items():
            if self._has_negative_weight(key):
                mixed[key] = value
            elif value > 0:
                positive[key] = value
            else:
                negative[key] = -value
        make, scope = type(self), self.scope
        return make(scope, positive), make(scope, negative), make(scope, mixed)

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
            total = numbers.plus(merged[key], value) if key in merged else value
            if total:
                merged[key] = total
            else:
                del merged[key]
        return type(self)(self.scope, merged)

    def with_scope(self, scope: Scope) -> Self:
        return type(self)(scope, self.coefficients)

    def linear_form(self, position: int) -> Weights:
        """Return the value in each state of a variable, which must be the only one in the terms."""
        columns: list[list[Coefficient]] = [[] for _ in range(self.scope.sizes[position])]
        for key, value in self.coefficients.items():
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
        for key, value in self.coefficients.items():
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
