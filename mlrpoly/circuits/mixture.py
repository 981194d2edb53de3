"""The passes over a `Mixture`, with NumPy.

One table holds the log probability of every literal in every term. The forward pass multiplies
one-hot rows by that table. The backward pass takes one factor out of each term again, by division
where that is safe and by subtracting logs where it is not.
"""

from __future__ import annotations

import math
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers, blocks
from mlrpoly.base.logarithms import TINY, log_sum_exp, pick, scaled_exp
from mlrpoly.circuits.blueprint import Mixture
from mlrpoly.circuits.scorer import LeaveOneOut, LogWeights, StateSums, TermScorer

if TYPE_CHECKING:
    from scipy import sparse

_FINITE_LOG_ZERO = -1e200  # stands for log 0 in matrix products, where -inf times 0 would be NaN
_DENSE_SHARE = 1 / 12  # of one-hot cells set, from which BLAS beats a sparse product
_SMALL_PRODUCT = 2**20  # multiplications that take less time than setting up a sparse matrix
_LEAST_LOG_DIVISOR = -200  # the weights above this may be divided by


def one_hot_rows(codes: Codes, offsets: Integers) -> sparse.csr_array:
    """Return a sparse (rows, literals) matrix with a 1 where the row shows the literal.

    `offsets` holds each variable's first literal, and then the number of literals.
    """
    from scipy import sparse  # which takes longer to load than a first answer may

    codes = np.array(codes, np.int32, order="C")
    observed = codes != MISSING
    codes += offsets[:-1].astype(np.int32)
    if observed.all():
        literals, starts = codes.ravel(), np.arange(len(codes) + 1) * codes.shape[1]
    else:
        places = np.flatnonzero(observed)
        literals = codes.take(places)
        starts = places.searchsorted(np.arange(len(codes) + 1) * codes.shape[1])
    starts = starts.astype(np.int32)
    shape = len(codes), offsets[-1]
    return sparse.csr_array((np.ones(len(literals)), literals, starts), shape=shape)


class MixtureScorer(TermScorer):
    """A mixture of distributions with independent variables, scored in logs.

    Each factor is scaled to sum to 1, so a missing cell contributes nothing, and the logs of all
    terms on a block of rows are one matrix product.
    """

    def __init__(self, mixture: Mixture) -> None:
        super().__init__(mixture.offsets)
        self.log_masses, self._first_literals = mixture.log_masses, self.offsets[:-1]
        self.has_zeros = bool(np.isinf(mixture.log_table).any())
        self.log_table = mixture.log_table
        if self.has_zeros:
            self.log_table = np.maximum(self.log_table, _FINITE_LOG_ZERO)

    def steps(self) -> int:
        return 1 + len(self.log_masses) * (1 + len(self.sizes))

    @cached_property
    def table(self) -> Floats:
        return np.exp(self.log_table)

    def _matrix(self, codes: Codes) -> Array | sparse.csr_array:
        """Return the matrix of `one_hot_rows`, dense or sparse, whichever multiplies faster."""
        shown = np.count_nonzero(codes != MISSING)
        small = len(codes) * self.log_table.size < _SMALL_PRODUCT
        if small or len(codes) == 1 or shown > _DENSE_SHARE * len(codes) * len(self.owners):
            return (codes[:, self.owners] == self.literal_codes).astype(float)
        return one_hot_rows(codes, self.offsets)

    def term_logs(self, codes: Codes) -> Floats:
        return self._with_masses(self._matrix(codes) @ self.log_table)

    def _with_masses(self, logs: Floats) -> Floats:
        """Turn sums of the factors' logs, of shape (..., terms), into the terms' logs, in place."""
        logs += self.log_masses
        if self.has_zeros:
            logs[logs < _FINITE_LOG_ZERO / 2] = -np.inf
        return logs

    def log_sums(self, codes: Codes) -> Floats:
        logs = np.empty(len(codes))
        for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners) // 4)):
            logs[rows] = log_sum_exp(self.term_logs(codes[rows]))
        return logs

    def log_pairs(self, joint: Codes, given: Codes) -> Floats:
        return np.stack([self.log_sums(joint), self.log_sums(given)])

    def log_single(self, codes: Codes) -> tuple[float, float]:
        """Add up the table's rows for the shown cells, which is quicker than a matrix product."""
        found = []
        for row in codes:
            literals = (row + self._first_literals)[row != MISSING]
            logs = self._with_masses(np.add.reduce(self.log_table.take(literals, axis=0)))
            peak = float(np.maximum.reduce(logs, initial=-math.inf))
            if peak == -math.inf:
                found.append(peak)
            else:
                found.append(peak + math.log(np.add.reduce(np.exp(logs - peak))))
        return found[0], found[-1]

    def single_cost(self) -> float:
        return 25 + len(self.log_masses) / 50

    def weighted_term_logs(self, weights: LogWeights) -> Floats:
        logs = self.log_masses.copy()
        for position, log_weights in weights.items():
            codes = np.flatnonzero(log_weights > -np.inf)
            logs += log_sum_exp(self.log_table[self.states(position)][codes].T + log_weights[codes])
        logs[logs < _FINITE_LOG_ZERO / 2] = -np.inf
        return logs

    def leave_one_out(self, codes: Codes) -> LeaveOneOut:
        values, log_unit = np.empty((len(codes), len(self.owners))), np.empty(len(codes))
        for rows in blocks(len(codes), len(self.log_masses), cells=2**18):
            find = self._by_division if self._divisors is not None else self._by_logs
            values[rows], log_unit[rows] = find(codes[rows])
        # Dividing by a weight magnifies what underflowed, by at most exp(-_LEAST_LOG_DIVISOR).
        return LeaveOneOut(
            values, log_unit, np.full(len(codes), TINY * np.exp(-_LEAST_LOG_DIVISOR))
        )

    @cached_property
    def _support(self) -> MixtureScorer:
        """The mixture with 1 for every number but 0, in which nothing can underflow."""
        masses, table = (
            np.where(logs > _FINITE_LOG_ZERO, 0, -np.inf)
            for logs in (self.log_masses, self.log_table)
        )
        return type(self)(Mixture(self.offsets, masses, table))

    def are_possible(self, codes: Codes, literals: Integers) -> Array:
        if not self.has_zeros:
            return super().are_possible(codes, literals)
        return np.asarray(self._support.leave_one_out(codes).values[:, literals] > 0)

    def state_sums(self, codes: Codes, position: int) -> StateSums:
        others, table = codes.copy(), self.table[self.states(position)]
        others[:, position] = MISSING
        values, log_unit = np.empty((len(table), len(codes))), np.empty(len(codes))
        for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners) // 4)):
            scaled, log_unit[rows] = scaled_exp(self.term_logs(others[rows]))
            values[:, rows] = table @ scaled.T
        return StateSums(values, log_unit)

    @cached_property
    def _divisors(self) -> Floats | None:
        """The reciprocals of the weights, unless some weight is too small to divide by."""
        return 1 / self.table if self.log_table.min(initial=0) > _LEAST_LOG_DIVISOR else None

    def _by_division(self, codes: Codes) -> tuple[Floats, Floats]:
        """Return `LeaveOneOut.values` and `log_unit`, by dividing out each shown factor."""
        assert self._divisors is not None
        scaled, log_unit = scaled_exp(self.term_logs(codes))  # (rows, terms)
        values = scaled @ self.table.T  # right for every missing cell
        for position, column in enumerate(codes.T):
            if len(shown := np.flatnonzero(column != MISSING)):
                states = self.states(position)
                without = self._divisors[states][column[shown]]
                without *= scaled if len(shown) == len(codes) else scaled[shown]
                values[shown, states] = without @ self.table[states].T
        return values, log_unit

    def _by_logs(self, codes: Codes) -> tuple[Floats, Floats]:
        """Return what `_by_division` does, for tables with zeros or tiny weights.

        A log of 0 could not be subtracted again, so the zeros in each term are counted apart.
        """
        zeros = self.log_table <= _FINITE_LOG_ZERO
        finite, matrix = np.where(zeros, 0, self.log_table), self._matrix(codes)
        logs, misses = matrix @ finite + self.log_masses, matrix @ zeros.astype(float)
        values, units = np.empty((len(codes), len(self.owners))), np.empty(codes.shape)
        for position, column in enumerate(codes.T):
            states, shown = self.states(position), (column != MISSING)[:, None]
            without = logs - finite[states][column] * shown
            without[misses > zeros[states][column] * shown] = -np.inf
            scaled, units[:, position] = scaled_exp(without)
            values[:, states] = scaled @ self.table[states].T
        scales, log_unit = scaled_exp(units)
        return values * scales[:, self.owners], log_unit

    def profiles(self) -> Floats:
        return self.table

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        chosen = np.resize(rng.permutation(len(self.log_masses)), count)
        return draw_states(self.table, self.offsets, chosen, rng)

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Draw a term for each row by its responsibility, and then the gaps from that term."""
        draws = rng.random(len(codes))
        if len(codes) and (codes == codes[0]).all():
            shares = scaled_exp(self.term_logs(codes[:1]))[0]
            chosen = pick(shares, draws, np.zeros(len(codes), np.intp))
        else:
            chosen = self.drawn_terms(codes, draws)
        return np.where(codes == MISSING, draw_states(self.table, self.offsets, chosen, rng), codes)

    def drawn_terms(self, codes: Codes, draws: Floats) -> Integers:
        """Choose a term for each row by its responsibility, given a uniform draw for each."""
        chosen = np.empty(len(codes), np.intp)
        for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners))):
            chosen[rows] = pick(scaled_exp(self.term_logs(codes[rows]))[0], draws[rows])
        return chosen


def draw_states(
    table: Floats, offsets: Integers, chosen: Integers, rng: np.random.Generator
) -> Codes:
    """Draw a complete row from each chosen column of a (literals, terms) table of probabilities.

    The result has the shape (len(chosen), variables).
    """
    codes = np.empty((len(chosen), len(offsets) - 1), np.intp, order="F")
    terms, rows = np.unique(chosen, return_inverse=True)
    for position, (low, high) in enumerate(pairwise(offsets)):
        codes[:, position] = pick(table[low:high, terms].T, rng.random(len(chosen)), rows)
    return codes
