"""The default learner: an average of runs of smoothed EM, which is again a sum of products."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly import limits
from mlrpoly.algebra.factored import Products, reduced
from mlrpoly.algebra.scope import Scope
from mlrpoly.errors import LimitError
from mlrpoly.learning.mixtures.em import Priors
from mlrpoly.learning.mixtures.expectation import Rows
from mlrpoly.learning.mixtures.model import Components, Counts
from mlrpoly.learning.mixtures.tuning import Choices, Trial, Tuner, room, run_restarts
from mlrpoly.learning.progress import Progress
from mlrpoly.learning.sample import HELD_OUT, UNTUNED, Sample
from mlrpoly.learning.settings import Factored
from mlrpoly.report import Report
from mlrpoly.threads import map_threads

TUNING_ROWS = 30_000
"""Distinct rows on which settings are chosen and runs start. More only add some passes."""

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_TOLERANCE = 3e-4
_PASSES = 8
_ALIKE = 0.02  # squared distance between the roots of two terms' factors, below which they merge
_DISAGREEMENT = 0.05  # nats per row
_NOTHING = 0.05  # rows

Passes: TypeAlias = Callable[[list[Components], float], list[Counts]]
"""The E-step of each run on a whole table, at a temperature."""


class Whole(NamedTuple):
    """A table of which the sample at hand is only a part."""

    total: float
    passes: Passes


class Fit(NamedTuple):
    components: Components
    report: Report


def passes_over(sample: Sample) -> Passes:
    rows = Rows(sample)

    def passes(members: list[Components], temperature: float) -> list[Counts]:
        threads = rows.threads(len(members[0].masses))
        return map_threads(partial(rows.counts, temperature=temperature), members, threads)

    return passes


def learn_factored(
    sample: Sample,
    given: Factored,
    rng: np.random.Generator,
    progress: Progress,
    whole: Whole | None = None,
) -> tuple[Products, Report]:
    fit = Learner(sample, given, rng, progress, whole).fit()
    terms = as_products(sample.scope, fit.components)
    return terms, replace(fit.report, n_terms=len(terms))


class Learner:
    def __init__(
        self,
        sample: Sample,
        given: Factored,
        rng: np.random.Generator,
        progress: Progress,
        whole: Whole | None = None,
    ) -> None:
        self.given, self.rng, self.progress = given, rng, progress
        self.sample = sample.at_most(TUNING_ROWS, rng)
        self.whole = whole or Whole(sample.total, passes_over(sample))
        self.partial = whole is not None or self.sample is not sample
        terms = min(given.size or 1, len(self.sample)) * (given.restarts or 1)
        if terms * len(sample.owners) > limits.FACTORS:
            raise LimitError(
                f"size times restarts times the {len(sample.owners):,} states of the table is "
                f"above {limits.FACTORS:,} weights. Lower size or restarts."
            )
        settled = all((given.size, given.restarts, given.smoothing, given.temperature))
        self.splits = [] if settled else self.sample.splits(rng, HELD_OUT)
        tuner = Tuner(self.sample, self.splits, given, rng, progress)
        self.trial = tuner.tune() if self.splits else Trial(tuner.untuned(), math.nan, {}, [])
        self.notes = () if settled or self.splits else (UNTUNED,)

    def fit(self) -> Fit:
        choices, priors = self._choices(), Priors(self.sample)
        self.progress.stage("fitting", choices.restarts + _PASSES * self.partial)
        runs = run_restarts(
            Rows(self.sample), priors, choices, _TOLERANCE, self.rng, self.progress, 1
        )
        counts = [run.counts for run in runs]
        for _ in range(_PASSES * self.partial):
            members = [priors.maximize(c, self.sample.unit * priors.marginals) for c in counts]
            counts = list(map(priors.occupied, self.whole.passes(members, choices.temperature)))
            self.progress.step()
        members = [choices.components(priors, c, priors.similar(c)) for c in counts]
        least = _NOTHING * self.sample.unit / self.whole.total
        components = _merged(average([_heavier(member, least) for member in members]))
        report = Report(
            learner="factored terms, smoothed EM",
            n_rows=self.whole.total,
            n_terms=len(components.masses),
            log_likelihood=self.whole.passes([components], 1.0)[0].log_likelihood
            / self.whole.total,
            choices=asdict(choices),
            curves={**self.trial.curves, "objective": tuple(enumerate(runs[0].objectives))},
            converged=all(run.converged for run in runs),
            notes=self.notes,
        )
        return Fit(components, report)

    def _choices(self) -> Choices:
        """Those of the trial; a table far larger than the sample bears more and sharper terms."""
        choices, given = self.trial.choices, self.given
        if not self.partial or choices.size == 1:
            return choices
        growth, most = math.sqrt(self.whole.total / self.sample.total), room(self.sample, given)
        widest = max(choices.size, most // (given.restarts or min(4, choices.restarts)))
        # Runs that agree with each other have found all the terms that there are.
        size = choices.size
        if not given.size and self.trial.averaging_gain > _DISAGREEMENT:
            size = min(widest, round(size * growth))
        return replace(
            choices,
            size=size,
            restarts=given.restarts or max(1, min(choices.restarts, most // size)),
            temperature=given.temperature or 1 + (choices.temperature - 1) / growth,
        )


def _heavier(components: Components, least: float) -> Components:
    kept = components.masses >= min(least, components.masses.max())
    return Components(components.masses[kept], components.table[:, kept])


def average(members: list[Components]) -> Components:
    masses = np.concatenate([member.masses for member in members])
    return Components(masses / masses.sum(), np.hstack([member.table for member in members]))


def _merged(components: Components) -> Components:
    """Heaviest first, each term having absorbed the lighter ones that nearly equal it."""
    order = np.argsort(-components.masses, kind="stable")
    masses, table = components.masses[order], components.table[:, order]
    roots = np.sqrt(table.T)
    roots -= roots.mean(axis=0)  # so that float32 resolves small distances on wide tables
    roots = roots.astype(np.float32)
    norms, leaders = (roots**2).sum(axis=1), np.arange(len(masses))
    for start in range(0, len(masses), 256):
        block = slice(start, start + 256)
        near = norms[block, None] + norms[: block.stop] - 2 * roots[block] @ roots[: block.stop].T
        for term, distances in enumerate(near, start):
            options = np.flatnonzero(distances[:term] < _ALIKE)
            leaders[term] = next((other for other in options if leaders[other] == other), term)
    places = np.unique(leaders, return_inverse=True)[1]
    totals = np.bincount(places, masses).astype(float)
    sums = np.stack([np.bincount(places, masses * row) for row in table])
    return Components(totals, sums / totals)


def as_products(scope: Scope, components: Components) -> Products:
    spans = list(enumerate(pairwise(scope.offsets)))
    terms = (
        reduced(((position, tuple(row[low:high])) for position, (low, high) in spans), mass)
        for mass, row in zip(components.masses.tolist(), components.table.T.tolist(), strict=True)
    )
    return Products.collect(scope, terms)
