"""Answers single queries on a distribution, by the route that suits each.

`Queries` chooses between plain passes and the engine, and between NumPy and Numba. It also computes
expectations, which it reduces to the weights of evidence.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.compiling import blueprints
from mlrpoly.algebra.flat.terms import Term
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import flat_terms
from mlrpoly.base.arrays import Array, Floats
from mlrpoly.base.backends import numba_repays, numba_works
from mlrpoly.base.logarithms import TINY
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import (
    NUMERIC,
    ROUNDED,
    Coefficient,
    add_all,
    divide,
    has_floats,
    is_negative,
    is_symbolic,
    log_abs,
    public,
    rounded,
    times,
)
from mlrpoly.errors import ArgumentError
from mlrpoly.inference.engine import Engine, Parts, Task, kernels_for
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.routes import (
    DirectRoute,
    EngineRoute,
    Passes,
    Route,
    direct_route,
    restricted,
)

_LARGEST_UNCOMPILED = 100  # steps for which a plain pass is not worth a compilation
_CELL_MICROS = 3e-4  # for NumPy to read one number for one row
_LOG_CANCELLATION = math.log(1e-5)  # a sum this far below its largest part is redone exactly
_FEW_LINEAR = 4  # terms in one variable, beyond which all posteriors at once are cheaper


def default_backend() -> str:
    return "numba" if numba_works() else "numpy"


class Queries:
    """Holds one distribution's routes and engines, and builds each when it is first needed.

    `numeric` says that no coefficient holds a symbol. `rounded` says that, besides, some
    coefficient is a float, so that answers are floats.
    """

    def __init__(self, terms: Form) -> None:
        types = terms.number_types()
        self.numeric = types <= NUMERIC
        self.rounded = self.numeric and bool(types & ROUNDED)
        self.passes = Passes(terms, floats=self.rounded)
        self.terms, self.scope = self.passes.terms, terms.scope
        self._engines: dict[tuple[str, int | None], Engine] = {}
        self._kernels: dict[Task, set[str]] = {}

    @cached_property
    def size(self) -> int:
        """The steps of one pass. Nested terms are planned to tell it."""
        return self.terms.size()

    def engine(self, backend: str, threads: int | None = None) -> Engine:
        """Return the cached engine for a back end. Symbolic coefficients are refused."""
        if not self.numeric:
            raise ArgumentError(
                "This needs numbers, but the distribution has symbolic coefficients. Give the "
                "symbols values with substitute; for constants such as pi, use "
                "map_coefficients(float), and normalize the result."
            )
        if (backend, threads) not in self._engines:
            self._engines[backend, threads] = Engine(self.terms, backend, threads, self._parts)
        return self._engines[backend, threads]

    @cached_property
    def _parts(self) -> Parts:
        return blueprints(self.terms)

    def _engine_for(self, task: Task, rows: float) -> Engine:
        """Return the engine for a task of about `rows` rows. Numba starts only once that pays."""
        if not self.numeric or self.size <= _LARGEST_UNCOMPILED:
            return self.engine("numpy")
        if task not in self._kernels:
            self._kernels[task] = kernels_for(self._parts, task)
        kernels = self._kernels[task]
        if all(numba_repays(kernel, 0) for kernel in kernels):
            return self.engine("numba")
        engine = self.engine("numpy")
        seconds = 1e-6 * (engine.scorer.single_cost() + rows * self.size * _CELL_MICROS)
        repays = all(numba_repays(kernel, seconds) for kernel in kernels)
        return self.engine("numba") if repays else engine

    @cached_property
    def compiled(self) -> EngineRoute:
        return EngineRoute(self._engine_for, self.passes)

    def route(self, *evidence: Evidence, table: bool = False) -> Route:
        """Return the route for one query.

        The plain passes serve exact and symbolic models, evidence with symbolic or negative
        weights, and a small model unless a whole `table` is wanted. A network of floats is queried
        directly until it has earned compiling. All other models in floats take the engine.
        """
        if not self.rounded:
            return self.passes
        for part in evidence:
            if part.weighted and any(is_symbolic(w) or is_negative(w) for w in part.numbers()):
                return self.passes
        if self._direct and not self._engines and not self._direct.has_earned_compiling():
            return self._direct
        return self.passes if self.size <= _LARGEST_UNCOMPILED and not table else self.compiled

    @cached_property
    def _direct(self) -> DirectRoute | None:
        return direct_route(self.terms, self.passes)

    def table(self, positions: Sequence[int], given: Evidence) -> Array:
        """Return P(these variables | evidence), with an axis for each, as users get numbers."""
        if isinstance(route := self.route(given, table=True), DirectRoute | EngineRoute):
            logs = route.log_table(positions, given)
            if not ((logs < math.log(TINY)) & (logs > -math.inf)).any():
                return np.asarray(np.exp(logs))
            return np.asarray(np.frompyfunc(lambda log: public(wide.exp(log)), 1, 1)(logs), object)
        answer = np.frompyfunc(lambda cell: public(self.passes.answer(cell, given)), 1, 1)
        return np.asarray(answer(self.passes.exact_table(positions, given)), object)

    def log_table(self, positions: Sequence[int], given: Evidence) -> Floats:
        """Return log P(these variables | evidence) in floats, with an axis for each.

        A network that is not yet compiled first drops the tables that these variables do not need,
        so the whole of it may be too wide to plan.
        """
        is_part = len(positions) < len(self.scope) and self.numeric and not given.has_symbols()
        if is_part and self.terms.is_one_network() and not self._engines:
            own = EngineRoute.of_marginal(self.passes, positions, given)
            return own.log_table(range(len(positions)), Evidence())
        return self.compiled.log_table(positions, given)

    def within(self, event: Form) -> Queries:
        """Return the queries of this distribution given an event on the same scope."""
        product = logic.times_event(self.terms, event)
        return Queries(Passes(product, floats=False).conditioned(Evidence()))

    def mean(
        self, query: Evidence, function: Form | None, given: Evidence, event: Form | None
    ) -> Coefficient:
        """Return the expectation of `query` times `function`, given evidence and an event.

        None stands for the constant 1. A condition of probability 0 raises an error.
        """
        if function is None and event is None:
            return self.route(query, given).conditional(query, given)
        factors = [terms.exact() for terms in (function, event) if terms is not None]
        both = reduce(arithmetic.multiply, factors)
        if event is None:
            below = self.route(given).weight(given) if given else 1
        else:
            below = self._weigh(given, factors[-1])
        above = self._weigh(query & given, both)
        mean = self.passes.answer(divide(above, self.passes.divisor(below, given)), given)
        return mean if function is None else like_function(mean, function)

    def _weigh(self, evidence: Evidence, function: Form) -> Coefficient:
        """Return Σ_x P(x)·evidence(x)·function(x), for an exact function on this scope.

        The function's terms are weighed one by one. If their floats nearly cancel, the sum is
        redone in exact numbers.
        """
        # Settling the fixed variables first lets the terms that cancel do so exactly.
        function = restricted(function, Evidence(evidence.fixed)).moved(self.scope)
        if (terms := flat_terms(function)) is not None:
            parts = self._flat_parts(evidence, terms)
        else:
            parts = [self._nested_part(evidence, term) for term in function.split()]
        total = add_all(parts)
        rounds = any(map(has_floats, parts)) and not any(map(is_symbolic, parts))
        if rounds and log_abs(total) < max(map(log_abs, parts)) + _LOG_CANCELLATION:
            exact_terms = self.passes.exact_on([*function.used(), *evidence.weights()])
            return rounded(Queries(exact_terms)._weigh(evidence.exact(), function))
        return self.passes.answer(total, evidence)

    def _nested_part(self, evidence: Evidence, term: Form) -> Coefficient:
        """Weigh one nested term of a function, by multiplying it into the distribution."""
        # A term whose only minus sign is its coefficient's cannot cancel, so try both signs.
        cancels = term.may_cancel() and term.negate().may_cancel()
        terms = self.passes.exact_on([*term.used(), *evidence.weights()]) if cancels else self.terms
        return Passes(arithmetic.multiply(terms, term), floats=self.rounded).weight(evidence)

    def _flat_parts(self, evidence: Evidence, terms: list[Term]) -> list[Coefficient]:
        """Return the part that each flat term of a function has in the result of `_weigh`.

        A term is a product of weights on single variables, so it is weighed as soft evidence. If
        many terms hold just one variable, one computation of the posteriors serves them all.
        """
        route, parts = self.route(evidence), []
        n_linear = sum(len(factors) == 1 for _, factors in terms)
        whole = route.weight(evidence) if n_linear > _FEW_LINEAR else 0
        posteriors = route.posteriors(evidence) if whole and not is_negative(whole) else {}
        for value, factors in terms:
            rows = {p: {code: w for code, w in enumerate(form) if w} for p, form in factors}
            if len(rows) == 1 and (mean := _mean_of(rows, posteriors)) is not None:
                weight = times(whole, mean)
            else:
                fixed = {p: next(iter(row)) for p, row in rows.items() if list(row.values()) == [1]}
                joint = evidence & Evidence(fixed, {p: rows[p] for p in rows if p not in fixed})
                weight = self.route(joint).weight(joint)
            parts.append(times(value, weight))
        return parts


def like_function(value: Coefficient, function: Form) -> Coefficient:
    """Round a statistic of a function that has floats, so that it does not look exact."""
    return rounded(value) if function.has_floats() and not is_symbolic(value) else value


def _mean_of(
    rows: dict[int, dict[int, Coefficient]], posteriors: dict[int, list[Coefficient]]
) -> Coefficient | None:
    """Return the posterior mean of the weights on the one variable in `rows`.

    It returns None if that variable has no posterior, or if the posterior may have underflowed.
    """
    [(position, row)] = rows.items()
    found = posteriors.get(position)
    if found is None or any(type(found[code]) is float and found[code] < TINY for code in row):
        return None
    return add_all([times(weight, found[code]) for code, weight in row.items()])
