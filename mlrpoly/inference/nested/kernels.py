"""The Numba kernel that scores complete rows by looking up one cell of each table."""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.base.jit import kernel
from mlrpoly.base.lanes import load

_LOOKUP_ROWS = 512  # rows at a time, so that their cells and sums stay in the first cache


@kernel
def look_up(
    positions: Integers, strides: Integers, firsts: Integers, logs: Floats, columns: Integers
) -> Floats:
    """Return the sum of each row's cells in a `Lookup`. `columns` is (variables, rows)."""
    found, cells = np.zeros(columns.shape[1]), np.empty(_LOOKUP_ROWS, np.int32)
    for start in range(0, len(found), _LOOKUP_ROWS):
        sums = found[start : start + _LOOKUP_ROWS]
        for table in range(len(firsts)):
            cells[:] = 0
            for axis in range(len(strides)):
                stride = strides[axis, table]
                if stride:
                    codes = columns[positions[axis, table], start:]
                    for row in range(len(sums)):
                        cells[row] += stride * codes[row]
            for row in range(len(sums)):
                sums[row] += load(logs, firsts[table] + cells[row])
    return found
