"""From terms of any form and numbers of any kind to a verdict or an optimum."""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction
from typing import Any

from mlrpoly import limits
from mlrpoly.algebra.coefficients import common_denominator
from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.factored import Products
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.deadline import Deadline, OutOfTime
from mlrpoly.errors import LimitError
from mlrpoly.positivity.cases import holds_by_cases
from mlrpoly.positivity.costs import Assignment, Costs, Found, Goal
from mlrpoly.positivity.intervals import Intervals
from mlrpoly.positivity.results import Optimum, Positivity
from mlrpoly.positivity.search import Search

_INTERVAL_WORK = 200_000  # nodes times terms, for a verdict on terms too large to expand
_QUICK_EXPANSION = 2000
_OUT_OF_TIME = "The time ran out; raise timeout, or lift it with timeout=None."


def integer_costs(terms: AnyTerms, deadline: Deadline) -> tuple[Costs, int]:
    """Exactly: the terms, expanded if need be, are the costs over the returned denominator."""
    if not isinstance(terms, Monomials):
        terms = Products.of(terms.exact()).expand(limits.PROOF_TERMS, deadline)
    integers, denominator = common_denominator(terms.coefficients.values())
    weights = dict(zip(terms.coefficients, integers, strict=True))
    return Costs(terms.scope, weights.pop((), 0), weights, deadline), denominator


def evaluated(terms: AnyTerms, codes: Assignment) -> tuple[dict[str, Any], Any]:
    """A full assignment in labels, and the exact value there, from the terms themselves."""
    full = dict.fromkeys(range(len(terms.scope)), 0) | codes
    if isinstance(terms, Monomials):  # most terms are 0 there, and need no exact copy
        holds = {terms.scope.offsets[position] + code for position, code in full.items()}.issuperset
        terms = Monomials(terms.scope, {k: c for k, c in terms.coefficients.items() if holds(k)})
    return terms.scope.labelled(full), terms.exact().value_at(full)


def negative_at(terms: AnyTerms, codes: Assignment, step: str, tolerance: Fraction) -> Positivity:
    witness, value = evaluated(terms, codes)
    if not value < -tolerance:
        raise AssertionError(f"The step {step!r} gave a false witness. Please report this fault.")
    return Positivity("negative", step, witness, value)


def check(
    terms: AnyTerms,
    deadline: Deadline,
    tolerance: Fraction,
    *,
    shortcuts: bool = True,
    conditioned: bool = False,
) -> Positivity:
    """Whether numeric terms are ever below `-tolerance`.

    `conditioned` says that they may well be a nonnegative model times an event.
    """
    if shortcuts and not terms.has_negative():
        return Positivity("nonnegative", "signs")
    try:
        large = isinstance(terms, Products) and terms.expansion_size() > _QUICK_EXPANSION
        if shortcuts and (large or conditioned) and holds_by_cases(terms, deadline):
            return Positivity("nonnegative", "cases")
        intervals = Intervals(terms, deadline) if shortcuts and terms.form == "factored" else None
        if intervals and intervals.lower_bound() >= -tolerance:
            return Positivity("nonnegative", "intervals")
        try:
            costs, denominator = integer_costs(terms, deadline)
        except LimitError:
            return _without_expanding(terms, intervals, tolerance)
        search = Search(Goal(costs, below=math.ceil(-tolerance * denominator)))
        with suppress(Found):
            search.run(shortcuts=shortcuts)
    except OutOfTime:
        return Positivity("unknown", reason=_OUT_OF_TIME)
    if search.goal.best is None:
        return Positivity("nonnegative", search.step)
    return negative_at(terms, search.goal.best, search.step, tolerance)


def _without_expanding(
    terms: AnyTerms, intervals: Intervals | None, tolerance: Fraction
) -> Positivity:
    if intervals:
        with suppress(OutOfTime):
            nodes = len(intervals.order) + _INTERVAL_WORK // (len(terms) + 20)
            for codes in intervals.improving(-tolerance, nodes):
                return negative_at(terms, codes, "intervals", tolerance)
            return Positivity("nonnegative", "intervals")
    return Positivity(
        "unknown",
        reason=f"The factored terms expand to more than {limits.PROOF_TERMS:,} monomials; "
        "call expand(max_terms=None) first if they fit in memory.",
    )


def minimize(terms: AnyTerms, deadline: Deadline) -> Optimum:
    best: Assignment = {}
    proven = False
    with suppress(OutOfTime):
        try:
            # One factored term is its own bound, so expanding it would only cost time.
            goal = None if len(terms) < 2 else Goal(integer_costs(terms, deadline)[0])
        except LimitError:
            goal = None
        if goal is None:
            for best in Intervals(terms, deadline).improving(None):  # noqa: B007
                pass
        else:
            try:
                Search(goal).run()
            finally:
                best = goal.completed()
        proven = True
    assignment, value = evaluated(terms, best)
    return Optimum(value, assignment, proven)
