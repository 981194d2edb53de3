"""The mean square of flat terms, computed in floats without multiplying them out.

It is a quadratic form in the Gram matrix of the terms. The inner product of two terms is the
product, over the variables, of the inner products of their factors. Each factor is scaled to unit
norm and the norms are kept as logs, so that nothing overflows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.numbers.coefficients import is_negative, log_abs
from mlrpoly.algebra.semirings import Weights
from mlrpoly.base.arrays import Floats, blocks


class MeanSquare:
    """The mean of p² over all assignments, from the cosines between terms."""

    def __init__(self, terms: FlatSum[Any]) -> None:
        items = list(terms.items())
        self.logs = np.array([log_abs(value) for _, value in items])
        self.signs = np.array([1 - 2 * is_negative(v) for _, v in items])
        holders: dict[int, list[tuple[int, Weights]]] = {}
        for row, (key, _) in enumerate(items):
            for position, weights in terms.factors(key):
                holders.setdefault(position, []).append((row, weights))
        self.columns = []  # per variable: the terms that hold it, and their factors at unit norm
        for pairs in holders.values():
            rows = np.array([row for row, _ in pairs])
            units, log_norms = _unit_rows([weights for _, weights in pairs])
            self.logs[rows] += log_norms
            self.columns.append((rows, units))
        self.log_scale = float(self.logs.max(initial=-math.inf))
        self.rounding = 2.0**-50 * (terms.degree() + 4 + np.abs(self.logs).max(initial=0))

    def mean(self, log_unit: float) -> tuple[float, float]:
        """Return the mean square in units of exp(log_unit)², and a bound on its rounding error."""
        norms = self.signs * np.exp(self.logs - log_unit)
        total = magnitude = 0.0
        for part in blocks(len(norms), len(norms), cells=2**20):
            cosines = np.ones((part.stop - part.start, len(norms)))
            for rows, units in self.columns:
                inside = (rows >= part.start) & (rows < part.stop)
                mine, means = rows[inside] - part.start, units.mean(axis=1)
                # A term without the variable has the constant 1 for its factor.
                lines = np.repeat(means[inside, None], len(norms), axis=1)
                lines[:, rows] = units[inside] @ units.T / units.shape[1]
                lines *= cosines[mine]
                cosines[:, rows] *= means
                cosines[mine] = lines
            total += float(norms[part] @ cosines @ norms)
            magnitude += float(np.abs(norms[part]) @ np.abs(cosines) @ np.abs(norms))
        return total, magnitude * self.rounding


def _unit_rows(forms: list[Weights]) -> tuple[Floats, Floats]:
    """Linear forms scaled to mean square 1, and the logs of the scales."""
    logs = np.array([[log_abs(weight) for weight in form] for form in forms])
    signs = np.array([[1 - 2 * is_negative(weight) for weight in form] for form in forms])
    peaks = logs.max(axis=1)
    units = signs * np.exp(logs - peaks[:, None])
    norms = np.sqrt((units**2).mean(axis=1))
    return units / norms[:, None], peaks + np.log(norms)
