"""The learner for a target: the better predictor of two models, judged on held-out rows.

One is trained for the target, and usually wins. The other is fitted to all columns alike, and wins
where the rows fall into many sharp kinds, or where the class follows a pure rule.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from mlrpoly.base.arrays import MISSING
from mlrpoly.base.progress import Progress
from mlrpoly.learning.families.factored import FactoredFamily
from mlrpoly.learning.models.mixture import as_products, average
from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.models.whole import LaidOut, tuning_rows
from mlrpoly.learning.pipeline.held_out import HeldOut
from mlrpoly.learning.pipeline.search import Trial
from mlrpoly.learning.pipeline.stacking import fitted_alone, tuned
from mlrpoly.learning.predictors.tilt import FreeTilts
from mlrpoly.learning.predictors.training import Trainer, trial_rows
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import FOLDS, Sample
from mlrpoly.learning.two_way.fitting import nearer, table_places
from mlrpoly.recipe import Recipe
from mlrpoly.report import Curve, Report

# These constants were tuned on the tables that benchmarks/classifiers.py names as its practice set.

# A run has this many terms for each class, or fewer if it would have more than the second number.
_TERMS_PER_CLASS = 16
_TERMS_PER_RUN = 200
# With fewer rows that show their class, nothing can be chosen on held-out rows.
_LEAST_ROWS = 20
# The two-way tables pool rare states beyond this many, so that they take less time than training.
_MOST_STATES = 1000


def learn_for_target(
    sample: Sample, target: int, given: Factored, rng: np.random.Generator, progress: Progress
) -> Fit:
    """Return a model that predicts the column at `target`."""
    part, whole = tuning_rows(sample, rng)
    family = FactoredFamily(part, given, rng)
    search = tuned(family, progress)
    choices: dict[str, int | float | str] = {"target": sample.scope.variables[target].name}
    if search.best and (size := _terms_per_class(sample, target, family.room)):
        progress.stage("training", 1)
        trainer = Trainer(sample, target, size, rng)
        logs, steps, scores = trainer.curve(progress)
        rival = _rival_score(search.held_out, search.best, target, rng)
        choices |= {"trained_score": scores[steps], "factored_score": rival}
        if scores[steps] > rival:
            settings = {"position": target, "size": size, "steps": steps}
            fit = _as_fit(sample, trainer.model.mixture(logs), settings, progress)
            choices |= {"size": size, "steps": steps}
            curves: dict[str, Curve] = {"steps": tuple(scores.items())}
            return fit._replace(report=replace(fit.report, choices=choices, curves=curves))
    fit = fitted_alone(search, whole, progress)
    return fit._replace(report=replace(fit.report, choices={**choices, **fit.report.choices}))


def retrained(
    sample: Sample, rng: np.random.Generator, progress: Progress, settings: dict[str, int]
) -> Fit:
    """Train a model afresh with the settings in a recipe, since its early stop is part of it."""
    trainer = Trainer(sample, settings["position"], settings["size"], rng)
    effects = next(islice(trainer.steps(progress), settings["steps"], None))
    return _as_fit(sample, trainer.model.mixture(trainer.model.logs(effects)), settings, progress)


def _as_fit(sample: Sample, mixture: Tree, settings: dict[str, int], progress: Progress) -> Fit:
    """Return a trained mixture as a model, once it has been tilted towards the two-way tables."""
    part, whole = tuning_rows(sample, np.random.default_rng(0))
    if (places := table_places(part, whole, _MOST_STATES)) is not None:
        tilts = FreeTilts(mixture, settings["position"], part, places)
        mixture = nearer(tilts, part, whole, places, progress)
    report = Report(
        learner="factored terms, trained for a target",
        n_rows=sample.total,
        n_terms=len(mixture.masses),
        log_likelihood=whole.mean_log([(1.0, mixture)]),
    )
    return Fit(partial(as_products, sample.scope, mixture), report, Recipe({"target": settings}))


def _terms_per_class(sample: Sample, target: int, room: int) -> int:
    """Return the number of terms to train for each class, or 0 if none can be trained."""
    n_classes = int(sample.sizes[target])
    rows = sample.weights[sample.codes[:, target] != MISSING].sum() / sample.unit
    if rows < _LEAST_ROWS or n_classes < 2 or len(sample.sizes) < 2:
        return 0
    allowed = room // (n_classes * FOLDS)
    return min(_TERMS_PER_CLASS, max(1, _TERMS_PER_RUN // n_classes), allowed)


def _rival_score(held_out: HeldOut, trial: Trial, target: int, rng: np.random.Generator) -> float:
    """Return the score of a trial of factored terms, on the scale of `Trainer.curve`."""
    total = weight = 0.0
    for (_, test), members in zip(held_out.splits, trial.models, strict=True):
        known = test.codes[:, target] != MISSING
        if not known.any():
            continue
        codes = trial_rows(test.codes[known], rng)
        weights = np.tile(test.weights[known], 2)
        for sign, classes in ((1, np.tile(test.codes[known, target], 2)), (-1, MISSING)):
            codes[:, target] = classes
            rows = LaidOut(Sample(test.scope, codes, weights))
            total += sign * weights @ rows.log_likelihoods(average(members))
        weight += weights.sum()
    return float(total / weight) if weight else -np.inf
