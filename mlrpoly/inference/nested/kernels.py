"""The Numba kernels of the nested form.

`slots` is (slots, WIDTH) for a block of rows, or (slots,) for one row at a time. `layers`,
`indices` and `weights` are those of a `Tape`.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.arrays import Array, Codes, Floats, Integers
from mlrpoly.inference.jit import kernel
from mlrpoly.inference.lanes import like, load, maximum, store
from mlrpoly.inference.nested import sampling
from mlrpoly.inference.nested.circuit import MATRIX, PRODUCTS, SUMS

_CHUNK = 64  # inputs of a matrix at a time, so that they stay in the first cache

_uniform = kernel(sampling.uniform)


@kernel
def _set_leaves(offsets: Integers, codes: Codes, first: int, slots: Floats) -> None:
    """For the rows from `first` on. Lanes beyond the last row repeat it."""
    width, flat, zero = slots.size // len(slots), slots.reshape(-1), like(slots, 0.0)
    for lane in range(width):
        row = np.uintp(min(first + lane, len(codes) - 1))
        for position in range(codes.shape[1]):
            store(flat, load(offsets, position) * width + lane, float(codes[row, position]))
    for position in range(codes.shape[1]):
        cells = load(slots, offsets[position])
        missing = maximum(zero - cells, zero)
        for code in range(offsets[position + 1] - offsets[position]):
            gap = cells - like(slots, code)
            store(slots, offsets[position] + code, maximum(like(slots, 1.0) - gap * gap, missing))
    store(slots, offsets[-1], like(slots, 1.0))
    store(slots, offsets[-1] + 1, zero)


@kernel
def _run(layers: Integers, indices: Array, weights: Floats, slots: Floats) -> None:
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
    codes: Codes,
    wanted: Integers,
    out: Floats,
) -> None:
    """Fill `out` (rows, wanted) with the values of these slots."""
    width, flat = slots.size // len(slots), slots.reshape(-1)
    for first in range(0, len(codes), width):
        _set_leaves(offsets, codes, first, slots)
        _run(layers, indices, weights, slots)
        for lane in range(min(width, len(codes) - first)):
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
    """The values of the first row and the last, with 1-D slots."""
    values = 0.0, 0.0
    for row in range(len(codes)):
        _set_leaves(offsets, codes, row, slots)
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
    codes: Codes,
    wanted: Integers,
    ends: Integers,
    out: Floats,
    least: Floats,
) -> None:
    """As `outputs`, with each run between `ends` scaled to sum to 1, and each row's least total."""
    width, flat, zero = slots.size // len(slots), slots.reshape(-1), like(slots, 0.0)
    for first in range(0, len(codes), width):
        _set_leaves(offsets, codes, first, slots)
        _run(layers, indices, weights, slots)
        count, negated = min(width, len(codes) - first), like(slots, -np.inf)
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
    codes: Codes,
    root: int,
    unit_of: Integers,
    keys: Array,
    salts: Array,
    out: Codes,
    totals: Floats,
) -> None:
    """As `sampling.descend`, on a tape without reuse. One row of codes may serve for all keys."""
    width, flat, n_variables = slots.size // len(slots), slots.reshape(-1), out.shape[1]
    stack = np.empty(len(layers) + 2, np.intp)
    for row in range(len(keys)):
        lane = row % width if len(codes) > 1 else 0
        if not lane and row < len(codes):
            _set_leaves(offsets, codes, row, slots)
            _run(layers, indices, weights, slots)
        totals[row], stack[0], depth = flat[root * width + lane], root, 1
        while depth:
            depth -= 1
            node = load(stack, depth)
            unit = load(unit_of, node)
            if unit < n_variables:
                out[row, np.uintp(unit)] = node - load(offsets, unit)
            if unit <= n_variables:
                continue
            number = np.uintp(unit - n_variables - 1)
            kind, chosen = layers[number, 0], node - layers[number, 1]
            left, right, at = layers[number, 4], layers[number, 5], layers[number, 6]
            paired = kind != MATRIX and kind != SUMS
            if kind != PRODUCTS:
                if kind == MATRIX:
                    low, high, at = np.intp(0), right - left, at + chosen * (right - left)
                else:
                    low = np.intp(load(indices, layers[number, 3] + chosen))
                    high = np.intp(load(indices, layers[number, 3] + chosen + 1))
                rest = _uniform(keys[row], salts[number]) * load(flat, node * width + lane)
                chosen = low
                for cell in range(low, high):
                    part = load(weights, at + cell)
                    part *= load(flat, load(indices, left + cell) * width + lane)
                    if paired:
                        part *= load(flat, load(indices, right + cell) * width + lane)
                    chosen = cell if (part > 0) & (rest >= 0) else chosen
                    rest -= part
            store(stack, depth, np.intp(load(indices, left + chosen)))
            if paired:
                store(stack, depth + 1, np.intp(load(indices, right + chosen)))
            depth += 1 + paired


@kernel
def look_up(
    ends: Integers,
    positions: Integers,
    strides: Integers,
    firsts: Integers,
    logs: Floats,
    log_coefficient: float,
    codes: Codes,
    out: Floats,
) -> None:
    """The log of each complete row under a `Lookup`, and NaN for the others."""
    flat = codes.reshape(-1)
    for row in range(len(codes)):
        at, signs = row * codes.shape[1], np.int32(0)
        for position in range(codes.shape[1]):
            signs |= load(flat, at + position)
        out[row] = np.nan
        if signs >= 0:
            total = log_coefficient
            for table in range(len(firsts)):
                cell = firsts[table]
                for place in range(load(ends, table), load(ends, table + 1)):
                    cell += load(strides, place) * load(flat, at + load(positions, place))
                total += load(logs, cell)
            out[row] = total
