"""The learner for a target: the better predictor of two models, judged on held-out rows.

One is trained for the target, and usually wins. The other is fitted to all columns alike, and wins
where the rows fall into many sharp kinds, or where the class follows a pure rule.
"""

from __future__ import annotations

from itertools import islice

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.base.arrays import MISSING
from mlrpoly.base.progress import Progress
from mlrpoly.learning.members import member_terms
from mlrpoly.learning.mixtures.expectation import MixtureRows
from mlrpoly.learning.mixtures.learner import MixtureLearner
from mlrpoly.learning.mixtures.model import Components, average
from mlrpoly.learning.mixtures.tuning import room
from mlrpoly.learning.predictors.training import Trainer, trial_rows
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.shared.sample import FOLDS, Sample
from mlrpoly.learning.shared.tuning import HeldOut, Trial
from mlrpoly.learning.shared.whole import tuning_rows
from mlrpoly.learning.two_way.fitting import agreeing
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

# These constants were tuned on the tables that benchmarks/classifiers.py names as its practice set.

# A run has this many terms for each class, or fewer if it would have more than the second number.
_TERMS_PER_CLASS = 16
_TERMS_PER_RUN = 200
# With fewer rows that show their class, nothing can be chosen on held-out rows.
_LEAST_ROWS = 20


def learn_for_target(
    sample: Sample, target: int, given: Factored, rng: np.random.Generator, progress: Progress
) -> tuple[Form, Report, Recipe]:
    """Return the terms, report and recipe of a model that predicts the column at `target`."""
    learner = MixtureLearner(*tuning_rows(sample, rng), given, rng, progress)
    held_out = HeldOut.of(learner.sample, rng)
    trial = learner.tuner(held_out).tune() if held_out.splits else None
    choices: dict[str, int | float | str] = {"target": sample.scope.variables[target].name}
    if trial and (size := _terms_per_class(sample, target, given)):
        progress.stage("training", 1)
        trainer = Trainer(sample, target, size, rng)
        logs, steps, scores = trainer.curve(progress)
        rival = _rival_score(held_out, trial, target, rng)
        choices |= {"trained_score": scores[steps], "factored_score": rival}
        if scores[steps] > rival:
            members = [(1.0, MixtureRows, trainer.model.components(logs))]
            terms = member_terms(sample.scope, members)
            report = Report(
                learner="factored terms, trained for a target",
                n_rows=sample.total,
                n_terms=len(terms),
                log_likelihood=learner.whole.mean_log(members),
                choices=choices | {"size": size, "steps": steps},
                curves={"steps": tuple(scores.items())},
            )
            return (
                terms,
                report,
                Recipe({"target": {"position": target, "size": size, "steps": steps}}),
            )
    fit = learner.fit(trial)
    fit = fit._replace(members=agreeing(fit.members, learner.sample, learner.whole, progress))
    terms = member_terms(sample.scope, fit.members)
    report = learner.report(fit._replace(choices=choices | fit.choices), trial, len(terms))
    return terms, report, Recipe({"factored": fit.choices}, fit.runs, fits_two_way=True)


def retrained(
    sample: Sample, settings: dict[str, int], rng: np.random.Generator, progress: Progress
) -> Components:
    """Train a model afresh, with the settings in a recipe."""
    trainer = Trainer(sample, settings["position"], settings["size"], rng)
    effects = next(islice(trainer.steps(progress), settings["steps"], None))
    return trainer.model.components(trainer.model.logs(effects))


def _terms_per_class(sample: Sample, target: int, given: Factored) -> int:
    """Return the number of terms to train for each class, or 0 if none can be trained."""
    n_classes = int(sample.sizes[target])
    rows = sample.weights[sample.codes[:, target] != MISSING].sum() / sample.unit
    if rows < _LEAST_ROWS or n_classes < 2 or len(sample.sizes) < 2:
        return 0
    allowed = room(sample, given) // (n_classes * FOLDS)
    return min(_TERMS_PER_CLASS, max(1, _TERMS_PER_RUN // n_classes), allowed)


def _rival_score(held_out: HeldOut, trial: Trial, target: int, rng: np.random.Generator) -> float:
    """Return the score of a trial of factored terms, on the scale of `Trainer.curve`."""
    total = weight = 0.0
    for (_, test), members in zip(held_out.splits, trial.members, strict=True):
        known = test.codes[:, target] != MISSING
        if not known.any():
            continue
        codes = trial_rows(test.codes[known], rng)
        weights = np.tile(test.weights[known], 2)
        for sign, classes in ((1, np.tile(test.codes[known, target], 2)), (-1, MISSING)):
            codes[:, target] = classes
            rows = MixtureRows(Sample(test.scope, codes, weights))
            total += sign * weights @ rows.log_likelihoods(average(members))
        weight += weights.sum()
    return float(total / weight) if weight else -np.inf
