"""Renaming variables, and putting polynomials in their place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any

from mlrpoly import limits
from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.coefficients import Coefficient
from mlrpoly.algebra.factored import Products
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.terms import AnyTerms, Factor
from mlrpoly.algebra.variables import renamed
from mlrpoly.errors import VariableError


def rename(terms: AnyTerms, names: Mapping[int, str]) -> AnyTerms:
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
    return type(terms)(Scope(variables), terms.coefficients)


def substitute(terms: AnyTerms, images: Mapping[int, Sequence[AnyTerms]]) -> AnyTerms:
    """With the indicator of each code of each position replaced by `images[position][code]`.

    All are replaced at once. A variable's images must be events that sum to 1.
    """
    every_image = list(chain.from_iterable(images.values()))
    scope = terms.scope.without(images).union(v for image in every_image for v in image.scope)
    factored = any(isinstance(part, Products) for part in [terms, *every_image])

    # Terms that agree on the replaced variables share one product of images.
    groups: dict[tuple[Factor, ...], dict[Any, Coefficient]] = {}
    for key, value in terms.coefficients.items():
        replaced = tuple(factor for factor in terms.factors(key) if factor[0] in images)
        entries = zip(key, terms.positions(key), strict=True)
        rest = tuple(entry for entry, position in entries if position not in images)
        groups.setdefault(replaced, {})[rest] = value

    moved = {position: [image.moved(scope) for image in row] for position, row in images.items()}

    def image_of(factor: Factor) -> AnyTerms:
        pairs = zip(moved[factor[0]], factor[1], strict=True)
        return arithmetic.sum_of([image.scale(weight) for image, weight in pairs if weight], scope)

    parts: list[AnyTerms] = [Products(scope, {})] if factored else []
    count = size = 0
    for replaced, rests in groups.items():
        operands = [type(terms)(terms.scope, rests).moved(scope), *map(image_of, replaced)]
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
