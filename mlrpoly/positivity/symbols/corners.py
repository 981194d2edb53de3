"""Positivity over a box of parameters, by its corners.

A function that is linear in each parameter takes its minimum at a corner of the box, so the numeric
checker can decide it there. A negative corner refutes any function, linear or not.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from itertools import product
from operator import add
from typing import Any

import sympy

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded
from mlrpoly.algebra.parameters import (
    MOST_CORNERS,
    holds_on_box,
    parameters_in,
    symbols_of,
    with_values,
)
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import as_coefficient, is_symbolic
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.networks.semiring import Semiring
from mlrpoly.positivity import checker
from mlrpoly.positivity.results import Positivity

_MOST_CORNER_MONOMIALS = 4096  # the limit on the expansion in `_corners_as_variables`
_FEW_PARAMETERS = 3  # up to this many, each corner is checked on its own


def with_point(witness: dict[str, Any], point: dict[Any, Any], terms: Form) -> dict[Any, Any]:
    """Return the witness with a value for every parameter: the point's, or else its middle."""
    held = parameters_in(symbols_of(terms))
    return witness | {t: as_coefficient(point.get(t, (t.low + t.high) / 2)) for t in held}


class Degrees(Semiring[dict[Any, float]]):
    """Bounds the degree in each symbol. It is infinite if the terms are no polynomial in it."""

    def number(self, value: Any) -> dict[Any, float]:
        symbols = value.free_symbols if is_symbolic(value) else ()
        return {
            s: int(sympy.degree(value, s)) if value.is_polynomial(s) else math.inf for s in symbols
        }

    def indicator(self, position: int, code: int) -> dict[Any, float]:
        return {}

    def product(self, values: Iterable[dict[Any, float]]) -> dict[Any, float]:
        return _merged(values, add)

    def sum(self, values: Iterable[dict[Any, float]]) -> dict[Any, float]:
        return _merged(values, max)


def _merged(values: Iterable[dict[Any, float]], join: Any) -> dict[Any, float]:
    found: dict[Any, float] = {}
    for degrees in values:
        found |= {symbol: join(found.get(symbol, 0), degree) for symbol, degree in degrees.items()}
    return found


def at_corners(terms: Form, deadline: Deadline, tolerance: Fraction) -> Positivity | None:
    """Return the verdict that the corners of the parameters' box give, or None if they give none.

    There is none if some symbol is not a bounded parameter, if the corners are too many, or if they
    are all nonnegative but the terms are not multilinear in the parameters.
    """
    symbols = symbols_of(terms)
    held = parameters_in(symbols)
    if len(held) < len(symbols) or not held:
        return None
    scaled = terms if tolerance else _without_denominators(terms)
    multilinear = max(scaled.fold(Degrees()).values(), default=0) <= 1
    if multilinear and len(held) > _FEW_PARAMETERS:
        with suppress(LimitError):
            return _corners_as_variables(terms, scaled, held, deadline, tolerance)
    if len(held) > MOST_CORNERS:
        return None
    for corner in product(*((t.low, t.high) for t in held)):
        point = dict(zip(held, corner, strict=True))
        try:
            there = with_values(scaled, point)
        except ArgumentError:  # a pole
            return None
        if there.is_symbolic():
            return None
        found = checker.check(there, deadline, tolerance)
        if found.status == "unknown":
            return None
        if found.witness is not None:
            return _refuted(terms, found.witness, point)
    return Positivity("nonnegative", "corners") if multilinear else None


def _without_denominators(terms: Form) -> Form:
    """Multiply the terms by their common denominator, if that is surely nonnegative.

    This undoes the division in `normalize`, which often makes the terms multilinear again.
    """
    below = {sympy.fraction(sympy.factor(n))[1] for n in set(terms.numbers()) if is_symbolic(n)}
    common = sympy.lcm_list([part for part in below if part.free_symbols] or [1])
    if common == 1 or not holds_on_box(common):
        return terms
    return terms.scale(common).map_numbers(simplified)


def _refuted(terms: Form, witness: dict[str, Any], point: dict[Any, Any]) -> Positivity | None:
    """Return the negative verdict at a witness and a corner, or None if the corner is a pole."""
    try:
        labels, value = checker.evaluated(with_values(terms, point), terms.scope.coded(witness))
    except ArgumentError:  # the corner is a pole
        return None
    return Positivity("negative", "corners", with_point(labels, point, terms), value)


def _corners_as_variables(
    terms: Form, scaled: Form, held: list[Any], deadline: Deadline, tolerance: Fraction
) -> Positivity | None:
    """Check all corners in one search, in which a Boolean variable chooses each parameter's end.

    `scaled` is the terms without their denominators, and must be multilinear in the parameters
    `held`. The result is None if the search cannot decide.
    """
    monomials = as_expanded(scaled, _MOST_CORNER_MONOMIALS, deadline)
    scope = terms.scope.union(map(Variable, terms.scope.unused_names(len(held))))
    literals = {t: scope.offsets[p] + 1 for p, t in enumerate(held, len(terms.scope))}
    ends = {t: t.low + (t.high - t.low) * t for t in held}
    pairs = []
    for key, value in monomials.items():
        deadline.check()
        expanded = sympy.S(value).xreplace(ends).expand()
        for factors, number in expanded.as_coefficients_dict().items():
            if factors != 1 and set(sympy.Mul.make_args(factors)) - literals.keys():
                return None
            chosen = sorted(literals[t] for t in factors.free_symbols)
            pairs.append(((*key, *chosen), as_coefficient(number)))
    found = checker.check(Monomials.collect(scope, pairs), deadline, tolerance)
    if found.witness is None:
        return Positivity("nonnegative", "corners") if found.status == "nonnegative" else None
    bits = list(found.witness.values())[len(terms.scope) :]
    point = {t: t.high if bit else t.low for t, bit in zip(held, bits, strict=True)}
    return _refuted(terms, found.witness, point)
