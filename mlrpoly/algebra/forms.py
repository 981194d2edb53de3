"""The forms that there are: which one an operation gives, and the conversions between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from mlrpoly.algebra import dense
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.labelled import to_labels
from mlrpoly.algebra.flat.merging import merge_terms
from mlrpoly.algebra.flat.terms import FlatSum, Term
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested import flattening
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.tables import Table, table_of
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import Coefficient, public
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.errors import ArgumentError, LimitError

FORMS: dict[str, type[Form]] = {"expanded": Monomials, "factored": Products, "nested": Nested}
"""Each holds those before it compactly, so an operation gives the last of its operands' forms."""

_FEW_CASES = 4096  # factored terms on the way to monomials, which may then merge
_LARGEST_TABLE = 2**12  # cells, beyond which nobody reads a table, and it is slow to fill
_SIMPLIFIERS = {"expanded": merge_terms, "factored": merge_terms, "nested": Nested.simplify}
_RANKS = {name: rank for rank, name in enumerate(FORMS)}


def by_form(table: Mapping[str, Any], terms: Form) -> Any:
    """A form's entry in a table of cases. A form that the table lacks is a fault in the package."""
    if terms.form not in table:
        raise NotImplementedError(f"This has no case for the {terms.form} form.")
    return table[terms.form]


def common_form(parts: Iterable[Form]) -> str:
    return max((part.form for part in parts), key=_RANKS.__getitem__, default="expanded")


def raised(terms: Form, form: str) -> Form:
    """The same function in this form or a later one, whichever comes first."""
    if _RANKS[terms.form] >= _RANKS[form]:
        return terms
    return as_form(terms, form, None, None)


def as_form(terms: Form, form: str, max_terms: int | None, max_size: int | None) -> Form:
    if form != Nested.form:
        return (as_expanded if form == Monomials.form else as_factored)(terms, max_terms)
    made = as_nested(terms)
    return made if made is terms else made.within(max_size)


def as_factored(terms: Form, max_terms: int | None = limits.TERMS) -> Products:
    if isinstance(terms, Nested):
        return flattening.factored(terms, max_terms)
    made: Products = by_form({"expanded": Products.of, "factored": Products.of}, terms)(terms)
    return made


def as_expanded(terms: Form, max_terms: int | None, deadline: Deadline = NEVER) -> Monomials:
    """One that may pass `max_terms` is refused before any monomial is built."""
    if isinstance(terms, Monomials):
        return terms
    most = None if max_terms is None else max(max_terms, _FEW_CASES)
    return as_factored(terms, most).expand(max_terms, deadline)


def flat_terms(terms: Form) -> list[Term] | None:
    """Each coefficient with its linear forms; None for the nested form."""
    return list(terms.terms()) if isinstance(terms, FlatSum) else None


def expanded_if_free(terms: Form, most: int) -> Form:
    """The expanded form if it has at most `most` terms, and otherwise the terms as they are."""
    if isinstance(terms, Products) and terms.expansion_size() <= most:
        return terms.expand(None)
    return terms


def simplify(terms: Form, deadline: Deadline = NEVER) -> Form:
    """The same function in the same form, merged where it can be. Nothing turns negative."""
    made: Form = by_form(_SIMPLIFIERS, terms)(terms, deadline)
    return made


def labelled_terms(terms: Form) -> list[tuple[Any, dict[str, Any]]]:
    if not isinstance(terms, FlatSum):
        raise ArgumentError(
            "A nested polynomial has no flat list of terms. Use tables() to see its parts, or "
            "as_form('factored') or as_form('expanded') first."
        )
    return list(to_labels(terms))


def labelled_tables(terms: Form) -> list[tuple[Coefficient, list[tuple[tuple[Any, ...], Array]]]]:
    """Each term's coefficient and tables. A visible axis has a name, and a hidden one a number."""

    def shown(table: Table) -> tuple[tuple[Any, ...], Array]:
        names = (terms.scope.variables[a].name if a >= 0 else ~a for a in table.axes)
        values = table.map(public).values if table.values.dtype == object else table.values
        values = values.astype(float if values.dtype == float else object)
        return tuple(names), values

    if isinstance(terms, Nested):
        return [(public(value), list(map(shown, network.tables))) for value, network in terms.terms]
    assert isinstance(terms, FlatSum)
    return [
        (public(value), [shown(table_of([p], [len(weights)], weights)) for p, weights in factors])
        for value, factors in terms.ordered_terms()
    ]


def as_table_if_smaller(terms: Form) -> Form:
    """The same function in the same form, with a number for each cell if that is less to read."""
    cells = terms.scope.volume()
    count = terms.size() if isinstance(terms, Nested) else len(terms)
    if not terms.scope or cells >= min(count, _LARGEST_TABLE) or terms.is_symbolic():
        return terms
    if not isinstance(terms, Nested) and cells * (1 + len(terms.scope)) >= terms.size():
        return terms
    try:
        values = dense.to_array(terms).ravel().tolist()
    except LimitError:
        return terms
    if isinstance(terms, Nested):
        table = table_of(range(len(terms.scope)), terms.scope.sizes, values)
        return Nested.of_tables(terms.scope, [table])
    return as_form(dense.from_cells(terms.scope, values), terms.form, None, None)
