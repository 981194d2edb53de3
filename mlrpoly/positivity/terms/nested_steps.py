"""The steps for nested terms: elimination, gates as constraints, and branch and bound."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_expanded
from mlrpoly.algebra.logic import times_event
from mlrpoly.algebra.nested.gates import GateBuilder, TooManyValues, separate
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.tables import Table, sizes_of
from mlrpoly.algebra.numbers.coefficients import exact, times
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.algebra.semirings import Bounds
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER
from mlrpoly.errors import LimitError
from mlrpoly.positivity.optimization.objective import Assignment, Objective
from mlrpoly.positivity.terms.mixture_search import TIE
from mlrpoly.positivity.terms.nested_bounds import ExactBound, LogBound
from mlrpoly.positivity.terms.steps import Decision, PositivitySteps, integer_objective

_FEW_MONOMIALS = 4096


class NestedSteps(PositivitySteps):
    branching = "branching"
    _root: Any = None  # the bound with nothing fixed, once it is known

    @cached_property
    def _bounds(self) -> list[ExactBound]:
        return [ExactBound(term, self.deadline) for term in as_nested(self.terms).terms]

    def _least(self, fixed: Assignment) -> tuple[Any, Assignment]:
        found = _joined([bound(fixed) for bound in self._bounds], sum)
        self._root = self._root if fixed else found[0]
        return found

    def decide(self, tolerance: Fraction, *, conditioned: bool) -> Decision | None:
        bound, guess = self._least({})
        if bound >= -tolerance:
            return Decision("elimination")
        return Decision("elimination", guess) if self._least(guess)[0] < -tolerance else None

    def lower_bound(self) -> Any:
        """By the extremes of each table, since elimination may be what the time ran out in."""
        bound = 0
        for value, network in as_nested(self.terms).terms:
            parts, bounds = separate(network), Bounds(NEVER)
            ends = [bounds.factor(0, tuple(set(table.cells()))) for table in parts.rest]
            cases = math.prod(network.sizes[axis] for axis in parts.free)
            bound += cases * bounds.product([bounds.number(value), *ends])[0]
        return bound if self._root is None else max(bound, self._root)

    def prefers_branching(self) -> bool:
        """Where the terms share no variable and none is free, the first bound is the minimum."""
        apart = sum(len(b.network.visible) for b in self._bounds) == len(self.terms.used())
        return apart and not any(bound.free for bound in self._bounds)

    def improving(self, below: Fraction | None, *, briefly: bool = False) -> Iterator[Assignment]:
        return self._branch(self.terms, self._least, math.inf if below is None else below, 0)

    def float_modes(self, event: Form | None) -> Iterator[Assignment] | None:
        terms = self.terms if event is None else times_event(self.terms, event, self.deadline)
        if terms.has_negative():
            return None
        bounds = [LogBound(term, self.deadline) for term in as_nested(terms).terms]

        def least(fixed: Assignment) -> tuple[Any, Assignment]:
            found = sorted((bound(fixed) for bound in bounds), key=lambda pair: pair[0])
            return _joined(found, lambda logs: -float(np.logaddexp.reduce([-np.inf, *logs])))

        everything = dict.fromkeys(range(len(terms.scope)), 0)
        return (everything | codes for codes in self._branch(terms, least, math.inf, TIE))

    def _branch(
        self, terms: Form, least: Callable[[Assignment], Any], cutoff: Any, tie: float
    ) -> Iterator[Assignment]:
        """Depth first. `least` gives a bound and a guess, and is exact once all is fixed."""
        axes = (axis for _, n in as_nested(terms).terms for axis in reversed(n.plan.order))
        order = [axis for axis in dict.fromkeys(axes) if axis >= 0]

        def beats(value: Any) -> bool:
            slack = tie * (1 + abs(value) / 100) if tie and value < math.inf else 0
            return bool(value + slack < cutoff)

        stack: list[Assignment] = [{}]
        while stack:
            self.deadline.check()
            bound, guess = least(fixed := stack.pop())
            if beats(bound) and beats(value := least(guess)[0]):
                cutoff = value
                yield guess
            if beats(bound) and len(fixed) < len(order):
                position = order[len(fixed)]
                codes = sorted(range(terms.scope.sizes[position]), key=guess[position].__eq__)
                stack += (fixed | {position: code} for code in codes)

    def objective(self) -> tuple[Objective, int]:
        with suppress(LimitError):
            monomials = as_expanded(self.terms.exact(), _FEW_MONOMIALS, self.deadline)
            return integer_objective(monomials, self.deadline)
        with suppress(TooManyValues):
            if (monomials_with_gates := self._with_gates()) is not None:
                return integer_objective(monomials_with_gates, self.deadline)
        return self.expansion()

    def _with_gates(self) -> Monomials | None:
        """Monomials over the gates too, with a penalty on each way of breaking one.

        Further gates multiply each term's tables, so that its value is one small table. No gain
        makes up for a penalty, so the SAT solver gets the gates as hard clauses.
        """
        circuit, values = GateBuilder(most_cells=100 * limits.PROOF_TERMS), []
        for value, network in self.deadline.watch(as_nested(self.terms).terms):
            if (rest := circuit.include(network)) is None:
                return None
            table = circuit.combine(np.multiply, (table.map(exact) for table in rest))
            values.append((exact(value), table))
        penalty = 1 + 2 * sum(
            abs(value * cell) for value, table in values for cell in table.cells()
        )
        if sum(gate.values.size for gate in circuit.gates) <= limits.PROOF_TERMS:
            values += [(penalty, Table(axes, 1 - gate)) for axes, gate in circuit.gates]
        else:  # the same sum from the few cells that a counter allows, which suits elimination
            values += [(-penalty, gate) for gate in circuit.gates]
            values.append((penalty * len(circuit.gates), Table((), np.ones((), object))))
        if sum(np.count_nonzero(table.values) for _, table in values) > 2 * limits.PROOF_TERMS:
            return None
        own, sizes = self.terms.scope, sizes_of(table for _, table in values)
        hidden = [axis for axis in sizes if axis < 0]
        names = (name for number in count() if (name := f"#{number}") not in own.positions)
        scope = own.union(
            map(Variable, islice(names, len(hidden)), (range(sizes[a]) for a in hidden))
        )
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


def _joined(
    found: Sequence[tuple[Any, Assignment]], add: Callable[[list[Any]], Any]
) -> tuple[Any, Assignment]:
    """The terms' bounds added up, and their guesses merged, with the later ones winning."""
    return add([bound for bound, _ in found]), {
        p: c for _, guess in found for p, c in guess.items()
    }
