"""Choosing how to sum a network, within the budget. The user never has to choose.

There are three kinds of candidate. A dense plan visits every cell of a junction tree. The sparse
pass visits only the cells that gates and zeros leave possible. The compilers race for a smaller
circuit. Each has an estimated cost, in rows of the sparse pass, and the cheapest is tried first.
One that runs far over its estimate is abandoned, and goes back in the queue at a higher cost.

A network with no gates and no zeros gives a search nothing to exploit, so it is never searched.
"""

from __future__ import annotations

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mlrpoly.base import budget, limits
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.networks.compilers.problem import OutOfRoom, Problem
from mlrpoly.networks.compilers.race import race
from mlrpoly.networks.compilers.search import BranchingRule
from mlrpoly.networks.ordering import Graph, greedy_order, interaction_graph
from mlrpoly.networks.plans.circuit import CircuitPlan, Leaves
from mlrpoly.networks.plans.dense import DensePlan
from mlrpoly.networks.plans.junction import JunctionTree, TooWide, best_tree, tree_of_order
from mlrpoly.networks.plans.plan import Plan
from mlrpoly.networks.plans.sparse import sparse_circuit
from mlrpoly.networks.plans.tally import chain_order
from mlrpoly.networks.tables import Factor, Gate, Table

# These are tuned with benchmarks/counting.py and benchmarks/fault_trees.py.
# A circuit takes this many rows to set up, and so many more for each factor.
_SETUP_ROWS, _ROWS_PER_FACTOR = 2**9, 8
# A row of the sparse pass costs as much as this many dense cells: in the exact numbers that are
# usual with gates, and in the floats that are usual without.
_CELLS_PER_ROW = {True: 8, False: 64}
# A race is taken to cost this many rows, and so many more for each cell of the factors.
_RACE_ROWS, _ROWS_PER_CELL = 2**17, 4
_OVERRUN = 4  # Abandon the sparse pass at this many times the cost of a race.
_COST = attrgetter("cost")
_LARGE_GATE = 64  # states
_STEPS_OF_MIN_FILL = 4000  # it takes as long for each variable as this many steps of the search
_WIDEST_ORDERED = 128  # a greedy order is slow, and of no use, once its cliques have so many axes


def can_be_searched(factors: Sequence[Factor]) -> bool:
    return any(isinstance(f, Gate) or not (f.values != 0).all() for f in factors)


class Candidate(NamedTuple):
    """A way to get a plan. `attempt` takes a limit on its rows, and returns None if it fails.

    Costs and limits are counted in the rows that the sparse pass would list in the same time.
    """

    cost: float
    attempt: Callable[[float], Plan | None]
    most_rows: float = math.inf
    """The first attempt gives up at this many rows, or at the cost of the next sure candidate."""
    later_cost: float | None = None
    """The cost at which it is tried once more, after that. None is for never."""
    is_sure: bool = False


def best_plan(
    factors: Sequence[Factor],
    sizes: Mapping[int, int],
    max_size: int | None,
    candidates: Callable[[Planner], list[Candidate]] | None = None,
) -> Plan:
    """Return a plan within this size and the budget's time.

    The gates must come last, each after its inputs. `candidates` takes the place of
    `Planner.candidates`. It raises `TooWide` for a network that cannot be searched, and otherwise a
    `LimitError`.
    """
    timeout = budget.current().timeout
    if candidates is None and not can_be_searched(factors):
        return DensePlan(best_tree([factor.axes for factor in factors], sizes, max_size), factors)
    try:
        planner = Planner(factors, sizes, max_size, Deadline(timeout))
        plan = _first_to_work((candidates or Planner.candidates)(planner))
        problem = f"of at most {max_size or 2**29:,} numbers"
    except OutOfTime:
        plan, problem = None, f"within {timeout:g} seconds"
    if plan is None:
        raise LimitError(
            f"No plan was found {problem} for a term with {len(factors):,} factors on "
            f"{len(sizes):,} variables. Fix some variables first, or {budget.ADVICE}."
        )
    return plan


def _first_to_work(candidates: list[Candidate]) -> Plan | None:
    queue = sorted(candidates, key=_COST)
    while queue:
        candidate = queue.pop(0)
        sure_cost = min((other.cost for other in queue if other.is_sure), default=math.inf)
        if plan := candidate.attempt(min(candidate.most_rows, sure_cost)):
            return plan
        if candidate.later_cost is not None:
            insort(queue, Candidate(candidate.later_cost, candidate.attempt), key=_COST)
    return None


def circuit_plan(
    plan: Plan, factors: Sequence[Factor], sizes: Mapping[int, int], deadline: Deadline
) -> CircuitPlan | None:
    """Return a plan as a circuit, or None if it is a dense one with too many possible cells."""
    if isinstance(plan, DensePlan):
        return Planner(factors, sizes, None, deadline).by_sparse_pass(plan.tree, limits.CELLS)
    return plan if isinstance(plan, CircuitPlan) else None


class Planner:
    """The candidates for a network that has gates or zeros, and the ways to attempt them."""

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

    def candidates(self) -> list[Candidate]:
        """Return the dense plan if it fits, the sparse pass along each tree, and the race."""
        if not (trees := self.trees()):
            return [Candidate(0, self.by_race)]
        tree = min(trees, key=self._estimated_rows) if trees[1:] else trees[0]
        fits, found = tree.size <= self._room, []
        most_rows = tree.size / _CELLS_PER_ROW[bool(self._gates)] if fits else self._room / 2
        if fits:
            dense = DensePlan(tree, self._factors)
            found.append(Candidate(most_rows, lambda _: dense, is_sure=True))
        setup = _SETUP_ROWS + _ROWS_PER_FACTOR * len(self._factors)
        if fits and most_rows <= setup:
            return found
        rows = self._estimated_rows(tree)
        cells = sum(f.codes.size if isinstance(f, Gate) else f.values.size for f in self._factors)
        race_cost = _RACE_ROWS + _ROWS_PER_CELL * cells

        def sparse(own: JunctionTree) -> Callable[[float], Plan | None]:
            return lambda allowed: self.by_sparse_pass(own, min(allowed, most_rows))

        if fits and not self._gates:  # Zeros alone seldom let a search beat a tree that fits.
            return [*found, Candidate(setup + rows, sparse(tree))]
        if rows + setup <= race_cost:
            found.append(Candidate(setup + rows, sparse(tree), _OVERRUN * race_cost, most_rows - 1))
        elif rows <= most_rows:
            found.append(Candidate(rows, sparse(tree)))
        if any(gate.size > _LARGE_GATE for gate in self._gates):
            # Such gates slow a search down, and often follow each other, which the estimate misses.
            found += (Candidate(race_cost, sparse(t), _OVERRUN * race_cost) for t in trees[::-1])
        # The race may take as long as the cheapest candidate after it would.
        later = (c.cost if c.cost > race_cost else c.later_cost for c in found)
        effort = min((cost for cost in later if cost is not None), default=math.inf)
        return [
            *found,
            Candidate(race_cost, self.by_race, effort, math.inf if effort < math.inf else None),
        ]

    def trees(self) -> list[JunctionTree]:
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

    @cached_property
    def _leaves(self) -> Leaves:
        return Leaves(self._tables, self._sizes)

    def by_sparse_pass(self, tree: JunctionTree, most_rows: float) -> CircuitPlan | None:
        with suppress(OutOfRoom):
            arguments = self._factors, self._sizes, self._leaves, most_rows, self._deadline
            return CircuitPlan(sparse_circuit(tree, *arguments), self._leaves)
        return None

    def by_race(self, most_effort: float) -> Plan | None:
        """Race the compilers, with a progress bar if that takes long.

        A race of limited effort is not the last resort, and so takes at most half of the time.
        """
        problem, numbers = as_problem(self._tables, self._gates, self._sizes, self._leaves)
        cost = _STEPS_OF_MIN_FILL * len(numbers)
        rules = [
            BranchingRule(),
            BranchingRule(lambda: [numbers[axis] for axis in self._min_degree]),
            BranchingRule(lambda: [numbers[axis] for axis in self._order(by_fill=True)], cost),
        ]
        is_last = most_effort == math.inf
        deadline, circuit = Deadline(self._deadline.remaining() / (1 if is_last else 2)), None
        with Progress(None) as progress, nullcontext() if is_last else suppress(OutOfTime):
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
