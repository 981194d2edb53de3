"""Fitting a model again on other rows: its variables and settings, and EM from its weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.mixture import log_mixture
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable, with_declared_order
from mlrpoly.arrays import Floats
from mlrpoly.errors import ArgumentError, VariableError, brief, listing
from mlrpoly.inference.expanded.scorer import MonomialMixture
from mlrpoly.learning.auto import as_nested
from mlrpoly.learning.em import Schedule, run_em, run_restarts, seeds
from mlrpoly.learning.mixtures import classes, expectation, tuning
from mlrpoly.learning.mixtures.model import Components, as_products
from mlrpoly.learning.mixtures.steps import MixtureSteps
from mlrpoly.learning.monomials.design import Design, as_terms
from mlrpoly.learning.monomials.masses import fit_masses, has_converged
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.progress import Progress
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import Approx, Exact
from mlrpoly.learning.trees import expectation as tree_expectation
from mlrpoly.learning.trees.model import of_term
from mlrpoly.learning.trees.steps import Choices, TreeSteps
from mlrpoly.learning.whole import InMemory, Layout
from mlrpoly.objects.distribution import Distribution
from mlrpoly.report import Report

Refit: TypeAlias = tuple[Callable[[], Form], Report]
"""The terms are made on demand, since as a polynomial they take far more room than as arrays."""

# Checked with benchmarks/surveys.py. Many more steps would merge the runs of an average.
_MIXTURE = Schedule(least_steps=8, most_steps=20, tolerance=1e-3)
_FRESH = 1e-3  # the first probability of a state that the model did not have
_AT_OPTIMUM = 1e-5  # a gap that only a solver reaches


class WarmStart(ABC):
    def __init__(self, terms: Any, report: Report, scope: Scope) -> None:
        """`scope` is that of the terms, perhaps with more states."""
        self.scope, self._report, old = scope, report, terms.scope
        self._literals = [scope.literal(p, state) for p, v in enumerate(old) for state in v.states]
        self._read(terms)

    @abstractmethod
    def _read(self, terms: Any) -> None: ...

    @abstractmethod
    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit: ...

    def _widened(self, table: Floats) -> Floats:
        """On the new scope. The E-step needs no exact totals."""
        wide = np.full((self.scope.offsets[-1], table.shape[1]), _FRESH)
        wide[self._literals] = np.maximum(table, 1e-12)
        return wide

    def _setting(self, family: str, name: str, default: Any = None) -> Any:
        choices = self._report.choices
        return choices.get(f"{family}_{name}", choices.get(name, default))

    def _reported(self, sample: Sample, n_terms: int, score: float) -> Report:
        return replace(
            self._report,
            n_rows=sample.total,
            n_terms=n_terms,
            log_likelihood=score,
            choices={k: v for k, v in self._report.choices.items() if not k.endswith("_score")},
            curves={},
            notes=("The settings are those of the model that it started from.",),
        )

    def _mixture(
        self, sample: Sample, start: Components, rng: np.random.Generator, progress: Progress
    ) -> Components:
        """The runs of an average share each row, so each term gets its share of the smoothing."""
        setting, priors, size = (
            partial(self._setting, "factored"),
            Priors(sample),
            len(start.masses),
        )
        share, temperature = 1 / setting("restarts", 1), setting("temperature", 1.0)
        steps = MixtureSteps(expectation.Rows(sample), priors, size, temperature, share)
        start = start._replace(temperature=temperature)
        counts = run_em(steps, start, _MIXTURE, rng, progress.tick).counts
        smoothing = share * setting("smoothing", sample.unit)
        choices = tuning.Choices(size, 1, temperature, smoothing, setting("blend", 1.0))
        return choices.components(priors, counts, priors.similar(counts.table / share))


class _Monomials(WarmStart):
    def _read(self, terms: Any) -> None:
        scorer = MonomialMixture(terms)
        keys = [tuple(sorted(self._literals[k] for k in key)) for key in scorer.monomials]
        masses = {(): 0.0} | dict(zip(keys, np.exp(scorer.log_masses).tolist(), strict=True))
        masses[()] += _FRESH
        self._keys, self._masses = list(masses), np.array(list(masses.values()))

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        progress.tick()
        design, method = Design(sample, self._keys), self._method()
        if isinstance(method, Approx):
            fit = fit_masses(design, method, 0)
        else:
            steps = max(self._setting("", "iterations", 0), _MIXTURE.most_steps)
            fit = fit_masses(design, method, steps, self._masses.copy())
        report = self._reported(sample, int(np.count_nonzero(fit.masses)), fit.log_likelihood)
        report = replace(report, gap=fit.gap, converged=has_converged(fit, method))
        return partial(as_terms, self.scope, self._keys, fit.masses), report

    def _method(self) -> Approx | Exact:
        if self._report.learner.endswith("Approx-MLR"):
            return Approx()
        return Exact(early_stopping=(self._report.gap or 0) > _AT_OPTIMUM)


class _Factored(WarmStart):
    def _read(self, terms: Any) -> None:
        log_masses, log_table = log_mixture(as_factored(terms))
        self._start = Components(np.exp(log_masses), self._widened(np.exp(log_table)))

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        if self._report.learner == classes.NAME:
            found, report = classes.polished(expectation.Rows(sample), self._start, rng, progress)
        else:
            found = self._mixture(sample, self._start, rng, progress)
            score = InMemory(sample).mean_log([(1.0, expectation.Rows, found)])
            report = self._reported(sample, len(found.masses), score)
        return partial(as_products, self.scope, found), report


class _Trees(WarmStart):
    """Perhaps after one term that holds a factored family. The terms keep their weights."""

    def _read(self, terms: Any) -> None:
        weights = np.array([float(value) for value, _ in terms.terms])
        self._weights: list[float] = (weights / weights.sum()).tolist()
        trees = (of_term(terms.scope, network) for _, network in terms.terms)
        self._trees = [tree._replace(table=self._widened(tree.table)) for tree in trees]
        self._classes = [self._trees.pop(0)] if self._setting("factored", "weight") else []

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        choices = Choices(*(self._setting("trees", field.name) for field in fields(Choices)))
        rows = tree_expectation.Rows(sample.shuffled(rng))
        steps = TreeSteps(rows, Priors(sample), None, choices)
        tasks = [(steps, seed) for seed in seeds(rng, len(self._trees))]
        schedule = steps.schedule()._replace(epochs=choices.epochs // 2)
        starts = (Components(tree.transitions[0, 0], tree.table) for tree in self._classes)
        models: list[tuple[Layout, Any]] = [
            (expectation.Rows, self._mixture(sample, start, rng, progress)) for start in starts
        ]
        for run in run_restarts(tasks, schedule, progress, starts=self._trees):
            models.append((tree_expectation.Rows, run.model))
        members = [(weight, *model) for weight, model in zip(self._weights, models, strict=True)]
        report = self._reported(sample, len(members), InMemory(sample).mean_log(members))
        return partial(as_nested, self.scope, members), report


def warm_start(start: object, states: Any = None) -> WarmStart:
    """By what its report says it is; without one, as factored terms. `states` is `learn`'s."""
    if not isinstance(start, Distribution):
        raise ArgumentError(f"The start must be a Distribution, not {brief(start)}.")
    if start._terms.is_symbolic() or start._terms.has_negative():
        raise ArgumentError("The start must have no symbols and no minus signs. Use a learned one.")
    report = start.report or Report(
        learner="factored terms, EM", n_rows=0, n_terms=0, log_likelihood=0
    )
    has_trees = any(name.endswith("hidden_states") for name in report.choices)
    kind = _Trees if has_trees else _Factored if report.gap is None else _Monomials
    return kind(start._terms, report, Scope(_extended(start._terms.scope, states)))


def _extended(scope: Scope, states: Any) -> list[Variable]:
    if not isinstance(states, Mapping | None):
        raise ArgumentError(f"states must be a dict by column, not {brief(states)}.")
    variables = list(scope)
    for name, given in (states or {}).items():
        old = variables[position := scope.position(name)]
        new = Variable(name, getattr(given, "states", given), dtype=old.dtype)
        if lost := [state for state in old.states if state not in new._codes]:
            raise VariableError(f"The start has {listing(lost)} for {name!r}. List them in states.")
        variables[position] = old if new.states == old.states else with_declared_order(new)
    return variables
