"""Conditional independence: whether P(a, b, c)·P(c) = P(a, c)·P(b, c) in every context c.

Floats may be off by `rtol` of those products, so a light context counts as much as a heavy one.
Few contexts are tabulated. Among many, some are probed for a dependence; then exact numbers are
decided by a fingerprint, and floats by pairing the terms or else by splitting on a variable.
"""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from mlrpoly.algebra.fingerprint import product_fingerprint
from mlrpoly.algebra.flat.circuits import mixture_of
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.operations import are_separated
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Floats
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import exact
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries
from mlrpoly.inference.routes import DirectRoute, EngineRoute

_MOST_TABULATED_CELLS = {False: 2**12, True: 2**20}  # for exact numbers, and for floats
_PROBED_CELLS = 2**21
_SURE = 1e-7  # a gap between logs that the engine's rounding cannot explain
_MOST_PAIRED_TERMS = 3000  # whose pairs are held as arrays


def independent(
    queries: Queries,
    sides: Sequence[list[int]],
    context: list[int],
    given: Evidence,
    rtol: float,
    deadline: Deadline,
) -> bool:
    """Return whether the two `sides` are independent, given `context` and the evidence.

    The sides and the context are disjoint lists of positions. `rtol` applies only to floats. In the
    helpers below, the first `count` variables are the two sides, the rest are the context, and
    `shape` holds the number of assignments of each side.
    """
    (first, second), scope = sides, queries.scope
    shape = scope.volume(first), scope.volume(second)
    floats = queries.route(given, table=True) is not queries.passes
    if not floats:
        rtol = 0
    most_cells = _MOST_TABULATED_CELLS[floats]
    if (floats and not context) or scope.volume([*first, *second, *context]) <= most_cells:
        return _by_table(queries, [*context, *first, *second], shape, given, rtol)
    count = len(first) + len(second)
    stack = [
        queries.passes.marginal([*first, *second, *context], given if floats else given.exact())
    ]
    while stack:
        deadline.check()
        terms = stack.pop()
        unused = set(range(count, len(terms.scope))).difference(terms.used())
        case = Queries(terms.contract(dict.fromkeys(unused)))
        rest = list(range(count, len(case.scope)))
        if (floats and not rest) or case.scope.volume() <= most_cells:
            if not _by_table(case, [*rest, *range(count)], shape, Evidence(), rtol):
                return False
        elif are_separated(case.terms, range(len(first)), range(len(first), count)):
            continue
        elif case.numeric and _shows_dependence(case, count, shape, rtol):
            return False
        elif not rtol:
            return _identity_holds(case.terms.exact(), len(first), count, deadline)
        elif case.passes.signed or not _pairs_cancel(case.terms, count, shape, rtol, deadline):
            stack += _split(case, count)
    return True


def _gap(logs: Floats) -> float:
    """Return the largest gap between the logs of the identity's two sides.

    `logs` holds the joint probabilities, with shape (contexts, a, b).
    """
    rows, columns = (np.logaddexp.reduce(logs, axis, keepdims=True) for axis in (2, 1))
    joint, apart = logs + np.logaddexp.reduce(rows, 1, keepdims=True), rows + columns
    possible = apart > -np.inf
    return float(np.abs(joint[possible] - apart[possible]).max(initial=0))


def _allowed_gap(rtol: float) -> float:
    return -math.log1p(-rtol) if rtol < 1 else math.inf


def _by_table(
    queries: Queries, axes: list[int], shape: tuple[int, int], given: Evidence, rtol: float
) -> bool:
    """Test the identity in every cell of the table over `axes`, where the context comes first.

    Floats decide, unless their gap is within rounding of the limit and exact numbers are
    affordable.
    """
    if isinstance(route := queries.route(given, table=True), DirectRoute | EngineRoute):
        logs = route.log_table(axes, given).reshape(-1, *shape)
        gap, noise = _gap(logs), 2.0**-46 * (1 - logs[logs > -np.inf].min())
        is_close_call = abs(gap - _allowed_gap(rtol)) <= noise
        if not is_close_call or _is_costly(queries, logs.size):
            return gap <= _allowed_gap(rtol)
    table = queries.passes.exact_table(axes, given).reshape(-1, *shape)
    joint = table * table.sum(axis=(1, 2), keepdims=True)
    apart = table.sum(axis=2, keepdims=True) * table.sum(axis=1, keepdims=True)
    if rtol:
        return bool((abs(joint - apart) <= exact(float(rtol)) * np.maximum(joint, apart)).all())
    return not any(map(simplified, (joint - apart).flat))


def _is_costly(queries: Queries, cells: int) -> bool:
    """Return whether a table of so many cells is too much work in exact numbers."""
    return cells * queries.terms.written_cells() * limits.EXACT_COST > limits.TABLE_WORK


def _shows_dependence(queries: Queries, count: int, shape: tuple[int, int], rtol: float) -> bool:
    """Return whether any of a sample of contexts shows a dependence. False proves nothing."""
    engine, sizes = queries.compiled.engine("sums", len(queries.scope) * 100), queries.scope.sizes
    wanted = min(2000, _PROBED_CELLS // (math.prod(shape) * len(sizes)))
    if not wanted:
        return False
    rng = np.random.default_rng(0)
    contexts = engine.scorer.probes(wanted, rng)
    contexts[1::3] = rng.integers(sizes, size=contexts[1::3].shape)
    rows = np.repeat(contexts, math.prod(shape), axis=0)
    rows[:, :count] = np.tile(np.indices(sizes[:count]).reshape(count, -1).T, (len(contexts), 1))
    return _gap(engine.log_prob(rows).reshape(-1, *shape)) > _allowed_gap(rtol) + _SURE


def _identity_holds(terms: Form, split: int, count: int, deadline: Deadline) -> bool:
    """Test the identity for exact terms, by comparing fingerprints of its two sides.

    The first side ends at position `split`, and the second at `count`. Random weights on their
    states test all their cells at once, by the Schwartz-Zippel lemma.
    """
    sizes = terms.scope.sizes
    weights = {p: {c: secrets.randbits(128) + 1 for c in range(sizes[p])} for p in range(count)}

    def weighed(positions: range) -> Form:
        return terms.contract({p: weights[p] if p in positions else None for p in range(count)})

    joint = product_fingerprint(weighed(range(count)), weighed(range(0)), deadline)
    apart = product_fingerprint(weighed(range(split)), weighed(range(split, count)), deadline)
    return bool(joint == apart)


def _pairs_cancel(
    terms: Form, count: int, shape: tuple[int, int], rtol: float, deadline: Deadline
) -> bool:
    """Return True if nonnegative terms are proved independent, and False if this cannot tell.

    Both sides are sums over pairs of terms. Pairs whose functions of the context are proportional
    form a class, and if the sides agree within each class, they agree in every context.
    """
    try:
        terms = as_factored(terms, _MOST_PAIRED_TERMS)
    except LimitError:
        return False
    if len(terms) > _MOST_PAIRED_TERMS:
        return False
    _, log_masses, logs = mixture_of(terms)
    tables = np.split(logs, terms.scope.offsets[1:-1])

    def pair_factors() -> Iterator[tuple[Floats, Floats]]:
        """Yield each context variable's (states, pairs) logs less their peaks, and the peaks."""
        for table in tables[count:]:
            deadline.check()
            both = (table[:, :, None] + table[:, None]).reshape(len(table), -1)
            peaks = both.max(axis=0)
            yield np.nan_to_num(both - np.nan_to_num(peaks, neginf=0), neginf=1.0), peaks

    # A random projection gives proportional pairs the same mark, so sorting finds the classes.
    rng = np.random.default_rng(0)
    marks = np.zeros(len(terms) ** 2)
    scales = np.add.outer(log_masses, log_masses).ravel()
    for factors, peaks in pair_factors():
        marks += rng.normal(size=len(factors)) @ factors
        scales += peaks
    alive = np.flatnonzero(scales > -np.inf)
    order = alive[np.argsort(marks[alive])]
    starts = np.flatnonzero(np.diff(marks[order], prepend=-np.inf) > 1e-12 * len(tables))
    leaders = np.repeat(order[starts], np.diff(starts, append=len(order)))
    drift = np.zeros(len(order))  # how far, in the log, a pair can be from its class's leader
    for factors, _ in pair_factors():
        drift += np.abs(factors[:, order] - factors[:, leaders]).max(axis=0)
    room = _allowed_gap(rtol) - 2 * drift.max() - 2.0**-48 * (1 + np.abs(scales[order]).max())

    def class_sums(left: Array, right: Array) -> Floats:
        pairs = np.add.outer(left, right).ravel() + scales
        return np.asarray(np.logaddexp.reduceat(pairs[order], starts))

    sides: Floats = np.zeros((1, len(terms)))
    for table in tables[:count]:
        sides = (sides[:, None] + table).reshape(-1, len(terms))
    sides = sides.reshape(*shape, -1)
    rows, columns = np.logaddexp.reduce(sides, 1), np.logaddexp.reduce(sides, 0)
    for a, b in product(*map(range, shape)):
        deadline.check()
        joint = class_sums(sides[a, b], np.zeros(len(terms)))
        if room < 0 or not np.isclose(joint, class_sums(rows[a], columns[b]), 0, room).all():
            return False
    return True


def _split(queries: Queries, count: int) -> Iterator[Form]:
    """Yield the distribution given each possible state of the commonest context variable."""
    terms = queries.terms
    held = np.bincount([position for term in terms.split() for position in term.used()])
    position = count + int(held[count:].argmax())
    for code in range(terms.scope.sizes[position]):
        part = terms.contract({position: {code: 1}})
        if total := part.total():
            yield part.divide(total)
