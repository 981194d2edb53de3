"""Sums, products and powers of polynomials. `algebra.arithmetic` does the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, cast

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import expressions
from mlrpoly.algebra.numbers.coefficients import (
    NUMERIC,
    Coefficient,
    as_coefficient,
    is_coefficient,
)
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.base import limits
from mlrpoly.base.checks import check_count
from mlrpoly.objects.methods.core import (
    PolynomialCore,
    as_polynomial,
    is_operand,
    polynomial_of,
)

if TYPE_CHECKING:
    from mlrpoly.objects.polynomial import Polynomial


class ArithmeticMethods(PolynomialCore):
    """The arithmetic operators of `Polynomial`."""

    def _combine(self, other: Any, operation: Callable[[Form, Form], Form]) -> Any:
        if not is_operand(other):
            return NotImplemented
        return polynomial_of(operation(self._terms, as_polynomial(other)._terms))

    def __add__(self, other: Polynomial | Coefficient) -> Polynomial:
        return cast("Polynomial", self._combine(other, arithmetic.add))

    def __sub__(self, other: Polynomial | Coefficient) -> Polynomial:
        return cast("Polynomial", self._combine(other, arithmetic.subtract))

    def __rsub__(self, other: Coefficient) -> Polynomial:
        return cast("Polynomial", (-self)._combine(other, arithmetic.add))

    def __mul__(self, other: Polynomial | Coefficient) -> Polynomial:
        if type(other) in NUMERIC:
            return polynomial_of(expressions.scaled(self._terms, as_coefficient(other)))
        return cast("Polynomial", self._combine(other, expressions.product))

    __radd__ = __add__
    __rmul__ = __mul__

    def multiply(
        self, other: Polynomial | Coefficient, *, max_terms: int | None = limits.TERMS
    ) -> Polynomial:
        """Compute `self * other`, with another limit on the terms of the result.

        Args:
            other: a polynomial or a coefficient.
            max_terms: the most terms in the result. None lifts the limit.

        Returns:
            The product, on the union of the scopes.

        Raises:
            ArgumentError: `other` is of another kind, or `max_terms` is not a count.
            VariableError: one name stands for two different variables.
            LimitError: the product has too many terms or factors, or takes too many pairs of terms.

        Cost: up to one step for each pair of terms.

        >>> mp.parse("1 + x").multiply(mp.parse("1 + y"), max_terms=None)
        1 + x + y + x*y
        """
        check_count("max_terms", max_terms)
        terms = as_polynomial(other)._terms
        return polynomial_of(arithmetic.multiply(self._terms, terms, max_terms))

    def __truediv__(self, divisor: Coefficient) -> Polynomial:
        if not is_coefficient(divisor):
            return NotImplemented
        divisor = simplified(as_coefficient(divisor))
        if not divisor:
            raise ZeroDivisionError("A polynomial cannot be divided by zero.")
        return polynomial_of(self._terms.divide(divisor))

    def __pow__(self, exponent: int) -> Polynomial:
        if not is_coefficient(exponent):
            return NotImplemented
        check_count("An exponent", exponent, least=0, optional=False)
        return polynomial_of(arithmetic.power(self._terms, int(exponent)))

    def _function_of(self, head: str, *operands: Any) -> Any:
        if not all(map(is_operand, operands)):
            return NotImplemented
        return polynomial_of(logic.function_of(head, [as_polynomial(o)._terms for o in operands]))

    def __abs__(self) -> Polynomial:
        return cast("Polynomial", self._function_of("abs", self))

    def __mod__(self, other: Polynomial | Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("%", self, other))

    def __rmod__(self, other: Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("%", other, self))

    def __floordiv__(self, other: Polynomial | Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("//", self, other))

    def __rfloordiv__(self, other: Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("//", other, self))

    def __neg__(self) -> Polynomial:
        return polynomial_of(self._terms.negate())

    def __pos__(self) -> Self:
        return self
