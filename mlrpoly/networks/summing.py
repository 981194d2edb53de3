"""Summing free hidden variables out at once, wherever that leaves a term no larger.

This keeps marginals readable: a chain with one variable summed out is again a chain. The gates and
the variables that they read are left alone, unless the whole term becomes one small table.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import Coefficient, times
from mlrpoly.networks.network import Network, Term, build
from mlrpoly.networks.number_kinds import joined
from mlrpoly.networks.plans.junction import JunctionTree, TooWide, best_tree
from mlrpoly.networks.tables import Factor, Gate, Table, sizes_of

_SMALL_TABLE = 2**16
_PASSES = 64  # a small marginal as one table is worth the work of this many passes
_FEW_GATES = 32  # with more, finding a junction tree would cost more than the summing can save


def known_tree(network: Network) -> JunctionTree | None:
    """Return the network's junction tree if it has a dense one that is quick to find."""
    with suppress(TooWide):
        if network.order is not None:
            return network.tree_of(network.order)
        if len(network.gates) <= _FEW_GATES:
            return best_tree(
                [factor.axes for factor in network.factors], network.sizes, limits.SIZE
            )
    return None


def settled(term: Term) -> Term:
    """Return the same term, with the hidden variables summed out that cost nothing to lose."""
    network = term[1]
    if not network.n_hidden or (tree := known_tree(network)) is None:
        return term
    sizes, rank = network.sizes, {axis: place for place, axis in enumerate(tree.order)}
    volume = math.prod(sizes[axis] for axis in network.visible)
    work = min(_PASSES * tree.size, max(tree.size, limits.SIZE))

    def is_no_larger(other: Term) -> bool:
        return other[1].tree_of(other[1].order or ()).size <= tree.size

    if volume <= min(tree.size, _SMALL_TABLE) and (whole := without_hidden(term, work, tree)):
        return whole if is_no_larger(whole) else term

    def is_leaf(axis: int, others: set[int], tables: Sequence[Table]) -> bool:
        """Return whether summing the axis joins only what the tree joins anyway."""
        return len(tables) == 1 or all(rank[other] > rank[axis] for other in others)

    def is_link(axis: int, others: set[int], tables: Sequence[Table]) -> bool:
        """Also allow an axis between two others, if the table that replaces it is no larger."""
        cells = math.prod(sizes[other] for other in others)
        is_small = cells <= sum(t.values.size for t in tables) and cells * sizes[axis] <= work
        return is_leaf(axis, others, tables) or (len(others) <= 2 and is_small)

    if not network.free:
        return term
    found = _summed(term[0], network.factors, tree.order, is_link)
    return found if is_no_larger(found) else _summed(term[0], network.factors, tree.order, is_leaf)


def without_hidden(term: Term, most_cells: int, tree: JunctionTree | None) -> Term | None:
    """Sum every hidden variable out along a tree, unless that takes more than `most_cells`."""
    coefficient, network = term
    with suppress(TooWide):
        if tree and network.tree_of(sorted(tree.order, key=lambda a: a >= 0)).size <= most_cells:
            tables = [*network.tables, *(gate.as_table() for gate in network.gates)]
            return _summed(coefficient, tables, tree.order, lambda *_: True)
    return None


def _summed(
    coefficient: Coefficient,
    factors: Sequence[Factor],
    order: Sequence[int],
    wanted: Callable[[int, set[int], Sequence[Table]], bool],
) -> Term:
    """Sum out, in this order, each hidden axis that no gate holds and that `wanted` accepts.

    `wanted` is given the axis, its neighbours and its tables. An axis that it turns down is offered
    again once only one table holds it.
    """
    gates = [factor for factor in factors if isinstance(factor, Gate)]
    tables = {number: f for number, f in enumerate(factors) if isinstance(f, Table)}
    sizes = sizes_of(tables.values())
    holding: dict[int, set[int]] = defaultdict(set)
    for number, table in tables.items():
        for axis in table.axes:
            holding[axis].add(number)
    in_gates = {axis for gate in gates for axis in gate.axes}
    left = {axis: None for axis in order if axis < 0 and axis not in in_gates}
    queue = list(left)
    for axis in queue:
        if axis not in left:
            continue
        own = [tables[number] for number in sorted(holding[axis])]
        others = {other for table in own for other in table.axes} - {axis}
        if own and not wanted(axis, others, own):
            continue
        del left[axis]
        if not own:  # the tables that held it were constant along it
            coefficient = times(coefficient, sizes[axis])
            continue
        table, scale = joined(own, sorted(others), [axis])
        coefficient, numbers = times(coefficient, scale), holding.pop(axis)
        for number in numbers:
            del tables[number]
        number = min(numbers)
        tables[number] = _trimmed(table)
        for other in others:
            holding[other] -= numbers
            if other in tables[number].axes:
                holding[other].add(number)
            if len(holding[other]) < 2:
                queue.append(other)
    return build(coefficient, [*tables.values(), *gates], order=order)


def _trimmed(table: Table) -> Table:
    """Drop the axes along which a table is constant, for floats up to the rounding of a sum."""
    axes, values = list(table.axes), table.values
    for place in reversed(range(len(axes))):
        first = values.take([0], place)
        if values.dtype == float:
            is_constant = (np.abs(values - first) <= 2.0**-50 * np.abs(first)).all()
        else:
            is_constant = (values == first).all()
        if is_constant:
            values = first.squeeze(place)
            del axes[place]
    return Table(tuple(axes), values)
