"""The one function that turns every accepted kind of table into a pandas frame."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.variables import Label, as_label
from mlrpoly.arrays import Integers
from mlrpoly.errors import DataError, brief, listing


def as_frame(table: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """A table as a frame with distinct text for column names. It may share the table's data.

    The columns of an array get `names`, by default x1, x2, ...
    """
    library = type(table).__module__.partition(".")[0]
    if isinstance(table, pd.DataFrame):
        frame = table
    elif library == "polars" and hasattr(table, "get_columns"):
        frame = pd.DataFrame({column.name: _from_polars(column) for column in table.get_columns()})
    elif library == "pyarrow" and hasattr(table, "column_names"):
        _check_distinct(table.column_names)
        frame = table.to_pandas(types_mapper=_arrow_dtype)
    elif isinstance(table, Mapping):
        frame = _from_columns(table)
    elif isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        columns = dict.fromkeys(name for row in table for name in row)
        cells = {name: _column([row.get(name) for row in table]) for name in columns}
        frame = pd.DataFrame(cells, index=pd.RangeIndex(len(table)))
    elif isinstance(table, np.ndarray | list | tuple):
        frame = _from_array(table, names)
    else:
        raise DataError(
            "A table must be a pandas or Polars frame, an Arrow table, a list of dicts or a 2-D "
            f"array, not {type(table).__name__} {brief(table, 40)}."
        )
    texts = [str(name) for name in frame.columns]
    _check_distinct(texts)
    return frame if texts == list(frame.columns) else frame.set_axis(texts, axis=1)


def _check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"The column name {listing(repeated)} is repeated. Rename or drop one.")


def _column(cells: Collection[Any]) -> pd.Series:
    """Cells as they are. Left to guess, pandas would turn 1 beside None into 1.0."""
    return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        lists = {
            name: _column(cells) if isinstance(cells, list | tuple) else cells
            for name, cells in columns.items()
        }
        if len({len(cells) for cells in lists.values()}) > 1:
            raise ValueError("they differ in length")
        return pd.DataFrame(lists)
    except (TypeError, ValueError) as error:
        raise DataError(f"A dict must hold columns of one length, but: {error}.") from error


def _from_array(table: Any, names: Sequence[str] | None) -> pd.DataFrame:
    array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise DataError(
            f"An array must have rows of one length and two axes, but its shape is {array.shape}. "
            "For one row write [row], and for one column array[:, None]."
        )
    if names is None:
        names = [f"x{number + 1}" for number in range(array.shape[1])]
    if array.shape[1] != len(names):
        raise DataError(
            f"The array has {array.shape[1]} columns, but there are {len(names)} variables "
            f"({listing(names)}). Give one column for each, or a frame with named columns."
        )
    if np.ma.is_masked(array):
        array = np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array, object))
    dtype = object if array.dtype == object else None
    return pd.DataFrame(np.asarray(array), columns=list(names), dtype=dtype, copy=False)


def _from_polars(column: Any) -> Any:
    """Polars' own `to_pandas` needs pyarrow, which its users may not have."""
    kind = type(column.dtype).__name__
    if kind in ("Enum", "Categorical", "String"):
        texts = column.cast(str)
        states = column.dtype.categories if kind == "Enum" else texts.drop_nulls().unique().sort()
        numbers, integer = range(len(states)), sys.modules["polars"].Int64
        codes = texts.replace_strict(states, numbers, default=-1, return_dtype=integer)
        cells = pd.Categorical.from_codes(
            codes.fill_null(-1).to_numpy(), states.to_list(), ordered=kind == "Enum"
        )
        # Only an Enum declares its states; the others are plain text, like pandas' own.
        return cells if kind == "Enum" else _column(np.asarray(cells, object))
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return column.to_numpy()
    if column.dtype.is_integer() or kind == "Boolean":
        nullable = pd.arrays.BooleanArray if kind == "Boolean" else pd.arrays.IntegerArray
        filled = column.fill_null(strategy="zero").to_numpy().copy()
        return nullable(filled, column.is_null().to_numpy().copy())
    return _column(column.to_list())


def _arrow_dtype(arrow_type: Any) -> Any:
    """A nullable type for integers, which would otherwise turn into floats beside a null."""
    name = str(arrow_type)
    if name.startswith(("int", "uint")) and name[-1].isdigit():
        return pd.api.types.pandas_dtype(name.replace("uint", "UInt").replace("int", "Int"))
    return pd.BooleanDtype() if name == "bool" else None


def factorize(column: pd.Series) -> tuple[Integers, list[Label]]:
    """A column's distinct labels, and each cell's place among them, or -1 if it is missing.

    A categorical column gives all its categories, used or not.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        places, values = column.array.codes, column.dtype.categories
    else:
        try:
            places, values = pd.factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise DataError(
                f"Column {column.name!r} holds cells that are not labels ({error}). Each cell must "
                "be one str, int, float or bool."
            ) from error
    cells = values.to_numpy() if values.dtype.kind == "f" else values.tolist()
    return places, [_cell_label(column.name, cell) for cell in cells]


def _cell_label(name: object, cell: object) -> Label:
    if (label := as_label(cell)) is not None:
        return label
    if isinstance(cell, pd.Interval | pd.Period):
        return str(cell)
    raise DataError(
        f"Column {name!r} holds {brief(cell)}, which is not a str, int, float or bool. Convert "
        "the column, for example with astype(str)."
    )
