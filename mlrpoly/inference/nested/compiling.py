"""Compiling nonnegative nested terms to the weighted circuit that the evaluator runs.

Every sum is scaled so that its value is 1 when nothing is observed. For a clique, its weights are
then P(eliminated | separator). So no value is ever above 1, a missing cell has all its leaves at 1,
and sums that differ only by a factor become equal and are shared. Zeros are left out.

A dense plan is compiled by variable elimination. A plan that is a circuit already is only scaled.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.nested.network import Network
from mlrpoly.algebra.nested.plans.dense import DensePlan
from mlrpoly.algebra.nested.plans.elimination import ArraySemiring, eliminate
from mlrpoly.algebra.nested.plans.junction import Clique
from mlrpoly.algebra.nested.plans.traced import CircuitPlan
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import log_abs
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.base.logarithms import log_sum_exp
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.inference.nested.cliques import CliqueBuilder, Nodes, Style


class WeightedCircuit(NamedTuple):
    circuit: Circuit
    """Its outputs are the polynomial over exp(log_unit), and then each term over its total."""
    log_unit: float
    log_shares: Floats
    """(terms,): of each in the total."""


def compiled(terms: Nested, style: Style) -> WeightedCircuit:
    """Return one circuit for all the terms. Its leaves are the literals of the scope."""
    scope = terms.scope
    circuit = Circuit(scope.offsets[-1])
    nodes, log_masses = np.empty(len(terms), np.int32), np.empty(len(terms))
    lacks = np.ones((len(scope), len(terms)), bool)
    for term, (value, network) in enumerate(terms.terms):
        builder = CliqueBuilder(circuit, network.sizes, style=style, rescales=False)
        nodes[term], log_total = _add_network(builder, scope, network)
        lacks[network.visible, term] = False
        volume = scope.volume(np.flatnonzero(lacks[:, term]).tolist())
        log_masses[term] = log_abs(value) + log_total + log_abs(volume)
    for position in np.flatnonzero(lacks.any(axis=1)).tolist():  # a term is uniform in these
        leaves = _leaves(scope, position)
        uniform = circuit.matrix(np.full((1, leaves.size), -math.log(leaves.size)), leaves)
        nodes = circuit.products(nodes, np.where(lacks[position], uniform, np.int32(circuit.one)))
    total = float(log_sum_exp(log_masses[None].copy())[0])
    log_unit = total if total > -math.inf else 0.0
    shares, alive = log_masses - log_unit, np.flatnonzero(log_masses > -np.inf)
    ones = np.full(len(alive), circuit.one, np.int32)
    root = circuit.sums(np.array([len(alive)]), shares[alive], nodes[alive], ones)
    return WeightedCircuit(circuit.pruned(np.concatenate([root, nodes])), log_unit, shares)


def rescaled_term(scope: Scope, network: Network, style: Style) -> Circuit | None:
    """Return a circuit for one term over its total, in which no value can underflow unnoticed.

    Its outputs are the root, the scales by which the root must be multiplied, and as many doubts.
    It is None for a term that has no junction tree, or whose own weights are too small.
    """
    if not isinstance(network.plan(scope), DensePlan):
        return None
    circuit = Circuit(scope.offsets[-1])
    builder = CliqueBuilder(circuit, network.sizes, style=style, rescales=True)
    root = Nodes(
        Table((), np.array(_add_network(builder, scope, network)[0], np.int32)), builder.last_least
    )
    for position in sorted(set(range(len(scope))) - set(network.visible)):
        leaves = _leaves(scope, position)
        weight = -math.log(leaves.size)
        [uniform] = circuit.matrix(np.full((1, leaves.size), weight), leaves)
        root = builder.product(root, Nodes(Table((), np.array(uniform)), weight))
    outputs = np.concatenate([root.table.values.ravel(), *circuit.scales_and_doubts()])
    return circuit.pruned(outputs) if builder.is_safe else None


def _leaves(scope: Scope, position: int) -> Integers:
    return np.arange(scope.offsets[position], scope.offsets[position + 1], dtype=np.int32)


def _add_network(builder: CliqueBuilder, scope: Scope, network: Network) -> tuple[int, float]:
    """Add the node of the network divided by its total. Return it, and the log of that total."""
    plan = network.plan(scope)
    if isinstance(plan, CircuitPlan):
        return _add_circuit(builder.circuit, scope, plan)
    assert isinstance(plan, DensePlan)
    semiring = _Compiling(builder, scope, network.sizes)
    root = eliminate(plan.tree, (_Operand(table.logs(), None) for table in plan.tables), semiring)
    assert root.nodes is not None
    return int(root.nodes.table.values.item()), math.fsum(semiring.shifts)


def _add_circuit(circuit: Circuit, scope: Scope, plan: CircuitPlan) -> tuple[int, float]:
    """Do as `_add_network` does. Each node is divided by its own value, so a number becomes 1."""
    logs, leaves = plan.log_values(), np.full(plan.leaves.count, circuit.one, np.int32)
    for position, span in plan.leaves.spans.items():
        leaves[span] = _leaves(scope, position)
    [root] = circuit.include(plan.circuit, leaves, logs)
    return int(root), float(logs[plan.circuit.outputs[0]])


class _Operand(NamedTuple):
    """For each cell, a number as its log and, in a message, a node that is 1 with no evidence."""

    logs: Table
    nodes: Nodes | None

    @property
    def axes(self) -> tuple[int, ...]:
        return self.logs.axes


class _Compiling(ArraySemiring[_Operand]):
    """Elimination that adds each clique's sums and products to a circuit."""

    def __init__(self, builder: CliqueBuilder, scope: Scope, sizes: Mapping[int, int]) -> None:
        self._builder, self._scope, self._sizes = builder, scope, sizes
        self.shifts: list[float] = []
        """The logs of what was divided out of the messages, so that rounding does not build up."""

    def message(self, clique: Clique, operands: list[_Operand]) -> _Operand:
        """Scale the clique's weights to sum to 1 in each cell of its separator, and add it."""
        logs = np.zeros([self._sizes[axis] for axis in clique.axes])
        for operand in operands:
            logs += operand.logs.spread(clique.axes)
        shape = logs.shape[: len(clique.separator)]
        rows = logs.reshape(math.prod(shape), -1)
        totals = log_sum_exp(rows.copy())
        rows -= np.where(totals > -np.inf, totals, 0)[:, None]

        inputs = [
            Nodes(Table((a,), _leaves(self._scope, a)), 0.0) for a in clique.eliminated if a >= 0
        ]
        inputs += [operand.nodes for operand in operands if operand.nodes is not None]
        nodes = self._builder.message(Table(clique.axes, logs), len(shape), inputs)
        self.shifts.append(float(totals.max()))
        totals -= self.shifts[-1] if self.shifts[-1] > -math.inf else 0
        return _Operand(Table(clique.separator, totals.reshape(shape)), nodes)
