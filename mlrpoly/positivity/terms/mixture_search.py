"""The most probable assignment of nonnegative float terms, by branch and bound.

The terms are read as a mixture, in logs. A node fixes some variables, and its bound lets every term
set the free ones to its own best states. The modes of the tallest terms serve as first guesses.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.flat.circuits import mixture_of
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.base.arrays import MISSING, Codes, Floats, Integers
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.logarithms import log_sum_exp

TIE = 1e-12  # logs closer than this count as equal, since rounding cannot tell them apart
_STARTS = 256  # the modes of this many of the tallest terms are scored as first guesses
_TRIED_GUESSES = 8  # this many runners-up are tried, in case the event rules out the best
_SMALL_SHARE = 1e-9  # terms below this share of the best so far are bounded together, as one sum


class _Node(NamedTuple):
    """A partial assignment, with its upper bound and the terms that are not 0 under it."""

    bound: float
    codes: Codes
    terms: Integers
    logs: Floats
    """The most that each of these terms can reach, with the free variables at its own best."""


class _Allowed:
    """Tells whether a partial assignment can be completed within an event."""

    def __init__(self, event: Form | None) -> None:
        self.positions = event.used() if event is not None else []
        if event is not None:
            event = event.moved(event.scope.only(self.positions))
        self._event = event

    def __call__(self, codes: Codes) -> bool:
        cells = enumerate(codes[self.positions].tolist())
        fixed = {place: {code: 1} for place, code in cells if code != MISSING}
        return self._event is None or bool(self._event.total(fixed))


class Leaders:
    """The scores of the `count` best assignments so far. `cutoff` is what another must beat."""

    def __init__(self, count: int, cutoff: Any) -> None:
        self._count, self.cutoff = count, cutoff
        self._scores: list[Any] = []
        self._seen: set[tuple[int, ...]] = set()

    def admit(self, score: Any, codes: Iterable[int]) -> bool:
        """Take in an assignment that beats the cutoff, and return whether it is new."""
        if (case := tuple(codes)) in self._seen:
            return False
        self._seen.add(case)
        is_full = len(self._scores) == self._count
        (heapq.heappushpop if is_full else heapq.heappush)(self._scores, score)
        if len(self._scores) == self._count:
            self.cutoff = self._scores[0]
        return True


def improving_modes(
    terms: Products, event: Form | None, count: int, deadline: Deadline
) -> Iterator[dict[int, int]]:
    """Yield each assignment within an event that is among the `count` most probable so far.

    The event only prunes the search, so it is never multiplied into the terms. If it is impossible,
    nothing is yielded.
    """
    allowed = _Allowed(event)
    _, log_masses, log_table = mixture_of(terms)
    np.maximum(log_table, -1e200, out=log_table)  # so that differences are never NaN
    spans = [slice(low, high) for low, high in pairwise(terms.scope.offsets)]
    starts = np.array(terms.scope.offsets[:-1])
    peaks = np.maximum.reduceat(log_table, starts)  # (variables, terms)
    shortfalls = (log_table - peaks[terms.scope.owners]).T.copy()  # (terms, literals), at most 0
    ratios, logs = np.exp(shortfalls), log_masses + peaks.sum(axis=0)

    def log_prob(codes: Codes) -> float:
        found = float(log_sum_exp((log_masses + log_table[starts + codes].sum(axis=0))[None])[0])
        return found if found > -1e100 else -np.inf

    tallest = shortfalls[np.argsort(-logs, kind="stable")[:_STARTS]]
    guesses = np.stack([tallest[:, span].argmax(1) for span in spans], 1)
    scores = np.array([log_prob(guess) for guess in guesses])
    leaders = Leaders(count, -np.inf)
    for place in np.argsort(-scores, kind="stable")[: count + _TRIED_GUESSES]:
        score, guess = float(scores[place]), guesses[place]
        if score > leaders.cutoff and allowed(guess) and leaders.admit(score, guess.tolist()):
            yield dict(enumerate(guess.tolist()))

    # A variable in no term ties in all its states, so a single mode keeps the first.
    root = np.full(len(starts), 0 if count == 1 else MISSING, np.int32)
    root[[*terms.used(), *allowed.positions]] = MISSING
    stack = [_Node(np.inf, root, np.arange(len(logs)), logs)] if allowed(root) else []
    while stack:
        deadline.check()
        node, best = stack.pop(), leaders.cutoff
        if node.bound <= best + TIE:
            continue
        free = node.codes == MISSING
        if not free.any():
            score = log_prob(node.codes)
            if score > best + TIE and leaders.admit(score, node.codes.tolist()):
                yield dict(enumerate(node.codes.tolist()))
            continue
        bounds = _bounds(node, ratios, best)
        # Branch where the fewest states are left, and among those where the bound is lowest.
        alive = np.add.reduceat(bounds > best + TIE, starts, dtype=np.intp)
        order = np.lexsort((np.maximum.reduceat(bounds, starts), alive, ~free))
        position = order[0]
        states = spans[position]
        for code in np.argsort(-bounds[states], kind="stable")[: alive[position]][::-1]:
            codes, literal = node.codes.copy(), states.start + code
            codes[position] = code
            logs = node.logs + shortfalls[node.terms, literal]
            kept = logs > -1e100  # the others hold a weight of 0
            if kept.any() and (position not in allowed.positions or allowed(codes)):
                stack.append(_Node(bounds[literal], codes, node.terms[kept], logs[kept]))


def _bounds(node: _Node, ratios: Floats, best: float) -> Floats:
    """Return, for each literal, the log of the node's upper bound with that literal fixed too.

    `ratios` has the shape (terms, literals), and holds each weight over its factor's largest.
    """
    top = node.logs.max()
    scaled = np.exp(node.logs - top)
    large = node.logs > best + np.log(_SMALL_SHARE)
    sums = scaled[large] @ ratios[node.terms[large]] + scaled[~large].sum()
    bounds: Floats = np.log(sums + 1e-300) + top  # the addend stands for whatever underflowed
    return bounds
