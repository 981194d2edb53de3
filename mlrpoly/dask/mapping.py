"""Scoring, predicting and imputing the rows of a Dask DataFrame.

Each function compiles the model once, and lazily applies a query of its `Evaluator` to every
partition.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import dask
import dask.dataframe
import pandas as pd
from dask.dataframe.utils import has_known_categories

from mlrpoly.dask.partitions import check_table
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.objects.arguments import Seed, VariableLike, generator
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.tables.decoding import filled_dtype

_Query = Callable[[Evaluator, pd.DataFrame], Any]


def _evaluator(model: Distribution | Evaluator, table: Any) -> Evaluator:
    check_table(table)
    evaluator = model.compile(threads=1) if isinstance(model, Distribution) else model
    if not isinstance(evaluator, Evaluator):
        raise ArgumentError(f"Give a Distribution or an Evaluator first, not {brief(model)}.")
    return evaluator


def _map(model: Distribution | Evaluator, table: Any, query: _Query) -> Any:
    job = partial(query, _evaluator(model, table))
    # On no rows, the query gives the types of its result, and refuses a foreign column at once.
    return table.map_partitions(job, meta=job(table._meta))


def log_prob(model: Distribution | Evaluator, table: Any) -> Any:
    """Score each row of a Dask DataFrame.

    Args:
        model: a `Distribution`, or an `Evaluator` for `compile`'s options.
        table: a Dask DataFrame, matched by column name.

    Returns:
        A lazy Series of each row's log-likelihood.

    Raises:
        ArgumentError: `model` or `table` is of another kind, or the model has symbols.
        VariableError: a column is unknown; or, on computing, a label is.

    Cost: on computing, one pass over the terms for each row.

    >>> import dask.dataframe as dd
    >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
    >>> table = dd.from_dict({"y": [0, 1]}, npartitions=2)
    >>> mp.dask.log_prob(ev, table).compute().round(2).tolist()
    [-1.39, -0.29]
    """
    return _map(
        model, table, lambda ev, rows: pd.Series(ev.log_prob(rows), rows.index, name="log_prob")
    )


def predict_proba(model: Distribution | Evaluator, table: Any, variable: VariableLike) -> Any:
    """Apply `Evaluator.predict_proba` to a Dask DataFrame.

    Args:
        model: a `Distribution`, or an `Evaluator` for `compile`'s options.
        table: a Dask DataFrame, matched by column name.
        variable: the variable to predict from each row's other cells.

    Returns:
        A lazy DataFrame with a column for each state.

    Raises:
        ArgumentError: `model` or `table` is of another kind, or the model has symbols.
        VariableError: `variable` or a column is unknown; or, on computing, a label is.

    Cost: on computing, a few passes over the terms for each row.

    >>> import dask.dataframe as dd
    >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
    >>> table = dd.from_dict({"y": [0, 1]}, npartitions=2)
    >>> mp.dask.predict_proba(ev, table, "x").compute()[1].round(2).tolist()
    [0.5, 0.83]
    """
    return _map(model, table, lambda ev, rows: ev.predict_proba(rows, variable))


def impute(
    model: Distribution | Evaluator,
    table: Any,
    method: Literal["mode", "mean", "sample"] = "mode",
    *,
    rng: Seed = None,
) -> Any:
    """Apply `Evaluator.impute` to a Dask DataFrame.

    Args:
        model: a `Distribution`, or an `Evaluator` for `compile`'s options.
        table: a Dask DataFrame, matched by column name.
        method: `"mode"` for each cell's most probable state, `"mean"` for the posterior mean of
            a number and the mode of a label, or `"sample"` for a joint draw.
        rng: a seed or a NumPy generator. Each partition draws from its own fixed stream.

    Returns:
        A lazy DataFrame with its missing cells filled, and its absent columns added.

    Raises:
        ArgumentError: an argument is of another kind or invalid, or the model has symbols.
        VariableError: a column is unknown; or, on computing, a label is.

    Cost: on computing, a few passes over the terms for each row that has gaps.

    >>> import dask.dataframe as dd
    >>> ev = mp.parse("x*y + ~x*~y").normalize().compile("numpy")
    >>> table = dd.from_dict({"y": [0, 1]}, npartitions=2)
    >>> mp.dask.impute(ev, table).compute()["x"].tolist()
    [0, 1]
    """
    evaluator = _evaluator(model, table)
    seed = int(generator(rng).integers(2**62))
    meta = evaluator.impute(table._meta, method)
    # A partition's own types depend on which of its cells are missing, so all get the same.
    variables = {variable.name: variable for variable in evaluator.variables}
    dtypes = {
        name: filled_dtype(column, variables[str(name)], with_means=method == "mean")
        for name, column in table._meta.items()
        if str(name) in variables and _has_known_type(column)
    }
    job = dask.delayed(_Imputer(evaluator, method, dtypes), traverse=False)
    # Each task holds its own seed, since Dask's optimiser renumbers the partitions that it keeps.
    parts = enumerate(table.to_delayed(optimize_graph=False))
    tasks = [dask.delayed(_impute)(job, part, seed + number) for number, part in parts]
    divisions = table.divisions if table.known_divisions else None
    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_delayed(tasks, meta.astype(dtypes), divisions, verify_meta=False)


def _has_known_type(column: pd.Series) -> bool:
    return bool(column.dtype != "category" or has_known_categories(column))


@dataclass(frozen=True)
class _Imputer:
    evaluator: Evaluator
    method: Literal["mode", "mean", "sample"]
    dtypes: dict[Any, Any]


def _impute(job: _Imputer, part: pd.DataFrame, seed: int) -> pd.DataFrame:
    filled = job.evaluator.impute(part, job.method, rng=seed)
    # Where an impossible row keeps its gaps, a type such as int64 cannot hold them.
    return filled.astype(job.dtypes, errors="ignore")
