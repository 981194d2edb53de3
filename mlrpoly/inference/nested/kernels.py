"""The Numba kernels of the nested form. They run a list of products on 32 rows at a time."""

from __future__ import annotations

from typing import NamedTuple

from mlrpoly.arrays import Array, Codes, Floats, Integers
from mlrpoly.inference.jit import kernel
from mlrpoly.inference.lanes import WIDTH, load, spread, store


class Program(NamedTuple):
    """A `Circuit` without its zeros. Indices are unsigned, which spares Numba a test."""

    offsets: Integers
    """The scope's. The slot after the leaves is the constant 1, and each later one is a sum."""
    cell_ends: Array
    """(sums + 1,)"""
    weights: Floats
    """(cells,)"""
    input_ends: Array
    """(cells + 1,)"""
    inputs: Array


@kernel
def _forward(program: Program, codes: Codes, slots: Floats) -> None:
    """Fill `slots` (slots, WIDTH) for up to WIDTH rows."""
    offsets, inputs, input_ends = program.offsets, program.inputs, program.input_ends
    for position in range(codes.shape[1]):
        for code in range(offsets[position + 1] - offsets[position]):
            leaf = slots[offsets[position] + code]
            for lane in range(WIDTH):
                cell = codes[min(lane, len(codes) - 1), position]
                leaf[lane] = 1.0 if cell == code or cell < 0 else 0.0
    store(slots, offsets[-1], spread(1.0))
    for node in range(len(program.cell_ends) - 1):
        total = spread(0.0)
        for cell in range(program.cell_ends[node], program.cell_ends[node + 1]):
            product = spread(program.weights[cell])
            for place in range(input_ends[cell], input_ends[cell + 1]):
                product = product * load(slots, inputs[place])
            total = total + product
        store(slots, offsets[-1] + 1 + node, total)


@kernel
def sums(program: Program, codes: Codes, slots: Floats, out: Floats) -> None:
    for start in range(0, len(codes), WIDTH):
        block = codes[start : start + WIDTH]
        _forward(program, block, slots)
        for lane in range(len(block)):
            out[start + lane] = slots[-1, lane]


@kernel
def gradients(
    program: Program, codes: Codes, slots: Floats, partials: Floats, before: Floats, out: Floats
) -> None:
    """Fill `out` (rows, literals). Each input gets the product of those before it and after it."""
    inputs, input_ends, first = program.inputs, program.input_ends, program.offsets[-1] + 1
    for start in range(0, len(codes), WIDTH):
        block = codes[start : start + WIDTH]
        _forward(program, block, slots)
        partials[:] = 0.0
        store(partials, len(partials) - 1, spread(1.0))
        for node in range(len(program.cell_ends) - 2, -1, -1):
            above = load(partials, first + node)
            for cell in range(program.cell_ends[node], program.cell_ends[node + 1]):
                low, high = int(input_ends[cell]), int(input_ends[cell + 1])
                product = above * spread(program.weights[cell])
                for place in range(low, high):
                    store(before, place - low, product)
                    product = product * load(slots, inputs[place])
                after = spread(1.0)
                for place in range(high - 1, low - 1, -1):
                    slot = inputs[place]
                    store(partials, slot, load(partials, slot) + load(before, place - low) * after)
                    after = after * load(slots, slot)
        for lane in range(len(block)):
            for literal in range(first - 1):
                out[start + lane, literal] = partials[literal, lane]
