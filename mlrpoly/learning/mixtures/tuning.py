"""Choosing the settings of factored terms, by hill climbing on held-out rows.

The outer search alternates between the number of terms and the temperature, and needs new runs of
EM for each pair. The inner search chooses the smoothing and the blend. Those enter only in the last
M-step, so it reuses the counts of the same runs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import TypeAlias

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.learning.mixtures.expectation import MixtureRows
from mlrpoly.learning.mixtures.model import Components
from mlrpoly.learning.mixtures.steps import MixtureSteps, maximized
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.shared.em import Counts, run_restarts, seeds
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.tuning import CONFIRMING_RUNS, HeldOut, Score, Trial, climb, nearest

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

_TEMPERATURES = (1.0, 1.25, 1.6, 2.0, 2.5, 3.2)
_SMOOTHINGS = tuple(2.0**power for power in range(-8, 10))
_BLENDS = (0.01, 0.2, 1.0)
# The final model usually averages at most this many runs.
_RESTARTS = 16
# If averaging gains more than this many nats per row, twice as many runs are allowed.
_LARGE_GAIN = 0.12
# On a table of at most this many cells, a trial makes four runs instead of two.
_CHEAP_CELLS = 200_000
# Doubling the terms must gain this many nats per row.
_DOUBLING_COST = 0.001
# A tuned model has at most this many terms times literals, which bounds its memory.
_MOST_WEIGHTS = 2**21
# The search looks past a loss of this size, since a higher temperature may still gain.
_TEMPERATURE_SLACK = 0.01
# From this many terms on, a trial's terms are scaled down with its share of the rows.
_MANY_TERMS = 64
# The progress bar expects this many trials.
_USUAL_TRIALS = 8

_Unsmoothed: TypeAlias = tuple[Priors, Counts, Floats]
"""A run before its last M-step, as the arguments of `MixtureChoices.components`."""


@dataclass(frozen=True)
class MixtureChoices:
    """All the settings of a factored fit. `mp.Factored` describes the first four."""

    size: int
    restarts: int
    temperature: float
    smoothing: float
    blend: float
    """The share of the pseudocounts that follows the marginals. The rest follows similar states."""

    def components(self, priors: Priors, counts: Counts, similar: Floats) -> Components:
        """Take a run's last M-step with this smoothing. `similar` is from `Priors.similar`."""
        pseudocounts = self.blend * priors.marginals + (1 - self.blend) * similar
        return maximized(priors, counts, self.smoothing * pseudocounts)


class MixtureTuner:
    """The search for the settings of factored terms that the user left open.

    Each trial is an average of runs, as the result is, because an average gains from runs that
    would overfit alone. The search moves by indices into the lists `sizes`, `temperatures` and
    `smoothings`. `first`, `smoothing` and `blend` are the indices at which the next climb starts,
    and `trials` is keyed by the indices of size and temperature.
    """

    def __init__(
        self,
        sample: Sample,
        held_out: HeldOut,
        given: Factored,
        rng: np.random.Generator,
        progress: Progress,
        least_rows: float,
    ) -> None:
        """List the values to try. A setting that the user gave has only that value.

        Each term must explain `least_rows`.
        """
        self.least_rows = least_rows
        self.given = given
        self.rng = rng
        self.progress = progress
        self.held_out = held_out
        self.splits = [
            (MixtureRows(train), Priors(train), MixtureRows(test))
            for train, test in held_out.splits
        ]
        # Every trial uses the same seeds, which steadies the comparisons.
        self.seeds = seeds(rng, 4 if sample.codes.size <= _CHEAP_CELLS else 2)
        self.share = max((rows.sample.total / sample.total for rows, *_ in self.splits), default=1)
        self.room = room(sample, given)
        # Terms that started with too few rows each would all be dropped at once.
        affordable = int(sample.total / sample.unit / least_rows / 1.5)
        most = max(1, min(self.room // (given.restarts or 1), len(sample), affordable))
        sizes = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        self.sizes = [given.size] if given.size else sizes
        self.temperatures = [given.temperature] if given.temperature else _TEMPERATURES
        self.smoothings = (
            [given.smoothing]
            if given.smoothing
            else [smoothing * sample.unit for smoothing in _SMOOTHINGS]
        )
        self.first = nearest(self.sizes, math.sqrt(len(sample)))
        self.smoothing = nearest(self.smoothings, 2 * sample.unit)
        self.blend = 0
        self.trials: dict[tuple[int, int], Trial] = {}

    def _restarts(self, size: int, most: int = _RESTARTS) -> int:
        return self.given.restarts or (1 if size == 1 else max(1, min(most, self.room // size)))

    def untuned(self) -> MixtureChoices:
        """Return the settings for a fit that has no held-out rows."""
        size = self.given.size or 1
        smoothing = self.smoothings[self.smoothing]
        return MixtureChoices(
            size, self._restarts(size), self.temperatures[0], smoothing, _BLENDS[1]
        )

    def probe(self) -> Trial:
        """Return a first trial, with about as many terms as the square root of the rows.

        Beside a rival, the largest size is tried too, since sharp terms may add most.
        """
        places = [self.first] if self.held_out.rival is None else [self.first, len(self.sizes) - 1]
        self.first = max(places, key=lambda size: self._score(size, 0) - _DOUBLING_COST * size)
        return self.trials[self.first, 0]

    def tune(self) -> Trial:
        """Climb in size and temperature by turns, and return the best trial with its curves.

        The number of restarts is then set from how much the trial's runs disagree.
        """
        self.progress.stage("tuning", _USUAL_TRIALS)
        size = self.first
        heat = 0
        while True:
            size = climb(lambda s: self._score(s, heat), size, len(self.sizes), _DOUBLING_COST)  # noqa: B023
            # The smallest model may be best even though a dip in the scores hides it.
            if self._score(0, 0) + _DOUBLING_COST > self._score(size, heat):
                size, heat = 0, 0
            if self.sizes[size] == 1:
                break
            best = climb(
                partial(self._score, size),
                heat,
                len(self.temperatures),
                _DOUBLING_COST,
                _TEMPERATURE_SLACK,
            )
            if best == heat:
                break
            heat = best
        trial = self.trials[size, heat]
        tried = sorted((place, found.score.value) for place, found in self.trials.items())
        worst_first = sorted((value, self.sizes[place]) for (place, _), value in tried)
        by_size = {terms: value for value, terms in worst_first}  # Each size keeps its best score.
        curves = {
            "size": tuple(sorted(by_size.items())),
            "temperature": tuple((self.temperatures[t], v) for (s, t), v in tried if s == size),
            **trial.curves,
        }
        # Runs that agree need no average. That rule is steadier than the scores of particular runs.
        needed = max(1, math.ceil(2 * trial.score.averaging_gain / _DOUBLING_COST))
        most = _RESTARTS * (2 if trial.score.averaging_gain > _LARGE_GAIN else 1)
        restarts = self._restarts(trial.choices.size, min(needed, most))
        return trial._replace(
            choices=replace(trial.choices, restarts=restarts),
            curves={name: curve for name, curve in curves.items() if len(curve) > 1},
        )

    def confirmed(self, trial: Trial) -> Score:
        more = seeds(self.rng, min(trial.choices.restarts, CONFIRMING_RUNS))
        fits = self._fits(trial.choices, more)
        return self.held_out.score(self._logs(trial.choices, fits), len(more))

    def _fits(self, choices: MixtureChoices, chosen: list[int]) -> list[_Unsmoothed]:
        """Make a run on each split for each chosen seed, and return them seed by seed."""
        # Many terms on a part of the rows would each have fewer rows than in the final fit.
        size = choices.size if choices.size < _MANY_TERMS else math.ceil(choices.size * self.share)
        steps = [
            MixtureSteps(*split[:2], size, choices.temperature, least_rows=self.least_rows)
            for split in self.splits
        ]
        tasks = [(split, seed) for seed in chosen for split in steps]
        runs = run_restarts(tasks, steps[0].schedule(final=False), self.progress)
        return [
            (split.priors, run.counts, split.priors.similar(run.counts.table))
            for (split, _), run in zip(tasks, runs, strict=True)
        ]

    def _logs(self, choices: MixtureChoices, fits: list[_Unsmoothed]) -> Floats:
        """Return the (seeds, held-out rows) log-likelihoods of the runs, with this smoothing."""
        tests = cycle(test for *_, test in self.splits)
        logs = [next(tests).log_likelihoods(choices.components(*fit)) for fit in fits]
        return np.concatenate(logs).reshape(len(fits) // len(self.splits), -1)

    def _score(self, size: int, heat: int) -> float:
        """Return the score at these indices of size and temperature. Each trial is made once."""
        if (size, heat) not in self.trials:
            self.trials[size, heat] = self._trial(self.sizes[size], self.temperatures[heat])
            self.progress.step()
        return self.trials[size, heat].score.value

    def _trial(self, size: int, temperature: float) -> Trial:
        """Make the runs for one size and temperature, and return them at their best smoothing.

        The smoothing and the blend that are found become the start of the next trial's search.
        """
        base = MixtureChoices(size, self._restarts(size, 2 * _RESTARTS), temperature, 0.0, 0.0)
        fits = self._fits(base, self.seeds[: base.restarts])
        tried: dict[tuple[int, int], Score] = {}

        def settings(smoothing: int, blend: int) -> MixtureChoices:
            return replace(base, smoothing=self.smoothings[smoothing], blend=_BLENDS[blend])

        def score(smoothing: int, blend: int) -> float:
            if (smoothing, blend) not in tried:
                logs = self._logs(settings(smoothing, blend), fits)
                tried[smoothing, blend] = self.held_out.score(logs, base.restarts)
            return tried[smoothing, blend].value

        count = len(self.smoothings)
        blend = self.blend
        smoothing = climb(lambda s: score(s, blend), self.smoothing, count, -1e-5)
        best = climb(lambda b: score(smoothing, b), blend, len(_BLENDS))
        if best != blend:
            smoothing = climb(lambda s: score(s, best), smoothing, count, -1e-5)
            blend = best
        score(smoothing, blend)
        if size > 1:
            self.smoothing = smoothing
            self.blend = blend
        curve = sorted((self.smoothings[s], v.value) for (s, b), v in tried.items() if b == blend)
        choices = settings(smoothing, blend)
        models = [choices.components(*fit) for fit in fits]
        members = [models[split :: len(self.splits)] for split in range(len(self.splits))]
        cells = models[0].table.size * base.restarts
        return Trial(choices, tried[smoothing, blend], cells, {"smoothing": tuple(curve)}, members)


def room(sample: Sample, given: Factored) -> int:
    """Return the most terms that a tuned model may have. By default a wide table gets fewer."""
    if given.max_terms != Factored.max_terms:
        return given.max_terms or _RESTARTS * len(sample)
    return min(given.max_terms or 0, max(16, _MOST_WEIGHTS // len(sample.owners)))
