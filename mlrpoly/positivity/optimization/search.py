"""Minimizes an objective exactly, trying cheap steps first and the SAT solver last.

The search first shrinks the problem. It fixes dominant states, solves small components apart, and
fixes the states that the linear relaxation forces. It stops as soon as elimination, symmetry or
enumeration is affordable. Annealing supplies good assignments, which lower the cutoff.

What is left is the core. It goes to branch and bound, with bounds from the relaxation and from
mini-buckets. If that spends its budget, larger eliminations and enumerations are tried, and then
MaxSAT.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mlrpoly.base.deadline import OutOfTime
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.cnf import encoding, sat
from mlrpoly.positivity.optimization import elimination
from mlrpoly.positivity.optimization.annealing import anneal
from mlrpoly.positivity.optimization.halves import Halves
from mlrpoly.positivity.optimization.objective import Goal, Objective
from mlrpoly.positivity.optimization.symmetry import minimize_by_counts

if TYPE_CHECKING:
    from mlrpoly.positivity.optimization.relaxation import Relaxation

# Tuned with benchmarks/positivity.py.
_QUICK_CELLS = 2**19  # of elimination: about the time of one LP
_PATIENT_CELLS = 2**26
# Branching gives up once the sizes of its subproblems add up to this.
_BRANCHING_WORK = 200_000
_RELAXED_SIZE = 100_000  # beyond this the LP would not finish in its time
_DENSE = 8  # terms for each variable, from which the relaxation is too weak to be worth a try
_MOST_ENUMERATED = 40  # variables
_ENUMERATION_WORK = 2**41  # in the units of `Halves.work`
_ANNEALING_WORK = 2_000_000  # sweeps times the size of the objective
# The cells in a table and the nodes to search, for the first try and for all later ones.
_MINIBUCKETS = (2**11, 10**5), (2**16, 5 * 10**5)


class _Exhausted(Exception):
    """Branching has used its budget."""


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
        self._budget: int | None = None  # set while branching
        self._attempts = 0

    def run(self, *, shortcuts: bool = True) -> None:
        """Settle the whole problem. Without `shortcuts`, only the SAT solver is used.

        It raises `Found` if the goal asked for just one value, and `OutOfTime` at the deadline.
        """
        if shortcuts:
            self._solve(self.goal.objective, {})
        else:
            self._by_sat(self.goal.objective, {}, None)

    def _begin(self, step: str) -> None:
        """Record the running step, unless it is only a part of branching."""
        if self._budget is None:
            self.step = step

    def _solve(self, objective: Objective, fixed: Assignment) -> None:
        """Settle a subproblem, by fixing variables for as long as that shrinks it enough."""
        annealed = self._budget is not None
        while not self._settled_at_once(objective, fixed):
            self._begin("dominance")
            more = objective.dominant() or self._side_components(objective, fixed)
            if not more:
                if self._budget is None and self._by_symmetry(objective, fixed):
                    return
                dense = self._budget is None and len(objective.terms) > _DENSE * len(objective.used)
                if dense and self._by_halves(objective, fixed):
                    return
                if not annealed:
                    self._anneal(objective, fixed, {}, sweeps=20, heat=1.0)
                    annealed = True
                relaxation = self._relax(objective, fixed)
                if relaxation and relaxation.slack(self.goal.cutoff) < 0:
                    return
                more = relaxation.forced(objective, self.goal.cutoff) if relaxation else {}
                if len(more) * 20 <= len(objective.used):  # too little to be worth another round
                    self._settle_core(objective, fixed, relaxation)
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
            self._by_sat(objective, fixed, None)
            return True
        return False

    def _by_elimination(self, objective: Objective, fixed: Assignment, cells: int) -> bool:
        if (order := elimination.find_order(objective, cells)) is not None:
            self._begin("elimination")
            self.goal.offer(fixed | elimination.eliminate(objective, order))
        return order is not None

    def _by_symmetry(self, objective: Objective, fixed: Assignment) -> bool:
        if (codes := minimize_by_counts(objective)) is not None:
            self._begin("symmetry")
            self.goal.offer(fixed | codes)
        return codes is not None

    def _by_halves(self, objective: Objective, fixed: Assignment) -> bool:
        if len(objective.used) > _MOST_ENUMERATED:
            return False
        halves = Halves(objective)
        if halves.work is None or halves.work > _ENUMERATION_WORK:
            return False
        self._anneal(objective, fixed, {}, sweeps=20, heat=1.0)  # in case the time runs out
        self._begin("enumeration")
        self.goal.offer(fixed | halves.minimum())
        return True

    def _side_components(self, objective: Objective, fixed: Assignment) -> Assignment:
        """Solve all independent parts but the largest, and return their best states.

        It returns nothing while branching, or if the objective is connected.
        """
        if self._budget is not None or len(parts := objective.components()) == 1:
            return {}
        codes = self._anneal(objective, fixed, {}, sweeps=10, heat=1.0)
        self._begin("components")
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

    def _anneal(
        self,
        objective: Objective,
        fixed: Assignment,
        start: Assignment,
        *,
        sweeps: int,
        heat: float,
    ) -> Assignment:
        """Run a local search from `start`, offer its result to the goal, and return it."""
        self._begin("local search")
        codes = anneal(
            objective, start, max(2, min(sweeps, _ANNEALING_WORK // objective.size)), heat
        )
        self.goal.offer(fixed | codes)
        return codes

    def _relax(self, objective: Objective, fixed: Assignment) -> Relaxation | None:
        """Return the linear relaxation, or None if it is too large or its solver fails.

        It also offers the rounded solution to the goal, and raises the goal's floor.
        """
        # Small problems never need SciPy, which is slow to import.
        from mlrpoly.positivity.optimization.relaxation import relax

        relaxation = relax(objective) if objective.size <= _RELAXED_SIZE else None
        if relaxation:
            self._anneal(objective, fixed, relaxation.rounded(objective), sweeps=3, heat=0.0)
            self._begin("relaxation")
            if self._budget is None:  # what was fixed on the way here cost nothing below the cutoff
                floor = min(-(-relaxation.floor // relaxation.scale), self.goal.cutoff)
                self.goal.floor = max(self.goal.floor, floor)
        return relaxation

    def _settle_core(
        self, objective: Objective, fixed: Assignment, relaxation: Relaxation | None
    ) -> None:
        """Settle what cannot be shrunk: by branching, and past its budget by the costly steps."""
        if self._budget is not None:
            self._branch(objective, fixed, relaxation)
            return
        self.step, self._budget = "branching", _BRANCHING_WORK
        try:
            self._branch(objective, fixed, relaxation)
        except _Exhausted:
            self._budget = None
            eliminated = self._by_elimination(objective, fixed, _PATIENT_CELLS)
            if not eliminated and not self._by_halves(objective, fixed):
                self._anneal(objective, fixed, {}, sweeps=1000, heat=1.0)
                self._by_sat(objective, fixed, relaxation)

    def _branch(
        self, objective: Objective, fixed: Assignment, relaxation: Relaxation | None
    ) -> None:
        """Try each state of the heaviest variable that the relaxation leaves undecided.

        It raises `_Exhausted` if the budget is spent or there is no relaxation.
        """
        assert self._budget is not None
        self._budget -= max(objective.size, 1000)
        if relaxation is None or self._budget < 0:
            raise _Exhausted
        if self._by_minibuckets(objective, fixed, relaxation):
            return
        beliefs, scope = relaxation.beliefs, objective.scope
        stakes = dict.fromkeys(objective.used, 0)
        for key, weight in objective.items():
            for literal in key if len(key) > 1 else ():
                uncertainty = 1 + int(1000 * min(beliefs[literal], 1 - beliefs[literal]))
                stakes[scope.owners[literal]] += abs(weight) * uncertainty
        position = max(stakes, key=stakes.__getitem__)
        for literal in sorted(scope.literals(position), key=beliefs.__getitem__, reverse=True):
            if relaxation.excess[literal] <= relaxation.slack(self.goal.cutoff):
                choice = dict([scope.locate(literal)])
                self._solve(objective.fixed(choice), fixed | choice)

    def _by_minibuckets(
        self, objective: Objective, fixed: Assignment, relaxation: Relaxation
    ) -> bool:
        """Search under mini-bucket bounds, and charge the nodes to the budget of branching."""
        from mlrpoly.positivity.optimization import minibuckets

        assert self._budget is not None
        if not minibuckets.applies(objective):
            return False
        tries = _MINIBUCKETS[1:] if self._attempts else _MINIBUCKETS
        for cells, nodes in tries:
            if self._attempts == 1:  # the problem is hard, so a better cutoff will pay
                self._anneal(objective, fixed, {}, sweeps=100, heat=1.0)
            self._attempts += 1
            self._budget -= nodes // 60
            bounds = minibuckets.MiniBuckets(objective, relaxation, cells)
            if bounds.search(self.goal, lambda codes: self.goal.offer(fixed | codes), nodes):
                return True
        return False

    def _by_sat(
        self, objective: Objective, fixed: Assignment, relaxation: Relaxation | None
    ) -> None:
        """Settle a subproblem by MaxSAT, or by plain SAT if every clause is hard."""

        def slack() -> int:
            cutoff = self.goal.cutoff
            return relaxation.slack(cutoff) if relaxation else cutoff - 1 - objective.lower_bound

        def offer(codes: Assignment) -> None:
            self.goal.offer(fixed | codes)

        self._begin("sat")
        if slack() < 0:
            return
        if relaxation:
            formula = encoding.encode_relaxation(objective, relaxation, slack())
        else:
            formula = encoding.encode_terms(objective, slack())
        if formula.soft:
            sat.minimize_soft(formula, slack, offer, objective.deadline)
        elif (codes := sat.satisfy(formula, objective.deadline)) is not None:
            offer(codes)
