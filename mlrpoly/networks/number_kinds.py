"""Sums and products of whole tables, in each kind of number.

Each class is the sum-product semiring for one kind: exact numbers, plain floats, floats beyond
their range, or symbols. `computed` picks the fastest that suits some cells, and falls back on a
slower one where floats would overflow or underflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import (
    EXACT,
    NUMERIC,
    Coefficient,
    add_all,
    plus,
    times,
)
from mlrpoly.base.numbers.formulas import Ring, compact
from mlrpoly.base.numbers.residues import prime, residue
from mlrpoly.circuits.passes import Operations
from mlrpoly.networks.plans.elimination import ArraySemiring
from mlrpoly.networks.plans.junction import Clique
from mlrpoly.networks.tables import Table, sizes_of, table_of


class Arithmetic(ArraySemiring[Table]):
    """The arithmetic of exact numbers.

    A subclass for another kind overrides the first five members.
    """

    operations = Operations(np.multiply, np.add)
    """The ufuncs for a pass over a circuit."""
    scale: Coefficient = 1
    """What has been divided out of the products so far, to keep them in range."""

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(left * right, object)

    def sum(self, values: Array, count: int) -> Array:
        """Sum over the last `count` axes."""
        return np.asarray(values.sum(axis=tuple(range(-count, 0))), values.dtype)

    def cast(self, values: Array) -> Array:
        """Return a table's values in the type on which this arithmetic works."""
        return values.astype(object, copy=False)

    def join(self, tables: Iterable[Table], kept: Sequence[int], summed: Sequence[int]) -> Table:
        """Multiply tables, and sum some axes out. Each axis must be in some table."""
        axes = (*kept, *summed)
        smallest_first = sorted(tables, key=lambda table: table.values.size)
        arrays = [self.cast(table.spread(axes)) for table in smallest_first]
        product = arrays[0] if arrays else self.cast(np.ones((), object))
        for array in arrays[1:]:
            product = self.multiply(product, array)
        return Table(tuple(kept), self.sum(product, len(summed)) if summed else product)

    def message(self, clique: Clique, operands: list[Table]) -> Table:
        return self.join(operands, clique.separator, clique.eliminated)


class _Floats(Arithmetic):
    """Plain float64. It must run where NumPy raises an error on overflow and on underflow."""

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(left * right)

    def cast(self, values: Array) -> Array:
        return as_floats(values)


def as_floats(values: Array) -> Array:
    """Return numbers in float64, or raise `FloatingPointError` for a Fraction below that range."""
    floats = values.astype(float, copy=False)
    was_exact = values.dtype == object
    if was_exact and np.count_nonzero(np.abs(floats) > 1e-300) < np.count_nonzero(values):
        raise FloatingPointError
    return floats


class _ScaledFloats(_Floats):
    """Rescales each product by a power of 2, so that only a vast range within one table underflows.

    There is one `scale` for the whole pass, so it suits only a pass that ends in a single table.
    """

    def multiply(self, left: Array, right: Array) -> Array:
        product = np.asarray(left * right)
        exponent = math.frexp(max(product.max(), -product.min()))[1]
        if abs(exponent) < 200:
            return product
        self.scale = times(self.scale, wide.join(1.0, exponent))
        return np.asarray(np.ldexp(product, -exponent))


class _Careful(Arithmetic):
    """Works cell by cell, for floats beyond their range."""

    operations = Operations(np.frompyfunc(times, 2, 1), np.frompyfunc(plus, 2, 1))

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(self.operations.multiply(left, right), object)

    def sum(self, values: Array, count: int) -> Array:
        shape = values.shape[: values.ndim - count]
        rows = values.reshape(math.prod(shape), -1).tolist()
        return np.fromiter(map(add_all, rows), object, len(rows)).reshape(shape)


class _Symbolic(_Careful):
    """Keeps formulas short: in few symbols multiplied out, and in many as products."""

    operations = Operations(
        np.frompyfunc(times, 2, 1), np.frompyfunc(lambda a, b: compact(plus(a, b)), 2, 1)
    )

    def join(self, tables: Iterable[Table], kept: Sequence[int], summed: Sequence[int]) -> Table:
        """Join as the other kinds do, but write each sum under a mask in its shorter way."""
        tables, axes = list(tables), (*kept, *summed)
        masks = [table for table in tables if table.is_mask]
        if not (summed and masks):
            return super().join(tables, kept, summed).map(compact)
        shape = [sizes_of(tables)[axis] for axis in axes]
        others = [Table(axes, np.ones(shape, object)), *(t for t in tables if not t.is_mask)]
        rows = math.prod(shape[: len(kept)])
        values = super().join(others, axes, ()).values.reshape(rows, -1)
        allowed = reduce(
            np.logical_and, (mask.spread(axes) for mask in masks), np.ones(shape, bool)
        )

        def cell(row: Array, inside: Array) -> Coefficient:
            """Give 1 less the cases left out, where those are fewer: an OR is 1 - Π(1 - p)."""
            own, rest = (list(filter(None, row[side])) for side in (inside, ~inside))
            if len(rest) < len(own) and residue(add_all(row.tolist())) % prime() == 1:
                return compact(add_all([1, -add_all(rest)]))
            return compact(add_all(own))

        return table_of(kept, shape[: len(kept)], map(cell, values, allowed.reshape(rows, -1)))


class _InRing(Arithmetic):
    """Works on SymPy's sparse polynomials, which multiply far faster than its expressions."""

    def __init__(self, ring: Ring) -> None:
        self._element = np.frompyfunc(ring.element, 1, 1)

    def cast(self, values: Array) -> Array:
        return np.asarray(self._element(values.astype(object)), object)


class Decimals(Arithmetic):
    """Decimal floating point, to as many digits as the current context of `decimal` has."""

    def cast(self, values: Array) -> Array:
        return np.asarray(_as_decimals(values), object)


@partial(np.frompyfunc, nin=1, nout=1)
def _as_decimals(number: Any) -> Decimal:
    if isinstance(number, Decimal):
        return number
    numerator, denominator = number.as_integer_ratio()
    return Decimal(numerator) / Decimal(denominator)


class Residues(Arithmetic):
    """Whole numbers modulo the prime of the fingerprints, which tell whether a result is 0."""

    operations = Operations(np.frompyfunc(lambda a, b: a * b % prime(), 2, 1), np.add)

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(left * right % prime(), object)

    def cast(self, values: Array) -> Array:
        return np.asarray(np.frompyfunc(residue, 1, 1)(values), object)


def computed(
    task: Callable[[Arithmetic], list[Table]], tables: Sequence[Table], *, scaled: bool = False
) -> tuple[list[Table], Coefficient]:
    """Run a task in the fastest arithmetic that suits the cells of these tables.

    It returns the task's tables, and a factor that they lack. That factor is 1 unless `scaled`
    allows `_ScaledFloats`. Where floats overflow or underflow, the task is run again in a slower
    way.
    """
    types = set().union(*(table.types() for table in tables))
    if types <= EXACT:
        return task(Arithmetic()), 1
    if types <= {*EXACT, float}:
        floats = _ScaledFloats() if scaled else _Floats()
        with suppress(FloatingPointError, OverflowError), np.errstate(over="raise", under="raise"):
            return task(floats), floats.scale
    cells = (cell for table in tables if not table.is_mask for cell in table.cells())
    ring = None if types <= NUMERIC else Ring.of(set(cells))
    if ring is None:
        with np.errstate(all="ignore"):  # `times` sees an overflow, and widens the number
            return task(_Careful() if types <= NUMERIC else _Symbolic()), 1
    results = task(_InRing(ring))
    return [table.map(ring.coefficient) for table in results], 1


def joined(
    tables: Sequence[Table], kept: Sequence[int], summed: Sequence[int] = ()
) -> tuple[Table, Coefficient]:
    """Do `Arithmetic.join` on any numbers. Return a table, and a factor that it lacks."""
    [table], scale = computed(lambda kind: [kind.join(tables, kept, summed)], tables, scaled=True)
    if table.values.dtype == object:
        table = table.map(lambda cell: cell)  # the cells may all be floats again, or all 0 and 1
    return table, scale
