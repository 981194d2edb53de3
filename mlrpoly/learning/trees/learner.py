"""The learner of an average of hidden Chow-Liu trees (Liu and Van den Broeck, 2021).

`TreeTuner` chooses the settings. Each tree then gets its own random shape and its own run of
stepwise EM, and becomes one nested term. All the trees have the same weight.
"""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property

from mlrpoly.base import limits
from mlrpoly.errors import LimitError
from mlrpoly.learning.settings import HiddenTrees
from mlrpoly.learning.shared.family import FamilyFit, Learner
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.tuning import HeldOut, Trial
from mlrpoly.learning.trees.expectation import TreeRows
from mlrpoly.learning.trees.steps import TreeChoices, TreeSteps
from mlrpoly.learning.trees.structure import Shapes
from mlrpoly.learning.trees.tuning import TreeTuner


class TreeLearner(Learner[HiddenTrees]):
    """The learner of `mp.HiddenTrees`."""

    name = "hidden Chow-Liu trees, stepwise EM"
    passes_over_whole = 4

    @cached_property
    def shapes(self) -> Shapes:
        if (count := len(self.sample.sizes)) > limits.TREE_COLUMNS:
            raise LimitError(
                f"Hidden trees compare every pair of columns, and take at most "
                f"{limits.TREE_COLUMNS:,}, but the table has {count:,}. Use mp.Factored()."
            )
        return Shapes(self.sample)

    def tuner(self, held_out: HeldOut) -> TreeTuner:
        return TreeTuner(self.sample, self.shapes, held_out, self.given, self.rng, self.progress)

    def fit(self, trial: Trial | None) -> FamilyFit:
        choices: TreeChoices = trial.choices if trial else self.tuner(HeldOut.none()).untuned()
        rows = TreeRows(self.sample.shuffled(self.rng))
        steps = TreeSteps(rows, Priors(self.sample), self.shapes, choices)
        runs = self.final_runs(steps, steps.schedule(), choices.trees)
        trees, _ = self.continued_on_whole(steps, TreeRows, [run.model for run in runs])
        members = [(1 / len(trees), TreeRows, tree) for tree in trees]
        return FamilyFit(members, asdict(choices), runs[0].objectives, converged=True)


class SmallTreeLearner(TreeLearner):
    """The trees of the default model, whose one setting follows from the table."""

    def tuner(self, held_out: HeldOut) -> TreeTuner:
        tuner = super().tuner(held_out)
        tuner.keep_small()
        return tuner
