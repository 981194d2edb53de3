"""Error bars and multiple imputation, from refits on reweighted rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from mlrpoly.arrays import Floats
from mlrpoly.backends import numba_threads, numba_works
from mlrpoly.checks import check_amount, check_count
from mlrpoly.errors import ArgumentError, brief, warn
from mlrpoly.learning.em import seeds
from mlrpoly.learning.progress import Progress
from mlrpoly.objects.arguments import Seed, generator
from mlrpoly.objects.distribution import Distribution
from mlrpoly.threads import map_threads

if TYPE_CHECKING:
    import pandas as pd

    from mlrpoly.learning.training import Training
    from mlrpoly.learning.warm import Refit

_KEPT_SIZE = 10_000_000  # of all the refits that are kept as distributions: some hundreds of MB


def bootstrap(
    table: Any,
    model: Distribution,
    n: int = 200,
    *,
    weights: Any = None,
    weight_kind: Literal["counts", "sampling"] | None = None,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Refits:
    """Refit a model on rows with random weights (the Bayesian bootstrap), for error bars.

    Each refit is `learn(table, start=model)`. The rows are taken as independent, so a survey's
    strata and clusters are not accounted for; nor is the choice of bins and settings.

    Args:
        table: the rows that the model was learned from, as for `learn`.
        model: what `learn` made of them.
        n: the number of refits.
        weights: one for each row, as for `learn`.
        weight_kind: `"counts"` or `"sampling"`, as for `learn`.
        rng: a seed or a NumPy generator. The default makes it repeat.
        progress: whether to show a bar; by default, as for `learn`.

    Returns:
        `Refits`: a sequence of distributions, with `interval` and `impute`.

    Raises:
        ArgumentError: `model` cannot be a start for `learn`, or an option is invalid.
        DataError: the table is unreadable or lacks a column, or the weights are invalid.
        VariableError: the table has a column or a label that the model lacks.

    Cost: some tens of EM steps for each refit; with Numba, on every core.

    >>> table = {"x": [0, 1, 1, 1] * 50}
    >>> fits = mp.bootstrap(table, mp.learn(table), 100)
    >>> [round(end, 1) for end in fits.interval(lambda d: d.prob({"x": 1}))]
    [0.7, 0.8]
    """
    from mlrpoly.learning.training import read_training
    from mlrpoly.learning.warm import warm_start

    check_count("n", n, optional=False)
    warm, chosen = warm_start(model), seeds(generator(rng), n)
    training = read_training(table, None, None, weights, weight_kind, warm.scope)
    with Progress(progress) as bar:

        def refit(seed: int) -> Refit:
            sample = training.sample(_random_weights(training, seed))
            found = warm.refit(sample, np.random.default_rng([seed, 1]), bar)
            bar.step()
            return found

        bar.stage("refitting", n)
        refits = map_threads(refit, chosen, numba_threads() if numba_works() else 1, bar.cancel)
    return Refits._of(training, list(zip(chosen, refits, strict=True)), _KEPT_SIZE // model.size)


def _random_weights(training: Training, seed: int) -> Floats:
    """A respondent's weight is scaled as a whole, and each unit of a count on its own."""
    rng, weights = np.random.default_rng(seed), training.weights
    units = 1.0 if training.sampling else np.maximum(weights, 1.0)
    drawn: Floats = weights * rng.gamma(units, size=len(weights)) / units
    return np.asarray(drawn * (weights.sum() / drawn.sum()))


class Refits(Sequence[Distribution]):
    """The distributions that `bootstrap` gives. It holds a copy of the training rows.

    >>> table = {"x": [0, 1, 1, 1] * 50}
    >>> fits = mp.bootstrap(table, mp.learn(table), 20)
    >>> len(fits), len(fits[:5]), fits[0].form
    (20, 5, 'factored')
    """

    _training: Training
    _refits: list[tuple[int, Refit]]
    _made: dict[int, Distribution]
    _room: int

    def __init__(self, *_: object, **__: object) -> None:
        raise ArgumentError("Refits is not called directly. Use mp.bootstrap.")

    @classmethod
    def _of(cls, training: Training, refits: list[tuple[int, Refit]], room: int) -> Refits:
        made = object.__new__(cls)
        made._training = training._replace(frame=training.frame.copy())
        made._refits, made._made, made._room = refits, {}, room
        return made

    def __repr__(self) -> str:
        return f"<Refits: {len(self):,} distributions over {len(self._training.scope):,} variables>"

    def __len__(self) -> int:
        return len(self._refits)

    @overload
    def __getitem__(self, index: int) -> Distribution: ...

    @overload
    def __getitem__(self, index: slice) -> Refits: ...

    def __getitem__(self, index: int | slice) -> Distribution | Refits:
        if isinstance(index, slice):
            return self._of(self._training, self._refits[index], self._room)
        seed, (make_terms, report) = self._refits[index]
        if (made := self._made.get(seed)) is None:
            made = Distribution._learned(make_terms(), report)
            self._made |= {seed: made} if len(self._made) < self._room else {}
        return made

    def interval(
        self, statistic: Callable[[Distribution], Any], level: float = 0.95
    ) -> tuple[Any, Any]:
        """Compute a percentile interval.

        Smoothing pulls an answer that few rows support towards the usual, and the interval with
        it. Below some 100 rows it then covers the truth less often than `level` says.

        Args:
            statistic: a function from a distribution to a number, an array, a pandas series or a
                frame, always of the same shape.
            level: the share of the refits' answers that the interval holds.

        Returns:
            `(low, high)`, each of the statistic's kind. Where a refit gives NaN, so do they.

        Raises:
            ArgumentError: `level` is not between 0 and 1, or the answers are not as above.

        Cost: one call of `statistic` for each refit.

        >>> table = {"x": [0, 1, 1, 1] * 50}
        >>> low, high = mp.bootstrap(table, mp.learn(table), 50).interval(lambda d: d.crosstab("x"))
        >>> high.round(1)
        x      0    1
        all  0.3  0.8
        """
        import pandas as pd

        check_amount("level", level, below=1)
        if not (level and callable(statistic) and len(self)):
            raise ArgumentError(
                "This needs a function of a distribution, a level above 0, and refits."
            )
        answers = list(map(statistic, self))
        first, tail = answers[0], (1 - level) / 2
        try:
            if isinstance(first, pd.Series | pd.DataFrame):  # by label, whatever their order
                answers = [
                    a if a.index.equals(first.index) else a.reindex_like(first) for a in answers
                ]
            values = np.array([np.asarray(answer, float) for answer in answers])
        except (TypeError, ValueError, AttributeError) as error:
            raise ArgumentError(
                "The statistic must give numbers, in the same shape for every refit, but gave "
                f"{brief(first)}."
            ) from error
        if len(self) * tail < 1 - 1e-9:
            warn(f"{len(self)} refits are too few for this level. Give at least {1 / tail:.0f}.")
        with np.errstate(invalid="ignore"):
            low, high = np.quantile(values, [tail, 1 - tail], axis=0, method="weibull")
        if isinstance(first, pd.DataFrame):
            return pd.DataFrame(low, *first.axes), pd.DataFrame(high, *first.axes)
        if isinstance(first, pd.Series):
            return first._constructor(low, first.index), first._constructor(high, first.index)
        return (low, high) if values.ndim > 1 else (float(low), float(high))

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
            rows: a table, as for `Evaluator.impute`.
            rng: a seed or a NumPy generator. With None, each call differs.
            within_bins: as for `Evaluator.impute`. By default a number is drawn within its bin,
                where the model has the quantiles for that.

        Returns:
            A list of pandas frames.

        Raises:
            VariableError: a column or label is unknown.
            DataError: `rows` cannot be read as a table.
            ArgumentError: an option is invalid, or `"draw"` is asked of bins without quantiles.

        Cost: for each refit, the posteriors of the training rows, and a regression for each column
        with gaps.

        >>> table = [{"x": 0, "y": 0}, {"x": 1, "y": 1}] * 50 + [{"x": 1, "y": None}]
        >>> completed = mp.bootstrap(table, mp.learn(table), 3).impute(table, rng=0)
        >>> [int(frame.y.iloc[-1]) for frame in completed]
        [1, 1, 1]
        """
        from mlrpoly.learning.imputation import Imputer

        imputer, random = Imputer(self._training, within_bins), generator(rng)
        return [
            imputer.completed(rows, model, _random_weights(self._training, seed), random)
            for (seed, _), model in zip(self._refits, self, strict=True)
        ]
