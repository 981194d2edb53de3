"""What a bin keeps of its rows: a median, a mean and a few quantiles, none of them one row's value.

The median and the quantiles are values that five rows share, or round numbers from `rounding`. The
mean is the only average, and bins do not overlap, so no difference of averages isolates a row.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.tables.rounding import FEWEST_ROWS, Rounding, nearest_multiples

# Checked with benchmarks/surveys.py. The outer levels follow a long tail.
_LEVELS = (1 / 512, 1 / 64, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8, 63 / 64, 511 / 512)
_HEAPS, _HEAP_SHARE = 8, 0.015


def quantile_place(weights: Floats, share: float) -> int:
    """The first place at which the weights add up to this share of their total."""
    cumulative = weights.cumsum()
    return int(np.searchsorted(cumulative, share * cumulative[-1] * (1 - 1e-12)))


class BinContents:
    """The rows of one bin.

    Args:
        bounds: the bin's lower and upper edge.
        values: its distinct values in rising order, of which there may be none.
        weights: the total weight of each value.
        rows: the number of rows that hold each value.
        rounding: the round numbers of the whole column.
    """

    def __init__(
        self,
        bounds: tuple[Any, Any],
        values: list[Any],
        weights: Floats,
        rows: Integers,
        rounding: Rounding,
    ) -> None:
        self.low, self.high = bounds
        self.rounding = rounding
        self.infinities = [value for value in values[:1] + values[-1:] if abs(value) == math.inf]
        finite = slice(bisect_right(values, -math.inf), bisect_left(values, math.inf))
        self.values, self.weights, self.rows = values[finite], weights[finite], rows[finite]

    def median(self) -> Any:
        """The rounded median of the finite values, which is an integer in a column of integers."""
        if not self.values:
            return self.infinities[0] if self.infinities else self._from_edges()
        return self._cell_near(self.values[quantile_place(self.weights, 0.5)])

    def mean(self) -> Any:
        """The weighted mean, which is exact unless it would give a row away.

        The quantiles show each heap with its share, so anyone can take the heaps out of the mean.
        The average of the remaining rows must therefore be safe on its own, or else it is rounded.
        """
        if self.infinities or not self.values:
            return self.infinities[0] if self.infinities else self._from_edges()
        numbers, shares = np.array(self.values, float), self.weights / self.weights.sum()
        rest = np.delete(np.arange(len(numbers)), self._heaps)
        if len(rest) and not _is_safe_average(self.weights[rest], self.rows[rest]):
            average = float(numbers[rest] @ (self.weights[rest] / self.weights[rest].sum()))
            average = min(max(average, self.values[rest[0]]), self.values[rest[-1]])
            rounded = self.rounding.near(average, self._holds)
            numbers[rest] = self._from_edges(whole=False) if rounded is None else rounded
        mean = float(np.clip(numbers @ shares, numbers.min(), numbers.max()))
        return mean if self._holds(mean) else self.median()  # floats blur integers beyond 2**53

    def quantiles(self) -> list[tuple[float, Any]]:
        """Rising `(level, value)` pairs of the finite values, from level 0 to level 1.

        They lie at fixed levels, and at both ends of each heap. Where rounding puts a value out of
        order, or makes two equal, the pair is left out, so that draws show no false heap.
        """
        if not self.values:
            return [(level, self._from_edges()) for level in (0.0, 1.0)]
        ends = np.append(0, self.weights.cumsum())
        ends /= ends[-1]
        # The second row from each end keeps a lone outlier from stretching the whole tail.
        second = min(0.5, 1.5 / int(self.rows.sum()))
        levels = (*(x for x in _LEVELS if second < x < 1 - second), second, 1 - second)
        knots = {(level, int(ends.searchsorted(level)) - 1) for level in levels}
        knots |= {(0.0, 0), (1.0, len(self.values) - 1)}
        knots |= {(float(end), place) for place in self._heaps for end in ends[place : place + 2]}
        pairs: list[tuple[float, Any]] = []
        shared = sorted(place for _, place in knots if self.rows[place] >= FEWEST_ROWS)
        for level, place in sorted(knots):
            value = self._cell_near(self.values[place])
            above = next((self.values[other] for other in shared if other > place), math.inf)
            if place in shared or ((not pairs or pairs[-1][1] < value) and value < above):
                pairs.append((level, value))
        return [(0.0, pairs[0][1]), *pairs[1:-1], (1.0, pairs[-1][1])]

    @cached_property
    def _heaps(self) -> list[int]:
        """The places of the commonest few values that five rows share.

        People round, so wages and ages come in heaps, by which a smooth draw could be told apart.
        """
        is_heap = (self.rows >= FEWEST_ROWS) & (self.weights >= _HEAP_SHARE * self.weights.sum())
        places = np.flatnonzero(is_heap)
        return list(places[np.argsort(-self.weights[places], kind="stable")[:_HEAPS]].tolist())

    def _holds(self, number: Any) -> bool:
        return bool(self.low < number <= self.high)

    def _holds_in_range(self, number: Any) -> bool:
        return self._holds(number) and self.rounding.values[0] <= number <= self.rounding.values[-1]

    def _cell_near(self, value: Any) -> Any:
        """A number of the bin to show in place of a value, in the column's range if possible."""
        rounding = self.rounding
        found = rounding.near(value, self._holds_in_range, whole=rounding.whole)
        if found is None and rounding.whole and self.rows.sum() >= FEWEST_ROWS:
            # All round integers nearby are rows' values, as in 1 to 100, so none is singled out.
            least_step = Fraction(5 if self.values[-1] - self.values[0] >= 10 else 2)
            multiples = nearest_multiples(value, max(rounding.step(value), least_step))
            found = next(filter(self._holds_in_range, map(int, multiples)), None)
        if found is None:
            found = rounding.near(
                value, lambda x: self._holds(x) and (x >= 0 or value < 0), whole=rounding.whole
            )
        return self._from_edges() if found is None else found

    def _from_edges(self, *, whole: bool = True) -> Any:
        """A number that depends on the edges alone, for a bin that is empty or too narrow to round.

        With `whole`, it is an integer if the column's values are and the bin has one.
        """
        if self.high == math.inf:
            options = [0 if self.low == -math.inf else self.low + max(1, abs(self.low) // 10)]
        elif self.low == -math.inf:
            options = [self.high, self.high - 1]
        else:
            parts = (0.5, 0.75, 0.25, 0.625, 0.375)
            options = [*(self.low * (1 - part) + self.high * part for part in parts), self.high]
        if whole and self.rounding.whole:
            options = list(filter(self._holds, map(math.floor, options))) or options
        else:
            options = list(map(float, options))
        options = list(filter(self._holds, options)) or [self.high]
        return min(options, key=self.rounding.is_rare)


def _is_safe_average(weights: Floats, rows: Integers) -> bool:
    """Whether an average over these values has five unknown parts, and no row has half its weight.

    A shared value may be known from a quantile, so all its rows count as one part.
    """
    is_rare = rows < FEWEST_ROWS
    if not is_rare.any():
        return True
    # The most that one row of a value can weigh, if its other rows are as light as any.
    heaviest = (weights - (rows - 1) * (weights / rows).min())[is_rare].max()
    parts = np.where(is_rare, rows, 1).sum()
    return bool(parts >= FEWEST_ROWS and heaviest < weights.sum() / 2)
