"""The distribution of a polynomial's value, which is also called its pushforward.

The polynomial becomes a chain of gates whose last output has a state for each value. Each term of
the distribution is multiplied by those gates, and summed for each state of that output.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from fractions import Fraction
from typing import Any

from mlrpoly.algebra import arithmetic, dense, logic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import events
from mlrpoly.algebra.nested.gates.values import signal_of, state_totals
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.scopes.bins import within_variances
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import FRACTIONS, Variable
from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    add_all,
    common_denominator,
    divide,
    exact,
    has_floats,
    is_symbolic,
    rounded,
    times,
)
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries, like_function
from mlrpoly.inference.routes import at_least_zero
from mlrpoly.networks.tables import Factor

_SHORT_FUNCTION = 64  # numbers, up to which a variance comes from the function's square


def distribution_of(
    queries: Queries, function: Form, name: str, evidence: Evidence, event: Form | None
) -> Form:
    """Return the distribution of a function's value, on one new variable of this name."""
    gates = _Pushforward(function)
    chances = _chances(queries, gates, evidence, event)
    is_full = not evidence and event is None and not queries.terms.used()
    values = gates.values(chances, is_full=is_full)
    scope = Scope([_value_variable(name, values)])
    return dense.from_cells(scope, (chances.get(value, 0) for value in values))


def variance(
    queries: Queries, function: Form, evidence: Evidence, event: Form | None
) -> Coefficient:
    """Return the variance of a function, with that within the bins of any variable that it adds."""
    # A long sum of floats has a value for nearly every assignment, so those must be few.
    is_small = function.scope.volume(function.used()) <= limits.LISTED_CASES
    has_few_values = not function.is_symbolic() and (is_small or not function.has_floats())
    parts = []
    if has_few_values and function.written_cells() > _SHORT_FUNCTION:
        with suppress(LimitError):
            parts = [
                _variance_of(_chances(queries, _Pushforward(function.exact()), evidence, event))
            ]
    parts = parts or [_centred_square(queries, function.exact(), evidence, event)]
    for position, factor in logic.value_summands(function).items():
        spreads = enumerate(within_variances(function.scope.variables[position]))
        weights = Evidence({}, {position: {code: spread for code, spread in spreads if spread}})
        parts.append(times(factor**2, at_least_zero(queries.mean(weights, None, evidence, event))))
    return like_function(add_all(parts), function)


def _chances(
    queries: Queries, gates: _Pushforward, evidence: Evidence, event: Form | None
) -> dict[Any, Coefficient]:
    """Return the probability of each value of a function. Some that are 0 may be missing."""
    passes = queries.passes
    terms = passes.terms if event is None else logic.times_event(passes.terms, event)
    if evidence:
        safe = evidence.exact() if terms.may_cancel() else evidence
        terms = arithmetic.weighed(terms, safe.weights())
    weights = gates.weights(terms)
    total = passes.divisor(passes.answer(add_all(list(weights.values())), evidence), evidence)
    return {
        value: passes.answer(divide(at_least_zero(weight), total), evidence)
        for value, weight in weights.items()
    }


def _centred_square(
    queries: Queries, function: Form, evidence: Evidence, event: Form | None
) -> Coefficient:
    """Return the variance of an exact function as the mean square about its mean.

    The mean is taken off first, since E[f²] - E[f]² would cancel in floats. If the spread is so
    small that the rounding of the mean matters, all is done in exact numbers.
    """
    mean = queries.mean(Evidence(), function, evidence, event)
    centred = arithmetic.subtract(function, arithmetic.constant(exact(mean)))
    square = arithmetic.multiply(centred, centred)
    variance = at_least_zero(queries.mean(Evidence(), square, evidence, event))
    is_rounded = has_floats(mean) and not is_symbolic(mean) and not is_symbolic(variance)
    if not is_rounded or not variance or exact(variance) * 2**53 >= exact(mean) ** 2:
        return variance
    used = [*function.used(), *evidence.weights(), *(event.used() if event is not None else ())]
    queries = Queries(queries.passes.exact_on(used))
    total, first, second = (
        queries.mean(Evidence(), power, evidence.exact(), event)
        for power in (arithmetic.constant(1, centred.scope), centred, square)
    )
    return rounded(divide(total * second - first**2, total**2))


def _variance_of(chances: dict[Any, Coefficient]) -> Coefficient:
    """Return the variance of exact values. It is rounded once, if the chances are floats."""
    if any(map(is_symbolic, chances.values())):
        mean = add_all([times(chance, value) for value, chance in chances.items()])
        return simplified(add_all([times(p, (value - mean) ** 2) for value, p in chances.items()]))
    (values, unit), (weights, _) = map(common_denominator, (chances, chances.values()))
    total, first, second = (
        sum(weight * value**power for value, weight in zip(values, weights, strict=True))
        for power in range(3)
    )
    variance = Fraction(total * second - first**2, (total * unit) ** 2)
    return rounded(variance) if any(map(has_floats, chances.values())) else variance


class _Pushforward:
    """The gates of one function, which can be weighed by any terms on the same scope."""

    def __init__(self, function: Form) -> None:
        self._scope = function.scope
        with events.limited_builder() as builder:
            self._builder, self._signal = builder, signal_of(builder, function, function.scope)

    def weights(self, terms: Form) -> dict[Any, Coefficient]:
        """Return for each value the sum of the terms over the assignments that have it."""
        parts = defaultdict(list)
        axis, values = self._signal
        if axis is None:
            return {values.item(): terms.total()}
        for coefficient, network in as_nested(terms).terms:
            builder = copy(self._builder)
            factors: list[Factor] = [*builder.include(network), *builder.gates.values()]
            totals = state_totals(factors, axis, len(values), self._scope)
            for value, total in zip(values, totals, strict=True):
                parts[value].append(times(coefficient, total))
        return {value: add_all(own) if own[1:] else own[0] for value, own in parts.items()}

    def values(self, weights: dict[Any, Coefficient], *, is_full: bool) -> list[Any]:
        """Return in rising order the values that the function takes, given some of its weights.

        `is_full` says that every assignment had a weight, so that no further value can occur.
        """
        if not is_full and not all(weights.get(value) for value in self._signal.values):
            weights = self.weights(arithmetic.constant(1, self._scope))
        return sorted(value for value, weight in weights.items() if weight)


def _value_variable(name: str, values: Sequence[Any]) -> Variable:
    """Return the variable with these numbers as its states.

    A Fraction gets a label such as "1/3".
    """
    labels = [
        v if not isinstance(v, Fraction) else int(v) if v % 1 == 0 else str(v) for v in values
    ]
    has_fractions = any(isinstance(label, str) for label in labels)
    return Variable(name, labels, dtype=FRACTIONS if has_fractions else None)
