"""The assignments of one nested term in falling order, by the best walks of its circuit."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import TypeAlias

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers import wide
from mlrpoly.base.numbers.coefficients import Coefficient, log_abs, times
from mlrpoly.circuits.passes import best_walks
from mlrpoly.networks.network import Term
from mlrpoly.networks.plans.planning import circuit_plan

Case: TypeAlias = tuple[Coefficient, tuple[int, ...]]
"""A value, and the code of each variable."""


def by_walks(term: Term, scope: Scope, floats: bool, deadline: Deadline) -> Iterator[Case] | None:
    """Return the cases above 0, or None if the circuit is too large.

    The term must have no negative number and no free hidden variable.
    """
    value, network = term
    plan = circuit_plan(network.plan(scope), network.factors, network.sizes, deadline)
    if plan is None:
        return None
    leaves = plan.leaves
    if floats:
        walks = best_walks(plan.circuit, leaves.logs(), np.add, operator.sub)
    else:
        walks = best_walks(plan.circuit, leaves.values(), np.multiply, Fraction)

    def cases() -> Iterator[Case]:
        for worth, reached in walks:
            chance = wide.exp(worth + log_abs(value)) if floats else times(value, worth)
            codes = leaves.codes(reached)
            # A variable that the term lacks has the same probability in each of its states.
            states = ([codes[p]] if p in codes else range(n) for p, n in enumerate(scope.sizes))
            for case in product(*states):
                deadline.check()
                yield chance, case

    return cases()
