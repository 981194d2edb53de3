"""Substitution, separation and the mean square, which have ways of their own for nested terms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates.events import limited_builder, truth_of
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import is_negative, log_abs, rounded
from mlrpoly.networks.gates import GateBuilder, Signal, constant
from mlrpoly.networks.network import Network, build
from mlrpoly.networks.ordering import interaction_graph


def substitute_nested(terms: Nested, images: Mapping[int, Sequence[Form]], scope: Scope) -> Form:
    """Put in the place of each variable a gate that says which of its images holds.

    `images` has an exact event for each state of each replaced variable. `scope` is the result's.
    """
    places = {p: scope.positions[v.name] for p, v in enumerate(terms.scope) if p not in images}
    found = []
    for value, network in terms.terms:
        with limited_builder() as builder:
            names = {p: places[p] for p in network.visible if p in places}
            for position in images.keys() & set(network.visible):
                states = [image.moved(scope) for image in images[position]]
                names[position] = _chosen_state(builder, states)
            tables = builder.include(network, names)
        found.append(build(value, [*tables, *builder.gates.values()]))
    return Nested.collect(scope, found)


def _chosen_state(builder: GateBuilder, states: list[Form]) -> int:
    """Return an axis whose code is the place of the one event that holds."""
    truths = [truth_of(builder, event) for event in states[1:]]
    parts = (Signal(axis, code * values) for code, (axis, values) in enumerate(truths, 1))
    axis, codes = builder.fold(np.add, [constant(0), *parts])
    if axis is not None and codes.tolist() == list(range(len(states))):
        return axis
    inputs = () if axis is None else (axis,)
    return builder.gate(inputs, codes.astype(np.int32).reshape([-1] * len(inputs)), len(states))


def are_separated(terms: Form, first: Iterable[int], second: Iterable[int]) -> bool:
    """Return whether, in one nested term, every path between two sets has a visible variable.

    The sets are then independent given all the other visible variables.
    """
    if not isinstance(terms, Nested) or len(terms) != 1:
        return False
    graph, goals = interaction_graph(f.axes for f in terms.terms[0][1].factors), set(second)
    seen = set(queue := list(first))
    for axis in queue:
        around = graph.get(axis, set())
        if around & goals:
            return False
        fresh = {other for other in around - seen if other < 0}
        seen |= fresh
        queue += fresh
    return True


class NestedSquare:
    """The mean of p² over all assignments, from the product of the terms with themselves."""

    def __init__(self, terms: Nested) -> None:
        terms = terms.map_numbers(rounded)
        plain = terms.map_numbers(abs) if terms.has_negative() else terms
        square = terms.multiply(terms, limits.TERMS)
        total, volume = square.total(), log_abs(terms.scope.volume())
        bound = total if plain is terms else plain.multiply(plain, limits.TERMS).total()
        self._log = -math.inf if is_negative(total) else log_abs(total) - volume
        self.log_scale = (log_abs(bound) - volume) / 2
        steps = max((len(network.factors) for _, network in square.terms), default=0)
        self._rounding = 2.0**-50 * (steps + 4 + volume + min(abs(self.log_scale), 1e9))

    def mean(self, log_unit: float) -> tuple[float, float]:
        """Return the mean square in units of exp(log_unit)², and a bound on its rounding error."""
        if self.log_scale == -math.inf:
            return 0.0, 0.0
        error = self._rounding * math.exp(2 * (self.log_scale - log_unit))
        return math.exp(self._log - 2 * log_unit), error


def are_latent_models(terms: Form) -> bool:
    """Return whether in every term, each of several variables hangs from a free hidden one."""

    def is_latent(network: Network) -> bool:
        emitting = [table.axes for table in network.tables if table.axes[-1] >= 0]
        hang = all(len(axes) == 2 and axes[0] in network.free for axes in emitting)
        return hang and not network.gates and len(emitting) == len(network.visible) > 1

    return isinstance(terms, Nested) and all(is_latent(network) for _, network in terms.terms)
