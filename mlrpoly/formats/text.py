"""Writing polynomials as text that `parser` reads back."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from mlrpoly.algebra.coefficients import (
    Coefficient,
    bit_size,
    is_negative,
    is_symbolic,
    log_abs,
    public,
)
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.labels import Label
from mlrpoly.algebra.semirings import Factor, Weights
from mlrpoly.algebra.variables import Variable, is_boolean

NAME = r"[^\W\d]\w*"
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
LITERAL_LABEL = re.compile(rf"[-+]?(?:{NUMBER}|inf)|True|False")
"""Between brackets, these spell a number or a truth value, so such text needs quotes."""

_PLAIN_TEXT = re.compile(r"[\w?<>][\w?<>./+-]*")


_GLANCE = {"expanded": (20, 12), "factored": (3, 4)}  # terms, and factors in each


class Writer:
    """Writes terms in full or, with `short`, only as much as a reader takes in at a glance.

    Subclasses change the notation by overriding the small methods.
    """

    times = "*"
    ellipsis = "..."

    def __init__(self, *, short: bool = False) -> None:
        self.short = short
        self._indicators: dict[tuple[str, int], str] = {}

    def polynomial(self, terms: Form) -> str:
        assert isinstance(terms, FlatSum)
        most, longest = by_form(_GLANCE, terms) if self.short else (None, None)
        variables, shown = terms.scope.variables, terms.ordered_terms(most)

        def texts(factors: tuple[Factor, ...]) -> list[str]:
            forms = [self._linear_form(variables[p], form) for p, form in factors[:longest]]
            return forms + [self.ellipsis] * (len(forms) < len(factors))

        text = self._sum([(value, texts(factors)) for value, factors in shown])
        return text if len(shown) == len(terms) else f"{text} + {self.omitted(len(terms))}"

    def _linear_form(self, variable: Variable, weights: Weights) -> str:
        if weights.count(0) == len(weights) - 1:  # a lone indicator's weight is in the coefficient
            if (key := (variable.name, weights.index(1))) not in self._indicators:
                self._indicators[key] = self.indicator(variable, key[1])
            return self._indicators[key]
        codes = [code for code, weight in enumerate(weights) if weight]
        shown = codes[:4] if self.short else codes
        text = self._sum([(weights[code], [self.indicator(variable, code)]) for code in shown])
        return self.group(text if shown == codes else f"{text} + {self.ellipsis}")

    def _sum(self, terms: list[tuple[Coefficient, list[str]]]) -> str:
        pieces: list[str] = []
        for value, factors in terms:
            symbolic = is_symbolic(value)
            negative = value.could_extract_minus_sign() if symbolic else is_negative(value)
            size = -value if negative else value
            if symbolic:
                text = self.expression(size)
                factors = [self.group(text) if size.is_Add else text, *factors]
            elif isinstance(size, float) or size != 1 or not factors:
                factors = [self._number(size), *factors]
            sign = (" - " if negative else " + ") if pieces else "-" * negative
            pieces.append(sign + self.times.join(factors))
        return "".join(pieces) or "0"

    def _number(self, value: Coefficient) -> str:
        if isinstance(value, float):
            return self.decimal(
                f"{value:.6g}" if self.short and len(repr(value)) > 8 else repr(value)
            )
        if self.short and bit_size(value) > 100:
            exponent, fraction = divmod(log_abs(value) / math.log(10), 1)
            return self.decimal(f"{10**fraction:.6g}e{int(exponent):+d}")
        ratio = Fraction(public(value))
        # Decimal prints integers of any length, where str stops at 4,300 digits.
        above, below = str(Decimal(ratio.numerator)), str(Decimal(ratio.denominator))
        return above if below == "1" else self.fraction(above, below)

    def indicator(self, variable: Variable, code: int) -> str:
        state = variable.states[code]
        if is_boolean(variable) and re.fullmatch(NAME, variable.name):
            return variable.name if state else f"~{variable.name}"
        return bracketed(variable, code)

    def decimal(self, digits: str) -> str:
        return digits

    def fraction(self, above: str, below: str) -> str:
        return f"{above}/{below}"

    def expression(self, value: Any) -> str:
        return str(value)

    def group(self, text: str) -> str:
        return f"({text})"

    def omitted(self, count: int) -> str:
        return f"... ({count:,} terms)"


def bracketed(variable: Variable, code: int) -> str:
    return f"[{_label(variable.name)}={_label(variable.states[code])}]"


def _label(label: Label) -> str:
    if not isinstance(label, str):
        return repr(label)
    if _PLAIN_TEXT.fullmatch(label) and not LITERAL_LABEL.fullmatch(label):
        return label
    return '"' + "".join(map(_escaped, label)) + '"'


def _escaped(character: str) -> str:
    """A character as it stands in a Python string between double quotes."""
    return '\\"' if character == '"' else repr(character)[1:-1]
