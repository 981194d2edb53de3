"""Reading the table and the weights that `learn` is given."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlrpoly.algebra.scope import Scope
from mlrpoly.arrays import Codes, Floats
from mlrpoly.errors import DataError, listing
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.weights import (
    check_weight_kind,
    effective_weights,
    row_weights,
    warn_of_expansion,
)
from mlrpoly.tables.encoding import encode
from mlrpoly.tables.files import read_table
from mlrpoly.tables.frames import as_frame, as_pandas
from mlrpoly.tables.schema import infer_scope

_UNDECLARED_ADVICE = " Add it to states=, or make the cell missing."


class Training(NamedTuple):
    """The rows of positive weight, in the table's order."""

    frame: pd.DataFrame
    scope: Scope
    codes: Codes
    weights: Floats
    sampling: bool

    def sample(self, weights: Floats | None = None) -> Sample:
        chosen = self.weights if weights is None else weights
        return Sample.of(self.scope, self.codes, chosen, sampling=self.sampling)


def read_training(
    table: Any,
    states: Any,
    bins: Any,
    weights: Any,
    weight_kind: str | None = None,
    known: Scope | None = None,
) -> Training:
    """The arguments are `learn`'s. With `known`, those are the variables, and none is inferred."""
    check_weight_kind(weight_kind)
    table = read_table(table) if isinstance(table, str | os.PathLike) else table
    frame = as_frame(table) if known is None else _with_columns(table, known)
    check_filled(frame)
    counts = row_weights(weights, frame)
    if weight_kind == "sampling" and counts.any():
        counts = effective_weights(counts)
    if not 1e-100 < counts.max() < 1e100:
        raise DataError(
            f"The largest of the weights is {counts.max()}. Give each row the number of rows that "
            "it stands for, and at least one more than 0."
        )
    if not counts.all():  # a row of weight 0 is as good as absent, and so are its labels
        frame, counts = frame[counts > 0], counts[counts > 0]
    columns = {name: (column, counts) for name, column in frame.items()}
    scope = infer_scope(columns, states, bins) if known is None else known
    codes = encode(frame, scope, unknown_advice=_UNDECLARED_ADVICE)
    if weight_kind is None:
        warn_of_expansion(scope, codes, counts)
    return Training(frame, scope, codes, counts, weight_kind == "sampling")


def read_sample(table: Any, states: Any, bins: Any, weights: Any) -> Sample:
    return read_training(table, states, bins, weights, "counts").sample()


def _with_columns(table: Any, scope: Scope) -> pd.DataFrame:
    frame = as_frame(
        as_pandas(table, list(scope.positions)) if isinstance(table, np.ndarray) else table
    )
    if foreign := [name for name in frame.columns if name not in scope.positions]:
        raise scope.unknown(foreign[0], " Drop the column, or learn afresh.")
    if lacking := [name for name in scope.positions if name not in frame.columns]:
        raise DataError(
            f"The table lacks {listing(lacking)}, which the model has. Add the columns, even if "
            "empty, or learn afresh."
        )
    return frame


def check_filled(frame: pd.DataFrame) -> None:
    if frame.empty:
        raise DataError(
            f"The table has {len(frame):,} rows and {frame.shape[1]:,} columns. Learning needs "
            "at least one of each."
        )


def coded_sample(
    frame: pd.DataFrame, scope: Scope, weights: Floats, *, sampling: bool = False
) -> Sample:
    codes = encode(frame, scope, unknown_advice=_UNDECLARED_ADVICE)
    return Sample.of(scope, codes, weights, sampling=sampling)
