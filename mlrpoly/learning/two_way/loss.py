"""How far a model's two-way tables are from those of the training rows.

The loss has two parts. One is the likelihood of all the tables (a pairwise composite likelihood),
with each table first shrunk towards the model's own, so that noise is not fitted. The other is a
penalty on each share P(a | b) that an analyst would see to be wrong. All arrays are (states,
states), over the pooled states of all columns, with a in the rows and b in the columns.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.base.arrays import Array, Floats, Integers

# A share is held to the table if its condition has this many rows.
_LEAST_ROWS = 30
# The penalty starts at this gap, or at this many standard errors if that is more.
_GAP = 0.075
_ERRORS = 3.0
# The fit ends once no gap is above this multiple of the gap at which its penalty starts.
_ENOUGH = 1.2
# Rows that show a column count as a fair sample while no share among them is off by more than this.
_FAIR = 0.02
_TINY = 1e-12


class TwoWayLoss:
    """The loss for one table and one first model.

    Args:
        counts: the number of rows in each cell.
        owners: the column of each state.
        first: the joint probabilities of the model before it is adjusted.
        shrinks: whether the tables are shrunk towards those of that model.
    """

    def __init__(self, counts: Floats, owners: Integers, first: Array, shrinks: bool) -> None:
        self._owners = owners
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._is_pair = owners[:, None] != owners
        support = self._column_sums(counts)
        shares = counts / np.maximum(support, _TINY)
        selection = self._selection(counts)
        rows = np.maximum(support, 1)
        # A share of 0 or 1 is uncertain too, as if one row had gone the other way.
        errors = np.sqrt(((shares * (1 - shares)).clip(0) + 1 / rows) / rows)
        allowed = np.maximum(np.maximum(_GAP, _ERRORS * errors), 1.5 * self._spread(selection))
        is_held = self._is_pair & (support >= _LEAST_ROWS)
        self._allowed = np.where(is_held, allowed, np.inf).astype(np.float32)
        self._shares = shares.astype(np.float32)
        totals = self._table_sums(counts)
        rows = self._spread(np.maximum(totals, _TINY))
        # A biased table, or one with no rows, is held where the first model has it.
        is_fair = (selection < _FAIR) & (totals > 0)
        kept = is_fair * (self._signal(counts, rows, first) if shrinks else 1.0)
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

    def _selection(self, counts: Floats) -> Floats:
        """Return, for each pair of columns, how far missing cells may have biased its table.

        A table counts only the rows that show both columns. If a cell is missing more often in some
        kinds of row, that table is biased, and the model, which EM fitted on all rows, is right to
        differ. A column's bias is the most by which any other column's shares, among the rows that
        show it, differ from those in all rows, beyond what chance explains.
        """
        totals = np.diagonal(counts)[:, None]
        shown = np.maximum(self._column_sums(totals), _TINY)
        among = np.add.reduceat(counts, self._starts, axis=1)  # (states, columns)
        both = np.maximum(self._column_sums(among), _TINY)
        overall = totals / shown
        chance = np.sqrt(np.abs(overall * (1 - overall) * (1 / both - 1 / shown)))
        excess = (np.abs(among / both - overall) - 3 * chance).clip(0)
        bias = np.add.reduceat(excess, self._starts).max(axis=0) / 2
        return np.asarray(bias[:, None] + bias)

    def _signal(self, counts: Floats, rows: Floats, first: Array) -> Floats:
        """Return, for each table, the share of its distance from the model that is not noise.

        That is the factor of James and Stein, 1 - df/χ². `rows` has the total of each cell's table.
        """
        expected = rows * first
        chi_square = self._table_sums((counts - expected) ** 2 / (expected + 1))
        by_chance = self._table_sums(expected * (1 - first) / (expected + 1))
        sizes = np.bincount(self._owners)
        by_chance *= np.outer(sizes - 1, sizes - 1) / np.maximum(np.outer(sizes, sizes) - 1, 1)
        return np.asarray((1 - by_chance / np.maximum(chi_square, _TINY)).clip(0))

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
