"""Smoothed, tempered EM on a sum of products."""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.learning.em import Counts, Schedule, Steps
from mlrpoly.learning.mixtures.expectation import Rows
from mlrpoly.learning.mixtures.model import Components
from mlrpoly.learning.priors import Priors

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_EMPTY = 1e-3  # rows; a term that explains less is dropped
_BATCH_ROWS, _ROWS_PER_TERM = 400, 16  # in a batch; but there are 3 even with a tenth of the latter
_LEAST_BATCHES, _MOST_BATCHES = 3, 16
# Rows times terms times plain steps after stepwise EM: a small model can afford to converge.
_POLISH_WORK = {False: 500_000, True: 2_000_000}
# For a trial, and for the final fit.
_PLAIN = {False: Schedule(1, 0, 3, 100, 3e-3), True: Schedule(1, 0, 8, 300, 5e-4)}
_STEPWISE = {False: Schedule(0, 3, 1, 1, 1e-3), True: Schedule(0, 4, 1, 6, 1e-3)}


def maximized(priors: Priors, counts: Counts, pseudocounts: Floats) -> Components:
    """The M-step."""
    masses = np.maximum(counts.masses / counts.masses.sum(), 1e-300)
    return Components(masses, priors.normalized(counts.table + pseudocounts))


class MixtureSteps(Steps[Components]):
    """They climb T·Σ_rows log Σ_terms term(row)^(1/T) + Σ pseudocounts·log factor."""

    def __init__(
        self, rows: Rows, priors: Priors, size: int, temperature: float, smoothing: float = 1.0
    ) -> None:
        self.rows, self.priors, self.size, self.temperature = rows, priors, size, temperature
        self.sample, self.threads = rows.sample, rows.threads(size)
        self.pseudocounts = smoothing * priors.sample.unit * priors.marginals

    def schedule(self, *, final: bool) -> Schedule:
        """Stepwise EM pays where a small part of the rows is enough to move every term."""
        count, rows = len(self.sample), _ROWS_PER_TERM * self.size
        if self.size == 1 or count < _LEAST_BATCHES * max(_BATCH_ROWS, rows / 10):
            return _PLAIN[final]
        batches = min(max(_LEAST_BATCHES, count // max(_BATCH_ROWS, rows)), _MOST_BATCHES)
        schedule = _STEPWISE[final]._replace(batches=batches)
        steps = min(_POLISH_WORK[final] // (count * self.size), _PLAIN[final].most_steps)
        return schedule._replace(most_steps=max(schedule.most_steps, steps))

    def start(self, rng: np.random.Generator) -> Components:
        table = self.priors.start(self.size, rng)
        return Components(np.full(table.shape[1], 1 / table.shape[1]), table, self.temperature)

    def e_step(self, model: Components, rows: slice) -> Counts:
        return self.rows.counts(model, rows)

    def m_step(self, model: Components, counts: Counts) -> Components:
        return Components(*maximized(self.priors, counts, self.pseudocounts)[:2], self.temperature)

    def batch_m_step(self, model: Components, counts: Counts) -> Components:
        """With the masses kept even, or a term that one batch has no use for would starve."""
        return self.m_step(model, counts)._replace(masses=model.masses)

    def penalty(self, model: Components) -> float:
        ratios = np.maximum(model.table / self.priors.marginals, 1e-37).astype(np.float32)
        return float(self.pseudocounts[:, 0] @ np.log(ratios).sum(axis=1))

    def pruned(self, counts: Counts) -> Counts:
        kept = counts.masses >= min(_EMPTY * self.sample.unit, counts.masses.max())
        if kept.all():
            return counts
        return Counts(counts.log_likelihood, counts.masses[kept], counts.table[:, kept])

    def worthwhile(self, counts: Counts, tolerance: float) -> float:
        """A share of the lead over independent columns; less where there is little to overfit."""
        sample = self.sample
        lead = max(0.1, counts.log_likelihood / sample.total - self.priors.independent)
        return tolerance * lead * min(1.0, counts.table.size * sample.unit / sample.total)
