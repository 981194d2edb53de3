"""How a probability of a Bayesian network changes with each entry of its tables.

The probability is a ratio of two totals, and each total is linear in every entry. So one pass up
and down a junction tree gives all its partial derivatives (Darwiche). An entry cannot change alone,
since its row sums to 1. The others of its row are scaled in proportion, as Chan and Darwiche do.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.directed import Directed
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import Coefficient, divide, plus, times
from mlrpoly.networks.factors import factor_sizes
from mlrpoly.networks.network import tree_within_budget
from mlrpoly.networks.number_kinds import Arithmetic, computed
from mlrpoly.networks.plans.dense import beliefs
from mlrpoly.networks.tables import Table

_times, _plus = np.frompyfunc(times, 2, 1), np.frompyfunc(plus, 2, 1)


def sensitivities(network: Directed, above: Form, below: Form) -> tuple[Coefficient, list[Array]]:
    """Return the mean of `below`, and the derivatives of the mean of `above` divided by it.

    There is an array for each variable, in the shape of its table. If the mean is 0, there are
    none.
    """
    # The tables of the other variables sum to 1 whatever their entries are.
    relevant = sorted(network.ancestors([*above.used(), *below.used()]))
    families = [network.families[position] for position in relevant]
    (top, by_top), (bottom, by_bottom) = (_gradient(network, families, f) for f in (above, below))
    if not bottom:
        return bottom, []
    found = [np.zeros(table.values.shape, object) for table in network.families]
    ratio, inverse = divide(top, bottom), divide(1, bottom)
    for table, first, second in zip(families, by_top, by_bottom, strict=True):
        partial = _times(_plus(first, _times(second, _cell(-ratio))), _cell(inverse))
        size = table.values.shape[-1]
        rows = map(_covaried, table.values.reshape(-1, size).tolist(), partial.reshape(-1, size))
        found[table.axes[-1]] = np.array(list(rows), object).reshape(table.values.shape)
    return bottom, found


def _cell(value: Coefficient) -> Array:
    return np.fromiter([value], object)


def _covaried(entries: list[Coefficient], partials: Any) -> list[Coefficient]:
    """Return the derivative by each entry of a row, when the others give way in proportion.

    If the others are all 0, they give way equally.
    """
    if len(entries) == 1:
        return [0]
    shares, weighed = _others(entries), _others(list(map(times, entries, partials)))
    plain = _others(list(partials))
    means = (
        divide(total, share) if share else divide(equal_total, len(entries) - 1)
        for share, total, equal_total in zip(shares, weighed, plain, strict=True)
    )
    return [plus(own, -mean) for own, mean in zip(partials, means, strict=True)]


def _others(values: list[Coefficient]) -> list[Coefficient]:
    """Return for each value the sum of the others. To subtract it from the total could cancel."""
    before = accumulate(values[:-1], plus, initial=0)
    after = list(accumulate(values[:0:-1], plus, initial=0))
    return list(map(plus, before, reversed(after)))


def _gradient(
    network: Directed, families: Sequence[Table], function: Form
) -> tuple[Coefficient, list[Array]]:
    """Return the mean of a function, and its partial derivative by each cell of these tables."""
    total: Coefficient = 0
    found = [np.zeros(table.values.shape, object) for table in families]
    for value, own in as_nested(function).terms:
        tables = [*families, *own.tables, *(gate.as_table() for gate in own.gates)]
        *parts, whole = _derivatives(network, tables, families)
        total = plus(total, times(value, whole.values.item()))
        for place, (table, part) in enumerate(zip(families, parts, strict=True)):
            cells = part.spread(table.axes).astype(object)
            found[place] = _plus(found[place], _times(cells, _cell(value)))
    return total, found


def _derivatives(network: Directed, tables: list[Table], wanted: Sequence[Table]) -> list[Table]:
    """Return the derivative of the tables' total by each wanted one, and then that total."""
    axes = [table.axes for table in tables]
    tree = tree_within_budget(axes, factor_sizes(tables), network.scope, once=True)
    scopes = [*((table.axes, table) for table in wanted), ((), None)]

    def task(arithmetic: Arithmetic) -> list[Table]:
        return beliefs(tree, tables, scopes, arithmetic)

    return computed(task, tables)[0]
