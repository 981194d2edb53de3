"""The probabilities, means, modes and samples of a distribution.

Each method reads its query and its condition as evidence or as an event, and hands them to
`inference.queries`, which chooses how to compute the answer.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.logic import as_sets, value_of
from mlrpoly.algebra.numbers.coefficients import Coefficient, is_symbolic, log_abs, public
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable, labels_beside_bins
from mlrpoly.base import limits
from mlrpoly.base.checks import check_count
from mlrpoly.base.deadline import Deadline
from mlrpoly.errors import (
    warn_of_impossible,
)
from mlrpoly.inference.evidence import Evidence, impossible, resolve
from mlrpoly.inference.queries import Queries
from mlrpoly.inference.routes import at_least_zero
from mlrpoly.objects.arguments import (
    Seed,
    VariableLike,
    Variables,
    check_once,
    generator,
    located,
    positions,
    require_numbers,
    variable_key,
)
from mlrpoly.objects.evaluator import STATES_ADVICE
from mlrpoly.objects.methods.core import (
    as_event,
    as_polynomial,
    is_operand,
)
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.positivity import verdicts
from mlrpoly.report import Report

if TYPE_CHECKING:
    import pandas as pd

Given: TypeAlias = Mapping[Any, Any] | Polynomial | None


class QueryMethods(Polynomial):
    """The methods of `Distribution` that answer a query, given evidence or an event."""

    _report: Report | None = None

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._terms)

    def _read(self, known: Given) -> tuple[Evidence, Form | None]:
        """Return a query or a condition as (evidence, None), or else as (no evidence, an event)."""
        if known is None:
            return Evidence(), None
        if not isinstance(known, Mapping) and is_operand(known):
            return Evidence(), self._on_scope(as_event(known).inside)
        scope = self._terms.scope
        advice = STATES_ADVICE if self._report else ""
        return resolve(scope, located(scope, known), advice=advice), None

    def _on_scope(self, terms: Form) -> Form:
        """Move terms to this distribution's scope, which must hold every variable that they use."""
        for position in terms.used():
            self._terms.scope.position(terms.scope.variables[position])
        return terms.moved(self._terms.scope)

    def _simplest(self, given: Given) -> tuple[Evidence, Form | None]:
        """Do as `_read`, but turn an event into evidence if it only restricts single variables."""
        evidence, event = self._read(given)
        if event is not None and (sets := as_sets(event)) is not None:
            return Evidence({}, sets), None
        return evidence, event

    def _given(self, given: Given) -> tuple[Queries, Evidence]:
        """Return queries that are conditioned on any event in `given`, and the evidence left."""
        evidence, event = self._simplest(given)
        return self._queries if event is None else self._queries.within(event), evidence

    def _mean(self, query: Evidence, function: Form | None, given: Given) -> Coefficient:
        return self._queries.mean(query, function, *self._read(given))

    def prob(self, query: Mapping[Any, Any] | Polynomial, given: Given = None) -> Coefficient:
        """Compute P(query | given).

        Args:
            query: an event, or a dict of evidence.
            given: an event or a dict of evidence to condition on.

        Returns:
            The probability: exact for exact numbers, and a formula for symbols.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product of two events has too many terms.

        Cost: one pass over the terms for evidence, and one for each term of an event.

        >>> x, y = mp.booleans("x y")
        >>> d = (1 + 4 * x * y).normalize()
        >>> d.prob(x | y), d.prob({"x": 1}, given={"y": 1})
        (Fraction(7, 8), Fraction(5, 6))
        """
        return public(at_least_zero(self._mean(*self._read(query), given)))

    def log_prob(self, query: Mapping[Any, Any] | Polynomial, given: Given = None) -> Coefficient:
        """Compute the natural log of `prob`.

        Args:
            query: an event, or a dict of evidence.
            given: an event or a dict of evidence to condition on.

        Returns:
            A float that never underflows, and -inf for the impossible; for symbols, a formula.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product of two events has too many terms.

        Cost: one pass over the terms for evidence, and one for each term of an event.

        >>> round(mp.parse("1 + 4*x*y").normalize().log_prob({"x": 0}), 3)
        -1.386
        """
        value = at_least_zero(self._mean(*self._read(query), given))
        if is_symbolic(value):
            import sympy

            return sympy.log(value)
        return log_abs(value)

    def _positions(self, variables: Any) -> list[int]:
        return list(dict.fromkeys(positions(self._terms.scope, variables)))

    def posteriors(self, given: Given = None) -> dict[str, dict[Label, Coefficient]]:
        """Compute the posterior marginal of every variable.

        Args:
            given: an event or a dict of evidence to condition on.

        Returns:
            `{name: {state: probability}}` for each variable that evidence does not fix.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product with an event has too many terms.

        Cost: a few passes over the terms for all the variables together.

        >>> mp.parse("1 + 4*x*y").normalize().posteriors(given={"y": 1})
        {'x': {0: Fraction(1, 6), 1: Fraction(5, 6)}}
        """
        queries, evidence = self._given(given)
        variables = self._terms.scope.variables
        rows = queries.route(evidence).posteriors(evidence)
        pairs = ((variables[position], map(public, row)) for position, row in rows.items())
        return {v.name: dict(zip(v.states, row, strict=True)) for v, row in pairs}

    def expectation(
        self, function: Polynomial | Coefficient | str | Variable, given: Given = None
    ) -> Coefficient:
        """Compute the mean of a polynomial, or of a numeric variable.

        Args:
            function: a polynomial in this distribution's variables; a coefficient; or a
                variable or its name, for `mlrpoly.value` of it, in which a bin counts as its mean.
            given: an event or a dict of evidence to condition on.

        Returns:
            E[function | given], which is exact for exact numbers.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the product of `function` and an event has too many terms.

        Cost: one pass over the terms for each term of `function`.

        >>> x, y = mp.booleans("x y")
        >>> (1 + 4 * x * y).normalize().expectation(x + y)
        Fraction(3, 2)
        """
        return public(self._mean(Evidence(), self._function(function, given), given))

    def _function(self, function: Polynomial | Coefficient | str | Variable, given: Given) -> Form:
        """Return a polynomial, or the value of a variable, as terms on this scope.

        A variable with labels beside its bins has a value only if `given` rules those out.
        """
        if isinstance(function, str | Variable):
            variable = self.variables[self._terms.scope.position(function)]
            labels = list(labels_beside_bins(variable))
            are_ruled_out = bool(labels) and not self.prob({variable.name: labels}, given)
            return self._on_scope(value_of(variable, skip_labels=are_ruled_out))
        function = bool(function) if isinstance(function, np.bool_) else function  # to be refused
        return self._on_scope(as_polynomial(function)._terms)

    def mode(self, given: Given = None, *, timeout: float | None = 60) -> dict[str, Label]:
        """Find the most probable explanation (MPE), exactly. Ties go the same way each time.

        Args:
            given: an event or a dict of evidence to condition on.
            timeout: seconds to search. None lifts the limit.

        Returns:
            `{name: state}`: the jointly most probable states of the variables not fixed.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: the time ran out; its `best` is the most probable assignment found, or None
                if none was found within an event. Or the product with an event is too large.

        Cost: NP-hard.

        >>> mp.parse("1 + 4*x*y").normalize().mode()
        {'x': 1, 'y': 1}
        """
        deadline = Deadline(timeout)
        evidence, event = self._simplest(given)
        terms = self._queries.passes.conditioned(evidence)
        require_numbers(terms, "mode")
        if (best := verdicts.mode(terms, event, deadline)) is None:
            raise impossible(terms.scope, Evidence())
        return best

    def sample(
        self,
        n: int = 1,
        given: Given = None,
        *,
        rng: Seed = None,
        within_bins: Literal["median", "draw"] = "median",
    ) -> pd.DataFrame:
        """Draw independent, exact samples of all the variables.

        Args:
            n: the number of rows.
            given: an event or a dict of evidence to condition on.
            rng: a seed or a NumPy generator. With None, each call differs.
            within_bins: a binned variable gets the `"median"` training value of its bin, or a
                `"draw"` between the bin's quantiles, which is whole if the training values were.

        Returns:
            A pandas frame with a column for each variable, in the types of the training columns.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: there are symbols, a likelihood is negative, or an argument is invalid.
            LimitError: the sample has over 2·10^9 cells, or the product with an event is too large.

        Cost: linear in `n`, and vectorised over the rows.

        >>> mp.parse("x*~y").normalize().sample(2, rng=0)
           x  y
        0  1  0
        1  1  0
        """
        from mlrpoly.tables.decoding import bin_generator, decode

        check_count("n", n, least=0, optional=False)
        limits.check_draws(n, len(self._terms.scope))
        queries, evidence = self._given(given)
        random = generator(rng)
        draws = bin_generator(self._terms.scope, within_bins, random)
        return decode(self._terms.scope, queries.compiled.sample(n, evidence, random), draws)

    def crosstab(
        self, variable: VariableLike, by: Variables = (), given: Given = None
    ) -> pd.DataFrame:
        """Tabulate P(variable | by).

        Args:
            variable: the variable whose states are the columns.
            by: the variables whose joint states are the rows.
            given: an event or a dict of evidence that holds for the whole table.

        Returns:
            A pandas frame with a row for each case of `by`. An impossible case gets NaN, with one
            warning.

        Raises:
            VariableError: a variable or state is unknown, or a variable is named twice.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the table, or the product with an event, is too large.

        Cost: one pass over the terms for each cell.

        >>> mp.parse("1 + 4*x*y").normalize().crosstab("x", by="y")
        x    0    1
        y
        0  1/2  1/2
        1  1/6  5/6
        """
        from mlrpoly.tables.decoding import case_index, state_frame

        scope = self._terms.scope
        axes = positions(scope, [by, variable_key(variable)])
        variables = [scope.variables[position] for position in axes]
        *cases, asked = variables
        check_once(variable.name for variable in variables)
        queries, evidence = self._given(given)
        route = queries.route(evidence, table=True)
        values, impossible_rows = route.conditional_table(axes, evidence)
        warn_of_impossible(impossible_rows, "get NaN")
        return state_frame(asked, values, case_index(cases))
