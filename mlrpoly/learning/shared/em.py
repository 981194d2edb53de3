"""The loop of expectation maximisation (EM), for mixtures, trees, graphs and monomials.

A learner supplies its E-step and M-step as a subclass of `EMSteps`, and `em_path` alternates them.
`run_em` makes one run by an `EMSchedule`: first stepwise EM on batches of rows (Liang and Klein,
2009), and then plain EM on all of them. `run_restarts` makes several independent runs on threads.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.base.threads import map_threads
from mlrpoly.learning.shared.sample import Sample

Model = TypeVar("Model")

ALL = slice(None)
# The step size of stepwise EM never falls below this.
_LAST_STEP = 0.05


class Counts(NamedTuple):
    """The result of an E-step.

    Each field is a weighted sum over rows, so parts of a table add up.
    """

    log_likelihood: float
    masses: Floats
    """The expected counts of the hidden states: for a tree, (nodes, parent's states, states)."""
    table: Floats
    """The expected counts of what is observed: for a tree, (literals, hidden states)."""


class EMSchedule(NamedTuple):
    """How long a run lasts: `epochs` passes of stepwise EM, and then some plain EM steps."""

    batches: int = 1
    epochs: int = 0
    """The number of passes over all the batches. The step size falls from 1 during them."""
    least_steps: int = 0
    most_steps: int = 0
    tolerance: float = 0.0
    """The plain steps end once one gains less than this, as `EMSteps.has_converged` judges it."""


class Run(NamedTuple, Generic[Model]):
    """The outcome of one run of EM."""

    model: Model
    counts: Counts
    """The counts behind the last M-step. A search tries several smoothings on them."""
    objectives: list[float]
    """The log-likelihood plus the penalty, per row, in each pass."""
    converged: bool


class EMSteps(ABC, Generic[Model]):
    """The steps of EM for one family of models, on one sample.

    A subclass sets `sample` and `threads`, and implements `start`, `e_step` and `m_step`. The other
    methods have defaults. Several runs share one instance from different threads, so no method may
    keep the state of a run, or change the model or the counts that it is given.
    """

    sample: Sample
    """The rows. For stepwise EM they must be in random order, since a batch is a slice of them."""
    threads: int = 1
    """The number of runs that are worth making side by side."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Model:
        """Return a random first model, under which every row has a positive probability.

        All randomness must come from `rng`, so that a seed repeats its run.
        """

    @abstractmethod
    def e_step(self, model: Model, rows: slice) -> Counts:
        """Return the log-likelihood and the expected counts of this slice of `sample`.

        They are sums weighted by the rows' weights, with no pseudocounts. Missing cells are summed
        out. The arrays must be new ones, because stepwise EM changes them in place.
        """

    @abstractmethod
    def m_step(self, model: Model, counts: Counts) -> Model:
        """Return the model that best fits `counts`, once the family's pseudocounts are added.

        The counts are on the scale of all the rows. `model` supplies only what EM does not learn,
        such as the shape of a tree. After `pruned`, the counts may have fewer hidden states than
        `model`, and the result must follow the counts.
        """

    def batch_m_step(self, model: Model, counts: Counts) -> Model:
        """Return the next model in stepwise EM, where `counts` is a running average of batches.

        The number of hidden states must stay the same. By default this is `m_step`.
        """
        return self.m_step(model, counts)

    def penalty(self, model: Model) -> float:
        """Return the log of the prior, up to a constant. The objective adds it to the likelihood.

        It serves to record progress and to decide when to stop, so a family that takes plain steps
        must return the prior that its `m_step` uses.
        """
        return 0.0

    def pruned(self, counts: Counts) -> Counts:
        """Return the counts without the hidden states that explain next to nothing.

        At least one state must remain. This is called after each plain E-step, and never between
        batches. By default all the states are kept.
        """
        return counts

    def has_converged(self, counts: Counts, gain: float, tolerance: float) -> bool:
        """Tell whether a step that gained this many nats per row should be the last.

        `counts` is from the latest E-step, and `tolerance` is the schedule's.
        """
        return abs(gain) < tolerance


def em_path(steps: EMSteps[Model], model: Model) -> Iterator[tuple[Counts, Model]]:
    """Take plain steps without end. Yield the counts of each E-step, and the model they give."""
    while True:
        counts = steps.pruned(steps.e_step(model, ALL))
        model = steps.m_step(model, counts)
        yield counts, model


def run_em(
    steps: EMSteps[Model],
    model: Model,
    schedule: EMSchedule,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> Run[Model]:
    """Make one run of EM from `model`, and return where it ends.

    Stepwise EM keeps running counts. It moves them towards the counts of each batch, and takes an
    M-step after each. The plain steps that follow stop when they gain too little. A run that had
    stepwise epochs always counts as converged, since its length is planned. `tick` is called at
    each step, and may raise to cancel the run.
    """
    sample = steps.sample
    objectives: list[float] = []
    ends = np.linspace(0, len(sample), min(schedule.batches, len(sample)) + 1).astype(int).tolist()
    batches = [slice(*pair) for pair in pairwise(ends)]
    last = max(_LAST_STEP, 1 / len(batches))
    sizes = iter(np.linspace(1, last, schedule.epochs * len(batches)).tolist())
    counts = Counts(0.0, np.zeros(()), np.zeros(()))
    for _ in range(schedule.epochs):
        score = 0.0
        for number in rng.permutation(len(batches)):
            rows = batches[number]
            tick()
            fresh = steps.e_step(model, rows)
            size = next(sizes)
            score += fresh.log_likelihood
            # Scale the batch's counts up to the whole sample, and blend in the running ones.
            for old, new in ((counts.masses, fresh.masses), (counts.table, fresh.table)):
                new *= size * sample.total / sample.weights[rows].sum()
                new += (1 - size) * old
            counts = fresh
            model = steps.batch_m_step(model, counts)
        objectives.append((score + steps.penalty(model)) / sample.total)
    n_states = 0
    for step, (counts, better) in enumerate(islice(em_path(steps, model), schedule.most_steps)):
        tick()
        objectives.append((counts.log_likelihood + steps.penalty(model)) / sample.total)
        # Dropping a state costs some likelihood, which is no sign of convergence.
        is_steady = step >= max(1, schedule.least_steps) and counts.masses.size == n_states
        model = better
        *earlier, latest = objectives[-step - 1 :]
        # An M-step that chooses its own smoothing may go round in a cycle.
        is_cycle = any(math.isclose(latest, past) for past in earlier[:-1])
        if is_steady and (
            is_cycle or steps.has_converged(counts, latest - earlier[-1], schedule.tolerance)
        ):
            return Run(model, counts, objectives, True)
        n_states = counts.masses.size
    return Run(model, counts, objectives, bool(schedule.epochs))


def run_restarts(
    tasks: Sequence[tuple[EMSteps[Model], int]],
    schedule: EMSchedule,
    progress: Progress,
    *,
    bar_steps: int = 0,
    starts: Sequence[Model] = (),
) -> list[Run[Model]]:
    """Make a run for each pair of steps and seed, on threads, and return the runs in order.

    The first runs begin at the models in `starts`, and the others at random. Each finished run
    advances the progress bar by `bar_steps`. The results do not depend on the number of threads.
    """

    def run(number: int) -> Run[Model]:
        steps = tasks[number][0]
        rng = np.random.default_rng(tasks[number][1])
        model = starts[number] if number < len(starts) else steps.start(rng)
        found = run_em(steps, model, schedule, rng, progress.tick)
        progress.step(bar_steps)
        return found

    return map_threads(run, range(len(tasks)), tasks[0][0].threads, progress.cancel)


def seeds(rng: np.random.Generator, count: int) -> list[int]:
    found: list[int] = rng.integers(2**63, size=count).tolist()
    return found
