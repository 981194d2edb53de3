"""Choosing how to sum a network, within the budget. The user never has to choose.

1. If the junction tree is small, or its tables are mostly full, the plan is dense.
2. If gates or zeros make most cells of the tree impossible, the sparse pass visits the others.
3. If that is still much work, the compilers of `circuits/compilers` race for a smaller circuit.

A network with no gates and no zeros gives a search nothing to exploit, so it is never searched.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from mlrpoly.algebra.nested.factors import Factor, Gate
from mlrpoly.algebra.nested.plans.dense import DensePlan
from mlrpoly.algebra.nested.plans.junction import JunctionTree, TooWide, best_tree, tree_of_order
from mlrpoly.algebra.nested.plans.plan import Plan
from mlrpoly.algebra.nested.plans.sparse import sparse_circuit
from mlrpoly.algebra.nested.plans.tally import chain_order
from mlrpoly.algebra.nested.plans.traced import CircuitPlan, Leaves
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.base import budget, limits
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.ordering import Graph, greedy_order, interaction_graph
from mlrpoly.base.progress import Progress
from mlrpoly.circuits.compilers.problem import OutOfRoom, Problem
from mlrpoly.circuits.compilers.race import race
from mlrpoly.circuits.compilers.search import BranchingRule
from mlrpoly.errors import LimitError

# These are tuned with benchmarks/counting.py and benchmarks/fault_trees.py.
# A tree is small if it has at most this many cells, and so many more for each factor.
_SMALL_TREE, _CELLS_PER_FACTOR = 2**12, 64
# A row of the sparse pass costs as much as this many dense cells: in the exact numbers that are
# usual with gates, and in the floats that are usual without.
_CELLS_PER_ROW = {True: 8, False: 64}
# The sparse pass is taken with no race if it has at most this many rows, and so many more for each
# cell of the factors.
_FEW_ROWS, _ROWS_PER_CELL = 2**17, 4
_DOUBT = 4  # such a pass is given up once it has this many times as many
_LARGE_GATE = 64  # states
_STEPS_OF_MIN_FILL = 4000  # it takes as long for each variable as this many steps of the search
_WIDEST_ORDERED = 128  # a greedy order is slow, and of no use, once its cliques have so many axes


def can_be_searched(factors: Sequence[Factor]) -> bool:
    return any(isinstance(f, Gate) or not (f.values != 0).all() for f in factors)


def best_plan(factors: Sequence[Factor], sizes: Mapping[int, int], max_size: int | None) -> Plan:
    """Return a plan within this size and the budget's time.

    The gates must come last, each after its inputs. It raises `TooWide` for a network that cannot
    be searched, and otherwise a `LimitError`.
    """
    timeout = budget.current().timeout
    if not can_be_searched(factors):
        return DensePlan(best_tree([factor.axes for factor in factors], sizes, max_size), factors)
    try:
        plan = Planner(factors, sizes, max_size, Deadline(timeout)).plan()
        problem = f"of at most {max_size or 2**29:,} numbers"
    except OutOfTime:
        plan, problem = None, f"within {timeout:g} seconds"
    if plan is None:
        raise LimitError(
            f"No plan was found {problem} for a term with {len(factors):,} factors on "
            f"{len(sizes):,} variables. Fix some variables first, or {budget.ADVICE}."
        )
    return plan


def circuit_plan(
    plan: Plan, factors: Sequence[Factor], sizes: Mapping[int, int], deadline: Deadline
) -> CircuitPlan | None:
    """Return a plan as a circuit, or None if it is a dense one with too many possible cells."""
    if isinstance(plan, DensePlan):
        return Planner(factors, sizes, None, deadline).by_sparse_pass(plan.tree, limits.CELLS)
    return plan if isinstance(plan, CircuitPlan) else None


class Planner:
    """The steps of planning a network that has gates or zeros. Each returns a plan or None."""

    def __init__(
        self,
        factors: Sequence[Factor],
        sizes: Mapping[int, int],
        max_size: int | None,
        deadline: Deadline,
    ) -> None:
        self._factors, self._sizes = factors, sizes
        self._max_size, self._deadline = max_size, deadline
        self._tables = [factor for factor in factors if isinstance(factor, Table)]
        self._gates = [factor for factor in factors if isinstance(factor, Gate)]
        self._room = max_size or math.inf

    def plan(self) -> Plan | None:
        """Take the steps of the module's docstring in turn."""
        if not (trees := self._trees()):
            return self.by_race()
        tree = min(trees, key=self._estimated_rows) if trees[1:] else trees[0]
        if tree.size <= min(self._room, _SMALL_TREE + _CELLS_PER_FACTOR * len(self._factors)):
            return DensePlan(tree, self._factors)
        rows = self._estimated_rows(tree)
        cells = sum(f.codes.size if isinstance(f, Gate) else f.values.size for f in self._factors)
        few_rows, most_rows = _FEW_ROWS + _ROWS_PER_CELL * cells, self._most_rows(tree)
        is_cheap = rows <= few_rows
        if (is_cheap and most_rows <= _DOUBT * few_rows) or (
            not self._gates and tree.size <= self._room
        ):
            return self._along(tree, rows) or self.by_race()
        if is_cheap:
            if sparse := self.by_sparse_pass(tree, _DOUBT * few_rows):
                return sparse
            rows = most_rows  # the estimate was far too low
        if any(gate.size > _LARGE_GATE for gate in self._gates):
            # Such gates slow a search down, and often follow each other, which the estimate misses.
            for candidate in reversed(trees):
                if sparse := self.by_sparse_pass(candidate, min(self._room / 2, _DOUBT * few_rows)):
                    return sparse
        if 2 * rows > self._room:
            return self.by_race()
        with suppress(OutOfTime):
            if plan := self.by_race(rows, share_of_time=0.5):
                return plan
        return self._along(tree, rows) or self.by_race()

    def _trees(self) -> list[JunctionTree]:
        """Return junction trees of any size. With gates, a race is worth more than a better one.

        Decision diagrams cannot join that race if a variable has more than two states. So then the
        order along the variables, which is theirs, is tried here too.
        """
        scopes, trees = [factor.axes for factor in self._factors], []
        if not self._gates:
            with suppress(TooWide):
                trees.append(best_tree(scopes, self._sizes, self._max_size, strict=False))
            return trees
        orders = [self._min_degree]
        if any(size > 2 for axis, size in self._sizes.items() if axis >= 0):
            orders.append(chain_order(self._factors, self._sizes))
        for order in orders:
            with suppress(TooWide):
                trees.append(tree_of_order(order, scopes, self._sizes))
        return trees

    def _estimated_rows(self, tree: JunctionTree) -> float:
        """Estimate the possible cells of all cliques, as if the factors were independent."""
        shares = defaultdict(list)  # under the axis of each factor that is eliminated first
        rank = {axis: place for place, axis in enumerate(tree.order)}
        for factor in self._factors:
            share = 1 / factor.size if isinstance(factor, Gate) else np.mean(factor.values != 0)
            shares[min(factor.axes, key=rank.__getitem__)].append((factor.axes, float(share)))
        rows = 0.0
        for clique in tree.cliques:
            held = set(clique.axes)
            inside = (s for axis in held for axes, s in shares[axis] if held.issuperset(axes))
            rows += math.prod([*(float(self._sizes[axis]) for axis in held), *inside])
        return rows

    def _most_rows(self, tree: JunctionTree) -> float:
        """Return the rows up to which the sparse pass fits, and beats the dense one."""
        fits = tree.size <= self._room
        return tree.size / _CELLS_PER_ROW[bool(self._gates)] if fits else self._room / 2

    def _along(self, tree: JunctionTree, rows: float) -> Plan | None:
        """Take the sparse pass if it is expected to pay, and else the dense one if it fits."""
        fits, most_rows = tree.size <= self._room, self._most_rows(tree)
        plan = self.by_sparse_pass(tree, most_rows) if rows <= most_rows else None
        return plan or (DensePlan(tree, self._factors) if fits else None)

    @cached_property
    def _leaves(self) -> Leaves:
        return Leaves(self._tables, self._sizes)

    def by_sparse_pass(self, tree: JunctionTree, most_rows: float) -> CircuitPlan | None:
        with suppress(OutOfRoom):
            arguments = self._factors, self._sizes, self._leaves, most_rows, self._deadline
            return CircuitPlan(sparse_circuit(tree, *arguments), self._leaves)
        return None

    def by_race(self, most_effort: float = math.inf, share_of_time: float = 1) -> Plan | None:
        """Race the compilers, with a progress bar if that takes long."""
        problem, numbers = as_problem(self._tables, self._gates, self._sizes, self._leaves)
        cost = _STEPS_OF_MIN_FILL * len(numbers)
        rules = [
            BranchingRule(),
            BranchingRule(lambda: [numbers[axis] for axis in self._min_degree]),
            BranchingRule(lambda: [numbers[axis] for axis in self._order(by_fill=True)], cost),
        ]
        deadline = Deadline(self._deadline.remaining() * share_of_time)
        with Progress(None) as progress:
            tick = progress.clock("compiling", deadline.remaining())
            circuit = race(problem, rules, self._max_size, deadline, tick, most_effort)
        plan = circuit and CircuitPlan(circuit, self._leaves)
        return plan if plan and plan.size <= self._room else None

    @cached_property
    def _graph(self) -> Graph:
        return interaction_graph(factor.axes for factor in self._factors)

    @cached_property
    def _min_degree(self) -> list[int]:
        return self._order(by_fill=False)

    def _order(self, *, by_fill: bool) -> list[int]:
        """Return a greedy order of all axes.

        Those that it does not reach follow by their degree.
        """
        graph = self._graph
        found = greedy_order(graph, self._sizes, self._deadline, _WIDEST_ORDERED, by_fill=by_fill)
        rest = sorted(graph.keys() - set(found.variables), key=lambda a: (len(graph[a]), a))
        return [*found.variables, *rest]


def as_problem(
    tables: Sequence[Table], gates: Sequence[Gate], sizes: Mapping[int, int], leaves: Leaves
) -> tuple[Problem, dict[int, int]]:
    """Describe a network for the compilers, and return the number that each axis has there.

    The visible variables keep the order of the scope. That is the order of first mention, which for
    a formula is the depth-first order that suits decision diagrams.
    """
    outputs = [gate.output for gate in gates]
    free = sorted(sizes.keys() - leaves.spans.keys() - set(outputs), reverse=True)
    numbers = {axis: number for number, axis in enumerate([*leaves.spans, *free, *outputs])}
    number_of = numbers.__getitem__
    problem = Problem(
        leaves.count,
        [sizes[axis] for axis in numbers],
        [leaves.spans[axis].start if axis >= 0 else -1 for axis in numbers],
        [(tuple(map(number_of, table.axes)), leaves.named(table).values) for table in tables],
        [(tuple(map(number_of, gate.inputs)), gate.codes) for gate in gates],
    )
    return problem, numbers
