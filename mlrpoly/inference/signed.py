"""The scorer for distributions with negative coefficients or weights.

The positive and the negative terms are scored apart, in logs, and then subtracted. Rows in which
the subtraction loses too many digits are recomputed in exact arithmetic.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Codes, Floats, blocks
from mlrpoly.base.logarithms import pick, scaled_exp
from mlrpoly.base.numbers.coefficients import divide, log_abs
from mlrpoly.circuits.scorer import BLOCK_CELLS, CANCELLATION, LeaveOneOut, Scorer, TermScorer
from mlrpoly.inference.evidence import exact_weights


class Difference(Scorer):
    """The positive terms less the negative ones, recomputed exactly wherever they nearly cancel.

    So a probability is never negative or NaN, and one that is exactly 0 comes out as 0.
    """

    def __init__(self, terms: Form, parts: list[tuple[int, TermScorer]]) -> None:
        """Take exact terms, and the scorers of their nonnegative parts, each after its sign."""
        super().__init__(terms.scope.numbering.offsets)
        self.terms, self.parts = terms, parts

    def steps(self) -> int:
        return sum(part.steps() for _, part in self.parts)

    def log_sums(self, codes: Codes) -> Floats:
        """Subtract the two sides, and recompute exactly each distinct row where they cancel."""
        sides = np.full((2, len(codes)), -np.inf)
        for sign, part in self.parts:
            side = sides[int(sign < 0)]
            np.logaddexp(side, part.log_sums(codes), out=side)
        scaled, logs = scaled_exp(sides.T)
        rest = scaled[:, 0] - scaled[:, 1]
        # A log carries a rounding error in proportion to its size.
        sure = rest > CANCELLATION * (1 + (np.abs(logs) + self.log_sizes.sum()) / 10)
        logs[sure] += np.log(rest[sure])
        cancels = ~sure & (logs > -np.inf)
        if cancels.any():
            distinct, inverse = np.unique(codes[cancels], axis=0, return_inverse=True)
            redone = [
                self.log_weighted({p: {code: 1} for p, code in enumerate(row) if code != MISSING})
                for row in distinct.tolist()
            ]
            logs[cancels] = np.array(redone)[inverse.ravel()]
        return logs

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        # Below 0 only within the tolerance that `normalize` was given.
        return log_abs(max(0, self.terms.total(exact_weights(weights))))

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        """Add up the signed parts, with floors that are raised to cover their cancellation."""
        signed = []
        for sign, part in self.parts:
            values, log_unit, floor = part.leave_one_out(codes)
            floor = floor + 100 * CANCELLATION * values.max(axis=1, initial=0)
            signed.append(LeaveOneOut(sign * values, log_unit, floor))
        return LeaveOneOut.sum(signed)

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        """Do as `Engine.responsibilities`, in exact numbers."""
        parts = [term.total(exact_weights(weights)) for term in self.terms.split()]
        whole = sum(parts)
        return np.array([float(min(max(divide(part, whole), -1e308), 1e308)) for part in parts])

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        rows = rng.integers(self.sizes, size=(count, len(self.sizes)))
        for number, (_, part) in enumerate(self.parts):
            own = rows[number :: len(self.parts) + 1]
            own[:] = part.probes(len(own), rng)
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
