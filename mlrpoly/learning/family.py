"""What the families with hidden variables share: tuning, then a fit, then a report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.base.progress import Progress
from mlrpoly.learning.sample import UNTUNED, Sample
from mlrpoly.learning.tuning import HeldOut, Score, Trial
from mlrpoly.learning.whole import Member, Whole
from mlrpoly.recipe import Runs
from mlrpoly.report import Report

Settings = TypeVar("Settings")


class Fit(NamedTuple):
    terms: Form
    members: Sequence[Member]
    """The same model, as its family's parameters."""
    choices: dict[str, Any]
    objectives: list[float]
    """Of the first run."""
    converged: bool
    runs: Runs = ()
    """For factored terms, the runs whose average they are."""


class Tuning(Protocol):
    def probe(self) -> Trial:
        """A cheap first look."""

    def tune(self) -> Trial:
        """The best trial that the search finds."""

    def confirmed(self, trial: Trial) -> Score:
        """The score of more runs with a trial's choices, which is nearer that of the final fit."""


@dataclass
class Learner(ABC, Generic[Settings]):
    sample: Sample
    """The rows on which settings are chosen and runs start."""
    whole: Whole
    given: Settings
    rng: np.random.Generator
    progress: Progress

    name: ClassVar[str]

    @abstractmethod
    def tuner(self, held_out: HeldOut) -> Tuning: ...

    @abstractmethod
    def fit(self, trial: Trial | None) -> Fit:
        """On all the rows, with the choices of a trial. Without one, nothing is tuned."""

    def is_settled(self) -> bool:
        """Whether the settings leave nothing to tune."""
        return False

    def tuned(self) -> tuple[HeldOut, Trial | None]:
        held_out = HeldOut.none() if self.is_settled() else HeldOut.of(self.sample, self.rng)
        return held_out, self.tuner(held_out).tune() if held_out.splits else None

    def report(self, fit: Fit, trial: Trial | None) -> Report:
        return Report(
            learner=self.name,
            n_rows=self.whole.total,
            n_terms=len(fit.terms),
            log_likelihood=self.whole.mean_log(fit.members),
            choices=fit.choices,
            curves={**(trial.curves if trial else {}), "objective": (*enumerate(fit.objectives),)},
            converged=fit.converged,
            notes=() if trial or self.is_settled() else (UNTUNED,),
        )
