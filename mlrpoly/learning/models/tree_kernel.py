"""The Numba kernel for the E-step of a hidden tree: belief propagation on blocks of rows.

It computes in float32 with SIMD vectors, each of which holds `FLOAT32_WIDTH` hidden states. `load`
and `store` count their positions in whole vectors. The states are padded with zeros to a multiple
of 16, and the rows of a block to a multiple of 4. `TreeRows._by_matrices` is the same computation
in NumPy, and is the easier one to read first.
"""

from __future__ import annotations

import math

import numpy as np

from mlrpoly.base.arrays import FLOAT32_WIDTH, Array, Floats
from mlrpoly.base.jit import kernel
from mlrpoly.base.lanes import like, load, spread, store, total
from mlrpoly.learning.models.tree import FLOOR


@kernel
def _product(left: Array, right: Array, out: Array, n_rows: int, n_inner: int, add: bool) -> None:
    """Set `out[:n_rows]` to `left @ right[:n_inner]`, or add that to it if `add` is set.

    Four rows are computed at a time, to keep the registers full.
    """
    width = out.shape[1] // FLOAT32_WIDTH
    for row in range(np.uintp(0), np.uintp(n_rows), np.uintp(4)):
        one, two, three = row + np.uintp(1), row + np.uintp(2), row + np.uintp(3)
        for part in range(width):
            at = np.intp(row) * width + part
            a = b = c = d = like(out, 0.0)
            if add:
                a, b = load(out, at), load(out, at + width)
                c, d = load(out, at + 2 * width), load(out, at + 3 * width)
            for inner in range(np.uintp(n_inner)):
                lanes = load(right, np.intp(inner) * width + part)
                a = a + spread(left[row, inner]) * lanes
                b = b + spread(left[one, inner]) * lanes
                c = c + spread(left[two, inner]) * lanes
                d = d + spread(left[three, inner]) * lanes
            store(out, at, a)
            store(out, at + width, b)
            store(out, at + 2 * width, c)
            store(out, at + 3 * width, d)


@kernel
def _absorb(belief: Array, factors: Array, chosen: Array, scales: Floats, logs: Floats) -> None:
    """Multiply each row of `belief` by the row of `factors` that `chosen` names, in place.

    To prevent underflow, a row whose total gets small is scaled to sum to 1. Its true value is
    always the stored row times `scales[row] * exp(logs[row])`.
    """
    width, floor = belief.shape[1] // FLOAT32_WIDTH, like(belief, FLOOR)
    for row in range(len(scales)):
        sums, at, source = like(belief, 0.0), row * width, chosen[row] * width
        for part in range(width):
            lanes = load(belief, at + part) * load(factors, source + part) + floor
            store(belief, at + part, lanes)
            sums = sums + lanes
        size = total(sums)
        if size < 1e-4:
            inverse = like(belief, 1 / size)
            for part in range(width):
                store(belief, at + part, load(belief, at + part) * inverse)
            scales[row] *= size
            if scales[row] < 1e-200:
                logs[row] += math.log(scales[row])
                scales[row] = 1.0


@kernel
def expect(
    parents: Array,
    emitters: Array,
    tables: tuple[Array, Array, Array],
    n_states: int,
    literals: Array,
    weights: Array,
    work: Array,
    logs: Floats,
    counts: tuple[Array, Array],
) -> None:
    """Fill `logs` with the rows' log-likelihoods and, unless `weights` is empty, add to `counts`.

    `tables` holds the emissions, the transitions and their transposes. The last row of the
    emissions is all ones, for missing cells. `literals` is (rows, columns). `counts` holds the
    counts of the literals and the gradient in the transitions. `work` is scratch space of the shape
    (2, nodes + 1, rows of a block, states).
    """
    (emissions, transitions, transposes), (emitted, pairs) = tables, counts
    beliefs, messages, block = work[0], work[1], work.shape[2]
    width, each = work.shape[3] // FLOAT32_WIDTH, np.arange(block).astype(np.int32)
    spare, cells = messages[-1], np.empty((literals.shape[1], block), np.int32)
    for start in range(0, len(literals), block):
        n_rows = min(block, len(literals) - start)
        found, scales = logs[start : start + n_rows], np.ones(n_rows)
        found[:] = 0.0
        for row in range(n_rows):
            for column in range(len(cells)):
                cells[column, row] = literals[start + row, column]
        # The upward pass starts every belief at 1, and goes from the columns to the root.
        for place in range(beliefs.size // FLOAT32_WIDTH):
            store(beliefs, place, load(emissions, (len(emissions) - 1) * width + place % width))
        for column in range(len(cells)):
            _absorb(beliefs[emitters[column]], emissions, cells[column], scales, found)
        for node in range(len(parents) - 1, -1, -1):
            _product(beliefs[node], transposes[node], messages[node], n_rows, n_states, False)
            if node:
                _absorb(beliefs[parents[node]], messages[node], each, scales, found)
        for row in range(n_rows):
            found[row] += math.log(scales[row] * messages[0, row, 0])
        if not len(weights):
            continue
        # The downward pass turns each belief into the node's posterior times the row's weight.
        beliefs[-1] = 0.0
        beliefs[-1, :n_rows, 0] = weights[start : start + n_rows]
        floor = like(work, FLOOR)
        for node in range(len(parents)):
            above, context, belief = beliefs[parents[node]], messages[node], beliefs[node]
            for place in range(n_rows * width):
                store(context, place, load(above, place) / (load(context, place) + floor))
            _product(context.T, belief, pairs[node], n_states, n_rows, True)
            _product(context, transitions[node], spare, n_rows, n_states, False)
            for place in range(n_rows * width):
                store(belief, place, load(belief, place) * load(spare, place))
        for column in range(len(cells)):
            belief = beliefs[emitters[column]]
            for row in range(n_rows):
                at = cells[column, row] * width
                for part in range(width):
                    lanes = load(emitted, at + part) + load(belief, row * width + part)
                    store(emitted, at + part, lanes)
