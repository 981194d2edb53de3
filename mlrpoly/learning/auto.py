"""Learning factored terms, hidden trees, or the mixture of both that the default and "auto" give.

`learn_family` runs the learner of one family. For a mixture it tries both, and chooses their
weights to maximise the likelihood of held-out rows, which is known as stacking. A family that does
not pay for its size is dropped. The default tries one small setting of the trees, and "auto" tunes
both families for what they add to each other. Either result is then moved to agree with the
two-way tables of the rows.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.base import limits
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.learning.members import member_terms
from mlrpoly.learning.mixtures.learner import MixtureLearner, SharedTermsLearner
from mlrpoly.learning.settings import Factored, HiddenTrees
from mlrpoly.learning.shared.family import Learner, Tuning
from mlrpoly.learning.shared.sample import UNTUNED, Sample
from mlrpoly.learning.shared.tuning import HeldOut, Trial
from mlrpoly.learning.shared.whole import Whole
from mlrpoly.learning.trees.learner import SmallTreeLearner, TreeLearner
from mlrpoly.learning.two_way.fitting import agreeing
from mlrpoly.recipe import Recipe
from mlrpoly.report import Curve, Report

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.
# Gains are in nats per row.

# The second family is given up unless its first trials add this much to the first family.
_PROMISING = 0.01
# A second family must gain this much, and as much again for each doubling of the model's size.
_DOUBLING_COST = 0.004
# If the trees get more than this weight, the factored terms are tuned a second time.
_MATTERS = 0.4
# That second tuning is kept if it gains this much.
_CLEARLY = 0.02
# The trees have at most this size, and each family may lose this share of its score to be lighter.
_TREES_SIZE = 2**21
_LIGHTER_LOSS = 0.0005
# The default leaves factored terms out if their first trial gets less weight than this.
_NEGLIGIBLE = 0.15
# The default adds trees to factored terms if they gain this much, and this share of the score.
_WORTH_TREES = 0.05
_WORTH_TREES_SHARE = 0.005

# More hidden states than this are allowed only if there is a distinct row for each.
_STATES_FOR_ANY_TABLE = 128

_DROPPED = "The family {!r} gains too little for its size, and was dropped."


def learn_family(
    sample: Sample,
    whole: Whole,
    terms: Factored | HiddenTrees | str | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Form, Report, Recipe]:
    """Tune and fit factored terms, hidden trees, or both if `terms` is None or "auto".

    Return the terms, the report for the user, and the recipe that a refit will need. Settings are
    chosen on `sample`, and the final model fits all the rows of `whole`.
    """
    if terms is None or isinstance(terms, str):
        return _mixed(sample, whole, rng, progress, is_quick=terms is None)
    most = max(_STATES_FOR_ANY_TABLE, len(sample))
    if isinstance(terms, HiddenTrees) and (terms.hidden_states or 0) > most:
        raise LimitError(
            f"A table of {len(sample):,} distinct rows allows at most {most:,} hidden states, not "
            f"{terms.hidden_states:,}. Lower hidden_states."
        )
    kind: Any = MixtureLearner if isinstance(terms, Factored) else TreeLearner
    learner: Learner[Any] = kind(sample, whole, terms, rng, progress)
    trial = learner.tuned()
    fit = learner.fit(trial)
    found = member_terms(sample.scope, fit.members)
    family = "factored" if isinstance(terms, Factored) else "trees"
    return found, learner.report(fit, trial, len(found)), Recipe({family: fit.choices}, fit.runs)


def _mixed(
    sample: Sample, whole: Whole, rng: np.random.Generator, progress: Progress, *, is_quick: bool
) -> tuple[Form, Report, Recipe]:
    """Try both families, fit those that earn a weight, and return their mixture.

    If no rows can be held out, or the table does not suit trees, only factored terms are fitted.
    """
    kinds = (MixtureLearner, SmallTreeLearner) if is_quick else (SharedTermsLearner, TreeLearner)
    learners: dict[str, Learner[Any]] = {
        "factored": kinds[0](sample, whole, Factored(), rng, progress),
        "trees": kinds[1](sample, whole, HiddenTrees(_TREES_SIZE), rng, progress),
    }
    held_out = HeldOut.of(sample, rng)
    trials, weights = _chosen(learners, held_out, is_quick=is_quick)
    fits = {name: learners[name].fit(trials.get(name)) for name in learners if weights[name]}
    members = [
        (weights[name] * weight, layout, model)
        for name, fit in fits.items()
        for weight, layout, model in fit.members
    ]
    members = agreeing(members, sample, whole, progress)
    terms = member_terms(sample.scope, members)
    choices: dict[str, Any] = {}
    curves: dict[str, Curve] = {}
    for name in learners:
        if name in trials:
            choices[f"{name}_score"] = held_out.mean(trials[name].score.logs)
        choices[f"{name}_weight"] = weights[name]
        if name in fits:
            # In the default's report, the settings of factored terms go by their plain names.
            prefix = "" if is_quick and name == "factored" else f"{name}_"
            own = learners[name].report_curves(fits[name], trials.get(name))
            curves |= {prefix + key: curve for key, curve in own.items()}
            choices |= {prefix + key: value for key, value in fits[name].choices.items()}
    dropped = [] if is_quick else [name for name in trials if name not in fits]
    report = Report(
        learner="factored terms and hidden trees, mixed on held-out rows",
        n_rows=whole.total,
        n_terms=len(terms),
        log_likelihood=whole.mean_log(members),
        choices=choices,
        curves=curves,
        converged=all(fit.converged for fit in fits.values()),
        notes=tuple(map(_DROPPED.format, dropped)) if trials else (UNTUNED,),
    )
    runs = fits["factored"].runs if "factored" in fits else ()
    families = {name: fit.choices for name, fit in fits.items()}
    return terms, report, Recipe(families, runs, fits_two_way=True)


def _chosen(
    learners: dict[str, Learner[Any]], held_out: HeldOut, *, is_quick: bool
) -> tuple[dict[str, Trial], dict[str, float]]:
    """Return the best trial of each family that was tried, and the weight of each family."""
    factored = learners["factored"]
    if not held_out.splits or not _suits_trees(factored.sample):
        trials = {"factored": factored.tuner(held_out).tune()} if held_out.splits else {}
        return trials, {"factored": 1.0, "trees": 0.0}
    trials = (_quick_trials if is_quick else _trials)(learners, held_out)
    weights = _weights(trials, held_out)
    if not is_quick:
        trials = {name: _lightened(name, trial, weights[name]) for name, trial in trials.items()}
    return trials, weights


def _suits_trees(sample: Sample) -> bool:
    """Tell whether the smallest hidden tree on this table is within the default limits."""
    fits = len(sample.owners) <= _TREES_SIZE
    return fits and len(sample.sizes) <= limits.TREE_COLUMNS


def _quick_trials(learners: dict[str, Learner[Any]], held_out: HeldOut) -> dict[str, Trial]:
    """Return a trial of each family, the leader's first. One that is given up has the size 0.

    The trees get one trial. Factored terms are tuned, unless their first trial adds little to it.
    """
    tuner = learners["factored"].tuner(held_out)
    factored, trees = tuner.probe(), learners["trees"].tuner(held_out).probe()
    weight = held_out.mixed(factored.score.logs, trees.score.logs)[0]
    lead = trees.score.value - factored.score.value
    if weight < _NEGLIGIBLE and lead > _much(factored.score.value):
        return {"trees": trees, "factored": factored._replace(size=0)}
    factored = tuner.tune()
    alone = held_out.mean(factored.score.logs)
    gain = held_out.mixed(trees.score.logs, factored.score.logs)[1] - alone
    is_worthwhile = gain > max(_WORTH_TREES, -_WORTH_TREES_SHARE * alone)
    return {"factored": factored, "trees": trees if is_worthwhile else trees._replace(size=0)}


def _trials(learners: dict[str, Learner[Any]], held_out: HeldOut) -> dict[str, Trial]:
    """Return the best trial of each family, the leader's first.

    The leader is tuned alone, and the other family for what it adds to the leader. Factored terms,
    which are cheaper, lead unless the trees start far ahead. If the trees then turn out to matter,
    the factored terms are tuned again to complement them. A family that is given up gets a trial of
    size 0.
    """
    tuners = {name: learner.tuner(held_out) for name, learner in learners.items()}
    factored, trees = (held_out.mean(tuner.probe().score.logs) for tuner in tuners.values())
    first, second = reversed(tuners) if trees - factored > _much(factored) else tuners
    leader = _confirmed(tuners[first])
    tuner = learners[second].tuner(held_out._replace(rival=leader.score.logs))
    probe = tuner.probe()
    if probe.score.value - held_out.mean(leader.score.logs) < _PROMISING:
        return {first: leader, second: probe._replace(size=0)}
    follower = _confirmed(tuner)
    weight, score = held_out.mixed(follower.score.logs, leader.score.logs)
    if first == "factored" and weight > _MATTERS:
        again = _confirmed(learners[first].tuner(held_out._replace(rival=follower.score.logs)))
        if held_out.mixed(follower.score.logs, again.score.logs)[1] > score + _CLEARLY:
            leader = again
    return {first: leader, second: follower}


def _confirmed(tuner: Tuning) -> Trial:
    trial = tuner.tune()
    return trial._replace(score=tuner.confirmed(trial))


def _lightened(family: str, trial: Trial, weight: float) -> Trial:
    """Return the trial with only as many runs or trees as the held-out rows show to pay."""
    name = "restarts" if family == "factored" else "trees"
    loss = -_LIGHTER_LOSS * trial.score.value / max(weight, 0.01)
    count = trial.score.enough_runs(getattr(trial.choices, name), max(loss, 0))
    return trial._replace(choices=replace(trial.choices, **{name: count}))


def _much(score: float) -> float:
    """Return the gain over this mean log-likelihood that a user would care about."""
    return max(0.5, -score / 100)


def _weights(trials: dict[str, Trial], held_out: HeldOut) -> dict[str, float]:
    """Return each family's weight: the best mixture, or one family alone if size outweighs gain."""
    (first, leader), (second, follower) = trials.items()
    if not follower.size:
        return {first: 1.0, second: 0.0}
    weight, score = held_out.mixed(leader.score.logs, follower.score.logs)
    options = [(score - _DOUBLING_COST * (1 + math.log2(leader.size + follower.size)), weight)]
    for share, trial in ((1.0, leader), (0.0, follower)):
        options.append(
            (held_out.mean(trial.score.logs) - _DOUBLING_COST * math.log2(trial.size), share)
        )
    weight = max(options)[1]
    return {first: weight, second: 1 - weight}
