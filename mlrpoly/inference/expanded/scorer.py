"""The NumPy scorer for the expanded form.

The forward pass evaluates a `Trie` of the monomials level by level. The backward pass is
reverse-mode differentiation of that trie. Where the trie's numbers could leave the range of floats,
both passes work on the single terms instead, in logs.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.literals import Literals
from mlrpoly.algebra.numbers.coefficients import log_abs
from mlrpoly.algebra.numbers.vectors import logs_of
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Codes, Floats, Integers, blocks
from mlrpoly.base.logarithms import TINY, quiet_log, scaled_exp
from mlrpoly.inference.expanded.trie import Trie, build_trie
from mlrpoly.inference.scorer import CANCELLATION, LeaveOneOut, Mixture, log_likelihoods

_LOG_RANGE = 600  # what float64 holds, less room for sums
_TRIE_CELLS = 2**17  # nodes times rows in a block; tuned with benchmarks/queries.py


def incidence_matrix(monomials: Literals, n_literals: int) -> sparse.csr_array:
    """Return a sparse (terms, literals) matrix with a 1 where the term holds the literal."""
    literals, starts = monomials.literals, np.append(0, monomials.degrees.cumsum())
    shape = len(monomials), n_literals
    return sparse.csr_array((np.ones(len(literals)), literals, starts), shape=shape)


class MonomialMixture(Mixture):
    """A mixture of uniform distributions on subcubes.

    A row is scored against the uniform distribution, which keeps wide scopes in range:
    P(row) = U(row)·Σ mass·Π gain, where a literal's gain is its variable's number of states if the
    row shows that state, 0 if it shows another, and 1 if the cell is missing. Only terms of very
    high degree or tiny mass can still leave the range of floats; then all is done in logs.
    """

    def __init__(self, terms: Monomials) -> None:
        super().__init__(terms)
        self.monomials = keys = list(terms.arrays.monomials())
        self.incidence = incidence_matrix(terms.arrays, len(self.owners))
        log_gains = self.incidence @ self.log_sizes[self.owners]
        log_values = logs_of(terms.values.vector())
        self.log_masses = log_values + (log_abs(terms.scope.volume()) - log_gains)
        self.trie: Trie | None = None
        if (
            len(keys)
            and self.log_masses.min() > -_LOG_RANGE
            and log_gains.max() + max(0, self.log_masses.max()) < _LOG_RANGE
        ):
            self.trie = build_trie(keys, np.exp(self.log_masses), len(self.owners))

    def log_uniform(self, codes: Codes) -> Floats:
        """Return the log of each row's probability under the uniform distribution."""
        logs: Floats = (codes != MISSING) @ -self.log_sizes
        return logs

    def gains(self, codes: Codes) -> Floats:
        """Return the gain of each literal in each row, with shape (literals, rows)."""
        cells = codes.T[self.owners]
        gains: Floats = (cells == self.literal_codes[:, None]) * self._literal_sizes
        gains += cells == MISSING
        return gains

    @cached_property
    def _literal_sizes(self) -> Floats:
        return self.sizes[self.owners, None].astype(float)

    def term_logs(self, codes: Codes) -> Floats:
        logs: Floats = (self.incidence @ quiet_log(self.gains(codes))).T
        logs += self.log_masses
        logs += self.log_uniform(codes)[:, None]
        return logs

    def weighted_term_logs(self, weights: Mapping[int, Likelihood]) -> Floats:
        log_gains, log_uniform = np.zeros(len(self.owners)), 0.0
        for position, likelihood in weights.items():
            if not likelihood:
                return np.full(len(self.log_masses), -np.inf)
            logs = log_likelihoods(likelihood, self.sizes[position])
            log_mean = np.logaddexp.reduce(logs) - self.log_sizes[position]
            log_gains[self.offsets[position] : self.offsets[position + 1]] = logs - log_mean
            log_uniform += log_mean
        result: Floats = self.incidence @ log_gains + self.log_masses + log_uniform
        return result

    def log_sums(self, codes: Codes) -> Floats:
        if self.trie is None:
            return super().log_sums(codes)
        return quiet_log(self.trie_sums(self.trie, codes)) + self.log_uniform(codes)

    def trie_sums(self, trie: Trie, codes: Codes) -> Floats:
        """Return Σ mass·Π gain for each row, with shape (rows,)."""
        sums = np.empty(len(codes))
        for rows in blocks(len(codes), trie.n_nodes, _TRIE_CELLS):
            nodes = _forward(trie, self.gains(codes[rows]))
            sums[rows] = np.einsum("hr,hr->r", trie.weights @ nodes, nodes[trie.heads])
        return sums

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        if self.trie is not None:
            values, sums = self.trie_leave_one_out(self.trie, codes)
            return LeaveOneOut(values, self.log_uniform(codes), sums * CANCELLATION)
        values = np.empty((len(codes), len(self.owners)))
        sums, log_unit = np.empty(len(codes)), self.log_uniform(codes)
        for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners))):
            gains = self.gains(codes[rows])
            sums[rows], gradients, peaks = self._gradients_by_logs(gains)
            values[rows] = self._from_gradients(codes[rows], gains, sums[rows], gradients)
            log_unit[rows] += peaks
        return LeaveOneOut(values, log_unit, np.maximum(sums * CANCELLATION, TINY))

    def trie_leave_one_out(self, trie: Trie, codes: Codes) -> tuple[Floats, Floats]:
        """Return the (rows, literals) leave-one-out sums and the (rows,) sums.

        Both are in units of the row's uniform probability.
        """
        values, sums = np.empty((len(codes), len(self.owners))), np.empty(len(codes))
        transposed, gather_parents, gather_leaves = self._backward_matrices
        first = 1 + len(self.owners)
        for rows in blocks(len(codes), trie.n_nodes, _TRIE_CELLS):
            nodes = _forward(trie, self.gains(codes[rows]))
            heads, tails = nodes[trie.heads], trie.weights @ nodes
            sums[rows] = np.einsum("hr,hr->r", heads, tails)
            gradients = transposed @ heads  # (nodes, rows): the derivative in each node
            gradients[trie.heads] += tails
            inner = gradients[first:]
            for level, gather in zip(trie.levels[::-1], gather_parents[::-1], strict=True):
                gradients[: gather.shape[0]] += gather @ (inner[level] * nodes[trie.leaves[level]])
            gradients[:first] += gather_leaves @ (inner * nodes[trie.parents])
            values[rows] = self._from_gradients(
                codes[rows], nodes[1:first], sums[rows], gradients[1:first]
            )
        return values, sums

    @cached_property
    def _backward_matrices(self) -> tuple[Any, list[Any], Any]:
        """Return the transposed weights, and matrices that add rows up by parent and by leaf."""
        trie, first = self.trie, 1 + len(self.owners)
        assert trie is not None

        def gather(targets: Integers, height: int) -> Any:
            return incidence_matrix(Literals(np.ones_like(targets), targets), height).T.tocsr()

        by_parent = [gather(trie.parents[part], first + part.start) for part in trie.levels]
        return trie.weights.T.tocsr(), by_parent, gather(trie.leaves, first)

    def _gradients_by_logs(self, gains: Floats) -> tuple[Floats, Floats, Floats]:
        """Differentiate the sum in each literal's gain, without the trie.

        It returns the (rows,) sums, the (literals, rows) gradients, and the (rows,) logs of the
        unit in which both are given.
        """
        live = np.maximum(gains, 1)
        misses = self.incidence @ (gains == 0).astype(float)  # (terms, rows)
        logs = self.incidence @ np.log(live) + self.log_masses[:, None]
        logs[misses > 1] = -np.inf
        scaled, peaks = scaled_exp(logs.T)
        # A term that one cell contradicts still counts in the derivative for that cell.
        whole, near = scaled.T * (misses == 0), scaled.T * (misses == 1)
        gradients = np.where(gains > 0, self.incidence.T @ whole / live, self.incidence.T @ near)
        return whole.sum(axis=0), gradients, peaks

    def _from_gradients(
        self, codes: Codes, gains: Floats, sums: Floats, gradients: Floats
    ) -> Floats:
        """Return the (rows, literals) leave-one-out sums, from (literals, rows) gradients."""
        # The sum is linear in one variable's gains: the terms without it, plus Σ gain·gradient.
        without = sums - np.add.reduceat(gains * gradients, self.offsets[:-1])  # (variables, rows)
        values: Floats = without[self.owners] + self._literal_sizes * gradients
        np.divide(values, self._literal_sizes, out=values, where=(codes.T == MISSING)[self.owners])
        return values.T

    def profiles(self) -> Floats:
        held = self.incidence.T.toarray()
        fixed = np.add.reduceat(held, self.offsets[:-1])[self.owners]
        return np.asarray(held + (1 - fixed) / self._literal_sizes)

    def draw(self, chosen: Integers, rng: np.random.Generator) -> Codes:
        codes = rng.integers(self.sizes, size=(len(chosen), len(self.sizes)))
        held = self.incidence[chosen].tocoo()
        codes[held.row, self.owners[held.col]] = self.literal_codes[held.col]
        return codes


def _forward(trie: Trie, gains: Floats) -> Floats:
    """Return the value of every node, with shape (nodes, rows), from (literals, rows) gains."""
    nodes = np.empty((trie.n_nodes, gains.shape[1]))
    nodes[0], nodes[1 : 1 + len(gains)] = 1, gains
    inner = nodes[1 + len(gains) :]
    for level in trie.levels:
        np.multiply(nodes[trie.parents[level]], nodes[trie.leaves[level]], out=inner[level])
    return nodes
