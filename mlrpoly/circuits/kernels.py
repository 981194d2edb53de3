"""The Numba kernels that evaluate a circuit, and draw from it.

They interpret a `Tape`, whose arrays are the arguments `layers`, `indices` and `weights`. `slots`
holds the values of the nodes. It is (slots, WIDTH) for a block of rows, which are computed together
in vector registers, or (slots,) for one row at a time. Its last slot is spare. `columns` holds the
rows' codes as (variables, rows), and `offsets` gives the first leaf of each variable.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import kernel
from mlrpoly.base.lanes import like, load, maximum, store
from mlrpoly.circuits import sampling
from mlrpoly.circuits.circuit import MATRIX, PRODUCTS, SUMS

_CHUNK = 64  # inputs of a matrix at a time, so that they stay in the first cache
_SHARED_ROWS = 32  # draws that go down together when all have the same evidence
_JUST_BELOW = 1 - 2.0**-30  # so that no rounding carries a draw past the last possible cell

_uniform = kernel(sampling.uniform)


@kernel
def _set_leaves(offsets: Integers, columns: Integers, first: int, slots: Floats) -> None:
    """Set the leaves and the constants for the block of rows that starts at `first`.

    A leaf is 1 if the row has its state or a missing cell. That is computed by arithmetic, because
    lanes have no comparisons: max(1 - (cell - code)², -cell, 0), where a missing cell is -1.
    """
    width, flat, zero = slots.size // len(slots), slots.reshape(-1), like(slots, 0.0)
    count, cells_at = min(width, columns.shape[1] - first), len(flat) - width
    store(slots, len(slots) - 1, zero)
    for position in range(len(columns)):
        for lane in range(count):
            store(flat, cells_at + lane, float(columns[position, np.uintp(first + lane)]))
        cells = load(slots, len(slots) - 1)
        missing = maximum(zero - cells, zero)
        for code in range(offsets[position + 1] - offsets[position]):
            gap = cells - like(slots, code)
            store(slots, offsets[position] + code, maximum(like(slots, 1.0) - gap * gap, missing))
    store(slots, offsets[-1], like(slots, 1.0))
    store(slots, offsets[-1] + 1, zero)


@kernel
def _run(layers: Integers, indices: Array, weights: Floats, slots: Floats) -> None:
    """Compute every layer in turn, from the leaves that are in `slots`."""
    for number in range(len(layers)):
        kind, start, size = layers[number, 0], layers[number, 1], layers[number, 2]
        ends, left, right = layers[number, 3], layers[number, 4], layers[number, 5]
        at = layers[number, 6]
        if kind == PRODUCTS:
            for node in range(size):
                first = load(slots, load(indices, left + node))
                store(slots, start + node, first * load(slots, load(indices, right + node)))
        elif kind == MATRIX:
            count = right - left
            for low in range(0, count, _CHUNK):
                for node in range(size):
                    total = load(slots, start + node) if low else like(slots, 0.0)
                    for cell in range(low, min(low + _CHUNK, count)):
                        weight = like(slots, load(weights, at + node * count + cell))
                        total = total + weight * load(slots, load(indices, left + cell))
                    store(slots, start + node, total)
        elif kind == SUMS:
            for node in range(size):
                total = like(slots, 0.0)
                for cell in range(load(indices, ends + node), load(indices, ends + node + 1)):
                    weight = like(slots, load(weights, at + cell))
                    total = total + weight * load(slots, load(indices, left + cell))
                store(slots, start + node, total)
        else:
            for node in range(size):
                total = like(slots, 0.0)
                for cell in range(load(indices, ends + node), load(indices, ends + node + 1)):
                    weight = like(slots, load(weights, at + cell))
                    first = weight * load(slots, load(indices, left + cell))
                    total = total + first * load(slots, load(indices, right + cell))
                store(slots, start + node, total)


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
    """Fill `out` (rows, wanted) with the values of these slots."""
    width, flat = slots.size // len(slots), slots.reshape(-1)
    for first in range(0, columns.shape[1], width):
        _set_leaves(offsets, columns, first, slots)
        _run(layers, indices, weights, slots)
        for lane in range(min(width, columns.shape[1] - first)):
            for place in range(len(wanted)):
                out[first + lane, place] = load(flat, wanted[place] * width + lane)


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
    """Return the output for the first row of `codes` and for the last. `slots` must be 1-D."""
    values = 0.0, 0.0
    for row in range(len(codes)):
        _set_leaves(offsets, codes.T, row, slots)
        _run(layers, indices, weights, slots)
        values = values[0] if row else slots[root], slots[root]
    return values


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
) -> None:
    """Fill `out` as `outputs` does, but scale each run of columns between `ends` to sum to 1.

    `least` (rows,) gets the smallest total by which a run of the row was divided.
    """
    width, flat, zero = slots.size // len(slots), slots.reshape(-1), like(slots, 0.0)
    for first in range(0, columns.shape[1], width):
        _set_leaves(offsets, columns, first, slots)
        _run(layers, indices, weights, slots)
        count, negated = min(width, columns.shape[1] - first), like(slots, -np.inf)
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


@kernel
def draws(
    layers: Integers,
    indices: Array,
    weights: Floats,
    offsets: Integers,
    slots: Floats,
    columns: Integers,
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

    `out` (variables, rows) gets a draw for each key, and `totals` the value of the output. One row
    of codes may serve for all keys. The rows of a block go down together, a layer at a time, which
    the processor predicts and overlaps far better than one row after another.
    """
    width, flat, n_variables = slots.size // len(slots), slots.reshape(-1), len(out)
    shared = columns.shape[1] == 1
    step, stride = (_SHARED_ROWS, 0) if shared else (width, 1)
    reached = np.empty((n_variables + 1) * step, np.int32)
    for first in range(0, len(keys), step):
        if not (shared and first):
            _set_leaves(offsets, columns, first, slots)
            _run(layers, indices, weights, slots)
        count, reached[:] = min(step, len(keys) - first), -1
        for lane in range(count):
            totals[first + lane] = flat[root * width + lane * stride]
            reached[lead_of[root] * step + lane] = root
        for place in range(len(step_layers)):
            number, lead = step_layers[place], step_leads[place]
            kind, start, ends = layers[number, 0], layers[number, 1], layers[number, 3]
            left, right, at = layers[number, 4], layers[number, 5], layers[number, 6]
            paired = kind != MATRIX and kind != SUMS
            for lane in range(count):
                node = np.intp(load(reached, lead * step + lane))
                if node < start:
                    continue
                chosen, column, shift = node - start, lane * stride, at
                if kind != PRODUCTS:
                    if kind == MATRIX:
                        low, high, shift = np.intp(0), right - left, at + chosen * (right - left)
                    else:
                        low = np.intp(load(indices, ends + chosen))
                        high = np.intp(load(indices, ends + chosen + 1))
                    rest = _uniform(load(keys, first + lane), load(salts, place))
                    rest *= load(flat, node * width + column) * _JUST_BELOW
                    chosen = low
                    for cell in range(low, high):
                        part = load(weights, shift + cell)
                        part *= load(flat, load(indices, left + cell) * width + column)
                        if paired:
                            part *= load(flat, load(indices, right + cell) * width + column)
                        rest -= part
                        chosen += rest >= 0
                    chosen = min(chosen, high - 1)
                below = np.int32(load(indices, left + chosen))
                store(reached, load(lead_of, below) * step + lane, below)
                if paired:
                    below = np.int32(load(indices, right + chosen))
                    store(reached, load(lead_of, below) * step + lane, below)
        for position in range(n_variables):
            for lane in range(count):
                code = load(reached, position * step + lane) - offsets[position]
                out[position, np.uintp(first + lane)] = code
