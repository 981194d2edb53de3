"""The interface by which a polynomial, or the plan of a network, is evaluated in any values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeAlias, TypeVar

from mlrpoly.base.numbers.coefficients import Coefficient

Value = TypeVar("Value")

Weights: TypeAlias = tuple[Coefficient, ...]
"""A linear form in one variable: a weight for each state."""


class Semiring(ABC, Generic[Value]):
    """The operations with which `Form.fold` evaluates a polynomial, on values of type `Value`.

    A subclass implements `number`, `indicator`, `product` and `sum`. Products must distribute over
    sums. No product ever holds one variable twice, so a subclass need not know that x·x = x.

    The iterables may be lazy, and can be read only once. A value may be used several times, so a
    method must not change its arguments.
    """

    @abstractmethod
    def number(self, value: Coefficient) -> Value:
        """Return the value of a coefficient or a weight."""

    @abstractmethod
    def indicator(self, position: int, code: int) -> Value:
        """Return the value of the indicator of the state `code` of the variable at `position`."""

    @abstractmethod
    def product(self, values: Iterable[Value]) -> Value:
        """Return the product of values in distinct variables. The empty product is one."""

    @abstractmethod
    def sum(self, values: Iterable[Value]) -> Value:
        """Return the sum of the values. The empty sum is zero."""

    def factor(self, position: int, weights: Weights) -> Value:
        """Return the value of the linear form Σ_code weights[code]·indicator(position, code).

        A subclass may override this with a faster or tighter way to evaluate the form.
        """
        pairs = ((self.number(w), self.indicator(position, c)) for c, w in enumerate(weights) if w)
        return self.sum(map(self.product, pairs))

    def term(self, values: Iterable[Value], positions: Iterable[int]) -> Value:
        """Return the product of a whole term's values. `positions` are the variables in the term.

        A fold never visits the variables that a term lacks. A subclass in which they count, such as
        `Total`, overrides this to account for them.
        """
        return self.product(values)
