"""The three ways to answer a single query.

`Route` states what all answer. `Passes` folds the terms directly, so it keeps fractions and symbols
exact. `EngineRoute` asks an `Engine`, which computes in floats and logs.

`DirectRoute` serves a network of floats without compiling it. Compiling plans the whole network and
writes out a circuit, which pays only over many queries. A single one slices the tables by its
evidence, drops the conditionals that it does not need, plans what is left, and runs on dense
arrays.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from mlrpoly.algebra import arithmetic, dense
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested import totals
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.semirings import Absent
from mlrpoly.base import budget, limits
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, blocks, code_type
from mlrpoly.base.logarithms import scaled_exp
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import (
    EXACT,
    Coefficient,
    divide,
    is_negative,
    is_symbolic,
    public,
    rounded,
    times,
)
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.inference.engine import Engine, Task
from mlrpoly.inference.evidence import Evidence, impossible
from mlrpoly.networks.number_kinds import as_floats
from mlrpoly.networks.plans.junction import JunctionTree, TooWide, best_tree
from mlrpoly.networks.plans.propagation import Propagation
from mlrpoly.networks.tables import Table, sizes_of

_MARGINAL_FIRST = 2**25  # cells times size, from which summing the others out first pays


class Route(ABC):
    """A way to answer queries on one normalized distribution P.

    A subclass implements all four methods, and must agree with the other routes up to rounding.
    Variables are given by position, and states by code. A method that takes `given` raises a
    `ZeroProbabilityError` if that evidence has weight 0.
    """

    @abstractmethod
    def weight(self, evidence: Evidence) -> Coefficient:
        """Return Σ_x P(x)·evidence(x), which is 0 for impossible evidence.

        For evidence that only fixes or excludes states, this is its probability.
        """

    @abstractmethod
    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        """Return P(query | given): the weight of both together over the weight of `given`."""

    @abstractmethod
    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        """Map each variable that `given` does not fix to the probabilities of its states."""

    @abstractmethod
    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        """Return the table of the last of `positions`, given the others and the evidence.

        The table has the shape (cases, states), with a row for each assignment of the other
        variables, in C order. The second result, of shape (cases,), marks the impossible cases,
        whose rows are NaN.
        """


def at_least_zero(value: Coefficient) -> Coefficient:
    """Return 0 for a negative probability, which a tolerance in `normalize` can leave."""
    return 0 if is_negative(value) else value


def restricted(terms: Form, evidence: Evidence) -> Form:
    """Return the terms times the evidence, over the variables that it does not fix.

    The number of terms never grows.
    """
    terms = arithmetic.weighed(terms, evidence.weighted) if evidence.weighted else terms
    return terms.contract({position: {code: 1} for position, code in evidence.fixed.items()})


class Passes(Route):
    """Answers by passes over the terms, in the arithmetic of their own coefficients.

    Exact numbers give exact answers. If the model or the evidence holds floats, so do the answers.
    """

    def __init__(self, terms: Form, *, floats: bool) -> None:
        self.signed = terms.may_cancel()
        """Terms that may cancel are made exact, since their float sum could be all rounding."""
        self.terms = terms.exact() if self.signed else terms
        self.scope = terms.scope
        self.floats = floats

    def _safe(self, evidence: Evidence) -> Evidence:
        return evidence.exact() if self.signed else evidence

    def answer(self, value: Coefficient, evidence: Evidence) -> Coefficient:
        """Return the value simplified, and rounded if the model or the evidence holds floats."""
        if type(value) in EXACT and not self.floats and not evidence.weighted:
            return value
        value = simplified(value)
        rounds = (self.floats or evidence.has_floats()) and not is_symbolic(value)
        return rounded(value) if rounds else value

    def divisor(self, total: Coefficient, given: Evidence) -> Coefficient:
        """Return the weight of `given` for use as a divisor, or raise if it is impossible."""
        # A total can be below 0 only within the tolerance that `normalize` was given.
        if not total or is_negative(total):
            raise impossible(self.scope, given)
        return total

    def weight(self, evidence: Evidence) -> Coefficient:
        return self.answer(self.terms.total(self._safe(evidence).weights()), evidence)

    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        below = self.divisor(self.weight(given), given) if given else 1
        return self.answer(divide(self.weight(query & given), below), given)

    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        total = self.divisor(self.weight(given), given)
        free = [position for position in range(len(self.scope)) if position not in given.fixed]
        rows = restricted(self.terms, self._safe(given)).marginals()
        return {
            position: [self.answer(divide(at_least_zero(part), total), given) for part in row]
            for position, row in zip(free, rows, strict=True)
        }

    def conditioned(self, given: Evidence) -> Form:
        """Return the conditional distribution of the variables that `given` does not fix."""
        terms = restricted(self.terms, self._safe(given))
        return terms.divide(self.divisor(simplified(terms.total()), given))

    def marginal(self, positions: Sequence[int], given: Evidence) -> Form:
        """Return the distribution of these variables, in this order, given the evidence.

        A variable that is asked for stays in the result even if the evidence fixes it.
        """
        terms, scope = self.terms, self.scope.only(positions)
        if given:
            fixed = {p: code for p, code in given.fixed.items() if p not in positions}
            soft = {p: row for p, row in given.weights().items() if p not in fixed}
            terms = self.conditioned(Evidence(fixed, soft))
        others = [p for name, p in terms.scope.positions.items() if name not in scope.positions]
        return terms.contract(dict.fromkeys(others)).moved(scope)

    def exact_on(self, positions: Iterable[int]) -> Form:
        """Return exact terms on the whole scope, which have the same marginal on these variables.

        Exact rows of floats no longer sum to 1, so a network first drops those that it can.
        """
        is_network = self.terms.is_one_network()
        return (as_nested(self.terms).needed_for(positions) if is_network else self.terms).exact()

    def exact_table(self, positions: Sequence[int], given: Evidence) -> Array:
        """Return P(these variables | evidence) in exact numbers, with an axis for each."""
        dense.check_cells(self.scope.only(positions))
        terms = self.exact_on([*positions, *given.weights()])
        marginal = Passes(terms, floats=False).marginal(positions, given.exact())
        settle = np.frompyfunc(lambda value: at_least_zero(simplified(value)), 1, 1)
        return np.asarray(settle(dense.to_array(marginal)), object)

    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        def share(part: Coefficient, total: Coefficient) -> Coefficient:
            return public(self.answer(divide(part, total), given)) if total else math.nan

        table = self.exact_table(positions, given).reshape(-1, self.scope.sizes[positions[-1]])
        totals = table.sum(axis=1, keepdims=True)
        return np.frompyfunc(share, 2, 1)(table, totals), totals[:, 0] == 0


class EngineRoute(Route):
    """Answers with a compiled engine, in floats and logs. Only this route draws samples."""

    def __init__(self, engine: Callable[[Task, float], Engine], passes: Passes) -> None:
        """`engine` takes a task and a number of rows, and returns the engine for that work."""
        self.engine, self.scope, self._passes = engine, passes.scope, passes

    @staticmethod
    def of_marginal(passes: Passes, positions: Sequence[int], given: Evidence) -> EngineRoute:
        """Return a route on just these variables, given the evidence, to fill a table of them."""
        dense.check_cells(passes.scope.only(positions))
        own = Passes(passes.marginal(positions, given), floats=True)
        engine = Engine(own.terms, "numpy")
        return EngineRoute(lambda *_: engine, own)

    def weight(self, evidence: Evidence) -> Coefficient:
        return wide.exp(self.engine("single", 1).log_weight(evidence))

    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        return wide.exp(self.engine("single", 1).log_query(query, given))

    def _check(self, given: Evidence) -> None:
        if given.has_symbols():
            raise ArgumentError("This needs numbers, but a likelihood is symbolic.")
        self.engine("single", 1).check_possible(given)

    def _given(self, given: Evidence, task: Task, rows: float) -> Engine:
        """Check the evidence, and return an engine with its soft part multiplied in.

        The engine keeps the whole scope, so the caller still passes the fixed cells in its rows.
        """
        self._check(given)
        if not given.weighted:
            return self.engine(task, rows)
        return Engine(self._passes.conditioned(Evidence({}, given.weighted)), "numpy")

    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        engine = self._given(given, "conditionals", 3)
        values = engine.conditionals(engine.rows(given))[0].tolist()
        spans = enumerate(pairwise(self.scope.offsets))
        return {p: values[low:high] for p, (low, high) in spans if p not in given.fixed}

    def sample(self, count: int, given: Evidence, rng: np.random.Generator) -> Codes:
        """Draw complete rows given the evidence, with shape (count, variables)."""
        engine = self._given(given, "draws", 1)  # rows with the same evidence share one pass
        row = engine.rows(given).astype(code_type(max(self.scope.sizes, default=1)))
        return engine.conditional_sample(np.repeat(row, count, axis=0), rng)

    def log_table(self, positions: Sequence[int], given: Evidence) -> Floats:
        """Return log P(these variables | evidence), with an axis for each variable.

        Each cell is scored as one row, in logs, so none underflows. For a large table the other
        variables are summed out first, which makes each row cheaper.
        """
        scope, size = self.scope.only(positions), self.engine("single", 1).size
        if len(scope) < len(self.scope) and scope.volume() * size > _MARGINAL_FIRST:
            dense.check_cells(scope)
            self._check(given)
            with suppress(LimitError):  # exact passes may be too large
                own = EngineRoute.of_marginal(self._passes, positions, given)
                return own.log_table(range(len(scope)), Evidence())
        dense.check_cells(scope, scope.volume() * size // limits.COMPILED_GAIN)
        engine, cells = self._given(given, "sums", scope.volume()), np.zeros(scope.volume())
        n_rows = len(cells) if positions else 0  # with no variables, the one cell is log 1
        for part in blocks(n_rows, len(self.scope), cells=2**22):
            known = np.repeat(engine.rows(given), part.stop - part.start, axis=0)
            query = np.full_like(known, MISSING)
            states = np.unravel_index(np.arange(part.start, part.stop), scope.sizes)
            query[:, positions] = np.stack(states, axis=1)
            cells[part] = engine.log_prob(query, known if given.fixed else None)
        return cells.reshape(scope.sizes)

    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        logs = self.log_table(positions, given).reshape(-1, self.scope.sizes[positions[-1]])
        table, peaks = scaled_exp(logs)
        empty = peaks == -np.inf
        return table / np.where(empty, np.nan, table.sum(axis=1))[:, None], empty


# A network is compiled once it has had a query for every so many of its cells, but not before its
# first few, and never if it is very large, since a sliced query then reads far less.
_CELLS_PER_QUERY, _FIRST_QUERIES, _MOST_COMPILED = 2**14, 6, 2**22


class DirectRoute(Route):
    """Answers by dense passes. Where those are too wide or underflow, the plain passes do."""

    def __init__(self, terms: Nested, passes: Passes) -> None:
        [(self._coefficient, self._network)] = terms.terms
        self._scope, self._passes = terms.scope, passes
        self._n_queries, self._cells = 0, 0.0
        self._last_tree: tuple[set[int], JunctionTree | None] = set(), None

    def has_earned_compiling(self) -> bool:
        """Count one more query, and return whether the compiled route now pays."""
        self._n_queries += 1
        if self._n_queries <= _FIRST_QUERIES:
            return False
        if not self._cells:
            self._cells = math.inf
            with suppress(TooWide):
                scopes = [table.axes for table in self._network.tables]
                self._cells = best_tree(scopes, self._network.sizes, _MOST_COMPILED, once=True).size
        return self._cells <= _CELLS_PER_QUERY * self._n_queries

    def _tree(self, tables: Sequence[Table]) -> JunctionTree:
        max_size = budget.current().max_size
        max_size = max_size and max(max_size, self._network.allowance)
        if (plan := self._network.known_plan) and max_size:
            max_size = max(max_size, plan.size)
        return best_tree([table.axes for table in tables], sizes_of(tables), max_size, once=True)

    def weight(self, evidence: Evidence) -> Coefficient:
        weights = {**dict.fromkeys(range(len(self._scope))), **evidence.weights()}
        scale, rest = totals.contracted(self._network, weights, {})
        scale = times(scale, Absent(self._scope, weights).factor(self._network.visible))
        with suppress(TooWide, FloatingPointError), np.errstate(all="raise"):
            tables = _in_floats(rest.tables)
            [log] = Propagation(self._tree(tables), tables, keep=False).log_totals
            return times(times(self._coefficient, scale), wide.exp(float(log)))
        return self._passes.weight(evidence)

    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        below = self._passes.divisor(self.weight(given), given) if given else 1
        return divide(self.weight(query & given), below)

    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        sizes, fixed = self._scope.sizes, given.fixed
        free = [position for position in range(len(sizes)) if position not in fixed]
        tables = [table.sliced(fixed) for table in self._network.tables]
        tables += (totals.weight_table(p, sizes[p], row) for p, row in given.weighted.items())
        held = sizes_of(tables)
        tables += (Table((p,), np.ones(sizes[p])) for p in free if p not in held)
        with suppress(TooWide, FloatingPointError), np.errstate(all="raise"):
            varying = _in_floats([table for table in tables if table.axes])
            # Evidence on the same variables as last time needs no new tree.
            known, tree = self._last_tree
            if tree is None or known != fixed.keys():
                self._last_tree = set(fixed), (tree := self._tree(varying))
            passes = Propagation(tree, varying)
            constants = (table.values.item() for table in tables if not table.axes)
            if passes.log_totals[0] == -math.inf or not all(constants):
                raise impossible(self._scope, given)
            rows = passes.marginals([(position,) for position in free])
            return {p: (row[:, 0] / row.sum()).tolist() for p, row in zip(free, rows, strict=True)}
        return self._passes.posteriors(given)

    def log_table(self, positions: Sequence[int], given: Evidence) -> Floats:
        """Return log P(these variables | evidence), with an axis for each variable."""
        own = EngineRoute.of_marginal(self._passes, positions, given)
        return own.log_table(range(len(positions)), Evidence())

    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        own = EngineRoute.of_marginal(self._passes, positions, given)
        return own.conditional_table(range(len(positions)), Evidence())


def direct_route(terms: Form, passes: Passes) -> DirectRoute | None:
    """Return the route for rounded terms if they are one network of nonnegative tables."""
    if terms.is_one_network() and not terms.has_negative():
        return DirectRoute(as_nested(terms), passes)
    return None


def _in_floats(tables: Sequence[Table]) -> list[Table]:
    """Return the tables in float64, or raise `FloatingPointError` if a cell is out of its range."""
    try:
        return [
            t if t.values.dtype == float else Table(t.axes, as_floats(t.values)) for t in tables
        ]
    except (OverflowError, TypeError):  # a TypeError comes from a number of unbounded range
        raise FloatingPointError from None
