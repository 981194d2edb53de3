"""The circuits of the two flat forms, for nonnegative terms.

Factored terms are a `Mixture` as they stand. For monomials, we halve the variables again and again.
Each part of that tree gets a node for each distinct *piece*, which is the literals that some term
has in it. A term that has none there gets the part's uniform distribution. Few pieces are distinct,
so the circuit has little more than one multiplication for each term.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.base.arrays import Array, Floats, Integers, spans
from mlrpoly.base.logarithms import log_sum_exp
from mlrpoly.base.numbers.coefficients import log_abs
from mlrpoly.base.numbers.vectors import logs_of, run_starts
from mlrpoly.circuits.blueprint import Blueprint, Mixture, Purpose, WeightedCircuit
from mlrpoly.circuits.circuit import LEAST_SAFE_LOG, NARROWEST, RESCALE_BELOW, Circuit

# In the top of the tree, the terms that lie within one part are added up there. Further down, that
# would add layers and save few nodes. Tuned with benchmarks/interface.py.
_MOST_SUMMING_PARTS = 2
_MOST_DRAWN_EDGES = 8  # A draw weighs every edge of a sum, so for sampling, long sums become trees.


class _Pieces(NamedTuple):
    """The pieces at one level of the tree. Those of a term are neighbours, in rising part."""

    terms: Integers
    parts: Integers
    log_masses: Floats
    """The mass of the whole term."""
    nodes: Integers
    """A node for each piece, or at first the (pieces, 2) nodes of its halves."""

    def only(self, is_kept: Array) -> _Pieces:
        return _Pieces._make(column[is_kept] for column in self)


class MonomialBlueprint(Blueprint):
    """The circuits of a mixture of uniform distributions on subcubes."""

    def __init__(self, terms: Monomials) -> None:
        self._terms, self.offsets = terms, terms.scope.numbering.offsets
        log_sizes = np.log(terms.scope.numbering.sizes)[terms.arrays.positions_in(terms.scope)]
        self.log_masses: Floats = logs_of(terms.values.vector()) + log_abs(terms.scope.volume())
        self.log_masses -= np.bincount(terms.arrays.terms(), log_sizes, len(terms))

    def circuit(self, purpose: Purpose) -> WeightedCircuit:
        circuit = Circuit(self._terms.scope.offsets[-1])
        top = self._tree(circuit, purpose, rescales=False)
        if not len(top.nodes) and purpose is not Purpose.TERMS:
            return WeightedCircuit(circuit.pruned(np.array([circuit.zero])), np.zeros(1))
        return WeightedCircuit(circuit.pruned(top.nodes), top.log_masses)

    def rescaled(self, purpose: Purpose) -> list[WeightedCircuit]:
        logs = self.log_masses
        if (
            not len(logs)
            or logs.min() - np.logaddexp.reduce(logs) < LEAST_SAFE_LOG - 2 * RESCALE_BELOW
        ):
            return []
        circuit = Circuit(self._terms.scope.offsets[-1])
        top = self._tree(circuit, purpose, rescales=True)
        outputs = np.concatenate([top.nodes, *circuit.scales_and_flags()])
        return [WeightedCircuit(circuit.pruned(outputs), top.log_masses)]

    def _tree(self, circuit: Circuit, purpose: Purpose, *, rescales: bool) -> _Pieces:
        """Add the tree from the variables up, and return the pieces at its top.

        Those are the single terms if the purpose asks for them, and otherwise their one sum.
        """
        uniform, log_least, pieces = self._bottom(circuit)
        while len(uniform) > 1:
            pairs = uniform.reshape(-1, 2)
            is_first = np.diff(pieces.terms * len(uniform) + pieces.parts // 2, prepend=-1) != 0
            halves = pairs[pieces.parts[is_first] // 2]
            halves[is_first.cumsum() - 1, pieces.parts % 2] = pieces.nodes
            pieces = pieces.only(is_first)._replace(parts=pieces.parts[is_first] // 2, nodes=halves)
            sums = []
            if len(pairs) <= _MOST_SUMMING_PARTS and purpose is not Purpose.TERMS and len(halves):
                is_whole = np.bincount(pieces.terms)[pieces.terms] == 1
                sums = [_summed(circuit, pieces.only(is_whole), purpose)] if is_whole.any() else []
                pieces = pieces.only(~is_whole)
            products = circuit.products(*np.concatenate([pairs, pieces.nodes]).T)
            uniform, pieces = products[: len(pairs)], pieces._replace(nodes=products[len(pairs) :])
            pieces = _Pieces._make(map(np.concatenate, zip(pieces, *sums, strict=True)))

            log_least = log_least.reshape(-1, 2).sum(axis=1)
            for part in np.flatnonzero(log_least < RESCALE_BELOW).tolist() if rescales else ():
                is_own = pieces.parts == part
                own = np.append(uniform[part], pieces.nodes[is_own])
                distinct, places = np.unique(own, return_inverse=True)
                scaled = circuit.rescaled(distinct)[places]
                uniform[part], pieces.nodes[is_own] = scaled[0], scaled[1:]
                log_least[part] = math.log(NARROWEST)
        return pieces

    def _bottom(self, circuit: Circuit) -> tuple[Integers, Floats, _Pieces]:
        """Return each part's uniform node, a bound below the logs of its values, and the pieces.

        Here a part is one variable or none, since their number must be a power of 2.
        """
        scope, arrays = self._terms.scope, self._terms.arrays
        sizes, _, owners = scope.numbering
        n_parts = 2 ** max(1, (len(scope) - 1).bit_length())
        part_of = np.arange(len(scope)) * n_parts // max(1, len(scope))
        leaves = np.arange(circuit.one, dtype=np.int32)
        uniform, log_least = np.full(n_parts, circuit.one, np.int32), np.zeros(n_parts)
        log_least[part_of] = -np.log(sizes)
        ones = np.full_like(leaves, circuit.one)
        uniform[part_of] = circuit.sums(sizes, -np.log(sizes)[owners], leaves, ones)
        # The constant term gets the first part's uniform distribution as its piece.
        terms = np.arange(len(arrays)).repeat(np.maximum(arrays.degrees, 1))
        parts, nodes = np.zeros_like(terms), np.full(len(terms), uniform[0])
        is_literal = arrays.degrees[terms] > 0
        parts[is_literal], nodes[is_literal] = part_of[arrays.positions_in(scope)], arrays.literals
        return uniform, log_least, _Pieces(terms, parts, self.log_masses[terms], nodes)


def _summed(circuit: Circuit, whole: _Pieces, purpose: Purpose) -> _Pieces:
    """Add up the terms of each part as Σ head·(Σ mass·tail), and return the sums as new terms.

    Of the two halves of a term, the head is the one that more terms share.
    """
    uses = np.bincount(whole.nodes.ravel())[whole.nodes]
    heads, tails = np.where(
        (uses[:, 0] >= uses[:, 1])[:, None], whole.nodes, whole.nodes[:, ::-1]
    ).T
    order = np.lexsort((tails, heads, whole.parts))
    groups = whole.parts[order] * circuit.starts[-1] + heads[order]
    most = _MOST_DRAWN_EDGES if purpose is Purpose.SAMPLING else len(order)
    ones = np.full_like(heads, circuit.one)
    nodes, logs = _sums(circuit, groups, whole.log_masses[order], tails[order], ones, most)
    firsts = order[run_starts(groups)]
    nodes, logs = _sums(circuit, whole.parts[firsts], logs, nodes, heads[firsts], most)
    firsts = firsts[run_starts(whole.parts[firsts])]
    return _Pieces(whole.terms[firsts], whole.parts[firsts], logs, nodes)


def _sums(
    circuit: Circuit, groups: Integers, logs: Floats, left: Integers, right: Integers, most: int
) -> tuple[Integers, Floats]:
    """Add Σ exp(logs)·left·right for each run of equal `groups`, with weights that sum to 1.

    No sum has over `most` edges. Return the nodes, and the logs of the totals that were divided
    out.
    """
    runs = run_starts(groups)
    ranks = np.arange(len(groups)) - runs.repeat(np.diff(runs, append=len(groups)))
    starts = np.flatnonzero(ranks % most == 0)
    counts, peaks = np.diff(starts, append=len(groups)), np.maximum.reduceat(logs, starts)
    totals = peaks + np.log(np.add.reduceat(np.exp(logs - peaks.repeat(counts)), starts))
    nodes = circuit.sums(counts, logs - totals.repeat(counts), left, right)
    if len(starts) == len(runs):
        return nodes, totals
    return _sums(circuit, groups[starts], totals, nodes, np.full_like(nodes, circuit.one), most)


def mixture_of(terms: Products) -> Mixture:
    """Return the terms with each factor scaled to sum to 1, and its total moved into the mass."""
    log_masses, table = logs_of(terms.values.vector()), _log_weights(terms)
    for low, high in pairwise(terms.scope.offsets):
        log_totals = log_sum_exp(table[low:high].T.copy())
        table[low:high] -= log_totals
        log_masses += log_totals
    return Mixture(terms.scope.numbering.offsets, log_masses, table)


def _log_weights(terms: Products) -> Floats:
    """(literals, terms): log |weight|, with 0 throughout for a variable that a term lacks."""
    offsets, factors = terms.scope.numbering.offsets, terms.arrays
    positions, weights = factors.positions, factors.weights
    if len(weights) == len(terms) * offsets[-1]:  # Every term has every weight, as a learner's do.
        return logs_of(weights).reshape(len(terms), offsets[-1]).T.copy()
    owners, widths = factors.terms(), factors.widths()
    table, sizes = np.zeros((offsets[-1], len(terms))), np.diff(offsets)[positions]
    table[spans(offsets[positions], sizes), owners.repeat(sizes)] = -np.inf
    table[spans(offsets[positions], widths), owners.repeat(widths)] = logs_of(weights)
    table[(offsets[positions] + factors.states)[widths == 0], owners[widths == 0]] = 0
    return table
