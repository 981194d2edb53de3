"""The NumPy scorer for the nested form, which evaluates the form's circuit.

A forward pass gives the probability of each row. A backward pass gives the derivative in each leaf,
from which the posteriors follow. A walk down from the output gives a sample.

There are three ways to compute, and a row takes the first that can vouch for it: plain floats,
floats that are rescaled row by row, and logarithms. A row that plain floats cannot hold is called
faint. A model so long that most rows would be faint starts with the second way.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers, blocks
from mlrpoly.base.logarithms import TINY, quiet_log, scaled_exp
from mlrpoly.circuits import sampling
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.circuits.program import Program
from mlrpoly.inference.nested.cliques import FOR_NUMPY, FOR_SAMPLING, Style
from mlrpoly.inference.nested.compiling import compiled
from mlrpoly.inference.nested.lookup import Lookup
from mlrpoly.inference.nested.rescaled import RescaledTerms
from mlrpoly.inference.nested.runners import FAINT, Runner
from mlrpoly.inference.scorer import LeaveOneOut, Scorer, log_likelihoods, shares_from_logs

# A model is long if the log of its number of assignments is above this.
_LONG = 500
# The most numbers that the sampler holds at once: rows times variables, or rows times the edges
# that one layer weighs for a row.
_DRAWN_CELLS = 2**22


class CircuitScorer(Scorer):
    """Answers queries about nested terms with nonnegative entries, from their circuit."""

    order = "F"
    runner: ClassVar[type[Runner]] = Runner
    style: ClassVar[Style] = FOR_NUMPY

    def __init__(self, terms: Nested) -> None:
        super().__init__(terms)
        self._nested = terms
        self.circuit, self.log_unit, self._log_shares = compiled(terms, self.style)
        self._is_long = self.log_sizes.sum() > _LONG

    def steps(self) -> int:
        return 1 + sum(layer.log_weights.size + len(layer.right) for layer in self.circuit.layers)

    def block_rows(self) -> int:
        return max(super().block_rows(), 1024)  # NumPy pays for each layer's calls in every block.

    def single_cost(self) -> float:
        return 2 * len(self.circuit.layers) + self.circuit.starts[-1] / 50

    @cached_property
    def lookup(self) -> Lookup | None:
        return Lookup.of(self._nested)

    @cached_property
    def forward(self) -> Runner:
        return self.runner(self.circuit, self.offsets, tabulates=True)

    @cached_property
    def backward(self) -> Runner:
        """Its outputs are the derivatives of the total in each leaf."""
        return self.runner(differentiated(self.circuit), self.offsets, tabulates=False)

    @cached_property
    def _rescaled(self) -> RescaledTerms | None:
        return RescaledTerms.of(self._nested, self._log_shares, self.runner, self.style)

    # Forward

    def looked_up(self, lookup: Lookup, codes: Codes) -> Floats:
        """Return the log value of complete rows, which needs only a lookup in each table."""
        return lookup.log_values(codes)

    def log_sums(self, codes: Codes) -> Floats:
        complete = codes.min(axis=1, initial=0) > MISSING
        if not complete.any() or self.lookup is None:
            return self._log_circuit(codes)
        if complete.all():
            return self.looked_up(self.lookup, codes)
        logs = np.empty(len(codes))
        logs[complete] = self.looked_up(self.lookup, codes[complete])
        logs[~complete] = self._log_circuit(codes[~complete])
        return logs

    def _log_circuit(self, codes: Codes) -> Floats:
        """Return the log sums by the circuits, each row in the first way that can vouch for it."""
        if self._is_long and self._rescaled:
            logs, faint = self._rescaled.log_sums(codes)
        else:
            sums = self.forward.outputs(codes, slice(1))[:, 0]
            logs, faint = quiet_log(sums), sums <= TINY
            if not faint.any() or not self._can_underflow:
                return np.asarray(logs + self.log_unit)
            if self._rescaled:
                rows = np.flatnonzero(faint)
                logs[rows], faint[rows] = self._rescaled.log_sums(codes[rows])
        if faint.any():
            logs[faint] = self.forward.log_outputs(codes[faint], slice(1))[:, 0]
        return np.asarray(logs + self.log_unit)

    @cached_property
    def _log_least(self) -> float:
        return self.circuit.log_least()

    @property
    def _can_underflow(self) -> bool:
        return self._log_least <= math.log(TINY)

    def _weighted_outputs(self, weights: Mapping[int, Likelihood]) -> Floats:
        leaves = np.zeros((self.circuit.one, 1))
        for position, row in weights.items():
            span = slice(self.offsets[position], self.offsets[position + 1])
            leaves[span, 0] = log_likelihoods(row, self.sizes[position])
        program = self.forward.program
        return np.asarray(program.logs(leaves)[program.outputs, 0])

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        return float(self._weighted_outputs(weights)[0]) + self.log_unit

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        logs = self._weighted_outputs(weights)
        return np.asarray(np.exp(logs[1:] + self._log_shares - logs[0]))

    def term_logs(self, codes: Codes) -> Floats:
        logs = self.forward.log_outputs(codes, slice(None))
        return np.asarray(logs[:, 1:] + (self._log_shares + self.log_unit))

    def profiles(self) -> Floats:
        found = np.empty((len(self.terms), len(self.owners)))
        blank = np.full((1, len(self.sizes)), MISSING)
        terms: Any = self.terms.split()
        for number, term in enumerate(terms):
            CircuitScorer(term).conditionals(blank, self.literals_of(None), found[number, None])
        return found.T

    # Backward: the derivative in a leaf is a leave-one-out sum.

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        values, log_unit = self.backward.outputs(codes, slice(None)), np.zeros(len(codes))
        if len(faint := np.flatnonzero(values.max(axis=1) < FAINT)):
            logs = self.backward.log_outputs(codes[faint], slice(None))
            values[faint], log_unit[faint] = scaled_exp(logs)
        return LeaveOneOut(values, log_unit + self.log_unit, np.full(len(codes), TINY))

    @cached_property
    def _support(self) -> Runner:
        """A backward pass with the same zeros, whose other values are too large to underflow."""
        tempered = self.circuit.tempered(math.log(TINY) / self._log_least)
        return self.runner(differentiated(tempered), self.offsets, tabulates=False)

    def _plain_conditionals(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> Array:
        """Fill `out` in plain floats, and tell for each row whether it may have lost digits."""
        least = self.backward.shares(codes, literals, ends, out)[0]
        faint = least < FAINT
        # Nothing cancels here, so a true 0 needs no second pass, however many a network has.
        if self._can_underflow:
            floors = TINY / np.maximum(least, FAINT)
            if len(rows := np.flatnonzero((out.min(axis=1) < floors) & ~faint)):
                with np.errstate(over="ignore", invalid="ignore"):
                    possible = self._support.outputs(codes[rows], slice(None))[:, literals] != 0
                faint[rows] = ((out[rows] < floors[rows, None]) & possible).any(axis=1)
        return faint

    def _rescaled_conditionals(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> Array:
        if not (self._is_long or self._can_underflow) or self._rescaled is None:
            return np.ones(len(codes), bool)
        return self._rescaled.conditionals(codes, literals, ends, out)

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        ends = np.append(self.variable_starts(literals), len(literals))
        ways = self._plain_conditionals, self._rescaled_conditionals
        first, second = ways[::-1] if self._is_long else ways
        if not len(rows := np.flatnonzero(first(codes, literals, ends, out))):
            return
        redone = np.empty((len(rows), len(literals)), order="F")
        if (faint := second(codes[rows], literals, ends, redone)).any():
            logs = self.backward.log_outputs(codes[rows[faint]], slice(None))[:, literals]
            redone[faint] = shares_from_logs(logs, ends[:-1])
        out[rows] = redone

    # Sampling

    @cached_property
    def _sampled(self) -> Circuit:
        """The sparse circuit, on which both back ends draw, so that a seed gives the same rows."""
        return compiled(self._nested, FOR_SAMPLING).circuit

    @cached_property
    def _kept(self) -> Program:
        """A program that keeps the value of every node, which sampling needs."""
        return Program(self._sampled, self.offsets, reuse=False)

    @cached_property
    def schedule(self) -> sampling.Schedule:
        """The order in which a sample walks down the circuit."""
        return sampling.schedule(self._sampled, self.owners, len(self.sizes))

    def _values(self, codes: Codes, *, in_logs: bool) -> AbstractContextManager[Floats]:
        if in_logs:
            return nullcontext(self._kept.logs(np.where(self._kept.leaves(codes), 0.0, -np.inf)))
        return self._kept.values(codes)

    def _descend(self, codes: Codes, keys: Array, out: Codes, power: float | None) -> Array:
        """Fill `out` with one sample for each random key, and return which of them are faint.

        `codes` is the evidence: one row for all samples, or one row for each. With a `power` the
        pass runs in logarithms, and each choice is made with its weights raised to that power.
        """
        faint, root = np.zeros(len(keys), bool), self._sampled.outputs[0]
        alike = len(codes) < len(keys)
        for part in self._kept.blocks(len(codes)):
            with self._values(codes[part], in_logs=power is not None) as values:
                for rows in blocks(len(keys), self._draw_width, _DRAWN_CELLS) if alike else [part]:
                    faint[rows] = (power is None) & (values[root] < FAINT)
                    leaves = sampling.descend(
                        self._sampled, self.schedule, values, keys[rows], power
                    )
                    out[rows] = leaves.T - self.offsets[:-1]
        return faint

    @cached_property
    def _draw_width(self) -> int:
        """The most numbers that the sampler holds at once for one row."""
        widths = (
            np.diff(layer.ends).max() if len(layer.ends) else layer.log_weights.shape[-1]
            for layer in self._sampled.layers
        )
        leads = np.bincount(self.schedule.layers).max(initial=1)
        return int(max(1 + len(self.sizes), leads * max(widths, default=1)))

    def draws(self, codes: Codes, keys: Array, out: Codes) -> Array:
        """Fill `out` with samples drawn in plain floats, and return which rows are faint."""
        return self._descend(codes, keys, out, None)

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        keys = rng.integers(2**64, size=len(codes), dtype=np.uint64)
        result = np.empty(codes.shape, np.int32, order="F")
        alike = len(codes) > 1 and (codes[-1] == codes[0]).all() and (codes == codes[0]).all()
        if len(faint := np.flatnonzero(self.draws(codes[:1] if alike else codes, keys, result))):
            redone = result[faint]
            self._descend(codes[:1] if alike else codes[faint], keys[faint], redone, 1.0)
            result[faint] = redone
        return result

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        # The temperature is so high that all possible cells are about equally likely.
        result = np.empty((count, len(self.sizes)), np.int32)
        keys = rng.integers(2**64, size=count, dtype=np.uint64)
        self._descend(np.full((min(1, count), len(self.sizes)), MISSING), keys, result, 1e-6)
        return result
