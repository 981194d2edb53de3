"""Delimited files as people and spreadsheets write them."""

from __future__ import annotations

import io
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrpoly.checks import check_choice, check_count
from mlrpoly.errors import ArgumentError, DataError, brief, listing, suggestion, warn
from mlrpoly.files import as_path, read_text
from mlrpoly.tables import cells
from mlrpoly.tables.headers import further_headers
from mlrpoly.tables.layout import Layout, Record, column_names, find_table

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_DOUBTS = {
    "marker": "Cells such as 'NA' or '?' were kept as labels in {}. If they mean missing, give "
    "na_values=['NA', '?'] or the like; na_values=[] keeps them without this warning.",
    "case": "Some labels differ only in letter case in {}, and were kept apart. If they mean the "
    "same, merge them with table[column].str.lower().",
    "mark": "In {}, a mark could part either decimals or thousands. Check the numbers, and give "
    "decimal='.' or decimal=','.",
    "merged": "In {}, cells such as 1.1 and 1.10 were read as one number. If they are codes, name "
    "the column in text=.",
    "odd": "One label keeps the numbers as text in {}. If it is a slip or a row of units, mend or "
    "delete it, or list it in na_values=; text= keeps a column without this warning.",
    "total": "The last row starts with a word for a total in {}, and was read as data. If it is "
    "one, delete it.",
    "header": "The names of {} look like cells. If the file has no header, give header=False.",
}


def read_csv(
    path: str | os.PathLike[str],
    *,
    header: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skiprows: int | Iterable[int] | None = None,
    quotechar: str | None = '"',
    na_values: Iterable[Any] | Mapping[str, Any] | None = None,
    text: bool | Iterable[str] = False,
) -> pd.DataFrame:
    """Read a delimited file, compressed or not, with its labels intact.

    `None` and `007` are labels, and an empty cell is missing. `NA`, `N/A`, `NaN`, `null` and `?`
    are missing in a column of numbers, and labels in a column of text. Padding is stripped, empty
    rows are skipped, and accents are composed (NFC). A doubtful guess gets an `MLRWarning`.

    Args:
        path: the file.
        header: whether a row names the columns. If not, they are x1, x2, ...
        sep: by default whichever fits of comma, semicolon, tab and pipe.
        decimal: "." or ",", by default as the numbers show.
        encoding: by default UTF-8, UTF-16, UTF-32 or Windows-1252, as the bytes show.
        skiprows: the number of lines above the table, by default those that look like titles;
            or a list of the rows to leave out, counted from 0 at the top of the file.
        quotechar: what encloses cells. With None, quotes are plain text.
        na_values: further labels that mean missing, as a list or as `{column: list}`.
        text: the columns to keep as text although they look like numbers; True for all.

    Returns:
        A pandas frame.

    Raises:
        DataError: the file is missing, is not text or holds no table; it has a ragged row, a stray
            quote or a repeated name; or an option names an unknown column or encoding.
        ArgumentError: `path` is no path, or an option is invalid.
        LimitError: a compressed file unpacks to too much.

    Cost: linear in the file, which is held in memory whole.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "doses.csv")
    ...     with path.open("w") as file:
    ...         for line in ("code;dose", "007;0,5", "012;NA"):
    ...             print(line, file=file)
    ...     mp.read_csv(path)
      code  dose
    0  007   0.5
    1  012   NaN
    """
    header = False if header is None else header  # as pandas spells it
    if not isinstance(header, bool):
        raise ArgumentError(f"header must be True or False, not {brief(header)}. See skiprows.")
    for name, mark in (("sep", sep), ("quotechar", quotechar)):
        if mark is not None and not (
            isinstance(mark, str) and _is_mark(mark, name, sep, quotechar)
        ):
            raise ArgumentError(f"{name} must be a single ASCII mark, not {brief(mark)}.")
    if decimal is not None:
        check_choice("decimal", decimal, ".", ",")
    dropped: list[int] = []
    if isinstance(skiprows, Iterable) and not isinstance(skiprows, str):
        dropped, skiprows = list(skiprows), None
    for count in (skiprows, *dropped):
        check_count("skiprows, or each item of its list,", count, least=0)
    content = unicodedata.normalize("NFC", read_text(as_path(path), encoding)).rstrip("\x1a")
    lines = list(io.StringIO(content, newline=None))  # every line ending becomes \n
    if _ARFF.match(content):
        raise DataError(f"{path} is an ARFF file. Give mp.learn its path, with the suffix .arff.")
    try:
        layout, first = find_table(lines, sep, quotechar, skiprows, dropped, header=header)
        raw = _text_cells(layout, first, header=header)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__
    columns = _Columns(raw, layout.sep, na_values, text)
    table = columns.typed(decimal)
    for doubt in filter(None, (layout.doubt, extra := further_headers(layout, first, header))):
        warn(f"{path}: {doubt}")
    if extra:  # those rows explain the odd labels
        columns.doubts.pop("odd", None)
    if header and _names_look_like_cells(raw, table):
        columns.doubts["header"] = list(raw.columns)
    for kind, names in columns.doubts.items():
        where = f"the column{'s' * (len(names) > 1)} {listing(names, 50)}"
        warn(f"{path}: {_DOUBTS[kind].format(where)}")
    return table


def _names_look_like_cells(raw: pd.DataFrame, table: pd.DataFrame) -> bool:
    numeric = [name for name in table if table[name].dtype.kind in "if" and table[name].count()]
    usual = all(re.fullmatch(r"(19|20)\d\d", name) for name in numeric)  # years, or pandas' own
    usual |= list(table.columns) == list(map(str, range(table.shape[1])))
    if not usual and cells.fitting_marks(numeric):
        return True
    return all(name in column.array.categories for name, column in raw.items())


def _is_mark(mark: str, name: str, sep: object, quote: object) -> bool:
    forbidden = "\r\n\0" + " " * (name != "sep")
    return len(mark) == 1 and mark.isascii() and mark not in forbidden and sep != quote


def _text_cells(layout: Layout, first: Record, *, header: bool) -> pd.DataFrame:
    """Categorical columns of the cells as they are written."""
    import pandas as pd

    quote = layout.quote
    start, width = (first.stop, first.reach) if header else (first.start, layout.usual_width())
    layout.check_quotes(first)
    rows, width, most = layout.rows(start, width, len(first.cells))
    try:
        raw = pd.read_csv(
            # The first line sets the width, and keeps the parser from refusing a table of no rows.
            io.StringIO("".join([layout.sep.join("-" * most), "\n", *rows])),
            sep=layout.sep,
            header=0,
            names=range(most),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **({"quotechar": quote} if quote else {"quoting": 3}),
        ).astype("category")
    except ValueError as error:
        raise DataError(f"it cannot be parsed ({error}). Export it again.") from error
    named = [cell.strip() for cell in first.cells] if header else []
    names = column_names(first._replace(cells=named), width)
    # A column with neither a name nor a cell is a margin.
    kept = [
        place
        for place in range(width)
        if not header or named[place] or any(map(str.strip, raw[place].array.categories))
    ]
    return raw[kept].set_axis([names[place] for place in kept], axis=1)


class _Columns:
    """Gives each column its type, from its distinct texts, and notes what deserves a warning."""

    def __init__(self, raw: pd.DataFrame, sep: str, na_values: Any, text: Any) -> None:
        self.raw, self.sep, self.markers_decided = raw, sep, na_values is not None
        self.doubts: dict[str, list[str]] = defaultdict(list)
        by_column = isinstance(na_values, Mapping)
        self.text = set(raw.columns if text is True else _texts(text or ()))
        for name in (*self.text, *(na_values if by_column else ())):
            if name not in raw.columns:
                raise DataError(
                    f"There is no column {brief(name)}; the columns are {listing(raw.columns)}."
                    f"{suggestion(name, raw.columns)}"
                )
        self.missing = {n: _texts(na_values.get(n) if by_column else na_values) for n in raw}
        self.labels = {
            name: {cell.strip() for cell in column.array.categories} - {"", *self.missing[name]}
            for name, column in raw.items()
        }

    def typed(self, decimal: str | None) -> pd.DataFrame:
        import pandas as pd

        plain = {
            name: self.labels[name] - cells.MARKERS for name in self.raw if name not in self.text
        }
        marks = {name: cells.fitting_marks(labels) for name, labels in plain.items()}
        shown = {marks[name] for name in plain if {marks[name]} <= cells.used_marks(plain[name])}
        columns = {}
        for name in self.raw:
            values = None
            if name in plain:
                mark = self._mark(name, plain[name], marks[name], decimal, shown)
                values = self._numbers(name, plain[name], mark) if mark else None
                values = values or cells.as_truths(plain[name])
            columns[name] = self._column(name, values or self._as_text(name))
        return pd.DataFrame(columns, index=self.raw.index)

    def _mark(
        self, name: str, labels: set[str], fitting: str, given: str | None, shown: set[str]
    ) -> str | None:
        """The decimal mark of a column, or None if it is not one of numbers."""
        if given or not fitting:
            return given if given and given in fitting else None
        used = cells.used_marks(labels)
        if len(fitting) == 1:  # only dots between groups of three may as well be an address
            return fitting if fitting == "." or "," in used | shown else None
        if used <= shown or not used or (used == {"."} and "," not in shown):
            return used.pop() if len(used) == 1 else "."
        self.doubts["mark"].append(name)
        return next(iter(shown)) if len(shown) == 1 else "." if self.sep == "," else ","

    def _numbers(self, name: str, labels: set[str], mark: str) -> dict[str, Any] | None:
        values = cells.as_numbers(labels, mark)
        markers = [text for text in self.missing[name] if "." in cells.fitting_marks([text])]
        if values and (absent := cells.as_numbers(markers, ".")):  # so that -99 finds -99.00
            kept = [label for label, value in values.items() if value not in absent.values()]
            self.labels[name] = set(kept)
            values = cells.as_numbers(kept, mark)
        if any(n > 1 and value % 1 for value, n in Counter((values or {}).values()).items()):
            self.doubts["merged"].append(name)
        return values

    def _as_text(self, name: str) -> dict[str, Any]:
        labels = self.labels[name]
        if labels & cells.MARKERS and not self.markers_decided:
            self.doubts["marker"].append(name)
        if len({label.casefold() for label in labels}) < len(labels):
            self.doubts["case"].append(name)
        odd = None if name in self.text else cells.odd_one_out(labels - cells.MARKERS)
        if odd and (not any(map(str.isalnum, odd)) or self._occurs_once(name, odd)):
            self.doubts["odd"].append(name)
        last = str(self.raw[name].iloc[-1]).strip() if labels else ""
        if name == self.raw.columns[0] and _TOTAL.fullmatch(last) and self._occurs_once(name, last):
            self.doubts["total"].append(name)
        return {label: label for label in labels}

    def _occurs_once(self, name: str, label: str) -> bool:
        spellings = [cell for cell in self.raw[name].array.categories if cell.strip() == label]
        return bool(self.raw[name].isin(spellings).sum() == 1)

    def _column(self, name: str, values: dict[str, Any]) -> pd.Series:
        import pandas as pd

        written = self.raw[name].array
        distinct = [values.get(cell.strip()) for cell in written.categories]
        kind = type(next(iter(values.values()), 0.0))
        nullable = {int: "Int64", bool: "boolean"}.get(kind) if None in distinct else None
        if kind is str:
            states = pd.Series([np.nan if value is None else value for value in distinct])
        else:
            states = pd.Series(distinct, dtype=nullable or kind)
        return states.take(written.codes).reset_index(drop=True)


def _texts(given: Any) -> list[str]:
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [unicodedata.normalize("NFC", str(v)).strip() for v in values if v is not None]
