"""Fitting a model again on other rows: its variables and settings, and EM from its weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.coefficients import log_abs
from mlrpoly.algebra.flat.mixture import log_mixture
from mlrpoly.algebra.form import Form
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
from mlrpoly.learning.monomials.masses import fit_masses, floored, has_converged
from mlrpoly.learning.priors import Priors
from mlrpoly.learning.progress import Progress
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.settings import Approx, Exact
from mlrpoly.learning.trees import expectation as tree_expectation
from mlrpoly.learning.trees.model import Tree, of_term
from mlrpoly.learning.trees.steps import Choices, TreeSteps
from mlrpoly.learning.whole import InMemory, Member
from mlrpoly.objects.distribution import Distribution
from mlrpoly.report import Report

Refit: TypeAlias = tuple[Callable[[], Form], Report]
"""The terms are made on demand, since as a polynomial they take far more room than as arrays."""

# Checked with benchmarks/surveys.py. Many more steps would merge the runs of an average.
_MIXTURE = Schedule(least_steps=8, most_steps=20, tolerance=1e-3)
_FRESH = 1e-3  # the first probability of a state that the model did not have
_AT_OPTIMUM = 1e-5  # a gap that only a solver reaches
_DEFAULTS = {"restarts": 1, "temperature": 1.0, "blend": 1.0, "iterations": 0}


class WarmStart:
    def __init__(self, start: object, states: Any = None) -> None:
        """`states` is `learn`'s, and may add states to the model's variables."""
        if not isinstance(start, Distribution):
            raise ArgumentError(f"The start must be a Distribution, not {brief(start)}.")
        terms, report = start._terms, start.report
        self._refit = {"expanded": self._monomials, "factored": self._classes}.get(terms.form)
        if terms.is_symbolic() or terms.has_negative() or not (self._refit or report):
            raise ArgumentError(
                "The start must come from mp.learn, or be a flat distribution with no symbols and "
                "no minus signs. Start from the model as it was learned, and change the result."
            )
        self.scope = Scope(_extended(terms.scope, states))
        self._old, self._terms = terms.scope, terms
        self._literals = [
            self.scope.literal(*self._labelled(k)) for k in range(self._old.offsets[-1])
        ]
        self._report = report or Report(
            learner=f"{terms.form} terms, EM", n_rows=0, n_terms=0, log_likelihood=0
        )
        self._members = self._read()

    def _labelled(self, literal: int) -> tuple[int, Any]:
        position, code = self._old.locate(literal)
        return position, self._old.variables[position].states[code]

    def _widened(self, table: Floats) -> Floats:
        """On the new scope. The E-step needs no exact totals."""
        wide = np.full((self.scope.offsets[-1], table.shape[1]), _FRESH)
        wide[self._literals] = np.maximum(table, 1e-12)
        return wide

    def _read(self) -> list[tuple[float, Any]]:
        """The weight and the parameters of each part."""
        terms: Any = self._terms
        if self._refit == self._monomials:
            scorer = MonomialMixture(terms)
            keys = [tuple(sorted(self._literals[k] for k in key)) for key in scorer.monomials]
            masses = {(): 0.0} | dict(zip(keys, np.exp(scorer.log_masses).tolist(), strict=True))
            return [(mass, key) for key, mass in masses.items()]
        if self._refit:
            log_masses, log_table = log_mixture(terms)
            return [(1.0, Components(np.exp(log_masses), self._widened(np.exp(log_table))))]
        members: list[tuple[float, Any]] = []
        for value, network in terms.terms:
            tree = of_term(self._old, network)
            weight, table = float(np.exp(log_abs(value))), self._widened(tree.table)
            if not members and self._report.choices.get("factored_weight"):
                members.append((weight, Components(tree.transitions[0, 0], table)))
            else:
                square = np.broadcast_to(
                    tree.transitions, (len(tree.transitions), table.shape[1], table.shape[1])
                )
                members.append((weight, Tree(tree.shape, square, table)))
        return members

    def _setting(self, family: str, name: str, default: Any = None) -> Any:
        choices = self._report.choices
        return choices.get(f"{family}_{name}", choices.get(name, _DEFAULTS.get(name, default)))

    def refit(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        return (self._refit or self._nested)(sample, rng, progress)

    def _reported(self, sample: Sample, n_terms: int, score: float, **more: Any) -> Report:
        facts: dict[str, Any] = {
            "n_rows": sample.total,
            "n_terms": n_terms,
            "log_likelihood": score,
        }
        kept = {k: v for k, v in self._report.choices.items() if not k.endswith("_score")}
        note = "The settings are those of the model that it started from."
        return replace(self._report, **facts | more, choices=kept, curves={}, notes=(note,))

    def _monomials(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        masses, keys = np.array([mass for mass, _ in self._members]), [k for _, k in self._members]
        report = self._report
        method = Exact(early_stopping=report.gap is None or report.gap > _AT_OPTIMUM)
        chosen = Approx() if report.learner.endswith("Approx-MLR") else method
        start = (
            floored(masses + (np.arange(len(masses)) == 0) * _FRESH) if chosen is method else None
        )
        steps = max(self._setting("", "iterations"), _MIXTURE.most_steps) if chosen is method else 0
        fit = fit_masses(Design(sample, keys), chosen, steps, start)
        more = {"gap": fit.gap, "converged": has_converged(fit, chosen)}
        report = self._reported(
            sample, int(np.count_nonzero(fit.masses)), fit.log_likelihood, **more
        )
        return partial(as_terms, self.scope, keys, fit.masses), report

    def _mixture(
        self, sample: Sample, start: Components, rng: np.random.Generator, progress: Progress
    ) -> Components:
        """The runs of an average share each row, so each term gets its share of the smoothing."""
        setting, priors = partial(self._setting, "factored"), Priors(sample)
        share, temperature = 1 / setting("restarts"), setting("temperature")
        steps = MixtureSteps(
            expectation.Rows(sample), priors, len(start.masses), temperature, share
        )
        start = start._replace(temperature=temperature)
        counts = run_em(steps, start, _MIXTURE, rng, progress.tick).counts
        smoothing = share * setting("smoothing", sample.unit)
        choices = tuning.Choices(len(start.masses), 1, temperature, smoothing, setting("blend"))
        return choices.components(priors, counts, priors.similar(counts.table / share))

    def _classes(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        [(_, start)] = self._members
        if self._report.learner == classes.NAME:
            found, report = classes.polished(expectation.Rows(sample), start, rng, progress)
        else:
            found = self._mixture(sample, start, rng, progress)
            score = InMemory(sample).mean_log([(1.0, expectation.Rows, found)])
            report = self._reported(sample, len(found.masses), score)
        return partial(as_products, self.scope, found), report

    def _nested(self, sample: Sample, rng: np.random.Generator, progress: Progress) -> Refit:
        choices = Choices(*(self._setting("trees", field.name) for field in fields(Choices)))
        steps = TreeSteps(
            tree_expectation.Rows(sample.shuffled(rng)), Priors(sample), None, choices
        )
        schedule = steps.schedule()._replace(epochs=choices.epochs // 2)
        starts = [model for _, model in self._members if isinstance(model, Tree)]
        tasks = [(steps, seed) for seed in seeds(rng, len(starts))]
        runs = iter(run_restarts(tasks, schedule, progress, starts=starts))
        members: list[Member] = [
            (weight, tree_expectation.Rows, next(runs).model)
            if isinstance(model, Tree)
            else (weight, expectation.Rows, self._mixture(sample, model, rng, progress))
            for weight, model in self._members
        ]
        total = sum(weight for weight, *_ in members)
        members = [(weight / total, layout, model) for weight, layout, model in members]
        report = self._reported(sample, len(members), InMemory(sample).mean_log(members))
        return partial(as_nested, self.scope, members), report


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
