"""The circuits of nonnegative nested terms.

Every sum is scaled so that its value is 1 when nothing is observed. For a clique, its weights are
then P(eliminated | separator). So sums that differ only by a factor become equal and are shared.
Zeros are left out.

A dense plan is compiled by variable elimination. A plan that is a circuit already is only scaled.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.circuits import mixture_of
from mlrpoly.algebra.nested import flattening
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Integers
from mlrpoly.base.logarithms import log_sum_exp
from mlrpoly.base.numbers.coefficients import log_abs
from mlrpoly.circuits.blueprint import Blueprint, LogTables, Mixture, Purpose, WeightedCircuit
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.networks.cliques import STYLES, CliqueBuilder, Nodes
from mlrpoly.networks.network import Network, Term
from mlrpoly.networks.plans.circuit import CircuitPlan
from mlrpoly.networks.plans.dense import DensePlan
from mlrpoly.networks.plans.elimination import ArraySemiring, eliminate
from mlrpoly.networks.plans.junction import Clique
from mlrpoly.networks.tables import Table

# From this many classes, a mixture's passes are a `Mixture`'s. See benchmarks/accuracy.py.
_MANY_CLASSES = 128


class NestedBlueprint(Blueprint):
    def __init__(self, terms: Nested) -> None:
        self._terms, self._scope, self.offsets = terms, terms.scope, terms.scope.numbering.offsets

    def circuit(self, purpose: Purpose) -> WeightedCircuit:
        """Return one circuit for all the terms."""
        scope, count = self._scope, len(self._terms)
        circuit = Circuit(scope.offsets[-1])
        nodes, log_masses = np.empty(count, np.int32), np.empty(count)
        lacks = np.ones((len(scope), count), bool)
        for number, term in enumerate(self._terms.terms):
            builder = CliqueBuilder(circuit, term[1].sizes, style=STYLES[purpose], rescales=False)
            nodes[number], log_masses[number] = self._add_term(builder, term)
            lacks[term[1].visible, number] = False
        for position in np.flatnonzero(lacks.any(axis=1)).tolist():
            uniform = self._uniform(circuit, position)
            nodes = circuit.products(
                nodes, np.where(lacks[position], uniform, np.int32(circuit.one))
            )
        if purpose is Purpose.TERMS:
            return WeightedCircuit(circuit.pruned(nodes), log_masses)
        total = float(log_sum_exp(log_masses[None].copy())[0])
        log_total = total if total > -math.inf else 0.0
        alive = np.flatnonzero(log_masses > -np.inf)
        ones = np.full(len(alive), circuit.one, np.int32)
        root = circuit.sums(
            np.array([len(alive)]), log_masses[alive] - log_total, nodes[alive], ones
        )
        return WeightedCircuit(circuit.pruned(root), np.array([log_total]))

    def rescaled(self, purpose: Purpose) -> list[WeightedCircuit]:
        """Return a circuit for each term that is not 0, if all have junction trees."""
        scope, found = self._scope, []
        for value, network in self._terms.terms:
            if not isinstance(network.plan(scope), DensePlan):
                return []
            circuit = Circuit(scope.offsets[-1])
            builder = CliqueBuilder(circuit, network.sizes, style=STYLES[purpose], rescales=True)
            node, log_mass = self._add_term(builder, (value, network))
            if log_mass == -math.inf:
                continue
            root = Nodes(Table((), np.array(node, np.int32)), builder.last_least)
            for position in sorted(set(range(len(scope))) - set(network.visible)):
                uniform = Table((), self._uniform(circuit, position).reshape(()))
                root = builder.product(root, Nodes(uniform, -math.log(scope.sizes[position])))
            if not builder.is_safe:
                return []
            outputs = np.concatenate([root.table.values.ravel(), *circuit.scales_and_flags()])
            found.append(WeightedCircuit(circuit.pruned(outputs), np.array([log_mass])))
        return found

    def _add_term(self, builder: CliqueBuilder, term: Term) -> tuple[int, float]:
        """Add a term's network over its total. Return its node, and the log of the term's total."""
        value, network = term
        node, log_total = _add_network(builder, self._scope, network)
        volume = self._scope.volume(set(range(len(self._scope))) - set(network.visible))
        return node, log_abs(value) + log_total + log_abs(volume)

    def _uniform(self, circuit: Circuit, position: int) -> Integers:
        """Add the node of a variable for the terms that lack it."""
        leaves = _leaves(self._scope, position)
        return circuit.matrix(np.full((1, leaves.size), -math.log(leaves.size)), leaves)

    def log_tables(self) -> LogTables | None:
        if len(self._terms) != 1:
            return None
        [(value, network)] = self._terms.terms
        if network.n_hidden or not network.tables:
            return None
        return LogTables(log_abs(value), [table.logs() for table in network.tables])

    @cached_property
    def parts(self) -> list[Blueprint | Mixture]:
        """Return the terms that are large mixtures as one part, and any others as a second."""
        mixtures = [term for term in self._terms.terms if _is_large_mixture(term[1])]
        if not mixtures:
            return []
        mixture = mixture_of(flattening.factored(Nested(self._scope, mixtures), None))
        others = [term for term in self._terms.terms if not _is_large_mixture(term[1])]
        return [mixture, NestedBlueprint(Nested(self._scope, others))] if others else [mixture]


def _is_large_mixture(network: Network) -> bool:
    """Tell whether one hidden variable of many states makes all the others independent."""
    if network.n_hidden != 1 or network.sizes[~0] < _MANY_CLASSES:
        return False
    tables = (
        f for f in network.factors if isinstance(f, Table) and sum(a >= 0 for a in f.axes) < 2
    )
    return sum(1 for _ in tables) == len(network.factors)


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
