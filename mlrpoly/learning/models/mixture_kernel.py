"""The Numba kernel for the E-step of a latent class model.

It computes in float32 with SIMD vectors, each of which holds `FLOAT32_WIDTH` terms. `load` and
`store` count their positions in whole vectors. `MixtureRows` prepares the arrays, and has the same
computation in NumPy.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mlrpoly.base.arrays import FLOAT32_WIDTH, Array, Floats
from mlrpoly.base.jit import kernel
from mlrpoly.base.lanes import highest, like, load, maximum, store, total
from mlrpoly.learning.models.mixture import NEGLIGIBLE_LOG


@kernel
def _exp(work: Array, gaps: Any) -> Any:
    """Return exp(gaps), for gaps from NEGLIGIBLE_LOG to 0, to within 4e-6.

    It raises the Taylor series of exp(gaps / 32) to the 32nd power. `work` gives only the type.
    """
    x, value = gaps * like(work, 1 / 32), like(work, 1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        value = value * x + like(work, coefficient)
    for _ in range(5):
        value = value * value
    return value


@kernel
def expect(
    table: Array, cells: Array, weights: Array, work: Array, logs: Floats, sums: Array
) -> None:
    """Fill `logs` with the rows' log-likelihoods, and add their responsibilities to `sums`.

    `table` holds log-probabilities. It and `sums` are (patterns + 1, terms), with the masses in the
    last row. `cells` is (rows, groups), and holds the pattern that each row shows in each group of
    columns. `work` is (1, terms) of scratch space. If `weights` is empty, `sums` is left alone.
    """
    width, n_groups = table.shape[1] // FLOAT32_WIDTH, cells.shape[1]
    masses, whole = (len(table) - 1) * width, n_groups // 4 * 4
    alive, least = np.empty(width, np.intp), like(work, NEGLIGIBLE_LOG)
    floor = _exp(work, least)
    for row in range(len(cells)):
        for part in range(width):
            store(work, part, load(table, masses + part))
        for group in range(0, whole, 4):  # Four groups at a time save three stores in four.
            a, b = cells[row, group] * width, cells[row, group + 1] * width
            c, d = cells[row, group + 2] * width, cells[row, group + 3] * width
            for part in range(width):
                first = load(table, a + part) + load(table, b + part)
                second = load(table, c + part) + load(table, d + part)
                store(work, part, load(work, part) + (first + second))
        for group in range(whole, n_groups):
            a = cells[row, group] * width
            for part in range(width):
                store(work, part, load(work, part) + load(table, a + part))
        peaks = load(work, 0)
        for part in range(1, width):
            peaks = maximum(peaks, load(work, part))
        peak, count, shares = highest(peaks), 0, like(work, 0.0)
        # List the vectors that hold a term within NEGLIGIBLE_LOG of the best. Counting avoids a
        # branch.
        for part in range(width):
            alive[np.uintp(count)] = part
            count += highest(load(work, part)) > peak + NEGLIGIBLE_LOG
        for place in range(count):
            gaps = maximum(load(work, alive[place]) - like(work, peak), least)
            share = maximum(_exp(work, gaps) - floor, like(work, 0.0))
            store(work, alive[place], share)
            shares = shares + share
        logs[row] = peak + math.log(total(shares))
        if not len(weights):
            continue
        scale = like(work, weights[row] / total(shares))
        for place in range(count):
            part = alive[place]
            share = load(work, part) * scale
            store(sums, masses + part, load(sums, masses + part) + share)
            for group in range(n_groups):
                a = cells[row, group] * width + part
                store(sums, a, load(sums, a) + share)
