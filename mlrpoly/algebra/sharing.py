"""Takes out the nonnegative factors that terms share, so that `d - d*e` is `d*(1 - e)`.

Nested terms show their shared tables. Flat terms have those multiplied in, so they are split on the
states at which the negative terms live, until those cancel against the terms that they came from.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored, expanded_if_free
from mlrpoly.algebra.logic import by_value
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.products import times_exactly
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.coefficients import exact, float_if_equal, is_negative
from mlrpoly.networks.gates import GateBuilder
from mlrpoly.networks.network import build, gates_read_by, table_key
from mlrpoly.networks.products import multiplied
from mlrpoly.networks.tables import Conditional, Table

_MOST_PARTS = 32  # splits of flat terms, or groups of nested ones with the same hidden part
_COMMON = 1 / 8  # A state is worth a split if this share of the negative terms have it.
_FIRST_FREE = -(2**40)  # Free hidden axes are numbered from here down, clear of any gate's.


def _split_by_states(terms: Form, deadline: Deadline) -> Form | None:
    """Return the same flat function with no negative number, or None if a few splits give none."""
    scope, waiting, done = terms.scope, [terms], []
    for _ in range(2 * _MOST_PARTS):
        deadline.check()
        if not (part := waiting.pop()).has_negative():
            done.append(part)
        elif (state := _commonest_state(as_factored(part))) is None:
            return None
        else:
            position, code = state
            for is_inside in (False, True):
                mask = tuple(int((k == code) == is_inside) for k in range(scope.sizes[position]))
                event = expanded_if_free(Products.term(scope, [(position, mask)]), 1)
                waiting.append(times_exactly(part, event))
        if not waiting:
            return arithmetic.sum_of(done, scope)  # The parts are disjoint, so nothing is rounded.
    return None


def _commonest_state(terms: Products) -> tuple[int, int] | None:
    """Return the position and code of a state that many negative terms have, but not all terms."""
    factors, is_negative = terms.arrays, terms.values.is_negative()
    is_indicator, count = factors.states >= 0, len(terms.scope.owners)
    literals = (terms.scope.numbering.offsets[factors.positions] + factors.states)[is_indicator]
    votes = np.bincount(literals[is_negative[factors.terms()[is_indicator]]], minlength=count)
    votes[np.bincount(literals, minlength=count) == len(terms)] = 0
    if votes.max(initial=0) <= _COMMON * np.count_nonzero(is_negative):
        return None
    return terms.scope.locate(int(votes.argmax()))


def _shared_parts(terms: Nested, deadline: Deadline) -> list[tuple[Nested, Nested]] | None:
    """Return pairs of a nonnegative term and an exact cofactor, whose products add up to the terms.

    A term joins a group that has the same tables on its free hidden variables, and most of whose
    other tables it has too. The result is None if some minus sign is in a term that shares nothing.
    """
    builder, tables = GateBuilder(), {}
    free_names: dict[tuple[int, int], int] = {}
    groups: dict[Any, list[tuple[Counter[Any], list[Any]]]] = defaultdict(list)
    for term in terms.split():
        deadline.check()
        [(value, network)] = term.terms
        names = {
            axis: free_names.setdefault((rank, network.sizes[axis]), _FIRST_FREE - len(free_names))
            for rank, axis in enumerate(sorted(network.free, reverse=True))
        }
        own, hidden, signed = Counter[Any](), Counter[Any](), Counter[Any]()
        for old, table in zip(network.tables, builder.include(network, names), strict=True):
            tables[key := table_key(table)] = table
            own[key] += 1
            hidden[key] += not network.undetermined.isdisjoint(old.axes)
            signed[key] += table.may_be_negative()
        if hidden & signed:
            return None
        alike = groups[frozenset((+hidden).items())]
        for shared, members in alike:
            if hidden.total() or 2 * (shared & own).total() > min(shared.total(), own.total()):
                shared &= own
                members.append((exact(value), own))
                break
        else:
            alike.append((own - signed, [(exact(value), own)]))
        if len(alike) > _MOST_PARTS:
            return None

    def term_of(value: Any, chosen: Iterable[Table]) -> Nested:
        own = list(chosen)
        gates = gates_read_by(own, list(builder.gates.values()))
        return Nested.of_factors(terms.scope, [*own, *gates], value)

    listed, parts = [group for alike in groups.values() for group in alike], []
    if any(len(members) == 1 and is_negative(members[0][0]) for _, members in listed):
        return None
    for shared, members in listed:
        rests = [
            term_of(v, (tables[k].map(exact) for k in (own - shared).elements()))
            for v, own in members
        ]
        cofactor = Nested.sum(terms.scope, rests)
        if (len(members) == 1 or not shared) and cofactor.may_cancel():
            return None
        parts.append((term_of(1, map(tables.__getitem__, shared.elements())), cofactor))
    return parts


def _key(terms: Nested) -> frozenset[Any]:
    return frozenset((value, network.key) for value, network in terms.terms)


def cofactors(terms: Form, deadline: Deadline) -> list[Form] | None:
    """Return polynomials such that the terms are nonnegative if all of them are, or None."""
    if not isinstance(terms, Nested):
        return None if _split_by_states(terms, deadline) is None else []
    parts = _shared_parts(terms, deadline)
    return None if parts is None else list({_key(rest): rest for _, rest in parts}.values())


def with_cofactors_rewritten(
    terms: Form, rewrite: Callable[[Form], Form], deadline: Deadline
) -> Form | None:
    """Return the same function with each cofactor rewritten, or None if nothing is shared."""
    if not isinstance(terms, Nested):
        return None if terms.is_symbolic() else _split_by_states(terms, deadline)
    if (parts := _shared_parts(terms, deadline)) is None:
        return None
    found, rewritten = [], dict[Any, Nested]()
    for shared, cofactor in parts:
        if (key := _key(cofactor)) not in rewritten:
            rewritten[key] = as_nested(rewrite(cofactor)) if cofactor.may_cancel() else cofactor
        for value, network in shared.terms:
            # Only plain tables without a free axis can be merged with those of the cofactor.
            tables = [
                t if isinstance(t, Conditional) or network.free & set(t.axes) else t.map(exact)
                for t in network.tables
            ]
            found += multiplied(
                [[build(value, [*tables, *network.gates])], rewritten[key].terms], None
            )
    made = Nested.collect(terms.scope, found)
    return made.map_exact_numbers(float_if_equal) if terms.has_floats() else made


def uncancelled(terms: Form) -> Form:
    """Return the same function, in which nested terms of floats that share factors are one term.

    To sum a variable out of each of them would round them differently, and undo their zeros.
    """
    if not (isinstance(terms, Nested) and len(terms) > 1 and terms.has_floats()):
        return terms
    made = with_cofactors_rewritten(terms, by_value, NEVER) if terms.has_negative() else None
    return made if made is not None and len(made) < len(terms) else terms
