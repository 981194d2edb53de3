"""Bayesian Dirichlet scores of a child and its parents, and of all parents that differ by one.

A score is the log probability of the child's cells, when each row of its table is drawn from a
symmetric Dirichlet distribution. So a parent that only splits the rows more finely loses. The score
is fractional (O'Hagan): a small share of each count goes into the prior. On many rows a parameter
then costs about two nats, and not ever more, which predicts better where no graph is quite true.
"""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from mlrpoly.base.arrays import Floats, Integers, starts_of
from mlrpoly.base.numbers.vectors import run_starts
from mlrpoly.learning.shared.sample import Sample

_PRIOR_SHARE = 0.02
_LISTED_COUNTS = 2**17  # Up to this many whole rows, the logs of all counts are listed once.
MOST_PARENT_STATES = 256  # A column with more is a parent only where that is required.


class FamilyScores:
    """Counts and caches the scores on a sample that has no missing cell."""

    def __init__(self, sample: Sample) -> None:
        self._sizes, self._columns = sample.sizes, np.ascontiguousarray(sample.codes.T)
        self._weights = sample.weights / sample.unit
        self.rounding = 1e-6 + 1e-11 * float(self._weights.sum())
        """A difference of scores up to this may be due to rounding alone."""
        self._tried = np.flatnonzero(self._sizes <= MOST_PARENT_STATES)
        self._starts = starts_of(self._sizes[self._tried])
        # Only the cells that differ from their column's mode are counted. The rest follows.
        counts = np.split(sample.counts, sample.offsets[1:-1])
        modes = np.array([counts[column].argmax() for column in self._tried], np.intp)
        codes = sample.codes[:, self._tried]
        rows, columns = np.nonzero(codes != modes)
        self._modes = self._starts + modes
        self._literals = self._starts[columns] + codes[rows, columns]
        self._cells_per_row = np.bincount(rows, minlength=len(codes))
        self._cell_weights = self._weights[rows]
        total = self._weights.sum()
        has_few_counts = total <= _LISTED_COUNTS and not (self._weights % 1).any()
        self._listed = cache(partial(_log_rising, np.arange(total + 1))) if has_few_counts else None
        self._known: dict[tuple[int, frozenset[int]], Floats] = {}

    def of(self, child: int, parents: frozenset[int]) -> Floats:
        """Return for each variable the score with it added to the parents, or taken from them.

        The child's own place has the score of the parents as they are. Where there are parents, no
        score is below that of none, since a table may ignore them.
        """
        if (child, parents) not in self._known:
            scores = self._counted([*parents, child])
            if parents:  # A table that is too sparse would gain by being split even more finely.
                scores = np.maximum(scores, self.of(child, frozenset())[child])
            self._known[child, parents] = scores
        return self._known[child, parents]

    def _counted(self, family: list[int]) -> Floats:
        shape, scores = self._sizes[family], np.full(len(self._sizes), -np.inf)
        cells = np.ravel_multi_index(tuple(self._columns[family]), shape)
        table: Any = np.bincount(cells, self._weights, shape.prod())
        n_states = int(shape[-1])
        # Jeffreys' 1/2 for two states, and less for more, since many of those then never occur.
        pseudocount = (2 * n_states) ** -0.5
        if len(self._tried):
            seen, groups = np.flatnonzero(table), (table > 0).cumsum() - 1
            joint = self._with_each_literal(groups[cells], table[seen])
            totals = np.add.reduceat(joint, run_starts(seen // n_states))
            by_literal = self._log_rising(joint, pseudocount).sum(axis=0)
            by_literal -= self._log_rising(totals, n_states * pseudocount).sum(axis=0)
            scores[self._tried] = np.add.reduceat(by_literal, self._starts)
        # The tables without each parent, and then the whole one, are scored as one list of rows.
        table = table.reshape(shape)
        parts = [*(table.sum(axis=axis) for axis in range(len(family) - 1)), table]
        rows = np.concatenate(parts, axis=None).reshape(-1, n_states)
        by_row = self._log_rising(rows, pseudocount).sum(axis=1)
        by_row -= self._log_rising(rows.sum(axis=1), n_states * pseudocount)
        lengths = np.array([part.size // n_states for part in parts])
        scores[family] = np.add.reduceat(by_row, starts_of(lengths))
        return scores

    def _log_rising(self, counts: Floats, pseudocount: float) -> Floats:
        if self._listed is None:
            return _log_rising(counts, pseudocount)
        return self._listed(pseudocount).take(counts.astype(np.intp))

    def _with_each_literal(self, groups: Integers, totals: Floats) -> Floats:
        """Return the (groups, literals) weight of the rows of each group that show each literal."""
        width = int(self._sizes[self._tried].sum())
        places = (groups * width).repeat(self._cells_per_row)
        places += self._literals
        joint: Any = np.bincount(places, self._cell_weights, len(totals) * width)
        joint = joint.astype(float, copy=False).reshape(-1, width)
        joint[:, self._modes] = totals[:, None] - np.add.reduceat(joint, self._starts, axis=1)
        return np.asarray(joint)


def _log_rising(counts: Floats, pseudocount: float) -> Floats:
    """Return log Γ(pseudocount + count) - log Γ(pseudocount + the count's share of the prior)."""
    logs, is_seen = np.zeros(counts.shape), counts > 1e-9
    seen = counts[is_seen]
    logs[is_seen] = gammaln(seen + pseudocount) - gammaln(_PRIOR_SHARE * seen + pseudocount)
    return logs
