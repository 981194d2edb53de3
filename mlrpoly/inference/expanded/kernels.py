"""The Numba kernels of the expanded form. They take 32 rows at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import kernel
from mlrpoly.base.lanes import WIDTH, load, spread, store


class FlatTrie(NamedTuple):
    """A `Trie` as arrays. The indices are unsigned, which spares Numba a test for negatives."""

    offsets: Integers
    parents: Array
    leaves: Array
    heads: Array
    starts: Array
    tails: Array
    weights: Floats


@kernel
def _forward(trie: FlatTrie, codes: Codes, nodes: Floats) -> None:
    """Fill `nodes`, of shape (nodes, WIDTH), with the trie's values for up to WIDTH rows.

    A literal's value is its gain, as `MonomialMixture` defines it.
    """
    offsets = trie.offsets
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
    for inner in range(len(trie.parents)):
        product = load(nodes, trie.parents[inner]) * load(nodes, trie.leaves[inner])
        store(nodes, first + inner, product)


@kernel
def trie_sums(trie: FlatTrie, codes: Codes, nodes: Floats, sums: Floats) -> None:
    """Fill `sums`, of shape (blocks of rows, WIDTH), with the trie's value for each row."""
    for start in range(0, len(codes), WIDTH):
        _forward(trie, codes[start : start + WIDTH], nodes)
        result = spread(0.0)
        for row in range(len(trie.heads)):
            tails = spread(0.0)
            for term in range(trie.starts[row], trie.starts[row + 1]):
                tails = tails + spread(trie.weights[term]) * load(nodes, trie.tails[term])
            result = result + tails * load(nodes, trie.heads[row])
        store(sums, start // WIDTH, result)


@kernel
def trie_pair(
    offsets: Integers,
    parents: Array,
    leaves: Array,
    heads: Array,
    starts: Array,
    tails: Array,
    weights: Floats,
    codes: Codes,
) -> tuple[float, float]:
    """Return the log sums of the first row and the last. The first has every cell of the last.

    It takes the parts of a `FlatTrie`, since Numba is slow to find the type of a named tuple.
    """
    first = 1 + offsets[-1]
    nodes, log_uniform = np.ones((first + len(parents), 2)), np.zeros(2)
    for side in range(2):
        for position in range(codes.shape[1]):
            low, high, code = offsets[position], offsets[position + 1], codes[-side, position]
            if code >= 0:
                nodes[1 + low : 1 + high, side] = 0.0
                nodes[1 + low + code, side] = high - low
                log_uniform[side] -= np.log(high - low)
    for inner in range(len(parents)):
        for side in range(2):
            nodes[np.uintp(first + inner), side] = (
                nodes[parents[inner], side] * nodes[leaves[inner], side]
            )
    above = below = 0.0
    for row in range(len(heads)):
        if nodes[heads[row], 1]:
            one = other = 0.0
            for term in range(starts[row], starts[row + 1]):
                one += weights[term] * nodes[tails[term], 0]
                other += weights[term] * nodes[tails[term], 1]
            above, below = above + one * nodes[heads[row], 0], below + other * nodes[heads[row], 1]
    return np.log(above) + log_uniform[0], np.log(below) + log_uniform[1]


@kernel
def trie_leave_one_out(
    trie: FlatTrie, codes: Codes, nodes: Floats, gradients: Floats, values: Floats, sums: Floats
) -> None:
    """Fill `values` (rows, literals) with the leave-one-out sums, and `sums` as `trie_sums` does.

    This is reverse-mode differentiation of the trie. `nodes` and `gradients` are working arrays of
    shape (nodes, WIDTH).
    """
    offsets, first = trie.offsets, 1 + trie.offsets[-1]
    for start in range(0, len(codes), WIDTH):
        block = codes[start : start + WIDTH]
        _forward(trie, block, nodes)
        gradients[:] = 0.0
        result = spread(0.0)
        for row in range(len(trie.heads)):
            head, tails = trie.heads[row], spread(0.0)
            for term in range(trie.starts[row], trie.starts[row + 1]):
                tail, weight = trie.tails[term], spread(trie.weights[term])
                tails = tails + weight * load(nodes, tail)
                store(gradients, tail, load(gradients, tail) + weight * load(nodes, head))
            store(gradients, head, load(gradients, head) + tails)
            result = result + tails * load(nodes, head)
        store(sums, start // WIDTH, result)
        for inner in range(len(trie.parents) - 1, -1, -1):
            parent, leaf = trie.parents[inner], trie.leaves[inner]
            gradient = load(gradients, first + inner)
            store(gradients, parent, load(gradients, parent) + gradient * load(nodes, leaf))
            store(gradients, leaf, load(gradients, leaf) + gradient * load(nodes, parent))
        for position in range(codes.shape[1]):
            low, high = offsets[position], offsets[position + 1]
            without = result
            for literal in range(low, high):
                without = without - load(nodes, 1 + literal) * load(gradients, 1 + literal)
            store(gradients, 0, without)  # node 0 needs no gradient, so its row is free for this
            for lane in range(len(block)):
                scale = 1 / (high - low) if block[lane, position] < 0 else 1.0
                for literal in range(low, high):
                    value = gradients[0, lane] + (high - low) * gradients[1 + literal, lane]
                    values[start + lane, literal] = value * scale
