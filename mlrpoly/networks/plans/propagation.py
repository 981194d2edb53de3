"""Totals and all marginals of nonnegative float tables, by the Hugin algorithm.

The pass up the junction tree sums each clique's product to a message. The pass down multiplies that
product by the ratio of its parent's marginal to its own message, which makes it the clique's
posterior. The tables may have an axis `ROWS`, to treat many cases at once.

Messages are scaled, but a product may still underflow. A caller that must not lose the smallest
probabilities lets NumPy raise an error then.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.networks.plans.elimination import ArraySemiring, eliminate
from mlrpoly.networks.plans.junction import Clique, JunctionTree
from mlrpoly.networks.tables import Axes, Table

ROWS = 2**62
"""The axis that runs through the cases. It is never summed out."""

KEPT_CELLS = 2**21
"""The products are kept up to this many cells. Later ones are made again on the way down."""

_UNSCALED_FACTORS = 12  # after so many, a product is scaled again
_FEW_CELLS = 2048
_RECENT = 6  # a new marginal is summed from the smallest of so many of the latest ones


class _Step(NamedTuple):
    """What the pass down needs of a clique."""

    axes: Axes
    product: Floats | list[Table]
    """The product, or else its operands."""
    message: Table
    scale: Floats
    """That by which the sums of the product were divided to give the message."""


class Propagation(ArraySemiring[Table]):
    """The pass up, which is made at once. With `keep`, `marginals` can then make the pass down.

    A clique's axes are in the order of elimination, with `ROWS` last. So a message never has to be
    transposed, and the axes that are summed out come first, which is the fast case for NumPy.
    """

    def __init__(self, tree: JunctionTree, tables: Iterable[Table], *, keep: bool = True) -> None:
        self._tree, self._keep = tree, keep
        self._rank = {axis: place for place, axis in enumerate(tree.order)}
        self._kept: list[_Step] = []
        self._room = KEPT_CELLS
        self._scales: list[Floats] = []
        eliminate(tree, tables, self)
        self.log_totals: Floats = quiet_log(np.stack(np.broadcast_arrays(*self._scales))).sum(0)
        """The log of the total for each case."""

    def _product(self, axes: Axes, operands: list[Table], scales: list[Floats]) -> Floats:
        """Multiply the operands, smallest first. Factors that are taken out go to `scales`."""
        arrays = sorted((table.spread(axes) for table in operands), key=lambda array: array.size)
        product = arrays[0].astype(float, order="C") if arrays else np.ones(1)
        for count, array in enumerate(arrays[1:], 1):
            if all(map(int.__ge__, product.shape, array.shape)):
                product *= array
            else:
                product = np.multiply(product, array, order="C")
            if count % _UNSCALED_FACTORS == 0:
                product = _scaled(product, scales)
        return product

    def message(self, clique: Clique, operands: list[Table]) -> Table:
        axes = (*clique.eliminated, *sorted(clique.separator, key=self._rank.__getitem__), ROWS)
        product = self._product(axes, operands, self._scales)
        sums = _onto(Table(axes, product), axes[len(clique.eliminated) :])
        message = Table(sums.axes, _scaled(sums.values, self._scales))
        if self._keep:
            self._room -= product.size
            is_kept = self._room >= 0 or product.size <= _FEW_CELLS
            self._kept.append(
                _Step(axes, product if is_kept else operands, message, self._scales[-1])
            )
        return message

    def marginals(self, scopes: Sequence[Axes]) -> list[Floats]:
        """Return the posterior of each scope within a clique, with a last axis for the cases.

        It is 0 throughout for an impossible case. This uses the products up, so it works only once.
        """
        wanted, found = defaultdict(list), {}
        for scope in scopes:
            wanted[self._tree.home(scope)].append(scope)
        from_parent = {len(self._kept) - 1: np.ones(1)}
        while self._kept:
            axes, kept, message, scale = self._kept.pop()
            product = self._product(axes, kept, []) if isinstance(kept, list) else kept
            number, sums = len(self._kept), message.values * scale
            ratio = from_parent.pop(number) / (sums + (sums == 0))
            has_all_cases = product.shape[-1] >= ratio.shape[-1]
            known = [
                Table(axes, np.multiply(product, ratio, out=product if has_all_cases else None))
            ]
            children = self._tree.cliques[number].children
            for child in sorted(children, key=lambda child: -self._kept[child].message.values.size):
                from_parent[child] = _from_smallest(known, self._kept[child].message.axes).values
            for scope in wanted[number]:
                own = (*sorted(scope, key=self._rank.__getitem__), ROWS)
                found[scope] = _from_smallest(known, own).spread((*scope, ROWS))
        return [found[scope] for scope in scopes]


def _scaled(values: Floats, scales: list[Floats]) -> Floats:
    """Return the values over their sum for each case, and add those sums to `scales`."""
    scales.append(sums := values.reshape(-1, values.shape[-1]).sum(axis=0))
    return np.asarray(values / (sums + (sums == 0)))


def _from_smallest(known: list[Table], axes: Axes) -> Table:
    """Sum a marginal from the smallest known table that holds its axes, and add it to those."""
    holders = (table for table in (known[0], *known[-_RECENT:]) if set(axes) <= set(table.axes))
    known.append(_onto(min(holders, key=lambda table: table.values.size), axes))
    return known[-1]


def _onto(table: Table, axes: Axes) -> Table:
    """Sum out all but these axes, which are in the table's own order."""
    values, lengths = table.values, dict(zip(table.axes, table.values.shape, strict=True))
    if values.size <= _FEW_CELLS:
        return Table(axes, values.sum(tuple(n for n, a in enumerate(table.axes) if a not in axes)))
    # NumPy is slow on many short axes, so neighbours are merged, and one run is summed at a time.
    outer = 1
    for is_kept, run in groupby(table.axes, axes.__contains__):
        length = math.prod(lengths[axis] for axis in run)
        if is_kept:
            outer *= length
        else:
            values = np.einsum("ikj->ij", values.reshape(outer, length, -1))
    summed = values.reshape([lengths[axis] for axis in axes])
    return Table(axes, summed.copy() if len(axes) == len(table.axes) else summed)
