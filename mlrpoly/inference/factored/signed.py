"""Scores factored terms that have weights of both signs, for `signed.Difference`.

Each number is kept as the log of its size and a sign. For each row, the positive terms and the
negative terms are summed apart, so nothing cancels here.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.numbers.coefficients import Coefficient, add_all, is_negative, log_abs
from mlrpoly.base.arrays import Array, Codes, Floats, blocks
from mlrpoly.base.logarithms import TINY, log_sum_exp, scaled_exp
from mlrpoly.inference.scorer import LeaveOneOut


class MixedSigns:
    """Factored terms with negative weights, whose sign therefore depends on the row."""

    def __init__(self, terms: Products) -> None:
        self.scope = terms.scope
        self.log_values, self.negative = _logs_and_signs(terms.values.tolist())
        factors = [dict(key) for key, _ in terms.items()]
        # Per variable, (states + 1, terms). The last row, which MISSING indexes, is the exact sum.
        self.tables = []
        for position, size in enumerate(terms.scope.sizes):
            forms = [held.get(position, (1,) * size) for held in factors]
            logs, negative = _logs_and_signs([w for f in forms for w in (*f, add_all(f))])
            self.tables.append((logs.reshape(-1, size + 1).T, negative.reshape(-1, size + 1).T))

    def log_sides(self, codes: Codes) -> Floats:
        """Return the (2, rows) logs of the positive terms' sum and of the negative terms' sum."""
        sides = np.empty((2, len(codes)))
        for rows in blocks(len(codes), len(self.log_values)):
            logs = np.tile(self.log_values, (rows.stop - rows.start, 1))
            negative = np.tile(self.negative, (rows.stop - rows.start, 1))
            for (log_table, sign_table), column in zip(self.tables, codes[rows].T, strict=True):
                logs += log_table[column]
                negative ^= sign_table[column]
            sides[:, rows] = _log_sides(logs, negative)
        return sides

    def leave_one_out(self, codes: Codes) -> list[tuple[int, LeaveOneOut]]:
        """Return the leave-one-out sums of the positive and the negative side, with their signs.

        A variable is left out by adding the logs of the factors before it to those after it.
        """
        sides = np.empty((2, len(codes), self.scope.offsets[-1]))
        for rows in blocks(len(codes), len(self.log_values) * len(self.tables), cells=2**20):
            pairs = list(zip(self.tables, codes[rows].T, strict=True))
            logs = np.stack([table[column] for (table, _), column in pairs])
            signs = np.stack([table[column] for (_, table), column in pairs])
            others = np.broadcast_to(self.log_values, logs.shape).copy()  # (variables, rows, terms)
            others[1:] += logs[:-1].cumsum(axis=0)
            others[:-1] += logs[:0:-1].cumsum(axis=0)[::-1]
            signs ^= np.logical_xor.reduce(signs) ^ self.negative
            for literal in range(sides.shape[2]):
                position, code = self.scope.locate(literal)
                log_table, sign_table = self.tables[position]
                term_logs = others[position] + log_table[code]
                negative = signs[position] ^ sign_table[code]
                sides[:, rows, literal] = _log_sides(term_logs, negative)
        return [
            (sign, LeaveOneOut(*scaled_exp(side), np.full(len(codes), TINY)))
            for sign, side in zip((1, -1), sides, strict=True)
        ]


def _log_sides(logs: Floats, negative: Array) -> list[Floats]:
    return [log_sum_exp(np.where(other, -np.inf, logs)) for other in (negative, ~negative)]


def _logs_and_signs(values: list[Coefficient]) -> tuple[Floats, Array]:
    return np.array([log_abs(v) for v in values]), np.array([is_negative(v) for v in values])
