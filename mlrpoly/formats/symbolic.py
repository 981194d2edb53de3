"""Polynomials as SymPy expressions, and back.

A Boolean variable is the symbol of its name. Any other indicator is a symbol named as it prints,
such as `[color=red]`. Symbols are made directly, so no name is ever read as code.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import sympy
from sympy.logic.boolalg import Boolean, BooleanAtom, Xnor

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import expanded_if_free
from mlrpoly.algebra.logic import Event
from mlrpoly.algebra.parameters import Parameter
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, is_boolean
from mlrpoly.base.numbers.coefficients import as_coefficient, public
from mlrpoly.errors import ArgumentError, LimitError, VariableError, brief
from mlrpoly.formats import parser
from mlrpoly.formats.text import bracketed
from mlrpoly.networks.semiring import Semiring

_READABLE = 256  # monomials up to which a product is multiplied out


def _symbol_names(scope: Scope) -> dict[int, str]:
    """Map each literal to its symbol's name. The state 0 of a Boolean has no symbol."""
    return {
        literal: variable.name if is_boolean(variable) else bracketed(variable, code)
        for position, variable in enumerate(scope)
        for code, literal in enumerate(scope.literals(position))
        if not is_boolean(variable) or variable.states[code]
    }


def as_expression(value: Any) -> Any:
    return sympy.sympify(public(value), strict=True)


def to_sympy(terms: Form) -> Any:
    scope, names = terms.scope, _symbol_names(terms.scope)
    parameters = {s.name for n in terms.numbers() for s in getattr(n, "free_symbols", ())}
    if clashes := [n for n, k in Counter([*names.values(), *parameters]).items() if k > 1]:
        raise VariableError(f"{clashes[0]!r} would name two different symbols. Rename a variable.")
    images = {literal: sympy.Symbol(name) for literal, name in names.items()}
    for literal, position in enumerate(scope.owners):
        if literal not in names:
            images[literal] = 1 - sympy.Symbol(scope.variables[position].name)
    return terms.fold(_Expressions(scope, images))


class _Expressions(Semiring[Any]):
    def __init__(self, scope: Scope, images: dict[int, Any]) -> None:
        self._offsets, self._images = scope.offsets, images

    number = staticmethod(as_expression)

    def indicator(self, position: int, code: int) -> Any:
        return self._images[self._offsets[position] + code]

    def product(self, values: Iterable[Any]) -> Any:
        return sympy.Mul(*values)

    def sum(self, values: Iterable[Any]) -> Any:
        return sympy.Add(*values)


def from_sympy(expression: Any, scope: Scope | None) -> Form:
    """Return the terms of an expression.

    A symbol outside the scope becomes part of a coefficient. Without a scope, every symbol but a
    `Parameter` is a Boolean variable.
    """
    expression = expression.as_expr() if isinstance(expression, sympy.Poly) else expression
    if not isinstance(expression, sympy.Expr | Boolean):
        return arithmetic.constant(as_coefficient(expression), scope or Scope())
    try:
        symbols = sorted(symbol.name for symbol in expression.free_symbols)
        if scope is None:
            scope = _implied_scope(expression)
        literals = {name: literal for literal, name in _symbol_names(scope).items()}
        for name in symbols:
            if name not in literals and (name in scope.positions or name.startswith("[")):
                # An indicator in another spelling, or a mistake that the parser can name.
                literals[name] = _indicator(name, scope)
        return _convert(expression, scope, literals)
    except RecursionError:
        raise LimitError("The expression is nested too deeply. Expand it first.") from None


def _implied_scope(expression: Any) -> Scope:
    """Return a Boolean for each symbol that is no parameter. Refuse one that looks otherwise."""
    free = sorted((s for s in expression.free_symbols if not isinstance(s, Parameter)), key=str)
    raised = {p.base for p in expression.atoms(sympy.Pow) if p.exp.is_Integer and p.exp > 1}
    for symbol in free:
        if symbol.name.startswith("[") and "=" in symbol.name:
            problem = "stands for a state of a variable whose other states are not known"
        elif symbol in raised:
            problem = "is raised to a power, so it may be meant as a number"
        elif symbol.is_zero is False or symbol.is_positive is False:
            problem = "has assumptions that rule out 0 or 1"
        else:
            continue
        raise VariableError(
            f"The symbol {symbol.name!r} {problem}. List the variables in variables=[...]; the "
            "symbols that are left out become part of the coefficients."
        )
    return Scope(Variable(symbol.name) for symbol in free)


def _indicator(name: str, scope: Scope) -> int:
    """Return the literal that a symbol's name spells."""
    terms = parser.parse(name, scope, exact=True)
    if len(terms.scope) > len(scope) or (len(terms), terms.degree()) != (1, 1):
        raise VariableError(f"The symbol {brief(name)} is no indicator of the declared variables.")
    [position] = terms.used()
    return scope.offsets[position] + list(map(bool, terms.linear_form(position))).index(True)


def _negated(gate: Callable[[list[Event]], Event]) -> Callable[[list[Event]], Event]:
    return lambda parts: logic.negation(gate(parts))


def _equivalent(parts: list[Event]) -> Event:
    return logic.any_of([logic.all_of(parts), logic.negation(logic.any_of(parts))])


def _choice(parts: list[Event]) -> Event:
    test, then, otherwise = parts
    cases = [test, then], [logic.negation(test), otherwise]
    return logic.any_of([logic.all_of(case) for case in cases])


_CONNECTIVES: dict[type, Callable[[list[Event]], Event]] = {
    sympy.And: logic.all_of,
    sympy.Or: logic.any_of,
    sympy.Xor: logic.parity,
    sympy.Not: _negated(logic.all_of),
    sympy.Nand: _negated(logic.all_of),
    sympy.Nor: _negated(logic.any_of),
    Xnor: _negated(logic.parity),
    sympy.Implies: lambda parts: logic.any_of([logic.negation(parts[0]), parts[1]]),
    sympy.Equivalent: _equivalent,
    sympy.ITE: _choice,
}


def _truth(expression: Any, scope: Scope, literals: dict[str, int]) -> Event:
    if isinstance(expression, BooleanAtom):
        return logic.known_event(arithmetic.constant(int(bool(expression)), scope))
    if expression.is_Relational:
        left, right = (_convert(side, scope, literals) for side in expression.args)
        return logic.comparison(left, expression.rel_op, right)
    if expression.is_Symbol and expression.name in literals:
        return logic.known_event(_convert(expression, scope, literals))
    if type(expression) not in _CONNECTIVES:
        raise ArgumentError(
            f"{brief(expression)} is not a formula of logic in the variables. Every symbol under "
            "And, Or and the like must be among variables=[...]."
        )
    return _CONNECTIVES[type(expression)]([_truth(a, scope, literals) for a in expression.args])


def _convert(expression: Any, scope: Scope, literals: dict[str, int]) -> Form:
    """Return the terms of an expression, by recursion. `literals` maps symbols' names to
    literals.
    """
    if isinstance(expression, Boolean) and not expression.is_Symbol:
        return _truth(expression, scope, literals).inside
    if not any(symbol.name in literals for symbol in expression.free_symbols):
        return arithmetic.constant(as_coefficient(expression), scope)
    if expression.is_Symbol:
        return Monomials.of(scope, {(literals[expression.name],): 1})
    if expression.is_Pow and expression.exp.is_Integer and expression.exp >= 0:
        return arithmetic.power(_convert(expression.base, scope, literals), int(expression.exp))
    if not (expression.is_Add or expression.is_Mul):
        raise ArgumentError(
            f"{brief(expression)} is not a polynomial in the variables. If its symbols are "
            "parameters, name only the variables in variables=[...]."
        )
    parts = [_convert(argument, scope, literals) for argument in expression.args]
    if expression.is_Mul:
        # A product of many sums, as `to_sympy` writes a factored term, must not be multiplied out.
        product = arithmetic.factored_product(parts, scope)
        return expanded_if_free(product, max(_READABLE, len(product)))
    return arithmetic.sum_of(parts, scope)
