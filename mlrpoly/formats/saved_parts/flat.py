"""Flat terms as the arrays of a saved file, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products, reduced
from mlrpoly.algebra.numbers.coefficients import Coefficient
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Array
from mlrpoly.formats.saved_parts.json_numbers import require

Numbers: TypeAlias = Callable[[int], Iterator[Coefficient]]
"""A function that returns the file's numbers, after checking that there are this many."""


class Structure(NamedTuple):
    """A polynomial without its numbers. Term i owns the next `degrees[i]` of the `entries`."""

    degrees: list[int]
    entries: list[int]


def expanded_structure(terms: Monomials) -> Structure:
    return Structure(list(map(len, terms.coefficients)), list(chain(*terms.coefficients)))


def factored_structure(terms: Products) -> Structure:
    keys = terms.coefficients
    return Structure(list(map(len, keys)), list(chain(*map(terms.positions, keys))))


def read_expanded(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, _: object
) -> Monomials:
    """Return the monomials. The entries of a term are its literals."""
    keys = _keys(degrees, entries, np.array(scope.owners, np.int64)[entries])
    return Monomials.collect(scope, zip(keys, numbers(len(degrees)), strict=True))


def read_factored(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, _: object
) -> Products:
    """Return the products. The entries of a term are the positions of its factors."""
    keys = _keys(degrees, entries, entries.astype(np.int64))
    found = numbers(len(degrees) + int(np.array(scope.sizes, np.int64)[entries].sum()))
    values = list(islice(found, len(degrees)))
    factors = ([(p, tuple(islice(found, scope.sizes[p]))) for p in key] for key in keys)
    return Products.collect(scope, map(reduced, factors, values))


def _keys(degrees: Array, entries: Array, positions: Array) -> list[tuple[int, ...]]:
    """Cut the entries into one tuple for each term. Within a term, `positions` must rise."""
    ends, flat = np.cumsum(degrees, dtype=np.int64), entries.tolist()
    falls = np.flatnonzero(np.diff(positions) <= 0) + 1
    require(bool(np.isin(falls, ends).all()), "the variables of a term are out of order")
    return [tuple(flat[start:end]) for start, end in pairwise([0, *ends.tolist()])]
