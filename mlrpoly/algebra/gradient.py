"""The gradient of the multilinear extension, with all its digits.

The derivative by a Boolean is the mean given 1 less the mean given 0. For a part of a fault tree
that rarely matters, those two means agree in every digit that a float has. So where they cancel,
the pass is done again in decimal floating point, with more digits each time. No number of digits
settles a derivative that is exactly 0, so those are told by a pass modulo a prime.
"""

from __future__ import annotations

import decimal
from fractions import Fraction
from typing import Any

from mlrpoly.algebra.analysis import as_answer
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested import totals
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.variables import code_of, is_boolean
from mlrpoly.algebra.semirings import Absent, Contraction
from mlrpoly.base.numbers.coefficients import Coefficient, exact, is_symbolic, plus, public
from mlrpoly.base.numbers.residues import prime, residue
from mlrpoly.networks.number_kinds import Arithmetic, Decimals, Residues

_FLOAT_DIGITS = 16
_KEPT_DIGITS = 12  # a difference is accepted if so many of its digits are left
_FIRST_DIGITS = 57  # three machine words of Python's decimal numbers


def gradient(terms: Form, weights: Contraction, floats: bool) -> list[Any]:
    """Return for each position the derivative of the extension, where `floats` rounds them.

    A Boolean has one number: its derivative by the probability of 1, with that of 0 moving in step.
    Any other variable has `{state: derivative}`, which is the mean given each state.
    """
    floats |= terms.has_floats()
    if terms.has_negative() or not isinstance(terms, Nested):  # flat terms may be added up first
        terms = terms.exact()
    nested = as_nested(terms)
    exact_weights = {p: {c: exact(w) for c, w in (row or {}).items()} for p, row in weights.items()}
    is_exact = terms.has_negative() or not floats
    means = nested.gradient(exact_weights if is_exact else weights)

    ones = {p: code_of(v, 1) for p, v in enumerate(terms.scope) if is_boolean(v)}
    slopes = {p: plus(means[p][one], -means[p][1 - one]) for p, one in ones.items()}
    if not is_exact and not any(is_symbolic(mean) for row in means for mean in row):
        cancelled = {p for p in ones.keys() & terms.used() if _cancels(means[p], _FLOAT_DIGITS)}
        for position, rise in _precise_rises(nested, exact_weights, cancelled).items():
            slopes[position] = rise if ones[position] else -rise

    def shown(value: Coefficient) -> Coefficient:
        return public(as_answer(value, floats))

    return [
        shown(slopes[p]) if p in slopes else dict(zip(v.states, map(shown, means[p]), strict=True))
        for p, v in enumerate(terms.scope)
    ]


def _cancels(means: list[Coefficient], digits: int) -> bool:
    """Return whether two nonnegative numbers of so many digits differ in too few of them."""
    first, second = map(exact, means)
    return bool(abs(second - first) * 10 ** (digits - _KEPT_DIGITS) < max(first, second))


def _precise_rises(terms: Nested, weights: Contraction, positions: set[int]) -> dict[int, Fraction]:
    """Return for each of these Booleans the mean given code 1, less that given code 0."""
    found, waiting, digits = dict[int, Fraction](), positions, _FIRST_DIGITS
    while waiting:
        context = decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
        with decimal.localcontext(context):
            means = _means(terms, weights, waiting, Decimals())
        found |= {position: high - low for position, (low, high) in means.items()}
        # A long pass rounds many times, which costs up to as many digits as a float has.
        waiting = {p for p in waiting if _cancels(means[p], digits - _FLOAT_DIGITS)}
        if waiting and digits == _FIRST_DIGITS:
            images = _means(terms, weights, waiting, Residues())
            zeros = {p for p, (low, high) in images.items() if not residue(high - low) % prime()}
            found |= dict.fromkeys(zeros, Fraction(0))
            waiting -= zeros
        digits *= 4
    return found


def _means(
    terms: Nested, weights: Contraction, positions: set[int], kind: Arithmetic
) -> dict[int, list[Coefficient]]:
    """Return the means given each state of some Booleans, less the terms that lack the Boolean."""
    absent = Absent(terms.scope, weights)
    means: dict[int, list[Coefficient]] = {position: [0, 0] for position in positions}
    for value, network in terms.terms:
        if held := positions.intersection(network.visible):
            scale = exact(value) * absent.factor(network.visible)
            rows = totals.gradient_in(kind, network, terms.scope, weights)
            for position in held:
                for code, cell in enumerate(rows[position]):
                    means[position][code] += scale * cell
    return means
