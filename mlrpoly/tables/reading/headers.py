"""Finding the header of a table: the titles above it, and the further header rows below it.

Every rule rests on one test. A cell is *like data* if it is a number, a date or a label that its
column holds again. It *stands out* if it is text above numbers, or above a few labels that repeat.

1. Rows above the header are titles if they are short, or if an empty row sets them apart, or if
   they have gaps and the next row stands out.
2. If the header has gaps, and the next row fills them with the choices of a question, the two are
   joined.
3. Any other row that stands out below the header is left out if it asks questions. If not,
   it is refused.
4. A header that is like data is refused.

Only the first records of the file are looked at.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from mlrpoly.errors import DataError, brief, listing
from mlrpoly.tables.reading.cells import MARKERS, fitting_marks, is_number
from mlrpoly.tables.reading.layout import Layout, Record, usual_width

_MOST_TITLES = 12
_MOST_FURTHER_ROWS = 3
_SAMPLED = 300
_YEAR = re.compile(r"(1[89]|20)\d\d")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*")
_BRACKETED = re.compile(r"\(.+\)|\[.+\]")
_QUESTION = re.compile(r".+[?？]", re.DOTALL)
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
        """The first `count` names.

        A column without one is named by its place, and repeats are numbered, as pandas does.
        """
        names: dict[str, None] = {}
        taken, repeats = set(self.cells), Counter[str]()
        for place, written in enumerate(self.cells[:count]):
            name = written or f"x{place + 1}"
            while name in names or (name != written and name in taken):
                repeats[written] += 1
                name = f"{written}.{repeats[written]}" if written else f"{name}_"
            names[name] = None
        return list(names)


def find_header(layout: Layout, header: bool | Literal["first"], *, seek: bool) -> Header:
    """The header, for `read_csv`'s argument `header`. With `seek`, titles may stand above it."""
    if not (records := layout.sniffed()):
        raise DataError(f"it holds no table. Check the path{', and skiprows' * (not seek)}.")
    width = usual_width(layout.sniffed())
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
    """How many cells of a row are like data, and how strongly the others stand out."""

    like_data: int
    evidence: int
    """A text above numbers counts 2, and one above a few labels counts 1."""

    def stands_out(self, by: int = 1) -> bool:
        return not self.like_data and self.evidence >= by


def _contrast(texts: list[str], below: list[Record], repeats: int = 2) -> _Contrast:
    """Compare a row with those below. Labels are few if each comes `repeats` times on average."""
    like_data = evidence = 0
    for place, cell in enumerate(texts):
        if cell and cell not in MARKERS:
            labels = set(column := _column(below, place))
            if cell in labels or is_number(cell) or _DATE.fullmatch(cell):
                like_data += 1
            else:
                evidence += 2 if fitting_marks(labels) else 0 < repeats * len(labels) <= len(column)
    return _Contrast(like_data, evidence)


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

    # Titles that are as wide as the table show only by the empty row below them.
    pairs = enumerate(pairwise(records[place : place + (_MOST_TITLES if width > 1 else 2)]))
    gap = next((n for n, (upper, lower) in pairs if lower.start > upper.stop), None)
    if gap is not None and _is_complete(later := below[gap], width):
        rest = below[gap + 1 :]
        if not any(_contrast(record.texts, rest).like_data for record in below[: gap + 1]):
            if _contrast(later.texts, rest).stands_out(2):
                return later
            if any(len(set(c := _column(rest, n))) < len(c) for n in range(width)):
                raise _two_headers(layout, found, later)

    if not place or found.start > (above := records[place - 1]).stop:
        return found
    contrast = _contrast(found.texts, below)
    n_years = sum(bool(_YEAR.fullmatch(cell)) for cell in found.texts)
    # Names such as "Smith, John" in a single column look like two columns under a title.
    is_prose = len(above.cells) == 1 and all(", " in layout.lines[r.start] for r in records[place:])
    if 2 * (contrast.like_data - n_years) >= _filled(found) or (is_prose and contrast.evidence < 2):
        if _filled(above) > 1 and len(above.cells) >= width:
            return above  # a header that leaves some columns unnamed
        raise _two_headers(layout, above, found)
    return found


def _two_headers(layout: Layout, upper: Record, lower: Record) -> DataError:
    return DataError(
        f"line {upper.start + 1}: {brief(layout.lines[upper.start].strip())} could be a title or "
        f"the header. If it is the header, give skiprows={upper.start}, or sep='\\t' for a single "
        f"column. If not, give skiprows={lower.start}, with header=False if no row has the names."
    )


def _is_title(records: list[Record], width: int) -> bool:
    """Whether `records[0]` is a title, or a row of group names, above `width` columns."""
    if len(records) < 2:
        return False
    record, following, *below = records
    if record.cells[0].lstrip().startswith("# ") and len(record.cells) != width:
        return True
    set_apart, filled = following.start > record.stop, _filled(record)
    if not set_apart and _is_subheader(record, following, below):
        return False
    if record.reach > width:  # a title in prose may hold more commas than the table has
        return set_apart and len(following.cells) == width
    if record.reach < width and (filled == 1 or 2 * filled <= width or set_apart):
        return True
    if _is_complete(record, width) and filled >= _filled(following) - 1:
        return False
    return _is_complete(following, width) and _contrast(following.texts, below).stands_out(2)


def _is_subheader(upper: Record, lower: Record, below: list[Record]) -> bool:
    """Whether `lower` names the choices of questions in `upper`, as SurveyMonkey exports them.

    A question with several choices spans several columns, and only the first of them has its text.
    """
    pairs = list(zip(upper.texts, lower.texts, strict=False))
    if _filled(upper) < 2 or len(pairs) < lower.reach:
        return False
    columns = [set(_column(below, place)) for place in range(len(pairs))]
    if any(c in _SURVEY_MONKEY - own for (_, c), own in zip(pairs, columns, strict=True)):
        return True
    start = next(place for place, name in enumerate(upper.texts) if name)
    gaps = {p for p, (name, choice) in enumerate(pairs) if p > start and choice and not name}
    spanned = gaps | {place - 1 for place in gaps}
    # Below a choice stands that choice or another tick, or else a number or a scale of labels.
    ticks = {p for p in spanned if len(columns[p]) < 2}
    texts = [choice for _, choice in pairs]
    choices = _contrast([c * (p in spanned - ticks) for p, c in enumerate(texts)], below)
    others = _contrast([c * (p not in spanned) for p, c in enumerate(texts)], below)
    # Above free text, the only sign is that the row is blank below every other question.
    rest = [choice for place, choice in enumerate(texts) if place >= start and place not in spanned]
    is_blank_elsewhere = bool(gaps) and not (texts[start] or any(rest) or choices.like_data)
    if others.like_data or len(ticks) + choices.evidence + is_blank_elsewhere <= choices.like_data:
        return False
    # A row that could name every column on its own has only the names of groups above it.
    names = texts[start : max(upper.reach, lower.reach)]
    return len(set(names) - {""}) < len(names)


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
        if all(_asks_questions(record, head, below) for record in top):
            return head._replace(body=top[-1].stop)
        if all(_is_unlike(record, below) for record in top):
            raise DataError(
                f"line {top[0].start + 1} looks like units or more of the header, and not like "
                f"data: {brief(layout.lines[top[0].start].strip())}. Leave it out with "
                f"skiprows={layout.without(top)}, or give header='first' if it is data."
            )
    return head


def _has_form(pattern: re.Pattern[str], record: Record, below: list[Record]) -> int:
    """Count the cells of a row that have a form which no cell below them has."""
    places = (place for place, cell in enumerate(record.texts) if pattern.fullmatch(cell))
    return sum(not any(map(pattern.fullmatch, _column(below, place))) for place in places)


def _asks_questions(record: Record, head: Header, below: list[Record]) -> bool:
    """Whether a row spells out the questions for which the header has short names."""
    contrast, is_full = _contrast(record.texts, below), _filled(record) >= _filled(head.first) - 1
    signs = _has_form(_QUESTION, record, below) + contrast.stands_out()
    return not contrast.like_data and is_full and _filled(record) > 1 and signs > 1


def _is_unlike(record: Record, below: list[Record]) -> bool:
    """Whether a row is too unlike the rest to be taken as data without asking."""
    contrast = _contrast(record.texts, below, repeats=4)
    is_bracketed = _has_form(_BRACKETED, record, below) == _filled(record)
    return contrast.stands_out(0 if is_bracketed else 2 + (len(below) == 1))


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
