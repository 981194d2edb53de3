"""The pipeline for factored terms, hidden trees, and the mixture of both.

`learn_average` tunes each family, weighs the families on held-out rows (which is known as
stacking), fits those that earn a weight, and makes the result agree with the two-way tables. The
default, "auto" and a single family differ only in the families that they bring. `fitted` is the
second half of that, and with a start it is a refit.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.progress import Progress
from mlrpoly.learning.families.factored import FactoredFamily
from mlrpoly.learning.families.family import Average, Choices, Family
from mlrpoly.learning.families.trees import SmallTreeFamily, TreeFamily
from mlrpoly.learning.models.mixture import as_products
from mlrpoly.learning.models.tree import as_nested
from mlrpoly.learning.models.whole import Whole
from mlrpoly.learning.pipeline.held_out import HeldOut
from mlrpoly.learning.pipeline.search import Trial, Tuner
from mlrpoly.learning.settings import Factored, HiddenTrees
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import LOWERED, UNTUNED, Sample
from mlrpoly.learning.two_way.fitting import agreeing
from mlrpoly.recipe import Recipe
from mlrpoly.report import Curve, Report

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# A second family must gain this many nats per row. The default, which is to be small and quick,
# also asks for this share of the score.
_LEAST_GAIN = 0.01
_LEAST_SHARE = 0.005
# Beside factored terms, the trees have at most this size.
_TREES_SIZE = 2**21

_MIXED = "factored terms and hidden trees, mixed on held-out rows"
_DROPPED = "The family {!r} gains too little for its size, and was dropped."


class Part(NamedTuple):
    """A family with its settings, its weight in the model, and the average to start from."""

    family: Family[Any]
    choices: Choices
    weight: float = 1.0
    start: Average | None = None


def learn_average(
    sample: Sample,
    whole: Whole,
    terms: Factored | HiddenTrees | str | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    """Tune and fit factored terms, hidden trees, or both if `terms` is None or "auto".

    Settings are chosen on `sample`, and the final model fits all the rows of `whole`.
    """
    family: Family[Any]
    if isinstance(terms, Factored | HiddenTrees):
        kind: Any = FactoredFamily if isinstance(terms, Factored) else TreeFamily
        family = kind(sample, terms, rng)
        return fitted_alone(tuned(family, progress), whole, progress)
    held_out = HeldOut.of(sample, rng)
    searches = [Tuner(FactoredFamily(sample, Factored(), rng), held_out, progress)]
    suits_trees = len(sample.owners) <= _TREES_SIZE and len(sample.sizes) <= limits.TREE_COLUMNS
    if held_out.splits and suits_trees:
        family = (TreeFamily if terms else SmallTreeFamily)(sample, HiddenTrees(_TREES_SIZE), rng)
        searches.append(Tuner(family, held_out, progress))
    weights = _weights(searches, held_out, is_quick=terms is None)
    parts = [final_part(search, whole, weights[search]) for search in searches if weights[search]]
    fit = fitted(parts, whole, progress, fits_two_way=True)

    choices: dict[str, Any] = {}
    curves: dict[str, Curve] = {}
    for search in searches:
        name = search.family.name
        if search.best:
            choices[f"{name}_score"] = held_out.mean(search.best.score.logs)
        choices[f"{name}_weight"] = weights[search]
        if weights[search]:
            # In the default's report, the settings of factored terms go by their plain names.
            prefix = f"{name}_" if terms or name == "trees" else ""
            own = search.curves() | {"objective": fit.report.curves[name]}
            curves |= {prefix + key: curve for key, curve in own.items()}
            choices |= {prefix + key: value for key, value in fit.recipe.families[name].items()}
    choices.setdefault("trees_weight", 0.0)
    dropped = [search.family.name for search in searches if terms and not weights[search]]
    notes = tuple(map(_DROPPED.format, dropped)) if held_out.splits else (UNTUNED,)
    return fit._replace(report=replace(fit.report, choices=choices, curves=curves, notes=notes))


def tuned(family: Family[Any], progress: Progress) -> Tuner:
    """Return a finished search. It has no trial if nothing is open, or no rows can be held out."""
    held_out = HeldOut.none() if family.is_settled else HeldOut.of(family.sample, family.rng)
    search = Tuner(family, held_out, progress)
    if held_out.splits:
        search.tune()
    return search


def final_part(search: Tuner, whole: Whole, weight: float = 1.0) -> Part:
    """Return the settings for all the rows: those of the best trial, or else the smallest."""
    family, trial = search.family, search.best
    if trial is None:
        return Part(family, family.untuned(), weight)
    if not whole.is_larger:
        return Part(family, trial.choices, weight)
    growth = whole.total / family.sample.total
    return Part(family, family.for_whole(trial.choices, growth, trial.score.averaging_gain), weight)


def fitted_alone(search: Tuner, whole: Whole, progress: Progress) -> Fit:
    """Fit one family. It is held to the two-way tables unless the user has fixed its size."""
    family, part = search.family, final_part(search, whole)
    size_name = family.axes[0].name
    asked = getattr(family.given, size_name)
    fit = fitted([part], whole, progress, fits_two_way=not asked)
    notes = [] if search.best or family.is_settled else [UNTUNED]
    if asked and family.sample.least_weight and part.choices[size_name] < asked:
        notes.append(LOWERED.format(size_name, asked, part.choices[size_name]))
    report = replace(
        fit.report,
        learner=family.title,
        choices=part.choices,
        curves=search.curves() | {"objective": fit.report.curves[family.name]},
        notes=tuple(notes),
    )
    return fit._replace(report=report)


def fitted(parts: list[Part], whole: Whole, progress: Progress, *, fits_two_way: bool) -> Fit:
    """Fit each part with its settings, and mix them. The report has each part's objective."""
    averages = {p.family.name: p.family.fit(p.choices, whole, progress, p.start) for p in parts}
    members = [
        (part.weight * weight, model)
        for part in parts
        for weight, model in averages[part.family.name].members
    ]
    sample = parts[0].family.sample
    if fits_two_way:
        members = agreeing(members, sample, whole, progress)
    is_factored = "trees" not in averages
    report = Report(
        learner=_MIXED,
        n_rows=whole.total,
        n_terms=len(members[0][1].masses) if is_factored else len(members),
        log_likelihood=whole.mean_log(members),
        curves={name: tuple(enumerate(own.objectives)) for name, own in averages.items()},
        converged=all(own.converged for own in averages.values()),
    )
    recipe = Recipe(
        {name: own.choices for name, own in averages.items()},
        averages[parts[0].family.name].runs,
        keeps_ids=is_factored and parts[0].start is not None,
        fits_two_way=fits_two_way,
    )
    if is_factored:
        return Fit(partial(as_products, sample.scope, members[0][1]), report, recipe)
    return Fit(partial(as_nested, sample.scope, members), report, recipe)


def _weights(searches: list[Tuner], held_out: HeldOut, *, is_quick: bool) -> dict[Tuner, float]:
    """Tune the families, and return the weight of each.

    The leader is tuned alone, and the other for what it adds to the leader. Factored terms are
    cheaper, and lead unless the trees start 1% ahead. A family that adds too little is dropped.
    """
    if len(searches) == 1:
        if held_out.splits:
            searches[0].tune()
        return {searches[0]: 1.0}

    def alone(trial: Trial) -> float:
        return held_out.mean(trial.score.logs)

    factored, trees = (alone(search.probe()) for search in searches)
    first, second = searches[::-1] if trees - factored > max(0.5, -factored / 100) else searches
    leader = first.tune()
    least = max(_LEAST_GAIN, -_LEAST_SHARE * is_quick * alone(leader))
    second.against(leader.score.logs)
    weight = 1.0
    if second.probe(is_thorough=not is_quick).score.value - alone(leader) > least:
        follower = second.tune()
        weight, score = held_out.mixed(leader.score.logs, follower.score.logs)
        if score - max(alone(leader), alone(follower)) < _LEAST_GAIN:
            weight = float(alone(leader) > alone(follower))
    return {first: weight, second: 1 - weight}
