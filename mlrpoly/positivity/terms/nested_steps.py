"""What the nested form adds to the general search for a proof or an optimum.

Each term's plan gives a bound on that term, which is exact if the term has no free hidden variable.
Where the sum of those bounds does not settle the question, the gates become constraints of an
objective for the solvers, or else the variables are branched on under the same bounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded
from mlrpoly.algebra.logic import times_event
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.algebra.semirings import Bounds
from mlrpoly.base import budget, limits
from mlrpoly.base.deadline import NEVER
from mlrpoly.base.numbers.coefficients import bit_size, exact, public, times
from mlrpoly.errors import LimitError
from mlrpoly.networks.gates import GateBuilder, TooManyValues
from mlrpoly.networks.network import Term
from mlrpoly.networks.plans.plan import Assignment, Bound, Plan
from mlrpoly.networks.tables import Table, sizes_of
from mlrpoly.positivity.optimization.objective import Objective
from mlrpoly.positivity.terms import latent_search
from mlrpoly.positivity.terms.mixture_search import TIE, Leaders
from mlrpoly.positivity.terms.steps import Decision, PositivitySteps, integer_objective

_FEW_MONOMIALS = 4096
_FLOAT_BITS = 50  # An exact number this long is likely to have been a float of a model.
# A sum of terms gets only bounds from its plans, and the SAT solver may need no plan at all. So its
# plans may take only this share of the time.
_PLANNING_SHARE = 0.1


class NestedSteps(PositivitySteps):
    branching = "branching"
    _root: Any = None  # the bound with nothing fixed, once it is known

    def _plans(self, terms: Nested, share_of_time: float) -> list[tuple[Term, Plan]]:
        """Return each term with its plan. Planning keeps to this search's deadline too."""
        seconds = min(
            self.deadline.remaining() * share_of_time, budget.current().timeout or math.inf
        )
        try:
            with budget.budget(timeout=seconds):
                return [(term, term[1].plan(terms.scope)) for term in terms.terms]
        except LimitError:
            self.deadline.check()
            raise

    @cached_property
    def _bounds(self) -> list[Bound] | None:
        """An exact bound for each term, or None if one got no plan in its share of the time."""
        terms = as_nested(self.terms)
        is_alone = sum(bool(network.visible) for _, network in terms.terms) < 2
        try:
            plans = self._plans(terms, 0.5 if is_alone else _PLANNING_SHARE)
        except LimitError:
            return None
        return [
            plan.exact_bound(value, n.undetermined, self.deadline) for (value, n), plan in plans
        ]

    def _least(self, fixed: Assignment) -> tuple[Any, Assignment]:
        """Return a bound below the whole sum where these variables are fixed, and a guess."""
        if self._bounds is None:  # the solvers were no help either, so planning gets all the time
            self._plans(as_nested(self.terms), 1)
            del self._bounds
        found = _joined([bound(fixed) for bound in self._bounds or ()], sum)
        self._root = self._root if fixed else found[0]
        return found

    def is_logic(self) -> bool:
        has_gates = any(network.gates for _, network in as_nested(self.terms).terms)
        is_exact = has_gates and not self.terms.has_floats()
        return is_exact and max(map(bit_size, self.terms.numbers())) < _FLOAT_BITS

    def decide(self, tolerance: Fraction, *, conditioned: bool) -> Decision | None:
        if self._bounds is None:
            return None
        bound, guess = self._least({})
        if bound >= -tolerance:
            return Decision("elimination")
        return Decision("elimination", guess) if self._least(guess)[0] < -tolerance else None

    def lower_bound(self) -> Any:
        """Bound each term by the extremes of its tables, which needs no plan."""
        bound, bounds = 0, Bounds(NEVER)
        for value, network in as_nested(self.terms).terms:
            ends = [bounds.factor(0, _extremes(table)) for table in network.tables]
            cases = math.prod(network.sizes[axis] for axis in network.free)
            bound += cases * bounds.product([bounds.number(value), *ends])[0]
        return bound if self._root is None else max(bound, self._root)

    def prefers_branching(self) -> bool:
        """Where the terms share no variable and none is free, the first bound is the minimum."""
        networks = [network for _, network in as_nested(self.terms).terms]
        apart = sum(len(network.visible) for network in networks) == len(self.terms.used())
        return apart and not any(n.free for n in networks) and self._bounds is not None

    def improving(self, below: Fraction | None, *, briefly: bool = False) -> Iterator[Assignment]:
        return self._branch(self.terms, self._least, math.inf if below is None else below, 0)

    def float_modes(self, event: Form | None, count: int) -> Iterator[Assignment] | None:
        """Branch under max-product bounds in logs.

        The heaviest term's guess wins where they differ.
        """
        terms = self.terms if event is None else times_event(self.terms, event, self.deadline)
        if terms.has_negative():
            return None
        if latent_search.applies(as_nested(terms)):
            return latent_search.improving_modes(as_nested(terms), count, self.deadline)
        plans = self._plans(as_nested(terms), 1)
        bounds = [
            plan.log_bound(value, n.undetermined, self.deadline) for (value, n), plan in plans
        ]

        def least(fixed: Assignment) -> tuple[Any, Assignment]:
            found = sorted((bound(fixed) for bound in bounds), key=lambda pair: pair[0])
            return _joined(found, lambda logs: -float(np.logaddexp.reduce([-np.inf, *logs])))

        everything = dict.fromkeys(range(len(terms.scope)), 0)
        return (everything | codes for codes in self._branch(terms, least, math.inf, TIE, count))

    def _branch(
        self,
        terms: Form,
        least: Callable[[Assignment], Any],
        cutoff: Any,
        tie: float,
        count: int = 1,
    ) -> Iterator[Assignment]:
        """Yield each assignment below `cutoff` that is among the `count` best so far, depth first.

        `least` is a `Bound` on the whole sum. Values within `tie` of each other count as equal.
        """
        networks = (network for _, network in as_nested(terms).terms)
        axes = (axis for network in networks for axis in reversed(network.order or network.visible))
        order = [axis for axis in dict.fromkeys(axes) if axis >= 0]
        if count > 1:  # A variable in no term makes further cases.
            order += sorted(set(range(len(terms.scope))).difference(order))
        leaders, blank = Leaders(count, -cutoff), dict.fromkeys(order, 0)

        def beats(value: Any) -> bool:
            slack = tie * (1 + abs(value) / 100) if tie and value < math.inf else 0
            return bool(value + slack < -leaders.cutoff)

        stack: list[Assignment] = [{}]
        while stack:
            self.deadline.check()
            bound, guess = least(fixed := stack.pop())
            guess = blank | fixed | guess
            is_good = beats(bound) and beats(value := least(guess)[0])
            if is_good and leaders.admit(-value, guess.values()):
                yield guess
            if beats(bound) and len(fixed) < len(order):
                position = order[len(fixed)]
                codes = sorted(range(terms.scope.sizes[position]), key=guess[position].__eq__)
                stack += (fixed | {position: code} for code in codes)

    def objective(self) -> tuple[Objective, int]:
        """Take the monomials if they are few, else the gates as constraints, else all monomials."""
        with suppress(LimitError):
            monomials = as_expanded(self.terms.exact(), _FEW_MONOMIALS, self.deadline)
            return integer_objective(monomials, self.deadline)
        with suppress(TooManyValues):
            if (monomials_with_gates := self._with_gates()) is not None:
                return integer_objective(monomials_with_gates, self.deadline)
        return self.expansion()

    def _with_gates(self) -> Monomials | None:
        """Return monomials over the gates too, with a penalty on each way of breaking one.

        Further gates multiply each term's tables, so that its value is one small table. No gain
        makes up for a penalty, so the SAT solver gets the gates as hard clauses. It returns None if
        a term has a free hidden variable, or if there would be too many monomials.
        """
        builder, values = GateBuilder(most_cells=100 * limits.PROOF_TERMS), []
        for value, network in self.deadline.watch(as_nested(self.terms).terms):
            if network.free:
                return None
            signals = (builder.signal(table.map(exact)) for table in builder.include(network))
            axis, cells = builder.fold(np.multiply, signals)
            table = Table((), cells.reshape(())) if axis is None else Table((axis,), cells)
            values.append((exact(value), table))
        penalty = 1 + 2 * sum(
            abs(value * cell) for value, table in values for cell in table.cells()
        )
        dense_cells = sum(gate.codes.size * gate.size for gate in builder.gates.values())
        if dense_cells > limits.SIZE:
            return None
        gates = [gate.as_table() for gate in builder.gates.values()]
        if dense_cells <= limits.PROOF_TERMS:
            values += [(penalty, Table(axes, 1 - mask)) for axes, mask in gates]
        else:  # the same sum from the few cells that a counter allows, which suits elimination
            values += [(-penalty, gate) for gate in gates]
            values.append((penalty * len(gates), Table((), np.ones((), object))))
        if sum(np.count_nonzero(table.values) for _, table in values) > 2 * limits.PROOF_TERMS:
            return None
        own, sizes = self.terms.scope, sizes_of(table for _, table in values)
        hidden = [axis for axis in sizes if axis < 0]
        states = (range(sizes[axis]) for axis in hidden)
        scope = own.union(map(Variable, own.unused_names(len(hidden)), states))
        first = {axis: scope.offsets[position] for position, axis in enumerate(hidden, len(own))}
        first |= {axis: own.offsets[axis] for axis in sizes if axis >= 0}
        monomials = (
            (
                tuple(sorted(first[axis] + code for axis, code in zip(axes, cell, strict=True))),
                times(value, cells.item(*cell)),
            )
            for value, (axes, cells) in values
            for cell in self.deadline.watch(np.argwhere(cells).tolist())
        )
        return Monomials.collect(scope, monomials)


def _extremes(table: Table) -> tuple[Any, Any]:
    cells = (
        table.cells()
        if table.values.dtype == object
        else [table.values.min().item(), table.values.max().item()]
    )
    return min(cells, key=public), max(cells, key=public)


def _joined(
    found: Sequence[tuple[Any, Assignment]], add: Callable[[list[Any]], Any]
) -> tuple[Any, Assignment]:
    """Add up the terms' bounds, and merge their guesses, with the later ones winning."""
    merged = {position: code for _, guess in found for position, code in guess.items()}
    return add([bound for bound, _ in found]), merged
