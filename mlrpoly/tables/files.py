"""A table from a file, by the reader that its suffix calls for."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from mlrpoly.errors import DataError, MissingFileError, listing, warn
from mlrpoly.files import NotTextError, as_path, read_text
from mlrpoly.tables.csv import read_csv

_PACKED = (".gz", ".bz2", ".xz", ".zst")


def read_table(file: str | os.PathLike[str]) -> pd.DataFrame:
    path = as_path(file)
    name = Path(path.name.lower())
    suffix = (name.with_suffix("") if name.suffix in _PACKED else name).suffix
    if suffix not in _READERS:
        return read_csv(path)
    if suffix == ".xls":  # many programs export delimited text under this name
        with suppress(NotTextError):
            return read_csv(path)
    if not path.exists():
        raise MissingFileError(f"There is no file {path}. Check the path.")
    kind, reader = _READERS[suffix]
    try:
        return reader(path)
    except (DataError, ImportError, MemoryError, Warning):  # pandas names the package to install
        raise
    except Exception as error:  # each reader has its own classes of errors
        raise DataError(
            f"{path} cannot be read as {kind} ({error}). Export it again, or read it yourself and "
            "give the frame."
        ) from error


def _excel(path: Path) -> pd.DataFrame:
    """The first sheet. Text such as "NA" and "007" stays as it is."""
    table = pd.read_excel(path, dtype=object, keep_default_na=False, na_values=[""])
    table = table.dropna(how="all").infer_objects()
    unnamed = [name for name in table if str(name).startswith("Unnamed: ")]
    table = table.drop(columns=[name for name in unnamed if table[name].isna().all()])
    if unnamed := [name for name in unnamed if name in table]:
        warn(
            f"{path}: the first row gives no name to {listing(unnamed)}. If it is a title, read "
            "the sheet with pandas.read_excel(path, skiprows=...), and give that frame."
        )
    return table


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Stata and SPSS write a missing text as an empty one."""
    texts = table.select_dtypes(["object", "string"])
    return table.assign(**{name: cells.mask(cells == "") for name, cells in texts.items()})


def _arff(path: Path) -> pd.DataFrame:
    from scipy.io import arff

    # SciPy holds labels as ASCII bytes, so other characters travel as numbered references.
    text = read_text(path).replace("&", "&#38;").encode("ascii", "xmlcharrefreplace").decode()
    rows, header = arff.loadarff(io.StringIO(text, newline=None))
    columns = {}
    for name in header.names():
        kind, states = header[name]
        cells = rows[name]
        if kind == "nominal":
            places = pd.Index(states).get_indexer(cells.astype(str))
            cells = pd.Categorical.from_codes(places, list(map(_unescaped, states)))
        columns[_unescaped(name)] = cells
    return pd.DataFrame(columns)


def _unescaped(text: str) -> str:
    return re.sub(r"&#(\d+);", lambda found: chr(int(found[1])), text)


_Reader = tuple[str, Callable[[Path], pd.DataFrame]]
_READERS: dict[str, _Reader] = {
    **dict.fromkeys((".parquet", ".pq"), ("Parquet", pd.read_parquet)),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), ("a workbook", _excel)),
    **dict.fromkeys((".sav", ".zsav"), ("SPSS", lambda path: _without_blanks(pd.read_spss(path)))),
    ".dta": ("Stata", lambda path: _without_blanks(pd.read_stata(path))),
    ".arff": ("ARFF", _arff),
}
