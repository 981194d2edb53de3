"""Bounds on a nested term with a dense plan, by variable elimination with a traceback.

The best state is chosen for each visible variable, and for each gate that those determine. The free
hidden variables, and the gates that depend on them, are summed. Without a free variable, the bound
is the optimum. With one, each of its states may choose for itself, so it is only a bound.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, common_denominator, exact, log_abs
from mlrpoly.networks.plans.elimination import TraceableSemiring, eliminate_and_trace
from mlrpoly.networks.plans.junction import Clique, JunctionTree
from mlrpoly.networks.plans.plan import Assignment, Bound
from mlrpoly.networks.tables import Factor, Gate, Table, factor_sizes

# With a common denominator of more bits, as a table of ratios has, Fractions are quicker.
_LONG_DENOMINATOR = 1100


class _Interval(NamedTuple):
    """For each cell, the least and the greatest value, and whether the gates allow the cell."""

    axes: tuple[int, ...]
    low: Array
    high: Array
    allowed: Array

    def spread(self, axes: tuple[int, ...]) -> _Interval:
        arrays = self.low, self.high, self.allowed
        return _Interval(axes, *(Table(self.axes, array).spread(axes) for array in arrays))

    def at(self, codes: Assignment) -> _Interval:
        """Cut each axis that `codes` names down to that one state. The axes all stay."""
        index = tuple(
            slice(codes[a], codes[a] + 1) if a in codes else slice(None) for a in self.axes
        )
        return _Interval(
            self.axes, self.low[*index, ...], self.high[*index, ...], self.allowed[*index, ...]
        )


def _times(left: _Interval, right: _Interval) -> _Interval:
    """Multiply by interval arithmetic. Both must be spread over the same axes."""
    if min(left.low.min(), right.low.min()) >= 0:
        low, high = left.low * right.low, left.high * right.high
    else:
        pairs = product((left.low, left.high), (right.low, right.high))
        corners = np.stack([np.asarray(a * b, object) for a, b in pairs])
        low, high = corners.min(axis=0), corners.max(axis=0)
    allowed = np.asarray(left.allowed & right.allowed)
    return _Interval(left.axes, np.asarray(low, object), np.asarray(high, object), allowed)


def _exactly(table: Table) -> _Interval:
    return _Interval(table.axes, table.values, table.values, np.ones(table.values.shape, bool))


@dataclass
class _Setting:
    """What both semirings know: each axis is fixed to one state, or summed, or chosen."""

    sizes: dict[int, int]
    summed: set[int]
    fixed: Assignment
    deadline: Deadline


class _Intervals(_Setting, TraceableSemiring[_Interval]):
    """Interval arithmetic in integers. A goal says whether the least value is wanted.

    Both ends are carried, since a negative factor turns the greatest value into the least.
    """

    def _prefixes(
        self, clique: Clique, operands: list[_Interval], codes: Assignment
    ) -> list[_Interval]:
        """Return the products of the first 0, 1, 2, ... operands, over the clique's axes."""
        shape = [1 if axis in codes else self.sizes[axis] for axis in clique.axes]
        products = [_exactly(Table(clique.axes, np.ones(shape, object)))]
        for operand in operands:
            self.deadline.check()
            products.append(_times(products[-1], operand.at(codes).spread(clique.axes)))
        return products

    def message(self, clique: Clique, operands: list[_Interval]) -> _Interval:
        codes = {axis: self.fixed[axis] for axis in clique.eliminated if axis in self.fixed}
        _, low, high, allowed = self._prefixes(clique, operands, codes)[-1]
        for axis in reversed(clique.eliminated):
            if axis in self.summed:
                low, high = (np.where(allowed, end, 0).sum(axis=-1) for end in (low, high))
            else:
                low = np.where(allowed, low, math.inf).min(axis=-1)
                high = np.where(allowed, high, -math.inf).max(axis=-1)
            allowed = np.asarray(allowed.any(axis=-1))
            low, high = (np.where(allowed, np.asarray(end, object), 0) for end in (low, high))
        return _Interval(clique.separator, low, high, allowed)

    def choose(
        self, clique: Clique, record: list[_Interval], codes: Assignment, goal: bool
    ) -> Sequence[bool]:
        """Take the clique's best cell, and find which end of each child's message gave it."""
        products = self._prefixes(clique, record, codes)
        _, low, high, allowed = products[-1]
        costs = np.asarray(low if goal else -high, object)
        cell = np.unravel_index(np.where(allowed, costs, math.inf).argmin(), low.shape)
        for axis, code in zip(clique.axes, cell, strict=True):
            codes.setdefault(axis, int(code))
        target, goals = (low if goal else high)[cell], []
        for back in range(1, len(clique.children) + 1):
            ends, before = record[-back].at(codes), products[-back - 1]
            target, wants_low = next(
                (left, right == ends.low.item())
                for left in (before.low[cell], before.high[cell])
                for right in (ends.low.item(), ends.high.item())
                if left * right == target
            )
            goals.append(wants_low)
        return goals[::-1]


class _MaxProduct(_Setting, TraceableSemiring[Table]):
    """The max-product algorithm on tables of logs."""

    def _eliminated(self, logs: Any, axes: Sequence[int]) -> Any:
        """Eliminate the last axes of an array, which are these."""
        for axis in reversed(axes):
            if axis in self.fixed:
                logs = logs[..., self.fixed[axis]]
            else:
                logs = np.logaddexp.reduce(logs, -1) if axis in self.summed else logs.max(axis=-1)
        return logs

    def message(self, clique: Clique, operands: list[Table]) -> Table:
        self.deadline.check()
        logs = np.zeros([self.sizes[axis] for axis in clique.axes])
        for table in operands:
            logs += table.spread(clique.axes)
        return Table(clique.separator, np.asarray(self._eliminated(logs, clique.eliminated)))

    def choose(
        self, clique: Clique, record: list[Table], codes: Assignment, goal: None
    ) -> list[None]:
        known = tuple(codes[axis] for axis in clique.separator)
        shape = [self.sizes[axis] for axis in clique.axes]
        logs: Any = np.zeros(shape[len(known) :])
        for table in record:
            logs += np.broadcast_to(table.spread(clique.axes), shape)[known]
        for place, axis in enumerate(clique.eliminated, 1):
            best = self._eliminated(logs, clique.eliminated[place:]).argmax()
            logs = logs[codes.setdefault(axis, int(best))]
        return []


def exact_bound(
    tree: JunctionTree,
    factors: Sequence[Factor],
    value: Coefficient,
    summed: set[int],
    deadline: Deadline,
) -> Bound:
    """Do as `Plan.exact_bound` says, by interval arithmetic in integers."""
    scale, sizes, operands = Fraction(exact(value)), factor_sizes(factors), []
    for factor in deadline.watch(factors):
        if isinstance(factor, Gate):
            axes, values = factor.as_table()
            ones = np.ones(values.shape, object)
            operands.append(_Interval(axes, ones, ones, values != 0))
            continue
        integers, denominator = common_denominator(factor.cells())
        if denominator.bit_length() > _LONG_DENOMINATOR:
            integers, denominator = list(map(exact, factor.cells())), 1
        scale /= denominator
        cells = np.array(integers, object).reshape(factor.values.shape)
        operands.append(_exactly(Table(factor.axes, cells)))

    def bound(fixed: Assignment) -> tuple[Fraction, Assignment]:
        semiring = _Intervals(sizes, summed, fixed, deadline)
        root, codes = eliminate_and_trace(tree, operands, semiring, fixed, scale > 0)
        end = root.low if scale > 0 else root.high
        return scale * end.item(), {axis: codes[axis] for axis in sorted(sizes) if axis >= 0}

    return bound


def log_bound(
    tree: JunctionTree,
    tables: Sequence[Table],
    value: Coefficient,
    summed: set[int],
    deadline: Deadline,
) -> Bound:
    """Do as `Plan.log_bound` says, by the max-product algorithm."""
    logs, sizes = [table.logs() for table in tables], factor_sizes(tables)

    def bound(fixed: Assignment) -> tuple[float, Assignment]:
        semiring = _MaxProduct(sizes, summed, fixed, deadline)
        root, codes = eliminate_and_trace(tree, logs, semiring, fixed)
        guess = {axis: codes[axis] for axis in sorted(sizes) if axis >= 0}
        return log_abs(value) + float(root.values), guess

    return bound
