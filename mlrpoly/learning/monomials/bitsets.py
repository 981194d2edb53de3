"""Sets of rows as bitsets, so that the miner of closed patterns can intersect and weigh them."""

from __future__ import annotations

from typing import cast

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.learning.shared.sample import Sample


class RowSets:
    """For each of some literals, the set of rows that show it, with 64 rows in a word.

    The rows are arranged so that all those in a word have the same weight. The weight of a set is
    then a weighted sum of population counts. If the weights are too varied for that, each byte is
    looked up in a table of its 256 possible sums.
    """

    def __init__(self, sample: Sample, literals: Integers) -> None:
        """Choose how sets will be weighed, give each row a bit, and pack a set for each literal."""
        levels, level_of, counts = np.unique(
            sample.weights, return_inverse=True, return_counts=True
        )
        words = -(-counts // 64)
        self._by_word = words.sum() <= 8 * (len(sample) // 64 + 1)
        places = np.arange(len(sample))
        n_words = -(-len(sample) // 64)
        if self._by_word:
            gaps = 64 * words - counts
            order = np.argsort(level_of, kind="stable")
            places[order] = places + (gaps.cumsum() - gaps)[level_of[order]]
            n_words = int(words.sum())
            self._weights = np.repeat(levels, words)
        else:
            padded = np.append(sample.weights, np.zeros(-len(sample) % 64)).reshape(-1, 8)
            self._weights = (padded @ (np.arange(256) >> np.arange(8)[:, None] & 1)).ravel()

        def pack(rows: Array) -> Array:
            bits = np.zeros(64 * n_words, bool)
            bits[places] = rows
            return np.packbits(bits, bitorder="little").view(np.uint64)

        columns = np.ascontiguousarray(sample.codes.T)
        shown = (columns[p] == code for p, code in map(sample.scope.locate, literals.tolist()))
        self.bits = np.stack([*map(pack, shown), pack(np.ones(len(sample), bool))])
        """(literals + 1, words). The last set holds every row."""

    def weigh(self, sets: Array) -> Floats:
        """Return the total weight of the rows in each set, given a (sets, words) array."""
        if self._by_word:
            return cast(Floats, np.bitwise_count(sets).astype(float) @ self._weights)
        cells = sets.view(np.uint8)
        return cast(Floats, self._weights.take(cells + 256 * np.arange(cells.shape[1])).sum(axis=1))
