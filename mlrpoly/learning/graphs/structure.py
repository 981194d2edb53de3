"""Learns the graph of a network: checks the rules, tunes the search, and reports the arcs.

Missing cells are drawn from the network so far, anew before each climb. That is a stochastic kind
of structural EM. The tables are then fitted to the rows as they are, as for a given graph.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.nested.directed import Directed, arc_gains, parents_first
from mlrpoly.base import limits
from mlrpoly.base.arrays import MISSING, Floats
from mlrpoly.base.progress import Progress
from mlrpoly.errors import ArgumentError, LimitError, listing, rough
from mlrpoly.inference.engine import Engine
from mlrpoly.learning.graphs.learner import FamilyCounts, learn_graph, smoother
from mlrpoly.learning.graphs.scores import MOST_PARENT_STATES, FamilyScores
from mlrpoly.learning.graphs.search import GraphSearch, Rules, State
from mlrpoly.learning.graphs.triangulation import Triangulation
from mlrpoly.learning.settings import Graph, most_parents
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import TUNING_ROWS, UNTUNED, Sample
from mlrpoly.networks.plans.junction import TooWide, best_tree
from mlrpoly.networks.tables import Axes, Table

# These were tuned on rows held out of the training rows of benchmarks/graphs.py.
_EXTRA_PENALTIES = (10.0, 3.0, 0.0)  # in nats for each arc, beyond the usual penalty
_SETTLING_ROUNDS = 4  # of draws and climbs, so that no penalty gains by coming later
_SMOOTHING_FACTORS = (0.5, 1.0, 2.0)
# There are at most so many kicks, and one for so many rows, since a few rows cannot tell one good
# graph from another. A kick costs more on a wide table, so kicks times columns are bounded too.
_MOST_KICKS, _ROWS_PER_KICK, _KICKED_COLUMNS = 32, 50, 2000
_SEARCHED_CELLS = 2**21  # the most rows times columns that the last climbs look at
# By default, the size is at most the first number, and the second for each row. Its product with
# the rows that have gaps, which is the cost of a step of EM, is at most the third.
_USUAL_SIZE, _SIZE_PER_ROW, _EM_CELLS = 2**18, 64, 2**25
_MOST_COLUMNS = 5000
_NO_PARENTS = (
    f"Columns of over {MOST_PARENT_STATES} states were not tried as parents: {{}}. To give one a "
    "child, name the arc in Graph's required."
)


def _usual_size(sample: Sample) -> int:
    n_gapped = int((sample.codes.min(axis=1) == MISSING).sum())
    most = min(_USUAL_SIZE, _SIZE_PER_ROW * sample.total / sample.unit, _EM_CELLS / (n_gapped or 1))
    for_a_tree = 4 * int(sample.sizes @ np.minimum(sample.sizes, 32))
    return max(int(most), for_a_tree, 2048)


def _rules(graph: Graph, sample: Sample) -> Rules:
    """Return the user's constraints by position, or refuse those that no graph can obey."""
    scope, count = sample.scope, len(sample.scope)
    if count > _MOST_COLUMNS:
        raise LimitError(
            f"The table has {count:,} columns, and a graph is learned on at most "
            f"{_MOST_COLUMNS:,}. Drop some columns, or give Graph the parents."
        )
    is_fixed, required = np.eye(count, dtype=bool), [frozenset[int]()] * count
    for parent, child in (*graph.required, *graph.forbidden):
        is_fixed[scope.position(child), scope.position(parent)] = True
    for parent, child in graph.required:
        required[scope.position(child)] |= {scope.position(parent)}
    parents_first(scope, list(map(sorted, required)))
    max_size = min(graph.max_size or _usual_size(sample), limits.CELLS // 2)
    families = [(*own, child) for child, own in enumerate(required)]
    try:
        order = best_tree(families, dict(enumerate(scope.sizes)), max_size).order
    except TooWide as fault:
        names = [scope.variables[position].name for position in fault.widest]
        cause = f"the required arcs among {listing(names)}" if names[1:] else "the columns alone"
        raise ArgumentError(
            f"With {cause}, the junction tree has {'' if fault.whole else 'at least '}"
            f"{rough(fault.size)} cells, and max_size is {max_size:,}. Raise max_size"
            f"{', or require fewer arcs' * bool(graph.required)}."
        ) from None
    tree = Triangulation.of(families, scope.sizes, order)
    return Rules(required, is_fixed, max_size, most_parents(graph), tree)


class _Network(NamedTuple):
    """A graph, with its tables as some completed rows give them."""

    state: State
    families: list[Axes]
    smoothers: list[Callable[[float], Floats]]

    def tables(self, factor: float = 1.0) -> list[Floats]:
        return [own(factor) for own in self.smoothers]

    def log_likelihoods(self, rows: Sample, factor: float = 1.0) -> Floats:
        counts = FamilyCounts(rows, self.families, list(self.state.tree.ranks))
        return counts.log_likelihoods(self.tables(factor))


class _Climber:
    """Climbs on one sample, each time from the network `last`."""

    def __init__(
        self, search: GraphSearch, sample: Sample, last: _Network, rng: np.random.Generator
    ) -> None:
        self._search, self._sample, self.last, self._rng = search, sample, last, rng
        self.has_gaps = bool(sample.codes.min() == MISSING)
        self._scores = None if self.has_gaps else FamilyScores(sample)

    def _completed(self) -> Sample:
        """Return the rows with their gaps drawn. Each copy of a repeated row has its own draw."""
        sample, last = self._sample, self.last
        weights = sample.weights / sample.unit
        weights *= min(1, max(len(sample), TUNING_ROWS) / weights.sum())
        copies = np.where(sample.codes.min(axis=1) == MISSING, np.ceil(weights), 1).astype(int)
        tables = list(map(Table, last.families, last.tables()))
        engine = Engine(Directed(sample.scope, tables, list(last.state.tree.ranks)), "numpy")
        codes = sample.codes.repeat(copies, axis=0)
        rows = np.flatnonzero(codes.min(axis=1) == MISSING)
        codes[rows] = engine.conditional_sample(codes[rows], self._rng)
        return Sample.of(sample.scope, codes, (weights / copies).repeat(copies))

    def climb(self, penalty: float, step: Callable[[], None] | None = None) -> _Network:
        """Return the network at a local optimum. With `step`, it kicks the busiest variables."""
        search, rows = self._search, self._completed() if self.has_gaps else self._sample
        search.restart(self.last.state, self._scores or FamilyScores(rows), penalty)
        if search.is_bare():
            search.grow_tree()
        search.settle()
        if step:
            by_rows = int(rows.total / rows.unit / _ROWS_PER_KICK)
            n_kicks = min(_MOST_KICKS, by_rows, _KICKED_COLUMNS // len(rows.scope))
            degrees = Counter(variable for family in search.families for variable in family)
            for variable, _ in degrees.most_common(n_kicks):
                search.kick(variable)
                step()
            search.replan()
            search.settle(share=1)
        counts = FamilyCounts(rows, families := search.families).observed()
        self.last = _Network(
            search.state, families, [smoother(own, self._sample) for own in counts]
        )
        return self.last


def _chosen(logs: dict[float, Floats], usual: float, rows: Sample) -> float:
    """Return the usual value, unless the held-out rows favour another by two standard errors."""

    def sure_gain(value: float) -> float:
        gains = logs[value] - logs[usual]
        mean = np.average(gains, weights=rows.weights)
        error = np.sqrt(rows.unit * rows.weights @ (gains - mean) ** 2)
        return float(mean * rows.total - 2 * error - rows.unit * (value != usual))

    return max(logs, key=sure_gain)


class _Tuned(NamedTuple):
    network: _Network
    penalty: float
    factor: float
    logs: dict[str, dict[float, Floats]]
    """For each setting and each value tried, the log-likelihood of each held-out row."""


def _tuned(climber: _Climber, usual: float, test: Sample, graph: Graph, bar: Progress) -> _Tuned:
    """Climb under ever lower penalties, and choose one, and then the smoothing."""
    bar.stage("tuning", len(_EXTRA_PENALTIES) + 1)
    for _ in range(_SETTLING_ROUNDS * climber.has_gaps):
        climber.climb(usual + _EXTRA_PENALTIES[1])
    networks, by_penalty = {}, dict[float, Floats]()
    for penalty in (*(usual + extra for extra in _EXTRA_PENALTIES), 0.0):
        networks[penalty] = climber.climb(penalty)
        by_penalty[penalty] = networks[penalty].log_likelihoods(test)
        bar.step()
        best = max(by_penalty, key=lambda value: by_penalty[value] @ test.weights)
        if penalty == usual < best:  # More arcs have stopped paying.
            break
    network = networks[penalty := _chosen(by_penalty, usual, test)]
    if graph.smoothing is not None:
        return _Tuned(network, penalty, 1.0, {"penalty": by_penalty})
    by_factor = {factor: network.log_likelihoods(test, factor) for factor in _SMOOTHING_FACTORS}
    logs = {"penalty": by_penalty, "smoothing_factor": by_factor}
    return _Tuned(network, penalty, _chosen(by_factor, 1.0, test), logs)


def _bare(rules: Rules, sample: Sample) -> _Network:
    """Return the network of the required arcs alone."""
    families = [(*own, child) for child, own in enumerate(rules.required)]
    counts = FamilyCounts(sample, families, list(rules.first_tree.ranks)).observed()
    smoothers = [smoother(own, sample) for own in counts]
    return _Network(State(rules.required, rules.first_tree), families, smoothers)


def _unweighted(sample: Sample, rng: np.random.Generator) -> Sample:
    """Under sampling weights, keep each respondent with a chance of their weight, or at most 1.

    A score would take one heavy respondent for several who agree, and add arcs to single them out.
    """
    if sample.respondents is None:
        return sample
    kept = rng.binomial(sample.respondents, np.minimum(1, sample.weights / sample.respondents))
    return sample.reweighted((kept if kept.any() else sample.respondents).astype(float))


def learn_structure(sample: Sample, graph: Graph, rng: np.random.Generator, bar: Progress) -> Fit:
    """Tune on a split of the rows, search on from there with all of them, and fit the tables."""
    rules = _rules(graph, sample)
    search = GraphSearch(rules, bar.tick)
    most_rows = max(2000, _SEARCHED_CELLS // len(sample.scope))
    searched = _unweighted(sample, rng).at_most(most_rows, rng)
    # The more variables there are, the less likely it is that any two are linked.
    usual = round(max(0.5, math.log(len(sample.scope) / 4)), 1)
    if splits := searched.at_most(TUNING_ROWS, rng).splits(rng, 1):
        train, test = splits[0]
        tuned = _tuned(_Climber(search, train, _bare(rules, train), rng), usual, test, graph, bar)
    else:
        tuned = _Tuned(_bare(rules, searched), usual, 1.0, {})
    bar.stage("searching", _MOST_KICKS)
    best = _Climber(search, searched, tuned.network, rng).climb(tuned.penalty, bar.step)
    start = best.tables() if sample.codes.min() == MISSING else None
    order = list(best.state.tree.ranks)
    fit = learn_graph(
        sample, best.families, graph.smoothing, rng, bar, start, factor=tuned.factor, order=order
    )
    terms = fit.make_terms()
    assert isinstance(terms, Directed)

    choices = fit.report.choices | {"penalty": tuned.penalty}
    if graph.smoothing is None:
        choices["smoothing_factor"] = tuned.factor
    choices |= {"max_size": rules.max_size, "size": best.state.tree.size}
    names = list(sample.scope.positions)
    for (parent, child), gain in sorted(arc_gains(terms).items(), key=lambda pair: -pair[1]):
        choices[f"{names[parent]} -> {names[child]}"] = gain
    curves = {
        name: tuple((value, float(own[value] @ test.weights / test.total)) for value in sorted(own))
        for name, own in tuned.logs.items()
    }
    wide = [v.name for v in sample.scope if len(v.states) > MOST_PARENT_STATES]
    notes = [UNTUNED] * (not splits) + [_NO_PARENTS.format(listing(wide))] * bool(wide)
    report = replace(
        fit.report,
        learner=fit.report.learner.replace("a given graph", "a learned graph"),
        choices=choices,
        curves=curves | fit.report.curves,
        notes=(*fit.report.notes, *notes),
    )
    return Fit(lambda: terms, report, fit.recipe)
