"""Single queries on a network of floats, without compiling it.

Compiling plans the whole network and writes out a circuit, which pays only over many queries. A
single one slices the tables by its evidence, drops the conditionals that it does not need, plans
what is left, and runs on dense arrays.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested import totals
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.semirings import Absent
from mlrpoly.base import budget
from mlrpoly.base.arrays import Array, Floats
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import Coefficient, divide, times
from mlrpoly.inference.evidence import Evidence, impossible
from mlrpoly.inference.routes import EngineRoute, Passes, Route
from mlrpoly.networks.number_kinds import as_floats
from mlrpoly.networks.plans.junction import JunctionTree, TooWide, best_tree
from mlrpoly.networks.plans.propagation import Propagation
from mlrpoly.networks.tables import Table, sizes_of

# A network is compiled once it has had a query for every so many of its cells, but not before its
# first few, and never if it is very large, since a sliced query then reads far less.
_CELLS_PER_QUERY, _FIRST_QUERIES, _MOST_COMPILED = 2**14, 6, 2**22


class DirectRoute(Route):
    """Answers by dense passes. Where those are too wide or underflow, the plain passes do."""

    def __init__(self, terms: Nested, passes: Passes) -> None:
        [(self._coefficient, self._network)] = terms.terms
        self._scope, self._passes = terms.scope, passes
        self._n_queries, self._cells = 0, 0.0
        self._last_tree: tuple[set[int], JunctionTree | None] = set(), None

    def has_earned_compiling(self) -> bool:
        """Count one more query, and return whether the compiled route now pays."""
        self._n_queries += 1
        if self._n_queries <= _FIRST_QUERIES:
            return False
        if not self._cells:
            self._cells = math.inf
            with suppress(TooWide):
                scopes = [table.axes for table in self._network.tables]
                self._cells = best_tree(scopes, self._network.sizes, _MOST_COMPILED, once=True).size
        return self._cells <= _CELLS_PER_QUERY * self._n_queries

    def _tree(self, tables: Sequence[Table]) -> JunctionTree:
        max_size = budget.current().max_size
        max_size = max_size and max(max_size, self._network.allowance)
        if (plan := self._network.known_plan) and max_size:
            max_size = max(max_size, plan.size)
        return best_tree([table.axes for table in tables], sizes_of(tables), max_size, once=True)

    def weight(self, evidence: Evidence) -> Coefficient:
        weights = {**dict.fromkeys(range(len(self._scope))), **evidence.weights()}
        scale, rest = totals.contracted(self._network, weights, {})
        scale = times(scale, Absent(self._scope, weights).factor(self._network.visible))
        with suppress(TooWide, FloatingPointError), np.errstate(all="raise"):
            tables = _in_floats(rest.tables)
            [log] = Propagation(self._tree(tables), tables, keep=False).log_totals
            return times(times(self._coefficient, scale), wide.exp(float(log)))
        return self._passes.weight(evidence)

    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        below = self._passes.divisor(self.weight(given), given) if given else 1
        return divide(self.weight(query & given), below)

    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        sizes, fixed = self._scope.sizes, given.fixed
        free = [position for position in range(len(sizes)) if position not in fixed]
        tables = [table.sliced(fixed) for table in self._network.tables]
        tables += (totals.weight_table(p, sizes[p], row) for p, row in given.weighted.items())
        held = sizes_of(tables)
        tables += (Table((p,), np.ones(sizes[p])) for p in free if p not in held)
        with suppress(TooWide, FloatingPointError), np.errstate(all="raise"):
            varying = _in_floats([table for table in tables if table.axes])
            # Evidence on the same variables as last time needs no new tree.
            known, tree = self._last_tree
            if tree is None or known != fixed.keys():
                self._last_tree = set(fixed), (tree := self._tree(varying))
            passes = Propagation(tree, varying)
            constants = (table.values.item() for table in tables if not table.axes)
            if passes.log_totals[0] == -math.inf or not all(constants):
                raise impossible(self._scope, given)
            rows = passes.marginals([(position,) for position in free])
            return {p: (row[:, 0] / row.sum()).tolist() for p, row in zip(free, rows, strict=True)}
        return self._passes.posteriors(given)

    def log_table(self, positions: Sequence[int], given: Evidence) -> Floats:
        """Return log P(these variables | evidence), with an axis for each variable."""
        own = EngineRoute.of_marginal(self._passes, positions, given)
        return own.log_table(range(len(positions)), Evidence())

    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        own = EngineRoute.of_marginal(self._passes, positions, given)
        return own.conditional_table(range(len(positions)), Evidence())


def direct_route(terms: Form, passes: Passes) -> DirectRoute | None:
    """Return the route for rounded terms if they are one network of nonnegative tables."""
    if terms.is_one_network() and not terms.has_negative():
        return DirectRoute(as_nested(terms), passes)
    return None


def _in_floats(tables: Sequence[Table]) -> list[Table]:
    """Return the tables in float64, or raise `FloatingPointError` if a cell is out of its range."""
    try:
        return [
            t if t.values.dtype == float else Table(t.axes, as_floats(t.values)) for t in tables
        ]
    except (OverflowError, TypeError):  # a TypeError comes from a number of unbounded range
        raise FloatingPointError from None
