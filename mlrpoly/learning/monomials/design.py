"""The design matrix: the likelihood of each row under each monomial.

The assignments that satisfy a monomial form a subcube. A monomial with a nonnegative coefficient is
a mass times the uniform distribution on that subcube. So a distribution of monomials is a mixture
with fixed components, and learning its coefficients means finding masses that sum to 1. A row's
probability is linear in the masses, which makes the log-likelihood concave.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy import sparse

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.literals import Literals, Monomial
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Floats, Integers, blocks
from mlrpoly.base.numbers.coefficients import divide
from mlrpoly.learning.shared.sample import Sample

# One block has at most this many rows times terms.
_BLOCK_CELLS = 2**24
# Blocks are cached up to this many entries, about 700 MB. The rest are rebuilt on each pass.
_KEPT_ENTRIES = 60_000_000
# A term's log-likelihood is raised to at least this far below the row's best, to avoid a zero.
_LOG_FLOOR = -600.0


class Likelihoods(Protocol):
    """What EM needs of a `Design`.

    These are means over rows, so the rows may be on other machines.
    """

    total: float

    def approximate(self) -> Floats:
        """Return the (terms,) masses of Approx-MLR, which sum to 1."""

    def statistics(self, masses: Floats) -> tuple[float, Floats]:
        """Return the mean log-likelihood at these (terms,) masses, and its gradient in them."""


class Design:
    """The sparse matrix A[row, term] = P_term(row) / unit(row), in blocks of rows.

    A missing cell is summed out. A row's unit is its largest likelihood under any term, so nothing
    overflows. The first monomial must be the constant, which gives every row some probability.
    """

    def __init__(self, sample: Sample, monomials: list[Monomial]) -> None:
        self.sample = sample
        self.monomials = monomials
        self.total = sample.total
        self.shares = sample.weights / sample.total
        self._log_sizes = np.log(sample.sizes)
        self._incidence = _incidence_matrix(Literals.of(monomials), len(sample.owners))
        self.log_gains: Floats = self._incidence @ self._log_sizes[sample.owners]
        """(terms,): the log of how many times smaller than the whole space each subcube is."""
        self._kept: dict[int, tuple[sparse.csc_array, Floats]] = {}
        self._room = _KEPT_ENTRIES

    def _slices(self) -> Iterator[slice]:
        width = max(len(self.monomials), len(self.sample.owners))
        return blocks(len(self.sample), width, _BLOCK_CELLS)

    def blocks(self) -> Iterator[tuple[slice, sparse.csc_array, Floats]]:
        """Yield each block's slice of rows, its (rows, terms) matrix, and the logs of its units."""
        for rows in self._slices():
            block = self._kept.get(rows.start)
            if block is None:
                block = self._build(rows)
                if block[0].nnz <= self._room:
                    self._kept[rows.start] = block
                    self._room = self._room - block[0].nnz
            yield rows, *block

    def _matches(self, rows: slice) -> tuple[Integers, Integers, Floats]:
        """Find the pairs of a row in the block and a term that none of its cells contradicts.

        Return three arrays with an entry for each pair, sorted by term: the row, the term, and the
        log of the share of the row's completions that satisfy the term.
        """
        sample = self.sample
        codes = self.sample.codes[rows]
        cells = codes.T[sample.owners]  # (literals, rows)
        missing = cells == MISSING
        literal_codes = np.arange(len(cells)) - sample.offsets[sample.owners]
        fits = np.packbits(missing | (cells == literal_codes[:, None]), axis=1)
        holds = np.full((len(self.monomials), fits.shape[1]), 255, np.uint8)
        starts = self._incidence.indptr
        degrees = np.diff(self._incidence.indptr)
        for place in range(degrees.max()):
            longer = np.flatnonzero(degrees > place)
            holds[longer] &= fits[self._incidence.indices[starts[longer] + place]]
        pairs = np.flatnonzero(np.unpackbits(holds, axis=1, count=len(codes)).view(bool))
        terms, lines = np.divmod(pairs.astype(np.int32), len(codes))
        if not missing.any():
            return lines, terms, np.zeros(len(pairs))
        unseen = self._incidence @ (missing * self._log_sizes[sample.owners, None])
        return lines, terms, -unseen.take(pairs)

    def _build(self, rows: slice) -> tuple[sparse.csc_array, Floats]:
        """Return the (rows, terms) matrix of a block, and the log of each row's unit."""
        codes = self.sample.codes[rows]
        lines, terms, logs = self._matches(rows)
        logs += self.log_gains[terms]
        peaks = np.zeros(len(codes))
        np.maximum.at(peaks, lines, logs)
        entries = np.exp(np.maximum(logs - peaks[lines], _LOG_FLOOR))
        shape = len(codes), len(self.monomials)
        starts = np.searchsorted(terms, np.arange(shape[1] + 1, dtype=np.int32)).astype(np.int32)
        matrix = sparse.csc_array((entries, lines, starts), shape=shape)
        return matrix, peaks - (codes != MISSING) @ self._log_sizes

    def statistics(self, masses: Floats) -> tuple[float, Floats]:
        """Return the mean log-likelihood, and its gradient D in the masses.

        `masses * D` is one EM step. The mean log-likelihood is within `log(max(D))` of its optimum,
        and that bound is called the gap.
        """
        score = 0.0
        gradient = np.zeros(len(masses))
        for rows, matrix, log_units in self.blocks():
            likelihoods = np.maximum(matrix @ masses, 1e-300)
            score += float(self.shares[rows] @ (np.log(likelihoods) + log_units))
            gradient += matrix.T @ (self.shares[rows] / likelihoods)
        return score, gradient

    def likelihoods(self, masses: Floats) -> Floats:
        """Return the probability of each row, divided by the row's unit."""
        values: Floats = np.concatenate([matrix @ masses for _, matrix, _ in self.blocks()])
        return np.maximum(values, 1e-300)

    def row_scores(self, masses: Floats) -> Floats:
        """Return the log-likelihood of each row."""
        parts = [
            np.log(np.maximum(block @ masses, 1e-300)) + unit for _, block, unit in self.blocks()
        ]
        return np.concatenate(parts)

    def score(self, masses: Floats) -> float:
        return float(self.shares @ self.row_scores(masses))

    def approximate(self) -> Floats:
        """Return the masses of Approx-MLR (equation 6): one EM step from equal coefficients.

        A complete row shares its weight equally among the terms that it satisfies. A row with gaps
        shares it by the number of its completions that satisfy each.
        """
        masses = np.zeros(len(self.monomials))
        for rows in self._slices():
            lines, terms, logs = self._matches(rows)
            parts = np.exp(logs)  # The constant term has 1 in every row.
            scales = self.shares[rows] / np.bincount(lines, parts)
            masses += np.bincount(terms, parts * scales[lines], len(masses))
        return masses

    def columns(self, terms: Integers) -> sparse.csc_array:
        parts = [matrix[:, terms] for _, matrix, _ in self.blocks()]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csc")


def as_terms(scope: Scope, monomials: list[Monomial], masses: Floats) -> Monomials:
    """Return the polynomial in which each coefficient is a mass divided by its subcube's size."""
    volume = scope.volume()
    owner = scope.owners.__getitem__
    pairs = zip(monomials, (masses / masses.sum()).tolist(), strict=True)
    return Monomials.of(
        scope,
        {key: divide(mass, volume // scope.volume(map(owner, key))) for key, mass in pairs if mass},
    )


def _incidence_matrix(monomials: Literals, n_literals: int) -> sparse.csr_array:
    """Return a sparse (terms, literals) matrix with a 1 where the term holds the literal."""
    literals, starts = monomials.literals, np.append(0, monomials.degrees.cumsum())
    shape = len(monomials), n_literals
    return sparse.csr_array((np.ones(len(literals)), literals, starts), shape=shape)
