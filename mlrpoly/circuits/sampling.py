"""Drawing from a circuit, top down: one cell of each sum reached, and both sides of a product."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.logarithms import pick, quiet_log, scaled_exp
from mlrpoly.circuits.circuit import MATRIX, PRODUCTS, Circuit, Layer


def uniform(keys: Any, salt: Any) -> Any:
    """A draw from [0, 1) for a row's key and a layer's salt, by the mixing function of SplitMix64.

    So only the layers that a row reaches cost a draw, and both back ends draw alike.
    """
    bits = keys + salt
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


def salts(count: int) -> Array:
    return np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def units(circuit: Circuit, owners: Integers, n_variables: int) -> Integers:
    """For each node, its variable; or after those a unit for the constants, and then its layer."""
    later = n_variables + np.arange(len(circuit.starts)).repeat(
        np.diff([circuit.one, *circuit.starts])
    )
    return np.concatenate([owners, later]).astype(np.int32)


def descend(
    circuit: Circuit, unit_of: Integers, values: Floats, keys: Array, power: float | None
) -> Integers:
    """(variables, rows): the leaves reached, from the (nodes, rows) values, or one column for all.

    With a `power`, the values are logs, and each cell's chance is raised to it.
    """
    first, salt = unit_of[circuit.one] + 1, salts(len(circuit.layers))
    reached = np.full((first + len(circuit.layers), len(keys)), -1, np.int32)
    reached[unit_of[circuit.outputs[0]]] = circuit.outputs[0]
    for number, (span, layer) in reversed(list(enumerate(circuit.spans()))):
        if not len(rows := np.flatnonzero(reached[first + number] >= 0)):
            continue
        chosen, sides = reached[first + number, rows] - span.start, [layer.left, layer.right]
        sides = [side for side in sides if len(side)]
        if layer.kind != PRODUCTS:
            nodes, places, columns = chosen, np.arange(len(rows)), rows[:, None]
            if values.shape[1] == 1:
                (nodes, places), columns = np.unique(chosen, return_inverse=True), rows[:1] * 0
            cells, logs = _cells(layer, nodes)
            for inputs in (values[side[cells], columns] for side in sides):
                logs += quiet_log(inputs) if power is None else inputs
            weights = scaled_exp(logs if power is None else power * logs)[0][places]
            chosen = cells[places, pick(weights, uniform(keys[rows], salt[number]))]
        for nodes in (side[chosen] for side in sides):
            reached[unit_of[nodes], rows] = nodes
    return reached[: first - 1]


def _cells(layer: Layer, nodes: Integers) -> tuple[Integers, Floats]:
    """(nodes, cells): those of some sums and their log weights. A short sum repeats its last."""
    if layer.kind == MATRIX:
        logs = layer.log_weights[nodes]
        return np.broadcast_to(np.arange(len(layer.left)), logs.shape), logs
    starts, stops = layer.ends[nodes, None], layer.ends[nodes + 1, None]
    cells = starts + np.arange((stops - starts).max())
    inside = np.minimum(cells, stops - 1)
    return inside, np.where(cells < stops, layer.log_weights[inside], -np.inf)
