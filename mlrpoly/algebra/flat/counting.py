"""Refusing a product of factored terms that is sure to be too large, before any of it is built.

Some pairs of terms get a number that is cheap to find, and that is the same for like products. The
distinct numbers are then a lower bound on the terms of the product.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.factors import Factors
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers, blocks, slice_sums, starts_of
from mlrpoly.base.numbers.vectors import run_starts

Sum: TypeAlias = FlatSum[Any, Factors]

_BLOCK_PAIRS = 2**20


def check_distinct_products(left: Sum, right: Sum, max_terms: int) -> None:
    """Raise a `LimitError` if too many distinct products, or weights in them, are sure to arise."""
    n_pairs, sides = len(left) * len(right), (left.arrays, right.arrays)
    if n_pairs <= max_terms and n_pairs * len(left.scope.owners) <= limits.FACTORS:
        return
    # A product has a factor in each variable of either term.
    least_weights = max(int(_n_weights(side).min()) for side in sides)
    if n_pairs <= max_terms and n_pairs * least_weights <= limits.most_factors(max_terms):
        return
    are_mixtures = _is_mixture(sides[0]) and _is_mixture(sides[1])
    are_mixtures = are_mixtures and sides[0].positions[0] == sides[1].positions[0]
    found = np.empty(0, np.int64)
    for numbers in (_first_weights if are_mixtures else _hashes_of_disjoint_pairs)(left, right):
        found = np.sort(np.append(found, numbers))
        found = found[run_starts(found)]
        limits.check_product(len(found), len(found) * least_weights, max_terms)


def _n_weights(factors: Factors) -> Integers:
    return slice_sums(factors.widths(), factors.degrees)


def _hashes_of_disjoint_pairs(left: Sum, right: Sum) -> Iterator[Integers]:
    """Yield the hashes of the pairs that share no variable, for which hashes add up."""
    masks, other_masks = _variable_masks(left.arrays), _variable_masks(right.arrays)
    both = Factors.joined([left.arrays, right.arrays])
    hashes, other_hashes = np.split(both.hashes(left.scope), [len(left)])
    for rows in blocks(len(left), len(right), 4 * _BLOCK_PAIRS):
        yield (hashes[rows, None] + other_hashes)[(masks[rows, None] & other_masks) == 0]


def _variable_masks(factors: Factors) -> Array:
    """Return the variables of each term, folded into 64 bits."""
    masks = np.zeros(len(factors), np.int64)
    np.bitwise_or.at(masks, factors.terms(), 1 << factors.positions % 64)
    return masks


def _is_mixture(factors: Factors) -> bool:
    """Return whether all terms start in one variable, and all their weights are positive floats.

    No product of two such terms is 0.
    """
    if factors.weights.dtype != float or not factors.degrees.all() or (factors.states >= 0).any():
        return False
    firsts = factors.positions[starts_of(factors.degrees)]
    return bool(factors.weights.min() > 0 and (firsts == firsts[0]).all())


def _first_weights(left: Sum, right: Sum) -> Iterator[Integers]:
    """Yield the bits of each product's first weight, unless its first factor may be constant."""
    mine, its = (
        side.weights[starts_of(_n_weights(side)) + np.array([[0], [1]])]
        for side in (left.arrays, right.arrays)
    )
    for rows in blocks(len(left), len(right), _BLOCK_PAIRS):
        with np.errstate(all="ignore"):
            first, second = mine[:, rows, None] * its[:, None]
        yield first[(first != second) & (first > sys.float_info.min)].view(np.int64)
