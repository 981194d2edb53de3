"""Learning factored terms, hidden trees, or the mixture of both that `terms="auto"` gives.

`learn_family` runs the learner of one family. For "auto" it tunes both, and chooses their weights
to maximise the likelihood of held-out rows, which is known as stacking. A family that does not pay
for its size is dropped. After a default fit, one small tree is tried as well, so that the report
can say when "auto" would do much better.
"""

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
from mlrpoly.learning.mixtures.learner import MixtureLearner
from mlrpoly.learning.settings import Factored, HiddenTrees
from mlrpoly.learning.shared.em import run_em
from mlrpoly.learning.shared.family import Learner, Tuning
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.tuning import HeldOut, Trial
from mlrpoly.learning.shared.whole import Member, Whole
from mlrpoly.learning.trees.expectation import TreeRows
from mlrpoly.learning.trees.learner import TreeLearner
from mlrpoly.learning.trees.model import Tree, as_term, of_classes
from mlrpoly.learning.trees.steps import TreeChoices, TreeSteps
from mlrpoly.learning.trees.structure import Shapes
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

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
# The small tree behind the advice is fitted on this many rows, if the columns are in this range.
_PROBE_ROWS = 1500
_PROBE_COLUMNS = range(8, 1501)

# More hidden states than this are allowed only if there is a distinct row for each.
_STATES_FOR_ANY_TABLE = 128


def learn_family(
    sample: Sample,
    whole: Whole,
    terms: Factored | HiddenTrees | str,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Form, Report, Recipe]:
    """Tune and fit factored terms, hidden trees, or both if `terms` is "auto".

    Return the terms, the report for the user, and the recipe that a refit will need. Settings are
    chosen on `sample`, and the final model fits all the rows of `whole`.
    """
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
    """Return a note that recommends "auto" if a hidden tree would add much, and otherwise none.

    `trial` is the best trial of factored terms. One small tree is fitted on a few rows and mixed
    with it. That uses NumPy, so that the default fit does not wait for the trees' kernel to
    compile.
    """
    train, test = held_out.splits[0]
    if len(train.sizes) not in _PROBE_COLUMNS:
        return ()
    train = train.at_most(_PROBE_ROWS, rng)
    choices = TreeChoices(
        hidden_states=8,
        group_size=1,
        smoothing=train.unit / 4,
        transition_smoothing=train.unit,
        epochs=4,
    )
    rows = TreeRows(train, compiling=False)
    steps = TreeSteps(rows, Priors(train), Shapes(train), choices)
    tree = run_em(steps, steps.start(rng), steps.schedule(), rng, progress.tick).model
    logs = TreeRows(test, compiling=False).log_likelihoods(tree)
    own = trial.score.logs[: len(test)]
    first = HeldOut([], test.weights / test.total)
    alone = first.mean(own)
    gain = first.mixed(logs, own)[1] - alone
    if gain < _much(alone):
        return ()
    return (
        f'The columns have local dependencies: terms="auto" would gain some {gain:.1f} nats per '
        "row or more, going by one small hidden tree.",
    )


def _mixed(
    sample: Sample, whole: Whole, rng: np.random.Generator, progress: Progress
) -> tuple[Form, Report, Recipe]:
    """Tune both families, fit those that earn a weight, and return their mixture.

    If no rows can be held out, or the table is too wide for trees, only factored terms are fitted.
    """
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
    """Tell whether the smallest hidden tree on this table is within the default limits."""
    fits = len(sample.owners) <= (HiddenTrees.max_size or math.inf)
    return fits and len(sample.sizes) <= limits.TREE_COLUMNS


def _trials(
    learners: dict[str, Learner[Any]], held_out: HeldOut
) -> tuple[dict[str, Trial], tuple[str, ...]]:
    """Return the best trial of each family, the leader's first, and any notes for the report.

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


def as_nested(scope: Scope, members: Sequence[Member]) -> Nested:
    """Return the members as nested terms: one for each tree, and one for all the factored terms."""
    trees = ((w, m if isinstance(m, Tree) else of_classes(scope, *m[:2])) for w, _, m in members)
    return Nested.collect(scope, (as_term(scope, weight, tree) for weight, tree in trees))
