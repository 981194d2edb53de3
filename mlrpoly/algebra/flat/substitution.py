"""Putting events in the place of variables, in flat terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Factor
from mlrpoly.base import limits


def substitute_flat(
    terms: FlatSum[Any], images: Mapping[int, Sequence[Form]], scope: Scope
) -> Form:
    """Return the terms on `scope`, with each indicator replaced by `images[position][code]`.

    Variables without images stay. `scope` must hold them, and the variables of the images.
    """
    factored = isinstance(terms, Products)

    # Terms that agree on the replaced variables share one product of images.
    groups: dict[tuple[Factor, ...], dict[Any, Coefficient]] = {}
    for key, value in terms.items():
        replaced = tuple(factor for factor in terms.factors(key) if factor[0] in images)
        entries = zip(key, terms.positions(key), strict=True)
        rest = tuple(entry for entry, position in entries if position not in images)
        groups.setdefault(replaced, {})[rest] = value

    moved = {position: [image.moved(scope) for image in row] for position, row in images.items()}

    def image_of(factor: Factor) -> Form:
        pairs = zip(moved[factor[0]], factor[1], strict=True)
        return arithmetic.sum_of([image.scale(weight) for image, weight in pairs if weight], scope)

    parts: list[Form] = [Products.constant(scope, 0)] if factored else []
    count = size = 0
    for replaced, rests in groups.items():
        operands = [
            terms.collect(terms.scope, rests.items()).moved(scope),
            *map(image_of, replaced),
        ]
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
