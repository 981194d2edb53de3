"""The note in a report that says where a model and its training rows disagree."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Array
from mlrpoly.base.budget import budget
from mlrpoly.errors import LimitError
from mlrpoly.inference.queries import Queries
from mlrpoly.inference.two_way import Cells, Shares, engine_shares, two_way_cells
from mlrpoly.learning.models.tree import of_term
from mlrpoly.learning.shared.sample import TUNING_ROWS, Sample
from mlrpoly.learning.two_way.tree_pairs import TreePairs
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

# A share is wrong if it is off by more than this gap, and by more than this many standard errors.
_GAP = 0.1
_ERRORS = 4
# A rarer condition is not looked at, so that a report never describes a handful of rows.
_LEAST_ROWS = 30
# The check reads at most this many numbers. Past that, it takes the commonest conditions.
_MOST_WORK = 2e9
_LARGEST_PLAN = 2**23
# All the tables of hidden trees are held at once only up to this many literals.
_MOST_LITERALS = 3000


def with_disagreement(report: Report, terms: Form, sample: Sample, recipe: Recipe) -> Report:
    """Return the report, with a note on the worst wrong share if there is one."""
    if len(sample.sizes) < 2:
        return report
    sample = sample.at_most(TUNING_ROWS, np.random.default_rng(0))
    weights = sample.weights / sample.unit
    supported = np.count_nonzero(sample.counts >= _LEAST_ROWS * sample.unit)
    if not supported:
        return report
    try:
        with budget(max_size=_LARGEST_PLAN):
            queries = Queries(terms)
            cost = queries.size + len(sample) * len(sample.owners) / 16
            affordable = min(supported, int(_MOST_WORK / cost))
            commonest = np.argsort(-sample.counts, kind="stable")[:affordable]
            shares = _tree_shares(terms, recipe) or partial(engine_shares, queries.engine("numpy"))
            blocks = two_way_cells(terms.scope, shares, sample.codes, weights, commonest)
            wrong = [cells.only(np.flatnonzero(_is_wrong(cells))) for cells in blocks]
    except LimitError:  # A network that is this wide would take longer to check than to fit.
        return report
    if not (count := sum(len(cells.z) for cells in wrong)):
        return report
    cells = max(wrong, key=lambda cells: np.abs(cells.z).max(initial=0))
    worst = cells.only(np.argsort(np.abs(cells.z))[-1:])
    note = _note(worst, count, sample)
    if (target := recipe.families.get("target", {}).get("position")) is not None:
        note += _target_remark(wrong, target, sample)
    return replace(report, notes=(*report.notes, note))


def _tree_shares(terms: Form, recipe: Recipe) -> Shares | None:
    """Return the shares of hidden trees that were just fitted, or None for any other model.

    Their tables follow from a few matrix products, which is far quicker than compiling them.
    """
    scope = terms.scope
    is_as_fitted = "trees" in recipe.families and not recipe.calibrations
    if not is_as_fitted or len(scope.owners) > _MOST_LITERALS:
        return None
    owners = np.array(scope.owners)
    joint = np.zeros((len(owners), len(owners)))
    for weight, network in cast(Nested, terms).terms:
        tree = of_term(scope, network)
        joint += float(weight) * TreePairs(tree.shape, owners).tables(tree.transitions, tree.table)
    joint /= np.add.reduceat(joint, scope.offsets[:-1], axis=1)[:, owners]
    return lambda given: joint[given]


def _target_remark(wrong: list[Cells], target: int, sample: Sample) -> str:
    name = sample.scope.variables[target].name
    count = sum(np.count_nonzero(sample.owners[cells.asked] == target) for cells in wrong)
    return (
        f" The wrong shares include {count or 'none'} of the target {name!r}. A model for a target "
        "is expected to fit the other columns less well, so ask about those without a target."
    )


def _is_wrong(cells: Cells) -> Array:
    is_far = np.abs(cells.observed - cells.expected) > _GAP
    return np.asarray(is_far & (np.abs(cells.z) > _ERRORS) & (cells.rows >= _LEAST_ROWS))


def _note(worst: Cells, count: int, sample: Sample) -> str:
    asked, given = int(worst.asked[0]), int(worst.given[0])
    rows, observed, expected = worst.rows[0], worst.observed[0], worst.expected[0]
    scope = sample.scope
    has_gaps = (sample.codes[:, sample.owners[[asked, given]]] == MISSING).any()
    return (
        f"The model and the table disagree. Of {rows:,.0f} rows with {_case(scope, given)}, "
        f"{observed:.1%} have {_case(scope, asked)}, but the model says {expected:.1%}. "
        + "The table's share leaves out rows with gaps, which may bias it. " * bool(has_gaps)
        + (f"In all, {count:,} shares are off by more than 10 points. " if count > 1 else "")
        + "residuals(table) lists the worst."
    )


def _case(scope: Scope, literal: int) -> str:
    position, code = scope.locate(literal)
    variable = scope.variables[position]
    return f"{variable.name}={variable.states[code]!r}"
