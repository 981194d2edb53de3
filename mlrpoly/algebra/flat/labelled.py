"""Terms as users write them: `(coefficient, {variable: factor})` pairs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, starmap
from operator import methodcaller
from typing import Any

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Product, Products
from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.flat.terms import Flat
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of
from mlrpoly.algebra.semirings import one_hot
from mlrpoly.base.numbers.coefficients import Coefficient, as_coefficient, plus, public
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.networks.semiring import Weights


def from_labels(
    scope: Scope, values: Sequence[Coefficient], factors: Sequence[Mapping[str, Any]]
) -> Flat:
    """Return the sum of terms with these coefficients and these `{name: factor}` dicts.

    A factor is a state, or `{state: weight}`. With any of the latter, the result is factored.
    """
    degrees = np.fromiter(map(len, factors), np.intp, len(factors))
    kinds = set(map(type, chain.from_iterable(map(methodcaller("values"), factors))))
    if any(issubclass(kind, Mapping) for kind in kinds):
        return Products.collect(
            scope, zip(map(partial(_product, scope), factors), values, strict=True)
        )

    @cache
    def literal(name: str, state: Any) -> int:
        return scope.literal(scope.position(name), state)

    entries = chain.from_iterable(map(methodcaller("items"), factors))
    lookup = literal if kinds <= {str, int, float, bool} else literal.__wrapped__  # or unhashable
    literals = np.fromiter(starmap(lookup, entries), LITERAL, degrees.sum())
    return Monomials(scope, NumberArray.of(values), Literals(degrees, literals).in_order()).merged()


def _product(scope: Scope, factors: Mapping[str, Any]) -> Product:
    placed = ((scope.position(name), factor) for name, factor in factors.items())
    return tuple(sorted((p, _weights(scope.variables[p], factor)) for p, factor in placed))


def _weights(variable: Variable, factor: Any) -> Weights:
    if not isinstance(factor, Mapping):
        return one_hot(len(variable.states), code_of(variable, factor))
    weights: list[Coefficient] = [0] * len(variable.states)
    for state, weight in factor.items():
        code = code_of(variable, state)
        weights[code] = plus(weights[code], as_coefficient(weight))
    return tuple(weights)


def to_labels(terms: Flat) -> Iterator[tuple[Coefficient, dict[str, Any]]]:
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
