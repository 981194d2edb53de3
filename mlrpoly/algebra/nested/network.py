"""One nested term without its coefficient: a product of factors, summed over hidden variables."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.nested.factors import Factor, Gate, factor_sizes
from mlrpoly.algebra.nested.plans.dense import DensePlan
from mlrpoly.algebra.nested.plans.junction import JunctionTree, TooWide, best_tree, tree_of_order
from mlrpoly.algebra.nested.plans.plan import Plan
from mlrpoly.algebra.nested.plans.planning import best_plan
from mlrpoly.algebra.nested.tables import Axes, Table
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import budget
from mlrpoly.errors import LimitError, listing, rough


class Network:
    """The factors of a term, in the shape that `building.build` gives them. It is never changed.

    The hidden axes are -1, -2, and so on, with no gap, and every axis has at least two states. A
    table's axes are in rising order. Each gate is read by some factor, and comes after the gates
    that it reads. A hidden axis that no gate determines is called *free*.
    """

    def __init__(
        self, tables: tuple[Table, ...], gates: tuple[Gate, ...], order: Sequence[int] | None
    ) -> None:
        """`order`, if given, is an order of elimination that is known to give a good dense plan."""
        self.tables, self.gates, self._order = tables, gates, order
        self.factors: tuple[Factor, ...] = tables + gates
        self.sizes = factor_sizes(self.factors)
        self.visible = sorted(axis for axis in self.sizes if axis >= 0)
        self.n_hidden = len(self.sizes) - len(self.visible)
        self.known_plan: Plan | None = None
        """The plan, once some pass has needed it."""
        self.allowance = 0
        """A size that its plan may have whatever the budget, since its parts were allowed as much.
        """

    @cached_property
    def free(self) -> set[int]:
        return set(range(-self.n_hidden, 0)).difference(gate.output for gate in self.gates)

    @cached_property
    def undetermined(self) -> set[int]:
        """The free axes, and the outputs of the gates that depend on one."""
        found = set(self.free)
        for gate in self.gates:
            if not found.isdisjoint(gate.inputs):
                found.add(gate.output)
        return found

    @cached_property
    def key(self) -> frozenset[Any]:
        """A value that is equal for networks with the same factors."""
        tables = Counter((t.axes, t.values.shape, _contents(t)) for t in self.tables)
        gates = ((gate.axes, gate.size, gate.codes.tobytes()) for gate in self.gates)
        return frozenset([*tables.items(), *gates])

    @cached_property
    def types(self) -> set[type]:
        return set().union(*(table.types() for table in self.tables))

    @property
    def order(self) -> Sequence[int] | None:
        """The order of its dense plan, if that is known. Slices of it can use the same order."""
        plan = self.known_plan
        return plan.tree.order if isinstance(plan, DensePlan) else self._order

    def plan(self, scope: Scope) -> Plan:
        """Return the plan, which is made within the current budget if there is none yet.

        The scope serves only to name the variables in a `LimitError`.
        """
        if self.known_plan is None and self._order is not None:
            self.known_plan = DensePlan(self.tree_of(self._order), self.factors)
        if self.known_plan is None:
            max_size = budget.current().max_size
            max_size = max_size and max(max_size, self.allowance)
            try:
                self.known_plan = best_plan(self.factors, self.sizes, max_size)
            except TooWide as fault:
                raise too_wide(fault, scope, max_size) from None
        return self.known_plan

    def tree_of(self, order: Sequence[int]) -> JunctionTree:
        return tree_of_order(order, [factor.axes for factor in self.factors], self.sizes)

    def tables_in_chain_order(self) -> list[Table]:
        """Return the tables so that a chain of gates through them adds little width.

        That is depth first along the junction tree if one is known, and else by their variables.
        """
        if self.order is None:
            return sorted(self.tables, key=lambda table: table.axes[::-1])
        numbers = self.tree_of(self.order).tree_order()
        return [self.tables[number] for number in numbers if number < len(self.tables)]


Term: TypeAlias = tuple[Coefficient, Network]


def _contents(table: Table) -> Any:
    """Return a hashable value for the cells. As objects, many floats would take far more room."""
    if table.values.dtype == float and table.values.size > 64:
        return hashlib.sha256(np.ascontiguousarray(table.values + 0.0).data).digest()
    return tuple(table.cells())


def tree_within_budget(
    scopes: Sequence[Axes], sizes: Mapping[int, int], scope: Scope, *, once: bool = False
) -> JunctionTree:
    """Return the best junction tree of tables with these axes, or raise the error of `too_wide`."""
    max_size = budget.current().max_size
    try:
        return best_tree(scopes, sizes, max_size, once=once)
    except TooWide as fault:
        raise too_wide(fault, scope, max_size) from None


def too_wide(fault: TooWide, scope: Scope, max_size: int | None) -> LimitError:
    """Return the error for a junction tree that is too large, which names its widest clique."""
    names = [scope.variables[axis].name for axis in fault.widest if axis >= 0]
    among = f", among them {listing(names)}" if names else ", all of them summed out"
    limit = f", and max_size is {max_size:,}" if max_size else ""
    return LimitError(
        f"The nested form would have a size of {'' if fault.whole else 'at least '}"
        f"{rough(fault.size)} cells{limit}. Its widest clique has {len(fault.widest)} "
        f"variables{among}. Fix or drop some variables first, or {budget.ADVICE}."
    )
