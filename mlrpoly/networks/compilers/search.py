"""Compilation by search, as the model counters c2d and d4 do it. The result is a decision-DNNF.

The search gives a variable each of its states in turn, and sets whatever that forces. It drops the
gates that nothing reads any more, and splits the other factors into components that share no
variable. Each component is compiled on its own, and cached. The states of a variable become the
edges of a sum, and the components the sides of a product, so the trace of the search is a circuit.

No rule for choosing the variable suits all problems, so the rules take turns. A turn starts again
from the top, but all rules share one cache, so it loses none of the components that are finished.

This module sets up the arrays, enlarges them, and reads off the circuit. The inner loop is in
`search_steps.py`.

A *residual* is what is left of a factor once some of its variables are set. The search never reads
a factor's cells. It knows each factor by the number of its residual, and setting a variable moves
it to another residual, as in a finite automaton. The moves are worked out here, with NumPy, when
the search first needs them. Equal residuals have one number, so a thousand OR gates share a
handful, and a component is recognised however it was reached.
"""

from __future__ import annotations

import array
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Integers
from mlrpoly.circuits.circuit import PRODUCTS, SUMS_OF_PRODUCTS, Circuit, Layer
from mlrpoly.networks.compilers import search_steps as steps
from mlrpoly.networks.compilers.problem import (
    Compiler,
    OutOfRoom,
    Problem,
    integers,
    lengthen,
    view,
    zeros,
)

_CELLS_OF_OVERHEAD = 64  # Python's own objects for one residual take as much memory as this


class Residual(NamedTuple):
    """An array with an axis for each variable of a factor, of length 1 where that has no effect.

    For a table it holds nodes: leaves, or the constants 1 and 0. For an open gate, which is one
    whose output is not set yet, it holds the output's code, and has no axis for the output.
    """

    cells: Array
    n_outputs: int = 0
    """The number of states of an open gate's output, and 0 for a table."""


class Automaton:
    """The residuals that are known so far, in the two arrays of a `ResidualTable`.

    `fields` has RESIDUAL_FIELDS numbers for each residual:

    - READS has a bit for each axis that has an effect, and IS_OPEN marks an open gate.
    - FORCED_AXIS is an axis on which only the state FORCED_CODE is possible, or -1.
    - LEAF is the node that a table has become once it reads nothing, or -1.
    - MOVES is a place in `moves`, which has there an entry for each axis: -1, or the place of the
      residuals to which its states lead.
    - URGENCY is large where a table is close to ruling something out.
    """

    def __init__(self, one: int) -> None:
        self._one, self._zero = one, one + 1
        self._residuals: list[Residual] = []
        self._numbers: dict[object, int] = {}
        self.fields, self.moves = integers([]), integers([])
        self.n_cells = 0
        """The cells of all residuals, as a measure of their memory."""

    def number(self, residual: Residual) -> int:
        """Return the number of a residual, which is added if it is new."""
        cells = residual.cells
        if (key := (cells.shape, residual.n_outputs, cells.tobytes())) in self._numbers:
            return self._numbers[key]
        for axis in range(cells.ndim):
            if cells.shape[axis] > 1 and (cells == (first := cells.take([0], axis))).all():
                cells = first
        if cells is residual.cells:
            self._numbers[key] = self._add(residual)
        else:
            self._numbers[key] = self.number(Residual(cells, residual.n_outputs))
        return self._numbers[key]

    def _add(self, residual: Residual) -> int:
        """Append a new residual, in which every axis longer than 1 has an effect."""
        cells, n_outputs = residual
        axes = [axis for axis, length in enumerate(cells.shape) if length > 1]
        fields = [0] * steps.RESIDUAL_FIELDS
        fields[steps.FORCED_AXIS] = fields[steps.LEAF] = -1
        fields[steps.READS], fields[steps.MOVES] = sum(1 << a for a in axes), len(self.moves)
        if n_outputs:
            fields[steps.READS] |= 1 << cells.ndim
            fields[steps.IS_OPEN] = fields[steps.URGENCY] = 1
            if not axes:
                fields[steps.FORCED_AXIS], fields[steps.FORCED_CODE] = cells.ndim, cells.item()
        elif not axes:
            fields[steps.LEAF] = cells.item()
        else:
            possible = cells != self._zero
            fields[steps.URGENCY] = 1 + int(256 * (1 - possible.mean()) ** 2)
            for axis in axes:
                codes = np.flatnonzero(possible.any(axis=tuple(a for a in axes if a != axis)))
                if len(codes) == 1:
                    fields[steps.FORCED_AXIS], fields[steps.FORCED_CODE] = axis, int(codes[0])
                    break
        self.n_cells += cells.size + _CELLS_OF_OVERHEAD
        self.fields.extend(fields)
        self.moves.extend([-1] * (cells.ndim + bool(n_outputs)))
        self._residuals.append(residual)
        return len(self._residuals) - 1

    def add_moves(self, number: int, axis: int, check: Callable[[], None]) -> None:
        """Work out the residual to which each state of an axis leads.

        A wide gate has many large ones, so `check` is called after each, and may raise.
        """
        cells, n_outputs = self._residuals[number]
        row = []
        for code in range(n_outputs if axis == cells.ndim else cells.shape[axis]):
            if axis == cells.ndim:  # a gate whose output is set is a table of ones and zeros
                result = Residual(np.where(cells == code, self._one, self._zero).astype(np.int32))
            else:
                result = Residual(cells.take([code], axis), n_outputs)
            row.append(self.number(result))
            check()
        place = self.fields[number * steps.RESIDUAL_FIELDS + steps.MOVES] + axis
        self.moves[place] = len(self.moves)
        self.moves.extend(row)


_STEPS_PER_RESIDUAL = 1000  # NumPy takes about as long to work out a residual as Numba for these
_KEY_WORDS_PER_CELL = 4  # the cache may hold this many times `max_size` words


class BranchingRule:
    """How to choose the variable of a component on which to branch."""

    def __init__(self, order: Callable[[], Sequence[int]] | None = None, cost: int = 0) -> None:
        """With `order`, take the variable that comes last in the order of elimination it returns.

        It is first called in a turn of at least `cost` steps, since a good order takes time to
        find. Without it, take the variable that the most nearly settled factors hold.
        """
        self.order, self.cost = order, cost

    @cached_property
    def priorities(self) -> array.array[int] | None:
        return self.order and integers(np.argsort(self.order()).tolist())


class SearchCompiler(Compiler):
    kernel = f"{steps.__name__}.advance"

    def __init__(self, problem: Problem, rules: list[BranchingRule], *limits: Any) -> None:
        super().__init__(*limits)
        self._problem, self._rules = problem, rules
        self._automaton = Automaton(problem.n_leaves)
        self._graph = _incidence(problem, self._automaton)
        n_factors, n_variables = len(self._graph.initial), len(problem.sizes)
        self._whole = [n_factors, problem.n_inputs, *range(n_factors), *range(problem.n_inputs)]
        self._space = steps.Workspace(
            counters=array.array("q", [0] * steps.N_COUNTERS),
            codes=integers([steps.UNSET]) * n_variables,
            residual=integers(self._graph.initial),
            trail=zeros(2 * (n_variables + n_factors + len(self._graph.axes))),
            frames=zeros((n_variables + 1) * steps.FRAME_FIELDS),
            arena=integers(self._whole),
            branches=zeros(2 * sum(problem.sizes) + 2),
            seen=array.array("q", [0]) * n_variables,
            scratch=zeros(n_variables),
            parent=zeros(n_factors),
            cursors=zeros(2 * n_factors),
        )
        self._store = steps.Store(*(zeros(2) for _ in steps.Store._fields))
        self._space.counters[steps.NODES] = problem.n_leaves + 2
        self._space.counters[steps.KEY_WORDS] = 1  # the place 0 marks an empty slot
        self._make_room()
        self._add_free_nodes()

    def _add_free_nodes(self) -> None:
        """Add for each input the sum over its states, which stands for it once nothing reads it."""
        problem, counters = self._problem, self._space.counters
        for variable in range(problem.n_inputs):
            first = problem.first_leaves[variable]
            for code in range(problem.sizes[variable]):
                leaf = problem.n_leaves if first < 0 else first + code
                steps.add_edge(self._space, self._store, leaf, problem.n_leaves)
            self._graph.free_node[variable] = counters[steps.NODES]
            counters[steps.NODES] += 1

    def _make_room(self) -> None:
        """Enlarge each array that one more step might overflow, by half as much again."""
        space, store, counters = self._space, self._store, self._space.counters
        top = space.frames[counters[steps.DEPTH] * steps.FRAME_FIELDS + steps.TOP]
        words = counters[steps.KEY_WORDS] + top + self._automaton.n_cells
        if 2 * counters[steps.EDGES] > self.max_size or words > _KEY_WORDS_PER_CELL * self.max_size:
            raise OutOfRoom
        for arrays, used in (
            ([space.arena], top),
            ([store.ends, store.height], counters[steps.NODES]),
            ([store.left, store.right], counters[steps.EDGES] + len(space.branches)),
            ([store.keys], counters[steps.KEY_WORDS]),
        ):
            needed = used + steps.margin(self._graph)
            for numbers in arrays if needed >= len(arrays[0]) else ():
                lengthen(numbers, needed * 3 // 2)
        needed = 3 * (counters[steps.ENTRIES] + steps.margin(self._graph))
        if needed >= len(store.slots):
            self._store = store._replace(slots=zeros(1 << needed.bit_length()))
            self.call(steps.rehash, store.slots, self._store.slots)

    def _check(self) -> None:
        """Raise if the time is up, or if the residuals alone have outgrown the limit."""
        self._deadline.check()
        if self._automaton.n_cells > _KEY_WORDS_PER_CELL * self.max_size:
            raise OutOfRoom

    def take_turn(self, effort: int) -> bool:
        ready = [rule for rule in self._rules if rule.cost <= effort]
        return any(self._follow(rule, effort // len(ready)) for rule in ready)

    def _follow(self, rule: BranchingRule, effort: int) -> bool:
        """Search from the top under one rule, and return whether that came to an end."""
        space, counters, automaton = self._space, self._space.counters, self._automaton
        steps.undo(space, 0)
        counters[steps.DEPTH] = counters[steps.WORK] = 0
        steps.open_frame(space, 0, -1, len(self._whole), 0)
        choice = rule.priorities or zeros(len(space.codes)), int(rule.order is None)
        while counters[steps.WORK] < effort:
            residuals = steps.ResidualTable(automaton.fields, automaton.moves)
            until = min(effort, counters[steps.WORK] + self.steps_per_call())
            arrays = self._graph, residuals, space, self._store
            status = self.call(steps.advance, *arrays, *choice, until)
            if status == steps.FINISHED:
                return True
            if status == steps.NEEDS_RESIDUAL:
                automaton.add_moves(counters[steps.ASKED], counters[steps.ASKED_AXIS], self._check)
                counters[steps.WORK] += _STEPS_PER_RESIDUAL
            self._make_room()
        return False

    def circuit(self) -> Circuit:
        """Sort the nodes into layers by height, with the plain products apart from the sums."""
        store, counters = self._store, self._space.counters
        circuit = Circuit(self._problem.n_leaves)
        first, count = circuit.starts[0], counters[steps.NODES]
        starts, lengths = view(store.ends)[:count], np.diff(view(store.ends)[: count + 1])
        groups = 2 * view(store.height)[first:count] + (lengths[first:] > 1)
        order = first + np.argsort(groups, kind="stable")
        numbers = np.arange(count, dtype=np.int32)
        numbers[order] = np.arange(first, count)
        cuts = np.flatnonzero(np.diff(groups[order - first], prepend=-1, append=-1))
        for low, high in pairwise(cuts.tolist()):
            nodes = order[low:high]
            ends = np.append(0, lengths[nodes].cumsum()).astype(np.int32)
            edges: Integers = np.arange(ends[-1]) + (starts[nodes] - ends[:-1]).repeat(
                lengths[nodes]
            )
            sides = numbers[view(store.left)[edges]], numbers[view(store.right)[edges]]
            if len(edges) == len(nodes):
                circuit.add(Layer(PRODUCTS, len(nodes), *sides))
            else:
                circuit.add(Layer(SUMS_OF_PRODUCTS, len(nodes), *sides, np.zeros(len(edges)), ends))
        return circuit.pruned(numbers[[counters[steps.RESULT]]])


def _incidence(problem: Problem, automaton: Automaton) -> steps.Incidence:
    """Number the factors, tables first and then the gates in reverse, and index their variables."""
    scopes = [variables for variables, _ in problem.tables]
    initial = [automaton.number(Residual(nodes)) for _, nodes in problem.tables]
    for output, (inputs, codes) in reversed(list(enumerate(problem.gates, problem.n_inputs))):
        scopes.append((*inputs, output))
        initial.append(automaton.number(Residual(codes, problem.sizes[output])))
    uses: list[list[tuple[int, int]]] = [[] for _ in problem.sizes]
    for factor, variables in enumerate(scopes):
        for axis, variable in enumerate(variables):
            uses[variable].append((factor, axis))
    return steps.Incidence(
        one=problem.n_leaves,
        sizes=integers(problem.sizes),
        first_leaf=integers(problem.first_leaves),
        free_node=integers([-1]) * len(problem.sizes),
        use_starts=integers(accumulate(map(len, uses), initial=0)),
        use_factors=integers(factor for own in uses for factor, _ in own),
        use_axes=integers(axis for own in uses for _, axis in own),
        axis_starts=integers(accumulate(map(len, scopes), initial=0)),
        axes=integers(variable for variables in scopes for variable in variables),
        initial=integers(initial),
    )
