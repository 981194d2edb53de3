"""Runs PySAT's solvers in short slices, so that deadlines and Ctrl-C are noticed.

`satisfy` decides hard clauses with CaDiCaL. `minimize_soft` solves weighted MaxSAT with RC2, a
core-guided algorithm whose lower bound rises as it goes.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from pysat.examples.rc2 import RC2Stratified
from pysat.formula import WCNF
from pysat.solvers import Solver

from mlrpoly.base.deadline import Deadline
from mlrpoly.base.threads import in_new_thread
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.cnf.encoding import WeightedCnf

_SLICE = 0.25  # seconds


def _in_slices(attempt: Callable[[int], bool | None], size: int, deadline: Deadline) -> bool:
    """Repeat an attempt on a budget of conflicts until it has an answer.

    A spent budget gives None, which must never be read as "unsatisfiable".
    """
    budget = max(100, min(20_000, 20_000_000 // (size + 1)))
    while True:
        deadline.check()
        start = time.monotonic()
        if (answer := attempt(budget)) is not None:
            return answer
        # The budget changes only in large steps, so that a run usually repeats exactly.
        elapsed = time.monotonic() - start
        if elapsed < _SLICE / 2:
            budget *= 2
        elif elapsed > 2 * _SLICE:
            budget = max(100, budget // 2)


def satisfy(formula: WeightedCnf, deadline: Deadline) -> Assignment | None:
    """Return an assignment that satisfies the hard clauses, or None if there is none."""
    with Solver(name="cadical195") as solver:
        for clause in deadline.watch(formula.hard):
            solver.add_clause(clause)

        def attempt(budget: int) -> bool | None:
            solver.conf_budget(budget)
            answer: bool | None = in_new_thread(solver.solve_limited)
            return answer

        found = _in_slices(attempt, len(formula.hard), deadline)
        return formula.decode(solver.get_model() or []) if found else None


class _BoundReached(Exception):
    """RC2's lower bound has passed the slack, so no better model exists."""


class _Oracle:
    """Stands in for RC2's SAT solver, so that each of its calls can be watched."""

    def __init__(self, solver: Any, watch: Callable[[bool], None], deadline: Deadline) -> None:
        self._solver, self._watch, self._deadline = solver, watch, deadline

    def __getattr__(self, name: str) -> Any:
        return getattr(self._solver, name)

    def solve_limited(self, assumptions: Sequence[int] = (), **_: object) -> bool:
        def attempt(budget: int) -> bool | None:
            self._solver.conf_budget(budget)
            # With expect_interrupt, PySAT releases the GIL.
            answer: bool | None = self._solver.solve_limited(assumptions, expect_interrupt=True)
            return answer

        self._watch(False)
        answer = _in_slices(attempt, 10 * self._solver.nof_clauses(), self._deadline)
        self._watch(answer)
        return answer


def minimize_soft(
    formula: WeightedCnf,
    slack: Callable[[], int],
    offer: Callable[[Assignment], None],
    deadline: Deadline,
) -> None:
    """Pass each model that stratified RC2 meets to `offer`, until none better can exist.

    `slack()` returns the highest cost that is still of interest, and may fall after each offer.
    """
    deadline = copy(deadline)  # so that Ctrl-C ends this call alone
    weighted = WCNF()
    weighted.nv = formula.top
    weighted.soft = [list(clause) for clause, _ in formula.soft]
    weighted.wght = [weight for _, weight in formula.soft]
    # Clustering the weights divides them as floats.
    strata = "cluster" if sum(weighted.wght).bit_length() < 1000 else "div"
    with RC2Stratified(weighted, solver="glucose4", blo=strata, exhaust=True, trim=2) as rc2:
        solver = rc2.oracle
        for clause in deadline.watch(formula.hard):
            solver.add_clause(clause)

        def watch(has_model: bool) -> None:
            if has_model:
                offer(formula.decode(solver.get_model()))
            if rc2.cost > slack():
                raise _BoundReached

        rc2.oracle = _Oracle(solver, watch, deadline)
        with suppress(_BoundReached):
            in_new_thread(rc2.compute, deadline.expire)
