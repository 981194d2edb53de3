"""The mean square of flat terms, computed in floats without multiplying them out.

It is a quadratic form in the Gram matrix of the terms. The inner product of two terms is the
product, over the variables, of the inner products of their factors. Each factor is scaled to unit
norm and the norms are kept as logs, so that nothing overflows.
"""

from __future__ import annotations

import math
from itertools import chain

import numpy as np

from mlrpoly.algebra.flat.terms import Flat
from mlrpoly.algebra.numbers.number_array import NumberArray
from mlrpoly.algebra.numbers.vectors import logs_of, run_starts, vector
from mlrpoly.algebra.semirings import Weights
from mlrpoly.base.arrays import Floats, blocks


class MeanSquare:
    """The mean of p² over all assignments, from the cosines between terms."""

    def __init__(self, terms: Flat) -> None:
        factors, indices = terms.factor_table()
        owners, positions = terms.arrays.terms(), terms.arrays.positions_in(terms.scope)
        self.logs = logs_of(terms.values.vector())
        self.signs = 1 - 2 * terms.values.is_negative()
        self.columns = []  # per variable: the terms that hold it, and their factors at unit norm
        order = positions.argsort(kind="stable")
        for entries in np.split(order, run_starts(positions[order]))[1:]:
            own, places = np.unique(indices[entries], return_inverse=True)
            units, log_norms = _unit_rows([factors[index][1] for index in own.tolist()])
            self.logs[owners[entries]] += log_norms[places]
            self.columns.append((owners[entries], units[places]))
        self.log_scale = float(self.logs.max(initial=-math.inf))
        self.rounding = 2.0**-50 * (terms.degree() + 4 + np.abs(self.logs).max(initial=0))

    def norm_bounds(self, log_unit: float) -> tuple[float, float]:
        """Return bounds on the root of the mean square, in units of exp(log_unit), in linear time.

        It is at least the size of the mean, and at most the sum of the terms' norms.
        """
        norms = np.exp(self.logs - log_unit)
        means, total = self.signs * norms, float(norms.sum())
        for rows, units in self.columns:
            means[rows] *= units.mean(axis=1)
        error = total * self.rounding
        return max(0.0, abs(math.fsum(means)) - error), total + error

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
    weights, shape = vector(list(chain.from_iterable(forms))), (len(forms), -1)
    logs = logs_of(weights).reshape(shape)
    signs = 1 - 2 * NumberArray.of(weights).is_negative().reshape(shape)
    peaks = logs.max(axis=1)
    units = signs * np.exp(logs - peaks[:, None])
    norms = np.sqrt((units**2).mean(axis=1))
    return units / norms[:, None], peaks + np.log(norms)
