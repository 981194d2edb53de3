"""Probabilities, posteriors and draws for rows that are too improbable for plain floats.

Each part has its own circuit, which divides its values by their largest from time to time, as the
scaled forward-backward algorithm does. The parts are then combined in logs. A row is flagged if
some values spanned so wide a range that the small ones might have underflowed. The caller must
compute such rows in another way.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers
from mlrpoly.base.logarithms import TINY, log_sum_exp, pick, quiet_log, scaled_exp
from mlrpoly.circuits.blueprint import WeightedCircuit
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.circuits.runner import TABLE_CELLS, Runner
from mlrpoly.circuits.sampling import uniform

# The choice of a part takes this salt, which no step of a sampler has.
_PART_SALT = np.uint64(1)


class RescaledParts:
    """Runs the circuits of `Blueprint.rescaled`. Its logs are in units of exp(`log_unit`)."""

    def __init__(
        self, parts: list[WeightedCircuit], offsets: Integers, log_unit: float, runner: type[Runner]
    ) -> None:
        self._forward = [runner(p.circuit, offsets, TABLE_CELLS // len(parts)) for p in parts]
        self._log_shares = [part.log_totals[0] - log_unit for part in parts]

    @cached_property
    def _backward(self) -> list[Runner]:
        return [
            type(own)(differentiated(own.circuit, with_outputs=True), own.offsets)
            for own in self._forward
        ]

    def _read(self, part: int, outputs: Floats) -> tuple[Floats, Array]:
        """Return a part's logs and flags, from its root, its scales and the flags after them."""
        count = (len(self._forward[part].circuit.outputs) + 1) // 2
        logs = quiet_log(outputs[:, :count]).sum(axis=1) + self._log_shares[part]
        return logs, np.asarray((outputs[:, count:] > 0).any(axis=1))

    def _part_logs(self, codes: Codes) -> tuple[Floats, Array]:
        """Return the (rows, parts) logs of each part's part, and which rows are flagged."""
        logs, flagged = np.empty((len(codes), len(self._forward))), np.zeros(len(codes), bool)
        for part, runner in enumerate(self._forward):
            logs[:, part], flags = self._read(part, runner.outputs(codes, slice(None)))
            flagged |= flags
        return logs, flagged

    def draws(self, codes: Codes, keys: Array) -> tuple[Codes, Array]:
        """Complete each row from a part that is drawn by its share.

        Also return the flagged rows.
        """
        logs, flagged = self._part_logs(codes)
        chosen = pick(scaled_exp(logs)[0], uniform(keys, _PART_SALT))
        result = np.empty(codes.shape, np.int32)
        for part in np.unique(chosen).tolist():
            rows = np.flatnonzero(chosen == part)
            drawn = np.empty((len(rows), codes.shape[1]), np.int32, order="F")
            self._forward[part].sampler.draws(codes[rows], keys[rows], drawn)
            result[rows] = drawn
        return result, flagged

    def log_sums(self, codes: Codes) -> tuple[Floats, Array]:
        """Return the log of each row's sum over the total, and which rows are flagged."""
        logs, flagged = self._part_logs(codes)
        totals = log_sum_exp(logs)
        # No scale is above 1, so whatever was lost is negligible beside a sum that is not tiny.
        return totals, flagged & (totals <= np.log(TINY))

    def conditionals(self, codes: Codes, literals: Integers, ends: Integers, out: Floats) -> Array:
        """Fill `out` as `Runner.shares` does, and return which rows are flagged.

        A part's weight for a variable is its probability of the row's other cells. That is the
        row's own probability, over the posterior of the row's state.
        """
        flagged = np.zeros(len(codes), bool)
        offsets = self._forward[0].offsets
        cells = codes[:, offsets.searchsorted(literals[ends[:-1]])] if self._forward[1:] else codes
        total = np.full((len(codes), len(ends) - 1 if self._forward[1:] else 0), -np.inf)
        for part, runner in enumerate(self._backward):
            own = np.empty_like(out) if part else out
            logs, flags = self._read(part, runner.shares(codes, literals, ends, own)[1])
            flagged |= flags | (logs == -np.inf)
            if len(self._forward) == 1:
                break
            own[flagged], logs[flagged] = 1, 0
            shown = np.take_along_axis(own, ends[:-1] + np.maximum(cells, 0), axis=1)
            weights = logs[:, None] - np.log(np.where(cells == MISSING, 1, shown))
            before, total = total, np.logaddexp(total, weights)
            if part:
                out *= np.exp(before - total).repeat(np.diff(ends), axis=1)
                out += own * np.exp(weights - total).repeat(np.diff(ends), axis=1)
        return flagged
