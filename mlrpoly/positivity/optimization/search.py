"""Minimizes an objective exactly, trying cheap steps first and the SAT solver last.

The search first shrinks the problem. It fixes dominant states, solves small components apart, and
fixes the states that the relaxation forces. It stops as soon as elimination, symmetry or
enumeration is affordable. Annealing supplies good assignments, which lower the cutoff.

What is left is the core. It goes to branch and bound. If that does not end soon, larger
eliminations and enumerations are tried, and then it takes ever longer turns with MaxSAT.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.cnf import encoding, sat
from mlrpoly.positivity.optimization import elimination
from mlrpoly.positivity.optimization.annealing import anneal
from mlrpoly.positivity.optimization.halves import Halves
from mlrpoly.positivity.optimization.objective import Goal, Objective
from mlrpoly.positivity.optimization.symmetry import minimize_by_counts

if TYPE_CHECKING:
    from mlrpoly.positivity.optimization.branching import Branching

# Tuned with benchmarks/positivity.py and benchmarks/optima.py.
_QUICK_CELLS = 2**17  # of elimination: about the time of a short search
_PATIENT_CELLS = 2**26
_FIRST_STEPS = 80  # of branching, before anything costlier
_FIRST_TURN = 2.0  # seconds
_RELAXED_PAIRS = 10**6  # the most pairs of literals within the terms, which one sweep visits
_RELAXED_BITS = 64  # the most by which the largest weight exceeds the median; MaxSAT suits more
_DENSE = 8  # terms for each variable, from which enumeration is tried before branching
_MOST_ENUMERATED = 40  # variables
_ENUMERATION_WORK = 2**41  # in the units of `Halves.work`
_ANNEALING_WORK = 2_000_000  # sweeps times the size of the objective


class Search:
    """Offers a goal assignments until none below its cutoff is left. Every step is exact.

    The methods take a subproblem as `fixed`, the states chosen so far, and `objective`, what those
    leave of the goal's objective. To *settle* a subproblem is to offer its best assignment, or to
    prove that it has none below the cutoff. A `_by_...` method that returns a bool tells whether it
    settled the subproblem.
    """

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.step = "bound"
        """The step that is running, and in the end the one that decided."""

    def run(self, *, shortcuts: bool = True) -> None:
        """Settle the whole problem. Without `shortcuts`, only the SAT solver is used.

        It raises `Found` if the goal asked for just one value, and `OutOfTime` at the deadline.
        """
        if shortcuts:
            self._solve(self.goal.objective, {})
        else:
            self._by_sat(self.goal.objective, {})

    def _solve(self, objective: Objective, fixed: Assignment) -> None:
        """Settle a subproblem, by fixing variables for as long as that shrinks it enough."""
        while not self._settled_at_once(objective, fixed):
            self.step = "dominance"
            more = objective.dominant() or self._side_components(objective, fixed)
            if not more:
                if self._by_symmetry(objective, fixed):
                    return
                is_dense = len(objective.terms) > _DENSE * len(objective.used)
                if is_dense and self._by_halves(objective, fixed):
                    return
                if not (more := self._settle_core(objective, fixed)):
                    return
            objective, fixed = objective.fixed(more), fixed | more
            for _ in range(100):  # one state often settles the next, at the cost of a single pass
                if not (more := objective.dominant()):
                    break
                objective, fixed = objective.fixed(more), fixed | more

    def _settled_at_once(self, objective: Objective, fixed: Assignment) -> bool:
        """Try the quick steps: the trivial bound, a small elimination, and plain SAT."""
        slack = self.goal.cutoff - 1 - objective.lower_bound
        if slack < 0:
            return True
        if not objective.terms:
            self.goal.offer(fixed)
            return True
        if self._by_elimination(objective, fixed, _QUICK_CELLS + 200 * objective.size):
            return True
        if min(map(abs, objective.terms.values())) > slack:  # every term is a hard clause
            self._by_sat(objective, fixed)
            return True
        return False

    def _by_elimination(self, objective: Objective, fixed: Assignment, cells: int) -> bool:
        if (order := elimination.find_order(objective, cells)) is not None:
            self.step = "elimination"
            self.goal.offer(fixed | elimination.eliminate(objective, order))
        return order is not None

    def _by_symmetry(self, objective: Objective, fixed: Assignment) -> bool:
        if (codes := minimize_by_counts(objective)) is not None:
            self.step = "symmetry"
            self.goal.offer(fixed | codes)
        return codes is not None

    def _by_halves(self, objective: Objective, fixed: Assignment) -> bool:
        if len(objective.used) > _MOST_ENUMERATED:
            return False
        halves = Halves(objective)
        if halves.work is None or halves.work > _ENUMERATION_WORK:
            return False
        self._anneal(objective, fixed, sweeps=20)  # in case the time runs out
        self.step = "enumeration"
        self.goal.offer(fixed | halves.minimum())
        return True

    def _side_components(self, objective: Objective, fixed: Assignment) -> Assignment:
        """Solve all independent parts but the largest, and return their best states.

        It returns nothing if the objective is connected.
        """
        if len(parts := objective.components()) == 1:
            return {}
        codes = self._anneal(objective, fixed, sweeps=10)
        self.step = "components"
        settled: Assignment = {}
        for part in parts[:-1]:
            goal = Goal(part)
            goal.offer({position: codes[position] for position in part.used})
            try:
                Search(goal).run()
            except OutOfTime:  # what was gained so far still counts
                self.goal.offer(fixed | codes | settled | goal.completed())
                raise
            settled |= goal.completed()
        return settled

    def _anneal(self, objective: Objective, fixed: Assignment, *, sweeps: int) -> Assignment:
        """Run a local search, offer its result to the goal, and return it."""
        self.step = "local search"
        codes = anneal(objective, max(2, min(sweeps, _ANNEALING_WORK // objective.size)))
        self.goal.offer(fixed | codes)
        return codes

    def _settle_core(self, objective: Objective, fixed: Assignment) -> Assignment:
        """Settle what the cheap steps cannot shrink, or else return states that it must have."""
        # Small problems never need SciPy, which is slow to import.
        from mlrpoly.positivity.optimization.branching import Branching

        goal, start = self.goal, None
        sizes = sorted(map(abs, objective.terms.values()))
        keeps_digits = sizes[-1] >> _RELAXED_BITS < sizes[len(sizes) // 2]
        if keeps_digits and sum(len(key) ** 2 for key in objective.terms) <= _RELAXED_PAIRS:
            start = Branching(objective, goal, fixed)
            for tighten, steps in ((start.at_root, _FIRST_STEPS), (start.by_simplex, 0)):
                self.step = "relaxation"
                forced = tighten()
                # What was fixed on the way here cost nothing below the cutoff.
                floor = start.relaxation.unscaled(int(start.floor)) + objective.constant
                goal.floor = max(goal.floor, min(floor, goal.cutoff))
                if forced or goal.floor >= goal.cutoff:
                    return forced
                self.step = "branching"
                if len(list(islice(start.search(), steps))) < steps:
                    return {}
        is_eliminated = self._by_elimination(objective, fixed, _PATIENT_CELLS)
        if not is_eliminated and not self._by_halves(objective, fixed):
            self._anneal(objective, fixed, sweeps=100)
            if start is None or not self._in_turns(start, fixed):
                self._by_sat(objective, fixed)
        return {}

    def _in_turns(self, start: Branching, fixed: Assignment) -> bool:
        """Let branching and MaxSAT take ever longer turns, until branching runs out of memory."""
        from mlrpoly.positivity.optimization import minibuckets

        objective, steps, seconds = start.objective, start.search(), _FIRST_TURN
        if minibuckets.applies(objective):
            tables = minibuckets.MiniBuckets(start)
            if 2 * (start.limit() - tables.floor) < start.limit() - start.floor:  # half the slack
                steps = tables.search()
        while not start.is_full():
            self.step, turn = "branching", Deadline(seconds)
            if all(turn.remaining() and not start.is_full() for _ in steps):
                return True
            turn = Deadline(min(seconds / 2, objective.deadline.remaining()))
            with suppress(OutOfTime):
                self._by_sat(replace(objective, deadline=turn), fixed)
                return True
            objective.deadline.check()
            seconds *= 3
        return False

    def _by_sat(self, objective: Objective, fixed: Assignment) -> None:
        """Settle a subproblem by MaxSAT, or by plain SAT if every clause is hard."""

        def slack() -> int:
            return self.goal.cutoff - 1 - objective.lower_bound

        def offer(codes: Assignment) -> None:
            self.goal.offer(fixed | codes)

        self.step = "sat"
        if slack() < 0:
            return
        formula = encoding.encode_terms(objective, slack())
        if formula.soft:
            sat.minimize_soft(formula, slack, offer, objective.deadline)
        elif (codes := sat.satisfy(formula, objective.deadline)) is not None:
            offer(codes)
