"""Spotting the further header rows that survey tools export: questions, ids and units."""

from __future__ import annotations

from itertools import islice

from mlrpoly.tables import cells
from mlrpoly.tables.layout import Layout, Record

_MOST_ROWS = 3
_SAMPLED = 300


def further_headers(layout: Layout, first: Record, header: bool) -> str | None:
    """A warning, if the first rows of data look like more of the header."""
    records = (r for r in layout.records(first.stop if header else first.start) if r.reach)
    sampled = list(islice(records, _SAMPLED))
    rows = [[cell.strip() for cell in record.cells] for record in sampled]
    for count in range(min(_MOST_ROWS, len(rows)), 0, -1):
        tagged = all(cell.startswith('{"ImportId"') for cell in rows[count - 1] if cell)
        if tagged or all(_stands_out(row, rows[count:]) for row in rows[:count]):
            numbers = sorted({*layout.dropped, *map(layout.row_number, sampled[:count])})
            return (
                f"The first {count} row{'s' * (count > 1)} of data, from line "
                f"{sampled[0].start + 1}, may be more of the header, as survey tools export it. If "
                f"so, give skiprows={numbers}."
            )
    return None


def _stands_out(row: list[str], below: list[list[str]]) -> bool:
    """Whether each cell is text that its column lacks, some above numbers or above few labels."""
    votes = 0
    for place, cell in enumerate(row):
        column = [other[place] for other in below if place < len(other) and other[place]]
        if not cell or cell in cells.MARKERS:
            continue
        if cell in column or cell[0].isdigit() or cells.fitting_marks([cell]):
            return False
        labels = set(column) - cells.MARKERS
        # One stray text above numbers has its own warning, so a single column never decides.
        votes += bool(cells.fitting_marks(labels)) or 0 < 4 * len(labels) <= len(column)
    return votes > 1
