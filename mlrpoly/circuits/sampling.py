"""Drawing from a circuit by ancestral sampling, with NumPy.

A draw walks down from the output. At a sum it takes one edge, with a chance in proportion to the
edge's value, and at a product it takes both sides. The circuit is decomposable and smooth, so the
nodes that a walk has reached but not yet left have no variable in common. Each of them can
therefore be filed under its *lead*, which is the first of its variables. When all layers are done,
each variable holds the leaf that was drawn for it.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, blocks
from mlrpoly.base.logarithms import pick, quiet_log, scaled_exp
from mlrpoly.circuits.circuit import MATRIX, PRODUCTS, RESCALE, Circuit, Layer
from mlrpoly.circuits.program import Program


def uniform(keys: Any, salt: Any) -> Any:
    """Return a draw from [0, 1) for a row's key and a step's salt, by SplitMix64's mixing function.

    With no state to advance, a row costs a draw only at the sums that it reaches, and both back
    ends draw alike.
    """
    bits = keys + salt
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


class Schedule(NamedTuple):
    """The steps of a walk. There is one for each layer and each lead that its nodes have."""

    n_variables: int
    lead_of: Integers
    """(nodes,). It is `n_variables` for a node that has no variable, and so is never visited."""
    layers: Integers
    """(steps,): the layer of each step, from the last layer to the first."""
    leads: Integers
    salts: Array


def schedule(circuit: Circuit, owners: Integers, n_variables: int) -> Schedule:
    """Return the steps for a circuit, given the variable of each leaf."""
    lead_of = np.full(circuit.starts[-1], n_variables, np.int32)
    lead_of[: len(owners)] = owners
    steps = []
    for number, (span, layer) in enumerate(circuit.spans()):
        sides = (side[layer.first_edges()] for side in (layer.left, layer.right) if len(side))
        lead_of[span] = np.min([lead_of[side] for side in sides], axis=0)
        leads = (lead for lead in np.unique(lead_of[span]).tolist() if lead < n_variables)
        steps += [(number, lead, number + (place << 32)) for place, lead in enumerate(leads)]
    layers, leads_in_order, labels = np.array(steps[::-1], np.intp).reshape(-1, 3).T.copy()
    salts = labels.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return Schedule(n_variables, lead_of, layers, leads_in_order, salts)


def descend(
    circuit: Circuit, steps: Schedule, values: Floats, keys: Array, power: float | None
) -> Integers:
    """Return the (variables, rows) leaves that a walk for each key reaches.

    `values` holds the value of every node, as (nodes, rows) or as one column for all rows. With a
    `power`, the values are logs, and each edge's chance is raised to that power.
    """
    reached = np.full((steps.n_variables + 1, len(keys)), -1, np.int32)
    reached[steps.lead_of[circuit.outputs[0]]] = circuit.outputs[0]
    firsts = np.flatnonzero(np.diff(steps.layers, prepend=-1)).tolist()
    for first, stop in pairwise([*firsts, len(steps.layers)]):
        layer, start = circuit.layers[steps.layers[first]], circuit.starts[steps.layers[first]]
        waiting = reached[steps.leads[first:stop]]
        places, rows = np.nonzero(waiting >= start)
        if not len(rows):
            continue
        chosen = waiting[places, rows] - start
        if layer.kind not in (PRODUCTS, RESCALE):
            draws = uniform(keys[rows], steps.salts[first:stop][places])
            chosen = _drawn_edges(layer, chosen, rows, values, draws, power)
        for nodes in (side[chosen] for side in (layer.left, layer.right) if len(side)):
            reached[steps.lead_of[nodes], rows] = nodes
    return reached[:-1]


def _drawn_edges(
    layer: Layer, sums: Integers, rows: Integers, values: Floats, draws: Floats, power: float | None
) -> Integers:
    """Return an edge of each of these sums, which count from the layer's first node."""
    places = np.arange(len(rows))
    columns: Any = rows[:, None]
    if values.shape[1] == 1:  # the rows share their values, so each sum is weighed only once
        is_reached = np.bincount(sums) > 0
        sums, places, columns = np.flatnonzero(is_reached), (is_reached.cumsum() - 1)[sums], 0
    edges, logs = _edges(layer, sums)
    for inputs in (values[side[edges], columns] for side in (layer.left, layer.right) if len(side)):
        logs += quiet_log(inputs) if power is None else inputs
    weights = scaled_exp(logs if power is None else power * logs)[0]
    return np.asarray(edges[places, pick(weights, draws, places)])


def _edges(layer: Layer, nodes: Integers) -> tuple[Integers, Floats]:
    """Return the (nodes, edges) of some sums, and their log weights. -inf pads a short sum."""
    if layer.kind == MATRIX:
        logs = layer.log_weights[nodes]
        return np.broadcast_to(np.arange(len(layer.left)), logs.shape), logs
    starts, stops = layer.ends[nodes, None], layer.ends[nodes + 1, None]
    cells = starts + np.arange((stops - starts).max())
    inside = np.minimum(cells, stops - 1)
    return inside, np.where(cells < stops, layer.log_weights[inside], -np.inf)


# The most numbers that the sampler holds at once: rows times variables, or rows times the edges
# that one layer weighs for a row.
_DRAWN_CELLS = 2**22


class Sampler:
    """Draws from a circuit. `offsets` gives the first leaf of each variable.

    In each method, `codes` is the evidence: one row for all samples, or one row for each. `out`
    gets one complete row for each random key. Both back ends make the same row of the same key.
    """

    def __init__(self, circuit: Circuit, offsets: Integers) -> None:
        self.circuit = circuit
        self.offsets = offsets
        owners = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        self.schedule = schedule(circuit, owners, len(offsets) - 1)

    def draws(self, codes: Codes, keys: Array, out: Codes) -> Floats:
        """Draw in floats.

        Return the circuit's output for each sample, which may have underflowed.
        """
        return self._descend(codes, keys, out, None)

    def draws_in_logs(self, codes: Codes, keys: Array, out: Codes, power: float) -> None:
        """Draw in logs, and make each choice with its weights raised to a power."""
        self._descend(codes, keys, out, power)

    @cached_property
    def _program(self) -> Program:
        return Program(self.circuit, self.offsets, reuse=False)

    def _values(self, codes: Codes, *, in_logs: bool) -> AbstractContextManager[Floats]:
        program = self._program
        if in_logs:
            return nullcontext(program.logs(np.where(program.leaves(codes), 0.0, -np.inf)))
        return program.values(codes)

    def _descend(self, codes: Codes, keys: Array, out: Codes, power: float | None) -> Floats:
        totals = np.empty(len(keys))
        alike = len(codes) < len(keys)
        for part in self._program.blocks(len(codes)):
            with self._values(codes[part], in_logs=power is not None) as values:
                for rows in blocks(len(keys), self._width, _DRAWN_CELLS) if alike else [part]:
                    totals[rows] = values[self.circuit.outputs[0]]
                    leaves = descend(self.circuit, self.schedule, values, keys[rows], power)
                    out[rows] = leaves.T - self.offsets[:-1]
        return totals

    @cached_property
    def _width(self) -> int:
        """The most numbers that the sampler holds at once for one row."""
        widths = (
            np.diff(layer.ends).max() if len(layer.ends) else layer.log_weights.shape[-1]
            for layer in self.circuit.layers
        )
        leads = np.bincount(self.schedule.layers).max(initial=1)
        return int(max(len(self.offsets), leads * max(widths, default=1)))
