"""Entropy and conditional independence, from tables of a few variables."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from mlrpoly.algebra import arithmetic, distance
from mlrpoly.algebra.coefficients import simplified
from mlrpoly.algebra.fingerprint import fingerprint
from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries

_TABLE_CELLS = {False: 2**12, True: 2**20}  # for exact numbers, and for floats
_TRIED_CONTEXTS = 4


def entropies(queries: Queries, groups: Sequence[Sequence[int]], given: Evidence) -> list[float]:
    """The entropy of each group of variables, from one table of them all."""
    axes = list(dict.fromkeys(position for group in groups for position in group))
    table = queries.float_table(axes, given)
    found = []
    for group in groups:
        cells = table.sum(axis=tuple(a for a, position in enumerate(axes) if position not in group))
        cells = np.ravel(cells)[np.ravel(cells) > 0]
        found.append(max(0.0, -float(cells @ np.log(cells))))
    return found


def independent(
    queries: Queries, sides: Sequence[list[int]], context: list[int], given: Evidence, rtol: float
) -> bool:
    """Whether P(a, b, c)·P(c) = P(a, c)·P(b, c) everywhere; for floats, to within `rtol`."""
    (first, second), scope = sides, queries.scope
    if not context or scope.volume([*first, *second, *context]) <= _TABLE_CELLS[queries.rounded]:
        table = queries.table([*context, *first, *second], given)
        table = table.reshape(-1, scope.volume(first), scope.volume(second))
        joint = table * table.sum(axis=(1, 2), keepdims=True)
        apart = table.sum(axis=2, keepdims=True) * table.sum(axis=1, keepdims=True)
        if queries.rounded:
            return bool((abs(joint - apart) <= rtol * np.maximum(joint, apart)).all())
        return not any(map(simplified, (joint - apart).flat))
    if queries.numeric:  # dependence usually shows in the first context drawn
        for row in queries.sample(_TRIED_CONTEXTS, given, np.random.default_rng(0)).tolist():
            fixed = Evidence({position: row[position] for position in context})
            if not independent(queries, sides, [], given & fixed, rtol):
                return False
    return _identity_holds(queries, sides, context, given, rtol)


def _identity_holds(
    queries: Queries, sides: Sequence[list[int]], context: list[int], given: Evidence, rtol: float
) -> bool:
    """The same identity between polynomials in the context, which may be too wide for a table."""
    terms = queries.marginal([*sides[0], *sides[1], *context], given)
    first, second = range(len(sides[0])), range(len(sides[0]), sum(map(len, sides)))

    def part(codes: dict[int, int]) -> AnyTerms:
        return terms.contract({p: {codes[p]: 1} if p in codes else None for p in (*first, *second)})

    whole = part({})
    for states in product(*map(range, terms.scope.sizes[: second.stop])):
        codes = dict(enumerate(states))
        joint = arithmetic.multiply(part(codes), whole)
        left, right = (part({p: codes[p] for p in side}) for side in (first, second))
        apart = arithmetic.multiply(left, right)
        if fingerprint(joint) != fingerprint(apart) and not (
            queries.rounded and distance.is_close(joint, apart, max(rtol, 1e-6))
        ):
            return False
    return True
