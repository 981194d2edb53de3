"""Renaming variables, and putting polynomials in their place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from mlrpoly.algebra.flat.substitution import substitute_flat
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form, common_form, raised
from mlrpoly.algebra.nested.operations import substitute_nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import renamed
from mlrpoly.errors import VariableError

_CASES = {"expanded": substitute_flat, "factored": substitute_flat, "nested": substitute_nested}


def rename(terms: Form, names: Mapping[int, str]) -> Form:
    variables = [
        renamed(variable, names[position]) if position in names else variable
        for position, variable in enumerate(terms.scope)
    ]
    for name, count in Counter(variable.name for variable in variables).items():
        if count > 1:
            raise VariableError(
                f"Renaming would give two variables the name {name!r}. Choose another name, or "
                "use substitute to make one variable equal to another."
            )
    return terms.with_scope(Scope(variables))


def substitute(terms: Form, images: Mapping[int, Sequence[Form]]) -> Form:
    """Return the terms with each indicator replaced by `images[position][code]`.

    All are replaced at once. A variable's images must be events that sum to 1.
    """
    every_image = list(chain.from_iterable(images.values()))
    scope = terms.scope.without(images).union(v for image in every_image for v in image.scope)
    form = common_form([terms, *every_image])
    lifted = raised(terms, form)
    made: Form = by_form(_CASES, lifted)(lifted, images, scope)
    return made
