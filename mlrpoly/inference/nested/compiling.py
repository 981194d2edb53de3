"""Compiling nonnegative nested terms to the weighted circuit that the evaluator runs.

Every sum is scaled so that its value is 1 when nothing is observed. For a clique, its weights are
then P(eliminated | separator). So no value is ever above 1, a missing cell has all its leaves at 1,
and sums that differ only by a factor become equal and are shared. Zeros are left out.

A dense plan is compiled by variable elimination. A plan that is a circuit already is only scaled.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import combinations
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

_RESOLUTION = 2.0**46  # logs that agree to its inverse differ only by their rounding
_FEW_OPERANDS = 8  # among which the best pair is searched for
_MATRIX_CELLS = 12  # from which a full table on shared inputs is kept as a matrix


class WeightedCircuit(NamedTuple):
    circuit: Circuit
    """Its outputs are the polynomial over exp(log_unit), and then each term over its total."""
    log_unit: float
    log_shares: Floats
    """(terms,): of each in the total."""


def compiled(terms: Nested) -> WeightedCircuit:
    """Return one circuit for all the terms. Its leaves are the literals of the scope."""
    scope = terms.scope
    circuit = Circuit(scope.offsets[-1])
    nodes, log_masses = np.empty(len(terms), np.int32), np.empty(len(terms))
    lacks = np.ones((len(scope), len(terms)), bool)
    for term, (value, network) in enumerate(terms.terms):
        nodes[term], log_total = _add_network(circuit, scope, network)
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


def _leaves(scope: Scope, position: int) -> Integers:
    return np.arange(scope.offsets[position], scope.offsets[position + 1], dtype=np.int32)


def _add_network(circuit: Circuit, scope: Scope, network: Network) -> tuple[int, float]:
    """Add the node of the network divided by its total. Return it, and the log of that total."""
    plan = network.plan(scope)
    if isinstance(plan, CircuitPlan):
        return _add_circuit(circuit, scope, plan)
    assert isinstance(plan, DensePlan)
    semiring = _Compiling(circuit, scope, network.sizes)
    root = eliminate(plan.tree, (_Operand(table.logs(), None) for table in plan.tables), semiring)
    assert root.nodes is not None
    return int(root.nodes.values.item()), math.fsum(semiring.shifts)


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
    nodes: Table | None

    @property
    def axes(self) -> tuple[int, ...]:
        return self.logs.axes


class _Compiling(ArraySemiring[_Operand]):
    """Elimination that adds each clique's sums and products to a circuit."""

    def __init__(self, circuit: Circuit, scope: Scope, sizes: Mapping[int, int]) -> None:
        self._circuit, self._scope, self._sizes = circuit, scope, sizes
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

        inputs = [Table((a,), _leaves(self._scope, a)) for a in clique.eliminated if a >= 0]
        inputs += [operand.nodes for operand in operands if operand.nodes is not None]
        nodes = _add_clique(
            self._circuit, Table(clique.axes, logs), len(shape), inputs, self._sizes
        )
        self.shifts.append(float(totals.max()))
        totals -= self.shifts[-1] if self.shifts[-1] > -math.inf else 0
        return _Operand(
            Table(clique.separator, totals.reshape(shape)),
            Table(clique.separator, nodes.reshape(shape)),
        )


def _add_clique(
    circuit: Circuit, logs: Table, n_kept: int, operands: list[Table], sizes: Mapping[int, int]
) -> Integers:
    """Return for each cell of the first `n_kept` axes the node of Σ exp(logs)·Π operands.

    The operands are tables of nodes. They are multiplied down to two, which become the sides of the
    sums' edges. A full table on inputs that all sums share becomes a matrix instead.
    """
    axes, shape = logs.axes, logs.values.shape
    weights = logs.values.reshape(math.prod(shape[:n_kept]), -1)
    alive = weights > -np.inf
    n_alive, one = int(np.count_nonzero(alive)), Table((), np.array(circuit.one, np.int32))

    def cells(table: Table, over: tuple[int, ...] = axes) -> Integers:
        return np.broadcast_to(table.spread(over), shape[len(axes) - len(over) :]).ravel()

    while len(operands) > 2:
        _merge(circuit, operands, sizes)
    # The last product goes into the sums, unless cells would share it.
    if len(operands) == 2 and (
        2 * _joint_size(operands, sizes) <= n_alive
        or 2 * len(np.unique(circuit.pair_keys(*map(cells, operands))[alive.ravel()])) <= n_alive
    ):
        _merge(circuit, operands, sizes)
    left, right = [*operands, one, one][:2]
    is_shared = right is one and set(left.axes).isdisjoint(axes[:n_kept])
    if is_shared and n_alive == alive.size >= _MATRIX_CELLS and alive.shape[1] > 1:
        firsts, places = _distinct_rows([np.rint(weights * _RESOLUTION)])
        return circuit.matrix(weights[firsts], cells(left, axes[n_kept:]))[places]
    sides = [cells(side).reshape(alive.shape) for side in (left, right)]
    keys = np.rint(weights * _RESOLUTION), np.where(alive, circuit.pair_keys(*sides), -1)
    firsts, places = _distinct_rows(keys)
    kept = alive[firsts]
    parts = (part[firsts][kept] for part in (weights, *sides))
    return circuit.sums(kept.sum(axis=1), *parts)[places]


def _joint_size(tables: list[Table] | tuple[Table, ...], sizes: Mapping[int, int]) -> int:
    return math.prod(sizes[axis] for axis in {axis for table in tables for axis in table.axes})


def _merge(circuit: Circuit, operands: list[Table], sizes: Mapping[int, int]) -> None:
    """Replace the two operands that have the smallest product by that product."""
    pairs = combinations(range(max(0, len(operands) - _FEW_OPERANDS), len(operands)), 2)
    low, high = min(pairs, key=lambda pair: _joint_size([operands[n] for n in pair], sizes))
    second, first = operands.pop(high), operands.pop(low)
    axes = tuple(sorted({*first.axes, *second.axes}))
    nodes = circuit.products(*(np.atleast_1d(table.spread(axes)) for table in (first, second)))
    operands.append(Table(axes, nodes.reshape([sizes[axis] for axis in axes])))


def _distinct_rows(parts: list[Floats] | tuple[Floats, Integers]) -> tuple[Integers, Integers]:
    """Group the rows that are equal in all arrays. Return the first rows, and each row's group."""
    rows = np.concatenate([(part + 0).view(np.int64) for part in parts], axis=1)
    keys = rows.view(f"V{rows.shape[1] * 8}")[:, 0]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    order = firsts.argsort()  # rows stay in their order, and so near their inputs
    return firsts[order], order.argsort()[places]
