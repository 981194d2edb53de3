"""What every form of a polynomial offers. The layers above assume nothing more."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, Self, TypeVar

from mlrpoly.algebra.numbers import coefficients as numbers
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Contraction, Likelihood, Semiring, Total, Weights

Value = TypeVar("Value")


class Form(ABC):
    """A sum of terms on a scope, each a nonzero coefficient times something. Never changed.

    Binary operations need both sides on one scope and in one form, which `arithmetic.aligned`
    arranges. The length is the number of terms.
    """

    __slots__ = ("scope",)
    form: ClassVar[str]
    scope: Scope

    # What it is made of

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def size(self) -> int:
        """The steps in one pass."""

    def cells(self) -> int:
        """The numbers that one pass reads."""
        return self.size()

    @abstractmethod
    def degree(self) -> int:
        """The most variables in one term."""

    @abstractmethod
    def used(self) -> list[int]:
        """The variables that stand in some term, in rising order."""

    @abstractmethod
    def numbers(self) -> Iterator[Coefficient]:
        """Every coefficient and weight."""

    @abstractmethod
    def split(self) -> list[Self]:
        """Each term on its own, on the same scope."""

    @abstractmethod
    def split_signs(self) -> tuple[Self, Self, Self]:
        """For exact numbers, (a, b, c) with self = a - b + c, and negative numbers only in c."""

    @abstractmethod
    def as_number(self) -> Coefficient | None:
        """The value, if no term holds a variable."""

    @abstractmethod
    def same_terms(self, other: Self) -> bool:
        """Whether both have the same terms, in whatever order."""

    # Ring operations

    @classmethod
    @abstractmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Self: ...

    @classmethod
    @abstractmethod
    def sum(cls, scope: Scope, parts: Sequence[Self]) -> Self:
        """The sum of many, in time linear in their sizes."""

    def add(self, other: Self) -> Self:
        return self.sum(self.scope, [self, other])

    @abstractmethod
    def multiply(self, other: Self, max_terms: int | None) -> Self: ...

    @abstractmethod
    def map(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """With a function applied to each coefficient."""

    @abstractmethod
    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """With a function applied to each coefficient and weight."""

    def derivative(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """Given the derivative of each number. A form with weights applies the product rule."""
        return self.map(function)

    def scale(self, factor: Coefficient) -> Self:
        return self.map(lambda value: numbers.times(value, factor))

    def divide(self, divisor: Coefficient) -> Self:
        return self.map(lambda value: numbers.divide(value, divisor))

    def negate(self) -> Self:
        return self.map(lambda value: -value)

    # Variables

    @abstractmethod
    def with_scope(self, scope: Scope) -> Self:
        """The same terms on a scope in which their positions and codes stay as they are."""

    @abstractmethod
    def moved(self, scope: Scope) -> Self:
        """The same function on a scope that holds every variable in use, in any order."""

    @abstractmethod
    def contract(self, weights: Contraction) -> Self:
        """Σ_x p(x, rest)·Π_v weights[v][x_v], over the rest of the scope, in one pass.

        This one sum is marginalizing, substituting states and weighing evidence.
        """

    # Passes

    @abstractmethod
    def fold(self, semiring: Semiring[Value]) -> Value:
        """The polynomial, with the semiring's own indicators, numbers, products and sums."""

    @abstractmethod
    def marginals(self) -> list[list[Coefficient]]:
        """By position and code, the total over the assignments with that state: the gradient."""

    def total(self, weights: Contraction | None = None) -> Coefficient:
        """The sum over all assignments, weighted where `weights` says so."""
        every: dict[int, Likelihood | None] = dict.fromkeys(range(len(self.scope)))
        every.update(weights or {})
        return self.fold(Total(self.scope, every))

    def value_at(self, codes: Mapping[int, int]) -> Coefficient:
        """The value where each variable has the given code, or else its first state."""
        return self.total({place: {codes.get(place, 0): 1} for place in range(len(self.scope))})

    def linear_form(self, position: int) -> Weights:
        """The value at each state, for terms in no variable but this one."""
        return tuple(self.value_at({position: code}) for code in range(self.scope.sizes[position]))

    # Kinds of numbers

    def exact(self) -> Self:
        """With every float replaced by the exact number that it stores."""
        return self.map_numbers(numbers.exact) if self.has_floats() else self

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
