"""Removing what a spreadsheet puts below its data: a row of totals, and notes on the source."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from mlrpoly.errors import DataError, brief
from mlrpoly.tables.reading import cells

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = re.compile(
    r"((grand |overall )?totals?|total général|sum|summe|gesamt(summe|ergebnis)?|insgesamt|totaal"
    r"|totale|totalt|suma|soma|razem|celkem|итого|всего|合計|合计|总计|総計)( ?\(.*\))? ?:?",
    re.IGNORECASE,
)
_MAYBE_TOTAL = re.compile(r"all|overall|totals? .*|.* totals?", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|notes?) ?:.+", re.IGNORECASE | re.DOTALL)


def without_footer(raw: pd.DataFrame, as_written: Collection[str]) -> pd.DataFrame:
    """Categorical columns of text, less the notes and the totals at their end.

    A last row that is called a total, but whose numbers are not the sums, is an error unless the
    column with that word is among `as_written`.
    """
    count = len(raw)
    while count and raw.shape[1] > 1 and _NOTE.fullmatch(_only_cell(raw.iloc[count - 1])):
        count -= 1
    if count > 2 and _ends_in_totals(raw.iloc[:count], as_written):
        count -= 1
    if count == len(raw):
        return raw
    return raw.iloc[:count].apply(lambda column: column.cat.remove_unused_categories())


def _filled_cells(row: pd.Series) -> dict[str, str]:
    return {name: cell.strip() for name, cell in row.items() if cell.strip()}


def _only_cell(row: pd.Series) -> str:
    filled = list(_filled_cells(row).values())
    return filled[0] if len(filled) == 1 else ""


def _ends_in_totals(raw: pd.DataFrame, as_written: Collection[str]) -> bool:
    """Whether the last row has a word for a total that no other row has, and sums beside it."""
    last = _filled_cells(raw.iloc[-1])
    words = {name: cell for name, cell in last.items() if not cells.is_number(cell)}
    name, word = next(iter(words.items()), ("", ""))
    sure = bool(_TOTAL.fullmatch(word))
    if raw.shape[1] == 1 or not (sure or _MAYBE_TOTAL.fullmatch(word)):
        return False
    above = {other: _counts(raw[other].iloc[:-1]) for other in last}
    if word in above[name] or any(cell in above[other] for other, cell in words.items()):
        return False  # it has the labels of a row of data
    sums = [_is_sum(last[other], above[other]) for other in last if other not in words]
    if not sure:
        return bool(sums) and all(sums)
    if any(sums) or len(last) == 1:  # beside sums, other cells may be averages or shares
        return True
    if name in as_written or not sums:
        return False
    raise DataError(
        f"the last row is called {brief(word)}, but its numbers are not the sums of their columns. "
        f"If it is a summary, delete it. If it is data, give text=[{name!r}]."
    )


def _counts(column: pd.Series) -> dict[str, int]:
    """How often each cell occurs that is not missing."""
    counts = column.astype(str).str.strip().value_counts().to_dict()
    return {cell: times for cell, times in counts.items() if cell and cell not in cells.MARKERS}


def _is_sum(total: str, counts: dict[str, int]) -> bool:
    """Whether `total` is a column's sum up to rounding or, below labels, their number."""
    marks = cells.fitting_marks([total, *counts])
    if not marks:
        return total == str(sum(counts.values()))
    for mark in marks:
        values = cells.as_numbers([total, *counts], mark)
        if values is None or not all(map(math.isfinite, values.values())):
            continue
        found = sum(values[cell] * times for cell, times in counts.items())
        digits = max(len(cell.partition(mark)[2]) for cell in values)
        # Each printed number may be off by half a unit in its last place.
        rounding = math.sqrt(sum(counts.values()) + 1) * 10.0**-digits if digits else 0
        if counts and math.isclose(found, values[total], rel_tol=1e-9, abs_tol=rounding):
            return True
    return False
