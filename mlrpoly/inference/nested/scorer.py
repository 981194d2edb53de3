"""The NumPy scorer for the nested form, which evaluates the form's circuit.

A forward pass gives the probability of each row. A backward pass gives the derivative in each leaf,
from which the posteriors follow. A walk down from the output gives a sample. Each works on plain
floats first, and repeats in logarithms the rows whose values were small enough to underflow. The
code calls those rows faint.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers, blocks
from mlrpoly.base.logarithms import TINY, quiet_log, scaled_exp
from mlrpoly.circuits import sampling
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.circuits.program import Program
from mlrpoly.inference.nested.compiling import compiled
from mlrpoly.inference.nested.lookup import Lookup
from mlrpoly.inference.scorer import LeaveOneOut, Scorer, log_likelihoods, shares_from_logs

FAINT = 1e-200
"""A total below which a row's posteriors and draws are redone in logs."""

# The most numbers that the sampler holds at once: rows times variables, or rows times the edges
# that one layer weighs for a row.
_DRAWN_CELLS = 2**22


class CircuitScorer(Scorer):
    """Answers queries about nested terms with nonnegative entries, from their circuit."""

    order = "F"

    def __init__(self, terms: Nested) -> None:
        super().__init__(terms)
        self.circuit, self.log_unit, self._log_shares = compiled(terms)
        self.lookup = Lookup.of(terms)

    def steps(self) -> int:
        return 1 + sum(layer.log_weights.size + len(layer.right) for layer in self.circuit.layers)

    def single_cost(self) -> float:
        return 5 * len(self.circuit.layers) + self.circuit.starts[-1] / 50

    @cached_property
    def gradient(self) -> Circuit:
        """The circuit whose outputs are the derivatives of the total in each leaf."""
        return differentiated(self.circuit)

    @cached_property
    def _forward(self) -> Program:
        return Program(self.circuit, reuse=True)

    @cached_property
    def _backward(self) -> Program:
        return Program(self.gradient, reuse=True)

    @cached_property
    def _kept(self) -> Program:
        """A program that keeps the value of every node, which sampling needs."""
        return Program(self.circuit, reuse=False)

    def _leaves(self, codes: Codes) -> Array:
        """Return whether each row allows each literal, with the shape (literals, rows)."""
        cells = np.ascontiguousarray(codes.T)[self.owners]
        return np.asarray((cells == self.literal_codes.astype(np.int32)[:, None]) | (cells < 0))

    def _run(self, program: Program, codes: Codes, *, in_logs: bool) -> Floats:
        leaves = self._leaves(codes)
        return program.logs(np.where(leaves, 0.0, -np.inf)) if in_logs else program.values(leaves)

    def _outputs(self, program: Program, codes: Codes, count: int, *, in_logs: bool) -> Floats:
        """Return the first `count` outputs of a program for each row."""
        found = np.empty((len(codes), count), order="F")
        for rows in program.blocks(len(codes)):
            values = self._run(program, codes[rows], in_logs=in_logs)
            found[rows] = values[program.outputs[:count]].T
        return found

    # Forward

    def sums(self, codes: Codes) -> Floats:
        """Return the circuit's value for each row."""
        return self._outputs(self._forward, codes, 1, in_logs=False)[:, 0]

    def looked_up(self, lookup: Lookup, codes: Codes) -> Floats:
        """Return the log value of complete rows, which needs only a lookup in each table."""
        return lookup.log_values(codes)

    def log_sums(self, codes: Codes) -> Floats:
        if self.lookup is None or not (complete := codes.min(axis=1) > MISSING).any():
            return self._log_circuit(codes)
        if complete.all():
            return self.looked_up(self.lookup, codes)
        logs = np.empty(len(codes))
        logs[complete] = self.looked_up(self.lookup, codes[complete])
        logs[~complete] = self._log_circuit(codes[~complete])
        return logs

    def _log_circuit(self, codes: Codes) -> Floats:
        logs = quiet_log(sums := self.sums(codes))
        if len(faint := np.flatnonzero(sums <= TINY)):
            logs[faint] = self._outputs(self._forward, codes[faint], 1, in_logs=True)[:, 0]
        return np.asarray(logs + self.log_unit)

    def _weighted_outputs(self, weights: Mapping[int, Likelihood]) -> Floats:
        leaves = np.zeros((self.circuit.one, 1))
        for position, row in weights.items():
            span = slice(self.offsets[position], self.offsets[position + 1])
            leaves[span, 0] = log_likelihoods(row, self.sizes[position])
        return np.asarray(self._forward.logs(leaves)[self._forward.outputs, 0])

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        return float(self._weighted_outputs(weights)[0]) + self.log_unit

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        logs = self._weighted_outputs(weights)
        return np.asarray(np.exp(logs[1:] + self._log_shares - logs[0]))

    def term_logs(self, codes: Codes) -> Floats:
        logs = self._outputs(self._forward, codes, 1 + len(self._log_shares), in_logs=True)
        return np.asarray(logs[:, 1:] + (self._log_shares + self.log_unit))

    def profiles(self) -> Floats:
        found = np.empty((len(self.terms), len(self.owners)))
        blank = np.full((1, len(self.sizes)), MISSING)
        terms: Any = self.terms.split()
        for number, term in enumerate(terms):
            CircuitScorer(term).conditionals(blank, self.literals_of(None), found[number, None])
        return found.T

    # Backward: the derivative in a leaf is a leave-one-out sum.

    def gradients(self, codes: Codes) -> Floats:
        """Return the derivative in each leaf, with the shape (rows, literals)."""
        return self._outputs(self._backward, codes, self.circuit.one, in_logs=False)

    def _log_gradients(self, codes: Codes) -> Floats:
        return self._outputs(self._backward, codes, self.circuit.one, in_logs=True)

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        values, log_unit = self.gradients(codes), np.zeros(len(codes))
        if len(faint := np.flatnonzero(values.max(axis=1) < FAINT)):
            values[faint], log_unit[faint] = scaled_exp(self._log_gradients(codes[faint]))
        return LeaveOneOut(values, log_unit + self.log_unit, np.full(len(codes), TINY))

    def shares(self, codes: Codes, literals: Integers, out: Floats) -> Floats:
        """Fill `out` as `conditionals` does, but in plain floats, which may underflow.

        It returns, for each row, the least of the totals by which its variables were divided.
        """
        values, starts = self.gradients(codes).T[literals], self.variable_starts(literals)
        totals = np.add.reduceat(values, starts)
        least: Floats = totals.min(axis=0, initial=1)
        totals[:, least < FAINT] = 1
        np.divide(values, totals.repeat(np.diff(starts, append=len(literals)), axis=0), out=out.T)
        return least

    @cached_property
    def _support(self) -> CircuitScorer | None:
        """A scorer with the same zeros, whose other values are too large to underflow.

        It is None if this scorer's own values cannot underflow.
        """
        log_least = self.circuit.log_least()
        if log_least > math.log(TINY):
            return None
        made = object.__new__(type(self))
        Scorer.__init__(made, self.terms)
        made.circuit = self.circuit.tempered(math.log(TINY) / log_least)
        return made

    def _underflowed(self, codes: Codes, literals: Integers, out: Floats, least: Floats) -> Array:
        """Tell for each row whether an entry that `shares` left in `out` may have lost digits."""
        faint = least < FAINT
        if self._support is not None:
            small = out < TINY / np.maximum(least, FAINT)[:, None]
            if len(rows := np.flatnonzero(small.any(axis=1) & ~faint)):
                with np.errstate(over="ignore", invalid="ignore"):
                    possible = self._support.gradients(codes[rows])[:, literals] != 0
                faint[rows] = (small[rows] & possible).any(axis=1)
        return faint

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        # Nothing cancels here, so a true 0 needs no second pass, however many a network has.
        least = self.shares(codes, literals, out)
        if len(faint := np.flatnonzero(self._underflowed(codes, literals, out, least))):
            logs = self._log_gradients(codes[faint])[:, literals]
            out[faint] = shares_from_logs(logs, self.variable_starts(literals))

    # Sampling

    @cached_property
    def schedule(self) -> sampling.Schedule:
        """The order in which a sample walks down the circuit."""
        return sampling.schedule(self.circuit, self.owners, len(self.sizes))

    def _descend(self, codes: Codes, keys: Array, out: Codes, power: float | None) -> Array:
        """Fill `out` with one sample for each random key, and return which of them are faint.

        `codes` is the evidence: one row for all samples, or one row for each. With a `power` the
        pass runs in logarithms, and each choice is made with its weights raised to that power.
        """
        faint, root = np.zeros(len(keys), bool), self.circuit.outputs[0]
        for part in self._kept.blocks(len(codes)):
            values = self._run(self._kept, codes[part], in_logs=power is not None)
            alike = len(codes) < len(keys)
            for rows in blocks(len(keys), self._draw_width, _DRAWN_CELLS) if alike else [part]:
                faint[rows] = (power is None) & (values[root] < FAINT)
                leaves = sampling.descend(self.circuit, self.schedule, values, keys[rows], power)
                out[rows] = leaves.T - self.offsets[:-1]
        return faint

    @cached_property
    def _draw_width(self) -> int:
        """The most numbers that the sampler holds at once for one row."""
        widths = (
            np.diff(layer.ends).max() if len(layer.ends) else layer.log_weights.shape[-1]
            for layer in self.circuit.layers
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
