"""The E-step of a latent class model: how much of each row each term explains.

That share is the term's responsibility for the row. `MixtureRows` computes it with the Numba kernel
where the job is large enough, and otherwise with matrix products in NumPy and SciPy.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mlrpoly.base.arrays import MISSING, Array, Floats, blocks, padded_float32
from mlrpoly.base.backends import KernelUnavailable, numba_threads, numba_works
from mlrpoly.circuits.mixture import one_hot_rows
from mlrpoly.learning.models.mixture import NEGLIGIBLE_LOG
from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.shared.em import ALL, Counts
from mlrpoly.learning.shared.sample import Sample, distinct_rows

# benchmarks/learning.py measures the effect of these constants.

# Neighbouring columns are joined into a group while they have at most this many patterns.
_GROUP_STATES = 36
# Compiling the kernel pays from this many rows times groups times terms.
_KERNEL_WORK = 2**18
# The counts of at most this many rows are added in float32, which bounds the rounding error.
_SUMMED_ROWS = 8192
# A dense matrix product is about this many times faster per entry than a sparse one.
_DENSE_GAIN = 12
_MOST_ONE_HOT_CELLS = 2**23
# This log-probability is given to the terms that only pad a vector.
_NEVER = -1e30


class MixtureRows:
    """A sample laid out for many E-steps, which add log-probabilities in float32.

    A pass costs one lookup for each row, column and term. To save lookups, neighbouring columns of
    few states are joined into a group. A pattern is a combination of cells that some row shows in a
    group. A missing cell adds no literal to its pattern, and so is summed out. Without Numba, a
    table of few literals is held as a dense one-hot matrix instead.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._groups = _groups(sample)
        self._unit = float(sample.weights.max())  # Dividing by it keeps weights within float32.
        self._weights = (sample.weights / self._unit).astype(np.float32)
        literals = len(sample.owners)
        self._is_dense = (
            literals <= _DENSE_GAIN * len(self._groups)
            and literals * len(sample) <= _MOST_ONE_HOT_CELLS
        )
        self._blocks: dict[tuple[int, int], Any] = {}

    @cached_property
    def _layout(self) -> tuple[Array, Any]:
        """The pattern of each row in each group, and the literals of each pattern.

        The first array is (rows, groups). The second is a sparse (patterns + 1, literals + 1)
        matrix of zeros and ones, whose last row and column carry the masses.
        """
        sample = self.sample
        parts = []
        first = 0
        cells = np.empty((len(sample), len(self._groups)), np.int32)
        for number, group in enumerate(self._groups):
            codes = sample.codes[:, group]
            examples, places = distinct_rows(codes, sample.scope.sizes[group])
            cells[:, number] = first + places
            first += len(examples)
            offsets = np.append(sample.offsets[group], sample.offsets[-1])
            parts.append(one_hot_rows(codes[examples], offsets))
        return cells, sparse.block_diag([sparse.vstack(parts), [[1]]], "csr", np.float32)

    @cached_property
    def _transposed(self) -> Any:
        return self._layout[1].T.tocsr()

    @cached_property
    def _one_hot(self) -> Array:
        """(rows, literals + 1), with a last column of ones."""
        shown = one_hot_rows(self.sample.codes, self.sample.offsets).astype(np.float32)
        return np.pad(shown.toarray(), ((0, 0), (0, 1)), constant_values=1)

    def compiles(self, n_terms: int) -> bool:
        return len(self.sample) * len(self._groups) * n_terms >= _KERNEL_WORK and numba_works()

    def threads(self, n_terms: int) -> int:
        """Return how many passes with this many terms are worth running side by side."""
        return numba_threads() if self.compiles(n_terms) else 1

    def counts(self, mixture: Tree, rows: slice = ALL) -> Counts:
        """Return the E-step on a slice of the rows, at the temperature of the mixture."""
        logs, sums = self._pass(mixture, range(len(self.sample))[rows], counting=True)
        sums *= self._unit
        score = mixture.temperature * float(self.sample.weights[rows] @ logs)
        return Counts(score, sums[None, -1:], sums[:-1])

    def log_likelihoods(self, mixture: Tree) -> Floats:
        """Return the log-likelihood of each row. The temperature must be 1."""
        return self._pass(mixture, range(len(self.sample)), counting=False)[0]

    def literal_counts(self, responsibilities: sparse.csr_array) -> Floats:
        """Return the (terms, literals) expected counts, given (terms, rows) responsibilities."""
        cells, patterns = self._layout
        weights = responsibilities.data * self.sample.weights.take(responsibilities.indices)
        counts = np.zeros((responsibilities.shape[0], patterns.shape[0]))
        for column in np.ascontiguousarray(cells.T):
            entries = weights, column.take(responsibilities.indices), responsibilities.indptr
            counts += sparse.csr_array(entries, counts.shape).toarray()  # Repeated entries add up.
        table: Floats = (counts @ patterns)[:, :-1]
        return table

    def _pass(self, mixture: Tree, rows: range, *, counting: bool) -> tuple[Floats, Floats]:
        """Return the rows' tempered log-likelihoods, and the (literals + 1, terms) counts.

        The last row of the counts holds the masses. The counts are in units of the largest weight,
        and mean nothing unless `counting` is set. If the kernel cannot load, NumPy takes over.
        """
        masses, emissions = mixture.masses, mixture.table
        table = np.empty((len(emissions) + 1, len(masses)), np.float32)
        table[:-1] = emissions
        table[-1] = masses
        np.log(np.maximum(table, 1e-37, out=table), out=table)
        table *= 1 / mixture.temperature
        if self.compiles(len(masses)):
            with suppress(KernelUnavailable):
                return self._by_kernel(table, rows, counting)
        return self._by_matrices(table, rows, counting)

    def _by_kernel(self, table: Array, rows: range, counting: bool) -> tuple[Floats, Floats]:
        """Do `_pass` in Numba. `table` is the (literals + 1, terms) tempered log-probabilities."""
        from mlrpoly.learning.models.mixture_kernel import expect

        (cells, patterns) = self._layout
        n_terms = table.shape[1]
        padded = padded_float32((patterns.shape[0], n_terms), _NEVER)
        padded[:, :n_terms] = patterns @ table
        work = padded_float32((1, n_terms))
        logs = np.empty(len(rows))
        sums = np.zeros(table.shape)
        for part in blocks(len(rows), cells=_SUMMED_ROWS):
            block = slice(rows[part].start, rows[part].stop)
            found = padded_float32(padded.shape) if counting else work
            weights = self._weights[block if counting else slice(0)]
            expect(padded, cells[block], weights, work, logs[part], found)
            if counting:
                sums += (self._transposed @ found)[:, :n_terms]
        return logs, sums

    def _matrix(self, rows: range) -> tuple[Any, Any]:
        """Return some rows as a one-hot matrix with a last column of ones, and its transpose.

        Its columns are the literals if the layout is dense, and otherwise the patterns.
        """
        if self._is_dense:
            matrix = self._one_hot[rows.start : rows.stop]
            return matrix, matrix.T
        key = rows.start, rows.stop
        if key not in self._blocks:
            cells = self._layout[0][slice(*key)]
            width = self._layout[1].shape[0]
            cells = np.pad(cells, ((0, 0), (0, 1)), constant_values=width - 1)
            starts = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
            entries = np.ones(cells.size, np.float32), cells.ravel(), starts
            matrix = sparse.csr_array(entries, (len(cells), width))
            self._blocks[key] = matrix, matrix.T
        found: tuple[Any, Any] = self._blocks[key]
        return found

    def _by_matrices(self, table: Array, rows: range, counting: bool) -> tuple[Floats, Floats]:
        """Do `_pass` by matrix products, with the same arguments as `_by_kernel`."""
        table = table if self._is_dense else self._layout[1] @ table
        logs = np.empty(len(rows))
        sums = np.zeros(table.shape)
        ones = np.ones_like(table[0])
        for part in blocks(len(rows), cells=1024):
            block = rows[part]
            matrix, transposed = self._matrix(block)
            # Few terms go along the first axis in memory, where NumPy reduces them faster.
            by_terms = self._is_dense and len(ones) < len(block)
            responsibilities = (table.T @ transposed).T if by_terms else matrix @ table
            peaks = responsibilities.max(axis=1, keepdims=True)
            responsibilities -= peaks
            np.exp(
                np.maximum(responsibilities, NEGLIGIBLE_LOG, out=responsibilities),
                out=responsibilities,
            )
            responsibilities -= np.exp(np.float32(NEGLIGIBLE_LOG))
            totals = responsibilities @ ones
            logs[part] = peaks[:, 0] + np.log(totals, dtype=float)
            if counting:
                responsibilities *= (self._weights[block.start : block.stop] / totals)[:, None]
                sums += transposed @ responsibilities
        return logs, sums if self._is_dense or not counting else self._transposed @ sums


def _groups(sample: Sample) -> list[slice]:
    """Split the columns into groups of neighbours that have few patterns between them.

    A small sample gets smaller groups, since it would not repay the work for each pattern.
    """
    most = min(_GROUP_STATES, len(sample) / 32)
    choices = sample.sizes + (sample.codes.min(axis=0, initial=0) == MISSING)
    starts = [0]
    patterns = 1
    for position, size in enumerate(choices.tolist()):
        if position and patterns * size > most:
            starts.append(position)
            patterns = 1
        patterns *= size
    return list(map(slice, starts, [*starts[1:], len(choices)]))
