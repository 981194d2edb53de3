"""Complete rows of a term with no hidden variable: one cell of each table, and no sum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.coefficients import log_abs
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.arrays import Codes, Floats, Integers, blocks


class Lookup(NamedTuple):
    ends: Integers
    """(tables + 1,): of each table's run in `positions` and `strides`."""
    positions: Integers
    strides: Integers
    firsts: Integers
    """(tables,): where each table starts in `logs`."""
    logs: Floats
    log_coefficient: float

    @classmethod
    def of(cls, terms: Nested) -> Lookup | None:
        if len(terms) != 1:
            return None
        [(value, network)] = terms.terms
        if network.n_hidden or not network.tables:
            return None
        tables = [table.logs() for table in network.tables]
        strides = [np.cumprod([1, *table.values.shape[:0:-1]])[::-1] for table in tables]
        return cls(
            np.cumsum([0, *(len(table.axes) for table in tables)]),
            np.concatenate([table.axes for table in tables]),
            np.concatenate(strides),
            np.cumsum([0, *(table.values.size for table in tables[:-1])]),
            np.concatenate([table.values.ravel() for table in tables]),
            log_abs(value),
        )

    def log_values(self, codes: Codes) -> Floats:
        found = np.empty(len(codes))
        for rows in blocks(len(codes), len(self.positions)):
            steps = codes[rows].take(self.positions, axis=1) * self.strides
            cells = np.add.reduceat(steps, self.ends[:-1], axis=1) + self.firsts
            found[rows] = self.logs.take(cells).sum(axis=1)
        return found + self.log_coefficient
