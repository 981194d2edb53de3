"""Pseudocounts and starting points for the probabilities of literals given hidden states.

Smoothing uses a Dirichlet prior. Its mean is either each column's marginal distribution or, from
`similar` and `along_scales`, the states that go with those that a term has seen.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mlrpoly.algebra.scopes.variables import ordered_codes
from mlrpoly.base.arrays import MISSING, Floats
from mlrpoly.learning.shared.sample import Sample

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# This share of a hidden state's first probabilities comes from its seed row.
_SEED_SHARE = 0.25
# A column with more states has too few rows for each pair of them, and keeps its marginals.
_MOST_SIMILAR_STATES = 512
# On a scale, states count as near when about this share of the rows lies between them.
_BANDWIDTH = 0.1
# It takes about this many rows for each pair of states to learn which of them go together.
_ROWS_PER_PAIR = 4


class Priors:
    """The priors of one sample.

    A `table` here is a (literals, terms) array. For a tree, the hidden states take the place of the
    terms.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._same_sizes = len(set(sample.scope.sizes)) == 1
        self.marginals = self.normalized(sample.counts[:, None] + sample.unit / 2)
        """(literals, 1): each column's distribution, smoothed by half a row for each state."""
        self.independent = float(sample.counts @ np.log(self.marginals[:, 0])) / sample.total
        """The mean log-likelihood of the model in which the columns are independent."""

    def normalized(self, table: Floats) -> Floats:
        """Return the table scaled so that, in each term, the literals of each column sum to 1."""
        sizes = self.sample.sizes
        if self._same_sizes:
            parts = table.reshape(len(sizes), sizes[0], -1)
            return np.asarray(parts / parts.sum(axis=1, keepdims=True)).reshape(table.shape)
        scaled: Floats = table / np.add.reduceat(table, self.sample.offsets[:-1]).repeat(sizes, 0)
        return scaled

    @cached_property
    def kernels(self) -> list[tuple[range, Floats]]:
        """For each column whose states lie on a scale: its literals, and its `_neighbours`."""
        scope = self.sample.scope
        orders = ((scope.literals(p), ordered_codes(variable)) for p, variable in enumerate(scope))
        return [
            (literals, _neighbours(self.marginals[literals, 0], order))
            for literals, order in orders
            if 2 < len(order) <= _MOST_SIMILAR_STATES
        ]

    @cached_property
    def _spreading(self) -> tuple[Any, Floats]:
        """The weighted kernels as one sparse matrix, and the marginals of the other columns."""
        sample = self.sample
        others = self.marginals.copy()
        blocks = [sparse.csr_array((size, size)) for size in sample.scope.sizes]
        for literals, kernel in self.kernels:
            position = sample.owners[literals.start]
            # Integers may be mere codes, so their order is trusted less than that of bins.
            is_binned = sample.scope.variables[position].edges is not None
            blocks[position] = kernel * (len(kernel) if is_binned else math.sqrt(len(kernel)))
            others[literals] = 0
        return sparse.block_diag(blocks, "csr"), others

    def along_scales(self, table: Floats) -> Floats:
        """Return pseudocounts for the counts in a table, in units of the smoothing.

        Where a column's states lie on a scale, they spread each term's counts to nearby states,
        and there are more of them for more states. Elsewhere they are the marginals.
        """
        if not self.kernels:
            return self.marginals
        kernels, others = self._spreading
        shares = self.normalized(table + self.sample.unit * self.marginals)
        return np.asarray(kernels @ shares + others)

    def similar(self, table: Floats) -> Floats:
        """Return the (literals, terms) probabilities to expect in each term, given its counts.

        We count over all terms how often two states of a column fall into the same term. Each term
        then expects the states that go with its own. So a term that has seen the grades 3 and 4
        expects a 5 sooner than a 9. Where the rows are too few to show that, a column whose states
        lie on a scale leans on their order instead.
        """
        sample = self.sample
        unit = self.sample.unit
        expected = np.repeat(self.marginals, table.shape[1], axis=1)
        factors = self.normalized(table + 1e-9 * unit * self.marginals)
        for size in np.unique(sample.sizes[sample.sizes <= _MOST_SIMILAR_STATES]):
            literals = sample.offsets[:-1][sample.sizes == size, None] + np.arange(size)
            seen = table[literals]  # (variables, states, terms)
            others = seen / np.maximum(seen.sum(axis=1, keepdims=True) - unit, unit)
            pairs = others @ seen.swapaxes(1, 2)
            # No row is paired with itself.
            pairs[:, range(size), range(size)] -= (others * np.minimum(seen, unit)).sum(axis=2)
            pairs = np.maximum(pairs, 0) + self.marginals[literals] * unit / 2
            expected[literals] = pairs / pairs.sum(axis=1, keepdims=True) @ factors[literals]
        for own, kernel in self.kernels:
            share = min(0.5, _ROWS_PER_PAIR * kernel.size * unit / sample.total)
            expected[own] += share * (kernel @ factors[own] - expected[own])
        return expected

    def start(self, size: int, rng: np.random.Generator) -> Floats:
        """Return a first table, in which each term is the marginals shifted towards a random row.

        It has `size` terms, or one for each row if the sample has fewer rows than that.
        """
        sample = self.sample
        # The largest of log weight plus Gumbel noise are a draw without replacement.
        chosen = np.argsort(np.log(sample.weights) + rng.gumbel(size=len(sample)))[-size:]
        codes = sample.codes[chosen]
        table = self.marginals.repeat(len(chosen), axis=1)
        terms, columns = np.nonzero(codes != MISSING)
        literals = sample.offsets[columns] + codes[terms, columns]
        table[literals, terms] += _SEED_SHARE / (1 - _SEED_SHARE)
        return self.normalized(table)


def _neighbours(marginals: Floats, order: list[int]) -> Floats:
    """Return a (states, states) kernel, whose columns are distributions over the nearby states.

    `order` lists the states that lie on the scale. Distances are in shares of the rows, so the
    kernel does not depend on the column's unit. Sinkhorn's scaling makes it keep the marginals.
    """
    ranks = np.full(len(marginals), np.nan)
    ranks[order] = marginals[order].cumsum() - marginals[order] / 2
    distances = np.nan_to_num(np.abs(ranks[:, None] - ranks), nan=2 * _BANDWIDTH)
    np.fill_diagonal(distances, 0)
    joint = np.exp(-distances / _BANDWIDTH)
    scales = marginals
    for _ in range(20):
        scales = np.sqrt(scales * marginals / (joint @ scales))
    joint *= scales[:, None]
    return np.asarray(joint / joint.sum(axis=0))
