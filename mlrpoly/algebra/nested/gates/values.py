"""Random variables: polynomials that are any function of the values of others.

Each operand becomes a `Signal`, and each step of the function becomes a gate whose states are the
distinct results. The polynomial is then one table of the results, on the last gate's output. A
user's function is called only here, once for each case that it can meet, and is not kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, chain, combinations, product, starmap
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra import dense
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import events
from mlrpoly.algebra.nested.gates.builder import GateBuilder, Signal, constant
from mlrpoly.algebra.nested.tables import table_of
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import as_coefficient, is_coefficient, public, rounded
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, numeric_values
from mlrpoly.base.arrays import Array
from mlrpoly.errors import ArgumentError, brief

Operand: TypeAlias = Form | Variable
"""A polynomial stands for its value. A variable stands for its number, or else for its label."""

_FEW_CASES = 2**12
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
    check_numeric(operand)
    terms = operand.exact().moved(scope)
    axis, values = events.total_of(builder, list(events.summands(builder, terms)))
    return Signal(axis, _as_given(operand, values.tolist()))


def _labels(variable: Variable) -> Array:
    return objects(numeric_values(variable) or variable.states)


def _as_given(operand: Form, exact_values: list[Any]) -> Array:
    """Return an operand's values as a user's function gets them: floats if it has floats."""
    return objects(
        map(public, map(rounded, exact_values) if operand.has_floats() else exact_values)
    )


def _numbered(results: Iterable[Hashable]) -> tuple[Any, Any]:
    """Return a code for each result, and the distinct results in the order of first mention."""
    places: dict[Hashable, int] = {}
    codes = []
    for result in results:
        try:
            codes.append(places.setdefault(result, len(places)))
        except TypeError:
            raise ArgumentError(
                f"The function returned {brief(result)}, which is not hashable. Return a number, "
                "or for a state also a text, a tuple or a frozenset."
            ) from None
    return np.array(codes, np.int32), objects(places)


class _Applier:
    """Makes the signals of one function. A chain often repeats a step, so steps are cached."""

    def __init__(self, builder: GateBuilder, function: Callable[..., Any]) -> None:
        self._builder, self._function = builder, function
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
        if key not in self._steps:
            cases: Iterable[Sequence[Any]] = product(*rows)
            if len(axes) < len(signals):
                cases = (
                    [row[(*cell, 0)[place]] for row, place in zip(rows, places, strict=True)]
                    for cell in product(*map(range, shape))
                )
            codes, values = _numbered(starmap(self._function, cases))
            self._steps[key] = codes, self._results.setdefault(_key(values), values)
        codes, self._last = self._steps[key]
        if len(axes) < 2:
            return Signal(axes[0] if axes else None, self._last[codes])
        return self._builder.through_gate(tuple(axes), codes.reshape(shape), self._last)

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
        return self._builder.through_gate((signal.axis,), *_numbered(signal.values))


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
    table = table_of(axes, [len(signal.values)] * len(axes), map(_as_number, signal.values))
    return Nested.of_factors(scope, [table, *builder.gates.values()])


def _signals(builder: GateBuilder, operands: Sequence[Operand], scope: Scope) -> Iterable[Signal]:
    """Yield the signals one at a time, so that each operand's gates come just before their use."""
    return (signal_of(builder, operand, scope) for operand in operands)


def _used(operand: Operand) -> list[Variable]:
    if isinstance(operand, Variable):
        return [operand]
    return [operand.scope.variables[position] for position in operand.used()]


def _tabulated(
    function: Callable[..., Any], operands: Sequence[Operand], scope: Scope
) -> Nested | None:
    """Return the function as one table, if its operands share variables and those are few.

    Gates would pair every value of one operand with every value of the next, although most such
    pairs cannot occur.
    """
    owns = [[scope.positions[variable.name] for variable in _used(o)] for o in operands]
    used = sorted(set(chain(*owns)))
    if len(used) == sum(map(len, owns)) or len(used) > 32 or scope.volume(used) > _FEW_CASES:
        return None
    part, columns = scope.only(used), []
    for operand, own in zip(operands, owns, strict=True):
        if isinstance(operand, Variable):
            labels = _labels(scope.variables[own[0]])
            columns.append(labels[np.indices(part.sizes)[used.index(own[0])]].ravel())
        else:
            check_numeric(operand)
            cells = dense.to_array(operand.exact().moved(part)).ravel().tolist()
            columns.append(_as_given(operand, cells))
    results = map(_as_number, map(function, *columns))
    return Nested.of_factors(scope, [table_of(used, part.sizes, results)])


def applied(function: Callable[..., Any], operands: Sequence[Operand]) -> Nested:
    """Return the polynomial whose value is the function of the operands' values."""
    scope = scope_of(operands)
    if (table := _tabulated(function, operands, scope)) is not None:
        return table
    with events.limited_builder() as builder:
        result = _Applier(builder, function)(list(_signals(builder, operands, scope)))
    return _polynomial(builder, scope, result)


def reduced(
    step: Callable[[Any, Any], Any],
    operands: Sequence[Operand],
    start: Hashable,
    finish: Callable[[Any], Any] | None,
) -> Nested:
    """Return the polynomial of a state machine that reads the operands' values in turn."""
    scope, state = scope_of(operands), Signal(None, _numbered([start])[1])
    finish = finish or (lambda last: last)
    if (
        table := _tabulated(lambda *row: finish(reduce(step, row, start)), operands, scope)
    ) is not None:
        return table
    with events.limited_builder() as builder:
        advance = _Applier(builder, lru_cache(None, typed=True)(step))
        for signal in _signals(builder, operands, scope):
            state = advance([state, signal])
    return _polynomial(builder, scope, Signal(state.axis, objects(map(finish, state.values))))


def extreme(choose: Callable[[Any, Any], Any], operands: Sequence[Operand]) -> Nested:
    """Return the maximum or the minimum of at least one operand."""
    return reduced(lambda s, value: value if s is None else choose(s, value), operands, None, None)


def compared_signal(builder: GateBuilder, operand: Operand, scope: Scope) -> Signal:
    """Do as `signal_of`, but let a bin stand for its label, since equal bins may differ in mean."""
    signal = signal_of(builder, operand, scope)
    if isinstance(operand, Variable) and operand.edges is not None:
        return Signal(signal.axis, objects(scope.variables[scope.positions[operand.name]].states))
    return signal


def all_differ(builder: GateBuilder, signals: Sequence[Signal], *, is_alone: bool) -> Signal:
    """Return the truth of "no two of these signals have the same value".

    A constraint that is alone is best counted by a chain that remembers the set of values so far,
    since their order does not matter. Where constraints overlap, as in a sudoku, a test for each
    pair lets the search see what each choice rules out.
    """
    codes, distinct = _numbered(value for signal in signals for value in signal.values)
    ends = list(accumulate(len(signal.values) for signal in signals))
    rows = np.split(codes.astype(np.int64), ends[:-1])
    numbered = [Signal(signal.axis, row) for signal, row in zip(signals, rows, strict=False)]
    n_sets = sum(math.comb(len(distinct), size) for size in range(len(signals)))
    most_sets = _SET_CELLS // max(1, len(distinct)) if is_alone else _FEW_SETS
    if len(signals) < 3 or len(distinct) > 62 or n_sets > most_sets:
        pairs = (builder.combine(_differ, *pair) for pair in combinations(numbered, 2))
        return builder.fold(np.bitwise_and, pairs)
    used = builder.fold(_with_value, [constant(0), *numbered[:-1]])
    return builder.combine(_lacks_value, used, numbered[-1])


def _differ(left: Array, right: Array) -> Array:
    return np.asarray(left != right, np.int64)


def _lacks_value(used: Array, value: Array) -> Array:
    """A set has a bit for each value. After a repeat it is -1, in which every bit is set."""
    return np.asarray(1 - (used >> value & 1))


def _with_value(used: Array, value: Array) -> Array:
    return np.where(_lacks_value(used, value), used | 1 << value, -1)
