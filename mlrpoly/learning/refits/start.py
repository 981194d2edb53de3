"""From a distribution to its refits: the variables, weights and margins that a refit inherits.

A model's recipe names its family, its settings and its runs. What a model lacks of those is learned
once from the table, so every refit after that works in the same way.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mlrpoly.algebra.flat.mixture import log_mixture
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.networks.directed import Directed
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, with_declared_order
from mlrpoly.base.arrays import Floats
from mlrpoly.base.progress import Progress
from mlrpoly.errors import ArgumentError, VariableError, brief, listing
from mlrpoly.inference.classes import by_size
from mlrpoly.inference.expanded.scorer import MonomialMixture
from mlrpoly.learning.mixtures.learner import MixtureLearner
from mlrpoly.learning.mixtures.model import Components, as_runs
from mlrpoly.learning.mixtures.tuning import MixtureChoices
from mlrpoly.learning.monomials.learner import given_family, learn_monomials
from mlrpoly.learning.monomials.masses import monomial_settings
from mlrpoly.learning.refits import unrecorded
from mlrpoly.learning.refits.families import (
    Average,
    ClassesStart,
    GraphStart,
    MembersStart,
    MonomialsStart,
    Refit,
    TargetStart,
    WarmStart,
)
from mlrpoly.learning.settings import Exact, Factored, HiddenTrees
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.training import Training, with_columns
from mlrpoly.learning.shared.tuning import HeldOut
from mlrpoly.learning.shared.whole import tuning_rows
from mlrpoly.learning.trees.learner import TreeLearner
from mlrpoly.learning.trees.model import of_term
from mlrpoly.objects.distribution import Distribution
from mlrpoly.recipe import Margins, Recipe, Runs
from mlrpoly.report import Report
from mlrpoly.tables.weights import Rows

# A state that the model did not have starts with this probability.
_FRESH = 1e-3
# Factored terms with no record are one mixture if they are this few, or have this many rows for
# each weight. More terms than that may be an average of runs, and would overfit as one mixture.
_FEW_TERMS = 8
_ROWS_PER_WEIGHT = 5


class Start:
    """A distribution that is to be refitted.

    Attributes:
        scope: its variables, with any states that `states` adds. That argument is `learn`'s.
    """

    def __init__(self, model: object, states: Any = None) -> None:
        """Check that the model can be refitted, and find its literals in the extended scope."""
        if not isinstance(model, Distribution):
            raise ArgumentError(f"The start must be a Distribution, not {brief(model)}.")
        self._model = model
        self._recipe = model._refit_recipe or Recipe()
        self._terms: Any = model._fitted_terms
        if self._terms.is_symbolic() or self._terms.has_negative():
            raise ArgumentError(
                "The start must have no symbols and no minus signs. Use a learned one."
            )
        self._families = self._recipe.families or unrecorded.families_of(self._terms, model.report)
        if "graph" in self._families and not isinstance(self._terms, Directed):
            raise ArgumentError("This model has lost its graph. Start from the BayesNet itself.")
        old = self._terms.scope
        self.scope = Scope(_extended(old, states))
        self._literals = [self.scope.literal(p, s) for p, v in enumerate(old) for s in v.states]
        self._calibrations = tuple(map(self._on_scope, self._recipe.calibrations))

    def read(self, rows: Rows, weight_kind: str | None, *, same_rows: bool = False) -> Training:
        """Code the rows for a refit, whose weights are by default of the model's kind.

        With `same_rows`, they are known to be the rows that the model was learned from.
        """
        frame = with_columns(
            rows.frame, self.scope, rows.design, may_lack="graph" in self._families
        )
        counts = rows.weights
        kind = self._recipe.weight_kind
        report = self._model.report
        if kind is None and report and same_rows:
            kind = unrecorded.weight_kind_of(report, counts, given=rows.are_weighted)
        is_weighted = kind in ("counts", "sampling")
        if is_weighted and not rows.are_weighted:
            raise ArgumentError(
                "The model was learned from weighted rows, and these have no weights. Give "
                "weights=, as you did to learn it. If these rows all count alike, give each a 1."
            )
        kind = kind if is_weighted and weight_kind is None else weight_kind
        advice = " Give the rows that the model was learned from." if same_rows else None
        return Training.of(rows._replace(frame=frame), kind, known=self.scope, advice=advice)

    def inherited(self, refit: Refit, training: Training) -> Refit:
        """Return the refit with the model's margins and the kind of the rows' weights."""
        recipe = replace(
            refit.recipe, weight_kind=training.weight_kind, calibrations=self._calibrations
        )
        return refit._replace(recipe=recipe)

    def warm(self, sample: Sample, rng: np.random.Generator, bar: Progress) -> WarmStart:
        """Return the model as its family's arrays, ready to be refitted any number of times.

        Settings and runs that the model has no record of are learned from `sample` now.
        """
        families = dict(self._families)
        name = " and ".join(families)
        report = self._model.report or Report(
            learner=f"{name} terms, EM", n_rows=0, n_terms=0, log_likelihood=0
        )
        if "graph" in families:
            return GraphStart(
                report, families, list(map(self._widened_table, self._terms.families))
            )
        if "target" in families:
            return TargetStart(report, families)
        if "monomials" in families:
            return self._monomials(report, sample, rng, bar)
        if "trees" in families:
            return self._trees(report, sample, rng, bar)
        log_masses, log_table = log_mixture(as_factored(self._terms))
        order = np.arange(len(log_masses))
        if len(self._model._terms) == len(order):  # Calibration may have changed the classes' ids.
            order = by_size(self._model._queries.engine("numpy"))
        start = Components(np.exp(log_masses[order]), self._widened(np.exp(log_table[:, order])))
        if "classes" in families:
            return ClassesStart(report, families, start)
        average = self._average(start, np.argsort(order).tolist(), sample, rng, bar)
        families = {"factored": asdict(average.choices)}
        return MembersStart(report, families, [1.0], average, [], self._recipe.fits_two_way)

    def _widened(self, table: Floats) -> Floats:
        """Return a (literals, terms) table with a row for each literal of the new scope.

        It is not normalised again, since an E-step needs no exact totals.
        """
        wide = np.full((self.scope.offsets[-1], table.shape[1]), _FRESH)
        wide[self._literals] = np.maximum(table, 1e-12)
        return wide

    def _widened_table(self, table: Table) -> Table:
        """Return a network's table in floats, with a cell for each state of the new scope."""
        old, new = self._terms.scope.variables, self.scope.variables
        wide = np.full([len(new[axis].states) for axis in table.axes], _FRESH)
        places = ([new[axis]._codes[state] for state in old[axis].states] for axis in table.axes)
        wide[np.ix_(*places)] = table.values
        return Table(table.axes, wide)

    def _on_scope(self, margins: Margins) -> Margins:
        """Return the margins with their shares in the order of the new scope's states."""
        moved = []
        for position, shares in margins:
            old = self._terms.scope.variables[position]
            new = self.scope.variables[position]
            if len(new.states) > len(old.states):
                raise VariableError(
                    f"The start is calibrated on {new.name!r}, with no share for its new states. "
                    "Start from the model before calibrate, and calibrate the result."
                )
            moved.append((position, tuple(shares[old._codes[state]] for state in new.states)))
        return tuple(moved)

    def _average(
        self,
        start: Components,
        places: list[int],
        sample: Sample,
        rng: np.random.Generator,
        bar: Progress,
    ) -> Average:
        """Return factored terms with their runs. The model's term t is `places[t]` of `start`.

        Runs cannot be told apart once they are averaged. So where they were not recorded, new runs
        are made, with the model's settings if those are known.
        """
        count = len(places)
        settings = self._families["factored"]
        choices = MixtureChoices(**settings) if settings else None
        runs: Runs = self._recipe.runs
        if choices and {term for run in runs for term, _ in run} == set(range(count)):
            runs = tuple(tuple((places[term], mass) for term, mass in run) for run in runs)
            return Average(start, runs, choices)
        is_small = count <= _FEW_TERMS or start.table.size * _ROWS_PER_WEIGHT <= sample.total
        if not choices and is_small:
            choices = MixtureChoices(
                size=count, restarts=1, temperature=1.0, smoothing=sample.unit, blend=1.0
            )
        if choices and choices.restarts == 1:
            return Average(start, as_runs([start], np.arange(count)), choices)
        learner = MixtureLearner(*tuning_rows(sample, rng), Factored(max_terms=count), rng, bar)
        fit = learner.fit_with(choices) if choices else learner.fit(learner.tuned())
        [(_, _, components)] = fit.members
        return Average(components, fit.runs, MixtureChoices(**fit.choices))

    def _trees(
        self, report: Report, sample: Sample, rng: np.random.Generator, bar: Progress
    ) -> MembersStart:
        """Return the trees in their own shapes. Unknown smoothing and epochs are tuned."""
        terms = self._terms
        families = dict(self._families)
        trees = [of_term(terms.scope, network) for _, network in terms.terms]
        trees = [tree._replace(table=self._widened(tree.table)) for tree in trees]
        weights = np.array([float(value) for value, _ in terms.terms])
        factored = None
        if "factored" in families:
            first = trees.pop(0)
            start = Components(first.transitions[0, 0], first.table)
            factored = self._average(start, list(range(len(start.masses))), sample, rng, bar)
            families["factored"] = asdict(factored.choices)
        if not families["trees"]:
            states = max(tree.table.shape[1] for tree in trees)
            given = HiddenTrees(None, hidden_states=states, trees=len(trees))
            learner = TreeLearner(*tuning_rows(sample, rng), given, rng, bar)
            trial = learner.tuned()
            choices = trial.choices if trial else learner.tuner(HeldOut.none()).untuned()
            families["trees"] = asdict(choices)
        shares = (weights / weights.sum()).tolist()
        return MembersStart(report, families, shares, factored, trees, self._recipe.fits_two_way)

    def _monomials(
        self, report: Report, sample: Sample, rng: np.random.Generator, bar: Progress
    ) -> MonomialsStart:
        """Return the monomials and their masses. An unknown number of EM steps is tuned."""
        scorer = MonomialMixture(self._terms)
        settings = self._families["monomials"]
        keys = [tuple(sorted(self._literals[k] for k in key)) for key in scorer.monomials]
        masses = {(): 0.0} | dict(zip(keys, np.exp(scorer.log_masses).tolist(), strict=True))
        masses[()] += _FRESH
        # A new state needs a term of its own. The old terms reach it only where they leave its
        # variable free, so they could never give it more than an even share.
        new_literals = sorted(set(range(self.scope.offsets[-1])) - set(self._literals))
        masses |= {(literal,): _FRESH for literal in new_literals}
        if not settings:
            report = learn_monomials(sample, given_family(list(masses)), Exact(), rng, bar)[1]
            settings = monomial_settings(Exact(), report)
        families = {"monomials": settings}
        return MonomialsStart(report, families, list(masses), np.array(list(masses.values())))


def _extended(scope: Scope, states: Any) -> list[Variable]:
    """Return the scope's variables with the states that `states` lists. None may be lost."""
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
