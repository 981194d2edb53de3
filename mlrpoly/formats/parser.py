"""Reading polynomials from text, without `eval`.

The operators and their precedence are Python's: `|`, `&`, `+ -`, `* /`, unary `+ - ~`, `**`.
The atoms are numbers, Boolean names, indicators `[name=state]`, and parentheses.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from mlrpoly import limits
from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.coefficients import Coefficient, bit_size, rounded
from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.labels import Label
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable, find_code, is_boolean, unknown_state
from mlrpoly.errors import (
    DataError,
    LimitError,
    NotAnEventError,
    VariableError,
    brief,
    listing,
    warn,
)
from mlrpoly.formats.text import LITERAL_LABEL, NAME, NUMBER

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_TOKEN = re.compile(
    rf"""(?P<number>{NUMBER})|(?P<name>{NAME})|(?P<operator>\*\*|[-+*/()~&|^·])
    |(?P<indicator>\[\s*+(?P<variable>{_QUOTED}|[^][="']++)\s*+=
                     \s*+(?P<state>{_QUOTED}|[^]["']++)\s*+\])
    |(?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|U0010[0-9a-f]{4}|.)", re.DOTALL)
_DIGITS = int(limits.COEFFICIENT_BITS * 0.30103)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    variable: str = ""
    state: str = ""


def parse(text: str, variables: Iterable[Variable], *, exact: bool) -> Form:
    tokens = [
        _Token(m.lastgroup or "", m[0], m.start(), m["variable"] or m["name"], m["state"])
        for m in _TOKEN.finditer(text)
    ]
    declared = Scope(variables)
    names = dict.fromkeys(_unquoted(token.variable) for token in tokens if token.variable)
    scope = declared.union(Variable(name) for name in names if name not in declared.positions)
    return _Parser([*tokens, _Token("end", "", len(text))], scope, declared, exact).whole()


def warn_of_power(name: str) -> None:
    warn(
        f"{name!r} is not declared, so it is read as a Boolean, and its power is {name} itself. If "
        "it is a parameter, use mp.from_sympy with variables=[...] that leave it out; if it is a "
        "Boolean, list it in variables=[...]."
    )


def _unquoted(text: str) -> str:
    if text[0] not in "\"'":
        return text.strip()

    def character(match: re.Match[str]) -> str:
        code = match[1]
        simple = {"n": "\n", "r": "\r", "t": "\t"}
        return chr(int(code[1:], 16)) if len(code) > 1 else simple.get(code, code)

    return _ESCAPE.sub(character, text[1:-1])


def _number(text: str, *, exact: bool) -> Coefficient:
    digits, _, exponent = text.lower().partition("e")
    if len(exponent) > 9 or len(digits) + abs(int(exponent or 0)) > _DIGITS:
        raise LimitError(f"The number {brief(text)} has more than {_DIGITS:,} digits. Rescale it.")
    if text.isdigit():
        return int(Decimal(text))
    if not exact and 0 < float(text) < float("inf"):
        return float(text)
    value = Fraction(Decimal(text))
    return value if exact else rounded(value)


class _Parser:
    """Recursive descent, with one method per level of precedence."""

    def __init__(self, tokens: list[_Token], scope: Scope, declared: Scope, exact: bool) -> None:
        self.tokens, self.scope, self.declared, self.exact = tokens, scope, declared, exact
        self.place = self.depth = 0

    def whole(self) -> Form:
        terms = self._disjunction()
        if self.tokens[self.place].kind != "end":
            raise self._error("an operator (a product needs *, and a power **)")
        return terms

    def _take(self, *operators: str) -> str | None:
        token = self.tokens[self.place]
        if token.kind != "operator" or token.text not in operators:
            return None
        self.place += 1
        return token.text

    def _error(self, expected: str, place: int | None = None) -> DataError:
        token = self.tokens[self.place if place is None else place]
        found = "the end of the text" if token.kind == "end" else brief(token.text)
        return DataError(f"At character {token.start + 1}: expected {expected}, found {found}.")

    def _event(self, terms: Form, operator: str) -> logic.Event:
        if (event := logic.as_event(terms)) is None:
            raise NotAnEventError(
                f"Before character {self.tokens[self.place].start + 1}: an operand of {operator} "
                "takes values other than 0 and 1. Use + and * for arithmetic."
            )
        return event

    def _disjunction(self) -> Form:
        return self._connective("|", self._conjunction, logic.disjunction)

    def _conjunction(self) -> Form:
        return self._connective("&", self._sum, logic.conjunction)

    def _connective(
        self,
        operator: str,
        operand: Callable[[], Form],
        join: Callable[[logic.Event, logic.Event], logic.Event],
    ) -> Form:
        parts = [operand()]
        while self._take(operator):
            parts.append(operand())
        if len(parts) == 1:
            return parts[0]
        return reduce(join, [self._event(part, operator) for part in parts]).inside

    def _sum(self) -> Form:
        parts = [self._product()]
        count = len(parts[0])
        while sign := self._take("+", "-"):
            parts.append(self._product() if sign == "+" else self._product().negate())
            count += len(parts[-1])
            if count > 2 * limits.TERMS:  # merge before judging the size
                parts = [arithmetic.sum_of(parts, self.scope)]
                count = len(parts[0])
                limits.check_product(count, parts[0].size(), limits.TERMS)
        return parts[0] if len(parts) == 1 else arithmetic.sum_of(parts, self.scope)

    def _product(self) -> Form:
        parts = [self._unary()]
        while operator := self._take("*", "·", "/"):
            start, part = self.place, self._unary()
            if operator != "/":
                parts.append(part)
            elif divisor := part.as_number():
                parts[-1] = parts[-1].divide(divisor)
            else:
                raise self._error("a nonzero number to divide by", start)
            _check_bits(parts[-1:])
        if len(parts) == 1:
            return parts[0]
        _check_bits(parts)
        if any(_is_linear_form(part) for part in parts):
            return arithmetic.factored_product(parts, self.scope)
        return reduce(arithmetic.multiply, parts)

    def _unary(self) -> Form:
        operators = []
        while operator := self._take("+", "-", "~"):
            operators.append(operator)
        base, terms = self.tokens[self.place], self._atom()
        if self._take("**"):
            start = self.place
            value = self._nested(self._unary).as_number()
            if type(value) is not int or value < 0:
                raise self._error("a whole exponent of at least 0", start)
            if base.kind == "name" and base.text not in self.declared.positions:
                warn_of_power(base.text)
            terms = arithmetic.power(terms, value)
        for operator in reversed(operators):
            if operator == "-":
                terms = terms.negate()
            elif operator == "~":
                terms = logic.negation(self._event(terms, "~")).inside
        return terms

    def _nested(self, inner: Callable[[], Form]) -> Form:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise LimitError(
                f"The text nests more than {limits.NESTING} levels deep. Parse its parts "
                "separately, and combine them with operators."
            )
        terms = inner()
        self.depth -= 1
        return terms

    def _atom(self) -> Form:
        if self._take("("):
            terms = self._nested(self._disjunction)
            if not self._take(")"):
                raise self._error("an operator or ')'")
            return terms
        token = self.tokens[self.place]
        if token.kind not in ("number", "name", "indicator"):
            raise self._error("a number, a name, [name=state] or '('")
        self.place += 1
        if token.kind == "number":
            return arithmetic.constant(_number(token.text, exact=self.exact), self.scope)
        position = self.scope.positions[_unquoted(token.variable)]
        code = self._code(self.scope.variables[position], token.state)
        return Monomials(self.scope, {(self.scope.offsets[position] + code,): 1})

    def _code(self, variable: Variable, state: str | None) -> int:
        if state is None and not is_boolean(variable):
            raise VariableError(
                f"{variable.name!r} has the states {listing(variable.states)}, so it cannot stand "
                f"alone. Write [{variable.name}={variable.states[0]}]."
            )
        readings: list[Label] = [1] if state is None else [_unquoted(state)]
        if state is not None and LITERAL_LABEL.fullmatch(bare := state.strip()):
            readings.insert(0, _literal_label(bare))
        for reading in readings:
            if (code := find_code(variable, reading)) is not None:
                return code
        known = variable.name in self.declared.positions
        advice = "" if known else " A name is Boolean unless it is declared in variables=[...]."
        raise unknown_state(variable, readings[0], advice)


def _literal_label(text: str) -> Label:
    if text in ("True", "False"):
        return text == "True"
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 4000 else float(text)


def _is_linear_form(terms: Form) -> bool:
    """Whether this is a weighted sum of one variable's indicators, which stays one factor."""
    return len(terms) > 1 and len(terms.used()) == 1 and all(t.degree() for t in terms.split())


def _check_bits(factors: list[Form]) -> None:
    bits = sum(max(map(bit_size, part.numbers()), default=0) for part in factors)
    if bits > 2 * limits.COEFFICIENT_BITS:
        raise LimitError(
            f"A product in the text has a coefficient of more than {limits.COEFFICIENT_BITS:,} "
            "bits. Rescale it."
        )
