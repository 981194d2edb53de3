"""Positivity over a box of parameters, by its corners."""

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
from mlrpoly.algebra.numbers.coefficients import as_coefficient, is_symbolic
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.algebra.parameters import (
    MOST_CORNERS,
    holds_on_box,
    parameters_in,
    symbols_of,
    with_values,
)
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.algebra.semirings import Semiring
from mlrpoly.base.deadline import Deadline
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.positivity import checker
from mlrpoly.positivity.results import Positivity

_MOST_CELLS = 4096
_FEW_PARAMETERS = 3


def with_point(witness: dict[str, Any], point: dict[Any, Any], terms: Form) -> dict[Any, Any]:
    """With a value for every parameter."""
    held = parameters_in(symbols_of(terms))
    return witness | {t: as_coefficient(point.get(t, (t.low + t.high) / 2)) for t in held}


class Degrees(Semiring[dict[Any, float]]):
    """At most the degree in each symbol; infinite where the terms are no polynomial in it."""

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
    """Terms that are multilinear in their parameters are least at a corner of the box."""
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
        try:
            there = with_values(scaled, point := dict(zip(held, corner, strict=True)))
        except ArgumentError:  # a pole
            return None
        if (
            there.is_symbolic()
            or (found := checker.check(there, deadline, tolerance)).status == "unknown"
        ):
            return None
        if found.witness is not None:
            return _refuted(terms, found.witness, point)
    return Positivity("nonnegative", "corners") if multilinear else None


def _without_denominators(terms: Form) -> Form:
    """Times the total that `normalize` divided by, if that is sure to be nonnegative."""
    below = {sympy.fraction(sympy.factor(n))[1] for n in set(terms.numbers()) if is_symbolic(n)}
    common = sympy.lcm_list([part for part in below if part.free_symbols] or [1])
    if common == 1 or not holds_on_box(common):
        return terms
    return terms.scale(common).map_numbers(simplified)


def _refuted(terms: Form, witness: dict[str, Any], point: dict[Any, Any]) -> Positivity | None:
    try:
        labels, value = checker.evaluated(with_values(terms, point), terms.scope.coded(witness))
    except ArgumentError:  # the corner is a pole
        return None
    return Positivity("negative", "corners", with_point(labels, point, terms), value)


def _corners_as_variables(
    terms: Form, scaled: Form, held: list[Any], deadline: Deadline, tolerance: Fraction
) -> Positivity | None:
    """Each parameter becomes a Boolean that chooses its end, so the solvers search the corners."""
    monomials = as_expanded(scaled, _MOST_CELLS, deadline)
    prefix = "#" * (1 + max(map(len, terms.scope.positions), default=0))
    scope = terms.scope.union(Variable(f"{prefix}{number}") for number in range(len(held)))
    literals = {t: scope.offsets[p] + 1 for p, t in enumerate(held, len(terms.scope))}
    ends = {t: t.low + (t.high - t.low) * t for t in held}
    pairs = []
    for key, value in monomials.monomials().items():
        deadline.check()
        for factors, number in (
            sympy.S(value).xreplace(ends).expand().as_coefficients_dict().items()
        ):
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
