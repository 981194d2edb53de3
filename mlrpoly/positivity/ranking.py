"""The assignments of a distribution, from the most probable on.

One nested term with no free hidden variable has a circuit in which each walk is an assignment, so
the best walks are the answer. Other terms of floats get one branch and bound that keeps the best
few. What is left is ranked by Lawler's method on its modes:
once an assignment is taken, the rest of its box is cut into one smaller box for each variable, and
the mode of each is found.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import exact
from mlrpoly.positivity.checker import enumerated, float_modes, most_probable
from mlrpoly.positivity.terms.walks import Case, by_walks

_FEW_TERMS = 1000  # with more, flat terms are not worth trying as one nested term


def ranked(terms: Form, wanted: int, deadline: Deadline) -> Iterator[Case]:
    """Yield the best assignments above 0 in order, `wanted` or more. It may raise `OutOfTime`."""
    cases = None
    if len(terms) <= _FEW_TERMS:
        nested = as_nested(terms)
        if len(nested) == 1 and not nested.terms[0][1].free and not nested.has_negative():
            cases = by_walks(nested.terms[0], terms.scope, terms.has_floats(), deadline)
    return cases or _by_enumeration(terms, wanted, deadline) or _by_search(terms, wanted, deadline)


def _by_enumeration(terms: Form, wanted: int, deadline: Deadline) -> Iterator[Case] | None:
    """Rank a difference of models on a small scope, for which the searches have no good bound."""
    if not wanted or not terms.has_negative() or len(terms.used()) < len(terms.scope):
        return None
    found = enumerated(terms.negate(), wanted, deadline)
    cases = ((terms.exact_value(codes), tuple(codes.values())) for codes in found or ())
    return None if found is None else (case for case in cases if case[0] > 0)


def _by_search(terms: Form, wanted: int, deadline: Deadline) -> Iterator[Case]:
    """Yield the mode as soon as it is proven, and then the others from one further search."""
    known = set()
    for size in sorted({1, max(1, wanted)}):
        if (found := float_modes(terms, None, size, deadline)) is None:
            yield from _by_modes(terms, deadline)
            return
        cases = [
            (terms.value_at(codes), tuple(map(codes.__getitem__, range(len(terms.scope)))))
            for codes in found
        ]
        for chance, case in sorted(cases, key=lambda case: -exact(case[0]))[:size]:
            if case not in known:
                known.add(case)
                yield chance, case


def _by_modes(terms: Form, deadline: Deadline) -> Iterator[Case]:
    """Yield the cases by one search for a mode in each box.

    A box fixes the first variables, and allows only some states of the next one.
    """
    scope, ages = terms.scope, count()
    heap: list[tuple[Any, int, Case, int, list[int]]] = []

    def offer(fixed: tuple[int, ...], allowed: list[int]) -> None:
        rest = terms.contract({position: {code: 1} for position, code in enumerate(fixed)})
        rest = arithmetic.weighed(rest, {0: dict.fromkeys(allowed, 1)})
        found, proven = most_probable(rest, None, deadline)
        if not proven:
            raise OutOfTime
        if found is not None:
            codes = rest.scope.coded(found)
            case = *fixed, *(codes[position] for position in range(len(codes)))
            if chance := terms.value_at(dict(enumerate(case))):
                entry = -exact(chance), next(ages), (chance, case), len(fixed), allowed
                heapq.heappush(heap, entry)

    offer((), list(range(scope.sizes[0])))
    while heap:
        _, _, (chance, case), depth, allowed = heapq.heappop(heap)
        yield chance, case
        for position in range(depth, len(scope)):
            states = allowed if position == depth else range(scope.sizes[position])
            if others := [code for code in states if code != case[position]]:
                offer(case[:position], others)
