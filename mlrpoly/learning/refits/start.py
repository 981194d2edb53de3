"""From a distribution to its refits: the variables, weights and margins that a refit inherits.

A refit is the fit of the model's own family, with the model's arrays as its start. The recipe names
the family, the settings and the runs. What a model lacks of those is learned once from the table.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.circuits import MonomialBlueprint, mixture_of
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.directed import Directed
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, with_declared_order
from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.base.progress import Progress
from mlrpoly.errors import ArgumentError, VariableError, brief, listing
from mlrpoly.inference.classes import by_size
from mlrpoly.learning.families.classes import fit_classes
from mlrpoly.learning.families.factored import FactoredFamily
from mlrpoly.learning.families.family import Average
from mlrpoly.learning.families.trees import TreeFamily
from mlrpoly.learning.graphs.learner import learn_graph
from mlrpoly.learning.models.mixture import as_runs
from mlrpoly.learning.models.tree import Tree, of_term, one_node
from mlrpoly.learning.models.whole import InMemory, LaidOut, tuning_rows
from mlrpoly.learning.monomials.design import Design
from mlrpoly.learning.monomials.learner import given_family, learn_monomials
from mlrpoly.learning.monomials.masses import fit_monomials
from mlrpoly.learning.pipeline.stacking import Part, final_part, fitted, tuned
from mlrpoly.learning.predictors.learner import retrained
from mlrpoly.learning.refits import unrecorded
from mlrpoly.learning.settings import Approx, Exact, Factored, HiddenTrees
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.training import Training, with_columns
from mlrpoly.networks.tables import Table
from mlrpoly.objects.distribution import Distribution
from mlrpoly.recipe import Margins, Recipe
from mlrpoly.report import Report
from mlrpoly.tables.weights import Rows

Refitter: TypeAlias = Callable[[Sample, np.random.Generator], Fit]
"""Fits a sample from one start. The bootstrap calls it from several threads."""

# Early stopping may have left monomials with no step, but a refit must move to the new rows.
_LEAST_MONOMIAL_STEPS = 20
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

    def refitter(self, sample: Sample, rng: np.random.Generator, bar: Progress) -> Refitter:
        """Return the function that refits the model. Its results keep the model's margins.

        Settings and runs that the model has no record of are learned from `sample` now.
        """
        fit_rows = self._family_fit(sample, rng, bar)

        def refit(sample: Sample, rng: np.random.Generator) -> Fit:
            make_terms, report, recipe = fit_rows(sample, rng)
            if self._families.keys().isdisjoint(("graph", "classes")):
                report = self._restated(report)
            return Fit(make_terms, report, replace(recipe, calibrations=self._calibrations))

        return refit

    def _restated(self, report: Report) -> Report:
        """Return a refit's report with the start's learner and choices, less those of tuning."""
        old = self._model.report
        choices = old.choices if old else {}
        return replace(
            report,
            learner=old.learner if old else f"{' and '.join(self._families)} terms, EM",
            choices={name: value for name, value in choices.items() if not name.endswith("_score")},
            curves={},
            truncated=bool(old and old.truncated),
            notes=("The settings are those of the model that it started from.",),
        )

    def _family_fit(self, sample: Sample, rng: np.random.Generator, bar: Progress) -> Refitter:
        families = self._families
        if "graph" in families:
            settings = families["graph"]
            smoothing = None if not settings or settings["is_chosen"] else settings["smoothing"]
            axes, tables = zip(*map(self._widened_table, self._terms.families), strict=True)
            # A chosen smoothing is recorded as its factor, where older files have 0 for 1.
            factor, order = settings.get("smoothing") or 1.0, self._terms.order
            refit = partial(learn_graph, factor=factor, order=order)
            return lambda rows, rng: refit(rows, axes, smoothing, rng, bar, tables)
        if "target" in families:
            return partial(retrained, progress=bar, settings=families["target"])
        if "monomials" in families:
            return self._monomials(sample, rng, bar)
        if "trees" in families:
            return self._averages(self._trees(sample, rng, bar), bar)
        _, log_masses, log_table = mixture_of(as_factored(self._terms))
        order = np.arange(len(log_masses))
        if len(self._model._terms) == len(order):  # Calibration may have changed the classes' ids.
            order = by_size(self._model._queries.engine("numpy"))
        table = self._widened(np.exp(log_table[:, order]))
        start = one_node(self.scope, np.exp(log_masses[order]), table)
        if "classes" in families:
            return lambda rows, rng: fit_classes(LaidOut(rows), rng, bar, start, keeps_ids=True)
        return self._averages([self._factored(start, np.argsort(order), sample, rng, bar)], bar)

    def _averages(self, parts: list[Part], bar: Progress) -> Refitter:
        def refit(sample: Sample, rng: np.random.Generator) -> Fit:
            own = [p._replace(family=replace(p.family, sample=sample, rng=rng)) for p in parts]
            return fitted(own, InMemory(sample), bar, fits_two_way=self._recipe.fits_two_way)

        return refit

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

    def _factored(
        self, start: Tree, places: Integers, sample: Sample, rng: np.random.Generator, bar: Progress
    ) -> Part:
        """Return factored terms with their runs. The model's term t is `places[t]` of `start`.

        Runs cannot be told apart once they are averaged. So where they were not recorded, new runs
        are made, with the model's settings if those are known.
        """
        count, choices, runs = len(places), self._families["factored"], self._recipe.runs
        part, whole = tuning_rows(sample, rng)
        family = FactoredFamily(part, Factored(max_terms=count), rng)
        is_small = count <= _FEW_TERMS or start.table.size * _ROWS_PER_WEIGHT <= sample.total
        if not choices and is_small:
            choices = {
                "size": count,
                "restarts": 1,
                "temperature": 1.0,
                "smoothing": sample.unit,
                "blend": 1.0,
            }
        if choices and {term for run in runs for term, _ in run} == set(range(count)):
            runs = tuple(tuple((int(places[term]), mass) for term, mass in run) for run in runs)
        elif choices and choices["restarts"] == 1:
            runs = as_runs([start], np.arange(count))
        else:
            choices = choices or final_part(tuned(family, bar), whole).choices
            return Part(family, choices, start=family.fit(choices, whole, bar))
        return Part(family, choices, start=Average([(1.0, start)], choices, runs))

    def _trees(self, sample: Sample, rng: np.random.Generator, bar: Progress) -> list[Part]:
        """Return any factored terms, and the trees in their shapes. Unknown settings are tuned."""
        terms, parts = self._terms, []
        total = sum(float(value) for value, _ in terms.terms)
        members = [(float(value) / total, of_term(terms.scope, net)) for value, net in terms.terms]
        members = [(w, tree._replace(table=self._widened(tree.table))) for w, tree in members]
        if "factored" in self._families:
            weight, first = members.pop(0)
            factored = self._factored(first, np.arange(len(first.masses)), sample, rng, bar)
            parts.append(factored._replace(weight=weight))
        states = max(tree.table.shape[1] for _, tree in members)
        part, whole = tuning_rows(sample, rng)
        family = TreeFamily(part, HiddenTrees(None, hidden_states=states, trees=len(members)), rng)
        choices = self._families["trees"] or final_part(tuned(family, bar), whole).choices
        return [
            *parts,
            Part(family, choices, sum(w for w, _ in members), Average(members, choices)),
        ]

    def _monomials(self, sample: Sample, rng: np.random.Generator, bar: Progress) -> Refitter:
        """Keep the monomials, and fit their masses. An unknown number of EM steps is tuned."""
        log_masses = MonomialBlueprint(self._terms).log_masses
        settings = self._families["monomials"]
        keys = [tuple(sorted(self._literals[k] for k in key)) for key, _ in self._terms.items()]
        masses = {(): 0.0} | dict(zip(keys, np.exp(log_masses).tolist(), strict=True))
        masses[()] += _FRESH
        # A new state needs a term of its own. The old terms reach it only where they leave its
        # variable free, so they could never give it more than an even share.
        new_literals = sorted(set(range(self.scope.offsets[-1])) - set(self._literals))
        masses |= {(literal,): _FRESH for literal in new_literals}
        monomials, start = list(masses), np.array(list(masses.values()))
        if not settings:
            fit = learn_monomials(sample, given_family(monomials), Exact(), rng, bar)
            settings = fit.recipe.families["monomials"]
        exact = Exact(bool(settings["early_stopping"]), settings["tol"])
        method = exact if settings["exact"] else Approx()
        steps = max(settings["iterations"], _LEAST_MONOMIAL_STEPS) if settings["exact"] else 0

        def refit(rows: Sample, _: np.random.Generator) -> Fit:
            bar.tick()
            design, way_out = Design(rows, monomials), "Learn the start again with"
            return fit_monomials(
                rows.scope, monomials, design, method, steps, start.copy(), way_out
            )

        return refit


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
