"""From terms of any form and numbers of any kind to a verdict or an optimum."""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction
from typing import Any

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.logic import times_event
from mlrpoly.base import limits
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.positivity.optimization.objective import Assignment, Found, Goal
from mlrpoly.positivity.optimization.search import Search
from mlrpoly.positivity.results import OUT_OF_TIME, Optimum, Positivity
from mlrpoly.positivity.terms.nested_steps import NestedSteps
from mlrpoly.positivity.terms.steps import Decision, FactoredSteps, Steps

_STEPS = {"expanded": Steps, "factored": FactoredSteps, "nested": NestedSteps}


def steps_of(terms: Form, deadline: Deadline) -> Steps:
    steps: Steps = by_form(_STEPS, terms)(terms, deadline)
    return steps


def evaluated(terms: Form, codes: Assignment) -> tuple[dict[str, Any], Any]:
    """A full assignment in labels, and the exact value there, from the terms themselves."""
    full = {position: codes.get(position, 0) for position in range(len(terms.scope))}
    return terms.scope.labelled(full), terms.exact().value_at(full)


def negative_at(terms: Form, codes: Assignment, step: str, tolerance: Fraction) -> Positivity:
    witness, value = evaluated(terms, codes)
    if not value < -tolerance:
        raise AssertionError(f"The step {step!r} gave a false witness. Please report this fault.")
    return Positivity("negative", step, witness, value)


def check(
    terms: Form,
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
    steps = steps_of(terms, deadline)
    try:
        found = shortcuts and steps.decide(tolerance, conditioned=conditioned)
        found = found or _search(steps, tolerance, shortcuts=shortcuts)
    except OutOfTime:
        return Positivity("unknown", reason=OUT_OF_TIME)
    if found is None:
        return Positivity(
            "unknown",
            reason=f"The {terms.form} terms expand to more than {limits.PROOF_TERMS:,} monomials; "
            "call expand(max_terms=None) first if they fit in memory.",
        )
    if found.witness is None:
        return Positivity("nonnegative", found.step)
    return negative_at(terms, found.witness, found.step, tolerance)


def _search(steps: Steps, tolerance: Fraction, *, shortcuts: bool) -> Decision | None:
    try:
        objective, denominator = steps.objective()
    except LimitError:
        if shortcuts:
            with suppress(OutOfTime):
                witness = next(steps.improving(-tolerance, briefly=True), None)
                return Decision(steps.branching, witness)
        return None
    search = Search(Goal(objective, below=math.ceil(-tolerance * denominator)))
    with suppress(Found):
        search.run(shortcuts=shortcuts)
    return Decision(search.step, search.goal.best)


def minimize(terms: Form, deadline: Deadline) -> Optimum:
    steps, goal, proven = steps_of(terms, deadline), None, False
    best: Assignment = {}
    with suppress(OutOfTime):
        with suppress(LimitError):
            if not steps.prefers_branching():
                objective, denominator = steps.objective()
                goal = Goal(objective)
        if goal is None:
            for best in steps.improving(None):  # noqa: B007
                pass
        else:
            try:
                Search(goal).run()
            finally:
                best = goal.completed()
        proven = True
    assignment, value = evaluated(terms, best)
    if proven:
        return Optimum(value, assignment, True)
    floors = [] if goal is None else [Fraction(goal.floor, denominator)]
    bound = max([steps.lower_bound(), *floors])
    return Optimum(value, assignment, False, int(bound) if bound == int(bound) else bound)


def minimize_within(terms: Form, event: Form, deadline: Deadline) -> Optimum:
    """The minimum of the terms plus a penalty, outside the event, that no gain makes up for."""
    terms = arithmetic.widened(terms, event.scope)
    start = minimize((event := event.moved(terms.scope)).negate(), deadline)
    if not start.value:
        if start.proven:
            raise ArgumentError("subject_to holds at no assignment. Loosen the constraint.")
        raise LimitError("No assignment within subject_to was found in time. Raise timeout.")
    low, high = (sign * steps_of(terms.scale(sign), deadline).lower_bound() for sign in (1, -1))
    penalty = math.ceil(high - low) + 1
    # Term by term, since a hidden class variable would keep the sum from the solvers.
    parts = [*terms.exact().split(), arithmetic.constant(penalty), event.scale(-penalty)]
    found = minimize(arithmetic.sum_of(parts, terms.scope), deadline)
    codes = terms.scope.coded(found.assignment)
    if not event.value_at(codes):
        codes = terms.scope.coded(start.assignment)
    assignment, value = evaluated(terms, codes)
    return Optimum(value, assignment, found.proven, None if found.proven else max(found.bound, low))


def most_probable(
    terms: Form, event: Form | None, deadline: Deadline
) -> tuple[dict[str, Any] | None, bool]:
    """The MPE within an event, or None if none was found; and whether the search was complete."""
    best = None
    with suppress(OutOfTime):
        floats = terms.used() and terms.has_floats() and not terms.has_negative()
        if floats and (modes := steps_of(terms, deadline).float_modes(event)) is not None:
            for codes in modes:
                best = terms.scope.labelled(codes)
            return best, True
        terms = terms if event is None else times_event(terms, event, deadline)
        found = minimize(terms.negate(), deadline)
        return found.assignment if found.value < 0 else None, found.proven
    return best, False
