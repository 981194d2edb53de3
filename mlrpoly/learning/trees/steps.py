"""Smoothed stepwise EM on a hidden tree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlrpoly.learning.em import Counts, Schedule, Steps
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.trees.expectation import Rows
from mlrpoly.learning.trees.model import Tree
from mlrpoly.learning.trees.structure import Shapes

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_STAY = 0.95  # of the identity in the first transitions: EM starts near a latent class model
_BATCH_ROWS, _MOST_BATCHES = 200, 32


@dataclass(frozen=True)
class Choices:
    hidden_states: int
    group_size: int
    """The fewest columns that a hidden variable emits."""
    smoothing: float
    """The pseudocounts of each hidden state, for each column that it emits."""
    transition_smoothing: float
    """The pseudocounts of each row of a transition table."""
    epochs: int
    trees: int = 1


class TreeSteps(Steps[Tree]):
    def __init__(self, rows: Rows, priors: Priors, shapes: Shapes | None, choices: Choices) -> None:
        self.rows, self.priors, self.shapes, self.choices = rows, priors, shapes, choices
        self.sample, self.threads = rows.sample, rows.threads(choices.hidden_states)

    def schedule(self) -> Schedule:
        batches = len(self.sample) // max(_BATCH_ROWS, 3 * self.choices.hidden_states)
        return Schedule(min(max(1, batches), _MOST_BATCHES), self.choices.epochs)

    def start(self, rng: np.random.Generator) -> Tree:
        assert self.shapes is not None  # only runs from given trees do without
        shape = self.shapes.draw(self.choices.group_size, rng)
        count = self.choices.hidden_states
        table = self.priors.start(count, rng)
        table = table[:, np.arange(count) % table.shape[1]]  # there may be fewer rows than states
        first = _STAY * np.eye(count) + (1 - _STAY) / count
        transitions = np.tile(first, (len(shape.parents), 1, 1))
        transitions[0] = 1 / count
        return Tree(shape, transitions, table)

    def e_step(self, model: Tree, rows: slice) -> Counts:
        return self.rows.counts(model, rows)

    def m_step(self, model: Tree, counts: Counts) -> Tree:
        choices = self.choices
        transitions = counts.masses + choices.transition_smoothing / choices.hidden_states
        transitions *= 1 / np.einsum("npc->np", transitions)[:, :, None]
        table = self.priors.normalized(counts.table + choices.smoothing * self.priors.marginals)
        return Tree(model.shape, transitions, table)
