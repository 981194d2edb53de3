"""Finding the table in the text of a delimited file: its separator, its header and its rows."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mlrpoly.errors import DataError, brief, listing
from mlrpoly.tables.cells import MARKERS

_SEPARATORS = "\t;|,"  # on a tie the first wins, since commas also stand in numbers and in prose
_SNIFFED = 200  # records
_TITLES = 6  # records above the header
_NO_SEPARATOR = "\x1f"  # for a file of one column
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")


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


class Layout:
    """Lines, read with one separator."""

    def __init__(
        self, lines: list[str], sep: str, quote: str | None, skipped: int, dropped: Collection[int]
    ) -> None:
        self.lines, self.sep, self.quote, self.skipped = lines, sep, quote, skipped
        self.dropped = frozenset(dropped)
        """The numbers of the rows to leave out. A row with a quoted line break counts once."""
        self.doubt: str | None = None

    def records(self, start: int | None = None) -> Iterator[Record]:
        records = self._parsed(self.skipped if start is None else start)
        return (record for record in records if record.start not in self._dropped_lines)

    @cached_property
    def _dropped_lines(self) -> set[int]:
        rows = islice(self._parsed(0), min(len(self.lines), max(self.dropped, default=-1) + 1))
        return {record.start for number, record in enumerate(rows) if number in self.dropped}

    def row_number(self, record: Record) -> int:
        return next(n for n, other in enumerate(self._parsed(0)) if other.start >= record.start)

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
        if not records or (width := _usual_width(records)) < 2:
            return 0
        return sum(record.reach <= width <= len(record.cells) for record in records)

    def first_record(self, *, header: bool) -> Record:
        """The first record that is no title. Where that is a guess, `doubt` says so."""
        records, width = self.sniffed(), self.usual_width()
        place = next(n for n in range(len(records)) if not _is_title(records[n:], width, header))
        if not header:
            return records[place]
        # Titles as wide as the table show only by the gap and the header that follow them.
        later = range(place + 1, min(place + _TITLES, len(records)))
        gap = next((n for n in later if records[n].start > records[n - 1].stop), None)
        if gap and _heads(records[gap:]):
            return self._guessed(records[gap])
        if not place:
            return records[0]
        above, found = records[place - 1], records[place]
        if not _looks_like_data(found, records[place + 1 :]):
            sure = found.start > above.stop or _heads(records[place:])
            return found if sure else self._guessed(found)
        if len(above.cells) >= width:  # a header that leaves columns unnamed
            return self._guessed(above)
        raise _Ambiguous(
            f"line {above.start + 1}: {brief(self.lines[above.start].strip())} has too few cells "
            f"for a header, and line {found.start + 1} looks like data. Name every column, or give "
            "skiprows=, sep= or header=False."
        )

    def _guessed(self, record: Record) -> Record:
        self.doubt = (
            f"Line {record.start + 1} was taken for the header, but another could be it. Give "
            f"skiprows={record.start} if that is right, and otherwise the number of lines above it."
        )
        return record

    def usual_width(self) -> int:
        return _usual_width(self.sniffed())

    def rows(self, start: int, width: int, room: int) -> tuple[list[str], int, int]:
        """The checked rows from a line on, the number of columns, and the most cells in a row.

        Columns past `width` and up to `room` exist if some row fills them.
        """
        kept: list[str] = []
        gap, most, shortest = 0, room, None
        for record in self.records(start):
            text, count, reach = self.check_quotes(record), len(record.cells), record.reach
            if not reach and (width > 1 or not text.strip()):
                gap += width == 1  # there, a blank line is all that an empty cell leaves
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
            f"{width} columns: {brief(self.lines[record.start].strip())}. Mend or delete the line, "
            "quote cells that hold the separator, or give sep= or skiprows=."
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


class _Ambiguous(DataError):
    pass


def _usual_width(records: list[Record]) -> int:
    """The commonest number of cells, less the columns at the end that are empty throughout."""
    count = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]
    return min(count, max(record.reach for record in records))


def _is_title(records: list[Record], width: int, header: bool) -> bool:
    """Whether `records[0]` is a title above a table of `width` columns."""
    if len(records) < 2:
        return False
    record, following = records[:2]
    if not header:  # a row of data may have few filled cells, but not few cells
        return len(record.cells) == 1 < width and not _NUMBER.fullmatch(record.cells[0].strip())
    if record.cells[0].lstrip().startswith("# ") and len(record.cells) != width:
        return True
    set_apart = following.start > record.stop
    if record.reach >= width:
        # A title in prose may hold more commas than the table has.
        return set_apart and record.reach > width and len(following.cells) == width
    filled = sum(bool(cell.strip()) for cell in record.cells)
    return filled == 1 or 2 * filled <= width or set_apart or _heads(records[1:])


def _heads(records: list[Record]) -> bool:
    """Whether the first record stands out from the rest as names do from numbers or labels."""
    first, *below = records
    stands_out = False
    for place, name in enumerate(cell.strip() for cell in first.cells[: first.reach]):
        column = [cell.strip() for other in below for cell in other.cells[place : place + 1]]
        column = [cell for cell in column if cell]
        if not name or name in MARKERS or name in column or _NUMBER.fullmatch(name):
            return False
        stands_out |= len(set(column)) < len(column) or any(map(_NUMBER.fullmatch, column))
    return stands_out


def _looks_like_data(record: Record, below: list[Record]) -> bool:
    cells = [cell.strip() for cell in record.cells[: record.reach]]
    if all(map(_NUMBER.fullmatch, cells)):
        return True
    seen = {(place, cell.strip()) for other in below for place, cell in enumerate(other.cells)}
    return 2 * sum(pair in seen for pair in enumerate(cells) if pair[1]) >= len(cells)


def find_table(
    lines: list[str],
    sep: str | None,
    quote: str | None,
    skiprows: int | None,
    dropped: Collection[int],
    *,
    header: bool,
) -> tuple[Layout, Record]:
    """The layout that fits best, and its header or else its first row."""
    skipped = skiprows or 0
    if not skipped and lines and (hint := re.fullmatch(r'"?sep=([^"\n])"?\n', lines[0])):
        sep, skipped = sep or hint[1], 1  # Excel's own mark
    single = Layout(lines, _NO_SEPARATOR, quote, skipped, dropped)
    layouts = [Layout(lines, mark, quote, skipped, dropped) for mark in sep or _SEPARATORS]
    layout = max(layouts, key=Layout.agreement)
    if not sep and not layout.agreement():
        # Where the first line splits, the rest is more likely ragged than one column.
        split = (other for other in layouts if any(r.reach > 1 for r in other.sniffed()[:1]))
        layout = next(split, single)
        spaced = Layout(lines, " ", quote, skipped, dropped)
        if layout is single:
            _check_spaces(single, spaced)
    if not (records := layout.sniffed()):
        raise DataError(f"it holds no table. Check the path{', and skiprows' * bool(skiprows)}.")
    if skiprows is not None:
        return layout, records[0]
    try:
        return layout, layout.first_record(header=header)
    except _Ambiguous as error:
        # One column of decimal commas looks like two columns under a title.
        if not sep and all(_NUMBER.fullmatch(layout.sep.join(r.cells)) for r in records[1:]):
            return single, single.sniffed()[0]
        raise DataError(str(error)) from None


def _check_spaces(single: Layout, spaced: Layout) -> None:
    """Where the lines have equally many words, these may be cells, or labels such as "New York"."""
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
    fault = (
        f"its lines have {spaced.usual_width()} words each. If spaces part the columns, give "
        "sep=' '; if there is one column, sep=','."
    )
    if single.quote and single.quote in single.lines[first.start]:
        raise DataError(fault)
    single.doubt = f"It was read as one column, but {fault}"


def column_names(record: Record, count: int) -> list[str]:
    """A column without a name is named by its place, as in an array."""
    given = [cell.strip() for cell in record.cells] + [""] * count
    names = [name or f"x{place + 1}" for place, name in enumerate(given[:count])]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(
            f"line {record.start + 1}: the column name {listing(repeated)} is repeated. Rename "
            f"one, or give header=False, skiprows={record.stop} to name the columns by place. "
            "If the file has no header, give header=False alone."
        )
    return names
