"""Events: polynomials that take only the values 0 and 1, and the logic on them.

`~`, `&` and `|` keep flat events flat while they are small, since people read their terms. Every
event also remembers the formula that built it. Once a result would be large, or an operand is
nested, that formula becomes a deferred nested polynomial, whose size grows only with the length of
the formula.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.fingerprint import fingerprint, product_fingerprint
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.expanding import expansion_size
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded, as_factored, expanded_if_free, simplify
from mlrpoly.algebra.nested.gates import events, values
from mlrpoly.algebra.nested.gates.expressions import NUMERIC_HEADS, Deferred, Node, leaf, node_of
from mlrpoly.algebra.nested.lifting import as_nested, as_table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, labels_beside_bins, numeric_values
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.algebra.subcubes import nonnegative_boxes
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, exact, rounded
from mlrpoly.errors import ArgumentError, LimitError, VariableError, listing
from mlrpoly.networks.gates import GateBuilder, Signal

_FEW_VALUES = 64  # cases of a cofactor that make one table, or else numbers in its terms
_BOXED_WEIGHTS = 2**21  # terms times states, up to which an event's monomials are merged


# A flat `&` or `|` may pair this many terms, and reach this degree. Past that it gives gates.
_FLAT_PAIRS, _FLAT_DEGREE = 2**10, 2**8


@dataclass(frozen=True)
class Event:
    """Exact terms that are known to be 0/1-valued."""

    inside: Form
    node: Node
    """The formula that built it, or a leaf."""
    outside: Form | None = None
    """The complement, where that is known to be a single factored term. With it, `a | b` is
    `a + b·outside`, which adds no terms beyond those of `b`."""


def known_event(terms: Form, head: str = "", operands: Sequence[Form] = ()) -> Event:
    """Return exact terms as an event, unchecked. With a `head`, it prints as that operation."""
    if not head:
        return Event(terms, leaf(terms))
    node = Node(head, list(map(node_of, operands)), terms)
    return Event(Deferred(node), node)


def as_event(terms: Form) -> Event | None:
    """Return the terms as an event, or None if they take another value than 0 and 1.

    Unless their structure shows it, the test is whether they equal their own square.
    """
    if isinstance(terms, Deferred) and terms.node.head not in NUMERIC_HEADS:
        return Event(terms, terms.node)
    exact = terms.exact()
    used = exact.used()
    if isinstance(exact, Nested) and events.is_plain_event(exact):
        return known_event(exact)
    if len(used) == 1 and not exact.is_symbolic():
        cells = exact.linear_form(used[0])
        if not set(cells) <= {0, 1}:
            return None
        flipped = tuple(int(not cell) for cell in cells)
        return Event(exact, leaf(exact), Products.term(exact.scope, [(used[0], flipped)]))
    if product_fingerprint(exact, exact) != fingerprint(exact):
        return None
    return known_event(exact)


def _gate(head: str, parts: Sequence[Event], count: int = 0) -> Event:
    node = Node(head, [part.node for part in parts], count=count)
    return Event(Deferred(node), node)


def all_of(parts: Sequence[Event]) -> Event:
    return _gate("all_of", parts)


def any_of(parts: Sequence[Event]) -> Event:
    return _gate("any_of", parts)


def parity(parts: Sequence[Event]) -> Event:
    """Return the event that an odd number of them hold."""
    return _gate("xor", parts)


def at_least(count: int, parts: Sequence[Event]) -> Event:
    return _gate("at_least", parts, count)


def same(first: Variable, second: Variable) -> Event:
    operands = [arithmetic.constant(0, Scope([variable])) for variable in (first, second)]
    return known_event(events.same(first, second), "same", operands)


def _operand_node(operand: values.Operand) -> Node:
    if isinstance(operand, Variable):
        return Node("variable", (), arithmetic.constant(0, Scope([operand])))
    values.check_numeric(operand)
    node = node_of(operand)
    return node if node.terms is not None else Node(node.head, node.operands, operand, node.count)


def all_different(operands: Sequence[values.Operand]) -> Event:
    """Return the event that no two operands agree."""
    node = Node("all_different", list(map(_operand_node, operands)))
    return Event(Deferred(node), node)


_FUNCTIONS: dict[str, Callable[[Sequence[values.Operand]], Form]] = {
    "maximum": partial(values.extreme, max),
    "minimum": partial(values.extreme, min),
    "abs": partial(values.applied, abs),
    "%": partial(values.applied, operator.mod),
    "//": partial(values.applied, operator.floordiv),
}


def function_of(head: str, operands: Sequence[values.Operand]) -> Form:
    """Return a named function of the operands' numbers, which prints by that name."""
    numbers = [value_of(o) if isinstance(o, Variable) else o for o in operands]
    try:
        terms = _FUNCTIONS[head](numbers)
    except ZeroDivisionError:
        raise ZeroDivisionError(
            f"The right side of {head} can be 0. Use mp.apply with a function that allows for that."
        ) from None
    return Deferred(Node(head, list(map(_operand_node, operands)), terms))


def _is_large_leaf(event: Event) -> bool:
    return not event.node.head and len(event.inside) > _FLAT_PAIRS


def _flat(head: str, parts: Sequence[Event], inside: Form, outside: Form | None = None) -> Event:
    """Return a result that was worked out flat, with its formula if its operands were small."""
    if any(map(_is_large_leaf, parts)):
        return Event(inside, leaf(inside), outside)
    return Event(inside, Node(head, [part.node for part in parts], inside), outside)


def _needs_gates(left: Event, right: Event) -> bool:
    """Return whether `&` or `|` should give gates. A large flat polynomial would make poor ones."""
    one, other = left.inside, right.inside
    if isinstance(one, Nested) or isinstance(other, Nested):
        return True
    if _is_large_leaf(left) or _is_large_leaf(right):
        return False
    return len(one) * len(other) > _FLAT_PAIRS or one.degree() + other.degree() > _FLAT_DEGREE


def negation(event: Event) -> Event:
    inside, outside = event.inside, event.outside
    if isinstance(inside, Nested):
        return _gate("~", [event])
    if outside is None:
        outside = arithmetic.subtract(arithmetic.constant(1), inside)
    elif inside.form == "expanded":
        outside = expanded_if_free(outside, max(inside.scope.sizes, default=1))
    return _flat(
        "~", [event], outside, as_factored(inside) if len(inside) == 1 else _as_box(inside)
    )


def _as_box(terms: Form) -> Form | None:
    """Return terms in a single variable as one factored term, and None for any others."""
    return arithmetic.factored_product([terms], terms.scope) if len(terms.used()) == 1 else None


def conjunction(left: Event, right: Event) -> Event:
    if _needs_gates(left, right):
        return all_of([left, right])
    return _flat("all_of", [left, right], arithmetic.multiply(left.inside, right.inside))


def disjunction(left: Event, right: Event) -> Event:
    """Return `left | right`. An `|` of n indicators has at most n terms.

    The complement of a state of three is two monomials, so that bound needs the factored form for
    categorical variables. Expanded operands stay expanded whenever it costs no terms.
    """
    if _needs_gates(left, right):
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
        return _flat("any_of", [left, right], best)
    return _flat("any_of", [left, right], best, arithmetic.multiply(left.outside, right.outside))


def as_sets(event: Form) -> dict[int, Likelihood] | None:
    """Return an event as a set of states for each variable, or None if it is no such box."""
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


def by_value(cofactor: Form) -> Form:
    """Return exact terms as one term that looks up their value, so that nothing in it cancels.

    Terms with many different numbers are returned as they are, since they have too many values.
    """
    if cofactor.is_symbolic():
        return cofactor
    if cofactor.scope.volume(used := cofactor.used()) <= _FEW_VALUES:
        return Nested.of_factors(cofactor.scope, [as_table(cofactor, used)])
    if len(set(cofactor.numbers())) > _FEW_VALUES:
        return cofactor
    try:
        return values.applied(lambda value: value, [cofactor])
    except LimitError:
        return cofactor


def as_cofactor_of(terms: Form, factor: Form, deadline: Deadline = NEVER) -> Form:
    """Return an exact factor, written as best suits its product with some terms.

    Beside floats it loses its minus signs if it can, since then no rounding can undo a zero. For
    factored terms it is merged into few boxes, since each box copies every term.
    """
    may_round = factor.may_cancel() and terms.has_floats()
    if isinstance(factor, Nested):
        return by_value(factor) if may_round else factor
    if isinstance(terms, Nested):
        return as_nested(factor)  # as tables, it has nothing to cancel
    if may_round:
        with suppress(LimitError):
            boxes = nonnegative_boxes(factor, 100 * factor.cells() + 1000, deadline)
            if len(boxes) <= (most_terms := 2 * factor.cells()) and not boxes.has_negative():
                is_short = terms.form == "expanded" and expansion_size(boxes) <= most_terms
                factor = as_expanded(boxes, None) if is_short else boxes
    most_states = max(factor.scope.sizes, default=1)
    if terms.form == "factored" and len(factor) * most_states <= _BOXED_WEIGHTS:
        return simplify(as_factored(factor), deadline)
    return factor


def times_event(terms: Form, event: Form, deadline: Deadline = NEVER) -> Form:
    """Multiply terms by an event, exactly if the event's terms may cancel."""
    event = as_cofactor_of(terms, event, deadline)
    terms = terms.exact() if event.may_cancel() else terms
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
    """Return the event of a relation.

    Exact numbers are compared exactly. Where either side has a float, the value of each is rounded
    to a float first, so that 3/10 equals 0.3.
    """
    holds, scope = RELATIONS[relation], left.scope.union(right.scope)
    are_numbers = not (left.is_symbolic() or right.is_symbolic())
    with events.limited_builder() as builder:
        if are_numbers and (left.has_floats() or right.has_floats()):
            truth = _rounded_test(builder, left.moved(scope), holds, right.moved(scope))
        else:
            difference = arithmetic.subtract(left.exact(), right.exact())
            if difference.is_symbolic():
                raise ArgumentError(
                    "A comparison needs numbers, but there are symbolic coefficients. Give the "
                    "symbols values with substitute first."
                )
            summands = list(events.summands(builder, difference))
            truth = events.sum_test(builder, summands, lambda value: holds(value, 0), 0, 0)
    return known_event(events.event_of(builder, scope, truth), relation, [left, right])


def _rounded_test(
    builder: GateBuilder, left: Form, holds: Callable[[Any, Any], Any], right: Form
) -> Signal:
    """Return the truth of a relation between the rounded values of two sides on one scope."""
    if not right.used():
        bound = exact(rounded(right.exact().value_at({})))
        margin = abs(bound) * Fraction(1, 2**52)  # every number that rounds to the bound is within
        summands = list(events.summands(builder, left.exact()))

        def test(value: Coefficient) -> Any:
            return holds(exact(rounded(value)), bound)

        return events.sum_test(builder, summands, test, bound - margin, bound + margin)
    if not left.used():
        return _rounded_test(builder, right, lambda value, bound: holds(bound, value), left)
    sides = values.as_compared(values.joint_values(builder, [left, right], left.scope))
    # Ranks compare as the values do, and far more quickly.
    _, ranks = np.unique(np.concatenate([side.values for side in sides]), return_inverse=True)
    rows = np.split(ranks.astype(np.int64), [len(sides[0].values)])
    one, other = (Signal(side.axis, row) for side, row in zip(sides, rows, strict=True))
    return builder.combine(lambda a, b: holds(a, b).astype(np.int64), one, other)


def value_of(variable: Variable, *, skip_labels: bool = False) -> Form:
    """Return the sum of each state's number times its indicator.

    A label beside the bins has no number. It is refused unless `skip_labels` leaves it out.
    """
    if (labels := labels_beside_bins(variable)) and not skip_labels:
        raise VariableError(
            f"{variable.name!r} has no number where it is {listing(labels)}. To leave those cases "
            f"out of a mean, add given={{{variable.name!r}: mp.Range(at_most=math.inf)}}."
        )
    for state, mean in zip(variable.states, variable.means or (), strict=False):
        if abs(mean) == math.inf:
            raise VariableError(
                f"Column {variable.name!r} held the cell {mean}, so its bin {state} has no finite "
                "mean. Make such cells missing, with table.replace([math.inf, -math.inf], "
                "math.nan), and learn the model again."
            )
    if (numbers := variable.means if labels else numeric_values(variable)) is None:
        raise VariableError(
            f"The means of the bins of {variable.name!r} are not known. Learn the model again, or "
            "give the Variable its means."
            if variable.edges is not None
            else f"{variable.name!r} has the states {listing(variable.states)}, which are not all "
            "finite numbers. Write a weighted sum of mp.indicators instead."
        )
    return Monomials.of(Scope([variable]), {(code,): v for code, v in enumerate(numbers) if v})


def value_summands(terms: Form) -> dict[int, float]:
    """Return the factor of each binned variable that stands in flat terms only as its value."""
    if not terms.scope.has_bins or isinstance(terms, Nested) or terms.is_symbolic():
        return {}
    groups = arithmetic.grouped_by_variables(terms)
    uses, found = Counter(position for group in groups for position in group.used()), {}
    for group in (group for group in groups if len(group.used()) == 1):
        variable = terms.scope.variables[position := group.used()[0]]
        if uses[position] == 1 and variable.quantiles and (means := variable.means):
            row = np.array(group.linear_form(position)[: len(means)], float)
            largest = int(np.abs(means).argmax())
            factor = row[largest] / means[largest] if means[largest] else 0
            if factor and np.allclose(row, factor * np.array(means), rtol=1e-12, atol=0):
                found[position] = float(factor)
    return found
