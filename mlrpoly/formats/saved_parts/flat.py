"""Flat terms as the arrays of a saved file, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products, reduced
from mlrpoly.algebra.nested.lifting import FlatConditional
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
    additions: dict[str, Any]
    """Keys for the header, which need version 3 of the format."""


def expanded_structure(terms: Monomials) -> Structure:
    child = terms.child if isinstance(terms, FlatConditional) else None
    keys = terms.coefficients
    return Structure(
        list(map(len, keys)), list(chain(*keys)), {} if child is None else {"child": child}
    )


def factored_structure(terms: Products) -> Structure:
    keys = terms.coefficients
    return Structure(list(map(len, keys)), list(chain(*map(terms.positions, keys))), {})


def read_expanded(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, header: Any, _: object
) -> Monomials:
    """Return the monomials. The entries of a term are its literals."""
    keys = _keys(degrees, entries, np.array(scope.owners, np.int64)[entries])
    terms = Monomials.collect(scope, zip(keys, numbers(len(degrees)), strict=True))
    if "child" not in header:
        return terms
    require(type(header["child"]) is int and header["child"] in terms.used(), "the child is wrong")
    return FlatConditional(scope, terms.coefficients, header["child"])


def read_factored(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, *_: object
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
