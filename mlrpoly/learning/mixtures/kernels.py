"""The Numba kernel of the E-step. Its inner loops run over terms, and vectorise."""

from __future__ import annotations

import math

import numpy as np

from mlrpoly.arrays import Array, Floats
from mlrpoly.inference.jit import kernel
from mlrpoly.learning.mixtures.model import FAINT

_DENSE_SHARE = 6  # where one term in this many has a share, whole rows add faster than cells


@kernel
def _add_logs(table: Array, cells: Array, logs: Array) -> None:
    """Four rows of the table at a time, which saves three stores in four."""
    masses = table[-1]
    for term in range(len(logs)):
        logs[term] = masses[term]
    whole = len(cells) // 4 * 4
    for group in range(0, whole, 4):
        first, second = table[cells[group]], table[cells[group + 1]]
        third, fourth = table[cells[group + 2]], table[cells[group + 3]]
        for term in range(len(logs)):
            logs[term] += (first[term] + second[term]) + (third[term] + fourth[term])
    for group in range(whole, len(cells)):
        first = table[cells[group]]
        for term in range(len(logs)):
            logs[term] += first[term]


@kernel
def _all_responsibilities(logs: Array, peak: np.float32, responsibilities: Floats) -> float:
    """exp(log - peak) as a series that vectorises, to the accuracy of float32; and the sum."""
    for term in range(len(logs)):
        gap = np.float64(logs[term] - peak)
        x = max(gap, FAINT) / 64
        value = 1 + x * (
            1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720)))))
        )
        for _ in range(6):
            value *= value
        responsibilities[term] = value if gap >= FAINT else 0.0
    first = second = 0.0
    for pair in range(len(logs) // 2):
        first += responsibilities[2 * pair]
        second += responsibilities[2 * pair + 1]
    return float(first + second + len(logs) % 2 * responsibilities[-1])


@kernel
def expect(table: Array, cells: Array, weights: Floats, logs: Floats, sums: Floats) -> None:
    """Fill `logs` and, unless `weights` is empty, add each row's responsibilities to `sums`."""
    n_terms, n_groups = table.shape[1], cells.shape[1]
    term_logs = np.empty(n_terms, np.float32)
    bits = term_logs.view(np.uint32)
    chosen, responsibilities = np.empty(n_terms, np.uint32), np.empty(n_terms)
    for row in range(len(cells)):
        _add_logs(table, cells[row], term_logs)
        # Every log is below 0, so the largest has the smallest bits; and integer minima vectorise.
        least = bits[0]
        for term in range(n_terms):
            least = min(least, bits[term])
        peak = np.uint32(least).view(np.float32)
        floor, count = peak + np.float32(FAINT), 0
        for term in range(n_terms):
            count += term_logs[term] >= floor
        dense = count * _DENSE_SHARE > n_terms
        if dense:
            total = _all_responsibilities(term_logs, peak, responsibilities)
        else:
            total, count = 0.0, 0
            for term in range(n_terms):
                chosen[np.uintp(count)] = term
                count += term_logs[term] >= floor
            for place in range(count):
                responsibilities[place] = math.exp(term_logs[chosen[place]] - peak)
                total += responsibilities[place]
        logs[row] = peak + math.log(total)
        if not len(weights):
            continue
        scale = weights[row] / total
        for group in range(n_groups + 1):
            target = sums[cells[row, group] if group < n_groups else -1]
            if dense:
                for term in range(n_terms):
                    target[term] += responsibilities[term] * scale
            else:
                for place in range(count):
                    target[chosen[place]] += responsibilities[place] * scale
