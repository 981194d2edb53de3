"""Draws for missing cells that keep the training rows' covariances.

The model's conditional of a cell is tilted by exp(score·θ·features), with θ fitted on the rows that
show the cell. That is a generalized linear model with the model's answer as its offset: the least
change to it under which the cell's covariance with each feature is the observed one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable, numeric_values
from mlrpoly.arrays import MISSING, Codes, Floats
from mlrpoly.learning.training import Training
from mlrpoly.logs import log_sum_exp, pick, quiet_log
from mlrpoly.objects.distribution import Distribution
from mlrpoly.tables.decoding import bin_generator, fill

# Checked with benchmarks/surveys.py.
_RIDGE = 2.0  # on features and scores of unit variance, in rows
_MOST_ROWS, _MOST_FEATURES = 20_000, 200
_NEWTON_STEPS = 25


def _scores(variable: Variable) -> Floats | None:
    """A number for each state, if they have an order."""
    values = numeric_values(variable) or variable.representatives
    if values is not None and np.isfinite(numbers := np.array(values, float)).all():
        return numbers
    is_ordered = str(variable.dtype).startswith("ordered") or variable._ordered
    return (
        np.arange(len(variable.states), dtype=float)
        if is_ordered or len(variable.states) == 2
        else None
    )


def _numbers(frame: pd.DataFrame, scope: Scope) -> dict[int, Floats]:
    """The cells of the binned columns, by position; NaN where they are no finite numbers."""
    found = {}
    for name, column in frame.items():
        if scope.variables[position := scope.position(str(name))].edges is not None:
            values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
            found[position] = np.where(np.isfinite(values), values, np.nan)
    return found


class Imputer:
    def __init__(self, training: Training, within_bins: str | None) -> None:
        self.scope = scope = training.scope
        possible = all(v.quantiles for v in scope if v.edges is not None)
        self.within_bins = (
            ("draw" if possible else "median") if within_bins is None else within_bins
        )
        self.rows = np.linspace(
            0, len(training.codes) - 1, min(len(training.codes), _MOST_ROWS)
        ).astype(int)
        self.codes, self.numbers = (
            training.codes[self.rows],
            _numbers(training.frame.iloc[self.rows], scope),
        )
        self.scores = list(map(_scores, scope))

    def _features(self, codes: Codes, numbers: dict[int, Floats], position: int) -> Floats:
        """(rows, features) of one complete column: its number, or an indicator of each state."""
        if (scores := self.scores[position]) is None:
            states = np.arange(1, self.scope.sizes[position])
            return np.asarray(codes[:, position, None] == states, float)
        exact = numbers.get(position, np.nan)
        return np.where(np.isnan(exact), scores[codes[:, position]], exact)[:, None]

    def completed(
        self, rows: Any, model: Distribution, weights: Floats, rng: np.random.Generator
    ) -> pd.DataFrame:
        evaluator, draws = model.compile(), bin_generator(self.scope, self.within_bins, rng)
        engine, table = evaluator._engine, evaluator.encode(rows)
        gaps, numbers = table._codes == MISSING, _numbers(table._frame, self.scope)
        codes, known = (engine.conditional_sample(c, rng) for c in (table._codes, self.codes))
        others = [self._features(known, self.numbers, p) for p in range(len(self.scope))]
        for position in np.flatnonzero(gaps.any(axis=0)).tolist():
            shown, scores = self.codes[:, position] != MISSING, self.scores[position]
            if scores is None or len(self.scope) < 2 or not shown.any() or not np.ptp(scores):
                continue
            rest = [p for p in range(len(self.scope)) if p != position]
            tilt = _Tilt(
                engine.conditionals(known[shown], [position]),
                scores,
                np.hstack([others[p][shown] for p in rest]),
                others[position][shown, 0],
                weights[self.rows][shown],
            )
            missing = gaps[:, position]
            part = {p: values[missing] for p, values in numbers.items()}
            features = np.hstack([self._features(codes[missing], part, p) for p in rest])
            chances = tilt.applied(engine.conditionals(codes[missing], [position]), features)
            codes[missing, position] = pick(chances, rng.random(len(chances)))
        everywhere = np.ones(len(codes), bool)
        return fill(table._frame, self.scope, codes, everywhere, draws)


class _Tilt:
    def __init__(
        self, chances: Floats, scores: Floats, features: Floats, seen: Floats, weights: Floats
    ) -> None:
        """For the rows that show the cell: the model's conditionals, and the cell's own number."""
        center, spread = seen.mean(), seen.std() or scores.std()
        self.scores, seen = (scores - center) / spread, (seen - center) / spread
        self.centers, self.spreads = features.mean(axis=0), features.std(axis=0)
        self.spreads[self.spreads == 0] = np.inf
        links = np.abs(seen @ ((features - self.centers) / self.spreads))
        self.kept = np.argsort(-links, kind="stable")[: min(_MOST_FEATURES, len(seen) // 10)]
        design, offsets = self._design(features), quiet_log(chances)

        def loss(theta: Floats) -> float:
            slopes = design @ theta
            totals = log_sum_exp(offsets + np.outer(slopes, self.scores))
            return float(weights @ (totals - slopes * seen) + _RIDGE / 2 * theta @ theta)

        self.theta = np.zeros(design.shape[1])
        for _ in range(_NEWTON_STEPS):
            tilted = softmax(offsets + np.outer(design @ self.theta, self.scores), axis=1)
            means = tilted @ self.scores
            variances = np.maximum(tilted @ self.scores**2 - means**2, 0)
            gradient = design.T @ (weights * (means - seen)) + _RIDGE * self.theta
            hessian = (design.T * (weights * variances)) @ design + _RIDGE * np.eye(len(gradient))
            step, before = np.linalg.solve(hessian, gradient), loss(self.theta)
            if step @ gradient < 1e-3:
                break
            while loss(self.theta - step) > before:
                step /= 2
            self.theta -= step

    def _design(self, features: Floats) -> Floats:
        standard = ((features - self.centers) / self.spreads)[:, self.kept]
        return np.column_stack([np.ones(len(features)), standard])

    def applied(self, chances: Floats, features: Floats) -> Floats:
        logs = quiet_log(chances) + np.outer(self._design(features) @ self.theta, self.scores)
        return np.asarray(softmax(logs, axis=1))
