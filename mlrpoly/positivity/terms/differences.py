"""Steps that compare the positive terms of a polynomial with the negative ones, as two models.

Each returns a `Decision`, or None if it cannot tell. Floats only guide the search or come with a
bound on their error, and a witness is confirmed by the checker in exact numbers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

import numpy as np

from mlrpoly.algebra.bounded import bounded_table
from mlrpoly.algebra.compiling import scorer_of, sides
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import divide, exact, log_abs
from mlrpoly.networks.gates import GateBuilder
from mlrpoly.networks.network import build
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.networks.tables import Table
from mlrpoly.positivity.terms.steps import Decision
from mlrpoly.positivity.terms.walks import by_walks

_DRAWS, _CLIMBERS = 256, 2
_CLEAR = 1e-6  # a difference of logs that no rounding explains
_ENUMERATED_CASES = 2**22
# With more cases than these to do exactly, in a table or in a ratio, the other steps are quicker.
_CLOSE_CALLS, _TIES = 64, 8


def by_ratio(terms: Form, tolerance: Fraction, deadline: Deadline) -> Decision | None:
    """Decide a - b for two products of tables, by the greatest b/a. That is one elimination."""
    if len(terms) != 2 or terms.map(abs).has_negative():
        return None
    both = (as_nested(term).terms[0] for term in terms.split())
    (low, below), (high, above) = sorted(both, key=lambda term: exact(term[0]))
    if not low < 0 < high or below.free or above.free:
        return None
    builder, limit = GateBuilder(), divide(exact(high), -exact(low))
    kept, divisors = (
        [Table(*table).map(exact) for table in builder.include(network)]
        for network in (below, above)
    )
    # In the place of 1/0 stands a number that lifts any product but 0 above the limit.
    least = [min(filter(None, table.cells())) for table in kept]
    least += [divide(1, max(table.cells())) for table in divisors]
    huge = math.ceil(divide(limit + 1, math.prod(min(1, number) for number in least)))
    kept += [table.map(lambda cell: divide(1, cell) if cell else huge) for table in divisors]
    scale, ratio = build(1, [*kept, *builder.gates.values()])
    # Floats rank the cases. Only if many come close to the limit is the elimination done exactly.
    for value, case in islice(by_walks((scale, ratio), terms.scope, True, deadline) or (), _TIES):
        if log_abs(value) < log_abs(limit) - _CLEAR:
            return Decision("ratio")
        if terms.exact_value(codes := dict(enumerate(case))) < -tolerance:
            return Decision("ratio", codes)
    bound, codes = ratio.plan(terms.scope).exact_bound(-scale, set(), deadline)({})
    if -bound <= limit:
        return Decision("ratio")
    return Decision("ratio", codes) if terms.exact_value(codes) < -tolerance else None


def by_draws(terms: Form, tolerance: Fraction, deadline: Deadline) -> Decision | None:
    """Look for a witness among draws from the negative part, and climb from the best of them."""
    if terms.scope.volume(terms.used()) < min(terms.size(), _ENUMERATED_CASES):
        return None  # A table of all cases is smaller than the circuit would be.
    positive, negative = (side and scorer_of(side) for side in sides(terms))
    if not negative:
        return None
    offsets, owners = negative.offsets, negative.owners

    def excess(rows: Codes) -> Floats:
        """Return the log of the negative part over the positive part and the tolerance."""
        deadline.check()
        below = np.full(len(rows), max(log_abs(tolerance), -1e200))
        below = np.logaddexp(below, positive.log_sums(rows)) if positive else below
        return np.asarray(negative.log_sums(rows) - below)

    blank = np.full((_DRAWS, len(terms.scope)), MISSING, np.int32)
    if negative.log_sums(blank[:1])[0] == -np.inf:
        return Decision("signs")
    rows = negative.conditional_sample(blank, np.random.default_rng(0))
    scores = excess(rows)
    for place in np.argsort(-scores)[:_CLIMBERS]:
        row, score = rows[place], scores[place]
        while score < _CLEAR and len(owners) ** 2 < 2**24:
            neighbours = np.tile(row, (len(owners), 1))
            neighbours[np.arange(len(owners)), owners] = np.arange(len(owners)) - offsets[owners]
            if (found := excess(neighbours)).max() <= score + 1e-9:
                break
            row, score = neighbours[found.argmax()], found.max()
        codes = dict(enumerate(row.tolist()))
        if score >= _CLEAR or (score > -_CLEAR and terms.exact_value(codes) < -tolerance):
            return Decision("local search", codes)
    return None


def by_enumeration(terms: Form, tolerance: Fraction, deadline: Deadline) -> Decision | None:
    """Tabulate both parts in floats, and do again exactly the cases that rounding leaves open."""
    if (ends := _enclosure(terms, deadline)) is None:
        return None
    is_doubtful = ends[0] < -float(min(tolerance, Fraction(10**300))) / 2
    for codes in _lowest(terms, ends[0], is_doubtful, _CLOSE_CALLS, deadline):
        if terms.exact_value(codes) < -tolerance:
            return Decision("enumeration", codes)
    return Decision("enumeration") if np.count_nonzero(is_doubtful) <= _CLOSE_CALLS else None


def least_cases(terms: Form, count: int, deadline: Deadline) -> list[Assignment] | None:
    """Return the `count` assignments of least value, in order, by enumeration.

    The result is None if the scope is too large, or if too many cases come close to a tie.
    """
    if (ends := _enclosure(terms, deadline)) is None:
        return None
    low, high = ends
    rank = min(count, high.size) - 1
    is_candidate = low <= np.partition(high, rank, axis=None)[rank]
    if np.count_nonzero(is_candidate) > count + _CLOSE_CALLS:
        return None
    candidates = _lowest(terms, low, is_candidate, low.size, deadline)
    return sorted(candidates, key=terms.exact_value)[:count]


def _enclosure(terms: Form, deadline: Deadline) -> tuple[Floats, Floats] | None:
    """Return tables below and above the values, over the variables in use, or None."""
    own = terms.scope.only(terms.used())
    if own.volume() > _ENUMERATED_CASES:
        return None
    try:
        (positive, error), (negative, its_error) = (
            bounded_table(side.moved(own), deadline) for side in sides(terms)
        )
    except (FloatingPointError, OverflowError):
        return None
    middle, radius = positive - negative, positive * error + negative * its_error
    return middle - radius, middle + radius


def _lowest(
    terms: Form, table: Floats, is_wanted: Array, count: int, deadline: Deadline
) -> Iterator[Assignment]:
    """Yield the assignments of up to `count` marked cells of a table, from the lowest on."""
    cells, used = np.flatnonzero(is_wanted), terms.used()
    for cell in cells[np.argsort(table.flat[cells], kind="stable")[:count]]:
        deadline.check()
        yield dict(zip(used, map(int, np.unravel_index(cell, table.shape)), strict=True))
