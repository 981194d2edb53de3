"""A circuit in the flat arrays that the Numba kernels interpret."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, aligned_empty
from mlrpoly.base.jit import plain_codes
from mlrpoly.base.lanes import WIDTH
from mlrpoly.circuits.circuit import Circuit

_FEW_ROWS = 4  # up to this many rows are quicker one at a time than in a block
# A slot for a block of rows takes 256 bytes in each thread, so a circuit that needs more slots than
# this takes one row at a time.
_MOST_SLOTS = 2**20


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
        """Return slots that no other thread is using. They are reused, as fresh memory is slow."""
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
        """Lend the arguments with which each kernel starts, for these (rows, variables) codes."""
        slots = self.take(block=len(codes) > _FEW_ROWS and self._n_slots <= _MOST_SLOTS)
        yield *self.arrays, slots, plain_codes(codes.T)
        self.give_back(slots)
