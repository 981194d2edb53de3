"""Positivity where coefficients hold symbols, as far as SymPy's assumptions reach."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import Any

import sympy
from sympy.core.assumptions import assumptions

from mlrpoly.algebra.coefficients import as_coefficient, is_symbolic, simplified
from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded
from mlrpoly.deadline import Deadline, OutOfTime
from mlrpoly.errors import LimitError, brief
from mlrpoly.positivity import checker
from mlrpoly.positivity.results import Positivity

_MOST_CELLS = 4096


def check(terms: Form, deadline: Deadline, tolerance: Fraction) -> Positivity:
    """A verdict holds for every value of the symbols that their assumptions allow."""
    terms, originals = _without_floats(terms.exact())
    doubt: Any = None
    with suppress(OutOfTime, LimitError):
        doubt = next((n for n in terms.numbers() if not _is_nonnegative(n, deadline)), None)
        if doubt is None or _by_parts(terms, deadline):
            return Positivity("nonnegative", "assumptions")
        used = terms.used()
        if terms.scope.volume(used) <= _MOST_CELLS:
            doubt = None
            for states in product(*(range(terms.scope.sizes[position]) for position in used)):
                witness, value = checker.evaluated(terms, dict(zip(used, states, strict=True)))
                sign = _is_nonnegative(value + tolerance, deadline)
                if sign is False:
                    value = as_coefficient(sympy.S(simplified(value)).xreplace(originals))
                    return Positivity("negative", "assumptions", witness, value)
                doubt = value if sign is None and doubt is None else doubt
            if doubt is None:
                return Positivity("nonnegative", "assumptions")
    shown = "a coefficient" if doubt is None else brief(sympy.S(doubt).xreplace(originals))
    return Positivity(
        "unknown",
        reason=f"The sign of {shown} cannot be "
        "decided; give its symbols assumptions, as in Symbol('t', positive=True), or values, with "
        "map_coefficients.",
    )


def _without_floats(terms: Form) -> tuple[Form, dict[Any, Any]]:
    """With a new symbol for each power or function that holds a float, and what each stands for.

    SymPy would round where it joins two of them, as in exp(0.1·t)·exp(0.2·t).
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


def _is_nonnegative(value: Any, deadline: Deadline) -> bool | None:
    """None where the assumptions leave it open."""
    deadline.check()
    for rewrite in (sympy.sympify, sympy.factor, sympy.expand):
        expression = rewrite(sympy.S.One * value)
        if expression.is_nonnegative or expression.is_negative:
            return bool(expression.is_nonnegative)
    return None


def _by_parts(terms: Form, deadline: Deadline) -> bool:
    """Whether the terms are Σ nonnegative expression · nonnegative numeric polynomial."""
    parts: dict[Any, dict[Any, Any]] = defaultdict(dict)
    for key, value in as_expanded(terms, _MOST_CELLS, deadline).monomials().items():
        deadline.check()
        for expression, number in sympy.expand(value).as_coefficients_dict().items():
            parts[expression][key] = as_coefficient(number)
    return all(
        expression.is_nonnegative
        and checker.check(Monomials(terms.scope, part), deadline, Fraction(0)).status
        == "nonnegative"
        for expression, part in parts.items()
    )
