"""What a spreadsheet adds to its data: rows of sums, and notes on the source.

Only a last row that is called a total, and holds the sum of every numeric column, is left out. Any
other row that may be a sum may also be data, so it is refused.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mlrpoly.base.arrays import Array, Floats
from mlrpoly.errors import DataError, brief
from mlrpoly.tables.reading import cells

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = re.compile(
    r"((grand |overall )?totals?|total général|sum|summe|gesamt(summe|ergebnis)?|insgesamt|totaal"
    r"|totale|totalt|suma|soma|razem|celkem|итого|всего|合計|合计|总计|総計)( ?\(.*\))? ?:?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|all|overall|.*\b(sub-?)?totals?\b.*", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(average|avg|mean|median|min(imum)?|max(imum)?|count|std(ev)?|sd|share|percent(age)?)s?\b|%",
    re.IGNORECASE,
)
_NOTE = re.compile(r"(sources?|notes?) ?:.+", re.IGNORECASE | re.DOTALL)
_WORD = re.compile(r"[^\W\d]{2}")
_SMALLEST_SUM = 10  # below this, as in the row numbers 1, 2 and 3, a sum is too often chance
_FOOTER_ROWS = 3  # rows such as "Average" that may follow a sum


class _Column:
    """A column of text. If it holds more numbers than words, it can tell which rows are sums."""

    def __init__(self, written: pd.Series) -> None:
        self.name, self._codes = written.name, written.array.codes
        self._texts = [text.strip() for text in written.array.categories.tolist()]
        self._numerals = set(filter(cells.is_number, self._texts))
        self.labels = set(self._texts) - self._numerals
        is_alone = np.bincount(self._codes)[self._codes] == 1
        self.has_own_label = self.holds(self.labels) & is_alone | self.holds({""})
        words = self.labels - cells.MARKERS - {""}
        self.is_numeric = self.holds(words).sum() < self.holds(self._numerals).sum()

    def holds(self, texts: Collection[str]) -> Array:
        """Return for each row whether its cell is one of these."""
        return np.asarray(np.fromiter(map(texts.__contains__, self._texts), bool)[self._codes])

    @cached_property
    def _readings(self) -> list[tuple[Floats, float]]:
        """For each decimal mark that fits: the numbers, and the rounding error of their sum."""
        found = []
        for mark in (
            cells.fitting_marks(self._numerals) if cells.used_marks(self._numerals) else "."
        ):
            numbers = cells.as_numbers(self._numerals, mark) or {}
            values = np.array([numbers.get(text, 0) for text in self._texts], float)[self._codes]
            digits = max(len(text.partition(mark)[2]) for text in self._numerals)
            slack = np.sqrt(len(values)) * 10.0**-digits * (digits > 0) + 1e-14 * abs(values).sum()
            found += [(values, slack)] if np.isfinite(values).all() else []
        return found

    def adds_up(self, rows: list[int], stop: int | None = None, rounding: float = 0) -> bool:
        """Return whether these rows are the sum of the others before `stop`, or of their groups."""
        for values, slack in self._readings:
            parts = np.delete(values[:stop], rows)
            times = np.arange(1, min(len(rows), 2) + 1)  # a grand total counts its groups again
            gap = abs(values[rows].sum() - times * parts.sum()).min()
            if len(parts) > len(rows) and gap <= slack + rounding * len(parts):
                return True
        return False

    def likely_sums(self, stop: int) -> Iterator[int]:
        """Yield each row that adds up all the others before `stop`, which may be shares of 1."""
        for values, slack in self._readings:
            own = values[:stop]
            is_telling = (abs(own) >= _SMALLEST_SUM) | ((own == 1) & (own.max() == 1))
            if np.count_nonzero(own) > 2:
                yield from np.flatnonzero((abs(2 * own - own.sum()) <= slack) & is_telling).tolist()


def without_footer(
    raw: pd.DataFrame, as_written: Collection[str], skiprows: Callable[[list[int]], list[int]]
) -> pd.DataFrame:
    """Return categorical columns of text, less the notes and the total at their end.

    A row that may be a sum is an error, unless the column of its label is among `as_written`.
    `skiprows` turns numbers of rows into the argument that leaves them out.
    """
    count = len(raw)
    while count and raw.shape[1] > 1 and _is_note(raw.iloc[count - 1]):
        count -= 1
    columns = [_Column(raw[name].iloc[:count]) for name in raw] if count > 1 else []
    name, rows = next(_possible_sums(columns, raw.iloc[:count]), ("", []))
    if rows and name not in as_written:
        is_total = rows == [count - 1] and _TOTAL.fullmatch(raw[name].iloc[count - 1].strip())
        sums = [c.adds_up(rows) for c in columns if c.is_numeric and c.name != name]
        if not (is_total and sums and all(sums)):
            raise DataError(
                f"the row {brief(', '.join(raw.iloc[rows[0]]))} may be a sum of others, and may be "
                f"data. If it is a sum, give skiprows={skiprows(rows)}. If it is data, give "
                f"text=[{name!r}]."
            )
        count -= 1
    if count == len(raw):
        return raw
    return raw.iloc[:count].apply(lambda column: column.cat.remove_unused_categories())


def _is_note(row: pd.Series) -> bool:
    filled = [cell.strip() for cell in row if cell.strip()]
    return len(filled) == 1 and bool(_NOTE.fullmatch(filled[0]))


def _possible_sums(columns: list[_Column], raw: pd.DataFrame) -> Iterator[tuple[str, list[int]]]:
    """Yield rows that may be sums, with any footer below them, after the column of their labels."""
    numeric, count = [column for column in columns if column.is_numeric], len(raw)
    for column in columns if len(columns) > 1 else ():
        # Rows that are called sums count if one column agrees. A first or last total needs not
        # even that.
        named = np.flatnonzero(
            column.holds(set(filter(_SUMMARY.fullmatch, column.labels)))
        ).tolist()
        for stop in (count, named[-1] + 1) if named else ():
            if stop >= count - _FOOTER_ROWS and any(c.adds_up(named, stop) for c in numeric):
                yield column.name, [*named, *range(stop, count)]
        is_outer = named == [count - 1] or (named == [0] and bool(numeric))
        near_sums = (c.adds_up(named, named[0] + 1, rounding=0.5) for c in numeric)
        if is_outer or (len(named) == 1 and any(near_sums)):
            words = [cell.strip() for cell in raw.iloc[named[0]] if _WORD.search(cell)]
            if len(words) == 1 and _TOTAL.fullmatch(words[0]):
                yield column.name, named
    # Any other row needs a label of its own, and a fifth of the columns: the rest may be means.
    for stop in dict.fromkeys([count, _start_of_statistics(raw)]):
        sums = Counter(row for column in numeric for row in set(column.likely_sums(stop)))
        for row, n_sums in sums.most_common():
            if 5 * n_sums >= len(numeric):
                rows = [row, *range(stop, count)]
                yield from ((column.name, rows) for column in columns if column.has_own_label[row])


def _start_of_statistics(raw: pd.DataFrame) -> int:
    """Return the number of rows above the last ones that are called "Average" or the like."""
    stop = len(raw)
    while stop > max(3, len(raw) - _FOOTER_ROWS) and any(map(_STATISTIC.match, raw.iloc[stop - 1])):
        stop -= 1
    return stop
