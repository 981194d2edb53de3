"""Reading rows with their weights, and telling counts from a survey's sampling weights.

The kind matters because it decides how much evidence the rows are, and so how much is smoothed. A
count of 2 is two observations. Sampling weights give only proportions, so they are scaled to Kish's
effective sample size.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlrpoly.base.arrays import Floats
from mlrpoly.base.checks import check_choice
from mlrpoly.errors import ArgumentError, DataError, brief, listing, suggestion
from mlrpoly.tables.files import read_table
from mlrpoly.tables.frames import as_frame, as_pandas, factorize

# A weight of this size is large for a count.
_LARGE = 5
# Weights that were scaled to sum to the number of rows, or to 1, have a mean below this.
_SCALED = 2
# Whole weights on fewer rows than this are taken for counts.
_FEW_ROWS = 10
# A table of counts that lists a case twice is believed only if it has fewer rows than this.
_MANY_ROWS = 50


class Rows(NamedTuple):
    """A table that is not empty, with a finite, nonnegative weight for each row."""

    frame: pd.DataFrame
    weights: Floats
    are_weighted: bool
    design: tuple[str, ...]
    """The columns that were named as weights, clusters or strata. They are still in `frame`."""

    @classmethod
    def read(cls, table: Any, weights: Any, names: Sequence[str] | None = None) -> Rows:
        """Read a table or a path. The columns of an array get `names`, by default x1, x2, ..."""
        table = read_table(table) if isinstance(table, str | os.PathLike) else table
        frame = as_frame(as_pandas(table, names) if isinstance(table, np.ndarray) else table)
        check_filled(frame)
        return cls(frame, row_weights(weights, frame), weights is not None, column_names(weights))

    def counted(self, kind: str | None) -> tuple[pd.DataFrame, Floats, bool]:
        """Return the rows of positive weight, their weights, and whether those are a survey's.

        `kind` is the user's `weight_kind`. Sampling weights are scaled to sum to the effective
        sample size.
        """
        check_weight_kind(kind)
        frame, weights = self.frame, self.weights
        if not weights.all():  # A row of weight 0 is as good as absent, and so are its labels.
            frame = frame[weights > 0]
            weights = weights[weights > 0]
        if not len(weights):
            raise DataError("All the weights are 0. Give at least one row a weight above 0.")
        sampling = (kind or evident_kind(frame, weights)) == "sampling"
        if sampling:
            weights = effective_weights(weights)
        if not 1e-100 < weights.max() < 1e100:
            raise DataError(
                f"The largest of the weights is {weights.max()}, which is no count of rows. Give "
                'weight_kind="sampling", for which only their proportions matter.'
            )
        return frame, weights, sampling


def check_filled(frame: pd.DataFrame) -> None:
    if frame.empty:
        raise DataError(
            f"The table has {len(frame):,} rows and {frame.shape[1]:,} columns. This needs "
            "at least one of each."
        )


def column_names(*arguments: Any) -> tuple[str, ...]:
    """Return those of the arguments that name a column, as text. The others are arrays or None."""
    return tuple(str(name) for name in arguments if isinstance(name, str) or type(name) is int)


def design_column(argument: str, given: Any, frame: pd.DataFrame) -> Any:
    """Return the column that an argument names, or the argument itself if it is no name."""
    for name in column_names(given):
        if name not in frame.columns:
            raise DataError(
                f"{argument} must be a column's name or have a value for each row, but the table "
                f"has no column {name!r}. Its columns are {listing(frame.columns)}."
                f"{suggestion(name, frame.columns)}"
            )
        return frame[name]
    if isinstance(given, pd.Series) and _is_reordered(given.index, frame.index):
        raise DataError(
            f"{argument} has the table's index in another order. Give {argument}.loc[table.index] "
            f"to match them by label, or {argument}.to_numpy() to match them by position."
        )
    return given


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    return len(index) == len(other) and not index.equals(other) and bool(index.isin(other).all())


def row_weights(weights: Any, frame: pd.DataFrame) -> Floats:
    """Return one finite, nonnegative weight for each row, by position. None gives each row 1."""
    if weights is None:
        return np.ones(len(frame))
    weights = design_column("weights", weights, frame)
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


def check_weight_kind(kind: object) -> None:
    if kind is not None:
        check_choice("weight_kind", kind, "counts", "sampling")


def effective_weights(weights: Floats) -> Floats:
    """Return the weights scaled to sum to Kish's effective sample size, (Σw)² / Σw²."""
    # Rounding makes the result the same, bit for bit, whatever scale the weights came in.
    mantissas, exponents = np.frexp(weights / weights.max())
    relative = np.ldexp(mantissas.round(9), exponents)
    return np.asarray(relative * (relative.sum() / (relative @ relative)))


def evident_kind(frame: pd.DataFrame, weights: Floats) -> str:
    """Return the kind of some positive weights that came with none, or ask for it.

    Counts are whole. A table of counts lists each case once, and unless it shows most of the
    possible cases, many of its counts are small. Fractions that average about 1 or less say
    nothing of the number of rows, so only their proportions matter, as for sampling weights.
    """
    mean = float(weights.mean())
    if not np.allclose(weights, weights.round(), rtol=1e-12, atol=0):
        if mean < _SCALED:
            return "sampling"
    elif mean < _LARGE or len(weights) < _FEW_ROWS or _lists_counts(frame, weights):
        return "counts"
    raise ArgumentError(
        f"The weights, which average {mean:,.4g}, may be a survey's weights or counts of rows. "
        'Give weight_kind="sampling" if each row is one respondent, or weight_kind="counts" if a '
        "weight of 2 means that the row was seen twice."
    )


def _lists_counts(frame: pd.DataFrame, weights: Floats) -> bool:
    """Whether large whole weights and their rows look like a frequency table."""
    has_small = bool(np.quantile(weights, 0.1) < _LARGE)
    codes = pd.DataFrame({n: factorize(c)[0] for n, (_, c) in enumerate(frame.items())})
    if codes.duplicated().any():
        return has_small and len(frame) < _MANY_ROWS
    return has_small or math.prod(codes.nunique().tolist()) <= 2 * len(frame)
