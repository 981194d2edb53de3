"""The signals of polynomials: whether an event holds, and how a sum compares with a number."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import diagram
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base import budget, limits
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import Coefficient, divide
from mlrpoly.errors import LimitError
from mlrpoly.networks.gates import GateBuilder, Signal, TooManyValues, numbered
from mlrpoly.networks.tables import mask_table


def is_plain_event(terms: Nested) -> bool:
    """Return whether it is one term of gates and tables of 0 and 1, with no free variable."""
    if len(terms) != 1:
        return False
    [(value, network)] = terms.terms
    return value == 1 and all(table.is_mask for table in network.tables) and not network.free


@contextmanager
def limited_builder() -> Iterator[GateBuilder]:
    """Lend a builder that raises a `LimitError` once its gates outgrow the budget."""
    most = budget.current().max_size
    most = most and max(most, limits.SIZE)  # a lower budget is for plans, and refuses those
    try:
        yield GateBuilder(most or math.inf)
    except TooManyValues:
        raise LimitError(
            f"The gates would have more than {most:,} cells, since too many partial results "
            f"differ. Use fewer terms, values or states, or {budget.ADVICE}."
        ) from None


def event_of(builder: GateBuilder, scope: Scope, truth: Signal) -> Nested:
    """Return the event that a signal of truth values is 1."""
    return Nested.of_factors(scope, [*builder.masks(truth), *builder.gates.values()])


def summands(builder: GateBuilder, terms: Form) -> Iterator[Signal]:
    """Yield signals that add up to exact terms.

    Terms that share variables make a single signal, as long as their decision diagram is small.
    """
    for part in _lone_and_linked(terms):
        if (whole := diagram.folded(builder, [part], lambda _, __, value: value, None)) is not None:
            yield whole
        else:
            yield from _separate_summands(builder, part)


def _lone_and_linked(terms: Form) -> list[Form]:
    """Set apart the flat terms whose variable is in no product, since those need no diagram."""
    if not isinstance(terms, FlatSum):
        return [terms]
    positions, owners = terms.arrays.positions_in(terms.scope), terms.arrays.terms()
    in_products = np.isin(positions, positions[terms.arrays.degrees[owners] > 1])
    is_linked = terms.arrays.counts(in_products) > 0
    if is_linked.all() or not is_linked.any():
        return [terms]
    return [terms.only(is_linked), terms.only(~is_linked)]


def _separate_summands(builder: GateBuilder, terms: Form) -> Iterator[Signal]:
    for part in arithmetic.grouped_by_variables(terms):
        if isinstance(part, FlatSum) and len(used := part.used()) == 1:
            yield Signal(used[0], np.array(part.linear_form(used[0]), object))
            continue
        # In nested form, the terms of one group make one table.
        group = as_nested(part) if len(part) > 1 else part
        for value, factors in diagram.as_products(builder, group):
            signals = (
                Signal(axis, np.array(weights, np.int64 if set(weights) <= {0, 1} else object))
                for axis, weights in factors
            )
            axis, values = builder.fold(np.multiply, signals)
            yield Signal(axis, values if value == 1 else values.astype(object) * value)


def total_of(builder: GateBuilder, signals: Sequence[Signal]) -> Signal:
    """Return the sum of exact signals. A counter holds each sum so far."""
    if len(signals) == 1:
        return signals[0]
    unit, rows = _whole_numbers([signal.values.tolist() for signal in signals])
    dtype = np.int64 if sum(max(map(abs, row)) for row in rows) < 2**62 else object
    whole = (Signal(s.axis, np.array(row, dtype)) for s, row in zip(signals, rows, strict=True))
    axis, sums = builder.fold(np.add, [Signal(None, np.zeros(1, dtype)), *whole])
    return Signal(
        axis, sums if unit == 1 else np.array([divide(s, unit) for s in sums.tolist()], object)
    )


def truth_of(builder: GateBuilder, event: Form) -> Signal:
    """Return the signal of an exact event, whose values are 0 and 1 in int64."""
    if isinstance(event, FlatSum) and len(used := event.used()) == 1:
        return Signal(used[0], np.array(event.linear_form(used[0]), np.int64))
    nested = as_nested(event)
    if len(nested) == 1 and not nested.terms[0][1].free:
        tables = builder.include(nested.terms[0][1])
        masks = (mask_table(table.axes, table.values != 0) for table in tables)
        return builder.fold(np.multiply, map(builder.signal, masks))
    return sum_test(builder, list(summands(builder, event)), bool, 0, 0)


def same(first: Variable, second: Variable) -> Nested:
    """Return the event that two variables have the same label."""
    scope = Scope([first, second])
    if len(scope) == 1:
        return Nested.constant(scope, 1)
    labels = {state: code for code, state in enumerate(second.states)}
    codes = np.array([labels.get(state, -1) for state in first.states])
    return Nested.of_factors(scope, [mask_table((0, 1), codes[:, None] == np.arange(len(labels)))])


def sum_test(
    builder: GateBuilder,
    signals: Sequence[Signal],
    test: Callable[[Coefficient], Any],
    low: Coefficient,
    high: Coefficient,
) -> Signal:
    """Return whether the sum of exact signals passes a test.

    The test must treat all sums below `low` alike, and all above `high`. A counter holds the sum so
    far, and the sums that the rest can no longer bring between those two share one state.
    """
    start = sum(signal.values.item() for signal in signals if signal.axis is None)
    # A wide signal comes last, where the counter that follows it has few states.
    varying = sorted((s for s in signals if s.axis is not None), key=lambda s: len(s.values) > 64)
    unit, ([start], *rows) = _whole_numbers([[start], *(s.values.tolist() for s in varying)])
    below, above = math.ceil(low * unit) - 1, math.floor(high * unit) + 1
    # The least and the most that the signals from each place on can still add.
    leasts = list(accumulate(map(min, rows[::-1]), initial=0))[::-1]
    mosts = list(accumulate(map(max, rows[::-1]), initial=0))[::-1]
    fits = abs(start) + abs(below) + abs(above) + sum(max(map(abs, row)) for row in rows) < 2**61
    total = Signal(None, np.array([start], np.int64 if fits else object))
    for signal, row, least, most in zip(varying, rows, leasts[1:], mosts[1:], strict=True):

        def add(sofar: Array, cells: Array, least: int = least, most: int = most) -> Array:
            return np.asarray(np.minimum(np.maximum(sofar + cells, below - most), above - least))

        total = builder.combine(add, total, Signal(signal.axis, np.array(row, total.values.dtype)))
    places, sums = numbered(total.values.tolist())
    passes = np.array([test(Fraction(whole, unit)) for whole in sums], np.int64)
    return Signal(total.axis, passes[places])


def _whole_numbers(rows: list[list[Coefficient]]) -> tuple[int, list[list[int]]]:
    """Return the common denominator of exact numbers, and the numbers multiplied by it."""
    unit = math.lcm(*{cell.denominator for row in rows for cell in row})
    return unit, [[int(cell * unit) for cell in row] for row in rows]
