"""Random variables: polynomials that are any function of the values of others.

Each operand becomes a `Signal`, and each step of the function becomes a gate whose states are the
distinct results. Operands that share variables make one decision diagram instead. The polynomial is
then one table of the results, on the last gate's output. A user's function is called only here, and
is not kept.

Its distribution is then the total for each state of that output.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from functools import lru_cache
from itertools import accumulate, chain, combinations, compress, product
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import diagram, events
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import FRACTIONS, Variable, numeric_values
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    as_coefficient,
    is_coefficient,
    nearest_float,
    public,
    rounded,
    times,
)
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.networks.gates import GateBuilder, Signal, constant, numbered
from mlrpoly.networks.plans.tally import tally
from mlrpoly.networks.tables import Factor, Gate, factor_sizes, mask_table, table_of, without_barren

Operand: TypeAlias = Form | Variable
"""A polynomial stands for its value. A variable stands for its number, or else for its label."""

_SET_CELLS = 2**22  # the most cells in the gates of a chain of sets
_FEW_SETS = 64  # up to which such a chain also suits constraints that overlap


def scope_of(operands: Sequence[Operand]) -> Scope:
    return Scope(chain.from_iterable([o] if isinstance(o, Variable) else o.scope for o in operands))


def objects(values: Iterable[Any]) -> Array:
    """Return an array with one cell for each value, even where the values are tuples."""
    return np.fromiter(values, object)


def check_numeric(operand: Operand) -> None:
    if not isinstance(operand, Variable) and operand.is_symbolic():
        raise ArgumentError(
            "A function of a polynomial's values needs numbers, but there are symbolic "
            "coefficients. Give the symbols values with substitute first."
        )


def signal_of(builder: GateBuilder, operand: Operand, scope: Scope) -> Signal:
    """Return the values of an operand as Python objects.

    A polynomial with floats is added up exactly, and each of its values is then rounded once.
    """
    if isinstance(operand, Variable):
        position = scope.positions[operand.name]
        values = _labels(scope.variables[position])  # there its states may come in another order
        return Signal(position if len(values) > 1 else None, values)
    summands = list(events.summands(builder, _exact_terms(operand, scope)))
    axis, values = events.total_of(builder, summands)
    return Signal(axis, objects(map(_reader(operand, scope), values.tolist())))


def _labels(variable: Variable) -> Array:
    """Return what a function gets for each state: its number, or else its text as it is."""
    is_text = (
        variable.edges is None and variable.dtype != FRACTIONS and str in map(type, variable.states)
    )
    return objects((not is_text and numeric_values(variable)) or variable.states)


def _exact_terms(operand: Operand, scope: Scope) -> Form:
    """Return an operand as exact terms on the scope. For a variable, their value is its code."""
    if isinstance(operand, Variable):
        position = scope.positions[operand.name]
        return Products.term(scope, [(position, tuple(range(scope.sizes[position])))])
    check_numeric(operand)
    return operand.exact().moved(scope)


def _reader(operand: Operand, scope: Scope) -> Callable[[Any], Any]:
    """Return what turns a value of `_exact_terms` into the one that a user's function gets."""
    if isinstance(operand, Variable):
        return _labels(scope.variables[scope.positions[operand.name]]).__getitem__
    return (lambda value: public(rounded(value))) if operand.has_floats() else public


class _Applier:
    """Makes the signals of one function. A chain often repeats a step, so steps are cached."""

    def __init__(self, builder: GateBuilder, function: Callable[..., Any], scope: Scope) -> None:
        self._builder, self._function, self._scope = builder, function, scope
        self._steps: dict[Any, tuple[Array, Array]] = {}
        self._results: dict[Any, Array] = {}  # one array for each list of distinct results
        self._last: Array | None = None

    def __call__(self, signals: Sequence[Signal]) -> Signal:
        """Return the signal of the function, with these signals as its arguments."""
        signals = [self._distinct(signal, signals) for signal in signals]
        axes = list(dict.fromkeys(s.axis for s in signals if s.axis is not None))
        sizes = {signal.axis: len(signal.values) for signal in signals}
        shape = [sizes[axis] for axis in axes]
        rows = [signal.values for signal in signals]
        places = [-1 if signal.axis is None else axes.index(signal.axis) for signal in signals]
        key = *places, *(id(row) if row is self._last else _key(row) for row in rows)
        self._builder.spend(math.prod(shape), on_objects=key not in self._steps)
        if key in self._steps:
            codes, self._last = self._steps[key]
        else:
            cases: Iterable[Sequence[Any]] = product(*rows)
            if len(axes) < len(signals):
                cases = (
                    [row[(*cell, 0)[place]] for row, place in zip(rows, places, strict=True)]
                    for cell in product(*map(range, shape))
                )
            results, failures = self._tried(cases)
            if failures:
                self._raise_if_one_occurs(failures, axes, shape)
            codes, values = numbered(results)
            self._last = self._results.setdefault(_key(values), values)
            if not failures:  # on other axes, the cases that fail may well occur
                self._steps[key] = codes, self._last
        if len(axes) < 2:
            return Signal(axes[0] if axes else None, self._last[codes])
        return self._builder.through_gate(tuple(axes), codes.reshape(shape), self._last)

    def _tried(self, cases: Iterable[Sequence[Any]]) -> tuple[list[Any], dict[int, Sequence[Any]]]:
        """Return the function's results, and by their places the cases on which it failed.

        Signals that share variables, and are too wide for a diagram, have cases that never occur.
        So a failure proves nothing yet, and its place is filled with any other result.
        """
        results, failures = [], {}
        for place, case in enumerate(cases):
            try:
                results.append(self._function(*case))
            except Exception:  # the function is the user's, so it may raise anything
                results.append(None)
                failures[place] = case
        filler = next((r for place, r in enumerate(results) if place not in failures), None)
        for place in failures:
            results[place] = filler
        return results, failures

    def _raise_if_one_occurs(
        self, failures: dict[int, Sequence[Any]], axes: Sequence[int], shape: Sequence[int]
    ) -> None:
        """Count the assignments of each failed case. If one has any, let it fail again."""
        cases = list(failures.values())
        if len(failures) < math.prod(shape):
            codes = np.zeros(math.prod(shape), np.int32)
            codes[list(failures)] = np.arange(1, len(cases) + 1)
            builder = copy(self._builder)
            axis = builder.gate(tuple(axes), codes.reshape(shape), len(cases) + 1)
            counts = state_totals(list(builder.gates.values()), axis, len(cases) + 1, self._scope)
            cases = list(compress(cases, counts[1:]))
        for case in cases:
            self._function(*case)

    def _distinct(self, signal: Signal, signals: Sequence[Signal]) -> Signal:
        """Give a signal a gate of its own if its values repeat, which makes the next gate smaller.

        A signal that shares its axis with another is left alone, so that only the cases which can
        occur together are met.
        """
        if len(signal.values) <= 2 or signal.values is self._last:
            return signal
        if signal.axis is None or sum(other.axis == signal.axis for other in signals) > 1:
            return signal
        if 2 * len(set(signal.values)) > len(signal.values):
            return signal
        return self._builder.through_gate((signal.axis,), *numbered(signal.values))


def _key(values: Array) -> Hashable:
    """Return a key for some values. It holds their types, since 1, 1.0 and True are equal."""
    return tuple(values), tuple(map(type, values))


def _as_number(result: Any) -> Any:
    if isinstance(result, bool | np.bool_):
        return int(result)
    if not is_coefficient(result):
        raise ArgumentError(
            f"The value of a polynomial must be a number, but the function gave {brief(result)}. "
            "Return a number; for mp.reduce, give a finish= that turns a state into one."
        )
    return as_coefficient(result)


def _polynomial(builder: GateBuilder, scope: Scope, signal: Signal) -> Nested:
    axes = [] if signal.axis is None else [signal.axis]
    table = table_of(axes, [len(signal.values)] * len(axes), signal.values)
    return Nested.of_factors(scope, [table, *builder.gates.values()])


def _signals(builder: GateBuilder, operands: Sequence[Operand], scope: Scope) -> Iterable[Signal]:
    """Yield the signals one at a time, so that each operand's gates come just before their use."""
    return (signal_of(builder, operand, scope) for operand in operands)


def _by_diagram(
    builder: GateBuilder,
    step: Callable[[Any, Any], Any],
    operands: Sequence[Operand],
    start: Hashable,
    scope: Scope,
) -> Signal | None:
    """Return the last state of a machine that reads the operands, as `diagram.folded` does."""
    readers = [_reader(operand, scope) for operand in operands]
    return diagram.folded(
        builder,
        [_exact_terms(operand, scope) for operand in operands],
        lambda state, number, value: step(state, readers[number](value)),
        start,
    )


def joint_values(builder: GateBuilder, operands: Sequence[Operand], scope: Scope) -> list[Signal]:
    """Return a signal for each operand. If they make one diagram, all are on its last axis."""
    joint = _by_diagram(builder, lambda row, value: (*row, value), operands, (), scope)
    if joint is None:
        return list(_signals(builder, operands, scope))
    return [Signal(joint.axis, objects(column)) for column in zip(*joint.values, strict=True)]


def applied(function: Callable[..., Any], operands: Sequence[Operand]) -> Nested:
    """Return the polynomial whose value is the function of the operands' values."""
    scope = scope_of(operands)
    with events.limited_builder() as builder:
        apply = _Applier(builder, lambda *case: _as_number(function(*case)), scope)
        result = apply(joint_values(builder, operands, scope))
    return _polynomial(builder, scope, result)


def reduced(
    step: Callable[[Any, Any], Any],
    operands: Sequence[Operand],
    start: Hashable,
    finish: Callable[[Any], Any] | None,
) -> Nested:
    """Return the polynomial of a state machine that reads the operands' values in turn."""
    scope, first = scope_of(operands), Signal(None, numbered([start])[1])
    step = lru_cache(None, typed=True)(step)

    def last_value(state: Hashable) -> Any:
        return _as_number(finish(state) if finish else state)

    with events.limited_builder() as builder:
        if (state := _by_diagram(builder, step, operands, start, scope)) is None:
            state, advance = first, _Applier(builder, step, scope)
            for signal in _signals(builder, operands, scope):
                state = advance([state, signal])
        result = _Applier(builder, last_value, scope)([state])
    return _polynomial(builder, scope, result)


def extreme(choose: Callable[[Any, Any], Any], operands: Sequence[Operand]) -> Nested:
    """Return the maximum or the minimum of at least one operand."""
    return reduced(lambda s, value: value if s is None else choose(s, value), operands, None, None)


def compared_signal(builder: GateBuilder, operand: Operand, scope: Scope) -> Signal:
    """Do as `signal_of`, but let a bin stand for its label, since equal bins may differ in mean."""
    signal = signal_of(builder, operand, scope)
    if isinstance(operand, Variable) and operand.edges is not None:
        return Signal(signal.axis, objects(scope.variables[scope.positions[operand.name]].states))
    return signal


def as_compared(signals: Sequence[Signal]) -> list[Signal]:
    """Round the exact numbers among signals if there is a float, as a comparison does."""
    if not any(type(value) is float for signal in signals for value in signal.values):
        return list(signals)
    return [Signal(axis, objects(map(nearest_float, values))) for axis, values in signals]


def all_differ(builder: GateBuilder, signals: Sequence[Signal], *, is_alone: bool) -> Signal:
    """Return the truth of "no two of these signals have the same value".

    A constraint that is alone is best counted by a chain that remembers the set of values so far,
    since their order does not matter. Where constraints overlap, as in a sudoku, a test for each
    pair lets the search see what each choice rules out.
    """
    codes, distinct = numbered(value for signal in as_compared(signals) for value in signal.values)
    ends = list(accumulate(len(signal.values) for signal in signals))
    rows = np.split(codes.astype(np.int64), ends[:-1])
    coded = [Signal(signal.axis, row) for signal, row in zip(signals, rows, strict=False)]
    n_sets = sum(math.comb(len(distinct), size) for size in range(len(signals)))
    most_sets = _SET_CELLS // max(1, len(distinct)) if is_alone else _FEW_SETS
    if len(signals) < 3 or len(distinct) > 62 or n_sets > most_sets:
        pairs = (builder.combine(_differ, *pair) for pair in combinations(coded, 2))
        return builder.fold(np.bitwise_and, pairs)
    used = builder.fold(_with_value, [constant(0), *coded[:-1]])
    return builder.combine(_lacks_value, used, coded[-1])


def _differ(left: Array, right: Array) -> Array:
    return np.asarray(left != right, np.int64)


def _lacks_value(used: Array, value: Array) -> Array:
    """A set has a bit for each value. After a repeat it is -1, in which every bit is set."""
    return np.asarray(1 - (used >> value & 1))


def _with_value(used: Array, value: Array) -> Array:
    return np.where(_lacks_value(used, value), used | 1 << value, -1)


def state_totals(
    factors: Sequence[Factor], axis: int, size: int, scope: Scope
) -> list[Coefficient]:
    """Sum the product of the factors over the scope, for each of the `size` states of an axis."""
    scale, needed = without_barren([mask_table((axis,), np.ones(size, bool)), *factors])
    scale = times(scale, scope.volume(set(range(len(scope))) - factor_sizes(needed).keys()))
    return [times(scale, total) for total in tally(needed, axis) or _by_plan(needed, axis, size)]


def _by_plan(factors: Sequence[Factor], axis: int, size: int) -> list[Coefficient]:
    """Do what `tally` does with a general plan, by making the axis the only visible variable."""
    hidden = [own for own in factor_sizes(factors) if own != axis]
    names = {own: ~number for number, own in enumerate(hidden)} | {axis: 0}
    with events.limited_builder() as builder:
        for factor in factors:
            if isinstance(factor, Gate) and factor.output == axis:
                builder.spend(factor.codes.size * size // 8)  # its table has a byte for each cell
    written = (f.as_table() if isinstance(f, Gate) and f.output == axis else f for f in factors)
    scale, kept = without_barren([factor.renamed(names.__getitem__) for factor in written])
    terms = Nested.of_factors(Scope([Variable("value", range(size))]), kept, scale)
    return terms.marginals()[0]
