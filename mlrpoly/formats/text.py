"""Writing polynomials as text that `parser` reads back."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

from mlrpoly.algebra.flat.terms import Flat
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable, is_boolean
from mlrpoly.algebra.semirings import Factor
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    bit_size,
    is_negative,
    is_symbolic,
    log_abs,
    public,
)
from mlrpoly.networks.network import Network
from mlrpoly.networks.semiring import Weights
from mlrpoly.networks.tables import Gate, Table, child_of

NAME = r"[^\W\d]\w*"
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
LITERAL_LABEL = re.compile(rf"[-+]?(?:{NUMBER}|inf)|True|False")
"""Between brackets, these spell a number or a truth value, so such text needs quotes."""

_PLAIN_TEXT = re.compile(r"[\w?<>][\w?<>./+-]*")


_Pieces: TypeAlias = list[tuple[Coefficient, list[str]]]
"""Each coefficient, with the texts of its factors."""

_GLANCED_CELLS = 16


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
        write, *glance = by_form(_WRITERS, terms)
        shown = write(self, terms, *(glance if self.short else (None, None)))
        text = self._sum(shown)
        return text if len(shown) == len(terms) else f"{text} + {self.omitted(len(terms))}"

    def _flat_terms(self, terms: Flat, most: int | None, longest: int | None) -> _Pieces:
        return [(value, self._factors(terms, f, longest)) for value, f in terms.ordered_terms(most)]

    def _nested_terms(self, terms: Nested, most: int | None, longest: int | None) -> _Pieces:
        return [(value, self._network(terms, n, longest)) for value, n in terms.terms[:most]]

    def _factors(self, terms: Form, factors: tuple[Factor, ...], longest: int | None) -> list[str]:
        variables = terms.scope.variables
        texts = [
            self._linear_form(variables[position], form) for position, form in factors[:longest]
        ]
        return texts + [self.ellipsis] * (len(texts) < len(factors))

    def _network(self, terms: Form, network: Network, longest: int | None) -> list[str]:
        texts = [self._factor(terms, factor) for factor in network.factors[:longest]]
        texts += [self.ellipsis] * (len(texts) < len(network.factors))
        if not network.n_hidden:
            return texts
        hidden = [self.hidden(number + 1) for number in range(network.n_hidden)[:longest]]
        hidden += [self.ellipsis] * (len(hidden) < network.n_hidden)
        return [self.summed(hidden, self.times.join(texts))]

    def _factor(self, terms: Form, factor: Table | Gate) -> str:
        """Write a table, a conditional with its child first, or a gate with its output first."""
        child, variables = child_of(factor), terms.scope.variables
        table = Table(factor.inputs, factor.codes) if isinstance(factor, Gate) else factor
        brief = self.short and table.values.size > _GLANCED_CELLS
        others = [axis for axis in table.axes if axis != child]

        def name(axis: int) -> str:
            return self.hidden(-axis) if axis < 0 else self._axis(variables[axis], brief)

        def cells(values: Any) -> str:
            if isinstance(values, list):
                return self.braces(", ".join(map(cells, values)))
            return self._sum([(values, [])])

        in_order = table.spread([*others, *(axis for axis in table.axes if axis == child)])
        shown = self.ellipsis if brief else cells(in_order.tolist())
        given = list(map(name, others))
        if isinstance(factor, Gate):
            return self.gate(name(factor.output), factor.size, given, shown)
        return (
            self.table(given, shown)
            if child is None
            else self.conditional(name(child), given, shown)
        )

    def _axis(self, variable: Variable, brief: bool) -> str:
        """Write a table's axis: its name if its states are 0 and 1, or else its indicators."""
        if variable.states == (0, 1) and re.fullmatch(NAME, variable.name):
            return self.indicator(variable, 1)
        if brief:
            return self.name(variable)
        return self.group(
            ", ".join(self.indicator(variable, c) for c in range(len(variable.states)))
        )

    def _linear_form(self, variable: Variable, weights: Weights) -> str:
        if weights.count(0) == len(weights) - 1:  # a lone indicator's weight is in the coefficient
            if (key := (variable.name, weights.index(1))) not in self._indicators:
                self._indicators[key] = self.indicator(variable, key[1])
            return self._indicators[key]
        codes = [code for code, weight in enumerate(weights) if weight]
        shown = codes[:4] if self.short else codes
        text = self._sum([(weights[code], [self.indicator(variable, code)]) for code in shown])
        return self.group(text if shown == codes else f"{text} + {self.ellipsis}")

    def _sum(self, terms: _Pieces) -> str:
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

    def name(self, variable: Variable) -> str:
        return _label(variable.name)

    def hidden(self, number: int) -> str:
        return f"#{number}"

    def table(self, axes: list[str], cells: str) -> str:
        return f"table({', '.join(axes)}: {cells})"

    def conditional(self, child: str, given: list[str], cells: str) -> str:
        return f"table({child} |{' ' if given else ''}{', '.join(given)}: {cells})"

    def gate(self, output: str, size: int, inputs: list[str], cells: str) -> str:
        return f"gate({output} < {size} | {', '.join(inputs)}: {cells})"

    def braces(self, text: str) -> str:
        return f"{{{text}}}"

    def summed(self, hidden: list[str], text: str) -> str:
        return f"sum({', '.join(hidden)}: {text})"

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


# With the number of terms, and of parts in each, that a glance takes in.
_WRITERS = {
    "expanded": (Writer._flat_terms, 20, 12),
    "factored": (Writer._flat_terms, 3, 4),
    "nested": (Writer._nested_terms, 3, 4),
}


def bracketed(variable: Variable, code: int) -> str:
    return f"[{_label(variable.name)}={_label(variable.states[code])}]"


def _label(label: Label) -> str:
    if not isinstance(label, str):
        return repr(label)
    if _PLAIN_TEXT.fullmatch(label) and not LITERAL_LABEL.fullmatch(label):
        return label
    return '"' + "".join(map(_escaped, label)) + '"'


def _escaped(character: str) -> str:
    """Return a character as it stands in a Python string between double quotes."""
    return '\\"' if character == '"' else repr(character)[1:-1]
