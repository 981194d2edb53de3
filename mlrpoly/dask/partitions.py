"""Passes over the partitions of a Dask table, each as a map and a tree of reductions.

`summarize` makes the first pass, which finds the labels and draws a sample. `Partitions` and
`PartitionedDesign` then give the learners their expected counts and gradients. These are sums over
rows, so only results of bounded size ever reach the client.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask
import dask.dataframe
import numpy as np
import pandas as pd

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Floats
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.learning.models.whole import LaidOut, Whole
from mlrpoly.learning.monomials.design import Design
from mlrpoly.learning.shared.training import coded_sample
from mlrpoly.tables.frames import as_frame, factorize
from mlrpoly.tables.weights import row_weights

Sum = TypeVar("Sum")

# A column with more labels than this is judged and binned from the sample alone.
_MOST_LABELS = 10_000
# One task of a reduction combines this many results.
_FAN_IN = 8


def check_table(table: Any) -> None:
    if not isinstance(table, dask.dataframe.DataFrame):
        raise ArgumentError(
            f"This takes a Dask DataFrame, not {brief(type(table))}. For a table in memory, use "
            "mp.learn and the evaluator."
        )


class TableSummary(NamedTuple):
    """What one pass shows of a table, or of some of its partitions."""

    n_rows: int
    total: float
    labels: dict[str, dict[Label, Floats] | None]
    """For each column, every label's weight and number of rows, or None if there are too many."""
    infinities: set[tuple[str, float]]
    """The infinite values of each column, which the sample may have missed."""
    rows: pd.DataFrame
    """A uniform sample: the rows with the smallest random keys. The keys are its index."""
    weights: Floats


def _weighed(part: pd.DataFrame, weights: str | None) -> tuple[pd.DataFrame, Floats]:
    """Return a partition's rows of positive weight, less the weight column, and their weights."""
    frame = as_frame(part)
    if weights is None:
        return frame, np.ones(len(frame))
    counts = row_weights(frame[weights], frame)
    return frame.drop(columns=weights)[counts > 0], counts[counts > 0]


def _moments(part: pd.DataFrame, weights: str) -> list[float]:
    counts = _weighed(part, weights)[1]
    return [float(counts.sum()), float(counts @ counts)]


def with_effective_weights(table: Any, weights: Any) -> Any:
    """Return the table with its weights scaled to sum to the effective sample size, in one pass."""
    tasks = [dask.delayed(_moments)(part, weights) for part in table.to_delayed()]
    total, squares = _reduce(tasks, _add) or (0, 0)
    table, label = table.copy(), next(name for name in table.columns if str(name) == weights)
    table[label] = table[label] * (total / (squares or 1))
    return table


def _summarize_partition(
    part: pd.DataFrame, seed: int, weights: str | None, most: int
) -> TableSummary:
    """Count one partition's labels, and sample at most `most` of its rows by random keys."""
    frame, counts = _weighed(part, weights)
    labels: dict[str, dict[Label, Floats] | None] = {}
    infinities: set[tuple[str, float]] = set()
    for name, column in frame.items():
        places, found = factorize(column)
        slots = places.astype(np.intp) + 1
        totals = [np.bincount(slots, each, len(found) + 1)[1:] for each in (counts, None)]
        labels[name] = dict(zip(found, np.column_stack(totals), strict=True))
        infinities |= {(name, value) for value in (-np.inf, np.inf) if value in found}
    keyed = frame.set_axis(np.random.default_rng(seed).random(len(frame)))
    alone = TableSummary(len(frame), float(counts.sum()), labels, infinities, keyed, counts)
    return _merge_summaries(most, alone)


def _merge_summaries(most: int, *parts: TableSummary) -> TableSummary:
    """Add up some summaries, and keep the `most` sampled rows that have the smallest keys."""
    labels: dict[str, dict[Label, Floats] | None] = {}
    for name in parts[0].labels:
        totals: dict[Label, Floats] = {}
        for part in parts:
            for label, weight in (part.labels[name] or {}).items():
                totals[label] = totals.get(label, 0.0) + weight
        bounded = len(totals) <= _MOST_LABELS and all(p.labels[name] is not None for p in parts)
        labels[name] = totals if bounded else None
    rows = pd.concat([part.rows for part in parts if part.n_rows] or [parts[0].rows])
    kept = np.argsort(rows.index.to_numpy())[:most]
    weights = np.concatenate([part.weights for part in parts])[kept]
    n_rows = sum(part.n_rows for part in parts)
    total = sum(part.total for part in parts)
    infinities = set().union(*(part.infinities for part in parts))
    return TableSummary(n_rows, total, labels, infinities, rows.iloc[kept], weights)


def _reduce(tasks: list[Any], combine: Callable[..., Sum]) -> Sum:
    """Compute the delayed tasks, and combine their results in a tree."""
    while len(tasks) > 1:
        groups = (tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(combine)(*group) for group in groups]
    result: Sum = tasks[0].compute()
    return result


def summarize(
    parts: list[Any], weights: str | None, most: int, rng: np.random.Generator
) -> TableSummary:
    """Summarize the delayed partitions in one pass, with a sample of at most `most` rows."""
    seeds = rng.integers(2**63, size=len(parts)).tolist()
    tasks = [
        dask.delayed(_summarize_partition)(*pair, weights, most)
        for pair in zip(parts, seeds, strict=True)
    ]
    return _reduce(tasks, partial(_merge_summaries, most))


def _add(*parts: Sequence[Any] | None) -> list[Any] | None:
    """Add lists of statistics entry by entry. None stands for a partition with no rows."""
    filled = [part for part in parts if part is not None]
    return [sum(column) for column in zip(*filled, strict=True)] if filled else None


class _Job(NamedTuple):
    scope: Scope
    weights: str | None
    statistics: Callable[[LaidOut], Sequence[Any]]


def _run(part: pd.DataFrame, job: _Job) -> Sequence[Any] | None:
    frame, counts = _weighed(part, job.weights)
    return job.statistics(LaidOut(coded_sample(frame, job.scope, counts))) if len(frame) else None


def _design_sums(monomials: list[Monomial], masses: Floats | None, rows: LaidOut) -> list[Any]:
    design = Design(rows.sample, monomials)
    means = [design.approximate()] if masses is None else design.statistics(masses)
    return [mean * design.total for mean in means]


class Partitions(Whole):
    """All the rows of a Dask table, for the learners. Each sum takes one pass over them."""

    is_larger = True

    def __init__(self, parts: list[Any], scope: Scope, weights: str | None, total: float) -> None:
        self.parts = parts
        self.scope = scope
        self.weights = weights
        self.total = total

    def sums(self, statistics: Callable[[LaidOut], Sequence[Any]]) -> list[Any]:
        # One node of the graph, so that the model is sent once and not with each task.
        job = dask.delayed(_Job(self.scope, self.weights, statistics), traverse=False)
        return _reduce([dask.delayed(_run)(part, job) for part in self.parts], _add) or []


class PartitionedDesign:
    """The `Likelihoods` of some monomials on a Dask table. Each method makes one pass over it."""

    def __init__(self, table: Partitions, monomials: list[Monomial]) -> None:
        self.table = table
        self.monomials = monomials
        self.total = table.total

    def approximate(self) -> Floats:
        masses: Floats = self.table.sums(partial(_design_sums, self.monomials, None))[0]
        return masses / self.total

    def statistics(self, masses: Floats) -> tuple[float, Floats]:
        score, gradient = self.table.sums(partial(_design_sums, self.monomials, masses))
        return score / self.total, gradient / self.total
