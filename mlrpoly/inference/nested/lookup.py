"""Scoring complete rows without the circuit.

If a term has no hidden variable, a complete row picks one cell of each table, and its
log-probability is the sum of those cells' logs.
"""

from __future__ import annotations

import math

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.numbers.coefficients import log_abs
from mlrpoly.base.arrays import Codes, Floats, blocks


class Lookup:
    """The logs of all tables in one flat array, and the strides by which to find a row's cells."""

    def __init__(self, terms: Nested) -> None:
        [(value, network)] = terms.terms
        tables = sorted((table.logs() for table in network.tables), key=lambda t: -len(t.axes))
        self.log_coefficient = log_abs(value)
        self.logs = np.concatenate([table.values.ravel() for table in tables])
        self.firsts = np.cumsum([0, *(table.values.size for table in tables[:-1])])
        self.positions, self.strides = np.zeros((2, len(tables[0].axes), len(tables)), np.int32)
        """Both have the shape (axes, tables).

        The tables with the most axes come first, so those that have an n-th axis are a prefix. A
        stride of 0 is for no axis.
        """
        for number, (axes, values) in enumerate(tables):
            for place, axis in enumerate(axes):
                self.positions[place, number] = axis
                self.strides[place, number] = math.prod(values.shape[place + 1 :])

    @classmethod
    def of(cls, terms: Nested) -> Lookup | None:
        """Return a lookup if there is one term, with tables and with nothing hidden."""
        networks = [network for _, network in terms.terms]
        suits = len(networks) == 1 and networks[0].tables and not networks[0].n_hidden
        return cls(terms) if suits else None

    def log_values(self, codes: Codes) -> Floats:
        """Return the log of the term at each of these complete (rows, variables) codes."""
        found = np.empty(len(codes))
        for rows in blocks(len(codes), len(self.firsts)):
            columns = np.ascontiguousarray(codes[rows].T, np.int32)
            cells = np.zeros((len(self.firsts), columns.shape[1]), np.int32)
            for positions, strides in zip(self.positions, self.strides, strict=True):
                count = np.count_nonzero(strides)
                cells[:count] += columns[positions[:count]] * strides[:count, None]
            found[rows] = self.logs.take(cells + self.firsts[:, None]).sum(axis=0)
        return found + self.log_coefficient
