"""The likelihood of each row under each monomial.

A monomial with a nonnegative coefficient is a mass on the uniform distribution over a subcube. The
masses of a distribution lie on the simplex, and a row's probability is linear in them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy import sparse

from mlrpoly.algebra.flat.expanded import Monomial, Monomials
from mlrpoly.algebra.numbers.coefficients import divide
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Floats, Integers, blocks
from mlrpoly.inference.expanded.scorer import incidence_matrix
from mlrpoly.learning.sample import Sample

_BLOCK_CELLS = 2**24  # rows times terms in one block
_KEPT_ENTRIES = 60_000_000  # about 700 MB; blocks beyond this are rebuilt on each pass
_LOG_FLOOR = -600.0  # a term this far below a row's best still counts for something


class Likelihoods(Protocol):
    """What EM needs of a `Design`. These are means over rows, so the rows may be anywhere."""

    total: float

    def approximate(self) -> Floats: ...

    def statistics(self, masses: Floats) -> tuple[float, Floats]: ...


class Design:
    """The sparse matrix A[row, term] = P_term(row) / unit(row), in blocks of rows.

    A missing cell is summed out. The unit is the row's largest entry, so nothing overflows.
    """

    def __init__(self, sample: Sample, monomials: list[Monomial]) -> None:
        self.sample, self.monomials, self.total = sample, monomials, sample.total
        self.shares = sample.weights / sample.total
        self._log_sizes = np.log(sample.sizes)
        self._incidence = incidence_matrix(monomials, len(sample.owners))
        self.log_gains: Floats = self._incidence @ self._log_sizes[sample.owners]
        """(terms,): the log of how many times smaller than the whole space each subcube is."""
        self._kept: dict[int, tuple[sparse.csc_array, Floats]] = {}
        self._room = _KEPT_ENTRIES

    def _slices(self) -> Iterator[slice]:
        width = max(len(self.monomials), len(self.sample.owners))
        return blocks(len(self.sample), width, _BLOCK_CELLS)

    def blocks(self) -> Iterator[tuple[slice, sparse.csc_array, Floats]]:
        """The rows, the entries and the log units of each block."""
        for rows in self._slices():
            block = self._kept.get(rows.start)
            if block is None:
                block = self._build(rows)
                if block[0].nnz <= self._room:
                    self._kept[rows.start], self._room = block, self._room - block[0].nnz
            yield rows, *block

    def _matches(self, rows: slice) -> tuple[Integers, Integers, Floats]:
        """Each row and term that agree, and the log of the share of completions that satisfy it."""
        sample, codes = self.sample, self.sample.codes[rows]
        cells = codes.T[sample.owners]  # (literals, rows)
        missing = cells == MISSING
        literal_codes = np.arange(len(cells)) - sample.offsets[sample.owners]
        fits = np.packbits(missing | (cells == literal_codes[:, None]), axis=1)
        holds = np.full((len(self.monomials), fits.shape[1]), 255, np.uint8)
        starts, degrees = self._incidence.indptr, np.diff(self._incidence.indptr)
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
        """The mean log-likelihood, and its gradient D in the masses.

        `masses * D` is one EM step, and the likelihood is within `log(max(D))` of its optimum.
        """
        score, gradient = 0.0, np.zeros(len(masses))
        for rows, matrix, log_units in self.blocks():
            likelihoods = np.maximum(matrix @ masses, 1e-300)
            score += float(self.shares[rows] @ (np.log(likelihoods) + log_units))
            gradient += matrix.T @ (self.shares[rows] / likelihoods)
        return score, gradient

    def likelihoods(self, masses: Floats) -> Floats:
        """The probability of each row, in its own unit."""
        values: Floats = np.concatenate([matrix @ masses for _, matrix, _ in self.blocks()])
        return np.maximum(values, 1e-300)

    def row_scores(self, masses: Floats) -> Floats:
        """The log-likelihood of each row."""
        parts = [
            np.log(np.maximum(block @ masses, 1e-300)) + unit for _, block, unit in self.blocks()
        ]
        return np.concatenate(parts)

    def score(self, masses: Floats) -> float:
        return float(self.shares @ self.row_scores(masses))

    def approximate(self) -> Floats:
        """Approx-MLR (equation 6): one EM step from equal coefficients, in one pass.

        A complete row shares its weight equally among the terms that it satisfies. A row with gaps
        shares it by the number of its completions that satisfy each.
        """
        masses = np.zeros(len(self.monomials))
        for rows in self._slices():
            lines, terms, logs = self._matches(rows)
            parts = np.exp(logs)  # the constant term has 1 in every row
            scales = self.shares[rows] / np.bincount(lines, parts)
            masses += np.bincount(terms, parts * scales[lines], len(masses))
        return masses

    def columns(self, terms: Integers) -> sparse.csc_array:
        parts = [matrix[:, terms] for _, matrix, _ in self.blocks()]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csc")


def as_terms(scope: Scope, monomials: list[Monomial], masses: Floats) -> Monomials:
    """The polynomial with these masses: each over the number of assignments in its subcube."""
    volume, owner = scope.volume(), scope.owners.__getitem__
    pairs = zip(monomials, (masses / masses.sum()).tolist(), strict=True)
    return Monomials(
        scope,
        {key: divide(mass, volume // scope.volume(map(owner, key))) for key, mass in pairs if mass},
    )
