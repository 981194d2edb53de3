"""Dense tables, with one axis per variable."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from mlrpoly import limits
from mlrpoly.algebra.coefficients import ROUNDED, Coefficient
from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.arrays import Array
from mlrpoly.errors import LimitError, listing

_MOST_AXES = 64  # NumPy's own limit


def check_cells(scope: Scope, work: int = 0) -> None:
    if len(scope) > _MOST_AXES or scope.volume() > limits.CELLS:
        problem = f"has more than {limits.CELLS:,} cells or {_MOST_AXES} axes"
    elif work > limits.TABLE_WORK:
        problem = f"has {scope.volume():,} cells, too many to fill from so many terms"
    else:
        return
    raise LimitError(
        f"A table over {len(scope):,} variables ({listing(scope.positions, 4)}) {problem}. Name "
        "fewer variables."
    )


def from_cells(scope: Scope, cells: Iterable[Coefficient]) -> Monomials:
    """One monomial for each nonzero cell, with the last variable changing fastest."""
    keys = product(*map(scope.literals, range(len(scope))))
    return Monomials(scope, {key: cell for key, cell in zip(keys, cells, strict=True) if cell})


def to_array(terms: AnyTerms) -> Array:
    """The values: float64 for floats that stay in range, and otherwise exact objects."""
    check_cells(terms.scope)
    types = terms.number_types()
    if types & ROUNDED and not terms.is_symbolic():
        try:
            with np.errstate(over="raise", under="raise"):
                return _accumulate(terms, float)
        except (FloatingPointError, OverflowError, TypeError):  # a TypeError comes from a Wide
            pass
    return _accumulate(terms.exact(), object)


def _accumulate(terms: AnyTerms, dtype: type) -> Array:
    scope = terms.scope
    volume = scope.volume()
    reached = volume * len(terms)
    if isinstance(terms, Monomials) and reached * limits.EXACT_COST > limits.TABLE_WORK:
        reached = sum(volume // scope.volume(terms.positions(key)) for key in terms.coefficients)
    check_cells(scope, reached * (limits.EXACT_COST if dtype is object else 1))
    table: Array = np.zeros(scope.sizes, dtype)
    for key, value in terms.coefficients.items():
        cell: Array = np.array(value, dtype)
        if not cell:
            raise FloatingPointError  # a Fraction below the range of floats
        if isinstance(terms, Monomials):
            index: list[Any] = [slice(None)] * len(scope)
            for position, code in map(scope.locate, key):
                index[position] = code
            table[tuple(index)] += cell[()]
        else:
            shape = [1] * len(scope)
            for position, weights in key:
                shape[position] = len(weights)
            forms: list[Array] = [np.array(weights, dtype) for _, weights in key]
            table += np.reshape(reduce(np.multiply.outer, forms, cell), shape)
    return table
