"""The Numba back end: subclasses of NumPy's scorers, whose passes in floats are kernels.

The passes in logs are inherited, and take over for the rows that underflow. Each method here has
the contract of the one that it overrides.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, aligned_empty
from mlrpoly.base.jit import or_numpy, plain_codes
from mlrpoly.base.lanes import WIDTH
from mlrpoly.base.logarithms import TINY
from mlrpoly.circuits import kernels, mixture_kernels
from mlrpoly.circuits.blueprint import LogTables, Mixture, Purpose
from mlrpoly.circuits.layered import LayeredScorer
from mlrpoly.circuits.lookups import LookupCosts, with_lookups
from mlrpoly.circuits.mixture import MixtureScorer
from mlrpoly.circuits.runner import LEAST_TOTAL, Runner
from mlrpoly.circuits.sampling import Sampler
from mlrpoly.circuits.scorer import BLOCK_WORK, LeaveOneOut, StateSums
from mlrpoly.circuits.tape import Tape

# Tuned with benchmarks/circuits.py.
_COSTS = LookupCosts(node=3, variable=1, layer=4, most_cells=2**20)
# The kernels hold no array of rows times literals, so only a block's codes bound its memory.
_BLOCK_CODES = 2**23


class NumbaSampler(Sampler):
    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.circuit, self.offsets, reuse=False)

    @or_numpy
    def draws(self, codes: Codes, keys: Array, out: Codes) -> Floats:
        tape, totals = self._tape, np.empty(len(keys))
        steps = self.schedule[1:]
        tape.run(kernels.draws, codes, len(codes) == 1, tape.root, *steps, keys, out.T, totals)
        return totals


class NumbaRunner(Runner):
    @cached_property
    def tape(self) -> Tape:
        circuit = with_lookups(self.circuit, self.offsets, _COSTS, self.table_cells)
        return Tape(circuit, self.offsets, reuse=True)

    @cached_property
    def sampler(self) -> Sampler:
        return NumbaSampler(self.circuit, self.offsets)

    @or_numpy
    def pair(self, codes: Codes) -> tuple[float, float]:
        tape = self.tape
        slots = tape.take(block=False)
        found = kernels.pair(*tape.arrays, slots, codes, tape.root)
        tape.give_back(slots)
        return found

    @or_numpy
    def outputs(self, codes: Codes, wanted: slice) -> Floats:
        slots = self.tape.outputs[wanted]
        found = np.empty((len(slots), len(codes)))
        self.tape.run(kernels.outputs, codes, slots, found)
        return found.T

    @or_numpy
    def shares(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> tuple[Floats, Floats]:
        tape, least = self.tape, np.empty(len(codes))
        others = tape.outputs[self.circuit.one :]
        found = np.empty((len(others), len(codes)))
        tape.run(kernels.shares, codes, tape.outputs[literals], ends, out, least, others, found)
        return least, found.T


def tiled(table: Floats, masses: Floats) -> Floats:
    """Rearrange a (literals, terms) table into the shape (tiles, literals + 1, WIDTH).

    Each tile holds WIDTH terms, with their masses as its last row. The last tile is padded with
    zeros.
    """
    count = -(-len(masses) // WIDTH)
    padded = np.zeros((len(table) + 1, count * WIDTH))
    padded[:-1, : len(masses)], padded[-1, : len(masses)] = table, masses
    tiles = aligned_empty(count, len(padded), WIDTH)
    tiles[:] = padded.reshape(len(padded), count, WIDTH).swapaxes(0, 1)
    return tiles


class NumbaMixture(MixtureScorer):
    """Multiplies probabilities directly, and leaves the rows that underflow to the logs."""

    def __init__(self, mixture: Mixture) -> None:
        super().__init__(mixture)
        self.log_unit = float(self.log_masses.max(initial=-np.inf))
        self.tiles = tiled(np.exp(self.log_table), np.exp(self.log_masses - self.log_unit))

    @cached_property
    def _by_literal(self) -> Floats:
        table = aligned_empty(*self.tiles.swapaxes(0, 1).shape)
        table[:] = self.tiles.swapaxes(0, 1)
        return table

    def _logs(self, sums: Floats, codes: Codes) -> Floats:
        """Return the logs of a kernel's sums, and rescore the rows that may have underflowed."""
        if sums.min(initial=1) > TINY:
            return np.log(sums) + self.log_unit
        logs: Floats = np.log(np.maximum(sums, TINY)) + self.log_unit
        logs[sums <= TINY] = super().log_sums(codes[sums <= TINY])
        return logs

    @or_numpy
    def log_sums(self, codes: Codes) -> Floats:
        codes = plain_codes(codes)
        no_conditions = codes[:0]  # the kernel can also sum a condition for each row
        sums = mixture_kernels.product_sums(self.tiles, self.offsets, codes, no_conditions)[0]
        return self._logs(sums, codes)

    @or_numpy
    def log_pairs(self, joint: Codes, given: Codes) -> Floats:
        sums = mixture_kernels.product_sums(
            self.tiles, self.offsets, plain_codes(joint), plain_codes(given)
        )
        if sums.min(initial=1) > TINY:
            return np.log(sums) + self.log_unit
        return np.stack([self._logs(sums[0], joint), self._logs(sums[1], given)])

    @or_numpy
    def log_single(self, codes: Codes) -> tuple[float, float]:
        # The first row is the query with its condition, and so never has the larger sum.
        first, last = mixture_kernels.product_pair(self._by_literal, self.offsets, codes)
        if first <= TINY:
            return super().log_single(codes)
        return math.log(first) + self.log_unit, math.log(last) + self.log_unit

    @or_numpy
    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        """Run the kernel, and redo in logs the rows whose values are all near underflow."""
        n_slots = min(len(codes), mixture_kernels.ROWS_TOGETHER) * (codes.shape[1] + 1)
        work = aligned_empty(mixture_kernels.TILES_TOGETHER, n_slots, WIDTH)
        values = mixture_kernels.product_leave_one_out(
            self.tiles, self.offsets, plain_codes(codes), work
        )
        found = LeaveOneOut(values, np.full(len(codes), self.log_unit), np.full(len(codes), TINY))
        is_lost = values.max(axis=1, initial=0) < TINY * 1e50  # so that small shares keep digits
        if is_lost.any():
            for mine, by_logs in zip(found, super().leave_one_out(codes[is_lost]), strict=True):
                mine[is_lost] = by_logs
        return found

    @or_numpy
    def state_sums(self, codes: Codes, position: int) -> StateSums:
        values = mixture_kernels.product_state_sums(
            self.tiles, self.offsets, plain_codes(codes), position
        )
        return StateSums(values.T, self.log_unit)

    @or_numpy
    def drawn_terms(self, codes: Codes, draws: Floats) -> Integers:
        arrays = self.tiles, self.offsets, plain_codes(codes)
        sums = mixture_kernels.product_sums(*arrays, arrays[-1][:0])[0]
        chosen = mixture_kernels.product_choices(*arrays, sums * draws)
        if (is_lost := (sums < LEAST_TOTAL) | (chosen < 0)).any():
            chosen[is_lost] = super().drawn_terms(codes[is_lost], draws[is_lost])
        return chosen


class NumbaLayered(LayeredScorer):
    runner = NumbaRunner
    mixture = NumbaMixture
    purpose = Purpose.NUMBA

    def block_rows(self) -> int:
        return min(BLOCK_WORK // self.steps(), _BLOCK_CODES // max(1, len(self.sizes)), 8192)

    @or_numpy
    def looked_up(self, tables: LogTables, codes: Codes) -> Floats:
        arrays = tables.positions, tables.strides, tables.firsts, tables.logs
        return kernels.look_up(*arrays, plain_codes(codes.T)) + tables.log_coefficient
