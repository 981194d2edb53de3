"""Multiplying out terms whose factors are sums, as in (a + b·x)(c + d·y).

This expands the factored form, and rewrites either flat form in another basis. Step r takes the
r-th factor of all the terms at once, so the partial monomials grow as a tree. The literals of the
finished ones are then read off on the way back to its root.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.literals import LITERAL, Literals
from mlrpoly.base.arrays import Integers, spans, starts_of
from mlrpoly.base.numbers.number_array import NumberArray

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
    for start, stop in itertools.pairwise([0, *cuts.tolist(), len(degrees)]):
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
    # Each partial monomial has a term, a value, a length, and the node of its last literal.
    terms, lengths, nodes = np.arange(len(degrees)), np.zeros_like(degrees), np.zeros_like(degrees)
    node_parents, node_literals, n_nodes = [nodes[:1]], [nodes[:1]], 1  # Node 0 is the root.
    finished = []
    for step in itertools.count():
        is_open = degrees[terms] > step
        done, rows = (~is_open).nonzero()[0], is_open.nonzero()[0]
        finished.append((terms[done], lengths[done], nodes[done], values[done]))
        if not len(rows):
            break
        factors = firsts[terms[rows]] + step
        counts = choices.counts[factors]
        if max_degree == math.inf:
            check(int(np.bincount(terms[rows], counts).max()))
        rows, parts = rows.repeat(counts), spans(choices.starts[factors], counts)
        grows = choices.literals[parts] != NO_LITERAL
        if max_degree < math.inf:
            is_low = lengths[rows] + grows <= max_degree
            rows, parts, grows = rows[is_low], parts[is_low], grows[is_low]
            check(int(np.bincount(terms[rows]).max(initial=0)))
        terms, lengths, nodes = terms[rows], lengths[rows] + grows, nodes[rows]
        values = values[rows].times(choices.weights[parts])
        node_parents.append(nodes[grows])
        node_literals.append(choices.literals[parts[grows]])
        nodes[grows] = np.arange(n_nodes, n_nodes := n_nodes + len(node_parents[-1]))

    *columns, own_values = zip(*finished, strict=True)
    terms, lengths, nodes = map(np.concatenate, columns)
    order = terms.argsort(kind="stable")
    tree = np.concatenate(node_parents), np.concatenate(node_literals)
    return NumberArray.joined(own_values)[order], _paths(*tree, nodes[order], lengths[order])


def _paths(parents: Integers, literals: Integers, nodes: Integers, lengths: Integers) -> Literals:
    """Return the literals on the way from the root of a tree to each of these nodes."""
    cells, places = np.empty(lengths.sum(), LITERAL), lengths.cumsum()
    while len(left := nodes.nonzero()[0]):
        nodes, places = nodes[left], places[left] - 1
        cells[places], nodes = literals[nodes], parents[nodes]
    return Literals(lengths, cells)
