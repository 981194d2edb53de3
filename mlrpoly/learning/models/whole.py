"""Passes over all the rows of a table, which may be more than tuning looks at.

A learner tunes and starts its runs on a sample of bounded size. It reaches the other rows only
through `Whole`, so the same learner works on rows in memory and on the partitions of a Dask table.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.threads import map_threads
from mlrpoly.learning.models.mixture_rows import MixtureRows
from mlrpoly.learning.models.tree import Member, Tree
from mlrpoly.learning.models.tree_rows import TreeRows
from mlrpoly.learning.shared.em import ALL, Counts
from mlrpoly.learning.shared.sample import TUNING_ROWS, Sample


class LaidOut:
    """A sample that is laid out for many E-steps. A mixture takes a kernel of its own."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @cached_property
    def mixtures(self) -> MixtureRows:
        return MixtureRows(self.sample)

    @cached_property
    def trees(self) -> TreeRows:
        return TreeRows(self.sample)

    def threads(self, model: Tree) -> int:
        """Return how many passes of such a model are worth running side by side."""
        return (
            self.mixtures.threads(len(model.masses)) if model.is_mixture else self.trees.threads()
        )

    def counts(self, model: Tree, rows: slice = ALL) -> Counts:
        return (self.mixtures if model.is_mixture else self.trees).counts(model, rows)

    def log_likelihoods(self, model: Tree) -> Floats:
        return (self.mixtures if model.is_mixture else self.trees).log_likelihoods(model)


class Whole(ABC):
    """All the rows of a table, seen only through sums over them.

    A subclass sets both attributes, and implements `sums`.
    """

    total: float
    """The total weight of the rows."""
    is_larger: bool
    """Whether there are more rows here than in the sample on which the runs start."""

    @abstractmethod
    def sums(self, statistics: Callable[[LaidOut], Sequence[Any]]) -> list[Any]:
        """Apply `statistics` to each part of the rows, and add the results entry by entry."""

    def counts(self, models: Sequence[Tree]) -> list[Counts]:
        """Return the E-step of each model on all the rows."""
        sums, width = self.sums(partial(_counts, models)), len(Counts._fields)
        return [Counts(*sums[start : start + width]) for start in range(0, len(sums), width)]

    def mean_log(self, members: Sequence[Member]) -> float:
        """Return the mean log-likelihood of the rows under the weighted average of the members."""
        return float(self.sums(partial(_log_likelihood, members))[0]) / self.total


def _counts(models: Sequence[Tree], rows: LaidOut) -> list[Any]:
    return [
        part for own in map_threads(rows.counts, models, rows.threads(models[0])) for part in own
    ]


def _log_likelihood(members: Sequence[Member], rows: LaidOut) -> list[float]:
    def logs(member: Member) -> Floats:
        return np.asarray(np.log(member[0]) + rows.log_likelihoods(member[1]))

    threads = max(rows.threads(model) for _, model in members)
    together = np.full(len(rows.sample), -np.inf)
    for start in range(0, len(members), threads):
        for found in map_threads(logs, members[start : start + threads], threads):
            np.logaddexp(together, found, out=together)
    return [float(together @ rows.sample.weights)]


class InMemory(Whole):
    """A table that is held as one sample."""

    def __init__(self, sample: Sample, *, is_larger: bool = False) -> None:
        self.total = sample.total
        self.is_larger = is_larger
        self._rows = LaidOut(sample)

    def sums(self, statistics: Callable[[LaidOut], Sequence[Any]]) -> list[Any]:
        return list(statistics(self._rows))


def tuning_rows(sample: Sample, rng: np.random.Generator) -> tuple[Sample, Whole]:
    """Return the sample on which to tune and start, and the whole table for the last passes."""
    part = sample.at_most(TUNING_ROWS, rng)
    return part, InMemory(sample, is_larger=part is not sample)
