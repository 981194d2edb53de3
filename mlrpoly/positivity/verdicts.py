"""The entry points through which the public classes check and optimize.

These functions check the arguments, start the deadline, choose between the numeric and the symbolic
checker, and turn failures into errors for users. They import the solvers only when needed, since
those are slow to load.
"""

from __future__ import annotations

import math
from fractions import Fraction
from functools import partial
from typing import Any

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.base.checks import check_amount
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import (
    as_coefficient,
    exact,
    is_negative,
    is_symbolic,
    log_abs,
    plus,
    public,
)
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError, NotADistributionError, brief
from mlrpoly.positivity.results import OUT_OF_TIME, Optimum, Positivity

_ROUNDING_ALLOWANCE = Fraction(1, 2**44)


def verdict(
    terms: Form, timeout: float | None, tolerance: Any, *, shortcuts: bool, loaded: bool = False
) -> Positivity:
    """Decide whether the terms are ever below `-tolerance`. A timeout gives "unknown".

    Without `shortcuts`, numeric terms go straight to the SAT solver. `loaded` says that the terms
    come from a saved distribution, so that they may well be a model times an event.
    """
    check_amount("tolerance", tolerance)
    deadline, allowed = Deadline(timeout), Fraction(as_coefficient(tolerance))
    if terms.is_symbolic():
        from mlrpoly.positivity.symbols import symbolic

        try:
            return deadline.enforce(partial(symbolic.check, terms, deadline, allowed))
        except OutOfTime:
            return Positivity("unknown", reason=OUT_OF_TIME)
    if shortcuts and not terms.has_negative():
        return Positivity("nonnegative", "signs")
    from mlrpoly.positivity import checker

    return checker.check(terms, deadline, allowed, shortcuts=shortcuts, conditioned=loaded)


def refusal(found: Positivity, advice: str = "") -> NotADistributionError:
    """Return the error that reports a negative verdict and its witness."""
    size = math.inf if is_symbolic(found.value) else log_abs(found.value)
    value = f"{float(found.value):.3g}" if abs(size) < 700 else brief(found.value)
    return NotADistributionError(
        f"The polynomial is negative: it is {value} at {brief(found.witness, 300)}.{advice}",
        found.witness,
    )


def prove(terms: Form, tolerance: Any, timeout: float | None, *, loaded: bool = False) -> None:
    """Raise an error unless the terms are proved nonnegative within the tolerance."""
    found = verdict(terms, timeout, tolerance, shortcuts=True, loaded=loaded)
    if found.status == "negative":
        advice = ""
        if loaded or terms.has_floats():
            advice = " If that is only rounding, allow for it with tolerance=, or use Fractions."
        raise refusal(found, advice)
    if found.status == "unknown":
        undecided = terms.is_symbolic() and found.reason != OUT_OF_TIME
        error = NotADistributionError if undecided else LimitError
        raise error(
            f"Positivity was not proven. {found.reason} If you know that the polynomial is "
            "nonnegative, skip the proof with check=False."
        )


def confirm_distribution(
    terms: Form, *, check: bool, tolerance: Any, timeout: float | None
) -> None:
    """Check a file's claim that the terms sum to 1 and, with `check`, are nonnegative."""
    deadline = Deadline(timeout)
    try:
        if terms.is_symbolic():
            deadline.enforce(partial(_confirm_total, terms))
        else:
            _confirm_total(terms)
    except OutOfTime:
        raise LimitError(f"The total was not confirmed. {OUT_OF_TIME}") from None
    if check:
        prove(_with_room_for_rounding(terms), tolerance, deadline.remaining(), loaded=True)


def _confirm_total(terms: Form) -> None:
    """Raise unless the total is within 1e-9 of 1. A formula is tested at one arbitrary point."""
    excess = simplified(plus(terms.total(), -1))
    if is_symbolic(excess):  # floats beside symbols leave their rounding in a formula
        point = {s: 0.3 + n / 7 for n, s in enumerate(sorted(excess.free_symbols, key=str))}
        value = excess.evalf(subs=point)
        excess = abs(complex(value)) if value.is_number and value.is_finite else excess
    if is_symbolic(excess) or log_abs(excess) > math.log(1e-9):
        raise NotADistributionError(
            f"The file claims a distribution, but its total is off 1 by {brief(public(excess))}. "
            "Save it again from its source."
        )


def _with_room_for_rounding(terms: Form) -> Form:
    """Return the terms with their negative float coefficients a few roundings nearer to 0.

    Version 0.1.0 left floats of both signs where it conditioned on soft evidence, and their
    rounding can leave an impossible assignment just below 0. Queries give it probability 0.
    """
    if terms.is_symbolic() or not (terms.has_floats() and terms.has_negative()):
        return terms
    shrunk, unchanged = 1 - _ROUNDING_ALLOWANCE, Fraction(1)
    return terms.map(lambda c: exact(c) * (shrunk if is_negative(c) else unchanged))


def optimum(terms: Form, event: Form | None, timeout: float | None) -> Optimum:
    """Return the minimum of the terms, within the event if one is given."""
    from mlrpoly.positivity.checker import minimize, minimize_within

    deadline = Deadline(timeout)
    return minimize(terms, deadline) if event is None else minimize_within(terms, event, deadline)


def mode(terms: Form, event: Form | None, deadline: Deadline) -> dict[str, Label] | None:
    """Return the most probable assignment within an event, or None if that is impossible.

    Among ties it returns the first in lexicographic order. A search that runs out of time raises a
    `LimitError` that carries the best assignment found.
    """
    from mlrpoly.positivity.checker import most_probable
    from mlrpoly.positivity.ties import first_of_ties

    best, proven = most_probable(terms, event, deadline)
    if not proven:
        raise LimitError(
            "The mode was not proven in time. The error's `best` is the most probable "
            "assignment found; or raise timeout, or lift it with timeout=None.",
            best,
        )
    return best and first_of_ties(terms, event, best, deadline)
