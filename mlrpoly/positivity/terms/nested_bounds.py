"""Bounds on one nested term by variable elimination, with the assignment that each suggests.

Visible variables and gates are chosen, and free hidden variables are summed. Without a free one the
bound is the optimum. With one, each of its states may choose for itself, so it is only a bound.
"""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.nested.gates import separate
from mlrpoly.algebra.nested.network import Term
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
        """With these axes kept, but cut down to one state."""
        index = tuple(
            slice(codes[a], codes[a] + 1) if a in codes else slice(None) for a in self.axes
        )
        return _Range(
            self.axes, self.low[*index, ...], self.high[*index, ...], self.allowed[*index, ...]
        )


def _times(left: _Range, right: _Range) -> _Range:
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


class ExactBound:
    """The least value of a term of any signs, in integers."""

    def __init__(self, term: Term, deadline: Deadline) -> None:
        value, self.network = term
        self.deadline, parts = deadline, separate(self.network)
        self.free, self.scale = parts.free, Fraction(exact(value))
        rank = {axis: n for n, c in enumerate(self.network.plan.cliques) for axis in c.eliminated}
        self.operands: list[list[_Range]] = [[] for _ in self.network.plan.cliques]
        for table in deadline.watch(parts.rest):
            integers, denominator = common_denominator(table.cells())
            self.scale /= denominator
            whole = _exactly(
                Table(table.axes, np.array(integers, object).reshape(table.values.shape))
            )
            self.operands[min(map(rank.__getitem__, table.axes), default=-1)].append(whole)
        for axes, values in parts.gates.values():
            ones = np.ones(values.shape, object)
            self.operands[min(map(rank.__getitem__, axes))].append(
                _Range(axes, ones, ones, values != 0)
            )

    def _prefixes(self, operands: list[_Range], clique: Clique, codes: Assignment) -> list[_Range]:
        """The products of the first 0, 1, 2, ... operands, over the clique's axes."""
        shape = [1 if axis in codes else self.network.sizes[axis] for axis in clique.axes]
        products = [_exactly(Table(clique.axes, np.ones(shape, object)))]
        for operand in operands:
            self.deadline.check()
            products.append(_times(products[-1], operand.at(codes).spread(clique.axes)))
        return products

    def __call__(self, fixed: Assignment) -> tuple[Fraction, Assignment]:
        cliques = self.network.plan.cliques
        inputs: list[list[_Range]] = []
        messages: list[_Range] = []
        for clique, own in zip(cliques, self.operands, strict=True):
            inputs.append([*own, *(messages[child] for child in clique.children)])
            codes = {axis: fixed[axis] for axis in clique.eliminated if axis in fixed}
            _, low, high, allowed = self._prefixes(inputs[-1], clique, codes)[-1]
            for axis in reversed(clique.eliminated):
                if axis in self.free:
                    low, high = low.sum(axis=-1), high.sum(axis=-1)
                else:
                    low = np.where(allowed, low, math.inf).min(axis=-1)
                    high = np.where(allowed, high, -math.inf).max(axis=-1)
                allowed = np.asarray(allowed.any(axis=-1))
                low, high = (np.where(allowed, np.asarray(end, object), 0) for end in (low, high))
            messages.append(_Range(clique.separator, low, high, allowed))

        # Down the tree, each message is asked for whichever of its ends the product needs.
        codes, wants_low = dict(fixed), {len(cliques) - 1: self.scale > 0}
        for number, clique in reversed(list(enumerate(cliques))):
            products = self._prefixes(inputs[number], clique, codes)
            _, low, high, allowed = products[-1]
            values = np.asarray(low if wants_low[number] else -high, object)
            cell = np.unravel_index(np.where(allowed, values, math.inf).argmin(), low.shape)
            for axis, code in zip(clique.axes, cell, strict=True):
                codes.setdefault(axis, int(code))
            target = (low if wants_low[number] else high)[cell]
            for back, child in enumerate(reversed(clique.children), 2):
                ends, before = messages[child].at(codes), products[-back]
                target, wants_low[child] = next(
                    (left, right == ends.low.item())
                    for left in (before.low[cell], before.high[cell])
                    for right in (ends.low.item(), ends.high.item())
                    if left * right == target
                )
        end = messages[-1].low if self.scale > 0 else messages[-1].high
        return self.scale * end.item(), {axis: codes[axis] for axis in self.network.visible}


class LogBound:
    """The log of the greatest value of a nonnegative term, in floats: max-product."""

    def __init__(self, term: Term, deadline: Deadline) -> None:
        self.log_scale, self.network = log_abs(term[0]), term[1]
        self.deadline, self.free = deadline, separate(self.network).free
        self.tables = [table.logs() for table in self.network.tables]

    def __call__(self, fixed: Assignment) -> tuple[float, Assignment]:
        cliques, sizes = self.network.plan.cliques, self.network.sizes
        stages: list[list[Array]] = []  # each clique's logs before each of its axes goes
        messages: list[Table] = []
        for clique in cliques:
            self.deadline.check()
            logs: Any = np.zeros([sizes[axis] for axis in clique.axes])
            for table in (
                *(self.tables[n] for n in clique.tables),
                *(messages[c] for c in clique.children),
            ):
                logs += table.spread(clique.axes)
            stages.append([])
            for axis in reversed(clique.eliminated):
                stages[-1].insert(0, logs)
                if axis in fixed:
                    logs = logs[..., fixed[axis]]
                else:
                    logs = np.logaddexp.reduce(logs, -1) if axis in self.free else logs.max(axis=-1)
            messages.append(Table(clique.separator, np.asarray(logs)))
        codes = dict(fixed)
        for clique, own in zip(cliques[::-1], stages[::-1], strict=True):
            for place, logs in enumerate(own, len(clique.separator)):
                row = logs[tuple(codes[axis] for axis in clique.axes[:place])]
                codes.setdefault(clique.axes[place], int(row.argmax()))
        bound = self.log_scale + float(messages[-1].values)
        return bound, {axis: codes[axis] for axis in self.network.visible}
