"""Normalizes terms of any form, and writes them with no negative number.

The solvers are imported only where there is a minus sign, since they are slow to load.
"""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

from mlrpoly.algebra import sharing
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import is_model, simplify
from mlrpoly.algebra.logic import by_value
from mlrpoly.algebra.nested.gates import values
from mlrpoly.algebra.subcubes import nonnegative_monomials
from mlrpoly.base import limits
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import as_coefficient, is_negative, is_symbolic, rounded
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError, NotADistributionError, brief
from mlrpoly.positivity.verdicts import prove, refusal, verdict

_QUICK_CHECK = 2.0  # seconds spent looking for a witness before a rewrite is tried


def normalized(terms: Form, *, check: bool, tolerance: Any, timeout: float | None) -> Form:
    """Return the terms divided by their total. With `check`, first prove them nonnegative."""
    if terms.has_floats() and terms.has_negative() and not terms.is_symbolic():
        deadline = Deadline(timeout if check else None)
        with suppress(OutOfTime):
            # With no minus sign left, a model can stay in floats.
            if (plain := _by_shared_factors(terms, deadline)) is not None:
                terms = plain.map(rounded)
        timeout = timeout and deadline.remaining()
    if check:
        prove(terms, tolerance, timeout)
    if terms.may_cancel():  # rounding could undo the proof
        terms = terms.exact()
    total = simplified(terms.total())
    if not total or is_negative(total):
        raise NotADistributionError(
            f"The polynomial sums to {brief(total)}, so no multiple of it is a distribution. It "
            "must be above 0 somewhere."
        )
    return terms.divide(total)


def without_negatives(terms: Form, max_terms: int | None, timeout: float | None) -> Form:
    """Return the same function with no negative number, in at most `max_terms` terms.

    It raises a `NotADistributionError` if the function is negative somewhere, and a `LimitError` if
    the time runs out or the result is too large.
    """
    deadline, is_signed = Deadline(timeout), terms.may_cancel()
    if not is_signed and terms.has_floats() and len(terms) <= (max_terms or math.inf):
        return terms  # Merging terms would round them.
    task = partial(_rewritten, terms, max_terms, deadline)
    try:
        found = deadline.enforce(task) if is_signed else simplify(terms.exact())
    except OutOfTime:
        raise LimitError(
            "The rewrite ran out of time. Raise timeout, or lift it with timeout=None."
        ) from None
    if found is None or (max_terms is not None and len(found) > max_terms):
        raise LimitError(
            f"No form without negative coefficients was found within max_terms={max_terms}. Raise "
            "max_terms; but a distribution needs no such form, so normalize may be all you need."
        )
    return found


def _by_shared_factors(terms: Form, deadline: Deadline) -> Form | None:
    """Rewrite a model in its own form, if its negative terms share factors with positive ones."""
    if not is_model(terms):
        return None

    def rewrite(cofactor: Form) -> Form:
        if not (looked_up := by_value(cofactor)).may_cancel():
            return looked_up
        return without_negatives(cofactor, limits.REWRITE_TERMS, deadline.remaining())

    try:
        return sharing.with_cofactors_rewritten(terms, rewrite, deadline)
    except (NotADistributionError, LimitError):  # The other terms may make up for that cofactor.
        return None


def _rewritten(terms: Form, max_terms: int | None, deadline: Deadline) -> Form | None:
    """Take out shared factors, or else try monomials, and last of all a table of the values."""
    from mlrpoly.positivity.checker import negative_at
    from mlrpoly.positivity.rewriting import NegativeAt, TooLarge, rewrite

    if (made := _by_shared_factors(terms, deadline)) is not None:
        return made
    if terms.is_symbolic():
        prove(terms, 0, deadline.remaining())
        steps = 10 * (max_terms or math.inf) + 1000
        made = nonnegative_monomials(terms, steps, deadline)
        return made.map(
            lambda value: as_coefficient(value.factor()) if is_symbolic(value) else value
        )
    found = verdict(terms, min(_QUICK_CHECK, deadline.remaining()), 0, shortcuts=True)
    if found.status == "negative":
        raise refusal(found)
    try:
        return rewrite(terms, max_terms, deadline)
    except NegativeAt as error:
        raise refusal(negative_at(terms, error.codes, "rewrite", Fraction(0))) from None
    except TooLarge:
        if max_terms is not limits.REWRITE_TERMS:
            return None  # A limit of the caller's own asks for flat terms.
    if found.status == "unknown":
        prove(terms, 0, deadline.remaining())
    with suppress(LimitError):  # Gates work out the value, which is its own absolute value.
        return values.applied(abs, [terms.exact()])
    return None
