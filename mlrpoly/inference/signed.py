"""The scorer for distributions with negative coefficients or weights.

The positive and the negative terms are scored apart, in logs, and then subtracted. Rows in which
the subtraction loses too many digits are recomputed in exact arithmetic.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import divide, log_abs
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Codes, Floats, blocks
from mlrpoly.base.logarithms import TINY, pick, scaled_exp
from mlrpoly.errors import ArgumentError
from mlrpoly.inference.evidence import exact_weights
from mlrpoly.inference.scorer import BLOCK_CELLS, CANCELLATION, LeaveOneOut, Scorer


class TwoSided(Protocol):
    """Scores terms whose sign depends on the row, as one nonnegative side less another."""

    def log_sides(self, codes: Codes) -> Floats:
        """Return the logs of the positive and the negative side, with shape (2, rows)."""

    def leave_one_out(self, codes: Codes) -> list[tuple[int, LeaveOneOut]]:
        """Return the leave-one-out sums of both sides, each with its sign, 1 or -1."""


class Difference(Scorer):
    """The positive terms less the negative ones, recomputed exactly wherever they nearly cancel.

    So a probability is never negative or NaN, and one that is exactly 0 comes out as 0.
    """

    def __init__(self, terms: Form, parts: dict[int, Scorer], mixed: TwoSided | None) -> None:
        """Take exact terms, and the scorers of the parts that `split_signs` makes of them.

        `parts` maps 1 and -1 to the scorers of the terms with a fixed sign. `mixed` scores the
        rest.
        """
        super().__init__(terms)
        self.parts, self.mixed = parts, mixed

    def log_sums(self, codes: Codes) -> Floats:
        """Subtract the two sides, and recompute exactly each distinct row that is in doubt."""
        sides = self.mixed.log_sides(codes) if self.mixed else np.full((2, len(codes)), -np.inf)
        for sign, part in self.parts.items():
            side = sides[int(sign < 0)]
            np.logaddexp(side, part.log_sums(codes), out=side)
        scaled, logs = scaled_exp(sides.T)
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

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        parts = [(sign, part.leave_one_out(codes)) for sign, part in self.parts.items()]
        return _combined(parts + (self.mixed.leave_one_out(codes) if self.mixed else []))

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        parts = [term.total(exact_weights(weights)) for term in self.terms.split()]
        whole = sum(parts)
        return np.array([float(min(max(divide(part, whole), -1e308), 1e308)) for part in parts])

    def term_logs(self, codes: Codes) -> Floats:
        return self.profiles()

    def profiles(self) -> Floats:
        raise ArgumentError(
            "The terms have minus signs, so they are no classes. Rewrite the distribution with "
            "nonnegative_expansion, and normalize the result."
        )

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        rows = rng.integers(self.sizes, size=(count, len(self.sizes)))
        for number, part in enumerate(self.parts.values()):
            rows[number::3] = part.probes(len(rows[number::3]), rng)
        return rows

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Draw the variables in turn, since a negative term is no distribution to draw from."""
        result, used = codes.copy(), set(self.terms.used())
        for position, size in enumerate(self.sizes.tolist()):
            gaps = np.flatnonzero(result[:, position] == MISSING)
            if position not in used:
                result[gaps, position] = rng.integers(size, size=len(gaps))
                continue
            literals = self.literals_of([position])
            for part in blocks(len(gaps), len(self.owners), BLOCK_CELLS):
                weights = np.empty((part.stop - part.start, size))
                self.conditionals(result[gaps[part]], literals, weights)
                result[gaps[part], position] = pick(weights, rng.random(len(weights)))
        return result


def _combined(parts: list[tuple[int, LeaveOneOut]]) -> LeaveOneOut:
    """Add up signed leave-one-out sums, and raise the floor to cover their cancellation."""
    scales, log_unit = scaled_exp(np.stack([found.log_unit for _, found in parts], axis=1))
    values, floor = np.zeros_like(parts[0][1].values), np.zeros(len(log_unit))
    for (sign, found), scale in zip(parts, scales.T, strict=True):
        values += sign * scale[:, None] * found.values
        floor += scale * (found.floor + 100 * CANCELLATION * found.values.max(axis=1, initial=0))
    return LeaveOneOut(values, log_unit, np.maximum(floor, TINY))
