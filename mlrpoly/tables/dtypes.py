"""The types of columns: naming them, and turning labels back into cells of such a type.

A name is that of a pandas type. Where the container does not say what its cells are, the name
does, as in "object of date" or "ordered category of interval".
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pandas as pd

from mlrpoly.algebra.scopes.labels import Label, meaning, ordinal
from mlrpoly.errors import DataError
from mlrpoly.tables.frames import factorize, without_dictionary

_PLAIN_TYPES = re.compile(
    r"bool|boolean|object|str|string|(u?int|U?Int)(8|16|32|64)|[fF]loat(32|64)"
)
_TIMES = re.compile(r"(datetime64|timedelta64|period|interval)\[.*\]")


def dtype_name(column: pd.Series) -> str | None:
    """What a variable remembers of its column's type; None for a type that it cannot restore."""
    column = without_dictionary(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        kind = _cell_kind(pd.Series(column.dtype.categories))
        container = "ordered category" if column.dtype.ordered else "category"
        return f"{container} of {kind}" if kind else container
    kind = _cell_kind(column)
    if kind and kind != "decimal":
        return kind if "[" in kind else f"object of {kind}"
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and not kind:  # its nullable twin, which needs no pyarrow
        with suppress(KeyError):  # pandas knows no twin for some
            dtype = column.iloc[:0].convert_dtypes(dtype_backend="numpy_nullable").dtype
    return str(dtype) if _PLAIN_TYPES.fullmatch(str(dtype)) else None


def is_categorical(name: str | None) -> bool:
    return name is not None and name.startswith(("category", "ordered category"))


def _cell_kind(column: pd.Series) -> str | None:
    """Return the kind of cells that differ from their labels, such as dates, or else None.

    The kind is the name of a pandas type, or a key of `_READERS`.
    """
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        arrow = str(dtype.pyarrow_dtype)
        if arrow.startswith(("timestamp", "duration")):
            return str(column.array.__arrow_array__()[:0].to_pandas().dtype)
        return next((kind for kind in ("date", "time", "decimal") if arrow.startswith(kind)), None)
    if _TIMES.fullmatch(str(dtype)):
        return str(dtype)
    kind = pd.api.types.infer_dtype(column.dropna()) if dtype == "object" else None
    return kind if kind in _READERS else None


def _interval(label: str) -> Any:
    closed = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[label[0] + label[-1]]
    ends = label[1:-1].split(", ")
    read = {"number": pd.to_numeric, "duration": pd.Timedelta}.get((ordinal(ends[0]) or "?")[0])
    return pd.Interval(*map(read or pd.Timestamp, ends), closed)


_READERS: dict[str, Callable[[Any], Any]] = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "interval": _interval,
    "period": pd.Period,
    "fraction": Fraction,
    "decimal": lambda label: Decimal(str(label)),
}


def _cells(labels: list[Label], kind: str | None) -> pd.Series:
    """Return the labels read as objects of this kind, or unchanged if some cannot be read."""
    read = _READERS.get(re.sub(r"(64)?\[.*", "", kind or ""))
    if read is not None:
        with suppress(TypeError, ValueError, LookupError, ArithmeticError):
            return pd.Series(list(map(read, labels)), dtype=object)
    return pd.Series(labels, dtype=object)


def _cast(cells: pd.Series, dtype: Any, labels: list[Label]) -> pd.Series:
    """The cells in this type or, if it would change their labels, in one that does not."""
    if dtype is not None:
        with suppress(TypeError, ValueError, LookupError, ArithmeticError, RuntimeError, DataError):
            cast = cells.astype(dtype)
            if list(map(_value, factorize(cast)[1])) == list(map(_value, labels)):
                return cast
    return cells.infer_objects() if len(set(map(type, cells))) == 1 else cells


def _value(label: Label) -> Any:
    return meaning(label) or label


def as_column(labels: list[Label], name: str | None = None) -> pd.Series:
    """Distinct labels as cells of a type that `dtype_name` named, or as its categories."""
    container, _, kind = (name or "").partition(" of ")
    dtype = kind if is_categorical(name) else container
    known = _PLAIN_TYPES.fullmatch(dtype) or _TIMES.fullmatch(dtype)
    return _cast(_cells(labels, kind or container), dtype if known else None, labels)


def like_column(labels: list[Label], column: pd.Series, name: str | None = None) -> pd.Series:
    """Distinct labels in a column's own type, if it can hold them. `name` serves an empty one."""
    kind = _cell_kind(column)
    if kind is None and column.dtype == "object" and column.isna().all():
        kind = (name or "").rpartition(" of ")[2]
    return _cast(_cells(labels, kind), column.dtype, labels)
