"""Reading the arguments that many public functions share: variables, dicts and seeds."""

from __future__ import annotations

import datetime
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.conditionals import check_probabilities
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of, is_boolean
from mlrpoly.base.numbers.coefficients import Coefficient, as_coefficient, plus
from mlrpoly.errors import ArgumentError, VariableError, brief, listing


class HasTerms:
    """The base of `Polynomial` by which modules below it can recognize one."""

    _terms: Form

    @cached_property
    def _boolean(self) -> Variable | None:
        """The Boolean variable whose indicator this polynomial is, or None."""
        terms = self._terms
        if len(terms) != 1 or terms.degree() != 1:
            return None
        [position] = terms.used()
        variable = terms.scope.variables[position]
        is_own = is_boolean(variable) and terms.linear_form(position) == variable.states
        return variable if is_own else None


VariableLike: TypeAlias = str | Variable | HasTerms
"""A name, a `Variable`, or the indicator of a Boolean."""

Variables: TypeAlias = VariableLike | Iterable[VariableLike]

Seed: TypeAlias = int | np.random.Generator | None


def variable_key(value: object) -> str | Variable:
    """Return the name or the `Variable` that an argument stands for."""
    if isinstance(value, str | Variable):
        return value
    if isinstance(value, HasTerms) and value._boolean is not None:
        return value._boolean
    if isinstance(value, Real | tuple | datetime.date) and not isinstance(value, bool):
        return str(value)  # the name of a column that pandas labels so
    raise VariableError(
        f"{brief(value)} does not name a variable. Give a name, a Variable, or a Boolean "
        "indicator from mp.booleans."
    )


def variable_name(value: object) -> str:
    key = variable_key(value)
    return key if isinstance(key, str) else key.name


def flattened(values: Any) -> Iterator[Any]:
    """Yield the variables in one value, in a list of them, or in nested lists."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        yield values
    elif isinstance(values, Set) and not isinstance(values, type({}.keys())):
        yield from sorted(values, key=variable_name)  # the order of a set changes from run to run
    else:
        for value in values:
            yield from flattened(value)


def positions(scope: Scope, variables: Any) -> list[int]:
    return [scope.position(variable_key(variable)) for variable in flattened(variables)]


def declared_scope(variables: Any, known: Scope | None = None) -> Scope:
    """Return the scope of these variables. A bare name that is declared nowhere is a Boolean."""
    keys = [variable_key(variable) for variable in flattened(variables)]
    by_name = {v.name: v for v in (*(known or ()), *keys) if isinstance(v, Variable)}
    return Scope(by_name.get(key) or Variable(key) if isinstance(key, str) else key for key in keys)


def one_variable(variable: VariableLike) -> Scope:
    return declared_scope(variable_key(variable))


def distinct_scope(variables: Any) -> Scope:
    """Do as `declared_scope`, but refuse a variable that is named twice."""
    listed = list(flattened(variables))
    check_once(map(variable_name, listed))
    return declared_scope(listed)


def check_once(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise VariableError(f"{listing(repeated)} is named twice. Name each variable once.")


def as_mapping(value: Any, what: str) -> Mapping[Any, Any]:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if getattr(value, "ndim", None) == 1 and hasattr(value, "items"):  # a row of a pandas frame
        return {str(name): cell for name, cell in value.items()}
    raise ArgumentError(f"{what} must be a dict by variable, not {brief(value)}.")


def own_part(scope: Scope, values: Any, what: str) -> Mapping[Any, Any]:
    """Return a dict by variable. If it covers the scope, keys outside the scope are dropped."""
    given = as_mapping(values, what)
    names = {key: variable_name(key) for key in given}
    if scope.positions.keys() <= set(names.values()):
        return {key: given[key] for key, name in names.items() if name in scope.positions}
    return given


def is_symbol(value: object) -> bool:
    """Test for a SymPy symbol, without importing SymPy."""
    return getattr(value, "is_Symbol", False) is True


def is_named_number(value: object) -> bool:
    """Test for a SymPy symbol, or one of SymPy's constants such as pi."""
    return is_symbol(value) or getattr(value, "is_NumberSymbol", False) is True


def without_symbols(values: Any, what: str) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Split a dict in two: the items whose keys are variables, and those whose keys are symbols."""
    items = as_mapping(values, what).items()
    return {k: v for k, v in items if not is_symbol(k)}, {k: v for k, v in items if is_symbol(k)}


def located(scope: Scope, values: Any, advice: str = "") -> list[tuple[int, Any]]:
    """Return the (position, value) pairs of a dict by variable.

    `advice` ends the message that an unknown name gets.
    """
    values = as_mapping(values, "The argument")
    try:
        if set(map(type, values)) <= {str}:
            return [(scope.positions[name], value) for name, value in values.items()]
    except KeyError as error:
        raise scope.unknown(error.args[0], advice) from None
    check_once(map(variable_name, values))
    return [(scope.position(variable_key(key)), value) for key, value in values.items()]


def require_numbers(terms: Form, operation: str) -> None:
    if terms.is_symbolic():
        raise ArgumentError(
            f"{operation} needs numbers, but there are symbolic coefficients. Give the symbols "
            "values with substitute; for constants such as pi, use map_coefficients(float)."
        )


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ArgumentError(
            f"rng must be a whole number from 0, a NumPy Generator or None, not {brief(rng)}."
        ) from error


def state_probabilities(variable: Variable, row: Any) -> dict[int, Coefficient]:
    """Return a variable's nonzero probabilities by code, after checking that they sum to 1.

    `row` is `{state: probability}` or, for a Boolean, the probability of 1.
    """
    if not hasattr(row, "items"):
        if not is_boolean(variable):
            raise VariableError(
                f"{variable.name!r} has the states {listing(variable.states)}, so one number does "
                "not say enough. Give {state: probability}."
            )
        if type(row) is float and 0 < row < 1:
            return {code_of(variable, 0): 1 - row, code_of(variable, 1): row}
        row = {0: plus(1, -as_coefficient(row)), 1: row}
    weights = {code_of(variable, state): as_coefficient(value) for state, value in row.items()}
    check_probabilities(list(weights.values()), f"The probabilities of {variable.name!r}")
    return {code: weight for code, weight in weights.items() if weight}
