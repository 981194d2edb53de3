"""The Numba scorer for the nested form."""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.arrays import Array, Codes, Floats
from mlrpoly.inference.jit import aligned_empty, or_numpy, plain_codes
from mlrpoly.inference.lanes import WIDTH
from mlrpoly.inference.nested import kernels
from mlrpoly.inference.nested.scorer import CircuitScorer


def _ends(counts: list[Array]) -> Array:
    return np.cumsum(np.concatenate([[0], *counts])).astype(np.uint32)


class NumbaCircuit(CircuitScorer):
    def __init__(self, terms: Nested) -> None:
        super().__init__(terms)
        counts, weights, arities, inputs = [], [], [], []
        for layer in self.circuit.layers:
            kept = (values := np.exp(layer.log_weights)) > 0
            counts.append(kept.sum(axis=1))
            weights.append(values[kept])
            arities.append(np.full(len(weights[-1]), len(layer.inputs)))
            inputs.append(layer.inputs[:, kept].T.ravel().astype(np.uint32))
        flat = _ends(counts), np.concatenate(weights), _ends(arities), np.concatenate(inputs)
        self.program = kernels.Program(self.offsets, *flat)
        self._arity = max(len(layer.inputs) for layer in self.circuit.layers)

    @or_numpy
    def sums(self, codes: Codes) -> Floats:
        found, slots = np.empty(len(codes)), aligned_empty(self.circuit.n_slots, WIDTH)
        kernels.sums(self.program, plain_codes(codes), slots, found)
        return found

    @or_numpy
    def gradients(self, codes: Codes) -> Floats:
        found, before = np.empty((len(codes), self.circuit.one)), aligned_empty(self._arity, WIDTH)
        slots, partials = aligned_empty(2, self.circuit.n_slots, WIDTH)
        kernels.gradients(self.program, plain_codes(codes), slots, partials, before, found)
        return found
