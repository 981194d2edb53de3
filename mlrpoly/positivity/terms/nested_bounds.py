"""Bounds on one nested term by variable elimination, with the assignment that each suggests.

Visible variables and gates are chosen, and free hidden variables are summed. Without a free one the
bound is the optimum. With one, each of its states may choose for itself, so it is only a bound.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.nested.gates import separate
from mlrpoly.algebra.nested.network import Term
from mlrpoly.algebra.nested.plans.elimination import TraceableSemiring, eliminate_and_trace
from mlrpoly.algebra.nested.plans.junction import Clique
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.numbers.coefficients import common_denominator, exact, log_abs
from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import Deadline
from mlrpoly.positivity.optimization.objective import Assignment


class _Range(NamedTuple):
    """For each cell, the least and the greatest value, and whether the gates allow the cell."""

    axes: tuple[int, ...]
    low: Array
    high: Array
    allowed: Array

    def spread(self, axes: tuple[int, ...]) -> _Range:
        arrays = self.low, self.high, self.allowed
        return _Range(axes, *(Table(self.axes, array).spread(axes) for array in arrays))

    def at(self, codes: Assignment) -> _Range:
        """Cut each axis that `codes` names down to that one state. The axes all stay."""
        index = tuple(
            slice(codes[a], codes[a] + 1) if a in codes else slice(None) for a in self.axes
        )
        return _Range(
            self.axes, self.low[*index, ...], self.high[*index, ...], self.allowed[*index, ...]
        )


def _times(left: _Range, right: _Range) -> _Range:
    """Multiply by interval arithmetic. Both must be spread over the same axes."""
    if min(left.low.min(), right.low.min()) >= 0:
        low, high = left.low * right.low, left.high * right.high
    else:
        pairs = product((left.low, left.high), (right.low, right.high))
        corners = np.stack([np.asarray(a * b, object) for a, b in pairs])
        low, high = corners.min(axis=0), corners.max(axis=0)
    allowed = np.asarray(left.allowed & right.allowed)
    return _Range(left.axes, np.asarray(low, object), np.asarray(high, object), allowed)


def _exactly(table: Table) -> _Range:
    return _Range(table.axes, table.values, table.values, np.ones(table.values.shape, bool))


@dataclass
class _Setting:
    """What both semirings know: each axis is fixed to one state, or summed if free, or chosen."""

    sizes: dict[int, int]
    free: set[int]
    fixed: Assignment
    deadline: Deadline


class _Ranges(_Setting, TraceableSemiring[_Range]):
    """Interval arithmetic in integers. A goal says whether the least value is wanted.

    Both ends are carried, since a negative factor turns the greatest value into the least.
    """

    def _prefixes(self, clique: Clique, operands: list[_Range], codes: Assignment) -> list[_Range]:
        """Return the products of the first 0, 1, 2, ... operands, over the clique's axes."""
        shape = [1 if axis in codes else self.sizes[axis] for axis in clique.axes]
        products = [_exactly(Table(clique.axes, np.ones(shape, object)))]
        for operand in operands:
            self.deadline.check()
            products.append(_times(products[-1], operand.at(codes).spread(clique.axes)))
        return products

    def message(self, clique: Clique, operands: list[_Range]) -> _Range:
        codes = {axis: self.fixed[axis] for axis in clique.eliminated if axis in self.fixed}
        _, low, high, allowed = self._prefixes(clique, operands, codes)[-1]
        for axis in reversed(clique.eliminated):
            if axis in self.free:
                low, high = low.sum(axis=-1), high.sum(axis=-1)
            else:
                low = np.where(allowed, low, math.inf).min(axis=-1)
                high = np.where(allowed, high, -math.inf).max(axis=-1)
            allowed = np.asarray(allowed.any(axis=-1))
            low, high = (np.where(allowed, np.asarray(end, object), 0) for end in (low, high))
        return _Range(clique.separator, low, high, allowed)

    def choose(
        self, clique: Clique, record: list[_Range], codes: Assignment, goal: bool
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
                logs = np.logaddexp.reduce(logs, -1) if axis in self.free else logs.max(axis=-1)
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


class ExactBound:
    """An exact bound below a term of any signs, for any states of some of its variables."""

    def __init__(self, term: Term, deadline: Deadline) -> None:
        value, self.network = term
        self.deadline, parts = deadline, separate(self.network)
        self.free, self.scale = parts.free, Fraction(exact(value))
        self.operands: list[_Range] = []
        for table in deadline.watch(parts.rest):
            integers, denominator = common_denominator(table.cells())
            self.scale /= denominator
            cells = np.array(integers, object).reshape(table.values.shape)
            self.operands.append(_exactly(Table(table.axes, cells)))
        for axes, values in parts.gates.values():
            ones = np.ones(values.shape, object)
            self.operands.append(_Range(axes, ones, ones, values != 0))

    def __call__(self, fixed: Assignment) -> tuple[Fraction, Assignment]:
        """Return the bound where some variables are `fixed`, and a guess at the others."""
        network, wants_low = self.network, self.scale > 0
        semiring = _Ranges(network.sizes, self.free, fixed, self.deadline)
        root, codes = eliminate_and_trace(network.plan, self.operands, semiring, fixed, wants_low)
        end = root.low if wants_low else root.high
        return self.scale * end.item(), {axis: codes[axis] for axis in network.visible}


class LogBound:
    """The log of a bound above a nonnegative term, in floats."""

    def __init__(self, term: Term, deadline: Deadline) -> None:
        self.log_scale, self.network = log_abs(term[0]), term[1]
        self.deadline, self.free = deadline, separate(self.network).free
        self.tables = [table.logs() for table in self.network.tables]

    def __call__(self, fixed: Assignment) -> tuple[float, Assignment]:
        """Return the bound where some variables are `fixed`, and a guess at the others."""
        network = self.network
        semiring = _MaxProduct(network.sizes, self.free, fixed, self.deadline)
        root, codes = eliminate_and_trace(network.plan, self.tables, semiring, fixed)
        return self.log_scale + float(root.values), {axis: codes[axis] for axis in network.visible}
