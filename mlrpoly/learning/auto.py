"""Both families, mixed on held-out rows; and the probe by which the default recommends that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.learning.em import run_em
from mlrpoly.learning.family import Learner, Tuning
from mlrpoly.learning.mixtures.learner import MixtureLearner
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import Factored, HiddenTrees
from mlrpoly.learning.trees import expectation
from mlrpoly.learning.trees.learner import TreeLearner
from mlrpoly.learning.trees.model import Tree, as_term, of_classes
from mlrpoly.learning.trees.steps import Choices, TreeSteps
from mlrpoly.learning.trees.structure import Shapes
from mlrpoly.learning.tuning import HeldOut, Trial
from mlrpoly.learning.whole import Member, Whole
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

# In nats per row. Checked on rows held out of the training rows of benchmarks/accuracy.py.
_PROMISING = 0.01  # what a family's first trials must add to the other, or it is given up
_WORTH = 0.004  # what a family must add, and as much again for each time that it doubles the size
_MATTERS, _CLEARLY = 0.4, 0.02  # a weight, and the gain for which a second turn counts
_PROBE_ROWS, _PROBE_COLUMNS = 1500, range(8, 1501)

_STATES_FOR_ANY_TABLE = 128  # more hidden states than this need a distinct row each


def learn_family(
    sample: Sample,
    whole: Whole,
    terms: Factored | HiddenTrees | str,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Form, Report, Recipe]:
    """For factored terms, hidden trees, or "auto"."""
    if isinstance(terms, str):
        return _mixed(sample, whole, rng, progress)
    most = max(_STATES_FOR_ANY_TABLE, len(sample))
    if isinstance(terms, HiddenTrees) and (terms.hidden_states or 0) > most:
        raise LimitError(
            f"A table of {len(sample):,} distinct rows allows at most {most:,} hidden states, not "
            f"{terms.hidden_states:,}. Lower hidden_states."
        )
    kind: Any = MixtureLearner if isinstance(terms, Factored) else TreeLearner
    learner: Learner[Any] = kind(sample, whole, terms, rng, progress)
    held_out, trial = learner.tuned()
    fit = learner.fit(trial)
    report = learner.report(fit, trial)
    if trial and terms == Factored():
        report = replace(report, notes=_advice(held_out, trial, rng, progress))
    family = "factored" if isinstance(terms, Factored) else "trees"
    return fit.terms, report, Recipe({family: fit.choices}, fit.runs)


def _advice(
    held_out: HeldOut, trial: Trial, rng: np.random.Generator, progress: Progress
) -> tuple[str, ...]:
    """From one small tree on a few rows, in NumPy, which has nothing to compile."""
    train, test = held_out.splits[0]
    if len(train.sizes) not in _PROBE_COLUMNS:
        return ()
    train = train.at_most(_PROBE_ROWS, rng)
    choices = Choices(8, 1, train.unit / 4, train.unit, epochs=4)
    rows = expectation.Rows(train, compiling=False)
    steps = TreeSteps(rows, Priors(train), Shapes(train), choices)
    tree = run_em(steps, steps.start(rng), steps.schedule(), rng, progress.tick).model
    logs = expectation.Rows(test, compiling=False).log_likelihoods(tree)
    own, first = trial.score.logs[: len(test)], HeldOut([], test.weights / test.total)
    alone = first.mean(own)
    if (gain := first.mixed(logs, own)[1] - alone) < _much(alone):
        return ()
    return (
        f'The columns have local dependencies: terms="auto" would gain some {gain:.1f} nats per '
        "row or more, going by one small hidden tree.",
    )


def _mixed(
    sample: Sample, whole: Whole, rng: np.random.Generator, progress: Progress
) -> tuple[Form, Report, Recipe]:
    learners: dict[str, Learner[Any]] = {
        "factored": MixtureLearner(sample, whole, Factored(), rng, progress),
        "trees": TreeLearner(sample, whole, HiddenTrees(), rng, progress),
    }
    held_out = HeldOut.of(sample, rng)
    if not held_out.splits or not _suits_trees(sample):
        return learn_family(sample, whole, Factored(), rng, progress)
    trials, notes = _trials(learners, held_out)
    weights = _weights(trials, held_out)
    fits = {name: learners[name].fit(trials[name]) for name in learners if weights[name]}
    choices: dict[str, Any] = {}
    for name in learners:
        choices[f"{name}_score"] = held_out.mean(trials[name].score.logs)
        choices[f"{name}_weight"] = weights[name]
        if name in fits:
            choices |= {f"{name}_{key}": value for key, value in fits[name].choices.items()}
        elif not notes:
            notes = (f"The family {name!r} gains too little for its size, and was dropped.",)
    members = [
        (weights[name] * weight, layout, model)
        for name, fit in fits.items()
        for weight, layout, model in fit.members
    ]
    terms = as_nested(sample.scope, members) if len(fits) > 1 else next(iter(fits.values())).terms
    report = Report(
        learner="factored terms and hidden trees, mixed on held-out rows",
        n_rows=whole.total,
        n_terms=len(terms),
        log_likelihood=whole.mean_log(members),
        choices=choices,
        curves={f"{n}_{key}": curve for n in fits for key, curve in trials[n].curves.items()},
        converged=all(fit.converged for fit in fits.values()),
        notes=notes,
    )
    runs = fits["factored"].runs if "factored" in fits else ()
    return terms, report, Recipe({name: fit.choices for name, fit in fits.items()}, runs)


def _suits_trees(sample: Sample) -> bool:
    fits = len(sample.owners) <= (HiddenTrees.max_size or math.inf)
    return fits and len(sample.sizes) <= limits.TREE_COLUMNS


def _trials(
    learners: dict[str, Learner[Any]], held_out: HeldOut
) -> tuple[dict[str, Trial], tuple[str, ...]]:
    """One family is tuned alone, and the other for what it adds to that one.

    Factored terms, which are cheaper, go first unless the trees start far ahead. Where the trees
    then turn out to matter, the factored terms get a second turn, as their complement.
    """
    tuners = {name: learner.tuner(held_out) for name, learner in learners.items()}
    factored, trees = (held_out.mean(tuner.probe().score.logs) for tuner in tuners.values())
    first, second = reversed(tuners) if trees - factored > _much(factored) else tuners
    leader = _confirmed(tuners[first])
    tuner = learners[second].tuner(held_out._replace(rival=leader.score.logs))
    if (probe := tuner.probe()).score.value - held_out.mean(leader.score.logs) < _PROMISING:
        note = f"The family {second!r} added little in its first trials, and was given up."
        return {first: leader, second: probe._replace(size=0)}, (note,)
    follower = _confirmed(tuner)
    weight, score = held_out.mixed(follower.score.logs, leader.score.logs)
    if first == "factored" and weight > _MATTERS:
        again = _confirmed(learners[first].tuner(held_out._replace(rival=follower.score.logs)))
        if held_out.mixed(follower.score.logs, again.score.logs)[1] > score + _CLEARLY:
            leader = again
    return {first: leader, second: follower}, ()


def _confirmed(tuner: Tuning) -> Trial:
    trial = tuner.tune()
    return trial._replace(score=tuner.confirmed(trial))


def _much(score: float) -> float:
    """A gain over this score that a user would care about."""
    return max(0.5, -score / 100)


def _weights(trials: dict[str, Trial], held_out: HeldOut) -> dict[str, float]:
    """Of the best mixture; or all on one family, where the other does not pay for its size."""
    (first, leader), (second, follower) = trials.items()
    if not follower.size:
        return {first: 1.0, second: 0.0}
    weight, score = held_out.mixed(leader.score.logs, follower.score.logs)
    options = [(score - _WORTH * (1 + math.log2(leader.size + follower.size)), weight)]
    for share, trial in ((1.0, leader), (0.0, follower)):
        options.append((held_out.mean(trial.score.logs) - _WORTH * math.log2(trial.size), share))
    weight = max(options)[1]
    return {first: weight, second: 1 - weight}


def as_nested(scope: Scope, members: Sequence[Member]) -> Nested:
    """A term for each tree, and one for all the factored terms together."""
    trees = ((w, m if isinstance(m, Tree) else of_classes(scope, *m[:2])) for w, _, m in members)
    return Nested.collect(scope, (as_term(scope, weight, tree) for weight, tree in trees))
