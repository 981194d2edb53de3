"""What is known about some variables, turned from labels into codes.

`resolve` reads what a user gives for a variable: a state, a set of states, a `Range` or a
likelihood. The resulting `Evidence` is a weight on every assignment, which the routes multiply into
the distribution.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from mlrpoly.algebra.scopes.labels import Label, as_label, as_number, is_missing, is_number, ordinal
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import (
    Variable,
    code_of,
    find_code,
    is_only_sorted,
    nearest_code,
    numeric_values,
    ordered_codes,
    unknown_state,
    unreadable_cell,
    warn_if_far,
)
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    as_coefficient,
    exact,
    has_floats,
    is_negative,
    is_symbolic,
    nearest_float,
    times,
)
from mlrpoly.errors import ArgumentError, VariableError, ZeroProbabilityError, brief, listing


@dataclass(frozen=True, kw_only=True)
class Range:
    """Evidence that a variable lies within bounds.

    Numbers, bins, times and text that reads as numbers go by value. Other text goes by the order of
    the states, and a query refuses it if that order was only found by sorting. Bins are closed on
    the right, so their edges serve for `above` and `at_most`. A bound inside a bin is refused.

    Args:
        above: a lower bound, excluded.
        at_least: a lower bound, included.
        below: an upper bound, excluded.
        at_most: an upper bound, included.

    Raises:
        ArgumentError: there are two lower bounds, or two upper ones.

    >>> size = mp.Variable("size", [1, 2, 5, 10])
    >>> d = mp.from_array([1, 1, 1, 1], [size]).normalize()
    >>> d.prob({"size": mp.Range(above=1, at_most=7)})
    Fraction(1, 2)
    """

    above: Label | None = None
    at_least: Label | None = None
    below: Label | None = None
    at_most: Label | None = None

    def __post_init__(self) -> None:
        for strict, loose in (("above", "at_least"), ("below", "at_most")):
            if getattr(self, strict) is not None and getattr(self, loose) is not None:
                raise ArgumentError(f"A Range takes {strict} or {loose}, not both.")


@dataclass(slots=True)
class Evidence:
    """A weight on assignments that is a product over single variables.

    `fixed` maps a variable's position to the code of its one allowed state. `weighted` maps a
    position to weights by code, where a state that is left out has weight 0. No variable is in
    both.
    """

    fixed: dict[int, int] = field(default_factory=dict)
    weighted: dict[int, Likelihood] = field(default_factory=dict)

    def weights(self) -> dict[int, Likelihood]:
        return {position: {code: 1} for position, code in self.fixed.items()} | self.weighted

    def __bool__(self) -> bool:
        return bool(self.fixed or self.weighted)

    def numbers(self) -> Iterator[Coefficient]:
        return (weight for row in self.weighted.values() for weight in row.values())

    def has_floats(self) -> bool:
        return any(map(has_floats, self.numbers()))

    def has_symbols(self) -> bool:
        return any(map(is_symbolic, self.numbers()))

    def exact(self) -> Evidence:
        return Evidence(self.fixed, exact_weights(self.weighted))

    def __and__(self, other: Evidence) -> Evidence:
        """Return the product of both. A contradiction leaves a variable with no weights."""
        fixed = self.fixed | other.fixed
        if (
            not self.weighted
            and not other.weighted
            and len(fixed) == len(self.fixed) + len(other.fixed)
        ):
            return Evidence(fixed)
        weights = self.weights()
        for position, row in other.weights().items():
            if (mine := weights.get(position)) is not None:
                row = {code: times(mine[code], row[code]) for code in row if code in mine}
            weights[position] = row
        fixed = {place: code for place, code in fixed.items() if weights[place] == {code: 1}}
        return Evidence(fixed, {place: row for place, row in weights.items() if place not in fixed})


def exact_weights(weights: Mapping[int, Likelihood]) -> dict[int, Likelihood]:
    return {place: {code: exact(w) for code, w in row.items()} for place, row in weights.items()}


def resolve(
    scope: Scope, pairs: Iterable[tuple[int, Any]], *, skip_unknown: bool = False, advice: str = ""
) -> Evidence:
    """Return the evidence that `(position, value)` pairs state.

    A value is a state, a `Range`, a mapping from states to likelihoods, or a collection of states.
    A missing value says nothing. An unknown label raises an error that includes `advice`, unless
    `skip_unknown` treats it as missing, or a number among numbers as the nearest.
    """
    evidence = Evidence()
    for position, value in pairs:
        variable = scope.variables[position]
        if (code := find_code(variable, value)) is not None:
            evidence.fixed[position] = code
            if variable.quantiles:
                warn_if_far(variable, [value])
        elif isinstance(value, Range):
            evidence.weighted[position] = dict.fromkeys(_codes_within(variable, value), 1)
        elif isinstance(value, Mapping):
            evidence.weighted[position] = _likelihood(variable, value)
        elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
            codes = sorted({_member_code(variable, member) for member in value})
            evidence.weighted[position] = dict.fromkeys(codes, 1)
        elif is_missing(value):
            continue
        elif as_label(value) is None:
            raise unreadable_cell(variable, value)
        elif not skip_unknown:
            raise unknown_state(variable, value, advice)
        elif (code := nearest_code(variable, value)) is not None:
            evidence.fixed[position] = code
    return evidence


def _member_code(variable: Variable, value: object) -> int:
    if variable.edges is not None and as_number(as_label(value)) is not None:
        raise VariableError(
            f"{variable.name!r} is binned at {listing(variable.edges, 20)}, so the number "
            f"{brief(value)} in a set would stand for its whole bin. List the bins' labels, or "
            "give a Range between edges."
        )
    return code_of(variable, value)


def _likelihood(variable: Variable, given: Mapping[Any, Any]) -> Likelihood:
    weights = {_member_code(variable, state): as_coefficient(w) for state, w in given.items()}
    for code, weight in weights.items():
        if is_negative(weight):
            raise ArgumentError(
                f"The likelihood of {variable.name}={variable.states[code]!r} must not be "
                f"negative, but is {brief(weight)}."
            )
    return {code: weight for code, weight in sorted(weights.items()) if weight}


def _codes_within(variable: Variable, bounds: Range) -> list[int]:
    # A label beside the bins, such as "Don't know", lies in no range.
    is_binned = variable.edges is not None
    codes = ordered_codes(variable) if is_binned else list(range(len(variable.states)))
    for side in (side.name for side in fields(bounds)):
        if (bound := getattr(bounds, side)) is None:
            continue
        values, bound = _comparable(variable, side, bound)
        codes = [code for code in codes if _HOLDS[side](values[code], bound)]
    return codes


_HOLDS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def _comparable(variable: Variable, side: str, bound: Any) -> tuple[Sequence[Any], Any]:
    """Return a value for each state, and the bound on the same scale, so that they compare.

    Bins compare by their index, numbers and times by value, and other labels by the order of the
    states. `side` is the name of the bound's field in `Range`.
    """
    if variable.edges is not None and is_number(bound):
        if math.isinf(bound):
            return range(len(variable.states)), bound
        if side not in ("above", "at_most") or bound not in variable.edges:
            raise VariableError(
                f"{side}={brief(bound)} would split a bin of {variable.name!r}, whose edges are "
                f"{listing(variable.edges, 20)}. Bins are closed on the right: give an edge as "
                "above= or at_most=, or learn with other bins=."
            )
        return range(len(variable.states)), variable.edges.index(bound)
    states = numeric_values(variable) or variable.states
    if isinstance(bound, Real) and not any(isinstance(state, str) for state in states):
        if is_missing(bound):
            raise ArgumentError(f"{side} must be a number, not {brief(bound)}.")
        if any(isinstance(number, float) for number in (bound, *states)):  # so that 3/10 is 0.3
            return list(map(nearest_float, states)), nearest_float(bound)
        return states, bound
    values, limit = list(map(ordinal, variable.states)), ordinal(as_label(bound))
    if limit and all(value and value[0] == limit[0] for value in values):
        return values, limit
    code = code_of(variable, bound)
    if is_only_sorted(variable):
        raise VariableError(
            f"The states of {variable.name!r} have no known order, since they were only sorted: "
            f"{listing(variable.states, 30)}. Give a set of states in place of the Range, or learn "
            "with their order in states= or in an ordered categorical."
        )
    return range(len(variable.states)), code


def impossible(scope: Scope, given: Evidence) -> ZeroProbabilityError:
    """Return the error for conditioning on evidence that has probability 0."""
    shown = "" if given.weighted else listing(scope.labelled(given.fixed).items())
    return ZeroProbabilityError(
        f"The evidence {shown + ' ' if given.fixed and shown else ''}has probability 0, so nothing "
        "can be conditioned on it. Check it with prob first, or give less evidence."
    )
