"""The E-step for a Bayesian network: how often each cell of each table is expected to occur.

A complete row is simply counted. The other rows go through the junction tree in blocks, each with
its own evidence, and add their posteriors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mlrpoly.base.arrays import MISSING, Codes, Floats, blocks
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.networks.network import tree_within_budget
from mlrpoly.networks.plans.propagation import KEPT_CELLS, ROWS, Propagation
from mlrpoly.networks.tables import Axes, Table


class FamilyCounts:
    """The rows of a sample, ready for any number of E-steps. A family is the axes of one table."""

    def __init__(self, sample: Sample, families: Sequence[Axes]) -> None:
        self._sample, self._families = sample, families
        is_complete = sample.codes.min(axis=1) > MISSING
        self._complete = self._counted(sample.codes[is_complete], sample.weights[is_complete])
        self._codes, self._weights = sample.codes[~is_complete], sample.weights[~is_complete]
        self.has_gaps = not is_complete.all()
        if self.has_gaps:
            sizes = dict(enumerate(sample.scope.sizes))
            self._tree = tree_within_budget(families, sizes, sample.scope)

    def _counted(self, codes: Codes, weights: Floats) -> list[Floats]:
        """Return for each family the weight of each cell, among the rows that show all of it."""
        found: list[Floats] = []
        for family in self._families:
            shape, cells = self._sample.sizes[list(family)], codes[:, family]
            shown = cells.min(axis=1) > MISSING
            places = np.ravel_multi_index(tuple(cells[shown].T), shape)
            found.append(
                np.bincount(places, weights[shown], shape.prod()).reshape(shape).astype(float)
            )
        return found

    def observed(self) -> list[Floats]:
        """Return the counts of the rows that show a whole family, from which EM can start."""
        return self._counted(self._sample.codes, self._sample.weights)

    def expected(self, tables: Sequence[Floats]) -> tuple[list[Floats], float]:
        """Return the expected counts under these tables, and the rows' mean log-likelihood."""
        counts = [own.copy() for own in self._complete]
        pairs = zip(self._complete, tables, strict=True)
        score = math.fsum(own[own > 0] @ np.log(table[own > 0]) for own, table in pairs)
        if self.has_gaps:
            factors = list(map(Table, self._families, tables))
            for rows in blocks(len(self._codes), self._tree.size, KEPT_CELLS):
                passes = Propagation(self._tree, [*factors, *self._evidence(self._codes[rows])])
                weights = self._weights[rows]
                score += float((weights * passes.log_totals).sum())
                for own, posterior in zip(counts, passes.marginals(self._families), strict=True):
                    own += np.broadcast_to(posterior, (*own.shape, len(weights))) @ weights
        return counts, score / self._sample.total

    def _evidence(self, codes: Codes) -> list[Table]:
        """Return for each variable a table of the states that each row allows."""
        return [
            Table((position, ROWS), ((cells == np.arange(size)[:, None]) | (cells < 0)) * 1.0)
            for position, (size, cells) in enumerate(zip(self._sample.sizes, codes.T, strict=True))
        ]
