"""Moving the probabilities of a learned model until its two-way tables agree with the rows'.

Smoothing helps a model to predict whole rows, but it flattens the effects that a few columns share.
This step restores them. It sees no single row, only the tables. L-BFGS minimises the loss of
`TwoWayLoss` plus the model's divergence from where it started, so the model moves no more than it
must. The penalty on visible gaps is raised until none is left (the penalty method).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.base.progress import Progress
from mlrpoly.learning.mixtures.model import Components
from mlrpoly.learning.shared.pair_counts import pair_counts, pooled_places
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.whole import Member, Whole
from mlrpoly.learning.trees.model import Tree, as_tree
from mlrpoly.learning.two_way.descent import descend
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
# Tables that are not shrunk pull this many times harder. See `coverage` in benchmarks/surveys.py.
_UNSHRUNK_PULL = 4
# The weight of the penalty in each round, and the steps of L-BFGS that the round may take.
_ROUNDS = ((3, 10), (15, 15), (75, 30), (400, 60), (2000, 100), (10_000, 100))
# A gap that is still this many times too large after the last round is beyond the model's reach.
_HOPELESS = 2
# Even a model that shows no gap takes this many steps.
_LEAST_STEPS = 8


def agreeing(
    members: Sequence[Member],
    sample: Sample,
    whole: Whole,
    progress: Progress,
    *,
    shrinks: bool = True,
) -> list[Member]:
    """Return the members of a model, moved to agree with the two-way tables of all the rows.

    Without `shrinks`, the tables are fitted with their noise, which removes the bias that an
    interval could not show. A model of one column has no such tables. Nor is one fitted whose
    columns are too many.
    """
    places = _pooled(sample, whole.total / sample.total)
    if len(sample.sizes) < 2 or places.max() >= _MOST_STATES:
        return list(members)
    trees = [FreeTree(w, as_tree(sample.scope, m), sample.sizes, places) for w, _, m in members]
    [counts] = whole.sums(partial(_counted, places))
    objective = _Objective(
        trees, counts / sample.unit, pooled_owners(sample.sizes, places), shrinks
    )
    _minimize(objective, progress)
    return [
        (weight, layout, _like(model, tree.tree()))
        for (weight, layout, model), tree in zip(members, trees, strict=True)
    ]


def _minimize(objective: _Objective, progress: Progress) -> None:
    """Move the trees until no gap is left, with a heavier penalty in each round.

    If the model is too small for that, heavy penalties would only distort it. It is then left where
    the first round ended, and the report says what it misses.
    """
    point = objective.start
    ends = []
    steps = 0
    for penalty, most in _ROUNDS:
        objective.penalty = penalty * objective.penalty_unit
        for reached in islice(descend(objective, point), most):
            progress.tick()
            point = reached
            steps += 1
            if steps >= _LEAST_STEPS and objective.worst_gap() <= 1:
                return
        objective.move(point)
        if objective.worst_gap() <= 1:
            return
        ends.append(point)
    if objective.worst_gap() > _HOPELESS:
        objective.move(ends[0])


def _counted(places: Integers, rows: Sample) -> list[Floats]:
    return [pair_counts(places, rows)]


def _like(model: Tree | Components, tree: Tree) -> Tree | Components:
    return tree if isinstance(model, Tree) else Components(tree.transitions[0, 0], tree.table)


def _pooled(sample: Sample, growth: float) -> Integers:
    """Return the pooled state of each literal. The table has `growth` times the sample's rows."""
    least = _RARE_ROWS * sample.unit / growth
    room = max(0, _MOST_STATES - len(sample.sizes))
    is_common = sample.counts >= least
    is_common[np.argsort(-sample.counts, kind="stable")[room:]] = False
    common = np.add.reduceat(is_common, sample.offsets[:-1])
    return pooled_places(sample, np.minimum(sample.sizes, common + 1))


class _Objective:
    """What L-BFGS minimises. The caller raises `penalty` from round to round.

    With `penalty_unit` as its weight, the penalty is at first no more than one nat.
    """

    def __init__(
        self, trees: list[FreeTree], counts: Floats, owners: Integers, shrinks: bool
    ) -> None:
        self._trees = trees
        self._ends = np.cumsum([tree.size for tree in trees])
        self.start = np.zeros(self._ends[-1], np.float32)
        self.penalty = 0.0
        self.move(self.start)
        self._loss = TwoWayLoss(counts, owners, self._joint, shrinks)
        self.penalty_unit = 1 / max(1.0, self._loss.penalty(self._joint)[0])
        misfit = max(self._loss.misfit(self._joint)[0], 1e-9)
        self._pull = min(_MOST_PULL, _FIRST_MISFIT / misfit) * (1 if shrinks else _UNSHRUNK_PULL)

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
