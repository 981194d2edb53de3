"""What the engine asks of a compiled polynomial."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.coefficients import log_abs
from mlrpoly.algebra.terms import AnyTerms, Likelihood
from mlrpoly.arrays import MISSING, Array, Codes, Floats, Integers, blocks

TINY = 1e-280
"""A sum above this has lost nothing that matters to underflow in its terms."""

CANCELLATION = 1e-5
"""A difference below this share of its operands may be off by more than 1e-9 of itself."""


class Neighbours(NamedTuple):
    """For each row and literal, the probability of the row with that one cell set to that state."""

    values: Floats
    """(rows, literals), in units of `exp(log_unit)`."""
    log_unit: Floats
    """(rows,)"""
    floor: Floats
    """(rows,): a value below this is not to be trusted, and must be computed on its own."""


class Scorer(ABC):
    """Sums of a polynomial over the assignments that agree with each row."""

    def __init__(self, terms: AnyTerms) -> None:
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

    @abstractmethod
    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        """The log of the sum with each assignment weighted by soft evidence."""

    @abstractmethod
    def neighbours(self, codes: Codes) -> Neighbours: ...


class Mixture(Scorer):
    """A polynomial with nothing negative in it: each term is a mass times a distribution."""

    log_masses: Floats

    @abstractmethod
    def term_logs(self, codes: Codes) -> Floats:
        """(rows, terms): the log of each term's part in `log_sums`."""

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

    def complete(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """The missing cells drawn jointly: first a term, by its share, and then from that term."""
        draws = rng.random(len(codes))
        if len(codes) and (codes == codes[0]).all():
            ladder = shares(self.term_logs(codes[:1]))[0][0].cumsum()
            chosen = np.searchsorted(ladder, draws * ladder[-1], side="right")
        else:
            chosen = np.empty(len(codes), np.intp)
            for rows in blocks(len(codes), max(len(self.log_masses), len(self.owners))):
                chosen[rows] = pick(shares(self.term_logs(codes[rows]))[0], draws[rows])
        return np.where(codes == MISSING, self.draw(chosen, rng), codes)


def shares(logs: Floats) -> tuple[Floats, Floats]:
    """`exp(logs)` in units of each row's largest, and the log of that unit. Overwrites `logs`."""
    peaks = logs.max(axis=1, initial=-np.inf)
    logs -= np.where(peaks > -np.inf, peaks, 0)[:, None]
    return np.exp(logs, out=logs), peaks


def log_sum_exp(logs: Floats) -> Floats:
    """Along each row. Overwrites `logs`; several times faster than SciPy's on small blocks."""
    scaled, peaks = shares(logs)
    return peaks + quiet_log(scaled.sum(axis=1))


def quiet_log(values: Array) -> Floats:
    """The logarithm, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        logs: Floats = np.log(values)
    return logs


def pick(weights: Floats, draws: Floats) -> Integers:
    """For each row, the column on which a draw from [0, 1) falls; never one of weight 0."""
    ladder = weights.cumsum(axis=1)
    columns: Integers = (ladder[:, :-1] <= (draws * ladder[:, -1])[:, None]).sum(axis=1)
    return columns


def log_likelihoods(likelihood: Likelihood, size: int) -> Floats:
    logs = np.full(size, -np.inf)
    logs[list(likelihood)] = [log_abs(weight) for weight in likelihood.values()]
    return logs
