"""The Numba scorer for the factored form.

It lays out the NumPy scorer's table in tiles for the `kernels`, which multiply probabilities
without taking logs. Rows that underflow there go back to the NumPy scorer.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.base.arrays import Codes, Floats, aligned_empty
from mlrpoly.base.jit import or_numpy, plain_codes
from mlrpoly.base.lanes import WIDTH
from mlrpoly.base.logarithms import TINY
from mlrpoly.inference.factored import kernels
from mlrpoly.inference.factored.scorer import ProductMixture
from mlrpoly.inference.scorer import LeaveOneOut

_TILES_TOGETHER = 3  # in one dot product of the posteriors; tuned with benchmarks/queries.py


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


class NumbaProducts(ProductMixture):
    """Multiplies probabilities directly, and leaves the rows that underflow to the logs."""

    def __init__(self, terms: Products) -> None:
        super().__init__(terms)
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
        sums = kernels.product_sums(self.tiles, self.offsets, codes, no_conditions)[0]
        return self._logs(sums, codes)

    @or_numpy
    def log_pairs(self, joint: Codes, given: Codes) -> Floats:
        sums = kernels.product_sums(
            self.tiles, self.offsets, plain_codes(joint), plain_codes(given)
        )
        if sums.min(initial=1) > TINY:
            return np.log(sums) + self.log_unit
        return np.stack([self._logs(sums[0], joint), self._logs(sums[1], given)])

    @or_numpy
    def log_single(self, codes: Codes) -> tuple[float, float]:
        # The first row is the query with its condition, and so never has the larger sum.
        first, last = kernels.product_pair(self._by_literal, self.offsets, codes)
        if first <= TINY:
            return super().log_single(codes)
        return math.log(first) + self.log_unit, math.log(last) + self.log_unit

    @or_numpy
    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        """Run the kernel, and redo in logs the rows whose values are all near underflow."""
        n_slots = min(len(codes), kernels.ROWS_TOGETHER) * (codes.shape[1] + 1)
        work = aligned_empty(_TILES_TOGETHER, n_slots, WIDTH)
        values = kernels.product_leave_one_out(self.tiles, self.offsets, plain_codes(codes), work)
        found = LeaveOneOut(values, np.full(len(codes), self.log_unit), np.full(len(codes), TINY))
        faint = values.max(axis=1, initial=0) < TINY * 1e50  # so that small shares keep digits
        if faint.any():
            for mine, by_logs in zip(found, super().leave_one_out(codes[faint]), strict=True):
                mine[faint] = by_logs
        return found
