"""Training the mixtures of `model.py` by Adam, with one run for each fold of cross-validation.

Each batch hides some of its cells at random, so the model learns to predict from any subset of the
columns. A ridge penalty at first holds the terms of a class together, and then fades. So training
passes from an additive model to ever richer ones, and the held-out rows say where to stop.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from mlrpoly.base.arrays import MISSING, Codes, Floats, blocks
from mlrpoly.base.progress import Progress
from mlrpoly.learning.predictors.model import ClassMixtures, Effects, Logs
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample

# These constants were tuned on the tables that benchmarks/classifiers.py names as its practice set.

_BATCH_ROWS = 192
# The step sizes and the ridge penalties, in rows, are those of the own effects, the shared effects
# and the masses. The first penalty halves every so many steps.
_STEP_SIZES = (0.02, 0.025, 0.025)
_RIDGES = (30, 3, 0)
_HALF_LIFE = 40
# Held-out rows are scored once whole, and once with this share of their cells hidden.
_HIDDEN = 0.3
_MOST_SCORED_ROWS = 5000
# Training ends this many steps after the best, and a third as many again as it took to get there.
_PATIENCE = 140
_LEAST_GAIN = 1e-4
# It also ends after this many steps, or when steps times weights reach the second number.
_MOST_STEPS = 4000
_MOST_WORK = 1e9


def trial_rows(codes: Codes, rng: np.random.Generator) -> Codes:
    """Return the rows, followed by the same rows with some of their cells hidden."""
    return np.concatenate([codes, np.where(rng.random(codes.shape) < _HIDDEN, MISSING, codes)])


class Trainer:
    """Trains `size` terms for each class of the target, in a run for each of five folds."""

    def __init__(self, sample: Sample, target: int, size: int, rng: np.random.Generator) -> None:
        self.model = ClassMixtures(Priors(sample), target)
        self._sample = sample
        self._target = target
        self._rng = rng
        self._held_out = sample.folds(rng)
        self._effects = self.model.start(size, self._held_out.shape[1], rng)

    def steps(self, progress: Progress) -> Iterator[Effects]:
        """Take steps of Adam without end, and after each yield a running average of the effects.

        The features of a term share their second moment, so that a rare state moves little.
        """
        sample, rng, effects = self._sample, self._rng, self._effects
        used = (1 - self._held_out / sample.weights[:, None]).astype(np.float32) / _BATCH_ROWS
        tables = self.model.target_tables(sample.weights[:, None] - self._held_out)
        ends = sample.weights.cumsum()
        average = Effects(*(part.copy() for part in effects))
        momenta = [np.zeros_like(part) for part in effects]
        squares = [np.zeros_like(part[:1]) for part in effects]
        for step in count(1):
            progress.tick()
            rows = ends.searchsorted(rng.random(_BATCH_ROWS) * ends[-1])
            codes = sample.codes[rows]
            is_hidden = rng.random(codes.shape) < rng.random((len(rows), 1)) ** 2
            is_hidden[:, self._target] = False
            gradient = self.model.gradient(
                effects, np.where(is_hidden, MISSING, codes), used[rows].T, tables
            )
            ridges = _RIDGES[0] * 0.5 ** (min(step / _HALF_LIFE, 20)), *_RIDGES[1:]
            unbiased = math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
            parts = zip(
                effects, gradient, momenta, squares, average, ridges, _STEP_SIZES, strict=True
            )
            for value, slope, momentum, square, mean, ridge, step_size in parts:
                slope -= ridge * sample.unit / sample.total * value
                momentum += 0.1 * (slope - momentum)
                square += 0.01 * (np.einsum("fij,fij->ij", slope, slope) / len(slope) - square)
                value += momentum * (step_size * unbiased / (np.sqrt(square) + 1e-7))
                mean += max(0.02, 4 / (step + 3)) * (value - mean)
            yield average

    def curve(self, progress: Progress) -> tuple[Logs, int, dict[int, float]]:
        """Train until the held-out rows stop gaining. Return the best model, its step and scores.

        A score is the mean log-probability of a row's class under the run that held the row out.
        """
        sample = self._sample
        known = np.flatnonzero(sample.codes[:, self._target] != MISSING)
        rows = self._rng.permutation(known)[:_MOST_SCORED_ROWS]
        codes = trial_rows(sample.codes[rows], self._rng)
        classes = np.tile(sample.codes[rows, self._target], 2)
        weights = np.tile(self._held_out[rows], (2, 1))
        most = min(_MOST_STEPS, max(_PATIENCE, _MOST_WORK / self._effects.own.size))
        scores: dict[int, float] = {}
        best, due = 0, 20
        for step, effects in enumerate(self.steps(progress), 1):
            if step < due:
                continue
            due = step + max(20, step // 8)
            logs = self.model.logs(effects)
            scores[step] = self._score(logs, codes, classes, weights)
            if not best or scores[step] > scores[best] + _LEAST_GAIN:
                best, found = step, logs
            if step >= min(most, best * 4 / 3 + _PATIENCE):
                break
        return found, best, scores

    def _score(self, logs: Logs, codes: Codes, classes: Codes, weights: Floats) -> float:
        """Return the mean log-probability of the classes, with (rows, runs) weights."""
        total = 0.0
        by_run = logs.table.reshape(len(logs.table), -1, weights.shape[1])
        for run, own in enumerate(weights.T):
            alone = Logs(np.ascontiguousarray(by_run[:, :, run]), logs.masses[:, :, run, None])
            held = np.flatnonzero(own)
            for part in blocks(len(held), max(alone.table.shape), 2**20):
                rows = held[part]
                shown = self.model.indicators(codes[rows])
                by_class = self.model.term_weights(alone, shown).sum(axis=0)[:, 0]
                chances = by_class[classes[rows], np.arange(len(rows))] / by_class.sum(axis=0)
                total += own[rows] @ np.log(chances)
        return float(total / weights.sum())
