"""Nonnegative nested terms as an arithmetic circuit, with one layer for each clique.

Values live in numbered slots: first a leaf for each literal, then the constant 1, then the layers'
outputs. Each clique's tables are multiplied out once, and scaled to P(eliminated | separator). So
no value is above 1, a missing cell has all its leaves at 1, and samples are drawn top down.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.coefficients import log_abs
from mlrpoly.algebra.nested.network import Network
from mlrpoly.algebra.nested.tables import Table, cell_places
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.arrays import Floats, Integers
from mlrpoly.logs import log_sum_exp


class Layer(NamedTuple):
    """slots[start + o] = Σ_c weights[o, c]·Π_j slots[inputs[j, o, c]]"""

    start: int
    log_weights: Floats
    """(outputs, cells)"""
    inputs: Integers
    """(arity, outputs, cells)"""

    @property
    def outputs(self) -> slice:
        return slice(self.start, self.start + len(self.log_weights))


class Circuit:
    """The last layer has a cell for each term, and gives the polynomial over exp(log_unit)."""

    def __init__(self, terms: Nested) -> None:
        self._scope = scope = terms.scope
        self.one = scope.offsets[-1]
        self.n_slots = self.one + 1
        self.layers: list[Layer] = []
        uniform: dict[int, int] = {}  # a term is uniform in a variable that it lacks
        log_masses, factors = [], []
        for value, network in terms.terms:
            root, log_total = self._add_network(network)
            absent = sorted(set(range(len(scope))).difference(network.visible))
            for position in (position for position in absent if position not in uniform):
                leaves = np.array(scope.literals(position)).reshape(1, 1, -1)
                uniform[position] = self._add(
                    np.full(leaves.shape[1:], -np.log(leaves.size)), leaves
                )
            factors.append([root, *map(uniform.__getitem__, absent)])
            log_masses.append(log_abs(value) + log_total + log_abs(scope.volume(absent)))
        inputs = np.full((max(map(len, factors), default=1), 1, len(factors)), self.one, np.int32)
        for term, slots in enumerate(factors):
            inputs[: len(slots), 0, term] = slots
        logs = np.array([log_masses])
        total = float(log_sum_exp(logs.copy())[0])
        self.log_unit = total if total > -math.inf else 0.0
        self._add(logs - self.log_unit, inputs)

    def _add(self, log_weights: Floats, inputs: Integers) -> int:
        self.layers.append(Layer(self.n_slots, log_weights, inputs.astype(np.int32, copy=False)))
        self.n_slots += len(log_weights)
        return self.layers[-1].start

    def _add_network(self, network: Network) -> tuple[int, float]:
        """The slot of the network over its total, and the log of that total."""
        sizes, cliques = network.sizes, network.plan.cliques
        starts: list[int] = []
        messages: list[Table] = []
        shifts = []
        for clique in cliques:
            axes = clique.axes
            logs = np.zeros([sizes[axis] for axis in axes])
            for table in (network.tables[number].logs() for number in clique.tables):
                logs += table.spread(axes)
            reads = []
            for child in clique.children:
                logs += messages[child].spread(axes)
                reads.append(starts[child] + cell_places(cliques[child].separator, axes, sizes))
            for axis in (axis for axis in clique.eliminated if axis >= 0):
                reads.append(self._scope.offsets[axis] + cell_places([axis], axes, sizes))
            shape = logs.shape[: len(clique.separator)]
            logs = logs.reshape(math.prod(shape), -1)
            totals = log_sum_exp(logs.copy())
            logs -= np.where(totals > -np.inf, totals, 0)[:, None]
            inputs = np.stack(reads) if reads else np.full(logs.size, self.one)
            starts.append(self._add(logs, inputs.reshape(-1, *logs.shape)))
            # Kept near 0, so that rounding does not grow along a chain.
            shifts.append(float(totals.max()))
            shift = shifts[-1] if shifts[-1] > -math.inf else 0
            messages.append(Table(clique.separator, (totals - shift).reshape(shape)))
        return starts[-1], math.fsum(shifts)
