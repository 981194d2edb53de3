"""Finding the header of a table: the titles above it, and the further header rows below it.

Names show by standing out from their columns. A name is text above numbers, or a text that occurs
only once above a few labels that repeat. Only the first records of the file are looked at.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice
from typing import Literal, NamedTuple

from mlrpoly.errors import DataError, brief, listing
from mlrpoly.tables.reading.cells import MARKERS, fitting_marks, is_number
from mlrpoly.tables.reading.layout import Layout, Record

_MOST_TITLES = 12
_MOST_FURTHER_ROWS = 3
_SAMPLED = 300
_YEAR = re.compile(r"(1[89]|20)\d\d")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*")
_BRACKETED = re.compile(r"\(.+\)|\[.+\]")
_SURVEY_MONKEY = {"Response", "Open-Ended Response"}  # below a question with a single column
_QUALTRICS = '{"ImportId"'


class Header(NamedTuple):
    first: Record
    """The header's first row or, in a table without a header, the first row of data."""
    cells: list[str]
    """The name of each column, which is empty where it has none."""
    width: int
    """The table has at least this many columns."""
    body: int
    """The index of the line at which the data start."""

    @property
    def named(self) -> bool:
        return self.body > self.first.start

    def names(self, count: int) -> list[str]:
        """The first `count` names. A column without one is named by its place, as in an array."""
        names, taken = self.cells[:count], set(self.cells)
        for place in (place for place, name in enumerate(names) if not name):
            names[place] = f"x{place + 1}"
            while names[place] in taken:
                names[place] += "_"
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise DataError(
                f"line {self.first.start + 1}: the column name {listing(repeated)} is repeated. "
                f"Rename one, or give header=False, skiprows={self.body} to name the columns by "
                "place. If the file has no header, give header=False alone."
            )
        return names


def find_header(layout: Layout, header: bool | Literal["first"], *, seek: bool) -> Header:
    """The header, for `read_csv`'s argument `header`. With `seek`, titles may stand above it."""
    if not (records := layout.sniffed()):
        raise DataError(f"it holds no table. Check the path{', and skiprows' * (not seek)}.")
    width = layout.usual_width()
    if not header:
        # A row of data may have few filled cells, but not few cells.
        rows = (r for r in records if len(r.cells) > 1 or width == 1 or is_number(r.texts[0]))
        first = next(rows) if seek else records[0]
        return Header(first, [""] * max(width, len(first.cells)), width, first.start)
    first = _below_titles(layout, records, width) if seek else records[0]
    layout.check_quotes(first)
    head = Header(first, first.texts, first.reach, first.stop)
    return _with_further_rows(layout, head) if header is True else head


def _rows_below(layout: Layout, line: int) -> list[Record]:
    return list(islice((record for record in layout.records(line) if record.reach), _SAMPLED))


def _column(records: list[Record], place: int) -> list[str]:
    """The cells of one column that are not missing."""
    texts = (cell.strip() for record in records for cell in record.cells[place : place + 1])
    return [text for text in texts if text and text not in MARKERS]


class _Contrast(NamedTuple):
    """How the filled cells of a row differ from the columns below them, as counts of cells."""

    like_data: int
    """Numbers, and labels that occur again in their column."""
    above_numbers: int
    above_few_labels: int

    @property
    def stands_out(self) -> bool:
        return not self.like_data and bool(self.above_numbers or self.above_few_labels)

    @property
    def stands_out_clearly(self) -> bool:
        return not self.like_data and bool(self.above_numbers or self.above_few_labels > 1)


def _contrast(record: Record, below: list[Record], repeats: int = 2) -> _Contrast:
    """A column has few labels if each occurs `repeats` times on average."""
    like_data = above_numbers = above_few_labels = 0
    for place, cell in enumerate(record.texts):
        if not cell or cell in MARKERS:
            continue
        column = _column(below, place)
        labels = set(column)
        if cell in labels or is_number(cell) or _DATE.fullmatch(cell):
            like_data += 1
        elif fitting_marks(labels):
            above_numbers += 1
        elif 0 < repeats * len(labels) <= len(column):
            above_few_labels += 1
    return _Contrast(like_data, above_numbers, above_few_labels)


def _filled(record: Record) -> int:
    return sum(map(bool, record.texts))


def _is_complete(record: Record, width: int) -> bool:
    """Whether a row could name every column, apart from an empty margin or an index on the left."""
    names = record.texts[: record.reach]
    names = names[next(place for place, name in enumerate(names) if name) :]
    return record.reach >= width and all(names) and MARKERS.isdisjoint(names)


def _below_titles(layout: Layout, records: list[Record], width: int) -> Record:
    """The first record that is no title. Raises an error where two could be the header."""
    place = next(n for n in range(len(records)) if not _is_title(records[n:], width))
    found, below = records[place], records[place + 1 :]
    if later := _header_after_gap(layout, records[place:], width):
        return later
    if not place:
        return found
    above, contrast = records[place - 1], _contrast(found, below)
    set_apart = found.start > above.stop
    years = sum(bool(_YEAR.fullmatch(cell)) for cell in found.texts)
    if set_apart or 2 * (contrast.like_data - years) < _filled(found):
        # Names such as "Smith, John" in a single column look like two columns under a title.
        prose = len(above.cells) == 1 and all(
            ", " in layout.lines[r.start] for r in [found, *below]
        )
        plain_title = _filled(above) == 1 or len(above.cells) < width
        if (
            set_apart
            or contrast.above_numbers
            or (not prose and (plain_title or contrast.stands_out))
        ):
            return found
    elif _filled(above) > 1 and len(above.cells) >= width:
        return above  # a header that leaves some columns unnamed
    raise _two_headers(layout, above, found)


def _two_headers(layout: Layout, upper: Record, lower: Record) -> DataError:
    shown = brief(layout.lines[upper.start].strip())
    if len(upper.cells) < lower.reach:
        return DataError(
            f"line {upper.start + 1}: {shown} has too few cells for a header, and line "
            f"{lower.start + 1} looks like data. If the first is a title, give "
            f"skiprows={lower.start}, with header=False if no row names the columns. If there is "
            "only one column, give sep='\\t'. Otherwise name every column."
        )
    return DataError(
        f"line {upper.start + 1}: {shown} could be a title or the header. If it is the header, "
        f"give skiprows={upper.start}. If line {lower.start + 1} is, give skiprows={lower.start}."
    )


def _is_title(records: list[Record], width: int) -> bool:
    """Whether `records[0]` is a title, or a row of group names, above `width` columns."""
    if len(records) < 2:
        return False
    record, following = records[:2]
    if record.cells[0].lstrip().startswith("# ") and len(record.cells) != width:
        return True
    set_apart, filled = following.start > record.stop, _filled(record)
    if not set_apart and _is_subheader(record, following, records[2:]):
        return False
    if record.reach > width:  # a title in prose may hold more commas than the table has
        return set_apart and len(following.cells) == width
    if record.reach < width and (filled == 1 or 2 * filled <= width or set_apart):
        return True
    if _is_complete(record, width) and filled >= _filled(following) - 1:
        return False
    return _is_complete(following, width) and _contrast(following, records[2:]).stands_out_clearly


def _header_after_gap(layout: Layout, records: list[Record], width: int) -> Record | None:
    """The header below titles that are as wide as the table, and show only by the empty row."""
    later = range(1, min(_MOST_TITLES if width > 1 else 2, len(records)))
    gap = next((n for n in later if records[n].start > records[n - 1].stop), None)
    if gap is None or not _is_complete(records[gap], width):
        return None
    found, below = records[gap], records[gap + 1 :]
    contrast = _contrast(found, below)
    if contrast.like_data:
        return None
    if contrast.above_numbers:
        return found
    if any(_contrast(record, below).like_data for record in records[1:gap]):
        return None  # the empty row lies within the data
    if contrast.stands_out_clearly:
        return found
    if _contrast(found, below, repeats=1).stands_out and _has_repeats(below, width):
        raise _two_headers(layout, records[0], found)
    return None


def _has_repeats(records: list[Record], width: int) -> bool:
    columns = (_column(records, place) for place in range(width))
    return any(len(set(column)) < len(column) for column in columns)


def _is_subheader(upper: Record, lower: Record, below: list[Record]) -> bool:
    """Whether `lower` names the choices of questions in `upper`, as SurveyMonkey exports them.

    A question with several choices spans several columns, and only the first of them has its text.
    """
    pairs = list(zip(upper.texts, lower.texts, strict=False))
    if _filled(upper) < 2 or len(pairs) < lower.reach:
        return False
    marked = [place for place, cell in enumerate(lower.texts) if cell in _SURVEY_MONKEY]
    if marked and not any(lower.texts[place] in _column(below, place) for place in marked):
        return True
    start = next(place for place, name in enumerate(upper.texts) if name)
    spanned = [choice for name, choice in pairs[start:] if choice and not name]
    if not spanned or any(is_number(choice) for name, choice in pairs):
        return False
    for place, (name, choice) in enumerate(pairs):
        # Below a choice stands that choice, a tick or a number. A question with a scale
        # of labels for each choice shows by the choice standing out from them.
        others = set(_column(below, place)) - {choice}
        if choice and not name and len(others) > 1 and not fitting_marks(others):
            column = _column(below, place)
            if choice in column or 2 * len(others) > len(column):
                return False
    left_empty = [place for place, (name, choice) in enumerate(pairs) if name and not choice]
    return any(len(_column(below, place)) == len(below) for place in left_empty) or (
        len(set(spanned)) < len(spanned) and _contrast(lower, below).stands_out_clearly
    )


def _joined_names(upper: list[str], lower: list[str]) -> list[str]:
    """Names such as "Which pets?: Cat" for questions of several columns, and the rest as is."""
    lower = [*lower, *[""] * len(upper)]
    spanned = [not name and bool(choice) for name, choice in zip(upper, lower, strict=False)]
    names, question = [], ""
    for place, name in enumerate(upper):
        question = name or question
        several = any(spanned[place : place + 2])
        names.append(": ".join(filter(None, [question, lower[place]])) if several else name)
    return names


def _with_further_rows(layout: Layout, head: Header) -> Header:
    """The header with the rows that survey tools put below it. A row of units is an error."""
    rows = _rows_below(layout, head.body)
    if rows and _is_subheader(head.first, rows[0], rows[1:]):
        names = _joined_names(head.cells, rows[0].texts)
        return Header(head.first, names, max(head.width, rows[0].reach), rows[0].stop)
    for record in rows[:_MOST_FURTHER_ROWS]:
        if all(cell.startswith(_QUALTRICS) for cell in record.texts if cell):
            return head._replace(body=record.stop)
    for count in range(min(_MOST_FURTHER_ROWS, len(rows) - 1), 0, -1):
        top, below = rows[:count], rows[count:]
        if all(_holds_questions(record, head, below) for record in top):
            return head._replace(body=top[-1].stop)
        if all(_may_be_header(record, below) for record in top):
            raise DataError(
                f"line {top[0].start + 1} looks like units or more of the header, and not like "
                f"data: {brief(layout.lines[top[0].start].strip())}. Leave it out with "
                f"skiprows={layout.without(top)}, or give header='first' if it is data."
            )
    return head


def _holds_questions(record: Record, head: Header, below: list[Record]) -> bool:
    """Whether a row spells out the questions for which the header has short names."""
    contrast = _contrast(record, below)
    if contrast.like_data or _filled(record) < max(2, sum(map(bool, head.cells)) - 1):
        return False
    asks = [len(cell) > 1 and cell.endswith(("?", "？")) for cell in record.texts]
    sentences = [ask or len(cell.split()) > 3 for ask, cell in zip(asks, record.texts, strict=True)]
    # In a table of questions or of free text, the other rows hold sentences too.
    unlike_column = sum(
        not any(
            text.endswith(("?", "？")) or len(text.split()) > 3 for text in _column(below, place)
        )
        for place, sentence in enumerate(sentences)
        if sentence
    )
    if any(asks) and (unlike_column > 1 or (unlike_column and contrast.stands_out)):
        return True
    return bool(unlike_column) and contrast.above_numbers > 0 and 2 * sum(sentences) >= len(asks)


def _may_be_header(record: Record, below: list[Record]) -> bool:
    """Whether a row is too unlike the rest to be taken as data without asking."""
    contrast, filled = _contrast(record, below, repeats=4), _filled(record)
    if contrast.like_data:
        return False
    if all(_BRACKETED.fullmatch(cell) for cell in record.texts if cell):
        return not any(_BRACKETED.fullmatch(cell) for row in below for cell in row.texts)
    only_above_numbers = contrast.above_numbers == filled < len(record.cells)
    return only_above_numbers or contrast.above_numbers + contrast.above_few_labels > 1


def check_names_are_no_data(layout: Layout, head: Header) -> None:
    """Refuse a header that looks like the rows below it, since the file may have none."""
    rows = _rows_below(layout, head.body)
    named = {place: name for place, name in enumerate(head.cells) if name and name not in MARKERS}
    labels = {place: set(_column(rows, place)) for place in named}
    numeric = [place for place in named if fitting_marks(labels[place])]
    if not all(is_number(named[place]) for place in numeric):
        return
    # A column of ticked boxes holds its own name and nothing else.
    recurring = sum(
        (
            name in labels[place]
            and (len(labels[place]) > 1 or len(_column(rows, place)) == len(rows))
        )
        or (bool(_DATE.fullmatch(name)) and any(map(_DATE.fullmatch, labels[place])))
        for place, name in named.items()
    )
    numbers = [named[place] for place in numeric]
    years = all(map(_YEAR.fullmatch, numbers)) and not any(
        all(map(_YEAR.fullmatch, labels[place])) for place in numeric
    )
    # pandas numbers columns from 0. Items are numbered from 1, beside a column that names the rows.
    counted = numbers == [str(n) for n in range(len(numbers))] or (
        numbers == [str(n + 1) for n in range(len(numbers))] and len(numbers) < head.width
    )
    if numbers and (years or (counted and len(numbers) > 1)):
        is_data = recurring == len(named) and len(numbers) < 3
    else:
        is_data = bool(numbers) or 0 < len(named) <= 2 * recurring
    if is_data:
        raise DataError(
            f"line {head.first.start + 1} looks like data, and not like names: "
            f"{listing(head.cells)}. If the file has no header, give header=False. If these are "
            "the names, give header='first'."
        )
