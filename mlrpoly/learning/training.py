"""Reading the table and the weights that `learn` is given."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scope import Scope
from mlrpoly.arrays import Floats
from mlrpoly.errors import DataError, brief
from mlrpoly.learning.sample import Sample
from mlrpoly.tables.encoding import encode
from mlrpoly.tables.files import read_table
from mlrpoly.tables.frames import as_frame
from mlrpoly.tables.schema import infer_scope

_UNDECLARED_ADVICE = " Add it to states=, or make the cell missing."


def read_sample(table: Any, states: Any, bins: Any, weights: Any) -> Sample:
    frame = as_frame(read_table(table) if isinstance(table, str | os.PathLike) else table)
    check_filled(frame)
    counts = row_weights(weights, frame)
    if not 1e-100 < counts.max() < 1e100:
        raise DataError(
            f"The largest of the weights is {counts.max()}. Give each row the number of rows that "
            "it stands for, and at least one more than 0."
        )
    if not counts.all():  # a row of weight 0 is as good as absent, and so are its labels
        frame, counts = frame[counts > 0], counts[counts > 0]
    scope = infer_scope({name: (column, counts) for name, column in frame.items()}, states, bins)
    return coded_sample(frame, scope, counts)


def check_filled(frame: pd.DataFrame) -> None:
    if frame.empty:
        raise DataError(
            f"The table has {len(frame):,} rows and {frame.shape[1]:,} columns. Learning needs "
            "at least one of each."
        )


def coded_sample(frame: pd.DataFrame, scope: Scope, weights: Floats) -> Sample:
    return Sample.of(scope, encode(frame, scope, unknown_advice=_UNDECLARED_ADVICE), weights)


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    return len(index) == len(other) and not index.equals(other) and bool(index.isin(other).all())


def row_weights(weights: Any, frame: pd.DataFrame) -> Floats:
    if weights is None:
        return np.ones(len(frame))
    if isinstance(weights, pd.Series) and _is_reordered(weights.index, frame.index):
        raise DataError(
            "weights has the table's index in another order. Give weights.loc[table.index] to "
            "match them by label, or weights.to_numpy() to match them by position."
        )
    try:
        counts = np.asarray(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"weights must be one number for each row, not {brief(weights)}."
        ) from error
    if counts.shape != (len(frame),):
        raise DataError(
            f"weights has the shape {counts.shape}, but the table has {len(frame):,} rows. Give "
            "one number for each row."
        )
    if len(bad := np.flatnonzero(~np.isfinite(counts) | (counts < 0))):
        raise DataError(
            f"The weight of the row at position {bad[0]} is {counts[bad[0]]}. Weights must be "
            "finite and at least 0."
        )
    return counts
