"""From a polynomial in any form to circuits. This is all that inference needs to know of it."""

from __future__ import annotations

from mlrpoly.algebra.flat.circuits import MonomialBlueprint, mixture_of
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form
from mlrpoly.algebra.nested.circuits import NestedBlueprint
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.circuits.blueprint import Blueprint, Mixture

_BLUEPRINTS = {"expanded": MonomialBlueprint, "factored": mixture_of, "nested": NestedBlueprint}


def blueprints(terms: Form) -> list[tuple[int, Blueprint | Mixture]]:
    """Return nonnegative parts, each after its sign of 1 or -1, whose signed sum is the terms.

    Terms without a negative number are a single part.
    """
    parts = [(1, terms)]
    if terms.has_negative():
        positive, negative, mixed = terms.exact().split_signs()
        parts = [(1, positive), (-1, negative)]
        if len(mixed):  # In nested form, gates keep track of the sign of a product.
            parts += zip((1, -1), as_nested(mixed).split_signs(), strict=False)
        parts = [(sign, part) for sign, part in parts if len(part)]
    return [(sign, by_form(_BLUEPRINTS, part)(part)) for sign, part in parts]
