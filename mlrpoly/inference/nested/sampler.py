"""Drawing from one sparse circuit on rows of codes, with NumPy. `accelerated.py` has its twin."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np

from mlrpoly.base.arrays import Array, Codes, Floats, Integers, blocks
from mlrpoly.circuits import sampling
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.program import Program

# The most numbers that the sampler holds at once: rows times variables, or rows times the edges
# that one layer weighs for a row.
_DRAWN_CELLS = 2**22


class Sampler:
    """Draws from a circuit. `offsets` gives the first leaf of each variable.

    In each method, `codes` is the evidence: one row for all samples, or one row for each. `out`
    gets one complete row for each random key. Both back ends make the same row of the same key.
    """

    def __init__(self, circuit: Circuit, offsets: Integers) -> None:
        self.circuit = circuit
        self.offsets = offsets
        owners = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        self.schedule = sampling.schedule(circuit, owners, len(offsets) - 1)

    def draws(self, codes: Codes, keys: Array, out: Codes) -> Floats:
        """Draw in floats.

        Return the circuit's output for each sample, which may have underflowed.
        """
        return self._descend(codes, keys, out, None)

    def draws_in_logs(self, codes: Codes, keys: Array, out: Codes, power: float) -> None:
        """Draw in logs, and make each choice with its weights raised to a power."""
        self._descend(codes, keys, out, power)

    @cached_property
    def _program(self) -> Program:
        return Program(self.circuit, self.offsets, reuse=False)

    def _values(self, codes: Codes, *, in_logs: bool) -> AbstractContextManager[Floats]:
        program = self._program
        if in_logs:
            return nullcontext(program.logs(np.where(program.leaves(codes), 0.0, -np.inf)))
        return program.values(codes)

    def _descend(self, codes: Codes, keys: Array, out: Codes, power: float | None) -> Floats:
        totals = np.empty(len(keys))
        alike = len(codes) < len(keys)
        for part in self._program.blocks(len(codes)):
            with self._values(codes[part], in_logs=power is not None) as values:
                for rows in blocks(len(keys), self._width, _DRAWN_CELLS) if alike else [part]:
                    totals[rows] = values[self.circuit.outputs[0]]
                    leaves = sampling.descend(
                        self.circuit, self.schedule, values, keys[rows], power
                    )
                    out[rows] = leaves.T - self.offsets[:-1]
        return totals

    @cached_property
    def _width(self) -> int:
        """The most numbers that the sampler holds at once for one row."""
        widths = (
            np.diff(layer.ends).max() if len(layer.ends) else layer.log_weights.shape[-1]
            for layer in self.circuit.layers
        )
        leads = np.bincount(self.schedule.layers).max(initial=1)
        return int(max(len(self.offsets), leads * max(widths, default=1)))
