"""The loop of EM that all hidden-variable learners share: batches, stopping, restarts, progress."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.base.threads import map_threads
from mlrpoly.learning.sample import Sample

Model = TypeVar("Model")

ALL = slice(None)
_LAST_STEP = 0.05  # the least step size of stepwise EM


class Counts(NamedTuple):
    """Expected counts. They are sums over rows, so those of the parts of a table add up."""

    log_likelihood: float
    masses: Floats
    """Of the hidden states: (terms,) for a mixture, and (nodes, states, states) for a tree."""
    table: Floats
    """(literals, hidden states): the weight of the rows that show each literal."""


class Schedule(NamedTuple):
    """Stepwise EM on batches, and then plain EM steps on all the rows."""

    batches: int = 1
    epochs: int = 0
    """Passes of stepwise EM, over which the step size falls from 1."""
    least_steps: int = 0
    most_steps: int = 0
    tolerance: float = 0.0
    """The plain steps end when one gains less than `Steps.worthwhile` makes of this."""


class Run(NamedTuple, Generic[Model]):
    model: Model
    counts: Counts
    """From which the next M-step would start. So its smoothing is left open, to be tuned."""
    objectives: list[float]
    """The penalised score per row, in each pass."""
    converged: bool


class Steps(ABC, Generic[Model]):
    """A family's two steps of EM, on one sample whose rows are in random order."""

    sample: Sample
    threads: int
    """How many runs are worth making side by side."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Model: ...

    @abstractmethod
    def e_step(self, model: Model, rows: slice) -> Counts: ...

    @abstractmethod
    def m_step(self, model: Model, counts: Counts) -> Model: ...

    def batch_m_step(self, model: Model, counts: Counts) -> Model:
        """The M-step of stepwise EM."""
        return self.m_step(model, counts)

    def penalty(self, model: Model) -> float:
        """The log of the prior, which the objective adds to the log-likelihood."""
        return 0.0

    def pruned(self, counts: Counts) -> Counts:
        """Without the hidden states that explain nothing."""
        return counts

    def worthwhile(self, counts: Counts, tolerance: float) -> float:
        """The gain per row below which a run has converged."""
        return tolerance


def run_em(
    steps: Steps[Model],
    model: Model,
    schedule: Schedule,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> Run[Model]:
    """Stepwise EM (Liang and Klein, 2009) moves running counts towards those of each batch."""
    sample = steps.sample
    objectives: list[float] = []
    ends = np.linspace(0, len(sample), min(schedule.batches, len(sample)) + 1).astype(int).tolist()
    batches = [slice(*pair) for pair in pairwise(ends)]
    last = max(_LAST_STEP, 1 / len(batches))
    sizes = iter(np.linspace(1, last, schedule.epochs * len(batches)).tolist())
    counts = Counts(0.0, np.zeros(()), np.zeros(()))
    for _ in range(schedule.epochs):
        score = 0.0
        for rows in map(batches.__getitem__, rng.permutation(len(batches))):
            tick()
            fresh, size = steps.e_step(model, rows), next(sizes)
            score += fresh.log_likelihood
            for old, new in zip(counts[1:], fresh[1:], strict=True):
                new *= size * sample.total / sample.weights[rows].sum()
                new += (1 - size) * old
            model = steps.batch_m_step(model, counts := fresh)
        objectives.append((score + steps.penalty(model)) / sample.total)
    for step in range(schedule.most_steps):
        tick()
        counts = steps.pruned(steps.e_step(model, ALL))
        objectives.append((counts.log_likelihood + steps.penalty(model)) / sample.total)
        if counts.table.shape[1] == 1 or (
            step >= max(1, schedule.least_steps)
            and objectives[-1] - objectives[-2] < steps.worthwhile(counts, schedule.tolerance)
        ):
            return Run(model, counts, objectives, True)
        model = steps.m_step(model, counts)
    return Run(model, counts, objectives, bool(schedule.epochs))


def run_restarts(
    tasks: Sequence[tuple[Steps[Model], int]],
    schedule: Schedule,
    progress: Progress,
    *,
    bar_steps: int = 0,
    starts: Sequence[Model] = (),
) -> list[Run[Model]]:
    """A run for each pair of steps and seed, on threads. The first ones begin at `starts`."""

    def run(number: int) -> Run[Model]:
        steps, rng = tasks[number][0], np.random.default_rng(tasks[number][1])
        model = starts[number] if number < len(starts) else steps.start(rng)
        found = run_em(steps, model, schedule, rng, progress.tick)
        progress.step(bar_steps)
        return found

    return map_threads(run, range(len(tasks)), tasks[0][0].threads, progress.cancel)


def seeds(rng: np.random.Generator, count: int) -> list[int]:
    found: list[int] = rng.integers(2**63, size=count).tolist()
    return found
