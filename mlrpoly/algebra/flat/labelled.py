"""Terms as users write them: `(coefficient, {variable: factor})` pairs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.numbers.coefficients import Coefficient, as_coefficient, plus, public
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of
from mlrpoly.algebra.semirings import Weights, one_hot

Entries: TypeAlias = Sequence[tuple[int, Any]]
"""A term's factors by position: each a state, or `{state: weight}`."""


def from_labels(scope: Scope, terms: Sequence[tuple[Coefficient, Entries]]) -> FlatSum[Any]:
    """The sum of these terms, factored if any factor has weights."""
    if not any(isinstance(factor, Mapping) for _, entries in terms for _, factor in entries):
        monomials = (
            (tuple(sorted(scope.literal(*entry) for entry in entries)), value)
            for value, entries in terms
        )
        return Monomials.collect(scope, monomials)
    products = (
        (tuple(sorted((p, _weights(scope.variables[p], f)) for p, f in entries)), value)
        for value, entries in terms
    )
    return Products.collect(scope, products)


def _weights(variable: Variable, factor: Any) -> Weights:
    if not isinstance(factor, Mapping):
        return one_hot(len(variable.states), code_of(variable, factor))
    weights: list[Coefficient] = [0] * len(variable.states)
    for state, weight in factor.items():
        code = code_of(variable, state)
        weights[code] = plus(weights[code], as_coefficient(weight))
    return tuple(weights)


def to_labels(terms: FlatSum[Any]) -> Iterator[tuple[Coefficient, dict[str, Any]]]:
    """Yield the terms in print order, as `(coefficient, {name: state or weights})` pairs."""
    scope = terms.scope
    for key, value in terms.ordered_items():
        factors: dict[str, Any]
        if isinstance(terms, Monomials):
            factors = scope.labelled(dict(map(scope.locate, key)))
        else:
            pairs = ((scope.variables[position], weights) for position, weights in key)
            factors = {
                variable.name: {
                    s: public(w) for s, w in zip(variable.states, form, strict=True) if w
                }
                for variable, form in pairs
            }
        yield public(value), factors
