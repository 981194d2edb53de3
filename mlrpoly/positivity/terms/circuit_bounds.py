"""Bounds on a nested term whose plan is a circuit. They have the contract of `nested_bounds.Bound`.

With no free hidden variable, each walk down the circuit is one assignment at which the term is not
0. So a pass with maxima in place of sums gives the optimum among those. A free hidden variable is
one that no gate determines, and must really be summed. Its sums are not marked in the circuit, so
the bound is then the total over all the assignments that are left.
"""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np

from mlrpoly.algebra.nested.network import Term
from mlrpoly.algebra.nested.plans.traced import CircuitPlan
from mlrpoly.algebra.numbers.coefficients import exact, log_abs
from mlrpoly.base.arrays import Array, Floats
from mlrpoly.base.deadline import Deadline
from mlrpoly.circuits import passes
from mlrpoly.positivity.optimization.objective import Assignment
from mlrpoly.positivity.terms.nested_bounds import Bound

_PLAIN = passes.Operations(np.multiply, np.add)
_LOG_SUMS = passes.Operations(np.add, np.logaddexp)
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


def log_bound(term: Term, plan: CircuitPlan, deadline: Deadline) -> Bound:
    """Return the log of a bound above the absolute value of a term, in floats."""
    leaves, operations = plan.leaves.logs(), _LOG_SUMS if term[1].free else _LOG_MAXIMA

    def bound(fixed: Assignment) -> tuple[float, Assignment]:
        deadline.check()
        allowed = np.where(plan.leaves.allowed(fixed), leaves, -np.inf)
        logs = passes.evaluate(plan.circuit, allowed, operations)
        return log_abs(term[0]) + logs[plan.circuit.outputs[0]], _best_walk(plan, logs, fixed)

    return bound


def exact_bound(term: Term, plan: CircuitPlan, deadline: Deadline) -> Bound:
    """Return an exact bound below a term of any signs."""
    scale, circuit = exact(term[0]), plan.circuit
    numbers = [*[1] * plan.leaves.n_states, *map(exact, plan.leaves.numbers), 1, 0]
    guess = log_bound(term, plan, deadline)

    def by_totals(fixed: Assignment) -> tuple[Any, Assignment]:
        values = np.array(numbers, object) * plan.leaves.allowed(fixed)
        if fixed.keys() >= plan.leaves.spans.keys():
            least = scale * passes.evaluate(circuit, values, _PLAIN)[circuit.outputs[0]]
        elif scale > 0 and min(numbers) >= 0:
            least = 0
        else:
            least = -abs(scale) * passes.evaluate(circuit, abs(values), _PLAIN)[circuit.outputs[0]]
        return least, guess(fixed)[1]

    def by_ranges(fixed: Assignment) -> tuple[Any, Assignment]:
        deadline.check()
        pairs = zip(numbers, plan.leaves.allowed(fixed), strict=True)
        leaves = np.fromiter(((n, n) if allowed else None for n, allowed in pairs), object)
        ranges = passes.evaluate(circuit, leaves, _RANGES)
        ends = ranges[circuit.outputs[0]]
        best = None if ends is None else ends[1 if scale < 0 else 0]
        may_be_lower = best is None or scale * best > 0  # where there is no walk, the term is 0
        if may_be_lower and (zero := _zero_of(plan, fixed, deadline)) is not None:
            return 0, zero
        return scale * best, _walk_to(plan, ranges, best)

    return by_totals if term[1].free else by_ranges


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
