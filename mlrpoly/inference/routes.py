"""The two ways to answer a query: in the coefficients' own arithmetic, or by the engine."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from mlrpoly.algebra import arithmetic, dense
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers import wide
from mlrpoly.algebra.numbers.coefficients import (
    EXACT,
    Coefficient,
    divide,
    is_negative,
    is_symbolic,
    public,
    rounded,
)
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.base import limits
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, blocks, code_type
from mlrpoly.base.logarithms import scaled_exp
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.inference.engine import Engine
from mlrpoly.inference.evidence import Evidence, impossible

_MARGINAL_FIRST = 2**25  # cells times size, from which summing the others out first pays


class Route(ABC):
    """The queries that both ways answer. Conditioning on the impossible raises."""

    @abstractmethod
    def weight(self, evidence: Evidence) -> Coefficient:
        """Σ_x P(x)·evidence(x)."""

    @abstractmethod
    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        """P(query | given)."""

    @abstractmethod
    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        """For each variable not fixed, the probability of each state."""

    @abstractmethod
    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        """(cases, states) for the last variable given the others, and the impossible cases."""


def at_least_zero(value: Coefficient) -> Coefficient:
    """A probability, without the deficit that a tolerance in `normalize` can leave."""
    return 0 if is_negative(value) else value


def restricted(terms: Form, evidence: Evidence) -> Form:
    """The terms times the evidence, over the variables that it does not fix. Never more terms."""
    terms = arithmetic.weighed(terms, evidence.weighted) if evidence.weighted else terms
    return terms.contract({position: {code: 1} for position, code in evidence.fixed.items()})


class Passes(Route):
    """Passes over the terms, exact for exact numbers. Answers are floats if any input is."""

    def __init__(self, terms: Form, *, floats: bool) -> None:
        self.signed = terms.may_cancel()
        """If so, every pass is exact, since a rounded sum could be all rounding."""
        self.terms, self.scope = terms.exact() if self.signed else terms, terms.scope
        self.floats = floats

    def _safe(self, evidence: Evidence) -> Evidence:
        return evidence.exact() if self.signed else evidence

    def answer(self, value: Coefficient, evidence: Evidence) -> Coefficient:
        """A float where the model or the evidence holds floats, however it was computed."""
        if type(value) in EXACT and not self.floats and not evidence.weighted:
            return value
        value = simplified(value)
        rounds = (self.floats or evidence.has_floats()) and not is_symbolic(value)
        return rounded(value) if rounds else value

    def divisor(self, total: Coefficient, given: Evidence) -> Coefficient:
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
        """The distribution of the variables that the evidence does not fix."""
        terms = restricted(self.terms, self._safe(given))
        return terms.divide(self.divisor(simplified(terms.total()), given))

    def marginal(self, positions: Sequence[int], given: Evidence) -> Form:
        """The distribution of these variables, in this order, even where evidence fixes one."""
        terms, scope = self.terms, self.scope.only(positions)
        if given:
            fixed = {p: code for p, code in given.fixed.items() if p not in positions}
            soft = {p: row for p, row in given.weights().items() if p not in fixed}
            terms = self.conditioned(Evidence(fixed, soft))
        others = [p for name, p in terms.scope.positions.items() if name not in scope.positions]
        return terms.contract(dict.fromkeys(others)).moved(scope)

    def exact_table(self, positions: Sequence[int], given: Evidence) -> Array:
        """P(these variables | evidence), with an axis for each, in exact numbers."""
        dense.check_cells(self.scope.only(positions))
        marginal = Passes(self.terms.exact(), floats=False).marginal(positions, given.exact())
        settle = np.frompyfunc(lambda value: at_least_zero(simplified(value)), 1, 1)
        return np.asarray(settle(dense.to_array(marginal)), object)

    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        def share(part: Coefficient, total: Coefficient) -> Coefficient:
            return public(self.answer(divide(part, total), given)) if total else math.nan

        table = self.exact_table(positions, given).reshape(-1, self.scope.sizes[positions[-1]])
        totals = table.sum(axis=1, keepdims=True)
        return np.frompyfunc(share, 2, 1)(table, totals), totals[:, 0] == 0


class Compiled(Route):
    """The engine, in logs. It alone draws samples."""

    def __init__(self, engine: Callable[[float], Engine], passes: Passes) -> None:
        """`engine` gives the one that suits so many rows."""
        self.engine, self.scope, self._passes = engine, passes.scope, passes

    def weight(self, evidence: Evidence) -> Coefficient:
        return wide.exp(self.engine(1).log_weight(evidence))

    def conditional(self, query: Evidence, given: Evidence) -> Coefficient:
        return wide.exp(self.engine(1).log_query(query, given))

    def _check(self, given: Evidence) -> None:
        if given.has_symbols():
            raise ArgumentError("This needs numbers, but a likelihood is symbolic.")
        self.engine(1).check_possible(given)

    def _given(self, given: Evidence, rows: float) -> Engine:
        """An engine on the whole scope that has absorbed the soft part of possible evidence."""
        self._check(given)
        if not given.weighted:
            return self.engine(rows)
        return Engine(self._passes.conditioned(Evidence({}, given.weighted)), "numpy")

    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        engine = self._given(given, 3)
        values = engine.conditionals(engine.rows(given))[0].tolist()
        spans = enumerate(pairwise(self.scope.offsets))
        return {p: values[low:high] for p, (low, high) in spans if p not in given.fixed}

    def sample(self, count: int, given: Evidence, rng: np.random.Generator) -> Codes:
        engine = self._given(given, 1)  # rows with the same evidence share one pass
        row = engine.rows(given).astype(code_type(max(self.scope.sizes, default=1)))
        return engine.conditional_sample(np.repeat(row, count, axis=0), rng)

    def log_table(self, positions: Sequence[int], given: Evidence) -> Floats:
        """log P(these variables | evidence), with an axis for each. No case is too light for it."""
        scope, size = self.scope.only(positions), self.engine(1).size
        if len(scope) < len(self.scope) and scope.volume() * size > _MARGINAL_FIRST:
            dense.check_cells(scope)
            self._check(given)
            with suppress(LimitError):  # exact passes may be too large
                own = Passes(self._passes.marginal(positions, given), floats=True)
                engine = Engine(own.terms, "numpy")
                return Compiled(lambda _: engine, own).log_table(range(len(scope)), Evidence())
        dense.check_cells(scope, scope.volume() * size // limits.COMPILED_GAIN)
        engine, cells = self._given(given, scope.volume()), np.zeros(scope.volume())
        for part in blocks(len(cells) * bool(positions), len(self.scope), cells=2**22):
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
