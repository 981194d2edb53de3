"""One layer of a circuit, as calls of NumPy that are bound to their arrays beforehand.

The values are held in an array of (slots, rows). Binding makes every view and scratch array once,
so that running a layer on another block of rows costs only the calls themselves.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.circuits.circuit import BLOCKS, MATRIX, NARROWEST, PRODUCTS, RESCALE, Layer

Step: TypeAlias = Callable[[], Any]

# A layer of sums is a dense matrix product up to this many sums times edges, since a call of SciPy
# costs more than that saves. Tuned with benchmarks/circuits.py.
_SMALL_SUMS = 256
# A tile of products has at most this many values, unless a single group has more.
_TILE_CELLS = 2**15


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
