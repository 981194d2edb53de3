"""An average of hidden Chow-Liu trees (Liu and Van den Broeck, 2021)."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base import limits
from mlrpoly.errors import LimitError
from mlrpoly.learning.em import run_restarts, seeds
from mlrpoly.learning.family import Fit, Learner
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.settings import HiddenTrees
from mlrpoly.learning.trees.expectation import Rows
from mlrpoly.learning.trees.model import as_term
from mlrpoly.learning.trees.steps import Choices, TreeSteps
from mlrpoly.learning.trees.structure import Shapes
from mlrpoly.learning.trees.tuning import Tuner
from mlrpoly.learning.tuning import HeldOut, Trial

_PASSES = 4


class TreeLearner(Learner[HiddenTrees]):
    name = "hidden Chow-Liu trees, stepwise EM"

    @cached_property
    def shapes(self) -> Shapes:
        if (count := len(self.sample.sizes)) > limits.TREE_COLUMNS:
            raise LimitError(
                f"Hidden trees compare every pair of columns, and take at most "
                f"{limits.TREE_COLUMNS:,}, but the table has {count:,}. Use mp.Factored()."
            )
        return Shapes(self.sample)

    def tuner(self, held_out: HeldOut) -> Tuner:
        return Tuner(self.sample, self.shapes, held_out, self.given, self.rng, self.progress)

    def fit(self, trial: Trial | None) -> Fit:
        choices: Choices = trial.choices if trial else self.tuner(HeldOut.none()).untuned()
        rows = Rows(self.sample.shuffled(self.rng))
        steps = TreeSteps(rows, Priors(self.sample), self.shapes, choices)
        self.progress.stage("fitting", choices.trees + _PASSES * self.whole.is_larger)
        tasks = [(steps, seed) for seed in seeds(self.rng, choices.trees)]
        runs = run_restarts(tasks, steps.schedule(), self.progress, bar_steps=1)
        trees = [run.model for run in runs]
        for _ in range(_PASSES * self.whole.is_larger):
            trees = list(map(steps.m_step, trees, self.whole.passes(Rows, trees)))
            self.progress.step()
        members = [(1 / len(trees), Rows, tree) for tree in trees]
        scope = self.sample.scope
        terms = Nested.collect(scope, (as_term(scope, weight, t) for weight, _, t in members))
        return Fit(terms, members, asdict(choices), runs[0].objectives, converged=True)
