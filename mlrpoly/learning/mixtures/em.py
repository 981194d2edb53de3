"""One run of smoothed EM on a sum of products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlrpoly.arrays import Floats
from mlrpoly.inference.factored.scorer import one_hot_rows
from mlrpoly.learning.mixtures.expectation import Rows
from mlrpoly.learning.mixtures.model import Components, Counts
from mlrpoly.learning.sample import Sample

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_SEED_SHARE = 0.25  # of a new term's factors that comes from its seed row
_LEAST_STEPS, _MOST_STEPS = 8, 300
_EMPTY = 1e-3  # rows; a term that explains less is dropped
_MOST_STATES = 512  # beyond this, a table of states by states is too thin to learn from


class Run(NamedTuple):
    counts: Counts
    """Of the last E-step. The smoothing of the last M-step is left open, to be tuned."""
    objectives: list[float]
    converged: bool


class Priors:
    """The pseudocounts with which the factors of a sample's terms are smoothed."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.marginals = self.normalized(sample.counts[:, None] + sample.unit / 2)
        """(literals, 1)"""
        self.independent = float(sample.counts @ np.log(self.marginals[:, 0])) / sample.total

    def normalized(self, table: Floats) -> Floats:
        """With each variable's rows scaled to sum to 1."""
        totals = np.add.reduceat(table, self.sample.offsets[:-1])
        scaled: Floats = table / totals[self.sample.owners]
        return scaled

    def similar(self, counts: Counts) -> Floats:
        """(literals, terms): the states that tend to share a term with those that each term has.

        So a term that has seen the grades 3 and 4 expects a 5 sooner than a 9, although the order
        of the states is never used. The pairs are counted over all terms.
        """
        sample, unit = self.sample, self.sample.unit
        expected = np.repeat(self.marginals, len(counts.masses), axis=1)
        factors = self.normalized(counts.table + 1e-9 * unit * self.marginals)
        for size in np.unique(sample.sizes[sample.sizes <= _MOST_STATES]):
            literals = sample.offsets[:-1][sample.sizes == size, None] + np.arange(size)
            seen = counts.table[literals]  # (variables, states, terms)
            others = seen / np.maximum(seen.sum(axis=1, keepdims=True) - unit, unit)
            pairs = others @ seen.swapaxes(1, 2)
            # No row is paired with itself.
            pairs[:, range(size), range(size)] -= (others * np.minimum(seen, unit)).sum(axis=2)
            pairs = np.maximum(pairs, 0) + self.marginals[literals] * unit / 2
            expected[literals] = pairs / pairs.sum(axis=1, keepdims=True) @ factors[literals]
        return expected

    def maximize(self, counts: Counts, pseudocounts: Floats) -> Components:
        """The M-step."""
        masses = np.maximum(counts.masses / counts.masses.sum(), 1e-300)
        return Components(masses, self.normalized(counts.table + pseudocounts))

    def occupied(self, counts: Counts) -> Counts:
        kept = counts.masses >= min(_EMPTY * self.sample.unit, counts.masses.max())
        if kept.all():
            return counts
        return Counts(counts.log_likelihood, counts.masses[kept], counts.table[:, kept])

    def start(self, size: int, rng: np.random.Generator) -> Components:
        """Terms that each lean towards one row."""
        sample = self.sample
        # The largest of log weight plus Gumbel noise are a draw without replacement.
        seeds = np.argsort(np.log(sample.weights) + rng.gumbel(size=len(sample)))[-size:]
        shown = one_hot_rows(sample.codes[seeds], sample.offsets).toarray().T
        table = self.normalized(_SEED_SHARE * shown + (1 - _SEED_SHARE) * self.marginals)
        return Components(np.full(len(seeds), 1 / len(seeds)), table)


def run_em(
    rows: Rows,
    priors: Priors,
    components: Components,
    temperature: float,
    tolerance: float,
    tick: Callable[[], None],
) -> Run:
    """Climb T·Σ_rows log Σ_terms term(row)^(1/T) + Σ pseudocounts·log factor, which never falls.

    It ends when a step gains less than `tolerance` of the lead over independent columns; or less
    still, where there are more rows than parameters and so little to overfit.
    """
    sample = rows.sample
    pseudocounts = sample.unit * priors.marginals
    tolerance *= min(1.0, components.table.size * sample.unit / sample.total)
    objectives: list[float] = []
    for step in range(_MOST_STEPS):
        tick()
        counts = rows.counts(components, temperature)
        penalty = float((pseudocounts * np.log(components.table / priors.marginals)).sum())
        objectives.append((counts.log_likelihood + penalty) / sample.total)
        counts = priors.occupied(counts)
        lead = max(0.1, counts.log_likelihood / sample.total - priors.independent)
        if len(counts.masses) == 1 or (
            step >= _LEAST_STEPS and objectives[-1] - objectives[-2] < tolerance * lead
        ):
            return Run(counts, objectives, True)
        components = priors.maximize(counts, pseudocounts)
    return Run(counts, objectives, False)
