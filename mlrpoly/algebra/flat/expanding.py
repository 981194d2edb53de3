"""Expanding factored terms into monomials, within limits that are checked beforehand."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import islice

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.flat.multiplying_out import Choices, multiplied_out
from mlrpoly.algebra.flat.term_arrays import accumulated
from mlrpoly.base import limits
from mlrpoly.base.arrays import Integers, slice_sums, spans, starts_of
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.errors import LimitError, rough


def expand(terms: Products, max_terms: int | None, deadline: Deadline = NEVER) -> Monomials:
    """Return the expanded form. One that may pass `max_terms` is refused before any is built."""
    if max_terms is not None:
        _check_size(terms, max_terms)
    scope, factors = terms.scope, terms.arrays
    firsts = scope.numbering.offsets[factors.positions]
    if not len(factors.weights):
        literals = (firsts + factors.states).astype(LITERAL)
        return Monomials(scope, terms.values, Literals(factors.degrees, literals))
    # An indicator is a sum of one part, whose weight is the 1 that follows the others.
    is_nonzero, counts = factors.weights.astype(bool), _counts(terms)
    weights = NumberArray.joined([NumberArray.of(factors.weights[is_nonzero]), NumberArray.of([1])])
    is_of_form = (factors.states < 0).repeat(counts)
    literals = (firsts + factors.states).repeat(counts)
    literals[is_of_form] = spans(firsts, factors.widths())[is_nonzero]
    places = np.where(is_of_form, np.add.accumulate(is_of_form, dtype=np.intp) - 1, -1)
    choices = Choices(starts_of(counts), counts, literals, weights[places])
    parts = multiplied_out(terms.values, factors.degrees, choices, lambda _: deadline.check())
    return Monomials(scope, *accumulated(scope, parts, None))


def expansion_size(terms: Products) -> int:
    """Return the number of monomials that the terms stand for, before like ones merge."""
    return sum(_sizes(terms))


def _counts(terms: Products) -> Integers:
    """Return the number of states at which each factor is not 0."""
    factors = terms.arrays
    counts: Integers = slice_sums(factors.weights.astype(bool), factors.widths())
    return counts + (factors.states >= 0)


def _sizes(terms: Products) -> list[int]:
    counts = iter(_counts(terms).tolist())
    return [math.prod(islice(counts, degree)) for degree in terms.arrays.degrees.tolist()]


def _check_size(terms: Products, max_terms: int) -> None:
    """Raise a `LimitError` if expanding could take too many terms, indicators or steps."""
    # Terms over the same variables share their monomials, so each such group is bounded by its
    # number of assignments. A small marginal of a large model therefore expands.
    positions = iter(terms.arrays.positions.tolist())
    counts: dict[tuple[int, ...], int] = defaultdict(int)
    for degree, size in zip(terms.arrays.degrees.tolist(), _sizes(terms), strict=True):
        counts[tuple(islice(positions, degree))] += size
    size_of = terms.scope.sizes.__getitem__
    bounds = {group: min(count, math.prod(map(size_of, group))) for group, count in counts.items()}
    n_terms = sum(bounds.values())
    n_factors = sum(len(group) * bound for group, bound in bounds.items())
    room = max(1, max_terms // limits.TERMS)
    if n_terms > max_terms:
        problem = f"have up to {rough(n_terms)} terms, and max_terms is {max_terms:,}"
    elif n_factors > limits.FACTORS * room:
        problem = f"hold {rough(n_factors)} indicators"
    elif (work := sum(counts.values())) > limits.SLOW_PAIRS * room:
        problem = f"add up {rough(work)} monomials"
    else:
        return
    raise LimitError(
        f"The expansion would {problem}. Marginalize some variables first, or lift the limit "
        "by calling expand(max_terms=None)."
    )
