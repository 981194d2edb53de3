"""Choosing the settings of a factored fit on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlrpoly.arrays import Floats
from mlrpoly.learning.mixtures.em import Priors, Run, run_em
from mlrpoly.learning.mixtures.expectation import Rows
from mlrpoly.learning.mixtures.model import Components, Counts
from mlrpoly.learning.progress import Progress
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import Factored
from mlrpoly.report import Curve
from mlrpoly.threads import map_threads

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_TEMPERATURES = (1.0, 1.25, 1.6, 2.0, 2.5, 3.2)
_SMOOTHINGS = tuple(2.0**power for power in range(-8, 10))
_BLENDS = (0.01, 0.2, 1.0)
_RESTARTS, _TRIAL_RESTARTS = 16, 8
_TRIAL_TOLERANCE = 1e-3
_WORTH = 0.001  # nats per row for which it is worth doubling the terms
_MOST_WEIGHTS = 2**21  # terms times literals, which bounds the memory of a tuned model
_USUAL_TRIALS = 8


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
        return priors.maximize(counts, self.smoothing * pseudocounts)


class Trial(NamedTuple):
    choices: Choices
    score: float
    curves: dict[str, Curve]
    members: list[Components]
    """The runs on the first split."""
    averaging_gain: float = 0.0
    """How much better the average of the runs scores than one run does."""


def run_restarts(
    rows: Rows,
    priors: Priors,
    choices: Choices,
    tolerance: float,
    rng: np.random.Generator,
    progress: Progress,
    steps: int = 0,
) -> list[Run]:
    """Each finished run moves the bar by `steps`."""

    def run(seed: int) -> Run:
        start = priors.start(choices.size, np.random.default_rng(seed))
        found = run_em(rows, priors, start, choices.temperature, tolerance, progress.tick)
        progress.step(steps)
        return found

    seeds = rng.integers(2**63, size=choices.restarts).tolist()
    return map_threads(run, seeds, rows.threads(choices.size), progress.cancel)


def _climb(score: Callable[[int], float], start: int, count: int, cost: float = 0.0) -> int:
    """A local best among the places 0 to `count - 1`, each costing `cost` more than the last."""
    best = start
    for step in (1, -1):
        while 0 <= best + step < count and score(best + step) - cost * step > score(best):
            best += step
        if best != start:
            break
    return best


def _nearest(values: Sequence[float], target: float) -> int:
    return int(np.abs(np.log(np.divide(values, target))).argmin())


class Tuner:
    """Hill climbing on size and temperature. Each trial is an average of runs, like the result,
    since an average gains from runs that would overfit alone."""

    def __init__(
        self,
        sample: Sample,
        splits: list[tuple[Sample, Sample]],
        given: Factored,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.given, self.rng, self.progress = given, rng, progress
        self.splits = [(Rows(train), Priors(train), Rows(test)) for train, test in splits]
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
        self.first = _nearest(self.sizes, math.sqrt(len(sample)))
        self.smoothing = _nearest(self.smoothings, 2 * sample.unit)
        self.trials: dict[tuple[int, int], Trial] = {}

    def _restarts(self, size: int, most: int) -> int:
        return self.given.restarts or (1 if size == 1 else max(1, min(most, self.room // size)))

    def untuned(self) -> Choices:
        size = self.given.size or 1
        restarts, smoothing = self._restarts(size, _RESTARTS), self.smoothings[self.smoothing]
        return Choices(size, restarts, self.temperatures[0], smoothing, _BLENDS[1])

    def tune(self) -> Trial:
        self.progress.stage("tuning", _USUAL_TRIALS)
        size, heat = self.first, 0
        while True:
            size = _climb(lambda s: self._score(s, heat), size, len(self.sizes), _WORTH)  # noqa: B023
            if self._score(0, 0) + _WORTH > self._score(size, heat):  # past a dip in the scores
                size, heat = 0, 0
            if self.sizes[size] == 1:
                break
            best = _climb(lambda t: self._score(size, t), heat, len(self.temperatures), _WORTH)  # noqa: B023
            if best == heat:
                break
            heat = best
        trial = self.trials[size, heat]
        tried = sorted((place, found.score) for place, found in self.trials.items())
        by_size = dict(sorted(((self.sizes[s], v) for (s, _), v in tried), key=lambda p: p[::-1]))
        curves = {
            "size": tuple(sorted(by_size.items())),
            "temperature": tuple((self.temperatures[t], v) for (s, t), v in tried if s == size),
            **trial.curves,
        }
        # An average of n runs falls short by about 1/n of what one run does. That rule is
        # steadier than the scores of particular runs.
        needed = max(1, math.ceil(trial.averaging_gain / _WORTH))
        restarts = self._restarts(trial.choices.size, min(needed, _RESTARTS))
        return trial._replace(
            choices=replace(trial.choices, restarts=restarts),
            curves={name: curve for name, curve in curves.items() if len(curve) > 1},
        )

    def _score(self, size: int, heat: int) -> float:
        if (size, heat) not in self.trials:
            self.trials[size, heat] = self._trial(self.sizes[size], self.temperatures[heat])
            self.progress.step()
        return self.trials[size, heat].score

    def _trial(self, size: int, temperature: float) -> Trial:
        restarts = min(_TRIAL_RESTARTS, self._restarts(size, _TRIAL_RESTARTS))
        base = Choices(size, restarts, temperature, 0.0, 0.0)
        fits = []
        for rows, priors, _ in self.splits:
            runs = run_restarts(rows, priors, base, _TRIAL_TOLERANCE, self.rng, self.progress)
            fits.append([(run.counts, priors.similar(run.counts)) for run in runs])
        weights = np.concatenate([test.sample.weights for *_, test in self.splits])
        shares = weights / weights.sum()
        tried: dict[tuple[int, int], tuple[float, float]] = {}  # the average's score, and one run's

        def settings(smoothing: int, blend: int) -> Choices:
            return replace(base, smoothing=self.smoothings[smoothing], blend=_BLENDS[blend])

        def score(smoothing: int, blend: int) -> float:
            if (smoothing, blend) in tried:
                return tried[smoothing, blend][0]
            choices = settings(smoothing, blend)
            logs = [
                [test.log_likelihoods(choices.components(priors, *run)) for run in runs]
                for (_, priors, test), runs in zip(self.splits, fits, strict=True)
            ]
            runs_by_rows = np.hstack(logs)
            together = float(np.logaddexp.reduce(runs_by_rows) @ shares) - math.log(restarts)
            tried[smoothing, blend] = together, float(runs_by_rows.mean(axis=0) @ shares)
            return together

        smoothing = _climb(lambda s: score(s, 0), self.smoothing, len(self.smoothings), -1e-5)
        blend = _climb(lambda b: score(smoothing, b), 0, len(_BLENDS))
        smoothing = _climb(lambda s: score(s, blend), smoothing, len(self.smoothings), -1e-5)
        self.smoothing = smoothing if size > 1 else self.smoothing
        curve = sorted((self.smoothings[s], v) for (s, b), (v, _) in tried.items() if b == blend)
        choices, (together, alone) = settings(smoothing, blend), tried[smoothing, blend]
        members = [choices.components(self.splits[0][1], *run) for run in fits[0]]
        return Trial(choices, together, {"smoothing": tuple(curve)}, members, together - alone)


def room(sample: Sample, given: Factored) -> int:
    """The most terms of a tuned model. Unless max_terms says otherwise, wide tables get fewer."""
    if given.max_terms != Factored.max_terms:
        return given.max_terms or _RESTARTS * len(sample)
    return min(given.max_terms or 0, max(16, _MOST_WEIGHTS // len(sample.owners)))
