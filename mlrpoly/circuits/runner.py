"""Running circuits on rows of codes, with NumPy. `accelerated.py` has the twin for Numba.

A `Runner` runs one circuit. `RescaledParts` serves rows that are too improbable for plain floats.
Each part has its own circuit, which divides its values by their largest from time to time, as the
scaled forward-backward algorithm does. The parts are then combined in logs. A row is flagged if
some values spanned so wide a range that the small ones might have underflowed. The caller must
compute such rows in another way.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers
from mlrpoly.base.logarithms import TINY, log_sum_exp, pick, quiet_log, scaled_exp
from mlrpoly.circuits.blueprint import WeightedCircuit
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.circuits.gradient import differentiated
from mlrpoly.circuits.lookups import LookupCosts, with_lookups
from mlrpoly.circuits.program import Program
from mlrpoly.circuits.sampling import Sampler, uniform

LEAST_TOTAL = 1e-200
"""A total below which a row's posteriors and draws may have underflowed in plain floats."""

TABLE_CELLS = 2**22
"""The most numbers in the tables of lookups of one model, which is 32 MB."""

# These constants were tuned with benchmarks/circuits.py.
_COSTS = LookupCosts(node=3, variable=3, layer=10, most_cells=2**16)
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


# The choice of a part takes this salt, which no step of a sampler has.
_PART_SALT = np.uint64(1)


class RescaledParts:
    """Runs the circuits of `Blueprint.rescaled`. Its logs are in units of exp(`log_unit`)."""

    def __init__(
        self, parts: list[WeightedCircuit], offsets: Integers, log_unit: float, runner: type[Runner]
    ) -> None:
        self._forward = [runner(p.circuit, offsets, TABLE_CELLS // len(parts)) for p in parts]
        self._log_shares = [part.log_totals[0] - log_unit for part in parts]

    @cached_property
    def _backward(self) -> list[Runner]:
        return [
            type(own)(differentiated(own.circuit, with_outputs=True), own.offsets)
            for own in self._forward
        ]

    def _read(self, part: int, outputs: Floats) -> tuple[Floats, Array]:
        """Return a part's logs and flags, from its root, its scales and the flags after them."""
        count = (len(self._forward[part].circuit.outputs) + 1) // 2
        logs = quiet_log(outputs[:, :count]).sum(axis=1) + self._log_shares[part]
        return logs, np.asarray((outputs[:, count:] > 0).any(axis=1))

    def _part_logs(self, codes: Codes) -> tuple[Floats, Array]:
        """Return the (rows, parts) logs of each part's part, and which rows are flagged."""
        logs, flagged = np.empty((len(codes), len(self._forward))), np.zeros(len(codes), bool)
        for part, runner in enumerate(self._forward):
            logs[:, part], flags = self._read(part, runner.outputs(codes, slice(None)))
            flagged |= flags
        return logs, flagged

    def draws(self, codes: Codes, keys: Array) -> tuple[Codes, Array]:
        """Complete each row from a part that is drawn by its share.

        Also return the flagged rows.
        """
        logs, flagged = self._part_logs(codes)
        chosen = pick(scaled_exp(logs)[0], uniform(keys, _PART_SALT))
        result = np.empty(codes.shape, np.int32)
        for part in np.unique(chosen).tolist():
            rows = np.flatnonzero(chosen == part)
            drawn = np.empty((len(rows), codes.shape[1]), np.int32, order="F")
            self._forward[part].sampler.draws(codes[rows], keys[rows], drawn)
            result[rows] = drawn
        return result, flagged

    def log_sums(self, codes: Codes) -> tuple[Floats, Array]:
        """Return the log of each row's sum over the total, and which rows are flagged."""
        logs, flagged = self._part_logs(codes)
        totals = log_sum_exp(logs)
        # No scale is above 1, so whatever was lost is negligible beside a sum that is not tiny.
        return totals, flagged & (totals <= np.log(TINY))

    def conditionals(self, codes: Codes, literals: Integers, ends: Integers, out: Floats) -> Array:
        """Fill `out` as `Runner.shares` does, and return which rows are flagged.

        A part's weight for a variable is its probability of the row's other cells. That is the
        row's own probability, over the posterior of the row's state.
        """
        flagged = np.zeros(len(codes), bool)
        offsets = self._forward[0].offsets
        cells = codes[:, offsets.searchsorted(literals[ends[:-1]])] if self._forward[1:] else codes
        total = np.full((len(codes), len(ends) - 1 if self._forward[1:] else 0), -np.inf)
        for part, runner in enumerate(self._backward):
            own = np.empty_like(out) if part else out
            logs, flags = self._read(part, runner.shares(codes, literals, ends, own)[1])
            flagged |= flags | (logs == -np.inf)
            if len(self._forward) == 1:
                break
            own[flagged], logs[flagged] = 1, 0
            shown = np.take_along_axis(own, ends[:-1] + np.maximum(cells, 0), axis=1)
            weights = logs[:, None] - np.log(np.where(cells == MISSING, 1, shown))
            before, total = total, np.logaddexp(total, weights)
            if part:
                out *= np.exp(before - total).repeat(np.diff(ends), axis=1)
                out += own * np.exp(weights - total).repeat(np.diff(ends), axis=1)
        return flagged
