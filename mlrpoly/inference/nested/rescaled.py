"""Probabilities, posteriors and draws for rows that are too improbable for plain floats.

Each term gets its own circuit, which divides its messages by their largest value from time to time,
as the scaled forward-backward algorithm does. The terms are then combined in logs. A row is
*doubted* if some message spanned so wide a range that its small values might have been lost. The
caller must compute such rows in another way.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers
from mlrpoly.base.logarithms import TINY, log_sum_exp, pick, quiet_log, scaled_exp
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.circuits.sampling import uniform
from mlrpoly.inference.nested.cliques import Style
from mlrpoly.inference.nested.compiling import rescaled_term
from mlrpoly.inference.nested.runners import TABLE_CELLS, Runner

# The choice of a term takes this salt, which no step of a sampler has.
_TERM_SALT = np.uint64(1)


class RescaledTerms:
    """The rescaled circuits of the terms, each of which has the share exp(`log_shares`)."""

    def __init__(self, forward: list[Runner], log_shares: Floats) -> None:
        self._forward = forward
        self._log_shares = log_shares

    @classmethod
    def of(
        cls, terms: Nested, log_shares: Floats, runner: Callable[..., Runner], style: Style
    ) -> RescaledTerms | None:
        """Compile the terms whose share is above 0. Return None if one of them cannot rescale."""
        offsets, alive = (
            np.array(terms.scope.offsets, np.intp),
            np.flatnonzero(log_shares > -np.inf),
        )
        forward = []
        for term in alive.tolist():
            if (circuit := rescaled_term(terms.scope, terms.terms[term][1], style)) is None:
                return None
            forward.append(runner(circuit, offsets, TABLE_CELLS // len(alive)))
        return cls(forward, log_shares[alive]) if forward else None

    @cached_property
    def _backward(self) -> list[Runner]:
        return [
            type(own)(differentiated(own.circuit, with_outputs=True), own.offsets)
            for own in self._forward
        ]

    def _read(self, term: int, outputs: Floats) -> tuple[Floats, Array]:
        """Return a term's logs and doubts, from its root, its scales and the doubts after them."""
        count = (len(self._forward[term].circuit.outputs) + 1) // 2
        logs = quiet_log(outputs[:, :count]).sum(axis=1) + self._log_shares[term]
        return logs, np.asarray((outputs[:, count:] > 0).any(axis=1))

    def _term_logs(self, codes: Codes) -> tuple[Floats, Array]:
        """Return the (rows, terms) logs of each term's part, and which rows are doubted."""
        logs, doubted = np.empty((len(codes), len(self._forward))), np.zeros(len(codes), bool)
        for term, runner in enumerate(self._forward):
            logs[:, term], doubts = self._read(term, runner.outputs(codes, slice(None)))
            doubted |= doubts
        return logs, doubted

    def draws(self, codes: Codes, keys: Array) -> tuple[Codes, Array]:
        """Complete each row from a term that is drawn by its share.

        Also return the doubted rows.
        """
        logs, doubted = self._term_logs(codes)
        chosen = pick(scaled_exp(logs)[0], uniform(keys, _TERM_SALT))
        result = np.empty(codes.shape, np.int32)
        for term in np.unique(chosen).tolist():
            rows = np.flatnonzero(chosen == term)
            drawn = np.empty((len(rows), codes.shape[1]), np.int32, order="F")
            self._forward[term].sampler.draws(codes[rows], keys[rows], drawn)
            result[rows] = drawn
        return result, doubted

    def log_sums(self, codes: Codes) -> tuple[Floats, Array]:
        """Return the log of each row's sum over the total, and which rows are doubted."""
        logs, doubted = self._term_logs(codes)
        totals = log_sum_exp(logs)
        # No scale is above 1, so whatever was lost is negligible beside a sum that is not tiny.
        return totals, doubted & (totals <= np.log(TINY))

    def conditionals(self, codes: Codes, literals: Integers, ends: Integers, out: Floats) -> Array:
        """Fill `out` as `Runner.shares` does, and return which rows are doubted.

        A term's weight for a variable is its probability of the row's other cells. That is the
        row's own probability, over the posterior of the row's state.
        """
        doubted = np.zeros(len(codes), bool)
        offsets = self._forward[0].offsets
        cells = codes[:, offsets.searchsorted(literals[ends[:-1]])] if self._forward[1:] else codes
        total = np.full((len(codes), len(ends) - 1 if self._forward[1:] else 0), -np.inf)
        for term, runner in enumerate(self._backward):
            own = np.empty_like(out) if term else out
            logs, doubts = self._read(term, runner.shares(codes, literals, ends, own)[1])
            doubted |= doubts | (logs == -np.inf)
            if len(self._forward) == 1:
                break
            own[doubted], logs[doubted] = 1, 0
            shown = np.take_along_axis(own, ends[:-1] + np.maximum(cells, 0), axis=1)
            weights = logs[:, None] - np.log(np.where(cells == MISSING, 1, shown))
            before, total = total, np.logaddexp(total, weights)
            if term:
                out *= np.exp(before - total).repeat(np.diff(ends), axis=1)
                out += own * np.exp(weights - total).repeat(np.diff(ends), axis=1)
        return doubted
