"""Growing monomials by likelihood, one indicator at a time.

A term is uniform on each variable that it leaves free. If a share q of the rows that it explains
show one of that variable's k states, moving part of its mass to the term times that indicator gains
at least weight·KL(q ‖ 1/k) in log-likelihood. Each round adds the children that gain most, takes
some EM steps, and drops the terms that the others can stand in for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.learning.models.mixture_rows import MixtureRows
from mlrpoly.learning.shared.sample import Sample

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

ROUNDS = 60
# A round adds this share of the terms.
_GROWTH = 0.4
# Once there is no room for more terms, a round replaces this share of them.
_TURNOVER = 0.08
# Growth ends after this many rounds that only replace terms. As many rounds of pruning follow.
_TURNOVERS = 12
# A round takes this many EM steps after it adds terms.
_STEPS = 3
# Indicators with at least this share all join the same child, which spares a round for each.
_CERTAIN = 0.995
_MOST_JOINED = 20


class Growth:
    """A growing set of monomials, on a sample that has no missing cells.

    `responsibilities` is a sparse (terms, rows) matrix of the share of each row that each term
    explains. It stands in for the design matrix: when masses change, it is rescaled and each row's
    shares are normalised again. The first term is always the constant.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.rows = MixtureRows(sample)
        self.monomials: list[Monomial] = [()]
        self.responsibilities = sparse.csr_array(np.ones((1, len(sample))))
        self.weights: Floats = np.array([sample.total])
        """(terms,): the masses, times the weight of all rows."""
        self._columns = np.ascontiguousarray(sample.codes.T)

    def run(self, most: int, least_gain: float, tick: Callable[[], None]) -> None:
        """Grow to at most `most` terms, each worth `least_gain` nats over all the rows."""
        turnovers = 0
        for _ in range(ROUNDS):
            count = len(self.monomials)
            full = count >= most * (1 - _TURNOVER / 4)
            added = self._add(max(2, int(count * (_TURNOVER if full else _GROWTH))), least_gain)
            self._step(_STEPS)
            self._lift()
            self._prune(most, least_gain / 2)
            self._step(1)
            tick()
            has_stalled = len(self.monomials) < count * (1 + _TURNOVER / 4)
            if full or has_stalled:
                turnovers += 1
            if not added or turnovers > _TURNOVERS:
                break
        for _ in range(_TURNOVERS):
            self._step(_STEPS)
            self._lift()
            self._prune(most, least_gain / 2)
        self._step(_STEPS)

    def _rescale(self, factors: Floats) -> None:
        """Update the responsibilities after the masses are multiplied by the (terms,) factors."""
        responsibilities = self.responsibilities
        responsibilities.data *= np.repeat(factors, np.diff(responsibilities.indptr))
        constant = responsibilities.data[: len(self.sample)]
        np.maximum(constant, 1e-200, out=constant)  # No row may be left without a term.
        responsibilities.data *= (1 / (np.ones(len(factors)) @ responsibilities)).take(
            responsibilities.indices
        )

    def _step(self, count: int) -> None:
        """Take `count` EM steps on the masses."""
        for _ in range(count):
            weights = np.maximum(self.responsibilities @ self.sample.weights, 1e-200)
            self._rescale(weights / self.weights)
            self.weights = weights

    def _candidates(self) -> tuple[Floats, Floats]:
        """Return two (terms, literals) arrays: each literal's share q in a term, and its gain."""
        sample = self.sample
        counts = self.rows.literal_counts(self.responsibilities)
        totals = np.maximum(self.responsibilities @ sample.weights, 1e-300)[:, None]
        shown = np.clip(counts / totals, 0, 1)
        even = 1 / sample.sizes[sample.owners]
        gains = totals * (rel_entr(shown, even) + rel_entr(1 - shown, np.maximum(1 - even, 1e-9)))
        gains[(shown <= even) | (even == 1)] = 0
        for term, monomial in enumerate(self.monomials):
            gains[term, monomial] = 0
        return shown, gains

    def _add(self, count: int, least_gain: float) -> int:
        """Add at most `count` children, and return how many were added.

        Each term offers its best child. Those that gain most are taken, if they gain `least_gain`,
        and each gets a part of its parent's mass.
        """
        shown, gains = self._candidates()
        best = gains.argmax(axis=1)
        best_gains = gains[np.arange(len(best)), best]
        known = set(self.monomials)
        factors = np.ones(len(best))
        children: list[tuple[Array, Floats, float]] = []
        for parent in np.argsort(-best_gains, kind="stable").tolist():
            if len(children) == count or best_gains[parent] < least_gain:
                break
            certain = np.flatnonzero((shown[parent] >= _CERTAIN) & (gains[parent] > 0))
            literals = sorted({int(best[parent]), *certain[:_MOST_JOINED].tolist()})
            child = tuple(sorted((*self.monomials[parent], *literals)))
            if child in known:
                continue
            rows, responsibilities, moved = self._split(parent, literals)
            if moved > 0:
                known.add(child)
                self.monomials.append(child)
                children.append((rows, responsibilities, moved * self.weights[parent]))
                factors[parent] = 1 - moved
        if children:
            indices, entries, weights = zip(*children, strict=True)
            starts = np.cumsum([0, *map(len, indices)])
            parts = np.concatenate(entries), np.concatenate(indices), starts
            new = sparse.csr_array(parts, shape=(len(children), len(self.sample)))
            self.responsibilities = sparse.vstack([self.responsibilities, new], format="csr")
            self.weights = np.append(self.weights * factors, weights)
            self._rescale(np.append(factors, np.ones(len(children))))
        return len(children)

    def _split(self, parent: int, literals: list[int]) -> tuple[Integers, Floats, float]:
        """Return a child's rows, its responsibilities, and its share of the parent's mass."""
        span = slice(*self.responsibilities.indptr[parent : parent + 2])
        rows = self.responsibilities.indices[span]
        responsibilities = self.responsibilities.data[span]
        inside = np.ones(len(rows), bool)
        even = 1.0
        for position, code in map(self.sample.scope.locate, literals):
            inside &= self._columns[position].take(rows) == code
            even /= self.sample.scope.sizes[position]
        weights = responsibilities * self.sample.weights.take(rows)
        moved = min(0.99, float(weights @ inside / weights.sum() - even) / (1 - even))
        return rows[inside], responsibilities[inside] * (moved / even), moved

    def _lift(self) -> None:
        """Replace terms that cover all the states of one variable by their common parent.

        For example, 3·x·y + 5·x·~y becomes 3·x + 2·x·~y. The function stays the same, and the
        lightest of the terms is gone.
        """
        scope = self.sample.scope
        places = {key: term for term, key in enumerate(self.monomials)}
        families: dict[tuple[Monomial, int], list[int]] = defaultdict(list)
        for key, term in places.items():
            for place, literal in enumerate(key):
                families[key[:place] + key[place + 1 :], scope.owners[literal]].append(term)
        moves = {(term, term): 1.0 for term in places.values()}  # (to, from): a part of the mass
        touched: set[int] = set()
        for (parent, position), members in families.items():
            if len(members) < scope.sizes[position] or touched & {*members, places.get(parent)}:
                continue
            lightest = min(members, key=self.weights.__getitem__)
            target = places.setdefault(parent, lightest)
            touched.update([*members, target])
            if target == lightest:
                del places[self.monomials[lightest]]
                self.monomials[lightest] = parent
            for term in members:
                part = self.weights[lightest] / self.weights[term]
                moves[term, term] = 1 - part
                moves[target, term] = part
        if touched:
            matrix = sparse.csr_array(
                (list(moves.values()), tuple(np.array(list(moves), np.int32).T))
            )
            self.responsibilities = matrix @ self.responsibilities
            self.weights = matrix @ self.weights
            self._keep(np.flatnonzero(self.weights))

    def _prune(self, most: int, least_loss: float) -> None:
        """Drop terms that are worth less than `least_loss` nats, and keep at most `most`."""
        responsibilities = self.responsibilities
        weights = self.sample.weights
        # What the rows would lose without the term, less what its mass would gain them elsewhere.
        parts = -np.log1p(-np.minimum(responsibilities.data, 1 - 1e-9)) - responsibilities.data
        losses = (
            sparse.csr_array(
                (parts, responsibilities.indices, responsibilities.indptr), responsibilities.shape
            )
            @ weights
        )
        losses[0] = np.inf
        order = np.argsort(-losses, kind="stable")
        # Two terms that stand in for each other both look spare, so few go at a time.
        worthy = max(np.count_nonzero(losses >= least_loss), int(len(order) * (1 - _TURNOVER)))
        self._keep(np.sort(order[: max(1, min(most, worthy))]))

    def _keep(self, kept: Integers) -> None:
        if len(kept) < len(self.monomials):
            self.monomials = [self.monomials[term] for term in kept]
            self.responsibilities = self.responsibilities[kept]
            self.weights = self.weights[kept]
            self._rescale(np.ones(len(kept)))
