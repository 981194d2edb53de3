"""The three forms: which one an operation gives, and the conversions between them.

Code that needs a case for each form keeps a dict by the form's name, and reads it with `by_form`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from mlrpoly.algebra import dense
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.expanding import expand, expansion_size
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.labelled import to_labels
from mlrpoly.algebra.flat.merging import merge_terms
from mlrpoly.algebra.flat.terms import FlatSum, Term
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested import flattening
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, public
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.networks.tables import Table, table_of

FORMS: dict[str, type[Form]] = {"expanded": Monomials, "factored": Products, "nested": Nested}
"""Each holds those before it compactly, so an operation gives the last of its operands' forms."""

_FEW_CASES = 4096  # factored terms on the way to monomials, which may then merge
_LARGEST_TABLE = 2**12  # cells, beyond which nobody reads a table, and it is slow to fill
# A fold takes a step in Python for each cell of a plan. On a larger plan than this, up to so many
# passes on whole arrays are quicker.
_FOLDED_SIZE, _FEW_PASSES = 2**12, 64
QUICK_EXPANSION = 2000  # monomials
_MODEL_CELLS = 100
_SIMPLIFIERS = {"expanded": merge_terms, "factored": merge_terms, "nested": Nested.simplify}
_RANKS = {name: rank for rank, name in enumerate(FORMS)}


def by_form(table: Mapping[str, Any], terms: Form) -> Any:
    """Return a form's entry in a dict of cases. A missing case is a fault in the package."""
    if terms.form not in table:
        raise NotImplementedError(f"This has no case for the {terms.form} form.")
    return table[terms.form]


def common_form(parts: Iterable[Form]) -> str:
    return max((part.form for part in parts), key=_RANKS.__getitem__, default="expanded")


def raised(terms: Form, form: str) -> Form:
    """Return the same function in this form, unless it is in a later one already."""
    if _RANKS[terms.form] >= _RANKS[form]:
        return terms
    return as_nested(terms) if form == Nested.form else as_form(terms, form, None, None)


def as_form(terms: Form, form: str, max_terms: int | None, max_size: int | None) -> Form:
    """Return the same function in this form. The limits are for flat and for nested results."""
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
    """Multiply out. A result that may pass `max_terms` is refused before it is built."""
    if isinstance(terms, Monomials):
        return terms
    most = None if max_terms is None else max(max_terms, _FEW_CASES)
    return expand(as_factored(terms, most), max_terms, deadline)


def flat_terms(terms: Form) -> list[Term] | None:
    """Return each coefficient with its linear forms, or None for the nested form."""
    return list(terms.terms()) if isinstance(terms, FlatSum) else None


def expanded_if_free(terms: Form, most: int) -> Form:
    """Return the expanded form if it has at most `most` terms, and else the terms as they are."""
    if isinstance(terms, Products) and expansion_size(terms) <= most:
        return expand(terms, None)
    return terms


def is_model(terms: Form) -> bool:
    """Return whether terms are like those of a model, which are best not multiplied out.

    Exact monomials never count, since they are what the solvers take.
    """
    is_large = terms.written_cells() > _MODEL_CELLS
    if terms.form == "expanded":
        return is_large and terms.has_floats()
    if is_large or (terms.has_floats() and terms.degree() > 2):
        return True
    return isinstance(terms, Products) and expansion_size(terms) > QUICK_EXPANSION


def simplify(terms: Form, deadline: Deadline = NEVER) -> Form:
    """Merge terms wherever that can be done within their form. Nothing turns negative."""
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
    """List each term's coefficient and tables. A hidden axis has a number in place of a name."""

    def shown(table: Table) -> tuple[tuple[Any, ...], Array]:
        names = (terms.scope.variables[a].name if a >= 0 else ~a for a in table.axes)
        values = table.map(public).values if table.values.dtype == object else table.values
        values = values.astype(float if values.dtype == float else object)
        return tuple(names), values

    if isinstance(terms, Nested):
        return [
            (public(value), [*map(shown, n.tables), *(shown(gate.as_table()) for gate in n.gates)])
            for value, n in terms.terms
        ]
    assert isinstance(terms, FlatSum)
    return [
        (public(value), [shown(table_of([p], [len(weights)], weights)) for p, weights in factors])
        for value, factors in terms.ordered_terms()
    ]


def as_table_if_smaller(terms: Form) -> Form:
    """Return the same function in the same form, with a number for each cell if that is shorter."""
    cells = terms.scope.volume()
    if not terms.scope or cells >= _LARGEST_TABLE or terms.is_symbolic():
        return terms
    if isinstance(terms, Nested):
        return _as_nested_table(terms) if cells < terms.size() else terms
    if cells >= len(terms) or cells * (1 + len(terms.scope)) >= terms.size():
        return terms
    try:
        values = dense.to_array(terms).ravel().tolist()
    except LimitError:
        return terms
    return as_form(dense.from_cells(terms.scope, values), terms.form, None, None)


def _as_nested_table(terms: Nested) -> Nested:
    """Tabulate nested terms. One gradient gives all the states of the last variable at once."""
    scope = terms.scope
    if terms.size() <= _FOLDED_SIZE or scope.volume() > _FEW_PASSES * scope.sizes[-1]:
        try:
            values = dense.to_array(terms).ravel().tolist()
        except LimitError:
            return terms
    else:
        cases = product(*map(range, scope.sizes[:-1]))
        weights = ({position: {code: 1} for position, code in enumerate(case)} for case in cases)
        values = [cell for rows in weights for cell in terms.gradient(rows)[-1]]
    return Nested.of_factors(scope, [table_of(range(len(scope)), scope.sizes, values)])
