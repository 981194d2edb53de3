"""Exact minimisation by enumeration, for few variables with many terms.

With the variables cut in two, the table of all values is a matrix product: for each assignment of
one half, the coefficients of the other half's monomials, times those monomials' values. Floats hold
whole numbers exactly up to 2^24 or 2^53, in whatever order they are added, so BLAS may do the work.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Array, blocks
from mlrpoly.base.deadline import Deadline
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective

_TILE = 2**16  # cells of one product, which stay in the cache; tuned with benchmarks/optima.py
_COLUMNS = 512
_MOST_MATRIX_CELLS = 2**26  # in the matrix of either half


class Halves:
    """Plans the enumeration of one objective. Check `work` before calling `minimum`."""

    def __init__(self, objective: Objective) -> None:
        """Cut the variables into halves of about equal volume, and each monomial with them."""
        self.objective = objective
        scope, used = objective.scope, objective.used
        volume, middle = scope.volume(used), 0
        while scope.volume(used[: middle + 1]) ** 2 <= volume and middle < len(used):
            middle += 1
        self.sides = used[:middle], used[middle:]
        boundary = scope.offsets[used[middle]] if middle < len(used) else len(scope.owners)
        self.parts = {
            (tuple(k for k in key if k < boundary), tuple(k for k in key if k >= boundary)): weight
            for key, weight in objective.items()
        }
        # The terms in the second half alone add up to one row, so they cost a single product.
        self.shared = list(dict.fromkeys([(), *(right for left, right in self.parts if left)]))
        reach = sum(map(abs, objective.terms.values()))
        self.dtype = np.float32 if reach <= 2**24 else np.float64
        fits = (
            reach <= 2**53 and scope.volume(self.sides[1]) * len(self.shared) <= _MOST_MATRIX_CELLS
        )
        self.work = (
            volume * (len(self.shared) + 8) * np.dtype(self.dtype).itemsize if fits else None
        )
        """The bytes to multiply. It is None if floats would round, or a matrix is too large."""

    def minimum(self) -> Assignment:
        """Return an assignment of least cost.

        Both matrices have a row for each shared monomial, and a column for each assignment of their
        half. One more row carries the terms that lie wholly in the second half.
        """
        objective, scope = self.objective, self.objective.scope
        first, second = (_Half(scope, side) for side in self.sides)
        place = {key: number for number, key in enumerate(self.shared)}
        rows = np.zeros((len(place) + 1, first.count), self.dtype)
        columns = np.zeros((len(place) + 1, second.count), self.dtype)
        rows[-1] = 1
        for key, number in place.items():
            second.add(columns[number], key, 1)
        for (left, right), weight in self.parts.items():
            objective.deadline.check()
            if left:
                first.add(rows[place[right]], left, weight)
            else:
                second.add(columns[-1], right, weight)
        cell = _least_cell(np.ascontiguousarray(rows.T), columns, objective.deadline)
        return first.codes(cell[0]) | second.codes(cell[1])


class _Half:
    """Numbers the assignments of some variables in C order."""

    def __init__(self, scope: Scope, positions: list[int]) -> None:
        self.scope, self.positions = scope, positions
        self.shape = [scope.sizes[position] for position in positions]
        self.count = scope.volume(positions)

    def add(self, values: Array, key: Monomial, weight: int) -> None:
        """Add the weight to the entry of `values` for each assignment where the monomial holds."""
        codes = dict(map(self.scope.locate, key))
        where = tuple(codes.get(position, slice(None)) for position in self.positions)
        values.reshape(self.shape)[where] += weight

    def codes(self, number: int) -> Assignment:
        return dict(
            zip(self.positions, map(int, np.unravel_index(number, self.shape)), strict=True)
        )


def _least_cell(rows: Array, columns: Array, deadline: Deadline) -> tuple[int, int]:
    """Return the row and the column at which `rows @ columns` is least.

    The product is formed tile by tile. A row skips a block of columns if its lower bound there
    cannot beat the best cell so far.
    """
    best, cell = np.inf, (0, 0)
    gains, losses = np.maximum(rows, 0), np.minimum(rows, 0)
    for side in blocks(columns.shape[1], cells=_COLUMNS):
        right = np.ascontiguousarray(columns[:, side])
        bounds = gains @ right.min(axis=1) + losses @ right.max(axis=1)
        hopeful = np.flatnonzero(bounds < best)
        for top in blocks(len(hopeful), right.shape[1], _TILE):
            deadline.check()
            tile = rows[hopeful[top]] @ right
            if (least := tile.min()) < best:
                row, column = np.unravel_index(tile.argmin(), tile.shape)
                best, cell = least, (int(hopeful[top][row]), side.start + int(column))
    return cell
