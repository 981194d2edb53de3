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
def product_leave_one_out(tiles: Floats, offsets: Integers, codes: Codes, before: Floats) -> Floats:
    """Each variable's factor is left out by multiplying those before it by those after it."""
    n_rows, n_variables = codes.shape
    values = np.zeros((n_rows, offsets[-1]))
    for start in range(0, n_rows, _ROWS // 8):
        for index in range(len(tiles)):
            tile = tiles[index]
            for row in range(start, min(start + _ROWS // 8, n_rows)):
                cells, out = codes[row], values[row]
                terms = load(tile, offsets[-1])
                for position in range(n_variables):
                    store(before, position, terms)
                    if cells[position] >= 0:
                        terms = terms * load(tile, offsets[position] + cells[position])
                after = spread(1.0)
                for position in range(n_variables - 1, -1, -1):
                    others = load(before, position) * after
                    for literal in range(
                        np.uintp(offsets[position]), np.uintp(offsets[position + 1])
                    ):
                        out[literal] += total(others * load(tile, literal))
                    if cells[position] >= 0:
                        after = after * load(tile, offsets[position] + cells[position])
    return values
