"""Choosing the settings of a factored fit on held-out rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import TypeAlias

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.learning.em import Counts, run_restarts, seeds
from mlrpoly.learning.mixtures.expectation import Rows
from mlrpoly.learning.mixtures.model import Components
from mlrpoly.learning.mixtures.steps import MixtureSteps, maximized
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import Factored
from mlrpoly.learning.tuning import CONFIRMING_RUNS, HeldOut, Score, Trial, climb, nearest

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_TEMPERATURES = (1.0, 1.25, 1.6, 2.0, 2.5, 3.2)
_SMOOTHINGS = tuple(2.0**power for power in range(-8, 10))
_BLENDS = (0.01, 0.2, 1.0)
_RESTARTS, _LARGE_GAIN = 16, 0.12  # where averaging gains more than that, twice as many
_CHEAP_CELLS = 200_000  # of a table on which a trial makes four runs, and not two
_WORTH = 0.001  # nats per row for which it is worth doubling the terms
_MOST_WEIGHTS = 2**21  # terms times literals, which bounds the memory of a tuned model
_SLACK = 0.01  # heat may take some steps to make a difference
_MANY_TERMS = 64
_USUAL_TRIALS = 8

_Fit: TypeAlias = tuple[Priors, Counts, Floats]
"""The arguments of `Choices.components`."""


@dataclass(frozen=True)
class Choices:
    size: int
    restarts: int
    temperature: float
    smoothing: float
    blend: float
    """The share of the pseudocounts that follows the marginals, and not similar states."""

    def components(self, priors: Priors, counts: Counts, similar: Floats) -> Components:
        pseudocounts = self.blend * priors.marginals + (1 - self.blend) * similar
        return maximized(priors, counts, self.smoothing * pseudocounts)


class Tuner:
    """Hill climbing on size and temperature. Each trial is an average of runs, like the result,
    since an average gains from runs that would overfit alone."""

    def __init__(
        self,
        sample: Sample,
        held_out: HeldOut,
        given: Factored,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.given, self.rng, self.progress, self.held_out = given, rng, progress, held_out
        self.splits = [(Rows(train), Priors(train), Rows(test)) for train, test in held_out.splits]
        # They are the same in every trial, which steadies the comparisons.
        self.seeds = seeds(rng, 4 if sample.codes.size <= _CHEAP_CELLS else 2)
        self.share = max((rows.sample.total / sample.total for rows, *_ in self.splits), default=1)
        self.room = room(sample, given)
        most = max(1, min(self.room // (given.restarts or 1), len(sample)))
        sizes = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        self.sizes = [given.size] if given.size else sizes
        self.temperatures = [given.temperature] if given.temperature else _TEMPERATURES
        self.smoothings = (
            [given.smoothing]
            if given.smoothing
            else [smoothing * sample.unit for smoothing in _SMOOTHINGS]
        )
        self.first = nearest(self.sizes, math.sqrt(len(sample)))
        self.smoothing, self.blend = nearest(self.smoothings, 2 * sample.unit), 0
        self.trials: dict[tuple[int, int], Trial] = {}

    def _restarts(self, size: int, most: int = _RESTARTS) -> int:
        return self.given.restarts or (1 if size == 1 else max(1, min(most, self.room // size)))

    def untuned(self) -> Choices:
        size, smoothing = self.given.size or 1, self.smoothings[self.smoothing]
        return Choices(size, self._restarts(size), self.temperatures[0], smoothing, _BLENDS[1])

    def probe(self) -> Trial:
        """A first trial. Beside a rival, also terms so many that each remembers a row."""
        places = [self.first] if self.held_out.rival is None else [self.first, len(self.sizes) - 1]
        self.first = max(places, key=lambda size: self._score(size, 0) - _WORTH * size)
        return self.trials[self.first, 0]

    def tune(self) -> Trial:
        self.progress.stage("tuning", _USUAL_TRIALS)
        size, heat = self.first, 0
        while True:
            size = climb(lambda s: self._score(s, heat), size, len(self.sizes), _WORTH)  # noqa: B023
            if self._score(0, 0) + _WORTH > self._score(size, heat):  # past a dip in the scores
                size, heat = 0, 0
            if self.sizes[size] == 1:
                break
            best = climb(partial(self._score, size), heat, len(self.temperatures), _WORTH, _SLACK)
            if best == heat:
                break
            heat = best
        trial = self.trials[size, heat]
        tried = sorted((place, found.score.value) for place, found in self.trials.items())
        by_size = dict(sorted(((self.sizes[s], v) for (s, _), v in tried), key=lambda p: p[::-1]))
        curves = {
            "size": tuple(sorted(by_size.items())),
            "temperature": tuple((self.temperatures[t], v) for (s, t), v in tried if s == size),
            **trial.curves,
        }
        # Runs that agree need no average. That rule is steadier than the scores of particular runs.
        needed = max(1, math.ceil(2 * trial.score.averaging_gain / _WORTH))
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

    def _fits(self, choices: Choices, chosen: list[int]) -> list[_Fit]:
        """For each seed, a run on each split."""
        # Many terms on a part of the rows would each have fewer rows than in the final fit.
        size = choices.size if choices.size < _MANY_TERMS else math.ceil(choices.size * self.share)
        steps = [MixtureSteps(*split[:2], size, choices.temperature) for split in self.splits]
        tasks = [(split, seed) for seed in chosen for split in steps]
        runs = run_restarts(tasks, steps[0].schedule(final=False), self.progress)
        return [
            (split.priors, run.counts, split.priors.similar(run.counts.table))
            for (split, _), run in zip(tasks, runs, strict=True)
        ]

    def _logs(self, choices: Choices, fits: list[_Fit]) -> Floats:
        """(seeds, held-out rows)"""
        tests = cycle(test for *_, test in self.splits)
        logs = [next(tests).log_likelihoods(choices.components(*fit)) for fit in fits]
        return np.concatenate(logs).reshape(len(fits) // len(self.splits), -1)

    def _score(self, size: int, heat: int) -> float:
        if (size, heat) not in self.trials:
            self.trials[size, heat] = self._trial(self.sizes[size], self.temperatures[heat])
            self.progress.step()
        return self.trials[size, heat].score.value

    def _trial(self, size: int, temperature: float) -> Trial:
        base = Choices(size, self._restarts(size, 2 * _RESTARTS), temperature, 0.0, 0.0)
        fits = self._fits(base, self.seeds[: base.restarts])
        tried: dict[tuple[int, int], Score] = {}

        def settings(smoothing: int, blend: int) -> Choices:
            return replace(base, smoothing=self.smoothings[smoothing], blend=_BLENDS[blend])

        def score(smoothing: int, blend: int) -> float:
            if (smoothing, blend) not in tried:
                logs = self._logs(settings(smoothing, blend), fits)
                tried[smoothing, blend] = self.held_out.score(logs, base.restarts)
            return tried[smoothing, blend].value

        count, blend = len(self.smoothings), self.blend
        smoothing = climb(lambda s: score(s, blend), self.smoothing, count, -1e-5)
        if (best := climb(lambda b: score(smoothing, b), blend, len(_BLENDS))) != blend:
            smoothing, blend = climb(lambda s: score(s, best), smoothing, count, -1e-5), best
        score(smoothing, blend)
        if size > 1:
            self.smoothing, self.blend = smoothing, blend
        curve = sorted((self.smoothings[s], v.value) for (s, b), v in tried.items() if b == blend)
        choices = settings(smoothing, blend)
        members = [choices.components(*fit) for fit in fits[:: len(self.splits)]]
        cells = members[0].table.size * base.restarts
        return Trial(choices, tried[smoothing, blend], cells, {"smoothing": tuple(curve)}, members)


def room(sample: Sample, given: Factored) -> int:
    """The most terms of a tuned model. Unless max_terms says otherwise, wide tables get fewer."""
    if given.max_terms != Factored.max_terms:
        return given.max_terms or _RESTARTS * len(sample)
    return min(given.max_terms or 0, max(16, _MOST_WEIGHTS // len(sample.owners)))
