"""Flat terms as the arrays of a saved file, and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.nested.lifting import FlatConditional
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.base.numbers.vectors import vector
from mlrpoly.formats.saved_parts.json_numbers import require

Numbers: TypeAlias = Callable[[int], Array]
"""Returns the file's numbers as an array, after checking that there are this many."""


class Structure(NamedTuple):
    """A polynomial without its numbers. Term i owns the next `degrees[i]` of the `entries`.

    Both are lists or arrays of whole numbers.
    """

    degrees: Any
    entries: Any
    additions: dict[str, Any]
    """Keys for the header, which need version 3 of the format."""


def expanded_structure(terms: Monomials) -> Structure:
    child = terms.child if isinstance(terms, FlatConditional) else None
    additions = {} if child is None else {"child": child}
    return Structure(terms.arrays.degrees, terms.arrays.literals, additions)


def factored_structure(terms: Products) -> Structure:
    return Structure(terms.arrays.degrees, terms.arrays.positions, {})


def read_expanded(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, header: Any, _: object
) -> Monomials:
    """Return the monomials. The entries of a term are its literals."""
    _check_order(degrees, scope.numbering.owners[entries])
    literals = Literals(degrees.astype(np.intp), entries.astype(LITERAL))
    terms = Monomials(scope, NumberArray.of(numbers(len(degrees))), literals).merged()
    if "child" not in header:
        return terms
    require(type(header["child"]) is int and header["child"] in terms.used(), "the child is wrong")
    return FlatConditional(terms, header["child"])


def read_factored(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, *_: object
) -> Products:
    """Return the products. The entries of a term are the positions of its factors."""
    positions, count = entries.astype(np.intp), len(degrees)
    _check_order(degrees, positions)
    found = numbers(count + int(scope.numbering.sizes[positions].sum()))
    return Products.of_arrays(
        scope, found[:count], degrees.astype(np.intp), positions, vector(found[count:])
    )


def _check_order(degrees: Array, positions: Array) -> None:
    """Check that within each term the positions rise."""
    falls = np.flatnonzero(np.diff(positions) <= 0) + 1
    ends = np.cumsum(degrees, dtype=np.int64)
    require(bool(np.isin(falls, ends).all()), "the variables of a term are out of order")
