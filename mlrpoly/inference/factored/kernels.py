"""The Numba kernels of the factored form. They take 32 terms at a time."""

from __future__ import annotations

import numpy as np

from mlrpoly.arrays import Codes, Floats, Integers
from mlrpoly.inference.jit import kernel
from mlrpoly.inference.lanes import load, spread, store, total

_ROWS = 256  # rows that share one visit to a tile of terms; tuned with benchmarks/queries.py


@kernel
def product_sums(tiles: Floats, offsets: Integers, joint: Codes, given: Codes) -> Floats:
    """(2, rows): the sums for `joint` and for `given`, which share the factors of `given`.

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
def product_pair(tiles: Floats, offsets: Integers, codes: Codes) -> tuple[float, float]:
    """The sums for the first row and the last, where the first has every cell of the last."""
    literals, n_shared, count = np.empty(codes.shape[1], np.intp), 0, 0
    for shared in (True, False):
        for position in range(codes.shape[1]):
            if codes[0, position] >= 0 and (codes[-1, position] >= 0) == shared:
                literals[count] = offsets[position] + codes[0, position]
                count += 1
        n_shared = count if shared else n_shared
    first = last = 0.0
    for start in range(0, len(tiles) * tiles.shape[1], tiles.shape[1]):
        terms = load(tiles, start + offsets[-1])
        for place in range(n_shared):
            terms = terms * load(tiles, start + literals[place])
        last += total(terms)
        for place in range(n_shared, count):
            terms = terms * load(tiles, start + literals[place])
        first += total(terms)
    return first, last


@kernel
def product_leave_one_out(tiles: Floats, offsets: Integers, codes: Codes, work: Floats) -> Floats:
    """Each variable's factor is left out by multiplying those before it by those after it.

    That leaves a matrix product for each variable, of rows by terms by states. `work` is
    (variables + 1, rows of a block, WIDTH), and one variable's part of a tile serves all the rows
    of a block while it is in the first cache.
    """
    (n_rows, n_variables), block = codes.shape, work.shape[1]
    values, after = np.zeros((n_rows, offsets[-1])), n_variables * block
    flat = values.reshape(-1)
    for start in range(0, n_rows, block):
        count = min(block, n_rows - start)
        for index in range(len(tiles)):
            tile = tiles[index]
            for row in range(count):
                terms = load(tile, offsets[-1])
                for position in range(n_variables):
                    store(work, position * block + row, terms)
                    if codes[start + row, position] >= 0:
                        terms = terms * load(tile, offsets[position] + codes[start + row, position])
                store(work, after + row, spread(1.0))
            for position in range(n_variables - 1, -1, -1):
                low, high = offsets[position], offsets[position + 1]
                for row in range(count):
                    others = load(work, position * block + row) * load(work, after + row)
                    at = (start + row) * offsets[-1]
                    for literal in range(low, high):
                        part = total(others * load(tile, literal))
                        store(flat, at + literal, load(flat, at + literal) + part)
                    if codes[start + row, position] >= 0:
                        factor = load(tile, low + codes[start + row, position])
                        store(work, after + row, load(work, after + row) * factor)
    return values
