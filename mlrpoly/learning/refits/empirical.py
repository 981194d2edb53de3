"""Weighted rows as a distribution of their own, which is known as the empirical distribution.

It is one nested term, whose hidden variable has a state for each distinct row. Nothing is smoothed,
so a statistic of it varies as the rows do, where the refits all lean the same way.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.building import build
from mlrpoly.algebra.nested.tables import Table, mask_table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base.arrays import MISSING
from mlrpoly.learning.shared.sample import TUNING_ROWS, Sample
from mlrpoly.objects.distribution import Distribution
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report


def empirical(
    sample: Sample, model: Distribution, rng: np.random.Generator, *, backs_off: bool
) -> Distribution:
    """Return the distribution of the rows, with the model's draws in their gaps and its margins.

    With `backs_off`, a trace of the model is added, which answers for the cases that no row shows.
    """
    scope, sample = sample.scope, _completed(sample, model, rng)
    tables = [Table((~0,), sample.weights / sample.total)]
    for position, (cells, size) in enumerate(zip(sample.codes.T, scope.sizes, strict=True)):
        tables.append(mask_table((~0, position), cells[:, None] == np.arange(size)))
    terms: Form = Nested.collect(scope, [build(1.0, tables, order=[*range(len(scope)), ~0])])
    if backs_off:
        terms = arithmetic.sum_of([terms, model._terms.divide(1e12)])
    recipe = Recipe(calibrations=(model._refit_recipe or Recipe()).calibrations)
    return Distribution._refitted(terms, cast(Report, model.report), recipe)


def _completed(sample: Sample, model: Distribution, rng: np.random.Generator) -> Sample:
    """Fill the gaps with draws. A heavy row is drawn several times, about once for each person."""
    has_gaps = (sample.codes == MISSING).any(axis=1)
    if not has_gaps.any():
        return sample
    gaps = sample.reweighted(sample.weights * has_gaps)
    copies = np.ceil(gaps.weights / max(sample.unit, gaps.total / TUNING_ROWS)).astype(np.intp)
    drawn = model._queries.engine("numpy").conditional_sample(gaps.codes.repeat(copies, 0), rng)
    weights = np.append(sample.weights[~has_gaps], (gaps.weights / copies).repeat(copies))
    return Sample.of(sample.scope, np.concatenate([sample.codes[~has_gaps], drawn]), weights)
