"""The Numba scorer for the nested form.

It replaces the passes of `CircuitScorer` that work on plain floats by kernels. Rows that underflow
still go to the NumPy passes in logs, which it inherits.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import or_numpy, plain_codes
from mlrpoly.base.logarithms import TINY
from mlrpoly.circuits import kernels
from mlrpoly.circuits.tape import Tape
from mlrpoly.inference.nested.kernels import look_up
from mlrpoly.inference.nested.lookup import Lookup
from mlrpoly.inference.nested.scorer import FAINT, CircuitScorer


class NumbaCircuit(CircuitScorer):
    """Each method has the contract of the one that it overrides."""

    @cached_property
    def _forward_tape(self) -> Tape:
        return Tape(self.circuit, self.offsets, reuse=True)

    @cached_property
    def _backward_tape(self) -> Tape:
        return Tape(self.gradient, self.offsets, reuse=True)

    @cached_property
    def _kept_tape(self) -> Tape:
        return Tape(self.circuit, self.offsets, reuse=False)

    def _first_outputs(self, tape: Tape, codes: Codes, count: int) -> Floats:
        found = np.empty((len(codes), count))
        with tape.arguments(codes) as arguments:
            kernels.outputs(*arguments, tape.outputs[:count], found)
        return found

    @or_numpy
    def sums(self, codes: Codes) -> Floats:
        return self._first_outputs(self._forward_tape, codes, 1)[:, 0]

    @or_numpy
    def log_single(self, codes: Codes) -> tuple[float, float]:
        tape = self._forward_tape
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

    @or_numpy
    def gradients(self, codes: Codes) -> Floats:
        return self._first_outputs(self._backward_tape, codes, self.circuit.one)

    @or_numpy
    def shares(self, codes: Codes, literals: Integers, out: Floats) -> Floats:
        tape, least = self._backward_tape, np.empty(len(codes))
        ends = np.append(self.variable_starts(literals), len(literals))
        with tape.arguments(codes) as arguments:
            kernels.shares(*arguments, tape.outputs[literals], ends, out, least)
        return least

    @or_numpy
    def draws(self, codes: Codes, keys: Array, out: Codes) -> Array:
        tape, totals = self._kept_tape, np.empty(len(keys))
        _, lead_of, layers, leads, salts = self.schedule
        with tape.arguments(codes) as arguments:
            kernels.draws(*arguments, tape.root, lead_of, layers, leads, salts, keys, out.T, totals)
        return totals < FAINT
