"""The steps of smoothed, stepwise EM for a hidden tree.

Each run draws a shape at its start and keeps it, so EM learns only the probabilities. A run lasts a
fixed number of epochs. Stopping early limits overfitting, so that number is tuned.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.trees.expectation import TreeRows
from mlrpoly.learning.trees.model import Tree
from mlrpoly.learning.trees.structure import Shapes

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# A node at first copies its parent's state with this probability, as in a latent class model.
_STAY = 0.95
_BATCH_ROWS = 200
_MOST_BATCHES = 32


@dataclass(frozen=True)
class TreeChoices:
    """All the settings of a fit of hidden trees."""

    hidden_states: int
    group_size: int
    """The least number of columns that hang from one hidden variable."""
    smoothing: float
    """The pseudocounts of each hidden state, for each column that it emits."""
    transition_smoothing: float
    """The pseudocounts of each row of a transition table."""
    epochs: int
    trees: int = 1


class TreeSteps(EMSteps[Tree]):
    """EM for one tree. `shapes` may be None if every run starts from a given tree."""

    def __init__(
        self, rows: TreeRows, priors: Priors, shapes: Shapes | None, choices: TreeChoices
    ) -> None:
        self.rows = rows
        self.priors = priors
        self.shapes = shapes
        self.choices = choices
        self.sample = rows.sample
        self.threads = rows.threads(choices.hidden_states)

    def schedule(self) -> EMSchedule:
        batches = len(self.sample) // max(_BATCH_ROWS, 3 * self.choices.hidden_states)
        return EMSchedule(min(max(1, batches), _MOST_BATCHES), self.choices.epochs)

    def start(self, rng: np.random.Generator) -> Tree:
        assert self.shapes is not None  # Without shapes, every run must be given its start.
        shape = self.shapes.draw(self.choices.group_size, rng)
        count = self.choices.hidden_states
        table = self.priors.start(count, rng)
        # Each hidden state starts from a row of the data, and those repeat if there are too few.
        table = table[:, np.arange(count) % table.shape[1]]
        first = _STAY * np.eye(count) + (1 - _STAY) / count
        transitions = np.tile(first, (len(shape.parents), 1, 1))
        transitions[0] = 1 / count
        return Tree(shape, transitions, table)

    def e_step(self, model: Tree, rows: slice) -> Counts:
        return self.rows.counts(model, rows)

    def m_step(self, model: Tree, counts: Counts) -> Tree:
        choices = self.choices
        # For a tree, the masses are the expected counts of (node, its parent's state, its state).
        transitions = counts.masses + choices.transition_smoothing / choices.hidden_states
        transitions *= 1 / np.einsum("npc->np", transitions)[:, :, None]
        pseudocounts = choices.smoothing * self.priors.along_scales(counts.table)
        table = self.priors.normalized(counts.table + pseudocounts)
        return Tree(model.shape, transitions, table)
