"""The E-step of a hidden tree, by belief propagation (the upward-downward algorithm).

Many rows are handled at once, so each message is a matrix product in float32. `TreeRows` uses the
Numba kernel where the job is large enough, and otherwise NumPy.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Floats, blocks, padded_float32
from mlrpoly.base.backends import KernelUnavailable, numba_threads, numba_works
from mlrpoly.learning.models.tree import FLOOR, Tree
from mlrpoly.learning.shared.em import ALL, Counts
from mlrpoly.learning.shared.sample import Sample

# benchmarks/learning.py measures the effect of these constants.

# Compiling the kernel pays from this many rows times columns.
_KERNEL_WORK = 2**14
# A call to NumPy costs as much as this many rows, so a smaller table counts as this large.
_CALL_ROWS = 1000
# The kernel works on this many rows at a time.
_KERNEL_ROWS = 32
# A block has at most this many rows times nodes times states, or in Numba rows times columns.
_BLOCK_CELLS = 2**22
# The counts of at most this many rows are added in float32, which bounds the rounding error.
_SUMMED_ROWS = 8192
# Every probability is raised to at least this, so that no row becomes impossible in float32.
_LEAST = 1e-10
# A column with at most this many states is counted by a product with a one-hot matrix.
_ONE_HOT_STATES = 64


class TreeRows:
    """A sample laid out for many E-steps.

    A missing cell is coded as one extra literal that has probability 1, and so is summed out.
    """

    def __init__(self, sample: Sample) -> None:
        work = max(_CALL_ROWS, len(sample)) * len(sample.sizes)
        self.sample = sample
        self._compiling = work >= _KERNEL_WORK
        self._unit = float(sample.weights.max())  # Dividing by it keeps weights within float32.
        self._weights = (sample.weights / self._unit).astype(np.float32)

    def threads(self) -> int:
        """Return how many passes are worth running side by side. NumPy leaves threads to BLAS."""
        return numba_threads() if self._compiling and numba_works() else 1

    def counts(self, tree: Tree, rows: slice = ALL) -> Counts:
        """Return the E-step on a slice of the rows."""
        logs, pairs, emitted = self._pass(tree, range(len(self.sample))[rows], counting=True)
        pairs *= tree.transitions
        pairs *= self._unit
        return Counts(float(self.sample.weights[rows] @ logs), pairs, emitted[:-1] * self._unit)

    def log_likelihoods(self, tree: Tree) -> Floats:
        """Return the log-likelihood of each row."""
        return self._pass(tree, range(len(self.sample)), counting=False)[0]

    def _pass(self, tree: Tree, rows: range, *, counting: bool) -> tuple[Floats, Floats, Floats]:
        """Return the rows' log-likelihoods, the gradient in the transitions, and literal counts.

        The gradient is (nodes, states, states). Multiplied by the transitions, it gives their
        expected counts. The literal counts are (literals + 1, states). Both are in units of the
        largest weight, and are zero unless `counting` is set. If the kernel cannot load, NumPy
        takes over.
        """
        (n_nodes, n_states, _) = tree.transitions.shape
        sample = self.sample
        logs = np.empty(len(rows))
        pairs = np.zeros(tree.transitions.shape)
        emitted = np.zeros((len(tree.table) + 1, n_states))
        compiles = self._compiling and numba_works()
        width = len(sample.sizes) if compiles else n_nodes * n_states
        for part in blocks(len(rows), max(width, _BLOCK_CELLS // _SUMMED_ROWS), _BLOCK_CELLS):
            block = slice(rows[part].start, rows[part].stop)
            literals = sample.codes[block] + sample.offsets[:-1].astype(np.int32)
            literals[sample.codes[block] == MISSING] = len(tree.table)
            task = tree, literals, self._weights[block if counting else slice(0)], logs[part]
            found = None
            if compiles:
                try:
                    found = _by_kernel(*task)
                except KernelUnavailable:
                    return self._pass(tree, rows, counting=counting)
            found = found or self._by_matrices(*task)
            pairs += found[0]
            emitted += found[1]
        return logs, pairs, emitted

    def _by_matrices(
        self, tree: Tree, literals: Array, weights: Array, logs: Floats
    ) -> tuple[Array, Array]:
        """Fill `logs` for one block of rows, and return its gradient and counts as `_pass` does.

        `literals` is (rows, columns). After the upward pass, a node's belief is proportional to
        P(the cells below it | its state). The downward pass turns that into its posterior times the
        row's weight. If `weights` is empty, only the upward pass is made.
        """
        (parents, emitters) = tree.shape
        n_states = tree.table.shape[1]
        transitions = np.maximum(tree.transitions, _LEAST).astype(np.float32)
        emissions = np.vstack([np.maximum(tree.table, _LEAST), np.ones(n_states)], dtype=np.float32)
        beliefs = np.ones((len(parents) + 1, len(literals), n_states), np.float32)
        messages = np.empty_like(beliefs)
        ones = np.ones(n_states, np.float32)
        logs[:] = 0

        def absorb(belief: Array, factors: Array) -> None:
            belief *= factors
            totals = belief @ ones
            if totals.min() < 1e-6:
                logs[:] += np.log(totals)
                belief *= 1 / totals[:, None]
                belief += FLOOR

        for column, node in zip(literals.T, emitters, strict=True):
            absorb(beliefs[node], emissions.take(column, axis=0))
        for node in range(len(parents) - 1, -1, -1):
            np.matmul(beliefs[node], transitions[node].T, out=messages[node])
            if node:
                absorb(beliefs[parents[node]], messages[node])
        logs += np.log(messages[0, :, 0])
        pairs = np.zeros_like(transitions)
        emitted = np.zeros_like(emissions)
        if not len(weights):
            return pairs, emitted
        # The root's parent, -1, is a stand-in that is always in state 0.
        beliefs[-1] = 0
        beliefs[-1, :, 0] = weights
        for node, parent in enumerate(parents):
            context = np.divide(beliefs[parent], messages[node], out=messages[node])
            np.matmul(context.T, beliefs[node], out=pairs[node])
            beliefs[node] *= context @ transitions[node]
        offsets = self.sample.offsets
        for position, (column, node) in enumerate(zip(literals.T, emitters, strict=True)):
            own = np.arange(offsets[position], offsets[position + 1], dtype=np.int32)
            if len(own) > _ONE_HOT_STATES:
                np.add.at(emitted, column, beliefs[node])
            else:
                emitted[own] = (own[:, None] == column).astype(np.float32) @ beliefs[node]
        return pairs, emitted


def _by_kernel(tree: Tree, literals: Array, weights: Array, logs: Floats) -> tuple[Array, Array]:
    """Do what `TreeRows._by_matrices` does in Numba, on arrays that are padded to whole vectors."""
    from mlrpoly.learning.models.tree_kernel import expect

    n_nodes, n_states, _ = tree.transitions.shape
    emissions = padded_float32((len(tree.table) + 1, n_states))
    np.maximum(tree.table, _LEAST, out=emissions[:-1, :n_states], casting="same_kind")
    emissions[-1, :n_states] = 1
    transitions, transposes, pairs = padded_float32((3, n_nodes, emissions.shape[1], n_states))
    inner = slice(None), slice(n_states), slice(n_states)
    np.maximum(tree.transitions, _LEAST, out=transitions[inner], casting="same_kind")
    transposes[:] = transitions.swapaxes(1, 2)
    emitted = padded_float32(emissions.shape)
    work = padded_float32((2, n_nodes + 1, _KERNEL_ROWS, n_states))
    tables = (emissions, transitions, transposes)
    literals = np.ascontiguousarray(literals, np.int32)
    expect(*tree.shape, tables, n_states, literals, weights, work, logs, (emitted, pairs))
    return pairs[inner], emitted[:, :n_states]
