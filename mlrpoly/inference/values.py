"""The distribution of a polynomial's value, which is also called its pushforward.

The polynomial becomes a chain of gates whose last output has a state for each value. Each term of
the distribution is multiplied by those gates, and summed for each state of that output.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from fractions import Fraction
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.factors import Factor, Gate, factor_sizes, without_barren
from mlrpoly.algebra.nested.gates import events
from mlrpoly.algebra.nested.gates.values import signal_of
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.plans.tally import tally
from mlrpoly.algebra.nested.tables import mask_table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import Coefficient, add_all, times
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import FRACTIONS, Variable


class Pushforward:
    """The gates of one function, which can be weighed by any terms on the same scope."""

    def __init__(self, function: Form) -> None:
        self._scope = function.scope
        with events.limited_builder() as builder:
            self._builder, self._signal = builder, signal_of(builder, function, function.scope)

    def weights(self, terms: Form) -> dict[Any, Coefficient]:
        """Return for each value the sum of the terms over the assignments that have it."""
        parts = defaultdict(list)
        axis, values = self._signal
        if axis is None:
            return {values.item(): terms.total()}
        for coefficient, network in as_nested(terms).terms:
            builder = copy(self._builder)
            tables = builder.include(network)
            holder = mask_table((axis,), np.ones(len(values), bool))
            scale, factors = without_barren([holder, *tables, *builder.gates.values()])
            absent = set(range(len(self._scope))) - factor_sizes(factors).keys()
            scale = times(coefficient, times(scale, self._scope.volume(absent)))
            totals = tally(factors, axis) or _by_plan(factors, axis, len(values))
            for value, total in zip(values, totals, strict=True):
                parts[value].append(times(scale, total))
        return {value: add_all(own) if own[1:] else own[0] for value, own in parts.items()}

    def values(self, weights: dict[Any, Coefficient], *, is_full: bool) -> list[Any]:
        """Return in rising order the values that the function takes, given some of its weights.

        `is_full` says that every assignment had a weight, so that no further value can occur.
        """
        if not is_full and not all(weights.get(value) for value in self._signal.values):
            weights = self.weights(arithmetic.constant(1, self._scope))
        return sorted(value for value, weight in weights.items() if weight)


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


def value_variable(name: str, values: Sequence[Any]) -> Variable:
    """Return the variable with these numbers as its states.

    A Fraction gets a label such as "1/3".
    """
    labels = [
        v if not isinstance(v, Fraction) else int(v) if v % 1 == 0 else str(v) for v in values
    ]
    has_fractions = any(isinstance(label, str) for label in labels)
    return Variable(name, labels, dtype=FRACTIONS if has_fractions else None)
