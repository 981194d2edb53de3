"""What every group of `Polynomial`'s methods builds on, and the coercion of their operands."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import as_coefficient, is_coefficient
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.errors import (
    ArgumentError,
    NotAnEventError,
    brief,
)
from mlrpoly.objects.arguments import (
    HasTerms,
)

if TYPE_CHECKING:
    from mlrpoly.objects.polynomial import Polynomial


class PolynomialCore(HasTerms):
    """The private state of a polynomial, and the ways to make a new one from it.

    A method whose result is another function calls `polynomial_of`. A method that only changes how
    the function is written calls `_with` or `_rewritten`. `Distribution` overrides those two, so
    that the result keeps the report and what a refit needs.
    """

    @classmethod
    def _of(cls, terms: Form) -> Self:
        made = object.__new__(cls)
        vars(made)["_terms"] = terms
        return made

    @cached_property
    def _event(self) -> logic.Event:
        """The polynomial as an event. This raises unless its only values are 0 and 1."""
        if (event := logic.as_event(self._terms)) is None:
            raise NotAnEventError(
                f"{brief(self)} takes values other than 0 and 1, so it is not an event. Build "
                "events from indicators with ~, & and |, and use + and * for arithmetic."
            )
        return event

    @staticmethod
    def _of_event(event: logic.Event) -> Polynomial:
        made = polynomial_of(event.inside)
        vars(made)["_event"] = event
        return made

    def _with(self, terms: Form) -> Self:
        """Return the same function in these terms, as an object of the same class."""
        return self if terms is self._terms else self._of(terms)

    def _rewritten(self, terms: Form) -> Self:
        """Return the result of a rewrite, which may have made a copy of the very same terms."""
        return self._of(terms)


def polynomial_of(terms: Form) -> Polynomial:
    """Return a plain `Polynomial` with these terms."""
    return cast("Polynomial", HasTerms._polynomial(terms))


def is_operand(value: object) -> bool:
    return isinstance(value, PolynomialCore) or is_coefficient(value)


def as_polynomial(value: object) -> Polynomial:
    """Return a polynomial as it is, and a coefficient as a constant. A bool is refused."""
    if isinstance(value, PolynomialCore):
        return cast("Polynomial", value)
    if isinstance(value, bool):
        raise ArgumentError(
            f"{value} is a plain truth value and not a number: == and != compare whole "
            "polynomials. For the event that p and q are equal, write p.eq(q); for a state, "
            "mp.indicator(variable, state); and for the number, int(...)."
        )
    if isinstance(value, Variable):
        raise ArgumentError(
            f"The variable {value.name!r} is no polynomial. For its number, write "
            "mp.value(variable); for an event, mp.indicator(variable, state)."
        )
    return constant(value)


def constant(value: object) -> Polynomial:
    return polynomial_of(arithmetic.constant(as_coefficient(value)))


def as_event(value: object) -> logic.Event:
    """Return the event of a polynomial or a number whose only values are 0 and 1."""
    if isinstance(value, bool | np.bool_):
        raise NotAnEventError(
            f"{value} is a plain truth value and not an event; == compares whole polynomials. "
            "For the event that p is 2, write p.eq(2); or write x, ~x or "
            "mp.indicator(variable, state)."
        )
    return as_polynomial(value)._event
