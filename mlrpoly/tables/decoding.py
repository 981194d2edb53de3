"""Turning codes back into columns, in the types that the training columns had."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable, as_label
from mlrpoly.arrays import Array, Codes, Integers
from mlrpoly.tables.frames import factorize

CATEGORICAL = {"category": False, "ordered category": True}

DTYPES = frozenset(
    {*CATEGORICAL, "bool", "boolean", "object", "str", "string"}
    | {f"{kind}{bits}" for kind in ("int", "uint", "Int", "UInt") for bits in (8, 16, 32, 64)}
    | {f"{kind}{bits}" for kind in ("float", "Float") for bits in (32, 64)}
)
"""The column types that a variable can remember."""


def dtype_name(column: pd.Series) -> str | None:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordered category" if dtype.ordered else "category"
    if isinstance(dtype, pd.ArrowDtype):  # its nullable twin, which needs no pyarrow
        dtype = column.iloc[:0].convert_dtypes(dtype_backend="numpy_nullable").dtype
    return str(dtype) if str(dtype) in DTYPES else None


def holding(labels: list[Any], dtype: Any) -> pd.Series:
    """The labels as a column of this type or, if it would change any, of a type that does not."""
    boxed = pd.Series(labels, dtype=object)
    if dtype is not None:
        try:
            cast = boxed.astype(dtype)
            if factorize(cast)[1] == labels:
                return cast
        except (TypeError, ValueError, OverflowError):
            pass
    return boxed.infer_objects() if len(set(map(type, labels))) == 1 else boxed


def decode_column(variable: Variable, codes: Integers) -> pd.Series:
    labels = list(variable.representatives or variable.states)
    if variable.dtype in CATEGORICAL and variable.edges is None:
        ordered = CATEGORICAL[variable.dtype]
        return pd.Series(pd.Categorical.from_codes(codes, holding(labels, None), ordered=ordered))
    states = holding(labels, variable.dtype if variable.dtype in DTYPES else None)
    return states.take(codes).reset_index(drop=True)


def state_index(variable: Variable) -> pd.Index:
    return pd.Index(holding(list(variable.states), None), name=variable.name)


def case_index(variables: list[Variable]) -> pd.Index:
    """Every joint state, the last variable changing fastest."""
    levels = list(map(state_index, variables))
    if len(levels) < 2:
        return levels[0] if levels else pd.Index(["all"])
    # From the codes, since `from_product` would sort the levels, and states have their own order.
    codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels])


def state_frame(variable: Variable, values: Array, index: pd.Index) -> pd.DataFrame:
    """A frame with a column for each state."""
    return pd.DataFrame(values, index, state_index(variable), copy=False)


def decode(scope: Scope, codes: Codes) -> pd.DataFrame:
    """Complete rows as a frame."""
    columns = {v.name: decode_column(v, codes[:, position]) for position, v in enumerate(scope)}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(codes)))


def fill(frame: pd.DataFrame, scope: Scope, codes: Codes, rows: Array) -> pd.DataFrame:
    """A copy of the frame, with the empty cells of the marked rows taken from `codes`.

    A variable without a column gets one, at the end.
    """
    columns = dict(frame.reset_index(drop=True).items())
    for position, variable in enumerate(scope):
        column = columns.get(variable.name)
        gaps = rows if column is None else rows & column.isna().to_numpy()
        if column is None and gaps.all():
            columns[variable.name] = decode_column(variable, codes[:, position])
        elif column is None or gaps.any():
            if column is None:
                column = pd.Series([None] * len(frame), dtype=object)
            columns[variable.name] = _filled(column, gaps, variable, codes[gaps, position])
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame))).set_axis(frame.index)


def _filled(column: pd.Series, gaps: Array, variable: Variable, codes: Integers) -> pd.Series:
    """In the column's own type, unless that cannot hold the new cells."""
    labels = list(variable.representatives or variable.states)
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = factorize(column)[1]
        if variable.edges is not None and set(categories) & set(variable.states):
            labels = list(variable.states)
        new = [labels[code] for code in np.unique(codes) if labels[code] not in categories]
        places = {label: place for place, label in enumerate([*categories, *new])}
        cells = column.array.codes.astype(np.intp)
        cells[gaps] = np.array([places.get(label, -1) for label in labels])[codes]
        dtype = (column.cat.add_categories(new) if new else column).dtype
        return pd.Series(pd.Categorical.from_codes(cells, dtype=dtype))
    if gaps.all() and column.dtype in (object, float):  # an empty column has no type of its own
        return decode_column(variable, codes)
    states = holding(labels, column.dtype)
    if column.dtype == object:  # a date or a Decimal goes in as the column has it, not as its label
        written = {as_label(cell): cell for cell in column.dropna().unique()}
        states = pd.Series([written.get(label, label) for label in labels], dtype=object)
    if states.dtype != column.dtype:
        column, states = column.astype(object), pd.Series(labels, dtype=object)
    cells = column.array.copy()
    cells[gaps] = states.array.take(codes)
    return pd.Series(cells, dtype=column.dtype)
