"""Passes over all the rows of a table, which may be more than tuning looks at."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.threads import map_threads
from mlrpoly.learning.em import Counts
from mlrpoly.learning.sample import Sample

TUNING_ROWS = 30_000
"""Distinct rows on which settings are chosen and runs start. More only add some passes."""

Layout: TypeAlias = Callable[[Sample], Any]
"""A family's `Rows`: a sample laid out for `counts` and `log_likelihoods`."""

Member: TypeAlias = tuple[float, Layout, Any]
"""A model in a mixture: its weight, the `Rows` of its family, and itself."""


class Whole(ABC):
    total: float
    is_larger: bool
    """Than the sample on which the runs start."""

    @abstractmethod
    def passes(self, layout: Layout, models: Sequence[Any]) -> list[Counts]:
        """The E-step of each model."""

    @abstractmethod
    def mean_log(self, members: Sequence[Member]) -> float:
        """The mean log-likelihood of a mixture."""


class InMemory(Whole):
    def __init__(self, sample: Sample, *, is_larger: bool = False) -> None:
        self.total, self.is_larger, self._sample = sample.total, is_larger, sample
        self._rows: dict[Layout, Any] = {}

    def _laid_out(self, layout: Layout) -> Any:
        if layout not in self._rows:
            self._rows[layout] = layout(self._sample)
        return self._rows[layout]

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
    """The rows on which to tune and start, and the passes over all."""
    part = sample.at_most(TUNING_ROWS, rng)
    return part, InMemory(sample, is_larger=part is not sample)
