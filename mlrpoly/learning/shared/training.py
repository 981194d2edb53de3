"""Reading the table and the weights that `learn` is given.

`read_rows` checks them and returns a frame with a weight for each row. `Training.of` settles the
kind of the weights, infers the variables and codes the cells. `Training.sample` then merges equal
rows for the learners.
"""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Codes, Floats
from mlrpoly.errors import DataError, listing
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.shared.weights import (
    check_weight_kind,
    effective_weights,
    evident_kind,
    row_weights,
)
from mlrpoly.tables.encoding import encode
from mlrpoly.tables.files import read_table
from mlrpoly.tables.frames import as_frame, as_pandas
from mlrpoly.tables.schema import infer_scope

_UNDECLARED_ADVICE = " Add it to states=, or make the cell missing."


class Training(NamedTuple):
    """The rows of positive weight, in the table's order, both as given and as codes.

    If `sampling` is true, the weights are a survey's, scaled to sum to the effective sample size.
    """

    frame: pd.DataFrame
    scope: Scope
    codes: Codes
    weights: Floats
    sampling: bool

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        weights: Floats,
        weight_kind: str | None,
        states: Any = None,
        bins: Any = None,
        *,
        known: Scope | None = None,
        advice: str | None = None,
    ) -> Training:
        """Check and code the frame and the weights that `read_rows` returned.

        The variables are those of `known`, if it is given. Otherwise they are inferred from the
        cells, `states` and `bins`. `advice` ends the message about an unknown label, in place of
        the advice to use `states`.
        """
        check_weight_kind(weight_kind)
        if not weights.all():  # A row of weight 0 is as good as absent, and so are its labels.
            frame = frame[weights > 0]
            weights = weights[weights > 0]
        if not len(weights):
            raise DataError("All the weights are 0. Give at least one row a weight above 0.")
        sampling = (weight_kind or evident_kind(frame, weights)) == "sampling"
        if sampling:
            weights = effective_weights(weights)
        if not 1e-100 < weights.max() < 1e100:
            raise DataError(
                f"The largest of the weights is {weights.max()}, which is no count of rows. Give "
                'weight_kind="sampling", for which only their proportions matter.'
            )
        columns = {name: (column, weights) for name, column in frame.items()}
        scope = infer_scope(columns, states, bins) if known is None else known
        codes = encode(frame, scope, unknown_advice=advice or _UNDECLARED_ADVICE)
        return cls(frame, scope, codes, weights, sampling)

    @property
    def weight_kind(self) -> str:
        """The kind for a recipe. Rows that all have the weight 1 are unweighted."""
        if (self.weights == 1).all():
            return "none"
        return "sampling" if self.sampling else "counts"

    def sample(self, weights: Floats | None = None) -> Sample:
        """Return the distinct rows. The bootstrap gives `weights` to replace the rows' own."""
        chosen = self.weights if weights is None else weights
        return Sample.of(self.scope, self.codes, chosen, sampling=self.sampling)


def read_rows(
    table: Any, weights: Any, known: Scope | None = None, *, may_lack: bool = False
) -> tuple[pd.DataFrame, Floats]:
    """Return `learn`'s table as a frame, of the `known` columns if given, and its weights.

    With `may_lack`, a known variable needs no column, and gets an empty one.
    """
    table = read_table(table) if isinstance(table, str | os.PathLike) else table
    frame = as_frame(table) if known is None else _with_columns(table, known, may_lack)
    check_filled(frame)
    return frame, row_weights(weights, frame)


def _with_columns(table: Any, scope: Scope, may_lack: bool) -> pd.DataFrame:
    """Return the table as a frame, after checking that it has exactly the scope's columns."""
    frame = as_frame(
        as_pandas(table, list(scope.positions)) if isinstance(table, np.ndarray) else table
    )
    if foreign := [name for name in frame.columns if name not in scope.positions]:
        raise scope.unknown(foreign[0], " Drop the column, or learn afresh.")
    lacking = [name for name in scope.positions if name not in frame.columns]
    if lacking and may_lack and not frame.empty:
        return with_empty_columns(frame, lacking)
    if lacking:
        raise DataError(
            f"The table lacks {listing(lacking)}, which the model has. Add the columns, even if "
            "empty, or learn afresh."
        )
    return frame


def with_empty_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return frame.reindex(columns=[*frame.columns, *names]).astype(dict.fromkeys(names, object))


def check_filled(frame: pd.DataFrame) -> None:
    if frame.empty:
        raise DataError(
            f"The table has {len(frame):,} rows and {frame.shape[1]:,} columns. Learning needs "
            "at least one of each."
        )


def coded_sample(
    frame: pd.DataFrame, scope: Scope, weights: Floats, *, sampling: bool = False
) -> Sample:
    """Return the rows of a frame as a sample over variables that are already known."""
    codes = encode(frame, scope, unknown_advice=_UNDECLARED_ADVICE)
    return Sample.of(scope, codes, weights, sampling=sampling)
