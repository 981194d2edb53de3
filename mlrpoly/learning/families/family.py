"""What a family of models declares, and the fit that all families share.

A family lists its settings as axes, and gives its steps of EM. Its model is an average of several
runs. `pipeline/search.py` chooses a value on each axis, and `Family.fit` makes the runs, either
from random starts or from an earlier model.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from mlrpoly.base.progress import Progress
from mlrpoly.learning.models.privacy import without_light_states
from mlrpoly.learning.models.tree import Member, Tree
from mlrpoly.learning.models.whole import LaidOut, Whole
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps, Run, run_restarts, seeds
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.recipe import Runs

Settings = TypeVar("Settings")

Choices: TypeAlias = dict[str, Any]
"""A value for each setting of a family. `recipe.SETTINGS` lists their names."""

Stage: TypeAlias = Literal["trial", "final", "refit"]


class Axis(NamedTuple):
    """One setting, with the values to try in rising order."""

    name: str
    values: Sequence[Any]
    cost: float = 0.0
    """The gain, in nats per row, that pays for a step up."""
    slack: float = 0.0
    """A search goes on past a value that loses less than this."""
    needs_runs: bool = True
    """If False, the setting enters only `Family.last_step`, so the same runs serve every value."""


class Average(NamedTuple):
    """The model of one family, with the settings that led to it."""

    members: list[Member]
    """Their weights sum to 1."""
    choices: Choices
    runs: Runs = ()
    """For factored terms, the runs whose average they are."""
    objectives: Sequence[float] = ()
    """The objective of the first run, in each of its passes."""
    converged: bool = True


@dataclass
class Family(ABC, Generic[Settings]):
    """One family of models on one sample.

    A subclass keeps every setting that the user fixed in `given`, and takes all its randomness from
    `rng`. No run may have more hidden states in a node than `sample.most_states`.
    """

    sample: Sample
    given: Settings
    rng: np.random.Generator

    name: ClassVar[str]
    """The family's key in a recipe."""
    title: ClassVar[str]
    """What a report calls the learner."""
    runs_name: ClassVar[str]
    """The setting that counts the runs."""
    passes_over_whole: ClassVar[int]
    """The number of EM steps on the whole table, if that is larger than the sample."""

    @property
    @abstractmethod
    def axes(self) -> list[Axis]:
        """The settings to search. The first is the number of hidden states."""

    @abstractmethod
    def first_choices(self) -> list[Choices]:
        """Return the usual settings, and then any that may add more to another family's model.

        Raise a `LimitError` if no model keeps the user's limits.
        """

    @abstractmethod
    def most_runs(self, choices: Choices) -> int:
        """Return how many runs the final model may have, or 0 if even one is too large."""

    @abstractmethod
    def steps(self, choices: Choices, stage: Stage) -> tuple[EMSteps[Tree], EMSchedule]:
        """Return the steps of EM on `rows`, and how long a run lasts."""

    @abstractmethod
    def last_step(self, model: Tree, counts: Counts) -> Callable[[Choices], Tree]:
        """Return the last M-step of a run, as a function of the settings that need no new run."""

    @property
    def is_settled(self) -> bool:
        """Whether the user's settings leave nothing to tune."""
        return False

    @property
    def trial_runs(self) -> int:
        """The number of runs on each split in a trial."""
        return 2

    def untuned(self) -> Choices:
        """Return the settings for a fit that has no held-out rows."""
        choices = self.first_choices()[0]
        return choices | {self.runs_name: self.most_runs(choices)}

    def work(self, choices: Choices) -> float:
        """Return the share of a search's budget that one run takes. By default there is none."""
        return 0.0

    def for_whole(self, choices: Choices, growth: float, averaging_gain: float) -> Choices:
        """Adjust tuned settings to a table that has `growth` times the rows of the sample."""
        return choices

    def joined(self, models: list[Tree], choices: Choices, start: Average | None) -> Average:
        """Return the average of the runs' models. They keep the weights of a start."""
        weights = [weight for weight, _ in start.members] if start else [1.0] * len(models)
        shares = np.divide(weights, sum(weights)).tolist()
        return Average(list(zip(shares, models, strict=True)), choices)

    def separated(self, average: Average) -> list[Tree]:
        """Return the model of each run in an average. This undoes `joined`."""
        return [model for _, model in average.members]

    @cached_property
    def rows(self) -> LaidOut:
        """The rows in random order, so that a slice of them is a batch."""
        return LaidOut(self.sample.shuffled(self.rng))

    @cached_property
    def priors(self) -> Priors:
        return Priors(self.sample)

    def on(self, sample: Sample) -> Self:
        return replace(self, sample=sample)

    def finisher(self, run: Run[Tree]) -> Callable[[Choices], Tree]:
        """Return the `last_step` of a run, under the rule against memorising."""
        counts = without_light_states(run.model, run.counts, self.sample)
        return self.last_step(run.model, counts)

    def fit(
        self, choices: Choices, whole: Whole, progress: Progress, start: Average | None = None
    ) -> Average:
        """Return the average of runs with exactly these settings, on all the rows.

        A `start` is continued run by run. EM on all its terms at once would let each term take a
        few rows for itself, and so memorise the table.
        """
        steps, schedule = self.steps(choices, "refit" if start else "final")
        starts = self.separated(start) if start else []
        count = len(starts) or choices[self.runs_name]
        n_passes = self.passes_over_whole if whole.is_larger else 0
        if not start:
            progress.stage("fitting", count + n_passes)
        tasks = [(steps, seed) for seed in seeds(self.rng, count)]
        runs = run_restarts(tasks, schedule, progress, bar_steps=int(not start), starts=starts)
        for _ in range(n_passes):  # One pass serves all the runs, since a pass may be costly.
            counts = map(steps.pruned, whole.counts([run.model for run in runs]))
            runs = [
                run._replace(model=steps.m_step(run.model, own), counts=own)
                for run, own in zip(runs, counts, strict=True)
            ]
            progress.step()
        models = [self.finisher(run)(choices) for run in runs]
        return self.joined(models, choices, start)._replace(
            objectives=runs[0].objectives, converged=all(run.converged for run in runs)
        )


def nearest(values: Sequence[Any], target: float) -> Any:
    """Return the value that is nearest to the target on a logarithmic scale."""
    return min(values, key=lambda value: abs(np.log(value / target)))


def given_or(given: Any, values: Sequence[Any]) -> Sequence[Any]:
    """Return the values of an axis. A setting that the user gave has only that value."""
    return [given] if given else values
