"""Draws for missing cells that keep the training rows' covariances.

The model's conditional of a cell is tilted by exp(score·θ·features), with θ fitted on the rows that
show the cell. That is a generalized linear model with the model's answer as its offset: the least
change to it under which the cell's covariance with each feature is the observed one.

Columns are redrawn in a fixed number of rounds, with one pass of the model for each round, so the
time grows with the width of the table and not with its square. Columns share a round only in a wide
table, and then those that are least correlated.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, labels_beside_bins, numeric_values
from mlrpoly.base.arrays import MISSING, Codes, Floats, Integers
from mlrpoly.base.logarithms import log_sum_exp, pick, quiet_log
from mlrpoly.inference.engine import Engine
from mlrpoly.learning.shared.training import Training
from mlrpoly.objects.distribution import Distribution
from mlrpoly.tables.decoding import bin_generator, fill
from mlrpoly.tables.frames import as_pandas

# These constants were checked with benchmarks/surveys.py.

# This is the ridge penalty, in rows, on features and scores of unit variance.
_RIDGE = 2.0
# A tilt is fitted on at most this many rows, and on this many of the most correlated features.
_MOST_REGRESSION_ROWS = 20_000
_MOST_FEATURES = 64
_MOST_ROUNDS = 16
_NEWTON_STEPS = 25


def _scores(variable: Variable) -> Floats | None:
    """Return a number for each state of the variable, or None if its states have no order."""
    if labels_beside_bins(variable):
        return None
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
    """Return the cells of each binned column, by position, with NaN for all but finite numbers."""
    found = {}
    for name, column in frame.items():
        position = scope.positions.get(str(name))
        if position is not None and scope.variables[position].edges is not None:
            values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
            found[position] = np.where(np.isfinite(values), values, np.nan)
    return found


class Imputer:
    """Completes tables for `Refits.impute`.

    It holds the training rows on which tilts are fitted.
    """

    def __init__(
        self, training: Training, within_bins: str | None, design: Collection[str]
    ) -> None:
        self.design = design
        self.scope = scope = training.scope
        possible = all(v.quantiles for v in scope if v.edges is not None)
        self.within_bins = (
            ("draw" if possible else "median") if within_bins is None else within_bins
        )
        self.rows = np.linspace(
            0, len(training.codes) - 1, min(len(training.codes), _MOST_REGRESSION_ROWS)
        ).astype(int)
        self.codes = training.codes[self.rows]
        self._all_codes = training.codes
        self.scores = list(map(_scores, scope))

    def _features(self, codes: Codes, numbers: dict[int, Floats], position: int) -> Floats:
        """Return the (rows, features) of a complete column: its number, or state indicators."""
        if (scores := self.scores[position]) is None:
            states = np.arange(1, self.scope.sizes[position])
            return np.asarray(codes[:, position, None] == states, float)
        exact = numbers.get(position, np.nan)
        return np.where(np.isnan(exact), scores[codes[:, position]], exact)[:, None]

    def _all_features(self, codes: Codes, numbers: dict[int, Floats]) -> tuple[Floats, Integers]:
        """Return the (rows, features) of complete rows, and each feature's variable."""
        parts = [self._features(codes, numbers, p) for p in range(len(self.scope))]
        owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        return np.asfortranarray(np.hstack(parts)), owners

    def _can_tilt(self, position: int) -> bool:
        scores = self.scores[position]
        shown = self.codes[:, position] != MISSING
        return bool(scores is not None and len(self.scope) > 1 and shown.any() and np.ptp(scores))

    def _conditionals(self, engine: Engine, codes: Codes, positions: list[int]) -> list[Floats]:
        """Return, for each of these variables, the (rows, states) of P(state | the other cells)."""
        ends = np.cumsum([self.scope.sizes[position] for position in positions])
        return np.split(engine.conditionals(codes, positions), ends[:-1], axis=1)

    def completed(
        self, rows: Any, model: Distribution, weights: Floats, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Return the rows with their gaps drawn. `weights` are the training rows' in this refit.

        The gaps of these rows, and of the training rows, are first drawn jointly from the model.
        Then each column with ordered states gets a tilt, fitted on the training rows that show it,
        and its gaps are drawn again from the tilted conditionals.
        """
        evaluator = model.compile(extra="ignore" if self.design else "error")
        draws = bin_generator(self.scope, self.within_bins, rng)
        engine = evaluator._engine
        table = evaluator.encode(rows)
        frame = as_pandas(table._table())
        for name in map(str, frame.columns):
            if name not in self.scope.positions and name not in self.design:
                raise self.scope.unknown(name, " Drop the column.")
        gaps = table._codes == MISSING
        numbers = _numbers(frame, self.scope)
        codes, known = (engine.conditional_sample(c, rng) for c in (table._codes, self.codes))
        # The training rows' exact numbers are not kept, so they are known only if these are they.
        are_same = np.array_equal(table._codes, self._all_codes)
        exact = {position: column[self.rows] for position, column in numbers.items() if are_same}
        training, owners = self._all_features(known, exact)
        features = self._all_features(codes, numbers)[0]
        tilted = list(filter(self._can_tilt, np.flatnonzero(gaps.any(axis=0)).tolist()))
        own = np.searchsorted(owners, tilted)  # A column with scores has just one feature.
        links = _correlations(training, own)
        for members in _rounds(links[:, own]):
            positions = [tilted[member] for member in members]
            open_rows = np.flatnonzero(gaps[:, positions].any(axis=1))
            fitted = self._conditionals(engine, known, positions)
            wanted = self._conditionals(engine, codes[open_rows], positions)
            for member, position, offsets, chances in zip(
                members, positions, fitted, wanted, strict=True
            ):
                shown = self.codes[:, position] != MISSING
                scores = self.scores[position]
                assert scores is not None
                strongest = np.argsort(-links[member], kind="stable")
                kept = strongest[strongest != own[member]][: min(_MOST_FEATURES, shown.sum() // 10)]
                seen = training[shown, own[member]]
                others = training[:, kept][shown]
                tilt = _Tilt(offsets[shown], scores, others, seen, weights[self.rows][shown])
                missing = gaps[:, position]
                shares = tilt.applied(chances[missing[open_rows]], features[:, kept][missing])
                codes[missing, position] = pick(shares, rng.random(len(shares)))
                features[missing, own[member]] = scores[codes[missing, position]]
        everywhere = np.ones(len(codes), bool)
        return fill(frame, self.scope, codes, everywhere, draws)


def _correlations(features: Floats, chosen: Integers) -> Floats:
    """Return the (chosen, features) absolute correlations, with 0 for a constant feature."""
    spreads = features.std(axis=0)
    standard = (features - features.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf)
    return np.asarray(np.abs(standard[:, chosen].T @ standard) / len(features))


def _rounds(links: Floats) -> list[list[int]]:
    """Deal columns into rounds. Each joins the round whose strongest link to it is the weakest."""
    rounds: list[list[int]] = [[column] for column in range(min(_MOST_ROUNDS, len(links)))]
    for column in range(_MOST_ROUNDS, len(links)):
        min(rounds, key=lambda members: links[column, members].max()).append(column)
    return rounds


class _Tilt:
    """The exponential tilt of one column's conditionals, fitted by Newton's method with a ridge."""

    def __init__(
        self, chances: Floats, scores: Floats, features: Floats, seen: Floats, weights: Floats
    ) -> None:
        """Fit the tilt on the training rows that show the column.

        `chances` is the model's (rows, states) conditionals, and `scores` is a number for each
        state. `features` is (rows, features) from the other columns. `seen` is each row's own
        number in this column, and `weights` its weight.
        """
        center = seen.mean()
        spread = seen.std() or scores.std()
        self.scores = (scores - center) / spread
        seen = (seen - center) / spread
        self.centers = features.mean(axis=0)
        self.spreads = features.std(axis=0)
        self.spreads[self.spreads == 0] = np.inf
        design = self._design(features)
        offsets = quiet_log(chances)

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
            step = np.linalg.solve(hessian, gradient)
            before = loss(self.theta)
            if step @ gradient < 1e-3:
                break
            while loss(self.theta - step) > before:
                step /= 2
            self.theta -= step

    def _design(self, features: Floats) -> Floats:
        standard = (features - self.centers) / self.spreads
        return np.column_stack([np.ones(len(features)), standard])

    def applied(self, chances: Floats, features: Floats) -> Floats:
        """Return the (rows, states) conditionals of other rows, tilted by those rows' features."""
        logs = quiet_log(chances) + np.outer(self._design(features) @ self.theta, self.scores)
        return np.asarray(softmax(logs, axis=1))
