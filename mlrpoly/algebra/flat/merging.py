"""Shortening a flat polynomial without changing its function, as in x·y + x·~y = x.

Each round finds families of terms that differ in one variable only, by Zobrist hashing, and
greedily rewrites each family in fewer terms. The result need not be the shortest possible.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from typing import Any, TypeVar

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.numbers.coefficients import Coefficient, add_all, is_negative, plus, times
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.base.deadline import NEVER, Deadline

Flat = TypeVar("Flat", bound=FlatSum[Any])


def merge_terms(terms: Flat, deadline: Deadline = NEVER) -> Flat:
    """Merge until no merge leaves fewer terms. Nonnegative terms stay nonnegative."""
    if terms.is_symbolic():
        terms = terms.map_numbers(simplified)
    if isinstance(terms, Monomials) and 1 in terms.scope.sizes:  # such an indicator is always 1
        sizes, owners = terms.scope.sizes, terms.scope.owners
        pairs = terms.items()
        stripped = ((tuple(k for k in key if sizes[owners[k]] > 1), value) for key, value in pairs)
        terms = terms.collect(terms.scope, stripped)
    while len(merged := _one_round(terms, deadline)) < len(terms):
        terms = merged
    return terms


def _one_round(terms: Flat, deadline: Deadline) -> Flat:
    """Merge families of terms that are alike but for one variable, each term at most once."""
    # A term's tag is the sum of its entries' tags, so the tag of a term less one entry costs one
    # subtraction, whatever its degree.
    rng = random.Random(0)
    tags: dict[Any, int] = defaultdict(lambda: rng.getrandbits(128))
    by_tag, families = {}, defaultdict(list)
    left = dict(terms.items())
    for key in deadline.watch(left):
        own = [tags[entry] for entry in key]
        whole = sum(own)
        by_tag[whole] = key
        for position, tag in zip(terms.positions(key), own, strict=True):
            families[whole - tag, position].append(key)

    new: list[tuple[Any, Coefficient]] = []
    for (tag, position), members in deadline.watch(families.items()):
        family = [key for key in (*members, by_tag.get(tag)) if key in left]
        if len(family) < 2:
            continue
        rests = {_without(terms, key, position) for key in family}
        if len(rests) == 1:
            merged = _merge(terms, {key: left[key] for key in family}, rests.pop(), position)
            if len(merged) < len(family):
                new += merged
                for key in family:
                    del left[key]
    return terms.collect(terms.scope, [*left.items(), *new])


def _without(terms: FlatSum[Any], key: Any, position: int) -> Any:
    return tuple(e for e, own in zip(key, terms.positions(key), strict=True) if own != position)


def _merge(
    terms: FlatSum[Any], family: dict[Any, Coefficient], rest: Any, position: int
) -> list[tuple[Any, Coefficient]]:
    """Return a family's sum as `(key, coefficient)` pairs. `rest` is the key that its terms share.

    Factored terms become one term. For monomials, a common value of the states moves to `rest`
    itself, so that those states need no term.
    """
    literals = terms.scope.literals(position)
    if isinstance(terms, Products):
        forms = [dict(key).get(position, (1,) * len(literals)) for key in family]
        columns = zip(*forms, strict=True)
        form = tuple(add_all(list(map(times, column, family.values()))) for column in columns)
        return [(tuple(sorted([*rest, (position, form)])), 1)]
    if 2 * len(family) <= len(literals):  # too few states to share a value with the others
        return list(family.items())
    keys = [tuple(sorted((*rest, literal))) for literal in literals]
    values = [plus(family.get(rest, 0), family.get(key, 0)) for key in keys]
    may_be_negative = any(map(is_negative, family.values()))
    options = []
    for base in (0, *(value for value, _ in Counter(values).most_common(3))):
        pieces = [(rest, base), *zip(keys, (plus(value, -base) for value in values), strict=True)]
        pieces = [(key, value) for key, value in pieces if value]
        negatives = sum(is_negative(value) for _, value in pieces)
        if may_be_negative or not negatives:
            options.append((len(pieces), negatives, pieces))
    return min(options, key=lambda option: option[:2])[2]
