"""Adding one clique's products and sums to a circuit.

There are two ways. The sparse one leaves out zeros and shares equal nodes. The blocked one keeps
whole arrays, so that NumPy can multiply the messages by broadcasting and apply the table by
`matmul`. Either can also rescale: each array of nodes carries a bound on its least value above 0,
and is divided by its largest value in each row before that bound nears underflow.

Within a clique, the order of the products and sums matters too. A plan counts only the cells of its
cliques. On many rows, a clique also pays for multiplying its messages together, while its own table
is the same for all rows. So it is often cheaper to sum some axes out against only the messages that
have them, and to multiply the others in afterwards.
"""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.logarithms import log_sum_exp
from mlrpoly.circuits.blueprint import Purpose
from mlrpoly.circuits.circuit import LEAST_SAFE_LOG, NARROWEST, RESCALE_BELOW, Circuit
from mlrpoly.networks.tables import Table

Axes: TypeAlias = frozenset[int]

# These constants were tuned with benchmarks/circuits.py.

# The best pair is searched for among this many of the smallest operands.
FEW_OPERANDS = 8
# A clique is split only if it has more cells, and no more different operands, than these.
_FEW_CELLS, _MANY_OPERANDS = 48, 24


class StepCosts(NamedTuple):
    """What a back end spends on one row, for each thing that a step has."""

    product: float
    cell: float
    fused_cell: float
    """A cell whose last product is taken inside its sum."""
    output: float
    layer: float


def cells_of(axes: Axes, sizes: Mapping[int, int]) -> int:
    return math.prod(sizes[axis] for axis in axes)


def best_pair(operands: Sequence[Axes], sizes: Mapping[int, int]) -> tuple[int, int]:
    """Return the places of the two operands with the smallest product.

    The smallest must be last.
    """
    pairs = combinations(range(max(0, len(operands) - FEW_OPERANDS), len(operands)), 2)
    return min(pairs, key=lambda pair: cells_of(operands[pair[0]] | operands[pair[1]], sizes))


def first_to_sum(
    kept: Axes,
    eliminated: Axes,
    operands: Sequence[Axes],
    sizes: Mapping[int, int],
    costs: StepCosts,
) -> Axes:
    """Return the eliminated axes to sum out first. If one step is cheapest, that is all of them."""
    if len(eliminated) < 2 or cells_of(kept | eliminated, sizes) <= _FEW_CELLS:
        return eliminated
    distinct = list(dict.fromkeys(operands))
    if len(distinct) > _MANY_OPERANDS:
        return eliminated

    def cost(first: Axes) -> float:
        rest = kept | eliminated - first
        total = _step_cost([own for own in distinct if own & first], rest, first, sizes, costs)
        if later := eliminated - first:
            total += _step_cost(
                [rest, *(own for own in distinct if not own & first)], kept, later, sizes, costs
            )
        return total

    options = [eliminated]
    for axis in sorted(eliminated):
        # Take along every axis that no further operand has.
        options.append(eliminated.difference(*(own for own in distinct if axis not in own)))
        spanned = frozenset().union(*(own for own in distinct if axis in own))
        options.append(eliminated.difference(*(own for own in distinct if not own <= spanned)))
    return min(filter(None, dict.fromkeys(options)), key=cost)


def _step_cost(
    operands: list[Axes], kept: Axes, eliminated: Axes, sizes: Mapping[int, int], costs: StepCosts
) -> float:
    cells = cells_of(kept | eliminated, sizes)
    total = costs.cell * cells + costs.output * cells_of(kept, sizes) + costs.layer
    while len(operands) > 1:
        operands.sort(key=lambda own: -cells_of(own, sizes))
        low, high = best_pair(operands, sizes)
        operands.append(operands.pop(high) | operands.pop(low))
        price = costs.product * cells_of(operands[-1], sizes) + costs.layer
        total += price if operands[1:] else min(price, (costs.fused_cell - costs.cell) * cells)
    return total


_RESOLUTION = 2.0**46  # logs that agree to its inverse differ only by their rounding
_SHARING = 8  # edges for each product, from which it pays to store the products
_MATRIX_CELLS = 12  # from which a full table on shared inputs is kept as a matrix


class Style(NamedTuple):
    """How to lay out cliques for one purpose.

    The numbers were tuned with benchmarks/circuits.py.
    """

    costs: StepCosts
    cells_per_edge: float
    """A clique stays whole if it has at most this many cells for each edge of the sparse way."""
    small_clique: int
    """A clique of at most this many cells stays whole in any case."""
    least_sums: int
    """A whole clique needs at least this many sums that read the same inputs."""


_FOR_NUMPY = Style(
    StepCosts(product=1, cell=0.25, fused_cell=math.inf, output=0.7, layer=12),
    cells_per_edge=2.5,
    small_clique=64,
    least_sums=1,
)
_FOR_NUMBA = Style(
    StepCosts(product=2.5, cell=1, fused_cell=1.9, output=0.7, layer=6),
    cells_per_edge=1.5,
    small_clique=0,
    least_sums=2,
)
STYLES = {
    Purpose.NUMPY: _FOR_NUMPY,
    Purpose.TERMS: _FOR_NUMPY,
    Purpose.NUMBA: _FOR_NUMBA,
    Purpose.SAMPLING: _FOR_NUMBA._replace(cells_per_edge=0),  # No clique stays whole.
}


class Nodes(NamedTuple):
    """A table of nodes, and a bound below the log of each of their values that is not 0."""

    table: Table
    log_least: float

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(self.table.axes)


class CliqueBuilder:
    """Adds the cliques of one term. `sizes` gives the number of states of each axis.

    Attributes:
        last_least: the bound of the latest message.
        is_safe: whether rescaling has kept every bound clear of underflow.
    """

    def __init__(
        self, circuit: Circuit, sizes: Mapping[int, int], *, style: Style, rescales: bool
    ) -> None:
        self.circuit = circuit
        self._sizes = sizes
        self._style = style
        self._rescales = rescales
        self.last_least = 0.0
        self.is_safe = True

    def message(self, logs: Table, n_kept: int, operands: list[Nodes]) -> Nodes:
        """Return for each cell of the first `n_kept` axes the node of Σ exp(logs)·Π operands.

        The weights of each such cell must sum to 1, or be all 0. Each intermediate sum is
        normalised in the same way.
        """
        kept = logs.axes[:n_kept]
        while True:
            eliminated = frozenset(logs.axes[n_kept:])
            axes = [operand.axes for operand in operands]
            first = first_to_sum(frozenset(kept), eliminated, axes, self._sizes, self._style.costs)
            if first == eliminated:
                return self._step(logs, n_kept, operands)
            rest = tuple(axis for axis in logs.axes if axis not in first)
            order = rest + tuple(axis for axis in logs.axes if axis in first)
            values = logs.spread(order)
            totals = log_sum_exp(values.reshape(math.prod(values.shape[: len(rest)]), -1).copy())
            logs = Table(rest, totals.reshape(values.shape[: len(rest)]))
            shares = (
                values
                - np.where(logs.values > -np.inf, logs.values, 0)[(..., *[None] * len(first))]
            )
            summed = self._step(
                Table(order, shares), len(rest), [own for own in operands if own.axes & first]
            )
            operands = [summed, *(own for own in operands if not own.axes & first)]

    def _step(self, logs: Table, n_kept: int, operands: list[Nodes]) -> Nodes:
        """Do what `message` does, by multiplying all the operands and then summing once."""
        operands = sorted(operands, key=_by_falling_size)
        weights = logs.values.reshape(math.prod(logs.values.shape[:n_kept]), -1)
        is_whole = bool(self._style.cells_per_edge and operands) and self._is_full(
            logs, n_kept, weights, operands
        )
        while len(operands) > 2:
            self._merge(operands, is_whole)
        add = self._blocks if is_whole else self._sums
        nodes = add(logs, n_kept, weights, operands).reshape(logs.values.shape[:n_kept])
        least = sum(operand.log_least for operand in operands)
        least += weights.min(initial=0, where=weights > -np.inf) if self._rescales else 0
        found = self._bounded(Table(logs.axes[:n_kept], nodes), least)
        self.last_least = found.log_least
        return found

    def product(self, first: Nodes, second: Nodes, is_whole: bool = False) -> Nodes:
        axes = tuple(sorted({*first.table.axes, *second.table.axes}))
        multiply = self.circuit.all_products if is_whole else self.circuit.products
        nodes = multiply(*(np.atleast_1d(side.table.spread(axes)) for side in (first, second)))
        table = Table(axes, nodes.reshape([self._sizes[axis] for axis in axes]))
        return self._bounded(table, first.log_least + second.log_least)

    def _bounded(self, table: Table, log_least: float) -> Nodes:
        """Return the nodes with their bound, after rescaling them if it is low."""
        if log_least >= RESCALE_BELOW:
            return Nodes(table, log_least)
        self.is_safe &= log_least >= LEAST_SAFE_LOG
        distinct, places = np.unique(table.values.ravel(), return_inverse=True)
        nodes = np.where(distinct == self.circuit.zero, distinct, self.circuit.rescaled(distinct))
        rescaled = Table(table.axes, nodes[places].reshape(table.values.shape))
        return Nodes(rescaled, math.log(NARROWEST))

    def _joint_size(self, operands: Sequence[Nodes]) -> int:
        return math.prod(self._sizes[a] for a in {a for own in operands for a in own.table.axes})

    def _merge(self, operands: list[Nodes], is_whole: bool) -> None:
        """Replace the two operands that have the smallest product by that product."""
        start = max(0, len(operands) - FEW_OPERANDS)
        low, high = (
            start + n for n in best_pair([own.axes for own in operands[start:]], self._sizes)
        )
        second, first = operands.pop(high), operands.pop(low)
        insort(operands, self.product(first, second, is_whole), key=_by_falling_size)

    def _is_full(self, logs: Table, n_kept: int, weights: Floats, operands: list[Nodes]) -> bool:
        """Tell whether zeros and equal sums are so few that the clique is best kept whole."""
        if weights.size <= self._style.small_clique:
            return True
        unheld = frozenset(logs.axes[:n_kept]).difference(*(own.axes for own in operands))
        if cells_of(unheld, self._sizes) < self._style.least_sums:
            return False
        alive = weights > -np.inf
        inputs = np.zeros(logs.values.shape, np.int64)
        for (
            operand
        ) in operands:  # This hash only estimates the sharing, so a collision is harmless.
            inputs *= 1_000_003
            inputs += operand.table.spread(logs.axes)
        keys = np.rint(weights * _RESOLUTION), np.where(alive, inputs.reshape(alive.shape), -1)
        return bool(
            weights.size <= self._style.cells_per_edge * alive[_distinct_rows(keys)[0]].sum()
        )

    def _blocks(self, logs: Table, n_kept: int, _: Floats, operands: list[Nodes]) -> Integers:
        """Add the product of one or two operands, and then a matrix for each of its groups.

        A group is a case of the kept axes that the operands have. Its matrix has a row for each
        case of the other kept axes, and a column for each case of the operands' eliminated axes.
        """
        held = {axis for operand in operands for axis in operand.table.axes}
        kept, eliminated = logs.axes[:n_kept], logs.axes[n_kept:]
        groups, rows, columns, unread = (
            tuple(axis for axis in axes if (axis in held) == is_held)
            for axes in (kept, eliminated)
            for is_held in (True, False)
        )
        shape = [math.prod(self._sizes[a] for a in axes) for axes in (groups, rows, columns)]
        weights = logs.spread(groups + rows + columns + unread).reshape(math.prod(shape), -1)
        weights = log_sum_exp(weights.copy()) if unread else weights
        sides = [operand.table.spread(groups + columns) for operand in operands]
        if weights.size > shape[0] or weights.any():
            inputs = self.circuit.blocks(weights.reshape(shape), *sides)
        else:  # Nothing is summed or weighted.
            inputs = self.circuit.all_products(*sides) if sides[1:] else sides[0]
        nodes = inputs.reshape([self._sizes[axis] for axis in groups + rows])
        return np.asarray(Table(groups + rows, nodes).spread(kept))

    def _sums(self, logs: Table, n_kept: int, weights: Floats, operands: list[Nodes]) -> Integers:
        """Add sums whose edges have the one or two operands as their sides.

        A full table on inputs that all sums share becomes a matrix instead.
        """
        axes, shape, circuit = logs.axes, logs.values.shape, self.circuit
        alive = weights > -np.inf
        n_alive, one = int(np.count_nonzero(alive)), Table((), np.array(circuit.one, np.int32))

        def cells(table: Table, over: tuple[int, ...] = axes) -> Integers:
            return np.broadcast_to(table.spread(over), shape[len(axes) - len(over) :]).ravel()

        # The last product goes into the sums, unless enough cells would share it.
        if len(operands) == 2:
            n_products = self._joint_size(operands)
            if _SHARING * n_products > n_alive:
                pairs = circuit.pair_keys(*(cells(own.table) for own in operands))
                n_products = len(np.unique(pairs[alive.ravel()]))
            if _SHARING * n_products <= n_alive:
                self._merge(operands, False)
        left, right = [*(operand.table for operand in operands), one, one][:2]
        is_shared = right is one and set(left.axes).isdisjoint(axes[:n_kept])
        if is_shared and n_alive == alive.size >= _MATRIX_CELLS and alive.shape[1] > 1:
            firsts, places = _distinct_rows([np.rint(weights * _RESOLUTION)])
            return circuit.matrix(weights[firsts], cells(left, axes[n_kept:]))[places]
        sides = [cells(side).reshape(alive.shape) for side in (left, right)]
        keys = np.rint(weights * _RESOLUTION), np.where(alive, circuit.pair_keys(*sides), -1)
        firsts, places = _distinct_rows(keys)
        kept = alive[firsts]
        edges = (side[firsts][kept] for side in sides)
        return circuit.sums(kept.sum(axis=1), weights[firsts][kept], *edges)[places]


def _by_falling_size(operand: Nodes) -> int:
    return -operand.table.values.size


def _distinct_rows(parts: Sequence[Array]) -> tuple[Integers, Integers]:
    """Group the rows that are equal in all arrays. Return the first rows, and each row's group."""
    rows = np.concatenate([(part + 0).view(np.int64) for part in parts], axis=1)
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * 8}")[:, 0]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    order = firsts.argsort()  # rows stay in their order, and so near their inputs
    return firsts[order], order.argsort()[places]
