"""Complete rows of a term with no hidden variable: one cell of each table, and no sum."""

from __future__ import annotations

import math

import numpy as np

from mlrpoly.algebra.coefficients import log_abs
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.arrays import Codes, Floats, blocks


class Lookup:
    def __init__(self, terms: Nested) -> None:
        [(value, network)] = terms.terms
        tables = sorted((table.logs() for table in network.tables), key=lambda t: -len(t.axes))
        self._log_coefficient = log_abs(value)
        self._logs = np.concatenate([table.values.ravel() for table in tables])
        self._firsts = np.cumsum([0, *(table.values.size for table in tables[:-1])])[:, None]
        self._axes = []
        """For the nth axis of the tables that have one, which come first: variables and strides."""
        for n in range(len(tables[0].axes)):
            held = [table for table in tables if len(table.axes) > n]
            strides = [[math.prod(table.values.shape[n + 1 :])] for table in held]
            self._axes.append((np.array([t.axes[n] for t in held]), np.array(strides, np.int32)))

    @classmethod
    def of(cls, terms: Nested) -> Lookup | None:
        networks = [network for _, network in terms.terms]
        suits = len(networks) == 1 and networks[0].tables and not networks[0].n_hidden
        return cls(terms) if suits else None

    def log_values(self, codes: Codes) -> Floats:
        found = np.empty(len(codes))
        for rows in blocks(len(codes), len(self._firsts)):
            columns = np.ascontiguousarray(codes[rows].T, np.int32)
            cells = np.zeros((len(self._firsts), columns.shape[1]), np.int32)
            for positions, strides in self._axes:
                cells[: len(positions)] += columns[positions] * strides
            found[rows] = self._logs.take(cells + self._firsts).sum(axis=0)
        return found + self._log_coefficient
