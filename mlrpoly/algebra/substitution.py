"""Renaming variables, and putting polynomials in their place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain, pairwise, starmap

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import Flat
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import by_form, common_form, raised
from mlrpoly.algebra.nested.operations import substitute_nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import renamed
from mlrpoly.algebra.semirings import Factor
from mlrpoly.base import limits
from mlrpoly.base.numbers.vectors import run_starts
from mlrpoly.errors import VariableError


def substitute_flat(terms: Flat, images: Mapping[int, Sequence[Form]], scope: Scope) -> Form:
    """Return the terms on `scope`, with each indicator replaced by `images[position][code]`.

    Variables without images stay. `scope` must hold them, and the variables of the images.
    """
    factored = isinstance(terms, Products)

    # Terms that agree on the replaced variables share one product of images.
    is_replaced = np.isin(terms.arrays.positions_in(terms.scope), list(images))
    heads, rests = (terms.arrays.of_entries(marks) for marks in (is_replaced, ~is_replaced))
    firsts = np.arange(len(terms))
    if found := heads.repeats(terms.scope):
        firsts[found[0]] = found[1]
    order = firsts.argsort(kind="stable")
    starts = run_starts(firsts[order])
    groups = terms.plain(terms.scope, terms.values[order], rests.taken(order)).slices(
        starmap(slice, pairwise([*starts.tolist(), len(terms)]))
    )
    shared = terms.plain(terms.scope, terms.values[order[starts]], heads.taken(order[starts]))

    moved = {position: [image.moved(scope) for image in row] for position, row in images.items()}

    def image_of(factor: Factor) -> Form:
        pairs = zip(moved[factor[0]], factor[1], strict=True)
        return arithmetic.sum_of([image.scale(weight) for image, weight in pairs if weight], scope)

    parts: list[Form] = [Products.constant(scope, 0)] if factored else []
    count = size = 0
    for (_, replaced), group in zip(shared.terms(), groups, strict=True):
        operands = [group.moved(scope), *map(image_of, replaced)]
        if factored:
            parts.append(arithmetic.factored_product(operands, scope))
        else:
            parts.append(reduce(arithmetic.multiply, operands))
        count, size = count + len(parts[-1]), size + parts[-1].size()
        if count > 2 * limits.TERMS or size > 2 * limits.FACTORS:  # merge before judging the size
            parts = [arithmetic.sum_of(parts, scope)]
            count, size = len(parts[0]), parts[0].size()
            limits.check_product(count, size, limits.TERMS)
    return arithmetic.sum_of(parts, scope)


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
