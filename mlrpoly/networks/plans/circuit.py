"""Plans that are circuits, as the sparse pass and the search leave them.

Such a circuit holds no number. Its leaves are the states of the visible variables, and then the
distinct numbers in the network's tables. So one circuit serves every kind of number and question.

With no free hidden variable, each walk down the circuit is one assignment at which the term is not
0. So a pass with maxima in place of sums gives the optimum among those. A free hidden variable is
one that no gate determines, and must really be summed. Its sums are not marked in the circuit, so
the bound is then the total over all the assignments that are left.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, product
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array, Floats
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, exact, log_abs
from mlrpoly.circuits import passes
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.networks.number_kinds import Arithmetic
from mlrpoly.networks.plans.plan import Assignment, Bound, Plan
from mlrpoly.networks.semiring import Semiring, Value
from mlrpoly.networks.tables import Table, table_of

_IN_LOGS = passes.Operations(np.add, np.logaddexp)


class Leaves:
    """The numbering of a circuit's leaves, for some tables and the sizes of all axes."""

    def __init__(self, tables: Sequence[Table], sizes: Mapping[int, int]) -> None:
        visible = sorted(axis for axis in sizes if axis >= 0)
        starts = list(accumulate((sizes[axis] for axis in visible), initial=0))
        self.spans = {axis: slice(*starts[n : n + 2]) for n, axis in enumerate(visible)}
        """For each visible axis, the leaves of its states."""
        self.n_states = starts[-1]
        cells = (cell for table in tables if not table.is_mask for cell in table.cells())
        # The type is part of the key, since a float must not stand in for an equal exact number.
        keys = dict.fromkeys((type(cell), cell) for cell in cells if cell != 0 and cell != 1)
        self.numbers: list[Coefficient] = [cell for _, cell in keys]
        """The values of the leaves that follow the states. 0 and 1 are the circuit's constants."""
        self._places = {key: place for place, key in enumerate(keys, self.n_states)}
        self.count = self.n_states + len(self.numbers)

    def named(self, table: Table) -> Table:
        """Return a table with the node of each cell in its place."""
        one, zero = self.count, self.count + 1
        if table.is_mask:
            return Table(table.axes, zero - table.values.astype(np.int32))
        nodes = [self._places.get((type(c), c), one if c else zero) for c in table.cells()]
        return Table(table.axes, np.array(nodes, np.int32).reshape(table.values.shape))

    def codes(self, leaves: Iterable[int]) -> dict[int, int]:
        """Return the state of each visible axis, from leaves that hold one for each."""
        states = sorted(leaf for leaf in leaves if leaf < self.n_states)
        pairs = zip(self.spans.items(), states, strict=True)
        return {axis: leaf - span.start for (axis, span), leaf in pairs}

    def allowed(self, fixed: Mapping[int, int]) -> Array:
        """Return for each leaf and constant whether it agrees with these states, and is not 0."""
        found = np.arange(self.count + 2) <= self.count
        for axis in fixed.keys() & self.spans.keys():
            found[self.spans[axis]] = False
            found[self.spans[axis].start + fixed[axis]] = True
        return found

    def values(self) -> Array:
        """Return the value of each leaf and constant as an object, with no evidence."""
        return np.fromiter([*[1] * self.n_states, *self.numbers, 1, 0], object)

    def logs(self) -> Floats:
        """Return the log of the absolute value of each leaf and constant, with no evidence."""
        numbers = table_of([0], [len(self.numbers)], self.numbers).logs().values
        return np.concatenate([np.zeros(self.n_states), numbers, [0, -np.inf]])


class CircuitPlan(Plan):
    def __init__(self, circuit: Circuit, leaves: Leaves) -> None:
        self.circuit, self.leaves = circuit, leaves
        self.size = sum(len(layer.left) + len(layer.right) for layer in circuit.layers)

    def weighed(self, weights: Sequence[Table]) -> CircuitPlan:
        """Return the plan of the network times tables on one visible axis each, by reuse."""
        own = self.leaves
        numbers = table_of([0], [len(own.numbers)], own.numbers)
        sizes = {axis: span.stop - span.start for axis, span in own.spans.items()}
        leaves = Leaves([numbers, *weights], sizes)
        circuit = Circuit(leaves.count)
        factors = np.full(own.n_states, circuit.one, np.int32)
        for table in weights:
            factors[own.spans[table.axes[0]]] = leaves.named(table).values
        states = circuit.products(np.arange(own.n_states, dtype=np.int32), factors)
        outputs = circuit.include(self.circuit, np.append(states, leaves.named(numbers).values))
        return CircuitPlan(circuit.pruned(outputs), leaves)

    def _values(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> Array:
        """Return the value of every node."""
        cells = self.leaves.values()
        for axis, table in weights.items():
            cells[self.leaves.spans[axis]] = table.cells()
        return passes.evaluate(self.circuit, arithmetic.cast(cells), arithmetic.operations)

    def total(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> Table:
        return Table((), self._values(weights, arithmetic)[self.circuit.outputs].reshape(()))

    def gradient(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> list[Table]:
        values = self._values(weights, arithmetic)
        found = passes.derivatives(self.circuit, values, arithmetic.operations)
        return [Table((axis,), found[span]) for axis, span in self.leaves.spans.items()]

    def fold(self, semiring: Semiring[Value]) -> Value:
        values: list[Any] = [
            semiring.indicator(axis, code)
            for axis, span in self.leaves.spans.items()
            for code in range(span.stop - span.start)
        ]
        values += [
            *map(semiring.number, self.leaves.numbers),
            semiring.product(()),
            semiring.sum(()),
        ]
        operations = passes.Operations(
            np.frompyfunc(lambda *pair: semiring.product(pair), 2, 1),
            np.frompyfunc(lambda *pair: semiring.sum(pair), 2, 1),
        )
        leaves = np.fromiter(values, object, len(values))
        value: Value = passes.evaluate(self.circuit, leaves, operations)[self.circuit.outputs[0]]
        return value

    def log_values(self) -> Floats:
        """Return the log of every node's value with no evidence. The numbers must be positive."""
        return passes.evaluate(self.circuit, self.leaves.logs(), _IN_LOGS)

    def mean_log(self) -> float:
        """Return the mean log of the tables' product, with that product as the probability.

        A number times the derivative by it, over the total, is how often it is a factor on average.
        """
        logs, span = self.log_values(), slice(self.leaves.n_states, self.leaves.count)
        derivatives = passes.derivatives(self.circuit, logs, _IN_LOGS)
        counts = np.exp(derivatives[span] + logs[span] - logs[self.circuit.outputs[0]])
        return float(counts @ logs[span])

    def log_bound(self, scale: Coefficient, summed: set[int], deadline: Deadline) -> Bound:
        """Take maxima in place of sums, unless some axes must really be summed."""
        leaves, operations = self.leaves.logs(), _IN_LOGS if summed else _LOG_MAXIMA

        def bound(fixed: Assignment) -> tuple[float, Assignment]:
            deadline.check()
            allowed = np.where(self.leaves.allowed(fixed), leaves, -np.inf)
            logs = passes.evaluate(self.circuit, allowed, operations)
            return log_abs(scale) + logs[self.circuit.outputs[0]], _best_walk(self, logs, fixed)

        return bound

    def exact_bound(self, scale: Coefficient, summed: set[int], deadline: Deadline) -> Bound:
        """Find the range of the walks' values, or else bound the term by its total."""
        scale, circuit = exact(scale), self.circuit
        numbers = [*[1] * self.leaves.n_states, *map(exact, self.leaves.numbers), 1, 0]
        guess = self.log_bound(scale, summed, deadline)

        def by_totals(fixed: Assignment) -> tuple[Any, Assignment]:
            values = np.array(numbers, object) * self.leaves.allowed(fixed)
            if fixed.keys() >= self.leaves.spans.keys():
                least = scale * passes.evaluate(circuit, values, _PLAIN)[circuit.outputs[0]]
            elif scale > 0 and min(numbers) >= 0:
                least = 0
            else:
                least = (
                    -abs(scale) * passes.evaluate(circuit, abs(values), _PLAIN)[circuit.outputs[0]]
                )
            return least, guess(fixed)[1]

        def by_ranges(fixed: Assignment) -> tuple[Any, Assignment]:
            deadline.check()
            pairs = zip(numbers, self.leaves.allowed(fixed), strict=True)
            leaves = np.fromiter(((n, n) if allowed else None for n, allowed in pairs), object)
            ranges = passes.evaluate(circuit, leaves, _RANGES)
            ends = ranges[circuit.outputs[0]]
            best = None if ends is None else ends[1 if scale < 0 else 0]
            may_be_lower = best is None or scale * best > 0  # where there is no walk, the term is 0
            if may_be_lower and (zero := _zero_of(self, fixed, deadline)) is not None:
                return 0, zero
            return scale * best, _walk_to(self, ranges, best)

        return by_totals if summed else by_ranges


_PLAIN = passes.Operations(np.multiply, np.add)
_LOG_MAXIMA = passes.Operations(np.add, np.maximum)

Range = tuple[Any, Any] | None
"""The least and the greatest value of a node's walks, or None if it has no walk that is allowed."""


def _times(left: Range, right: Range) -> Range:
    if left is None or right is None:
        return None
    corners = [one * other for one in left for other in right]
    return min(corners), max(corners)


def _either(left: Range, right: Range) -> Range:
    if left is None or right is None:
        return left or right
    return min(left[0], right[0]), max(left[1], right[1])


_RANGES = passes.Operations(np.frompyfunc(_times, 2, 1), np.frompyfunc(_either, 2, 1))


def _best_walk(plan: CircuitPlan, logs: Floats, fixed: Assignment) -> Assignment:
    """Return the states of the walk that takes the greatest edge of each sum."""
    if logs[plan.circuit.outputs[0]] == -np.inf:
        return {axis: fixed.get(axis, 0) for axis in plan.leaves.spans}

    def choose(_: int, edges: list[tuple[int, int]], goal: None) -> list[tuple[int, None]]:
        return [(side, None) for side in max(edges, key=lambda e: logs[e[0]] + logs[e[1]])]

    return plan.leaves.codes(passes.walk_down(plan.circuit, None, choose))


def _walk_to(plan: CircuitPlan, ranges: Array, target: Any) -> Assignment:
    """Return the states of a walk whose value is `target`, an end of the output's range."""

    def choose(_: int, edges: list[tuple[int, int]], wanted: Any) -> list[tuple[int, Any]]:
        return next(
            [(left, one), (right, other)]
            for left, right in edges
            for one, other in product(ranges[left] or (), ranges[right] or ())
            if one * other == wanted
        )

    return plan.leaves.codes(passes.walk_down(plan.circuit, target, choose))


def _zero_of(plan: CircuitPlan, fixed: Assignment, deadline: Deadline) -> Assignment | None:
    """Return an assignment that agrees with `fixed` and has no walk, or None if all have one.

    It counts the walks that have each state, and fixes the state with the smallest share of them,
    until no walk is left.
    """
    spans, circuit = plan.leaves.spans, plan.circuit
    codes = {axis: code for axis, code in fixed.items() if axis in spans}
    while True:
        deadline.check()
        counts = passes.evaluate(
            circuit, plan.leaves.allowed(codes).astype(int).astype(object), _PLAIN
        )
        sizes = {axis: span.stop - span.start for axis, span in spans.items() if axis not in codes}
        if counts[circuit.outputs[0]] == 0:
            return dict.fromkeys(sizes, 0) | codes
        if counts[circuit.outputs[0]] == math.prod(sizes.values()):
            return None
        by_state = passes.derivatives(circuit, counts, _PLAIN)
        _, axis, code = min(
            (count * size, axis, code)
            for axis, size in sizes.items()
            for code, count in enumerate(by_state[spans[axis]])
        )
        codes[axis] = code
