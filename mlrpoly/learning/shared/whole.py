"""Passes over all the rows of a table, which may be more than tuning looks at.

A learner tunes and starts its runs on a sample of bounded size. It reaches the other rows only
through `Whole`, so the same learner works on rows in memory and on the partitions of a Dask table.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.threads import map_threads
from mlrpoly.learning.shared.em import Counts
from mlrpoly.learning.shared.sample import Sample

TUNING_ROWS = 30_000
"""Settings are chosen, and runs start, on about this many distinct rows at most."""

Layout: TypeAlias = Callable[[Sample], Any]
"""`MixtureRows` or `TreeRows`: a class that lays out a sample for its family's E-step."""

Member: TypeAlias = tuple[float, Layout, Any]
"""One model in a weighted average: its weight, the layout of its family, and its parameters."""


class Whole(ABC):
    """All the rows of a table, seen only through sums over them.

    A subclass sets both attributes, and counts each row once, by its weight, in every method.
    """

    total: float
    """The total weight of the rows."""
    is_larger: bool
    """Whether there are more rows here than in the sample on which the runs start."""

    @abstractmethod
    def sums(self, statistics: Callable[[Sample], Sequence[Any]]) -> list[Any]:
        """Apply `statistics` to each part of the rows, and add the results entry by entry."""

    @abstractmethod
    def passes(self, layout: Layout, models: Sequence[Any]) -> list[Counts]:
        """Return the E-step of each model on all the rows. The models are of `layout`'s family."""

    @abstractmethod
    def mean_log(self, members: Sequence[Member]) -> float:
        """Return the mean log-likelihood of the rows under the weighted average of the members."""


class InMemory(Whole):
    """A table that is held as one sample. Each family's layout of it is made once."""

    def __init__(self, sample: Sample, *, is_larger: bool = False) -> None:
        self.total = sample.total
        self.is_larger = is_larger
        self._sample = sample
        self._rows: dict[Layout, Any] = {}

    def _laid_out(self, layout: Layout) -> Any:
        if layout not in self._rows:
            self._rows[layout] = layout(self._sample)
        return self._rows[layout]

    def sums(self, statistics: Callable[[Sample], Sequence[Any]]) -> list[Any]:
        return list(statistics(self._sample))

    def passes(self, layout: Layout, models: Sequence[Any]) -> list[Counts]:
        rows = self._laid_out(layout)
        return map_threads(rows.counts, models, rows.threads(models[0].table.shape[1]))

    def mean_log(self, members: Sequence[Member]) -> float:
        def logs(member: Member) -> Floats:
            weight, layout, model = member
            return np.asarray(np.log(weight) + self._laid_out(layout).log_likelihoods(model))

        threads = max(self._laid_out(kind).threads(m.table.shape[1]) for _, kind, m in members)
        together = np.full(len(self._sample), -np.inf)
        for start in range(0, len(members), threads):
            for found in map_threads(logs, members[start : start + threads], threads):
                np.logaddexp(together, found, out=together)
        return float(together @ self._sample.weights) / self.total


def tuning_rows(sample: Sample, rng: np.random.Generator) -> tuple[Sample, Whole]:
    """Return the sample on which to tune and start, and the whole table for the last passes."""
    part = sample.at_most(TUNING_ROWS, rng)
    return part, InMemory(sample, is_larger=part is not sample)
