"""What every learner returns, and how that becomes the public distribution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mlrpoly.algebra.form import Form
from mlrpoly.objects.bayes_net import BayesNet
from mlrpoly.objects.distribution import Distribution
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report


class Fit(NamedTuple):
    """A fitted model. Its terms are made on demand, since they take far more room than arrays."""

    make_terms: Callable[[], Form]
    report: Report
    recipe: Recipe = Recipe()


def fitted_model(terms: Form, report: Report, recipe: Recipe | None) -> Distribution:
    """Return the model of terms that have just been fitted, calibrated again as the recipe says.

    It is a `BayesNet` if the terms know their graph.
    """
    made: Distribution = BayesNet._learned(
        terms, report, recipe and replace(recipe, calibrations=())
    )
    for margins in recipe.calibrations if recipe else ():
        rows = ((made.variables[position], shares) for position, shares in margins)
        made = made.calibrate({v: dict(zip(v.states, row, strict=True)) for v, row in rows})
    return made
