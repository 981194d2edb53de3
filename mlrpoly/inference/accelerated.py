"""The Numba back end: the NumPy scorers, with kernels for their hot loops."""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.arrays import Codes, Floats
from mlrpoly.inference import kernels
from mlrpoly.inference.circuit import Circuit
from mlrpoly.inference.jit import aligned, or_numpy
from mlrpoly.inference.lanes import WIDTH
from mlrpoly.inference.monomials import MonomialMixture
from mlrpoly.inference.products import ProductMixture
from mlrpoly.inference.scorer import TINY, Neighbours


def _plain(codes: Codes) -> Codes:
    """Codes in the one type and layout for which the kernels are compiled."""
    return np.array(codes, np.int32, order="C", copy=None if codes.flags.writeable else True)


def _room(rows: int) -> Floats:
    return np.empty(-(-rows // WIDTH) * WIDTH)


class NumbaMonomials(MonomialMixture):
    def __init__(self, terms: AnyTerms) -> None:
        super().__init__(terms)
        if (circuit := self.circuit) is not None:
            matrix = circuit.weights
            indices = circuit.parents, circuit.leaves, circuit.heads, matrix.indptr, matrix.indices
            unsigned = [array.astype(np.uint32) for array in indices]
            self.flat = kernels.FlatCircuit._make([self.offsets, *unsigned, matrix.data])

    @or_numpy
    def circuit_sums(self, circuit: Circuit, codes: Codes) -> Floats:
        sums = _room(len(codes))
        kernels.circuit_sums(self.flat, _plain(codes), aligned(circuit.n_nodes, WIDTH), sums)
        return sums[: len(codes)]

    @or_numpy
    def circuit_neighbours(self, circuit: Circuit, codes: Codes) -> tuple[Floats, Floats]:
        values, sums = np.empty((len(codes), len(self.owners))), _room(len(codes))
        nodes, slopes = aligned(2, circuit.n_nodes, WIDTH)
        kernels.circuit_neighbours(self.flat, _plain(codes), nodes, slopes, values, sums)
        return values, sums[: len(codes)]


def tiled(table: Floats, masses: Floats) -> Floats:
    """(tiles, literals + 1, WIDTH): 32 terms to a tile, their masses last, padded with zeros."""
    count = -(-len(masses) // WIDTH)
    padded = np.zeros((len(table) + 1, count * WIDTH))
    padded[:-1, : len(masses)], padded[-1, : len(masses)] = table, masses
    tiles = aligned(count, len(padded), WIDTH)
    tiles[:] = padded.reshape(len(padded), count, WIDTH).swapaxes(0, 1)
    return tiles


class NumbaProducts(ProductMixture):
    """Multiplies probabilities directly, and leaves the rows that underflow to the logs."""

    def __init__(self, terms: AnyTerms) -> None:
        super().__init__(terms)
        self.log_unit = float(self.log_masses.max(initial=-np.inf))
        self.tiles = tiled(np.exp(self.log_table), np.exp(self.log_masses - self.log_unit))

    def _logs(self, sums: Floats, codes: Codes) -> Floats:
        if sums.min(initial=1) > TINY:
            return np.log(sums) + self.log_unit
        logs: Floats = np.log(np.maximum(sums, TINY)) + self.log_unit
        logs[sums <= TINY] = super().log_sums(codes[sums <= TINY])
        return logs

    @or_numpy
    def log_sums(self, codes: Codes) -> Floats:
        codes = _plain(codes)
        return self._logs(
            kernels.product_sums(self.tiles, self.offsets, codes, codes[:0])[0], codes
        )

    @or_numpy
    def log_pairs(self, joint: Codes, given: Codes) -> Floats:
        sums = kernels.product_sums(self.tiles, self.offsets, _plain(joint), _plain(given))
        if sums.min(initial=1) > TINY:
            return np.log(sums) + self.log_unit
        return np.stack([self._logs(sums[0], joint), self._logs(sums[1], given)])

    @or_numpy
    def neighbours(self, codes: Codes) -> Neighbours:
        before = aligned(codes.shape[1], WIDTH)
        values = kernels.product_neighbours(self.tiles, self.offsets, _plain(codes), before)
        found = Neighbours(values, np.full(len(codes), self.log_unit), np.full(len(codes), TINY))
        faint = values.max(axis=1, initial=0) < TINY * 1e50
        if faint.any():
            for mine, by_logs in zip(found, super().neighbours(codes[faint]), strict=True):
                mine[faint] = by_logs
        return found
