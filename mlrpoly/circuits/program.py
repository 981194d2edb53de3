"""Evaluating a circuit with NumPy, on many rows at once.

The values are held in an array of (slots, rows). Each layer is a few calls of NumPy, which
`steps.py` binds to that array once. `logs` does the same in logarithms, which is slower, for
weighted evidence and for the rare rows that underflow even with rescaling.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, aligned_empty, blocks
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.circuits.circuit import LEAVES, LOOKUP, MATRIX, PRODUCTS, Circuit, Layer
from mlrpoly.circuits.steps import Binder, Step, run

# These constants were tuned with benchmarks/circuits.py.

# A block of rows aims at this many values, so that they stay in the processor's cache.
_BLOCK_CELLS = 2**17
# But it has enough rows that an average layer does this much work, which repays the calls.
_LAYER_WORK = 2**13
_FEW_ROWS, _MOST_ROWS = 256, 2048
_LARGEST_BLOCK = 2**24
# A workspace that holds every node is kept for the next call only up to this size.
_KEPT_CELLS = 2**22
# The leaves of a variable with at most this many states are looked up, and others are compared.
_LOOKED_UP_STATES = 32
_SAFE_LOG = -200  # under such weights, an input that underflows beside the largest is negligible


class _Workspace(NamedTuple):
    """The arrays for one block of rows, and the steps that fill the slots from the other two."""

    slots: Floats
    patterns: Integers
    """(layers that read codes, rows): the pattern of each row in each."""
    steps: list[Step]


class Program:
    """A circuit whose nodes have been given slots. Without `reuse`, each node keeps its own.

    `offsets` gives the first leaf of each variable. `width` is the most rows in a block.
    """

    def __init__(self, circuit: Circuit, offsets: Integers, *, reuse: bool) -> None:
        slots, self.n_slots = circuit.slots(reuse=reuse)
        self.outputs = slots[circuit.outputs]
        self.steps = [
            (slice(first := int(slots[span.start]), first + layer.size), layer.renumbered(slots))
            if reuse
            else (span, layer)
            for span, layer in circuit.spans()
        ]
        self._reuses = reuse
        self._n_leaves = circuit.one
        self._owners = np.arange(len(offsets) - 1).repeat(np.diff(offsets))[: circuit.one]
        self._leaf_codes = (np.arange(circuit.one) - offsets[self._owners]).astype(np.int32)
        self._n_variables = len(offsets) - 1
        self._readers = [layer.patterns for layer in circuit.layers if layer.patterns]
        widest = max(
            [
                self.n_slots,
                len(self._readers),
                *(len(la.left) for la in circuit.layers if not la.shape),
            ]
        )
        work = max(1, sum(layer.work() for layer in circuit.layers))
        wanted = max(_BLOCK_CELLS // widest, _LAYER_WORK * len(self.steps) // work, _FEW_ROWS)
        self.width = 1 << max(1, min(wanted, _MOST_ROWS, _LARGEST_BLOCK // widest)).bit_length() - 1
        self._spare: dict[int, list[_Workspace]] = {}

    def blocks(self, n_rows: int) -> Iterator[slice]:
        return blocks(n_rows, 1, self.width)

    @cached_property
    def _weights(self) -> list[Floats]:
        return [np.ascontiguousarray(np.exp(layer.log_weights)) for _, layer in self.steps]

    @cached_property
    def _digits(self) -> tuple[Any, Integers]:
        """The sparse matrix that turns (variables, rows) codes into patterns, and what to add."""
        from scipy import sparse

        strides = np.concatenate([reader.strides for reader in self._readers]).astype(np.int32)
        positions = np.concatenate([reader.positions for reader in self._readers])
        ends = np.cumsum([0, *(len(reader.positions) for reader in self._readers)])
        matrix = sparse.csr_array((strides, positions, ends), (len(ends) - 1, self._n_variables))
        return matrix, np.add.reduceat(strides, ends[:-1], dtype=np.int32)[:, None]

    def _bound(self, width: int) -> _Workspace:
        """Return a new workspace for blocks of this many rows."""
        binder = Binder(slots := aligned_empty(self.n_slots, width))
        slots[: self._n_leaves + 1], slots[self._n_leaves + 1] = 1, 0
        patterns = np.zeros((len(self._readers), width), np.intp)
        unused = iter(patterns)
        for (span, layer), weights in zip(self.steps, self._weights, strict=True):
            if layer.kind in (LEAVES, LOOKUP):
                binder.steps.append(_reading(layer, next(unused), slots[span]))
            else:
                binder.add(layer, weights, slots[span])
        return _Workspace(slots, patterns, binder.steps)

    def leaves(self, codes: Codes) -> Array:
        """Return whether each row allows each leaf, with the shape (leaves, rows)."""
        cells = np.ascontiguousarray(codes.T)[self._owners]
        return np.asarray((cells == self._leaf_codes[:, None]) | (cells < 0))

    @contextmanager
    def values(self, codes: Codes) -> Iterator[Floats]:
        """Lend the (slots, rows) values for one block of (rows, variables) codes.

        Workspaces come in widths that are powers of 2, and are used again by any thread.
        """
        count = len(codes)
        spare = self._spare.setdefault(width := 1 << (count - 1).bit_length(), [])
        try:
            space = spare.pop()
        except IndexError:
            space = self._bound(width)
        if self._readers:
            matrix, firsts = self._digits
            columns = np.ascontiguousarray(codes.T, np.int32)
            np.add(matrix @ columns, firsts, out=space.patterns[:, :count])
        else:
            space.slots[: self._n_leaves, :count] = self.leaves(codes)
        run(space.steps)
        yield space.slots[:, :count]
        if self._reuses or space.slots.size <= _KEPT_CELLS:
            spare.append(space)

    def log_blocks(self, n_rows: int) -> Iterator[slice]:
        """Cut the rows into blocks for `logs`, which holds a value for each edge of a layer."""
        widest = max(
            [self.n_slots, *(layer.work() for _, layer in self.steps if layer.kind != MATRIX)]
        )
        return blocks(n_rows, widest, min(self.width * widest, _LARGEST_BLOCK))

    def logs(self, log_leaves: Floats) -> Floats:
        """Return the (slots, rows) logs of all values, from those of the leaves. None underflows.

        The circuit must have only products and sums.
        """
        slots = np.empty((self.n_slots, log_leaves.shape[1]))
        slots[: self._n_leaves], slots[self._n_leaves], slots[self._n_leaves + 1] = (
            log_leaves,
            0,
            -np.inf,
        )
        for span, given in self.steps:
            is_matrix = given.log_weights.ndim == 3 and len(given.log_weights) == 1
            layer = (
                given._replace(kind=MATRIX, log_weights=given.log_weights[0])
                if is_matrix
                else given.as_sums()
            )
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


def _reading(layer: Layer, patterns: Integers, out: Floats) -> Step:
    """Return the step that fills a LEAVES or LOOKUP layer from the rows' patterns."""
    assert layer.patterns is not None
    if layer.kind == LOOKUP:
        return partial(layer.patterns.values.take, patterns, 1, out, "clip")
    if layer.size <= _LOOKED_UP_STATES:
        return partial(leaf_table(layer.size).take, patterns, 1, out, "clip")
    digits = np.arange(1, layer.size + 1)[:, None]
    return lambda: np.logical_or(patterns == digits, patterns == 0, out=out)


def leaf_table(size: int) -> Floats:
    """Return the (leaves, patterns) values of one variable's leaves."""
    return np.hstack([np.ones((size, 1)), np.eye(size)])


def _finite(peaks: Floats) -> Floats:
    return np.where(peaks > -np.inf, peaks, 0)


def _log_sums(cells: Floats, ends: Array) -> Floats:
    peaks = _finite(np.maximum.reduceat(cells, ends[:-1]))
    cells -= peaks.repeat(np.diff(ends), axis=0)
    return quiet_log(np.add.reduceat(np.exp(cells, out=cells), ends[:-1])) + peaks
