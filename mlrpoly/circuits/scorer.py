"""The passes over a compiled polynomial, in floats, on rows of codes.

`Scorer` states them. `layered.py` runs them on a circuit of layers, and `mixture.py` on a mixture.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers, blocks, spans
from mlrpoly.base.logarithms import TINY, log_sum_exp, scaled_exp

CANCELLATION = 1e-5
"""A difference below this share of its operands may be off by more than 1e-9 of itself."""

BLOCK_CELLS = 2**19
"""A block has at most this many rows times literals, which bounds its memory."""

BLOCK_WORK = 2**26
"""A block has at most this many rows times multiplications."""

_FEW_STATES = 6  # for this many, one pass per state is cheaper than the backward pass


class LeaveOneOut(NamedTuple):
    """For each row and literal, the probability of the row with that one cell set to that state."""

    values: Floats
    """The probabilities, of shape (rows, literals), in units of `exp(log_unit)`."""
    log_unit: Floats
    """The log of each row's unit, of shape (rows,)."""
    floor: Floats
    """Of shape (rows,). A value up to its row's floor is unreliable, and must be recomputed."""

    @staticmethod
    def sum(parts: Sequence[LeaveOneOut]) -> LeaveOneOut:
        """Return the sum of the parts' values, in the largest of their units."""
        scales, log_unit = scaled_exp(np.column_stack([part.log_unit for part in parts]))
        values, floor = np.zeros_like(parts[0].values), np.zeros(len(log_unit))
        for part, scale in zip(parts, scales.T, strict=True):
            values += scale[:, None] * part.values
            floor += scale * part.floor
        return LeaveOneOut(values, log_unit, np.maximum(floor, TINY))


class StateSums(NamedTuple):
    """The part of `LeaveOneOut` for one variable. Its floor is `TINY`."""

    values: Floats
    """Of shape (states, rows)."""
    log_unit: Floats | float


class Scorer(ABC):
    """Evaluates one polynomial, in floats, on rows of codes.

    `codes` always has the shape (rows, variables), with `MISSING` for an unknown cell. A row's
    *sum* is the sum of the polynomial over all assignments that agree with the row. A *literal* is
    one state of one variable, and the literals are numbered variable by variable.

    A subclass implements the abstract methods, and may override the others for speed. It must:

    - give -inf as the log of a sum that is 0, and never NaN;
    - give a finite log for a sum that is above 0, however small that is;
    - leave `codes` unchanged, and return arrays that the caller may overwrite;
    - allow calls from several threads at once, since the engine scores blocks in parallel.

    The arrays `sizes` and `offsets` give each variable's number of states and first literal.
    `owners` and `literal_codes` give each literal's variable and state.
    """

    order: Literal["C", "F"] = "C"
    """The layout in which `conditionals` fills an array fastest."""

    def __init__(self, offsets: Integers) -> None:
        self.offsets, self.sizes = offsets, np.diff(offsets)
        self.owners = np.arange(len(self.sizes)).repeat(self.sizes)
        self.literal_codes = np.arange(len(self.owners)) - self.offsets[self.owners]
        self.log_sizes = np.log(self.sizes)

    @abstractmethod
    def log_sums(self, codes: Codes) -> Floats:
        """Return the log of each row's sum, with shape (rows,). This is the forward pass."""

    def log_pairs(self, joint: Codes, given: Codes) -> Floats:
        """Return `log_sums` of both tables, with shape (2, rows).

        Each row of `joint` must show every cell that the same row of `given` shows, so that a
        subclass can share the work for those cells.
        """
        return self.log_sums(np.concatenate([joint, given])).reshape(2, -1)

    def log_single(self, codes: Codes) -> tuple[float, float]:
        """Return the log sums of the first row and the last, with little overhead.

        This serves one query. `codes` is one row, or a joint row and then a given row as in
        `log_pairs`. It must be writable, in int32 and in C order.
        """
        logs = self.log_sums(codes).tolist()
        return logs[0], logs[-1]

    @abstractmethod
    def steps(self) -> int:
        """Return about how many multiplications one row takes."""

    def block_rows(self) -> int:
        """Return about how many rows to score in one task, for some milliseconds of work."""
        return min(BLOCK_WORK // self.steps(), BLOCK_CELLS // max(1, len(self.owners)))

    def single_cost(self) -> float:
        """Return roughly how many microseconds `log_single` takes in NumPy."""
        return 100

    @abstractmethod
    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        """Return, for each row and literal, the row's sum with that one cell set to that state.

        This is the backward pass. It may lose small values to underflow or cancellation, provided
        that the result's `floor` marks them.
        """

    @abstractmethod
    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Return a copy of the rows with their missing cells drawn jointly, given the others.

        The caller ensures that every row has a sum above 0.
        """

    @abstractmethod
    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        """Return `count` complete rows on which to test a property of the model.

        They should come from light parts of the model as often as from heavy ones.
        """

    def states(self, position: int) -> slice:
        return slice(self.offsets[position], self.offsets[position + 1])

    def literals_of(self, positions: Sequence[int] | None) -> Integers:
        """Return the literals of these variables in their order, or of all for None."""
        if positions is None:
            return np.arange(len(self.owners))
        wanted = np.array(positions, np.intp)
        return spans(self.offsets[wanted], self.sizes[wanted])

    def variable_starts(self, literals: Integers) -> Integers:
        """Return the index at which each variable begins in a result of `literals_of`."""
        return np.flatnonzero(self.literal_codes[literals] == 0)

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        """Fill `out`, of shape (rows, literals), with P(state | the row's other cells).

        `literals` comes from `literals_of`. A variable gets NaN where the row's other cells are
        impossible. One backward pass gives all values, and those that it may have lost are
        scored again one by one, in logs.
        """
        starts = self.variable_starts(literals)
        if len(literals) <= _FEW_STATES:
            logs = np.empty_like(out)
            self._rescore(codes, literals, np.ones(out.shape, bool), logs)
            out[:] = shares_from_logs(logs, starts)
            return
        values, log_unit, floor = self.leave_one_out(codes)
        if not np.array_equal(literals, np.arange(len(self.owners))):
            values = values[:, literals]
        is_unreliable = values <= floor[:, None]
        redone = np.flatnonzero(is_unreliable.any(axis=1))
        logs = np.log(np.where(is_unreliable[redone], 1, values[redone])) + log_unit[redone, None]
        values[redone] = 1  # these rows are redone below, and must not divide by 0 here
        sizes = self.sizes[self.owners[literals[starts]]]
        totals = np.add.reduceat(values, starts, axis=1)
        np.divide(values, np.repeat(totals, sizes, axis=1), out=out)
        if len(redone):
            logs[is_unreliable[redone]] = -np.inf
            is_lost = is_unreliable[redone] & self.are_possible(codes[redone], literals)
            self._rescore(codes[redone], literals, is_lost, logs)
            out[redone] = shares_from_logs(logs, starts)

    @cached_property
    def has_exact_zeros(self) -> bool:
        """Whether every value is either 0 or too large to underflow."""
        return False

    def are_possible(self, codes: Codes, literals: Integers) -> Array:
        """Return (rows, literals) marks, which are False only where `leave_one_out` is truly 0."""
        return np.ones((len(codes), len(literals)), bool)

    def expect(self, position: int, n_rows: int) -> None:  # noqa: B027
        """Take note that `posterior` is about to be asked for so many rows."""

    def state_sums(self, codes: Codes, position: int) -> StateSums | None:
        """Do as `leave_one_out` for one variable, or return None if that would save nothing."""
        return None

    def posterior(self, codes: Codes, position: int, out: Floats) -> bool:
        """Do as `conditionals` for one variable, and return whether every row is possible."""
        redone: Any = slice(None)
        if (found := self.state_sums(codes, position)) is not None:
            sums, totals = found.values, np.add.reduce(found.values)
            least = totals if self.has_exact_zeros else sums.ravel()
            if least[least.argmin()] > TINY:  # which takes a third of the time of `min` on one row
                np.divide(sums, totals, out.T)
                return True
            np.divide(sums, np.maximum(totals, TINY), out.T)
            redone = np.flatnonzero((totals <= TINY) | self._has_underflowed(codes, position, sums))
        if len(rest := codes[redone]):
            shares = np.empty((len(rest), out.shape[1]), order=self.order)
            self.conditionals(rest, self.literals_of([position]), shares)
            out[redone] = shares
        return not np.isnan(out[:, 0]).any()

    def _has_underflowed(self, codes: Codes, position: int, sums: Floats) -> Array:
        """Tell for each row whether some of its `state_sums` may be too small to be accurate."""
        is_small = (sums <= TINY) & (not self.has_exact_zeros)
        if len(rows := np.flatnonzero(is_small.any(axis=0))):
            is_small[:, rows] &= self.are_possible(codes[rows], self.literals_of([position])).T
        return np.asarray(is_small.any(axis=0))

    def _rescore(self, codes: Codes, literals: Integers, cells: Array, logs: Floats) -> None:
        """Fill the entries of `logs` that `cells` marks, by scoring each changed row anew."""
        rows, columns = np.nonzero(cells)
        for part in blocks(len(rows), codes.shape[1], BLOCK_CELLS):
            changed, chosen = codes[rows[part]].astype(np.int32), literals[columns[part]]
            changed[np.arange(len(changed)), self.owners[chosen]] = self.literal_codes[chosen]
            logs[rows[part], columns[part]] = self.log_sums(changed)


LogWeights: TypeAlias = Mapping[int, Floats]
"""Evidence, as the log weight of each state of some variables. All other weights are 1."""


class TermScorer(Scorer):
    """A scorer of nonnegative terms, which can also tell the part of each term."""

    @abstractmethod
    def term_logs(self, codes: Codes) -> Floats:
        """Return the log of each term's part in each row's sum, with shape (rows, terms)."""

    @abstractmethod
    def weighted_term_logs(self, weights: LogWeights) -> Floats:
        """Return the log of each term's part in `log_weighted`, with shape (terms,)."""

    def log_weighted(self, weights: LogWeights) -> float:
        """Return the log of the polynomial's total, with each assignment weighted by evidence."""
        return float(log_sum_exp(self.weighted_term_logs(weights)[None])[0])

    def profiles(self) -> Floats:
        """Return each term's own marginals, in a (literals, terms) table not to be changed."""
        [log_masses] = self.term_logs(np.full((1, len(self.sizes)), MISSING))
        table = np.empty((len(self.owners), len(log_masses)))
        for rows in blocks(len(self.owners), len(self.sizes), BLOCK_CELLS):
            codes = np.full((rows.stop - rows.start, len(self.sizes)), MISSING)
            codes[np.arange(len(codes)), self.owners[rows]] = self.literal_codes[rows]
            table[rows] = self.term_logs(codes) - np.where(log_masses > -np.inf, log_masses, np.nan)
        return np.exp(table, out=table)


def shares_from_logs(logs: Floats, starts: Integers) -> Floats:
    """Turn (rows, literals) logs of weights into shares that sum to 1 for each variable.

    `starts` holds the first column of each variable, as `Scorer.variable_starts` gives it. The
    result has the shape of `logs`. Where all of a variable's logs are -inf, its shares are NaN.
    """
    sizes = np.diff(starts, append=logs.shape[1])
    peaks = np.maximum.reduceat(logs, starts, axis=1)
    peaks[peaks == -np.inf] = np.nan
    weights = np.exp(logs - peaks.repeat(sizes, axis=1))
    shares: Floats = weights / np.add.reduceat(weights, starts, axis=1).repeat(sizes, axis=1)
    return shares
