"""The Numba kernels of a `Mixture`. They take 32 terms at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import inlined, kernel
from mlrpoly.base.lanes import WIDTH, dot_products, load, spread, store, total

# The posteriors of six rows and two literals are twelve running sums, which fit AVX2's registers.
ROWS_TOGETHER = 6
# Tuned with benchmarks/interface.py.
TILES_TOGETHER = 3  # in one dot product of the posteriors
_ROWS = 256  # rows that share one visit to a tile of terms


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
def product_leave_one_out(tiles: Floats, offsets: Integers, codes: Codes, work: Floats) -> Floats:
    """Return the leave-one-out sums, with shape (rows, literals).

    For each variable this is a matrix product: the (rows, terms) values without that variable's
    factor, times its (terms, states) table.

    `work` holds those values for a few tiles and up to `ROWS_TOGETHER` rows. Its shape is (tiles,
    slots, WIDTH), with a slot for each of their cells and one more for each row. A row's shown
    cells take its first slots. Its missing cells share the next, since they leave nothing out.
    """
    n_rows, n_variables = codes.shape
    values = np.zeros((n_rows, offsets[-1]))
    literals = np.empty(work.shape[1], np.intp)  # the literal that each slot leaves out
    ends = np.empty(ROWS_TOGETHER, np.intp)  # the last slot of each row
    slots = np.empty((n_variables, ROWS_TOGETHER), np.intp)
    for start in range(0, n_rows, ROWS_TOGETHER):
        cells, filled = codes[start : start + ROWS_TOGETHER], 0
        for row in range(len(cells)):
            ends[row] = filled + np.count_nonzero(cells[row] >= 0)
            for position in range(n_variables):
                is_shown = cells[row, position] >= 0
                slots[position, row] = filled if is_shown else ends[row]
                literals[filled] = offsets[position] + cells[row, position]
                filled += is_shown
            filled += 1
        for first in range(0, len(tiles), len(work)):
            some = tiles[first : first + len(work)]
            for index in range(len(some)):
                _leave_factors_out(some[index], literals, ends[: len(cells)], work[index])
            for position in range(n_variables):
                low, high = offsets[position], offsets[position + 1]
                own = values[start : start + ROWS_TOGETHER, low:high]
                _add_products(own, work, slots[position], some, low)
    return values


@kernel
def product_state_sums(tiles: Floats, offsets: Integers, codes: Codes, target: int) -> Floats:
    """Return the (rows, states) leave-one-out sums of the variable at `target`."""
    work = np.empty((TILES_TOGETHER, ROWS_TOGETHER, WIDTH))  # the terms without that variable
    values = np.zeros((len(codes), offsets[target + 1] - offsets[target]))
    slots = np.arange(ROWS_TOGETHER)
    for start in range(0, len(codes), _ROWS):
        literals, ends = _shown_literals(offsets, codes[start : start + _ROWS], target)
        for first in range(0, len(tiles), len(work)):
            some = tiles[first : first + len(work)]
            for low in range(0, len(ends) - 1, ROWS_TOGETHER):
                high = min(low + ROWS_TOGETHER, len(ends) - 1)
                for index in range(len(some)):
                    tile, own = some[index], work[index]
                    for row in range(low, high):
                        store(own, row - low, _terms(tile, literals, ends[row], ends[row + 1]))
                own_values = values[start + low : start + high]
                _add_products(own_values, work, slots, some, offsets[target])
    return values


@kernel
def product_choices(tiles: Floats, offsets: Integers, codes: Codes, targets: Floats) -> Integers:
    """Return for each row the term at which the running sum of its terms passes its target."""
    chosen, rests, lanes = np.full(len(codes), -1), targets.copy(), np.empty((1, WIDTH))
    for start in range(0, len(codes), _ROWS):
        literals, ends = _shown_literals(offsets, codes[start : start + _ROWS], -1)
        for index in range(len(tiles)):
            tile = tiles[index]
            for row in range(start, start + len(ends) - 1):
                if chosen[row] >= 0:
                    continue
                terms = _terms(tile, literals, ends[row - start], ends[row - start + 1])
                if rests[row] >= total(terms):
                    rests[row] -= total(terms)
                    continue
                store(lanes, 0, terms)
                for lane in range(WIDTH):
                    if rests[row] >= 0 and lanes[0, lane] > 0:
                        chosen[row] = index * WIDTH + lane
                        rests[row] -= lanes[0, lane]
    return chosen


@kernel
def _shown_literals(offsets: Integers, codes: Codes, skipped: int) -> tuple[Array, Array]:
    """List the literals that the rows show, but for one variable's. Also give each row's end."""
    literals, ends = np.empty(codes.size + 1, np.uint32), np.zeros(len(codes) + 1, np.uint32)
    filled = 0
    for row in range(len(codes)):
        for position in range(codes.shape[1]):
            literals[filled] = offsets[position] + codes[row, position]
            filled += (codes[row, position] >= 0) & (position != skipped)
        ends[row + 1] = filled
    return literals, ends


@inlined
def _terms(tile: Floats, literals: Array, low: int, high: int) -> Any:
    """Return the tile's masses times its factors for the literals from `low` to `high`."""
    terms = load(tile, len(tile) - 1)
    for place in range(low, high):
        terms = terms * load(tile, literals[place])
    return terms


@kernel
def _leave_factors_out(tile: Floats, literals: Integers, ends: Integers, work: Floats) -> None:
    """Fill each slot with the tile's terms, where the slot's own factor is left out.

    That is the product of the row's factors before it, times the product of those after it.
    """
    first = 0
    for end in ends:
        terms = load(tile, len(tile) - 1)
        for slot in range(first, end):
            store(work, slot, terms)
            terms = terms * load(tile, load(literals, slot))
        store(work, end, terms)
        after = spread(1.0)
        for slot in range(end - 1, first, -1):
            after = after * load(tile, load(literals, slot))
            store(work, slot - 1, load(work, slot - 1) * after)
        first = end + 1


@inlined
def _add_products(values: Floats, work: Floats, at: Integers, tiles: Floats, low: int) -> None:
    """Add to the (rows, states) values the dot products of the rows' slots `at` and the literals.

    The literals start at `low`. A full block of rows takes two at a time, and a last, short block
    goes row by row.
    """
    size = values.shape[1]
    if len(values) < ROWS_TOGETHER:
        for row in range(len(values)):
            for state in range(size):
                sums = spread(0.0)
                for index in range(len(tiles)):
                    sums = sums + load(work[index], at[row]) * load(tiles[index], low + state)
                values[row, state] += total(sums)
        return
    rows = at[0], at[1], at[2], at[3], at[4], at[5]
    for state in range(0, size - 1, 2):
        found = dot_products(work, rows, tiles, (low + state, low + state + 1), len(tiles))
        for row in range(ROWS_TOGETHER):
            values[row, state] += found[2 * row]
            values[row, state + 1] += found[2 * row + 1]
    if size % 2:
        last = dot_products(work, rows, tiles, (low + size - 1,), len(tiles))
        for row in range(ROWS_TOGETHER):
            values[row, size - 1] += last[row]
