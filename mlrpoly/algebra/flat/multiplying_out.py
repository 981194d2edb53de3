"""Multiplying out terms whose factors are sums, as in (a + b·x)(c + d·y).

This expands the factored form, and rewrites either flat form in another basis. Step r takes the
r-th factor of all the terms at once, so the partial monomials grow as a tree. The literals of the
finished ones are then read off on the way back to its root.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.algebra.numbers.number_array import NumberArray
from mlrpoly.base.arrays import Integers, spans, starts_of

NO_LITERAL = -1

_BLOCK_MONOMIALS = 2**15


class Choices(NamedTuple):
    """The factors as sums. Factor f has `counts[f]` parts from `starts[f]`, and at least one."""

    starts: Integers
    counts: Integers
    literals: Integers
    """The literal of each part, or `NO_LITERAL` for a constant."""
    weights: NumberArray


def multiplied_out(
    values: NumberArray,
    degrees: Integers,
    choices: Choices,
    check: Callable[[int], None],
    max_degree: float = math.inf,
) -> Iterator[tuple[NumberArray, Literals]]:
    """Yield the monomials of the terms in one or more blocks, with like ones not yet merged.

    Term i has the next `degrees[i]` factors. Monomials above `max_degree` are left out. Before each
    step, `check` gets the most partial monomials that any term is to have, and may raise.
    """
    terms = np.arange(len(degrees)).repeat(degrees)
    log_counts = np.bincount(terms, np.log(choices.counts), len(degrees))
    if max_degree < math.inf:
        n_parts = np.bincount(terms, choices.counts, len(degrees))
        log_counts = np.minimum(log_counts, max_degree * np.log1p(n_parts))
    counts = np.exp(np.minimum(log_counts, math.log(2 * _BLOCK_MONOMIALS)))
    cuts = np.diff(counts.cumsum() // _BLOCK_MONOMIALS).nonzero()[0] + 1
    firsts = starts_of(degrees)
    for start, stop in pairwise([0, *cuts.tolist(), len(degrees)]):
        rows = slice(start, stop)
        yield _block(values[rows], firsts[rows], degrees[rows], choices, check, max_degree)


def _block(
    values: NumberArray,
    firsts: Integers,
    degrees: Integers,
    choices: Choices,
    check: Callable[[int], None],
    max_degree: float,
) -> tuple[NumberArray, Literals]:
    """Return the monomials of terms whose factors start at `firsts`, term by term."""
    terms, lengths = np.arange(len(degrees)), np.zeros(len(degrees), np.intp)
    steps: list[tuple[Integers, Integers]] = []  # each node's parent, and its own literal
    finished: list[tuple[Integers, Integers, NumberArray]] = []  # nodes, their terms and values
    while True:
        is_open = degrees[terms] > len(steps)
        done, nodes = (~is_open).nonzero()[0], is_open.nonzero()[0]
        finished.append((done, terms[done], values[done]))
        if not len(nodes):
            break
        factors = firsts[terms[nodes]] + len(steps)
        counts = choices.counts[factors]
        if max_degree == math.inf:
            check(int(np.bincount(terms[nodes], counts).max()))
        parents, parts = nodes.repeat(counts), spans(choices.starts[factors], counts)
        if max_degree < math.inf:
            lengths = lengths[parents] + (choices.literals[parts] != NO_LITERAL)
            is_low = lengths <= max_degree
            parents, parts, lengths = parents[is_low], parts[is_low], lengths[is_low]
            check(int(np.bincount(terms[parents]).max(initial=0)))
        terms, values = terms[parents], values[parents].times(choices.weights[parts])
        steps.append((parents, choices.literals[parts]))

    # The monomials are numbered from the last step back, and then put in the order of their terms.
    finished.reverse()
    sources = np.concatenate([own for _, own, _ in finished])
    slots = degrees[sources]  # one for each factor
    starts, cells = starts_of(slots), np.empty(slots.sum(), LITERAL)
    for done, _, _ in finished[:-1]:
        parents, literals = steps.pop()
        nodes = np.concatenate([nodes, done])
        cells[starts[: len(nodes)] + len(steps)] = literals[nodes]
        nodes = parents[nodes]
    order = sources.argsort(kind="stable")
    monomials = Literals(slots, cells).taken(order)
    if np.count_nonzero(is_constant := monomials.literals == NO_LITERAL):
        monomials = monomials.of_entries(~is_constant)
    return NumberArray.joined([own for _, _, own in finished])[order], monomials
