"""The evaluator's queries, mapped lazily over partitions."""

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
    """A lazy Series of each row's log-likelihood. Give an `Evaluator` for `compile`'s options."""
    return _map(
        model, table, lambda ev, rows: pd.Series(ev.log_prob(rows), rows.index, name="log_prob")
    )


def predict_proba(model: Distribution | Evaluator, table: Any, variable: VariableLike) -> Any:
    """`Evaluator.predict_proba`, as a lazy DataFrame."""
    return _map(model, table, lambda ev, rows: ev.predict_proba(rows, variable))


def impute(
    model: Distribution | Evaluator,
    table: Any,
    method: Literal["mode", "sample"] = "mode",
    *,
    rng: Seed = None,
) -> Any:
    """`Evaluator.impute`, as a lazy DataFrame. Each partition draws from its own fixed stream."""
    evaluator, seed = _evaluator(model, table), int(generator(rng).integers(2**62))
    meta = evaluator.impute(table._meta, method)
    # A partition's own types depend on which of its cells are missing, so all get the same.
    variables = {variable.name: variable for variable in evaluator.variables}
    dtypes = {
        name: filled_dtype(column, variables[str(name)])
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
    method: Literal["mode", "sample"]
    dtypes: dict[Any, Any]


def _impute(job: _Imputer, part: pd.DataFrame, seed: int) -> pd.DataFrame:
    filled = job.evaluator.impute(part, job.method, rng=seed)
    # Where an impossible row keeps its gaps, a type such as int64 cannot hold them.
    return filled.astype(job.dtypes, errors="ignore")
