"""Rows that an evaluator has already read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Codes
from mlrpoly.errors import ArgumentError, brief

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Rows with their labels looked up, from `Evaluator.encode`.

    `len` counts them, and a slice selects some. Any other index raises an `ArgumentError`.

    >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
    >>> ev.encode([{"x": 0}, {"x": 1}, {"y": 1}])[1:]
    <EncodedRows: 2 rows of 2 variables>
    """

    _scope: Scope
    _codes: Codes
    _frame: pd.DataFrame
    """The table itself, so that `impute` can leave its other cells untouched."""

    def __len__(self) -> int:
        return len(self._codes)

    def __getitem__(self, rows: slice) -> EncodedRows:
        if not isinstance(rows, slice):
            raise ArgumentError(f"Encoded rows take a slice, such as [3:4], not {brief(rows)}.")
        return EncodedRows(self._scope, self._codes[rows], self._frame.iloc[rows])

    def __repr__(self) -> str:
        return f"<EncodedRows: {len(self):,} rows of {len(self._scope):,} variables>"
