"""What every learner returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mlrpoly.algebra.form import Form
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report


class Fit(NamedTuple):
    """A fitted model. Its terms are made on demand, since they take far more room than arrays."""

    make_terms: Callable[[], Form]
    report: Report
    recipe: Recipe = Recipe()
