"""Splitting the lines of a delimited file into cells, with the separator that fits them best."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from mlrpoly.errors import DataError, brief

_SEPARATORS = "\t;|,"  # on a tie the first wins, since commas also stand in numbers and in prose
_SNIFFED = 200  # records
_NO_SEPARATOR = "\x1f"  # for a file of one column
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]*,?[0-9]+")


class Record(NamedTuple):
    start: int
    """The index of its first line."""
    stop: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """The number of cells up to the last one that is not empty."""
        count = len(self.cells)
        while count and not self.cells[count - 1].strip():
            count -= 1
        return count

    @property
    def texts(self) -> list[str]:
        """The cells without their padding."""
        return [cell.strip() for cell in self.cells]


class Layout:
    """Lines, read with one separator."""

    def __init__(
        self, lines: list[str], sep: str, quote: str | None, skipped: int, dropped: Collection[int]
    ) -> None:
        self.lines, self.sep, self.quote, self.skipped = lines, sep, quote, skipped
        self.dropped = frozenset(dropped)
        """The numbers of the rows to leave out. A row with a quoted line break counts once."""

    @property
    def quotes_commas(self) -> bool:
        """Whether commas part the cells, so that a comma within a cell had to be quoted."""
        if self.sep != _NO_SEPARATOR:
            return self.sep == ","
        return any(line[:1] == self.quote and "," in line for line in self.lines)

    def records(self, start: int | None = None) -> Iterator[Record]:
        records = self._parsed(self.skipped if start is None else start)
        return (record for record in records if record.start not in self._dropped_lines)

    @cached_property
    def _dropped_lines(self) -> set[int]:
        rows = islice(self._parsed(0), min(len(self.lines), max(self.dropped, default=-1) + 1))
        return {record.start for number, record in enumerate(rows) if number in self.dropped}

    def without(self, records: Collection[Record]) -> list[int]:
        """The list for `skiprows=` that leaves out these records too."""
        starts, last = {record.start for record in records}, max(r.start for r in records)
        rows = takewhile(lambda row: row.start <= last, self._parsed(0))
        numbers = (
            n for n, row in enumerate(rows) if row.start in starts or row.stop <= self.skipped
        )
        return sorted({*self.dropped, *numbers})

    def without_rows(self, start: int, numbers: Collection[int]) -> list[int]:
        """Do as `without`, for filled rows that are counted from the line `start`."""
        filled = [record for record in self.records(start) if record.reach]
        return self.without([filled[number] for number in numbers])

    def _parsed(self, start: int) -> Iterator[Record]:
        first = start
        reader = csv.reader(
            islice(self.lines, first, None),
            delimiter=self.sep,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        try:
            for cells in reader:
                yield Record(start, first + reader.line_num, cells)
                start = first + reader.line_num
        except csv.Error as error:
            raise DataError(f"line {start + 1}: {error}. Is a quote left open?") from error

    def sniffed(self) -> list[Record]:
        return list(islice((record for record in self.records() if record.reach), _SNIFFED))

    def agreement(self) -> int:
        """How many of the first records have the usual number of cells, if that is above 1."""
        try:
            records = self.sniffed()
        except DataError:
            return 0
        if not records or (width := usual_width(records)) < 2:
            return 0
        return sum(record.reach <= width <= len(record.cells) for record in records)

    def rows(
        self, start: int, width: int, room: int, *, keep_empty: bool
    ) -> tuple[list[str], int, int]:
        """The checked rows from a line on, the number of columns, and the most cells in a row.

        Columns past `width` and up to `room` exist if some row fills them. Blank lines are left
        out, except between the rows of a single column. So are rows of empty cells, unless
        `keep_empty` asks for them.
        """
        kept: list[str] = []
        gap, most, shortest = 0, room, None
        for record in self.records(start):
            text, count, reach = self.check_quotes(record), len(record.cells), record.reach
            if not reach and (width > 1 or not text.strip()):
                gap += width == 1
                if keep_empty and count >= width > 1:
                    kept.append(self.sep * (width - 1) + "\n")
                continue
            if shortest is None or count < len(shortest.cells):
                shortest = record
            width = max(width, min(reach, room))
            if reach > room or len(shortest.cells) < width:
                raise self._ragged(record if reach > room else shortest, width)
            kept += ["\n"] * gap + [text]
            gap, most = 0, max(most, count)
        return kept, width, most

    def _ragged(self, record: Record, width: int) -> DataError:
        count = record.reach if record.reach > width else len(record.cells)
        return DataError(
            f"line {record.start + 1} has {count} cell{'s' * (count != 1)}, and the table has "
            f"{width} columns: {brief(self.lines[record.start].strip())}. Mend the line, for "
            "example by quoting a cell that holds the separator, or leave it out with "
            f"skiprows={self.without([record])}. If the separator is not {self.sep!r}, give sep=."
        )

    def check_quotes(self, record: Record) -> str:
        """A record's text. Unchecked, a stray quote would swallow whole lines in silence."""
        text = "".join(self.lines[record.start : record.stop])
        if self.quote and self.quote in text and not self._well_quoted.fullmatch(text):
            raise DataError(
                f"line {record.start + 1} has a quote that does not enclose a whole cell: "
                f"{brief(text.strip())}. Mend it, or read quotes as text with quotechar=None."
            )
        return text

    @cached_property
    def _well_quoted(self) -> re.Pattern[str]:
        quote, sep = re.escape(self.quote or ""), re.escape(self.sep)
        quoted = rf"{quote}(?:[^{quote}]|{quote}{quote})*+{quote}[^\S{sep}\n]*+"
        cell = rf" *+(?:{quoted}|(?!{quote})[^{sep}\n]*+)"
        return re.compile(rf"{cell}(?:{sep}{cell})*+\n?")


def usual_width(records: list[Record]) -> int:
    """The commonest number of cells, less the columns at the end that are empty throughout."""
    count = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]
    return min(count, max(record.reach for record in records))


def find_layout(
    lines: list[str],
    sep: str | None,
    quote: str | None,
    skipped: int,
    dropped: Collection[int],
    *,
    header: bool,
) -> Layout:
    """The lines with the separator `sep`, or else with the one that gives the most even rows."""
    if not skipped and lines and (hint := re.fullmatch(r'"?sep=([^"\n])"?\n', lines[0])):
        sep, skipped = sep or hint[1], 1  # Excel's own mark
    if sep:
        return Layout(lines, sep, quote, skipped, dropped)
    single = Layout(lines, _NO_SEPARATOR, quote, skipped, dropped)
    layouts = [Layout(lines, mark, quote, skipped, dropped) for mark in _SEPARATORS]
    layout = max(layouts, key=Layout.agreement)
    if not layout.agreement():
        # Where the first line splits, the rest is more likely ragged than one column.
        split = (other for other in layouts if any(r.reach > 1 for r in other.sniffed()[:1]))
        layout = next(split, single)
    if layout is single:
        _check_spaces(Layout(lines, " ", quote, skipped, dropped))
    return single if header and _is_one_column_of_decimal_commas(layout) else layout


def _is_one_column_of_decimal_commas(layout: Layout) -> bool:
    """Whether a single name stands above numbers such as 1,5, which look like two cells."""
    records = layout.sniffed()
    if layout.sep != "," or len(records) < 2 or len(records[0].cells) > 1:
        return False
    if records[1].start > records[0].stop:  # an empty row sets a title apart
        return False
    return all(_DECIMAL_COMMA.fullmatch(",".join(record.cells)) for record in records[1:])


def _check_spaces(spaced: Layout) -> None:
    """Refuse lines of equally many words, which may be cells or labels such as "New York"."""
    agreeing = spaced.agreement()
    if agreeing < 2:
        return
    records = spaced.sniffed()
    first = next(record for record in records if record.reach > 1)
    # A lone word above is the name of one column, unless a gap sets it apart as a title.
    if agreeing < 0.9 * len(records) - 1 or (
        records[0].reach == 1 and records[0].stop == first.start
    ):
        return
    raise DataError(
        f"its lines have {usual_width(records)} words each. If spaces part the columns, give "
        "sep=' '. If there is only one column, give sep='\\t'."
    )
