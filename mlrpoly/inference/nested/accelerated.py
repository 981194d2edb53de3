"""The Numba scorer for the nested form.

It replaces the passes that work on floats, plain or rescaled, by kernels. The passes in logs are
inherited from NumPy's scorer.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import or_numpy, plain_codes
from mlrpoly.base.logarithms import TINY
from mlrpoly.circuits import kernels
from mlrpoly.circuits.lookups import LookupCosts, with_lookups
from mlrpoly.circuits.tape import Tape
from mlrpoly.inference.factored.accelerated import NumbaProducts
from mlrpoly.inference.nested.cliques import FOR_NUMBA
from mlrpoly.inference.nested.kernels import look_up
from mlrpoly.inference.nested.lookup import Lookup
from mlrpoly.inference.nested.runners import Runner
from mlrpoly.inference.nested.sampler import Sampler
from mlrpoly.inference.nested.scorer import CircuitScorer
from mlrpoly.inference.scorer import BLOCK_WORK

# Tuned with benchmarks/circuits.py.
_COSTS = LookupCosts(node=3, variable=1, layer=4)
# The kernels hold no array of rows times literals, so only a block's codes bound its memory.
_BLOCK_CODES = 2**23


class NumbaSampler(Sampler):
    """Each method has the contract of the one that it overrides."""

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.circuit, self.offsets, reuse=False)

    @or_numpy
    def draws(self, codes: Codes, keys: Array, out: Codes) -> Floats:
        tape, totals = self._tape, np.empty(len(keys))
        steps = self.schedule[1:]
        with tape.arguments(codes) as arguments:
            kernels.draws(*arguments, len(codes) == 1, tape.root, *steps, keys, out.T, totals)
        return totals


class NumbaRunner(Runner):
    """Each method has the contract of the one that it overrides."""

    @cached_property
    def tape(self) -> Tape:
        circuit = with_lookups(self.circuit, self.offsets, _COSTS, self.table_cells)
        return Tape(circuit, self.offsets, reuse=True)

    @cached_property
    def sampler(self) -> Sampler:
        return NumbaSampler(self.circuit, self.offsets)

    @or_numpy
    def outputs(self, codes: Codes, wanted: slice) -> Floats:
        slots = self.tape.outputs[wanted]
        found = np.empty((len(codes), len(slots)))
        with self.tape.arguments(codes) as arguments:
            kernels.outputs(*arguments, slots, found)
        return found

    @or_numpy
    def shares(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> tuple[Floats, Floats]:
        tape, least = self.tape, np.empty(len(codes))
        others = tape.outputs[self.circuit.one :]
        found = np.empty((len(codes), len(others)))
        with tape.arguments(codes) as arguments:
            kernels.shares(*arguments, tape.outputs[literals], ends, out, least, others, found)
        return least, found


class NumbaCircuit(CircuitScorer):
    """Each method has the contract of the one that it overrides."""

    runner = NumbaRunner
    mixture = NumbaProducts
    style = FOR_NUMBA
    forward: NumbaRunner

    def block_rows(self) -> int:
        return min(BLOCK_WORK // self.steps(), _BLOCK_CODES // max(1, len(self.sizes)), 8192)

    @or_numpy
    def log_single(self, codes: Codes) -> tuple[float, float]:
        if self.parts:
            return super().log_single(codes)
        tape = self.forward.tape
        slots = tape.take(block=False)
        first, last = kernels.pair(*tape.arrays, slots, codes, tape.root)
        tape.give_back(slots)
        if first <= TINY:
            return super().log_single(codes)
        return math.log(first) + self.log_unit, math.log(last) + self.log_unit

    @or_numpy
    def looked_up(self, lookup: Lookup, codes: Codes) -> Floats:
        arrays = lookup.positions, lookup.strides, lookup.firsts, lookup.logs
        return look_up(*arrays, plain_codes(codes.T)) + lookup.log_coefficient
