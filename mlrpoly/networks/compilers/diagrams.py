"""Compilation from the bottom up, through a reduced ordered binary decision diagram (Bryant).

The search recognises a component only if the very same factors are left. A diagram merges all parts
that are the same *function*, which is what fault trees with many shared events need. It is limited
to formulas in two-state variables, which it tests in the order of their numbers.

The gates and tables are translated into a program of if-then-else instructions, which the loop in
`diagram_steps.py` runs. The finished diagram is then made smooth, and so becomes a circuit.

A formula's minimal models are a zero-suppressed diagram, which Rauzy's algorithm makes from it.
Take a node that tests x, with the function f0 for x = 0 and f1 for x = 1. Its minimal models are
those of f0, and those of f1 with x added, unless they contain a model of f0. A set contains a model
of f0 if it satisfies the *upward closure* of f0. So the closures are built too, which makes this
right for any formula, and not only for monotone ones.
"""

from __future__ import annotations

import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array, Integers
from mlrpoly.base.deadline import Deadline
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.networks.compilers import diagram_steps as steps
from mlrpoly.networks.compilers.problem import (
    Compiler,
    OutOfRoom,
    Problem,
    integers,
    lengthen,
    view,
    zeros,
)
from mlrpoly.networks.compilers.search_steps import FINISHED, NEEDS_ROOM

# A step here takes as long as this many steps of the search, since most steps miss the processor's
# cache. Tuned with benchmarks/fault_trees.py, as is the largest memo, which has four words for each
# result.
_STEP_COST = 3
_LARGEST_MEMO = 2**22
_MOST_TRANSLATED = 2**21  # the cells of all gates, each counted once for every state of its output


def suits(problem: Problem) -> bool:
    """Return whether it is a formula of logic in two-state inputs, with weights on those alone."""
    outputs = problem.sizes[problem.n_inputs :]
    work = sum(size * codes.size for size, (_, codes) in zip(outputs, problem.gates, strict=True))
    # A table has weights if it names a leaf, and not just the constants 1 and 0 that follow those.
    weighted = (variables for variables, nodes in problem.tables if nodes.min() < problem.n_leaves)
    return (
        set(problem.sizes[: problem.n_inputs]) <= {2}
        and work <= _MOST_TRANSLATED
        and all(len(variables) == 1 and variables[0] < problem.n_inputs for variables in weighted)
    )


class Diagram(Compiler):
    """The diagram of the assignments at which no table is 0. An input's level is its number."""

    kernel = f"{steps.__name__}.advance"

    def __init__(self, problem: Problem, *limits: Any) -> None:
        super().__init__(*limits)
        self.problem = problem
        calls = zeros(steps.CALL_FIELDS * (problem.n_inputs + 2))
        terminals = integers([steps.NO_LEVEL, 0, 0, 0]) * 2
        counters = array.array("q", [2, 2, 0, 0])
        self.machine = steps.Machine(
            counters, zeros(0), integers([0, 1]), terminals, zeros(1), zeros(4), calls
        )
        self._translate()

    def instruction(self, operation: int, first: int, second: int = 0, third: int = 0) -> int:
        """Append an instruction, and return the register that will hold its result."""
        self.machine.program.extend((operation, first, second, third))
        self.machine.registers.append(0)
        return len(self.machine.registers) - 1

    def _translate(self) -> None:
        """Write the program. Each variable gets a register for each of its states but the first."""
        problem = self.problem
        tests = [[self.instruction(steps.VARIABLE, level)] for level in range(problem.n_inputs)]
        for output, (inputs, codes) in enumerate(problem.gates, problem.n_inputs):
            own, cells = [tests[variable] for variable in inputs], codes.ravel().tolist()
            states = range(1, problem.sizes[output])
            tests.append([self._expanded(own, [cell == s for cell in cells]) for s in states])
        holds = 1
        for variables, nodes in problem.tables:
            possible = (nodes != problem.n_leaves + 1).ravel().tolist()
            table = self._expanded([tests[variable] for variable in variables], possible)
            holds = self.instruction(steps.CHOOSE, table, holds, 0)
        self._root_register = holds

    def _expanded(self, tests: Sequence[list[int]], truths: list[bool]) -> int:
        """Return the register of a truth table, by Shannon's expansion on its last variable."""
        if all(truths) or not any(truths):
            return int(truths[0])
        size = len(tests[-1]) + 1
        result = self._expanded(tests[:-1], truths[::size])
        for code, test in enumerate(tests[-1], 1):
            case = self._expanded(tests[:-1], truths[code::size])
            if case != result:
                is_test = (case, result) == (1, 0)
                result = test if is_test else self.instruction(steps.CHOOSE, test, case, result)
        return result

    def take_turn(self, effort: int) -> bool:
        counters = self.machine.counters
        end = counters[steps.WORK] + effort // _STEP_COST
        while counters[steps.WORK] < end:
            until = min(end, counters[steps.WORK] + self.steps_per_call())
            status = self.call(steps.advance, self.machine, until)
            if status == FINISHED:
                return True
            if status == NEEDS_ROOM:
                self._make_room()
        return False

    def _make_room(self) -> None:
        """Double the room for nodes, and with it the unique table and the memo."""
        machine = self.machine
        if 2 * machine.counters[steps.NODES] >= self.max_size - len(machine.calls):
            raise OutOfRoom
        room = 1 << max(10, (len(machine.nodes) + len(machine.calls)).bit_length() - 2)
        lengthen(machine.nodes, steps.NODE_FIELDS * room)
        # A call on the stack holds a place in the memo, which is in range of a longer one too.
        self.machine = machine._replace(buckets=zeros(room), memo=zeros(min(room, _LARGEST_MEMO)))
        self.call(steps.rehash, self.machine)

    @property
    def root(self) -> int:
        return int(self.machine.registers[self._root_register])

    def nodes(self) -> Integers:
        """Return (nodes, 3): the level, the low child and the high child of each node so far."""
        count = self.machine.counters[steps.NODES]
        table = view(self.machine.nodes).reshape(-1, steps.NODE_FIELDS)[:count, :3].copy()
        table[:2, 0] = self.problem.n_inputs
        return table

    def circuit(self) -> Circuit:
        """Make a sum for each node. An edge that skips levels is multiplied by their free sums."""
        problem, table = self.problem, self.nodes()
        circuit = Circuit(problem.n_leaves)
        states = _weighted_states(circuit, problem)
        levels = list(by_level(table, self.root))
        width = problem.n_inputs + 1

        def labels(level: int, nodes: Integers) -> Array:
            """(nodes, 2): a number for each edge, which tells its state and its child's level."""
            return np.asarray((2 * level + np.arange(2)) * width + table[table[nodes, 1:], 0])

        # Edges of one kind have the same state and skip the same levels, so they share one factor.
        # The last range is that of the levels above the root.
        kinds = np.unique(np.concatenate([[0], *(np.unique(labels(*pair)) for pair in levels)]))
        literals, stops = np.divmod(kinds, width)
        starts = np.append(literals // 2 + 1, 0)
        skipped = _free_ranges(circuit, states, starts, np.append(stops, table[self.root, 0]))
        sides = circuit.products(states.ravel()[literals], skipped[:-1])

        made = np.empty(len(table), np.int32)
        made[:2] = circuit.zero, circuit.one
        for level, nodes in levels:
            children = table[nodes, 1:]
            kept = children != 0
            left = sides[kinds.searchsorted(labels(level, nodes)[kept])]
            weights = np.zeros(len(left))
            made[nodes] = circuit.sums(kept.sum(axis=1), weights, left, made[children[kept]])
        return circuit.pruned(circuit.products(made[[self.root]], skipped[-1:]))


def by_level(table: Integers, root: int) -> Iterator[tuple[int, Integers]]:
    """Yield each level from the bottom up, with its nodes that can be reached from the root."""
    reached = np.zeros(len(table), bool)
    reached[root] = True
    order = np.argsort(table[:, 0].astype(np.min_scalar_type(table[0, 0])), kind="stable")
    found = []
    for level, nodes in enumerate(np.split(order, np.bincount(table[:, 0]).cumsum())[:-2]):
        if len(nodes := nodes[reached[nodes]]):
            reached[table[nodes, 1:]] = True
            found.append((level, nodes))
    return reversed(found)


def _weighted_states(circuit: Circuit, problem: Problem) -> Integers:
    """Return (inputs, 2): the node of each state, which is its leaf times its weights."""
    firsts = np.array(problem.first_leaves[: problem.n_inputs], np.int32)[:, None]
    states = np.where(firsts < 0, circuit.one, firsts + np.arange(2)).astype(np.int32)
    waiting = [(v[0], nodes) for v, nodes in problem.tables if nodes.min() < problem.n_leaves]
    while waiting:  # a variable may have several tables, and each round takes one of them
        weights, later = np.full_like(states, circuit.one), []
        for variable, nodes in waiting:
            if (weights[variable] == circuit.one).all():
                weights[variable] = np.minimum(nodes, circuit.one)  # the diagram has the zeros
            else:
                later.append((variable, nodes))
        states, waiting = circuit.products(states, weights), later
    return states


def _free_ranges(circuit: Circuit, states: Integers, starts: Integers, stops: Integers) -> Integers:
    """Return for each range of levels the product of the sums over their states.

    A range is put together from blocks whose lengths are powers of 2, which all ranges share.
    """
    ones = np.full(states.size, circuit.one, np.int32)
    blocks = circuit.sums(np.full(len(states), 2), np.zeros(states.size), states.ravel(), ones)
    found = np.full(len(starts), circuit.one, np.int32)
    lengths, starts, length = np.maximum(stops - starts, 0), starts.copy(), 1
    while length <= lengths.max():
        if length > 1:
            blocks = circuit.products(blocks[: -length // 2], blocks[length // 2 :])
        chosen = np.flatnonzero(lengths & length)
        found[chosen] = circuit.products(found[chosen], blocks[starts[chosen]])
        starts[chosen] += length
        length *= 2
    return found


_WHOLE_TURN = 2**62


def minimal_models(diagram: Diagram, deadline: Deadline, *, monotone: bool) -> Iterator[list[int]]:
    """Yield the inputs that are 1 in each minimal model, smallest sets first.

    `monotone` promises that the formula is its own upward closure. `OutOfRoom` and `OutOfTime` may
    be raised.
    """
    diagram.take_turn(_WHOLE_TURN)
    register = _write_program(diagram, monotone=monotone)
    diagram.take_turn(_WHOLE_TURN)
    table, root = diagram.nodes(), diagram.machine.registers[register]

    # For each node, bit k says that its family has a set of k members. So no walk ends in vain.
    sizes = np.zeros(len(table), object)
    sizes[1] = 1
    for _, nodes in by_level(table, root):
        sizes[nodes] = sizes[table[nodes, 1]] | sizes[table[nodes, 2]] << 1
    possible = f"{sizes[root]:b}"[::-1]
    for size in (size for size, digit in enumerate(possible) if digit == "1"):
        members: list[int] = []
        stack = [(root, 0)]  # a node, and how many of the members lie on the way to it
        while stack:
            node, count = stack.pop()
            if not sizes[node] >> size - count & 1:
                continue
            del members[count:]
            if count == size:
                deadline.check()
                yield members[:]
            else:
                level, low, high = table[node].tolist()
                members.append(level)
                stack += (low, count), (high, count + 1)


def _write_program(diagram: Diagram, *, monotone: bool) -> int:
    """Append the instructions for all nodes, and return the register of the root's family."""
    table, machine = diagram.nodes(), diagram.machine

    def instructions(*columns: Integers | int) -> Integers:
        rows = np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.int32)
        machine.program.frombytes(rows.tobytes())
        machine.registers.frombytes(bytes(4 * len(rows)))
        return np.arange(len(machine.registers) - len(rows), len(machine.registers))

    # The register of each node's closure, and of its minimal models. The nodes 0 and 1 are both.
    closure, family = np.tile(np.arange(len(table), dtype=np.int32), (2, 1))
    for level, nodes in by_level(table, diagram.root):
        low, high = table[nodes, 1], table[nodes, 2]
        with_it = closure[high]
        if not monotone:
            with_it = instructions(steps.CHOOSE, closure[low], 1, closure[high])
        test = diagram.instruction(steps.VARIABLE, level)
        closure[nodes] = instructions(steps.CHOOSE, test, with_it, closure[low])
        new = instructions(steps.EXCLUDE, family[high], closure[low], 0)
        family[nodes] = instructions(steps.FAMILY, level, family[low], new)
    return int(family[diagram.root])
