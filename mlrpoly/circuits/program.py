"""Evaluating a circuit with NumPy, on many rows at once.

The values are held in an array of (slots, rows). Each layer is a few calls of NumPy, which a
`Binder` binds to that array once. So running it on another block of rows costs only the calls.
`logs` does the same in logarithms, which is slower, for weighted evidence and for the rare rows
that underflow even with rescaling.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, aligned_empty, blocks
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.circuits.circuit import (
    BLOCKS,
    LEAVES,
    LOOKUP,
    MATRIX,
    NARROWEST,
    PRODUCTS,
    RESCALE,
    Circuit,
    Layer,
)

Step: TypeAlias = Callable[[], Any]

# A layer of sums is a dense matrix product up to this many sums times edges, since a call of SciPy
# costs more than that saves. Tuned with benchmarks/circuits.py.
_SMALL_SUMS = 256
# A tile of products has at most this many values, unless a single group has more.
_TILE_CELLS = 2**17


def run(steps: list[Step]) -> None:
    with np.errstate():  # It restores the size of the buffer on leaving.
        # With a larger buffer, NumPy copies short rows together before it multiplies them.
        np.setbufsize(16)
        for step in steps:
            step()


class Binder:
    """Binds layers to one array of slots, and collects their steps in order."""

    def __init__(self, slots: Floats) -> None:
        self.slots = slots
        self.steps: list[Step] = []
        self._scratch = [np.empty(0)] * 3  # for the left side, the right side, and their products

    def add(self, layer: Layer, weights: Floats, out: Floats) -> None:
        """Add the steps that fill `out` with a layer of products or sums, or a rescaling one."""
        shape = layer.shape or (len(layer.left),)
        if layer.kind == PRODUCTS:
            sides = (
                self._read(side.reshape(shape), n)
                for n, side in enumerate((layer.left, layer.right))
            )
            self._call(np.multiply, *sides, out.reshape(*shape, -1))
        elif layer.kind == BLOCKS and len(layer.right):
            self._add_paired_blocks(layer, weights, out.reshape(*weights.shape[:-1], -1))
        elif layer.kind in (MATRIX, BLOCKS):
            inputs = self._whole(layer.left.reshape(*weights.shape[:-2], -1))
            self._call(np.matmul, weights, inputs, out.reshape(*weights.shape[:-1], -1))
        elif layer.kind == RESCALE:
            self._call(_rescale, self._whole(layer.left), out)
        else:
            self._add_sums(layer, weights, out)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.steps.append(partial(function, *arguments))

    def _add_paired_blocks(self, layer: Layer, weights: Floats, out: Floats) -> None:
        """Multiply the two sides and apply the matrices, a tile of groups at a time.

        The products of a tile are still in the processor's cache when its matrices read them.
        """
        sides = (
            self._read(side.reshape(layer.shape), n)
            for n, side in enumerate((layer.left, layer.right))
        )
        left, right = (np.broadcast_to(side, (*layer.shape, out.shape[-1])) for side in sides)
        n_tiles, depth = 1, 0
        while n_tiles < len(weights) and left.size > _TILE_CELLS * n_tiles:
            n_tiles *= layer.shape[depth]
            depth += 1
        products = self._spare(layer.shape[depth:], 2)
        tiles = zip(
            np.ndindex(layer.shape[:depth]),
            np.split(weights, n_tiles),
            np.split(out, n_tiles),
            strict=True,
        )
        for tile, matrices, sums in tiles:
            self._call(np.multiply, left[tile], right[tile], products)
            self._call(np.matmul, matrices, products.reshape(len(sums), weights.shape[2], -1), sums)

    def _add_sums(self, layer: Layer, weights: Floats, out: Floats) -> None:
        n_edges = len(layer.left)
        is_small = layer.size * n_edges <= _SMALL_SUMS or layer.size == 1
        is_one_row = out.shape[1] == 1
        columns: Integers = np.arange(n_edges, dtype=np.int32)
        if len(layer.right):
            sides = self._read(layer.left, 0), self._read(layer.right, 1)
            edges = self._spare((n_edges,), 0)
            self._call(np.multiply, *sides, edges)
        elif is_small or is_one_row:
            edges = self._whole(layer.left)
        else:
            edges, columns = self.slots, layer.left
        if is_small:
            matrix = np.zeros((layer.size, n_edges))
            matrix[np.arange(layer.size).repeat(np.diff(layer.ends)), columns] = weights
            self._call(np.matmul, matrix, edges, out)
        elif is_one_row:  # A first answer must not wait for SciPy to load.
            self._call(_add_up, weights, edges[:, 0], layer.ends[:-1], out[:, 0])
        else:
            from scipy import sparse

            matrix = sparse.csr_array((weights, columns, layer.ends), (layer.size, len(edges)))
            self._call(_sparse_product, matrix, edges, out)

    def _spare(self, shape: tuple[int, ...], side: int) -> Floats:
        """Return scratch space for these nodes, which later layers will use again."""
        size = int(np.prod(shape)) * self.slots.shape[1]
        if len(self._scratch[side]) < size:
            self._scratch[side] = np.empty(max(size, 2 * len(self._scratch[side])))
        return self._scratch[side][:size].reshape(*shape, -1)

    def _read(self, places: Integers, side: int) -> Floats:
        """Return the slots at an array of places, in a shape that broadcasts to theirs.

        If the places lie at even steps along each axis, that is a view. Otherwise a step is added
        that gathers them.
        """
        for axis in range(places.ndim):
            first = places[(slice(None),) * axis + (slice(1),)]
            places = first if (places == first).all() else places
        return self._view(places) if _is_even(places) else self._gathered(places, side)

    def _whole(self, places: Integers) -> Floats:
        """Do as `_read` does, but in the full shape, and with rising steps, as BLAS needs."""
        is_view = _is_even(places) and min(_steps(places)) > 0
        return self._view(places) if is_view else self._gathered(places, 0)

    def _view(self, places: Integers) -> Floats:
        row, item = self.slots.strides
        strides = *(step * row for step in _steps(places)), item
        shape = *places.shape, self.slots.shape[1]
        return np.ndarray(shape, float, self.slots, int(places.flat[0]) * row, strides)

    def _gathered(self, places: Integers, side: int) -> Floats:
        spare = self._spare(places.shape, side)
        # Only with "clip" or "wrap" does `take` write straight into its output.
        self._call(self.slots.take, places.astype(np.intp), 0, spare, "clip")
        return spare


def _steps(places: Integers) -> list[int]:
    """Return the step between the first two places along each axis, or 1 if it has only one."""
    flat = places.ravel()
    lengths = np.cumprod([1, *places.shape[:0:-1]])[::-1].tolist()
    return [
        int(flat[n] - flat[0]) if size > 1 else 1
        for n, size in zip(lengths, places.shape, strict=True)
    ]


def _is_even(places: Integers) -> bool:
    if places.size <= 2:
        return True
    expected: Any = places.flat[0]
    for step, size in zip(_steps(places), places.shape, strict=True):
        expected = np.add.outer(expected, step * np.arange(size))
    return bool((places == expected).all())


def _add_up(weights: Floats, edges: Floats, starts: Integers, out: Floats) -> None:
    np.add.reduceat(weights * edges, starts, out=out)


def _sparse_product(matrix: Any, edges: Array, out: Floats) -> None:
    out[:] = matrix @ edges


def _rescale(inputs: Floats, out: Floats) -> None:
    values, scale, flag = out[:-2], out[-2], out[-1]
    inputs.max(axis=0, initial=1e-300, out=scale)
    np.divide(inputs, scale, out=values)
    np.minimum(values, NARROWEST - values).max(axis=0, out=flag)


# These constants were tuned with benchmarks/circuits.py.

# A block of rows aims at the first number of values, to stay in the cache, but has at least the
# second number of rows. A broadcast pays for each row of its array, and so prefers longer rows.
_GATHERED_BLOCK, _BROADCAST_BLOCK = (2**19, 256), (2**21, 512)
_MOST_ROWS = 2048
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
        broadcasts = sum(la.work() * (1 if la.shape else -1) for la in circuit.layers) > 0
        cells, least_rows = _BROADCAST_BLOCK if broadcasts else _GATHERED_BLOCK
        wanted = max(cells // widest, least_rows)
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
