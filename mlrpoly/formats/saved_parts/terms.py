"""The terms of each form as the arrays of a saved file, and back. See docs/model_files.md.

Nested terms have two layouts. In the plain layout of version 2 every factor is a table, and the
gates and conditionals among them are recognised on reading. The layout with kinds, from version 3,
states the kind of each factor.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.nested.directed import Directed
from mlrpoly.algebra.nested.lifting import FlatConditional
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.base.numbers.vectors import vector
from mlrpoly.formats.saved_parts.json_numbers import require
from mlrpoly.networks.gates import recognized
from mlrpoly.networks.network import Network, build, too_wide
from mlrpoly.networks.plans.junction import TooWide, checked, tree_of_order
from mlrpoly.networks.tables import (
    Axes,
    Factor,
    Gate,
    child_of,
    conditional_if_sound,
    gates_are_in_order,
    table_of,
)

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


_TABLE, _CONDITIONAL, _GATE = range(3)


def needs_kinds(terms: Nested) -> bool:
    """Return whether the plain layout would not give the terms back just as they are."""

    def is_plain(network: Network) -> bool:
        kinds = map(child_of, (*network.factors, *recognized(network.tables)))
        return network.order is not None and all(kind is None for kind in kinds)

    return not all(is_plain(network) for _, network in terms.terms)


def nested_structure(terms: Nested) -> Structure:
    """Return for each term its lists of whole numbers, each after its length.

    Nothing is planned.
    """
    first = len(terms.scope)
    graph = {"parents": terms.parents} if isinstance(terms, Directed) else {}
    structure = Structure([], [], {"kinds": True, **graph} if graph or needs_kinds(terms) else {})

    def numbered(axes: Sequence[int]) -> list[int]:
        return [axis if axis >= 0 else first + ~axis for axis in axes]

    for _, network in terms.terms:
        hidden = [network.sizes[~number] for number in range(network.n_hidden)]
        is_planned_anew = isinstance(terms, Directed) and not terms.order
        lists = [hidden, [] if is_planned_anew else numbered(network.order or ())]
        for factor in network.factors:
            lists.append(numbered(factor.axes))
            if isinstance(factor, Gate):
                lists.append([_GATE, *factor.codes.ravel().tolist()])
            elif (child := child_of(factor)) is not None:
                lists.append([_CONDITIONAL, factor.axes.index(child)])
            elif structure.additions:
                lists.append([_TABLE])
        structure.degrees.append(len(lists) + sum(map(len, lists)))
        for own in lists:
            structure.entries.extend([len(own), *own])
    return structure


def _lists(entries: list[int]) -> Iterator[list[int]]:
    """Yield the lists, each of which is stored after its length."""
    rest = iter(entries)
    for length in rest:
        found = list(islice(rest, length))
        require(len(found) == length, "a list of axes is cut short")
        yield found


class _Outline(NamedTuple):
    """All of a term but its numbers."""

    order: Axes | None
    sizes: dict[int, int]
    factors: list[tuple[Axes, list[int]]]
    """The axes of each factor, and its kind with the details of that kind."""

    def n_cells(self) -> int:
        tables = (axes for axes, kind in self.factors if kind[0] != _GATE)
        return sum(math.prod(self.sizes[axis] for axis in axes) for axes in tables)


def _outline(scope: Scope, entries: list[int], has_kinds: bool) -> _Outline:
    """Read and check the lists of one term."""
    first = len(scope)
    hidden, order, *listed = _lists(entries)
    kinds = listed[1::2] if has_kinds else [[_TABLE]] * len(listed)
    ordered, *scopes = (
        tuple(a if a < first else ~(a - first) for a in axes)
        for axes in (order, *listed[:: 1 + has_kinds])
    )
    sizes = {a: scope.sizes[a] if a >= 0 else hidden[~a] for axes in scopes for a in axes}
    is_unplanned = has_kinds and not order
    require(is_unplanned or sorted(ordered) == sorted(sizes), "an order does not fit its tables")
    require(all(1 < size <= limits.SIZE for size in sizes.values()), "an axis has a wrong size")
    require(all(0 < len(axes) == len(set(axes)) for axes in scopes), "a table's axes are wrong")
    return _Outline(None if is_unplanned else ordered, sizes, list(zip(scopes, kinds, strict=True)))


def _factor(
    axes: Axes, kind: list[int], sizes: dict[int, int], numbers: Iterator[Coefficient]
) -> Factor:
    """Make one factor, and check that it is of the kind that the file claims."""
    shape = [sizes[axis] for axis in axes]
    if kind[0] == _GATE:
        require(len(axes) > 1 and max(kind[1:]) < shape[-1], "a gate has a state that is too high")
        return Gate(
            axes[:-1], np.array(kind[1:], np.int32).reshape(shape[:-1]), axes[-1], shape[-1]
        )
    table = table_of(axes, shape, islice(numbers, math.prod(shape)))
    if kind != [_TABLE]:
        require(len(kind) == 2 and kind[0] == _CONDITIONAL, "a factor's kind is unknown")
        table = conditional_if_sound(table, axes[kind[1]])
        require(child_of(table) is not None, "a conditional does not sum to 1")
    return table


def read_nested(
    scope: Scope,
    degrees: Array,
    entries: Array,
    numbers: Numbers,
    header: Any,
    max_size: int | None,
) -> Nested:
    """Return the terms. The shapes, the count of numbers and the sizes are checked first."""
    flat, has_kinds, room = entries.tolist(), header.get("kinds") is True, max_size
    ends = [0, *np.cumsum(degrees, dtype=np.int64).tolist()]
    outlines = [_outline(scope, flat[start:end], has_kinds) for start, end in pairwise(ends)]
    for order, sizes, listed in outlines:
        if order is not None and room is not None:
            try:
                tree = tree_of_order(order, [axes for axes, _ in listed], sizes)
                room -= checked(tree, sizes, room).size
            except TooWide as fault:
                raise too_wide(fault, scope, max_size) from None
    count = len(outlines) + sum(outline.n_cells() for outline in outlines)
    found, terms = iter(numbers(count).tolist()), []
    for value, (order, sizes, listed) in zip(
        list(islice(found, len(outlines))), outlines, strict=True
    ):
        factors = [_factor(axes, kind, sizes, found) for axes, kind in listed]
        require(gates_are_in_order(factors), "the gates are out of order")
        if not has_kinds:
            factors = recognized([factor for factor in factors if not isinstance(factor, Gate)])
        terms.append(build(value, factors, order=order))
    plain = Nested.collect(scope, terms)
    return _with_graph(plain, header["parents"]) if "parents" in header else plain


def _with_graph(terms: Nested, parents: Any) -> Directed:
    """Return the terms as the Bayesian network that the header says they are."""
    for own in parents:
        are_known = all(type(parent) is int and 0 <= parent < len(terms.scope) for parent in own)
        require(are_known and len(set(own)) == len(own), "a parent is wrong")
    order = terms.terms[0][1].order if terms else None
    if (network := Directed.of(terms, parents, order)) is None:
        raise ValueError("the parents do not fit the tables")
    return network
