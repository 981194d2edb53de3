"""Fits the tables of a Bayesian network, by EM where cells or whole columns are missing.

Each table is its counts plus a pseudocount in every cell, divided by the sums of its rows. Unless
the pseudocount is given, each table takes the one under which its counts are likeliest, with its
rows drawn from a symmetric Dirichlet distribution (empirical Bayes).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from mlrpoly.algebra.nested.tables import Axes, Table
from mlrpoly.algebra.networks.directed import Directed, parents_first
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import MISSING, Floats
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError, rough
from mlrpoly.learning.graphs.counts import FamilyCounts
from mlrpoly.learning.settings import Graph
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.recipe import Recipe
from mlrpoly.report import Report

_PSEUDOCOUNTS = 2.0 ** np.arange(-4, 5)
_MOST_STEPS, _TOLERANCE = 500, 1e-5  # the gain in a row's log-likelihood at which EM stops
# A hidden variable needs a random start. So many are tried for a few steps, and the best goes on.
_STARTS, _TRIAL_STEPS = 8, 15
_UNSEEN = 1e-9  # the probability that a start's zeros get, so that no row is impossible


class _Run(NamedTuple):
    tables: list[Floats]
    scores: list[float]
    """The mean log-likelihood before each step. The last is that of `tables`."""
    converged: bool


def families_of(graph: Graph, scope: Scope) -> list[Axes]:
    """Return the axes of each variable's table. One that the graph does not list has no parents."""
    parents = [tuple(map(scope.position, graph.parents.get(name, ()))) for name in scope.positions]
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


def learn_graph(
    sample: Sample,
    families: Sequence[Axes],
    smoothing: float | None,
    start: Sequence[Floats] | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Directed, Report, Recipe]:
    """Return the network, with its report and recipe. EM begins at the tables `start`, if given."""
    counts = FamilyCounts(sample, families)
    hidden = set(np.flatnonzero(sample.codes.max(axis=0) == MISSING).tolist())

    def run(tables: list[Floats], most_steps: int) -> _Run:
        scores: list[float] = []
        while True:
            progress.tick()
            expected, score = counts.expected(tables)
            scores.append(score)
            converged = len(scores) > 1 and abs(score - scores[-2]) < _TOLERANCE
            if converged or len(scores) > most_steps:
                return _Run(tables, scores, converged)
            tables = [_estimate(own, smoothing) for own in expected]
            progress.step()

    if start is not None:
        tables = [_estimate(table, _UNSEEN) for table in start]
    else:
        tables = [_estimate(own, 1.0) for own in counts.observed()]
    if hidden and start is None:
        progress.stage("starting", _STARTS * _TRIAL_STEPS)
        trials = (
            run(_randomized(tables, families, hidden, rng), _TRIAL_STEPS) for _ in range(_STARTS)
        )
        tables = max(trials, key=lambda trial: trial.scores[-1]).tables
    progress.stage("EM", _MOST_STEPS)
    fit = run(tables, _MOST_STEPS)
    report = Report(
        learner="a Bayesian network with a given graph, " + ("EM" if counts.has_gaps else "counts"),
        n_rows=sample.total,
        n_terms=1,
        log_likelihood=fit.scores[-1],
        choices={"smoothing": "chosen for each table" if smoothing is None else smoothing},
        curves={"objective": tuple(enumerate(fit.scores))} if counts.has_gaps else {},
        converged=fit.converged,
    )
    recipe = Recipe({"graph": {"smoothing": smoothing or 0, "is_chosen": smoothing is None}})
    return Directed(sample.scope, list(map(Table, families, fit.tables))), report, recipe


def _randomized(
    tables: list[Floats], families: Sequence[Axes], hidden: set[int], rng: np.random.Generator
) -> list[Floats]:
    """Draw the tables that hold a hidden variable at random. Uniform ones would never move."""
    return [
        table if hidden.isdisjoint(family) else _estimate(rng.gamma(4, size=table.shape), 0)
        for table, family in zip(tables, families, strict=True)
    ]


def _estimate(counts: Floats, pseudocount: float | None) -> Floats:
    """Return the table of some counts. A row with nothing in it is uniform."""
    cells = counts + (_likeliest_pseudocount(counts) if pseudocount is None else pseudocount)
    cells += cells.sum(axis=-1, keepdims=True) == 0
    return np.asarray(cells / cells.sum(axis=-1, keepdims=True))


def _likeliest_pseudocount(counts: Floats) -> float:
    """Return the best pseudocount by the Dirichlet-multinomial likelihood, leaning towards 1."""
    cells, totals = counts[counts > 0], counts.sum(axis=-1).ravel()
    each, in_row = _PSEUDOCOUNTS[:, None], _PSEUDOCOUNTS[:, None] * counts.shape[-1]
    logs = (gammaln(cells + each) - gammaln(each)).sum(axis=1)
    logs -= (gammaln(totals[totals > 0] + in_row) - gammaln(in_row)).sum(axis=1)
    logs -= np.log(_PSEUDOCOUNTS) ** 2 / 4  # a weak prior, for tables with few rows
    # A mean over the candidates changes smoothly with the counts, so EM cannot flip between two.
    weights = np.exp(logs - logs.max())
    return math.exp(weights @ np.log(_PSEUDOCOUNTS) / weights.sum())
