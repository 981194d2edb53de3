"""Latent class analysis, which `mp.Classes` asks for.

Plain EM runs from many random starts, and the best run is continued to convergence. If the number
of classes is left open, it rises from 1 until the Bayesian information criterion (BIC) stops
falling.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import entr, softmax

from mlrpoly.base import limits
from mlrpoly.base.progress import Progress
from mlrpoly.circuits.mixture import one_hot_rows
from mlrpoly.errors import LimitError
from mlrpoly.learning.families.factored import MixtureSteps
from mlrpoly.learning.models.mixture import as_products
from mlrpoly.learning.models.privacy import without_light_states
from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.settings import Classes
from mlrpoly.learning.shared.em import EMSchedule, run_em, run_restarts, seeds
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import LOWERED, Sample
from mlrpoly.recipe import Recipe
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

    def __init__(self, rows: LaidOut, size: int, *, keeps_ids: bool = False) -> None:
        super().__init__(rows, Priors(rows.sample), size, 1.0, _SMOOTHING, keeps_ids=keeps_ids)

    def has_converged(self, counts: object, gain: float, tolerance: float) -> bool:
        return gain < tolerance


def learn_classes(
    sample: Sample, given: Classes, rng: np.random.Generator, progress: Progress
) -> Fit:
    """Return the model with the given number of classes, or with the lowest BIC."""
    rows = LaidOut(sample)
    if given.n_classes:
        return _best_start(rows, given.n_classes, given.starts, rng, progress)
    fits: list[Fit] = []
    criteria: list[float] = []
    while len(fits) < sample.most_states and (
        not fits or len(fits) <= np.argmin(criteria) + _FURTHER_CLASSES
    ):
        fits.append(_best_start(rows, len(fits) + 1, given.starts, rng, progress))
        criteria.append(float(fits[-1].report.choices["BIC"]))
    fit = fits[int(np.argmin(criteria))]
    curves = {"BIC": (*enumerate(criteria, 1),), **fit.report.curves}
    return fit._replace(report=replace(fit.report, curves=curves))


def _best_start(
    rows: LaidOut, count: int, starts: int, rng: np.random.Generator, progress: Progress
) -> Fit:
    """Return the best of `starts` runs with `count` classes, run to convergence."""
    if min(count, len(rows.sample)) * len(rows.sample.owners) > limits.FACTORS:
        raise LimitError(f"The classes would take over {limits.FACTORS:,} weights. Ask for fewer.")
    steps = _ClassSteps(rows, count)
    progress.stage(f"{count} classes", starts)
    runs = run_restarts([(steps, s) for s in seeds(rng, starts)], _SEARCH, progress, bar_steps=1)
    best = max(runs, key=lambda run: run.objectives[-1])
    fit = fit_classes(rows, rng, progress, best.model, keeps_ids=False)
    alike = sum(run.objectives[-1] > best.objectives[-1] - _SAME_OPTIMUM for run in runs)
    notes = []
    if alike == 1 and starts > 1:
        notes.append("Only one start reached this likelihood: raise starts.")
    if rows.sample.least_weight and count > rows.sample.most_states:
        notes.append(LOWERED.format("n_classes", count, fit.report.n_terms))
    elif fit.report.n_terms < count:
        notes.append(f"The rows fill only {fit.report.n_terms} of the {count} classes.")
    report = replace(
        fit.report,
        choices={**fit.report.choices, "starts": starts, "starts at the best": alike},
        curves={"objective": (*enumerate(best.objectives),)},
        notes=tuple(notes),
    )
    return fit._replace(report=report)


def fit_classes(
    rows: LaidOut, rng: np.random.Generator, progress: Progress, start: Tree, *, keeps_ids: bool
) -> Fit:
    """Run EM from `start` to convergence.

    The classes keep their order. Those of too few rows are dropped, unless `keeps_ids` is set. The
    report's likelihood and information criteria are computed again in float64.
    """
    sample = rows.sample
    steps = _ClassSteps(rows, len(start.masses), keeps_ids=keeps_ids)
    run = run_em(steps, start, _POLISH, rng, progress.tick)
    model = steps.m_step(run.model, without_light_states(run.model, run.counts, sample))
    masses, table = model.masses, model.table
    logs = one_hot_rows(sample.codes, sample.offsets) @ np.log(table) + np.log(masses)
    score = float(sample.weights @ np.logaddexp.reduce(logs, axis=1))
    entropy = float(sample.weights @ entr(softmax(logs, axis=1)).sum(axis=1)) / sample.total
    parameters = len(masses) * (len(table) - len(sample.sizes) + 1) - 1
    report = Report(
        learner=NAME,
        n_rows=sample.total,
        n_terms=len(masses),
        log_likelihood=score / sample.total,
        choices={
            "classes": len(masses),
            "parameters": parameters,
            "BIC": parameters * math.log(sample.total) - 2 * score,
            "AIC": 2 * parameters - 2 * score,
            "entropy": 1 - entropy / math.log(len(masses)) if len(masses) > 1 else 1.0,
        },
        converged=run.converged,
    )
    recipe = Recipe({"classes": {}}, keeps_ids=keeps_ids)
    return Fit(partial(as_products, sample.scope, model), report, recipe)
