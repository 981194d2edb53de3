"""The learner of factored terms: an average of several runs of smoothed EM.

Each run fits a latent class model from its own random start. Their average predicts better than any
one of them, and is again a sum of products. `MixtureTuner` chooses the settings.
"""

from __future__ import annotations

import math
from dataclasses import asdict, replace

from mlrpoly.base import limits
from mlrpoly.errors import LimitError
from mlrpoly.learning.mixtures.expectation import MixtureRows
from mlrpoly.learning.mixtures.model import (
    as_runs,
    average,
    merged,
    without_light_terms,
)
from mlrpoly.learning.mixtures.steps import EMPTY, MixtureSteps
from mlrpoly.learning.mixtures.tuning import MixtureChoices, MixtureTuner, room
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.shared.family import FamilyFit, Learner
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.tuning import HeldOut, Trial

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# Runs disagree if averaging them gains more than this many nats per row.
_DISAGREEMENT = 0.025
# With this many rows for each term, the sample was not what limited the number of terms.
_AMPLE_ROWS = 200
# A term that explains fewer rows than this is left out of the final model.
_NOTHING = 0.05


class MixtureLearner(Learner[Factored]):
    """The learner of `mp.Factored`."""

    name = "factored terms, smoothed EM"
    passes_over_whole = 8
    least_rows = EMPTY
    """A term that explains fewer rows than this is dropped during EM."""

    def _check_size(self) -> None:
        given = self.given
        sample = self.sample
        terms = min(given.size or 1, len(sample)) * (given.restarts or 1)
        if terms * len(sample.owners) > limits.FACTORS:
            raise LimitError(
                f"size times restarts times the {len(sample.owners):,} states of the table is "
                f"above {limits.FACTORS:,} weights. Lower size or restarts."
            )

    def is_settled(self) -> bool:
        given = self.given
        return all((given.size, given.restarts, given.smoothing, given.temperature))

    def tuner(self, held_out: HeldOut) -> MixtureTuner:
        self._check_size()
        return MixtureTuner(
            self.sample, held_out, self.given, self.rng, self.progress, self.least_rows
        )

    def fit(self, trial: Trial | None) -> FamilyFit:
        return self.fit_with(self._choices(trial))

    def fit_with(self, choices: MixtureChoices) -> FamilyFit:
        """Return the average of runs with exactly these settings, on all the rows."""
        priors = Priors(self.sample)
        rows = MixtureRows(self.sample.shuffled(self.rng))
        steps = MixtureSteps(
            rows, priors, choices.size, choices.temperature, least_rows=self.least_rows
        )
        runs = self.final_runs(steps, steps.schedule(final=True), choices.restarts)
        counts = [run.counts for run in runs]
        if self.whole.is_larger:
            models = [steps.m_step(run.model, run.counts) for run in runs]
            _, counts = self.continued_on_whole(steps, MixtureRows, models)
        # EM ran with light smoothing. The tuned smoothing enters only in this last M-step.
        members = [choices.components(priors, c, priors.similar(c.table)) for c in counts]
        least = _NOTHING * self.sample.unit / self.whole.total
        members = [without_light_terms(member, least) for member in members]
        components, places = merged(average(members))
        return FamilyFit(
            [(1.0, MixtureRows, components)],
            asdict(choices),
            runs[0].objectives,
            all(run.converged for run in runs),
            as_runs(members, places),
        )

    def _choices(self, trial: Trial | None) -> MixtureChoices:
        """Return the settings of the final fit, which are those of the trial if there is one.

        A table that is far larger than the tuning sample supports more terms and a lower
        temperature. Those two are then adjusted by the square root of the ratio of the rows.
        """
        if trial is None:
            return self.tuner(HeldOut.none()).untuned()
        choices: MixtureChoices = trial.choices
        if not self.whole.is_larger or choices.size == 1:
            return choices
        given = self.given
        growth = math.sqrt(self.whole.total / self.sample.total)
        most = room(self.sample, given)
        size = choices.size
        # Runs that agree, or whose terms have rows to spare, have found all the terms there are.
        is_short = len(self.sample) < _AMPLE_ROWS * size
        if not given.size and is_short and trial.score.averaging_gain > _DISAGREEMENT:
            widest = max(size, most // (given.restarts or min(4, choices.restarts)))
            size = min(widest, round(size * growth))
        return replace(
            choices,
            size=size,
            restarts=given.restarts or max(1, min(choices.restarts, most // size)),
            temperature=given.temperature or 1 + (choices.temperature - 1) / growth,
        )


class SharedTermsLearner(MixtureLearner):
    """The factored terms of "auto". None stands for a single row, which it would give away."""

    least_rows = 1.5
