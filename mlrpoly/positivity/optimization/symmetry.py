"""Exact minimisation where variables are interchangeable, so that only counts matter.

Variables that can be swapped without changing the objective form a class. The value then depends
only on how many variables of each class are in each state, so all such counts are tabulated. An
*orbit* is a set of terms that these swaps turn into one another.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations_with_replacement, pairwise

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base.arrays import Array
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective

_MOST_COUNTS = 200_000
_MOST_WORK = 20_000_000  # combinations of counts times orbits of terms


def minimize_by_counts(objective: Objective) -> Assignment | None:
    """Return an assignment of least cost, or None if there are too many counts to tabulate."""
    if (classes := _classes(objective)) is None:
        return None
    scope = objective.scope
    class_of = {position: number for number, members in enumerate(classes) for position in members}
    orbits = {
        tuple(
            sorted((class_of[position], code) for position, code in map(scope.locate, key))
        ): weight
        for key, weight in objective.items()
    }
    if _combinations(objective, classes) * len(orbits) > _MOST_WORK:
        return None
    counts = [list(_splits(len(members), scope.sizes[members[0]])) for members in classes]
    table: Array = np.zeros([len(options) for options in counts], objective.number_type)
    for orbit, weight in orbits.items():
        objective.deadline.check()
        # How many terms of the orbit hold: for each state, a choice among the variables in it.
        held: Array = np.full([1] * len(classes), weight, objective.number_type)
        for (number, code), degree in Counter(orbit).items():
            ways = np.array([math.comb(split[code], degree) for split in counts[number]], object)
            held = held * ways.reshape([-1 if n == number else 1 for n in range(len(classes))])
        table += held.astype(objective.number_type)
    codes: Assignment = {}
    best = np.unravel_index(table.argmin(), table.shape)
    for members, options, choice in zip(classes, counts, best, strict=True):
        states = [code for code, count in enumerate(options[choice]) for _ in range(count)]
        codes.update(zip(members, states, strict=True))
    return codes


def _splits(count: int, states: int) -> Iterator[list[int]]:
    """Yield every way to deal `count` variables among the states, as a count for each state."""
    for cuts in combinations_with_replacement(range(count + 1), states - 1):
        yield [high - low for low, high in pairwise((0, *cuts, count))]


def _combinations(objective: Objective, classes: list[list[int]]) -> int:
    sizes = objective.scope.sizes
    return math.prod(math.comb(len(c) + sizes[c[0]] - 1, len(c)) for c in classes)


def _classes(objective: Objective) -> list[list[int]] | None:
    """Return the classes of interchangeable variables, or None if they allow too many counts."""
    scope = objective.scope
    holding: dict[int, list[Monomial]] = defaultdict(list)
    for key, _ in objective.items():
        for literal in key:
            holding[scope.owners[literal]].append(key)

    def can_swap(first: int, second: int) -> bool:
        if (scope.sizes[first], len(holding[first])) != (scope.sizes[second], len(holding[second])):
            return False
        images = dict(zip(scope.literals(first), scope.literals(second), strict=True))
        images |= {image: literal for literal, image in images.items()}
        return all(
            objective.terms.get(tuple(sorted(images.get(k, k) for k in key)))
            == objective.terms[key]
            for key in holding[first]
        )

    classes: list[list[int]] = []
    for position in objective.used:
        objective.deadline.check()
        members = next((c for c in classes if can_swap(position, c[0])), None)
        if members is None:
            classes.append([position])
        else:
            members.append(position)
        if len(classes) > 32 or _combinations(objective, classes) > _MOST_COUNTS:
            return None
    return classes
