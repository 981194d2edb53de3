"""A lower bound from the linear relaxation, exact although the solver is not.

For a monomial m of d literals, and any weights:

    -w·m = -Σ λ_l·l + Σ λ_l·(l and not m),                     where λ >= 0 sums to w
    +w·m = μ·(Σ l - d + 1) + μ·max(0, false ones - 1) + (w - μ)·m,   where 0 <= μ <= w

Only the first part of each can be negative, and it is linear, so its minimum is a bound. The LP's
duals are good choices of λ and μ. They are rounded to integers, and any rounding is sound.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, sparse

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base.threads import in_new_thread
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective

_SCALE = 2**10 * 3**3 * 5 * 7  # so that duals with small denominators round exactly
_MOST_LP_SECONDS = 2.0  # the solver does not see Ctrl-C


@dataclass(frozen=True)
class Relaxation:
    """A lower bound on an objective, together with the identity that proves it.

    The identity is `scale·objective = floor + Σ excess[literal]·literal + each term's rest`. No
    excess and no rest is negative, so the objective is at least `floor / scale`.
    """

    scale: int
    floor: int
    excess: dict[int, int]
    shifts: dict[Monomial, list[int]]
    """For each term of two literals or more, its λ or its one μ."""
    beliefs: dict[int, float]
    """The LP's value for each literal."""

    def slack(self, cutoff: int) -> int:
        """Return the most that the nonnegative parts may add up to at a cost below `cutoff`."""
        return (cutoff - 1) * self.scale - self.floor

    def rounded(self, objective: Objective) -> Assignment:
        """Return the assignment that gives each variable the state with the largest LP value."""
        likeliest = (
            max(objective.scope.literals(p), key=self.beliefs.__getitem__) for p in objective.used
        )
        return dict(map(objective.scope.locate, likeliest))

    def forced(self, objective: Objective, cutoff: int) -> Assignment:
        """Return the states of the variables that have only one left at a cost below `cutoff`."""
        slack = self.slack(cutoff)
        left = (
            [k for k in objective.scope.literals(p) if self.excess[k] <= slack]
            for p in objective.used
        )
        return dict(objective.scope.locate(states[0]) for states in left if len(states) == 1)


def relax(objective: Objective) -> Relaxation | None:
    """Solve the linear relaxation with HiGHS. Return None if that fails or takes too long.

    The objective must have at least one term.
    """
    scope = objective.scope
    literals = [literal for position in objective.used for literal in scope.literals(position)]
    column = {literal: place for place, literal in enumerate(literals)}
    products = [(key, weight) for key, weight in objective.items() if len(key) > 1]
    largest = max(map(abs, objective.terms.values()))
    weights = [objective.terms.get((literal,), 0) for literal in literals]
    weights += [weight for _, weight in products]

    # One row for each μ and each λ, over a column for each literal and each product.
    rows: list[dict[int, int]] = []
    for number, (key, weight) in enumerate(objective.deadline.watch(products), len(literals)):
        if weight > 0:
            rows.append({column[literal]: 1 for literal in key} | {number: -1})
        else:
            rows += ({number: 1, column[literal]: -1} for literal in key)
    states = [{column[literal]: 1 for literal in scope.literals(p)} for p in objective.used]
    solve = partial(
        optimize.linprog,
        [weight / largest for weight in weights],
        A_ub=_matrix(rows, len(weights)),
        b_ub=[len(row) - 2 for row in rows],
        A_eq=_matrix(states, len(weights)),
        b_eq=np.ones(len(states)),
        method="highs-ds",
        options={"time_limit": min(_MOST_LP_SECONDS, objective.deadline.remaining())},
    )
    solution = in_new_thread(solve)
    if not solution.success:
        return None
    duals = [_scaled(-dual, largest) for dual in solution.ineqlin.marginals.tolist()]
    beliefs = dict(zip(literals, solution.x.tolist(), strict=False))
    return from_duals(objective, duals, beliefs)


def _matrix(rows: list[dict[int, int]], width: int) -> sparse.csr_array:
    entries = np.array([entry for row in rows for entry in row.values()], float)
    columns = np.array([place for row in rows for place in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csr_array((entries, columns, starts), shape=(len(rows), width))


def _scaled(dual: float, largest: int) -> int:
    """Return `dual * largest * _SCALE` as the nearest integer, computed without overflow."""
    above, below = dual.as_integer_ratio()
    return (2 * above * largest * _SCALE + below) // (2 * below)


def from_duals(objective: Objective, duals: list[int], beliefs: dict[int, float]) -> Relaxation:
    """Return the bound that follows from a value for each μ and λ, in the order of the terms.

    The values are first forced into their ranges, so any integers give a sound bound. `beliefs`
    must have an entry for every literal of the variables in use.
    """
    linear = {literal: _SCALE * objective.terms.get((literal,), 0) for literal in beliefs}
    floor = _SCALE * objective.constant
    shifts = {}
    supply = iter(duals)
    for key, weight in objective.items():
        if len(key) == 1:
            continue
        if weight > 0:
            shift = min(max(0, next(supply)), weight * _SCALE)
            shifts[key] = [shift]
            floor -= shift * (len(key) - 1)
            for literal in key:
                linear[literal] += shift
        else:
            shares, left = [], -weight * _SCALE
            for _ in key:
                shares.append(min(max(0, next(supply)), left))
                left -= shares[-1]
            shares[shares.index(max(shares))] += left
            shifts[key] = shares
            for literal, share in zip(key, shares, strict=True):
                linear[literal] -= share
    for position in objective.used:
        least = min(linear[literal] for literal in objective.scope.literals(position))
        floor += least
        for literal in objective.scope.literals(position):
            linear[literal] -= least
    return Relaxation(_SCALE, floor, linear, shifts, beliefs)
