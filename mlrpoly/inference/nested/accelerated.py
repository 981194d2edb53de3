"""The Numba scorer for the nested form."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.jit import aligned_empty, or_numpy, plain_codes
from mlrpoly.base.lanes import WIDTH
from mlrpoly.base.logarithms import TINY
from mlrpoly.circuits import kernels
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.sampling import salts
from mlrpoly.inference.nested.lookup import Lookup
from mlrpoly.inference.nested.scorer import FAINT, CircuitScorer

_FEW_ROWS = 4  # that are quicker one at a time than in a block
_MOST_SLOTS = 2**20  # of 256 bytes, for each thread; a larger circuit takes one row at a time


class Tape:
    """A circuit in three arrays, and the slots on which to run it.

    A row of `layers` holds a layer's kind, its first slot and its size; where its ends, its left
    and its right inputs start in `indices`; and where its weights start.
    """

    def __init__(self, circuit: Circuit, offsets: Integers, *, reuse: bool) -> None:
        slots, count = circuit.slots(reuse=reuse)
        self.outputs, self._n_slots = slots[circuit.outputs], count + 1  # the last is a spare
        lengths = [len(part) for la in circuit.layers for part in (la.ends, la.left, la.right)]
        places = np.cumsum([0, *lengths])
        firsts = np.cumsum([0, *(layer.log_weights.size for layer in circuit.layers)])
        layers = np.empty((len(circuit.layers), 7), np.intp)
        indices, weights = np.empty(places[-1], np.uint32), np.empty(firsts[-1])
        for number, (span, layer) in enumerate(circuit.spans()):
            ends, left, right, stop = places[3 * number : 3 * number + 4]
            layers[number] = (
                layer.kind,
                slots[span.start],
                layer.size,
                ends,
                left,
                right,
                firsts[number],
            )
            indices[ends:stop] = np.concatenate([layer.ends, slots[layer.left], slots[layer.right]])
            np.exp(layer.log_weights.ravel(), out=weights[firsts[number] : firsts[number + 1]])
        self.root = int(self.outputs[0]) if len(self.outputs) else 0
        self.arrays = layers, indices, weights, offsets
        self._spare: dict[bool, list[Floats]] = {False: [], True: []}

    def take(self, *, block: bool) -> Floats:
        """Slots that no other thread is using. They are kept, since fresh memory is slow."""
        try:
            return self._spare[block].pop()
        except IndexError:
            return aligned_empty(self._n_slots, *[WIDTH] * block)

    def give_back(self, slots: Floats) -> None:
        self._spare[slots.ndim > 1].append(slots)

    @contextmanager
    def arguments(
        self, codes: Codes
    ) -> Iterator[tuple[Integers, Array, Floats, Integers, Floats, Codes]]:
        """Those with which each kernel starts."""
        slots = self.take(block=len(codes) > _FEW_ROWS and self._n_slots <= _MOST_SLOTS)
        yield *self.arrays, slots, plain_codes(codes.T)
        self.give_back(slots)


class NumbaCircuit(CircuitScorer):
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
        return kernels.look_up(*arrays, plain_codes(codes.T)) + lookup.log_coefficient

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
        rest = tape.root, self.units, keys, salts(len(self.circuit.layers)), out.T, totals
        with tape.arguments(codes) as arguments:
            kernels.draws(*arguments, *rest)
        return totals < FAINT
