"""Choosing the order in which a clique's messages are multiplied and its axes summed out.

A plan counts only the cells of its cliques. On many rows, a clique also pays for multiplying its
messages together, while its own table is the same for all rows. So it is often cheaper to sum some
axes out against only the messages that have them, and to multiply the others in afterwards. The
functions here see only sets of axes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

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
