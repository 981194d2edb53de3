"""The default learner: an average of runs of smoothed EM, which is again a sum of products."""

from __future__ import annotations

import math
from dataclasses import asdict, replace

from mlrpoly.base import limits
from mlrpoly.errors import LimitError
from mlrpoly.learning.em import run_restarts, seeds
from mlrpoly.learning.family import Fit, Learner
from mlrpoly.learning.mixtures.expectation import Rows
from mlrpoly.learning.mixtures.model import as_products, as_runs, average, heavier, merged
from mlrpoly.learning.mixtures.steps import MixtureSteps
from mlrpoly.learning.mixtures.tuning import Choices, Tuner, room
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.tuning import HeldOut, Trial

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_PASSES = 8
_DISAGREEMENT = 0.025  # nats per row that a trial gains from averaging
_AMPLE_ROWS = 200  # for each term
_NOTHING = 0.05  # rows


class MixtureLearner(Learner[Factored]):
    name = "factored terms, smoothed EM"

    def _check_size(self) -> None:
        given, sample = self.given, self.sample
        terms = min(given.size or 1, len(sample)) * (given.restarts or 1)
        if terms * len(sample.owners) > limits.FACTORS:
            raise LimitError(
                f"size times restarts times the {len(sample.owners):,} states of the table is "
                f"above {limits.FACTORS:,} weights. Lower size or restarts."
            )

    def is_settled(self) -> bool:
        given = self.given
        return all((given.size, given.restarts, given.smoothing, given.temperature))

    def tuner(self, held_out: HeldOut) -> Tuner:
        self._check_size()
        return Tuner(self.sample, held_out, self.given, self.rng, self.progress)

    def fit(self, trial: Trial | None) -> Fit:
        return self.fit_with(self._choices(trial))

    def fit_with(self, choices: Choices) -> Fit:
        """Return the average of runs with exactly these settings, on all the rows."""
        priors, rows = Priors(self.sample), Rows(self.sample.shuffled(self.rng))
        steps = MixtureSteps(rows, priors, choices.size, choices.temperature)
        self.progress.stage("fitting", choices.restarts + _PASSES * self.whole.is_larger)
        tasks = [(steps, seed) for seed in seeds(self.rng, choices.restarts)]
        runs = run_restarts(tasks, steps.schedule(final=True), self.progress, bar_steps=1)
        counts = [run.counts for run in runs]
        for _ in range(_PASSES * self.whole.is_larger):
            members = [steps.m_step(run.model, c) for run, c in zip(runs, counts, strict=True)]
            counts = list(map(steps.pruned, self.whole.passes(Rows, members)))
            self.progress.step()
        members = [choices.components(priors, c, priors.similar(c.table)) for c in counts]
        least = _NOTHING * self.sample.unit / self.whole.total
        members = [heavier(member, least) for member in members]
        components, places = merged(average(members))
        return Fit(
            as_products(self.sample.scope, components),
            [(1.0, Rows, components)],
            asdict(choices),
            runs[0].objectives,
            all(run.converged for run in runs),
            as_runs(members, places),
        )

    def _choices(self, trial: Trial | None) -> Choices:
        """Those of the trial; a table far larger than the sample bears more and sharper terms."""
        if trial is None:
            return self.tuner(HeldOut.none()).untuned()
        choices: Choices = trial.choices
        if not self.whole.is_larger or choices.size == 1:
            return choices
        given, growth = self.given, math.sqrt(self.whole.total / self.sample.total)
        most, size = room(self.sample, given), choices.size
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
