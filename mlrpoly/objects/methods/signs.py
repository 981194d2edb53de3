"""The questions about the sign and the extremes of a polynomial, which `positivity` answers."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

from mlrpoly.base import limits
from mlrpoly.base.checks import check_choice, check_count
from mlrpoly.objects.arguments import (
    require_numbers,
)
from mlrpoly.objects.methods.core import (
    PolynomialCore,
    as_event,
    polynomial_of,
)
from mlrpoly.positivity import verdicts
from mlrpoly.positivity.export import Encoding
from mlrpoly.positivity.results import Optimum, Positivity

if TYPE_CHECKING:
    from mlrpoly.objects.polynomial import Polynomial


class SignMethods(PolynomialCore):
    """The methods of `Polynomial` that prove it nonnegative, or optimize it."""

    def check_positivity(
        self,
        timeout: float | None = 60,
        tolerance: float = 0,
        method: Literal["auto", "sat"] = "auto",
    ) -> Positivity:
        """Decide exactly whether the polynomial is ever below `-tolerance`.

        A float counts as the number that it stores.

        Args:
            timeout: seconds after which the verdict is "unknown". None lifts the limit.
            tolerance: how far below 0 a value may be.
            method: `"auto"` runs cheap exact steps before the SAT solver, and `"sat"` skips them.

        Returns:
            A `Positivity`, with a witness if it is negative. Too large an expansion, or a symbol of
            undecided sign, also gives "unknown".

        Raises:
            ArgumentError: `timeout` or `tolerance` is not a number from 0, or `method` is unknown.

        Cost: NP-hard (Theorem 2), but by default one pass where no coefficient is negative.

        >>> mp.parse("2 - 3*x + y").check_positivity()
        Positivity(status='negative', step='elimination', witness={'x': 1, 'y': 0}, value=-1)
        """
        check_choice("method", method, "auto", "sat")
        return verdicts.verdict(self._terms, timeout, tolerance, shortcuts=method == "auto")

    def minimize(
        self, timeout: float | None = 60, *, subject_to: Polynomial | None = None
    ) -> Optimum:
        """Find the least value, and where it is taken.

        Args:
            timeout: seconds to search. None lifts the limit.
            subject_to: an event that the assignment must meet. It may have more variables.

        Returns:
            An `Optimum`. Out of time, it is the best found and a proven `bound`.

        Raises:
            ArgumentError: there are symbols, `timeout` is invalid, or `subject_to` never holds.
            NotAnEventError: `subject_to` is not 0/1-valued.
            LimitError: the time ran out before any assignment within `subject_to` was found.

        Cost: NP-hard, as pseudo-Boolean optimization is.

        >>> mp.parse("3 - 3*x + y").minimize()
        Optimum(value=0, assignment={'x': 1, 'y': 0}, proven=True)
        """
        require_numbers(self._terms, "An optimum")
        event = None if subject_to is None else as_event(subject_to).inside
        return verdicts.optimum(self._terms, event, timeout)

    def maximize(
        self, timeout: float | None = 60, *, subject_to: Polynomial | None = None
    ) -> Optimum:
        """Find the greatest value, and where it is taken.

        Args:
            timeout: seconds to search. None lifts the limit.
            subject_to: an event that the assignment must meet. It may have more variables.

        Returns:
            An `Optimum`. Out of time, it is the best found and a proven `bound`.

        Raises:
            ArgumentError: there are symbols, `timeout` is invalid, or `subject_to` never holds.
            NotAnEventError: `subject_to` is not 0/1-valued.
            LimitError: the time ran out before any assignment within `subject_to` was found.

        Cost: NP-hard, as pseudo-Boolean optimization is.

        >>> mp.parse("3 - 3*x + y").maximize()
        Optimum(value=4, assignment={'x': 0, 'y': 1}, proven=True)
        """
        lowest = polynomial_of(self._terms.negate()).minimize(timeout, subject_to=subject_to)
        return replace(lowest, value=-lowest.value, bound=-lowest.bound)

    def nonnegative_expansion(
        self, max_terms: int | None = limits.REWRITE_TERMS, *, timeout: float | None = 60
    ) -> Self:
        """Rewrite with no negative coefficient, in few terms, if not the fewest.

        Args:
            max_terms: the most terms in the result. None lifts the limit.
            timeout: seconds for the rewrite. None lifts the limit.

        Returns:
            The same function. Where a coefficient was negative, it is expanded and exact.

        Raises:
            NotADistributionError: the polynomial is negative somewhere.
            LimitError: no such form was found within the limits of size and time.
            ArgumentError: a coefficient is symbolic, or a limit is out of range.

        Cost: exponential at worst, as some functions need exponentially many terms.

        >>> mp.parse("1 - x1*x2").nonnegative_expansion()
        ~x1 + x1*~x2
        """
        check_count("max_terms", max_terms)
        require_numbers(self._terms, "nonnegative_expansion")
        return self._rewritten(verdicts.without_negatives(self._terms, max_terms, timeout))

    def to_cnf(self) -> Encoding:
        """Encode the search for a negative value, for any SAT solver.

        Returns:
            An `Encoding`, whose formula is satisfiable exactly when the polynomial is negative
            somewhere.

        Raises:
            ArgumentError: a coefficient is symbolic.
            LimitError: the terms must be expanded, and give more than 200,000 monomials.

        Cost: grows with the monomials and the bits of their coefficients; nothing is solved.

        >>> mp.parse("1 - x - y").to_cnf()
        <Encoding: ... variables, ... clauses>
        """
        require_numbers(self._terms, "to_cnf")
        return Encoding(self._terms)
