"""Sums and products of whole tables, in each kind of number.

Each class is the sum-product semiring for one kind: exact numbers, plain floats, floats beyond
their range, or symbols. `computed` picks the fastest that suits some cells, and falls back on a
slower one where floats would overflow or underflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from mlrpoly.algebra.nested.plans.elimination import ArraySemiring
from mlrpoly.algebra.nested.plans.junction import Clique
from mlrpoly.algebra.nested.tables import Table, sizes_of, table_of
from mlrpoly.algebra.numbers import wide
from mlrpoly.algebra.numbers.coefficients import (
    EXACT,
    NUMERIC,
    Coefficient,
    add_all,
    times,
)
from mlrpoly.algebra.numbers.formulas import common_ring, compact
from mlrpoly.algebra.numbers.residues import prime, residue
from mlrpoly.base.arrays import Array

Result = TypeVar("Result")


class Arithmetic(ArraySemiring[Table]):
    """On arrays of exact numbers. Its subclasses are for the other kinds."""

    scale: Coefficient = 1
    """What has been divided out of the products so far."""
    skips_zeros = True

    def multiply(self, left: Array, right: Array) -> Array:
        return np.asarray(left * right, object)

    def sum(self, values: Array, count: int) -> Array:
        """Over the last `count` axes."""
        return np.asarray(values.sum(axis=tuple(range(-count, 0))), values.dtype)

    def cast(self, values: Array) -> Array:
        return values.astype(object, copy=False)

    def join(self, tables: Iterable[Table], kept: Sequence[int], summed: Sequence[int]) -> Table:
        """The product of tables, with some axes summed out. Each axis must be in some table."""
        axes = (*kept, *summed)
        tables = sorted(tables, key=_cell_count)
        if self.skips_zeros and tables and _is_sparse(tables[-1], axes):
            return self._sparse_join(tables, kept, axes)
        arrays = [self.cast(table.spread(axes)) for table in tables]
        product = arrays[0] if arrays else self.cast(np.ones((), object))
        for array in arrays[1:]:
            product = self.multiply(product, array)
        return Table(tuple(kept), self.sum(product, len(summed)) if summed else product)

    def message(self, clique: Clique, operands: list[Table]) -> Table:
        return self.join(operands, clique.separator, clique.eliminated)

    def _sparse_join(self, tables: list[Table], kept: Sequence[int], axes: Sequence[int]) -> Table:
        """On the cells that the last table allows. A counter's table is nearly all zeros."""
        mask = tables[-1].spread(axes)
        cells, product = np.nonzero(mask), np.ones(np.count_nonzero(mask), object)
        for table in tables[:-1]:
            product *= self.cast(np.broadcast_to(table.spread(axes), mask.shape)[cells])
        shape = mask.shape[: len(kept)]
        sums = np.zeros(math.prod(shape), object)
        np.add.at(
            sums, np.ravel_multi_index(cells[: len(kept)], shape) if kept else 0 * cells[0], product
        )
        return Table(tuple(kept), sums.reshape(shape))


def _is_sparse(table: Table, axes: Sequence[int]) -> bool:
    values = table.values
    whole = table.is_mask and len(table.axes) == len(axes)
    return whole and values.size > 64 + 4 * int(np.count_nonzero(values))


def _cell_count(table: Table) -> int:
    return table.values.size


class _Floats(Arithmetic):
    """Products are rescaled by powers of 2, so only a vast range within one table underflows."""

    skips_zeros = False

    def multiply(self, left: Array, right: Array) -> Array:
        product = np.asarray(left * right)
        exponent = math.frexp(np.abs(product).max())[1]
        if abs(exponent) < 200:
            return product
        self.scale = times(self.scale, wide.join(1.0, exponent))
        return np.asarray(np.ldexp(product, -exponent))

    def cast(self, values: Array) -> Array:
        floats = values.astype(float, copy=False)
        if floats is not values and np.count_nonzero(np.abs(floats) > 1e-300) < np.count_nonzero(
            values
        ):
            raise FloatingPointError  # a Fraction below the range of floats
        return floats


class Careful(Arithmetic):
    """Cell by cell, for floats beyond their range."""

    skips_zeros = False

    def multiply(self, left: Array, right: Array) -> Array:
        with np.errstate(all="ignore"):  # `times` sees an overflow, and widens the number
            return np.asarray(np.frompyfunc(times, 2, 1)(left, right), object)

    def sum(self, values: Array, count: int) -> Array:
        shape = values.shape[: values.ndim - count]
        rows = values.reshape(math.prod(shape), -1).tolist()
        return np.fromiter(map(add_all, rows), object, len(rows)).reshape(shape)


class _Symbolic(Careful):
    """Keeps formulas short: in few symbols multiplied out, and in many as products."""

    def join(self, tables: Iterable[Table], kept: Sequence[int], summed: Sequence[int]) -> Table:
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
            """As 1 less the cases left out, where those are fewer: an OR is 1 - Π(1 - p)."""
            own, rest = (list(filter(None, row[side])) for side in (inside, ~inside))
            if len(rest) < len(own) and residue(add_all(row.tolist())) % prime() == 1:
                return compact(add_all([1, -add_all(rest)]))
            return compact(add_all(own))

        return table_of(kept, shape[: len(kept)], map(cell, values, allowed.reshape(rows, -1)))


class _InRing(Arithmetic):
    """On SymPy's sparse polynomials, which multiply far faster than its expressions."""

    def __init__(self, ring: Any) -> None:
        self._ring = ring
        self._element = np.frompyfunc(lambda c: c if type(c) is int else ring(c), 1, 1)

    def cast(self, values: Array) -> Array:
        return np.asarray(self._element(values.astype(object)), object)

    def result(self, root: Table) -> Any:
        return self._ring(root.values.item()).as_expr()


def in_ring(tables: Iterable[Table]) -> _InRing | None:
    """The arithmetic for cells that are all polynomials in few symbols, with exact numbers."""
    ring = common_ring({cell for table in tables if not table.is_mask for cell in table.cells()})
    return None if ring is None else _InRing(ring)


def computed(task: Callable[[Arithmetic], Result], types: set[type]) -> tuple[Result, Coefficient]:
    """A task's result in the fastest arithmetic that suits these types, and the factor it lacks."""
    if types <= EXACT:
        return task(Arithmetic()), 1
    if types <= {*EXACT, float}:
        try:
            with np.errstate(over="raise", under="raise"):
                return task(floats := _Floats()), floats.scale
        except (FloatingPointError, OverflowError):
            pass
    return task(Careful() if types <= NUMERIC else _Symbolic()), 1


def joined(
    tables: Sequence[Table], kept: Sequence[int], summed: Sequence[int] = ()
) -> tuple[Table, Coefficient]:
    """`Arithmetic.join` for any numbers: a table, and a factor for the term's coefficient."""
    types = set().union(*(table.types() for table in tables))
    table, scale = computed(lambda arithmetic: arithmetic.join(tables, kept, summed), types)
    if table.values.dtype == object and not types <= EXACT:
        table = table.map(lambda cell: cell)  # all may be floats again
    return table, scale
