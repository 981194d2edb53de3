"""Events: polynomials that take only the values 0 and 1."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.fingerprint import fingerprint, product_fingerprint
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored, expanded_if_free, simplify
from mlrpoly.algebra.nested import events
from mlrpoly.algebra.nested.events import gate, is_plain_event
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, numeric_values
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.errors import ArgumentError, VariableError, listing

_BOXED_WEIGHTS = 2**21  # terms times states, up to which an event's monomials are merged


@dataclass(frozen=True)
class Event:
    """Terms known to be 0/1-valued.

    `outside` is the complement, where that is known to be a single factored term. With it,
    `a | b` is `a + b·outside`, which adds no terms beyond those of `b`.
    """

    inside: Form
    outside: Form | None = None


def as_event(terms: Form) -> Event | None:
    """The terms as an event, or None if they take another value than 0 and 1."""
    exact = terms.exact()
    used = exact.used()
    if isinstance(exact, Nested) and is_plain_event(exact):
        return Event(exact)
    if len(used) == 1 and not exact.is_symbolic():
        values = exact.linear_form(used[0])
        if not set(values) <= {0, 1}:
            return None
        flipped = tuple(int(not value) for value in values)
        return Event(exact, Products.term(exact.scope, [(used[0], flipped)]))
    if product_fingerprint(exact, exact) != fingerprint(exact):
        return None
    return Event(exact)


def negation(event: Event) -> Event:
    inside, outside = event.inside, event.outside
    if isinstance(inside, Nested):
        return Event(gate(lambda truth: 1 - truth, [inside]))
    if outside is None:
        outside = arithmetic.subtract(arithmetic.constant(1), inside)
    elif inside.form == "expanded":
        outside = expanded_if_free(outside, max(inside.scope.sizes, default=1))
    return Event(outside, as_factored(inside) if len(inside) == 1 else _as_box(inside))


def _as_box(terms: Form) -> Form | None:
    """Terms in a single variable as one factored term."""
    return arithmetic.factored_product([terms], terms.scope) if len(terms.used()) == 1 else None


def conjunction(left: Event, right: Event) -> Event:
    if isinstance(left.inside, Nested) or isinstance(right.inside, Nested):
        return all_of([left, right])
    return Event(arithmetic.multiply(left.inside, right.inside))


def _folded(operation: Callable[..., Any], unit: int, parts: Sequence[Event]) -> Event:
    padding = [arithmetic.constant(unit)] * (2 - len(parts))
    return Event(gate(operation, [*(part.inside for part in parts), *padding]))


def all_of(parts: Sequence[Event]) -> Event:
    return _folded(operator.and_, 1, parts)


def any_of(parts: Sequence[Event]) -> Event:
    return _folded(operator.or_, 0, parts)


def parity(parts: Sequence[Event]) -> Event:
    """That an odd number of them hold."""
    return _folded(operator.xor, 0, parts)


def disjunction(left: Event, right: Event) -> Event:
    """`left | right`. An `|` of n indicators has at most n terms.

    The complement of a state of three is two monomials, so that bound needs the factored form for
    categorical variables. Expanded operands stay expanded whenever it costs no terms.
    """
    if isinstance(left.inside, Nested) or isinstance(right.inside, Nested):
        return any_of([left, right])
    scope = left.inside.scope.union(right.inside.scope)
    expanded = left.inside.form == right.inside.form == "expanded"
    best = None
    for whole, rest in sorted([(left, right), (right, left)], key=lambda pair: len(pair[1].inside)):
        if whole.outside is None:
            continue
        extra = arithmetic.multiply(whole.outside, rest.inside)
        if expanded:
            extra = expanded_if_free(extra, len(rest.inside))
        if best is None or extra.form == "expanded":
            best = arithmetic.add(whole.inside, extra)
        if not expanded or best.form == "expanded":
            break
    if best is None:
        both = arithmetic.multiply(left.inside, right.inside)
        best = arithmetic.subtract(arithmetic.add(left.inside, right.inside), both)
    if best.scope.variables != scope.variables:
        best = best.moved(scope)
    if left.outside is None or right.outside is None:
        return Event(best)
    return Event(best, arithmetic.multiply(left.outside, right.outside))


def as_sets(event: Form) -> dict[int, Likelihood] | None:
    """An event as a set of states for each variable, if it is one such box."""
    if isinstance(event, Nested) and any(network.n_hidden for _, network in event.terms):
        return None
    used = event.used()
    own = event.moved(event.scope.only(used))
    if own.is_symbolic() or not used:
        return None
    sets = [[code for code, count in enumerate(row) if count] for row in own.marginals()]
    if own.total() != math.prod(map(len, sets)):
        return None
    return {p: dict.fromkeys(codes, 1) for p, codes in zip(used, sets, strict=True)}


def times_event(terms: Form, event: Form, deadline: Deadline = NEVER) -> Form:
    """The product, exact where terms may cancel. An event multiplies factored terms as boxes."""
    if isinstance(terms, Nested):
        event = as_nested(event)  # as tables of 0 and 1, it has nothing to cancel
    terms = terms.exact() if event.may_cancel() else terms
    if (
        terms.form == "factored"
        and not isinstance(event, Nested)
        and len(event) * max(event.scope.sizes, default=1) <= _BOXED_WEIGHTS
    ):
        event = simplify(as_factored(event), deadline)
    if deadline is NEVER:
        return arithmetic.multiply(terms, event)
    limits.check_pairs(len(terms) * len(event), limits.SLOW_PAIRS, limits.TERMS)
    parts = []
    for piece in event.split():
        deadline.check()
        parts.append(arithmetic.multiply(terms, piece))
    return arithmetic.sum_of(parts, terms.scope)


RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def comparison(left: Form, relation: str, right: Form) -> Event:
    """Exact: a float counts as the number that it stores."""
    difference = arithmetic.subtract(left.exact(), right.exact())
    if difference.is_symbolic():
        raise ArgumentError(
            "A comparison needs numbers, but there are symbolic coefficients. Give the symbols "
            "values with substitute first."
        )
    return Event(events.compare(difference, RELATIONS[relation]))


def at_least(count: int, parts: Sequence[Event]) -> Event:
    return Event(events.at_least(count, [part.inside for part in parts]))


def value_of(variable: Variable) -> Form:
    """Σ number·[variable=state]."""
    for state, mean in zip(variable.states, variable.means or (), strict=False):
        if abs(mean) == math.inf:
            raise VariableError(
                f"Column {variable.name!r} held the cell {mean}, so its bin {state} has no finite "
                "mean. Make such cells missing, with table.replace([math.inf, -math.inf], "
                "math.nan), and learn the model again."
            )
    if (values := numeric_values(variable)) is None:
        raise VariableError(
            f"The means of the bins of {variable.name!r} are not known. Learn the model again, or "
            "give the Variable its means."
            if variable.edges is not None
            else f"{variable.name!r} has the states {listing(variable.states)}, which are not all "
            "finite numbers. Write a weighted sum of mp.indicators instead."
        )
    return Monomials(Scope([variable]), {(code,): v for code, v in enumerate(values) if v})
