"""The interface that every representation of a polynomial implements.

The subclasses are `Monomials` (expanded), `Products` (factored) and `Nested`. The layers above are
written against this interface. Most questions are answered by `fold`, which evaluates the
polynomial in a semiring.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, Self, TypeVar

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Contraction, Likelihood, Total
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers import coefficients as numbers
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.base.numbers.vectors import vector
from mlrpoly.networks.semiring import Semiring, Weights

Value = TypeVar("Value")


class Form(ABC):
    """A sum of terms on a scope. Each term is a nonzero coefficient times a function.

    A subclass sets `form` to the name that users know it by, sets `scope`, and implements the
    abstract methods. It never changes an instance once built, so results may share data with their
    operands. It drops a term whose coefficient becomes 0, so the zero polynomial has length 0.

    Variables are given by position and states by code, as `Scope` explains. A term is constant in
    the variables that it lacks. Weights are the numbers inside a term's factors.

    Binary operations assume that both sides have one scope and one form. `arithmetic.aligned`
    arranges that.
    """

    __slots__ = ("scope",)
    form: ClassVar[str]
    scope: Scope

    # What it is made of

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of terms."""

    @abstractmethod
    def size(self) -> int:
        """Return the number of steps in one pass over the terms, for estimates of cost."""

    def cells(self) -> int:
        """Return how many numbers one pass over the terms reads."""
        return self.size()

    def is_one_network(self) -> bool:
        """Return whether it is a single nested term of tables, with no gate."""
        return False

    def written_cells(self) -> int:
        """Return about how many numbers and indicators its full text has. This needs no plan."""
        return self.size()

    @abstractmethod
    def degree(self) -> int:
        """Return the largest number of variables in one term."""

    @abstractmethod
    def used(self) -> list[int]:
        """Return the positions of the variables that appear in some term, in rising order."""

    @abstractmethod
    def numbers(self) -> Iterator[Coefficient]:
        """Yield every coefficient and every weight."""

    def number_vector(self) -> Array:
        """Return `numbers` as a vector, which is float64 if all are floats."""
        return vector(list(self.numbers()))

    @abstractmethod
    def split(self) -> list[Self]:
        """Return each term as a polynomial of its own, on the same scope."""

    @abstractmethod
    def split_signs(self) -> tuple[Self, Self, Self]:
        """Return (a, b, c) such that self = a - b + c, and only c holds negative numbers.

        The numbers must be exact if any weight is negative.
        """

    @abstractmethod
    def as_number(self) -> Coefficient | None:
        """Return the constant value if no term holds a variable, and otherwise None."""

    @abstractmethod
    def same_terms(self, other: Self) -> bool:
        """Return whether both have the same terms, in any order.

        Different terms can still add up to the same function; `fingerprint` decides that.
        """

    # Ring operations

    @classmethod
    @abstractmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Self:
        """Return the polynomial that equals `value` everywhere. For 0, it has no terms."""

    @classmethod
    @abstractmethod
    def sum(cls, scope: Scope, parts: Sequence[Self]) -> Self:
        """Return the sum of parts that are all on `scope`, in time linear in their sizes."""

    def add(self, other: Self) -> Self:
        return self.sum(self.scope, [self, other])

    @abstractmethod
    def multiply(self, other: Self, max_terms: int | None) -> Self:
        """Return the pointwise product of the two functions.

        Raise a `LimitError` if it would have more than `max_terms` terms. None lifts that limit.
        """

    @abstractmethod
    def map(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """Return a copy with `function` applied to each coefficient, but not to the weights."""

    @abstractmethod
    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """Return a copy with `function` applied to each coefficient and each weight."""

    def derivative(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        """Return the derivative by a symbol, where `function` differentiates one number.

        A subclass that has weights must override this to apply the product rule.
        """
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
        """Return the same terms on another scope, without renumbering them.

        The caller ensures that the positions and codes in use are valid there, as after a renaming.
        """

    @abstractmethod
    def moved(self, scope: Scope) -> Self:
        """Return the same function on another scope, matching variables by name and states by
        label.

        That scope must hold every variable in use. Its variables and states may be in any order.
        """

    @abstractmethod
    def contract(self, weights: Contraction) -> Self:
        """Sum out the variables in `weights`, and return a polynomial on the rest of the scope.

        The result is Σ_x p(x, rest)·Π_v weights[v][x_v]. Weights of 1 marginalize a variable, a
        weight on a single state substitutes that state, and other weights apply soft evidence.
        """

    # Passes

    @abstractmethod
    def fold(self, semiring: Semiring[Value]) -> Value:
        """Evaluate the polynomial with the semiring's numbers, indicators, products and sums.

        An implementation must never put one variable into a product twice.
        """

    @abstractmethod
    def marginals(self) -> list[list[Coefficient]]:
        """Return totals such that `result[position][code]` sums the assignments with that state."""

    def total(self, weights: Contraction | None = None) -> Coefficient:
        """Return the sum over all assignments, with `weights` on the states of some variables."""
        every: dict[int, Likelihood | None] = dict.fromkeys(range(len(self.scope)))
        every.update(weights or {})
        return self.fold(Total(self.scope, every))

    def value_at(self, codes: Mapping[int, int]) -> Coefficient:
        """Return the value at `{position: code}`. A variable that is left out has code 0."""
        return self.total({place: {codes.get(place, 0): 1} for place in range(len(self.scope))})

    def exact_value(self, codes: Mapping[int, int]) -> Coefficient:
        """Do as `value_at`, with each float taken as the exact number that it stores."""
        return self.exact().value_at(codes)

    def linear_form(self, position: int) -> Weights:
        """Return the value at each state of a variable, assuming that no other is in use."""
        return tuple(self.value_at({position: code}) for code in range(self.scope.sizes[position]))

    # Kinds of numbers

    def exact(self) -> Self:
        """Return the terms with every float replaced by the exact number that it stores."""
        return self.map_numbers(numbers.exact) if self.has_floats() else self

    def exact_coefficients(self) -> Self:
        """Do as `exact`, but leave the weights as they are."""
        return self.map(numbers.exact)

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
