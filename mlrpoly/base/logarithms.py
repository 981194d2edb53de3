"""Sums and draws on arrays of logarithms."""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers

TINY = 1e-280
"""A sum above this has lost nothing that matters to underflow in its terms."""


def scaled_exp(logs: Floats) -> tuple[Floats, Floats]:
    """Exponentiate (rows, columns) logs without underflow, overwriting them.

    It returns `exp(logs)` divided by each row's largest value, and the (rows,) logs of those
    largest values. A row that is all -inf gives zeros and -inf.
    """
    peaks = logs.max(axis=1, initial=-np.inf)
    logs -= np.where(peaks > -np.inf, peaks, 0)[:, None]
    return np.exp(logs, out=logs), peaks


def log_sum_exp(logs: Floats) -> Floats:
    """Return the log of the sum of `exp(logs)` in each row, overwriting `logs`.

    On small blocks this is several times faster than SciPy's function.
    """
    scaled, peaks = scaled_exp(logs)
    return peaks + quiet_log(scaled.sum(axis=1))


def quiet_log(values: Array) -> Floats:
    """Return the logarithm, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        logs: Floats = np.log(values)
    return logs


def pick(weights: Floats, draws: Floats, rows: Integers | None = None) -> Integers:
    """Choose a column for each draw, in proportion to a row of the (rows, columns) weights.

    The draws are uniform numbers from [0, 1). `rows` gives the row of each, and by default there is
    one draw for each row. A column of weight 0 is never chosen.
    """
    width, cumulative = weights.shape[1], weights.cumsum(axis=1).ravel()
    firsts = width * (np.arange(len(weights)) if rows is None else rows.astype(np.intp, copy=False))
    targets, found = draws * cumulative.take(firsts + (width - 1)), firsts.copy()
    while width > 1:  # a binary search for all the draws at once
        half = width // 2
        found += half * (cumulative[half - 1 :].take(found) <= targets)
        width -= half
    return np.asarray(found - firsts)
