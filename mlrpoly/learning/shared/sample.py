"""The training rows as integer codes with weights, and their random splits for tuning.

Every learner works on a `Sample`, and never sees the user's table. The splits are the folds of
five-fold cross-validation, of which a large table needs only the first.

The rule against memorising is stated here. A row is *personal* if it is so rare that its few copies
are likely to be one person. Tuning keeps those copies together, and no term or hidden state may
rest on less than `Sample.least_weight`, which is the weight of several such people.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers
from mlrpoly.tables.rounding import MOST_COPIES

TUNING_ROWS = 30_000
"""Settings are chosen, and runs start, on about this many distinct rows at most."""

# This many held-out rows make a choice steady. A smaller table is split several times.
HELD_OUT = 1500
UNTUNED = "There were too few rows to hold any out, so nothing was tuned."
LOWERED = "The rows are too few for {}={}, since a term would give single rows away. It has {}."
# A row that weighs more than this many times the mean is spread over several batches.
_HEAVY = 4
# With five folds, each split is 8:2, as in the paper.
FOLDS = 5
# A row is rare if independent columns would give it less often than this in the whole table.
_RARE = 0.1
# Each term stands for at least the first number of people, and on average for the second. With
# smaller terms, an average of runs would single out the row that they have in common.
_FEWEST_PEOPLE, _USUAL_PEOPLE = 3, 10


@dataclass(frozen=True)
class Sample:
    """The distinct rows of a table in sorted order, each with a positive weight.

    So a model depends neither on the order of the rows, nor on whether a row came twice or with
    weight 2. Only `shuffled` returns a sample that is not sorted and distinct.
    """

    scope: Scope
    codes: Codes
    """(rows, columns): the number of each cell's state, or `MISSING`."""
    weights: Floats
    respondents: Integers | None = None
    """Under sampling weights, the number of the table's rows behind each row. Otherwise None."""
    limits: tuple[float, int] | None = None
    """The `least_weight` and the `most_states`, if they are not to follow from these rows."""

    @classmethod
    def of(cls, scope: Scope, codes: Codes, weights: Floats, *, sampling: bool = False) -> Sample:
        """Drop the rows of weight 0, and merge equal rows by adding their weights."""
        if not weights.all():
            codes = codes[weights > 0]
            weights = weights[weights > 0]
        firsts, groups = distinct_rows(codes, scope.sizes)
        totals = np.bincount(groups, weights).astype(float)
        respondents = np.bincount(groups) if sampling else None
        return cls(scope, np.ascontiguousarray(codes[firsts]), totals, respondents)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def sizes(self) -> Integers:
        """(columns,): the number of states of each column."""
        return np.array(self.scope.sizes, np.intp)

    @cached_property
    def offsets(self) -> Integers:
        """(columns + 1,): the first literal of each column, and then the number of literals."""
        return np.array(self.scope.offsets, np.intp)

    @cached_property
    def owners(self) -> Integers:
        """(literals,): the column to which each literal belongs."""
        return np.array(self.scope.owners, np.intp)

    @cached_property
    def counts(self) -> Floats:
        """(literals,): the total weight of the rows that show each literal."""
        columns = zip(self.codes.T, self.scope.sizes, strict=True)
        return np.concatenate(
            [np.bincount(c.astype(np.intp) - MISSING, self.weights, k + 1)[1:] for c, k in columns]
        )

    @cached_property
    def unit(self) -> float:
        """The weight of one row: 1, unless the weights have been scaled to less than that."""
        return min(1.0, self.total / len(self))

    @cached_property
    def is_personal(self) -> Array:
        """(rows,): whether a row is so rare that its few copies are likely to be one person."""
        totals = np.add.reduceat(self.counts, self.offsets[:-1])[self.owners]
        shares = np.log(np.maximum(self.counts, 1e-300) / np.maximum(totals, 1e-300))
        expected = np.full(len(self), np.log(self.total))
        for column, offset in zip(self.codes.T, self.offsets, strict=False):
            expected += np.where(column == MISSING, 0, shares[offset + column.clip(0)])
        copies = self.weights if self.respondents is None else self.respondents
        return np.asarray((copies <= MOST_COPIES) & (expected < np.log(_RARE)))

    @cached_property
    def people(self) -> Sample | None:
        """Under sampling weights, the same rows with each respondent counted once."""
        if self.respondents is None or self.limits:
            return None
        return Sample(self.scope, self.codes, self.respondents.astype(float))

    def _weight_of(self, n_people: float) -> float:
        """Return the weight of so many personal rows, times the share of such rows in the table.

        Where that share is small, common rows hide them. Still, one person is never enough.
        """
        weights = self.weights[self.is_personal]
        person = weights @ (weights / (weights.sum() or 1))
        return float(person * max(1.5, n_people * weights.sum() / self.total))

    @cached_property
    def least_weight(self) -> float:
        """The least weight of rows for which a term may stand. Without personal rows it is 0.

        Under sampling weights it is that of light respondents, since a group may be oversampled.
        """
        if self.limits:
            return self.limits[0]
        if self.people:
            light = np.quantile(self.weights / self.people.weights, 0.05)
            return float(light * self.people.least_weight)
        return self._weight_of(_FEWEST_PEOPLE)

    @cached_property
    def most_states(self) -> int:
        """The most terms in a run, or states in a node."""
        if self.limits:
            return self.limits[1]
        usual = max(self._weight_of(_USUAL_PEOPLE), 2 * self.least_weight)
        return min(len(self), math.ceil(self.total / usual - 1e-9)) if usual else len(self)

    def at_most(self, count: int, rng: np.random.Generator) -> Sample:
        """Return a random part of about `count` rows, or this very sample if it has no more."""
        if len(self) <= count:
            return self
        # Each unit of weight is kept on its own, as a repeated row would be.
        units = np.maximum(1, np.floor(np.minimum(self.weights, 2.0**60))).astype(np.int64)
        units = units if self.respondents is None else self.respondents
        kept = rng.binomial(units, count / units.sum(dtype=float))
        part = self.reweighted(kept * (self.weights / units))
        return part if self.respondents is None else replace(part, respondents=kept[kept > 0])

    def shuffled(self, rng: np.random.Generator) -> Sample:
        """Return the rows in random order, so that any slice of them is a fair batch.

        A very heavy row would dominate its batch, so it is split into several lighter copies.
        """
        copies = np.ceil(self.weights * (len(self) / self.total / _HEAVY)).astype(np.intp).clip(1)
        order = rng.permutation(np.repeat(np.arange(len(self)), copies))
        return Sample(self.scope, self.codes[order], (self.weights / copies)[order])

    def reweighted(self, weights: Floats) -> Sample:
        return Sample(self.scope, self.codes[weights > 0], weights[weights > 0])

    def folds(self, rng: np.random.Generator) -> Floats:
        """Deal the rows into five folds, and return the (rows, folds) weight of each row in each.

        A row with a count of 3 is dealt as three separate rows would be. Under sampling weights,
        each respondent goes whole into one fold. So do all the copies of a personal row, since
        tuning would otherwise reward a model for memorising the copy that it has seen.
        """
        even = [1 / FOLDS] * FOLDS
        if self.respondents is None:
            whole = np.floor(np.minimum(self.weights, 2.0**60))
            dealt = rng.multinomial(whole.astype(np.int64), even).astype(float)
            rests = np.arange(len(self)), rng.integers(FOLDS, size=len(self))
            dealt[rests] += self.weights - whole
        else:
            each = self.weights / self.respondents
            dealt = rng.multinomial(self.respondents, even) * each[:, None]
        personal = np.flatnonzero(self.is_personal & (np.count_nonzero(dealt, axis=1) > 1))
        dealt[personal] = 0
        dealt[personal, rng.integers(FOLDS, size=len(personal))] = self.weights[personal]
        return np.asarray(dealt)

    def splits(self, rng: np.random.Generator, held_out: float) -> list[tuple[Sample, Sample]]:
        """Return up to five (training, test) pairs, which hold out about `held_out` rows in all.

        If the table is too small to split, the list is empty.
        """
        dealt = self.folds(rng)
        wanted = int(np.clip(np.ceil(held_out * FOLDS / max(self.total, len(self))), 1, FOLDS))
        trains = (self.reweighted(np.delete(dealt, fold, 1).sum(1)) for fold in range(FOLDS))
        pairs = zip(trains, map(self.reweighted, dealt.T), strict=True)
        limits = self.least_weight, self.most_states  # A trial must obey those of the final fit.
        usable = ((replace(train, limits=limits), test) for train, test in pairs if train and test)
        return list(islice(usable, wanted))


def distinct_rows(codes: Codes, sizes: list[int]) -> tuple[Array, Array]:
    """Group equal rows. `sizes` gives the number of states of each column.

    Return the index of the first row of each group, with the groups in sorted order, and the group
    of each row. Rows are compared by packing each into one integer, with a digit for each column.
    """
    keys = np.zeros(len(codes), np.int64)
    span = 1
    for column, size in zip(codes.T, sizes, strict=True):
        if span * (size + 1) >= 2**63:  # Ranks keep the order, and avoid an overflow.
            ranked, keys = np.unique(keys, return_inverse=True)
            span = len(ranked)
        keys *= size + 1
        keys += column
        keys -= MISSING
        span *= size + 1
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, groups
