"""What each flat form adds to the general search: bounds, proofs and branching of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded, as_factored
from mlrpoly.algebra.numbers.coefficients import Coefficient, common_denominator
from mlrpoly.algebra.semirings import Bounds
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.positivity.optimization.objective import Assignment, Objective
from mlrpoly.positivity.terms.cases import holds_by_cases
from mlrpoly.positivity.terms.intervals import Intervals
from mlrpoly.positivity.terms.mixture_search import improving_modes

_QUICK_EXPANSION = 2000
_INTERVAL_WORK = 200_000  # nodes times terms, for a verdict on terms too large to expand


class Decision(NamedTuple):
    step: str
    witness: Assignment | None = None


def integer_objective(terms: Monomials, deadline: Deadline) -> tuple[Objective, int]:
    """Exactly: the terms are the objective over the returned denominator."""
    monomials = terms.monomials()
    integers, denominator = common_denominator(monomials.values())
    weights = dict(zip(monomials, integers, strict=True))
    return Objective(terms.scope, weights.pop((), 0), weights, deadline), denominator


class Steps:
    """For numeric terms. These suit the expanded form, and the other forms override them."""

    branching = "intervals"
    """The name of the step that `improving` is."""

    def __init__(self, terms: Form, deadline: Deadline) -> None:
        self.terms, self.deadline = terms, deadline

    def decide(self, tolerance: Fraction, *, conditioned: bool) -> Decision | None:
        """A verdict that needs no objective, if there is a cheap one."""
        if conditioned and holds_by_cases(as_factored(self.terms), self.deadline):
            return Decision("cases")
        return None

    def expansion(self) -> tuple[Objective, int]:
        """The monomials as an `integer_objective`. Too many are a `LimitError`."""
        return integer_objective(
            as_expanded(self.terms.exact(), limits.PROOF_TERMS, self.deadline), self.deadline
        )

    def objective(self) -> tuple[Objective, int]:
        """One with the same minima. It may have further variables, after those of the scope."""
        return self.expansion()

    def lower_bound(self) -> Coefficient:
        """In one pass, whatever time is left."""
        return self.terms.fold(Bounds(NEVER))[0]

    def prefers_branching(self) -> bool:
        return len(self.terms) < 2  # one term is its own bound

    def improving(self, below: Fraction | None, *, briefly: bool = False) -> Iterator[Assignment]:
        """Assignments of ever lower value, the last a minimum, with no objective built."""
        intervals = self._intervals
        nodes = len(intervals.order) + _INTERVAL_WORK // (len(self.terms) + 20)
        return intervals.improving(below, nodes if briefly else math.inf)

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(as_factored(self.terms), self.deadline)

    def float_modes(self, event: Form | None) -> Iterator[Assignment] | None:
        """For nonnegative floats, ever more probable assignments; None leaves it to `minimize`."""
        # Many monomials over few variables, as learners give, leave the exact steps no structure.
        if 10 * len(self.terms.used()) < len(self.terms):
            return improving_modes(as_factored(self.terms), event, self.deadline)
        return None


class FactoredSteps(Steps):
    def decide(self, tolerance: Fraction, *, conditioned: bool) -> Decision | None:
        large = as_factored(self.terms).expansion_size() > _QUICK_EXPANSION
        if found := super().decide(tolerance, conditioned=conditioned or large):
            return found
        return (
            Decision("intervals")
            if self.terms.fold(Bounds(self.deadline))[0] >= -tolerance
            else None
        )

    def float_modes(self, event: Form | None) -> Iterator[Assignment] | None:
        return improving_modes(as_factored(self.terms), event, self.deadline)
