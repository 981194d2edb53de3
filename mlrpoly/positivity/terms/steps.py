"""The steps that a form offers the checker, besides the general search on an objective.

`PositivitySteps` states the contract, and implements it for the expanded form. `FactoredSteps`
adapts it to the factored form, and `nested_steps` to the nested one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.circuits import mixture_of
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.expanding import expansion_size
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import QUICK_EXPANSION, as_expanded, as_factored
from mlrpoly.algebra.semirings import Bounds
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import Coefficient, exact
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective
from mlrpoly.positivity.terms.cases import holds_by_cases
from mlrpoly.positivity.terms.intervals import Intervals
from mlrpoly.positivity.terms.mixture_search import improving_modes

_QUICK_BOUND = 10_000  # cells of floats, beyond which exact intervals would overrun the deadline
_INTERVAL_WORK = 200_000  # nodes times terms, for a verdict on terms too large to expand


class Decision(NamedTuple):
    """The name of the step that decided, and a negative assignment or None if none exists."""

    step: str
    witness: Assignment | None = None


def integer_objective(terms: Monomials, deadline: Deadline) -> tuple[Objective, int]:
    """Return an integer objective and a denominator, whose quotient is exactly the terms."""
    integers, denominator = terms.values.integers()
    weights = dict(zip(terms.arrays.monomials(), integers, strict=True))
    return Objective(terms.scope, weights.pop((), 0), weights, deadline), denominator


def _peak_bound(terms: Products) -> Coefficient:
    """Return the sum of the peaks of nonnegative terms, with room for the rounding of its logs."""
    if not terms:
        return 0
    _, log_masses, table = mixture_of(terms)
    logs = log_masses + np.maximum.reduceat(table, terms.scope.offsets[:-1]).sum(axis=0)
    return exact(wide.exp(np.logaddexp.reduce(logs) + 1e-6))


class PositivitySteps:
    """Proofs, bounds and searches for one polynomial with numeric coefficients.

    The methods here suit the expanded form. A subclass for another form overrides those that it can
    do better, and is listed in the checker's table of forms. It must keep these rules:

    - Every verdict and bound is exact. Only `float_modes` may round.
    - A method that may take long checks the deadline, and lets `OutOfTime` pass to the caller.
    - An assignment maps positions to codes. A variable that is left out has its first state.
    """

    branching = "intervals"
    """A verdict that `improving` reached reports this as its step."""

    def __init__(self, terms: Form, deadline: Deadline) -> None:
        self.terms, self.deadline = terms, deadline

    def is_logic(self) -> bool:
        """Return whether the terms are an exact formula of gates, which suits the solvers best."""
        return False

    def decide(self, tolerance: Fraction, *, conditioned: bool) -> Decision | None:
        """Decide cheaply whether some value is below `-tolerance`, or return None.

        None is always allowed, and leaves the question to the search. `conditioned` is a hint that
        the terms may be a nonnegative model times an event.
        """
        if conditioned and holds_by_cases(as_factored(self.terms), self.deadline):
            return Decision("cases")
        return None

    def expansion(self) -> tuple[Objective, int]:
        """Return the same function as an `integer_objective`, over the same variables.

        It raises a `LimitError` if there are too many monomials.
        """
        return integer_objective(
            as_expanded(self.terms.exact(), limits.PROOF_TERMS, self.deadline), self.deadline
        )

    def objective(self) -> tuple[Objective, int]:
        """Return an integer objective and a denominator, whose quotient has the same minima.

        The objective may have further variables after those of the scope. Minimizing over those
        must give the terms' value at every assignment. It raises a `LimitError` if it would be too
        large, and the checker then uses `improving`.
        """
        return self.expansion()

    def lower_bound(self) -> Coefficient:
        """Return a number that no value is below.

        This is called after the time has run out, so it must be quick and ignore the deadline.
        """
        if self.terms.cells() >= _QUICK_BOUND and self.terms.has_floats():
            _, negative, mixed = as_factored(self.terms).split_signs()
            if not mixed:
                return -_peak_bound(negative)
        return self.terms.fold(Bounds(NEVER))[0]

    def prefers_branching(self) -> bool:
        """Return whether `improving` finds the minimum sooner than a search on `objective`."""
        return len(self.terms) < 2  # one term is its own bound

    def improving(self, below: Fraction | None, *, briefly: bool = False) -> Iterator[Assignment]:
        """Yield assignments of ever lower value below `below`, without building an objective.

        The last one is a minimum. Yielding none proves that no value is below `below`, where None
        sets no limit. With `briefly`, the search may give up early, by raising `OutOfTime`.
        """
        intervals = self._intervals
        nodes = len(intervals.order) + _INTERVAL_WORK // (len(self.terms) + 20)
        return intervals.improving(below, nodes if briefly else math.inf)

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(as_factored(self.terms), self.deadline)

    def float_modes(self, event: Form | None, count: int) -> Iterator[Assignment] | None:
        """Return an iterator of complete assignments within the event, or None.

        Each is among the `count` most probable so far. So in the end, the best of all have been
        yielded, up to rounding. The terms must be nonnegative floats. Returning None leaves the job
        to exact minimization.
        """
        # Many monomials over few variables, as learners give, leave the exact steps no structure.
        if 10 * len(self.terms.used()) < len(self.terms):
            return improving_modes(as_factored(self.terms), event, count, self.deadline)
        return None


class FactoredSteps(PositivitySteps):
    """The steps for factored terms, which may stand for too many monomials to expand."""

    def decide(self, tolerance: Fraction, *, conditioned: bool) -> Decision | None:
        large = expansion_size(as_factored(self.terms)) > QUICK_EXPANSION
        if found := super().decide(tolerance, conditioned=conditioned or large):
            return found
        least, _ = self.terms.fold(Bounds(self.deadline))
        return Decision("intervals") if least >= -tolerance else None

    def float_modes(self, event: Form | None, count: int) -> Iterator[Assignment] | None:
        return improving_modes(as_factored(self.terms), event, count, self.deadline)
