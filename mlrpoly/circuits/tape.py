"""A circuit in the flat arrays that the Numba kernels interpret."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Codes, Floats, Integers, aligned_empty
from mlrpoly.base.lanes import BLOCK, BLOCK_ROWS, PAIR
from mlrpoly.circuits.circuit import BLOCKS, LOOKUP, Circuit, Layer

_FEW_ROWS = 6  # up to this many rows are quicker in pairs than in a block
# A slot for a block of rows takes 128 or 256 bytes in each thread, so a circuit that needs more
# slots than this takes the rows in pairs.
_MOST_SLOTS = 2**20


class Tape:
    """A circuit in three arrays, and the slots on which to run it.

    A row of `layers` holds a layer's kind, its first slot and its size; where its ends, its left
    and its right inputs start in `indices`; and where its weights start. A layer that reads codes
    uses the same three fields for its variables, their strides and its table, in turn. That table
    is (patterns, nodes), with the nodes padded to a multiple of 4. The ends of a BLOCKS layer are
    the shape of one matrix, and whether the layer has right inputs.
    """

    def __init__(self, circuit: Circuit, offsets: Integers, *, reuse: bool) -> None:
        slots, count = circuit.slots(reuse=reuse)
        self.outputs, self._n_slots = slots[circuit.outputs], count + 1  # the last is a spare
        parts = [_indices(layer, slots) for layer in circuit.layers]
        places = np.cumsum([0, *(len(part) for three in parts for part in three)])
        firsts = np.cumsum([0, *map(_n_weights, circuit.layers)])
        layers = np.empty((len(circuit.layers), 7), np.intp)
        indices, weights = np.empty(places[-1], np.uint32), np.zeros(firsts[-1])
        for number, (span, layer) in enumerate(circuit.spans()):
            *starts, stop = places[3 * number : 3 * number + 4]
            layers[number] = layer.kind, slots[span.start], layer.size, *starts, firsts[number]
            indices[starts[0] : stop] = np.concatenate(parts[number])
            own = weights[firsts[number] : firsts[number + 1]]
            if layer.patterns and layer.kind == LOOKUP:
                own.reshape(-1, _padded(layer.size))[:, : layer.size] = layer.patterns.values.T
            else:
                np.exp(layer.log_weights.ravel(), out=own)
        self._code_type = np.int8 if np.diff(offsets).max(initial=0) < 128 else np.int32
        offsets = offsets if circuit.one else offsets[:1]
        self.root = int(self.outputs[0]) if len(self.outputs) else 0
        self.arrays = layers, indices, weights, offsets
        self._spare: dict[bool, list[Floats]] = {False: [], True: []}

    def take(self, *, block: bool) -> Floats:
        """Return slots that no other thread is using. They are reused, as fresh memory is slow."""
        try:
            return self._spare[block].pop()
        except IndexError:
            if block:
                return aligned_empty(self._n_slots, BLOCK_ROWS).view(BLOCK)
            return aligned_empty(2 * self._n_slots).view(PAIR)

    def give_back(self, slots: Floats) -> None:
        self._spare[slots.ndim > 1].append(slots)

    def run(self, kernel: Callable[..., None], codes: Codes, *more: Any) -> None:
        """Call a kernel on these (rows, variables) codes, with more arguments after the usual."""
        slots = self.take(block=len(codes) > _FEW_ROWS and self._n_slots <= _MOST_SLOTS)
        if slots.ndim == 1 or not len(codes) % BLOCK_ROWS:
            columns = codes.T.astype(self._code_type, "C")
        else:
            columns = np.zeros(
                (codes.shape[1], len(codes) + -len(codes) % BLOCK_ROWS), self._code_type
            )
            columns[:, : len(codes)] = codes.T
        kernel(*self.arrays, slots, columns, *more)
        self.give_back(slots)


def _indices(layer: Layer, slots: Integers) -> tuple[Integers, Integers, Integers]:
    if layer.patterns:
        return np.array(layer.patterns.positions), np.array(layer.patterns.strides), layer.right
    if layer.kind == BLOCKS:
        shape = np.array([*layer.log_weights.shape[1:], len(layer.right) > 0])
        return shape, slots[layer.left], slots[layer.right]
    return layer.ends, slots[layer.left], slots[layer.right]


def _padded(size: int) -> int:
    return -(-size // 4) * 4


def _n_weights(layer: Layer) -> int:
    if layer.patterns:
        return int(layer.patterns.values.shape[1]) * _padded(layer.size)
    return layer.log_weights.size
