"""Converting every accepted kind of table to a pandas frame, and its columns to labels.

Polars and Arrow tables are read through Narwhals. `factorize` finds a column's labels.
"""

from __future__ import annotations

import datetime
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scopes.labels import Label, as_label, is_missing
from mlrpoly.base.arrays import Integers
from mlrpoly.errors import DataError, brief, listing

# Types that pandas would otherwise turn into floats or objects beside a gap.
_NULLABLE = {
    f"{kind}{bits}": f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)
}
_NULLABLE["Boolean"] = "boolean"


def as_frame(table: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """As `as_pandas`, with text for column names."""
    frame = as_pandas(table, names)
    texts = column_names(frame)
    return frame if texts == frame.columns.tolist() else frame.set_axis(texts, axis=1)


def as_pandas(table: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """A table as a frame whose column names differ as text. It may share the table's data.

    The columns of an array get `names`, by default x1, x2, ...
    """
    if isinstance(table, pd.DataFrame):
        frame = table
    elif isinstance(table, Mapping):
        frame = _from_columns(table)
    elif isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        columns = columns_of_dicts(table)
        frame = frame_of(list(columns.values()), index_of(columns), pd.RangeIndex(len(table)))
    elif isinstance(table, np.ndarray | list | tuple):
        frame = _from_array(table, names)
    else:
        frame = _from_other_library(table)
    _check_distinct(column_names(frame))
    return frame


# The public ways to take a frame apart and to put it together make a Series for each column, which
# takes longer than a query. So the next two functions use pandas' own ways, while it has them.


def column_arrays(frame: pd.DataFrame) -> Iterator[Any]:
    """Yield the NumPy or pandas array that holds each column. They must not be changed."""
    if hasattr(frame, "_iter_column_arrays"):
        yield from frame._iter_column_arrays()
    else:
        yield from (array_of(column) for _, column in frame.items())


def frame_of(arrays: list[Any], names: Any, index: pd.Index) -> pd.DataFrame:
    """Return a frame with these arrays as its columns, in their own types. It may share them."""
    if hasattr(pd.DataFrame, "_from_arrays") and arrays:
        return pd.DataFrame._from_arrays(arrays, names, index, verify_integrity=False)
    columns = dict(enumerate(map(series_of, arrays)))
    return pd.DataFrame(columns, pd.RangeIndex(len(index))).set_axis(index).set_axis(names, axis=1)


_last_names: list[tuple[Any, list[str]]] = [(None, [])]


def column_names(frame: pd.DataFrame) -> list[str]:
    """Return the names as text. One query asks several times, so the last answer is kept."""
    columns, names = _last_names[0]
    if columns is not frame.columns:
        names = list(map(str, frame.columns.tolist()))
        _last_names[0] = frame.columns, names
    return names.copy()


@lru_cache(maxsize=64, typed=True)
def _index_of(*names: Any) -> pd.Index:
    return pd.Index(list(names))


def index_of(names: Iterable[Any]) -> pd.Index:
    """Return an index of column names. Making one is slow, and services repeat theirs."""
    return _index_of(*names).view()


def series_of(cells: Any) -> pd.Series:
    return pd.Series(cells, dtype=object if cells.dtype == object else None, copy=False)


def array_of(column: pd.Series) -> Any:
    cells = column.array
    return column.to_numpy() if type(cells) is pd.arrays.NumpyExtensionArray else cells


def columns_of_dicts(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    """Return an array of objects for each name that some row has."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.fromiter((row.get(name) for row in rows), object, len(rows)) for name in names}


def _check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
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
    """Return a frame of a 2-D or structured array. Masked cells of a 2-D array become missing."""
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
    return pd.DataFrame(np.asarray(array), columns=index_of(names), dtype=dtype, copy=False)


def _from_other_library(table: Any) -> pd.DataFrame:
    """Return a pandas frame of a table that Narwhals knows, keeping integers and categories."""
    import narwhals as nw

    if hasattr(table, "column_names"):  # Arrow's tables and batches, whose names may repeat
        _check_distinct(table.column_names)
        table = nw.from_arrow(table, backend="pyarrow")
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "A table must be a pandas or Polars frame, an Arrow table, a list of dicts or a 2-D "
            f"array, not {type(table).__name__} {brief(table, 40)}."
        )

    # By column, since `to_pandas` rounds integers beside a null, and for Polars needs pyarrow.
    def cells(column: Any) -> Any:
        nullable = _NULLABLE.get(str(column.dtype))
        if nullable and column.null_count():
            return pd.array(column.to_list(), nullable)
        if not is_polars and column.dtype == nw.Categorical:
            return without_dictionary(pd.Series(pd.arrays.ArrowExtensionArray(column.to_arrow())))
        if not is_polars:
            return column.to_frame().to_pandas()[column.name]
        if column.dtype == nw.Enum:
            return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
        if column.dtype in (nw.Datetime, nw.Duration):  # Python's own times have no nanoseconds
            zone = getattr(column.dtype, "time_zone", None)
            times = pd.Series(column.to_native().to_numpy())
            return times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
        if column.dtype == nw.Time:
            return _column(list(map(_time_of_day, column.cast(nw.Int64).to_list())))
        return (
            column.to_numpy() if nullable or column.dtype.is_float() else _column(column.to_list())
        )

    is_polars = frame.implementation.is_polars()
    return pd.DataFrame({column.name: cells(column) for column in frame.iter_columns()})


def _time_of_day(nanoseconds: int | None) -> datetime.time | str | None:
    """Return nanoseconds since midnight as a time, or as its text where a time would round them."""
    if nanoseconds is None:
        return None
    instant = pd.Timestamp(nanoseconds)
    return str(instant).partition(" ")[2] if instant.nanosecond else instant.time()


def without_dictionary(column: pd.Series) -> pd.Series:
    """A column of Arrow's dictionary type as a categorical one, and any other as it is."""
    if not hasattr(getattr(column.dtype, "pyarrow_dtype", None), "index_type"):
        return column
    # The labels are converted on their own. Converted with their places, they would lose a time
    # zone, and intervals would become dicts.
    encoded = column.array.__arrow_array__().combine_chunks()
    ranks, labels = pd.factorize(encoded.dictionary.to_pandas())
    places = encoded.indices.cast("int64").fill_null(-1).to_numpy()
    cells = pd.Categorical.from_codes(np.append(ranks, -1)[places], labels, encoded.type.ordered)
    return pd.Series(cells, column.index, name=column.name)


def with_dictionary(column: pd.Series, dtype: Any) -> pd.Series:
    """A categorical column in this dictionary type of Arrow's; as it is, if that cannot hold it."""
    import pyarrow as pa

    kind, codes = dtype.pyarrow_dtype, column.array.codes
    try:
        places = pa.array(codes, kind.index_type, mask=codes < 0)
        labels = pa.array(column.dtype.categories, kind.value_type)
    except pa.ArrowException:
        return column
    cells = pa.DictionaryArray.from_arrays(places, labels, ordered=kind.ordered)
    return pd.Series(pd.arrays.ArrowExtensionArray(cells))


def factorize(column: pd.Series) -> tuple[Integers, list[Label]]:
    """A column's distinct labels, and each cell's place among them, or -1 if it is missing.

    A categorical column gives all its categories, used or not.
    """
    column = without_dictionary(column)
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
    # Cells that differ may have one label, or none: a day and its midnight, or NaN beside null.
    found: dict[Label, int] = {}
    ranks = []
    for cell in cells:
        label = _cell_label(column.name, cell)
        ranks.append(-1 if label is None else found.setdefault(label, len(found)))
    if len(found) < len(ranks):
        places = np.array([*ranks, -1])[places]  # the place -1 takes the last entry
    return places, list(found)


def _cell_label(name: object, cell: object) -> Label | None:
    if (label := as_label(cell)) is not None or is_missing(cell):
        return label
    raise DataError(
        f"Column {name!r} holds {brief(cell)}, which is not a str, int, float or bool. Convert "
        "the column, for example with astype(str)."
    )
