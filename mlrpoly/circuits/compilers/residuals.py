"""Residuals: what is left of a factor once some of its variables are set.

The search never reads a factor's cells. It knows each factor by the number of its residual, and
setting a variable moves it to another residual, as in a finite automaton. The moves are worked out
here, with NumPy, when the search first needs them. Equal residuals have one number, so a thousand
OR gates share a handful, and a component is recognised however it was reached.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlrpoly.base.arrays import Array
from mlrpoly.circuits.compilers import search_steps as steps
from mlrpoly.circuits.compilers.problem import integers

_CELLS_OF_OVERHEAD = 64  # Python's own objects for one residual take as much memory as this


class Residual(NamedTuple):
    """An array with an axis for each variable of a factor, of length 1 where that has no effect.

    For a table it holds nodes: leaves, or the constants 1 and 0. For an open gate, which is one
    whose output is not set yet, it holds the output's code, and has no axis for the output.
    """

    cells: Array
    n_outputs: int = 0
    """The number of states of an open gate's output, and 0 for a table."""


class Automaton:
    """The residuals that are known so far, in the two arrays of a `ResidualTable`.

    `fields` has RESIDUAL_FIELDS numbers for each residual:

    - READS has a bit for each axis that has an effect, and IS_OPEN marks an open gate.
    - FORCED_AXIS is an axis on which only the state FORCED_CODE is possible, or -1.
    - LEAF is the node that a table has become once it reads nothing, or -1.
    - MOVES is a place in `moves`, which has there an entry for each axis: -1, or the place of the
      residuals to which its states lead.
    - URGENCY is large where a table is close to ruling something out.
    """

    def __init__(self, one: int) -> None:
        self._one, self._zero = one, one + 1
        self._residuals: list[Residual] = []
        self._numbers: dict[object, int] = {}
        self.fields, self.moves = integers([]), integers([])
        self.n_cells = 0
        """The cells of all residuals, as a measure of their memory."""

    def number(self, residual: Residual) -> int:
        """Return the number of a residual, which is added if it is new."""
        cells = residual.cells
        if (key := (cells.shape, residual.n_outputs, cells.tobytes())) in self._numbers:
            return self._numbers[key]
        for axis in range(cells.ndim):
            if cells.shape[axis] > 1 and (cells == (first := cells.take([0], axis))).all():
                cells = first
        if cells is residual.cells:
            self._numbers[key] = self._add(residual)
        else:
            self._numbers[key] = self.number(Residual(cells, residual.n_outputs))
        return self._numbers[key]

    def _add(self, residual: Residual) -> int:
        """Append a new residual, in which every axis longer than 1 has an effect."""
        cells, n_outputs = residual
        axes = [axis for axis, length in enumerate(cells.shape) if length > 1]
        fields = [0] * steps.RESIDUAL_FIELDS
        fields[steps.FORCED_AXIS] = fields[steps.LEAF] = -1
        fields[steps.READS], fields[steps.MOVES] = sum(1 << a for a in axes), len(self.moves)
        if n_outputs:
            fields[steps.READS] |= 1 << cells.ndim
            fields[steps.IS_OPEN] = fields[steps.URGENCY] = 1
            if not axes:
                fields[steps.FORCED_AXIS], fields[steps.FORCED_CODE] = cells.ndim, cells.item()
        elif not axes:
            fields[steps.LEAF] = cells.item()
        else:
            possible = cells != self._zero
            fields[steps.URGENCY] = 1 + int(256 * (1 - possible.mean()) ** 2)
            for axis in axes:
                codes = np.flatnonzero(possible.any(axis=tuple(a for a in axes if a != axis)))
                if len(codes) == 1:
                    fields[steps.FORCED_AXIS], fields[steps.FORCED_CODE] = axis, int(codes[0])
                    break
        self.n_cells += cells.size + _CELLS_OF_OVERHEAD
        self.fields.extend(fields)
        self.moves.extend([-1] * (cells.ndim + bool(n_outputs)))
        self._residuals.append(residual)
        return len(self._residuals) - 1

    def add_moves(self, number: int, axis: int, check: Callable[[], None]) -> None:
        """Work out the residual to which each state of an axis leads.

        A wide gate has many large ones, so `check` is called after each, and may raise.
        """
        cells, n_outputs = self._residuals[number]
        row = []
        for code in range(n_outputs if axis == cells.ndim else cells.shape[axis]):
            if axis == cells.ndim:  # a gate whose output is set is a table of ones and zeros
                result = Residual(np.where(cells == code, self._one, self._zero).astype(np.int32))
            else:
                result = Residual(cells.take([code], axis), n_outputs)
            row.append(self.number(result))
            check()
        place = self.fields[number * steps.RESIDUAL_FIELDS + steps.MOVES] + axis
        self.moves[place] = len(self.moves)
        self.moves.extend(row)
