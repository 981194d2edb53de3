"""scikit-learn estimators. They take text columns and missing cells as they are.

A label that `fit` never saw is treated as missing, and a column that it saw empty is left out of
the model, so a fold may lack a category or a whole column. Only `MLRDensity`'s scores treat such a
label otherwise: as rarer than any that was seen.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from mlrpoly.algebra.scopes.variables import Variable, is_measurement
from mlrpoly.base.arrays import MISSING, Array, Floats
from mlrpoly.base.checks import check_choice
from mlrpoly.errors import DataError, missing_extra
from mlrpoly.learning.learn import by_name, learn, takes_target
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.tables.frames import as_frame, as_pandas, column_names, factorize, index_of
from mlrpoly.tables.reading.cells import FEW_NUMBERS
from mlrpoly.tables.schema import infer_scope
from mlrpoly.tables.weights import Rows, evident_kind

try:
    from sklearn import base, utils
    from sklearn.utils import multiclass, validation
except ImportError as error:
    raise missing_extra("mlrpoly.sklearn", "scikit-learn", "sklearn") from error

__all__ = ["MLRClassifier", "MLRDensity", "MLRImputer"]


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, Integral | np.random.Generator):
        return random_state
    return utils.check_random_state(random_state).randint(2**31 - 1)  # None follows np.random.seed


class _Estimator(base.BaseEstimator):
    """What the three estimators share: their settings, reading `X`, and the call of `learn`."""

    distribution_: Distribution

    def __init__(
        self,
        terms: Any = None,
        *,
        coefficients: Any = None,
        states: Any = None,
        bins: Any = None,
        random_state: Any = 0,
        weight_kind: Literal["counts", "sampling"] | None = None,
    ) -> None:
        self.terms = terms
        self.coefficients = coefficients
        self.states = states
        self.bins = bins
        self.random_state = random_state
        self.weight_kind = weight_kind

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _frame(self, X: Any, *, fitting: bool = False) -> pd.DataFrame:
        """Return `X` as a frame. Its columns go by position, and get the names that `fit` saw."""
        if not fitting:
            validation.check_is_fitted(self, "distribution_")
        if not hasattr(X, "columns"):
            cells = np.array(X, object) if isinstance(X, list | tuple) else X  # 1 must not turn "1"
            X = utils.check_array(cells, dtype=None, ensure_all_finite=False, estimator=self)
        validation.validate_data(self, X, reset=fitting, skip_check_array=True)
        if fitting:
            self._columns = column_names(frame := as_frame(X))
            return frame
        frame = as_pandas(X, self._columns)
        is_named = column_names(frame) == self._columns
        return frame if is_named else frame.set_axis(index_of(self._columns), axis=1)

    def _learn(self, frame: pd.DataFrame, weights: Any, target_states: Any = None) -> Self:
        """Fit `distribution_`, leaving out the empty columns that have no declared states."""
        weights = None if weights is None else np.asarray(weights)  # by position, as is usual here
        if weights is not None and not weights.any():
            raise DataError("Every sample weight is zero. Give at least one row a weight above 0.")
        states, bins = by_name({**(self.states or {}), **(target_states or {})}), by_name(self.bins)
        counted = (
            frame if weights is None or weights.shape != (len(frame),) else frame[weights != 0]
        )
        empty = [n for n, column in counted.items() if n not in states and not factorize(column)[1]]
        if len(empty) < frame.shape[1]:
            frame = frame.drop(columns=empty)
            bins = {n: bins[n] for n in bins if n not in empty} if isinstance(bins, dict) else bins
        target = next(iter(target_states)) if target_states and takes_target(self.terms) else None
        if weights is not None and (
            found := self._variables_of_repeats(frame, weights, states, bins, target)
        ):
            states, bins = found, None
        self.distribution_ = learn(
            frame,
            terms=self.terms,
            target=target,
            coefficients=self.coefficients,
            states=states,
            bins=bins,
            weights=weights,
            weight_kind=self.weight_kind,
            rng=_seed(self.random_state),
            progress=False,
        )
        return self

    def _variables_of_repeats(
        self, frame: pd.DataFrame, weights: Array, states: Any, bins: Any, target: str | None
    ) -> dict[str, Variable] | None:
        """Return the variables of the table with its rows repeated, if the weights count repeats.

        scikit-learn requires that a whole weight acts as that many rows. `learn` would count each
        row only once when it decides what a bin may show.
        """
        frame, counts, *_ = Rows.read(frame, weights)
        frame, counts = frame[counts > 0], counts[counts > 0]
        if (counts % 1).any() or (self.weight_kind or evident_kind(frame, counts)) != "counts":
            return None
        columns = {name: (column, counts) for name, column in frame.items()}
        rows = dict.fromkeys(columns, np.minimum(counts, 2**31).astype(int))
        return {
            variable.name: variable for variable in infer_scope(columns, states, bins, rows, target)
        }

    @property
    def _evaluator(self) -> Evaluator:
        # Cheap, since the distribution keeps its engine.
        return self.distribution_.compile(extra="ignore", unknown="sum-out")


class MLRDensity(base.DensityMixin, _Estimator):
    """The joint distribution of the columns, which `fit` stores as `distribution_`.

    Args:
        terms: how to find the terms, as for `mlrpoly.learn`; None is the default learner.
        coefficients: for monomial terms, `Approx()` or the default, `Exact()`.
        states: `{column: states}`, as for `mlrpoly.learn`.
        bins: `{column: count or edges}` or one count, as for `mlrpoly.learn`.
        random_state: a seed, a NumPy generator or `RandomState`, or None for NumPy's global state.
        weight_kind: `"counts"` or `"sampling"`, for `sample_weight`, as for `mlrpoly.learn`.

    Raises: nothing.

    Cost: none until `fit`, which checks the arguments and calls `mlrpoly.learn`.

    >>> model = mp.sklearn.MLRDensity(mp.Factored(max_terms=1)).fit([["a"], ["b"], ["b"]])
    >>> model.distribution_.mode()
    {'x1': 'b'}
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Args:
            X: a frame or a 2-D array, which may hold text and missing cells.
            y: ignored.
            sample_weight: for each row, by position, the number of rows that it stands for.

        Returns:
            The estimator itself.

        Raises:
            ValueError: scikit-learn refuses `X` as a table.
            DataError: a column cannot be a variable, or the weights are invalid.
            MLRError: `mlrpoly.learn` refuses a setting.

        Cost: that of `mlrpoly.learn`.

        >>> mp.sklearn.MLRDensity(mp.Factored(max_terms=1)).fit([["a"], ["b"]]).n_features_in_
        1
        """
        return self._learn(self._frame(X, fitting=True), sample_weight)

    def score_samples(self, X: Any) -> Floats:
        """Compute the log-likelihood of each row.

        Args:
            X: a table with the training columns, in their order. Missing cells are summed out. A
                label that `fit` never saw counts as independent of the other cells, and as half
                as probable as one training row or as its column's rarest state, whichever is less.

        Returns:
            An array with a value for each row, in nats.

        Raises:
            NotFittedError: `fit` has not been called.
            ValueError: `X` is not a table with the training columns.

        Cost: one pass over the terms for each row.

        >>> model = mp.sklearn.MLRDensity(mp.Factored(max_terms=1)).fit([["a"], ["b"]])
        >>> model.score_samples([["a"], ["b"]]).round(2)
        array([-0.69, -0.69])
        """
        frame, evaluator, model = self._frame(X), self._evaluator, self.distribution_
        rows = evaluator.encode(frame)
        logs = np.array(evaluator.log_prob(rows))
        unseen = rows._codes == MISSING
        for position in np.flatnonzero(unseen.any(axis=0)):
            unseen[:, position] &= factorize(frame[model.variables[position].name])[0] >= 0
        if unseen.any():
            one_row = 1 / (1 + model.report.n_rows) if model.report else 1.0
            marginals = model.posteriors().values()
            rarest = [min(one_row, *(float(p) for p in row.values() if p)) for row in marginals]
            logs += unseen @ np.log(np.array(rarest) / 2)
        return logs

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the mean log-likelihood per row.

        Args:
            X: a table with the training columns, in their order. It is scored by `score_samples`.
            y: ignored.
            sample_weight: a weight for each row, for a weighted mean.

        Returns:
            The mean, in nats. Higher is better.

        Raises:
            NotFittedError: `fit` has not been called.
            ValueError: `X` is not a table with the training columns.
            TypeError: `sample_weight` is not one number for each row.
            ZeroDivisionError: the weights sum to 0.

        Cost: one pass over the terms for each row.

        >>> model = mp.sklearn.MLRDensity(mp.Factored(max_terms=1)).fit([["a"], ["b"]])
        >>> round(model.score([["a"], ["b"]]), 2)
        -0.69
        """
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> pd.DataFrame:
        """Draw rows.

        Args:
            n_samples: the number of rows.
            random_state: a seed, a NumPy generator or `RandomState`. None uses NumPy's global
                state, and not the estimator's own `random_state`.

        Returns:
            A pandas frame with the training columns. One that `fit` saw empty is all missing.

        Raises:
            NotFittedError: `fit` has not been called.
            ArgumentError: `n_samples` is not a whole number from 0.
            LimitError: the sample has over 2·10^9 cells.

        Cost: linear in `n_samples`.

        >>> model = mp.sklearn.MLRDensity(mp.Factored(max_terms=1)).fit([["a"], ["b"]])
        >>> model.sample(3, random_state=0).shape
        (3, 1)
        """
        validation.check_is_fitted(self, "distribution_")
        drawn = self.distribution_.sample(n_samples, rng=_seed(random_state))
        return drawn.reindex(columns=self._columns)


class MLRClassifier(base.ClassifierMixin, _Estimator):
    """A classifier that predicts from a joint distribution of the columns and the class.

    That is `mlrpoly.learn(table, target=...)`, so a missing cell is summed out. With `terms` that
    take no target, the class is learned like any other column.

    After `fit`, `classes_` holds the sorted classes. In `distribution_` the class is the last
    variable, under the name of `y` or else "target".

    Args:
        terms: how to find the terms, as for `mlrpoly.learn`; None is the default learner.
        coefficients: for monomial terms, `Approx()` or the default, `Exact()`.
        states: `{column: states}`, as for `mlrpoly.learn`.
        bins: `{column: count or edges}` or one count, as for `mlrpoly.learn`.
        random_state: a seed, a NumPy generator or `RandomState`, or None for NumPy's global state.
        weight_kind: `"counts"` or `"sampling"`, for `sample_weight`, as for `mlrpoly.learn`.

    Raises: nothing.

    Cost: none until `fit`, which checks the arguments and calls `mlrpoly.learn`.

    >>> X, y = [["grey"], ["blue"]] * 10, ["wet", "dry"] * 10
    >>> model = mp.sklearn.MLRClassifier(mp.Factored(max_terms=2)).fit(X, y)
    >>> model.score(X, y)
    1.0
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the joint distribution of the columns and the class.

        Args:
            X: a frame or a 2-D array, which may hold text and missing cells.
            y: the class of each row.
            sample_weight: for each row, by position, the number of rows that it stands for.

        Returns:
            The estimator itself.

        Raises:
            ValueError: scikit-learn refuses `X`, or `y` is not one class for each row.
            DataError: `y` is None, a column cannot be a variable, or the weights are invalid.
            MLRError: `mlrpoly.learn` refuses a setting.

        Cost: that of `mlrpoly.learn`, with one more column.

        >>> X, y = [["grey"], ["blue"]] * 10, ["wet", "dry"] * 10
        >>> model = mp.sklearn.MLRClassifier(mp.Factored(max_terms=2)).fit(X, y)
        >>> model.classes_.tolist()
        ['dry', 'wet']
        """
        frame, name = self._frame(X, fitting=True), getattr(y, "name", None)
        if y is None:
            raise DataError("MLRClassifier requires y to be passed, but the target y is None.")
        labels = utils.check_array(utils.column_or_1d(y, warn=True), dtype=None, ensure_2d=False)
        utils.check_consistent_length(frame, labels)
        multiclass.check_classification_targets(labels)
        self.classes_: Array = np.unique(labels)
        name = name if name and isinstance(name, str) else "target"
        while name in frame.columns:
            name += "_"
        table = pd.concat([frame, pd.Series(labels, frame.index, name=name)], axis=1)
        return self._learn(table, sample_weight, {name: self.classes_.tolist()})

    def predict_proba(self, X: Any) -> Floats:
        """Compute the probability of each class, given each row.

        Args:
            X: a table with the training columns, in their order. Missing cells and labels that
                `fit` never saw are summed out.

        Returns:
            An array with a column for each of `classes_`.

        Raises:
            NotFittedError: `fit` has not been called.
            ValueError: `X` is not a table with the training columns.

        Cost: a few passes over the terms for each row.

        >>> X, y = [["grey"], ["blue"]] * 10, ["wet", "dry"] * 10
        >>> model = mp.sklearn.MLRClassifier(mp.Factored(max_terms=2)).fit(X, y)
        >>> model.predict_proba([["grey"]]).round()
        array([[0., 1.]])
        """
        frame = self._frame(X)
        return np.array(self._evaluator.predict_proba(frame, self.distribution_.variables[-1]))

    def predict_log_proba(self, X: Any) -> Floats:
        """Compute the natural logs of `predict_proba`.

        Args:
            X: a table with the training columns, in their order. Missing cells and labels that
                `fit` never saw are summed out.

        Returns:
            An array with a column for each of `classes_`, and -inf for a probability of 0.

        Raises:
            NotFittedError: `fit` has not been called.
            ValueError: `X` is not a table with the training columns.

        Cost: a few passes over the terms for each row.

        >>> X, y = [["grey"], ["blue"]] * 10, ["wet", "dry"] * 10
        >>> model = mp.sklearn.MLRClassifier(mp.Factored(max_terms=2)).fit(X, y)
        >>> model.predict_log_proba([["never seen"]]).round(1)
        array([[-0.7, -0.7]])
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Find the most probable class of each row.

        Args:
            X: a table with the training columns, in their order. Missing cells and labels that
                `fit` never saw are summed out.

        Returns:
            An array with one of `classes_` for each row.

        Raises:
            NotFittedError: `fit` has not been called.
            ValueError: `X` is not a table with the training columns.

        Cost: a few passes over the terms for each row.

        >>> X, y = [["grey"], ["blue"]] * 10, ["wet", "dry"] * 10
        >>> model = mp.sklearn.MLRClassifier(mp.Factored(max_terms=2)).fit(X, y)
        >>> model.predict([["grey"], ["blue"]]).tolist()
        ['wet', 'dry']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _has_useful_mean(variable: Variable) -> bool:
    """Whether a variable holds finite measurements, and not labels or a few whole codes."""
    if not is_measurement(variable):
        return False
    numbers: Any = variable.states if variable.edges is None else variable.means or [np.inf]
    are_codes = variable.edges is None and all(number % 1 == 0 for number in numbers)
    is_finite = all(abs(number) < np.inf for number in numbers)
    return is_finite and not (are_codes and len(numbers) <= FEW_NUMBERS)


class MLRImputer(base.OneToOneFeatureMixin, base.TransformerMixin, _Estimator):
    """Fills missing cells by `Evaluator.impute`. A pandas frame stays one, with its types.

    Args:
        terms: how to find the terms, as for `mlrpoly.learn`; None is the default learner.
        method: `"auto"` gives a measurement its posterior mean, and a label or a code its mode.
            Codes are whole numbers with at most 20 states. `"mode"` and `"mean"` treat all numbers
            alike, and `"sample"` is a joint draw.
        coefficients: for monomial terms, `Approx()` or the default, `Exact()`.
        states: `{column: states}`, as for `mlrpoly.learn`.
        bins: `{column: count or edges}` or one count, as for `mlrpoly.learn`.
        random_state: for learning and for draws: a seed, a NumPy generator or `RandomState`, or
            None for NumPy's global state.
        weight_kind: `"counts"` or `"sampling"`, for `sample_weight`, as for `mlrpoly.learn`.

    Raises: nothing.

    Cost: none until `fit`, which checks the arguments and calls `mlrpoly.learn`.

    >>> imputer = mp.sklearn.MLRImputer(mp.Factored(max_terms=1))
    >>> imputer.fit_transform([["a"], ["b"], ["b"], [None]]).tolist()
    [['a'], ['b'], ['b'], ['b']]
    """

    def __init__(
        self,
        terms: Any = None,
        *,
        method: Literal["auto", "mode", "mean", "sample"] = "auto",
        coefficients: Any = None,
        states: Any = None,
        bins: Any = None,
        random_state: Any = 0,
        weight_kind: Literal["counts", "sampling"] | None = None,
    ) -> None:
        super().__init__(
            terms, coefficients=coefficients, states=states, bins=bins, random_state=random_state
        )
        self.method, self.weight_kind = method, weight_kind

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Args:
            X: a frame or a 2-D array, which may hold text and missing cells.
            y: ignored.
            sample_weight: for each row, by position, the number of rows that it stands for.

        Returns:
            The estimator itself.

        Raises:
            ValueError: scikit-learn refuses `X` as a table.
            DataError: a column cannot be a variable, or the weights are invalid.
            MLRError: `method` is unknown, or `mlrpoly.learn` refuses a setting.

        Cost: that of `mlrpoly.learn`.

        >>> mp.sklearn.MLRImputer(mp.Factored(max_terms=1)).fit([["a"], [None]]).n_features_in_
        1
        """
        check_choice("method", self.method, "auto", "mode", "mean", "sample")
        return self._learn(self._frame(X, fitting=True), sample_weight)

    def transform(self, X: Any) -> pd.DataFrame | Array:
        """Fill the gaps in some rows.

        Args:
            X: a table with the training columns, in their order. A label that `fit` never saw is no
                evidence, and stays as it is.

        Returns:
            The filled rows: a pandas frame for a pandas frame, and otherwise an array.

        Raises:
            NotFittedError: `fit` has not been called.
            ValueError: `X` is not a table with the training columns.

        Cost: a few passes over the terms for each row that has gaps.

        >>> imputer = mp.sklearn.MLRImputer(mp.Factored(max_terms=1)).fit([["a"], ["b"], ["b"]])
        >>> imputer.transform([["a"], [None]]).tolist()
        [['a'], ['b']]
        """
        frame = self._frame(X)
        is_averaged = {"auto": _has_useful_mean, "mean": is_measurement}.get(self.method)
        variables = enumerate(self.distribution_.variables)
        averaged = {position for position, v in variables if is_averaged and is_averaged(v)}
        seed = _seed(self.random_state)
        filled = self._evaluator._imputed(frame, self.method, averaged, seed, "median")
        if isinstance(X, pd.DataFrame):
            return filled.set_axis(X.columns, axis=1)
        cells = filled.infer_objects().to_numpy()
        floats = getattr(X, "dtype", None) in (np.float32, np.float64) and cells.dtype != object
        return cells.astype(X.dtype) if floats else cells
