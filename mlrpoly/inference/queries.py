"""One query at a time: exact passes for exact or small distributions, and the engine otherwise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrpoly import limits
from mlrpoly.algebra import dense, wide
from mlrpoly.algebra.coefficients import (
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
    simplified,
    times,
)
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.arrays import MISSING, Array, Codes, Floats, blocks, code_type
from mlrpoly.backends import numba_works
from mlrpoly.errors import ArgumentError, ZeroProbabilityError, listing
from mlrpoly.inference.evidence import Evidence, exact_weights
from mlrpoly.inference.passes import all_marginals, restricted
from mlrpoly.inference.scorer import TINY, Mixture, shares

if TYPE_CHECKING:
    from mlrpoly.inference.engine import Engine

_SMALL = 100  # terms and factors for which a plain pass is not worth a compilation
_CANCELLATION = math.log(1e-5)


def default_backend() -> str:
    return "numba" if numba_works() else "numpy"


def impossible(scope: Scope, given: Evidence) -> ZeroProbabilityError:
    shown = "" if given.weighted else listing(scope.labelled(given.fixed).items())
    return ZeroProbabilityError(
        f"The evidence {shown + ' ' if given.fixed and shown else ''}has probability 0, so nothing "
        "can be conditioned on it. Check it with prob first, or give less evidence."
    )


class Queries:
    """The answers of one distribution, with its engines cached."""

    def __init__(self, terms: AnyTerms) -> None:
        types = terms.number_types()
        self.signed = terms.may_cancel()
        """If so, every pass is exact, since a rounded sum could be all rounding."""
        self.terms, self.scope = terms.exact() if self.signed else terms, terms.scope
        self.numeric = types <= NUMERIC
        self.rounded = self.numeric and bool(types & ROUNDED)
        self.size = terms.size()
        self.small = self.size <= _SMALL
        self._engines: dict[tuple[str, int | None], Engine] = {}

    def engine(self, backend: str, threads: int | None = None) -> Engine:
        from mlrpoly.inference.engine import Engine

        if not self.numeric:
            raise ArgumentError(
                "This needs numbers, but the distribution has symbolic coefficients. Use "
                "map_coefficients, with lambda c: c.subs(...) for symbols or float for constants, "
                "and normalize the result."
            )
        if (backend, threads) not in self._engines:
            self._engines[backend, threads] = Engine(self.terms, backend, threads)
        return self._engines[backend, threads]

    @cached_property
    def own_engine(self) -> Engine:
        return self.engine("numpy" if self.small else default_backend())

    def _compiles(self, evidence: Evidence) -> bool:
        weights = (weight for row in evidence.weighted.values() for weight in row.values())
        return (
            self.rounded
            and not self.small
            and not any(is_symbolic(weight) or is_negative(weight) for weight in weights)
        )

    def weight(self, evidence: Evidence, function: AnyTerms | None = None) -> Coefficient:
        """Σ_x P(x)·evidence(x)·function(x), for a function on this scope."""
        if function is not None:
            return self._weigh(evidence, function)
        if self._compiles(evidence):
            return wide.exp(self.own_engine.log_weight(evidence))
        total = simplified(self.terms.total(self._safe(evidence).weights()))
        return self._as_given(total, evidence)

    def _safe(self, evidence: Evidence) -> Evidence:
        return evidence.exact() if self.signed else evidence

    def _as_given(self, value: Coefficient, evidence: Evidence) -> Coefficient:
        """A float where the model or the evidence holds floats, however it was computed."""
        rounds = (self.rounded or evidence.has_floats()) and not is_symbolic(value)
        return rounded(value) if rounds else value

    def _weigh(self, evidence: Evidence, function: AnyTerms) -> Coefficient:
        # Settling the fixed variables first lets the terms that cancel do so exactly.
        function = restricted(function.exact(), Evidence(evidence.fixed)).moved(self.scope)
        linear = sum(len(key) == 1 for key in function.coefficients)
        marginals = self._marginals(evidence) if linear > 4 else None
        parts = []
        for key, value in function.coefficients.items():
            rows = {p: {c: w for c, w in enumerate(form) if w} for p, form in function.factors(key)}
            if marginals is not None and len(rows) == 1 and _in_range(marginals, rows):
                [(position, row)] = rows.items()
                weight = add_all([times(w, marginals[position][code]) for code, w in row.items()])
            else:
                fixed = {p: next(iter(row)) for p, row in rows.items() if list(row.values()) == [1]}
                soft = {position: row for position, row in rows.items() if position not in fixed}
                weight = self.weight(evidence & Evidence(fixed, dict(soft)))
            parts.append(times(value, weight))
        total = simplified(add_all(parts))
        rounds = any(map(has_floats, parts)) and not any(map(is_symbolic, parts))
        if rounds and log_abs(total) < max(map(log_abs, parts)) + _CANCELLATION:
            return rounded(Queries(self.terms.exact()).weight(evidence.exact(), function))
        return self._as_given(total, evidence)

    def ratio(self, above: Coefficient, below: Coefficient, given: Evidence) -> Coefficient:
        # A total can be below 0 only within the tolerance that `normalize` was given.
        if not below or is_negative(below):
            raise impossible(self.scope, given)
        value = simplified(divide(above, below))
        return rounded(value) if self.rounded and not is_symbolic(value) else value

    def log_prob(self, query: Evidence, given: Evidence) -> float | None:
        """The engine's answer, or None if this query is not one for the engine."""
        if not (self._compiles(query) and self._compiles(given)):
            return None
        result = self.own_engine.log_query(query, given)
        if math.isnan(result):
            raise impossible(self.scope, given)
        return result

    def conditioned(self, given: Evidence) -> AnyTerms:
        """The distribution of the variables that the evidence does not fix."""
        terms = restricted(self.terms, self._safe(given))
        total = simplified(terms.total())
        if not total or is_negative(total):
            raise impossible(self.scope, given)
        return terms.divide(total)

    def _marginals(self, given: Evidence) -> dict[int, list[Coefficient]]:
        """For each variable not fixed, the weight of the evidence together with each state."""
        free = [position for position in range(len(self.scope)) if position not in given.fixed]
        if not self._compiles(given):
            rows = all_marginals(restricted(self.terms, self._safe(given)))
            return dict(zip(free, rows, strict=True))
        if not (weight := self.weight(given)):
            return {position: [0] * self.scope.sizes[position] for position in free}
        return {p: [times(weight, x) for x in row] for p, row in self.posteriors(given).items()}

    def posteriors(self, given: Evidence) -> dict[int, list[Coefficient]]:
        if not self._compiles(given):
            total = self.weight(given)
            self.ratio(total, total, given)
            return {
                position: [self.ratio(at_least_zero(part), total, given) for part in row]
                for position, row in self._marginals(given).items()
            }
        engine = self._engine_given(given)
        values = engine.conditionals(engine.row(given))[0].tolist()
        spans = enumerate(pairwise(self.scope.offsets))
        return {p: values[low:high] for p, (low, high) in spans if p not in given.fixed}

    def _engine_given(self, given: Evidence) -> Engine:
        """An engine on the whole scope that has absorbed the soft part of possible evidence."""
        if given.has_symbols():
            raise ArgumentError("This needs numbers, but a likelihood is symbolic.")
        _check_possible(self.own_engine, given)
        if not given.weighted:
            return self.own_engine
        return Queries(self.conditioned(Evidence({}, given.weighted))).engine("numpy")

    def sample(self, count: int, given: Evidence, rng: np.random.Generator) -> Codes:
        engine = self._engine_given(given)
        row = engine.row(given).astype(code_type(max(self.scope.sizes, default=1)))
        return engine.complete(np.repeat(row, count, axis=0), rng)

    def marginal(self, positions: Sequence[int], given: Evidence | None = None) -> AnyTerms:
        """The distribution of these variables, in this order, even where evidence fixes one."""
        terms, scope = self.terms, self._scope_of(positions)
        if given and (given.fixed or given.weighted):
            fixed = {p: code for p, code in given.fixed.items() if p not in positions}
            soft = {p: row for p, row in given.weights().items() if p not in fixed}
            terms = self.conditioned(Evidence(fixed, soft))
        others = [p for name, p in terms.scope.positions.items() if name not in scope.positions]
        return terms.contract(dict.fromkeys(others)).moved(scope)

    def _scope_of(self, positions: Sequence[int]) -> Scope:
        return Scope(self.scope.variables[position] for position in positions)

    def in_floats(self, given: Evidence) -> bool:
        return self.rounded and not given.has_symbols()

    def exact_table(self, positions: Sequence[int], given: Evidence) -> Array:
        """P(these variables | evidence), with an axis for each, in exact numbers."""
        dense.check_cells(self._scope_of(positions))
        table = dense.to_array(Queries(self.terms.exact()).marginal(positions, given.exact()))
        settle = np.frompyfunc(lambda value: at_least_zero(simplified(value)), 1, 1)
        return np.asarray(settle(table), object)

    def conditional_table(self, positions: Sequence[int], given: Evidence) -> tuple[Array, Array]:
        """(cases, states) for the last variable given the others, and the impossible cases."""
        size = self.scope.sizes[positions[-1]]
        if self.in_floats(given):
            table, peaks = shares(self.log_table(positions, given).reshape(-1, size))
            empty = peaks == -np.inf
            return table / np.where(empty, np.nan, table.sum(axis=1))[:, None], empty

        def share(part: Coefficient, total: Coefficient) -> Coefficient:
            if not total:
                return math.nan
            return public(self._as_given(simplified(divide(part, total)), given))

        table = self.exact_table(positions, given).reshape(-1, size)
        totals = table.sum(axis=1, keepdims=True)
        return np.frompyfunc(share, 2, 1)(table, totals), totals[:, 0] == 0

    def log_table(self, positions: Sequence[int], given: Evidence) -> Floats:
        """log P(these variables | evidence), with an axis for each. No case is too light for it."""
        scope = self._scope_of(positions)
        dense.check_cells(scope, scope.volume() * self.size // limits.COMPILED_GAIN)
        engine, cells = self._engine_given(given), np.zeros(scope.volume())
        for part in blocks(len(cells) * bool(positions), len(self.scope), cells=2**22):
            known = np.repeat(engine.row(given), part.stop - part.start, axis=0)
            query = np.full_like(known, MISSING)
            states = np.unravel_index(np.arange(part.start, part.stop), scope.sizes)
            query[:, positions] = np.stack(states, axis=1)
            cells[part] = engine.log_prob(query, known if given.fixed else None)
        return cells.reshape(scope.sizes)


def term_shares(engine: Engine, given: Evidence) -> Floats:
    """The part of the evidence's probability that each term carries; below 0 where the term is."""
    scorer, weights = engine.scorer, given.weights()
    _check_possible(engine, given)
    if isinstance(scorer, Mixture):
        logs = scorer.weighted_term_logs(weights)
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs)))
    terms, weights = engine.terms, exact_weights(weights)
    parts = [terms.only(key).exact().total(weights) for key in terms.coefficients]
    whole = sum(parts)
    return np.array([float(min(max(divide(part, whole), -1e308), 1e308)) for part in parts])


def _in_range(marginals: dict[int, list[Coefficient]], rows: dict[int, Any]) -> bool:
    """Whether none of these states' marginals may have underflowed beside the others."""
    [(position, row)] = rows.items()
    values = marginals[position]
    if not all(type(value) in ROUNDED for value in values):
        return True
    return min(log_abs(values[code]) for code in row) > max(map(log_abs, values)) + math.log(TINY)


def _check_possible(engine: Engine, given: Evidence) -> None:
    if engine.log_weight(given) == -math.inf:
        raise impossible(engine.scope, given)


def at_least_zero(value: Coefficient) -> Coefficient:
    """A probability, without the deficit that a tolerance in `normalize` can leave."""
    return 0 if is_negative(value) else value
