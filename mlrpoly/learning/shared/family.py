"""The outline of a learner with hidden variables: tune its settings, fit, and report.

`MixtureLearner` and `TreeLearner` fill in this outline. A caller asks `tuned` for the best trial on
held-out rows, gives that trial to `fit`, and gives the result to `report`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from mlrpoly.base.progress import Progress
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps, Model, Run, run_restarts, seeds
from mlrpoly.learning.shared.sample import UNTUNED, Sample
from mlrpoly.learning.shared.tuning import HeldOut, Score, Trial
from mlrpoly.learning.shared.whole import Layout, Member, Whole
from mlrpoly.recipe import Runs
from mlrpoly.report import Curve, Report

Settings = TypeVar("Settings")


class FamilyFit(NamedTuple):
    """The final model of one family, with the settings that led to it."""

    members: Sequence[Member]
    """The model as arrays of its family's parameters, with weights that sum to 1."""
    choices: dict[str, Any]
    objectives: list[float]
    """The objective of the first run, in each of its passes."""
    converged: bool
    runs: Runs = ()
    """For factored terms, the runs whose average they are."""


class Tuning(Protocol):
    """A search for one family's settings, on held-out rows that have at least one split."""

    def probe(self) -> Trial:
        """Return a cheap first trial, by which "auto" judges whether the family is promising."""

    def tune(self) -> Trial:
        """Return the best trial that the search finds. It may build on an earlier `probe`."""

    def confirmed(self, trial: Trial) -> Score:
        """Score a trial's choices again with new runs, for a better forecast of the final fit."""


@dataclass
class Learner(ABC, Generic[Settings]):
    """The learner of one family, for one table.

    A subclass sets the two class attributes, and implements `tuner` and `fit`. It must keep every
    setting that the user fixed in `given`, and take all its randomness from `rng`.
    """

    sample: Sample
    """The rows on which settings are chosen and runs start."""
    whole: Whole
    """All the rows of the table, which may be more than `sample` holds."""
    given: Settings
    rng: np.random.Generator
    progress: Progress

    name: ClassVar[str]
    """What the report calls the learner."""
    passes_over_whole: ClassVar[int]
    """The number of EM steps on the whole table, if that is larger than the sample."""

    @abstractmethod
    def tuner(self, held_out: HeldOut) -> Tuning:
        """Return a new search on these held-out rows, or raise LimitError if no model would fit.

        It must accept `HeldOut.none()` too, which `fit` uses to get the default settings.
        """

    @abstractmethod
    def fit(self, trial: Trial | None) -> FamilyFit:
        """Fit the final model on all the rows, with the choices of one of this family's trials.

        If `trial` is None, nothing was tuned, and the open settings take their defaults.
        """

    def is_settled(self) -> bool:
        """Tell whether the user's settings leave nothing to tune."""
        return False

    def tuned(self) -> Trial | None:
        """Return the best trial on held-out rows, or None if nothing could be tuned."""
        held_out = HeldOut.none() if self.is_settled() else HeldOut.of(self.sample, self.rng)
        return self.tuner(held_out).tune() if held_out.splits else None

    @property
    def _n_passes(self) -> int:
        return self.passes_over_whole if self.whole.is_larger else 0

    def final_runs(
        self, steps: EMSteps[Model], schedule: EMSchedule, count: int
    ) -> list[Run[Model]]:
        """Make `count` runs of EM on the sample, each from its own random start."""
        self.progress.stage("fitting", count + self._n_passes)
        tasks = [(steps, seed) for seed in seeds(self.rng, count)]
        return run_restarts(tasks, schedule, self.progress, bar_steps=1)

    def continued_on_whole(
        self, steps: EMSteps[Model], layout: Layout, models: list[Model]
    ) -> tuple[list[Model], list[Counts]]:
        """Take some plain EM steps on the whole table, with one pass for all the models in each.

        Return the new models, and the counts of their last E-step. If the sample is the whole
        table, no step is taken and there are no counts.
        """
        counts: list[Counts] = []
        for _ in range(self._n_passes):
            counts = list(map(steps.pruned, self.whole.passes(layout, models)))
            models = list(map(steps.m_step, models, counts))
            self.progress.step()
        return models, counts

    @staticmethod
    def report_curves(fit: FamilyFit, trial: Trial | None) -> dict[str, Curve]:
        return {**(trial.curves if trial else {}), "objective": (*enumerate(fit.objectives),)}

    def report(self, fit: FamilyFit, trial: Trial | None, n_terms: int) -> Report:
        return Report(
            learner=self.name,
            n_rows=self.whole.total,
            n_terms=n_terms,
            log_likelihood=self.whole.mean_log(fit.members),
            choices=fit.choices,
            curves=self.report_curves(fit, trial),
            converged=fit.converged,
            notes=() if trial or self.is_settled() else (UNTUNED,),
        )
