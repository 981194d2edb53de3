"""Moving the probabilities of a learned model until its two-way tables agree with the rows'.

Smoothing helps a model to predict whole rows, but it flattens the effects that a few columns share.
This step restores them. It sees no single row, only the tables. L-BFGS minimises the loss of
`TwoWayLoss` plus the model's divergence from where it started, so the model moves no more than it
must. The penalty on visible gaps is raised until none is left (the penalty method).

A table of the rows that show both its columns is biased if cells are missing more often in some
kinds of row. So missing cells are completed by the model, as in EM, and again in each round.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Protocol

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Floats, Integers
from mlrpoly.base.progress import Progress
from mlrpoly.learning.models.completion import completed
from mlrpoly.learning.models.tree import Member, Tree
from mlrpoly.learning.models.whole import LaidOut, Whole
from mlrpoly.learning.shared.pair_counts import pair_counts, pooled_places
from mlrpoly.learning.shared.sample import TUNING_ROWS, Sample
from mlrpoly.learning.two_way.free import FreeTree, pooled_owners
from mlrpoly.learning.two_way.loss import TwoWayLoss

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py and
# benchmarks/agreement.py.

# The states of a column that have fewer rows than this count as one.
_RARE_ROWS = 10
# Past this many states in all, further rare states are pooled. It bounds the time and the memory.
_MOST_STATES = 3000
# The misfit of the tables is weighted so that at first it counts as this many nats, or by the cap.
_FIRST_MISFIT = 0.5
_MOST_PULL = 10
# Rows with gaps are completed this many times each, or fewer if that makes too many rows.
_COMPLETIONS = 8
# The weight of the penalty in each round, and the steps of L-BFGS that the round may take.
_ROUNDS = ((3, 10), (15, 15), (75, 30), (400, 60), (2000, 100), (10_000, 100))
# The only round for a predictor, which was tuned on the practice set of benchmarks/classifiers.py.
_MILD_ROUND = 0.2, 80
# A gap that is still this many times too large after the last round is beyond the model's reach.
_HOPELESS = 2
# Even a model that shows no gap takes this many steps.
_LEAST_STEPS = 8


class Free(Protocol):
    """A part of a model, as `size` numbers for the optimiser. `FreeTree` describes the methods."""

    size: int

    def move(self, free: Array) -> float: ...
    def tables(self) -> Array: ...
    def gradient(self, slopes: Array) -> Array: ...
    def member(self) -> Member: ...


def agreeing(
    members: Sequence[Member], sample: Sample, whole: Whole, progress: Progress
) -> list[Member]:
    """Return the members of a model, moved to agree with the two-way tables of all the rows.

    A model of independent columns cannot follow such tables, and stays as it is.
    """
    places = table_places(sample, whole)
    if places is None or len(members) == len(members[0][1].masses) == 1:
        return list(members)
    trees = [FreeTree(*member, sample.sizes, places) for member in members]
    objective = _Objective(trees, _Tables(sample, whole, places))
    _minimize(objective, progress)
    return objective.members()


def nearer(part: Free, sample: Sample, whole: Whole, places: Integers, progress: Progress) -> Tree:
    """Move a model that is too small to agree with the tables as near to them as it easily goes."""
    objective = _Objective([part], _Tables(sample, whole, places))
    objective.penalty = _MILD_ROUND[0] * objective.penalty_unit
    objective.move(objective.descended(objective.start, _MILD_ROUND[1], progress))
    return part.member()[1]


def _minimize(objective: _Objective, progress: Progress) -> None:
    """Move the trees until no gap is left, with a heavier penalty in each round.

    If the model is too small for that, the penalty would only distort it. It is then fitted without
    one, and the report says what it misses.
    """
    point = objective.start
    steps = 0
    for penalty, most in _ROUNDS:
        objective.penalty = penalty * objective.penalty_unit
        for reached in islice(descend(objective, point), most):
            progress.tick()
            point = reached
            steps += 1
            if steps >= _LEAST_STEPS and objective.worst_gap() <= 1:
                break
        objective.move(point)
        objective.complete()
        if objective.worst_gap() <= 1:
            return
    if objective.worst_gap() > _HOPELESS:
        objective.penalty = 0
        objective.move(objective.descended(objective.start, _LEAST_STEPS, progress))


class _Tables:
    """The two-way tables of all the rows, over the pooled states that `places` gives.

    Only the rows of the sample are completed, and stand for those of the whole table.
    """

    def __init__(self, sample: Sample, whole: Whole, places: Integers) -> None:
        self.sample, self.places = sample, places
        self.shown: Floats = whole.sums(partial(_counted, places))[0] / sample.unit
        self._gaps = sample.reweighted(sample.weights * (sample.codes == MISSING).any(axis=1))
        self.has_gaps = bool(len(self._gaps))
        self._scale = whole.total / sample.total / sample.unit
        self._per_draw = max(sample.unit / _COMPLETIONS, self._gaps.total / TUNING_ROWS)
        self.noise = self._per_draw * self._scale
        """The number of rows for which one completion stands."""

    def filled(self, members: Sequence[Member]) -> Floats:
        """Return what the rows with gaps add to the tables once a model has completed them."""
        if not self.has_gaps:
            return np.zeros_like(self.shown)
        copies = np.ceil(self._gaps.weights / self._per_draw).astype(np.intp)
        # The same seed in each round lets the rounds converge.
        rows = completed(members, self._gaps, copies, np.random.default_rng(0))
        added = pair_counts(self.places, rows) - pair_counts(self.places, self._gaps)
        return np.asarray(added.clip(0) * self._scale)


def _counted(places: Integers, rows: LaidOut) -> list[Floats]:
    return [pair_counts(places, rows.sample)]


def table_places(sample: Sample, whole: Whole, most: int = _MOST_STATES) -> Integers | None:
    """Return the pooled state of each literal, or None for one column or over `most` of them."""
    if not 1 < len(sample.sizes) <= most:
        return None
    least = _RARE_ROWS * sample.unit * sample.total / whole.total
    room = most - len(sample.sizes)
    is_common = sample.counts >= least
    is_common[np.argsort(-sample.counts, kind="stable")[room:]] = False
    common = np.add.reduceat(is_common, sample.offsets[:-1])
    return pooled_places(sample, np.minimum(sample.sizes, common + 1))


class _Objective:
    """What L-BFGS minimises. The caller raises `penalty` from round to round.

    With `penalty_unit` as its weight, the penalty is at first no more than one nat.
    """

    def __init__(self, trees: Sequence[Free], tables: _Tables) -> None:
        self._tables = tables
        self._trees = trees
        self._ends = np.cumsum([tree.size for tree in self._trees])
        self.start = np.zeros(self._ends[-1], np.float32)
        self.penalty = 0.0
        self.move(self.start)
        owners = pooled_owners(tables.sample.sizes, tables.places)
        self._loss_of = partial(TwoWayLoss, tables.shown, tables.noise, owners, self._joint)
        self._loss = self._loss_of(tables.filled(self.members()))
        self.penalty_unit = 1 / max(1.0, self._loss.penalty(self._joint)[0])
        self._pull = min(_MOST_PULL, _FIRST_MISFIT / max(self._loss.misfit(self._joint)[0], 1e-9))

    def members(self) -> list[Member]:
        """Return the model where it now stands."""
        return [tree.member() for tree in self._trees]

    def descended(self, point: Array, steps: int, progress: Progress) -> Array:
        """Return the point that so many steps of L-BFGS reach."""
        for reached in islice(descend(self, point), steps):
            progress.tick()
            point = reached
        return point

    def complete(self) -> None:
        """Complete the gaps in the rows again, by the model where it now stands."""
        if self._tables.has_gaps:
            self._loss = self._loss_of(self._tables.filled(self.members()))

    def move(self, point: Array) -> float:
        """Move the trees to a point, and return their divergence from the start."""
        parts = zip(self._trees, np.split(point, self._ends[:-1]), strict=True)
        divergence = sum(tree.move(part) for tree, part in parts)
        self._joint: Array = np.maximum(sum(tree.tables() for tree in self._trees), 1e-20)
        return divergence

    def worst_gap(self) -> float:
        return self._loss.worst(self._joint)

    def __call__(self, point: Array) -> tuple[float, Array]:
        divergence = self.move(point)
        misfit, by_misfit = self._loss.misfit(self._joint)
        excess, by_excess = self._loss.penalty(self._joint)
        slopes = self._pull * by_misfit + self.penalty * by_excess
        slopes = slopes + slopes.T
        gradient = np.concatenate([tree.gradient(slopes) for tree in self._trees])
        return divergence + self._pull * misfit + self.penalty * excess, gradient


_MEMORY = 5
_MOST_HALVINGS = 8
# A step must gain this share of what the slope promises (Armijo's rule).
_SUFFICIENT = 1e-4


def descend(objective: Callable[[Array], tuple[float, Array]], point: Array) -> Iterator[Array]:
    """Yield points of ever lower value, until no step gains. `objective` also gives the gradient.

    The objective was last called on the point that is yielded. The first step assumes a curvature
    of about 1 or more.
    """
    value, gradient = objective(point)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    while np.any(gradient):
        step = _direction(gradient, history)
        for _ in range(_MOST_HALVINGS):
            promised = float(gradient @ step)
            new_value, new_gradient = objective(moved := point + step)
            if new_value < value + _SUFFICIENT * min(promised, 0):
                break
            # Go to the minimum of the parabola that fits the two values and the slope.
            rise = new_value - value - promised
            step *= min(max(-promised / (2 * rise), 0.02), 0.5) if rise > 0 else 0.1
        else:
            return
        change = new_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
        point, value, gradient = moved, new_value, new_gradient
        yield point


def _direction(gradient: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """Return the quasi-Newton step, by the two-loop recursion."""
    direction = -gradient
    if not history:
        return direction * min(1.0, 0.3 / float(np.linalg.norm(gradient)))
    amounts = []
    for step, change, curvature in reversed(history):
        amounts.append(float(step @ direction) / curvature)
        direction -= amounts[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / float(change @ change)
    for (step, change, curvature), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - float(change @ direction) / curvature) * step
    return direction
