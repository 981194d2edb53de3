"""Fits the tables of a Bayesian network, by EM where cells or whole columns are missing.

Each table is its counts plus a pseudocount in every cell, divided by the sums of its rows. Unless
the pseudocount is given, each table takes the one under which its counts are likeliest, with its
rows drawn from a symmetric Dirichlet distribution (empirical Bayes).

The E-step finds how often each cell of each table is expected to occur. A complete row is simply
counted. The other rows go through the junction tree in blocks, each with its own evidence, and add
their posteriors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import gammaln

from mlrpoly.algebra.nested.directed import Directed, parents_first
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, blocks
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError, listing, rough
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps, run_em, run_restarts, seeds
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.networks.network import tree_within_budget
from mlrpoly.networks.plans.propagation import KEPT_CELLS, ROWS, Propagation
from mlrpoly.networks.tables import Axes, Table
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

Order: TypeAlias = Sequence[int] | None
"""An order of elimination to keep to, or None to plan one."""


class FamilyCounts:
    """The rows of a sample, ready for any number of E-steps. A family is the axes of one table."""

    def __init__(self, sample: Sample, families: Sequence[Axes], order: Order = None) -> None:
        self._sample, self._families = sample, families
        self._is_complete = is_complete = sample.codes.min(axis=1) > MISSING
        self._codes, self._weights = sample.codes[~is_complete], sample.weights[~is_complete]
        self.has_gaps = not is_complete.all()
        if self.has_gaps:
            sizes = dict(enumerate(sample.scope.sizes))
            self._tree = tree_within_budget(families, sizes, sample.scope, order=order)

    @cached_property
    def _complete(self) -> list[Floats]:
        sample, rows = self._sample, self._is_complete
        return self._counted(sample.codes[rows], sample.weights[rows])

    def _counted(self, codes: Codes, weights: Floats) -> list[Floats]:
        """Return for each family the weight of each cell, among the rows that show all of it."""
        found: list[Floats] = []
        columns = np.ascontiguousarray(codes.T)
        for family in self._families:
            shape, cells = self._sample.sizes[list(family)], columns[list(family)]
            places = np.ravel_multi_index(tuple(cells), shape, mode="clip")
            counts = np.bincount(places, weights * (cells.min(axis=0) > MISSING), shape.prod())
            found.append(counts.reshape(shape).astype(float))
        return found

    def observed(self) -> list[Floats]:
        """Return the counts of the rows that show a whole family, from which EM can start."""
        return self._counted(self._sample.codes, self._sample.weights)

    def expected(self, tables: Sequence[Floats]) -> tuple[list[Floats], float]:
        """Return the expected counts under these tables, and the rows' mean log-likelihood."""
        counts = [own.copy() for own in self._complete]
        pairs = zip(self._complete, tables, strict=True)
        score = math.fsum(own[own > 0] @ np.log(table[own > 0]) for own, table in pairs)
        if self.has_gaps:
            factors = list(map(Table, self._families, tables))
            for rows in blocks(len(self._codes), self._tree.size, KEPT_CELLS):
                passes = Propagation(self._tree, [*factors, *self._evidence(self._codes[rows])])
                weights = self._weights[rows]
                score += float((weights * passes.log_totals).sum())
                for own, posterior in zip(counts, passes.marginals(self._families), strict=True):
                    own += np.broadcast_to(posterior, (*own.shape, len(weights))) @ weights
        return counts, score / self._sample.total

    def log_likelihoods(self, tables: Sequence[Floats]) -> Floats:
        """Return the log-likelihood of each row, under tables that have no zero."""
        columns, pairs = self._sample.codes.T, list(map(Table, self._families, tables))
        logs = np.asarray(sum(np.log(cells[tuple(columns[list(axes)])]) for axes, cells in pairs))
        gapped = np.flatnonzero(~self._is_complete)
        for rows in blocks(len(gapped), self._tree.size, KEPT_CELLS) if self.has_gaps else ():
            factors = [*pairs, *self._evidence(self._codes[rows])]
            logs[gapped[rows]] = Propagation(self._tree, factors, keep=False).log_totals
        return logs

    def _evidence(self, codes: Codes) -> list[Table]:
        """Return for each variable a table of the states that each row allows."""
        return [
            Table((position, ROWS), ((cells == np.arange(size)[:, None]) | (cells < 0)) * 1.0)
            for position, (size, cells) in enumerate(zip(self._sample.sizes, codes.T, strict=True))
        ]


_PSEUDOCOUNTS = 2.0 ** np.arange(-4, 5)
_SCHEDULE = EMSchedule(most_steps=500, tolerance=1e-5)
# A hidden variable needs a random start. So many are tried for a few steps, and the best goes on.
_STARTS, _TRIAL_STEPS = 8, 15
_UNSEEN = 1e-9  # the probability that a start's zeros get, so that no row is impossible
# A table is guarded once its rarely seen cases hold this share of the rows. See `_guarded`.
_EXPOSED = 0.02
_POOLED = (
    "In the tables of {}, rare cases of the parents were pooled, since they would give single rows "
    "away. To count every case as it is, give Graph a smoothing."
)


def families_of(given: Mapping[str, Any], scope: Scope) -> list[Axes]:
    """Return the axes of each variable's table. One that the graph does not list has no parents."""
    parents = [tuple(map(scope.position, given.get(name, ()))) for name in scope.positions]
    parents_first(scope, parents)
    families = [(*own, position) for position, own in enumerate(parents)]
    cells = [scope.volume(family) for family in families]
    if sum(cells) > limits.CELLS or max(map(len, families)) > 32:
        widest = scope.variables[cells.index(max(cells))].name
        raise LimitError(
            f"The tables would have {rough(sum(cells))} cells. The limits are {limits.CELLS:,} in "
            f"all, and 31 parents. Give {widest!r} fewer parents."
        )
    return families


class _GraphSteps(EMSteps[list[Floats]]):
    """EM for the tables. Its counts are the cells of all the tables, in one flat array."""

    def __init__(
        self,
        sample: Sample,
        families: Sequence[Axes],
        smoothing: float | None,
        factor: float,
        order: Order,
    ) -> None:
        self.sample = sample
        self.counts = FamilyCounts(sample, families, order)
        self.hidden = set(np.flatnonzero(sample.codes.max(axis=0) == MISSING).tolist())
        self._families = families
        self._smoothing, self._factor = smoothing, factor

    def start(self, rng: np.random.Generator) -> list[Floats]:
        """Count the rows. Tables of hidden variables are random, since uniform ones never move."""
        return [
            _estimate(own if self.hidden.isdisjoint(axes) else rng.gamma(4, size=own.shape), 1.0)
            for own, axes in zip(self.counts.observed(), self._families, strict=True)
        ]

    def e_step(self, model: list[Floats], rows: slice) -> Counts:
        expected, score = self.counts.expected(model)
        cells = np.concatenate([own.ravel() for own in expected])
        return Counts(score * self.sample.total, np.empty(0), cells)

    def m_step(self, model: list[Floats], counts: Counts) -> list[Floats]:
        parts = np.split(counts.table, np.cumsum([table.size for table in model[:-1]]))
        expected = (part.reshape(table.shape) for part, table in zip(parts, model, strict=True))
        if self._smoothing is None:
            return [smoother(own, self.sample)(self._factor) for own in expected]
        return [_estimate(own, self._smoothing) for own in expected]


def learn_graph(
    sample: Sample,
    families: Sequence[Axes],
    smoothing: float | None,
    rng: np.random.Generator,
    progress: Progress,
    start: Sequence[Floats] | None = None,
    *,
    factor: float = 1.0,
    order: Order = None,
) -> Fit:
    """Fit the table of each family. EM begins at the tables `start`, if they are given.

    Without a `smoothing`, each table's `smoother` gets this `factor`.
    """
    steps = _GraphSteps(sample, families, smoothing, factor, order)
    if start is not None:
        tables = [_estimate(table, _UNSEEN) for table in start]
    elif steps.hidden:
        progress.stage("starting", _STARTS)
        tasks = [(steps, seed) for seed in seeds(rng, _STARTS)]
        trials = run_restarts(
            tasks, _SCHEDULE._replace(most_steps=_TRIAL_STEPS), progress, bar_steps=1
        )
        tables = max(trials, key=lambda trial: trial.objectives[-1]).model
    else:
        tables = steps.start(rng)
    run = run_em(steps, tables, _SCHEDULE, rng, progress.tick)
    expected, score = steps.counts.expected(run.model)
    scores = [*run.objectives, score]
    pairs = zip(sample.scope, expected, strict=True) if smoothing is None else ()
    pooled = [variable.name for variable, own in pairs if _guarded(own, sample) is not own]
    has_gaps = steps.counts.has_gaps
    report = Report(
        learner="a Bayesian network with a given graph, " + ("EM" if has_gaps else "counts"),
        n_rows=sample.total,
        n_terms=1,
        log_likelihood=scores[-1],
        choices={"smoothing": "chosen for each table" if smoothing is None else smoothing},
        curves={"objective": tuple(enumerate(scores))} if has_gaps else {},
        converged=run.converged,
        notes=(_POOLED.format(listing(pooled)),) if pooled else (),
    )
    recipe = Recipe(
        {
            "graph": {
                "smoothing": factor if smoothing is None else smoothing,
                "is_chosen": smoothing is None,
            }
        }
    )
    return Fit(
        partial(Directed, sample.scope, list(map(Table, families, run.model)), order),
        report,
        recipe,
    )


def _guarded(counts: Floats, sample: Sample) -> Floats:
    """Apply the rule against memorising to the counts of one table.

    A case of the parents that too few rows show ignores one parent after another, until enough rows
    share it. A row can be traced only along a chain of such cases, so a table that has them for few
    rows is returned as it is.
    """
    totals = counts.sum(axis=-1, keepdims=True)
    is_light = totals < sample.least_weight
    if totals[is_light].sum() <= _EXPOSED * sample.total:
        return counts
    guarded = pooled = counts
    for parent in range(counts.ndim - 1):
        pooled = pooled.sum(axis=parent, keepdims=True)
        totals = np.maximum(pooled.sum(axis=-1, keepdims=True), sample.least_weight)
        guarded = np.where(is_light, pooled * (sample.least_weight / totals), guarded)
        is_light = is_light & (pooled.sum(axis=-1, keepdims=True) < sample.least_weight)
    return guarded


def smoother(counts: Floats, sample: Sample) -> Callable[[float], Floats]:
    """Return the table of guarded counts, as a function of a factor on their best pseudocount."""
    counts = _guarded(counts, sample) / sample.unit
    pseudocount = _likeliest_pseudocount(counts)
    return lambda factor: _estimate(counts, factor * pseudocount)


def _estimate(counts: Floats, pseudocount: float) -> Floats:
    """Return the table of some counts. A row with nothing in it is uniform."""
    cells = counts + pseudocount
    cells += cells.sum(axis=-1, keepdims=True) == 0
    return np.asarray(cells / cells.sum(axis=-1, keepdims=True))


def _likeliest_pseudocount(counts: Floats) -> float:
    """Return the best pseudocount by the Dirichlet-multinomial likelihood, leaning towards 1."""

    def log_rising(cells: Floats, priors: Array) -> Floats:
        distinct, repeats = np.unique(cells[cells > 0], return_counts=True)
        return np.asarray(repeats @ (gammaln(distinct[:, None] + priors) - gammaln(priors)))

    logs = log_rising(counts, _PSEUDOCOUNTS)
    logs -= log_rising(counts.sum(axis=-1, keepdims=True), _PSEUDOCOUNTS * counts.shape[-1])
    logs -= np.log(_PSEUDOCOUNTS) ** 2 / 4  # a weak prior, for tables with few rows
    # A mean over the candidates changes smoothly with the counts, so EM cannot flip between two.
    weights = np.exp(logs - logs.max())
    return math.exp(weights @ np.log(_PSEUDOCOUNTS) / weights.sum())
