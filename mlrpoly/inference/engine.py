"""Queries on blocks of coded rows, whatever the form, the signs and the back end.

An `Engine` runs the circuits of its terms, cuts tables into blocks that fit in memory, spreads the
blocks over threads, and turns the scorer's sums into conditional probabilities.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np

from mlrpoly.algebra.compiling import blueprints
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.semirings import Likelihood
from mlrpoly.base.arrays import MISSING, Codes, Floats, blocks
from mlrpoly.base.backends import numba_threads
from mlrpoly.base.logarithms import TINY, quiet_log
from mlrpoly.base.numbers.coefficients import log_abs
from mlrpoly.base.threads import map_threads
from mlrpoly.circuits.blueprint import Blueprint, Mixture
from mlrpoly.circuits.layered import LayeredScorer
from mlrpoly.circuits.scorer import LogWeights, TermScorer
from mlrpoly.errors import ArgumentError
from mlrpoly.inference.evidence import Evidence, impossible
from mlrpoly.inference.signed import Difference

Task: TypeAlias = Literal["single", "sums", "conditionals", "draws"]

# The kernel that does each task, on a circuit of layers and on a mixture.
_KERNELS = {
    "single": ("kernels.pair", "mixture_kernels.product_pair"),
    "sums": ("kernels.outputs", "mixture_kernels.product_sums"),
    "conditionals": ("kernels.shares", "mixture_kernels.product_leave_one_out"),
    "draws": ("kernels.draws", "mixture_kernels.product_sums"),
}

Parts: TypeAlias = list[tuple[int, Blueprint | Mixture]]


def kernels_for(parts: Parts, task: Task) -> set[str]:
    """Return the names of the chief kernels that Numba would need for a task on these circuits."""
    pieces: list[Blueprint | Mixture] = []
    for _, part in parts:
        pieces += [part] if isinstance(part, Mixture) else part.parts or [part]
    tasks: list[Task] = ["sums" if task == "single" and len(parts) > 1 else task]
    if task == "draws" and len(pieces) > 1:  # A draw begins with the share of each piece.
        tasks.append("sums")
    kinds = {isinstance(piece, Mixture) for piece in pieces}
    return {f"mlrpoly.circuits.{_KERNELS[own][kind]}" for own in tasks for kind in kinds}


class Engine:
    """A compiled distribution. A row that conditions on the impossible gets NaN."""

    def __init__(
        self, terms: Form, backend: str, threads: int | None = None, parts: Parts | None = None
    ) -> None:
        """`parts` are the `blueprints` of the terms, if the caller has them already."""
        self.terms, self.scope, self.backend, self.threads = terms, terms.scope, backend, threads
        scorer_of = LayeredScorer.of
        if backend == "numba":
            from mlrpoly.circuits.accelerated import NumbaLayered

            scorer_of = NumbaLayered.of
        scorers = [(sign, scorer_of(part)) for sign, part in parts or blueprints(terms)]
        self.scorer: TermScorer | Difference
        self.scorer = Difference(terms.exact(), scorers) if terms.has_negative() else scorers[0][1]
        self.size = terms.size()
        self._blank = np.full((2, len(self.scope)), MISSING, np.int32)
        # A power of 2, and at least the 32 rows that the kernels take at a time.
        self._block = 1 << max(32, self.scorer.block_rows()).bit_length() - 1

    @property
    def classes(self) -> TermScorer:
        """The scorer, for questions that take the terms as classes. Minus signs are refused."""
        if isinstance(self.scorer, Difference):
            raise ArgumentError(
                "The terms have minus signs, so they are no classes. Rewrite the distribution with "
                "nonnegative_expansion, and normalize the result."
            )
        return self.scorer

    def log_weighted(self, weights: Mapping[int, Likelihood]) -> float:
        """Return the log of the total, with nonnegative weights by code on some variables."""
        if isinstance(self.scorer, Difference):
            return self.scorer.log_weighted(weights)
        return self.scorer.log_weighted(self._in_logs(weights))

    def responsibilities(self, weights: Mapping[int, Likelihood]) -> Floats:
        """Return each term's share of that total, which must be above 0, with shape (terms,)."""
        if isinstance(self.scorer, Difference):
            return self.scorer.responsibilities(weights)
        logs = self.scorer.weighted_term_logs(self._in_logs(weights))
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs)))

    def _in_logs(self, weights: Mapping[int, Likelihood]) -> LogWeights:
        found = {position: np.full(self.scope.sizes[position], -np.inf) for position in weights}
        for position, row in weights.items():
            found[position][list(row)] = list(map(log_abs, row.values()))
        return found

    def _each_block(self, n_rows: int, task: Callable[[slice], None]) -> None:
        if 0 < n_rows <= self._block:
            task(slice(0, n_rows))
            return
        # With NumPy the default is one thread, since BLAS has threads of its own.
        threads = self.threads or (numba_threads() if self.backend == "numba" else 1)
        map_threads(task, list(blocks(n_rows, 1, self._block)), threads)

    def log_prob(self, codes: Codes, given: Codes | None = None) -> Floats:
        """Return log P(row | given row) for each row, with shape (rows,).

        Both tables have the shape (rows, variables). A row that contradicts its given row gets
        -inf, and one whose given row is impossible gets NaN.
        """
        if len(codes) == 1 and given is None:
            return np.array([min(0.0, self.scorer.log_single(codes.astype(np.int32, "C"))[0])])
        logs = np.empty(len(codes))

        def score(rows: slice) -> None:
            if given is None:
                logs[rows] = self.scorer.log_sums(codes[rows])
                return
            query, known = codes[rows], given[rows]
            joint = np.maximum(query, known)  # MISSING is below every code
            clashes = (query != known) & (np.minimum(query, known) != MISSING)
            if clashing := clashes.any():
                joint[clashes] = known[clashes]
            above, below = self.scorer.log_pairs(joint, known)
            if clashing:
                above[clashes.any(axis=1)] = -np.inf
            logs[rows] = above - np.where(below > -np.inf, below, np.nan)

        self._each_block(len(codes), score)
        return np.minimum(logs, 0, out=logs)

    def rows(self, *evidence: Evidence) -> Codes:
        """Return a row of codes for each of one or two pieces of evidence, with its fixed cells."""
        codes = self._blank[: len(evidence)].copy()
        for row, known in zip(codes, evidence, strict=True):
            for position, code in known.fixed.items():
                row[position] = code
        return codes

    def log_weight(self, evidence: Evidence) -> float:
        """Return the log of Σ_x P(x)·evidence(x)."""
        if evidence.weighted:
            return self.log_weighted(evidence.weights())
        return min(0.0, self.scorer.log_single(self.rows(evidence))[0])

    def check_possible(self, given: Evidence) -> None:
        if self.log_weight(given) == -np.inf:
            raise impossible(self.scope, given)

    def log_query(self, query: Evidence, given: Evidence) -> float:
        """Return log P(query | given) for any kind of evidence, or raise if it is undefined."""
        if not given.fixed and not given.weighted:
            return self.log_weight(query)
        joint = query & given
        if joint.weighted or given.weighted:
            above, below = self.log_weight(joint), self.log_weight(given)
        else:
            above, below = self.scorer.log_single(self.rows(joint, given))
        if below == -np.inf:
            raise impossible(self.scope, given)
        # Only likelihoods above 1 can lift a result above 0; anything else there is rounding.
        return above - below if above - below > 1e-9 else min(0.0, above - below)

    def conditionals(
        self, codes: Codes, positions: Sequence[int] | None = None, out: Floats | None = None
    ) -> Floats:
        """Return P(state | the row's other cells), with shape (rows, states of `positions`).

        The columns go variable by variable, and None stands for all variables. The result is
        written into `out` if that is given.
        """
        literals = self.scorer.literals_of(positions)
        shape = len(codes), len(literals)
        result = np.empty(shape, order=self.scorer.order) if out is None else out

        def fill(rows: slice) -> None:
            self.scorer.conditionals(codes[rows], literals, result[rows])

        if len(literals):
            self._each_block(len(codes), fill)
        return result

    def posterior(self, codes: Codes, position: int, out: Floats) -> bool:
        """Do as `Scorer.posterior`, for any number of rows."""
        self.scorer.expect(position, len(codes))
        if 0 < len(codes) <= self._block:
            return self.scorer.posterior(codes, position, out)
        are_possible: list[bool] = []

        def fill(rows: slice) -> None:
            are_possible.append(self.scorer.posterior(codes[rows], position, out[rows]))

        self._each_block(len(codes), fill)
        return all(are_possible)

    def cell_logs(self, codes: Codes, conditionals: Floats) -> Floats:
        """Return log P(cell | the row's other cells), with shape (rows, variables).

        `conditionals` is that method's result for all variables. A missing cell gets NaN.
        """
        own = np.take_along_axis(conditionals, self.scorer.offsets[:-1] + np.maximum(codes, 0), 1)
        logs = np.where(codes == MISSING, np.nan, quiet_log(own))
        rows, columns = np.nonzero(logs < np.log(TINY))  # these may have underflowed
        if len(rows):
            others = codes[rows]
            others[np.arange(len(rows)), columns] = MISSING
            logs[rows, columns] = self.log_prob(codes[rows], others)
        return logs

    def conditional_sample(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Return the rows with their missing cells drawn jointly. Every row must be possible."""
        result = np.empty_like(codes)
        for rows in blocks(len(codes), len(self.scope), cells=2**21):
            result[rows] = self.scorer.conditional_sample(codes[rows], rng)
        return result
