"""Positivity where coefficients hold symbols, as far as their bounds and assumptions reach.

`check` tries four steps in turn: the sign of each coefficient, the corners of the parameters' box,
a split into nonnegative parts, and the value at every assignment. None of them is complete, so the
verdict may be unknown.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import Any

import sympy
from sympy.core.assumptions import assumptions

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded
from mlrpoly.algebra.parameters import (
    holds_on_box,
    trial_points,
)
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import as_coefficient, is_symbolic
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError, brief
from mlrpoly.positivity import checker
from mlrpoly.positivity.results import Positivity
from mlrpoly.positivity.symbols.corners import at_corners, with_point

_MOST_EVALUATED_ASSIGNMENTS = 4096  # each is a formula whose sign SymPy must decide
_MOST_SPLIT_MONOMIALS = 4096  # each has a coefficient that SymPy must expand
_REWRITES = (sympy.sympify, sympy.factor, sympy.expand)


def check(terms: Form, deadline: Deadline, tolerance: Fraction) -> Positivity:
    """Decide whether symbolic terms are ever below `-tolerance`.

    "Nonnegative" holds for every value of the symbols that their bounds and assumptions allow.
    "Negative" comes with values for the parameters. An unknown verdict names a formula whose sign
    stayed open.
    """
    plain, originals = _without_floats(terms.exact())
    unproven: Any = None
    with suppress(OutOfTime):
        numbers = dict.fromkeys(plain.numbers())
        unproven = next((n for n in numbers if not _is_nonnegative(n, deadline)), None)
        if unproven is None:
            return Positivity("nonnegative", "assumptions")
        if (found := at_corners(plain, deadline, tolerance)) is not None:
            return found
        with suppress(LimitError):
            if _by_parts(plain, deadline):
                return Positivity("nonnegative", "assumptions")
        used = plain.used()
        if plain.scope.volume(used) <= _MOST_EVALUATED_ASSIGNMENTS:
            unproven = None
            for states in product(*(range(plain.scope.sizes[position]) for position in used)):
                witness, value = checker.evaluated(plain, dict(zip(used, states, strict=True)))
                if _is_nonnegative(value + tolerance, deadline):
                    continue
                value = sympy.S(value).xreplace(originals)
                if (point := _negative_point(value + tolerance)) is not None:
                    value = simplified(as_coefficient(value.xreplace(point)))
                    return Positivity(
                        "negative", "assumptions", with_point(witness, point, terms), value
                    )
                unproven = value if unproven is None else unproven
            if unproven is None:
                return Positivity("nonnegative", "assumptions")
    deadline.check()
    shown = "a coefficient" if unproven is None else brief(sympy.S(unproven).xreplace(originals))
    return Positivity(
        "unknown",
        reason=f"The sign of {shown} cannot be decided; give its symbols bounds, with "
        "mp.parameter; assumptions, as in Symbol('t', positive=True); or values, with substitute.",
    )


def _negative_point(value: Any) -> dict[Any, Any] | None:
    """Return values of the parameters that make a formula surely negative, or None."""
    for point in trial_points(value):
        there = value.xreplace(point)
        if not there.has(sympy.Float) and any(r(there).is_negative for r in _REWRITES):
            return point
    return None


def _without_floats(terms: Form) -> tuple[Form, dict[Any, Any]]:
    """Replace each power or function that holds a float by a new symbol.

    It returns the new terms, and a mapping from each new symbol to what it stands for. SymPy would
    round where it joins two of them, as in exp(0.1·t)·exp(0.2·t).
    """
    symbols = {
        part: sympy.Dummy(**assumptions(part))
        for number in filter(is_symbolic, terms.numbers())
        for part in number.atoms(sympy.Pow, sympy.Function)
        if part.has(sympy.Float) and not (part.is_Pow and part.exp.is_Integer)
    }
    if symbols:
        terms = terms.map_numbers(lambda n: n.xreplace(symbols) if is_symbolic(n) else n)
    return terms, {symbol: part for part, symbol in symbols.items()}


def _is_nonnegative(value: Any, deadline: Deadline) -> bool:
    """Return True if a value is proved nonnegative, and False if it is negative or in doubt."""
    deadline.check()
    if not is_symbolic(value):
        return bool(value >= 0)
    return holds_on_box(value) or any(rewrite(value).is_nonnegative for rewrite in _REWRITES)


def _by_parts(terms: Form, deadline: Deadline) -> bool:
    """Try to prove the terms nonnegative by grouping them by their symbolic factors.

    That succeeds if each symbolic factor is nonnegative, and so is the numeric polynomial that it
    multiplies.
    """
    parts: dict[Any, dict[Any, Any]] = defaultdict(dict)
    for key, value in as_expanded(terms, _MOST_SPLIT_MONOMIALS, deadline).items():
        deadline.check()
        for expression, number in sympy.expand(value).as_coefficients_dict().items():
            parts[expression][key] = as_coefficient(number)
    return all(
        holds_on_box(expression)
        and checker.check(Monomials.of(terms.scope, part), deadline, Fraction(0)).status
        == "nonnegative"
        for expression, part in parts.items()
    )
