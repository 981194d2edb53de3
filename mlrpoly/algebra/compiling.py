"""From a polynomial in any form to circuits. This is all that inference needs to know of it."""

from __future__ import annotations

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.circuits import MonomialBlueprint, mixture_of
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.nested.circuits import NestedBlueprint
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.circuits.blueprint import Blueprint, Mixture
from mlrpoly.circuits.layered import LayeredScorer
from mlrpoly.circuits.scorer import TermScorer

_BLUEPRINTS = {"expanded": MonomialBlueprint, "factored": mixture_of, "nested": NestedBlueprint}


def sides(terms: Form) -> tuple[Form, Form]:
    """Return a and b, neither of which holds a negative number, such that the terms are a - b."""
    if terms.map(abs).has_negative():  # Tables are multiplied then, which must not round.
        terms = terms.exact()
    positive, negative, mixed = terms.split_signs()
    if not mixed:
        return positive, negative
    more, less, _ = as_nested(mixed).split_signs()  # Gates keep track of the sign of a product.
    return arithmetic.add(positive, more), arithmetic.add(negative, less)


def blueprints(terms: Form) -> list[tuple[int, Blueprint | Mixture]]:
    """Return nonnegative parts, each after its sign of 1 or -1, whose signed sum is the terms.

    Terms without a negative number are a single part.
    """
    parts = [(1, terms)]
    if terms.has_negative():
        parts = [(sign, part) for sign, part in zip((1, -1), sides(terms), strict=True) if part]
    return [(sign, by_form(_BLUEPRINTS, part)(part)) for sign, part in parts]


def scorer_of(terms: Form) -> TermScorer:
    """Return NumPy's scorer for terms with no negative number."""
    return LayeredScorer.of(by_form(_BLUEPRINTS, terms)(terms))
