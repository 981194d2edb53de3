"""Operations that have a way of their own for nested terms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.events import gate
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import is_negative, log_abs, rounded
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base import limits
from mlrpoly.base.ordering import interaction_graph


def substitute_nested(terms: Nested, images: Mapping[int, Sequence[Form]], scope: Scope) -> Form:
    """Each replaced variable becomes a hidden one, with a table that ties it to its images."""
    taken = {*scope.positions, *terms.scope.positions}
    prefix = "#" * (1 + max(map(len, taken)))  # so that the stand-ins' names are new
    stand_ins = {p: Variable(f"{prefix}{p}", range(terms.scope.sizes[p])) for p in images}
    parts: list[Form] = [
        terms.with_scope(Scope(stand_ins.get(p, v) for p, v in enumerate(terms.scope)))
    ]
    for position in set(images).intersection(terms.used()):
        own, row = Scope([stand_ins[position]]), images[position]
        states = [Monomials(own, {(code,): 1}) for code in range(len(row))]
        if len(row) == 2:
            parts.append(gate(lambda a, b: 1 - (a - b) ** 2, [states[1], row[1]]))
        else:
            parts.append(arithmetic.sum_of(list(map(arithmetic.multiply, states, row))))
    whole = arithmetic.nested_product(parts, scope, max(limits.SIZE, 2 * terms.size()))
    # A stand-in that no term holds has no tie, and any one state will do for it.
    tied = {stand_ins[position].name for position in terms.used() if position in images}
    weights = {
        whole.scope.positions[v.name]: None if v.name in tied else {0: 1}
        for v in stand_ins.values()
    }
    return whole.contract(weights).moved(scope)


def are_separated(terms: Form, first: Iterable[int], second: Iterable[int]) -> bool:
    """Whether only the other visible variables link these two sets, in one nested term."""
    if not isinstance(terms, Nested) or len(terms) != 1:
        return False
    graph, goals = interaction_graph(t.axes for t in terms.terms[0][1].tables), set(second)
    seen = set(queue := list(first))
    for axis in queue:
        around = graph.get(axis, set())
        if around & goals:
            return False
        fresh = {other for other in around - seen if other < 0}
        seen |= fresh
        queue += fresh
    return True


class NestedSquare:
    """The mean of p² over all assignments, from the product of the terms with themselves."""

    def __init__(self, terms: Nested) -> None:
        terms = terms.map_numbers(rounded)
        plain = terms.map_numbers(abs) if terms.has_negative() else terms
        square = terms.multiply(terms, limits.TERMS)
        total, volume = square.total(), log_abs(terms.scope.volume())
        bound = total if plain is terms else plain.multiply(plain, limits.TERMS).total()
        self._log = -math.inf if is_negative(total) else log_abs(total) - volume
        self.log_scale = (log_abs(bound) - volume) / 2
        steps = max((len(network.tables) for _, network in square.terms), default=0)
        self._rounding = 2.0**-50 * (steps + 4 + volume + min(abs(self.log_scale), 1e9))

    def mean(self, log_unit: float) -> tuple[float, float]:
        """The mean square in units of exp(log_unit)², and a bound on its rounding error."""
        if self.log_scale == -math.inf:
            return 0.0, 0.0
        error = self._rounding * math.exp(2 * (self.log_scale - log_unit))
        return math.exp(self._log - 2 * log_unit), error
