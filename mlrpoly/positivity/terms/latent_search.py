"""The most probable assignments of hidden trees, by branch and bound on many nodes at a time.

Each variable gets one more state, whose weight under each hidden state is the greatest of the real
ones. With the open variables in that state, the model's own circuit gives a node's bound. Any
further factors, such as an event's, are taken at their greatest there. Their variables are set
first, and meanwhile the node's marginal probability serves as a second bound.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlrpoly.algebra.compiling import scorer_of
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.arrays import MISSING, Codes, Floats
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, multiply_all
from mlrpoly.networks.network import Network, Term, build
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.networks.tables import Table
from mlrpoly.positivity.terms.mixture_search import TIE, Leaders

# The children that are bounded together, and the same while there is no cutoff to prune them.
_BATCH, _FIRST_BATCH = 1024, 96


def applies(terms: Nested) -> bool:
    """Return whether every term is hidden trees of floats, times factors that do not read those."""

    def has_trees(network: Network) -> bool:
        tables = _tree_tables(network)
        shown = [axes for axes, _ in tables if axes[-1] >= 0]
        hang = all(len(axes) == 2 for axes in shown) and len({a[1] for a in shown}) == len(shown)
        is_apart = network.undetermined == network.free
        is_closed = all(network.free.issuperset(a for a in axes if a < 0) for axes, _ in tables)
        return hang and is_apart and is_closed and 2 * len(shown) > len(network.visible)

    return all(has_trees(n) for _, n in terms.terms) and terms.number_types() <= {int, float}


def _tree_tables(network: Network) -> list[Table]:
    return [table for table in network.tables if network.free.intersection(table.axes)]


def _with_open_states(value: Coefficient, network: Network) -> Term:
    """Return a term that is nowhere below this one, and in which each variable may be open."""
    tables = []
    for axes, cells in _tree_tables(network):
        wider = cells if axes[-1] < 0 else np.hstack([cells, cells.max(axis=1, keepdims=True)])
        tables.append(Table(axes, wider))
    peaks = (max(t.cells()) for t in network.tables if network.free.isdisjoint(t.axes))
    return build(multiply_all([value, *peaks]), tables)


def _children(rows: Codes, position: int, size: int) -> Codes:
    """Return a copy of each row for each state of one variable."""
    rows = rows.repeat(size, axis=0)
    rows[:, position] = np.arange(len(rows)) % size
    return rows


def improving_modes(terms: Nested, count: int, deadline: Deadline) -> Iterator[Assignment]:
    """Yield each assignment that is among the `count` most probable so far."""
    sizes, leaders = terms.scope.sizes, Leaders(count, -np.inf)
    wider = Scope(Variable(v.name, range(len(v.states) + 1)) for v in terms.scope)
    scorer = scorer_of(Nested(wider, [_with_open_states(*term) for term in terms.terms]))
    others = (f for _, n in terms.terms for f in n.factors if n.free.isdisjoint(f.axes))
    in_others = {axis for factor in others for axis in factor.axes if axis >= 0}
    marginals = scorer_of(terms) if in_others else None

    def bounded(rows: Codes, depth: int) -> Floats:
        """Return the log bounds of nodes that have just set a variable. A leaf's is its value."""
        bounds = scorer.log_sums(rows)
        if marginals is not None and (depth < len(in_others) or depth == len(order) - 1):
            alive = np.flatnonzero(bounds > leaders.cutoff)
            codes = np.where(rows[alive] == sizes, MISSING, rows[alive])
            bounds[alive] = np.minimum(bounds[alive], marginals.log_sums(codes))
        return bounds

    root = np.array([sizes], np.int32)
    # The variables that lower the root's bound the most, whatever their state, are set first.
    firsts = scorer.log_sums(np.vstack([_children(root, p, n) for p, n in enumerate(sizes)]))
    peaks = np.maximum.reduceat(firsts, terms.scope.offsets[:-1])
    peaks[list(in_others)] = -np.inf
    order, stack = peaks.argsort(kind="stable"), [(0, root, np.array([np.inf]))]
    while stack:
        deadline.check()
        depth, rows, bounds = stack.pop()
        if depth == len(sizes):
            for row, score in zip(rows.tolist(), bounds.tolist(), strict=True):
                if score > leaders.cutoff + TIE and leaders.admit(score, row):
                    yield dict(enumerate(row))
        elif len(rows := rows[bounds > leaders.cutoff + TIE]):
            rows = _children(rows, order[depth], sizes[order[depth]])
            bounds = bounded(rows, depth)
            best = np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > leaders.cutoff)]
            room = _BATCH if leaders.cutoff > -np.inf else _FIRST_BATCH
            width = max(1, room // sizes[order[min(depth + 1, len(order) - 1)]])
            batches = np.split(best, range(width, len(best), width))
            stack += [(depth + 1, rows[batch], bounds[batch]) for batch in reversed(batches)]
