"""Shortening a flat polynomial without changing its function, as in x·y + x·~y = x.

Each round finds families of terms that differ in one variable only, by Zobrist hashing, and
greedily rewrites each family in fewer terms. The result need not be the shortest possible.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.term_arrays import REHASH, first_equal, literal_tags
from mlrpoly.algebra.flat.terms import Flat
from mlrpoly.base.arrays import all_but, slice_sums
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, add_all, is_negative, plus, times
from mlrpoly.base.numbers.formulas import simplified

Terms = TypeVar("Terms", bound=Flat)


def merge_terms(terms: Terms, deadline: Deadline = NEVER) -> Terms:
    """Merge until no merge leaves fewer terms. Nonnegative terms stay nonnegative."""
    if terms.is_symbolic():
        terms = terms.map_numbers(simplified)
    if isinstance(terms, Monomials) and 1 in terms.scope.sizes:  # such an indicator is always 1
        sizes = terms.scope.numbering.sizes[terms.arrays.positions_in(terms.scope)]
        terms = terms.plain(terms.scope, terms.values, terms.arrays.of_entries(sizes > 1)).merged()
    while len(terms) > 1 and len(merged := _one_round(terms, deadline)) < len(terms):
        terms = merged
    return terms


def _one_round(terms: Terms, deadline: Deadline) -> Terms:
    """Merge families of terms that are alike but for one variable, each term at most once."""
    if not (families := _families(terms)):
        return terms
    involved = np.zeros(len(terms), bool)
    involved[list(chain.from_iterable(members for _, members in families))] = True
    left = dict(zip(involved.nonzero()[0].tolist(), terms.only(involved).items(), strict=True))
    new: list[tuple[Any, Coefficient]] = []
    used_up: list[int] = []
    for position, members in deadline.watch(families):
        members = [member for member in dict.fromkeys(members) if member in left]
        if len(members) < 2:
            continue
        by_rest = defaultdict(list)  # There is one rest, unless hashes have collided.
        for member in members:
            by_rest[_without(terms, left[member][0], position)].append(member)
        for rest, alike in by_rest.items():
            family = dict(map(left.__getitem__, alike))
            if len(family) > 1 and len(merged := _merge(terms, family, rest, position)) < len(
                family
            ):
                new += merged
                used_up += alike
                for member in alike:
                    del left[member]
    parts = [
        terms.only(all_but(np.array(used_up, int), len(terms))),
        terms.collect(terms.scope, new),
    ]
    made: Terms = terms.plain.sum(terms.scope, parts)
    return made


def _families(terms: Flat) -> list[tuple[int, list[int]]]:
    """Return the position and the terms of each family that may merge, in order of first mention.

    A family's terms differ only at that position. The one that lacks the variable comes last.
    """
    scope, arrays = terms.scope, terms.arrays
    tags, owners, positions = arrays.tags(scope), arrays.terms(), arrays.positions_in(scope)
    wholes = slice_sums(tags, arrays.degrees)
    rests = wholes[owners] - tags  # the hash of each term less one of its entries
    # A family is named by its first entry. Its parent is the term that is its rest, if any is.
    families = first_equal(rests * 3 + positions * literal_tags(scope)[0])
    parents = first_equal(np.concatenate([wholes, rests]))[len(wholes) :]
    has_parent = parents < len(wholes)
    counts = np.bincount(families)[families]
    may_merge = counts + has_parent > 1
    if isinstance(terms, Monomials) and terms.values.kind is not object:
        # Monomials gain only if no state lacks a term, or if two coefficients agree or cancel.
        cells = terms.values.array
        hashes = np.fromiter(map(hash, np.abs(cells).tolist()), np.int64, len(cells))[owners]
        twins = first_equal((hashes + families * literal_tags(scope)[0]) * REHASH)
        is_promising = twins != np.arange(len(twins))
        is_promising |= has_parent & (counts == scope.numbering.sizes[positions])
        is_promising |= has_parent & (cells[owners] == -cells[parents * has_parent])
        may_merge &= np.bincount(families, is_promising)[families] > 0
    found: dict[int, list[int]] = defaultdict(list)
    for family, term in zip(families[may_merge].tolist(), owners[may_merge].tolist(), strict=True):
        found[family].append(term)
    firsts = list(found)
    return [
        (
            position,
            [*members, parent] if parent < len(wholes) else members,
        )
        for position, parent, members in zip(
            positions[firsts].tolist(), parents[firsts].tolist(), found.values(), strict=True
        )
    ]


def _without(terms: Flat, key: Any, position: int) -> Any:
    return tuple(e for e, own in zip(key, terms.positions(key), strict=True) if own != position)


def _merge(
    terms: Flat, family: dict[Any, Coefficient], rest: Any, position: int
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
