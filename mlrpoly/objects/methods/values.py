"""The values of a polynomial: at one assignment, summed over variables, or as a whole table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, cast

from mlrpoly.algebra import dense
from mlrpoly.algebra.numbers.coefficients import Coefficient, public
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable, code_of
from mlrpoly.base.arrays import Array
from mlrpoly.errors import (
    VariableError,
    listing,
)
from mlrpoly.objects.arguments import (
    Variables,
    distinct_scope,
    flattened,
    located,
    own_part,
    positions,
    variable_key,
    without_symbols,
)
from mlrpoly.objects.methods.core import (
    PolynomialCore,
)

if TYPE_CHECKING:
    from mlrpoly.objects.polynomial import Polynomial


class ValueMethods(PolynomialCore):
    """The methods of `Polynomial` that evaluate and sum it."""

    def evaluate(self, assignment: Mapping[Any, Label]) -> Coefficient:
        """Compute the value at an assignment.

        Args:
            assignment: `{variable: state}`. A variable that stands in no term may be left out. Once
                every variable has a state, others may be present, so one assignment serves several
                polynomials. Symbols may be given values too.

        Returns:
            The value, which is exact for exact coefficients.

        Raises:
            ArgumentError: `assignment` is not a dict.
            VariableError: a variable or state is unknown, or a variable in a term has no state.

        Cost: one pass over the terms.

        >>> mp.parse("1 + 2*x - y").evaluate({"x": 1, "y": 0})
        3
        """
        scope = self._terms.scope
        if type(assignment) is not dict or assignment.keys() != scope.positions.keys():
            states, symbols = without_symbols(assignment, "An assignment")
            if symbols:
                return cast("Polynomial", self).substitute(symbols).evaluate(states)
            assignment = own_part(scope, states, "An assignment")
        codes = {p: code_of(scope.variables[p], state) for p, state in located(scope, assignment)}
        used = self._terms.used() if len(codes) < len(scope) else ()
        if lacking := [scope.variables[p].name for p in used if p not in codes]:
            raise VariableError(
                f"The assignment gives no state for {listing(lacking)}. Give every variable one, "
                "or use substitute for a part of them."
            )
        return public(simplified(self._terms.value_at(codes)))

    def total(self) -> Coefficient:
        """Sum the polynomial over all assignments of its scope.

        Returns:
            The sum (the partition function), which is exact for exact coefficients.

        Raises: nothing.

        Cost: one pass over the terms.

        >>> mp.parse("1 + x*y").total()
        5
        """
        return public(simplified(self._terms.total()))

    def marginalize(self, *variables: Variables) -> Self:
        """Sum variables out.

        Args:
            *variables: the variables to remove, singly or in lists.

        Returns:
            An object of the same class, over the other variables.

        Raises:
            VariableError: a variable is not in the scope.

        Cost: one pass over the terms.

        >>> mp.parse("1 + x1 + x2 - x1*x3").marginalize("x3")
        2 + x1 + 2*x2
        """
        return self._of(
            self._terms.contract(dict.fromkeys(positions(self._terms.scope, variables)))
        )

    def to_array(self, *variables: Variables) -> Array:
        """Tabulate the values.

        Args:
            *variables: one for each axis, in order; by default, the scope.

        Returns:
            An array indexed in the order of each variable's states. It is float64 for float
            coefficients whose values stay in range, and otherwise holds exact numbers.

        Raises:
            VariableError: a variable is unknown, clashes or comes twice, or one that stands in a
                term is left out.
            LimitError: the table has over 2^24 cells or 64 axes, or takes too much work to fill.

        Cost: up to the number of cells times the number of terms.

        >>> mp.parse("1 + x + 2*y").to_array("x", "y").tolist()
        [[1, 3], [2, 4]]
        """
        own = self._terms.scope
        keys = [variable_key(key) for key in flattened(variables)]
        axes = [
            key if isinstance(key, Variable) else own.variables[own.position(key)] for key in keys
        ]
        scope = distinct_scope(axes) if variables else own
        own.union(scope)
        used = (own.variables[position].name for position in self._terms.used())
        if lacking := [name for name in used if name not in scope.positions]:
            raise VariableError(
                f"The polynomial also depends on {listing(lacking)}. Name those too, or "
                "marginalize them first."
            )
        return dense.to_array(self._terms.moved(scope))
