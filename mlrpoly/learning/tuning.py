"""Choosing settings on held-out rows, for a model that will be an average of runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.learning.sample import HELD_OUT, Sample
from mlrpoly.report import Curve

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
CONFIRMING_RUNS = 8
_HELD_OUT_CELLS = 140_000  # rows times literals: a wide row tells more, and costs more
_LEAST_HELD_OUT = 300


class Score(NamedTuple):
    """How some runs do on the held-out rows."""

    value: float
    """What tuning compares: the mean of `logs`, or that of their best mixture with a rival's, plus
    what the runs still to come will add."""
    logs: Floats
    """For each row, under the average of the runs."""
    averaging_gain: float
    """How much better that is than one run, counting at most 1 nat for a row."""


class Trial(NamedTuple):
    """One setting, fitted on each split."""

    choices: Any
    score: Score
    size: int
    """The numbers that a pass over the final model will read."""
    curves: dict[str, Curve]
    members: list[Any]
    """The runs on the first split."""


class HeldOut(NamedTuple):
    """Splits into training rows, in random order, and test rows. A tiny table has none."""

    splits: list[tuple[Sample, Sample]]
    shares: Floats
    """The weights of all the test rows, scaled to sum to 1."""
    rival: Floats | None = None
    """The `logs` of a model with which the one being tuned will be mixed."""

    @classmethod
    def of(cls, sample: Sample, rng: np.random.Generator) -> HeldOut:
        rows = np.clip(_HELD_OUT_CELLS / len(sample.owners), _LEAST_HELD_OUT, HELD_OUT)
        splits = [(train.shuffled(rng), test) for train, test in sample.splits(rng, rows)]
        weights = np.concatenate([[], *(test.weights for _, test in splits)])
        return cls(splits, weights / (weights.sum() or 1))

    @classmethod
    def none(cls) -> HeldOut:
        return cls([], np.empty(0))

    def score(self, logs: Floats, final_runs: int) -> Score:
        """From (runs, rows) logs. The gain of averaging n runs goes about as 1 - 1/√n."""
        peaks = logs.max(axis=0)
        together = peaks + np.log(np.exp(logs - peaks).mean(axis=0))
        # More runs add nothing on a row where one run failed badly, and another has made up for it.
        gain = float(np.minimum(together - logs.mean(axis=0), 1) @ self.shares)
        to_come = gain * ((1 - final_runs**-0.5) / (1 - max(2, len(logs)) ** -0.5) - 1)
        if self.rival is None:
            return Score(self.mean(together) + to_come, together, gain)
        weight, value = self.mixed(together, self.rival)
        return Score(value + weight**2 * to_come, together, gain)

    def mean(self, logs: Floats) -> float:
        return float(logs @ self.shares)

    def mixed(self, first: Floats, second: Floats) -> tuple[float, float]:
        """The best weight of the first of two models, and the mean log of that mixture."""
        peaks = np.maximum(first, second)
        one, other = np.exp(first - peaks), np.exp(second - peaks)
        low, high = 0.0, 1.0
        for _ in range(14):  # the score is concave in the weight
            weight = (low + high) / 2
            density = other + weight * (one - other)
            low, high = (weight, high) if (one / density) @ self.shares > 1 else (low, weight)
        return weight, self.mean(peaks + np.log(density))


def climb(
    score: Callable[[int], float], start: int, count: int, cost: float = 0.0, slack: float = 0.0
) -> int:
    """A local best among the places 0 to `count - 1`, each costing `cost` more than the last.

    It looks past places that are less than `slack` below the best.
    """
    best = start
    for step in (1, -1):
        for place in range(start + step, count if step > 0 else -1, step):
            gain = score(place) - cost * (place - best) - score(best)
            if gain > 0:
                best = place
            elif gain <= -slack:
                break
        if best != start:
            break
    return best


def nearest(values: Sequence[float], target: float) -> int:
    """The place of the value with the smallest ratio to the target."""
    return min(range(len(values)), key=lambda place: abs(math.log(values[place] / target)))
