"""Rows that an evaluator has already read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Codes
from mlrpoly.errors import ArgumentError, brief

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Rows with their labels looked up, from `Evaluator.encode`.

    `len` counts them, and a slice selects some. Any other index raises an `ArgumentError`.
    A pickle holds only the codes of the model's variables: no other column, no index, and no exact
    number of a binned column.

    >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
    >>> ev.encode([{"x": 0}, {"x": 1}, {"y": 1}])[1:]
    <EncodedRows: 2 rows of 2 variables>
    """

    _scope: Scope
    _codes: Codes
    _frame: pd.DataFrame | list[dict[str, Any]] | None
    """The table itself, so that `impute` can leave its other cells untouched. A pickle has none."""

    def _table(self) -> pd.DataFrame | list[dict[str, Any]]:
        """Return the table, or else what the codes stand for, with a median for each bin."""
        if self._frame is not None:
            return self._frame
        from mlrpoly.tables.decoding import decode

        gaps = self._codes == MISSING
        table = decode(self._scope, np.where(gaps, 0, self._codes))
        return table.astype(dict.fromkeys(table.columns[gaps.any(axis=0)], object)).mask(gaps, None)

    def __len__(self) -> int:
        return len(self._codes)

    def __getitem__(self, rows: slice) -> EncodedRows:
        if not isinstance(rows, slice):
            raise ArgumentError(f"Encoded rows take a slice, such as [3:4], not {brief(rows)}.")
        table: Any = getattr(self._frame, "iloc", self._frame)
        frame = None if table is None else table[rows]
        return EncodedRows(self._scope, self._codes[rows], frame)

    def __repr__(self) -> str:
        return f"<EncodedRows: {len(self):,} rows of {len(self._scope):,} variables>"
