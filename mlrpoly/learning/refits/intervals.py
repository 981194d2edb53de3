"""Percentile intervals for any function of a distribution, from the refits and from the rows.

The refits all share the model's smoothing, so their answers for a small group all lean the same
way. The rows of each replicate have no such bias, and are asked too, as their empirical
distribution. The interval is the hull of the percentile intervals.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base.arrays import MISSING, Array, Floats
from mlrpoly.errors import ArgumentError, MLRError, ZeroProbabilityError, brief
from mlrpoly.learning.refits.replicates import Replicates
from mlrpoly.learning.shared.fit import fitted_model
from mlrpoly.learning.shared.sample import TUNING_ROWS, Sample
from mlrpoly.networks.network import build
from mlrpoly.networks.tables import Table, mask_table
from mlrpoly.objects.distribution import Distribution
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report


class Answers:
    """The answers of a statistic on the refits, whose replicates have these seeds.

    Attributes:
        first: the first refit's answer, whose shape and labels all the others must have.
    """

    def __init__(
        self,
        statistic: Callable[[Distribution], Any],
        models: Sequence[Distribution],
        seeds: list[int],
        replicates: Replicates,
    ) -> None:
        self._statistic, self._models, self._seeds = statistic, models, seeds
        self._replicates = replicates
        answers = list(map(statistic, models))
        self.first = answers[0]
        try:
            self._values = np.array([_aligned(answer, self.first) for answer in answers])
        except (TypeError, ValueError, AttributeError) as error:
            raise ArgumentError(
                "The statistic must give numbers, with the same shape and labels for every refit, "
                f"but gave {brief(self.first)}."
            ) from error

    def ends(self, tail: float, asks_rows: bool) -> tuple[Floats, Floats]:
        """Return the ends of the interval that leaves this share of each set beyond each end."""
        values = self._values
        sets = [values, *(self._from_rows() if asks_rows else ())]
        # Where the rows give no finite answer, the refit's own stands in.
        sets = [np.where(np.isfinite(own), own, values) for own in sets]
        low = np.min([_lower_end(own, tail) for own in sets], axis=0)
        # A plain minus sign could give -0.0.
        return low, 0.0 - np.min([_lower_end(-own, tail) for own in sets], axis=0)

    def _from_rows(self) -> Iterator[Floats]:
        """Yield the answers of the replicates' rows, and if need be those of drawn rows.

        Where all the rows of a group agree, no weights can move its answer. Then as many rows are
        drawn from each refit, to show how far a group of that size may stray.
        """
        yield (observed := self._on_rows(self._weighted_rows))
        stuck = np.fmax.reduce(observed)
        is_stuck = _is_close(np.fmin.reduce(observed), stuck)
        if (is_stuck := is_stuck & ~_is_close(self._values.min(0), self._values.max(0))).any():
            drawn = self._on_rows(self._empty_rows)
            # An answer that draws pass on both sides is fixed by the design, like a stratum's size.
            differs = ~_is_close(drawn, stuck)
            is_fixed = (differs & (drawn < stuck)).any(0) & (differs & (drawn > stuck)).any(0)
            yield np.where(is_stuck & ~is_fixed, drawn, np.nan)

    def _weighted_rows(self, seed: int) -> Sample:
        return self._replicates.training.sample(self._replicates.weights(seed))

    def _empty_rows(self, _: int) -> Sample:
        scope, codes, weights, _sampling = self._replicates.training
        return Sample(scope, np.full_like(codes[:1], MISSING), weights.sum(keepdims=True))

    def _on_rows(self, rows_of: Callable[[int], Sample]) -> Floats:
        """Return the statistic of the rows for each seed, once its refit has filled their gaps.

        An answer that the rows do not have is NaN.
        """
        found = np.full_like(self._values, np.nan)
        for number, (seed, model) in enumerate(zip(self._seeds, self._models, strict=True)):
            rows = _completed(rows_of(seed), model, np.random.default_rng([seed, 3]))
            try:
                with warnings.catch_warnings(action="ignore"):  # of cases that no row shows
                    found[number] = self._answer(rows, model)
            except (MLRError, AttributeError, LookupError):
                break  # It asks for what only a model has, such as its classes.
            except (ArithmeticError, ValueError):
                continue  # It divides by a share of 0, or takes its logarithm.
        return found

    def _answer(self, rows: Sample, model: Distribution) -> Floats:
        """Return the statistic of complete rows.

        One condition that no row meets would spoil all the answers. So a trace of the model is then
        added, and the answers count that do not depend on the size of that trace.
        """
        try:
            return _aligned(self._statistic(_empirical(rows, model, 0)), self.first)
        except ZeroProbabilityError:
            one, other = (
                _aligned(self._statistic(_empirical(rows, model, trace)), self.first)
                for trace in (1e-18, 1e-15)
            )
            return np.where(_is_close(one, other), one, np.nan)


def _is_close(one: Floats, other: Floats) -> Array:
    return np.isclose(one, other, rtol=1e-9, atol=1e-11)


def _aligned(answer: Any, first: Any) -> Floats:
    """Return an answer as an array of the first one's shape, and in the order of its labels."""
    for axis, labels in enumerate(getattr(first, "axes", ())):
        if not labels.equals(own := answer.axes[axis]):
            if len(own) != len(labels) or not own.isin(labels).all():
                raise ValueError("the labels differ")
            answer = answer.reindex(labels, axis=axis)
    if np.shape(answer) != np.shape(first):
        raise ValueError("the shapes differ")
    return np.asarray(answer, float)


def _lower_end(values: Floats, tail: float) -> Floats:
    """Return the quantile along the first axis, by Weibull's rule.

    NumPy's own gives NaN beside an infinite value. Here the end is then the lower of its two
    neighbours among the values, so that the interval errs on the wide side.
    """
    ordered = np.sort(values, axis=0)
    rank = max(0.0, (len(values) + 1) * tail - 1)
    lower = ordered[math.floor(rank)]
    higher = ordered[math.ceil(rank)]
    with np.errstate(invalid="ignore"):
        between = lower + rank % 1 * (higher - lower)
    end = np.where(np.isinf(lower) | np.isinf(higher), lower, between)
    return np.where(np.isnan(ordered[-1]), np.nan, end)


def _empirical(sample: Sample, model: Distribution, trace: float) -> Distribution:
    """Return the distribution of complete rows plus `trace` times the model, with its margins.

    The rows are one nested term, whose hidden variable has a state for each of them.
    """
    scope = sample.scope
    tables = [Table((~0,), sample.weights / sample.total)]
    for position, (cells, size) in enumerate(zip(sample.codes.T, scope.sizes, strict=True)):
        tables.append(mask_table((~0, position), cells[:, None] == np.arange(size)))
    terms: Form = Nested.collect(scope, [build(1.0, tables, order=[*range(len(scope)), ~0])])
    if trace:
        terms = arithmetic.sum_of([terms, model._terms.scale(trace)])
    recipe = Recipe(calibrations=(model._refit_recipe or Recipe()).calibrations)
    return fitted_model(terms, cast(Report, model.report), recipe)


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
