"""The rows that are held out for tuning, and the score of an average of runs on them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.learning.shared.sample import HELD_OUT, Sample

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# We hold out about this many rows times literals, since a wide row tells more and costs more.
_HELD_OUT_CELLS = 140_000
_LEAST_HELD_OUT = 300


class Score(NamedTuple):
    """How well the average of some runs predicts the held-out rows."""

    value: float
    """The number that tuning maximises, in nats per row.

    It is the mean of `logs`, or that of their best mixture with a rival model, plus the estimated
    gain from the runs that the final model will add.
    """
    logs: Floats
    """(held-out rows,): the log-likelihood of each row under the average of the runs."""
    averaging_gain: float
    """How much the average beats a single run, in nats per row. No row counts for more than 1."""
    n_runs: int

    def enough_runs(self, most: int, loss: float) -> int:
        """Return the fewest runs whose average should score within `loss` of `most` runs."""
        whole_gain = self.averaging_gain / (1 - max(2, self.n_runs) ** -0.5)
        return min(most, math.ceil((most**-0.5 + max(loss, 0) / max(whole_gain, 1e-9)) ** -2))


class HeldOut(NamedTuple):
    """The (training, test) splits of a sample. A tiny table has none.

    An array over the held-out rows lists the test rows of all the splits, one split after another.
    """

    splits: list[tuple[Sample, Sample]]
    shares: Floats
    """The weights of all the test rows, scaled to sum to 1."""
    rival: Floats | None = None
    """The log-likelihoods of the held-out rows under a model that this one will be mixed with."""

    @classmethod
    def of(cls, sample: Sample, rng: np.random.Generator) -> HeldOut:
        rows = np.clip(_HELD_OUT_CELLS / len(sample.owners), _LEAST_HELD_OUT, HELD_OUT)
        splits = sample.splits(rng, rows)
        weights = np.concatenate([[], *(test.weights for _, test in splits)])
        return cls(splits, weights / (weights.sum() or 1))

    @classmethod
    def none(cls) -> HeldOut:
        return cls([], np.empty(0))

    def score(self, logs: Floats, final_runs: int) -> Score:
        """Score some runs from their (runs, held-out rows) log-likelihoods.

        The final model will average `final_runs` runs. The gain from averaging n runs grows about
        as 1 - 1/√n, so the gain that these runs show is extrapolated to that number.
        """
        peaks = logs.max(axis=0)
        together = peaks + np.log(np.exp(logs - peaks).mean(axis=0))
        # More runs add nothing on a row where one run failed badly, and another has made up for it.
        gain = float(np.minimum(together - logs.mean(axis=0), 1) @ self.shares)
        to_come = gain * ((1 - final_runs**-0.5) / (1 - max(2, len(logs)) ** -0.5) - 1)
        if self.rival is None:
            return Score(self.mean(together) + to_come, together, gain, len(logs))
        weight, value = self.mixed(together, self.rival)
        return Score(value + weight**2 * to_come, together, gain, len(logs))

    def mean(self, logs: Floats) -> float:
        return float(logs @ self.shares)

    def mixed(self, first: Floats, second: Floats) -> tuple[float, float]:
        """Return the best weight for the first of two models, and that mixture's mean score.

        The arguments are the log-likelihoods of the held-out rows under each model.
        """
        peaks = np.maximum(first, second)
        one = np.exp(first - peaks)
        other = np.exp(second - peaks)
        low, high = 0.0, 1.0
        for _ in range(14):  # The score is concave in the weight, so we bisect on its slope.
            weight = (low + high) / 2
            density = other + weight * (one - other)
            low, high = (weight, high) if (one / density) @ self.shares > 1 else (low, weight)
        return weight, self.mean(peaks + np.log(density))
