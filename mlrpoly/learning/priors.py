"""Pseudocounts and starting points for the tables from hidden states to literals."""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import MISSING, Floats
from mlrpoly.learning.sample import Sample

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_SEED_SHARE = 0.25  # of a hidden state's first emissions that comes from its seed row
_MOST_STATES = 512  # beyond this, a table of states by states is too thin to learn from


class Priors:
    """For one sample. A table is (literals, terms), or for a tree (literals, hidden states)."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self._same_sizes = sample, len(set(sample.scope.sizes)) == 1
        self.marginals = self.normalized(sample.counts[:, None] + sample.unit / 2)
        """(literals, 1)"""
        self.independent = float(sample.counts @ np.log(self.marginals[:, 0])) / sample.total

    def normalized(self, table: Floats) -> Floats:
        """With each variable's rows scaled to sum to 1."""
        sizes = self.sample.sizes
        if self._same_sizes:
            parts = table.reshape(len(sizes), sizes[0], -1)
            return np.asarray(parts / parts.sum(axis=1, keepdims=True)).reshape(table.shape)
        scaled: Floats = table / np.add.reduceat(table, self.sample.offsets[:-1]).repeat(sizes, 0)
        return scaled

    def similar(self, table: Floats) -> Floats:
        """(literals, terms): the states that tend to share a term with those that each term has.

        So a term that has seen the grades 3 and 4 expects a 5 sooner than a 9, although the order
        of the states is never used. The pairs are counted over all terms.
        """
        sample, unit = self.sample, self.sample.unit
        expected = np.repeat(self.marginals, table.shape[1], axis=1)
        factors = self.normalized(table + 1e-9 * unit * self.marginals)
        for size in np.unique(sample.sizes[sample.sizes <= _MOST_STATES]):
            literals = sample.offsets[:-1][sample.sizes == size, None] + np.arange(size)
            seen = table[literals]  # (variables, states, terms)
            others = seen / np.maximum(seen.sum(axis=1, keepdims=True) - unit, unit)
            pairs = others @ seen.swapaxes(1, 2)
            # No row is paired with itself.
            pairs[:, range(size), range(size)] -= (others * np.minimum(seen, unit)).sum(axis=2)
            pairs = np.maximum(pairs, 0) + self.marginals[literals] * unit / 2
            expected[literals] = pairs / pairs.sum(axis=1, keepdims=True) @ factors[literals]
        return expected

    def start(self, size: int, rng: np.random.Generator) -> Floats:
        """A table of at most so many terms, which each lean towards one row."""
        sample = self.sample
        # The largest of log weight plus Gumbel noise are a draw without replacement.
        chosen = np.argsort(np.log(sample.weights) + rng.gumbel(size=len(sample)))[-size:]
        codes, table = sample.codes[chosen], self.marginals.repeat(len(chosen), axis=1)
        terms, columns = np.nonzero(codes != MISSING)
        literals = sample.offsets[columns] + codes[terms, columns]
        table[literals, terms] += _SEED_SHARE / (1 - _SEED_SHARE)
        return self.normalized(table)
