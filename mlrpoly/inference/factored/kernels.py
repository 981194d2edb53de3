"""The Numba kernels of the factored form. They take 32 terms at a time."""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Codes, Floats, Integers
from mlrpoly.base.jit import kernel
from mlrpoly.base.lanes import add_dot, load, spread, store, total

_ROWS = 256  # rows that share one visit to a tile of terms; tuned with benchmarks/queries.py


@kernel
def product_sums(tiles: Floats, offsets: Integers, joint: Codes, given: Codes) -> Floats:
    """Return the (2, rows) sums for `joint` and for `given`, multiplying shared factors once.

    `tiles` is (tiles, literals + 1, WIDTH), with the masses in the last row of each tile. If
    `given` has no rows, only the first sums are computed.
    """
    n_rows, n_variables = joint.shape
    sums = np.zeros((2, n_rows))
    paired = len(given) > 0
    literals = np.empty(min(_ROWS, n_rows) * n_variables + 1, np.uint32)
    marks = np.zeros(2 * _ROWS + 1, np.uint32)  # where each row's two runs of literals end
    for start in range(0, n_rows, _ROWS):
        count, filled = min(_ROWS, n_rows - start), 0
        for row in range(count):
            # A literal is always written, but kept only if `filled` advances. This avoids a branch.
            if paired:
                for position in range(n_variables):
                    literals[filled] = offsets[position] + given[start + row, position]
                    filled += given[start + row, position] >= 0
            marks[2 * row + 1] = filled
            for position in range(n_variables):
                literals[filled] = offsets[position] + joint[start + row, position]
                fresh = not paired or given[start + row, position] < 0
                filled += fresh & (joint[start + row, position] >= 0)
            marks[2 * row + 2] = filled
        for index in range(len(tiles)):
            tile = tiles[index]
            for row in range(count):
                terms = load(tile, offsets[-1])
                if paired:
                    for place in range(marks[2 * row], marks[2 * row + 1]):
                        terms = terms * load(tile, literals[place])
                    sums[1, start + row] += total(terms)
                for place in range(marks[2 * row + 1], marks[2 * row + 2]):
                    terms = terms * load(tile, literals[place])
                sums[0, start + row] += total(terms)
    return sums


@kernel
def product_pair(table: Floats, offsets: Integers, codes: Codes) -> tuple[float, float]:
    """Return the sums for the first row and the last, where the first has every cell of the last.

    `table` is (literals + 1, tiles, WIDTH), so that each factor is one run of memory.
    """
    n_tiles = table.shape[1]
    literals, n_shared, count = np.empty(codes.shape[1], np.intp), 0, 0
    for shared in (True, False):
        for position in range(codes.shape[1]):
            if codes[0, position] >= 0 and (codes[-1, position] >= 0) == shared:
                literals[count] = (offsets[position] + codes[0, position]) * n_tiles
                count += 1
        n_shared = count if shared else n_shared
    first = last = 0.0
    for tile in range(n_tiles):
        terms = load(table, offsets[-1] * n_tiles + tile)
        for place in range(n_shared):
            terms = terms * load(table, load(literals, place) + tile)
        last += total(terms)
        for place in range(n_shared, count):
            terms = terms * load(table, load(literals, place) + tile)
        first += total(terms)
    return first, last


@kernel
def product_leave_one_out(
    tiles: Floats, offsets: Integers, codes: Codes, work: Floats, sums: Floats
) -> Floats:
    """Return the leave-one-out sums, with shape (rows, literals).

    For each variable this is a matrix product: the (rows, terms) values without that variable's
    factor, times its (terms, states) table.

    A factor is left out by multiplying those before it by those after it. For a block of rows,
    `work` is (variables + 1, rows, WIDTH), and `sums` is (rows times literals, 4). One variable's
    part of a tile serves all those rows while it is in the first cache.
    """
    (n_rows, n_variables), block = codes.shape, work.shape[1]
    values = np.empty((n_rows, offsets[-1]))
    shown, counts = np.empty((block, n_variables), np.intp), np.empty(block, np.intp)
    places = np.empty((n_variables, block), np.intp)  # in `work`; missing cells share the last
    for start in range(0, n_rows, block):
        cells = codes[start : start + block]
        counts[:] = 0
        sums[:] = 0.0
        for row in range(len(cells)):
            for position in range(n_variables):
                is_shown = cells[row, position] >= 0
                places[position, row] = (counts[row] if is_shown else n_variables) * block + row
                shown[row, counts[row]] = offsets[position] + cells[row, position]
                counts[row] += is_shown
        for first in range(0, len(tiles) * tiles.shape[1], tiles.shape[1]):
            for row in range(len(cells)):
                terms = load(tiles, first + offsets[-1])
                for place in range(counts[row]):
                    store(work, place * block + row, terms)
                    terms = terms * load(tiles, first + shown[row, place])
                store(work, n_variables * block + row, terms)
                after = spread(1.0)
                for place in range(counts[row] - 1, 0, -1):
                    after = after * load(tiles, first + shown[row, place])
                    at = (place - 1) * block + row
                    store(work, at, load(work, at) * after)
            for position in range(n_variables):
                low, high = offsets[position], offsets[position + 1]
                for row in range(len(cells)):
                    others, at = load(work, places[position, row]), low * block + row * (high - low)
                    for code in range(high - low):
                        add_dot(sums, at + code, others, load(tiles, first + low + code))
        for position in range(n_variables):
            low, high = offsets[position], offsets[position + 1]
            for row in range(len(cells)):
                for code in range(high - low):
                    at = low * block + row * (high - low) + code
                    part = sums[at, 0] + sums[at, 1]
                    values[start + row, low + code] = part + sums[at, 2] + sums[at, 3]
    return values
