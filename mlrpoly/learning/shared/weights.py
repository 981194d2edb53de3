"""Checking the weights of rows, and telling counts from a survey's sampling weights.

The kind matters because it decides how much evidence the rows are, and so how much is smoothed. A
count of 2 is two observations. Sampling weights give only proportions, so they are scaled to Kish's
effective sample size.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.base.arrays import Floats
from mlrpoly.base.checks import check_choice
from mlrpoly.errors import ArgumentError, DataError, brief
from mlrpoly.tables.frames import factorize

# A weight of this size is large for a count.
_LARGE = 5
# Weights that were scaled to sum to the number of rows, or to 1, have a mean below this.
_SCALED = 2
# Whole weights on fewer rows than this are taken for counts.
_FEW_ROWS = 10
# A table of counts that lists a case twice is believed only if it has fewer rows than this.
_MANY_ROWS = 50


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    return len(index) == len(other) and not index.equals(other) and bool(index.isin(other).all())


def row_weights(weights: Any, frame: pd.DataFrame) -> Floats:
    """Return one finite, nonnegative weight for each row, by position. None gives each row 1."""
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
