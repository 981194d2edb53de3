"""Giving each column of a file its type: numbers, truth values or labels.

All decisions are made on a column's distinct texts. The decimal mark is decided for the whole file,
since a column such as 1,234 fits either mark and another column may show which is meant.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlrpoly.errors import DataError, brief, listing, suggestion
from mlrpoly.tables.reading import cells
from mlrpoly.tables.reading.cells import check_na_is_no_code, common_spellings, spelling_key
from mlrpoly.tables.reading.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

_FEW_NUMBERS = 12
_CHOICES = re.compile(r"([12]?\d|30)(?:,(?!\1$)(?:[1-9]|[12]\d|30))?")  # ticked boxes, as in 1,10
# Among numbers, these are labels in their own right: codes, and classes such as <5, 10+ or 3-4.
_CLASS = re.compile(
    r"None|\w*\d\w*|[<>≤≥]=? ?[\d.,]+|[\d.,]+ ?(\+|or \w+|and \w+|(-|–|/|to) ?[\d.,]+)"
    r"|(over|under|(more|less) than) [\d.,]+",
    re.IGNORECASE,
)


class Options(NamedTuple):
    """The arguments of `read_csv` that bear on cells."""

    decimal: str | None
    missing: dict[str, list[str] | None]
    """For each column, its `na_values`, or None if none were given."""
    text: set[str]

    @classmethod
    def for_columns(
        cls, names: list[str], decimal: str | None, na_values: Any, text: Any
    ) -> Options:
        by_column = isinstance(na_values, Mapping)
        as_written = set(names if text is True else _texts(text or ()))
        for name in (*as_written, *(na_values if by_column else ())):
            if name not in names:
                raise DataError(
                    f"There is no column {brief(name)}; the columns are {listing(names)}."
                    f"{suggestion(name, names)}"
                )
        given = {name: na_values.get(name) if by_column else na_values for name in names}
        missing = {name: None if marks is None else _texts(marks) for name, marks in given.items()}
        return cls(decimal, missing, as_written)


def _texts(given: Any) -> list[str]:
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [unicodedata.normalize("NFC", str(v)).strip() for v in values if v is not None]


def typed_table(
    raw: pd.DataFrame, layout: Layout, options: Options, stored: Mapping[str, Any]
) -> pd.DataFrame:
    """The table that categorical columns of text stand for.

    `stored` maps the texts of a workbook's dates and fractions to their values.
    """
    import pandas as pd

    columns = [_TextColumn(name, raw[name], options.missing[name], stored) for name in raw]
    free = [column for column in columns if column.name not in options.text]
    shown = {column.shown_mark() for column in free} - {None}
    if not shown and not layout.quotes_commas and any(column.may_be_choices for column in free):
        shown = {","}  # where commas part no cells, 1,5 is a number unless the file shows otherwise
    table = {}
    for column in columns:
        if column.name in options.text:
            values: dict[str, Any] | None = {label: label for label in column.counts}
        elif column.is_box_named_by_a_marker:
            values = _with_empty_box({label: label for label in column.counts})
        else:
            mark = column.decimal_mark(options.decimal, shown, layout)
            values = column.as_numbers(mark) if mark else None
            if values is None:
                values = column.as_dates() or cells.as_truths(column.plain) or column.as_labels()
            if is_tick_box(raw[column.name]) and "" not in (column.missing or ()):
                values = _with_empty_box(values)
        table[column.name] = column.filled_with(values or {})
    return pd.DataFrame(table, index=raw.index)


def is_tick_box(written: pd.Series, fewest: int = 2) -> bool:
    """Return whether a column holds one label, and at least `fewest` empty cells.

    One empty cell is enough if the label is the column's own name, as survey tools write it.
    """
    texts = list(map(str.strip, written.array.categories.tolist()))
    if "" not in texts or len(labels := set(map(spelling_key, set(texts) - cells.MARKERS))) != 2:
        return False
    n_empty = np.count_nonzero(np.array([not text for text in texts])[written.array.codes])
    is_named = spelling_key(str(written.name).rpartition(": ")[2]) in labels
    return bool(n_empty >= (1 if is_named else fewest))


def _with_empty_box(values: dict[str, Any]) -> dict[str, Any]:
    """Add the value of a box that is not ticked. Zero, False, a fraction or a date is no tick."""
    tick = next(iter(values.values()), None)
    if not tick or not isinstance(tick, str | int):
        return values
    return values | {"": type(tick)(0) if tick == 1 else "not ticked"}


def _words_among(texts: set[str]) -> set[str]:
    """Return the few words, such as "Don't know", that stand among many numbers. Else none."""
    others = set(
        islice((text for text in texts if not cells.is_number(text)), cells.MOST_WORDS + 1)
    )
    is_numeric = len(others) <= cells.MOST_WORDS and len(texts - others) > cells.FEW_NUMBERS
    return others if is_numeric and all(map(cells.is_word, others)) else set()


class _TextColumn:
    """A column as it is written, and the ways to read it. Each maps its texts to their values."""

    def __init__(
        self, name: str, written: pd.Series, missing: list[str] | None, stored: Mapping[str, Any]
    ) -> None:
        self.name, self.written, self.missing = name, written.array, missing
        self.texts = [cell.strip() for cell in self.written.categories.tolist()]
        codes, first_rows, times = np.unique(self.written.codes, True, return_counts=True)
        self.counts: Counter[str] = Counter()
        """How often each text occurs, in the order of first appearance, less those in `missing`."""
        order = np.argsort(first_rows)
        for code, count in zip(codes[order].tolist(), times[order].tolist(), strict=True):
            self.counts[self.texts[code]] += count
        for text in ("", *(missing or ())):
            del self.counts[text]
        self.plain = self.counts.keys() - cells.MARKERS
        if "." in self.plain and cells.fitting_marks(self.plain - {"."}):
            self.plain.remove(".")  # SAS and Stata write a missing number so
        self.stored = {text: stored[text] for text in self.plain & stored.keys()}
        self.words = set() if cells.fitting_marks(self.plain) else _words_among(self.plain)
        self.numerals = self.plain - self.words
        self.marks = cells.fitting_marks(self.numerals)
        """The decimal marks with which every cell but the words is a number."""
        self.used = cells.used_marks(self.numerals) if self.marks else set()
        if self.stored and "." in self.marks:  # a stored fraction is always written with a point
            self.marks = "."
        self.may_be_choices = self.used == {","} and all(map(_CHOICES.fullmatch, self.numerals))

    @property
    def is_box_named_by_a_marker(self) -> bool:
        """Whether this is a tick box such as "Pets: N/A", whose ticks only look like gaps."""
        choice = self.name.rpartition(": ")[2]
        is_own = set(self.counts) == {choice} and "" not in (self.missing or ())
        return is_own and choice in cells.MARKERS

    def shown_mark(self) -> str | None:
        """The decimal mark that this column proves, if it proves one."""
        return self.marks if self.marks in self.used and not self.may_be_choices else None

    def decimal_mark(self, given: str | None, shown: set[str | None], layout: Layout) -> str | None:
        """The column's decimal mark, or None if it is not one of numbers.

        `given` is the user's mark, and `shown` holds those that the file's columns prove.
        """
        if self.marks == "." and self.stored:
            return "."
        if given or not self.marks:
            return given if given and given in self.marks else None
        if self.may_be_choices:
            return None if self._lists_choices(shown, layout) else ","
        if len(self.marks) == 1:  # only dots between groups of three may as well be an address
            return self.marks if self.marks == "." or "," in self.used | shown else None
        if not self.used:
            return "."
        if len(shown) == 1:
            return next(iter(shown))
        if self.used == {"."} and layout.sep != ";":  # semicolons go with decimal commas
            return "."
        raise DataError(
            f"in the column {self.name!r}, the mark in {self._example()} may part decimals or "
            "thousands, and the file does not show which. Give decimal='.' or decimal=','."
        )

    def _example(self) -> str:
        return brief(next(t for t in self.counts if t in self.numerals and cells.used_marks([t])))

    def _lists_choices(self, shown: set[str | None], layout: Layout) -> bool:
        """Whether cells such as 1,2 are answers to a multiple-choice question, and not decimals."""
        after_comma = {text.partition(",")[2] for text in self.numerals} - {""}
        if len(set(map(len, after_comma))) > 1 and any(part[-1] == "0" for part in after_comma):
            return True  # no program writes the decimals 1,2 and 1,10 side by side
        if shown:
            return "," not in shown
        if layout.quotes_commas and any(text.startswith("0,") for text in self.plain):
            raise DataError(
                f"in the column {self.name!r}, {self._example()} may be a number or a list of "
                f"choices. For numbers give decimal=',', and for lists text=[{self.name!r}]."
            )
        return layout.quotes_commas

    def as_numbers(self, mark: str) -> dict[str, Any] | None:
        """The numbers and the words beside them, or None if two different numbers would merge."""
        values = cells.as_numbers(self.numerals, mark)
        markers = [text for text in self.missing or () if "." in cells.fitting_marks([text])]
        if values and (absent := cells.as_numbers(markers, ".")):  # so that -99 finds -99.00
            kept = [text for text, value in values.items() if value not in absent.values()]
            values = cells.as_numbers(kept, mark)
        if values is None or cells.merges_cells(values, mark):
            return None
        if not self.words:
            return values
        return {
            text: label for text, label in self.as_labels().items() if text not in self.numerals
        } | values

    def as_dates(self) -> dict[str, Any] | None:
        """The workbook's own values, if it stores one of a single type for every cell."""
        one_type = len(set(map(type, self.stored.values()))) == 1
        return self.stored if one_type and len(self.stored) == len(self.plain) else None

    def as_labels(self) -> dict[str, Any]:
        """Each label in its commonest spelling, without the marks for missing cells."""
        self._check_no_stray_text()
        if self.missing == [] or not cells.MARKERS.isdisjoint(self.missing or ()):
            return common_spellings(self.name, self.counts)
        if "NA" in self.counts:
            check_na_is_no_code(self.name, self.plain)
        kept = {text: count for text, count in self.counts.items() if text in self.plain}
        return common_spellings(self.name, kept)

    def _check_no_stray_text(self) -> None:
        """Refuse numbers that a single slip, or a mark such as a dash, would turn into labels."""
        others = list(islice((text for text in self.plain if not cells.is_number(text)), 2))
        if len(others) != 1 or len(self.plain) < 4 or self.missing == []:
            return
        stray = others[0]
        is_sign = not any(map(str.isalnum, stray))
        # A word beside a few numbers is one more label, unless it stands where a unit would.
        is_word = not any(map(str.isdigit, stray)) and len(self.plain) <= _FEW_NUMBERS
        is_label = _CLASS.fullmatch(stray) or (is_word and stray != next(iter(self.counts)))
        if is_sign or (self.counts[stray] == 1 and not is_label):
            raise DataError(
                f"the column {self.name!r} holds numbers, except for {brief(stray)}. If that means "
                f"missing, give na_values=[{brief(stray, 200)}]. If the cells are labels, give "
                f"text=[{self.name!r}]. If it is a slip or a unit, mend it in the file."
            )

    def filled_with(self, values: dict[str, Any]) -> pd.Series:
        """The column with each text replaced by its value, and missing where it has none."""
        import pandas as pd

        distinct = [values.get(text) for text in self.texts]
        kinds = set(map(type, values.values())) or {float}
        if kinds in ({int}, {bool}, {float}):
            [kind] = kinds
            nullable = {int: "Int64", bool: "boolean"}.get(kind) if None in distinct else None
            states = pd.Series(distinct, dtype=nullable or kind)
        else:
            states = pd.Series([np.nan if value is None else value for value in distinct])
        return states.take(self.written.codes).reset_index(drop=True)
