"""The public distribution."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from mlrpoly.algebra import arithmetic, wide
from mlrpoly.algebra.coefficients import Coefficient, is_symbolic, log_abs, public
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.inference.evidence import Evidence, resolve
from mlrpoly.inference.queries import Queries, at_least_zero
from mlrpoly.objects.arguments import Variables, located, positions
from mlrpoly.objects.evaluator import STATES_ADVICE, Evaluator
from mlrpoly.objects.polynomial import Polynomial, as_event, is_operand
from mlrpoly.report import Report

if TYPE_CHECKING:
    pass

Given: TypeAlias = Mapping[Any, Any] | Polynomial | None


class Distribution(Polynomial):
    """A polynomial known to be nonnegative and to sum to 1. `normalize` and `learn` make one.

    A query, and its `given`, is an event or a dict of evidence. In evidence a value is a state, a
    set or list of states, a `{state: likelihood}` dict, a `Range`, or None for unobserved. Exact
    coefficients give exact answers. Unless noted, a query costs one pass over the terms.

    >>> d = mp.parse("1 + x1 + x2 - x1*x3").normalize()
    >>> d.prob({"x2": 1}, given={"x1": 0})
    Fraction(2, 3)
    """

    _report: Report | None = None

    @classmethod
    def _learned(cls, terms: AnyTerms, report: Report | None) -> Distribution:
        made = cls._of(terms)
        vars(made)["_report"] = report
        return made

    @property
    def report(self) -> Report | None:
        """What `learn` chose and how it went; None if the distribution was not learned."""
        return self._report

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._terms)

    def _read(self, known: Given) -> tuple[Evidence, AnyTerms | None]:
        """A query or a condition, as evidence or else as an event on this scope."""
        if known is None:
            return Evidence(), None
        if not isinstance(known, Mapping) and is_operand(known):
            return Evidence(), self._on_scope(as_event(known).inside)
        scope = self._terms.scope
        return resolve(
            scope, located(scope, known), advice=STATES_ADVICE * bool(self._report)
        ), None

    def _on_scope(self, terms: AnyTerms) -> AnyTerms:
        for position in terms.used():
            self._terms.scope.position(terms.scope.variables[position])
        return terms.moved(self._terms.scope)

    def _given(self, given: Given) -> tuple[Queries, Evidence]:
        """Queries on this scope that have absorbed an event, and the evidence that is left."""
        evidence, event = self._read(given)
        if event is None:
            return self._queries, evidence
        terms = self._terms.exact() if event.has_negative() else self._terms
        return Queries(Queries(arithmetic.multiply(terms, event)).conditioned(evidence)), evidence

    def _mean(self, query: Evidence, function: AnyTerms | None, given: Given) -> Coefficient:
        """The expectation of evidence times a function."""
        queries, (known, event) = self._queries, self._read(given)
        if (
            function is None
            and event is None
            and (log := queries.log_prob(query, known)) is not None
        ):
            return wide.exp(log)
        factors = [terms for terms in (function, event) if terms is not None]
        both = reduce(arithmetic.multiply, factors) if factors else None
        unconditional = event is None and not known.fixed and not known.weighted
        below = 1 if unconditional else queries.weight(known, event)
        return queries.ratio(queries.weight(query & known, both), below, known)

    def prob(self, query: Mapping[Any, Any] | Polynomial, given: Given = None) -> Coefficient:
        """P(query | given). An event costs one pass for each of its terms."""
        return public(at_least_zero(self._mean(*self._read(query), given)))

    def log_prob(self, query: Mapping[Any, Any] | Polynomial, given: Given = None) -> Coefficient:
        """The natural log of `prob`, as a float that never underflows; -inf for the impossible."""
        value = at_least_zero(self._mean(*self._read(query), given))
        if is_symbolic(value):
            import sympy

            return sympy.log(value)
        return log_abs(value)

    def marginal(self, *variables: Variables) -> Distribution:
        """The distribution of these variables, in this order.

        >>> mp.parse("1 + x1 + x2 - x1*x3").normalize().marginal("x1")
        3/7 + 1/7*x1
        """
        scope = self._terms.scope
        kept = dict.fromkeys(positions(scope, variables))
        terms = self._terms.contract(dict.fromkeys(set(range(len(scope))) - kept.keys()))
        return Distribution._of(terms.moved(Scope(scope.variables[position] for position in kept)))

    def condition(self, given: Given) -> Distribution:
        """The distribution, given this, of the variables that it does not fix to one state.

        Evidence never adds terms: where sets or likelihoods would, the result is factored.
        """
        queries, evidence = self._given(given)
        return Distribution._of(queries.conditioned(evidence))

    def compile(
        self,
        backend: Literal["auto", "numpy", "numba"] = "auto",
        *,
        extra: Literal["error", "ignore"] = "error",
        unknown: Literal["error", "sum-out"] = "error",
        threads: int | None = None,
    ) -> Evaluator:
        """An evaluator for many queries, in float64.

        `backend="auto"` is Numba where that is installed. `extra="ignore"` skips columns that are
        no variables, and `unknown="sum-out"` treats a label never seen as missing. `threads`
        defaults to Numba's own setting, and to 1 for NumPy.
        """
        return Evaluator._of(self._queries, backend, extra, unknown, threads)
