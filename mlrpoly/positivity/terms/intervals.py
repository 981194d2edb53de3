"""Branch and bound on factored terms, without expanding them.

The variables of one term vary independently, so its least and greatest values follow from those of
its factors. The sum of the least values bounds the polynomial, and is exact for a single term.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.base.arrays import Array
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import common_denominator, exact
from mlrpoly.networks.plans.plan import Assignment


class Intervals:
    """Factored terms in integers: `terms = Σ coefficient·Π table[state] / denominator`."""

    def __init__(self, terms: Products, deadline: Deadline) -> None:
        """Scale the terms to integers, and tabulate the ranges of their remaining factors."""
        self.order, self.deadline = terms.used(), deadline
        sizes = terms.scope.sizes
        tables = {
            position: np.ones((sizes[position], len(terms)), object) for position in self.order
        }
        values = []
        for number, (value, factors) in enumerate(terms.terms()):
            scale = 1
            for position, weights in factors:
                tables[position][:, number], below = common_denominator(weights)
                scale *= below
            values.append(Fraction(exact(value), scale))
            if number:
                deadline.check()
        integers, self.denominator = common_denominator(values)
        self.coefficients = np.array(integers, object)
        self.tables = [tables[position] for position in self.order]  # each (states, terms)
        # ranges[depth] has the shape (2, terms). It holds each term's least and greatest product
        # of the factors from that depth on.
        self.ranges = [np.ones((2, len(terms)), object)]
        for table in deadline.watch(reversed(self.tables)):
            ends = np.stack([table.min(axis=0), table.max(axis=0)])
            corners = (ends[:, None] * self.ranges[-1]).reshape(4, -1)
            self.ranges.append(np.stack([corners.min(axis=0), corners.max(axis=0)]))
        self.ranges.reverse()

    def _bound(self, partial: Array, depth: int) -> int:
        """Return a lower bound, given each term's product over the first `depth` variables."""
        low, high = self.ranges[depth]
        return int((partial * np.where(partial > 0, low, high)).sum())

    def improving(self, below: Fraction | None, nodes: float = math.inf) -> Iterator[Assignment]:
        """Yield assignments of ever lower value below `below`. The last one is a minimum.

        The search is depth first, and tries the state with the lowest bound first. It raises
        `OutOfTime` after it has expanded `nodes` nodes.
        """
        cutoff = None if below is None else math.ceil(below * self.denominator)
        stack: list[tuple[int, Array, tuple[int, ...]]] = [
            (self._bound(self.coefficients, 0), self.coefficients, ())
        ]
        while stack:
            bound, partial, codes = stack.pop()
            if cutoff is not None and bound >= cutoff:
                continue
            if len(codes) == len(self.order):
                cutoff = bound
                yield dict(zip(self.order, codes, strict=True))
                continue
            self.deadline.check()
            nodes -= 1
            if nodes < 0:
                raise OutOfTime
            children = [
                (self._bound(row, len(codes) + 1), row, (*codes, code))
                for code, row in enumerate(partial * self.tables[len(codes)])
            ]
            stack += sorted(children, key=lambda child: child[0])[::-1]
