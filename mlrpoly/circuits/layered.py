"""The passes over a circuit of layers, with NumPy.

A forward pass gives the probability of each row. A backward pass gives the derivative in each leaf,
from which the posteriors follow. A walk down from the output gives a sample.

There are three ways to compute, and a row takes the first in which it does not underflow: plain
floats, floats that are rescaled row by row, and logarithms. A model so long that most rows would
underflow starts with the second way.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import ClassVar

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers
from mlrpoly.base.logarithms import TINY, pick, quiet_log, scaled_exp
from mlrpoly.circuits.blueprint import Blueprint, LogTables, Mixture, Purpose, WeightedCircuit
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.circuits.mixture import MixtureScorer
from mlrpoly.circuits.runner import LEAST_TOTAL, TABLE_CELLS, RescaledParts, Runner
from mlrpoly.circuits.sampling import Sampler
from mlrpoly.circuits.scorer import LeaveOneOut, LogWeights, StateSums, TermScorer, shares_from_logs

# A model is long if the log of its number of assignments is above this.
_LONG = 500
# So many variables keep a backward pass of their own. Another displaces one only for many rows.
_KEPT_VARIABLES, _MANY_ROWS = 8, 10_000


class LayeredScorer(TermScorer):
    """Answers from the circuits of a blueprint, each of which is made when it is first needed."""

    order = "F"
    runner: ClassVar[type[Runner]] = Runner
    mixture: ClassVar[type[MixtureScorer]] = MixtureScorer
    purpose: ClassVar[Purpose] = Purpose.NUMPY

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint.offsets)
        self._blueprint = blueprint
        self._is_long = self.log_sizes.sum() > _LONG
        self._towards: dict[int, Runner] = {}  # the backward passes to single variables

    @classmethod
    def of(cls, part: Blueprint | Mixture) -> TermScorer:
        """Return this back end's scorer for either kind of circuit."""
        return cls.mixture(part) if isinstance(part, Mixture) else cls(part)

    @cached_property
    def _whole(self) -> WeightedCircuit:
        return self._blueprint.circuit(self.purpose)

    @cached_property
    def circuit(self) -> Circuit:
        return self._whole.circuit

    @cached_property
    def log_unit(self) -> float:
        return float(self._whole.log_totals[0])

    def steps(self) -> int:
        return 1 + sum(layer.log_weights.size + len(layer.right) for layer in self.circuit.layers)

    def block_rows(self) -> int:
        return max(super().block_rows(), 2048)  # NumPy pays for each layer's calls in every block.

    def single_cost(self) -> float:
        return 2 * len(self.circuit.layers) + self.circuit.starts[-1] / 50

    @cached_property
    def _log_tables(self) -> LogTables | None:
        return self._blueprint.log_tables()

    @cached_property
    def forward(self) -> Runner:
        return self.runner(self.circuit, self.offsets, TABLE_CELLS)

    @cached_property
    def backward(self) -> Runner:
        """Its outputs are the derivatives of the total in each leaf."""
        return self.runner(differentiated(self.circuit), self.offsets)

    @cached_property
    def _rescaled(self) -> RescaledParts | None:
        return self._rescaled_for(self.purpose)

    def _rescaled_for(self, purpose: Purpose) -> RescaledParts | None:
        parts = self._blueprint.rescaled(purpose)
        return RescaledParts(parts, self.offsets, self.log_unit, self.runner) if parts else None

    # Forward

    @cached_property
    def parts(self) -> list[TermScorer]:
        return list(map(self.of, self._blueprint.parts))

    def log_single(self, codes: Codes) -> tuple[float, float]:
        if not self.parts:
            first, last = self.forward.pair(codes)
            if first <= TINY:
                return super().log_single(codes)
            return math.log(first) + self.log_unit, math.log(last) + self.log_unit
        first, last = np.logaddexp.reduce([part.log_single(codes) for part in self.parts]).tolist()
        return first, last

    def looked_up(self, tables: LogTables, codes: Codes) -> Floats:
        """Return the log value of complete rows, which needs only a lookup in each table."""
        return tables.log_values(codes)

    def log_sums(self, codes: Codes) -> Floats:
        if self.parts:
            return np.asarray(np.logaddexp.reduce([part.log_sums(codes) for part in self.parts]))
        complete = codes.min(axis=1, initial=0) > MISSING
        if not complete.any() or self._log_tables is None:
            return self._log_circuit(codes)
        if complete.all():
            return self.looked_up(self._log_tables, codes)
        logs = np.empty(len(codes))
        logs[complete] = self.looked_up(self._log_tables, codes[complete])
        logs[~complete] = self._log_circuit(codes[~complete])
        return logs

    def _log_circuit(self, codes: Codes) -> Floats:
        """Return the log sums, for each row by the first way that does not underflow."""
        if self._is_long and self._rescaled:
            logs, is_lost = self._rescaled.log_sums(codes)
        else:
            sums = self.forward.outputs(codes, slice(1))[:, 0]
            logs, is_lost = quiet_log(sums), sums <= TINY
            if not is_lost.any() or self.has_exact_zeros:
                return np.asarray(logs + self.log_unit)
            if self._rescaled:
                rows = np.flatnonzero(is_lost)
                logs[rows], is_lost[rows] = self._rescaled.log_sums(codes[rows])
        if is_lost.any():
            logs[is_lost] = self.forward.log_outputs(codes[is_lost], slice(1))[:, 0]
        return np.asarray(logs + self.log_unit)

    @cached_property
    def _log_least(self) -> float:
        return self.circuit.log_least()

    @cached_property
    def has_exact_zeros(self) -> bool:
        return not self.parts and self._log_least > math.log(TINY)

    def _weighted_outputs(self, runner: Runner, weights: LogWeights) -> Floats:
        leaves = np.zeros((self.circuit.one, 1))
        for position, logs in weights.items():
            leaves[self.offsets[position] : self.offsets[position + 1], 0] = logs
        return np.asarray(runner.program.logs(leaves)[runner.program.outputs, 0])

    def log_weighted(self, weights: LogWeights) -> float:
        return float(self._weighted_outputs(self.forward, weights)[0]) + self.log_unit

    @cached_property
    def _by_term(self) -> tuple[Runner, Floats]:
        circuit, log_totals = self._blueprint.circuit(Purpose.TERMS)
        return Runner(circuit, self.offsets), log_totals

    def weighted_term_logs(self, weights: LogWeights) -> Floats:
        runner, log_masses = self._by_term
        return self._weighted_outputs(runner, weights) + log_masses

    def term_logs(self, codes: Codes) -> Floats:
        runner, log_masses = self._by_term
        return runner.log_outputs(codes, slice(None)) + log_masses

    # Backward: the derivative in a leaf is a leave-one-out sum.

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        if self.parts:
            return LeaveOneOut.sum([part.leave_one_out(codes) for part in self.parts])
        values, log_unit = self.backward.outputs(codes, slice(None)), np.zeros(len(codes))
        if len(is_lost := np.flatnonzero(values.max(axis=1) < LEAST_TOTAL)):
            logs = self.backward.log_outputs(codes[is_lost], slice(None))
            values[is_lost], log_unit[is_lost] = scaled_exp(logs)
        return LeaveOneOut(values, log_unit + self.log_unit, np.full(len(codes), TINY))

    @cached_property
    def _support(self) -> Runner:
        """A backward pass with the same zeros, whose other values are too large to underflow."""
        tempered = self.circuit.tempered(math.log(TINY) / min(self._log_least, math.log(TINY)))
        return self.runner(differentiated(tempered), self.offsets)

    def are_possible(self, codes: Codes, literals: Integers) -> Array:
        if self.parts:
            return np.asarray(np.any([p.are_possible(codes, literals) for p in self.parts], axis=0))
        low, high = literals.min(), literals.max() + 1
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._support.outputs(codes, slice(low, high))
        return np.asarray(values[:, literals - low] != 0)

    def _plain_conditionals(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> Array:
        """Fill `out` in plain floats, and tell for each row whether it may have lost digits."""
        least = self.backward.shares(codes, literals, ends, out)[0]
        is_lost = least < LEAST_TOTAL
        # Nothing cancels here, so a true 0 needs no second pass, however many a network has.
        if not self.has_exact_zeros:
            floors = TINY / np.maximum(least, LEAST_TOTAL)
            if len(rows := np.flatnonzero((out.min(axis=1) < floors) & ~is_lost)):
                possible = self.are_possible(codes[rows], literals)
                is_lost[rows] = ((out[rows] < floors[rows, None]) & possible).any(axis=1)
        return is_lost

    def _rescaled_conditionals(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> Array:
        if (self.has_exact_zeros and not self._is_long) or self._rescaled is None:
            return np.ones(len(codes), bool)
        return self._rescaled.conditionals(codes, literals, ends, out)

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        if self.parts and not self._is_long:
            super().conditionals(codes, literals, out)
            return
        ends = np.append(self.variable_starts(literals), len(literals))
        ways = self._plain_conditionals, self._rescaled_conditionals
        first, second = ways[::-1] if self._is_long else ways
        if not len(rows := np.flatnonzero(first(codes, literals, ends, out))):
            return
        redone = np.empty((len(rows), len(literals)), order="F")
        if (is_lost := second(codes[rows], literals, ends, redone)).any():
            logs = self.backward.log_outputs(codes[rows[is_lost]], slice(None))[:, literals]
            redone[is_lost] = shares_from_logs(logs, ends[:-1])
        out[rows] = redone

    def expect(self, position: int, n_rows: int) -> None:
        for part in self.parts:
            part.expect(position, n_rows)
        if position in self._towards or self.parts or self._is_long:
            return
        if len(self._towards) < _KEPT_VARIABLES or n_rows >= _MANY_ROWS:
            circuit = differentiated(self.circuit, self.states(position))
            kept = list(self._towards.items())[1 - _KEPT_VARIABLES :]
            runner = self.runner(circuit, self.offsets, TABLE_CELLS // 2)
            self._towards = dict([*kept, (position, runner)])

    def state_sums(self, codes: Codes, position: int) -> StateSums | None:
        if runner := self._towards.get(position):
            return StateSums(runner.outputs(codes, slice(None)).T, self.log_unit)
        total = None
        for part in self.parts:
            if (found := part.state_sums(codes, position)) is None:
                return None
            values = found.values * np.exp(found.log_unit - self.log_unit)
            total = values if total is None else total + values
        return None if total is None else StateSums(total, self.log_unit)

    # Sampling

    @cached_property
    def sampler(self) -> Sampler:
        circuit = self._blueprint.circuit(Purpose.SAMPLING).circuit
        return self.runner(circuit, self.offsets).sampler

    @cached_property
    def _rescaled_for_draws(self) -> RescaledParts | None:
        return self._rescaled_for(Purpose.SAMPLING)

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        result = np.empty(codes.shape, np.int32, order="F")
        alike = len(codes) > 1 and (codes[-1] == codes[0]).all() and (codes == codes[0]).all()
        if self.parts:  # Each row draws a part by its share, and then its gaps from that part.
            distinct = codes[:1] if alike else codes
            shares = scaled_exp(np.column_stack([p.log_sums(distinct) for p in self.parts]))[0]
            chosen = pick(shares, rng.random(len(codes)), np.arange(len(codes)) % len(distinct))
            for number in np.unique(chosen).tolist():
                is_own = chosen == number
                result[is_own] = self.parts[number].conditional_sample(codes[is_own], rng)
            return result
        keys = rng.integers(2**64, size=len(codes), dtype=np.uint64)
        is_lost = self.sampler.draws(codes[:1] if alike else codes, keys, result) < LEAST_TOTAL
        if not len(rows := np.flatnonzero(is_lost)):
            return result
        if self._rescaled_for_draws:
            result[rows], flagged = self._rescaled_for_draws.draws(codes[rows], keys[rows])
            rows = rows[flagged]
        if len(rows):
            redone = result[rows]
            self.sampler.draws_in_logs(codes[:1] if alike else codes[rows], keys[rows], redone, 1)
            result[rows] = redone
        return result

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        # The temperature is so high that all possible cells are about equally likely.
        result = np.empty((count, len(self.sizes)), np.int32)
        keys = rng.integers(2**64, size=count, dtype=np.uint64)
        blank = np.full((min(1, count), len(self.sizes)), MISSING)
        self.sampler.draws_in_logs(blank, keys, result, 1e-6)
        return result
