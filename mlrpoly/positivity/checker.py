"""Finds a verdict, a minimum or a mode for numeric terms of any form.

A verdict on a difference of models starts with the steps in `algebra/sharing` and `differences`.
Then each function asks the form's own `PositivitySteps`. If these do not settle the question, the
terms become an integer `Objective`, and `Search` minimizes it. A witness is always evaluated again
on the original terms, in exact numbers, before it is reported.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, TypeVar

from mlrpoly.algebra import arithmetic, sharing
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form, is_model
from mlrpoly.algebra.logic import times_event
from mlrpoly.base import budget, limits
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Found, Goal
from mlrpoly.positivity.optimization.search import Search
from mlrpoly.positivity.results import OUT_OF_TIME, Optimum, Positivity
from mlrpoly.positivity.terms import differences
from mlrpoly.positivity.terms.nested_steps import NestedSteps
from mlrpoly.positivity.terms.steps import Decision, FactoredSteps, PositivitySteps

Result = TypeVar("Result")

_STEPS_BY_FORM = {"expanded": PositivitySteps, "factored": FactoredSteps, "nested": NestedSteps}


def steps_of(terms: Form, deadline: Deadline) -> PositivitySteps:
    """Return the steps that suit the form of these terms."""
    steps: PositivitySteps = by_form(_STEPS_BY_FORM, terms)(terms, deadline)
    return steps


def evaluated(terms: Form, codes: Assignment) -> tuple[dict[str, Any], Any]:
    """Return the assignment in labels, and the terms' exact value there.

    A variable that `codes` leaves out takes its first state.
    """
    full = {position: codes.get(position, 0) for position in range(len(terms.scope))}
    return terms.scope.labelled(full), terms.exact_value(full)


def negative_at(terms: Form, codes: Assignment, step: str, tolerance: Fraction) -> Positivity:
    """Return the negative verdict for a step's witness, after confirming that it is one."""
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
    """Decide whether numeric terms are ever below `-tolerance`.

    `conditioned` says that they may well be a nonnegative model times an event.
    """
    if shortcuts and not terms.has_negative():
        return Positivity("nonnegative", "signs")
    steps = steps_of(terms, deadline)

    def decision() -> Decision | None:
        found = shortcuts and (
            _as_difference(steps, tolerance) or steps.decide(tolerance, conditioned=conditioned)
        )
        return found or _search(steps, tolerance, shortcuts=shortcuts)

    try:
        found = _on_time(decision, terms, deadline)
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


def _on_time(task: Callable[[], Result], terms: Form, deadline: Deadline) -> Result:
    """Run a search on some terms. On a model, where one step can take long, it is interrupted."""
    return deadline.enforce(task) if is_model(terms) else task()


def _as_difference(steps: PositivitySteps, tolerance: Fraction) -> Decision | None:
    """Try the steps for a difference of models, beginning with the cheapest."""
    terms, deadline = steps.terms, steps.deadline
    if not is_model(terms):
        return None
    if (cofactors := sharing.cofactors(terms, deadline)) is not None:
        verdicts = (check(cofactor, deadline, Fraction(0)) for cofactor in cofactors)
        if all(verdict.status == "nonnegative" for verdict in verdicts):
            return Decision("shared factors")
    if steps.is_logic():
        return None
    seconds = min(deadline.remaining() / 4, budget.current().timeout or math.inf)
    for step in (differences.by_ratio, differences.by_draws, differences.by_enumeration):
        with suppress(LimitError), budget.budget(timeout=seconds):
            if found := step(terms, tolerance, deadline):
                return found
    return None


def _search(steps: PositivitySteps, tolerance: Fraction, *, shortcuts: bool) -> Decision | None:
    """Search the objective for a value below `-tolerance`.

    Terms that are too large for an objective get a brief branch and bound instead. If that does not
    finish, the result is None.
    """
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


def enumerated(terms: Form, count: int, deadline: Deadline) -> list[Assignment] | None:
    """Do as `differences.least_cases` for a sum of models, and return None for any other terms."""
    if len(terms) < 2 or not is_model(terms) or steps_of(terms, deadline).is_logic():
        return None
    try:
        return differences.least_cases(terms, count, deadline)
    except LimitError:
        return None


def minimize(terms: Form, deadline: Deadline) -> Optimum:
    """Return the minimum of numeric terms.

    If the time runs out, the result is marked as unproven, and holds the best assignment found and
    a lower bound.
    """
    steps = steps_of(terms, deadline)
    goal, denominator, proven = None, 1, False
    best: Assignment = {}

    def search() -> None:
        nonlocal goal, denominator, best
        if cases := enumerated(terms, 1, deadline):
            best = cases[0]
            return
        with suppress(LimitError):
            if not steps.prefers_branching():
                objective, denominator = steps.objective()
                goal = Goal(objective)
        if goal is None:
            for codes in steps.improving(None):
                best = codes
        else:
            Search(goal).run()

    with suppress(OutOfTime):
        _on_time(search, terms, deadline)
        proven = True
    best = best if goal is None else goal.completed()
    assignment, value = evaluated(terms, best)
    if proven:
        return Optimum(value, assignment, True)
    floors = [] if goal is None else [Fraction(goal.floor, denominator)]
    bound = max([steps.lower_bound(), *floors])
    return Optimum(value, assignment, False, int(bound) if bound == int(bound) else bound)


def minimize_within(terms: Form, event: Form, deadline: Deadline) -> Optimum:
    """Return the minimum of the terms over the assignments at which the event holds.

    This is the penalty method: outside the event it adds more than the terms' whole range, and then
    it minimizes freely. An event that never holds raises an `ArgumentError`.
    """
    terms = arithmetic.widened(terms, event.scope)
    event = event.moved(terms.scope)
    start = minimize(event.negate(), deadline)  # finds some assignment within the event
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


def float_modes(
    terms: Form, event: Form | None, count: int, deadline: Deadline
) -> Iterator[Assignment] | None:
    """Do as `PositivitySteps.float_modes`, for nonnegative floats. Any other terms give None."""
    are_floats = terms.used() and terms.has_floats() and not terms.has_negative()
    return steps_of(terms, deadline).float_modes(event, count) if are_floats else None


def most_probable(
    terms: Form, event: Form | None, deadline: Deadline
) -> tuple[dict[str, Any] | None, bool]:
    """Return the most probable assignment within an event, and whether the search finished.

    The assignment is None if none with a value above 0 was found. Nonnegative floats are searched
    in logs where the form offers that, and all other terms exactly.
    """
    best = None
    with suppress(OutOfTime):
        if (modes := float_modes(terms, event, 1, deadline)) is not None:
            for codes in modes:
                best = terms.scope.labelled(codes)
            return best, True
        terms = terms if event is None else times_event(terms, event, deadline)
        found = minimize(terms.negate(), deadline)
        assignment = found.assignment if found.value < 0 else None
        return assignment, found.proven
    return best, False
