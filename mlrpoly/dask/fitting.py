"""Learning from a Dask DataFrame.

One pass collects each column's labels and a random sample of the rows. The learners of
`mlrpoly.learning` tune and start on that sample, in memory. They take their last EM steps on all
the rows, through the sums that `partitions` computes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlrpoly.base.arrays import Floats
from mlrpoly.base.checks import check_count
from mlrpoly.base.progress import Progress
from mlrpoly.dask.partitions import (
    PartitionedDesign,
    Partitions,
    TableSummary,
    check_table,
    summarize,
    with_effective_weights,
)
from mlrpoly.errors import ArgumentError, brief, listing
from mlrpoly.learning.learn import as_monomials, by_name, checked_terms, finished
from mlrpoly.learning.models.whole import tuning_rows
from mlrpoly.learning.monomials.learner import given_family, learn_monomials
from mlrpoly.learning.pipeline.stacking import learn_average
from mlrpoly.learning.settings import Approx, Exact, Factored, HiddenTrees
from mlrpoly.learning.shared.sample import TUNING_ROWS
from mlrpoly.learning.shared.training import coded_sample
from mlrpoly.objects.arguments import Seed, generator
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.tables.dtypes import like_column
from mlrpoly.tables.frames import as_frame, without_dictionary
from mlrpoly.tables.schema import infer_scope
from mlrpoly.tables.weights import check_filled, check_weight_kind, evident_kind


def learn(
    table: Any,
    *,
    terms: Factored | HiddenTrees | Literal["auto"] | Iterable[Polynomial] | None = None,
    coefficients: Approx | Exact | None = None,
    states: Mapping[Any, Iterable[Any]] | None = None,
    bins: int | Mapping[Any, int | Iterable[float]] | None = None,
    weights: str | None = None,
    weight_kind: Literal["counts", "sampling"] | None = None,
    rng: Seed = 0,
    progress: bool | None = None,
    sample_rows: int = TUNING_ROWS,
) -> Distribution:
    """Learn from a Dask DataFrame, as `mlrpoly.learn` does from a table in memory.

    A table that fits in the sample gives the model of `mlrpoly.learn`.

    Args:
        table: a Dask DataFrame.
        terms: None for the default; `Factored()`; `HiddenTrees()`; `"auto"`; or a list of
            monomials.
        coefficients: for monomials, `Approx()` or the default, `Exact()`.
        states: `{column: states}`, as for `mlrpoly.learn`.
        bins: `{column: count or edges}` or one count, as for `mlrpoly.learn`.
        weights: the name of a column of row weights.
        weight_kind: `"counts"` or `"sampling"`, as for `mlrpoly.learn`.
        rng: a seed or a NumPy generator. The default makes learning repeat.
        progress: whether to show a bar; by default, as for `mlrpoly.learn`.
        sample_rows: the number of random rows on which settings are tuned.

    Returns:
        A `Distribution`, computed at once.

    Raises:
        ArgumentError: `table` is no Dask DataFrame, `terms` is another learner, `weights` names no
            column, cvxopt is asked for more rows than the sample, the kind of the weights is in
            doubt, or an option is invalid.
        DataError: the table is empty, a column cannot be a variable, or a weight is invalid.
        VariableError: a column or state is unknown, or a cell is not among the declared states.
        LimitError: the settings call for too many terms or weights.

    Cost: a pass over the partitions to sample, tuning in memory, and a pass for each further step.

    >>> import dask.dataframe as dd
    >>> table = dd.from_dict({"x": [0, 1, 1, 1]}, npartitions=2)
    >>> mp.dask.learn(table, terms=mp.Factored(max_terms=1)).mode()
    {'x': 1}
    """
    check_table(table)
    check_weight_kind(weight_kind)
    check_count("sample_rows", sample_rows, optional=False)
    chosen = checked_terms(terms, coefficients)
    random = generator(rng)
    if not isinstance(chosen, Factored | HiddenTrees | str | list | None):
        raise ArgumentError(
            'On Dask, terms is "auto", mp.Factored(), mp.HiddenTrees() or a list, not '
            f"{brief(terms)}. Use mp.learn on a sample; for monomials, give that model as terms."
        )
    empty = as_frame(table._meta)
    weights = str(weights) if isinstance(weights, int) else weights
    if weights is not None and not (isinstance(weights, str) and weights in empty.columns):
        raise ArgumentError(f"weights must name one of {listing(empty)}, not {brief(weights)}.")
    seed = random.spawn(1)[0]
    found = summarize(table.to_delayed(), weights, sample_rows, seed)
    check_filled(found.rows)
    is_unweighted = found.total == found.n_rows and (found.weights == 1).all()
    kind: str = "none" if is_unweighted else weight_kind or evident_kind(found.rows, found.weights)
    sampling = weights is not None and (weight_kind or kind) == "sampling"
    if sampling:
        table = with_effective_weights(table, weights)
        found = summarize(table.to_delayed(), weights, sample_rows, seed)
    parts = table.to_delayed()
    columns = {name: _column(found, empty[name]) for name in found.labels}
    rows = {
        name: np.array([count for _, count in totals.values()], int)
        for name, totals in found.labels.items()
        if totals is not None
    }
    scope = infer_scope(columns, by_name(states), by_name(bins), rows)
    sample = coded_sample(found.rows, scope, found.weights, sampling=sampling)
    rest = Partitions(parts, scope, weights, found.total) if found.n_rows > sample_rows else None
    with Progress(progress) as bar:
        if not isinstance(chosen, list):
            part, whole = tuning_rows(sample, random)
            return finished(learn_average(part, rest or whole, chosen, random, bar), kind, sample)
        family = given_family(as_monomials(chosen, scope))
        method = coefficients or Exact()
        design = partial(PartitionedDesign, rest) if rest else None
        fit = learn_monomials(sample, family, method, random, bar, design)
        return finished(fit, kind, sample)


def _column(found: TableSummary, empty: pd.Series) -> tuple[pd.Series, Floats]:
    """Return cells and weights from which to infer a column's variable.

    These are the column's distinct labels with their total weights, in the type of `empty`. If it
    has too many labels, they are the sample's cells and any infinite values of the whole column.
    """
    totals = found.labels[empty.name]
    if totals is None:
        cells = found.rows[empty.name]
        infinite = sorted(value for name, value in found.infinities if name == empty.name)
        if infinite:
            cells = pd.concat([cells, pd.Series(infinite, dtype=cells.dtype, name=empty.name)])
        return cells, np.append(found.weights, [found.weights.min()] * len(infinite))
    shown = without_dictionary(found.rows[empty.name])  # An empty column of objects hides its kind.
    empty = without_dictionary(empty)
    if isinstance(empty.dtype, pd.CategoricalDtype):
        known = pd.Series(shown.astype("category").dtype.categories)
        cells = like_column(list(totals), known)
        cells = cells.astype(pd.CategoricalDtype(cells, empty.dtype.ordered))
    else:
        cells = like_column(list(totals), shown if empty.dtype == object else empty)
    return cells.rename(empty.name), np.array([weight for weight, _ in totals.values()])
