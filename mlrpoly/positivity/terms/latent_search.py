"""The most probable assignments of hidden trees, by branch and bound on many nodes at a time.

Each variable gets one more state, whose weight under each hidden state is the greatest of the real
ones. With the open variables in that state, the model's own circuit gives a node's bound.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mlrpoly.algebra.compiling import scorer_of
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.arrays import Codes
from mlrpoly.base.deadline import Deadline
from mlrpoly.networks.network import build
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.networks.tables import Table
from mlrpoly.positivity.terms.mixture_search import TIE, Leaders

# The children that are bounded together, and the same while there is no cutoff to prune them.
_BATCH, _FIRST_BATCH = 1024, 96


def _with_open_state(table: Table) -> Table:
    if table.axes[-1] < 0:
        return table
    return Table(table.axes, np.hstack([table.values, table.values.max(axis=1, keepdims=True)]))


def _children(rows: Codes, position: int, size: int) -> Codes:
    """Return a copy of each row for each state of one variable."""
    rows = rows.repeat(size, axis=0)
    rows[:, position] = np.arange(len(rows)) % size
    return rows


def improving_modes(terms: Nested, count: int, deadline: Deadline) -> Iterator[Assignment]:
    """Yield each assignment that is among the `count` most probable so far.

    Every variable of a term must hang from one hidden variable, and be in no other table.
    """
    sizes = terms.scope.sizes
    wider = Scope(Variable(v.name, range(len(v.states) + 1)) for v in terms.scope)
    bounding = [build(value, map(_with_open_state, n.tables)) for value, n in terms.terms]
    scorer, leaders = scorer_of(Nested(wider, bounding)), Leaders(count, -np.inf)
    root = np.array([sizes], np.int32)
    # The variables that lower the root's bound the most, whatever their state, are set first.
    firsts = scorer.log_sums(np.vstack([_children(root, p, n) for p, n in enumerate(sizes)]))
    order = np.maximum.reduceat(firsts, terms.scope.offsets[:-1]).argsort(kind="stable")
    stack = [(0, root, np.array([np.inf]))]
    while stack:
        deadline.check()
        depth, rows, bounds = stack.pop()
        if depth == len(sizes):
            for row, score in zip(rows.tolist(), bounds.tolist(), strict=True):
                if score > leaders.cutoff + TIE and leaders.admit(score, row):
                    yield dict(enumerate(row))
        elif len(rows := rows[bounds > leaders.cutoff + TIE]):
            rows = _children(rows, order[depth], sizes[order[depth]])
            bounds = scorer.log_sums(rows)
            best = np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > leaders.cutoff)]
            room = _BATCH if leaders.cutoff > -np.inf else _FIRST_BATCH
            width = max(1, room // sizes[order[min(depth + 1, len(order) - 1)]])
            batches = np.split(best, range(width, len(best), width))
            stack += [(depth + 1, rows[batch], bounds[batch]) for batch in reversed(batches)]
