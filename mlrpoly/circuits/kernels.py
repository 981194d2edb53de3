"""The Numba kernels that evaluate a circuit, and draw from it.

They interpret a `Tape`, whose arrays are the arguments `layers`, `indices` and `weights`. `slots`
holds the values of the nodes. It is (slots, 1) records of the type `BLOCK` for a block of rows,
which are computed together in vector registers, or (slots,) of the type `PAIR` for two rows. Its
last slot is spare. `columns` holds the rows' codes as (variables, rows), padded to whole blocks.
`offsets` gives the first leaf of each variable, and is [0] for a circuit without leaves.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import inlined, kernel
from mlrpoly.base.lanes import (
    BLOCK_ROWS,
    add_scaled,
    as_floats,
    like,
    load,
    maximum,
    paired,
    store,
    transpose,
)
from mlrpoly.circuits import sampling
from mlrpoly.circuits.circuit import (
    BLOCKS,
    LEAVES,
    LOOKUP,
    MATRIX,
    NARROWEST,
    PRODUCTS,
    RESCALE,
    SUMS,
    SUMS_OF_PRODUCTS,
)

_CHUNK = 128  # inputs of a matrix at a time, so that they stay in the first cache
_SHARED_ROWS = 32  # draws that go down together when all have the same evidence
_JUST_BELOW = 1 - 2.0**-30  # so that no rounding carries a draw past the last possible cell

_uniform = kernel(sampling.uniform)


@inlined
def _second(columns: Integers, first: int) -> int:
    """Return the second row of a pair. A last row that stands alone takes both lanes."""
    return min(first + 1, int(columns.shape[1]) - 1)


@inlined
def _set_leaves(
    slots: Floats, start: int, size: int, columns: Integers, position: int, first: int
) -> None:
    """Set the leaves of one variable, for the block of rows that starts at `first`.

    A leaf is 1 if the row has its state or a missing cell. That is computed by arithmetic, because
    lanes have no comparisons: max(1 - (cell - code)², -cell, 0), where a missing cell is -1.
    """
    zero = like(slots, 0.0)
    if slots.ndim == 1:
        cells = paired(columns[position, first], columns[position, _second(columns, first)])
    else:
        cells = as_floats(columns, position * columns.shape[1] + first)
    missing = maximum(zero - cells, zero)
    for code in range(size):
        gap = cells - like(slots, code)
        store(slots, start + code, maximum(like(slots, 1.0) - gap * gap, missing))


@inlined
def _rescale(indices: Array, left: int, slots: Floats, start: int, count: int) -> None:
    """Compute a RESCALE layer with `count` inputs."""
    scale, zero = like(slots, 1e-300), like(slots, 0.0)
    for node in range(count):
        scale = maximum(scale, load(slots, load(indices, left + node)))
    inverse, flag = like(slots, 1.0) / scale, zero
    for node in range(count):
        value = load(slots, load(indices, left + node)) * inverse
        store(slots, start + node, value)
        flag = maximum(flag, zero - maximum(zero - value, value - like(slots, NARROWEST)))
    store(slots, start + count, scale)
    store(slots, start + count + 1, flag)


@inlined
def _matrix(
    indices: Array,
    weights: Floats,
    slots: Floats,
    inputs: tuple[int, int],
    outputs: tuple[int, int],
    n_sums: int,
    n_inputs: int,
    is_paired: bool,
) -> None:
    """Compute weighted sums of the same inputs, two at a time, so that each load serves both.

    `inputs` is where the left and right sides start in `indices`. With `is_paired`, an input is
    their product. `outputs` is the first slot of the sums, and the place of their first weight.
    """
    (left, right), (start, at), zero = inputs, outputs, like(slots, 0.0)
    for low in range(0, n_inputs, _CHUNK):
        high = min(low + _CHUNK, n_inputs)
        for node in range(0, n_sums - 1, 2):
            one = load(slots, start + node) if low else zero
            two = load(slots, start + node + 1) if low else zero
            for cell in range(low, high):
                value = load(slots, load(indices, left + cell))
                if is_paired:
                    value = value * load(slots, load(indices, right + cell))
                one = one + like(slots, load(weights, at + node * n_inputs + cell)) * value
                two = two + like(slots, load(weights, at + (node + 1) * n_inputs + cell)) * value
            store(slots, start + node, one)
            store(slots, start + node + 1, two)
        if n_sums % 2:
            node = n_sums - 1
            one = load(slots, start + node) if low else zero
            for cell in range(low, high):
                value = load(slots, load(indices, left + cell))
                if is_paired:
                    value = value * load(slots, load(indices, right + cell))
                one = one + like(slots, load(weights, at + node * n_inputs + cell)) * value
            store(slots, start + node, one)


@inlined
def _edge(indices: Array, weights: Floats, slots: Floats, place: int, weight_place: int) -> Any:
    return like(slots, load(weights, weight_place)) * load(slots, load(indices, place))


@kernel
def _run(
    layers: Integers,
    indices: Array,
    weights: Floats,
    offsets: Integers,
    slots: Floats,
    columns: Integers,
    first: int,
    found: Integers,
) -> None:
    """Compute every node for the block of rows that starts at `first`.

    `found` is scratch space of `BLOCK_ROWS` int32, for the place of each row in a lookup's table.
    """
    for position in range(len(offsets) - 1):
        size = offsets[position + 1] - offsets[position]
        _set_leaves(slots, offsets[position], size, columns, position, first)
    store(slots, offsets[-1], like(slots, 1.0))
    store(slots, offsets[-1] + 1, like(slots, 0.0))
    for number in range(len(layers)):
        kind, start, size = layers[number, 0], layers[number, 1], layers[number, 2]
        ends, left, right = layers[number, 3], layers[number, 4], layers[number, 5]
        at = layers[number, 6]
        if kind == LOOKUP:
            padded = (size + 3) & ~3
            if slots.ndim == 1:
                other, second = at, _second(columns, first)
                for digit in range(left - ends):
                    position = load(indices, ends + digit)
                    stride = np.intp(load(indices, left + digit)) * padded
                    at += (columns[position, first] + 1) * stride
                    other += (columns[position, second] + 1) * stride
                for node in range(size):
                    cells = paired(load(weights, at + node), load(weights, other + node))
                    store(slots, start + node, cells)
                continue
            for lane in range(BLOCK_ROWS):
                store(found, lane, np.int32(0))
            for digit in range(left - ends):
                stride = np.intp(load(indices, left + digit)) * padded
                column = np.intp(load(indices, ends + digit)) * columns.shape[1] + first
                add_scaled(found, columns, column, np.int32(stride))
                at += stride
            for lane in range(0, BLOCK_ROWS, 4):
                a, b = at + load(found, lane), at + load(found, lane + 1)
                c, d = at + load(found, lane + 2), at + load(found, lane + 3)
                for node in range(0, size, 4):
                    rows = a + node, b + node, c + node, d + node
                    transpose(slots, (start + node) * BLOCK_ROWS + lane, weights, rows)
        elif kind == LEAVES:
            _set_leaves(slots, start, size, columns, load(indices, ends), first)
        elif kind == RESCALE:
            _rescale(indices, left, slots, start, size - 2)
        elif kind == PRODUCTS:
            for node in range(size):
                side = load(slots, load(indices, left + node))
                store(slots, start + node, side * load(slots, load(indices, right + node)))
        elif kind == BLOCKS:
            n_sums, n_inputs = (
                load(indices, ends) + 0,
                load(indices, ends + 1) + 0,
            )  # as signed numbers
            for group in range(size // n_sums):
                places = left + group * n_inputs, right + group * n_inputs
                own = start + group * n_sums, at + group * n_sums * n_inputs
                if load(indices, ends + 2):
                    _matrix(indices, weights, slots, places, own, n_sums, n_inputs, True)
                else:
                    _matrix(indices, weights, slots, places, own, n_sums, n_inputs, False)
        elif kind == MATRIX:
            _matrix(indices, weights, slots, (left, right), (start, at), size, right - left, False)
        elif kind == SUMS:
            for node in range(size):
                low, high = load(indices, ends + node) + 0, load(indices, ends + node + 1) + 0
                total = like(slots, 0.0)
                # In one register, each addition would wait for the last, so we add four at a time.
                while slots.ndim == 1 and low + 4 <= high:
                    pairs = _edge(indices, weights, slots, left + low, at + low)
                    pairs = pairs + _edge(indices, weights, slots, left + low + 1, at + low + 1)
                    others = _edge(indices, weights, slots, left + low + 2, at + low + 2)
                    others = others + _edge(indices, weights, slots, left + low + 3, at + low + 3)
                    total, low = total + (pairs + others), low + 4
                for cell in range(low, high):
                    total = total + _edge(indices, weights, slots, left + cell, at + cell)
                store(slots, start + node, total)
        else:
            edge = np.intp(0)
            for node in range(size):
                # Most of these sums have only a few edges, so the loop takes two at a time.
                stop, total = np.intp(load(indices, ends + node + 1)), like(slots, 0.0)
                while edge + 2 <= stop:
                    one = _edge(indices, weights, slots, left + edge, at + edge)
                    two = _edge(indices, weights, slots, left + edge + 1, at + edge + 1)
                    total = total + one * load(slots, load(indices, right + edge))
                    total = total + two * load(slots, load(indices, right + edge + 1))
                    edge += 2
                if edge < stop:
                    one = _edge(indices, weights, slots, left + edge, at + edge)
                    total = total + one * load(slots, load(indices, right + edge))
                    edge += 1
                store(slots, start + node, total)


@inlined
def _copy_out(flat: Floats, width: int, wanted: Integers, out: Floats, first: int) -> None:
    for place in range(len(wanted)):
        for lane in range(min(width, out.shape[1] - first)):
            out[np.uintp(place), np.uintp(first + lane)] = load(flat, wanted[place] * width + lane)


@kernel
def outputs(
    layers: Integers,
    indices: Array,
    weights: Floats,
    offsets: Integers,
    slots: Floats,
    columns: Integers,
    wanted: Integers,
    out: Floats,
) -> None:
    """Fill `out` (wanted, rows) with the values of these slots."""
    width, flat = slots.itemsize // 8, slots.reshape(-1).view(np.float64)
    found = np.empty(BLOCK_ROWS, np.int32)
    for first in range(0, out.shape[1], width):
        _run(layers, indices, weights, offsets, slots, columns, first, found)
        _copy_out(flat, width, wanted, out, first)


@kernel
def pair(
    layers: Integers,
    indices: Array,
    weights: Floats,
    offsets: Integers,
    slots: Floats,
    codes: Codes,
    root: int,
) -> tuple[float, float]:
    """Return the output for the first row of `codes` and for the last. `slots` must be pairs."""
    _run(layers, indices, weights, offsets, slots, codes.T, 0, np.empty(0, np.int32))
    flat = slots.view(np.float64)
    return flat[2 * root], flat[2 * root + 1]


@kernel
def shares(
    layers: Integers,
    indices: Array,
    weights: Floats,
    offsets: Integers,
    slots: Floats,
    columns: Integers,
    wanted: Integers,
    ends: Integers,
    out: Floats,
    least: Floats,
    others: Integers,
    others_out: Floats,
) -> None:
    """Fill `out` (rows, wanted), and scale each run of columns between `ends` to sum to 1.

    `least` (rows,) gets the smallest total by which a run of the row was divided. `others_out` gets
    the plain values of the slots `others`, as `outputs` gives them.
    """
    width, flat, zero = slots.itemsize // 8, slots.reshape(-1).view(np.float64), like(slots, 0.0)
    found = np.empty(BLOCK_ROWS, np.int32)
    for first in range(0, len(out), width):
        _run(layers, indices, weights, offsets, slots, columns, first, found)
        _copy_out(flat, width, others, others_out, first)
        count, negated = min(width, len(out) - first), like(slots, -np.inf)
        for run in range(len(ends) - 1):
            total = zero
            for place in range(ends[run], ends[run + 1]):
                total = total + load(slots, wanted[place])
            negated = maximum(negated, zero - total)
            for place in range(ends[run], ends[run + 1]):
                store(slots, len(slots) - 1, load(slots, wanted[place]) / total)
                for lane in range(count):
                    value = load(flat, len(flat) - width + lane)
                    out[np.uintp(first + lane), np.uintp(place)] = value
        store(slots, len(slots) - 1, negated)
        for lane in range(count):
            least[first + lane] = -load(flat, len(flat) - width + lane)


@inlined
def _draw_edges(
    layer: Integers,
    indices: Array,
    weights: Floats,
    values: tuple[Floats, int, int],
    keys: Array,
    salt: int,
    picks: Integers,
) -> None:
    """Replace each row's sum in `picks` by one of its edges. Both count from the layer's first.

    A negative pick marks a row that is not in this layer. `values` is (flat, width, stride), where
    the value of a node for a row is `flat[node * width + row * stride]`.
    """
    kind, start, ends, left, right, at = layer[0], layer[1], layer[3], layer[4], layer[5], layer[6]
    flat, width, stride = values
    for row in range(len(picks)):
        node, column, first_weight = load(picks, row), row * stride, at
        if node < 0:
            continue
        if kind == MATRIX:
            low, high, first_weight = np.intp(0), right - left, at + node * (right - left)
        else:
            low, high = np.intp(load(indices, ends + node)), np.intp(load(indices, ends + node + 1))
        rest = _uniform(load(keys, row), salt)
        rest *= load(flat, (start + node) * width + column) * _JUST_BELOW
        chosen = low
        for edge in range(low, high - 1):
            part = load(weights, first_weight + edge)
            part *= load(flat, load(indices, left + edge) * width + column)
            if kind == SUMS_OF_PRODUCTS:
                part *= load(flat, load(indices, right + edge) * width + column)
            rest -= part
            chosen += rest >= 0
        store(picks, row, chosen)


@kernel
def draws(
    layers: Integers,
    indices: Array,
    weights: Floats,
    offsets: Integers,
    slots: Floats,
    columns: Integers,
    shared: bool,
    root: int,
    lead_of: Integers,
    step_layers: Integers,
    step_leads: Integers,
    salts: Array,
    keys: Array,
    out: Codes,
    totals: Floats,
) -> None:
    """Do as `sampling.descend` does, on a tape without reuse, with the arrays of a `Schedule`.

    `out` (variables, rows) gets a draw for each key, and `totals` the value of the output. With
    `shared`, one row of codes serves for all keys. The rows of a block go down together, a layer at
    a time, which the processor predicts and overlaps far better than one row after another.
    """
    width, flat, n_variables = slots.itemsize // 8, slots.reshape(-1).view(np.float64), len(out)
    step, stride = (_SHARED_ROWS, 0) if shared else (width, 1)
    reached, found = np.empty((n_variables + 1) * step, np.int32), np.empty(BLOCK_ROWS, np.int32)
    for first in range(0, len(keys), step):
        if not (shared and first):
            _run(layers, indices, weights, offsets, slots, columns, first, found)
        count, reached[:] = min(step, len(keys) - first), -1
        picks, own_keys = np.empty(count, np.intp), keys[first:]
        for lane in range(count):
            totals[first + lane] = flat[root * width + lane * stride]
            reached[lead_of[root] * step + lane] = root
        for place in range(len(step_layers)):
            layer, lead = layers[step_layers[place]], step_leads[place]
            kind, start, left, right = layer[0], layer[1], layer[4], layer[5]
            for lane in range(count):
                store(picks, lane, load(reached, lead * step + lane) - start)
            if kind != PRODUCTS and kind != RESCALE:
                values = flat, width, stride
                _draw_edges(layer, indices, weights, values, own_keys, salts[place], picks)
            # The edges are followed in a loop of their own. Where these stores go depends on the
            # draw, so in one loop each row would have to wait for the row before it.
            for lane in range(count):
                edge = load(picks, lane)
                if edge < 0:
                    continue
                below = np.int32(load(indices, left + edge))
                store(reached, load(lead_of, below) * step + lane, below)
                if kind in (PRODUCTS, SUMS_OF_PRODUCTS):
                    below = np.int32(load(indices, right + edge))
                    store(reached, load(lead_of, below) * step + lane, below)
        for position in range(n_variables):
            for lane in range(count):
                code = load(reached, position * step + lane) - offsets[position]
                out[position, np.uintp(first + lane)] = code


_LOOKUP_ROWS = 512  # rows at a time, so that their cells and sums stay in the first cache


@kernel
def look_up(
    positions: Integers, strides: Integers, firsts: Integers, logs: Floats, columns: Integers
) -> Floats:
    """Return the sum of each row's cells in `LogTables`. `columns` is (variables, rows)."""
    found, cells = np.zeros(columns.shape[1]), np.empty(_LOOKUP_ROWS, np.int32)
    for start in range(0, len(found), _LOOKUP_ROWS):
        sums = found[start : start + _LOOKUP_ROWS]
        for table in range(len(firsts)):
            cells[:] = 0
            for axis in range(len(strides)):
                stride = strides[axis, table]
                if stride:
                    codes = columns[positions[axis, table], start:]
                    for row in range(len(sums)):
                        cells[row] += stride * codes[row]
            for row in range(len(sums)):
                sums[row] += load(logs, firsts[table] + cells[row])
    return found
