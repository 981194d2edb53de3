"""Finding the best-supported monomials of one degree, by counting on every set of columns."""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.arrays import MISSING, Array
from mlrpoly.errors import LimitError, brief
from mlrpoly.learning.monomials.closed import Patterns
from mlrpoly.learning.shared.sample import Sample, distinct_rows


def count_monomials(sizes: list[int], degree: int) -> int:
    """Return the number of monomials of this degree, which is a coefficient of Π (1 + size·t)."""
    counts = [1] + [0] * degree
    for size in sizes:
        for power in range(degree, 0, -1):
            counts[power] += size * counts[power - 1]
    return counts[degree]


def fixed_size_patterns(
    sample: Sample, degree: int, wanted: int, max_terms: int | None
) -> Patterns:
    """Return the constant and the `wanted` best-supported monomials of this degree that occur.

    There are at most `max_terms` in all. To bound the memory, the list is cut back to the best from
    time to time, and later monomials must beat the weakest of those.
    """
    sizes = sample.scope.sizes
    sets = math.comb(len(sizes), degree)
    if sets > limits.VARIABLE_SETS or sets * len(sample) * degree > limits.COUNTED_CELLS:
        raise LimitError(
            f"Terms of size {degree} over {len(sizes):,} columns need too many counts: "
            f"{brief(sets)} sets of columns on {len(sample):,} rows. Lower k, or use "
            "mp.ClosedPatterns or mp.Grown."
        )
    most = max_terms or limits.TERMS
    keep = min(wanted, most)  # With the constant, one too many reveals a truncation.
    columns = np.ascontiguousarray(sample.codes.T, np.intp)
    literals = [np.empty((0, degree), np.intp)]
    supports = [np.empty(0)]
    held, floor = 0, 0.0
    for positions in map(list, combinations(range(len(sizes)), degree)):
        codes, weights = _counts(columns[positions], [sizes[p] for p in positions], sample, floor)
        literals.append(codes + sample.offsets[positions])
        supports.append(weights)
        held += len(weights)
        if held > 2 * keep + 10_000:
            literals, supports = _best(literals, supports, keep)
            held = keep
            floor = supports[0][-1] if keep else math.inf
    [best], [weights] = _best(literals, supports, keep)
    if len(best) >= most and max_terms is None:
        raise LimitError(f"More than {most:,} terms have size {degree}. Raise prune, or lower k.")
    monomials = [(), *map(tuple, best[: most - 1].tolist())]
    return Patterns(monomials, np.append(sample.total, weights[: most - 1]), len(best) >= most)


def _counts(columns: Array, sizes: list[int], sample: Sample, floor: float) -> tuple[Array, Array]:
    """Return the combinations of codes with no gap that weigh over `floor`, and their weights.

    `columns` is (degree, rows), and the combinations are (combinations, degree).
    """
    shape = [size + 1 for size in sizes]
    if math.prod(shape) <= 4 * len(sample) + 1000:
        weights = np.bincount(np.ravel_multi_index(tuple(columns - MISSING), shape), sample.weights)
        cells = np.flatnonzero(weights > floor)
        codes = np.stack(np.unravel_index(cells, shape), axis=1) + MISSING
    else:
        firsts, groups = distinct_rows(columns.T, sizes)
        weights = np.bincount(groups, sample.weights)
        cells = np.flatnonzero(weights > floor)
        codes = columns.T[firsts[cells]]
    complete = (codes != MISSING).all(axis=1)
    return codes[complete], weights[cells[complete]]


def _best(literals: list[Array], supports: list[Array], keep: int) -> tuple[list[Array], ...]:
    """Return the `keep` best-supported monomials and their supports, each array in a list."""
    weights = np.concatenate(supports)
    order = np.argsort(-weights, kind="stable")[:keep]
    return [np.concatenate(literals)[order]], [weights[order]]
