"""Iterative proportional fitting (raking): a weight for each state, so that margins are met."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.errors import ArgumentError, listing
from mlrpoly.inference.engine import Engine
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries
from mlrpoly.recipe import Margins, Recipe
from mlrpoly.report import Report

_NOTE = "The model was calibrated afterwards. These figures are from before that."
_TOLERANCE = 1e-11  # the largest error in any share at which the margins count as met
_SWEEPS = 2000  # margins that are not met after this many sweeps are refused


def calibrated(queries: Queries, margins: Margins) -> Form:
    """Return the terms of the nearest distribution that has these margins."""
    shares = {p: {code: share for code, share in enumerate(row) if share} for p, row in margins}
    weights = _raking_weights(queries.engine("numpy"), shares)
    return queries.passes.conditioned(Evidence({}, weights))


def noted(
    report: Report | None, recipe: Recipe | None, margins: Margins
) -> tuple[Report | None, Recipe]:
    """Return a model's report and recipe, with this calibration noted in them."""
    if report and _NOTE not in report.notes:
        report = replace(report, notes=(*report.notes, _NOTE))
    recipe = recipe or Recipe()
    return report, replace(recipe, calibrations=(*recipe.calibrations, margins))


def _raking_weights(
    engine: Engine, margins: Mapping[int, Mapping[int, float]]
) -> dict[int, Likelihood]:
    """Return weights by position and code that give the distribution the wanted margins.

    `margins` holds the nonzero probabilities, by position and code. Each sweep sets one variable's
    weights at a time, so that its margin is met given the other weights. Margins that cannot be met
    raise an `ArgumentError`.
    """
    variables, log_weighted = engine.scope.variables, engine.log_weighted
    weights: dict[int, Likelihood] = {p: dict.fromkeys(row, 1.0) for p, row in margins.items()}
    for _ in range(_SWEEPS):
        gap = 0.0
        for position, margin in margins.items():
            wanted = np.array(list(margin.values())) / sum(margin.values())
            logs = np.array([log_weighted(weights | {position: {code: 1}}) for code in margin])
            if logs.min() == -math.inf:
                variable = variables[position]
                state = variable.states[list(margin)[int(logs.argmin())]]
                raise ArgumentError(
                    f"The margins cannot be met: {variable.name}={state!r} is impossible in the "
                    "distribution, or beside the other margins. Give it the share 0."
                )
            current = logs + np.log(list(weights[position].values()))
            gap = max(gap, np.abs(np.exp(current - np.logaddexp.reduce(current)) - wanted).max())
            logs = np.log(wanted) - logs
            row = np.exp(np.maximum(logs - logs.max(), -700)).tolist()
            weights[position] = dict(zip(margin, row, strict=True))
        if gap < _TOLERANCE:
            return weights
    raise ArgumentError(
        f"The margins of {listing(variables[p].name for p in margins)} cannot be met together: "
        f"they are still off by {gap:.2g}. The distribution ties these variables too closely, so "
        "leave one out, or check that the margins describe the same population."
    )
