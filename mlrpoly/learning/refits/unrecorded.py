"""Inferring the family and the settings of a model that has no recipe.

Models that version 0.1 saved or pickled have only a report. The results of arithmetic, and models
built by hand, have neither, so their family is read from the structure of their terms.
"""

from __future__ import annotations

import math
from typing import Any

from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.nested.directed import Directed
from mlrpoly.base.arrays import Floats
from mlrpoly.errors import ArgumentError
from mlrpoly.learning.families import classes
from mlrpoly.learning.models.tree import is_hidden_tree
from mlrpoly.learning.monomials.masses import monomial_settings
from mlrpoly.learning.settings import Approx, Exact
from mlrpoly.recipe import SETTINGS
from mlrpoly.report import Report

# Only a solver reaches a gap as small as this, so a larger one means early stopping.
_AT_OPTIMUM = 1e-5


def families_of(terms: Any, report: Report | None) -> dict[str, dict[str, Any]]:
    """Return the settings of each family in the model. Settings that are unknown are `{}`."""
    if isinstance(terms, Directed):
        return {"graph": {}}
    if report and (found := _from_report(report)):
        return found
    if family := by_form({"expanded": "monomials", "factored": "factored", "nested": ""}, terms):
        return {family: {}}
    networks = [network for _, network in terms.terms]
    if not all(map(is_hidden_tree, networks)):
        raise ArgumentError(
            "This nested model is no mixture and no hidden tree, so it cannot be refitted in its "
            "own structure. Learn a model of the table with mp.learn(table), without start=, and "
            "use that one."
        )
    states = [network.sizes.get(~0, 1) for network in networks]
    if max(states) == 1:
        return {"factored": {}}
    # "auto" puts its factored terms first, as one hidden variable with a state for each.
    is_mixed = len(states) > 1 and networks[0].n_hidden == 1 and states[0] not in states[1:]
    return {"factored": {}, "trees": {}} if is_mixed else {"trees": {}}


def _from_report(report: Report) -> dict[str, dict[str, Any]]:
    """Return the settings of each family that the report shows, or `{}` if it shows none."""
    if report.learner == classes.NAME:
        return {"classes": {}}
    if report.gap is not None:
        is_approx = report.learner.endswith("Approx-MLR")
        early = report.gap > _AT_OPTIMUM
        method = Approx() if is_approx else Exact(early, tol=_AT_OPTIMUM)
        return {"monomials": monomial_settings(method, report)}
    found = {}
    for family in ("factored", "trees"):
        for prefix in ("", f"{family}_"):  # "auto" puts the family's name before each setting
            if all(prefix + name in report.choices for name in SETTINGS[family]):
                found[family] = {name: report.choices[prefix + name] for name in SETTINGS[family]}
    return found


def weight_kind_of(report: Report, weights: Floats, *, given: bool) -> str | None:
    """Return the kind of weights under which the training rows count as the report says.

    If no weights were given and the count is another, the model had some: that is "counts".
    """
    if not given:
        return "none" if math.isclose(report.n_rows, len(weights)) else "counts"
    if math.isclose(report.n_rows, weights.sum(), rel_tol=1e-6):
        return "counts"
    relative = weights / (weights.max() or 1)
    is_effective = math.isclose(
        report.n_rows * (relative @ relative), relative.sum() ** 2, rel_tol=1e-6
    )
    return "sampling" if is_effective else None
