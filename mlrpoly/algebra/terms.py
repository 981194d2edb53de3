"""What the expanded and the factored form have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar

from mlrpoly.algebra import coefficients as numbers
from mlrpoly.algebra.coefficients import Coefficient
from mlrpoly.algebra.scope import Scope

Key = TypeVar("Key", bound=tuple[Any, ...])

Weights: TypeAlias = tuple[Coefficient, ...]
"""A linear form in one variable: a weight for each state."""

Factor: TypeAlias = tuple[int, Weights]
"""A variable's position, and a linear form in it."""

Likelihood: TypeAlias = Mapping[int, Coefficient]
"""Nonzero weights for some codes of one variable. The other states have weight 0."""

Contraction: TypeAlias = Mapping[int, Likelihood | None]
"""By position, the weights with which to sum variables out. None weighs every state 1."""


class Terms(ABC, Generic[Key]):
    """A scope, and a nonzero coefficient for each term. Never changed once built.

    A term's key is a tuple with one entry per variable in it, in the order of the scope; so the
    constant term is `()` in both forms. Binary operations need both sides on one scope, which
    `arithmetic.aligned` arranges.
    """

    __slots__ = ("coefficients", "scope")
    form: ClassVar[Literal["expanded", "factored"]]

    def __init__(self, scope: Scope, coefficients: dict[Key, Coefficient]) -> None:
        self.scope = scope
        self.coefficients = coefficients

    def __reduce__(self) -> tuple[Any, ...]:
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

    def only(self, key: Key) -> Self:
        """One of the terms, on the same scope."""
        return type(self)(self.scope, {key: self.coefficients[key]})

    @abstractmethod
    def factors(self, key: Key) -> Iterable[Factor]:
        """A term as a product of linear forms."""

    @abstractmethod
    def positions(self, key: Key) -> Iterable[int]:
        """The variables in a term."""

    @abstractmethod
    def moved(self, scope: Scope) -> Self:
        """The same function on a scope that holds every variable in use, in any order."""

    @abstractmethod
    def contract(self, weights: Contraction) -> Self:
        """Σ_x p(x, rest)·Π_v weights[v][x_v], over the rest of the scope, in one pass.

        This one sum is marginalizing, substituting states, evaluating and weighing evidence.
        """

    @abstractmethod
    def multiply(self, other: Self, max_terms: int | None) -> Self:
        """The product, on a common scope."""

    def numbers(self) -> Iterator[Coefficient]:
        """Every coefficient and weight."""
        return iter(self.coefficients.values())

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """With a function applied to each coefficient."""
        images = ((key, function(value)) for key, value in self.coefficients.items())
        return type(self)(self.scope, {key: value for key, value in images if value})

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """With a function applied to each coefficient and weight."""
        return self.map(function)

    def add(self, other: Self) -> Self:
        merged = self.coefficients.copy()
        for key, value in other.coefficients.items():
            if total := numbers.plus(merged[key], value) if key in merged else value:
                merged[key] = total
            else:
                del merged[key]
        return type(self)(self.scope, merged)

    def scale(self, factor: Coefficient) -> Self:
        return self.map(lambda value: numbers.times(value, factor))

    def divide(self, divisor: Coefficient) -> Self:
        return self.map(lambda value: numbers.divide(value, divisor))

    def negate(self) -> Self:
        return self.map(lambda value: -value)

    def exact(self) -> Self:
        """With every float replaced by the exact number that it stores."""
        return self.map_numbers(numbers.exact) if self.has_floats() else self

    def total(self, weights: Contraction | None = None) -> Coefficient:
        """The sum over all assignments, weighted where `weights` says so."""
        every: dict[int, Likelihood | None] = dict.fromkeys(range(len(self.scope)))
        every.update(weights or {})
        return next(iter(self.contract(every).coefficients.values()), 0)

    def value_at(self, codes: Mapping[int, int]) -> Coefficient:
        """The value where each variable has the given code, or else its first state."""
        return self.total({place: {codes.get(place, 0): 1} for place in range(len(self.scope))})

    def used(self) -> list[int]:
        """The variables that stand in some term."""
        return sorted({position for key in self.coefficients for position in self.positions(key)})

    def size(self) -> int:
        """The number of terms plus the number of their factors."""
        return len(self) + sum(map(len, self.coefficients))

    def number_types(self) -> set[type]:
        return set(map(type, self.numbers()))

    def is_symbolic(self) -> bool:
        return not self.number_types() <= numbers.NUMERIC

    def has_floats(self) -> bool:
        types = self.number_types()
        if types <= numbers.NUMERIC:
            return bool(types & numbers.ROUNDED)
        return any(map(numbers.has_floats, self.numbers()))

    def may_cancel(self) -> bool:
        """Whether some number is not known to be nonnegative, so that rounding is not harmless."""
        if self.is_symbolic():
            return not all(map(numbers.is_nonnegative, self.numbers()))
        return self.has_negative()

    def has_negative(self) -> bool:
        """Whether any coefficient or weight is known to be below 0."""
        if self.number_types() <= {int, float}:
            return bool(min(self.numbers(), default=0) < 0)
        return any(map(numbers.is_negative, self.numbers()))


AnyTerms: TypeAlias = Terms[Any]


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

    def factor(self, present: Collection[int]) -> Coefficient:
        if self._zeros and not self._zeros.issubset(present):
            return 0
        held = [self._totals[position] for position in present if position in self._totals]
        if len(held) == len(self._totals):
            return 1
        if not held:
            return self._product
        divisor = numbers.multiply_all(held)
        if type(self._product) is int:
            return self._product // divisor
        return numbers.divide(self._product, divisor)
