"""The Numba kernels of the evaluator. Monomials take 32 rows at a time, and products 32 terms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlrpoly.arrays import Array, Codes, Floats, Integers
from mlrpoly.inference.jit import kernel
from mlrpoly.inference.lanes import WIDTH, load, spread, store, total

_ROWS = 256  # rows that share one visit to a tile of terms; tuned with benchmarks/queries.py


class FlatCircuit(NamedTuple):
    """A `Circuit` as arrays. The indices are unsigned, which spares Numba a test for negatives."""

    offsets: Integers
    parents: Array
    leaves: Array
    heads: Array
    starts: Array
    tails: Array
    weights: Floats


@kernel
def _forward(circuit: FlatCircuit, codes: Codes, nodes: Floats) -> None:
    """Fill `nodes` (nodes, WIDTH) for up to WIDTH rows."""
    offsets = circuit.offsets
    cells = np.full(WIDTH, -1.0)
    store(nodes, 0, spread(1.0))
    for position in range(codes.shape[1]):
        for lane in range(len(codes)):
            cells[lane] = codes[lane, position]
        size = offsets[position + 1] - offsets[position]
        for code in range(size):
            gains = nodes[1 + offsets[position] + code]
            for lane in range(WIDTH):
                gains[lane] = size if cells[lane] == code else (1.0 if cells[lane] < 0 else 0.0)
    first = 1 + offsets[-1]
    for inner in range(len(circuit.parents)):
        product = load(nodes, circuit.parents[inner]) * load(nodes, circuit.leaves[inner])
        store(nodes, first + inner, product)


@kernel
def circuit_sums(circuit: FlatCircuit, codes: Codes, nodes: Floats, sums: Floats) -> None:
    """`sums` has room for the rows rounded up to a multiple of WIDTH."""
    for start in range(0, len(codes), WIDTH):
        _forward(circuit, codes[start : start + WIDTH], nodes)
        result = spread(0.0)
        for row in range(len(circuit.heads)):
            tails = spread(0.0)
            for term in range(circuit.starts[row], circuit.starts[row + 1]):
                tails = tails + spread(circuit.weights[term]) * load(nodes, circuit.tails[term])
            result = result + tails * load(nodes, circuit.heads[row])
        store(sums, start // WIDTH, result)


@kernel
def circuit_neighbours(
    circuit: FlatCircuit, codes: Codes, nodes: Floats, slopes: Floats, values: Floats, sums: Floats
) -> None:
    offsets, first = circuit.offsets, 1 + circuit.offsets[-1]
    for start in range(0, len(codes), WIDTH):
        block = codes[start : start + WIDTH]
        _forward(circuit, block, nodes)
        slopes[:] = 0.0
        result = spread(0.0)
        for row in range(len(circuit.heads)):
            head, tails = circuit.heads[row], spread(0.0)
            for term in range(circuit.starts[row], circuit.starts[row + 1]):
                tail, weight = circuit.tails[term], spread(circuit.weights[term])
                tails = tails + weight * load(nodes, tail)
                store(slopes, tail, load(slopes, tail) + weight * load(nodes, head))
            store(slopes, head, load(slopes, head) + tails)
            result = result + tails * load(nodes, head)
        store(sums, start // WIDTH, result)
        for inner in range(len(circuit.parents) - 1, -1, -1):
            parent, leaf = circuit.parents[inner], circuit.leaves[inner]
            slope = load(slopes, first + inner)
            store(slopes, parent, load(slopes, parent) + slope * load(nodes, leaf))
            store(slopes, leaf, load(slopes, leaf) + slope * load(nodes, parent))
        for position in range(codes.shape[1]):
            low, high = offsets[position], offsets[position + 1]
            without = result
            for literal in range(low, high):
                without = without - load(nodes, 1 + literal) * load(slopes, 1 + literal)
            store(slopes, 0, without)
            for lane in range(len(block)):
                scale = 1 / (high - low) if block[lane, position] < 0 else 1.0
                for literal in range(low, high):
                    value = slopes[0, lane] + (high - low) * slopes[1 + literal, lane]
                    values[start + lane, literal] = value * scale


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
def product_neighbours(tiles: Floats, offsets: Integers, codes: Codes, before: Floats) -> Floats:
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
