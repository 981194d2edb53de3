"""The E-step for a sum of products: how much of each row each term explains."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from mlrpoly.arrays import MISSING, Array, Floats, blocks
from mlrpoly.backends import note_failure, numba_threads, numba_works
from mlrpoly.inference.factored.scorer import one_hot_rows
from mlrpoly.learning.mixtures.model import FAINT, Components, Counts
from mlrpoly.learning.sample import Sample, distinct_rows

# benchmarks/learning.py measures their effect.
_GROUP_STATES = 36
_KERNEL_WORK = 2**20  # rows times columns times terms, from which compiling is worth its time


class Rows:
    """A sample laid out for many passes.

    A pass costs one lookup per row, column and term, so neighbouring columns of few states are
    joined into one, whose states are the patterns seen. Logs are added in float32. A missing
    cell is in no pattern, and so is summed out.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        groups = _groups(sample)
        self.cells = np.empty((len(sample), len(groups)), np.int32)
        """(rows, groups): the pattern that each row shows."""
        parts, first = [], 0
        for number, group in enumerate(groups):
            codes = sample.codes[:, group]
            examples, places = distinct_rows(codes, sample.scope.sizes[group])
            self.cells[:, number] = first + places
            first += len(examples)
            offsets = np.append(sample.offsets[group], sample.offsets[-1])
            parts.append(one_hot_rows(codes[examples], offsets))
        self.patterns = sparse.vstack(parts, format="csr")
        """(patterns, literals)"""

    def compiles(self, n_terms: int) -> bool:
        return self.cells.size * n_terms >= _KERNEL_WORK and numba_works()

    def threads(self, n_terms: int) -> int:
        """How many passes with this many terms are worth running side by side."""
        return numba_threads() if self.compiles(n_terms) else 1

    def counts(self, components: Components, temperature: float = 1.0) -> Counts:
        """Responsibilities go by each term's probability to the power 1/temperature."""
        weights = self.sample.weights
        logs, sums = self._pass(components, weights, temperature)
        return Counts(temperature * float(weights @ logs), sums[-1], self.patterns.T @ sums[:-1])

    def log_likelihoods(self, components: Components) -> Floats:
        """Of each row."""
        return self._pass(components, None, 1.0)[0]

    def literal_counts(self, responsibilities: sparse.csr_array) -> Floats:
        """(terms, literals): the table of `counts`, for given (terms, rows) responsibilities."""
        n_patterns, n_terms = self.patterns.shape[0], responsibilities.shape[0]
        weights = responsibilities.data * self.sample.weights.take(responsibilities.indices)
        counts = np.zeros((n_terms, n_patterns))
        for column in np.ascontiguousarray(self.cells.T):
            entries = weights, column.take(responsibilities.indices), responsibilities.indptr
            counts += sparse.csr_array(entries, counts.shape).toarray()  # repeated entries add up
        table: Floats = counts @ self.patterns
        return table

    def _pass(
        self, components: Components, weights: Floats | None, temperature: float
    ) -> tuple[Floats, Floats]:
        """The rows' logs and, given weights, (patterns + 1, terms) counts with the masses last."""
        table = np.vstack([self.patterns @ np.log(components.table), np.log(components.masses)])
        logs, sums = np.empty(len(self.cells)), np.zeros(table.shape)
        table = np.minimum(table / temperature, -1e-30).astype(np.float32)  # the kernel needs < 0
        if self.compiles(table.shape[1]):
            try:
                self._by_kernel(table, weights, logs, sums)
                return logs, sums
            except Exception as error:
                note_failure(error)
        self._by_matrices(table, weights, logs, sums)
        return logs, sums

    def _by_kernel(self, table: Array, weights: Floats | None, logs: Floats, sums: Floats) -> None:
        from mlrpoly.learning.mixtures.kernels import expect

        for rows in blocks(len(logs), self.cells.shape[1] * table.shape[1], cells=2**28):
            shown = np.empty(0) if weights is None else weights[rows]
            expect(table, self.cells[rows], shown, logs[rows], sums)

    @cached_property
    def _matrices(self) -> list[tuple[slice, Array]]:
        """Blocks of rows, one-hot in the patterns, with a last column of ones."""
        n_patterns, matrices = self.patterns.shape[0], []
        for rows in blocks(len(self.cells), cells=1024):
            cells = np.pad(self.cells[rows], ((0, 0), (0, 1)), constant_values=n_patterns)
            starts = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
            entries = np.ones(cells.size, np.float32), cells.ravel(), starts
            matrices.append((rows, sparse.csr_array(entries, (len(cells), n_patterns + 1))))
        return matrices

    def _by_matrices(
        self, table: Array, weights: Floats | None, logs: Floats, sums: Floats
    ) -> None:
        for rows, matrix in self._matrices:
            responsibilities = matrix @ table  # (rows, terms)
            peaks = responsibilities.max(axis=1, keepdims=True)
            responsibilities -= peaks
            seen = responsibilities > FAINT
            np.exp(np.maximum(responsibilities, FAINT, out=responsibilities), out=responsibilities)
            responsibilities *= seen
            totals = responsibilities.sum(axis=1).astype(float)
            logs[rows] = peaks[:, 0] + np.log(totals)
            if weights is not None:
                unit = weights[rows].max()  # which keeps any weights in the range of float32
                responsibilities *= (weights[rows] / unit / totals).astype(np.float32)[:, None]
                sums += (matrix.T @ responsibilities).astype(float) * unit


def _groups(sample: Sample) -> list[slice]:
    """Runs of columns with few patterns between them. Few rows would not repay many patterns."""
    most = min(_GROUP_STATES, len(sample) / 32)
    choices = sample.sizes + (sample.codes.min(axis=0, initial=0) == MISSING)
    starts, patterns = [0], 1
    for position, size in enumerate(choices.tolist()):
        if position and patterns * size > most:
            starts.append(position)
            patterns = 1
        patterns *= size
    return list(map(slice, starts, [*starts[1:], len(choices)]))
