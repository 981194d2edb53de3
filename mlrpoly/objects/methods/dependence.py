"""The entropy of a distribution's variables, and how they depend on each other."""

from __future__ import annotations

from contextlib import suppress
from numbers import Integral
from typing import cast

from mlrpoly.base.checks import check_amount
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.errors import (
    LimitError,
    VariableError,
)
from mlrpoly.inference import independence, information
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries
from mlrpoly.objects.arguments import (
    Variables,
    check_once,
    variable_key,
)
from mlrpoly.objects.methods.core import (
    is_operand,
)
from mlrpoly.objects.methods.queries import Given, QueryMethods
from mlrpoly.objects.polynomial import Polynomial


class DependenceMethods(QueryMethods):
    """The methods of `Distribution` whose condition may also be a list of variables."""

    def _context(self, given: Given | Variables) -> tuple[list[int], Queries, Evidence]:
        """Read a `given` that may name variables, over all of whose states to condition.

        The result is the positions of those variables, followed by what `_given` returns.
        """
        is_column = isinstance(given, Integral) and str(given) in self._terms.scope.positions
        if given is None or (is_operand(given) and not is_column) or hasattr(given, "items"):
            return [], *self._given(cast(Given, given))
        return self._positions(given), self._queries, Evidence()

    def entropy(self, *variables: Variables, given: Given | Variables = None) -> float:
        """Compute the joint entropy of some variables.

        Args:
            *variables: the variables, singly or in lists; by default, all.
            given: evidence or an event; or, for the conditional entropy, a name, a `Variable` or a
                list of variables. A Boolean indicator z on its own is the event z = 1 here, but the
                variable in `independent`; `[z]` is the variable everywhere.

        Returns:
            The entropy in nats, as a float.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: there are too many joint states, or the product with an event is too large.

        Cost: a pass for each joint state, unless the structure gives the entropy.

        >>> round(mp.parse("1 + x").over("y").normalize().entropy("y"), 4)
        0.6931
        """
        context, queries, evidence = self._context(given)
        asked = self._positions(variables or self.variables)
        joint, known = information.entropies(queries, [asked + context, context], evidence)
        return max(0.0, joint - known)

    def mutual_information(
        self, first: Variables, second: Variables, given: Given | Variables = None
    ) -> float:
        """Compute the mutual information between two variables, or lists of them.

        Args:
            first: a variable or a list of variables.
            second: another.
            given: as for `entropy`: an indicator z is the event z = 1, and "z" or `[z]` gives the
                conditional mutual information. In `independent`, z is the variable.

        Returns:
            The mutual information in nats, as a float.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: there are too many joint states, or the product with an event is too large.

        Cost: one pass over the terms for each joint state of the named variables.

        >>> round(mp.parse("x*y + ~x*~y").normalize().mutual_information("x", "y"), 4)
        0.6931
        """
        context, queries, evidence = self._context(given)
        left, right = self._positions(first), self._positions(second)
        groups = [left + context, right + context, left + right + context, context]
        one, other, both, known = information.entropies(queries, groups, evidence)
        return max(0.0, one + other - both - known)

    def independent(
        self,
        first: Variables,
        second: Variables,
        given: Given | Variables = None,
        *,
        rtol: float = 1e-9,
        timeout: float | None = 60,
    ) -> bool:
        """Test whether two variables, or lists of them, are conditionally independent.

        Args:
            first: a variable or a list of variables.
            second: another, with no variable in common.
            given: variables, evidence or an event. A Boolean indicator z is the variable here, but
                the event z = 1 in `entropy` and `mutual_information`.
            rtol: for floats, the share of itself by which P(a, b | c) may differ from
                P(a | c)·P(b | c), however light the case c.
            timeout: seconds to search. None lifts the limit.

        Returns:
            Whether they are independent in every case of `given`; exact for exact coefficients.

        Raises:
            VariableError: a variable or state is unknown, or a variable is named twice.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind or out of range.
            LimitError: the time ran out, or the two sides have too many joint states.

        Cost: a pass for each joint state; given many variables, quadratic in terms, or a search.

        >>> d = mp.parse("(1 + x*z) * (1 + y*z)").normalize()
        >>> d.independent("x", "y"), d.independent("x", "y", given=["z"])
        (False, True)
        """
        check_amount("rtol", rtol)
        deadline = Deadline(timeout)
        if isinstance(given, Polynomial):
            with suppress(VariableError):  # a Boolean indicator names its variable here
                given = variable_key(given)
        context, queries, evidence = self._context(given)
        sides = [self._positions(first), self._positions(second)]
        check_once(self._terms.scope.variables[p].name for p in (*sides[0], *sides[1], *context))
        try:
            return independence.independent(queries, sides, context, evidence, rtol, deadline)
        except OutOfTime:
            raise LimitError(
                "No dependence was found in time, and independence was not proven either. Give "
                "fewer variables in given, or raise timeout (None lifts it)."
            ) from None
