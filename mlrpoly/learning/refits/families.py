"""Warm starts: for each family of models, EM on new rows from the weights that a model has.

A `WarmStart` holds a model as its family's arrays, with every setting known. `start.py` makes one
from a distribution. An average of runs is refitted run by run: EM on all its terms at once would
let each term take a few rows for itself, and so memorise the table.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomial
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.learning.graphs.learner import learn_graph
from mlrpoly.learning.members import member_terms
from mlrpoly.learning.mixtures import classes
from mlrpoly.learning.mixtures.expectation import MixtureRows
from mlrpoly.learning.mixtures.model import Components, as_products, as_runs, average, pooled
from mlrpoly.learning.mixtures.steps import MixtureSteps
from mlrpoly.learning.mixtures.tuning import MixtureChoices
from mlrpoly.learning.monomials.design import Design, as_terms
from mlrpoly.learning.monomials.masses import check_gap, fit_masses, has_converged
from mlrpoly.learning.predictors.learner import retrained
from mlrpoly.learning.settings import Approx, Exact
from mlrpoly.learning.shared.em import EMSchedule, run_restarts, seeds
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.whole import InMemory, Layout
from mlrpoly.learning.trees.expectation import TreeRows
from mlrpoly.learning.trees.model import Tree
from mlrpoly.learning.trees.steps import TreeChoices, TreeSteps
from mlrpoly.learning.two_way.fitting import agreeing
from mlrpoly.recipe import Recipe, Runs
from mlrpoly.report import Report

# These constants were checked with benchmarks/surveys.py.

_MIXTURE = EMSchedule(least_steps=3, most_steps=20, tolerance=1e-3)
_LEAST_MONOMIAL_STEPS = 20
# In the bootstrap, the runs' weights are from a Dirichlet distribution with this total. A small
# part stays even, so that no run is lost to a later refit.
_CONCENTRATION = 1.0
_EVEN_PART = 0.05


class Refit(NamedTuple):
    """A fitted model. Its terms are made on demand, since they take far more room than arrays."""

    make_terms: Callable[[], Form]
    report: Report
    recipe: Recipe = Recipe()


@dataclass
class WarmStart(ABC):
    """A model that is ready to be refitted, on any number of samples and from any thread."""

    report: Report
    families: dict[str, dict[str, Any]]

    @abstractmethod
    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        """Fit the sample from this model's parameters, with its settings. Nothing is tuned.

        The sample's scope must be that of the arrays. The bootstrap calls this from several
        threads, so it must not change `self`, and must take all its randomness from `rng`. The
        result's recipe holds the settings and the runs. The caller adds the calibration and the
        kind of weights.
        """

    def draw(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        """Fit one replicate of the bootstrap, under the contract of `refit`, which is the default.

        A family that smooths should vary more here, since its refits all share the smoothing's
        bias.
        """
        return self.refit(sample, rng, progress)

    def _reported(self, sample: Sample, n_terms: int, score: float) -> Report:
        """Return the start's report with the new figures, and without those of its tuning."""
        return replace(
            self.report,
            n_rows=sample.total,
            n_terms=n_terms,
            log_likelihood=score,
            choices={k: v for k, v in self.report.choices.items() if not k.endswith("_score")},
            curves={},
            notes=("The settings are those of the model that it started from.",),
        )


class Average(NamedTuple):
    """Factored terms, with the runs whose average they are."""

    components: Components
    runs: Runs
    choices: MixtureChoices

    def refitted(
        self, sample: Sample, shares: Floats, rng: np.random.Generator, progress: Progress
    ) -> Average:
        """Continue each run, and average them by these shares. Every term keeps its old place."""
        choices = self.choices
        priors = Priors(sample)
        places = [np.array([term for term, _ in run]) for run in self.runs]
        starts = [
            Components(
                np.array([mass for _, mass in run]),
                self.components.table[:, own],
                choices.temperature,
            )
            for run, own in zip(self.runs, places, strict=True)
        ]
        rows = MixtureRows(sample)
        # Dropping an empty class would change the ids of the others.
        steps = MixtureSteps(rows, priors, max(map(len, places)), choices.temperature, least_rows=0)
        tasks = [(steps, seed) for seed in seeds(rng, len(starts))]
        members = [
            choices.components(priors, run.counts, priors.similar(run.counts.table))
            for run in run_restarts(tasks, _MIXTURE, progress, starts=starts)
        ]
        together = np.concatenate(places)
        weighted = [m._replace(masses=m.masses * s) for m, s in zip(members, shares, strict=True)]
        return Average(pooled(average(weighted), together), as_runs(members, together), choices)


@dataclass
class ClassesStart(WarmStart):
    """One latent class model, which is run to convergence. Its classes keep their ids."""

    start: Components

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        rows = MixtureRows(sample)
        found, report = classes.polished(rows, self.start, rng, progress, keep_empty=True)
        recipe = Recipe(self.families, keeps_ids=True)
        return Refit(partial(as_products, sample.scope, found), report, recipe)


@dataclass
class MembersStart(WarmStart):
    """An average of latent class models, hidden trees, or the first followed by the second.

    Each run and each tree is continued on its own, and the members keep their `weights`.
    """

    weights: list[float]
    factored: Average | None
    trees: list[Tree]
    fits_two_way: bool

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        """Continue the runs and the trees, and fit the two-way tables if the start did."""
        return self._fitted(sample, rng, progress, is_draw=False)

    def draw(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        """Refit with random weights on the runs and the trees, and with no table shrunk.

        An average of runs is steadier than the truth is known: where the rows leave a question
        open, single runs disagree. Random weights put that disagreement into the intervals.
        """
        return self._fitted(sample, rng, progress, is_draw=True)

    def _fitted(
        self, sample: Sample, rng: np.random.Generator, progress: Progress, *, is_draw: bool
    ) -> Refit:
        def shares(count: int) -> Floats:
            if not is_draw:
                return np.ones(count)
            drawn = rng.dirichlet([_CONCENTRATION / count] * count)
            return np.asarray(count * (1 - _EVEN_PART) * drawn + _EVEN_PART)

        models: list[tuple[Layout, Any]] = []
        weights = np.array(self.weights)
        runs: Runs = ()
        if self.factored:
            of_runs = shares(len(self.factored.runs))
            components, runs, _ = self.factored.refitted(sample, of_runs, rng, progress)
            models.append((MixtureRows, components))
        if self.trees:
            models += [(TreeRows, tree) for tree in self._refitted_trees(sample, rng, progress)]
            weights[-len(self.trees) :] *= shares(len(self.trees))
        weights /= weights.sum()
        members = [(w, *model) for w, model in zip(weights.tolist(), models, strict=True)]
        whole = InMemory(sample)
        if self.fits_two_way:
            members = agreeing(members, sample, whole, progress, shrinks=not is_draw)
        n_terms = len(members) if self.trees else len(components.masses)
        report = self._reported(sample, n_terms, whole.mean_log(members))
        recipe = Recipe(
            self.families, runs, keeps_ids=not self.trees, fits_two_way=self.fits_two_way
        )
        return Refit(partial(member_terms, sample.scope, members), report, recipe)

    def _refitted_trees(
        self, sample: Sample, rng: np.random.Generator, progress: Progress
    ) -> list[Tree]:
        """Continue each tree in its own shape, for half the epochs of the first fit."""
        choices = TreeChoices(**self.families["trees"])
        steps = TreeSteps(TreeRows(sample.shuffled(rng)), Priors(sample), None, choices)
        tasks = [(steps, seed) for seed in seeds(rng, len(self.trees))]
        schedule = steps.schedule()._replace(epochs=max(1, choices.epochs // 2))
        return [run.model for run in run_restarts(tasks, schedule, progress, starts=self.trees)]


@dataclass
class TargetStart(WarmStart):
    """A model that was trained for a target. Its early stop is part of it, so it starts afresh."""

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        found = retrained(sample, self.families["target"], rng, progress)
        score = InMemory(sample).mean_log([(1.0, MixtureRows, found)])
        report = self._reported(sample, len(found.masses), score)
        return Refit(partial(as_products, sample.scope, found), report, Recipe(self.families))


@dataclass
class MonomialsStart(WarmStart):
    """A fixed list of monomials, of which only the masses are fitted again."""

    monomials: list[Monomial]
    masses: Floats

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        """Fit the masses by the start's method.

        Approx-MLR has a closed form, and needs no start.
        """
        progress.tick()
        design = Design(sample, self.monomials)
        settings = self.families["monomials"]
        method: Approx | Exact = Approx()
        if settings["exact"]:
            method = Exact(bool(settings["early_stopping"]), settings["tol"])
            steps = max(settings["iterations"], _LEAST_MONOMIAL_STEPS)
            fit = fit_masses(design, method, steps, self.masses.copy())
        else:
            fit = fit_masses(design, method, 0)
        check_gap(fit.gap, method, "Learn the start again with")
        report = self._reported(sample, int(np.count_nonzero(fit.masses)), fit.log_likelihood)
        report = replace(report, gap=fit.gap, converged=has_converged(fit, method))
        make_terms = partial(as_terms, sample.scope, self.monomials, fit.masses)
        return Refit(make_terms, report, Recipe(self.families))


@dataclass
class GraphStart(WarmStart):
    """The tables of a Bayesian network, which keeps its graph."""

    tables: list[Table]

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        settings = self.families["graph"]
        smoothing = None if not settings or settings["is_chosen"] else settings["smoothing"]
        axes, start = zip(*self.tables, strict=True)
        terms, report, recipe = learn_graph(sample, axes, smoothing, start, rng, progress)
        return Refit(lambda: terms, report, recipe)
