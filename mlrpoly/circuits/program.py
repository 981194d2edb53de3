"""Evaluating a circuit with NumPy, on many rows at once.

The values are held in an array of (slots, rows). Each layer is one or two calls of NumPy: a product
of two gathered blocks, a dense matrix product, or a sparse one. `logs` does the same in logarithms,
which is slower, for the rows whose values underflow.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array, Floats, blocks
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.circuits.circuit import MATRIX, PRODUCTS, Circuit, Layer

# A block of rows aims at _BLOCK_CELLS values. A wide circuit may take up to _LARGEST_BLOCK values
# so that it still gets _FEW_ROWS rows. Tuned with benchmarks/circuits.py.
_BLOCK_CELLS, _LARGEST_BLOCK, _FEW_ROWS, _MOST_ROWS = 2**19, 2**24, 64, 2048
_SAFE_LOG = -200  # under such weights, an input that underflows beside the largest is negligible


class Program:
    """A circuit whose nodes have been given slots. Without `reuse`, each node keeps its own."""

    def __init__(self, circuit: Circuit, *, reuse: bool) -> None:
        slots, self.n_slots = circuit.slots(reuse=reuse)
        self.outputs = slots[circuit.outputs]
        self.steps = [
            (slice(first := int(slots[span.start]), first + layer.size), layer.renumbered(slots))
            if reuse
            else (span, layer)
            for span, layer in circuit.spans()
        ]
        self._width = max([self.n_slots, *(len(layer.left) for layer in circuit.layers)])

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Cut the rows into blocks of a size that suits this circuit."""
        cells = max(_BLOCK_CELLS, min(_LARGEST_BLOCK, _FEW_ROWS * self._width))
        return blocks(n_rows, self._width, min(cells, _MOST_ROWS * self._width))

    @cached_property
    def _weights(self) -> list[Floats]:
        return [np.exp(layer.log_weights) for _, layer in self.steps]

    @cached_property
    def _inputs(self) -> list[tuple[Array | slice, Array | slice]]:
        return [(_as_slice(layer.left), _as_slice(layer.right)) for _, layer in self.steps]

    @cached_property
    def _matrices(self) -> list[Any]:
        """For each layer of sums, a sparse matrix for the slots or for the edges' products."""
        from scipy import sparse

        def matrix(layer: Layer, weights: Floats) -> Any:
            if not len(layer.ends):
                return None
            fused = len(layer.right) > 0
            columns = np.arange(len(weights), dtype=np.int32) if fused else layer.left
            shape = layer.size, len(weights) if fused else self.n_slots
            return sparse.csr_array((weights, columns, layer.ends), shape)

        pairs = zip(self.steps, self._weights, strict=True)
        return [matrix(layer, weights) for (_, layer), weights in pairs]

    def _filled(self, leaves: Array, one: float, zero: float) -> Floats:
        slots = np.empty((self.n_slots, leaves.shape[1]))
        slots[: len(leaves)], slots[len(leaves)], slots[len(leaves) + 1] = leaves, one, zero
        return slots

    def values(self, leaves: Array) -> Floats:
        """Return the (slots, rows) values, given the (leaves, rows) values of the leaves."""
        slots = self._filled(leaves, 1, 0)
        matrices = self._matrices if leaves.shape[1] > 1 else [None] * len(self.steps)
        parts = zip(self.steps, self._inputs, self._weights, matrices, strict=True)
        for (span, layer), (left, right), weights, matrix in parts:
            if layer.kind == PRODUCTS:
                np.multiply(_read(slots, left), _read(slots, right), out=slots[span])
            elif layer.kind == MATRIX:
                np.matmul(weights, _read(slots, left), out=slots[span])
            elif matrix is None:
                cells = slots[left, 0] * weights * (slots[right, 0] if len(layer.right) else 1)
                slots[span, 0] = np.add.reduceat(cells, layer.ends[:-1])
            elif len(layer.right):
                cells = slots.take(layer.left, axis=0)
                slots[span] = matrix @ np.multiply(cells, _read(slots, right), out=cells)
            else:
                slots[span] = matrix @ slots
        return slots

    def logs(self, log_leaves: Floats) -> Floats:
        """Do as `values` does, but with the logs of all values, so that nothing underflows."""
        slots = self._filled(log_leaves, 0, -np.inf)
        for span, layer in self.steps:
            cells = slots.take(layer.left, axis=0)
            if len(layer.right):
                cells += slots.take(layer.right, axis=0)
            if layer.kind == PRODUCTS:
                slots[span] = cells
            elif layer.kind != MATRIX:
                slots[span] = _log_sums(cells + layer.log_weights[:, None], layer.ends)
            elif layer.log_weights.min() > _SAFE_LOG:
                peaks = _finite(cells.max(axis=0))
                slots[span] = quiet_log(np.exp(layer.log_weights) @ np.exp(cells - peaks)) + peaks
            else:
                ends = np.array([0, len(cells)])
                slots[span] = [
                    _log_sums(cells + row[:, None], ends)[0] for row in layer.log_weights
                ]
        return slots


def _as_slice(places: Array) -> Array | slice:
    """Return a slice if the places follow each other, since a slice is read with no copy."""
    if len(places) and places[-1] - places[0] == len(places) - 1 and (np.diff(places) == 1).all():
        return slice(int(places[0]), int(places[-1]) + 1)
    return places


def _read(slots: Floats, places: Array | slice) -> Floats:
    return slots[places] if isinstance(places, slice) else slots.take(places, axis=0)


def _finite(peaks: Floats) -> Floats:
    return np.where(peaks > -np.inf, peaks, 0)


def _log_sums(cells: Floats, ends: Array) -> Floats:
    peaks = _finite(np.maximum.reduceat(cells, ends[:-1]))
    cells -= peaks.repeat(np.diff(ends), axis=0)
    return quiet_log(np.add.reduceat(np.exp(cells, out=cells), ends[:-1])) + peaks
