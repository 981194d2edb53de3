"""What a nonnegative polynomial gives to be evaluated in floats: its circuits, made on demand.

In each of them, the leaves are the literals of all variables, and every node is 1 where nothing is
observed. So a missing cell has all its leaves at 1, and no value is ever above 1.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, blocks
from mlrpoly.circuits.circuit import Circuit


class Purpose(Enum):
    """What a circuit is laid out for."""

    NUMPY = auto()
    NUMBA = auto()
    SAMPLING = auto()
    """Both back ends draw on this layout, so that a seed gives the same rows."""
    TERMS = auto()
    """There is an output for each term, in place of that for their sum."""


class WeightedCircuit(NamedTuple):
    circuit: Circuit
    log_totals: Floats
    """For each output, the log of the total by which it was divided."""


class Mixture(NamedTuple):
    """A sum of products of one distribution for each variable.

    This is a whole circuit of a single layer. It is a kind of its own because its passes take many
    terms at a time, which is ten times as fast as general nodes.
    """

    offsets: Integers
    log_masses: Floats
    """(terms,)"""
    log_table: Floats
    """(literals, terms): the log probability of each state in each term."""


class Blueprint(ABC):
    """Makes the circuits of one polynomial. Only `circuit` is required; the rest is for speed."""

    offsets: Integers
    """The first leaf of each variable, and then the number of leaves."""

    @abstractmethod
    def circuit(self, purpose: Purpose) -> WeightedCircuit:
        """Return a smooth and decomposable circuit whose output is the polynomial."""

    def rescaled(self, purpose: Purpose) -> list[WeightedCircuit]:
        """Return circuits that add up to the polynomial, and in which nothing underflows unnoticed.

        The outputs of each are its root, the scales by which that must be multiplied, and as many
        flags of underflow. Only the root has a total. The list is empty where there are none such.
        """
        return []

    def log_tables(self) -> LogTables | None:
        """Return the tables of which the polynomial is the plain product, if it is one."""
        return None

    @cached_property
    def parts(self) -> list[Blueprint | Mixture]:
        """Return parts whose passes are together faster than the whole's, or none."""
        return []


class LogTables:
    """A product of tables, on complete rows: each row picks one cell of each, and adds their logs.

    Attributes:
        logs: the cells of all tables, of which table t starts at `firsts[t]`.
        positions: (axes, tables), the variable of each axis. The tables with the most axes come
            first, so those that have an n-th axis are a prefix.
        strides: (axes, tables). A stride of 0 is for no axis.
    """

    def __init__(self, log_coefficient: float, tables: Sequence[tuple[Sequence[int], Array]]):
        tables = sorted(tables, key=lambda table: -len(table[0]))
        self.log_coefficient = log_coefficient
        self.logs = np.concatenate([values.ravel() for _, values in tables])
        self.firsts = np.cumsum([0, *(values.size for _, values in tables[:-1])])
        self.positions, self.strides = np.zeros((2, len(tables[0][0]), len(tables)), np.int32)
        for number, (axes, values) in enumerate(tables):
            for place, axis in enumerate(axes):
                self.positions[place, number] = axis
                self.strides[place, number] = math.prod(values.shape[place + 1 :])

    def log_values(self, codes: Codes) -> Floats:
        """Return the log of the product at each of these complete (rows, variables) codes."""
        found = np.empty(len(codes))
        for rows in blocks(len(codes), len(self.firsts)):
            columns = np.ascontiguousarray(codes[rows].T, np.int32)
            cells = np.zeros((len(self.firsts), columns.shape[1]), np.int32)
            for positions, strides in zip(self.positions, self.strides, strict=True):
                count = np.count_nonzero(strides)
                cells[:count] += columns[positions[:count]] * strides[:count, None]
            found[rows] = self.logs.take(cells + self.firsts[:, None]).sum(axis=0)
        return found + self.log_coefficient
