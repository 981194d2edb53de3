"""Converting between polynomials and dense tables, which have one axis for each variable.

A table is filled by folding the polynomial in a semiring of broadcast NumPy arrays.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import ROUNDED, Coefficient
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.errors import LimitError, listing
from mlrpoly.networks.semiring import Semiring, Weights

_NUMPY_AXES = 64  # NumPy's own limit


def check_cells(scope: Scope, work: int = 0) -> None:
    if len(scope) > _NUMPY_AXES or scope.volume() > limits.CELLS:
        problem = f"has more than {limits.CELLS:,} cells or {_NUMPY_AXES} axes"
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
    values = NumberArray.of(list(cells))
    places = values.is_nonzero().nonzero()[0]
    literals = np.empty((len(places), len(scope)), LITERAL)
    rest = places
    for position in reversed(range(len(scope))):
        rest, codes = np.divmod(rest, scope.sizes[position])
        literals[:, position] = scope.offsets[position] + codes
    degrees = np.full(len(places), len(scope))
    return Monomials(scope, values[places], Literals(degrees, literals.ravel()))


def to_array(terms: Form) -> Array:
    """Return the value at every assignment, in an array of shape `scope.sizes`.

    It holds float64 if the terms have floats that stay in range, and otherwise exact objects.
    """
    check_cells(terms.scope)
    types = terms.number_types()
    if types & ROUNDED and not terms.is_symbolic():
        try:
            with np.errstate(over="raise", under="raise"):
                return _accumulate(terms, float)
        except (FloatingPointError, OverflowError, TypeError):  # a TypeError comes from a Wide
            pass
    return _accumulate(terms.exact(), object)


def _accumulate(terms: Form, dtype: type) -> Array:
    _, (table,) = terms.fold(_Dense(terms.scope, dtype))
    shape = tuple(terms.scope.sizes)
    return table if table.shape == shape else np.broadcast_to(table, shape).copy()


_Patch: TypeAlias = tuple[dict[int, int], list[Array]]
"""Where these variables have these codes, the product of arrays with an axis for each variable."""


class _Dense(Semiring[_Patch]):
    """Products wait until they are added, so a monomial costs only the cells in which it holds."""

    def __init__(self, scope: Scope, dtype: type) -> None:
        self._scope, self._dtype, self._work = scope, dtype, 0

    def number(self, value: Coefficient) -> _Patch:
        cell: Array = np.array(value, self._dtype, ndmin=len(self._scope))
        if value and not cell.item():
            raise FloatingPointError  # a Fraction below the range of floats
        return {}, [cell]

    def indicator(self, position: int, code: int) -> _Patch:
        return {position: code}, []

    def factor(self, position: int, weights: Weights) -> _Patch:
        if weights.count(0) == len(weights) - 1 and 1 in weights:
            return self.indicator(position, weights.index(1))
        array: Array = np.array(weights, self._dtype)
        if np.count_nonzero(array) < len(weights) - weights.count(0):
            raise FloatingPointError
        return {}, [array.reshape([-1 if p == position else 1 for p in range(len(self._scope))])]

    def product(self, values: Iterable[_Patch]) -> _Patch:
        codes, arrays = {}, []
        for its_codes, its_arrays in values:
            codes.update(its_codes)
            arrays += its_arrays
        return codes, arrays

    def sum(self, values: Iterable[_Patch]) -> _Patch:
        """Return the patches added into one table. An axis that none depends on has length 1."""
        patches, sizes = list(values), self._scope.sizes
        shapes = {array.shape for _, arrays in patches for array in arrays}
        fixed = set().union(*(codes for codes, _ in patches))
        shape = [
            s if p in fixed or any(o[p] > 1 for o in shapes) else 1 for p, s in enumerate(sizes)
        ]
        volume, cost = math.prod(shape), limits.EXACT_COST if self._dtype is object else 1
        self._work += cost * sum(
            volume // math.prod(sizes[p] for p in codes) for codes, _ in patches
        )
        check_cells(self._scope, self._work)
        table: Array = np.zeros(shape, self._dtype)
        for codes, arrays in patches:
            index: list[Any] = [slice(None)] * len(sizes)
            for position, code in codes.items():
                index[position] = slice(code, code + 1)
            table[tuple(index)] += reduce(np.multiply, arrays) if arrays else 1
        return {}, [table]
