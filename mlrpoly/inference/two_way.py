"""Comparing a distribution with the two-way tables of some rows.

A cell is the share P(a | b) of one state among the rows that have another. Its z-score is the
signed root of the binomial deviance. That agrees with the usual (observed - expected) / standard
error in large cells, and does not blow up where a single row meets a tiny probability.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Codes, Floats, Integers, blocks
from mlrpoly.inference.engine import Engine

_BLOCK_CELLS = 2**21

Shares = Callable[[Integers], Floats]
"""A model's side of the tables: for some literals b, the (b, literals) array of P(a | b)."""


class Cells(NamedTuple):
    """Some cells of two-way tables. Each field has an entry for each cell."""

    asked: Integers
    """The literal a."""
    given: Integers
    """The literal b."""
    rows: Floats
    """The total weight of the rows that have b, and are not missing the variable of a."""
    observed: Floats
    expected: Floats
    z: Floats

    def only(self, chosen: Integers) -> Cells:
        return Cells._make(field[chosen] for field in self)

    def joined(self, other: Cells) -> Cells:
        return Cells._make(map(np.concatenate, zip(self, other, strict=True)))


def engine_shares(engine: Engine, given: Integers) -> Floats:
    """Return the (given, literals) probability of each literal, given each of these."""
    offsets, positions = np.array(engine.scope.offsets), np.array(engine.scope.owners)[given]
    evidence = np.full((len(given), len(engine.scope)), MISSING, np.int32)
    evidence[np.arange(len(given)), positions] = given - offsets[positions]
    return engine.conditionals(evidence)


def two_way_cells(
    scope: Scope, shares: Shares, codes: Codes, weights: Floats, conditions: Integers
) -> Iterator[Cells]:
    """Yield, block by block, every cell that has rows and whose b is one of these literals.

    A variable of two states has one cell for each b, since the other would say the same. It is the
    state that the rows show more often than expected. A condition that the distribution rules out
    has NaN for its expected shares, and an infinite z-score.
    """
    offsets, owners = np.array(scope.offsets), np.array(scope.owners)
    is_binary = np.array(scope.sizes)[owners] == 2
    for part in blocks(len(conditions), len(owners), _BLOCK_CELLS):
        given = conditions[part]
        counts = _counts(codes, weights, offsets, given)
        support = np.add.reduceat(counts, offsets[:-1], axis=1)[:, owners]
        expected = shares(given)
        is_listed = (support > 0) & (owners[given, None] != owners)
        is_first = np.arange(len(owners)) == offsets[owners]
        first_exceeds = (counts > support * expected)[:, offsets[owners]]
        is_listed &= ~is_binary | (first_exceeds == is_first)
        places, asked = np.nonzero(is_listed)
        rows, chances = support[is_listed], expected[is_listed]
        observed = counts[is_listed] / rows
        yield Cells(
            asked, given[places], rows, observed, chances, _z_scores(observed, chances, rows)
        )


def _counts(codes: Codes, weights: Floats, offsets: Integers, given: Integers) -> Floats:
    """Return the (given, literals) total weight of the rows that show both literals."""
    counts = np.zeros((len(given), offsets[-1] + 1))
    for rows in blocks(len(codes), offsets[-1], _BLOCK_CELLS):
        shown = np.zeros((len(codes[rows]), offsets[-1] + 1))
        literals = np.where(codes[rows] == MISSING, -1, codes[rows] + offsets[:-1])
        np.put_along_axis(shown, literals, 1, axis=1)
        conditions = shown[:, given]
        present = np.flatnonzero(conditions.any(axis=0))
        counts[present] += (conditions[:, present].T * weights[rows]) @ shown
    return counts[:, :-1]


def _z_scores(observed: Floats, expected: Floats, rows: Floats) -> Floats:
    """Return the signed root of the deviance of each share, among this many rows."""
    deviance = np.zeros(len(rows))
    with np.errstate(divide="ignore", invalid="ignore"):
        for share, chance in ((observed, expected), (1 - observed, 1 - expected)):
            deviance += np.where(share > 1e-12, share * np.log(share / np.maximum(chance, 0)), 0)
    scores = np.sign(observed - expected) * np.sqrt(2 * rows * np.maximum(deviance, 0))
    return np.where(np.isnan(expected), np.inf, scores)


def worst_cells(engine: Engine, codes: Codes, weights: Floats, top: int | None) -> Cells:
    """Return the `top` cells by the size of their z-score, the worst first; with None, all.

    P(a | b) and P(b | a) describe the same rows, so only the worse of the two is kept.
    """
    nothing = np.zeros(0, np.intp)
    found = Cells(nothing, nothing, *np.zeros((4, 0)))
    scope, shares = engine.scope, partial(engine_shares, engine)
    for cells in two_way_cells(scope, shares, codes, weights, np.arange(len(scope.owners))):
        found = found.joined(cells)
        found = found.only(np.argsort(-np.abs(found.z), kind="stable")[: top and 2 * top])
    pairs = np.sort(np.stack([found.asked, found.given], axis=1), axis=1)
    return found.only(np.sort(np.unique(pairs, axis=0, return_index=True)[1])[:top])
