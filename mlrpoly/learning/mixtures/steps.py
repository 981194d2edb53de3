"""The steps of smoothed, tempered EM for a latent class model.

Smoothing adds pseudocounts in the M-step. Tempering spreads each row over more terms in the E-step.
Both keep a model with many terms from memorising the training rows.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.learning.mixtures.expectation import MixtureRows
from mlrpoly.learning.mixtures.model import Components, is_heavy
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps
from mlrpoly.learning.shared.priors import Priors

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# A term that explains fewer rows than this is as good as empty.
EMPTY = 1e-3
# A batch has at least this many rows.
_BATCH_ROWS = 400
# A batch should have this many rows for each term. To split the rows into the least number of
# batches at all, a tenth of that is enough.
_ROWS_PER_TERM = 16
_LEAST_BATCHES = 3
_MOST_BATCHES = 16
# In the next three dicts, the key is True for the final fit and False for a trial.
# The plain steps after stepwise EM may cost this many rows times terms times steps, so that a
# small model can converge.
_POLISH_WORK = {False: 500_000, True: 2_000_000}
_PLAIN = {
    False: EMSchedule(least_steps=3, most_steps=100, tolerance=3e-3),
    True: EMSchedule(least_steps=8, most_steps=300, tolerance=5e-4),
}
_STEPWISE = {
    False: EMSchedule(epochs=3, least_steps=1, most_steps=1, tolerance=1e-3),
    True: EMSchedule(epochs=4, least_steps=1, most_steps=6, tolerance=1e-3),
}


def maximized(priors: Priors, counts: Counts, pseudocounts: Floats) -> Components:
    """Take an M-step. `pseudocounts` is (literals, terms), or (literals, 1) for all terms alike."""
    masses = np.maximum(counts.masses / counts.masses.sum(), 1e-300)
    return Components(masses, priors.normalized(counts.table + pseudocounts))


class MixtureSteps(EMSteps[Components]):
    """EM for at most `size` terms, at a temperature T.

    The objective is T·Σ_rows log Σ_terms term(row)^(1/T) + Σ pseudocounts·log factor. Each term
    gets `smoothing` rows of pseudocounts, which follow the marginals. A term that explains
    fewer than `least_rows` is dropped. With 0, none ever is, so the terms keep their numbers.
    """

    def __init__(
        self,
        rows: MixtureRows,
        priors: Priors,
        size: int,
        temperature: float,
        smoothing: float = 1.0,
        *,
        least_rows: float = EMPTY,
    ) -> None:
        self.least_rows = least_rows
        self.rows = rows
        self.priors = priors
        self.size = size
        self.temperature = temperature
        self.sample = rows.sample
        self.threads = rows.threads(size)
        self.pseudocounts = smoothing * priors.sample.unit * priors.marginals

    def schedule(self, *, final: bool) -> EMSchedule:
        """Return the schedule of a run in the final fit, or the shorter one of a trial.

        Stepwise EM is used only where a small part of the rows is enough to move every term.
        """
        count = len(self.sample)
        rows = _ROWS_PER_TERM * self.size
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
        return maximized(self.priors, counts, self.pseudocounts)._replace(
            temperature=self.temperature
        )

    def batch_m_step(self, model: Components, counts: Counts) -> Components:
        """Keep the masses fixed, since a term that one batch has no use for would never recover."""
        return self.m_step(model, counts)._replace(masses=model.masses)

    def penalty(self, model: Components) -> float:
        ratios = np.maximum(model.table / self.priors.marginals, 1e-37).astype(np.float32)
        return float(self.pseudocounts[:, 0] @ np.log(ratios).sum(axis=1))

    def pruned(self, counts: Counts) -> Counts:
        kept = is_heavy(counts.masses, self.least_rows * self.sample.unit)
        if kept.all():
            return counts
        return Counts(counts.log_likelihood, counts.masses[kept], counts.table[:, kept])

    def worthwhile(self, counts: Counts, tolerance: float) -> float:
        """Return the least gain that is worth another step.

        That is the tolerance, scaled by how far the model scores above independent columns.

        A model with fewer parameters than rows can hardly overfit, so it gets a smaller tolerance.
        """
        sample = self.sample
        lead = max(0.1, counts.log_likelihood / sample.total - self.priors.independent)
        return tolerance * lead * min(1.0, counts.table.size * sample.unit / sample.total)
