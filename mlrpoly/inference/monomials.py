"""The NumPy scorer for the expanded form."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from mlrpoly.algebra.coefficients import log_abs
from mlrpoly.algebra.terms import AnyTerms, Likelihood
from mlrpoly.arrays import MISSING, Codes, Floats, Integers, blocks
from mlrpoly.inference.circuit import Circuit, build_circuit
from mlrpoly.inference.scorer import (
    CANCELLATION,
    TINY,
    Mixture,
    Neighbours,
    log_likelihoods,
    quiet_log,
    shares,
)

_LOG_RANGE = 600  # what float64 holds, less room for sums
_CIRCUIT_CELLS = 2**17  # nodes times rows in a block; tuned with benchmarks/queries.py


def incidence_matrix(monomials: list[tuple[int, ...]], n_literals: int) -> sparse.csr_array:
    """(terms, literals): 1 where the term holds the literal."""
    starts = np.cumsum([0, *map(len, monomials)])
    literals = np.fromiter(chain.from_iterable(monomials), np.intp, starts[-1])
    shape = len(monomials), n_literals
    return sparse.csr_array((np.ones(len(literals)), literals, starts), shape=shape)


class MonomialMixture(Mixture):
    """A mixture of uniform distributions on subcubes.

    A row is scored against the uniform distribution, which keeps wide scopes in range:
    P(row) = U(row)·Σ mass·Π gain, where a literal's gain is its variable's number of states if the
    row shows that state, 0 if it shows another, and 1 if the cell is missing. Only terms of very
    high degree or tiny mass can still leave the range of floats; then all is done in logs.
    """

    def __init__(self, terms: AnyTerms) -> None:
        super().__init__(terms)
        keys = list(terms.coefficients)
        self.incidence = incidence_matrix(keys, len(self.owners))
        log_gains = self.incidence @ self.log_sizes[self.owners]
        log_values = np.array([log_abs(value) for value in terms.coefficients.values()])
        self.log_masses = log_values + (log_abs(terms.scope.volume()) - log_gains)
        self.circuit: Circuit | None = None
        if (
            len(keys)
            and self.log_masses.min() > -_LOG_RANGE
            and log_gains.max() + max(0, self.log_masses.max()) < _LOG_RANGE
        ):
            self.circuit = build_circuit(keys, np.exp(self.log_masses), len(self.owners))

    def log_uniform(self, codes: Codes) -> Floats:
        logs: Floats = (codes != MISSING) @ -self.log_sizes
        return logs

    def gains(self, codes: Codes) -> Floats:
        """(literals, rows)"""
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
        if self.circuit is None:
            return super().log_sums(codes)
        return quiet_log(self.circuit_sums(self.circuit, codes)) + self.log_uniform(codes)

    def circuit_sums(self, circuit: Circuit, codes: Codes) -> Floats:
        """Σ mass·Π gain for each row."""
        sums = np.empty(len(codes))
        for rows in blocks(len(codes), circuit.n_nodes, _CIRCUIT_CELLS):
            nodes = _forward(circuit, self.gains(codes[rows]))
            sums[rows] = np.einsum("hr,hr->r", circuit.weights @ nodes, nodes[circuit.heads])
        return sums

    def neighbours(self, codes: Codes) -> Neighbours:
        if self.circuit is not None:
            values, sums = self.circuit_neighbours(self.circuit, codes)
            return Neighbours(values, self.log_uniform(codes), sums * CANCELLATION)
        values = np.empty((len(codes), len(self.owners)))
        sums, log_unit = np.empty(len(codes)), self.log_uniform(codes)
        for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners))):
            gains = self.gains(codes[rows])
            sums[rows], slopes, peaks = self._slopes_by_logs(gains)
            values[rows] = self._from_slopes(codes[rows], gains, sums[rows], slopes)
            log_unit[rows] += peaks
        return Neighbours(values, log_unit, np.maximum(sums * CANCELLATION, TINY))

    def circuit_neighbours(self, circuit: Circuit, codes: Codes) -> tuple[Floats, Floats]:
        """The neighbours' values and each row's own sum, by one pass forward and one back."""
        values, sums = np.empty((len(codes), len(self.owners))), np.empty(len(codes))
        transposed, gather_parents, gather_leaves = self._backward_matrices
        first = 1 + len(self.owners)
        for rows in blocks(len(codes), circuit.n_nodes, _CIRCUIT_CELLS):
            nodes = _forward(circuit, self.gains(codes[rows]))
            heads, tails = nodes[circuit.heads], circuit.weights @ nodes
            sums[rows] = np.einsum("hr,hr->r", heads, tails)
            slopes = transposed @ heads  # (nodes, rows): the derivative in each node
            slopes[circuit.heads] += tails
            inner = slopes[first:]
            for level, gather in zip(circuit.levels[::-1], gather_parents[::-1], strict=True):
                slopes[: gather.shape[0]] += gather @ (inner[level] * nodes[circuit.leaves[level]])
            slopes[:first] += gather_leaves @ (inner * nodes[circuit.parents])
            values[rows] = self._from_slopes(
                codes[rows], nodes[1:first], sums[rows], slopes[1:first]
            )
        return values, sums

    @cached_property
    def _backward_matrices(self) -> tuple[Any, list[Any], Any]:
        """The transposed weights, and sparse matrices that add rows up by parent and by leaf."""
        circuit, first = self.circuit, 1 + len(self.owners)
        assert circuit is not None

        def gather(targets: Integers, height: int) -> Any:
            return incidence_matrix([(target,) for target in targets], height).T.tocsr()

        by_parent = [gather(circuit.parents[part], first + part.start) for part in circuit.levels]
        return circuit.weights.T.tocsr(), by_parent, gather(circuit.leaves, first)

    def _slopes_by_logs(self, gains: Floats) -> tuple[Floats, Floats, Floats]:
        """The sum and its derivative in each gain, in units whose logs come third."""
        live = np.maximum(gains, 1)
        misses = self.incidence @ (gains == 0).astype(float)  # (terms, rows)
        logs = self.incidence @ np.log(live) + self.log_masses[:, None]
        logs[misses > 1] = -np.inf
        scaled, peaks = shares(logs.T)
        # A term that one cell contradicts still counts in the derivative for that cell.
        whole, near = scaled.T * (misses == 0), scaled.T * (misses == 1)
        slopes = np.where(gains > 0, self.incidence.T @ whole / live, self.incidence.T @ near)
        return whole.sum(axis=0), slopes, peaks

    def _from_slopes(self, codes: Codes, gains: Floats, sums: Floats, slopes: Floats) -> Floats:
        # The sum is linear in one variable's gains: the terms without it, plus Σ gain·slope.
        without = sums - np.add.reduceat(gains * slopes, self.offsets[:-1])  # (variables, rows)
        values: Floats = without[self.owners] + self._literal_sizes * slopes
        np.divide(values, self._literal_sizes, out=values, where=(codes.T == MISSING)[self.owners])
        return values.T

    def draw(self, chosen: Integers, rng: np.random.Generator) -> Codes:
        codes = rng.integers(self.sizes, size=(len(chosen), len(self.sizes)))
        held = self.incidence[chosen].tocoo()
        codes[held.row, self.owners[held.col]] = self.literal_codes[held.col]
        return codes


def _forward(circuit: Circuit, gains: Floats) -> Floats:
    """(nodes, rows)"""
    nodes = np.empty((circuit.n_nodes, gains.shape[1]))
    nodes[0], nodes[1 : 1 + len(gains)] = 1, gains
    inner = nodes[1 + len(gains) :]
    for level in circuit.levels:
        np.multiply(nodes[circuit.parents[level]], nodes[circuit.leaves[level]], out=inner[level])
    return nodes
