"""Weighted totals of one network, and their derivatives, in whatever kind of number it holds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Contraction, Likelihood
from mlrpoly.base.numbers.coefficients import EXACT, NUMERIC, Coefficient, divide, times
from mlrpoly.networks.network import Network, Term, build
from mlrpoly.networks.number_kinds import Arithmetic, computed
from mlrpoly.networks.plans.circuit import CircuitPlan
from mlrpoly.networks.plans.dense import DensePlan
from mlrpoly.networks.plans.junction import TooWide
from mlrpoly.networks.plans.plan import Plan
from mlrpoly.networks.tables import Conditional, Factor, Table, table_of, without_barren

# A known plan of this size takes about as long as building what is left under some evidence.
_SMALL_PLAN = 2**15


def weight_table(axis: int, size: int, likelihood: Likelihood) -> Table:
    return table_of([axis], [size], (likelihood.get(code, 0) for code in range(size)))


def contracted(network: Network, weights: Contraction, places: Mapping[int, int]) -> Term:
    """Hide the visible variables of `weights`, under those weights, and drop what is then barren.

    A variable with one possible state is sliced instead. The others move to their `places`. The
    result keeps the network's order of elimination, and nothing is summed out yet.
    """
    names, fixed, coefficient = dict(places), {}, 1
    factors: list[Factor] = list(network.factors)
    summed = (position for position in network.visible if position in weights)
    for number, position in enumerate(summed, network.n_hidden):
        likelihood = weights[position]
        if likelihood is not None and len(likelihood) == 1:
            # It stays visible until it is sliced, so that its own table is not dropped.
            names[position] = len(places) + number
            [(fixed[names[position]], weight)] = likelihood.items()
            coefficient = times(coefficient, weight)
            continue
        names[position] = ~number
        if likelihood is not None:
            factors.append(weight_table(position, network.sizes[position], likelihood))
    order = network.order and [names.get(axis, axis) for axis in network.order]
    scale, needed = without_barren([f.renamed(lambda axis: names.get(axis, axis)) for f in factors])
    coefficient, sliced = build(times(coefficient, scale), needed, order=order, fixed=fixed)
    scale, kept = without_barren(sliced.factors)
    if len(kept) == len(sliced.factors):
        return coefficient, sliced
    return build(times(coefficient, scale), kept, order=sliced.order)


def total(network: Network, scope: Scope, weights: Contraction) -> Coefficient:
    """Return the sum over all the network's variables, with these weights on some.

    Where it pays, the evidence is sliced and the barren factors dropped first, and only what is
    left is planned.
    """
    rows = {p: row for p in network.visible if (row := weights.get(p)) is not None}
    if _is_worth_reducing(network, rows):
        coefficient, rest = contracted(network, {p: rows.get(p) for p in network.visible}, {})
        return times(coefficient, _planned_total(rest, scope, {})) if coefficient else coefficient
    return _planned_total(network, scope, rows)


def _is_worth_reducing(network: Network, rows: Mapping[int, Likelihood]) -> bool:
    plan, n_fixed = network.known_plan, sum(len(row) == 1 for row in rows.values())
    if plan is not None and plan.size <= _SMALL_PLAN:
        return False
    if isinstance(plan, CircuitPlan):  # what is left would have to be searched again
        return n_fixed == len(network.visible)
    return n_fixed > 0 or any(isinstance(table, Conditional) for table in network.tables)


def _planned_total(network: Network, scope: Scope, rows: Mapping[int, Likelihood]) -> Coefficient:
    weights, units = _weight_tables(network, rows)
    tables, plan = [*network.tables, *weights.values()], network.plan(scope)
    if not network.types.union(*(table.types() for table in weights.values())) <= NUMERIC:
        plan = _inputs_first(network, plan)
    [root], scale = computed(
        lambda kind: [plan.total(weights, kind)], tables, scaled=isinstance(plan, DensePlan)
    )
    value = times(root.values.item(), scale)
    return divide(value, math.prod(units.values())) if units else value


def gradient(network: Network, scope: Scope, weights: Contraction) -> dict[int, list[Coefficient]]:
    """Return for each visible variable the derivative of `total` by the weight of each state."""
    rows = {p: row for p in network.visible if (row := weights.get(p)) is not None}
    (tables, units), plan = _weight_tables(network, rows), network.plan(scope)
    found, _ = computed(
        lambda kind: plan.gradient(tables, kind), [*network.tables, *tables.values()]
    )
    if not units:
        return {table.axes[0]: table.cells() for table in found}
    whole = math.prod(units.values())
    return {
        axis: [divide(cell, whole // units.get(axis, 1)) for cell in values.tolist()]
        for (axis,), values in found
    }


def gradient_in(
    kind: Arithmetic, network: Network, scope: Scope, weights: Contraction
) -> dict[int, list[Coefficient]]:
    """Do as `gradient` does, in this arithmetic. Return the numbers that it finds as Fractions."""
    rows = {p: row for p in network.visible if (row := weights.get(p)) is not None}
    tables = {p: weight_table(p, network.sizes[p], row) for p, row in rows.items()}
    found = network.plan(scope).gradient(tables, kind)
    return {axis: list(map(Fraction, cells.tolist())) for (axis,), cells in found}


def _weight_tables(
    network: Network, rows: Mapping[int, Likelihood]
) -> tuple[dict[int, Table], dict[int, int]]:
    """Return a table for each variable's weights, and the number by which each was multiplied.

    Exact weights are made whole, since Fractions would cost a greatest common divisor at each step.
    """
    units = {}
    if network.types.union(type(w) for row in rows.values() for w in row.values()) <= EXACT:
        for position, row in rows.items():
            if Fraction in map(type, row.values()):
                units[position] = math.lcm(*(weight.denominator for weight in row.values()))
    whole = {p: {code: int(w * unit) for code, w in rows[p].items()} for p, unit in units.items()}
    tables = {p: weight_table(p, network.sizes[p], whole.get(p, row)) for p, row in rows.items()}
    return tables, units


def _inputs_first(network: Network, plan: Plan) -> Plan:
    """Return a plan that works through the gates from their inputs, unless it is much larger.

    A symbolic total then has the shape of the gates, which is the short way to write it.
    """
    if not isinstance(plan, DensePlan) or network.free or not network.gates:
        return plan
    # A variable goes after the last gate that reads it. One that only tables read goes last.
    readers: list[Factor] = [*network.gates, *(t for t in network.tables if len(t.axes) > 1)]
    last = {axis: place for place, factor in enumerate(readers) for axis in factor.axes}
    order = sorted(plan.tree.order, key=lambda axis: (last.get(axis, -1), axis < 0, -axis))
    with suppress(TooWide):
        if (tree := network.tree_of(order)).size <= 4 * plan.size:
            return DensePlan(tree, network.factors)
    return plan
