"""The weights of rows: counts, or a survey's sampling weights."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scope import Scope
from mlrpoly.arrays import Codes, Floats
from mlrpoly.checks import check_choice
from mlrpoly.errors import DataError, brief, warn
from mlrpoly.learning.sample import distinct_rows

_ENOUGH_ROWS, _LARGE = 50, 5  # to judge by; and a weight that is large for a count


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


def check_weight_kind(kind: object) -> None:
    if kind is not None:
        check_choice("weight_kind", kind, "counts", "sampling")


def effective_weights(weights: Floats) -> Floats:
    """Scaled to sum to Kish's effective sample size, (Σw)² / Σw²."""
    mantissas, exponents = np.frexp(weights / weights.max())
    relative = np.ldexp(mantissas.round(9), exponents)  # so that no trace of their scale is left
    return np.asarray(relative * (relative.sum() / (relative @ relative)))


def warn_of_expansion(scope: Scope, codes: Codes, weights: Floats) -> None:
    """Counts are whole; and where most cases are unseen, or one comes twice, some are small."""
    if len(weights) < _ENOUGH_ROWS or weights.mean() < _LARGE:
        return
    if not (weights % 1).any() and np.quantile(weights, 0.02) < _LARGE:
        return
    distinct = len(distinct_rows(codes, scope.sizes)[0])
    if distinct < len(codes) or 2 * distinct < scope.volume():
        warn(
            f"The weights look like a survey's expansion weights, but are read as counts: "
            f"{len(weights):,} rows stand for {weights.sum():,.0f}, which invites overfitting. "
            'Give weight_kind="sampling", or "counts" if they are counts.'
        )
