"""The operators that combine events, and the comparisons that make them.

`algebra.logic` computes each event. Beside it, `formats.events` keeps the formula that it prints
as.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from mlrpoly.algebra import logic
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.errors import (
    NotAnEventError,
)
from mlrpoly.formats import events as notation
from mlrpoly.objects.methods.core import (
    PolynomialCore,
    as_event,
    as_polynomial,
    connected,
    is_operand,
)

if TYPE_CHECKING:
    from mlrpoly.objects.polynomial import Polynomial


class LogicMethods(PolynomialCore):
    """The logical operators and the comparisons of `Polynomial`."""

    def __invert__(self) -> Polynomial:
        formula = self._formula and notation.applied("~", [self._formula])
        return self._of_event(logic.negation(self._event), formula)

    def _joined(self, other: Any, name: str, join: Callable[..., logic.Event]) -> Any:
        """Join two events with `join`, or return NotImplemented if `other` is no operand.

        The result prints as the gate `name` only if one of the two already prints as a formula.
        """
        if not is_operand(other):
            return NotImplemented
        event = join(self._event, as_event(other))
        other = as_polynomial(other)
        if not (self._formula or other._formula):
            return self._of_event(event)
        return self._of_event(event, notation.applied(name, [self._operand(), other._operand()]))

    def __and__(self, other: Polynomial | int) -> Polynomial:
        return cast("Polynomial", self._joined(other, "all_of", logic.conjunction))

    def __or__(self, other: Polynomial | int) -> Polynomial:
        return cast("Polynomial", self._joined(other, "any_of", logic.disjunction))

    def __xor__(self, other: Polynomial | int) -> Polynomial:
        if not is_operand(other):
            return NotImplemented
        try:
            return connected("xor", logic.parity, [self, other])
        except NotAnEventError as error:
            raise NotAnEventError(f"{error} ^ is exclusive or; a power is **.") from None

    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def _compared(self, relation: str, other: object) -> Polynomial:
        other = as_polynomial(other)
        event = logic.comparison(self._terms, relation, other._terms)
        return self._of_event(
            event, notation.applied(relation, [self._operand(), other._operand()])
        )

    def eq(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial equals another.

        Args:
            other: a polynomial or a number. A float counts as the number that it stores.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, up to the square of the number of partial sums.

        >>> mp.parse("x + y + z").eq(2).total()
        3
        """
        return self._compared("==", other)

    def ne(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial differs from another.

        Args:
            other: a polynomial or a number. A float counts as the number that it stores.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, up to the square of the number of partial sums.

        >>> mp.parse("x + y + z").ne(2).total()
        5
        """
        return self._compared("!=", other)

    def lt(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is below another.

        Args:
            other: a polynomial or a number. A float counts as the number that it stores.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, up to the square of the number of partial sums.

        >>> mp.parse("x + y + z").lt(2).total()
        4
        """
        return self._compared("<", other)

    def le(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is at most another.

        Args:
            other: a polynomial or a number. A float counts as the number that it stores.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, up to the square of the number of partial sums.

        >>> mp.parse("x + y + z").le(2).total()
        7
        """
        return self._compared("<=", other)

    def gt(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is above another.

        Args:
            other: a polynomial or a number. A float counts as the number that it stores.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, up to the square of the number of partial sums.

        >>> mp.parse("x + y + z").gt(2).total()
        1
        """
        return self._compared(">", other)

    def ge(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is at least another.

        Args:
            other: a polynomial or a number. A float counts as the number that it stores.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, up to the square of the number of partial sums.

        >>> mp.parse("x + y + z").ge(2).total()
        4
        """
        return self._compared(">=", other)
