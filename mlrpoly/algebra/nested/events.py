"""Events as gates: connectives with truth bits, and comparisons with counters."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.gates import GateBuilder, TooManyValues, separate
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.tables import Table, mask_table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array
from mlrpoly.errors import LimitError


def is_plain_event(terms: Nested) -> bool:
    """Whether it is one term of gates and tables of 0 and 1."""
    if len(terms) != 1:
        return False
    [(value, network)] = terms.terms
    return value == 1 and all(t.is_mask for t in network.tables) and not separate(network).free


@contextmanager
def _circuit() -> Iterator[GateBuilder]:
    try:
        yield GateBuilder(most_cells=limits.SIZE)
    except TooManyValues:
        raise LimitError(
            f"The event's counters would have more than {limits.SIZE:,} cells, since too many "
            "partial sums or products differ. Compare fewer terms, or terms with fewer "
            "distinct weights."
        ) from None


def _summands(circuit: GateBuilder, terms: Form) -> Iterator[Table]:
    """Small tables that add up to exact terms, over their variables and the circuit's gates."""
    parts: list[Form] = [terms]
    if isinstance(terms, FlatSum):  # the terms in the same variables make one table
        groups = defaultdict(list)
        for flat in terms.split():
            groups[tuple(flat.used())].append(flat)
        parts = [arithmetic.sum_of(groups[key], terms.scope) for key in sorted(groups)]
    for term in (term for part in parts for term in as_nested(part).split()):
        [(value, network)] = term.terms
        if (tables := circuit.include(network)) is None:
            for piece in as_factored(term, limits.NESTED_TERMS).split():
                yield from _summands(circuit, piece)
        else:
            table = circuit.combine(np.multiply, tables)
            yield table if value == 1 else table.map(partial(operator.mul, value))


def _truth(circuit: GateBuilder, event: Form) -> Table:
    nested = as_nested(event)
    if len(nested) == 1 and (tables := circuit.include(nested.terms[0][1])) is not None:
        return circuit.combine(np.multiply, (mask_table(t.axes, t.values != 0) for t in tables))
    return _sign_test(circuit, list(_summands(circuit, event)), 0, operator.ne)


def gate(operation: Callable[..., Array], events: Sequence[Form]) -> Nested:
    """A connective of one event, or folded over several, at the cost of a small table each."""
    scope = Scope(variable for event in events for variable in event.scope)
    with _circuit() as circuit:
        truths = [_truth(circuit, event.moved(scope)) for event in events]
        if len(truths) == 1:
            result = truths[0].map(operation)
        else:
            result = circuit.combine(operation, truths).map(int)
    return Nested.of_tables(scope, [*circuit.gates, result])


def compare(terms: Form, relation: Callable[[Any, int], Any]) -> Nested:
    """The event that exact terms stand in this relation to 0."""
    with _circuit() as circuit:
        result = _sign_test(circuit, list(_summands(circuit, terms)), 0, relation)
    return Nested.of_tables(terms.scope, [*circuit.gates, result])


def at_least(count: int, events: Sequence[Form]) -> Nested:
    scope = Scope(variable for event in events for variable in event.scope)
    with _circuit() as circuit:
        truths = [_truth(circuit, event.moved(scope)) for event in events]
        result = _sign_test(circuit, truths, -count, operator.ge)
    return Nested.of_tables(scope, [*circuit.gates, result])


def same(first: Variable, second: Variable) -> Nested:
    scope = Scope([first, second])
    if len(scope) == 1:
        return Nested.constant(scope, 1)
    labels = {state: code for code, state in enumerate(second.states)}
    codes = np.array([labels.get(state, -1) for state in first.states])
    return Nested.of_tables(scope, [mask_table((0, 1), codes[:, None] == np.arange(len(labels)))])


def _sign_test(
    circuit: GateBuilder,
    tables: list[Table],
    start: Coefficient,
    relation: Callable[[Any, int], Any],
) -> Table:
    """A table of whether `start` plus the tables stands in this relation to 0.

    A counter holds the sum so far. Sums whose sign the rest can no longer change share a state.
    """
    start += sum(table.values.item() for table in tables if not table.axes)
    # The widest comes last, where it needs no counter of its own.
    tables = sorted((table for table in tables if table.axes), key=lambda t: t.values.size > 64)
    lows, highs = (
        list(accumulate((end(table.cells()) for table in tables[::-1]), initial=0))[::-1]
        for end in (min, max)
    )
    total = Table((), np.array(start, object))
    for table, low, high in zip(tables, lows[1:], highs[1:], strict=True):

        def add(sofar: Any, cell: Any, low: Any = low, high: Any = high) -> Any:
            if abs(sofar) == math.inf:
                return sofar
            value = sofar + cell
            return math.inf if value + low > 0 else -math.inf if value + high < 0 else value

        total = circuit.combine(np.frompyfunc(add, 2, 1), [total, table])
    return mask_table(total.axes, np.frompyfunc(relation, 2, 1)(total.values, 0))
