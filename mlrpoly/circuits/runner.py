"""Running one circuit on rows of codes, with NumPy. `accelerated.py` has the twin for Numba."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from mlrpoly.base.arrays import Codes, Floats, Integers
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.lookups import LookupCosts, with_lookups
from mlrpoly.circuits.program import Program
from mlrpoly.circuits.sampling import Sampler

LEAST_TOTAL = 1e-200
"""A total below which a row's posteriors and draws may have underflowed in plain floats."""

TABLE_CELLS = 2**22
"""The most numbers in the tables of lookups of one model, which is 32 MB."""

# These constants were tuned with benchmarks/circuits.py.
_COSTS = LookupCosts(node=3, variable=3, layer=10)
# Fewer rows than this do not repay the tables of lookups.
_MANY_ROWS = 64


class Runner:
    """A circuit, with the programs that run it. Each is made when it is first needed.

    `offsets` gives the first leaf of each variable. The tables of lookups may have
    `table_cells` in all. A backward pass needs every value, and gains nothing from them.
    """

    def __init__(self, circuit: Circuit, offsets: Integers, table_cells: int = 0) -> None:
        self.circuit = circuit
        self.offsets = offsets
        self.table_cells = table_cells

    @cached_property
    def program(self) -> Program:
        """The program that has leaves, so that it can also run in logs and on weighted evidence."""
        return Program(self.circuit, self.offsets, reuse=True)

    @cached_property
    def sampler(self) -> Sampler:
        """Only a circuit that was laid out for sampling has one."""
        return Sampler(self.circuit, self.offsets)

    @cached_property
    def _batch_program(self) -> Program:
        circuit = with_lookups(self.circuit, self.offsets, _COSTS, self.table_cells)
        return Program(circuit, self.offsets, reuse=True)

    def _program_for(self, codes: Codes) -> Program:
        return self._batch_program if len(codes) >= _MANY_ROWS and codes.size else self.program

    def pair(self, codes: Codes) -> tuple[float, float]:
        """Return the first output for the first row and for the last, of one or two."""
        with self.program.values(codes) as values:
            found = values[self.program.outputs[0]].tolist()
        return found[0], found[-1]

    def outputs(self, codes: Codes, wanted: slice) -> Floats:
        """Return the (rows, outputs) values of a slice of the outputs."""
        program = self._program_for(codes)
        slots = program.outputs[wanted]
        found = np.empty((len(codes), len(slots)), order="F")
        for rows in program.blocks(len(codes)):
            with program.values(codes[rows]) as values:
                found[rows] = values[slots].T
        return found

    def log_outputs(self, codes: Codes, wanted: slice) -> Floats:
        """Return the logs of `outputs`, computed in logs throughout."""
        program = self.program
        slots = program.outputs[wanted]
        found = np.empty((len(codes), len(slots)), order="F")
        for rows in program.log_blocks(len(codes)):
            found[rows] = program.logs(np.where(program.leaves(codes[rows]), 0.0, -np.inf))[slots].T
        return found

    def shares(
        self, codes: Codes, literals: Integers, ends: Integers, out: Floats
    ) -> tuple[Floats, Floats]:
        """Fill `out` with the outputs of a gradient, scaled so that each variable's sum to 1.

        `ends` has the place in `literals` at which each variable starts, and then their count.
        Return the least total by which each row was divided, and the (rows, outputs) values of the
        outputs that follow the leaves'. A row whose total is below `LEAST_TOTAL` has no answer.
        """
        program = self._program_for(codes)
        others = program.outputs[self.circuit.one :]
        least, found = np.empty(len(codes)), np.empty((len(codes), len(others)), order="F")
        sizes, add_up = np.diff(ends), _group_adder(ends, len(codes))
        for rows in program.blocks(len(codes)):
            with program.values(codes[rows]) as values:
                found[rows] = values[others].T
                derivatives = values[program.outputs[literals]]
            totals = add_up(derivatives)
            least[rows] = totals.min(axis=0, initial=1)
            totals[totals == 0] = 1
            np.divide(derivatives, totals.repeat(sizes, axis=0), out=out[rows].T)
        return least, found


def _group_adder(ends: Integers, n_rows: int) -> Callable[[Floats], Floats]:
    """Return a function that adds up the groups of an array's first axis, between these ends."""
    if n_rows < _MANY_ROWS:
        return partial(np.add.reduceat, indices=ends[:-1])
    from scipy import sparse  # On long rows, `reduceat` is far slower than a sparse product.

    return sparse.csr_array((np.ones(ends[-1]), np.arange(ends[-1]), ends)).dot  # type: ignore[no-any-return]
