"""The forms that there are: which one an operation gives, and the conversions between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from mlrpoly.algebra.expanded import Monomials
from mlrpoly.algebra.factored import Products
from mlrpoly.algebra.flat.labelled import to_labels
from mlrpoly.algebra.flat.merging import merge_terms
from mlrpoly.algebra.form import Form
from mlrpoly.deadline import NEVER, Deadline

FORMS: dict[str, type[Form]] = {"expanded": Monomials, "factored": Products}
"""Each holds those before it at no cost, so an operation gives the last of its operands' forms."""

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
    made: Form = {"factored": Products.of}[form](terms)  # type: ignore[arg-type]
    return made


def as_factored(terms: Form) -> Products:
    made: Products = by_form({"expanded": Products.of, "factored": Products.of}, terms)(terms)
    return made


def as_expanded(terms: Form, max_terms: int | None, deadline: Deadline = NEVER) -> Monomials:
    """One that may pass `max_terms` is refused before any monomial is built."""
    return terms if isinstance(terms, Monomials) else as_factored(terms).expand(max_terms, deadline)


def expanded_if_free(terms: Form, most: int) -> Form:
    """The expanded form if it has at most `most` terms, and otherwise the terms as they are."""
    if isinstance(terms, Products) and terms.expansion_size() <= most:
        return terms.expand(None)
    return terms


def simplify(terms: Form, deadline: Deadline = NEVER) -> Form:
    """The same function in the same form, merged where it can be. Nothing turns negative."""
    made: Form = by_form({"expanded": merge_terms, "factored": merge_terms}, terms)(terms, deadline)
    return made


def labelled_terms(terms: Form) -> list[tuple[Any, dict[str, Any]]]:
    return list(by_form({"expanded": to_labels, "factored": to_labels}, terms)(terms))
