"""The scorer for distributions with negative coefficients or weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlrpoly.algebra.coefficients import Coefficient, add_all, is_negative, log_abs
from mlrpoly.algebra.factored import Products
from mlrpoly.algebra.terms import AnyTerms, Likelihood
from mlrpoly.arrays import MISSING, Array, Codes, Floats, blocks
from mlrpoly.inference.evidence import exact_weights
from mlrpoly.inference.scorer import (
    CANCELLATION,
    TINY,
    Mixture,
    Neighbours,
    Scorer,
    log_sum_exp,
    shares,
)


class Difference(Scorer):
    """The positive terms less the negative ones, recomputed exactly wherever they nearly cancel.

    So a probability is never negative or NaN, and one that is exactly 0 comes out as 0.
    """

    def __init__(self, terms: AnyTerms, compile_mixture: Callable[[AnyTerms], Mixture]) -> None:
        super().__init__(terms.exact())
        groups: dict[int, dict[Any, Coefficient]] = {1: {}, -1: {}, 0: {}}
        for key, value in self.terms.coefficients.items():
            if isinstance(terms, Products) and any(min(weights) < 0 for _, weights in key):
                groups[0][key] = value
            else:
                groups[1 if value > 0 else -1][key] = abs(value)
        self.mixed = _MixedSigns(Products(terms.scope, groups[0])) if groups[0] else None
        self.parts = {
            sign: compile_mixture(type(terms)(terms.scope, groups[sign]))
            for sign in (1, -1)
            if groups[sign]
        }

    def log_sums(self, codes: Codes) -> Floats:
        sides = self.mixed.log_sides(codes) if self.mixed else np.full((2, len(codes)), -np.inf)
        for sign, part in self.parts.items():
            side = sides[int(sign < 0)]
            np.logaddexp(side, part.log_sums(codes), out=side)
        scaled, logs = shares(sides.T)
        rest = scaled[:, 0] - scaled[:, 1]
        # A log carries a rounding error in proportion to its size.
        sure = rest > CANCELLATION * (1 + (np.abs(logs) + self.log_sizes.sum()) / 10)
        logs[sure] += np.log(rest[sure])
        doubtful = ~sure & (logs > -np.inf)
        if doubtful.any():
            distinct, inverse = np.unique(codes[doubtful], axis=0, return_inverse=True)
            redone = [
                self.log_weighted({p: {code: 1} for p, code in enumerate(row) if code != MISSING})
                for row in distinct.tolist()
            ]
            logs[doubtful] = np.array(redone)[inverse.ravel()]
        return logs

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        # Below 0 only within the tolerance that `normalize` was given.
        return log_abs(max(0, self.terms.total(exact_weights(weights))))

    def neighbours(self, codes: Codes) -> Neighbours:
        parts = [(sign, part.neighbours(codes)) for sign, part in self.parts.items()]
        return _combined(parts + (self.mixed.neighbours(codes) if self.mixed else []))


def _combined(parts: list[tuple[int, Neighbours]]) -> Neighbours:
    scales, log_unit = shares(np.stack([found.log_unit for _, found in parts], axis=1))
    values, floor = np.zeros_like(parts[0][1].values), np.zeros(len(log_unit))
    for (sign, found), scale in zip(parts, scales.T, strict=True):
        values += sign * scale[:, None] * found.values
        floor += scale * (found.floor + 100 * CANCELLATION * found.values.max(axis=1, initial=0))
    return Neighbours(values, log_unit, np.maximum(floor, TINY))


class _MixedSigns:
    """Factored terms with negative weights, whose sign therefore depends on the row."""

    def __init__(self, terms: Products) -> None:
        self.scope = terms.scope
        self.log_values, self.negative = _logs_and_signs(list(terms.coefficients.values()))
        factors = [dict(key) for key in terms.coefficients]
        # Per variable, (states + 1, terms). The last row, which MISSING indexes, is the exact sum.
        self.tables = []
        for position, size in enumerate(terms.scope.sizes):
            forms = [held.get(position, (1,) * size) for held in factors]
            logs, negative = _logs_and_signs([w for f in forms for w in (*f, add_all(f))])
            self.tables.append((logs.reshape(-1, size + 1).T, negative.reshape(-1, size + 1).T))

    def log_sides(self, codes: Codes) -> Floats:
        """(2, rows): the logs of the positive terms' sum, and of the negative terms'."""
        sides = np.empty((2, len(codes)))
        for rows in blocks(len(codes), len(self.log_values)):
            logs = np.tile(self.log_values, (rows.stop - rows.start, 1))
            negative = np.tile(self.negative, (rows.stop - rows.start, 1))
            for (log_table, sign_table), column in zip(self.tables, codes[rows].T, strict=True):
                logs += log_table[column]
                negative ^= sign_table[column]
            sides[:, rows] = _log_sides(logs, negative)
        return sides

    def neighbours(self, codes: Codes) -> list[tuple[int, Neighbours]]:
        """The positive and the negative part, from the products before and after each variable."""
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
            (sign, Neighbours(*shares(side), np.full(len(codes), TINY)))
            for sign, side in zip((1, -1), sides, strict=True)
        ]


def _log_sides(logs: Floats, negative: Array) -> list[Floats]:
    return [log_sum_exp(np.where(other, -np.inf, logs)) for other in (negative, ~negative)]


def _logs_and_signs(values: list[Coefficient]) -> tuple[Floats, Array]:
    return np.array([log_abs(v) for v in values]), np.array([is_negative(v) for v in values])
