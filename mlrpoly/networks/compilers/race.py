"""Racing the compilers, since each is far ahead of the other on some problems."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from mlrpoly.base.deadline import Deadline
from mlrpoly.circuits.circuit import Circuit
from mlrpoly.networks.compilers import diagrams
from mlrpoly.networks.compilers.problem import Compiler, OutOfRoom, Problem
from mlrpoly.networks.compilers.search import BranchingRule, SearchCompiler

Racer = TypeVar("Racer", bound=Compiler)

_FIRST_EFFORT, _GROWTH = 2**16, 1.4  # tuned with benchmarks/fault_trees.py


def race(
    problem: Problem,
    rules: list[BranchingRule],
    max_size: int | None,
    deadline: Deadline,
    tick: Callable[[], None],
    most_effort: float = math.inf,
) -> Circuit | None:
    """Return the circuit of the compiler that finishes first, or None if all give up.

    They take turns that grow ever longer. A turn is counted in steps and not in seconds, so the
    same problem always gets the same circuit. A compiler gives up when it outgrows `max_size`, or
    after `most_effort` steps. At the deadline, `OutOfTime` is raised.
    """
    limits = max_size, deadline, tick
    starters: list[Callable[[], Compiler]] = [partial(SearchCompiler, problem, rules, *limits)]
    if diagrams.suits(problem):
        starters.insert(0, partial(diagrams.Diagram, problem, *limits))
    winner = first_to_finish(starters, len(problem.sizes), most_effort)
    return None if winner is None else winner.circuit()


def first_to_finish(
    starters: list[Callable[[], Racer]], n_variables: int, most_effort: float = math.inf
) -> Racer | None:
    """Start each compiler at its first turn, and return the first that is done, or None."""
    starters, running = starters[:], dict[Callable[[], Racer], Racer]()
    effort, spent = _FIRST_EFFORT + 16 * n_variables, 0
    while starters and spent < most_effort:
        for starter in starters[:]:
            try:
                running[starter] = running.get(starter) or starter()
                if running[starter].take_turn(effort):
                    return running[starter]
            except OutOfRoom:
                starters.remove(starter)
                running.pop(starter, None)
        effort, spent = int(effort * _GROWTH), spent + effort
    return None
