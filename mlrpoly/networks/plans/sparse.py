"""The sparse pass: variable elimination that visits only the possible cells, and records a circuit.

Every factor and message is a *relation*, which lists its possible cases as rows. A clique joins its
relations as a database would, and groups the rows by the separator. Each group becomes a sum in the
circuit. So a counter of k states costs k rows for each step, where its dense table has k² cells.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Integers, code_type, spans
from mlrpoly.base.deadline import Deadline
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.networks.compilers.problem import OutOfRoom
from mlrpoly.networks.plans.circuit import Leaves
from mlrpoly.networks.plans.elimination import ArraySemiring, eliminate
from mlrpoly.networks.plans.junction import Clique, JunctionTree
from mlrpoly.networks.tables import Axes, Factor, Gate


class _Relation(NamedTuple):
    n_rows: int
    columns: dict[int, Integers]
    """For each axis, its code in each row."""
    nodes: list[Integers]
    """Arrays with a node for each row. A row's value is their product."""

    @property
    def axes(self) -> Axes:
        return tuple(self.columns)

    def rows(self, places: Integers) -> _Relation:
        columns = {axis: codes[places] for axis, codes in self.columns.items()}
        return _Relation(len(places), columns, [nodes[places] for nodes in self.nodes])


def sparse_circuit(
    tree: JunctionTree,
    factors: Sequence[Factor],
    sizes: Mapping[int, int],
    leaves: Leaves,
    most_rows: float,
    deadline: Deadline,
) -> Circuit:
    """Return the circuit, or raise `OutOfRoom` if the cliques have more than `most_rows` in all."""
    semiring = _Joining(sizes, leaves, most_rows, deadline)
    root, circuit = eliminate(tree, map(semiring.relation, factors), semiring), semiring.circuit
    return circuit.pruned(root.nodes[0] if root.n_rows else np.array([circuit.zero], np.int32))


class _Joining(ArraySemiring[_Relation]):
    def __init__(
        self, sizes: Mapping[int, int], leaves: Leaves, most_rows: float, deadline: Deadline
    ) -> None:
        self._sizes, self._leaves, self._room, self._deadline = sizes, leaves, most_rows, deadline
        self.circuit = Circuit(leaves.count)

    def relation(self, factor: Factor) -> _Relation:
        """List the possible cases of a factor."""
        nodes: list[Integers] = []
        if isinstance(factor, Gate):
            grids = np.indices(factor.codes.shape, code_type(max(factor.codes.shape)))
            codes = [*grids.reshape(len(factor.inputs), -1), factor.codes.ravel()]
        else:
            codes = list(np.nonzero(factor.values != 0))
            nodes = [] if factor.is_mask else [self._leaves.named(factor).values[tuple(codes)]]
        pairs = zip(factor.axes, codes, strict=True)
        columns = {axis: own.astype(code_type(self._sizes[axis])) for axis, own in pairs}
        return _Relation(len(codes[0]), columns, nodes)

    def message(self, clique: Clique, operands: list[_Relation]) -> _Relation:
        """Join the operands, and add a sum for each possible case of the separator."""
        circuit, waiting, joined = self.circuit, operands[:], _Relation(1, {}, [])
        while waiting and joined.n_rows:
            self._deadline.check()
            growth = [self._growth(joined, other) for other in waiting]
            joined = self._join(joined, waiting.pop(growth.index(min(growth))))
        if not joined.n_rows:
            return _Relation(0, dict.fromkeys(clique.separator, np.empty(0, np.int8)), [])
        self._room -= joined.n_rows

        [keys] = self._keys([joined], clique.separator)
        order = keys.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        states = [
            joined.columns[axis].astype(np.int32) + self._leaves.spans[axis].start
            for axis in clique.eliminated
            if axis >= 0
        ]
        ones = np.full(joined.n_rows, circuit.one, np.int32)
        *others, last = [nodes[order] for nodes in (*states, *joined.nodes)] or [ones]
        rest = reduce(circuit.products, others) if others else ones
        counts = np.diff(starts, append=joined.n_rows)
        sums = circuit.sums(counts, np.zeros(joined.n_rows), last, rest)
        columns = {axis: joined.columns[axis][order[starts]] for axis in clique.separator}
        return _Relation(len(starts), columns, [sums])

    def _growth(self, joined: _Relation, other: _Relation) -> float:
        """Estimate the factor by which joining another relation multiplies the rows."""
        shared = (self._sizes[axis] for axis in other.columns if axis in joined.columns)
        return other.n_rows / math.prod(shared)

    def _keys(self, relations: list[_Relation], axes: Sequence[int]) -> list[Integers]:
        """Return a number for each row of each relation, equal where they agree on these axes."""
        lengths = [relation.n_rows for relation in relations]
        keys, span = np.zeros(sum(lengths), np.int64), 1
        for axis in axes:
            if span * self._sizes[axis] >= 2**63:
                keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
            keys *= self._sizes[axis]
            keys += np.concatenate([relation.columns[axis] for relation in relations])
            span *= self._sizes[axis]
        # NumPy sorts small integers by counting, which is several times faster.
        return np.split(keys.astype(np.int16) if span < 2**15 else keys, lengths[:-1])

    def _join(self, left: _Relation, right: _Relation) -> _Relation:
        """Pair the rows that agree on the shared axes, by sorting those of the right relation."""
        if not left.columns and not left.nodes:
            return right
        own, theirs = self._keys([left, right], [a for a in right.columns if a in left.columns])
        order = theirs.argsort(kind="stable")
        firsts = theirs[order].searchsorted(own)
        counts = theirs[order].searchsorted(own, "right") - firsts
        if (n_rows := int(counts.sum())) > self._room:
            raise OutOfRoom
        left = left.rows(np.arange(left.n_rows).repeat(counts))
        right = right.rows(order[spans(firsts, counts)])
        return _Relation(n_rows, right.columns | left.columns, left.nodes + right.nodes)
