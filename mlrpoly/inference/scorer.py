"""What the engine asks of a compiled polynomial."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import log_abs
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers, blocks
from mlrpoly.base.logarithms import log_sum_exp, pick, scaled_exp

CANCELLATION = 1e-5
"""A difference below this share of its operands may be off by more than 1e-9 of itself."""

BLOCK_CELLS = 2**19
"""Rows times literals in one block, which bounds its memory."""

_FEW_STATES = 6  # for this many, one pass per state is cheaper than the backward pass


class LeaveOneOut(NamedTuple):
    """For each row and literal, the probability of the row with that one cell set to that state."""

    values: Floats
    """(rows, literals), in units of `exp(log_unit)`."""
    log_unit: Floats
    """(rows,)"""
    floor: Floats
    """(rows,): a value below this is not to be trusted, and must be computed on its own."""


class Scorer(ABC):
    """A form's compiled side: a forward pass, a backward pass and sampling, on rows of codes.

    A row's sum is that of the polynomial over the assignments that agree with it.
    """

    order: Literal["C", "F"] = "C"
    """The layout in which `conditionals` fills an array fastest."""

    def __init__(self, terms: Form) -> None:
        self.terms = terms
        self.sizes = np.array(terms.scope.sizes, np.intp)
        self.offsets = np.array(terms.scope.offsets, np.intp)
        self.owners = np.array(terms.scope.owners, np.intp)
        self.literal_codes = np.arange(len(self.owners)) - self.offsets[self.owners]
        self.log_sizes = np.log(self.sizes)

    @abstractmethod
    def log_sums(self, codes: Codes) -> Floats:
        """The log of the sum for each row."""

    def log_pairs(self, joint: Codes, given: Codes) -> Floats:
        """(2, rows): `log_sums` of both, where `joint` has every cell that `given` has."""
        return self.log_sums(np.concatenate([joint, given])).reshape(2, -1)

    def log_single(self, codes: Codes) -> tuple[float, float]:
        """The logs of the first row and the last, for one query: a row, or a pair as above.

        The codes are writable, in int32 and in C order.
        """
        logs = self.log_sums(codes).tolist()
        return logs[0], logs[-1]

    def steps(self) -> int:
        """About how many multiplications one row takes."""
        return self.terms.size()

    def single_cost(self) -> float:
        """Roughly the microseconds of `log_single` in NumPy."""
        return 100

    @abstractmethod
    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        """The log of the sum with each assignment weighted by soft evidence."""

    @abstractmethod
    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        """The backward pass."""

    @abstractmethod
    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """The rows with their missing cells drawn jointly. Each row must be possible."""

    @abstractmethod
    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        """(terms,): each term's share of `log_weighted`'s sum; below 0 where the term is."""

    @abstractmethod
    def term_logs(self, codes: Codes) -> Floats:
        """(rows, terms): the log of each term's part in `log_sums`."""

    @abstractmethod
    def profiles(self) -> Floats:
        """(literals, terms): the marginals of each term on its own."""

    @abstractmethod
    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        """Complete rows that come from light parts of the model as often as from heavy ones."""

    def literals_of(self, positions: Sequence[int] | None) -> Integers:
        """The literals of these variables, in their order; by default of all."""
        if positions is None:
            return np.arange(len(self.owners))
        wanted = np.array(positions, np.intp)
        sizes = self.sizes[wanted]
        firsts = np.repeat(self.offsets[wanted] - (sizes.cumsum() - sizes), sizes)
        literals: Integers = np.arange(sizes.sum()) + firsts
        return literals

    def variable_starts(self, literals: Integers) -> Integers:
        """Where each variable begins, in the result of `literals_of`."""
        return np.flatnonzero(self.literal_codes[literals] == 0)

    def conditionals(self, codes: Codes, literals: Integers, out: Floats) -> None:
        """Fill `out` (rows, literals) with P(state | the row's other cells), for `literals_of`."""
        starts = self.variable_starts(literals)
        sizes = self.sizes[self.owners[literals[starts]]]
        if len(literals) <= _FEW_STATES:
            values, doubtful = out, np.ones(out.shape, bool)
            logs, unsure = np.empty_like(values), np.arange(len(values))
        else:
            values, log_unit, floor = self.leave_one_out(codes)
            if not np.array_equal(literals, np.arange(len(self.owners))):
                values = values[:, literals]
            doubtful = values <= floor[:, None]
            unsure = np.flatnonzero(doubtful.any(axis=1))
            doubtful = doubtful[unsure]
            logs = np.log(np.where(doubtful, 1, values[unsure])) + log_unit[unsure, None]
        if len(unsure):
            self._rescore(codes[unsure], literals, doubtful, logs)
            peaks = np.maximum.reduceat(logs, starts, axis=1)
            peaks[peaks == -np.inf] = np.nan
            values[unsure] = np.exp(logs - np.repeat(peaks, sizes, axis=1))
        totals = np.add.reduceat(values, starts, axis=1)
        np.divide(values, np.repeat(totals, sizes, axis=1), out=out)

    def _rescore(self, codes: Codes, literals: Integers, cells: Array, logs: Floats) -> None:
        """Fill the marked cells of `logs` by scoring each changed row on its own."""
        rows, columns = np.nonzero(cells)
        for part in blocks(len(rows), codes.shape[1], BLOCK_CELLS):
            changed, chosen = codes[rows[part]].astype(np.int32), literals[columns[part]]
            changed[np.arange(len(changed)), self.owners[chosen]] = self.literal_codes[chosen]
            logs[rows[part], columns[part]] = self.log_sums(changed)


class Mixture(Scorer):
    """A polynomial with nothing negative in it: each term is a mass times a distribution."""

    log_masses: Floats

    @abstractmethod
    def weighted_term_logs(self, weights: Mapping[int, Likelihood]) -> Floats:
        """(terms,): the log of each term's part in `log_weighted`."""

    @abstractmethod
    def draw(self, chosen: Integers, rng: np.random.Generator) -> Codes:
        """One complete row from each of the chosen terms."""

    def log_sums(self, codes: Codes) -> Floats:
        logs = np.empty(len(codes))
        for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners) // 4)):
            logs[rows] = log_sum_exp(self.term_logs(codes[rows]))
        return logs

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        return float(log_sum_exp(self.weighted_term_logs(weights)[None])[0])

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        logs = self.weighted_term_logs(weights)
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs)))

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        return self.draw(np.resize(rng.permutation(len(self.log_masses)), count), rng)

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """First a term, by its responsibility, and then the cells from that term."""
        draws = rng.random(len(codes))
        if len(codes) and (codes == codes[0]).all():
            cumulative = scaled_exp(self.term_logs(codes[:1]))[0][0].cumsum()
            chosen = np.searchsorted(cumulative, draws * cumulative[-1], side="right")
        else:
            chosen = np.empty(len(codes), np.intp)
            for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners))):
                chosen[rows] = pick(scaled_exp(self.term_logs(codes[rows]))[0], draws[rows])
        return np.where(codes == MISSING, self.draw(chosen, rng), codes)


def log_likelihoods(likelihood: Likelihood, size: int) -> Floats:
    logs = np.full(size, -np.inf)
    logs[list(likelihood)] = [log_abs(weight) for weight in likelihood.values()]
    return logs
