"""Nested terms as the arrays of a saved file, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from mlrpoly.algebra.nested.network import build
from mlrpoly.algebra.nested.plans.junction import checked, tree_of_order
from mlrpoly.algebra.nested.tables import table_of
from mlrpoly.algebra.nested.terms import Nested, naming_the_clique
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Array
from mlrpoly.formats.saved_parts.flat import Numbers, Structure
from mlrpoly.formats.saved_parts.json_numbers import require


def nested_structure(terms: Nested) -> Structure:
    """For each term, lists that each start with their length: hidden sizes, order, tables."""
    first, structure = len(terms.scope), Structure([], [])
    for _, network in terms.terms:
        hidden = [network.sizes[~number] for number in range(network.n_hidden)]
        entries = [len(hidden), *hidden]
        for axes in (network.plan.order, *(table.axes for table in network.tables)):
            entries += [len(axes), *(axis if axis >= 0 else first + ~axis for axis in axes)]
        structure.degrees.append(len(entries))
        structure.entries.extend(entries)
    return structure


def _lists(entries: list[int]) -> Iterator[list[int]]:
    rest = iter(entries)
    for length in rest:
        yield (found := list(islice(rest, length)))
        require(len(found) == length, "a list of axes is cut short")


def read_nested(
    scope: Scope, degrees: Array, entries: Array, numbers: Numbers, max_size: int | None
) -> Nested:
    """The shapes, the count of numbers and the size are checked before any table is made."""
    first, flat, layouts, room = len(scope), entries.tolist(), [], max_size
    for start, end in pairwise([0, *np.cumsum(degrees, dtype=np.int64).tolist()]):
        hidden, *listed = _lists(flat[start:end])
        order, *scopes = (tuple(a if a < first else ~(a - first) for a in axes) for axes in listed)
        sizes = {axis: scope.sizes[axis] if axis >= 0 else hidden[~axis] for axis in order}
        held = set().union(*scopes)
        require(len(order) == len(sizes) and held == set(order), "an order does not fit its tables")
        require(min(sizes.values(), default=2) > 1, "an axis has fewer than two states")
        require(all(0 < len(axes) == len(set(axes)) for axes in scopes), "a table's axes are wrong")
        with naming_the_clique(scope, max_size):
            size = checked(tree_of_order(order, scopes, sizes), sizes, room).size
        room = None if room is None else room - size
        layouts.append((order, [(axes, [sizes[axis] for axis in axes]) for axes in scopes]))
    cells = sum(math.prod(shape) for _, tables in layouts for _, shape in tables)
    found = numbers(len(layouts) + cells)
    terms = [
        build(value, [table_of(a, s, islice(found, math.prod(s))) for a, s in tables], order=order)
        for value, (order, tables) in zip(list(islice(found, len(layouts))), layouts, strict=True)
    ]
    return Nested.collect(scope, terms)
