"""Counting the rows in every cell of every two-way table, by one matrix product.

The result has a row and a column for each state, so rare states are first pooled to bound its size.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import MISSING, Floats, Integers, blocks
from mlrpoly.learning.shared.sample import Sample


def pooled_places(sample: Sample, kept: Integers) -> Integers:
    """Number the states of all columns in one sequence, with `kept[c]` numbers for column c.

    A column's commonest states get their own numbers, and the others share its last one. The result
    has the number of each literal.
    """
    order = np.lexsort((-sample.counts, sample.owners))
    ranks = np.argsort(order) - sample.offsets[sample.owners]
    starts = kept.cumsum() - kept
    return np.asarray(starts[sample.owners] + np.minimum(ranks, kept[sample.owners] - 1))


def pair_counts(places: Integers, sample: Sample) -> Floats:
    """Return the (places, places) total weight of the rows that show both of two pooled states."""
    size = int(places.max()) + 1
    places = np.append(places, size)  # A missing cell goes to a last place, which is left out.
    unit = sample.weights.max()
    roots = np.sqrt(sample.weights / unit)
    counts = np.zeros((size, size))
    for rows in blocks(len(sample), size, 2**22):
        codes = sample.codes[rows]
        shown = np.zeros((len(codes), size + 1), np.float32)
        literals = np.where(codes == MISSING, -1, codes + sample.offsets[:-1])
        np.put_along_axis(shown, places[literals], roots[rows, None], axis=1)
        counts += (shown.T @ shown)[:-1, :-1]
    return np.asarray(counts * unit)
