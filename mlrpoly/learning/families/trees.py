"""An average of hidden Chow-Liu trees (Liu and Van den Broeck, 2021), by stepwise EM.

Each run draws a shape at its start and keeps it, so EM learns only the probabilities. A run lasts a
fixed number of epochs. Stopping early limits overfitting, so that number is tuned. Trees are
costly, so work has a budget. It is counted as rows times epochs times size, and not as time, so
that the result does not depend on the machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from mlrpoly.base import limits
from mlrpoly.errors import LimitError
from mlrpoly.learning.families.family import Axis, Choices, Family, Stage, given_or, nearest
from mlrpoly.learning.families.shapes import Shapes
from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.settings import HiddenTrees
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# A node at first copies its parent's state with this probability, as in a latent class model.
_STAY = 0.95
_BATCH_ROWS = 200
_MOST_BATCHES = 32
# The default model has the first number of trees. Any other has as many as it can afford.
_FEWEST_TREES, _MOST_TREES = 4, 32
# A tuned model has at most this many tables, since each takes time to compile and to save.
_MOST_TABLES = 12_000
# This limits the size of all the trees together. EM holds several arrays of that many floats.
_MOST_SIZE = 2**26
# This is the budget of the final fit, and a search has half. A core does about 1e10 a second.
_WORK = 6e11
# Each tree of the default model visits about this many rows in its epochs.
_SMALL_VISITS = 60_000


class TreeSteps(EMSteps[Tree]):
    """EM for one tree of a family."""

    def __init__(self, family: TreeFamily, choices: Choices) -> None:
        self.family = family
        self.choices = choices
        self.sample = family.rows.sample
        self.threads = family.rows.trees.threads()

    def start(self, rng: np.random.Generator) -> Tree:
        shape = self.family.shapes.draw(self.choices["group_size"], rng)
        count = self.choices["hidden_states"]
        table = self.family.priors.start(count, rng)
        # Each hidden state starts from a row of the data, and those repeat if there are too few.
        table = table[:, np.arange(count) % table.shape[1]]
        first = _STAY * np.eye(count) + (1 - _STAY) / count
        transitions = np.tile(first, (len(shape.parents), 1, 1))
        transitions[0] = 1 / count
        return Tree(shape, transitions, table)

    def e_step(self, model: Tree, rows: slice) -> Counts:
        return self.family.rows.counts(model, rows)

    def m_step(self, model: Tree, counts: Counts) -> Tree:
        priors = self.family.priors
        transitions = counts.masses + self.choices["transition_smoothing"] / model.table.shape[1]
        transitions *= 1 / np.einsum("npc->np", transitions)[:, :, None]
        pseudocounts = self.choices["smoothing"] * priors.along_scales(counts.table)
        return Tree(model.shape, transitions, priors.normalized(counts.table + pseudocounts))


@dataclass
class TreeFamily(Family[HiddenTrees]):
    """The family of `mp.HiddenTrees`, which describes three of its settings.

    Of the others, `group_size` is the least number of columns that hang from one hidden variable,
    and `transition_smoothing` the pseudocounts of each row of a transition table.
    """

    name = "trees"
    title = "hidden Chow-Liu trees, stepwise EM"
    runs_name = "trees"
    passes_over_whole = 4

    @cached_property
    def shapes(self) -> Shapes:
        if (count := len(self.sample.sizes)) > limits.TREE_COLUMNS:
            raise LimitError(
                f"Hidden trees compare every pair of columns, and take at most "
                f"{limits.TREE_COLUMNS:,}, but the table has {count:,}. Use mp.Factored()."
            )
        return Shapes(self.sample)

    @cached_property
    def axes(self) -> list[Axis]:
        return self._all_axes()

    def _all_axes(self) -> list[Axis]:
        given, sample = self.given, self.sample
        powers = [2**power for power in range(9)]
        most = sample.most_states if sample.least_weight or not given.hidden_states else math.inf
        states = {min(count, most) for count in given_or(given.hidden_states, powers)}
        smoothings = given_or(given.smoothing, [sample.unit * 4.0**power for power in range(-4, 4)])
        doubling = 0.004
        return [
            Axis("hidden_states", sorted(states), doubling),
            Axis("group_size", (1, 2, 4, 8), -doubling),
            Axis("smoothing", smoothings),
            Axis("transition_smoothing", smoothings),
            Axis("epochs", (6, 12, 24, 48), doubling),
        ]

    def first_choices(self) -> list[Choices]:
        """Return the usual settings, or the nearest that fit. Beside a rival, try many states."""
        states, group_sizes, smoothings, *_ = (axis.values for axis in self._all_axes())
        self._check_limits(self.given.hidden_states or 1, group_sizes)
        is_large = len(self.sample) > 1000
        smaller = states[states.index(nearest(states, self._usual_states(is_large))) :: -1]
        candidates = (
            {
                "hidden_states": count,
                "group_size": group_size,
                "smoothing": nearest(smoothings, self.sample.unit / 4),
                "transition_smoothing": nearest(smoothings, self.sample.unit),
                "epochs": 12 if is_large else 24,
                "trees": 1,
            }
            for count, group_size in product(smaller, group_sizes)
        )
        usual = next(filter(self.most_runs, candidates))
        many = nearest(states, min(128, len(self.sample) / 40))
        return [usual, usual | {"hidden_states": many, "group_size": 4}]

    def _check_limits(self, n_states: int, group_sizes: Sequence[int]) -> None:
        """Refuse trees of so many states, if no size of group brings them within the limits."""
        if n_states > (most := max(128, len(self.sample))):
            raise LimitError(
                f"A table of {len(self.sample):,} distinct rows allows at most {most:,} hidden "
                f"states, not {n_states:,}. Lower hidden_states."
            )
        size = min(self.shapes.size(n_states, group) for group in group_sizes)
        size *= self.given.trees or 1
        if size > _MOST_SIZE:
            raise LimitError(
                f"Hidden trees on this table need a size of {size:,}, and the limit is "
                f"{_MOST_SIZE:,}, whatever max_size is. Lower hidden_states or trees."
            )
        if size > (self.given.max_size or _MOST_SIZE):
            raise LimitError(
                f"Hidden trees on this table need a size of {size:,}, but max_size is "
                f"{self.given.max_size:,}. Raise max_size, or lower hidden_states or trees."
            )

    def _usual_states(self, is_large: bool) -> float:
        """Return more states than usual where two columns tell each other much.

        A link between columns such as a town and its code carries only as many cases as it has
        states.
        """
        return max(16 if is_large else 8, 2 * math.exp(self.shapes.most_information))

    def _size(self, choices: Choices) -> int:
        return self.shapes.size(choices["hidden_states"], choices["group_size"])

    def most_runs(self, choices: Choices) -> int:
        given = self.given
        room = min(given.max_size or _MOST_SIZE, _MOST_SIZE) // self._size(choices)
        if given.trees:
            return given.trees if given.trees <= room else 0
        tables = self.shapes.n_nodes(choices["group_size"]) + len(self.sample.sizes)
        affordable = int(min(2 / self.work(choices), _MOST_TABLES / tables))
        most = 1 if choices["hidden_states"] == 1 else _MOST_TREES
        return min(room, most, max(_FEWEST_TREES, affordable))

    def work(self, choices: Choices) -> float:
        return float(len(self.sample) * choices["epochs"] * self._size(choices) / (_WORK / 2))

    def steps(self, choices: Choices, stage: Stage) -> tuple[TreeSteps, EMSchedule]:
        """A refit starts near its end, and takes half the epochs."""
        batches = len(self.sample) // max(_BATCH_ROWS, 3 * choices["hidden_states"])
        epochs = max(1, choices["epochs"] // 2) if stage == "refit" else choices["epochs"]
        return TreeSteps(self, choices), EMSchedule(min(max(1, batches), _MOST_BATCHES), epochs)

    def last_step(self, model: Tree, counts: Counts) -> Callable[[Choices], Tree]:
        return lambda choices: TreeSteps(self, choices).m_step(model, counts)


@dataclass
class SmallTreeFamily(TreeFamily):
    """The few trees of the default model, whose one setting follows from the table."""

    @cached_property
    def axes(self) -> list[Axis]:
        return []

    def first_choices(self) -> list[Choices]:
        usual = super().first_choices()[0]
        return [usual | {"epochs": min(max(_SMALL_VISITS // len(self.sample), 6), usual["epochs"])}]

    def most_runs(self, choices: Choices) -> int:
        return min(super().most_runs(choices), _FEWEST_TREES)
