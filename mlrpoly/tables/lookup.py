"""Looking up the code of one cell, and those of rows that are dicts. This needs no pandas."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlrpoly.algebra.scopes.labels import as_label, is_missing, is_number
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import (
    Variable,
    find_code,
    is_float32,
    nearest_code,
    usual_range,
)
from mlrpoly.base.arrays import MISSING, Codes, Integers

UNUSUAL = -2
"""The code of a cell that calls for an error or a warning."""


class Lookup(dict[Any, int]):
    """The codes of one variable's cells. An `UNUSUAL` cell raises a `KeyError`.

    With `skips_unknown`, a label that is no state is missing, or counts as the nearest number.
    """

    def __init__(self, variable: Variable, *, skips_unknown: bool) -> None:
        super().__init__({None: MISSING} | variable._codes)
        self.variable, self.skips_unknown = variable, skips_unknown
        self.low, self.high = usual_range(variable)
        self.edges = None if is_float32(variable) else variable.edges
        """The edges among which a number is placed as it is, if there are such."""
        self.last_categories: tuple[Any, Integers | None] = None, None
        """The type of the last categorical column, and the codes of its categories."""

    def __missing__(self, cell: Any) -> int:
        if (code := self.code(cell)) == UNUSUAL:
            raise KeyError(cell)
        return code

    def code(self, cell: Any) -> int:
        """Return the code of any cell, which may be `MISSING` or `UNUSUAL`."""
        if type(cell) is float and math.isnan(cell):
            return MISSING
        if self.edges is not None and type(cell) in (int, float):
            return bisect_left(self.edges, cell) if self.low <= cell <= self.high else UNUSUAL
        label: Any = as_label(cell)
        if label is None:
            return MISSING if is_missing(cell) else UNUSUAL
        if is_number(label) and not self.low <= label <= self.high:
            return UNUSUAL
        if (code := find_code(self.variable, label)) is None and self.skips_unknown:
            code = nearest_code(self.variable, label)
            return MISSING if code is None else code
        return UNUSUAL if code is None else code


class Lookups:
    """The `Lookup` of each variable. `by_name` holds it after the variable's position.

    With `skips_extra`, a dict may have names that are no variables.
    """

    def __init__(self, scope: Scope, *, skips_unknown: bool, skips_extra: bool = False) -> None:
        self.scope, self._skips_extra = scope, skips_extra
        self.by_name: dict[str, tuple[int, Lookup]] = {}
        for position, variable in enumerate(scope):
            if (key := ("lookup", skips_unknown)) not in variable._derived:
                variable._derived[key] = Lookup(variable, skips_unknown=skips_unknown)
            self.by_name[variable.name] = position, variable._derived[key]
        self._blank = np.full((1, len(scope)), MISSING, np.int32)

    def of_dicts(self, rows: Sequence[Any]) -> Codes | None:
        """Return the (rows, variables) codes of dicts from names to cells, as services send them.

        For other rows, and for any that call for an error or a warning, the result is None. The
        caller then reads them in the general way.
        """
        by_name, start = self.by_name, 0
        codes = self._blank.copy() if len(rows) == 1 else self._blank.repeat(len(rows), 0)
        if not codes.size:
            return None
        cells = codes.data.cast("B").cast("i")  # twice as quick to write to as the array
        try:
            for row in rows:
                if type(row) is not dict:
                    return None
                for name, cell in self._without_extra(row) if self._skips_extra else row.items():
                    position, lookup = by_name[name]
                    cells[start + position] = lookup[cell]
                start += len(by_name)
        except (KeyError, TypeError):
            return None
        return codes

    def _without_extra(self, row: dict[Any, Any]) -> Any:
        """Return the row's items without foreign names, unless that would leave none."""
        items = [
            item for item in row.items() if item[0] in self.by_name or type(item[0]) is not str
        ]
        return items or row.items()
