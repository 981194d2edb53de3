"""Queries on blocks of coded rows, whatever the form, the signs and the back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.arrays import MISSING, Array, Codes, Floats, Integers, blocks
from mlrpoly.backends import numba_threads
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.monomials import MonomialMixture
from mlrpoly.inference.products import ProductMixture
from mlrpoly.inference.scorer import TINY, Mixture, pick, quiet_log
from mlrpoly.inference.signed import Difference
from mlrpoly.threads import map_threads

_BLOCK_WORK = 2**26  # rows times the model's size in one task: some milliseconds
_BLOCK_CELLS = 2**19  # rows times literals in one task, which bounds its memory
_FEW_STATES = 6  # for this many, one pass per state is cheaper than differentiating


def _compile_mixture(terms: AnyTerms, backend: str) -> Mixture:
    if backend == "numpy":
        return (MonomialMixture if terms.form == "expanded" else ProductMixture)(terms)
    from mlrpoly.inference.accelerated import NumbaMonomials, NumbaProducts

    return (NumbaMonomials if terms.form == "expanded" else NumbaProducts)(terms)


class Engine:
    """A compiled distribution. Where a query conditions on the impossible, its result is NaN."""

    def __init__(self, terms: AnyTerms, backend: str, threads: int | None = None) -> None:
        self.terms, self.scope, self.backend, self.threads = terms, terms.scope, backend, threads
        self.scorer: Difference | Mixture = (
            Difference(terms, lambda part: _compile_mixture(part, backend))
            if terms.has_negative()
            else _compile_mixture(terms, backend)
        )
        rows = min(_BLOCK_WORK // terms.size(), _BLOCK_CELLS // max(1, self.scope.offsets[-1]))
        self._block = max(1, rows // 32) * 32

    def _each_block(self, n_rows: int, task: Callable[[slice], None]) -> None:
        # With NumPy the default is one thread, since BLAS has threads of its own.
        threads = self.threads or (numba_threads() if self.backend == "numba" else 1)
        map_threads(task, list(blocks(n_rows, 1, self._block)), threads)

    def log_prob(self, codes: Codes, given: Codes | None = None) -> Floats:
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

    def row(self, evidence: Evidence) -> Codes:
        """The fixed cells, as a table of one row."""
        cells = [MISSING] * len(self.scope)
        for position, code in evidence.fixed.items():
            cells[position] = code
        return np.array([cells], np.int32)

    def log_weight(self, evidence: Evidence) -> float:
        if evidence.weighted:
            return self.scorer.log_weighted(evidence.weights())
        return min(0.0, float(self.scorer.log_sums(self.row(evidence))[0]))

    def log_query(self, query: Evidence, given: Evidence) -> float:
        """One query, of any kind of evidence."""
        if not given.fixed and not given.weighted:
            return self.log_weight(query)
        joint = query & given
        if joint.weighted or given.weighted:
            above, below = self.log_weight(joint), self.log_weight(given)
        else:
            (above,), (below,) = self.scorer.log_pairs(self.row(joint), self.row(given)).tolist()
        if below == -np.inf:
            return np.nan
        # Only likelihoods above 1 can lift a result above 0; anything else there is rounding.
        return above - below if above - below > 1e-9 else min(0.0, above - below)

    def conditionals(self, codes: Codes, positions: Sequence[int] | None = None) -> Floats:
        """(rows, states of these variables): P(state | the row's other cells)."""
        scorer = self.scorer
        wanted = np.arange(len(self.scope)) if positions is None else np.array(positions, np.intp)
        sizes = scorer.sizes[wanted]
        starts = sizes.cumsum() - sizes
        literals = np.arange(sizes.sum()) + np.repeat(scorer.offsets[wanted] - starts, sizes)
        result = np.empty((len(codes), len(literals)))

        def differentiate(rows: slice) -> None:
            if len(literals) <= _FEW_STATES:
                values, doubtful = result[rows], np.ones(result[rows].shape, bool)
                logs = np.empty_like(values)
                unsure = np.arange(len(values))
            else:
                values, log_unit, floor = scorer.neighbours(codes[rows])
                values = values if positions is None else values[:, literals]
                doubtful = values <= floor[:, None]
                unsure = np.flatnonzero(doubtful.any(axis=1))
                doubtful = doubtful[unsure]
                logs = np.log(np.where(doubtful, 1, values[unsure])) + log_unit[unsure, None]
            if len(unsure):
                self._rescore(codes[rows][unsure], literals, doubtful, logs)
                peaks = np.maximum.reduceat(logs, starts, axis=1)
                peaks[peaks == -np.inf] = np.nan
                values[unsure] = np.exp(logs - np.repeat(peaks, sizes, axis=1))
            totals = np.add.reduceat(values, starts, axis=1)
            np.divide(values, np.repeat(totals, sizes, axis=1), out=result[rows])

        if len(literals):
            self._each_block(len(codes), differentiate)
        return result

    def _rescore(self, codes: Codes, literals: Integers, cells: Array, logs: Floats) -> None:
        """Fill the marked cells of `logs` by scoring each changed row on its own."""
        rows, columns = np.nonzero(cells)
        for part in blocks(len(rows), codes.shape[1], _BLOCK_CELLS):
            changed, chosen = codes[rows[part]].astype(np.int32), literals[columns[part]]
            places = np.arange(len(changed)), self.scorer.owners[chosen]
            changed[places] = self.scorer.literal_codes[chosen]
            logs[rows[part], columns[part]] = self.scorer.log_sums(changed)

    def cell_logs(self, codes: Codes, conditionals: Floats) -> Floats:
        """The log of each cell's own entry in `conditionals`; NaN for a missing cell."""
        own = np.take_along_axis(conditionals, self.scorer.offsets[:-1] + np.maximum(codes, 0), 1)
        logs = np.where(codes == MISSING, np.nan, quiet_log(own))
        rows, columns = np.nonzero(logs < np.log(TINY))  # these may have underflowed
        if len(rows):
            others = codes[rows]
            others[np.arange(len(rows)), columns] = MISSING
            logs[rows, columns] = self.log_prob(codes[rows], others)
        return logs

    def likeliest(self, codes: Codes) -> Codes:
        """The rows with each missing cell at its own most probable state. Each must be possible."""
        result, gaps = codes.copy(), codes == MISSING
        positions = np.flatnonzero(gaps.any(axis=0)).tolist()
        values, start = self.conditionals(codes, positions), 0
        for position in positions:
            rows, stop = gaps[:, position], start + self.scope.sizes[position]
            weights, start = values[rows, start:stop], stop
            # Of states that tie but for rounding, the first, so that both back ends agree.
            tied = weights >= weights.max(axis=1, keepdims=True) * (1 - 1e-12)
            result[rows, position] = tied.argmax(axis=1)
        return result

    def probes(self, count: int, rng: np.random.Generator) -> Codes:
        """Complete rows that are uniform, or come from light terms as often as from heavy ones."""
        rows = rng.integers(self.scorer.sizes, size=(count, len(self.scope)))
        parts = [self.scorer] if isinstance(self.scorer, Mixture) else self.scorer.parts.values()
        for number, part in enumerate(parts):
            share = rows[number::3]
            share[:] = part.draw(np.resize(rng.permutation(len(part.terms)), len(share)), rng)
        return rows

    def complete(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """The rows with their missing cells drawn jointly. Each row must be possible."""
        result = codes.copy()
        if isinstance(self.scorer, Mixture):
            for rows in blocks(len(codes), len(self.scope), cells=2**21):
                result[rows] = self.scorer.complete(codes[rows], rng)
            return result
        # Negative terms are no distributions to draw from, so each variable is drawn in turn.
        used = set(self.terms.used())
        for position, size in enumerate(self.scope.sizes):
            gaps = np.flatnonzero(result[:, position] == MISSING)
            if position in used:
                weights = self.conditionals(result[gaps], [position])
                result[gaps, position] = pick(weights, rng.random(len(gaps)))
            else:
                result[gaps, position] = rng.integers(size, size=len(gaps))
        return result
