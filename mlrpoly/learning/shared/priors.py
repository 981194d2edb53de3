"""Pseudocounts and starting points for the probabilities of literals given hidden states.

Smoothing uses a Dirichlet prior. Its mean is either each column's marginal distribution or, from
`similar`, the states that tend to occur together with those that a term has seen.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import MISSING, Floats
from mlrpoly.learning.shared.sample import Sample

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# This share of a hidden state's first probabilities comes from its seed row.
_SEED_SHARE = 0.25
# A column with more states has too few rows for each pair of them, and keeps its marginals.
_MOST_SIMILAR_STATES = 512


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

    def similar(self, table: Floats) -> Floats:
        """Return the (literals, terms) probabilities to expect in each term, given its counts.

        We count over all terms how often two states of a column fall into the same term. Each term
        then expects the states that go with its own. So a term that has seen the grades 3 and 4
        expects a 5 sooner than a 9, although the order of the states is never used.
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
