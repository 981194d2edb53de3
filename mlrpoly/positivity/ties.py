"""Choosing among equally probable modes, so that the answer does not depend on the form.

The rule is the lexicographic order: the first variable takes the earliest state that some mode
gives it, then the second, and so on. Where a small circuit has a walk for each assignment, the
first of its best walks is that mode.

Otherwise it takes more searches. Most modes are unique, so the first of those asks whether there
is any tie at all. It adds a small bonus for each state that is earlier than the known mode's.
If the known mode still wins, no other mode uses such a state. Otherwise the variables are halved
until the ones at fault are found.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import Coefficient, log_abs
from mlrpoly.circuits.passes import first_best_walk
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.networks.plans.planning import circuit_plan
from mlrpoly.positivity.checker import most_probable
from mlrpoly.positivity.terms.mixture_search import TIE

# The bonus, as a share of the mode's probability. It must be well above what rounding hides.
_BONUS = Fraction(1, 2**26)
# A plan with more cells for each factor is searched more quickly than it is made a circuit.
_CELLS_PER_FACTOR = 256


def first_of_ties(
    terms: Form, event: Form | None, mode: dict[str, Label], deadline: Deadline
) -> dict[str, Label]:
    """Return the first mode within the event, given any one. Out of time, it is just a mode."""
    search = _TieSearch(terms, event, terms.scope.coded(mode), deadline)
    with suppress(OutOfTime):
        if event is None and (codes := _by_walks(terms, deadline)) is not None:
            return terms.scope.labelled(dict.fromkeys(search.best, 0) | codes)
        search.settle(range(len(terms.scope)))
    return terms.scope.labelled(search.best)


def _by_walks(terms: Form, deadline: Deadline) -> Assignment | None:
    """Return the first mode of one nested term from its circuit, or None if it has no small one."""
    if len(terms) != 1 or terms.has_negative():
        return None
    [(_, network)] = as_nested(terms).terms
    known = network.known_plan
    if network.free or known is None or known.size > _CELLS_PER_FACTOR * len(network.factors):
        return None
    if (plan := circuit_plan(known, network.factors, network.sizes, deadline)) is None:
        return None
    leaves = plan.leaves
    variables = [range(span.start, span.stop) for span in leaves.spans.values()]
    if terms.has_floats():
        return leaves.codes(first_best_walk(plan.circuit, leaves.logs(), np.add, variables, TIE))
    return leaves.codes(first_best_walk(plan.circuit, leaves.values(), np.multiply, variables))


class _TieSearch:
    """Holds the earliest mode found so far, in `best`."""

    def __init__(
        self, terms: Form, event: Form | None, best: Assignment, deadline: Deadline
    ) -> None:
        self.terms, self.event, self.best, self.deadline = terms, event, best, deadline
        self.value, self.floats = terms.value_at(best), terms.has_floats()

    def settle(self, positions: Sequence[int]) -> None:
        """Give these consecutive variables the earliest states that a mode allows.

        All variables before them must be settled already.
        """
        if not (movable := [position for position in positions if self.best[position]]):
            return
        positions = range(movable[0], positions[-1] + 1)  # those before have their first states
        settled = {position: {self.best[position]: 1} for position in range(positions[0])}
        if len(positions) == 1:
            self._lower(positions[0], settled)
            return
        favoured = self._with_bonus(movable)
        found = self._mode(arithmetic.weighed(favoured, settled) if settled else favoured)
        if found is None or all(found[position] >= self.best[position] for position in movable):
            return
        if self._ties(found) and list(found.values()) < list(self.best.values()):
            self.best = found
        middle = len(positions) // 2
        self.settle(positions[:middle])
        self.settle(positions[middle:])

    def _lower(self, position: int, settled: dict[int, dict[int, int]]) -> None:
        """Move one variable to earlier states for as long as some mode allows it."""
        while self.best[position]:
            earlier = {position: dict.fromkeys(range(self.best[position]), 1)}
            found = self._mode(arithmetic.weighed(self.terms, settled | earlier))
            if found is None or not self._ties(found):
                return
            self.best = found

    def _with_bonus(self, positions: list[int]) -> Form:
        """Return the terms, slightly raised where one of these variables has an earlier state."""
        earlier = {position: range(self.best[position]) for position in positions}
        bonus = float(_BONUS) if self.floats else _BONUS
        return arithmetic.favoured(self.terms, earlier, bonus, self.value)

    def _mode(self, terms: Form) -> Assignment | None:
        """Return a mode of these terms within the event, or None if they are 0 throughout it."""
        found, proven = most_probable(terms, self.event, self.deadline)
        if not proven:
            raise OutOfTime
        return None if found is None else terms.scope.coded(found)

    def _ties(self, codes: Assignment) -> bool:
        """Return whether an assignment is as probable as the mode, up to rounding for floats."""
        value: Coefficient = self.terms.value_at(codes)
        if not self.floats:
            return bool(value == self.value)
        top = log_abs(self.value)
        return log_abs(value) >= top - TIE * (1 + abs(top) / 100)
