"""Writing flat terms in nested form, in whichever of four shapes suits them.

1. Terms in a few variables become one table.
2. Exact terms become a chain of gates, if they have a narrow decision diagram.
3. A mixture becomes one term, in which a hidden variable chooses the class.
4. Otherwise each flat term becomes a nested term of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrpoly.algebra import dense
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import Flat, FlatSum, Term
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.numbers.coefficients import EXACT
from mlrpoly.networks.network import build
from mlrpoly.networks.tables import Factor, Gate, Table, conditional_if_sound, table_of

_SMALL_TABLE, _LARGEST_TABLE = 256, 2**20
# A table of classes by states is mostly ones, and not worth making, if it is this many times larger
# than the flat terms.
_SPARSE = 32
# But a plan for each of a model's many terms is slower still, so it may have this many cells.
_MANY_TERMS, _LARGEST_MIXTURE = 100, 2**23
_MOST_STATES, _DIAGRAM_WORK = 64, 300_000  # the width of a diagram, and the steps to find it


class FlatConditional(Monomials):
    """The monomials of a conditional table, which remember its child for when they are nested.

    The flat operations give plain monomials.
    """

    __slots__ = ("child",)

    def __init__(self, terms: Monomials, child: int) -> None:
        super().__init__(terms.scope, terms.values, terms.arrays)
        self.child = child

    def with_scope(self, scope: Scope) -> FlatConditional:
        return FlatConditional(super().with_scope(scope), self.child)


def as_nested(terms: Form) -> Nested:
    """Return the same function in nested form, on the same scope."""
    if isinstance(terms, Nested):
        return terms
    assert isinstance(terms, FlatSum)
    scope, used = terms.scope, terms.used()
    if isinstance(terms, FlatConditional):
        return Nested.of_factors(scope, [conditional_if_sound(as_table(terms, used), terms.child)])
    listed = list(terms.terms())
    if len(listed) > 1:
        by_class = len(listed) * sum(scope.sizes[position] for position in used)
        is_small = scope.volume(used) <= min(max(_SMALL_TABLE, by_class), _LARGEST_TABLE)
        if not is_mixture(terms):
            if is_small:
                return Nested.of_factors(scope, [as_table(terms, used)])
            if factors := _decision_diagram(terms):
                return Nested.of_factors(scope, factors)
        is_dense = by_class <= _SPARSE * terms.cells() + 4096
        is_learned = len(listed) > _MANY_TERMS and terms.has_floats() and not terms.may_cancel()
        if is_dense or (is_learned and by_class <= _LARGEST_MIXTURE):
            return Nested.of_factors(scope, _with_class(listed, scope.sizes))
    return Nested.collect(scope, (build(value, _unary(factors)) for value, factors in listed))


def is_mixture(terms: Form) -> bool:
    """Return whether these are factored floats, which one table would round and rob of classes."""
    return isinstance(terms, Products) and terms.has_floats() and len(terms.used()) > 2


def as_table(terms: Form, used: list[int]) -> Table:
    """Return the values of the terms, with an axis for each of the positions that they use."""
    cells = dense.to_array(terms.moved(terms.scope.only(used)))
    return table_of(used, cells.shape, cells.ravel().tolist())


def _unary(factors: Any) -> list[Table]:
    return [table_of([position], [len(weights)], weights) for position, weights in factors]


def _with_class(terms: list[Term], sizes: list[int]) -> list[Table]:
    """Return the tables of a mixture, in which the hidden axis -1 chooses the term."""
    held = [dict(factors) for _, factors in terms]
    tables = [table_of([-1], [len(terms)], (value for value, _ in terms))]
    for position in sorted(set().union(*held)):
        ones = (1,) * sizes[position]
        cells = [weight for factors in held for weight in factors.get(position, ones)]
        if any(type(cell) is float for cell in cells):
            cells = [
                float(cell) if type(cell) is int and cell in (0, 1) else cell for cell in cells
            ]
        tables.append(table_of([-1, position], [len(terms), len(ones)], cells))
    return tables


def _decision_diagram(terms: Flat) -> list[Factor] | None:
    """Return gates that read one variable after another, and a last table; None if too wide.

    Each state of a gate stands for a polynomial that can be left once the variables so far are set.
    So an event of many rules gets tables of 0 and 1, whatever minus signs its monomials have.
    """
    if not terms.number_types() <= EXACT:
        return None
    are_boxes = set(terms.map(lambda _: 1).numbers()) <= {0, 1}
    if not are_boxes and not terms.has_negative():  # A true mixture keeps its classes.
        return None
    # The variables of one short term stay together.
    order = list(dict.fromkeys(p for _, factors in terms.ordered_terms() for p, _ in factors))
    level, work = [terms.moved(terms.scope.only(order))], _DIAGRAM_WORK
    gates: list[Factor] = []
    for depth, position in enumerate(order):
        size = terms.scope.sizes[position]
        work -= size * sum(part.size() + len(order) for part in level)
        if work < 0 or len(level) > _MOST_STATES:
            return None
        parts = [part.contract({0: {code: 1}}) for part in level for code in range(size)]
        axes, shape = (~depth, position), (len(level), size)
        if depth == len(order) - 1:
            return [*gates, table_of(axes, shape, (part.as_number() for part in parts))]
        distinct: dict[Any, tuple[int, Any]] = {}
        codes = [distinct.setdefault(frozenset(p.terms()), (len(distinct), p))[0] for p in parts]
        gates.append(
            Gate(axes, np.array(codes, np.int32).reshape(shape), ~(depth + 1), len(distinct))
        )
        level = [part for _, part in distinct.values()]
    return None
