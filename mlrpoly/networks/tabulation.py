"""The table of a nonnegative network over its visible variables, in floats of known accuracy.

Tables are multiplied in pairs, with the smallest result first. So a mixture ends in one product of
two matrices, each of which holds half of the variables.
"""

from __future__ import annotations

import math
from collections import Counter
from itertools import combinations

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.deadline import Deadline
from mlrpoly.errors import LimitError
from mlrpoly.networks.network import Network
from mlrpoly.networks.number_kinds import as_floats
from mlrpoly.networks.tables import Axes, Gate, Table

_LEAST_PRODUCT = 1e-300


def tabulated(network: Network, scale: float, deadline: Deadline) -> tuple[Table, int]:
    """Return `scale` times the network, and the most roundings that any cell has been through.

    It raises a `FloatingPointError` where a product may underflow, and a `LimitError` where a table
    would be too large.
    """
    whole = (f.as_table() if isinstance(f, Gate) else f for f in network.factors)
    tables = [Table((), np.array(scale)), *(Table(t.axes, as_floats(t.values)) for t in whole)]
    tables.append(Table((), np.ones(())))  # so that even a lone table has its hidden axes summed
    roundings = 2 * len(tables)

    def volume(axes: Axes) -> int:
        return math.prod(network.sizes[axis] for axis in axes)

    def kept(pair: tuple[int, int]) -> Axes:
        counts = Counter(axis for place in pair for axis in tables[place].axes)
        return tuple(axis for axis, count in counts.items() if axis >= 0 or count < holders[axis])

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        is_linked = any(axis < 0 and axis in tables[pair[1]].axes for axis in tables[pair[0]].axes)
        return not is_linked, volume(kept(pair))

    while len(tables) > 1:
        deadline.check()
        holders = Counter(axis for table in tables for axis in table.axes)
        first, second = min(combinations(range(len(tables)), 2), key=cost)
        axes = kept((first, second))
        right, left = tables.pop(second), tables.pop(first)
        if volume(axes) > limits.CELLS:
            raise LimitError("The network is too wide to be tabulated.")
        if _least(left) * _least(right) < _LEAST_PRODUCT:
            raise FloatingPointError
        every = list(dict.fromkeys(left.axes + right.axes))
        roundings += volume(tuple(every)) // volume(axes)
        mine, its, out = ([every.index(a) for a in own] for own in (left.axes, right.axes, axes))
        tables.append(
            Table(axes, np.einsum(left.values, mine, right.values, its, out, optimize=True))
        )
    return tables[0], roundings


def _least(table: Table) -> float:
    """Return the least cell above 0."""
    return float(np.min(table.values, where=table.values > 0, initial=math.inf))
