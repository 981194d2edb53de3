"""The evaluator's queries, mapped lazily over partitions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import pandas as pd

from mlrpoly import Distribution, Evaluator
from mlrpoly.dask.partitions import check_table
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.objects.arguments import Seed, VariableLike, generator

_Query = Callable[[Evaluator, pd.DataFrame, int], Any]


def _apply(part: pd.DataFrame, job: Any, partition_info: Any = None) -> Any:
    return job(part, partition_info["number"] if partition_info else 0)


def _map(model: Distribution | Evaluator, table: Any, query: _Query) -> Any:
    check_table(table)
    evaluator = model.compile(threads=1) if isinstance(model, Distribution) else model
    if not isinstance(evaluator, Evaluator):
        raise ArgumentError(f"Give a Distribution or an Evaluator first, not {brief(model)}.")
    job = partial(query, evaluator)
    # On no rows, the query gives the types of its result, and refuses a foreign column at once.
    meta = job(table._meta, 0)
    return table.map_partitions(_apply, job, meta=meta)


def log_prob(model: Distribution | Evaluator, table: Any) -> Any:
    """A lazy Series of each row's log-likelihood. Give an `Evaluator` for `compile`'s options."""
    return _map(
        model, table, lambda ev, rows, _: pd.Series(ev.log_prob(rows), rows.index, name="log_prob")
    )


def predict_proba(model: Distribution | Evaluator, table: Any, variable: VariableLike) -> Any:
    """`Evaluator.predict_proba`, as a lazy DataFrame."""
    return _map(model, table, lambda ev, rows, _: ev.predict_proba(rows, variable))


def impute(
    model: Distribution | Evaluator,
    table: Any,
    method: Literal["mode", "sample"] = "mode",
    *,
    rng: Seed = None,
) -> Any:
    """`Evaluator.impute`, as a lazy DataFrame. Each partition draws from its own fixed stream."""
    seed = int(generator(rng).integers(2**62))
    return _map(model, table, lambda ev, rows, number: ev.impute(rows, method, rng=seed + number))
