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
from mlrpoly.base.deadline import Deadline
from mlrpoly.networks.network import build
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.networks.tables import Table
from mlrpoly.positivity.terms.mixture_search import TIE, Leaders

_BATCH = 128  # nodes that are expanded together


def _with_open_state(table: Table) -> Table:
    if table.axes[-1] < 0:
        return table
    return Table(table.axes, np.hstack([table.values, table.values.max(axis=1, keepdims=True)]))


def improving_modes(terms: Nested, count: int, deadline: Deadline) -> Iterator[Assignment]:
    """Yield each assignment that is among the `count` most probable so far.

    Every variable of a term must hang from one hidden variable, and be in no other table.
    """
    sizes = terms.scope.sizes
    wider = Scope(Variable(v.name, range(len(v.states) + 1)) for v in terms.scope)
    bounding = [build(value, map(_with_open_state, n.tables)) for value, n in terms.terms]
    scorer, leaders = scorer_of(Nested(wider, bounding)), Leaders(count, -np.inf)
    stack = [(0, np.array([sizes], np.int32), np.array([np.inf]))]
    while stack:
        deadline.check()
        depth, rows, bounds = stack.pop()
        if depth == len(sizes):
            for row, score in zip(rows.tolist(), bounds.tolist(), strict=True):
                if score > leaders.cutoff + TIE and leaders.admit(score, row):
                    yield dict(enumerate(row))
        elif len(rows := rows[bounds > leaders.cutoff + TIE].repeat(sizes[depth], axis=0)):
            rows[:, depth] = np.arange(len(rows)) % sizes[depth]
            bounds = scorer.log_sums(rows)
            best = np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > leaders.cutoff)]
            batches = np.split(best, range(_BATCH, len(best), _BATCH))
            stack += [(depth + 1, rows[batch], bounds[batch]) for batch in reversed(batches)]
