"""Training rows as codes, and their splits for tuning."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import MISSING, Array, Codes, Floats, Integers

HELD_OUT = 1500  # rows that make a choice steady; a smaller table is split several times
UNTUNED = "There were too few rows to hold any out, so nothing was tuned."
_HEAVY = 4  # times the mean weight
_FOLDS = 5  # so each split is 8:2, as in the paper


@dataclass(frozen=True)
class Sample:
    """Distinct rows in sorted order, each with a positive weight.

    So a model depends neither on the order of the rows, nor on whether a row came twice or with
    weight 2.
    """

    scope: Scope
    codes: Codes
    weights: Floats
    respondents: Integers | None = None
    """Under sampling weights, how many rows of the table each stands for. None is for counts."""

    @classmethod
    def of(cls, scope: Scope, codes: Codes, weights: Floats, *, sampling: bool = False) -> Sample:
        if not weights.all():
            codes, weights = codes[weights > 0], weights[weights > 0]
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
        return np.array(self.scope.sizes, np.intp)

    @cached_property
    def offsets(self) -> Integers:
        return np.array(self.scope.offsets, np.intp)

    @cached_property
    def owners(self) -> Integers:
        return np.array(self.scope.owners, np.intp)

    @cached_property
    def counts(self) -> Floats:
        """(literals,): the weight of the rows that show each."""
        columns = zip(self.codes.T, self.scope.sizes, strict=True)
        return np.concatenate(
            [np.bincount(c.astype(np.intp) - MISSING, self.weights, k + 1)[1:] for c, k in columns]
        )

    @cached_property
    def unit(self) -> float:
        """The weight of one row: 1, unless the weights have been scaled to less than that."""
        return min(1.0, self.total / len(self))

    def at_most(self, count: int, rng: np.random.Generator) -> Sample:
        """All the rows if there are no more than this, and otherwise an even share of them."""
        if len(self) <= count:
            return self
        # Each unit of weight is kept on its own, as a repeated row would be.
        units = np.maximum(1, np.floor(np.minimum(self.weights, 2.0**60))).astype(np.int64)
        units = units if self.respondents is None else self.respondents
        kept = rng.binomial(units, count / units.sum(dtype=float))
        part = self.reweighted(kept * (self.weights / units))
        return part if self.respondents is None else replace(part, respondents=kept[kept > 0])

    def shuffled(self, rng: np.random.Generator) -> Sample:
        """In random order, so that any slice is a fair batch. For that, a heavy row is repeated."""
        copies = np.ceil(self.weights * (len(self) / self.total / _HEAVY)).astype(np.intp).clip(1)
        order = rng.permutation(np.repeat(np.arange(len(self)), copies))
        return Sample(self.scope, self.codes[order], (self.weights / copies)[order])

    def reweighted(self, weights: Floats) -> Sample:
        return Sample(self.scope, self.codes[weights > 0], weights[weights > 0])

    def splits(self, rng: np.random.Generator, held_out: float) -> list[tuple[Sample, Sample]]:
        """Up to five 8:2 splits, as many as it takes to hold out about this many rows in all.

        Each unit of a row's weight is dealt on its own, as a repeated row would be; but a
        respondent stays whole. A table too small to split gives none.
        """
        even = [1 / _FOLDS] * _FOLDS
        if self.respondents is None:
            whole = np.floor(np.minimum(self.weights, 2.0**60))
            dealt = rng.multinomial(whole.astype(np.int64), even).astype(float)
            rests = np.arange(len(self)), rng.integers(_FOLDS, size=len(self))
            dealt[rests] += self.weights - whole
        else:
            each = self.weights / self.respondents
            dealt = rng.multinomial(self.respondents, even) * each[:, None]
        wanted = int(np.clip(np.ceil(held_out * _FOLDS / max(self.total, len(self))), 1, _FOLDS))
        pairs = (
            (self.reweighted(np.delete(dealt, fold, 1).sum(1)), self.reweighted(dealt[:, fold]))
            for fold in range(_FOLDS)
        )
        return list(islice((pair for pair in pairs if all(map(len, pair))), wanted))


def distinct_rows(codes: Codes, sizes: list[int]) -> tuple[Array, Array]:
    """One row number for each distinct row, in sorted order, and each row's place among those."""
    keys, span = np.zeros(len(codes), np.int64), 1
    for column, size in zip(codes.T, sizes, strict=True):
        if span * (size + 1) >= 2**63:  # ranks keep the order, and take fewer digits
            ranked, keys = np.unique(keys, return_inverse=True)
            span = len(ranked)
        keys *= size + 1
        keys += column
        keys -= MISSING
        span *= size + 1
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, groups
