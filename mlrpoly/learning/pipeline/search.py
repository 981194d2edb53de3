"""The search for a family's settings: coordinate-wise hill climbing on held-out rows.

The final model is an average of many runs of EM. To compare settings quickly, each is fitted with
only two or four short runs on each split, which is a `Trial`. Its score counts the gain that
further runs would add, so small models are credited with the many runs that they can afford.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.learning.families.family import Axis, Choices, Family
from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.pipeline.held_out import HeldOut, Score
from mlrpoly.learning.shared.em import run_restarts, seeds
from mlrpoly.report import Curve

# The final model may lose this share of its score to have fewer runs (benchmarks/accuracy.py).
_LIGHTER_LOSS = 0.0002


class Trial(NamedTuple):
    """One choice of settings, fitted on each split and scored on its held-out rows."""

    choices: Choices
    logs: Floats
    """(runs, held-out rows): the log-likelihood of each row under each run."""
    score: Score
    models: list[list[Tree]]
    """For each split, the models of its runs."""


Attempt: TypeAlias = Callable[[Choices], Trial | None]


class Tuner:
    """The search for the settings of one family that the user left open.

    `best` is the best trial so far, or None before the first. Every trial uses the same seeds,
    which steadies the comparisons.
    """

    def __init__(self, family: Family[Any], held_out: HeldOut, progress: Progress) -> None:
        self.family = family
        self.held_out = held_out
        self._progress = progress
        self._firsts = family.first_choices()
        self._splits = [(family.on(train), LaidOut(test)) for train, test in held_out.splits]
        self._seeds = seeds(family.rng, family.trial_runs)
        self._axes = [axis for axis in family.axes if axis.needs_runs]
        self._trials: dict[tuple[Any, ...], Trial] = {}
        self._scores: list[tuple[Choices, float]] = []
        self._work = 0.0
        self.best: Trial | None = None

    def against(self, rival: Floats) -> None:
        """From now on, score trials by what they add to a model with these held-out logs."""
        self.held_out = self.held_out._replace(rival=rival)
        self._scores.clear()
        for key, trial in self._trials.items():
            self._trials[key] = self._scored(trial.choices, trial.logs, trial.models)

    def probe(self, *, is_thorough: bool = False) -> Trial:
        """Return a first trial, by which to judge whether the family is promising.

        It has the usual settings, or with `is_thorough` the best of the family's first choices.
        """
        firsts = self._firsts if is_thorough else self._firsts[:1]
        self.best = max(filter(None, map(self._trial, firsts)), key=self._net)
        return self.best

    def tune(self) -> Trial:
        """Climb until no axis moves, and return the best trial.

        It gets only as many runs as the held-out rows show to pay.
        """
        self._progress.stage("tuning", 4 * len(self._axes))
        best = self._climb(self.best or self.probe(), self._axes, self._trial)
        if self._axes:  # The smallest model may be best even though a dip in the scores hides it.
            smallest = self._firsts[0] | {self._axes[0].name: self._axes[0].values[0]}
            best = max(best, self._trial(smallest) or best, key=self._net)
        name = self.family.runs_name
        if not getattr(self.family.given, name):
            count = best.score.enough_runs(best.choices[name], -_LIGHTER_LOSS * best.score.value)
            best = best._replace(choices=best.choices | {name: count})
        self.best = best
        return best

    def curves(self) -> dict[str, Curve]:
        """Return for each value of each setting the best score that it has had."""
        worst_first = sorted(self._scores, key=lambda pair: pair[1])
        curves = {
            axis.name: {choices[axis.name]: score for choices, score in worst_first}
            for axis in self.family.axes
        }
        return {name: tuple(sorted(c.items())) for name, c in curves.items() if len(c) > 1}

    def _net(self, trial: Trial) -> float:
        """Return a trial's score, less the cost of its settings."""
        steps = ((a.cost, a.values.index(trial.choices[a.name])) for a in self.family.axes)
        return trial.score.value - sum(cost * count for cost, count in steps)

    def _climb(self, best: Trial, axes: list[Axis], attempt: Attempt) -> Trial:
        """Return a local maximum. It goes down an axis only if going up gains on none.

        More terms often pay only with more smoothing, so going down at once would miss them.
        """
        while True:
            before = best
            for step in (1, -1):
                for axis in axes:
                    best = self._walk(best, axis, step, attempt)
                if best is not before:
                    break
            else:
                return best

    def _walk(self, best: Trial, axis: Axis, step: int, attempt: Attempt) -> Trial:
        """Go along an axis in one direction while that gains, and return the best trial."""
        place = axis.values.index(best.choices[axis.name])
        for value in axis.values[place::step][1:]:
            if (trial := attempt(best.choices | {axis.name: value})) is None:
                break
            if (gain := self._net(trial) - self._net(best)) > 0:
                best = trial
            elif gain <= -axis.slack:
                break
        return best

    def _trial(self, choices: Choices) -> Trial | None:
        """Return a trial, which is made once, or None if its size or the budget forbids it."""
        key = tuple(choices[axis.name] for axis in self._axes)
        if key not in self._trials:
            n_runs = self.family.most_runs(choices)
            chosen = self._seeds[:n_runs]
            work = len(chosen) * sum(part.work(choices) for part, _ in self._splits)
            if not n_runs or (self._trials and self._work + work > 1):
                return None
            self._work += work
            self._trials[key] = self._run(choices | {self.family.runs_name: n_runs}, chosen)
            self._progress.step()
        return self._trials[key]

    def _run(self, choices: Choices, chosen: list[int]) -> Trial:
        """Make a run for each split and seed, and return them at their best smoothing."""
        steps = [part.steps(choices, "trial") for part, _ in self._splits]
        tasks = [(own, seed) for own, _ in steps for seed in chosen]
        made = iter(run_restarts(tasks, steps[0][1], self._progress))
        finishers = [[part.finisher(next(made)) for _ in chosen] for part, _ in self._splits]

        @cache
        def of_values(values: tuple[Any, ...]) -> Trial:
            own_choices = dict(zip(choices, values, strict=True))
            models = [[finish(own_choices) for finish in own] for own in finishers]
            pairs = zip(self._splits, models, strict=True)
            logs = [list(map(test.log_likelihoods, own)) for (_, test), own in pairs]
            return self._scored(own_choices, np.hstack(logs), models)

        def smoothed(changed: Choices) -> Trial:
            return of_values(tuple(changed.values()))

        axes = [axis for axis in self.family.axes if not axis.needs_runs]
        return self._climb(smoothed(choices), axes, smoothed)

    def _scored(self, choices: Choices, logs: Floats, models: list[list[Tree]]) -> Trial:
        score = self.held_out.score(logs, choices[self.family.runs_name])
        self._scores.append((choices, score.value))
        return Trial(choices, logs, score, models)
