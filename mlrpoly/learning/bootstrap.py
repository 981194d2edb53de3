"""Error bars and multiple imputation by the bootstrap.

`bootstrap` draws random weights for the training rows many times, and refits the model on each draw
with `refits/`. `Refits` holds each result as compact arrays with the seed of its weights, and makes
a distribution of it when one is asked for.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from mlrpoly.base.backends import numba_threads, numba_works
from mlrpoly.base.checks import check_amount, check_count
from mlrpoly.base.progress import Progress
from mlrpoly.base.threads import map_threads
from mlrpoly.errors import ArgumentError, LimitError, brief
from mlrpoly.learning.shared.em import seeds
from mlrpoly.learning.shared.fit import Fit, fitted_model
from mlrpoly.objects.arguments import Seed, generator
from mlrpoly.objects.distribution import Distribution

if TYPE_CHECKING:
    import pandas as pd

    from mlrpoly.learning.refits.replicates import Replicates

MOST_REFITS = 100_000
# Refits are cached as distributions up to this total size, which is some hundreds of MB.
_KEPT_SIZE = 10_000_000


def bootstrap(
    table: Any,
    model: Distribution,
    n: int = 200,
    *,
    weights: Any = None,
    weight_kind: Literal["counts", "sampling"] | None = None,
    clusters: Any = None,
    strata: Any = None,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Refits:
    """Refit a model on rows with random weights, for error bars.

    Each refit starts from the model, as `learn(table, start=model)` does, so it keeps the class ids
    and the calibration. The choice of bins and settings is not accounted for. A column that
    `weights`, `clusters` or `strata` names need not be a variable of the model.

    Args:
        table: the rows that the model was learned from, as for `learn`.
        model: what `learn` made of them.
        n: the number of refits.
        weights: one for each row, or a column's name, as for `learn`. A model that had weights
            needs them.
        weight_kind: `"counts"` or `"sampling"`; by default, the kind that the model had.
        clusters: for rows that were sampled in groups, such as pupils by school: a label for each
            row, or a column's name. Whole clusters are then drawn. With None, rows are independent.
        strata: for groups that were each sampled on their own: a label for each row, or a column's
            name. Each keeps its number of rows or clusters, which must be at least two.
        rng: a seed or a NumPy generator. The default makes it repeat.
        progress: whether to show a bar; by default, as for `learn`.

    Returns:
        `Refits`: a sequence of distributions, with `interval` and `impute`.

    Raises:
        ArgumentError: `model` cannot be a start for `learn`, its weights are left out, or an
            option is invalid.
        LimitError: `n` is above 100,000.
        DataError: the table is unreadable or lacks a column; the weights, clusters or strata are
            invalid; or a stratum has only one cluster or row.
        VariableError: the table has a column or a label that the model lacks.

    Cost: some tens of EM steps for each refit; with Numba, on every core.

    >>> table = {"x": [0, 1, 1, 1] * 50}
    >>> fits = mp.bootstrap(table, mp.learn(table), 100)
    >>> [round(end, 1) for end in fits.interval(lambda d: d.prob({"x": 1}))]
    [0.7, 0.8]
    """
    from mlrpoly.learning.refits.replicates import Replicates
    from mlrpoly.learning.refits.start import Start
    from mlrpoly.tables.weights import Rows, column_names, design_column

    check_count("n", n, optional=False)
    if n > MOST_REFITS:
        raise LimitError(f"n is {brief(n)}, and the limit is {MOST_REFITS:,} refits. Lower n.")
    start = Start(model)
    chosen = seeds(generator(rng), n)
    rows = Rows.read(table, weights, list(start.scope.positions))
    rows = rows._replace(design=column_names(weights, clusters, strata))
    for argument, given in (("clusters", clusters), ("strata", strata)):
        design_column(argument, given, rows.frame)  # A mistyped name is the first thing to report.
    training = start.read(rows, weight_kind, same_rows=True)
    replicates = Replicates.of(training, rows, clusters, strata)
    with Progress(progress) as bar:
        refitter = start.refitter(training.sample(), np.random.default_rng([chosen[0], 2]), bar)

        def refit(seed: int) -> Fit:
            sample = training.sample(replicates.weights(seed))
            # Random weights must not decide which terms stand for too few rows: the model's stay.
            sample = replace(sample, limits=(0.0, len(sample)))
            fit = refitter(sample, np.random.default_rng([seed, 1]))
            bar.step()
            return fit._replace(recipe=replace(fit.recipe, weight_kind=training.weight_kind))

        bar.stage("refitting", n)
        refits = map_threads(refit, chosen, numba_threads() if numba_works() else 1, bar.cancel)
    return Refits._of(replicates, list(zip(chosen, refits, strict=True)), _KEPT_SIZE // model.size)


class Refits(Sequence[Distribution]):
    """The distributions that `bootstrap` gives. It holds the training rows' states and bins.

    >>> table = {"x": [0, 1, 1, 1] * 50}
    >>> fits = mp.bootstrap(table, mp.learn(table), 20)
    >>> len(fits), len(fits[:5]), fits[0].form
    (20, 5, 'factored')
    """

    _replicates: Replicates
    _refits: list[tuple[int, Fit]]
    _made: dict[int, Distribution]
    _room: int

    def __init__(self, *_: object, **__: object) -> None:
        raise ArgumentError("Refits is not called directly. Use mp.bootstrap.")

    @classmethod
    def _of(cls, replicates: Replicates, refits: list[tuple[int, Fit]], room: int) -> Refits:
        """Wrap (seed, refit) pairs. At most `room` of them will be cached as distributions."""
        made = object.__new__(cls)
        made._replicates = replicates
        made._refits = refits
        made._made = {}
        made._room = room
        return made

    def __repr__(self) -> str:
        n_variables = len(self._replicates.training.scope)
        return f"<Refits: {len(self):,} distributions over {n_variables:,} variables>"

    def __len__(self) -> int:
        return len(self._refits)

    @overload
    def __getitem__(self, index: int) -> Distribution: ...

    @overload
    def __getitem__(self, index: slice) -> Refits: ...

    def __getitem__(self, index: int | slice) -> Distribution | Refits:
        if isinstance(index, slice):
            return self._of(self._replicates, self._refits[index], self._room)
        seed, refit = self._refits[index]
        if (made := self._made.get(seed)) is None:
            made = fitted_model(refit.make_terms(), refit.report, refit.recipe)
            if len(self._made) < self._room:
                self._made[seed] = made
        return made

    def interval(
        self, statistic: Callable[[Distribution], Any], level: float = 0.95, *, rows: bool = True
    ) -> tuple[Any, Any]:
        """Compute an interval that holds two percentile intervals: the refits' and the rows'.

        Smoothing pulls an answer that few rows support towards the usual, in every refit alike. So
        `statistic` is also given the weighted rows behind each refit, as a distribution of their
        own. That is left out if it asks for what only a model has, such as `profiles` or `cpt`.
        With few clusters, the interval is widened as Student's t would widen it.

        Args:
            statistic: a function from a distribution to a number, an array, a pandas series or a
                frame, always of the same shape.
            level: the share of samples in which the interval is to hold the truth.
            rows: whether to ask the rows too. Give False where only a model can answer well, as for
                an entropy, a likelihood or an effect that a graph assumes. That is also quicker.

        Returns:
            `(low, high)`, each of the statistic's kind. Where a refit gives NaN, so do they.
            Series and frames are matched by their labels, and an end may be infinite.

        Raises:
            ArgumentError: `level` is not between 0 and 1, or the answers are not as above; or
                the refits are too few for the level, which at 95% takes 40.

        Cost: two or three calls of `statistic` for each refit, mostly on as many terms as rows.

        >>> table = {"x": [0, 1, 1, 1] * 50}
        >>> low, high = mp.bootstrap(table, mp.learn(table), 50).interval(lambda d: d.crosstab("x"))
        >>> high.round(1)
        x      0    1
        all  0.3  0.8
        """
        import pandas as pd

        from mlrpoly.learning.refits.intervals import Answers

        if not isinstance(rows, bool):
            raise ArgumentError(f"rows must be True or False, not {brief(rows)}.")
        check_amount("level", level, below=1)
        if not (level and callable(statistic) and len(self)):
            raise ArgumentError(
                "This needs a function of a distribution, a level above 0, and refits."
            )
        tail = (1 - float(level)) / 2
        if len(self) < (needed := math.ceil(1 / tail - 1e-4)):
            raise ArgumentError(
                f"{len(self)} refits are too few for level={level:g}. Give bootstrap an n of at "
                f"least {needed:,}, or lower the level."
            )
        answers = Answers(statistic, self, [seed for seed, _ in self._refits], self._replicates)
        first, (low, high) = answers.first, answers.ends(self._replicates.tail(tail), rows)
        if isinstance(first, pd.DataFrame):
            return pd.DataFrame(low, *first.axes), pd.DataFrame(high, *first.axes)
        if isinstance(first, pd.Series):
            return pd.Series(low, first.index), pd.Series(high, first.index)
        return (low, high) if low.ndim else (float(low), float(high))

    def impute(
        self, rows: Any, *, rng: Seed = None, within_bins: Literal["draw", "median"] | None = None
    ) -> list[pd.DataFrame]:
        """Complete a table once for each refit, for multiple imputation.

        Analyse each table, and pool the results by Rubin's rules. They are fit for proportions,
        cross-tables, means and main effects in a regression, where cells are missing at random.
        They are not fit for interactions or curves that few rows support, or that lie within a
        bin: those come out flattened.

        A row's gaps are first drawn jointly. A number, or a variable with two or ordered states,
        is then drawn again, from the model tilted so that its covariance with each other column is
        that of the training rows. Smoothing and binning alone would weaken those.

        Args:
            rows: a table, as for `Evaluator.impute`. It may have the columns of the design.
            rng: a seed or a NumPy generator. With None, each call differs.
            within_bins: as for `Evaluator.impute`. By default a number is drawn within its bin,
                where the model has the quantiles for that.

        Returns:
            A list of pandas frames.

        Raises:
            VariableError: a column or label is unknown.
            DataError: `rows` cannot be read as a table.
            ArgumentError: an option is invalid, or `"draw"` is asked of bins without quantiles.

        Cost: for each refit, the posteriors of the training rows, up to 16 passes over `rows`, and
        a regression for each column with gaps.

        >>> table = [{"x": 0, "y": 0}, {"x": 1, "y": 1}] * 50 + [{"x": 1, "y": None}]
        >>> completed = mp.bootstrap(table, mp.learn(table), 3).impute(table, rng=0)
        >>> [int(frame.y.iloc[-1]) for frame in completed]
        [1, 1, 1]
        """
        from mlrpoly.learning.refits.imputation import Imputer

        replicates = self._replicates
        imputer = Imputer(replicates.training, within_bins, replicates.columns)
        random = generator(rng)
        return [
            imputer.completed(rows, model, replicates.weights(seed), random)
            for (seed, _), model in zip(self._refits, self, strict=True)
        ]
