"""Sums and draws on arrays of logarithms."""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers

TINY = 1e-280
"""A sum above this has lost nothing that matters to underflow in its terms."""


def scaled_exp(logs: Floats) -> tuple[Floats, Floats]:
    """`exp(logs)` in units of each row's largest, and the log of that unit. Overwrites `logs`."""
    peaks = logs.max(axis=1, initial=-np.inf)
    logs -= np.where(peaks > -np.inf, peaks, 0)[:, None]
    return np.exp(logs, out=logs), peaks


def log_sum_exp(logs: Floats) -> Floats:
    """Along each row. Overwrites `logs`; several times faster than SciPy's on small blocks."""
    scaled, peaks = scaled_exp(logs)
    return peaks + quiet_log(scaled.sum(axis=1))


def quiet_log(values: Array) -> Floats:
    """The logarithm, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        logs: Floats = np.log(values)
    return logs


def pick(weights: Floats, draws: Floats) -> Integers:
    """For each row, the column on which a draw from [0, 1) falls; never one of weight 0."""
    cumulative = weights.cumsum(axis=1)
    columns: Integers = (cumulative[:, :-1] <= (draws * cumulative[:, -1])[:, None]).sum(axis=1)
    return columns
