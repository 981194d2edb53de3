"""Writing nested terms in factored form, by conditioning on a vertex cover.

A vertex cover is a set of variables that leaves at most one other variable in each table. Once its
states are given, what is left is a product of one-variable tables, which is one factored term. So
only the cases of the cover are enumerated, and the impossible ones are dropped early.
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.factors import Factors
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers
from mlrpoly.base.numbers.coefficients import times
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.base.numbers.vectors import vector
from mlrpoly.base.threads import in_new_thread
from mlrpoly.errors import LimitError, rough
from mlrpoly.networks.network import Network, Term
from mlrpoly.networks.number_kinds import joined
from mlrpoly.networks.plans.planning import can_be_searched
from mlrpoly.networks.summing import known_tree, without_hidden
from mlrpoly.networks.tables import Gate, Table

_SECONDS = 2.0  # for the search for a light cover
_FEW = 4096  # cases that are always enumerated, so that a mixture gets its classes back
_ROW = -(2**62)  # the axis of the cover's cases


def light_cover(network: Network) -> list[int]:
    """Return a vertex cover with few cases. It holds every hidden axis."""
    groups = [[axis for axis in factor.axes if axis >= 0] for factor in network.factors]
    groups, sizes = [group for group in groups if len(group) > 1], network.sizes
    taken: set[int] = set()
    for group in groups:
        taken.update(sorted(set(group) - taken, key=sizes.__getitem__)[:-1])
    if len(groups) > 1 and math.prod(sizes[axis] for axis in taken) > 2:
        taken = _lightest(groups, sizes) or taken
    return [axis for axis in sizes if axis < 0 or axis in taken]


def _lightest(groups: list[list[int]], sizes: dict[int, int]) -> set[int] | None:
    """Return a cover that leaves at most one axis of each group, by an integer linear program."""
    from scipy import optimize, sparse

    axes, columns = np.unique(np.concatenate(groups), return_inverse=True)
    starts = np.cumsum([0, *map(len, groups)])
    members = sparse.csr_array((np.ones(len(columns)), columns, starts))
    solve = partial(
        optimize.milp,
        -np.log([sizes[axis] for axis in axes.tolist()]),
        constraints=optimize.LinearConstraint(members, ub=1),
        integrality=np.ones(len(axes)),
        bounds=(0, 1),
        options={"time_limit": _SECONDS},
    )
    found = in_new_thread(solve).x
    return None if found is None else set(axes[found < 0.5].tolist())


def least_cases(network: Network) -> int:
    """Return a quick lower bound on any cover's cases, from factors that share no variable."""
    count, seen = 1, set[int]()
    for table in network.factors:
        fresh = sorted(network.sizes[axis] for axis in table.axes if axis not in seen)
        if len(fresh) > 1:
            count *= math.prod(fresh[:-1])
            seen.update(table.axes)
    return count


def factored_if_small(terms: Nested, max_terms: int | None) -> Products | None:
    """Write one term flat, or return None if its cover has more cases, possible or not."""
    if max_terms is None or not terms.terms:
        return factored(terms, None)
    [(_, network)] = terms.terms
    most = min(max_terms, limits.FACTORS // max(1, len(terms.scope)))
    if least_cases(network) > most:
        return None
    cover = light_cover(network)
    return factored(terms, None, cover) if terms.scope.volume(cover) <= most else None


def factored(terms: Nested, max_terms: int | None, cover: list[int] | None = None) -> Products:
    """Return the factored form. `cover` is that of a single term, if it is known already."""
    most = math.inf if max_terms is None else max_terms
    cells = math.inf if max_terms is None else limits.FACTORS * max(1, max_terms // limits.TERMS)
    found: list[Products] = []
    count = 0
    for term in terms.terms:
        room = min(most - count, cells // max(1, len(term[1].sizes)))
        volume = terms.scope.volume(term[1].visible)
        # Where the hidden variables have more cases than the visible ones, they are summed first.
        cases = _cases(term[1], min(room, max(volume, _FEW)), cover)
        if cases is None and (plain := without_hidden(term, limits.SIZE, known_tree(term[1]))):
            term, cases = plain, _cases(plain[1], room, None)
        if cases is None:
            raise LimitError(
                f"Written flat, the nested terms take more than {rough(int(room))} terms. Keep "
                "them nested, marginalize some variables first, or convert them first with "
                "as_form('factored', max_terms=None)."
            )
        if cases[0]:
            found.append(_terms(terms.scope, term, *cases))
            count += cases[0]
    return Products.sum(terms.scope, found)


def _cases(
    network: Network, most: float, cover: list[int] | None
) -> tuple[int, dict[int, Integers]] | None:
    """Return the number of the cover's possible cases, and the code of each of its axes in each.

    It returns None as soon as there are more than `most`, and also for gates too large to tabulate.
    """
    if most < 1 or (not can_be_searched(network.factors) and least_cases(network) > most):
        return None
    if sum(gate.codes.size * gate.size for gate in network.gates) > limits.SIZE:
        return None
    chosen, tree = set(light_cover(network) if cover is None else cover), known_tree(network)
    # Each gate right after what it reads, and the rest down the tree, so that zeros prune early.
    read = (axis for gate in network.gates for axis in gate.axes)
    rest = reversed(tree.order) if tree else network.sizes
    order = [axis for axis in dict.fromkeys([*read, *rest]) if axis in chosen]
    holding = defaultdict(list)
    for table in _as_tables(network):
        for axis in table.axes:
            holding[axis].append(table)
    count, codes = 1, dict[int, Integers]()
    for axis in order:
        alive = np.ones((count, network.sizes[axis]), bool)
        for axes, values in holding[axis]:
            known = [other for other in axes if other in codes]
            layout = [*known, axis, *(a for a in axes if a not in codes and a != axis)]
            possible = Table(axes, values != 0).spread(layout)
            possible = np.asarray(possible.any(axis=tuple(range(len(known) + 1, len(layout)))))
            alive &= possible[tuple(codes[other] for other in known)]
        if (count := int(alive.sum())) > most:
            return None
        rows, states = np.nonzero(alive)
        codes = {other: column[rows] for other, column in codes.items()}
        codes[axis] = states.astype(np.int32)
    return count, codes


def _as_tables(network: Network) -> list[Table]:
    return [*network.tables, *map(Gate.as_table, network.gates)]


def _terms(scope: Scope, term: Term, count: int, codes: dict[int, Integers]) -> Products:
    """Return a term for each case of the cover, all at once. Like terms are not yet merged."""
    coefficient, network = term
    by_free: dict[int | None, list[Table]] = defaultdict(list)
    for table in _as_tables(network):
        known = [axis for axis in table.axes if axis in codes]
        free = [axis for axis in table.axes if axis not in codes]
        values: Array = table.spread([*known, *free])[tuple(codes[axis] for axis in known)]
        values = values if known else np.broadcast_to(values, (count, *values.shape))
        by_free[free[0] if free else None].append(Table((_ROW, *free), values))
    columns, numbers = [Factors.none(count)], NumberArray.of([1] * count)
    for axis in (None, *network.visible):
        if axis in codes:
            columns.append(Factors.of_variable(axis, codes[axis]))
        elif by_free[axis]:
            product, scale = joined(by_free[axis], [_ROW] if axis is None else [_ROW, axis])
            coefficient = times(coefficient, scale)
            if axis is None:
                numbers = NumberArray.of(product.values)
            else:
                cells = vector(product.values.ravel()).reshape(product.values.shape)
                numbers, column = Factors.of_variable(axis, cells).reduced(numbers)
                columns.append(column)
    factors = Factors.joined(columns)
    order = np.argsort(factors.terms() % count, kind="stable")
    factors = factors.rearranged(order, factors.degrees.reshape(len(columns), count).sum(axis=0))
    return Products(scope, numbers, factors).scale(coefficient).without_zeros()
