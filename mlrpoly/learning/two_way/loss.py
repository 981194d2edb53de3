"""How far a model's two-way tables are from those of the training rows.

The loss has two parts. One is the likelihood of all the tables (a pairwise composite likelihood),
with each table first shrunk towards the model's own, so that noise is not fitted. The other is a
penalty on each share P(a | b) that an analyst would see to be wrong. All arrays are (states,
states), over the pooled states of all columns, with a in the rows and b in the columns.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers

# A share is held to the table if its condition has the first number of rows. Its penalty starts at
# the first gap, or from the second number of rows at the second gap.
_LEAST_ROWS, _MANY_ROWS = 30, 200
_GAPS = 0.075, 0.04
# It starts at this many standard errors if that is more.
_ERRORS = 3.1
# The fit ends once no gap is above this multiple of the gap at which its penalty starts.
_ENOUGH = 1.2
_TINY = 1e-12


class TwoWayLoss:
    """The loss for one table and one first model.

    Args:
        shown: the number of rows in each cell, among those that show both its columns.
        noise: the number of rows for which one random completion stands.
        owners: the column of each state.
        first: the joint probabilities of the model before it is adjusted.
        filled: the number of the other rows in each cell, as the model completes them.
    """

    def __init__(
        self, shown: Floats, noise: float, owners: Integers, first: Array, filled: Floats
    ) -> None:
        self._owners = owners
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._is_pair = owners[:, None] != owners
        counts, varying = shown + filled, shown + noise * filled
        support = np.maximum(self._column_sums(shown), 1)
        rows = np.maximum(self._column_sums(counts), 1)
        shares = counts / rows
        # A share of 0 or 1 is uncertain too, as if one row had gone the other way.
        variances = ((shares * (1 - shares)).clip(0) + 1 / support) * self._column_sums(varying)
        # Completed rows agree with the model, so only the others can show a gap.
        gaps = np.where(support < _MANY_ROWS, *_GAPS)
        allowed = np.maximum(gaps * support, _ERRORS * np.sqrt(variances)) / rows
        is_held = self._is_pair & (support >= _LEAST_ROWS)
        self._allowed = np.where(is_held, allowed, np.inf).astype(np.float32)
        self._shares = shares.astype(np.float32)
        totals = np.maximum(self._table_sums(counts), _TINY)
        rows = self._spread(totals)
        noise_share = self._table_sums(varying) / totals * self._noise_share(counts, rows, first)
        kept = (1 - noise_share).clip(0) * (self._table_sums(shown) > 0)
        targets = first + self._spread(kept) * (counts / rows - first)
        self._targets = (targets * self._is_pair).astype(np.float32)

    def _column_sums(self, cells: Array) -> Array:
        """Replace each cell by the sum over all the states of a's column."""
        return np.asarray(np.add.reduceat(cells, self._starts)[self._owners])

    def _table_sums(self, cells: Array) -> Array:
        """Return the (columns, columns) sum of each two-way table."""
        return np.add.reduceat(np.add.reduceat(cells, self._starts), self._starts, axis=1)

    def _spread(self, by_table: Array) -> Array:
        """Give each cell the number of its table."""
        return np.asarray(by_table[self._owners][:, self._owners])

    def _noise_share(self, counts: Floats, rows: Floats, first: Array) -> Floats:
        """Return, for each table, the share of its distance from the model that is chance.

        That is df/χ², as for James and Stein. `rows` has the total of each cell's table.
        """
        expected = rows * first
        chi_square = self._table_sums((counts - expected) ** 2 / (expected + 1))
        by_chance = self._table_sums(expected * (1 - first) / (expected + 1))
        sizes = np.bincount(self._owners)
        by_chance *= np.outer(sizes - 1, sizes - 1) / np.maximum(np.outer(sizes, sizes) - 1, 1)
        return np.asarray(by_chance / np.maximum(chi_square, _TINY))

    def worst(self, joint: Array) -> float:
        """Return the largest gap in any share, in units of the gap that is accepted for it."""
        gaps = np.abs(joint / self._column_sums(joint) - self._shares)
        return float((gaps / self._allowed).max()) / _ENOUGH

    def misfit(self, joint: Array) -> tuple[float, Array]:
        """Return the sum of the tables' Kullback-Leibler divergences, and its gradient."""
        ratios = self._targets / joint
        logs = np.log(np.maximum(ratios, 1e-30))
        return float((self._targets * logs).sum(dtype=float)) / 2, (self._is_pair - ratios) / 2

    def penalty(self, joint: Array) -> tuple[float, Array]:
        """Return the sum of the squared gaps beyond those allowed, and its gradient."""
        totals = self._column_sums(joint)
        shares = joint / totals
        gaps = shares - self._shares
        excess = gaps - gaps.clip(-self._allowed, self._allowed)
        slopes = 2 * (excess - self._column_sums(excess * shares)) / totals
        return float((excess**2).sum(dtype=float)), slopes
