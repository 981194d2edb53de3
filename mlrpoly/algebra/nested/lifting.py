"""Flat terms in nested form, in whichever of four shapes suits them."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrpoly.algebra import dense
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import FlatSum, Term
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.network import build
from mlrpoly.algebra.nested.tables import Table, mask_table, table_of
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import EXACT

_SMALL_TABLE, _LARGEST_TABLE = 256, 2**20
_SPARSE = 32  # times the flat size, beyond which a table of terms by states is mostly ones
_MOST_STATES, _DIAGRAM_WORK = 64, 300_000


def nested(terms: FlatSum[Any]) -> Nested:
    scope, listed, used = terms.scope, list(terms.terms()), terms.used()
    by_class = len(listed) * sum(scope.sizes[position] for position in used)
    # A table would round a float mixture's sums, and lose its classes.
    is_mixture = isinstance(terms, Products) and terms.has_floats() and len(used) > 2
    if len(listed) < 2:
        tables = None
    elif not is_mixture and scope.volume(used) <= min(max(_SMALL_TABLE, by_class), _LARGEST_TABLE):
        cells = dense.to_array(terms.moved(scope.only(used)))
        tables = [table_of(used, cells.shape, cells.ravel().tolist())]
    else:
        tables = None if is_mixture else _decision_diagram(terms)
        if tables is None and by_class <= _SPARSE * terms.cells() + 4096:
            tables = _with_class(listed, scope.sizes)
    if tables is not None:
        return Nested.of_tables(scope, tables, max_size=None)
    return Nested.collect(scope, (build(value, _unary(factors)) for value, factors in listed))


def _unary(factors: Any) -> list[Table]:
    return [table_of([position], [len(weights)], weights) for position, weights in factors]


def _with_class(terms: list[Term], sizes: list[int]) -> list[Table]:
    """One hidden variable chooses the term."""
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


def _decision_diagram(terms: FlatSum[Any]) -> list[Table] | None:
    """Gates that read one variable after another, if few distinct polynomials are ever left.

    So an event of many rules gets tables of 0 and 1, whatever minus signs its monomials have.
    """
    if not terms.number_types() <= EXACT or (
        isinstance(terms, Products) and not terms.has_negative()
    ):
        return None
    # The variables of one short term stay together.
    order = list(dict.fromkeys(p for _, factors in terms.ordered_terms() for p, _ in factors))
    level, work = [terms.moved(terms.scope.only(order))], _DIAGRAM_WORK
    tables: list[Table] = []
    for depth, position in enumerate(order):
        size = terms.scope.sizes[position]
        work -= size * sum(part.size() + len(order) for part in level)
        if work < 0 or len(level) > _MOST_STATES:
            return None
        parts = [part.contract({0: {code: 1}}) for part in level for code in range(size)]
        axes, shape = (~depth, position), (len(level), size)
        if depth == len(order) - 1:
            return [*tables, table_of(axes, shape, (part.as_number() for part in parts))]
        distinct: dict[Any, tuple[int, Any]] = {}
        codes = [distinct.setdefault(frozenset(p.terms()), (len(distinct), p))[0] for p in parts]
        mask = np.reshape(codes, (*shape, 1)) == np.arange(len(distinct))
        tables.append(mask_table((*axes, ~(depth + 1)), mask))
        level = [part for _, part in distinct.values()]
    return None


def as_nested(terms: Form) -> Nested:
    if isinstance(terms, Nested):
        return terms
    assert isinstance(terms, FlatSum)
    return nested(terms)
