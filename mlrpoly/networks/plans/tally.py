"""The total for each state of one axis, such as each possible sum of many dice.

This is variable elimination from the inputs of the gates towards that axis, which is kept. A gate's
output is computed from its inputs, and is not enumerated. So a counter of k states that reads a die
costs 6k cells, where its table has 6k². Nothing is recorded, which suits a pass that is made once.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import Coefficient, times
from mlrpoly.networks.number_kinds import Arithmetic, computed
from mlrpoly.networks.plans.elimination import ArraySemiring, elimination_steps
from mlrpoly.networks.plans.junction import Clique, JunctionTree, TooWide, tree_of_order
from mlrpoly.networks.tables import Factor, Gate, Table, factor_sizes

# A tree is used if it has few cells in all, or if no clique enumerates more than a few axes.
_FEW_CELLS, _FEW_AXES, _MOST_CELLS = 2**18, 5, 2**29


def tally(factors: Sequence[Factor], axis: int) -> list[Coefficient] | None:
    """Sum the product of the factors over all other axes, for each state of this one.

    It returns None if the factors are too entangled for this order of elimination.
    """
    sizes = factor_sizes(factors)
    if (tree := _narrow_tree(factors, sizes, axis)) is None:
        return None

    def task(arithmetic: Arithmetic) -> list[Table]:
        semiring = _Scattering(arithmetic, sizes, axis)
        *_, last = (step.message for step in elimination_steps(tree, factors, semiring))
        return [last]

    tables = [factor for factor in factors if isinstance(factor, Table)]
    [table], scale = computed(task, tables, scaled=True)
    return [times(cell, scale) for cell in table.cells()]


def chain_order(
    factors: Sequence[Factor], sizes: Mapping[int, int], kept: int | None = None
) -> list[int]:
    """Order the axes so that each goes just after the last gate that reads it, and `kept` last.

    A gate is due once the last visible variable that it depends on is reached. So two chains that
    read the same variables, such as a maximum and a minimum, advance together. Visible variables
    that no gate reads go first, and hidden ones, such as the class of a mixture, go last.
    """
    gates = [factor for factor in factors if isinstance(factor, Gate)]
    due: dict[int, int] = {}
    for gate in gates:
        due[gate.output] = max(due.get(axis, max(axis, 0)) for axis in gate.inputs)
    gates.sort(key=lambda gate: due[gate.output])
    last = {axis: place for place, gate in enumerate(gates) for axis in gate.axes}

    def rank(axis: int) -> tuple[bool, float, bool]:
        return axis == kept, last.get(axis, -1 if axis >= 0 else math.inf), axis < 0

    return sorted(sizes, key=rank)


def _narrow_tree(
    factors: Sequence[Factor], sizes: Mapping[int, int], kept: int
) -> JunctionTree | None:
    with suppress(TooWide):
        tree = tree_of_order(chain_order(factors, sizes, kept), [f.axes for f in factors], sizes)
        total, widest = 0, 0
        for clique in tree.cliques:
            outputs = {f.output for n in clique.tables if isinstance(f := factors[n], Gate)}
            enumerated = [sizes[axis] for axis in clique.axes if axis not in outputs]
            cells = max(math.prod(enumerated), math.prod(sizes[a] for a in clique.separator))
            if cells > limits.CELLS:
                return None
            total, widest = total + cells, max(widest, len(enumerated))
        if total <= _FEW_CELLS or (widest <= _FEW_AXES and total <= _MOST_CELLS):
            return tree
    return None


class _Scattering(ArraySemiring[Any]):
    """Sums of products in which each cell is added to the place that the gates send it to."""

    def __init__(self, arithmetic: Arithmetic, sizes: Mapping[int, int], kept: int) -> None:
        self._arithmetic, self._sizes, self._kept = arithmetic, sizes, kept

    def message(self, clique: Clique, operands: list[Factor]) -> Table:
        """Return the clique's message, which also holds the kept axis once that is reached."""
        arithmetic, sizes = self._arithmetic, self._sizes
        gates = [operand for operand in operands if isinstance(operand, Gate)]
        tables = [operand for operand in operands if isinstance(operand, Table)]
        held = dict.fromkeys(axis for operand in operands for axis in operand.axes)
        targets = (*clique.separator, *{self._kept} & held.keys() - set(clique.separator))
        if not gates:
            return arithmetic.join(tables, targets, [a for a in held if a not in targets])

        outputs = {gate.output for gate in gates}
        enumerated = [axis for axis in held if axis not in outputs]
        shape = [sizes[axis] for axis in enumerated]
        states = dict(zip(enumerated, np.indices(shape, sparse=True), strict=True))
        for gate in gates:
            states[gate.output] = gate.codes[tuple(states[axis] for axis in gate.inputs)]
        cells = [arithmetic.cast(t.values)[tuple(states[axis] for axis in t.axes)] for t in tables]
        product = cells[0] if cells else arithmetic.cast(np.ones((), object))
        for others in cells[1:]:
            product = arithmetic.multiply(product, others)

        places, parts = np.zeros(shape, np.intp), np.empty(shape, product.dtype)
        parts[...] = product
        for axis in targets:
            places = places * sizes[axis] + states[axis]
        sums = np.zeros([sizes[axis] for axis in targets], product.dtype)
        arithmetic.operations.add.at(sums.reshape(-1), places.ravel(), parts.ravel())
        return Table(targets, sums)
