"""Changing the variables of a polynomial, and writing its terms in another way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from mlrpoly.algebra import analysis, arithmetic, forms, logic, substitution
from mlrpoly.algebra.flat import labelled
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import Coefficient, as_coefficient, public
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of, is_boolean
from mlrpoly.base import limits
from mlrpoly.base.checks import check_choice, check_count
from mlrpoly.errors import (
    ArgumentError,
    VariableError,
    brief,
    listing,
)
from mlrpoly.objects.arguments import (
    Variables,
    declared_scope,
    located,
    without_symbols,
)
from mlrpoly.objects.methods.core import (
    PolynomialCore,
    polynomial_of,
)

if TYPE_CHECKING:
    from mlrpoly.objects.polynomial import Polynomial

FormName: TypeAlias = Literal["expanded", "factored", "nested"]


class RewritingMethods(PolynomialCore):
    """The methods of `Polynomial` that substitute, rename, expand and simplify."""

    def substitute(self, values: Mapping[Any, Any]) -> Polynomial:
        """Replace variables and symbols, all at once.

        Args:
            values: `{variable: value}`. A value is a state, a `Variable` with the same states or,
                for a Boolean, any event. A SymPy symbol as a key takes a number or a formula.

        Returns:
            A polynomial over the other variables and those of the values. It is not normalized;
            but a distribution stays one if only symbols are replaced, within their bounds.

        Raises:
            ArgumentError: `values` is not a dict, or a coefficient would not be finite and real.
            VariableError: a variable or state is unknown, or a value does not fit its variable.
            NotAnEventError: a polynomial among the values is not 0/1-valued.
            LimitError: the result has too many terms.

        Cost: one pass over the terms for states; polynomials can multiply the terms.

        >>> x1, x2, x3 = mp.booleans("x1 x2 x3")
        >>> (1 + x1 + x2 - x1 * x3).substitute({"x1": 1})
        2 + x2 - x3
        >>> (x1 + 2 * x2).substitute({x1: x2, x2: x1}) == x2 + 2 * x1
        True
        """
        values, symbols = without_symbols(values, "The argument")
        if symbols:
            made = self._with_values(symbols)
            return made.substitute(values) if values else made
        scope = self._terms.scope
        states = {}
        images = {}
        for position, value in located(scope, values):
            variable = scope.variables[position]
            if isinstance(value, PolynomialCore | Variable):
                images[variable.name] = _images(variable, value)
            else:
                states[position] = {code_of(variable, value): 1}
        terms = self._terms.contract(states)
        if images:
            places = terms.scope.positions
            terms = substitution.substitute(terms, {places[name]: images[name] for name in images})
        return polynomial_of(terms)

    def _with_values(self, symbols: Mapping[Any, Any]) -> Polynomial:
        """Return the polynomial with these values in place of its symbols."""
        from mlrpoly.algebra import parameters

        return polynomial_of(parameters.substituted(self._terms, symbols))

    def rename(self, names: Mapping[Any, str]) -> Self:
        """Give some variables new names, all at once.

        Args:
            names: `{variable: new name}`.

        Returns:
            An object of the same class, with the same terms.

        Raises:
            ArgumentError: `names` is not a dict.
            VariableError: a variable is unknown, a name is empty or not text, or two variables
                would share a name.

        Cost: linear in the size of the scope; the terms are shared.

        >>> mp.parse("x + 2*y").rename({"x": "y", "y": "z"})
        y + 2*z
        """
        return self._renamed(dict(located(self._terms.scope, names)))

    def _renamed(self, names: dict[int, str]) -> Self:
        """Return this object with new names for the variables at these positions."""
        return self._of(substitution.rename(self._terms, names))

    def over(self, *variables: Variables) -> Polynomial:
        """Add variables to the scope.

        Args:
            *variables: the variables to add, singly or in lists. A new bare name is Boolean.

        Returns:
            The same function on the wider scope, which changes its total.

        Raises:
            VariableError: an argument names no variable, or clashes with one of the same name.

        Cost: linear in the size of the scope; the terms are shared.

        >>> p = mp.parse("1 + x")
        >>> p.total(), p.over("y").total()
        (3, 6)
        """
        wider = declared_scope(variables, self._terms.scope)
        return polynomial_of(arithmetic.widened(self._terms, wider))

    def expand(self, max_terms: int | None = limits.TERMS) -> Self:
        """Multiply out into monomials.

        Args:
            max_terms: the most terms in the result. None lifts the limit.

        Returns:
            The same function in expanded form. One that is already expanded comes back as it is.

        Raises:
            ArgumentError: `max_terms` is not a count.
            LimitError: the result may pass the limit. It is refused before it is built.

        Cost: exponential in the number of factors of a term, at worst.

        >>> x, y = mp.booleans("x y")
        >>> p = mp.product([1 + x, 2 + y])
        >>> p.n_terms, p.expand().n_terms
        (1, 4)
        """
        check_count("max_terms", max_terms)
        return self._with(forms.as_expanded(self._terms, max_terms))

    def as_form(
        self,
        form: FormName,
        *,
        max_terms: int | None = limits.TERMS,
        max_size: int | None = limits.SIZE,
    ) -> Self:
        """Write the same function in another form. A distribution stays one.

        Args:
            form: `"expanded"`, `"factored"` or `"nested"`.
            max_terms: the most terms that a flat result may grow to. None lifts the limit.
            max_size: the most cells in the cliques of a nested result. None lifts the limit.

        Returns:
            The polynomial in that form. Floats are rounded where they are added or multiplied.

        Raises:
            ArgumentError: there is no such form, or a limit is not a count.
            LimitError: the result would pass its limit.

        Cost: about linear towards the nested form. From it, exponential in a vertex cover.

        >>> x, y = mp.booleans("x y")
        >>> (1 + x * y).as_form("nested")
        table(x, y: {{1, 1}, {1, 2}})
        """
        check_choice("form", form, *forms.FORMS)
        check_count("max_terms", max_terms)
        check_count("max_size", max_size)
        return self._with(forms.as_form(self._terms, form, max_terms, max_size))

    def simplify(self) -> Self:
        """Merge terms wherever they differ in one variable only.

        Returns:
            The same function, in no more terms. Nonnegative terms stay nonnegative, and a constant
            function becomes its number.

        Raises: nothing.

        Cost: a pass over the terms for each round of merges, until one saves no term.

        >>> mp.parse("x1*x2 + x1*~x2").simplify()
        x1
        """
        return self._rewritten(analysis.simplest(self._terms))

    def canonical(self, max_terms: int | None = limits.TERMS) -> Polynomial:
        """Write the one expanded form that holds no variable's first state.

        Args:
            max_terms: the most terms in the result, and on the way to it. None lifts the limit.

        Returns:
            The same function. Equal functions of the same variables get the same terms.

        Raises:
            ArgumentError: `max_terms` is not a count.
            LimitError: there are too many terms.

        Cost: exponential in the degree, at worst.

        >>> mp.parse("~x*y + x*~y").canonical()
        x + y - 2*x*y
        """
        check_count("max_terms", max_terms)
        return polynomial_of(analysis.canonical(self._terms, max_terms))

    def map_coefficients(self, function: Callable[[Any], Coefficient]) -> Polynomial:
        """Apply a function to each coefficient, and to each nonzero weight of a factor.

        Args:
            function: from a coefficient to a coefficient. If any is symbolic, all are given as
                SymPy expressions. To give symbols values, use `substitute`; see also `diff`.

        Returns:
            A polynomial with the new numbers. It is not normalized.

        Raises:
            ArgumentError: `function` returns something that is not a finite real coefficient.

        Cost: one pass over the terms, with a call for each number.

        >>> mp.parse("x/4 + y").map_coefficients(float)
        0.25*x + 1.0*y
        """
        if not callable(function):
            raise ArgumentError(f"Give a function, such as float, not {brief(function)}.")
        shown: Callable[[Coefficient], Any] = public
        if self._terms.is_symbolic():
            from mlrpoly.formats.symbolic import as_expression as shown
        return polynomial_of(
            self._terms.map_numbers(lambda value: value and as_coefficient(function(shown(value))))
        )


def _images(variable: Variable, value: PolynomialCore | Variable) -> list[Form]:
    """Return the terms that replace each of the variable's indicators, in the order of its
    states.
    """
    if isinstance(value, Variable):
        if set(value.states) != set(variable.states):
            raise VariableError(
                f"{value.name!r} cannot replace {variable.name!r}: its states are "
                f"{listing(value.states)}, and not {listing(variable.states)}."
            )
        scope = Scope([value])
        return [
            labelled.from_labels(scope, [1], [{value.name: state}]) for state in variable.states
        ]
    if not is_boolean(variable):
        raise VariableError(
            f"Only a Boolean can be replaced by a polynomial, and {variable.name!r} has the states "
            f"{listing(variable.states)}. Give a state, or a Variable with the same states."
        )
    event = value._event
    return [(event if state else logic.negation(event)).inside for state in variable.states]
