"""Latent class analysis, which `mp.Classes` asks for.

Plain EM runs from many random starts, and the best run is continued to convergence. If the number
of classes is left open, it rises from 1 until the Bayesian information criterion (BIC) stops
falling.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import entr, softmax

from mlrpoly.base import limits
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.inference.factored.scorer import one_hot_rows
from mlrpoly.learning.mixtures.expectation import MixtureRows
from mlrpoly.learning.mixtures.model import Components
from mlrpoly.learning.mixtures.steps import EMPTY, MixtureSteps
from mlrpoly.learning.settings import Classes
from mlrpoly.learning.shared.em import EMSchedule, run_em, run_restarts, seeds
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.report import Report

NAME = "latent classes, EM"

# This many rows of smoothing change no estimate, and leave every assignment some probability.
_SMOOTHING = 1e-6
_SEARCH = EMSchedule(least_steps=10, most_steps=500, tolerance=2e-6)
_POLISH = EMSchedule(least_steps=50, most_steps=5000, tolerance=1e-9)
# Two runs within this many nats per row are taken to have found the same optimum.
_SAME_OPTIMUM = 2e-4
# The search tries this many more classes after the lowest BIC so far.
_FURTHER_CLASSES = 2


class _ClassSteps(MixtureSteps):
    """EM for the maximum likelihood: no tempering, next to no smoothing, and a fixed tolerance."""

    def __init__(self, rows: MixtureRows, size: int, *, keep_empty: bool = False) -> None:
        super().__init__(
            rows, Priors(rows.sample), size, 1.0, _SMOOTHING, least_rows=0 if keep_empty else EMPTY
        )

    def worthwhile(self, counts: object, tolerance: float) -> float:
        return tolerance


def learn_classes(
    sample: Sample, given: Classes, rng: np.random.Generator, progress: Progress
) -> tuple[Components, Report]:
    """Return the model with the given number of classes or the lowest BIC, and its report."""
    rows = MixtureRows(sample)
    if given.n_classes:
        return _best_start(rows, given.n_classes, given.starts, rng, progress)
    fits: list[tuple[Components, Report]] = []
    criteria: list[float] = []
    while len(fits) < len(sample) and (
        not fits or len(fits) <= np.argmin(criteria) + _FURTHER_CLASSES
    ):
        fits.append(_best_start(rows, len(fits) + 1, given.starts, rng, progress))
        criteria.append(float(fits[-1][1].choices["BIC"]))
    components, report = fits[int(np.argmin(criteria))]
    return components, replace(report, curves={"BIC": (*enumerate(criteria, 1),), **report.curves})


def _best_start(
    rows: MixtureRows, count: int, starts: int, rng: np.random.Generator, progress: Progress
) -> tuple[Components, Report]:
    """Return the best of `starts` runs with `count` classes, run to convergence, and its report."""
    if min(count, len(rows.sample)) * len(rows.sample.owners) > limits.FACTORS:
        raise LimitError(f"The classes would take over {limits.FACTORS:,} weights. Ask for fewer.")
    steps = _ClassSteps(rows, count)
    progress.stage(f"{count} classes", starts)
    runs = run_restarts([(steps, s) for s in seeds(rng, starts)], _SEARCH, progress, bar_steps=1)
    best = max(runs, key=lambda run: run.objectives[-1])
    components, report = polished(rows, best.model, rng, progress)
    alike = sum(run.objectives[-1] > best.objectives[-1] - _SAME_OPTIMUM for run in runs)
    notes = []
    if alike == 1 and starts > 1:
        notes.append("Only one start reached this likelihood: raise starts.")
    if report.n_terms < count:
        notes.append(f"The rows fill only {report.n_terms} of the {count} classes.")
    return components, replace(
        report,
        choices={**report.choices, "starts": starts, "starts at the best": alike},
        curves={"objective": (*enumerate(best.objectives),)},
        notes=tuple(notes),
    )


def polished(
    rows: MixtureRows,
    start: Components,
    rng: np.random.Generator,
    progress: Progress,
    *,
    keep_empty: bool = False,
) -> tuple[Components, Report]:
    """Run EM from `start` to convergence, and return the model and its report.

    The classes keep their order. Empty ones are dropped, unless `keep_empty` is set. The report's
    likelihood and information criteria are computed again in float64.
    """
    sample = rows.sample
    steps = _ClassSteps(rows, len(start.masses), keep_empty=keep_empty)
    run = run_em(steps, start, _POLISH, rng, progress.tick)
    components = steps.m_step(run.model, run.counts)
    masses = components.masses
    table = components.table
    logs = one_hot_rows(sample.codes, sample.offsets) @ np.log(table) + np.log(masses)
    score = float(sample.weights @ np.logaddexp.reduce(logs, axis=1))
    doubt = float(sample.weights @ entr(softmax(logs, axis=1)).sum(axis=1)) / sample.total
    parameters = len(masses) * (len(table) - len(sample.sizes) + 1) - 1
    return components, Report(
        learner=NAME,
        n_rows=sample.total,
        n_terms=len(masses),
        log_likelihood=score / sample.total,
        choices={
            "classes": len(masses),
            "parameters": parameters,
            "BIC": parameters * math.log(sample.total) - 2 * score,
            "AIC": 2 * parameters - 2 * score,
            "entropy": 1 - doubt / math.log(len(masses)) if len(masses) > 1 else 1.0,
        },
        converged=run.converged,
    )
