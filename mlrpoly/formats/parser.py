"""Reading polynomials from text, without `eval`.

The operators and their precedence are Python's: `|`, `&`, `+ -`, `* / % //`, unary `+ - ~`, `**`.
The atoms are numbers, Boolean names, indicators `[name=state]`, parentheses, and nested terms:
`table(x, ([c=red], [c=blue]): {{1, 2}, {3, 4}})`, and `sum(#1: table(#1, x: ...)*table(...))`.
A conditional names its child first, as in `table(wet | rain: ...)`, with the child's axis last in
the cells. Within a sum, `gate(#1 < 3 | x, y: {{0, 1}, {1, 2}})` gives #1 one of three states for
each case. Events may be written as they print: `any_of(a, b)`, `all_of`, `xor`, `at_least(2, a, b,
c)`, `same(u, v)`, `all_different(u, v, w)` and, in parentheses, comparisons such as `(value(die) +
x >= 4)`. So may `maximum`, `minimum` and `abs`. A coefficient may hold declared symbols, their
powers, and elementary functions such as `exp(K)`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, find_code, is_boolean, unknown_state
from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import Coefficient, bit_size, rounded
from mlrpoly.errors import (
    DataError,
    LimitError,
    NotAnEventError,
    VariableError,
    brief,
    listing,
)
from mlrpoly.formats import functions
from mlrpoly.formats.text import LITERAL_LABEL, NAME, NUMBER
from mlrpoly.networks.tables import (
    Factor,
    Gate,
    Table,
    conditional_if_sound,
    factor_sizes,
    gates_are_in_order,
    table_of,
)

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_CALLS = (
    *("table", "gate", "sum", "any_of", "all_of", "xor", "at_least", "same", "all_different"),
    *("value", "maximum", "minimum", "abs", *functions.NAMES),
)
_TOKEN = re.compile(
    rf"""(?P<number>{NUMBER})|(?P<operator>\*\*|//|[=!<>]=|[-+*/%()~&|^·,:{{}}<>]
    |(?:{"|".join(_CALLS)})\()
    |(?P<name>{NAME})|(?P<hidden>\#[0-9]{{1,9}})
    |(?P<indicator>\[\s*+(?P<variable>{_QUOTED}|[^][="']++)\s*+=
                     \s*+(?P<state>{_QUOTED}|[^]["']++)\s*+\])
    |(?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|U0010[0-9a-f]{4}|.)", re.DOTALL)
_GATES = {"any_of(": logic.any_of, "all_of(": logic.all_of, "xor(": logic.parity}
_FUNCTIONS = [f"{name}(" for name in functions.NAMES]
_DIGITS = int(limits.COEFFICIENT_BITS * 0.30103)


Item = TypeVar("Item")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    variable: str = ""
    state: str = ""


def parse(
    text: str, variables: Iterable[Variable], symbols: Sequence[Any] = (), *, exact: bool
) -> Form:
    """Return the text's polynomial. A name that is not among these is a Boolean variable."""
    tokens = [
        _Token(m.lastgroup or "", m[0], m.start(), m["variable"] or m["name"], m["state"])
        for m in _TOKEN.finditer(text)
    ]
    if any(t.text == "." and text.startswith("...", t.start) for t in tokens):
        raise DataError(
            'The text was shortened, as its "..." shows. For the whole text of a polynomial p, '
            'use f"{p:full}".'
        )
    declared, by_name = Scope(variables), {str(symbol): symbol for symbol in symbols}
    for symbol in symbols:
        if str(symbol) in declared.positions or by_name[str(symbol)] != symbol:
            raise VariableError(f"{str(symbol)!r} is declared as two different things. Rename one.")
    tokens = [
        token._replace(kind="symbol", variable="") if token.text in by_name else token
        for token in tokens
    ]
    names = dict.fromkeys(_unquoted(token.variable) for token in tokens if token.variable)
    scope = declared.union(Variable(name) for name in names if name not in declared.positions)
    return _Parser([*tokens, _Token("end", "", len(text))], scope, declared, by_name, exact).whole()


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
    """A recursive descent parser, with one method for each level of precedence."""

    def __init__(
        self,
        tokens: list[_Token],
        scope: Scope,
        declared: Scope,
        symbols: dict[str, Any],
        exact: bool,
    ) -> None:
        self.tokens, self.scope, self.declared = tokens, scope, declared
        self.symbols, self.exact = symbols, exact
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
        """Read factors joined by `*`, `/`, `%` and `//`.

        A divisor for `/` must be a coefficient.
        """
        parts = [self._unary()]
        while operator := self._take("*", "·", "/", "%", "//"):
            start, part = self.place, self._unary()
            if operator in ("%", "//"):
                left = (
                    parts[0] if len(parts) == 1 else arithmetic.written_product(parts, self.scope)
                )
                try:
                    parts = [logic.function_of(operator, [left, part])]
                except ZeroDivisionError:
                    raise self._error("a divisor that is never 0", start) from None
            elif operator != "/":
                parts.append(part)
            elif divisor := part.as_number():
                parts[-1] = parts[-1].divide(divisor)
            else:
                raise self._error("a nonzero number or a declared symbol to divide by", start)
            _check_bits(parts[-1:])
        if len(parts) == 1:
            return parts[0]
        _check_bits(parts)
        return arithmetic.written_product(parts, self.scope)

    def _unary(self) -> Form:
        operators = []
        while operator := self._take("+", "-", "~"):
            operators.append(operator)
        first, terms = self.tokens[self.place], self._atom()
        if self._take("**"):
            terms = self._power(terms, first)
        for operator in reversed(operators):
            if operator == "-":
                terms = terms.negate()
            elif operator == "~":
                terms = logic.negation(self._event(terms, "~")).inside
        return terms

    def _power(self, base: Form, first: _Token) -> Form:
        """Read an exponent, and raise the base to it. `first` is the base's first token."""
        start = self.place
        exponent = self._nested(self._unary).as_number()
        is_whole = type(exponent) is int and exponent >= 0
        is_bare = first.kind == "name" and first.text not in self.declared.positions
        if is_bare and is_whole and exponent not in (0, 1):
            raise VariableError(
                f"{first.text!r} is raised to a power, so it may be meant as a number, but a name "
                "that is not declared is a Boolean. List it in variables=[...]: as "
                f"mp.parameter({first.text!r}) or a SymPy symbol, or by its name for a Boolean."
            )
        if is_whole:
            return arithmetic.power(base, cast(int, exponent))
        if exponent is None or (number := base.as_number()) is None:
            raise self._error(
                "a whole exponent of at least 0, unless the base is a declared symbol", start
            )
        return arithmetic.constant(functions.power(number, exponent), self.scope)

    def _coefficient(self) -> Coefficient:
        start = self.place
        if (number := self._nested(self._sum).as_number()) is None:
            raise self._error("a number, or a symbol that is listed in variables=[...]", start)
        return number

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

    def _expect(self, operator: str) -> None:
        if not self._take(operator):
            raise self._error(repr(operator))

    def _listed(self, item: Callable[[], Item], end: str) -> list[Item]:
        items = [item()]
        while self._take(","):
            items.append(item())
        self._expect(end)
        return items

    def _hidden(self) -> str:
        if (token := self.tokens[self.place]).kind != "hidden":
            raise self._error("a hidden variable, such as #1")
        self.place += 1
        return token.text

    def _summed(self) -> Form:
        start, names = self.place, dict.fromkeys(self._listed(self._hidden, ":"))
        hidden = {name: ~number for number, name in enumerate(names)}
        factors: list[Factor] = []
        while not factors or self._take("*", "·"):
            if self._take("gate("):
                factors.append(self._hidden_gate(hidden))
            else:
                self._expect("table(")
                factors.append(self._table(hidden))
        self._expect(")")
        shapes = {pair for factor in factors for pair in factor_sizes([factor]).items()}
        if sorted(axis for axis, _ in shapes if axis < 0) != sorted(hidden.values()):
            raise self._error("each hidden variable in a table, with one number of states", start)
        if not gates_are_in_order(factors):
            raise self._error("one gate for a variable, after the gates that it reads", start)
        return Nested.of_factors(self.scope, factors)

    def _hidden_gate(self, hidden: dict[str, int]) -> Gate:
        """Read the rest of `gate(#1 < 3 | x, y: cells)`."""
        start, (output, _) = self.place, self._axis(hidden)
        self._expect("<")
        size = self._coefficient()
        self._expect("|")
        inputs, codes = self._array(self._listed(partial(self._axis, hidden), ":"))
        cells = codes.ravel().tolist()
        is_size = type(size) is int and size <= limits.CELLS
        if output >= 0 or not is_size or not all(type(c) is int and 0 <= c < size for c in cells):
            raise self._error("a hidden variable, its number of states, and states of it", start)
        return Gate(inputs, codes.astype(np.int32), output, size)

    def _table(self, hidden: dict[str, int]) -> Table:
        """Read the rest of `table(x, y: cells)`, or of `table(child | parents: cells)`."""
        first = self._axis(hidden)
        if self._take("|"):
            given = [] if self._take(":") else self._listed(partial(self._axis, hidden), ":")
            return conditional_if_sound(self._array([*given, first]), first[0])
        if self._take(","):
            return self._array([first, *self._listed(partial(self._axis, hidden), ":")])
        self._expect(":")
        return self._array([first])

    def _array(self, axes: list[tuple[int, list[int]]]) -> Table:
        """Read cells up to the closing parenthesis, and put them in the states' own order."""
        start = self.place
        if len({axis for axis, _ in axes}) < len(axes) or len(axes) > 32:
            raise self._error("at most 32 axes, all different", start)
        shape, cells = self._cells(len(axes))
        if any(codes and len(codes) != size for (_, codes), size in zip(axes, shape, strict=True)):
            raise self._error("a cell for each state of each axis", start)
        self._expect(")")
        table = table_of([axis for axis, _ in axes], shape, cells)
        order = (
            np.argsort(codes) if codes else range(n)
            for (_, codes), n in zip(axes, shape, strict=True)
        )
        return table._replace(values=table.values[np.ix_(*order)])

    def _axis(self, hidden: dict[str, int]) -> tuple[int, list[int]]:
        """Read a table's axis. Return it and, unless it is hidden, its codes in the order
        written.
        """
        start = self.place
        if self.tokens[start].kind == "hidden":
            if (name := self._hidden()) not in hidden:
                raise self._error("a hidden variable that the sum names", start)
            return hidden[name], []
        if not self._take("("):
            position, code = self._indicator()
            pairs = [(position, 1 - code), (position, code)]
        else:
            pairs = self._listed(self._indicator, ")")
        position = pairs[0][0]
        if sorted(pairs) != [(position, code) for code in range(self.scope.sizes[position])]:
            raise self._error("a Boolean, or each indicator of one variable once", start)
        return position, [code for _, code in pairs]

    def _cells(self, depth: int) -> tuple[tuple[int, ...], list[Coefficient]]:
        start = self.place
        if not depth:
            return (), [self._coefficient()]
        self._expect("{")
        rows = self._listed(partial(self._cells, depth - 1), "}")
        if len({shape for shape, _ in rows}) > 1:
            raise self._error("rows of one length", start)
        return (len(rows), *rows[0][0]), [cell for _, cells in rows for cell in cells]

    def _indicator(self) -> tuple[int, int]:
        """Read `x`, `~x` or `[name=state]`, and return the variable's position and the code."""
        negated, token = self._take("~"), self.tokens[self.place]
        if token.kind != "name" and (negated or token.kind != "indicator"):
            raise self._error("a name or [name=state]")
        self.place += 1
        position = self.scope.positions[_unquoted(token.variable)]
        code = self._code(self.scope.variables[position], token.state)
        return position, 1 - code if negated else code

    def _variable(self, end: str) -> Variable:
        token = self.tokens[self.place]
        if token.kind != "name" or token.text not in self.declared.positions:
            raise self._error("a name that is declared in variables=[...]")
        self.place += 1
        self._expect(end)
        return self.scope.variables[self.scope.positions[token.text]]

    def _operand(self) -> Form | Variable:
        """Read an argument that is either the bare name of a variable, or a polynomial."""
        token = self.tokens[self.place]
        if token.kind == "name" and self.tokens[self.place + 1].text in (",", ")"):
            self.place += 1
            return self.scope.variables[self.scope.positions[token.text]]
        return self._nested(self._disjunction)

    def _gate(self, call: str) -> Form:
        start, parts = self.place, self._listed(partial(self._nested, self._disjunction), ")")
        count = None if call in _GATES else parts.pop(0).as_number()
        events = [self._event(part, call[:-1]) for part in parts]
        if call in _GATES:
            return _GATES[call](events).inside
        if type(count) is not int:
            raise self._error("a whole number", start)
        return logic.at_least(count, events).inside.moved(self.scope)

    def _atom(self) -> Form:
        """Read a number, a symbol, an indicator, a call, or an expression in parentheses."""
        if self._take("sum("):
            return self._summed()
        if self._take("table("):
            return Nested.of_factors(self.scope, [self._table({})])
        if call := self._take(*_GATES, "at_least("):
            return self._gate(call)
        if call := self._take(*_FUNCTIONS):
            arguments = self._listed(self._coefficient, ")")
            return arithmetic.constant(functions.call(call[:-1], arguments), self.scope)
        if call := self._take("maximum(", "minimum("):
            return logic.function_of(call[:-1], self._listed(self._operand, ")")).moved(self.scope)
        if self._take("abs("):
            operand = self._nested(self._disjunction)
            self._expect(")")
            return logic.function_of("abs", [operand])
        if self._take("all_different("):
            return logic.all_different(self._listed(self._operand, ")")).inside.moved(self.scope)
        if self._take("value("):
            return logic.value_of(self._variable(")")).moved(self.scope)
        if self._take("same("):
            return logic.same(self._variable(","), self._variable(")")).inside.moved(self.scope)
        if self._take("("):
            terms = self._nested(self._disjunction)
            if relation := self._take(*logic.RELATIONS):
                terms = logic.comparison(terms, relation, self._nested(self._disjunction)).inside
            if not self._take(")"):
                raise self._error("an operator or ')'")
            return terms
        token = self.tokens[self.place]
        if token.kind == "symbol":
            self.place += 1
            return arithmetic.constant(self.symbols[token.text], self.scope)
        if token.kind not in ("number", "name", "indicator"):
            raise self._error("a number, a name, [name=state] or '('")
        if token.kind == "number":
            self.place += 1
            return arithmetic.constant(_number(token.text, exact=self.exact), self.scope)
        position, code = self._indicator()
        return Monomials.of(self.scope, {(self.scope.offsets[position] + code,): 1})

    def _code(self, variable: Variable, state: str | None) -> int:
        """Return the code of a state as it is written. A bare name means the state 1.

        Text that spells a number or a truth value is tried as that first, and then as text.
        """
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


def _check_bits(factors: list[Form]) -> None:
    bits = sum(max(map(bit_size, part.numbers()), default=0) for part in factors)
    if bits > 2 * limits.COEFFICIENT_BITS:
        raise LimitError(
            f"A product in the text has a coefficient of more than {limits.COEFFICIENT_BITS:,} "
            "bits. Rescale it."
        )
